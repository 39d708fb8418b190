import json
import os
import re
import signal
import subprocess
import sys
import urllib.request

import packets
import pytest
from prometheus_client.parser import text_string_to_metric_families
from traffic import port_scan
from watching import append, zeek_lines

COMMAND = [sys.executable, "-m", "tocsin", "watch"]
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


@pytest.fixture
def log(tmp_path):
    header, records = zeek_lines(tmp_path, port_scan())
    append(tmp_path / "logs/conn.log", header, *records)
    return tmp_path / "logs/conn.log"


@pytest.fixture
def child(tmp_path):
    started = []

    def start(*arguments):
        command = [*COMMAND, *arguments, "--site", tmp_path / "site", "--format", "jsonl"]
        started.append(subprocess.Popen(command, **PIPES))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def test_out_is_appended_to_and_holds_only_incidents(tocsin, tmp_path, log):
    out, health = log.with_name("alerts.json"), tmp_path / "health.json"
    out.write_text('{"cut off')
    arguments = ("watch", log.parent, "--site", tmp_path / "site", "--once", "--format", "eve")
    for _ in range(2):
        done = tocsin(*arguments, "--out", out, "--health", health)
        assert (done.status, done.out) == (0, "")
    earlier, line = out.read_text().splitlines()
    assert (earlier, json.loads(line)["src_ip"]) == ('{"cut off', "10.0.0.66")
    assert "read 0 records" in done.err
    assert json.loads(health.read_text())["kind"] == "lag"


def test_a_damaged_log_is_not_a_clean_run(tocsin, tmp_path, log):
    append(log, b"rubbish\n" * 20)
    done = tocsin("watch", log, "--site", tmp_path / "site", "--once")
    assert done.status == 3
    assert "health: malformed: 20 records" in done.err
    assert done.out.split()[1:3] == ["scan", "10.0.0.66"]


def test_bad_usage_is_refused_in_a_line(tocsin, tmp_path, log):
    for options, cause in (
        ([log, "--out", log], "is also an input"),
        ([log.parent, "--out", log], "is also an input"),
        ([log, "--metrics", "99999"], "is not a PORT"),
    ):
        done = tocsin("watch", "--site", tmp_path / "site", *options)
        assert (done.status, len(done.err.splitlines())) == (2, 1)
        assert cause in done.err


def test_a_capture_file_is_watched_to_its_end(tocsin, tmp_path):
    (capture := tmp_path / "scan.pcap").write_bytes(scan_capture())
    done = tocsin("watch", capture, "--site", tmp_path / "site", "--format", "jsonl")
    assert (done.status, json.loads(done.out)["flows"]) == (0, 200)


def scan_capture(*more):
    probes = (packets.ip("10.0.0.66", "10.0.0.9", *packets.tcp(40000, n + 1)) for n in range(200))
    frames = [(n / 100, packets.ethernet(it)) for n, it in enumerate(probes)]
    return packets.pcap([*frames, *more])


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_live_capture_is_reported_measured_and_stopped(child):
    process = child("-", "--metrics", "0")
    url = re.search(rb"http://127.0.0.1:\d+/metrics", process.stderr.readline())[0].decode()
    # The last packet leaves the probes just short of their time-out, and then the link is quiet.
    other = packets.ethernet(packets.ip("10.0.0.1", "10.0.0.2", *packets.udp(5000, 5000)))
    process.stdin.write(scan_capture((5.5, other)))
    process.stdin.flush()
    assert json.loads(process.stdout.readline())["src_ip"] == "10.0.0.66"

    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        families = text_string_to_metric_families(answer.read().decode())
    values = {sample.name: sample.value for it in families for sample in it.samples}
    assert values["tocsin_flows_total"] >= 20
    assert values["tocsin_lag_seconds"] > 0
    assert {"tocsin_skipped_records_total", "tocsin_incidents_total"} <= set(values)

    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
    assert b"201 flows" in process.stderr.read()


@pytest.mark.skipif(os.name != "posix", reason="needs a broken pipe")
def test_a_report_that_nobody_reads_is_kept_for_the_next_run(child, tocsin, tmp_path, log):
    process = child("-")
    process.stdout.close()
    process.stdin.write(log.read_bytes())
    process.stdin.close()
    assert process.wait() == 2
    assert process.stderr.read().endswith(b"stdout: nothing is reading it any more\n")
    log.unlink()
    assert "10.0.0.66" in tocsin("watch", log, "--site", tmp_path / "site", "--once").out
