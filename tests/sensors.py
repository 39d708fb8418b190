"""The same made-up traffic as other sensors would have recorded it."""

import json
import math
import struct
from datetime import timedelta

import messages
from packets import ethernet, icmp, ip, tcp, udp

from tocsin.flows.records import FLOWS

_LINK_HEADER = 14
_FLAGS = {
    "SF": (0x1B, 0x1B),
    "S0": (2, 0),
    "REJ": (2, 0x14),
    "S1": (0x1A, 0x1A),
    "S3": (0x1A, 0x1B),
}
_FLAGS |= {"RSTO": (0x1E, 0x1A), "RSTR": (0x1A, 0x1E)}
_CLOSINGS = {"SF": (">FA", "<FA"), "RSTO": (">R",), "RSTR": ("<R",), "S3": ("<FA",)}
_LARGEST_SEGMENT, _LONGEST_SILENCE = 1_000_000, 50


def zeek_json(folder, *, tagged):
    """The text logs in a folder as JSON lines, by log."""
    logs = {}
    for path in folder.glob("*.log"):
        lines = [it.split("\t") for it in path.read_text().splitlines()]
        names, types = (
            next(it[1:] for it in lines if it[0] == key) for key in ("#fields", "#types")
        )
        readers = {"time": float, "interval": float, "count": int, "port": int, "bool": "T".__eq__}
        readers["vector[string]"] = lambda text: text.split(",")
        logs[path.stem] = [
            json.dumps(
                ({"_path": path.stem} if tagged else {})
                | {
                    name: readers.get(kind, str)(value.replace("\\\\", "\\"))
                    for name, kind, value in zip(names, types, line, strict=True)
                    if value != "-"
                }
            )
            + "\n"
            for line in lines
            if not line[0].startswith("#")
        ]
    return logs


def write_eve(logs, path):
    def stamp(time):
        return f"{time:%Y-%m-%dT%H:%M:%S.%f}+0000"

    def event(row, kind, own, time=None, **more):
        time = time or row["ts"]
        ends = {"src_ip": row["src_ip"], "src_port": row["src_port"], "dest_ip": row["dst_ip"]}
        ends |= {"dest_port": row["dst_port"], "proto": row["proto"].upper()}
        id = int.from_bytes(row["uid"].encode()[1:8]) >> 4
        own = {key: value for key, value in own.items() if value is not None}
        head = {"timestamp": stamp(time), "flow_id": id, "event_type": kind}
        events.append((time, json.dumps(head | ends | {kind: own} | more)))

    events = []
    for it in logs["dns"].iter_rows(named=True):
        question = {"id": 1, "rrname": it["query"], "rrtype": it["type"]}
        answers = [{"rrname": it["query"], "rrtype": "A", "rdata": a} for a in it["answers"] or ()]
        event(it, "dns", {"type": "query"} | question)
        event(it, "dns", {"type": "answer", "rcode": it["code"], "answers": answers} | question)
    for it in logs["tls"].iter_rows(named=True):
        own = {"sni": it["server_name"], "version": it["version"], "subject": it["subject"]}
        issuer = it["issuer"] and ", ".join(reversed(it["issuer"].split(",")))
        event(it, "tls" if it["proto"] == "tcp" else "quic", own | {"issuerdn": issuer})
    for it in logs["http"].iter_rows(named=True):
        own = {"hostname": it["host"], "url": it["target"], "http_user_agent": it["agent"]}
        own |= {"http_method": it["method"], "status": it["status"], "length": it["response_size"]}
        event(it, "http", own | {"http_refer": "http://a/" if it["referred"] else None})
    for it in logs["dhcp"].iter_rows(named=True):
        own = {"dhcp_type": "request", "client_ip": it["src_ip"], "hostname": it["host_name"]}
        event(it, "dhcp", own)
    for it in logs[FLOWS].iter_rows(named=True):
        end = it["ts"] + timedelta(seconds=it["duration"])
        own, more = {"start": stamp(it["ts"]), "end": stamp(end)}, {}
        for side, way in (("src", "toserver"), ("dst", "toclient")):
            own[f"pkts_{way}"] = it[f"{side}_packets"]
            own[f"bytes_{way}"] = it[f"{side}_bytes"] + _LINK_HEADER * it[f"{side}_packets"]
        if it["proto"] == "tcp":
            flags = (f"{it:02x}" for it in _FLAGS[it["state"]])
            more["tcp"] = dict(zip(("tcp_flags_ts", "tcp_flags_tc"), flags, strict=True))
        elif it["proto"] == "icmp":
            more |= {"icmp_type": 8, "icmp_code": 0}
        more |= {"app_proto": it["service"]} if it["service"] else {}
        event(it, "flow", own, end + timedelta(seconds=10), **more)
    path.write_text("".join(line + "\n" for _, line in sorted(events, key=lambda it: it[0])))
    return path


