"""For each parameter of each detector, a trace on either side of its default.

`detectors/baseline.json` holds the incidents that they must give. After a deliberate change,
`python tests/traces.py` writes it anew; review its diff.
"""

import json
from pathlib import Path

import intrusions
import numpy as np
import polars as pl
from intrusions import HOST, SERVER, STRANGER, spread
from traffic import HOUR, LOGIN, SILENT, browsing, detect, flows, inside, outside, port_scan

BASELINE = Path(__file__).with_name("detectors") / "baseline.json"


def attempts(src, port, **fields):
    return lambda n: flows(spread(n, 40), src, SERVER, port, **SILENT | fields)


def one_way(sources, packets=1, size=20, **fields):
    fields = {"src_packets": packets, "src_payload": size * packets} | fields
    fields = SILENT | {"proto": "udp"} | fields
    return flows(spread(len(sources), 5), sources, SERVER, 4000, **fields)


def stream(src, seconds, **fields):
    def trace(n):
        sent = {"src_packets": n, "src_payload": 20 * n, "duration": seconds}
        return flows([1], src, SERVER, 4000, **SILENT | sent | fields)

    return trace


def reflected(reflectors, volume):
    size = volume // reflectors // 10 - 52
    return one_way(outside(reflectors), 10, size, src_port=123)


def crowd(connections, sources):
    return flows(spread(connections, 40), np.resize(outside(sources), connections), SERVER, 443)


def with_past(hours, *parts):
    """The host is active in so many whole hours before hour 6."""
    active = (5 - np.arange(hours)) * HOUR + 5
    return pl.concat([flows(active, HOST, outside(hours), 443), *parts])


def new_peers(n, past_hours):
    return with_past(past_hours, flows(spread(n, 200, 6.6 * HOUR), HOST, inside(n), 445))


def upload(size, hour=7.2):
    return flows([hour * HOUR], HOST, STRANGER, 443, src_payload=size)


def guesses(src, dst, port, gap):
    def trace(n):
        gaps = gap * np.random.default_rng(0).uniform(0.7, 1.3, n)
        return flows(np.cumsum(gaps), src, dst, port, **LOGIN)

    return trace


def shared_guesses(n, sources):
    return flows(spread(n, 3000), np.resize(outside(sources), n), SERVER, 22, **LOGIN)


def outside_scans(scanners, ports):
    """The last scanner tries so many ports, and those before it 25 each."""
    *earlier, last = outside(scanners)
    scans = [port_scan(it, SERVER, 25, start=600 * at) for at, it in enumerate(earlier)]
    return pl.concat([*scans, port_scan(last, SERVER, ports, start=600 * scanners)])


def sweep(hosts, port, seconds=60):
    return lambda n: flows(spread(n, seconds), HOST, hosts(n), port, **SILENT)


def scattered(targets, services):
    ports = np.resize([22, 80, 445, 3389, 21][:services], targets)
    return flows(spread(targets, 3000), HOST, inside(targets), ports, **SILENT)


def check_ins(src, dst, **fields):
    def trace(n, jitter=0.1):
        gaps = 60 * (1 + np.resize([-jitter, 0, jitter], n))
        return flows(np.cumsum(gaps), src, dst, 4444, **fields)

    return trace


