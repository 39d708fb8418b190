"""Incidents for people and for other programs."""

from tocsin.outputs._community_id import community_id
from tocsin.outputs._fields import records
from tocsin.outputs._lines import LINE_FORMATS, render_lines
from tocsin.outputs._report import PAGES, page_environment, write_report
from tocsin.outputs._timeline import draw_timeline
from tocsin.outputs._wireshark import wireshark_filter
from tocsin.outputs._words import title

__all__ = [
    "LINE_FORMATS",
    "PAGES",
    "community_id",
    "draw_timeline",
    "page_environment",
    "records",
    "render_lines",
    "title",
    "wireshark_filter",
    "write_report",
]
