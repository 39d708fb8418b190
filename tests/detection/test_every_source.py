"""One generated day, as each kind of sensor records it."""

import json

import polars as pl
import pytest
from sensors import write_capture, write_eve, zeek_json

import tocsin
from tocsin.demo import generate_logs, write_logs

pytestmark = pytest.mark.filterwarnings("ignore::tocsin.InputWarning")


@pytest.fixture(scope="module")
def logs():
    logs = generate_logs(hosts=30)[0]
    del logs["rpc"]  # which `sensors` does not write; see test_protocols.py
    return logs


@pytest.fixture(scope="module")
def folder(logs, tmp_path_factory):
    write_logs(logs, folder := tmp_path_factory.mktemp("zeek"))
    return folder


def names(source):
    flows = tocsin.read_flows(source).drop_nulls("name")
    return set(
        flows.select("src_ip", "src_port", "dst_ip", "dst_port", "name", "name_basis").rows()
    )


def incidents(source):
    found = tocsin.detect(source).filter(pl.col("severity") != "low")
    return sorted(
        found.select("family", "src_ip", "src_name", "dst_ip", "dst_name").rows(), key=str
    )


@pytest.fixture(scope="module")
def expected(folder):
    found = names(folder), incidents(folder)
    assert len(found[0]) > 30_000
    assert ("c2", "10.1.0.20", "pc-20", "198.51.100.23", "cdn.metrics-sync.example") in found[1]
    return found


def as_json(logs, folder, scratch):
    for name, lines in zeek_json(folder, tagged=False).items():
        (scratch / f"{name}.log").write_text("".join(lines))
    return scratch


def as_stream(tagged):
    def write(logs, folder, scratch):
        def written(line):
            record = json.loads(line)
            return record["ts"] + record.get("duration", 0) + 5 * ("conn_state" in record)

        lines = sorted(
            (it for own in zeek_json(folder, tagged=tagged).values() for it in own), key=written
        )
        (scratch / "all").write_text("".join(lines))
        return scratch / "all"

    return write


def as_joined_text(logs, folder, scratch):
    paths = sorted(folder.iterdir(), reverse=True)
    (scratch / "all").write_bytes(b"".join(it.read_bytes() for it in paths))
    return scratch / "all"


SOURCES = {
    "capture": lambda logs, _, scratch: write_capture(logs, scratch / "day.pcap"),
    "eve": lambda logs, _, scratch: write_eve(logs, scratch / "eve.json"),
    "json": as_json,
    "stream": as_stream(tagged=True),
    "untagged stream": as_stream(tagged=False),
    "joined text": as_joined_text,
}


@pytest.mark.parametrize("name", SOURCES)
def test_names_and_incidents_are_those_of_zeeks_text_logs(name, logs, folder, expected, tmp_path):
    source = SOURCES[name](logs, folder, tmp_path)
    assert names(source) == expected[0]
    assert incidents(source) == expected[1]
