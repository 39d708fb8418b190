"""The same three flows as each sensor would log them, and a mutator to damage such files."""

import json
import random

import polars as pl

from tocsin.flows import open_inputs

KEY = ["src_ip", "src_port", "dst_ip", "dst_port", "proto"]
COUNTS = ["src_packets", "dst_packets", "src_bytes", "dst_bytes"]
START = 1_700_000_000  # 2023-11-14 22:13:20 UTC

# A web request, a refused connection and an unanswered DNS query: KEY, COUNTS, state, duration.
FLOWS = [
    ("10.0.0.1", 40000, "192.0.2.7", 80, "tcp", 6, 4, 700, 2500, "SF", 2.0),
    ("10.0.0.1", 40001, "192.0.2.7", 23, "tcp", 1, 1, 60, 40, "REJ", 0.0),
    ("2001:db8::1", 5000, "2001:db8::53", 53, "udp", 2, 0, 160, 0, "S0", 1.0),
]
_INDEXED = [(index, *flow) for index, flow in enumerate(FLOWS)]
_FLAGS = {"SF": ("FSPA", "FSPA"), "REJ": ("S", "RA"), "S0": ("", "")}
_NUMBERS = {"tcp": 6, "udp": 17}


def _bits(letters):
    return sum(1 << "FSRPA".index(letter) for letter in letters)


def _clock(seconds, pattern="2023-11-14 22:13:{:02}"):
    return pattern.format(20 + int(seconds))


