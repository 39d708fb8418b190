"""Continuous detection on growing logs and on streams.

_finding   which files could be an input's logs, rotated ones too
_contents  one file's bytes, and what a log is known by
_log       reading one log onwards from its position
_logs      all the logs, oldest first
_stream    a pipe or a capture
_watcher   read, judge, store, report
"""

from tocsin.watch._health import Event
from tocsin.watch._metrics import serving_metrics
from tocsin.watch._watcher import Watcher

__all__ = ["Event", "Watcher", "serving_metrics"]
