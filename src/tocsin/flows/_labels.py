"""Which columns hold labels, and what their values mean."""

import re
from unicodedata import normalize

import polars as pl

from tocsin.flows._layouts.base import plain
from tocsin.flows._streams import UnreadableError
from tocsin.flows.schema import BENIGN

# From the column that names an attack best to the one that only says whether there is one.
_LABEL_COLUMNS = (
    "detailedlabel", "attackcat", "attackcategory", "attacktype", "attackname", "labeltactic",
    "attack", "label", "labels", "class", "classlabel", "target", "tag", "outcome", "xattack",
    "attacklabel", "labelbinary", "binarylabel", "isattack", "malicious", "ismalicious", "y",
)  # fmt: skip
# Beside a label these describe it (Bot-IoT, ToN-IoT, UWF); alone they could be anything.
_COMPANIONS = ("category", "subcategory", "type", "labeltechnique", "labelcve", "attemptedcategory")

_BENIGN_WORDS = {"benign", "normal", "legitimate", "benigntraffic", "none", "0", "0.0", "false"}
_ATTACK_WORDS = {"malicious", "attack", "anomaly", "1", "1.0", "true"}
_NO_WORDS = {"", "-", "(empty)", "?", "nan", "null", "<none>"}
_UNLABELLED = re.compile(
    r"(from-|to-)?background|to-(botnet|normal)|(unknown|unlabell?ed|duplicate)$"
)
# CICIDS2017 has a dash here, which each copy garbles in its own way.
_WEB_ATTACK = re.compile(r"^\s*(Web Attack) \W*(ï¿½)?\W*")


def label_columns(names: list[str], chosen: str | None) -> tuple[list[str], list[str]]:
    """The columns to take the label from, best first, and all that would give it away."""
    by_key = {plain(name): name for name in reversed(names)}
    found = [by_key[key] for key in _LABEL_COLUMNS if key in by_key]
    if len(found) > 1 and plain(found[-1]) == "y":  # beside another label it is a feature
        found.pop()
    companions = [name for name in names if found and plain(name) in _COMPANIONS]
    repeats = [name for name in names if re.sub(r"\.\d+$", "", name) in found]
    if chosen is None:
        return found, [*found, *companions, *repeats]
    column = chosen if chosen in names else by_key.get(plain(chosen))
    if column is None:
        shown = ", ".join(names if len(names) <= 12 else [*names[:3], "...", *names[-6:]])
        raise UnreadableError(f"no column is named {chosen!r} (it has {shown})")
    return [column], [column, *found, *companions, *repeats]


def tidy_text(text: str) -> str:
    """Text without padding, in one spelling of accents, wide letters and no-break spaces."""
    return normalize("NFKC", text).strip().strip("\0")


def clean_label(text: str) -> str | None:
    """A label as written, but for what differs between copies of one data set."""
    text = tidy_text(_WEB_ATTACK.sub(r"\1 - ", text))
    return re.sub(r"(?<=\w)\.$", "", text) or None


def flow_labels(columns: list[pl.Series]) -> pl.Series:
    """`benign`, the most specific name of the attack, or null, from a flow's label columns."""
    cells = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    # Few combinations occur, and their hashes are much quicker to tell apart than their texts.
    hashes = cells.hash_rows()
    examples = hashes.arg_unique()
    texts = cells[examples].cast(pl.String).fill_null("")
    labels = pl.Series([_flow_label(row) for row in texts.iter_rows()], dtype=pl.String)
    return hashes.replace_strict(hashes[examples], labels, return_dtype=pl.String).alias("label")


def _flow_label(row: tuple[str, ...]) -> str | None:
    # Copies of IoT-23 leave both labels in one cell, three spaces apart.
    cells = (part for cell in row for part in reversed(cell.split("   ")))
    given = [clean_label(cell.strip().removeprefix("flow=")) or "" for cell in cells]
    given = [text for text in given if text.lower() not in _NO_WORDS]
    if not given:
        return None
    verdict = given[-1].lower()  # the least specific column says whether it is an attack
    if _UNLABELLED.match(verdict):
        return None
    if verdict in _BENIGN_WORDS or re.match(r"(from-)?normal-", verdict):
        return BENIGN
    names = (text for text in given if text.lower() not in _ATTACK_WORDS | _BENIGN_WORDS)
    return next(names, "attack")
