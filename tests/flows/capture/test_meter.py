import gzip
import io
import random
import runpy
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from packets import CLIENT, SERVER, conversation, ethernet, ip, pcap, pcapng, udp
from polars.testing import assert_frame_equal

from tocsin.flows import FLOW_SCHEMA, ReadReport
from tocsin.flows.capture import Meter, read_capture

ROOT = Path(__file__).parents[3]
WHOLE = ">S <SA >A >FA <FA >A"


def datagram(time, number=0):
    return time, ethernet(ip(CLIENT, SERVER, *udp(10000 + number % 9000, 30000 + number // 9000)))


def started(**options):
    meter, report = Meter(**options), ReadReport("-")
    meter.begin(report)
    return meter, report


def read_together(*captures, **options):
    streams = [(io.BytesIO(data), ReadReport(str(n))) for n, data in enumerate(captures)]
    batches = [(report, batch.rows) for report, batch in read_capture(streams, **options)]
    return batches, [report for _, report in streams]


@pytest.mark.parametrize("write", [pcap, pcapng])
def test_flows_do_not_depend_on_how_the_bytes_arrive(write):
    chance = random.Random(0)
    frames = [datagram(chance.uniform(0, 900), chance.randrange(20)) for _ in range(100)]
    for port in range(30):
        frames += conversation(WHOLE, ports=(port, 80), start=chance.uniform(0, 900))
    capture, results = write(sorted(frames)), []
    for size in (len(capture), 1000, 7):
        (meter, _), taken = started(), []
        for turn, at in enumerate(range(0, len(capture), size)):
            meter.feed(capture[at : at + size])
            if turn % 10 == 0:
                taken.append(meter.take())
        meter.flush()
        results.append(pl.concat([*taken, meter.take()]))
    assert results[0].select(pl.sum("src_packets") + pl.sum("dst_packets")).item() == len(frames)
    assert_frame_equal(results[0], results[1])
    assert_frame_equal(results[0], results[2])


def test_a_quiet_link_gives_up_its_flows_as_time_passes():
    meter, _ = started()
    meter.feed(pcap([datagram(0), *conversation(WHOLE)]))
    last_packet = meter.clock
    assert (meter.take().schema, meter.open_flows) == (FLOW_SCHEMA, 2)
    for waited, ended in [(-900, []), (4, []), (6, ["tcp"]), (59, []), (61, ["udp"])]:
        meter.expire(last_packet + waited)
        assert meter.take()["proto"].to_list() == ended
    assert meter.open_flows == 0


def test_a_connection_across_rotated_captures_is_whole():
    frames = conversation(WHOLE)
    batches, reports = read_together(pcap(frames[:2]), pcapng(frames[2:4]), pcap(frames[4:]))
    ((report, flows),) = batches
    assert flows.select("state", "src_packets").rows() == [("SF", 4)]
    assert report is reports[2]


@pytest.mark.parametrize("gap", [-30, -5000, 5000])
def test_unrelated_captures_keep_their_own_flows(gap):
    batches, reports = read_together(pcap([datagram(0)]), b"junk", pcap([datagram(gap)]))
    assert [(report.input, len(flows)) for report, flows in batches] == [("0", 1), ("2", 1)]
    assert [report.flows for report in reports] == [1, 0, 1]
    assert [report.incomplete for report in reports] == [False, True, False]
    assert not reports[2].warnings


def test_a_wrong_time_does_not_stop_the_clock(metered):
    flows, report = metered(pcap([datagram(time) for time in (10**8, 0, 1, 100)]))
    assert flows["src_packets"].to_list() == [2, 1, 1]
    assert report.warnings == ["steps back in time of over 60 s: 1"]


def test_a_flood_evicts_itself_and_spares_a_live_connection():
    meter, report = started(max_open_flows=100)
    connection = conversation([">S", "<SA", *[">A"] * 96, ">FA", "<FA"])
    flood = [datagram(number / 500, number) for number in range(5000)]
    meter.feed(pcap(sorted(connection + flood)))
    assert meter.open_flows == 100
    meter.end()
    meter.flush()
    flows = meter.take()
    assert flows.filter(proto="tcp").select("state", "src_packets").rows() == [("SF", 98)]
    assert len(flows) == 5001
    assert report.warnings == ["at the limit of 100 open flows, 4,901 ended early"]


def test_batches_are_bounded_and_lose_nothing():
    count = 70_000  # more than the meter's buffer of ended flows holds
    batches, _ = read_together(pcap(datagram(0, n) for n in range(count)), batch_rows=30_000)
    assert max(len(flows) for _, flows in batches) == 30_000
    assert pl.concat(flows for _, flows in batches).n_unique(["src_port", "dst_port"]) == count


def test_a_cut_off_compressed_capture_is_a_warning():
    packed = gzip.compress(pcap(datagram(number, number) for number in range(2000)))
    report = ReadReport("cut.pcap.gz")
    with gzip.open(io.BytesIO(packed[: len(packed) // 2])) as stream:
        flows = sum(len(it.rows) for _, it in read_capture([(stream, report)]))
    assert 500 < flows < 1500
    assert "cut off" in report.warnings[0]
    assert not report.incomplete


def test_a_stream_that_fails_is_incomplete():
    report = ReadReport("bad.pcap.gz")
    with gzip.open(io.BytesIO(gzip.compress(pcap([datagram(0)])) + b"junk")) as stream:
        assert len(list(read_capture([(stream, report)]))) == 1
    assert "Not a gzipped file" in report.failure


def test_mutated_captures_with_bounds_checks_on():
    command = [sys.executable, ROOT / "scripts" / "fuzz_captures.py", "--packets", "20000"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr


def test_agreement_with_zeek(data, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    compare = runpy.run_path(str(ROOT / "benchmarks" / "zeek_agreement.py"))["compare"]
    rows = compare(data / "zeek-reference")
    differing = rows.filter(pl.col("zeek") != pl.col("tocsin"))
    assert rows["zeek"].sum() > 60
    assert set(differing["capture"]) == {"misordered-ntp.pcap"}


def test_every_packet_of_the_real_captures_is_accounted_for(data, metered):
    paths = sorted((data / "captures").glob("*/*"))
    assert paths
    for path in paths:
        flows, report = metered(path.read_bytes())
        in_flows = flows["src_packets"].sum() + flows["dst_packets"].sum()
        assert in_flows + report.ignored.total() == report.records, path.name
        assert not report.incomplete or "link type" in report.failure, path.name
