"""The tally, served for Prometheus."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from tocsin.errors import InputError
from tocsin.watch._health import TROUBLES
from tocsin.watch._tally import Tally

LOOPBACK = "127.0.0.1"


class _Metric(NamedTuple):
    name: str
    help: str
    value: float | Mapping[str, float]  # by the value of `label`, if there is one
    label: str | None = None


def _counters(tally: Tally) -> list[_Metric]:
    skipped = {"malformed": tally.malformed, "not_a_flow": tally.ignored}
    return [
        _Metric("flows", "Flows judged.", tally.flows),
        _Metric("skipped_records", "Records that gave no flow.", skipped, "cause"),
        _Metric("late_flows", "Flows over 10 minutes behind later ones.", tally.late),
        _Metric("evicted_flows", "Flows let go early for want of room.", tally.evicted),
        _Metric("read_failures", "Times that an input could not be read.", tally.unreadable),
        _Metric("incidents", "Reports of new or escalated incidents.", tally.reported, "severity"),
        _Metric("drift_notices", "Times that the traffic has drifted.", tally.drifts),
    ]


def _gauges(tally: Tally) -> list[_Metric]:
    troubles = {kind: kind in tally.troubles for kind in TROUBLES}
    return [
        _Metric("open_incidents", "The site's incidents, but for closed.", tally.open, "severity"),
        _Metric("lag_seconds", "Age of the newest flow when it was judged.", tally.lag),
        _Metric("backlog_bytes", "Stored bytes of logs still to be read.", tally.backlog),
        _Metric("silence_seconds", "Time since the last flow.", tally.silences(), "input"),
        _Metric("pending_flows", "Flows held for the behaviours.", tally.pending),
        _Metric("trouble", "1 while a health event stands.", troubles, "kind"),
    ]


class _Collector:
    def __init__(self, tally: Tally) -> None:
        self._tally = tally

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        yield from (_family(CounterMetricFamily, it) for it in _counters(self._tally))
        yield from (_family(GaugeMetricFamily, it) for it in _gauges(self._tally))


def _family(kind: type, metric: _Metric) -> Any:
    name = f"tocsin_{metric.name}"
    if not isinstance(metric.value, Mapping):
        return kind(name, metric.help, value=metric.value)
    family = kind(name, metric.help, labels=[metric.label])
    for key, value in metric.value.items():
        family.add_metric([key], value)
    return family


@contextmanager
def serving_metrics(address: str, tally: Tally) -> Iterator[str]:
    """Serve at `PORT` or `HOST:PORT`, and give the URL. Port 0 is any free one."""
    from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server

    parts = re.fullmatch(r"(?:\[?(.*?)\]?:)?([0-9]{1,5})", address)
    if not parts or int(parts[2]) > 65535:
        raise InputError(f"--metrics: {address!r} is not a PORT or a HOST:PORT")
    host, registry = parts[1] or LOOPBACK, CollectorRegistry()
    registry.register(_Collector(tally))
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
