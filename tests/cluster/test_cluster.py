"""Whatever runs on a cluster must give, byte for byte, what one process gives."""

import gzip
import json
import os
import signal
import socket
import sys
from functools import cache

import numpy as np
import packets
import polars as pl
import pytest
import traffic
from polars.testing import assert_frame_equal
from traffic import HOUR, LOGIN, SILENT

from tocsin import detect
from tocsin.cluster import ClusterOptions, connect
from tocsin.cluster._reading import Reading
from tocsin.cluster._tasks import Tasks
from tocsin.demo import write_zeek
from tocsin.features.fields import END

DAY = 24 * HOUR


@cache
def archive():
    """Thirty days, with attacks that outlast any one file or slice."""
    upload = {"src_payload": 90_000_000, "src_packets": 70_000, "duration": 60.0}
    parts = [
        *(traffic.browsing(f"10.0.0.{it}", 30 * 24, 2500, seed=it) for it in (7, 8, 9)),
        traffic.beacon(dst="203.0.113.9", n=36, every=2 * HOUR, start=13.6 * DAY, port=8081),
        traffic.beacon(dst="203.0.113.10", n=24, every=4.5 * HOUR, start=17.5 * DAY, port=8082),
        traffic.port_scan(ports=24, start=14.6 * DAY, gap=HOUR),
        traffic.port_scan("10.0.0.67", ports=300, start=2 * DAY),
        traffic.guessing(start=21 * DAY, n=30),
        # The second stays within ten times the first, which only the baselines still remember.
        traffic.flows([2 * DAY, 28 * DAY], "10.0.0.8", "198.51.100.4", 443, **upload),
        traffic.flows(29 * DAY + np.arange(9), "10.0.0.9", traffic.inside(9), 445, **LOGIN),
    ]
    return pl.concat(parts).sort(END)


