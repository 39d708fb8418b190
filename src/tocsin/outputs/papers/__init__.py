"""The papers' results as a page, as files and as text."""

from tocsin.outputs.papers._folder import ResultsFolder
from tocsin.outputs.papers._text import as_markdown, summary

__all__ = ["ResultsFolder", "as_markdown", "summary"]
