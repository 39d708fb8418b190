"""What the detectors of one-way floods share."""

import numpy as np
import polars as pl

from tocsin.detectors._base import CROSSING
from tocsin.features.fields import INTERNAL
from tocsin.features.timeline import Group, Timeline
from tocsin.kernels.arrays import Numbers

ONE_WAY = CROSSING & (pl.col("failed") | pl.col("unsolicited") | ~pl.col("answered"))
SENDER: Group = ("sender",)
VICTIM: Group = ("victim",)


def one_way(rows: Timeline) -> Timeline:
    """Traffic across the border that went one way only, with its true `sender` and `victim`.

    Sensors take the receiver of a lone reply for the one who opened the connection.
    """
    crossing = (rows["direction"] != INTERNAL) & ~rows["multicast"]
    rows = rows.where(crossing & (rows["failed"] | rows["unsolicited"] | ~rows["answered"]))
    turned = rows["unsolicited"]
    rows["sender"] = np.where(turned, rows["dst_key"], rows["src_key"])
    rows["victim"] = np.where(turned, rows["src_key"], rows["dst_key"])
    return rows


def packets_within(timings: Timeline, seconds: float) -> Numbers:
    """How many of each row's packets fit in a window."""
    return np.round(timings["packets"] / np.maximum(timings["duration"] / seconds, 1))
