"""A site tells each piece of news once, whichever of `detect` and `watch` feeds it."""

import json
import time

import pytest
from traffic import HOUR, beacon, port_scan
from watching import append, zeek_lines

COMMANDS = ("detect", "watch")


@pytest.fixture
def tells(tocsin, tmp_path, site):
    """Add flows to a log, give it to a command, and say whether that had news."""
    log = tmp_path / "conn.log"

    def tells(command, *parts, allow=()):
        if parts:
            header, records = zeek_lines(tmp_path, *parts)
            append(log, b"" if log.exists() else header, *records)
        options = ["--once"] if command == "watch" else ["--fail-on", "low"]
        options += [f"--allow={it}" for it in allow]
        done = tocsin(command, log, "--site", site, *options)
        assert done.status in (0, 1), done.err
        return bool(done.out) if command == "watch" else done.status == 1

    return tells


def test_what_one_command_has_told_the_other_does_not(tells):
    assert tells("watch", port_scan())
    assert not tells("detect")
    assert tells("detect", port_scan("10.0.0.67"))
    assert not tells("watch")


@pytest.mark.parametrize(("failing", "other"), [COMMANDS, COMMANDS[::-1]])
def test_what_one_command_could_not_tell_the_other_does(tells, monkeypatch, failing, other):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("tocsin.outputs.terminal.incident_lines", full_disk)
        with pytest.raises(AssertionError, match="No space"):
            tells(failing, port_scan())
    assert [tells(other), tells(failing), tells(other)] == [True, False, False]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_host_that_joins_a_beacon_is_news(tells, command):
    assert tells(command, beacon())
    assert tells(command, beacon("10.0.0.8", start=HOUR))
    assert not tells(command, beacon("10.0.0.8", start=2 * HOUR))
    # As many hosts as before, but not the same.
    assert tells(command, beacon("10.0.0.9", start=3 * HOUR), allow=["10.0.0.8"])


@pytest.mark.parametrize("command", COMMANDS)
def test_an_incident_that_was_closed_and_reopened_between_runs_is_news(
    tocsin, site, tells, command
):
    tells(command, port_scan())
    id = json.loads(tocsin("incidents", "--site", site, "--format", "jsonl").out)["id"]
    tocsin("review", "--site", site, "--incident", id, "--verdict", "benign")
    tocsin("review", "--site", site, "--undo")
    assert [tells(command), tells(command)] == [True, False]


@pytest.mark.parametrize(("hours", "news"), [(23, False), (25, True)])
def test_an_incident_that_returns_is_news_after_a_day(tells, monkeypatch, hours, news):
    tells("detect", port_scan())
    assert not tells("detect", allow=["10.0.0.66"])
    later = time.time() + hours * HOUR
    monkeypatch.setattr(time, "time", lambda: later)
    assert tells("detect") == news


def test_a_host_that_was_allowed_for_one_run_does_not_join_its_beacon_anew(tells):
    assert tells("detect", beacon(), beacon("10.0.0.8", start=HOUR))
    assert [tells("detect", allow=["10.0.0.8"]), tells("detect")] == [False, False]
