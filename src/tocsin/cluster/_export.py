"""Sources whose flows the workers read."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from tocsin.cluster._connection import ClusterOptions, connect
from tocsin.cluster._reading import Reading
from tocsin.cluster._scratch import Blob, Put
from tocsin.flows import Inputs, Source
from tocsin.flows.records import Batch


@contextmanager
def read_on(
    options: ClusterOptions | None, inputs: Inputs, kinds: Collection[str], *, statistics: bool
) -> Iterator[None]:
    """Within the block, the sources get their batches from the cluster, if there is one."""
    if options is None:
        yield
        return
    with connect(options) as cluster:
        reading = Reading(cluster, inputs, _as_it_is, kinds, statistics=statistics)
        inputs.sources = [
            _Fetched(source, place, reading) if place in reading.places else source
            for place, source in enumerate(inputs.sources)
        ]
        yield


def _as_it_is(batch: Batch, name: str, put: Put) -> Blob:
    return put(batch.rows)


class _Fetched(Source):
    def __init__(self, source: Source, place: int, reading: Reading) -> None:
        super().__init__(source.name, source._stored, source.report.format)
        self.labelled, self.precedence = source.labelled, source.precedence
        self._place, self._reading = place, reading

    @property
    def position(self) -> int:
        return (self.size or 0) * (self._place in self._reading.settled)

    def read(self, kinds: Collection[str], *, statistics: bool = False) -> Iterator[Batch]:
        return (it for it in self._reading.batches(self._place, self.report) if it.kind in kinds)