def write_capture(logs, path):
    """Only headers are captured. Bulk data goes in segments as large as a card's offload makes."""
    turns = _turns(logs)
    frames = []
    for flow in logs[FLOWS].iter_rows(named=True):
        timed = list(_packets(flow, turns.get(flow["uid"], [])))
        start = round(flow["ts"].timestamp() * 1e6)
        # A handshake and a close take no time, and the rest is spread between them.
        opening, closing = (3, 1) if flow["proto"] == "tcp" and len(timed) > 5 else (0, 0)
        steps = max(len(timed) - opening - closing - 1, 1)
        for at, packet in enumerate(timed):
            share = min(max(at - opening, 0) / steps, 1)
            frames.append((start + round(share * flow["duration"] * 1e6), *packet))
    with path.open("wb") as file:
        file.write(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 262144, 1))
        for time, frame, missing in sorted(frames, key=lambda it: it[0]):
            lengths = len(frame), len(frame) + missing
            file.write(struct.pack("<4I", *divmod(time, 10**6), *lengths) + frame)
    return path


def _turns(logs):
    """What the two ends of each connection say, in turns."""
    turns = {}
    for it in logs["dns"].iter_rows(named=True):
        reply = messages.dns(it["query"], it["answers"] or [], code=3 * (it["code"] != "NOERROR"))
        turns[it["uid"]] = [messages.dns(it["query"]), reply]
    for it in logs["http"].iter_rows(named=True):
        asked = messages.request(it["target"], it["host"], it["method"], agent=it["agent"])
        asked = asked.replace(b"Cookie", b"Referer") if it["referred"] else asked
        turns[it["uid"]] = [asked, messages.response(b"", size=it["response_size"])]
    for it in logs["tls"].iter_rows(named=True):
        hello = messages.client_hello(it["server_name"])
        answer = messages.server_hello(b"\3\3" if it["subject"] else b"\3\4")
        answer += messages.certificate(it["subject"], it["issuer"]) if it["subject"] else b""
        over_tcp = [messages.record(hello), messages.record(answer)]
        own = over_tcp if it["proto"] == "tcp" else [messages.quic_initial([(0, hello)])]
        turns.setdefault(it["uid"], []).extend(own)
    for it in logs["dhcp"].iter_rows(named=True):
        turns[it["uid"]] = [messages.dhcp_request(it["src_ip"], it["host_name"])]
    return turns


def _packets(flow, turns):
    """Each frame, and how many more bytes it had on the wire."""
    ends = {">": (flow["src_ip"], flow["dst_ip"]), "<": (flow["dst_ip"], flow["src_ip"])}
    ports = {">": (flow["src_port"], flow["dst_port"]), "<": (flow["dst_port"], flow["src_port"])}
    sent = {">": int.from_bytes(flow["uid"].encode()[1:4]), "<": 0}
    if flow["service"] == "ssh":
        turns = [b"SSH-2.0-a\r\n"] * 2
    steps = [("><"[at % 2], "PA", it, 0) for at, it in enumerate(turns)]
    left = {
        way: max(flow[f"{side}_payload"] - sum(len(it[2]) for it in steps if it[0] == way), 0)
        for way, side in ((">", "src"), ("<", "dst"))
    }
    pieces = max(
        math.ceil(max(left.values()) / _LARGEST_SEGMENT),
        math.ceil(flow["duration"] / _LONGEST_SILENCE),
        min(flow["src_packets"] - 3, 8) if flow["proto"] == "tcp" else min(flow["src_packets"], 3),
    )
    steps += [
        (way, "PA", b"", size // pieces)
        for _ in range(pieces)
        for way, size in left.items()
        if size >= pieces
    ]
    if flow["proto"] == "tcp":
        failures = {"S0": [">S"] * flow["src_packets"], "REJ": [">S", "<RA"]}
        opening = failures.get(flow["state"], [">S", "<SA", ">A"][: 2 + (flow["src_packets"] > 2)])
        bare = (opening, _CLOSINGS.get(flow["state"], ()))
        before, after = ([(it[0], it[1:], b"", 0) for it in own] for own in bare)
        steps = before + steps + after
    for way, flags, data, missing in steps:
        if flow["proto"] == "tcp":
            position = sent[way] - ("S" in flags)
            carried = tcp(*ports[way], flags, data, seq=position, ack=sent["><"[way == ">"]])
            sent[way] += len(data) + missing
        else:
            carried = udp(*ports[way], data) if flow["proto"] == "udp" else icmp(8 * (way == ">"))
        frame = bytearray(ethernet(ip(*ends[way], *carried)))
        at = 16 if frame[14] >> 4 == 4 else 18
        frame[at : at + 2] = bytes(2)  # the length is left for the card to fill in
        yield bytes(frame), missing
