"""SMB (MS-CIFS and MS-SMB2): logins, shares, the names of files and pipes, and RPC in pipes."""

import struct
from typing import Any, NamedTuple

from tocsin.flows.capture.protocols import ntlm
from tocsin.flows.capture.protocols.conversation import Conversation, Emit, Message, remember, text
from tocsin.flows.capture.protocols.rpc import Rpc, is_rpc

_SETUP, _TREE, _CREATE, _WRITE, _IOCTL = 1, 3, 5, 9, 11
_OLD_TRANSACTION, _OLD_OPEN, _OLD_WRITE = 0x25, 0x2D, 0x2F
_OLD_CONTINUE, _OLD_SETUP, _OLD_TREE, _OLD_CREATE = 0x33, 0x73, 0x75, 0xA2
_OLD_CHAINING = (_OLD_OPEN, _OLD_WRITE, _OLD_SETUP, _OLD_TREE, _OLD_CREATE)
_PENDING, _MORE_PROCESSING = 0x103, 0xC0000016
_PIPE_TRANSCEIVE, _OLD_PIPE_TRANSACT = 0x11C017, 0x26
_LONGEST_CHAIN = 8


class _Request(NamedTuple):
    kind: str
    message: Message
    record: dict[str, Any]


class Smb(Conversation):
    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._waiting: dict[tuple[int, int], _Request] = {}  # by command and message id
        self._shares: dict[int, str] = {}
        self._files: dict[bytes, str] = {}  # that have not been written to
        self._pipes: dict[bytes, Rpc] = {}
        self._version = 2

    def feed(self, message: Message) -> None:
        data, bare = message.data[4:], message._replace(data=b"")
        self._version = 1 if data[0] == 0xFF else 2
        if self._version == 1:
            return self._feed_old(bare, data)
        for _ in range(_LONGEST_CHAIN):
            status, command, flags, following, id, tree = struct.unpack_from("<IH2xIIQ4xI", data, 8)
            own = data[:following] if following else data
            if flags & 1:
                self._answer((command, id), status, tree, own[128:144])
            else:
                self._ask(bare, own, (command, id), tree)
            if not following:
                break
            data = data[following:]
        return None

    def _ask(self, message: Message, data: bytes, key: tuple[int, int], tree: int) -> None:
        def field(layout: str, at: int) -> bytes:
            offset, size = struct.unpack_from(layout, data, 64 + at)
            return data[offset : offset + size]

        if key[0] == _SETUP:
            self._login(message, key, ntlm.account(data))
        elif key[0] == _TREE:
            self._use(message, key, "connect", text(field("<HH", 4), "utf-16-le"))
        elif key[0] == _CREATE:
            name = text(field("<HH", 44), "utf-16-le")
            self._use(message, key, "open", self._shares.get(tree), name)
        elif key[0] == _WRITE:
            self._write(message, tree, data[80:96], field("<HI", 2))
        elif key[0] == _IOCTL and struct.unpack_from("<I", data, 68)[0] == _PIPE_TRANSCEIVE:
            self._write(message, tree, data[72:88], field("<II", 24))

    def _feed_old(self, message: Message, data: bytes) -> None:
        command, status, flags, more_flags, tree, id = struct.unpack_from("<BIBH12xH4xH", data, 4)
        at, wide = 32, bool(more_flags & 0x8000)
        for _ in range(_LONGEST_CHAIN):
            words = data[at + 1 : at + 1 + 2 * data[at]]
            if flags & 0x80:
                handle = words[5:7] if command == _OLD_CREATE else words[4:6]
                self._answer((command, id), status, tree, handle)
            else:
                self._ask_old(message, data, (command, id), tree, words, at + 3 + len(words), wide)
            if command not in _OLD_CHAINING or len(words) < 4 or words[0] == 0xFF:
                break
            command, at = struct.unpack_from("<BxH", words)

    def _ask_old(
        self,
        message: Message,
        data: bytes,
        key: tuple[int, int],
        tree: int,
        words: bytes,
        at: int,
        wide: bool,
    ) -> None:
        """`at` is where the bytes after the words begin."""

        def string(start: int) -> str:
            found = text(data[start + start % 2 :], "utf-16-le") if wide else text(data[start:])
            return found.partition("\0")[0]

        def number(place: int) -> int:
            return struct.unpack_from("<H", words, place)[0]

        if key[0] == _OLD_SETUP:
            plain = len(words) == 26  # with two passwords before the account
            account = string(at + number(14) + number(16)) if plain else ntlm.account(data)
            self._login(message, key, account)
        elif key[0] == _OLD_TREE:
            self._use(message, key, "connect", string(at + number(6)))
        elif key[0] in (_OLD_CREATE, _OLD_OPEN):
            self._use(message, key, "open", self._shares.get(tree), string(at).lstrip("\\"))
        elif key[0] == _OLD_CONTINUE:
            record = {"action": "continue", "share": self._shares.get(tree), "version": 1}
            self.emit("smb", message, record)
        elif key[0] == _OLD_WRITE:
            self._write(message, tree, words[4:6], data[number(22) :])
        elif key[0] == _OLD_TRANSACTION and len(words) == 32 and number(28) == _OLD_PIPE_TRANSACT:
            self._write(message, tree, words[30:32], data[number(24) :])

    def _login(self, message: Message, key: tuple[int, int], account: str | None) -> None:
        if account is not None:
            self._wait(key, _Request("auth", message, {"method": "ntlm", "account": account}))

    def _use(
        self, message: Message, key: tuple[int, int], action: str, share: str | None, file: str = ""
    ) -> None:
        record = {"action": action, "share": share, "file": file, "version": self._version}
        self._wait(key, _Request("smb", message, record))

    def _wait(self, key: tuple[int, int], request: _Request) -> None:
        if ousted := remember(self._waiting, key, request):
            self.emit(*ousted)

    def _answer(self, key: tuple[int, int], status: int, tree: int, handle: bytes) -> None:
        if status in (_PENDING, _MORE_PROCESSING) or not (asked := self._waiting.pop(key, None)):
            return
        record = asked.record
        if not status and record.get("action") == "connect":
            remember(self._shares, tree, record["share"])
        elif not status and record.get("action") == "open":
            remember(self._files, handle, record["file"])
            self._pipes.pop(handle, None)
        self.emit(asked.kind, asked.message, record | {"success": not status})

    def _write(self, message: Message, tree: int, handle: bytes, data: bytes) -> None:
        name = self._files.pop(handle, None)
        if is_rpc(data):
            if handle not in self._pipes:
                remember(self._pipes, handle, Rpc(self.emit, name))
            self._pipes[handle].feed(message._replace(data=data))
        elif name is not None:
            record = {"action": "write", "share": self._shares.get(tree), "file": name}
            self.emit("smb", message, record | {"version": self._version})

    def close(self) -> None:
        for request in self._waiting.values():
            self.emit(*request)
