"""One module a format. To add one, declare it (see `base`) and list it here."""

from tocsin.flows._formats.argus import ARGUS
from tocsin.flows._formats.aws import AWS
from tocsin.flows._formats.cic import CIC_FLOWS, CIC_TABLE
from tocsin.flows._formats.iscx import ISCX
from tocsin.flows._formats.kdd import KDD
from tocsin.flows._formats.netflow import NETFLOW_FLOWS, NETFLOW_TABLE
from tocsin.flows._formats.nfdump import NFDUMP
from tocsin.flows._formats.own import OWN
from tocsin.flows._formats.suricata import SURICATA
from tocsin.flows._formats.unsw import UNSW
from tocsin.flows._formats.zeek import ZEEK

# The first whose marks a file has is its format.
FLOW_FORMATS = (ZEEK, SURICATA, OWN, ARGUS, NFDUMP, AWS, NETFLOW_FLOWS, CIC_FLOWS, ISCX)
TABLE_FORMATS = (KDD, UNSW, CIC_TABLE, NETFLOW_TABLE)
