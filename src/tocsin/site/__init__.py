"""A site: one network's state, incidents, verdicts and adapted model, kept in a private folder."""

from tocsin.site.board import NOT_CLOSED
from tocsin.site.live import Live
from tocsin.site.recording import SiteEngine, recording
from tocsin.site.review import Changes, Review, verdict_log
from tocsin.site.site import Site

__all__ = [
    "NOT_CLOSED",
    "Changes",
    "Live",
    "Review",
    "Site",
    "SiteEngine",
    "recording",
    "verdict_log",
]