def delimited(rows, separator=","):
    lines = [rows[0].keys(), *(row.values() for row in rows)]
    return "".join(separator.join(map(str, line)) + "\n" for line in lines)


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def zeek_rows(flows=FLOWS):
    names = ["id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "orig_pkts", "resp_pkts"]
    names += ["orig_ip_bytes", "resp_ip_bytes", "conn_state", "duration"]
    return [
        {"ts": START + index + 0.25, "uid": f"C{index}", **dict(zip(names, flow, strict=True))}
        for index, flow in enumerate(flows)
    ]


def zeek_tsv(rows=None):
    table = delimited(rows or zeek_rows(), "\t")
    return f"#separator \\x09\n#path\tconn\n#fields\t{table}#close\t2023-11-14-23-00-00\n"


def suricata():
    events = [{"timestamp": "2023-11-14T22:13:20.000000+0000", "event_type": "dns", "flow_id": 9}]
    stamp = "2023-11-14T22:13:{:02}.000000+0000"
    for index, src, sport, dst, dport, proto, up, down, sent, got, state, took in _INDEXED:
        flow = {"pkts_toserver": up, "pkts_toclient": down}
        flow |= {"bytes_toserver": sent + 14 * up, "bytes_toclient": got + 14 * down}
        flow |= {"start": _clock(index, stamp), "end": _clock(index + took, stamp)}
        ours, theirs = (f"{_bits(letters):02x}" for letters in _FLAGS[state])
        events.append(
            {"timestamp": _clock(30, stamp), "flow_id": 2**50 + index, "event_type": "flow"}
            | {"src_ip": src, "src_port": sport, "dest_ip": dst, "dest_port": dport}
            | {"proto": proto.upper(), "flow": flow}
            | ({"tcp": {"tcp_flags_ts": ours, "tcp_flags_tc": theirs}} if proto == "tcp" else {})
        )
    return json_lines(events)


def argus_rows():
    return [
        {"StartTime": _clock(index, "2023/11/14 22:13:{:02}.000000"), "Dur": took, "Proto": proto}
        | {"SrcAddr": src, "Sport": sport, "Dir": "   ->", "DstAddr": dst, "Dport": dport}
        | {"State": "_".join(_FLAGS[state]) if proto == "tcp" else "INT", "TotPkts": up + down}
        | {"TotBytes": sent + got + 14 * (up + down), "SrcBytes": sent + 14 * up, "SrcPkts": up}
        for index, src, sport, dst, dport, proto, up, down, sent, got, state, took in _INDEXED
    ]


def one_way():
    """Start, duration, two ends, protocol, flags, packets and bytes. A reply is listed first."""
    for index, src, sport, dst, dport, proto, up, down, sent, got, state, took in _INDEXED:
        if down:
            yield index, took, dst, src, dport, sport, proto, _FLAGS[state][1], down, got
        yield index, took, src, dst, sport, dport, proto, _FLAGS[state][0], up, sent


def nfdump_csv(records=None):
    names = ["td", "sa", "da", "sp", "dp", "pr", "flg", "ipkt", "ibyt"]
    rows = [
        {"ts": START + start, **dict(zip(names, rest, strict=True))}
        for start, *rest in records or one_way()
    ]
    return delimited(rows) + "Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n5,1,1,0,0,0\n"


def nfdump_json():
    rows = []
    for start, took, src, dst, sport, dport, proto, flags, packets, size in one_way():
        version = 6 if ":" in src else 4
        rows.append(
            {"first": _clock(start), "last": _clock(start + took), "proto": _NUMBERS[proto]}
            | {"in_packets": packets, "in_bytes": size, "tcp_flags": flags.ljust(8, ".")}
            | {"src_port": sport, "dst_port": dport, "label": "<none>"}
            | {f"src{version}_addr": src, f"dst{version}_addr": dst}
        )
    return json.dumps(rows, indent="\t")


def aws_rows():
    return [
        {"version": 2, "account-id": 123456789010, "interface-id": "eni-1", "srcaddr": src}
        | {"dstaddr": dst, "srcport": sport, "dstport": dport, "protocol": _NUMBERS[proto]}
        | {"packets": packets, "bytes": size, "start": START + start}
        | {"end": START + start + int(took), "action": "ACCEPT", "log-status": "OK"}
        | {"tcp-flags": _bits(flags) & 7 | (16 if sport == 80 else 0)}
        for start, took, src, dst, sport, dport, proto, flags, packets, size in one_way()
    ]


def netflow_rows():
    return [
        {"FLOW_START_MILLISECONDS": (START + index) * 1000, "IPV4_SRC_ADDR": src}
        | {"L4_SRC_PORT": sport, "IPV4_DST_ADDR": dst, "L4_DST_PORT": dport}
        | {"PROTOCOL": _NUMBERS[proto], "IN_BYTES": sent, "IN_PKTS": up, "OUT_BYTES": got}
        | {"OUT_PKTS": down, "FLOW_DURATION_MILLISECONDS": took * 1000}
        | dict(
            zip(["CLIENT_TCP_FLAGS", "SERVER_TCP_FLAGS"], map(_bits, _FLAGS[state]), strict=True)
        )
        | {"Label": int(state == "REJ"), "Attack": "scanning" if state == "REJ" else "Benign"}
        for index, src, sport, dst, dport, proto, up, down, sent, got, state, took in _INDEXED
    ]


def cic_rows():
    rows = []
    for index, src, sport, dst, dport, proto, up, down, sent, got, state, took in _INDEXED:
        headers, both = 40 if proto == "tcp" else 48, "".join(_FLAGS[state])
        rows.append(
            {"Src IP": src, "Src Port": sport, "Dst IP": dst, "Dst Port": dport}
            | {"Protocol": _NUMBERS[proto], "Timestamp": _clock(index), "Flow Duration": took * 1e6}
            | {"Total Fwd Packet": up, "Total Bwd packets": down, "Flow IAT Mean": 0.5}
            | {"Total Length of Fwd Packet": sent - headers * up, "Fwd Header Length": 20 * up}
            | {"Total Length of Bwd Packet": got - headers * down, "Bwd Header Length": 20 * down}
            | {"SYN Flag Count": both.count("S"), "FIN Flag Count": both.count("F")}
            | {"Fwd RST Flags": 0, "Bwd RST Flags": both.count("R")}
            | {"Label": "BENIGN", "Attempted Category": -1}
        )
    return rows


def iscx():
    text = '<?xml version="1.0" encoding="UTF-8"?>\n<dataroot>\n'
    for index, src, sport, dst, dport, proto, up, down, sent, got, state, took in _INDEXED:
        ours, theirs = (",".join(letters) or "N/A" for letters in _FLAGS[state])
        fields = (
            {"totalSourceBytes": sent + 14 * up, "totalDestinationBytes": got + 14 * down}
            | {"totalSourcePackets": up, "totalDestinationPackets": down}
            | {"sourcePayloadAsUTF": "GET /?a&b \x01&#x0;", "sourceTCPFlagsDescription": ours}
            | {"destinationTCPFlagsDescription": theirs, "source": src, "sourcePort": sport}
            | {"destination": dst, "destinationPort": dport, "protocolName": f"{proto}_ip"}
            | {
                "startDateTime": _clock(index),
                "stopDateTime": _clock(index + took),
                "Tag": "Normal",
            }
        )
        children = "".join(f"<{name}>{value}</{name}>\n" for name, value in fields.items())
        text += f"<Flows>\n{children}</Flows>\n"
    return text + "</dataroot>\n"


# By name: the sensor, and the log's text.
LOGS = {
    "zeek-tsv": ("zeek", zeek_tsv()),
    "zeek-json": ("zeek", json_lines(zeek_rows())),
    "zeek-csv": ("zeek", delimited(zeek_rows())),
    "suricata": ("suricata", suricata()),
    "argus": ("argus", delimited(argus_rows())),
    "nfdump-csv": ("nfdump", nfdump_csv()),
    "nfdump-json": ("nfdump", nfdump_json()),
    "aws": ("aws", delimited(aws_rows(), " ")),
    "netflow": ("nprobe", delimited(netflow_rows())),
    "cic": ("cicflowmeter", delimited(cic_rows())),
    "iscx": ("iscx", iscx()),
}


def read(path, **options):
    """All of one input's batches as a frame, or None, and its report."""
    (source,) = open_inputs(path, **options).sources
    batches = list(source.batches())
    return pl.concat(batches) if batches else None, source.report


_SPLINTERS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"#'*,-.:;<>[\\]^{|}\x1f\xff"),
    *[b"1e999", b"nan", b"-1", b"99999999999999999999", b"null", b"true", b"0x", b"\\ud800", b"{}"],
    *[b"[1]", b"\n#fields\tts\n", "\u0663".encode(), b"4294967296", b"0.5", b"   "],
]


