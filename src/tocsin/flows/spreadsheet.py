"""Text that a spreadsheet will show rather than run."""

import polars as pl

# What starts a formula, in ASCII or full width, even after blanks. The apostrophe is here so
# that one which the text itself starts with survives the way back.
_RISKY = r"^(?:[\t\r\n']|\s*[-=+@\uff0d\uff1d\uff0b\uff20])"


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before each text cell and column name that could be taken for a formula.

    Call it on anything about to be written as CSV. Numbers are left alone.
    """
    texts = frame.select(pl.selectors.string(include_categorical=True) | pl.selectors.enum())
    frame = frame.with_columns(_escape(column.cast(pl.String)) for column in texts)
    names = _escape(pl.Series(frame.columns, dtype=pl.String))
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def from_spreadsheet(values: pl.Series) -> pl.Series:
    """Undo `spreadsheet_safe` on one column of text."""
    if values.dtype != pl.String or not values.str.starts_with("'").any():
        return values
    bare = values.str.strip_prefix("'")
    return bare.zip_with(bare.str.contains(_RISKY).fill_null(False), values)


def _escape(values: pl.Series) -> pl.Series:
    risky = values.str.contains(_RISKY).fill_null(False)
    return ("'" + values).zip_with(risky, values).alias(values.name) if risky.any() else values
