"""Requests for Kerberos tickets, and how they ended (RFC 4120). No ticket is kept."""

from typing import Any

from tocsin.flows.capture.protocols import ber
from tocsin.flows.capture.protocols.conversation import Conversation, Emit, Message, text, turned

_REQUESTS, _REPLIES, _ERROR = {10: "AS", 12: "TGS"}, {11: "AS", 13: "TGS"}, 30
_CIPHERS = {
    1: "des-cbc-crc", 3: "des-cbc-md5", 16: "des3-cbc-sha1", 17: "aes128-cts-hmac-sha1-96",
    18: "aes256-cts-hmac-sha1-96", 19: "aes128-cts-hmac-sha256-128",
    20: "aes256-cts-hmac-sha384-192", 23: "rc4-hmac", 24: "rc4-hmac-exp",
}  # fmt: skip
_ERRORS = {
    6: "C_PRINCIPAL_UNKNOWN", 7: "S_PRINCIPAL_UNKNOWN", 12: "POLICY", 13: "BADOPTION",
    14: "ETYPE_NOSUPP", 16: "PADATA_TYPE_NOSUPP", 18: "CLIENT_REVOKED", 20: "TGT_REVOKED",
    23: "KEY_EXPIRED", 24: "PREAUTH_FAILED", 25: "PREAUTH_REQUIRED", 31: "BAD_INTEGRITY",
    32: "TKT_EXPIRED", 37: "SKEW", 41: "MODIFIED", 52: "RESPONSE_TOO_BIG", 60: "GENERIC",
    68: "WRONG_REALM",
}  # fmt: skip


class Kerberos(Conversation):
    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._asked: tuple[Message, dict[str, Any]] | None = None

    def feed(self, message: Message) -> None:
        data = ber.padded(message)
        kind, contents = next(ber.values(data[4:] if data[0] == 0 else data), (0, b""))
        if kind in _REQUESTS:
            self.close()
            record: dict[str, Any] = {"request": _REQUESTS[kind]}
            self._asked = message._replace(data=b""), record
            body = ber.fields(ber.fields(contents).get(4, b""))
            record |= _names(client=body.get(1), service=body.get(3))
        elif kind in _REPLIES or kind == _ERROR:
            self._asked = self._asked or (turned(message), {})
            record, reply = self._asked[1], ber.fields(contents)
            record["success"] = kind != _ERROR
            if kind == _ERROR:
                code = ber.integer(reply.get(6, b""))
                record |= _names(service=reply.get(10)) | record
                record["error"] = _ERRORS.get(code, str(code))
            else:
                ticket = ber.fields(ber.inner(reply.get(5, b"")))
                record |= _names(client=reply.get(4), service=ticket.get(2))
                cipher = ber.integer(ber.fields(ticket.get(3, b"")).get(0, b""))
                record |= {"request": _REPLIES[kind], "cipher": _CIPHERS.get(cipher)}
            self.close()

    def close(self) -> None:
        if self._asked:
            self.emit("kerberos", *self._asked)
        self._asked = None


def _names(**principals: bytes | None) -> dict[str, str]:
    parts = {it: ber.inner(ber.fields(name).get(1, b"")) for it, name in principals.items() if name}
    return {it: "/".join(text(part) for _, part in ber.values(name)) for it, name in parts.items()}
