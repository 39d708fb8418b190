"""One score for each flow or row, in the order of the input."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from tocsin.detection.frames import put_aside
from tocsin.detection.judgement import Judge
from tocsin.errors import InputError
from tocsin.files import replacing, temporary_folder
from tocsin.flows import write_flows

_BLOCK = 500_000
_JSON = (".jsonl", ".ndjson", ".json")


class Scores:
    """Collects decided flows, which settle in no useful order, in a private temporary folder."""

    def __init__(self, judge: Judge, inputs: list[str], path: Path) -> None:
        if path.suffix.lower() not in (".csv", ".parquet", *_JSON):
            raise InputError(f"{path}: the name must end in .csv, .parquet or .jsonl")
        self._judge, self._path = judge, path
        self._places = {name: place for place, name in enumerate(inputs)}
        self._folder = temporary_folder()
        self._blocks: dict[tuple[int, int], list[Path]] = {}
        self._files = 0

    def add(self, decided: pl.DataFrame) -> None:
        blocks = self._judge.scores(decided).group_by("input", pl.col("row") // _BLOCK)
        for (name, block), scores in blocks:
            self._files += 1
            path = Path(self._folder.name, str(self._files))
            put_aside(scores, path)
            self._blocks.setdefault((self._places[name], block), []).append(path)

    def batches(self) -> Iterator[pl.DataFrame]:
        with self._folder:
            for _, paths in sorted(self._blocks.items()):
                yield pl.concat(pl.read_ipc(path.read_bytes()) for path in paths).sort("row")

    def write(self) -> None:
        """Write CSV, Parquet or JSON lines, as the name ends."""
        if self._path.suffix.lower() not in _JSON:
            write_flows(self.batches(), self._path)
            return
        with replacing(self._path) as draft, draft.open("wb") as file:
            for batch in self.batches():
                batch.write_ndjson(file)
