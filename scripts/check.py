"""Run every check that CI runs: style, types and tests."""

import subprocess
import sys
from pathlib import Path

CHECKS = (
    ("ruff", "check", "."),
    ("ruff", "format", "--check", "."),
    ("mypy",),
    ("pytest", "-q", "-n", "2", "--dist", "loadfile"),
)

if __name__ == "__main__":
    root = Path(__file__).parents[1]
    for check in CHECKS:
        if status := subprocess.call([sys.executable, "-m", *check], cwd=root):
            sys.exit(status)
