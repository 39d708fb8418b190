"""Small generated stretches of traffic, and short ways to run Tocsin on them."""

import numpy as np
import polars as pl

from tocsin.detection.inputs import as_records
from tocsin.detection.judge import Judge
from tocsin.detection.model import Model
from tocsin.detection.pipeline import Pipeline
from tocsin.detection.settings import Settings
from tocsin.flows import FLOW_SCHEMA, write_flows
from tocsin.flows._tidy import tidied
from tocsin.flows.records import ENDS, Batch

MIDNIGHT = 1_772_409_600
HOUR = 3600

SILENT = {
    "state": "S0", "duration": 0.0, "src_packets": 1, "dst_packets": 0,
    "src_payload": 0, "dst_payload": 0,
}  # fmt: skip
LOGIN = {"duration": 3.0, "src_packets": 14, "src_payload": 1500, "dst_payload": 1900}


def flows(times, src, dst, port, **fields):
    """Complete TCP sessions unless `fields` say otherwise. Any argument may be a sequence."""
    times = np.asarray(times, float)
    columns = {
        "ts": ((MIDNIGHT + times) * 1e6).astype(np.int64),
        "duration": 0.2,
        "src_ip": src,
        "src_port": 32768 + np.arange(len(times)) * 7919 % 28000,
        "dst_ip": dst,
        "dst_port": port,
        "proto": "tcp",
        "state": "SF",
        "src_packets": 8,
        "dst_packets": 8,
        "src_payload": 400,
        "dst_payload": 900,
        "sensor": "zeek",
    } | fields
    frame = pl.DataFrame(
        {name: list(it) if isinstance(it, range) else it for name, it in columns.items()}
    )
    frame = frame.with_columns(
        src_bytes=pl.col("src_payload") + 52 * pl.col("src_packets").cast(pl.Int64),
        dst_bytes=pl.col("dst_payload") + 52 * pl.col("dst_packets").cast(pl.Int64),
    )
    return frame.select(
        (pl.col(name) if name in frame else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in FLOW_SCHEMA.items()
    )


def outside(n, seed=0):
    """Addresses scattered over the Internet."""
    octets = np.random.default_rng(seed).integers([11, 0, 0, 1], [99, 256, 256, 255], (n, 4))
    return [".".join(map(str, address)) for address in octets]


def inside(n, subnet=5):
    return [f"10.0.{subnet + i // 250}.{i % 250 + 1}" for i in range(n)]


def port_scan(src="10.0.0.66", dst="10.0.0.9", ports=200, start=0.0, gap=0.01):
    return flows(start + np.arange(ports) * gap, src, dst, range(1, ports + 1), **SILENT)


def beacon(
    src="10.0.0.7", dst="203.0.113.9", n=40, every=60, jitter=0.2, start=0, seed=0, **fields
):
    gaps = every * (1 + np.random.default_rng(seed).uniform(-jitter, jitter, n))
    return flows(start + np.cumsum(gaps), src, dst, fields.pop("port", 443), **fields)


def guessing(src="10.0.0.8", dst="10.0.0.22", n=10, port=22, start=0, **fields):
    gaps = np.random.default_rng(1).uniform(3, 5, n)
    return flows(start + np.cumsum(gaps), src, dst, port, **LOGIN | fields)


def browsing(src="10.0.0.7", hours=6, n=300, seed=0):
    rng = np.random.default_rng(seed)
    sizes = {
        name: rng.lognormal(mean, 1, n).astype(int)
        for name, mean in (("src_payload", 7), ("dst_payload", 10))
    }
    return flows(
        np.sort(rng.uniform(0, hours * HOUR, n)), src, outside(n, seed), 443, service="ssl", **sizes
    )


def records(*parts):
    return as_records(pl.concat(parts).with_columns(row=pl.int_range(pl.len())), "test")


def headers(kind, times, src, dst, port, **fields):
    """Records of a kind, with the ends that `flows` gives for the same arguments."""
    ends = flows(times, src, dst, port, proto=fields.pop("proto", "tcp")).select(*ENDS)
    given = {
        name: pl.Series(it) if isinstance(it, list) else pl.lit(it) for name, it in fields.items()
    }
    return Batch(kind, as_records(tidied(kind, ends.with_columns(**given)), "test"))


def detect(*parts, **settings):
    """Of flows, and of what `headers` gives."""
    batches = [it for it in parts if isinstance(it, Batch)]
    parts = [it for it in parts if not isinstance(it, Batch)]
    pipeline = Pipeline(Judge(Model.load(), Settings().overridden(**settings)))
    pipeline.run([*batches, records(*parts)] if parts else batches)
    return pipeline.finish()


def serious(incidents):
    """The family, source and destination of each open incident of medium severity or above."""
    shown = incidents.filter(pl.col("severity") != "low", pl.col("status") != "closed")
    return sorted(shown.select("family", "src_ip", "dst_ip").rows(), key=str)


def save(path, *parts):
    write_flows(pl.concat(parts), path)
    return path
