"""An evaluation as tables of text, which the terminal and the page both show."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tocsin import wording
from tocsin.evaluation.metrics import CLASS_FIGURES, METRICS
from tocsin.outputs.terminal import aligned, wrapped
from tocsin.text import printable

if TYPE_CHECKING:
    from tocsin.evaluation import Evaluation, Result

MOST_SIDE_BY_SIDE = 4  # methods

_TITLES = METRICS | {
    "flagged": "Flagged",
    "verdicts": "Verdicts",
    "fit_seconds": "Fit (s)",
    "predict_seconds": "Predict (s)",
}
_TIMES = ("fit_seconds", "predict_seconds")
IN_SUMMARY = (*METRICS, *_TIMES)
_BRIEF = ("accuracy", "macro_f1", "detection_rate", "false_alarm_rate", "auc")


def figure(name: str, mean: float | None, spread: float | None = None) -> str:
    """A figure as tables show it: rates in percent, and the spread over seeds after ±."""
    if mean is None:
        return "-"
    if name == "verdicts":
        return f"{mean:.0f}"
    if name.endswith("seconds"):
        return f"{mean:.2f}"
    scale, digits = (1, 4) if name == "kdd_cost" else (100, 2)
    return f"{mean * scale:.{digits}f}" + (
        "" if spread is None else f" ±{spread * scale:.{digits}f}"
    )


def lines(found: "Evaluation") -> Iterator[str]:
    """The whole report, for a terminal."""
    yield from wrapped(headline(found), "")
    if found.results:
        yield ""
        if len(found.results) <= MOST_SIDE_BY_SIDE:
            yield from aligned(list(zip(*summary(found, IN_SUMMARY), strict=True)))
        else:
            yield from aligned(summary(found, (*_BRIEF, "kdd_cost", *_TIMES)))
    for result in found.results:
        for title, table in details(found, result).items():
            yield from ("", printable(f"{result.method}, {title}:"))
            yield from (f"  {line}" for line in aligned(table))
    failures = [f"{name} could not be run: {cause}" for name, cause in found.failed.items()]
    remarks = [*(f"Warning: {it}" for it in (*failures, *found.warnings)), *found.notes]
    yield from [""] if remarks else []
    for remark in remarks:
        first, *rest = wrapped(remark)
        yield from (f"-{first[1:]}", *rest)


def headline(found: "Evaluation") -> str:
    train, test = (sum(it[side] for it in found.splits) for side in ("train_rows", "test_rows"))
    sizes = f"{wording.counted(test, 'row')} scored"
    if found.splits[1:]:
        how = "pooled" if found.protocol == "stratified" else "which count equally"
        sizes += f" in {len(found.splits)} folds, {how}"
    elif train:
        sizes = f"{wording.counted(train, 'training row')}, {sizes}"
    repeats = (
        f", mean ± standard deviation over {len(found.seeds)} seeds" if found.seeds[1:] else ""
    )
    stop = max((it.by_verdicts[-1]["verdicts"] for it in found.results), default=0)
    taught = f", after up to {wording.counted(stop, 'verdict')}" if stop else ""
    benign = f"Benign class: {printable(found.benign)}"
    return f"{found.description}: {sizes}. {benign}. Rates in percent{taught}{repeats}."


def _table(
    found: "Evaluation", header: list[str], rows: list[tuple[list[str], Any]], names: Sequence[str]
) -> list[list[str]]:
    """Rows of leading cells and what holds `metrics` and `spread`, less any empty column."""
    names = [name for name in names if any(it["metrics"][name] is not None for _, it in rows)]
    titles = _TITLES | {"detection_at_budget": f"Detection at {found.budget * 100:g}%"}
    return [header + [titles[name] for name in names]] + [
        cells + [figure(name, it["metrics"][name], it["spread"][name]) for name in names]
        for cells, it in rows
    ]


def summary(found: "Evaluation", names: Sequence[str]) -> list[list[str]]:
    return _table(found, ["Method"], [([it.method], vars(it)) for it in found.results], names)


def details(found: "Evaluation", result: "Result") -> dict[str, list[list[str]]]:
    tables = {}
    if result.by_verdicts[1:]:
        # Once the rows to ask about have run out, later stops only repeat the last.
        given = {it["metrics"]["verdicts"]: it for it in result.by_verdicts}
        stops: list[tuple[list[str], Any]] = [([], it) for it in given.values()]
        tables["by verdicts"] = _table(found, [], stops, ("verdicts", *_BRIEF))
    if result.folds[1:] or found.protocol == "family":
        sizes = {it["name"]: f"{it['test_rows']:,}" for it in found.splits}
        folds = [([it["name"], sizes.get(it["name"], "")], it) for it in result.folds]
        what = found.protocol if found.protocol in ("family", "network") else "fold"
        names = (*_BRIEF, "detection_at_budget")
        tables[f"by {what}"] = _table(found, [what.capitalize(), "Rows"], folds, names)
    if found.protocol != "family":
        classes = [([it["class"], f"{it['rows']:,}"], it) for it in result.per_class]
        tables["by class"] = _table(found, ["Class", "Rows"], classes, CLASS_FIGURES)
    return tables