# For `detector.parameter`: a trace, an argument at which the detector fires and one just short.
TRACES = {
    "connection-flood.attempts": (attempts(STRANGER, 80), 1000, 999),
    "connection-flood.inside_attempts": (attempts(HOST, 80), 6000, 5999),
    "connection-flood.housekeeping_factor": (attempts(STRANGER, 53, proto="udp"), 3000, 2999),
    "source-flood.sources": (lambda n: one_way(outside(n)), 300, 299),
    "source-flood.heavy_sources": (lambda n: one_way(outside(n), 200, duration=0.3), 20, 19),
    "source-flood.heavy_packets": (lambda n: one_way(outside(50), n), 40, 39),
    "source-flood.sprayed_flows": (
        lambda n: one_way([STRANGER] * n, size=900).with_columns(
            dst_port=pl.int_range(2000, 2000 + n, dtype=pl.Int32)
        ),
        *(1000, 999),
    ),
    "amplification.reflectors": (lambda n: reflected(n, 900_000), 10, 9),
    "amplification.volume": (lambda n: reflected(16, n), 200_000, 199_000),
    "packet-flood.packets": (stream(STRANGER, 30.0, proto="icmp", src_port=8), 20_000, 19_999),
    "packet-flood.stream_packets": (stream(STRANGER, 59.0, proto="udp"), 500_000, 499_999),
    "packet-flood.inside_stream_packets": (stream(HOST, 30.0, proto="udp"), 3_000_000, 2_999_999),
    "packet-flood.burst_packets": (stream(STRANGER, 0.1, proto="udp"), 2000, 1999),
    "request-flood.connections": (lambda n: crowd(n, 1), 2000, 1999),
    "crowd-flood.connections": (lambda n: crowd(n, 100), 10_000, 9999),
    "crowd-flood.from_each_source": (lambda n: crowd(12_000, n), 400, 401),
    "new-peers.peers": (lambda n: new_peers(n, 5), 6, 5),
    "new-peers.newcomer_peers": (lambda n: new_peers(n, 1), 48, 47),
    "new-peers.past_hours": (lambda n: new_peers(10, n), 2, 1),
    "shared-guessing.sources": (lambda n: shared_guesses(36, n), 5, 4),
    "shared-guessing.attempts": (lambda n: shared_guesses(n, 10), 30, 29),
    "port-scan.ports": (lambda n: port_scan(ports=n, gap=HOUR), 15, 14),
    "port-scan.high_ports": (
        lambda n: flows(spread(n, 60), HOST, SERVER, range(40_000, 40_000 + n), **SILENT),
        *(300, 299),
    ),
    "port-scan.outside_ports": (lambda n: outside_scans(1, n), 20, 19),
    "port-scan.outside_scanners": (lambda n: outside_scans(n, 25), 5, 6),
    "port-scan.thorough_ports": (lambda n: outside_scans(6, n), 500, 499),
    "sweep.hosts": (sweep(inside, 445), 15, 14),
    "sweep.slow_factor": (sweep(inside, 445, 20 * HOUR), 30, 29),
    "sweep.attacked_hosts": (sweep(outside, 23), 30, 29),
    "sweep.everyday_hosts": (sweep(outside, 443), 250, 249),
    "sweep.other_hosts": (sweep(outside, 6881), 1500, 1499),
    "sweep.outside_scanners": (
        lambda n: pl.concat(
            flows(spread(20, 9, 900 * at), it, inside(20), 1000 + at, **SILENT)
            for at, it in enumerate(outside(n))
        ),
        *(5, 6),
    ),
    "scattered-scan.targets": (lambda n: scattered(n, 5), 40, 39),
    "scattered-scan.services": (lambda n: scattered(60, n), 4, 3),
    "upload.volume": (lambda n: with_past(5, upload(n)), 50_000_000, 49_000_000),
    "upload.times_usual": (
        lambda n: pl.concat([browsing(), upload(10**7, hour=1.5), upload(n * 10**6)]),
        *(100, 99),
    ),
    "upload.past_hours": (lambda n: with_past(n, upload(10**9)), 3, 2),
    "calling.calls": (
        lambda n: flows(np.arange(n) ** 2 * 3, HOST, STRANGER, 5888, **SILENT),
        *(30, 29),
    ),
    "background.sources": (lambda n: flows(spread(n, 900), outside(n), SERVER, 23, **SILENT), 3, 2),
    **intrusions.TRACES,
}
for name, ends in {
    "guessing": (HOST, SERVER),
    "outbound-guessing": (HOST, STRANGER),
    "outside-guessing": (STRANGER, SERVER),
}.items():
    TRACES[f"{name}.attempts"] = (guesses(*ends, 22, gap=4), 10, 9)
    TRACES[f"{name}.service_attempts"] = (guesses(*ends, 993, gap=0.2), 30, 29)
for name, trace in {
    "beacon": check_ins(HOST, STRANGER),
    "peer-beacon": check_ins(HOST, STRANGER, proto="udp"),
    "inbound-beacon": check_ins(STRANGER, SERVER),
}.items():
    TRACES[f"{name}.check_ins"] = (trace, 20, 19)
    TRACES[f"{name}.jitter"] = (lambda jitter, trace=trace: trace(30, jitter), 0.34, 0.36)
    TRACES[f"{name}.loose_jitter"] = (lambda jitter, trace=trace: trace(40, jitter), 0.59, 0.61)


def outcome(trace, **settings):
    """A line for each incident that a detector raised."""
    parts = trace if isinstance(trace, list) else [trace]
    incidents = detect(*parts, **settings).filter(~pl.col("signal").is_in(["model", "novelty"]))
    fields = "id", "signal", "severity", "src_ip", "dst_ip", "flows"
    return sorted(" ".join(map(str, row)) for row in incidents.select(fields).rows())


if __name__ == "__main__":
    baseline = {
        name: {"fires": outcome(trace(fires)), "short": outcome(trace(short))}
        for name, (trace, fires, short) in TRACES.items()
    }
    BASELINE.write_text(json.dumps(baseline, indent=1) + "\n")
