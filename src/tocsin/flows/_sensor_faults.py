"""Signs that a sensor is wired wrongly. They are no attack, but the user should know."""

import polars as pl

from tocsin.flows._tally import warn
from tocsin.flows.report import ReadReport

_SAMPLE_FLOWS = 20_000
_LEAST_EVIDENCE = 30
_NEARLY_ALL = 0.85


def note_sensor_faults(flows: pl.DataFrame, report: ReadReport) -> None:
    """Judge from an input's first TCP flows."""
    packets, size = (pl.col(f"src_{it}") + pl.col(f"dst_{it}") for it in ("packets", "bytes"))
    tcp = flows.head(_SAMPLE_FLOWS).filter(pl.col("proto") == "tcp", packets.is_not_null())
    # A failed attempt whose SYN came twice, sooner than any sender would retry.
    state, duration = pl.col("state"), pl.col("duration")
    soon = duration < pl.when(state == "S0").then(0.001).otherwise(0.2)
    if _nearly_all(tcp.filter(state.is_in(["S0", "REJ"])), (pl.col("src_packets") == 2) & soon):
        warn(report, "the sensor seems to see packets twice, which doubles their counts")
    # Where only totals are given, each side's packets are known just for one-way flows.
    if not flows["src_packets"].has_nulls():
        carried_data = tcp.filter(packets >= 4, size > 100 * packets)
        if _nearly_all(carried_data, pl.min_horizontal("src_packets", "dst_packets") == 0):
            warn(report, "the sensor seems to see only one direction of the traffic")


def _nearly_all(flows: pl.DataFrame, sign: pl.Expr) -> bool:
    if flows.height < _LEAST_EVIDENCE:
        return False
    return bool(flows.select(sign.fill_null(False).mean()).item() >= _NEARLY_ALL)
