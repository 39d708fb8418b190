import os
import shutil
import subprocess
import sysconfig

import pytest


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("train --method c4", ["c45"]),
        ("evaluate --method a", ["adaptive", "acdt", "actradaboost", "all"]),
        ("evaluate --protocol t", ["time"]),
        ("evaluate --families is", ["iscx"]),
        ("datasets v", ["verify"]),
        ("datasets list n", ["nsl-kdd"]),
        ("datasets download d", ["darpa1998"]),
        ("reproduce f", ["farid"]),
        ("review --verdict b", ["benign", "brute-force"]),
        ("detect --cluster l", ["local"]),
    ],
)
def test_a_shell_is_offered_values(tocsin, monkeypatch, typed, offered):
    monkeypatch.setenv("_TOCSIN_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"tocsin {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert tocsin().out.split() == offered


TAB = """
source ~/.bashrc
read -r -a spec <<< "$(complete -p tocsin)"
COMP_WORDS=(tocsin "$@") COMP_CWORD=$#
"${spec[-2]}" tocsin
echo "${COMPREPLY[@]}"
"""


@pytest.mark.skipif(os.name != "posix" or not shutil.which("bash"), reason="needs bash")
def test_the_installed_script_works_in_bash(tmp_path):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = os.environ | {"HOME": str(tmp_path), "PATH": path}

    def bash(script, *words):
        command = ["bash", "-c", script, "bash", *words]
        return subprocess.check_output(command, env=environment, text=True).split()

    bash("tocsin --install-completion && true")  # bash must stay, to be found as the parent
    assert bash(TAB, "det") == ["detect"]
    assert bash(TAB, "detect", r"my\ log", "--fail") == ["--fail-on"]
    assert bash(TAB, "detect", "--format", "e") == ["eve", "ecs"]
    assert bash(TAB, "detect", "co") == []  # which leaves file names to bash
