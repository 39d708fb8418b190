"""One module a format. To add one, declare it (see `base`) and list it here."""

from tocsin.flows._formats.argus import ARGUS
from tocsin.flows._formats.cic import CIC_FLOWS, CIC_TABLE
from tocsin.flows._formats.kdd import KDD
from tocsin.flows._formats.unsw import UNSW
from tocsin.flows._formats.zeek import ZEEK

# The first whose marks a file has is its format.
FLOW_FORMATS = (ZEEK, ARGUS, CIC_FLOWS)
TABLE_FORMATS = (KDD, UNSW, CIC_TABLE)
