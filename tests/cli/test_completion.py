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
        ("reproduce f", ["farid"]),
    ],
)
def test_a_shell_is_offered_values(tocsin, monkeypatch, typed, offered):
    monkeypatch.setenv("_TOCSIN_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"tocsin {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert tocsin().out.split() == offered
