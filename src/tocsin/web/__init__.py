"""The review page: a site's incidents, questions and verdicts in a browser."""

from tocsin.web._server import serve

__all__ = ["serve"]
