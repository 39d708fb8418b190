"""Every record is read once, whatever becomes of its file."""

import gzip
import os
import shutil

import pytest
from flow_logs import argus_rows, delimited, suricata
from traffic import browsing
from watching import append, archive, zeek_lines

from tocsin import InputError
from tocsin.site.sample import stored_sample
from tocsin.watch import _log

LONG_AGO = (1e9, 1e9)


@pytest.fixture
def lines(tmp_path):
    return zeek_lines(tmp_path, browsing(n=60))


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs/current").mkdir(parents=True)
    return tmp_path / "logs/current/conn.log"


def held(watching):
    """Each record's number in its log. The flows are few enough to be all in the sample."""
    watching.pipeline.commit()
    return stored_sample(watching.pipeline.site.store).sort("time")["row"].to_list()


def test_a_half_written_line_waits_for_its_end(watch, log, lines):
    header, records = lines
    watching, text = watch(log), header + b"".join(records[:3])
    for cut in range(0, len(text), 97):
        append(log, text[cut : cut + 97])
        watching.turn()
    assert held(watching) == [0, 1, 2]
    assert watching.stats.malformed == 0
    assert [event.message for event in watching.events if event.input] == ["does not exist yet"]


def zeek_rotation(log, header):
    archive(log, log.parent.parent / "2026-03-02/conn.00:00:00-01:00:00.log.gz")
    append(log, header)


def renaming(log, header):
    log.rename(log.with_name("conn.log.1"))
    append(log, header)


def copying_and_truncating(log, header):
    shutil.copy(log, log.with_name("conn.log.1"))
    os.truncate(log, 0)  # the sensor knows nothing of it, and writes no header


def truncating_under_a_writer_that_does_not_append(log, header):
    size = log.stat().st_size
    append(log.with_name("conn.log-20260302.gz"), gzip.compress(log.read_bytes()))
    os.truncate(log, 0)
    os.truncate(log, size)


@pytest.mark.parametrize("down", [False, True], ids=["up", "down"])
@pytest.mark.parametrize(
    "rotate",
    [
        zeek_rotation,
        renaming,
        copying_and_truncating,
        truncating_under_a_writer_that_does_not_append,
    ],
)
def test_rotation_loses_and_repeats_nothing(watch, log, lines, rotate, down):
    header, records = lines
    append(log, header, *records[:10])
    watching = watch(log.parent if rotate is zeek_rotation else log)
    watching.stop() if down else watching.turn()
    append(log, *records[10:15])
    rotate(log, header)
    append(log, *records[15:])  # more than before, so that the size gives nothing away
    if down:
        watching.start()
    watching.turn()
    assert held(watching) == [*range(15), *range(45)]
    assert (watching.stats.flows, watching.told()) == (50 if down else 60, [])


def test_a_truncated_log_takes_its_header_from_a_copy_that_was_never_read(watch, log, lines):
    header, records = lines
    watching = watch(log)
    watching.kill()
    append(log, header, *records[:10])
    copying_and_truncating(log, header)
    append(log, *records[10:])
    watching.start().turn()
    assert held(watching) == [*range(10), *range(50)]


def test_a_file_that_is_moved_out_of_sight_is_read_to_its_end(watch, tmp_path, log, lines):
    header, records = lines
    append(log, header, *records[:10])
    watching = watch(log)
    watching.turn()
    append(log.rename(tmp_path / "elsewhere"), *records[10:20])
    watching.turn()
    assert held(watching) == list(range(20))


def test_only_what_is_rotated_during_the_watch_is_taken_from_the_archive(watch, log, lines):
    header, records = lines
    day = log.parent.parent / "2026-03-02"
    append(day / "conn.00.log.gz", gzip.compress(header + b"".join(records[:10])))
    os.utime(day / "conn.00.log.gz", LONG_AGO)
    append(log, header, *records[10:20])
    watching = watch(log.parent)
    watching.stop()
    archive(log, day / "conn.01.log.gz")
    append(day / "conn.02.log.gz", gzip.compress(header + b"".join(records[20:45])))
    watching.start().turn()
    assert held(watching) == [*range(10), *range(25)]


def test_a_folder_is_read_in_order_of_time_and_without_its_other_files(
    watch, log, lines, monkeypatch
):
    monkeypatch.setattr("tocsin.watch._logs.BATCH_FLOWS", 1)
    monkeypatch.setattr("tocsin.watch._logs.MAX_OPEN_FILES", 1)
    header, records = lines
    for name, start in (("c.log", 0), ("a/b.log", 20), ("a.log", 40)):
        append(log.parent / name, header, *records[start : start + 20])
    append(log.with_name("dns.log"), header.replace(b"conn", b"dns"), *records)
    append(log.with_name("notes.txt"), b"Call the\nsupplier.\n")
    log.with_name("loop").symlink_to(log.parent)
    watching = watch(log.parent)
    watching.turn()
    assert (watching.stats.flows, watching.stats.late, watching.told()) == (60, 0, [])


def test_an_archive_that_is_being_written_is_no_fault_but_a_damaged_one_is(
    watch, log, lines, monkeypatch
):
    header, records = lines
    packed = gzip.compress(header + b"".join(records))
    append(path := log.with_name("conn.1.gz"), packed[:900])
    watching = watch(log.parent)
    watching.turn()
    assert 0 < watching.stats.flows < 60
    watching.stop()
    append(path, packed[900:])
    watching.start().turn()
    assert (held(watching), watching.told()) == (list(range(60)), [])

    monkeypatch.setattr(_log, "_RETRY_SECONDS", -1)
    append(log.with_name("conn.2.gz"), gzip.compress(header + b"".join(records[5:]))[:900])
    watching.turn()
    (event,) = [it for it in watching.events if it.kind == "unreadable"]
    assert event.message == "the compressed data is cut off"


def test_logs_that_begin_alike_are_both_read(watch, log, lines):
    header, records = lines
    append(log, header, *records[:30])
    append(log.with_name("other.log"), header, records[0], *records[30:])
    watching = watch(log.parent)
    watching.stop()
    assert watching.stats.flows == 61
    watching.start().turn()
    assert watching.stats.flows == 0


def test_a_log_that_is_written_anew_with_the_same_beginning_is_read_anew(watch, log, lines):
    header, records = lines
    append(log, header, *records[:30])
    watching = watch(log)
    watching.turn()
    log.write_bytes(b"".join([header, records[0], *records[30:35]]))
    watching.turn()
    assert watching.stats.flows == 36


def test_an_endless_line_is_told_of_and_passed(watch, log, lines):
    header, records = lines
    append(log, header, *records[:10], b"x" * (9 << 20), b"\n", *records[10:])
    watching = watch(log)
    watching.turn()
    assert watching.stats.flows == 60
    assert ("unreadable", "raised") in watching.told()


@pytest.mark.parametrize("text", [suricata(), delimited(argus_rows())], ids=["eve", "argus"])
def test_other_formats_resume_line_by_line(watch, log, text):
    watching = watch(log)
    for line in text.encode().splitlines(keepends=True):
        append(log, line)
        watching.stop()
        watching.start()
    assert len(held(watching)) == 3
    assert ("malformed", "raised") not in watching.told()


def test_a_missing_folder_is_refused(watch, tmp_path):
    with pytest.raises(InputError, match="no such file or folder"):
        watch(tmp_path / "typo/conn.log")


def test_another_kind_of_log_is_refused(watch, log, lines):
    append(log, lines[0].replace(b"conn", b"weird"), *lines[1])
    with pytest.raises(InputError, match="Zeek's weird log"):
        watch(log)
