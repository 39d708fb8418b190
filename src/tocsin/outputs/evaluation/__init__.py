"""An evaluation as text for a terminal, and as one page that fetches nothing."""

from tocsin.outputs.evaluation._page import write_page
from tocsin.outputs.evaluation._tables import figure, lines

__all__ = ["figure", "lines", "write_page"]
