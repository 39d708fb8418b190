"""The example in docs/contributing.md works as it says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import tocsin

TESTS = Path(__file__).parents[1]


def test_a_detector_takes_one_file_and_one_line(tmp_path):
    page = (TESTS.parent / "docs/contributing.md").read_text(encoding="utf-8")
    module, line, test = re.findall(r"```(?:python|text)\n(.*?)```", page, re.S)
    detectors = shutil.copytree(Path(tocsin.__file__).parent, tmp_path / "tocsin") / "detectors"
    (detectors / "_direct_mail.py").write_text(module)
    listing, before = (detectors / "__init__.py").read_text(), '    "_spam:'
    (detectors / "__init__.py").write_text(listing.replace(before, line + before))
    (name,) = re.findall(r"def (test\w+)", test)
    path = os.pathsep.join(map(str, (tmp_path, TESTS)))
    command = [sys.executable, "-c", f"{test}\n{name}()"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, check=True)
