import pytest

from tocsin.site.verdicts import interpret


@pytest.mark.parametrize(
    ("answer", "benign_label", "meaning"),
    [
        ("", "-", None),
        ("?", "-", None),
        ("-", "-", "benign"),
        ("-1", 1, "-1"),
        ("1", 1, "benign"),
        (" Back-Ground ", "background", "benign"),
        ("Brute force", "normal", "brute-force"),
    ],
)
def test_only_the_benign_label_is_taken_for_benign(answer, benign_label, meaning):
    assert interpret(answer, ["-1"], benign_label) == meaning
