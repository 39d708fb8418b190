"""Flows as a matrix, with each host's recent behaviour as context."""
