"""Records of protocol headers, which are the same from every source that has them.

`src` is the client, and `ts` the time of its request. What a source does not give is null. Text is
printable ASCII, with any other character written as an escape such as `\\xe9`.
"""

from typing import NamedTuple

import polars as pl

from tocsin.flows.schema import FLOW_SCHEMA

FLOWS = "conn"  # the kind of record that a flow is

ENDS = {
    name: FLOW_SCHEMA[name]
    for name in ("ts", "src_ip", "src_port", "dst_ip", "dst_port", "proto", "uid")
}
_TEXT, _NUMBER, _TRUTH, _TIME = pl.String(), pl.Int64(), pl.Boolean(), FLOW_SCHEMA["ts"]

CERTIFICATE = {
    "certificate": _TEXT,  # its fingerprint, or the sensor's id for it
    "subject": _TEXT,
    "issuer": _TEXT,
    "not_before": _TIME,
    "not_after": _TIME,
    "self_signed": _TRUTH,
}
_FIELDS: dict[str, dict[str, pl.DataType]] = {
    "x509": CERTIFICATE,
    "dhcp": {"mac": _TEXT, "host_name": _TEXT},  # `src_ip` is the address that the host has
    "dns": {
        "query": _TEXT,
        "type": _TEXT,
        "code": _TEXT,  # null if no reply was seen
        "answers": pl.List(_TEXT),  # addresses and names; other answers are content
        "query_size": _NUMBER,  # bytes of each message
        "reply_size": _NUMBER,
    },
    "tls": {  # QUIC too, with `proto` udp
        "server_name": _TEXT,
        "version": _TEXT,
        "alpn": _TEXT,  # the server's choice or, where that is hidden, the client's first
        "ja4": _TEXT,
        **CERTIFICATE,
    },
    "http": {
        "method": _TEXT,
        "host": _TEXT,
        "path": _TEXT,
        "query_size": _NUMBER,  # of the query string, which is not kept
        "injection": _TEXT,  # sql, script, traversal or command, if the request looks like one
        "agent": _TEXT,
        "referred": _TRUTH,
        "proxied": _TRUTH,  # the request is addressed to a proxy
        "status": _NUMBER,
        "request_size": _NUMBER,  # of the bodies
        "response_size": _NUMBER,
        "body_type": _TEXT,  # of the response: program, archive, document, image, text or other
    },
    "smb": {
        "action": _TEXT,  # connect, open, write, or continue a transaction of SMB 1
        "share": _TEXT,
        "file": _TEXT,  # or a pipe
        "success": _TRUTH,
        "version": _NUMBER,  # 1, or 2 for all later ones
    },
    "rpc": {"interface": _TEXT, "operation": _TEXT, "pipe": _TEXT},
    "kerberos": {
        "request": _TEXT,  # AS or TGS
        "client": _TEXT,
        "service": _TEXT,
        "cipher": _TEXT,  # of the ticket
        "error": _TEXT,
        "success": _TRUTH,
    },
    "auth": {"method": _TEXT, "account": _TEXT, "success": _TRUTH},
    "ldap": {"base": _TEXT, "filter": _TEXT},
    "icmp": {"request_size": _NUMBER, "reply_size": _NUMBER, "mirrored": _TRUTH},
    "arp": {"operation": _TEXT, "mac": _TEXT},  # from the sender's address to the target's
    "alert": {"signature": _TEXT, "signature_id": _NUMBER, "category": _TEXT, "severity": _NUMBER},
}
# Where records arrive together, they are taken in this order: each may complete a later one.
RECORD_SCHEMAS = {kind: pl.Schema(ENDS | fields) for kind, fields in _FIELDS.items()}
KINDS = (*RECORD_SCHEMAS, FLOWS)
# Asked for beside the kinds, it has a capture's flows come with the names that their clients gave,
# and a log give the records that have those.
NAMES = "names"
NAMING = frozenset({NAMES, "dns", FLOWS})  # all that it takes to name flows
EVERYTHING = frozenset({NAMES, *KINDS})


class Batch(NamedTuple):
    kind: str
    rows: pl.DataFrame
