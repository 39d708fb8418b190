"""The verdicts as text, for a terminal and for Markdown."""

from collections.abc import Iterator, Sequence
from typing import Any

from tocsin.evaluation.papers import Findings
from tocsin.outputs.terminal import wrapped
from tocsin.text import markdown_table

QUICK = "A quick run: samples, few seeds, small forests and coarse sweeps. Do not quote it."


def cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.2f}"
    return f"{cell:,}" if isinstance(cell, int) else cell or ""


def summary(findings: Findings) -> Iterator[str]:
    """Each claim with its verdict and the figures behind that."""
    yield findings.title + (" (quick run)" if findings.quick else "")
    for number, claim in enumerate(findings.claims):
        yield from wrapped(f"{'Claim' if number else 'Main claim'}: {claim.text}")
        yield from wrapped(f"{claim.verdict.capitalize()}. {claim.evidence}", "    ")
    yield ""


def as_markdown(papers: Sequence[Findings]) -> str:
    """For each paper: its claims, its protocol and its first table."""
    verdicts = [(it.title, it.claims[0].text, f"**{it.claims[0].verdict}**") for it in papers]
    minutes = sum(it.cpu_seconds for it in papers) / 60
    parts = [
        markdown_table(("Paper", "Main claim", "Verdict"), verdicts),
        f"These runs took {minutes:.1f} CPU minutes.",
    ]
    for it in papers:
        claims = [(claim.text, claim.verdict, claim.evidence, claim.test) for claim in it.claims]
        first = it.exhibits[0]
        parts += [
            f"### {it.title}",
            QUICK if it.quick else "",
            markdown_table(("Claim", "Verdict", "What we measured", "Test"), claims),
            "\n".join(f"- {paragraph}" for paragraph in it.protocol),
            f"{first.title}{f' ({first.status})' if first.status else ''}. {first.note}".strip(),
            markdown_table(first.columns, [[*map(cell_text, row)] for row in first.rows]),
        ]
    return "\n\n".join(filter(None, parts))