def mutate(data: bytes, rng: random.Random, edits: int, start: int = 0) -> bytes:
    """Overwrite, insert, delete or repeat bytes at random places from `start` on."""
    damaged = bytearray(data)
    for _ in range(edits):
        at, span = rng.randrange(start, len(damaged) + 1), rng.choice([0, 1, 1, 3, 8])
        choices = [rng.choice(_SPLINTERS), rng.randbytes(1), b"", damaged[at : at + span] * 2]
        damaged[at : at + span] = rng.choices(choices, [6, 1, 1, 1])[0]
    return bytes(damaged)


def check_invariants(flows, report):
    """What must hold of any flows that a reader lets through."""
    assert report.flows == flows.height <= report.records
    assert flows["row"].is_unique().all()
    assert 0 <= flows["row"].min() <= flows["row"].max() < report.records
    accounted = report.flows + report.ignored.total() + report.malformed.total()
    paired = report.format.startswith(("nfdump", "AWS"))
    assert accounted <= report.records if paired or report.failure else accounted == report.records
    if "src_ip" in flows:
        assert not any(flows[name].has_nulls() for name in ("src_ip", "dst_ip", "proto", "sensor"))
        assert all((flows[name] >= 0).all() for name in [*COUNTS, "duration"])
        assert all(flows[name].is_between(0, 65535).all() for name in ("src_port", "dst_port"))
