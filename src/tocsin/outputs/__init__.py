"""Incidents for people and for other programs."""

from tocsin.outputs._community_id import community_id
from tocsin.outputs._lines import LINE_FORMATS, render_lines
from tocsin.outputs._report import write_report
from tocsin.outputs._wireshark import wireshark_filter

__all__ = ["LINE_FORMATS", "community_id", "render_lines", "wireshark_filter", "write_report"]
