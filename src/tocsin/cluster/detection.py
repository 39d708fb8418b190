"""`detect` on a cluster. Workers read, derive and score; the client keeps the state."""

from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from tocsin.cluster._connection import Cluster
from tocsin.cluster._reading import Reading
from tocsin.cluster._scratch import Blob, Put, Scratch
from tocsin.detection.inputs import as_records
from tocsin.detection.judge import Judge
from tocsin.detection.model import Model
from tocsin.detection.pipeline import Pipeline
from tocsin.detection.settings import Settings
from tocsin.flows import Inputs
from tocsin.flows.records import EVERYTHING, FLOWS, Batch


@dataclass(frozen=True)
class _Enrichment:
    """All that a worker needs to make of a batch what the client's own judge would."""

    scratch: Scratch
    model: Blob
    settings: Settings
    score_all: bool

    def __call__(self, batch: Batch, name: str, put: Put) -> Blob:
        judge = Judge(_model(self.scratch, self.model), self.settings)
        records = as_records(batch.rows, name, judge.model)
        return put(
            judge.enrich(records, score_all=self.score_all) if batch.kind == FLOWS else records
        )


@lru_cache(maxsize=1)
def _model(scratch: Scratch, blob: Blob) -> Model:
    return Model.from_bytes(scratch.get(blob).item(), "the model")


class Detection:
    """Leaves a pipeline as `Pipeline.read` would, ready for `finish`."""

    def __init__(self, cluster: Cluster, pipeline: Pipeline, inputs: Inputs) -> None:
        self._pipeline, self._inputs, judge = pipeline, inputs, pipeline.judge
        with cluster.scratch.writing() as put:
            model = put(pl.DataFrame({"model": [judge.model.to_bytes()]}))
        enrichment = _Enrichment(cluster.scratch, model, judge.settings, pipeline.scores_all)
        self._reading = Reading(cluster, inputs, enrichment, EVERYTHING)

    def describe(self) -> str:
        return f"Read {self._reading.records:,} records, added {self._pipeline.stats['taken']:,}"

    def run(self) -> None:
        sources = self._inputs.sources
        places = sorted(self._reading.places, key=lambda it: (sources[it].precedence, it))
        self._pipeline.run(
            batch
            for place in places
            for batch in self._reading.batches(place, sources[place].report)
        )
