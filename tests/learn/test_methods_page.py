"""The index of methods in the manual."""

from pathlib import Path

from tocsin import learn

DOCS = Path(__file__).parents[2] / "docs"


def test_the_index_names_every_method_estimator_and_page():
    index = (DOCS / "methods.md").read_text(encoding="utf-8")
    wanted = [f"`{name}`" for name in (*learn.METHODS, *learn.__all__)]
    wanted += [f"(methods/{page.name})" for page in (DOCS / "methods").glob("*.md")]
    assert [name for name in wanted if name not in index] == []
