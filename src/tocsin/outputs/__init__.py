"""Incidents for people and for other programs."""
