"""The parsers that run in Python."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

MOST_REMEMBERED = 256  # open files, waiting requests and the like, in one conversation

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Message(NamedTuple):
    data: bytes  # perhaps only its start
    size: int
    time: int
    ends: tuple[int, ...]  # from its sender to its receiver
    from_server: bool  # a guess, where the flow's start went unseen


# Takes a kind of record, the client's request, and the record's own fields.
Emit = Callable[[str, Message, dict[str, Any]], None]


class Conversation:
    """One flow's messages. A parser may raise `ValueError`, `IndexError` or `struct.error`."""

    def __init__(self, emit: Emit) -> None:
        self.emit = emit

    def feed(self, message: Message) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Emit the requests that were never answered."""


def remember(known: dict[_Key, _Value], key: _Key, value: _Value) -> _Value | None:
    """Returns the value that has to make room, if any."""
    ousted = known.pop(key, None)
    known[key] = value
    return known.pop(next(iter(known))) if len(known) > MOST_REMEMBERED else ousted


def turned(message: Message) -> Message:
    """A reply, as if it were the request that went unseen."""
    src_high, src_low, dst_high, dst_low, key = message.ends
    key = key >> 32 << 32 | (key & 0xFFFF) << 16 | key >> 16 & 0xFFFF
    return message._replace(ends=(dst_high, dst_low, src_high, src_low, key))


def text(data: bytes, encoding: str = "utf-8") -> str:
    return data.decode(encoding, "replace").rstrip("\0")
