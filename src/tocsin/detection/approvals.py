"""The scope of a verdict on a behaviour: which other flows it speaks for."""

from collections.abc import Sequence

import polars as pl

# Null stands for any.
SCOPE = ("scope_family", "scope_source", "scope_destination", "scope_service")
APPROVAL_SCHEMA = pl.Schema({"approval": pl.Int64()} | dict.fromkeys(SCOPE, pl.String()))


def find_approvals(scoped: pl.DataFrame, approvals: pl.DataFrame) -> pl.Series:
    """For each row with the SCOPE columns, the number of a verdict that covers it, or null."""
    found = pl.repeat(None, len(scoped), dtype=pl.Int64, eager=True)
    given = [pl.col(name).is_not_null().alias(f"{name} given") for name in SCOPE]
    for pattern, alike in approvals.group_by(given):
        fields = [name for name, is_given in zip(SCOPE, pattern, strict=True) if is_given]
        earliest = alike.group_by(fields).agg(pl.min("approval"))
        matched = scoped.select(fields).join(earliest, fields, "left", maintain_order="left")
        found = pl.select(pl.min_horizontal(found, matched["approval"])).to_series()
    return found.alias("approval")


def describe_scope(scope: Sequence[str | None]) -> str:
    """Such as `c2 from 10.0.0.5 to 203.0.113.9 on 443/tcp`."""
    words = ("", "from ", "to ", "on ")
    return " ".join(word + field for word, field in zip(words, scope, strict=True) if field)