def write_logs(folder, files=3, order=1):
    folder.mkdir()
    parts = list(archive().iter_slices(len(archive()) // files + 1))
    for number, flows in enumerate(parts[::order]):
        write_zeek(flows, folder / f"conn.{number}.log")
    return folder


@pytest.fixture
def both(tocsin, client, tmp_path):
    """Run a command in one process and on the cluster, and return the one result."""

    def run(command, *arguments, extra=()):
        results = []
        written = tmp_path / "written.csv"
        outputs = ["--format=jsonl", "--scores"] if command == "detect" else ["--out"]
        for how in ((), ("--cluster", client.scheduler.address, *extra)):
            result = tocsin(command, *arguments, *outputs, written, *how)
            result.err = [
                line for line in result.err.splitlines() if not line.endswith((" s)", "for this."))
            ]
            result.written = written.read_text().splitlines() if written.exists() else None
            written.unlink(missing_ok=True)
            results.append(result)
        assert vars(results[1]) == vars(results[0])
        return results[0]

    return run


@pytest.fixture
def submitted(monkeypatch):
    """The names of the tasks, in the order in which they were queued."""
    names, add = [], Tasks.add

    def recording(self, urgency, function, *arguments, **keywords):
        names.append(function.__name__)
        add(self, urgency, function, *arguments, **keywords)

    monkeypatch.setattr(Tasks, "add", recording)
    return names


def found(result):
    return {(it["family"], it["flows"]) for it in map(json.loads, result.out.splitlines())}


SLOW_ATTACKS = {("c2", 36), ("c2", 24), ("scan", 24), ("exfiltration", 1), ("lateral", 9)}


@pytest.mark.parametrize("order", [1, -1])
def test_slow_attacks_come_out_whole_in_any_order_of_files(both, submitted, tmp_path, order):
    result = both("detect", write_logs(tmp_path / "logs", order=order), "--fail-on", "high")
    assert result.status == 1
    assert found(result) >= SLOW_ATTACKS
    assert submitted.count("read") > 3


def test_the_option_for_ranges_of_time_is_still_taken(both, tmp_path):
    assert (
        found(both("detect", write_logs(tmp_path / "logs"), extra=["--ranges", 6])) >= SLOW_ATTACKS
    )


def test_want_of_room_and_repeated_records_change_nothing(both, tmp_path, monkeypatch):
    monkeypatch.setattr("tocsin.state.day.MAX_CHANNELS", 500)
    logs = write_logs(tmp_path / "logs")
    (logs / "copy.gz").write_bytes(gzip.compress((logs / "conn.1.log").read_bytes()))
    result = both("detect", logs, "--allow", "10.0.0.67", "--sensitivity", "high")
    for note in ("for want of room", "counted once", "allow-list held back"):
        assert note in str(result.err)


def test_python_takes_a_client_and_leaves_no_scratch_files(client, tmp_path):
    logs, scratch = write_logs(tmp_path / "logs"), tmp_path / "scratch"
    scratch.mkdir()
    assert_frame_equal(detect(logs, cluster=client, scratch=scratch.as_uri()), detect(logs))
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("command", ["detect", "flows"])
def test_damage_is_reported_alike(both, submitted, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)  # the workers are elsewhere
    logs = write_logs(tmp_path / "logs", files=2)
    lines = (logs / "conn.0.log").read_text().splitlines(keepends=True)
    lines[2500] = lines[3700] = "cut short\n"
    (logs / "conn.0.log").write_text("".join(lines))
    (logs / "cut.gz").write_bytes(gzip.compress("".join(lines[:900]).encode())[:-900])
    (logs / "empty.gz").write_bytes(gzip.compress(b"x" * 999)[:12])
    (logs / "notes.txt").write_text("nothing to see")
    result = both(command, "logs")
    assert result.status == 3
    assert "record 2,492: does not have" in str(result.err)
    assert submitted.count("read") > 4


@pytest.mark.parametrize("command", ["detect", "flows"])
def test_a_log_whose_columns_change_is_read_again_in_one_piece(both, tmp_path, command):
    first, second = (it.read_text() for it in sorted(write_logs(tmp_path / "logs", 2).iterdir()))
    upgraded = second.replace("orig_pkts", "X").replace("resp_pkts", "orig_pkts")
    (tmp_path / "joined.log").write_text(first + upgraded.replace("\tX\t", "\tresp_pkts\t"))
    assert len(both(command, tmp_path / "joined.log").written) == len(archive()) + 1


@pytest.mark.parametrize("name", ["flows.csv", "flows.parquet"])
def test_one_large_file_is_shared_out(both, submitted, tmp_path, name):
    untimed = traffic.flows(range(50), "10.0.0.3", "198.51.100.7", 23, **SILENT)
    path = traffic.save(
        tmp_path / name, archive(), untimed.with_columns(ts=None).cast(untimed.schema)
    )
    assert found(both("detect", path)) >= SLOW_ATTACKS
    assert submitted.count("read") > 2


def write_captures(folder, step_back=False):
    """Two sensors' captures, each rotated in the middle of a connection."""
    folder.mkdir()
    for sensor in (1, 2):
        ends = ("10.0.0.7", f"203.0.113.{sensor}", *packets.udp(50000, 7000, b"x"))
        frames = [(float(at), packets.ethernet(packets.ip(*ends))) for at in range(100, 140)]
        late = [(at - 135, frame) for at, frame in frames[-3:]] if step_back and sensor == 1 else []
        (folder / f"{sensor}.pcap1").write_bytes(packets.pcap(frames[:20]))
        (folder / f"{sensor}.pcap2").write_bytes(packets.pcap(frames[20:] + late))
    return folder


def test_a_connection_across_rotated_captures_is_whole(both, submitted, tmp_path):
    captures = write_captures(tmp_path / "captures")
    flows = pl.read_csv("\n".join(both("flows", captures, "--features").written).encode())
    assert flows["src_packets"].to_list() == [40, 40]
    assert submitted.count("read") == 2  # one for each sensor
    both("detect", captures)


def test_captures_whose_clock_steps_back_share_a_meter(both, submitted, tmp_path):
    both("flows", write_captures(tmp_path / "captures", step_back=True))
    assert submitted.count("read") == 3


def test_a_table_is_scored_and_a_misfit_refused(both, tocsin, tmp_path):
    size = np.random.default_rng(0).normal(np.repeat([10, 50], 100))
    table = pl.DataFrame({"size": size, "rate": -size, "label": ["normal"] * 100 + ["dos"] * 100})
    table.write_csv(tmp_path / "table.csv")
    table.drop("rate").write_csv(tmp_path / "other.csv")
    model = tmp_path / "model"
    assert tocsin("train", tmp_path / "table.csv", "--method", "nb", "--out", model).status == 0
    assert found(both("detect", tmp_path / "table.csv", "--model", model)) == {("dos", 100)}
    assert "lacks columns" in both("detect", tmp_path / "other.csv", "--model", model).err[0]


def test_inputs_and_scratch_can_be_on_object_storage(tocsin, tmp_path):
    distributed = pytest.importorskip("distributed")
    store = pytest.importorskip("fsspec").filesystem("memory")
    logs = write_logs(tmp_path / "logs", files=2)
    traffic.save(logs / "more.parquet", traffic.port_scan("10.0.0.99"))
    store.put(str(logs), "/bucket/logs", recursive=True)
    expected = detect(logs).drop("evidence")
    try:
        assert_frame_equal(detect("memory://bucket/logs/").drop("evidence"), expected)
        with distributed.Client(
            processes=False,  # so that they share the store
            n_workers=1,
            threads_per_worker=2,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            set_as_default=False,
            host="127.0.0.1",
            protocol="tcp",
        ) as client:
            shared = detect("memory://bucket/logs", cluster=client, scratch="memory://bucket/tmp")
        assert_frame_equal(shared.drop("evidence"), expected)
        assert not store.find("/bucket/tmp")
        assert "no such file" in tocsin("detect", "memory://bucket/none").err
    finally:
        store.rm("/bucket", recursive=True)


def test_workers_that_cannot_reach_the_scratch_folder_are_named(tocsin, client, tmp_path):
    log = traffic.save(tmp_path / "flows.csv", traffic.port_scan())
    address = client.scheduler.address
    result = tocsin("detect", log, "--cluster", address, "--scratch", "memory://only-here")
    assert result.status == 2 and "cannot use the scratch folder" in result.err


def test_a_killed_worker_changes_nothing(both, client, tmp_path, monkeypatch):
    heard, killed = Reading._arrived, []

    def kill(self, *arguments):
        heard(self, *arguments)
        if not killed:
            processes = client.run(os.getpid)
            self._tasks._fill()  # so that both are at work
            killed.append(min(processes.values()))
            os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))

    monkeypatch.setattr(Reading, "_arrived", kill)
    assert found(both("detect", write_logs(tmp_path / "logs"))) >= SLOW_ATTACKS
    assert killed


