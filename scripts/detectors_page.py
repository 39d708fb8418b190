"""Write docs/detectors.md from the detectors' declarations."""

from pathlib import Path

import msgspec

from tocsin.detectors import DETECTORS
from tocsin.text import markdown_table

INTRODUCTION = """# Detectors

`scripts/detectors_page.py` writes this page from the declarations. [Detection](detection.md) has
what they share. Any parameter can be set in the [settings](commands.md#settings), and
`enabled = false` switches a detector off. The sensitivity scales the parameters marked *scaled*.

*Incident* says what its findings share with the rest of their incident, and *scope* what a
[verdict](sites.md#verdicts) on one covers.
"""


def section(detector):
    defaults = {it.name: it.default for it in msgspec.structs.fields(detector)}
    rows = [
        (f"`{name}`", f"{defaults[name]:,}", "yes" if about.extra else "", about.description)
        for name, about in detector.parameters().items()
    ]
    incident, scope = (", ".join(it) or "all" for it in (detector.incident, detector.scope))
    return (
        f"## `{detector.name}`\n\n{detector.__doc__}\n"
        f"Family `{detector.family}`, {detector.technique}. "
        f"Incident: {incident}. Scope: {scope}.\n\n"
        + markdown_table(("Parameter", "Default", "Scaled", "Meaning"), rows)
        + "\n"
    )


if __name__ == "__main__":
    page = "\n".join([INTRODUCTION, *map(section, DETECTORS.values())])
    (Path(__file__).parents[1] / "docs/detectors.md").write_text(page, encoding="utf-8")
