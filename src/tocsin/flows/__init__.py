"""Inputs of every supported format, as flows or as tables."""

from tocsin.flows._captures import is_capture
from tocsin.flows._following import LineParser
from tocsin.flows._formats.zeek_records import ZEEK_LOG_NAMES
from tocsin.flows._inputs import Inputs, Paths, common_kind, open_inputs, path_names
from tocsin.flows._read import batches_of, read_flows, read_records, read_table
from tocsin.flows._remote import storage_errors
from tocsin.flows._sources import Source
from tocsin.flows._streams import Stream, decompressed
from tocsin.flows._values import PROTOCOL_NAMES, canonical_address
from tocsin.flows.joining import read_joined
from tocsin.flows.records import RECORD_SCHEMAS
from tocsin.flows.report import ReadReport
from tocsin.flows.schema import BENIGN, FLOW_SCHEMA, STATES
from tocsin.flows.spreadsheet import from_spreadsheet, spreadsheet_safe
from tocsin.flows.writer import write_flows

__all__ = [
    "BENIGN",
    "FLOW_SCHEMA",
    "PROTOCOL_NAMES",
    "RECORD_SCHEMAS",
    "STATES",
    "ZEEK_LOG_NAMES",
    "Inputs",
    "LineParser",
    "Paths",
    "ReadReport",
    "Source",
    "Stream",
    "batches_of",
    "canonical_address",
    "common_kind",
    "decompressed",
    "from_spreadsheet",
    "is_capture",
    "open_inputs",
    "path_names",
    "read_flows",
    "read_joined",
    "read_records",
    "read_table",
    "spreadsheet_safe",
    "storage_errors",
    "write_flows",
]
