"""The stats, served for Prometheus."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from tocsin.errors import InputError
from tocsin.watch._health import TROUBLES
from tocsin.watch._stats import Stats

LOOPBACK = "127.0.0.1"


class _Metric(NamedTuple):
    name: str
    help: str
    value: float | Mapping[str, float]  # by the value of `label`, if there is one
    label: str | None = None


def _counters(stats: Stats) -> list[_Metric]:
    skipped = {"malformed": stats.malformed, "not_a_flow": stats.ignored}
    return [
        _Metric("flows", "Flows judged.", stats.flows),
        _Metric("skipped_records", "Records that gave no flow.", skipped, "cause"),
        _Metric("late_flows", "Flows of a day whose state had expired.", stats.late),
        _Metric("evicted_flows", "Flows cut short or left out for want of room.", stats.evicted),
        _Metric("read_failures", "Times that an input could not be read.", stats.unreadable),
        _Metric("incidents", "Reports of new or escalated incidents.", stats.reported, "severity"),
        _Metric("drift_notices", "Times that the traffic has drifted.", stats.drifts),
    ]


def _gauges(stats: Stats) -> list[_Metric]:
    troubles = {kind: kind in stats.troubles for kind in TROUBLES}
    return [
        _Metric("open_incidents", "The site's incidents, but for closed.", stats.open, "severity"),
        _Metric("lag_seconds", "Age of the newest flow when it was judged.", stats.lag),
        _Metric("backlog_bytes", "Stored bytes of logs still to be read.", stats.backlog),
        _Metric("silence_seconds", "Time since the last flow.", stats.silences(), "input"),
        _Metric("pending_flows", "Flows read but not yet judged.", stats.pending),
        _Metric("trouble", "1 while a health event stands.", troubles, "kind"),
    ]


class _Collector:
    def __init__(self, stats: Stats) -> None:
        self._stats = stats

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        yield from (_family(CounterMetricFamily, it) for it in _counters(self._stats))
        yield from (_family(GaugeMetricFamily, it) for it in _gauges(self._stats))


def _family(kind: type, metric: _Metric) -> Any:
    name = f"tocsin_{metric.name}"
    if not isinstance(metric.value, Mapping):
        return kind(name, metric.help, value=metric.value)
    family = kind(name, metric.help, labels=[metric.label])
    for key, value in metric.value.items():
        family.add_metric([key], value)
    return family


@contextmanager
def serving_metrics(address: str, stats: Stats) -> Iterator[str]:
    """Serve at `PORT` or `HOST:PORT`, and give the URL. Port 0 is any free one."""
    from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server

    parts = re.fullmatch(r"(?:\[?(.*?)\]?:)?([0-9]{1,5})", address)
    if not parts or int(parts[2]) > 65535:
        raise InputError(f"--metrics: {address!r} is not a PORT or a HOST:PORT")
    host, registry = parts[1] or LOOPBACK, CollectorRegistry()
    registry.register(_Collector(stats))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(int(parts[2]), host, registry)
    except OSError as error:
        raise InputError(f"--metrics: cannot listen on {address}: {error.strerror}") from None
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}/metrics"
    finally:
        server.shutdown()
        server.server_close()
