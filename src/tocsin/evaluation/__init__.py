"""Data sets, protocols, metrics and the papers' experiments."""
