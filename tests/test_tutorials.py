"""The `sh` and `python` examples of the tutorials, run in order in an empty folder."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", ["defending.md", "research.md"])
def test_examples_run(page, tocsin, tmp_path, monkeypatch, request):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    if "TOCSIN_DATA" in text:
        data = request.getfixturevalue("data")
        monkeypatch.setenv("TOCSIN_DATA", str(data))
        text = text.replace("$TOCSIN_DATA", shlex.quote(str(data)))
    monkeypatch.chdir(tmp_path)
    examples, names = re.findall(r"```(sh|python)\n(.*?)```", text, re.S), {}
    assert len(examples) >= 5
    for language, code in examples:
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line)
            result = tocsin(*arguments)
            assert (program, result.status) == ("tocsin", 0), f"{line}\n{result.err}"


def test_links_between_pages_lead_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists():
                broken.append((page.name, link))
            elif anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
                if anchor not in [
                    re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in titles
                ]:
                    broken.append((page.name, link))
    assert not broken
