"""Keeping a few rows of a large frame without keeping the frame."""

import polars as pl


def detached(frame: pl.DataFrame) -> pl.DataFrame:
    """Copy the text, which after a filter still points into the buffers that it was read in."""
    return frame.with_columns(pl.col(pl.String) + "")


def split(columns: dict[str, pl.Series], kept: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The kept rows and the rest. `columns` is emptied as it goes, so that little is held twice."""
    staying, leaving, dropped = [], [], ~kept
    for name in list(columns):
        column = columns.pop(name).rechunk()
        staying.append(column.filter(kept))
        leaving.append(column.filter(dropped))
    return detached(pl.DataFrame(staying)), pl.DataFrame(leaving)
