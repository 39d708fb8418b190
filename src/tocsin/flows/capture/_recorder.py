"""From the events of the compiled parsers, and the messages that they pass on, to records."""

import struct
from collections import defaultdict
from collections.abc import Collection
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
import polars as pl

from tocsin.flows._tidy import tidied
from tocsin.flows.capture._columns import ends_frame, lines
from tocsin.flows.capture._dissect import Dissector, Written
from tocsin.flows.capture._layout import DECRYPTED, ENDPOINTS, FLOW, PACKET
from tocsin.flows.capture.protocols import arp, dns, events, http, icmp, tls
from tocsin.flows.capture.protocols.assembly import as_frame
from tocsin.flows.capture.protocols.conversation import Conversation, Message
from tocsin.flows.capture.protocols.naming import GivenNames
from tocsin.flows.capture.protocols.x509 import X509, read_certificate
from tocsin.flows.records import ENDS, NAMES, RECORD_SCHEMAS, Batch

MAX_CONVERSATIONS = 50_000  # beyond so many, the one that began first is closed

_COMPILED = {
    events.DNS: dns.Queries,
    events.TLS: tls.Handshakes,
    events.HTTP: http.Requests,
    events.ECHO: icmp.Echoes,
    events.ARP: arp.Announcements,
}
# Each is imported when its protocol is first met. It gives records of these kinds.
_IN_PYTHON = {
    events.QUIC: ("quic:Quic", "tls", NAMES),
    events.SMB: ("smb:Smb", "smb", "rpc", "auth"),
    events.RPC: ("rpc:Rpc", "rpc", "auth"),
    events.KERBEROS: ("kerberos:Kerberos", "kerberos"),
    events.LDAP: ("ldap:Ldap", "ldap", "auth"),
    events.LOGINS: ("logins:Logins", "auth"),
    events.DHCP: ("dhcp:Dhcp", "dhcp"),
}
_ADDRESSING = [name for name, _ in ENDPOINTS]


@cache
def _parser(protocol: int) -> type[Conversation]:
    return resolve_name(f"{__package__}.protocols.{_IN_PYTHON[protocol][0]}")


class Recorder:
    """Makes records of some kinds. TLS records have certificates only if x509 is among them.

    Attributes
    ----------
    wanted : a bit for each protocol whose events it has a use for
    """

    def __init__(self, kinds: Collection[str]) -> None:
        self._kinds, self._certificates = kinds, "x509" in kinds
        self._assemblers = {code: it() for code, it in _COMPILED.items() if it.kind in kinds}
        spoken = (code for code, (_, *given) in _IN_PYTHON.items() if set(given) & set(kinds))
        self.wanted = sum(1 << code for code in (*self._assemblers, *spoken))
        self.wanted |= (NAMES in kinds) << events.NAMES
        self.names = GivenNames()
        self._decrypted = Dissector(np.zeros(1, FLOW), self.wanted)
        self._conversations: dict[int, Conversation] = {}
        self._emitted: defaultdict[str, list[tuple[int, Message, dict[str, Any]]]]
        self._emitted = defaultdict(list)
        self._frames: defaultdict[int, list[pl.DataFrame]] = defaultdict(list)

    def take(self, written: list[Written], ended: np.ndarray) -> list[Batch]:
        """The records that are whole, now that the flows with these numbers have ended."""
        for part in written:
            self._add(part)
        if self._conversations:
            for flow in np.intersect1d(ended, list(self._conversations)).tolist():
                self._conversations.pop(flow).close()
        self._read_hellos()
        found = {}
        over = pl.col("flow").is_in(pl.Series(ended).implode())
        for protocol, assembler in self._assemblers.items():
            frames = self._frames.pop(protocol, None)
            found[assembler.kind] = assembler.take(pl.concat(frames) if frames else None, over)
        for kind in list(self._emitted):
            found[kind] = _as_records(kind, self._emitted.pop(kind))
        return [
            Batch(kind, tidied(kind, rows))
            for kind in RECORD_SCHEMAS
            if kind in self._kinds and (rows := found.get(kind)) is not None
        ]

    def _add(self, written: Written) -> None:
        rows, raw, texts = written.rows, written.raw, lines(written.text)
        protocols = np.ascontiguousarray(rows["protocol"])
        for protocol, assembler in self._assemblers.items():
            if len(own := rows.take(np.flatnonzero(protocols == protocol))):
                frame = as_frame(own, texts, assembler.texts)
                if protocol == events.TLS:
                    frame = frame.with_columns(x509=self._read_certificates(own, raw))
                self._frames[protocol].append(frame)
        if NAMES in self._kinds:
            self.names.add(rows, texts)
        self._converse(rows[protocols >= min(_IN_PYTHON)], raw)

    def _read_certificates(self, rows: np.ndarray, raw: bytes) -> pl.Series:
        places = np.flatnonzero((rows["step"] == tls.CERTIFICATE) & self._certificates)
        distinct: dict[tuple[bytes, int], int] = {}
        which = np.zeros(len(rows), np.uint32)
        for place, (where, size) in zip(
            places, rows[["code", "size"]][places].tolist(), strict=True
        ):
            der = raw[where >> 16 : (where >> 16) + (where & 0xFFFF)]
            which[place] = distinct.setdefault((der, size), len(distinct) + 1)
        return pl.Series([None, *(read_certificate(*it) for it in distinct)], dtype=X509)[which]

    def _converse(self, rows: np.ndarray, raw: bytes) -> None:
        conversations = self._conversations
        fields = ["protocol", "flow", "first", "code", "size", "time", "is_reply"]
        listed = zip(rows[fields].tolist(), rows[_ADDRESSING].tolist(), strict=True)
        for (protocol, flow, first, captured, size, time, is_reply), ends in listed:
            if type(conversation := conversations.get(flow)) is not (parser := _parser(protocol)):
                conversation = conversations[flow] = parser(partial(self._emit, flow))
                if len(conversations) > MAX_CONVERSATIONS:
                    conversations.pop(next(iter(conversations))).close()
            try:
                conversation.feed(
                    Message(raw[first : first + captured], size, time, ends, is_reply)
                )
            except (ValueError, IndexError, struct.error):
                continue  # a message that is cut short or malformed tells nothing

    def _emit(self, flow: int, kind: str, request: Message, record: dict[str, Any]) -> None:
        self._emitted[kind].append((flow, request, record))

    def _read_hellos(self) -> None:
        """Give the hellos that have come out of QUIC packets to the parser of TLS."""
        if not (hellos := self._emitted.pop("hello", None)):
            return
        packets, sizes = np.zeros(len(hellos), PACKET), [len(it.data) for _, it, _ in hellos]
        packets[[*_ADDRESSING, "time", "flow"]] = [(*it.ends, it.time, n) for n, it, _ in hellos]
        packets["role"], packets["end"] = DECRYPTED, np.cumsum(sizes)
        packets["start"] = packets["end"] - sizes
        data = bytearray().join(it.data for _, it, _ in hellos)
        self._decrypted.feed(np.frombuffer(data, np.uint8), packets)
        for part in self._decrypted.take():
            self._add(part)


def _as_records(kind: str, emitted: list[tuple[int, Message, dict[str, Any]]]) -> pl.DataFrame:
    ends = np.array([(request.time, *request.ends) for _, request, _ in emitted], np.int64)
    schema = {name: dtype for name, dtype in RECORD_SCHEMAS[kind].items() if name not in ENDS}
    return ends_frame(*ends.T).hstack(pl.DataFrame([record for *_, record in emitted], schema))
