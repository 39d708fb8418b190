"""What the meter's stages hand to each other, and how they are compiled.

Numba's cache notices a change to a kernel's own file or to the types of its arguments, and nothing
else. So a kernel calls no function of another file, rule tables reach it as arguments, and the
constants here keep their values.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import njit

# No stage allocates, so reference counting is turned off: it would cost more than the work itself.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
kernel = njit(cache=True, nogil=True, **_OPTIONS)
# A part of a kernel. Python never calls it, which saves compiling the glue for that.
_NO_GLUE: dict[str, Any] = {"no_cpython_wrapper": True}
part = njit(forceinline=True, **_OPTIONS, **_NO_GLUE)

Record: TypeAlias = Any  # an element of a structured array; in a kernel its fields are attributes

SECOND = 1_000_000  # times are whole microseconds since 1970
ICMP, TCP, UDP, ICMP6 = 1, 6, 17, 58
FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32
IPV4_PREFIX = 0xFFFF << 32  # an IPv4 address is held as ::ffff:a.b.c.d

# With the two addresses, one number tells flows apart:
# the bits below | protocol << 32 | source port << 16 | destination port.
PORTLESS = 1 << 40
ONE_WAY = 1 << 41  # a packet in the other direction belongs to another flow
DATAGRAM = 1 << 42  # the fragments of one datagram; its id stands in for the ports

# What a packet record is.
WHOLE = 0
HEAD = 1  # announces that the next record is a first fragment, so that the rest can follow it
TUNNEL_HEAD = 2  # the same for a tunnel, whose inner header accounts for the whole datagram
TAIL = 3  # a later fragment
TICK = 4  # no packet: time has passed
FLUSH = 5  # no packet: end every flow

NO_FLAGS = -1  # in place of TCP's flags, where its header is missing or bogus

_ENDPOINTS = [(name, "i8") for name in ("src_high", "src_low", "dst_high", "dst_low", "key")]

FRAME = np.dtype(
    [
        ("time", "i8"),
        ("start", "i4"),  # position in the buffer
        ("captured", "i4"),
        ("length", "i4"),  # on the wire
        ("link", "i4"),  # tcpdump.org's LINKTYPE number
    ]
)

PACKET = np.dtype(
    [
        *_ENDPOINTS,
        ("time", "i8"),
        ("lead", "i8"),  # the payload's first 8 bytes, big-endian, padded with zeros
        ("size", "i4"),  # with the IP header
        ("payload", "i4"),
        ("seq", "u4"),
        ("ack", "u4"),
        ("count", "i4"),  # 1, plus for a first fragment the later ones that came before it
        ("flags", "i2"),
        ("role", "i2"),
    ]
)

# `src` here sent the first packet, and is side 0. Slot 0 of a table of flows means "none".
FLOW = np.dtype(
    [
        *_ENDPOINTS,
        ("first", "i8"),
        ("last", "i8"),
        ("deadline", "i8"),
        ("parent", "i8"),  # for a datagram, the key of its flow once that is known
        ("chain", "i4"),  # the next slot in its hash bucket, or on the free list
        ("bucket", "i4"),
        ("opener", "u1"),  # the side that opened the flow
        ("service", "u1"),
        ("closed", "u1"),  # its deadline is final
        ("credit", "u1"),  # how many more times eviction passes it over
    ],
    align=True,
)

SIDE = np.dtype(
    [
        ("packets", "i8"),
        ("bytes", "i8"),
        ("payload", "i8"),  # with retransmissions
        ("span", "i8"),  # how far TCP data has reached beyond first_seq
        ("first_seq", "u4"),  # of the SYN, seen or inferred
        ("state", "u4"),  # a TCP endpoint's
    ]
)
