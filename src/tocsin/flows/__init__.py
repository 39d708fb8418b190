"""Inputs of every supported format, as flows or as tables."""

from tocsin.flows._inputs import Inputs, open_inputs
from tocsin.flows._read import read_flows, read_table
from tocsin.flows._sources import Source
from tocsin.flows._values import canonical_address
from tocsin.flows.report import ReadReport
from tocsin.flows.schema import BENIGN, FLOW_SCHEMA, STATES

__all__ = [
    "BENIGN",
    "FLOW_SCHEMA",
    "STATES",
    "Inputs",
    "ReadReport",
    "Source",
    "canonical_address",
    "open_inputs",
    "read_flows",
    "read_table",
]
