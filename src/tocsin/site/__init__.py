"""A site: one network's state, incidents, verdicts and adapted model, kept in a private folder."""

from tocsin.site.incident_table import NOT_CLOSED
from tocsin.site.recording import SitePipeline, recording
from tocsin.site.review import Changes, Review, verdict_log
from tocsin.site.site import Site

__all__ = ["NOT_CLOSED", "Changes", "Review", "Site", "SitePipeline", "recording", "verdict_log"]
