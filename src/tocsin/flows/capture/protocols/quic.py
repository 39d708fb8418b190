"""The TLS hello in a QUIC client's Initial packets, whose keys anyone can derive (RFC 9001)."""

import hmac
from functools import lru_cache

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tocsin.flows.capture.protocols.conversation import Conversation, Emit, Message
from tocsin.flows.capture.protocols.events import LONGEST_MESSAGE

HELLO = "hello"  # emitted with the request's `data` as a TLS record

# For each version: its salt, the prefix of its labels, and the type of an Initial packet.
_DRAFT_23 = bytes.fromhex("c3eef712c72ebb5a11a7d2432bb46365bef9f502"), b"quic", 0
_DRAFT_29 = bytes.fromhex("afbfec289993d24c9e9786f19c6111e04390a899"), b"quic", 0
_VERSIONS = {
    1: (bytes.fromhex("38762cf7f55934b34d179ae6a4c80cadccbb7f0a"), b"quic", 0),
    0x6B3343CF: (bytes.fromhex("0dede3def700a6db819381be6e269dcbf9bd2ed9"), b"quicv2", 1),
    **dict.fromkeys((*range(0xFF000017, 0xFF00001D), 0xFACEB002), _DRAFT_23),
    **dict.fromkeys(range(0xFF00001D, 0xFF000021), _DRAFT_29),
}
_PING, _CRYPTO, _TAG = 1, 6, 16
_MOST_PIECES = 256


class Quic(Conversation):
    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._first: Message | None = None
        self._pieces: dict[int, bytes] | None = {}  # by offset; None once the hello is out

    def feed(self, message: Message) -> None:
        if self._pieces is None:
            return
        frames, at = _decrypted(message.data), 0
        while at < len(frames) and frames[at] in (0, _PING, _CRYPTO):
            if frames[at] != _CRYPTO:
                at = len(frames) - len(frames[at:].lstrip(b"\0\1"))
                continue
            offset, at = _varint(frames, at + 1)
            size, at = _varint(frames, at)
            if offset < LONGEST_MESSAGE and len(self._pieces) < _MOST_PIECES:
                self._first = self._first or message
                self._pieces.setdefault(offset, frames[at : at + size])
            at += size
        hello = self._hello()
        if len(hello) >= 4 + int.from_bytes(hello[1:4], "big"):
            self.close()

    def _hello(self) -> bytes:
        hello = b""
        for offset, piece in sorted((self._pieces or {}).items()):
            if offset <= len(hello):
                hello += piece[len(hello) - offset :]
        return hello[: LONGEST_MESSAGE - 5]

    def close(self) -> None:
        if self._first and (hello := self._hello()):
            record = b"\x16\3\1" + len(hello).to_bytes(2, "big") + hello
            self.emit(HELLO, self._first._replace(data=record), {})
        self._first = self._pieces = None


def _varint(data: bytes, at: int) -> tuple[int, int]:
    size = 1 << (data[at] >> 6)
    return int.from_bytes(data[at : at + size], "big") & (1 << 8 * size - 2) - 1, at + size


def _decrypted(packet: bytes) -> bytes:
    """Its frames. They are not verified, so that a packet that was cut short can be read."""
    version = int.from_bytes(packet[1:5], "big")
    if version not in _VERSIONS or packet[0] >> 4 & 3 != _VERSIONS[version][2]:
        return b""
    at = 6 + packet[5]
    key, nonce, masking = _keys(version, packet[6:at])
    token, at = _varint(packet, at + 1 + packet[at])
    size, at = _varint(packet, at + token)
    mask = masking.encryptor().update(packet[at + 4 : at + 20])
    digits = ((packet[0] ^ mask[0]) & 3) + 1
    nonce ^= int.from_bytes(packet[at : at + digits], "big") ^ int.from_bytes(
        mask[1:][:digits], "big"
    )
    counter = modes.CTR(nonce.to_bytes(12, "big") + b"\0\0\0\2")  # where GCM's key stream begins
    return Cipher(key, counter).decryptor().update(packet[at + digits : at + size - _TAG])


@lru_cache(maxsize=64)
def _keys(version: int, connection: bytes) -> tuple[algorithms.AES, int, "Cipher[modes.ECB]"]:
    def expand(secret: bytes, label: bytes, size: int) -> bytes:
        about = bytes([0, size, 6 + len(label)]) + b"tls13 " + label + b"\0"
        return hmac.digest(secret, about + b"\1", "sha256")[:size]

    salt, prefix, _ = _VERSIONS[version]
    secret = expand(hmac.digest(salt, connection, "sha256"), b"client in", 32)
    key, nonce, masking = (
        expand(secret, prefix + label, size)
        for label, size in ((b" key", 16), (b" iv", 12), (b" hp", 16))
    )
    return (
        algorithms.AES(key),
        int.from_bytes(nonce, "big"),
        Cipher(algorithms.AES(masking), modes.ECB()),
    )
