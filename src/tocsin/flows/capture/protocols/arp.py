"""ARP for IPv4 over Ethernet (RFC 826)."""

import numpy as np
import polars as pl

from tocsin.flows.capture._layout import IPV4_PREFIX, PORTLESS, Record, routine
from tocsin.flows.capture.protocols.assembly import Assembler, with_ends
from tocsin.flows.capture.protocols.events import (
    ARP,
    Events,
    add_event,
    end_text,
    number,
    put,
    put_hex,
    u8,
)

_IPV4_OVER_ETHERNET, _SIZE = 0x0800_06_04, 28
_REQUEST, _REPLY = 1, 2
_COLON = ord(":")


@routine
def parse(events: Events, packet: Record, data: np.ndarray) -> None:
    at, end = packet.start + 0, packet.end + 0
    operation = number(data, at + 6, end, 2)
    if number(data, at + 2, end, 4) != _IPV4_OVER_ETHERNET or end - at < _SIZE:
        return
    if operation in (_REQUEST, _REPLY):
        event = events.rows[add_event(events, packet, ARP, False)]
        event.src_high = event.dst_high = 0
        event.src_low = IPV4_PREFIX | number(data, at + 14, end, 4)
        event.dst_low = IPV4_PREFIX | number(data, at + 24, end, 4)
        event.key, event.code = PORTLESS, operation
        for place in range(6):
            if place:
                put(events, _COLON)
            put_hex(events, u8(data, at + 8 + place, end), 2)
        end_text(events)


class Announcements(Assembler):
    kind, texts = "arp", ("mac",)

    def take(self, events: pl.DataFrame | None, over: pl.Expr) -> pl.DataFrame | None:
        if events is None:
            return None
        operation = pl.col("code").replace_strict({_REQUEST: "request", _REPLY: "reply"})
        return with_ends(events).with_columns(operation=operation, proto=pl.lit("arp"))
