"""Zeek's connection states, for sensors that give only each side's TCP flags."""

from functools import cache

import polars as pl

from tocsin.flows._values import mapped
from tocsin.flows.schema import STATES

FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
_LETTERS = {"F": FIN, "S": SYN, "R": RST, "P": PSH, "A": ACK}
_MASK = 31
_NAMES = pl.Series(STATES)


def flag_bits(letters: str) -> int:
    """The flags in text such as `...AP.SF` or `F,S,A`."""
    return sum(bit for letter, bit in _LETTERS.items() if letter in letters.upper())


def flag_column(letters: pl.Series) -> pl.Series:
    return mapped(letters, flag_bits, pl.Int64)


def _tcp_state(src: int, dst: int) -> str:
    """The flags of all packets each way do not tell their order, so the usual one is assumed."""
    if not src & SYN:
        if dst & SYN and dst & RST:
            return "RSTRH"
        if dst & SYN and dst & FIN and not src:
            return "SHR"
        if dst & RST:
            return "RSTR" if src else "RSTRH"
        if src & RST:
            return "RSTO" if dst else "RSTOS0"
        if src & FIN and dst & FIN:
            return "SF"
        return "SH" if src & FIN and not dst else "OTH"
    if not dst & SYN:
        if dst & RST:
            return "REJ"
        if src & RST:
            return "RSTOS0"
        if src & FIN:
            return "SH"
        return "OTH" if dst or src == SYN | ACK else "S0"
    if src & FIN and dst & FIN:
        return "SF"
    if src & RST:
        return "RSTO"
    if dst & RST:
        return "RSTR"
    if src & FIN:
        return "S2"
    return "S3" if dst & FIN else "S1"


@cache
def _tcp_codes() -> pl.Series:
    flags = range(_MASK + 1)
    codes = [STATES.index(_tcp_state(src, dst)) for src in flags for dst in flags]
    return pl.Series(codes, dtype=pl.UInt8)


def code_of(state: str) -> pl.Expr:
    """States are worked out as positions in `STATES`, as choosing among texts is slow."""
    return pl.lit(STATES.index(state), pl.UInt8)


def state_name(code: pl.Expr) -> pl.Expr:
    return pl.lit(_NAMES).gather(code)


def state_code(
    src_flags: pl.Expr, dst_flags: pl.Expr, *, sent: pl.Expr, answered: pl.Expr
) -> pl.Expr:
    """The state of flows whose `proto` is canonical. It is null for TCP with null flags."""
    source, destination = (
        flags.cast(pl.Int32, strict=False) & _MASK for flags in (src_flags, dst_flags)
    )
    return (
        pl.when(pl.col("proto") == "tcp")
        .then(pl.lit(_tcp_codes()).gather(source * (_MASK + 1) + destination))
        .when(pl.col("proto") != "udp")
        .then(code_of("OTH"))
        .when(~answered)
        .then(code_of("S0"))
        .when(~sent)
        .then(code_of("SHR"))
        .when(answered)
        .then(code_of("SF"))
    )


def state_by_packets(src_flags: pl.Expr, dst_flags: pl.Expr) -> pl.Expr:
    sent, answered = pl.col("src_packets") > 0, pl.col("dst_packets") > 0
    return state_name(state_code(src_flags, dst_flags, sent=sent, answered=answered))
