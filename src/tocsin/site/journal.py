"""The flows that a site has taken since its state was last stored whole.

Adding to the journal costs as little as the flows that it adds. Whoever opens the site judges
them again, which brings the stored state up to date.
"""

import polars as pl

from tocsin.site.store import Store, to_frame

_ENTRIES = "FROM state WHERE name GLOB 'journal *'"


def append(store: Store, flows: pl.DataFrame) -> None:
    number = store.execute(f"SELECT count(*) {_ENTRIES}")[0][0]
    store.put_frame(f"journal {number:09}", flows)


def read(store: Store) -> pl.DataFrame | None:
    """The prepared flows, in order of their ends."""
    entries = [to_frame(row[0]) for row in store.execute(f"SELECT data {_ENTRIES} ORDER BY name")]
    return pl.concat(entries).sort("end", maintain_order=True) if entries else None


def clear(store: Store) -> None:
    store.execute(f"DELETE {_ENTRIES}")
