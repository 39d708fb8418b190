"""How a site has changed as its verdicts accumulated: one row for each retraining."""

import polars as pl

from tocsin.site import Review, Site

MOST_ROUNDS = 200

_NAME = "progress"
_SCHEMA = pl.Schema(
    dict.fromkeys(("verdicts", "open", "flows", "flagged", "asked", "guessed"), pl.Int64())
)


def rounds(site: Site) -> pl.DataFrame:
    """`open` counts incidents with no verdict; `guessed`, the `asked` that Tocsin had right."""
    return site.store.table(_NAME, _SCHEMA)


def add_round(review: Review, *, asked: int, guessed: int) -> None:
    """Note where the site stands. With no change of verdicts, this updates the latest round."""
    site = review.site
    with site.store.transaction():
        stored = rounds(site)
        earlier = stored.to_dicts()
        now = review.progress() | {
            "verdicts": len(site.verdicts.standing()),
            "open": len(site.incidents().filter(status="open")),
            "asked": asked,
            "guessed": guessed,
        }
        if earlier and earlier[-1]["verdicts"] == now["verdicts"] and not asked:
            latest = earlier.pop()
            now |= {"asked": latest["asked"], "guessed": latest["guessed"]}
        updated = pl.DataFrame([*earlier, now], _SCHEMA).tail(MOST_ROUNDS)
        if not updated.equals(stored):
            site.store.put_frame(_NAME, updated)
