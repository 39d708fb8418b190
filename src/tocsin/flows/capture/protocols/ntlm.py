"""The account in an NTLM login (MS-NLMP). Its responses are as good as hashes, and are not read."""

import struct

from tocsin.flows.capture.protocols.conversation import text

_AUTHENTICATE = b"NTLMSSP\0\3\0\0\0"
_UNICODE = 1


def account(data: bytes) -> str | None:
    """If these bytes hold the last step of a login. It is empty for an anonymous one."""
    if (start := data.find(_AUTHENTICATE)) < 0:
        return None
    size, offset, flags = struct.unpack_from("<H2xI16xI", data, start + 36)
    name = data[start + offset :][:size]
    return text(name, "utf-16-le" if flags & _UNICODE else "latin-1")
