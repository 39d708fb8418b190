"""Compare the records of every capture in the data folder with what `tshark` shows in it.

    TOCSIN_DATA=... python benchmarks/tshark_agreement.py [-v]

Each side gives a multiset for a capture, and agreement is what both have over what either has.
`tshark` does not wait for HTTP bodies, which many of the captures lack. Packets
that are quoted in ICMP errors are left out.
"""

import os
import re
import subprocess
import sys
import warnings
from collections import Counter
from pathlib import Path

import joblib
import polars as pl
from common import DATA, print_header, print_row

from tocsin.flows import open_inputs
from tocsin.flows._rpc_names import OPERATIONS

KINDS = {
    "dns": "DNS queries",
    "tls": "TLS and QUIC server names",
    "http": "HTTP requests",
    "rpc": "RPC operations",
    "kerberos": "Kerberos requests and results",
}
FIELDS = (
    "frame.protocols", "dns.flags.response", "dns.qry.name", "dns.qry.type",
    "tls.handshake.extensions_server_name", "http.request.method",
    "dcerpc.pkt_type", "dcerpc.cn_flags.first_frag", "dcerpc.opnum", "kerberos.msg_type",
    "tcp.port", "udp.port",
)  # fmt: skip
APART = "\x1e"
REMEMBERED = joblib.Memory(os.environ.get("TSHARK_CACHE"), verbose=0)


def plain(name):
    """The two write other bytes each in their own way."""
    return name.lower().rstrip(".") if re.fullmatch(r"[\w.*/ +=@-]+", name, re.A) else "?"


@REMEMBERED.cache
def packets_by_tshark(path):
    command = ["tshark", "-n", "-r", path, "-T", "fields", "-E", f"aggregator={APART}"]
    command += ["-o", "http.desegment_body:FALSE"]
    command += ["-Y", "not icmp and not icmpv6 and "]
    command[-1] += "(dns or mdns or llmnr or tls.handshake or http.request or dcerpc or kerberos)"
    text = subprocess.run([*command, *(f"-e{it}" for it in FIELDS)], capture_output=True).stdout
    lines = text.decode(errors="replace").split("\n")[:-1]
    return [[it.split(APART) if it else [] for it in line.split("\t")] for line in lines]


def by_tshark(path):
    found = {kind: Counter() for kind in KINDS}
    for fields in packets_by_tshark(path):
        if len(fields) != len(FIELDS):
            continue
        protocols, response, query, _, server, method, pdu, first, opnum, krb, *ports = fields
        if response[:1] == ["0"] and query:
            found["dns"][plain(query[0])] += 1
        found["tls"].update(map(plain, server))
        if "tcp" in protocols[0]:  # and so not SSDP
            found["http"].update(method)
            calls = [at for kind, at in zip(pdu, first, strict=False) if kind in ("0", "2")]
            if pdu and set(pdu) == {"0"}:
                found["rpc"].update(n for n, at in zip(opnum, calls, strict=False) if at == "1")
        if krb and "88" in ports[0] + ports[1]:
            found["kerberos"][{"10": "AS", "12": "TGS", "30": "error"}.get(krb[0], "ticket")] += 1
    return found


def by_tocsin(path):
    batches = {}
    for kind, rows in open_inputs(path).sources[0].read(tuple(KINDS)):
        batches.setdefault(kind, []).append(rows)
    rows = {kind: pl.concat(it) for kind, it in batches.items()}
    found = {kind: Counter() for kind in KINDS}
    for query, asked in queries(rows["dns"]) if "dns" in rows else ():
        found["dns"][plain(query or "")] += asked
    if "tls" in rows:
        found["tls"].update(map(plain, rows["tls"]["server_name"].drop_nulls()))
    if "http" in rows:
        found["http"].update(rows["http"]["method"].drop_nulls())
    for interface, name in rows["rpc"]["interface", "operation"].rows() if "rpc" in rows else ():
        numbers = {it: str(number) for number, it in OPERATIONS.get(interface, {}).items()}
        found["rpc"][numbers.get(name, name)] += 1
    if "kerberos" in rows:
        found["kerberos"].update(rows["kerberos"]["request"].drop_nulls())
        results = rows["kerberos"]["success"].drop_nulls()
        found["kerberos"].update("ticket" if it else "error" for it in results)
    return found


def queries(records):
    """A reply whose query went unseen is a record too, but no query."""
    return records.select("query", pl.col("query_size").is_not_null()).rows()


def main():
    warnings.simplefilter("ignore")
    paths = sorted(
        it for it in DATA.rglob("*") if re.search(r"\.(p?cap|pcapng|tcpdump|dump)", it.name)
    )
    counts = {kind: Counter() for kind in KINDS}
    for path in paths:
        theirs, ours = by_tshark(str(path)), by_tocsin(Path(path))
        for kind, total in counts.items():
            missed, extra = theirs[kind] - ours[kind], ours[kind] - theirs[kind]
            both = (theirs[kind] & ours[kind]).total()
            total.update(both=both, missed=missed.total(), extra=extra.total())
            total["captures"] += bool(both or missed or extra)
            total["below"] += both < 0.99 * (both + missed.total() + extra.total())
            if "-v" in sys.argv and (missed or extra):
                print(
                    path.relative_to(DATA),
                    kind,
                    both,
                    "missed",
                    missed.total(),
                    missed.most_common(2),
                    "extra",
                    extra.total(),
                    extra.most_common(2),
                )
    print(f"{len(paths)} captures")
    print_header("Records", "Both", "Only tshark", "Only Tocsin", "Agreement", "Captures under 99%")
    for kind, it in counts.items():
        share = it["both"] / (it["both"] + it["missed"] + it["extra"])
        figures = (f"{it[name]:,}" for name in ("both", "missed", "extra"))
        print_row(KINDS[kind], *figures, f"{share:.2%}", f"{it['below']} of {it['captures']}")


if __name__ == "__main__":
    main()
