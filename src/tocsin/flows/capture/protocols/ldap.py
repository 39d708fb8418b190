"""LDAP logins and searches (RFC 4511), in the clear or only signed."""

import re
from itertools import islice

from tocsin.flows.capture.protocols import ber, ntlm
from tocsin.flows.capture.protocols.conversation import (
    Conversation,
    Emit,
    Message,
    remember,
    text,
    turned,
)

_BIND, _BIND_RESPONSE, _SEARCH = 0, 1, 3
_SIMPLE, _SUCCESS, _IN_PROGRESS = 0, 0, 14
# After a signature, a message: a sequence that begins with an id and one of these operations.
_SIGNED = re.compile(
    rb"\x30(?:\x84\0\0..|\x82..|\x81.|[\0-\x7f])\x02(?:\x01.|\x02..|\x03...)[\x60-\x63]", re.S
)
_LONGEST_SIGNATURE = 80
_JOINS, _RELATIONS = {0: "&", 1: "|", 2: "!"}, {3: "=", 5: ">=", 6: "<=", 8: "~="}
_SUBSTRINGS, _PRESENT, _EXTENSIBLE = 4, 7, 9
_DEEPEST, _WIDEST = 8, 32  # of a filter


class Ldap(Conversation):
    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._binds: dict[bytes, tuple[Message, str | None]] = {}

    def feed(self, message: Message) -> None:
        data = ber.padded(message)
        if data[0] == 0:
            if not (found := _SIGNED.search(data, 4, _LONGEST_SIGNATURE)):
                return
            data = data[found.start() :]
        (_, id), (operation, contents) = islice(ber.values(ber.inner(data)), 2)
        if operation == _SEARCH:
            (_, base), *_, (kind, condition) = islice(ber.values(contents), 7)
            self.emit("ldap", message, {"base": text(base), "filter": _filter(kind, condition)})
        elif operation == _BIND:
            _, (_, name), (method, credentials) = islice(ber.values(contents), 3)
            account = text(name) if method == _SIMPLE else ntlm.account(credentials)
            remember(self._binds, id, (message._replace(data=b""), account))
        elif operation == _BIND_RESPONSE and (result := ber.integer(contents)) != _IN_PROGRESS:
            request, account = self._binds.pop(id, (turned(message), None))
            record = {"method": "ldap", "account": account, "success": result == _SUCCESS}
            self.emit("auth", request, record)


def _filter(kind: int, contents: bytes, depth: int = 0) -> str:
    """As RFC 4515 writes it."""
    if kind == _PRESENT:
        return f"({_plain(contents)}=*)"
    members = list(islice(ber.values(contents), _WIDEST if depth < _DEEPEST else 0))
    if kind in _JOINS:
        return f"({_JOINS[kind]}{''.join(_filter(*it, depth + 1) for it in members)})"
    if kind == _EXTENSIBLE:
        rule, attribute, value = (_plain(dict(members).get(tag, b"")) for tag in (1, 2, 3))
        return f"({attribute}:{rule}:={value})"
    attribute, value = (_plain(it) for _, it in [*members, (0, b""), (0, b"")][:2])
    return f"({attribute}{_RELATIONS.get(kind, '=')}{'?' if kind == _SUBSTRINGS else value})"


def _plain(value: bytes) -> str:
    return re.sub(r"[()]", "", text(value))