def test_local_listens_only_on_loopback_and_serves_no_pages():
    from http.client import HTTPConnection

    psutil = pytest.importorskip("psutil")
    pytest.importorskip("distributed")
    with connect(ClusterOptions("local")) as cluster:
        client = cluster.tasks._client
        listening = set()
        for number in (os.getpid(), *client.run(os.getpid).values()):
            sockets = psutil.Process(number).net_connections()
            listening |= {it.laddr.ip for it in sockets if it.status == psutil.CONN_LISTEN}
        assert listening == {"127.0.0.1"}
        assert client.scheduler.address.startswith("tls://")
        pages = HTTPConnection("127.0.0.1", client.cluster.scheduler.http_server.port)
        pages.request("GET", "/json/counts.json")
        assert pages.getresponse().status == 404
        pages.close()


def test_what_cannot_work_is_refused_in_one_line(tocsin, tmp_path, monkeypatch):
    dask = pytest.importorskip("dask")
    log = traffic.save(tmp_path / "flows.csv", traffic.port_scan())

    def refusal(*arguments):
        result = tocsin("detect", log, *arguments)
        assert result.status == 2 and result.err.count("\n") == 1
        return result.err

    assert "with --site" in refusal("--cluster", "local", "--site", tmp_path / "site")
    assert not (tmp_path / "site").exists()
    assert "is also an input" in tocsin("flows", log.as_uri(), "--out", log).err
    assert "needs --cluster" in refusal("--scratch", tmp_path)
    assert "from 1" in refusal("--cluster", "local", "--ranges", 0)
    assert "no such file" in refusal("--cluster", "local", "--scratch", tmp_path / "none")
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.1s"}):
        unused.bind(("127.0.0.1", 0))
        assert "cannot reach" in refusal("--cluster", f"127.0.0.1:{unused.getsockname()[1]}")
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install '.[cluster]'" in refusal("--cluster", "local")
