"""What a run can tell the user about the flows that it did not judge as usual."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from tocsin.detection.judgement import Judge
from tocsin.detection.record import FAMILIES
from tocsin.detection.wording import counted


def tally_records(records: pl.DataFrame) -> dict[str, int]:
    return records.select(
        repeated=((pl.col("repeat") | pl.col("known")) & ~pl.col("earlier")).sum(),
        untimed=(pl.col("ts").is_null() & pl.col("src_ip").is_not_null()).sum(),
    ).row(0, named=True)


def tally_decisions(decided: pl.DataFrame) -> dict[str, int]:
    return decided.select(allowed=pl.sum("allowed"), approved=pl.count("approval")).row(
        0, named=True
    )


def about_allow_list(judge: Judge) -> Iterator[str]:
    known = {*FAMILIES, *judge.model.families}
    for family in sorted({it.family for it in judge.settings.allow if it.family} - known):
        yield f"warning: an allow entry names {family!r}, but that is no family here."


def notes(counts: Counter[str]) -> Iterator[str]:
    sentences = {
        "repeated": "{} had been seen before, or by another sensor, and counted once.",
        "allowed": "The allow-list held back {}.",
        "approved": "Verdicts held back {}; `tocsin review --list` shows which.",
        "untimed": "warning: {} had no time, so only the model judged them, not the behaviours.",
        "evicted": "warning: {} left a full memory early, so slow attacks may be missed.",
    }
    for name, sentence in sentences.items():
        if counts[name]:
            yield sentence.format(counted(counts[name], "record"))
