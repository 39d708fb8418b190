"""The tally, served for Prometheus."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tocsin.errors import InputError
from tocsin.watch._tally import Tally

LOOPBACK = "127.0.0.1"
TROUBLES = ("silent", "lag", "late", "evicted", "malformed")


class _Collector:
    def __init__(self, tally: Tally) -> None:
        self._tally = tally

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily as Counter
        from prometheus_client.core import GaugeMetricFamily as Gauge

        it = self._tally
        skipped = {"malformed": it.malformed, "not_a_flow": it.ignored}
        troubles = {kind: kind in it.troubles for kind in TROUBLES}
        for family, name, text, values, *label in (
            (Counter, "flows", "Flows judged.", it.flows),
            (Counter, "skipped_records", "Records that gave no flow.", skipped, "cause"),
            (Counter, "late_flows", "Flows over 10 minutes behind later ones.", it.late),
            (Counter, "evicted_flows", "Flows let go early for want of room.", it.evicted),
            (Counter, "read_failures", "Times that an input could not be read.", it.unreadable),
            (
                Counter,
                "incidents",
                "Reports of new or escalated incidents.",
                it.reported,
                "severity",
            ),
            (Counter, "drift_notices", "Times that the traffic has drifted.", it.drifts),
            (Gauge, "open_incidents", "The site's incidents, but for closed.", it.open, "severity"),
            (Gauge, "lag_seconds", "Age of the newest flow when it was judged.", it.lag),
            (Gauge, "backlog_bytes", "Stored bytes of logs still to be read.", it.backlog),
            (Gauge, "silence_seconds", "Time since the last flow.", it.silences(), "input"),
            (Gauge, "pending_flows", "Flows held for the behaviours.", it.pending),
            (Gauge, "trouble", "1 while a health event stands.", troubles, "kind"),
        ):
            metric = family(f"tocsin_{name}", text, labels=label)
            for key, value in values.items() if isinstance(values, Mapping) else [("", values)]:
                metric.add_metric([key][: len(label)], value)
            yield metric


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
