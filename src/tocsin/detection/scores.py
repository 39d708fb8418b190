"""Writing one score for each flow or row, in the order of the input."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from tocsin.errors import InputError
from tocsin.files import replacing, temporary_folder
from tocsin.flows import write_flows
from tocsin.frames import put_aside

SCORE_COLUMNS = ("input", "row", "attack", "family", "score", "unknown")

_BLOCK = 500_000
_JSON = (".jsonl", ".ndjson", ".json")


def check_scores_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet", *_JSON):
        raise InputError(f"{path}: the name must end in .csv, .parquet or .jsonl")


def write_scores(decisions: Iterable[pl.DataFrame], inputs: list[str], path: Path) -> None:
    """Write CSV, Parquet or JSON lines, as the name ends."""
    batches = _in_order(decisions, inputs)
    if path.suffix.lower() not in _JSON:
        write_flows(batches, path)
        return
    with replacing(path) as draft, draft.open("wb") as file:
        for batch in batches:
            batch.write_ndjson(file)


def _in_order(decisions: Iterable[pl.DataFrame], inputs: list[str]) -> Iterator[pl.DataFrame]:
    """Readers that pair records, and records without a time, leave rows out of order."""
    places = {name: place for place, name in enumerate(inputs)}
    blocks: dict[tuple[int, int], list[Path]] = {}
    with temporary_folder() as folder:
        for number, decided in enumerate(decisions):
            grouped = decided.select(SCORE_COLUMNS).group_by("input", pl.col("row") // _BLOCK)
            for (name, block), scores in grouped:
                path = Path(folder, f"{number}-{places[name]}-{block}")
                put_aside(scores, path)
                blocks.setdefault((places[name], block), []).append(path)
        for _, paths in sorted(blocks.items()):
            yield pl.concat(pl.read_ipc(path.read_bytes()) for path in paths).sort("row")
