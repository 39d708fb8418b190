"""SQL tables that are read and written as frames."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

if TYPE_CHECKING:
    from tocsin.site.store import Store


class SqlTable:
    """Times are stored as microseconds, unsigned keys as signed ones, and lists as JSON."""

    def __init__(self, name: str, schema: Mapping[str, pl.DataType], *key: str) -> None:
        self.name, self.schema, self.key = name, pl.Schema(schema), key
        kinds = {pl.String(): "TEXT", pl.Float64(): "REAL"}
        columns = (f'"{it}" {kinds.get(_stored(dtype), "INTEGER")}' for it, dtype in schema.items())
        self.definition = (
            f"CREATE TABLE {name} ({', '.join(columns)}, PRIMARY KEY ({_listed(key)})) STRICT"
        )

    def read(
        self, store: "Store", where: str = "1", *values: Any, columns: Iterable[str] | None = None
    ) -> pl.DataFrame:
        schema = {name: self.schema[name] for name in columns or self.schema}
        rows = store.tuples(f"SELECT {_listed(schema)} FROM {self.name} WHERE {where}", *values)
        stored = {name: _stored(dtype) for name, dtype in schema.items()}
        frame = pl.DataFrame(rows, stored, orient="row", strict=False)
        return pl.DataFrame(self._decoded(store, frame[name], it) for name, it in schema.items())

    def read_those(self, store: "Store", keys: pl.Series) -> pl.DataFrame:
        """The rows whose key begins with one of these."""
        return self.read(store, *self._among(keys))

    def delete(self, store: "Store", keys: pl.Series) -> None:
        if len(keys):
            where, listed = self._among(keys)
            store.execute(f"DELETE FROM {self.name} WHERE {where}", listed)

    def _among(self, keys: pl.Series) -> tuple[str, str]:
        listed = json.dumps(_encoded(keys).to_list())
        return f'"{self.key[0]}" IN (SELECT value FROM json_each(?))', listed

    def write(self, store: "Store", rows: pl.DataFrame) -> None:
        """Insert rows, or of those that are there, set the columns that are given."""
        if rows.is_empty():
            return
        rows = pl.DataFrame(
            _encoded(rows[name].cast(dtype)) for name, dtype in self.schema.items() if name in rows
        )
        changes = ", ".join(f'"{it}" = excluded."{it}"' for it in rows.columns)
        store.execute_many(
            f"INSERT INTO {self.name} ({_listed(rows.columns)}) "
            f"VALUES ({', '.join('?' * rows.width)}) "
            f"ON CONFLICT ({_listed(self.key)}) DO UPDATE SET {changes}",
            rows.iter_rows(),
        )

    def _decoded(self, store: "Store", column: pl.Series, dtype: pl.DataType) -> pl.Series:
        if dtype == pl.UInt64:
            return column.reinterpret(signed=False)
        if not dtype.is_nested():
            return column.cast(dtype, strict=False)
        try:
            return column.str.json_decode(dtype)
        except pl.exceptions.PolarsError:
            if len(column) > 1:
                halves = column.head(len(column) // 2), column.slice(len(column) // 2)
                return pl.concat([self._decoded(store, half, dtype) for half in halves])
            store.note_damage(f"a row of its {self.name}")
            return pl.Series(column.name, [[]], dtype)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _stored(dtype: pl.DataType) -> pl.DataType:
    if dtype.is_nested() or dtype == pl.String:
        return pl.String()
    return pl.Float64() if dtype.is_float() else pl.Int64()


def _encoded(column: pl.Series) -> pl.Series:
    if column.dtype == pl.UInt64:
        return column.reinterpret(signed=True)
    if not column.dtype.is_nested():
        return column.cast(_stored(column.dtype))
    # Polars writes JSON only of a struct.
    wrapped = column.alias("_").to_frame().to_struct().struct.json_encode()
    return wrapped.str.strip_prefix('{"_":').str.strip_suffix("}").alias(column.name)
