import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tocsin

SOURCE = Path(tocsin.__file__).parent

# A part may import only from those in the groups before its own.
LAYERS = (
    {"errors", "_compile_cache"},
    {"files", "frames", "memory", "text", "threads", "wording"},
    {"kernels"},
    {"learn", "storage"},
    {"flows"},
    {"features", "demo"},
    {"state"},
    {"detectors"},
    {"detection"},
    {"site"},
    {"cluster"},
    {"api"},
    {"evaluation"},
    {"outputs"},
    {"watch", "web"},
    {"cli"},
    {"__init__", "__main__"},
)
RANKS = {part: rank for rank, parts in enumerate(LAYERS) for part in parts}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                top, _, rest = (prefix + alias.name).partition(".")
                if top == "tocsin" and rest:
                    yield rest.partition(".")[0]


def test_imports_run_one_way():
    faults = []
    for path in SOURCE.rglob("*.py"):
        own = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        faults += [
            f"{path.relative_to(SOURCE)} imports {part}"
            for part in set(imported_parts(path)) - {own}
            if RANKS.get(part, len(LAYERS)) >= RANKS[own]
        ]
    assert not faults


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("tocsin.cli", {"polars", "numpy", "numba", "sklearn"}),
        ("tocsin.api", {"sklearn", "pandas"}),
    ],
)
def test_start_up_imports_nothing_that_it_can_do_without(module, heavy):
    code = f"import sys, {module}; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


@pytest.mark.parametrize("writable", [True, False])
def test_with_nowhere_to_write_numba_gets_a_temporary_cache(monkeypatch, writable):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "access", lambda path, mode: writable or mode == os.F_OK)
    tocsin.ensure_compile_cache()
    assert ("NUMBA_CACHE_DIR" in os.environ) != writable
