"""Walking ASN.1 values, of which the end may be missing."""

from collections.abc import Iterator

from asn1crypto import parser

from tocsin.flows.capture.protocols.conversation import Message

_LONGEST = 1 << 16


def padded(message: Message) -> bytes:
    """With zeros for the bytes that were not captured, so that its lengths hold."""
    return message.data.ljust(min(message.size, _LONGEST), b"\0")


def values(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The tag and contents of each value in a row."""
    while data[:2].strip(b"\0"):
        _, _, tag, header, contents, trailer = parser.parse(data)
        yield tag, contents
        data = data[len(header) + len(contents) + len(trailer) :]


def inner(data: bytes) -> bytes:
    """The contents of the first value."""
    return next(values(data), (0, b""))[1]


def fields(data: bytes) -> dict[int, bytes]:
    """The members of a sequence, by their tags."""
    return dict(values(inner(data)))


def integer(data: bytes) -> int:
    return int.from_bytes(inner(data)[:8], "big", signed=True)
