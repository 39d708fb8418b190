"""Packet-size, gap and flag statistics for each direction of a flow."""

import numpy as np
import polars as pl

FLAG_NAMES = ("fin", "syn", "rst", "psh", "ack", "urg")  # in the order of their bits

# The running figures that are kept for each side, as positions in a row of floats.
COUNT, LATEST, SIZE, GAP, FLAGS = 0, 1, 2, 6, 10
MEAN, SQUARES, LEAST, MOST = range(4)  # added to SIZE or GAP; squares are about the mean
FIGURES = FLAGS + len(FLAG_NAMES)


def _measures(side: str) -> list[pl.Expr]:
    def figure(position: int) -> pl.Expr:
        return pl.col(f"{side}{position}")

    measures = []
    for name, at, count in (("size", SIZE, figure(COUNT)), ("gap", GAP, figure(COUNT) - 1)):
        values = {
            "min": figure(at + LEAST),
            "max": figure(at + MOST),
            "mean": figure(at + MEAN),
            "std": (figure(at + SQUARES) / count).sqrt(),
        }
        measures += [
            pl.when(count > 0).then(value).alias(f"{side}_{name}_{measure}")
            for measure, value in values.items()
        ]
    return measures + [
        pl.when("is_tcp").then(figure(FLAGS + bit)).cast(pl.Int64).alias(f"{side}_{flag}")
        for bit, flag in enumerate(FLAG_NAMES)
    ]


def statistics_frame(figures: np.ndarray, is_tcp: pl.Series) -> pl.DataFrame:
    """STATISTICS_SCHEMA from running figures shaped (flow, opener or responder, figure)."""
    names = [f"{side}{position}" for side in ("src", "dst") for position in range(FIGURES)]
    frame = pl.DataFrame(figures.reshape(len(figures), len(names)), schema=names, orient="row")
    return frame.with_columns(is_tcp=is_tcp).select(*_measures("src"), *_measures("dst"))


# Sizes are IP-level bytes, gaps are seconds between packets of one direction, flags count packets.
STATISTICS_SCHEMA = pl.Schema(
    (f"{side}_{name}", pl.Int64() if name in FLAG_NAMES else pl.Float64())
    for side in ("src", "dst")
    for name in (
        *(f"{of}_{measure}" for of in ("size", "gap") for measure in ("min", "max", "mean", "std")),
        *FLAG_NAMES,
    )
)
