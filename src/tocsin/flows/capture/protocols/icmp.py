"""ICMP echoes: their sizes, and whether a reply repeats its request as it should."""

import numpy as np
import polars as pl

from tocsin.flows._exchanges import Exchanges
from tocsin.flows.capture._layout import ICMP, Record, routine
from tocsin.flows.capture.protocols.assembly import Assembler, with_ends
from tocsin.flows.capture.protocols.events import ECHO, Events, add_event, number

MOST_ECHOES = 10_000  # of a flow; a flood's further ones say nothing new
_COMPARED = 64  # bytes


@routine
def parse(events: Events, packet: Record, data: np.ndarray) -> bool:
    """Returns whether the packet is an echo."""
    request, reply = (8, 0) if packet.key >> 32 & 255 == ICMP else (128, 129)
    kind = packet.key >> 16 & 0xFFFF
    if kind not in (request, reply) or packet.end < packet.start:
        return False
    event = events.rows[add_event(events, packet, ECHO, kind == reply)]
    event.number = packet.flow << 32 | number(data, packet.start - 4, packet.end, 4)
    event.size = packet.payload
    for at in range(packet.start, min(packet.start + _COMPARED, packet.end)):
        event.code = (event.code * 0x100000001B3) ^ data[at]
    return True


class Echoes(Assembler):
    kind = "icmp"

    def __init__(self) -> None:
        self._exchanges = Exchanges()

    def take(self, events: pl.DataFrame | None, over: pl.Expr) -> pl.DataFrame | None:
        keyed = None if events is None else events.rename({"number": "key"})
        first, reply = self._exchanges.pair(keyed, over)
        if first.is_empty():
            return None
        asked = ~pl.col("is_reply")
        same = (first["size"] == reply["size"]) & (first["code"] == reply["code"])
        return with_ends(first).with_columns(
            request_size=pl.when(asked).then("size"),
            reply_size=reply["size"],
            mirrored=pl.when(asked).then(same),
        )
