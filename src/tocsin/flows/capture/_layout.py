"""What the meter's stages hand to each other, and how they are compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

# Numba's cache notices a change to a kernel's own file or to the types of its arguments, and none
# to what it uses from other files. So every kernel takes a record with a field of this name.
SOURCE_STAMP = "source_{:x}".format(
    zlib.crc32(b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py"))))
)

# Two habits keep the first run's compilation short. `+ 0` widens a narrow field to 64 bits, so that
# a part is compiled for one type only. And as each call of a part is inlined, a kernel loops over
# one call where plainer code would make two.

# No stage allocates, so reference counting is turned off: it would cost more than the work itself.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
kernel = njit(cache=True, nogil=True, **_OPTIONS)
# A part of a kernel. Python never calls it, which saves compiling the glue for that.
_NO_GLUE: dict[str, Any] = {"no_cpython_wrapper": True}
part = njit(forceinline=True, **_OPTIONS, **_NO_GLUE)


def routine(function: Callable[..., Any]) -> Any:
    """A part that is too long, or is called from too many places, to be inlined.

    It takes every integer as 64 bits. Numba would compile it anew for each constant and width.
    """
    dispatcher = njit(**_OPTIONS, **_NO_GLUE)(function)
    template = dispatcher.get_call_template

    def widened(argument: types.Type) -> types.Type:
        return types.int64 if isinstance(argument, types.Integer) else types.unliteral(argument)

    dispatcher.get_call_template = lambda given, named: template(tuple(map(widened, given)), named)
    return dispatcher


def _prefetch(_typing: Any, array: Any, row: Any) -> Any:
    """Start to bring a row of an array into the processor's cache. Any row number is harmless."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        held = context.make_array(array)(context, builder, arguments[0])
        offset = builder.mul(
            context.cast(builder, arguments[1], row, types.intp),
            builder.extract_value(held.strides, 0),
        )
        address = builder.gep(builder.bitcast(held.data, ir.IntType(8).as_pointer()), [offset])
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, word(0), word(3), word(1)])  # to read, to keep, as data

    return types.void(array, row), generate


prefetch: Any = intrinsic(_prefetch)

Record: TypeAlias = Any  # an element of a structured array; in a kernel its fields are attributes

SECOND = 1_000_000  # times are whole microseconds since 1970
ICMP, TCP, UDP, ICMP6 = 1, 6, 17, 58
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
ARP_FRAME = 6  # part of no flow
DECRYPTED = 7  # no packet: the TLS hello that QUIC packets held

NO_FLAGS = -1  # in place of TCP's flags, where its header is missing or bogus

ENDPOINTS = [(name, "i8") for name in ("src_high", "src_low", "dst_high", "dst_low", "key")]

FRAME = np.dtype(
    [
        ("time", "i8"),
        ("start", "i4"),  # position in the buffer
        ("captured", "i4"),
        ("length", "i4"),  # on the wire
        ("link", "i4"),  # tcpdump.org's LINKTYPE number
        (SOURCE_STAMP, "u1"),
    ],
    align=True,
)

PACKET = np.dtype(
    [
        *ENDPOINTS,
        ("time", "i8"),
        ("lead", "i8"),  # the payload's first 8 bytes, big-endian, padded with zeros
        ("size", "i8"),  # with the IP header
        ("payload", "i8"),
        ("count", "i8"),  # 1, plus for a first fragment the later ones that came before it
        ("flow", "i8"),  # its flow's number
        ("start", "i4"),  # where the payload is in the buffer, as far as it was captured
        ("end", "i4"),
        ("slot", "i4"),  # of its flow, if the payload is to be parsed, and else 0
        ("side", "u1"),
        ("from_server", "u1"),
        ("service", "u1"),
        ("seq", "u4"),  # once tracked, the payload's position in its stream
        ("ack", "u4"),
        ("bucket", "i4"),  # filled in by the table of flows
        ("flags", "i2"),
        ("role", "i2"),
    ],
    align=True,
)

# `src` here sent the first packet, and is side 0. Slot 0 of a table of flows means "none".
FLOW = np.dtype(
    [
        *ENDPOINTS,
        ("first", "i8"),
        ("last", "i8"),
        ("deadline", "i8"),
        ("parent", "i8"),  # for a datagram, the key of its flow once that is known
        ("number", "i8"),  # counts the flows that a meter has opened
        ("next", "i4"),  # its neighbours in its hash bucket
        ("previous", "i4"),
        ("bucket", "i4"),
        ("opener", "u1"),  # the side that opened the flow
        ("service", "u1"),
        ("closed", "u1"),  # its deadline is final
        ("opaque", "u1"),  # no parser has any use for its payload
        ("credit", "u1"),  # how many more times eviction passes it over
        (SOURCE_STAMP, "u1"),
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
