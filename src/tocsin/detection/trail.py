"""Which finding each flow of a run went into. That is known only once all have been read."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from tocsin.detection.claims import link_keys
from tocsin.detection.judge import UNDECIDED
from tocsin.detection.signals import AMBIENT_SIGNALS, MODEL_SIGNALS, NOVELTY
from tocsin.detection.triage import ALERTS
from tocsin.files import temporary_folder
from tocsin.frames import put_aside
from tocsin.kernels.groups import Index, find, group_by
from tocsin.state.seen import SENSOR_SKEW
from tocsin.state.traffic import ACTIVITY


class Trail:
    """Keeps a few bytes of each flow in a private temporary folder."""

    def __init__(self, *, scores: bool) -> None:
        self._columns = (
            "opinion",
            "time",
            *(("input", "row", "score", "cleared") if scores else ()),
        )
        self._folder = temporary_folder()
        self._paths: list[Path] = []
        self.first, self.last = np.inf, -np.inf

    def add(self, flows: pl.DataFrame) -> None:
        time = flows["time"].to_numpy()
        self.first, self.last = min(self.first, time.min()), max(self.last, time.max())
        keys = ACTIVITY.row_keys(flows["series"].to_numpy(), time)
        # A record that was not counted has no row of its own.
        if not flows["weight"].min():
            links = link_keys(flows["channel"].to_numpy(), flows["failed"].to_numpy(), time)
            keys = np.where(flows["weight"].to_numpy() > 0, keys, links)
        self._paths.append(Path(self._folder.name, str(len(self._paths))))
        kept = flows.select(*self._columns, key=keys, repeat=pl.col("weight") == 0)
        put_aside(kept, self._paths[-1])

    def followed(self, claims: pl.DataFrame, findings: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The flows, each with the position of its `finding` among the triaged ones, or null."""
        # Of several claims on a row, the one that alerts counts; then the one that is shown.
        ranked = findings.with_row_index("place").sort(
            ALERTS,
            pl.col("incident").is_not_null() | pl.col("allowed"),
            "score",
            "id",
            descending=True,
        )
        owners = find(claims["finding"].to_numpy(), ranked["id"].to_numpy())
        order = np.flatnonzero(owners >= 0)
        order = order[np.argsort(owners[order], kind="stable")]
        keys = np.concatenate([claims[name].to_numpy()[order] for name in ("key", "link")])
        rows = group_by(keys)  # from a row's first claimed flow to its last
        first, last = (
            np.r_[rows.reduced(bound, np.tile(claims[name].to_numpy()[order], 2))[rows.of], 0]
            for bound, name in ((np.minimum, "time"), (np.maximum, "last"))
        )
        places = ranked["place"].gather(np.tile(owners[order], 2))
        index = Index(keys)
        for flows in (pl.read_ipc(path.read_bytes()) for path in self._paths):
            key, opinion = flows["key"].to_numpy(), flows["opinion"].to_numpy()
            found, time = index.find(key), flows["time"].to_numpy()
            slack = SENSOR_SKEW * flows["repeat"].to_numpy()
            found[(time < first[found] - slack) | (time > last[found] + slack)] = -1
            flagged = np.flatnonzero((found < 0) & (opinion != 0))
            found[flagged] = index.find(key[flagged] ^ opinion[flagged])
            yield flows.with_columns(finding=places.gather(pl.Series(found).replace(-1, None)))


def decisions(followed: pl.DataFrame, findings: pl.DataFrame, benign_label: str) -> pl.DataFrame:
    """For each flow: `input`, `row`, `attack`, `family`, `score`, `unknown` and `level`."""
    signal = pl.col("signal")
    owners = findings.select(
        "family",
        "level",
        alerts=ALERTS,
        ambient=signal.is_in(AMBIENT_SIGNALS),
        novel=signal == NOVELTY,
        rank=pl.when(~signal.is_in(MODEL_SIGNALS)).then("score"),
    )
    owners = owners.select(pl.all().gather(followed["finding"]))
    attack = (pl.col("alerts") & ~(pl.col("ambient") & pl.col("cleared"))).fill_null(False)
    score = pl.col("score").cast(pl.Float64)
    return followed.hstack(owners).select(
        pl.col("input").cast(pl.String),
        "row",
        attack=attack,
        family=pl.when(attack).then("family").otherwise(pl.lit(benign_label)),
        score=pl.when(attack).then(pl.coalesce("rank", score)).otherwise(score.clip(0, UNDECIDED)),
        unknown=attack & pl.col("novel"),
        level="level",
    )
