"""Sets of flows that a site knows by their fingerprints."""

import hashlib

import numpy as np
import polars as pl

from tocsin.kernels.arrays import Keys, Mask
from tocsin.kernels.groups import find, mix
from tocsin.state.seen import Copies
from tocsin.state.traffic import CHANNELS
from tocsin.storage.parts import Parts
from tocsin.storage.tables import Table

UNTIMED_RECORDS = Table("untimed records")  # all that have been taken
FLAGGED_FLOWS = Table("flagged flows")  # those that are counted for the model
COUNTED = Table("counted flows")  # those that the first release has in its incidents


def add(parts: Parts, table: Table, flows: pl.DataFrame) -> None:
    for day, rows in CHANNELS.by_period(flows.select("fingerprint", "time")):
        parts.add(table, day, rows.select("fingerprint"))


def holds(parts: Parts, table: Table, flows: pl.DataFrame) -> Mask:
    wanted, found = flows["fingerprint"].to_numpy(), np.zeros(len(flows), np.bool_)
    for day, _ in CHANNELS.by_period(flows.select("time")):
        for part in parts.frames(table, day):
            found |= find(wanted, part["fingerprint"].to_numpy()) >= 0
    return found


def by_content(records: pl.DataFrame, copies: Copies) -> Keys:
    """Without a time, a record is known by its values and by which copy of them it is."""
    values = pl.struct("features")
    if "features" not in records:
        connection = pl.col("connection") ^ pl.col("channel")
        values = pl.struct("channel", connection, "sent", "received")
    texts = records.select(values.struct.json_encode()).to_series()
    hashed = b"".join(hashlib.blake2b(it.encode(), digest_size=8).digest() for it in texts)
    digests = np.frombuffer(hashed, "<u8")
    return mix(digests, copies.number(digests, records["input"]) + np.uint64(1))
