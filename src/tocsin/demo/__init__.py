"""A synthetic office's traffic, with attacks planted in it. It only ever goes into a file."""

from tocsin.demo._attacks import PlantedAttack
from tocsin.demo._generate import generate_logs, generate_office, write_office
from tocsin.demo._zeek import write_logs, write_zeek

__all__ = [
    "PlantedAttack",
    "generate_logs",
    "generate_office",
    "write_logs",
    "write_office",
    "write_zeek",
]
