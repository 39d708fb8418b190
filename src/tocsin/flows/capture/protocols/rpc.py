"""DCE/RPC calls, over TCP or a pipe: which operation of which interface (C706, chapter 12)."""

import struct
from uuid import UUID

from tocsin.flows._rpc_names import interface_name, operation_name
from tocsin.flows.capture.protocols import ntlm
from tocsin.flows.capture.protocols.conversation import Conversation, Emit, Message, remember

_REQUEST, _FAULT, _BIND, _ALTER_CONTEXT, _AUTH3 = 0, 3, 11, 14, 16
_FIRST_FRAGMENT = 1
_ACCESS_DENIED = 5


def is_rpc(data: bytes) -> bool:
    return data[:2] == b"\5\0" and data[4:8] == b"\x10\0\0\0"


class Rpc(Conversation):
    def __init__(self, emit: Emit, pipe: str | None = None) -> None:
        super().__init__(emit)
        self._pipe = pipe
        self._interfaces: dict[int, str] = {}
        self._login: tuple[Message, str] | None = None

    def feed(self, message: Message) -> None:
        data = message.data
        kind = data[2]
        if kind == _REQUEST and data[3] & _FIRST_FRAGMENT:
            context, number = struct.unpack_from("<HH", data, 20)
            interface = self._interfaces.get(context)
            record = {"interface": interface, "operation": operation_name(interface, number)}
            self.emit("rpc", message, record | {"pipe": self._pipe})
        elif kind in (_BIND, _ALTER_CONTEXT):
            at = 28
            for _ in range(data[24]):
                context, syntaxes, uuid = struct.unpack_from("<HBx16s", data, at)
                remember(self._interfaces, context, interface_name(str(UUID(bytes_le=uuid))))
                at += 24 + 20 * syntaxes
        elif kind == _AUTH3 and (account := ntlm.account(data)) is not None:
            self.close()
            self._login = message._replace(data=b""), account
        elif kind == _FAULT and data[24] == _ACCESS_DENIED:
            self.close(success=False)

    def close(self, success: bool | None = None) -> None:
        """Nothing answers a login, but the first call after a failed one is refused."""
        if self._login:
            request, account = self._login
            self.emit("auth", request, {"method": "ntlm", "account": account, "success": success})
        self._login = None
