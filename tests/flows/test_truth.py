import gzip
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
import traffic

from tocsin import InputError, InputWarning, read_flows
from tocsin.flows.truth import read_truth

DAY = "2026-03-02"  # which begins at traffic.MIDNIGHT


@pytest.fixture
def labels(tmp_path):
    def label(text, flows, **options):
        (tmp_path / "truth").write_text(text)
        return read_truth(tmp_path / "truth", **options).label(flows)["label"].to_list()

    return label


def darpa_list(flows, names, hours):
    lines = []
    for number, (flow, name) in enumerate(zip(flows.to_dicts(), names, strict=True), 1):
        ends = (
            ".".join(it.zfill(3) for it in flow[end].split(".")) for end in ("src_ip", "dst_ip")
        )
        start = flow["ts"] + timedelta(hours=hours)
        verdict = "0 -" if name == "benign" else f"1 {name}"
        ports = (
            f"http {flow['src_port']} {flow['dst_port']}" if flow["proto"] == "tcp" else "eco/i - -"
        )
        lines.append(
            f"{number}  {start:%m/%d/%Y %H:%M:%S} 00:00:01 {ports} {' '.join(ends)} {verdict}\n"
        )
    return "".join(lines)


@pytest.mark.parametrize("hours", [-5, 0, 5.75, 13])
def test_a_lists_zone_is_inferred_from_its_connections(tmp_path, hours):
    sessions = traffic.flows([10.4, 20.9, 30.1, 40], "10.0.0.1", "10.0.0.2", 80)
    pings = traffic.flows([50, 60], "10.0.0.3", "10.0.0.2", 0, proto="icmp")
    flows, names = (
        pl.concat([sessions, pings]),
        ["benign", "phf", "benign", "benign", "pod", "benign"],
    )
    path = tmp_path / "tcpdump.list.gz"
    path.write_bytes(gzip.compress(darpa_list(flows, names, hours).encode()))
    turned = sessions[1].with_columns(
        src_ip="dst_ip", dst_ip="src_ip", src_port="dst_port", dst_port="src_port"
    )
    reused = sessions[1].with_columns(pl.col("ts") + timedelta(hours=2))
    truth = read_truth(path)
    found = truth.label(pl.concat([flows, turned, reused]))["label"]
    assert found.to_list() == [*names, "phf", None]
    assert truth.offsets == {str(path): timedelta(hours=hours)}


def test_a_wrong_or_unknowable_zone_is_refused(labels):
    flows = traffic.flows([10, 20, 30, 40], "10.0.0.1", "10.0.0.2", 80)
    names = ["benign", "phf", "benign", "benign"]
    assert labels(darpa_list(flows, names, -5), flows, zone="UTC-5") == names
    with pytest.raises(InputError, match="covers no flow"):
        labels(darpa_list(flows, names, -5), flows, zone="UTC")
    for hours in (0.1, 24):
        with pytest.raises(InputError, match="cannot tell its time zone"):
            labels(darpa_list(flows, names, hours), flows)


@pytest.mark.parametrize(
    ("start", "end", "zone"),
    [
        (f"{DAY}T01:00:00Z", f"{DAY}T01:30:00Z", None),
        (f"{DAY} 03:00:00+02:00", f"{DAY} 03:30:00+02:00", "-08:00"),
        (f"{DAY} 02:00", f"{DAY} 02:30", "Europe/Prague"),
        (f"{DAY} 06:30:00", f"{DAY}T01:30:00Z", "+05:30"),
        (traffic.MIDNIGHT + 3600, traffic.MIDNIGHT + 5400, None),
    ],
)
def test_times_however_they_are_written(labels, start, end, zone):
    flows = traffic.flows([3599.9, 3600, 5400.9, 5401], "10.0.0.1", "10.0.0.2", 80)
    assert flows["ts"][1] == datetime(2026, 3, 2, 1, tzinfo=UTC)
    found = labels(f"host,start,end\n10.0.0.2,{start},{end}\n", flows, zone=zone)
    assert found == ["benign", "attack", "attack", "benign"]


def test_the_most_specific_row_wins_and_direction_counts_where_asked(labels):
    flows = traffic.flows(
        range(6),
        ["10.0.0.1", "10.0.0.1", "10.0.0.9", "10.0.0.5", "10.1.0.7", "2001:db8::1"],
        ["10.0.0.9", "10.0.0.9", "10.0.0.1", "10.1.0.7", "10.0.0.5", "2001:db8::2"],
        [22, 53, 22, 80, 80, 80],
        label="old",
    )
    text = (
        "Attacker, src_ip, dst_ip, port, label, note\n"
        "# a comment\n"
        "10.0.0.1,,,,c2,either way\n"
        "010.000.000.001,,,53,Normal,its look-ups\n"
        ",10.0.0.5,10.1.0.0/16,,scan,\n"
        "2001:DB8::/32,,,,flood,\n"
    )
    assert labels(text, flows) == ["c2", "benign", "c2", "scan", None, "flood"]
    assert labels(text, flows, rest="benign")[4] == "benign"
    assert labels("host\n10.0.0.5\n", flows, rest="unlabelled").count(None) == 4


@pytest.mark.parametrize(
    "text",
    [
        "host;port;label\n10.0.0.1;80;c2\n",
        "host\tport\tlabel\n10.0.0.1\t80.0\tc2\n",
        'sep=;\r\n"host";"port";"label";\r\n"10.0.0.1";80;"c2";\r\n',
        "Exercise of 2 March,,\n\n# host, port\nhost,port,label\n10.0.0.1,80,c2\n",
    ],
)
def test_a_csv_as_a_spreadsheet_saves_it(labels, text):
    assert labels(text, traffic.flows([0, 1], "10.0.0.1", "10.0.0.2", [80, 22])) == ["c2", "benign"]


def test_a_short_window_does_not_hide_the_long_one_around_it(labels):
    rows = [(0, 100), (10, 11), (500, 600)]
    text = "".join(f"10.0.0.1,{traffic.MIDNIGHT + a},{traffic.MIDNIGHT + b}\n" for a, b in rows)
    flows = traffic.flows([200, 50, 10], "10.0.0.1", "10.0.0.2", 80)
    with pytest.warns(InputWarning, match="1 of its 3 attack rows cover no flow, first line 4"):
        assert labels(f"host,start,end\n{text}", flows) == ["benign", "attack", "attack"]


@pytest.mark.parametrize(
    ("text", "zone", "message"),
    [
        ("", None, "neither a DARPA list nor a CSV"),
        (f"host,start\n10.0.0.1,{DAY} 00:00:00\n", None, "times have no zone"),
        (f"host,start\n10.0.0.1,{DAY} 00:00:00\n", "CET", "not a time zone"),
        (f"host,start\n10.0.0.1,{DAY} 00:00:00\n", "Mars/Olympus", "not a time zone"),
        ("host,start\n10.0.0.1,2026-10-25 02:30:00\n", "Europe/Prague", "clocks change"),
        ("host,start\n10.0.0.1,03/02/2026 00:00:00\n", "UTC", "day from the month"),
        ("host,start\n10.0.0.1,noon\n", "UTC", "line 2: cannot read the start 'noon'"),
        ("host,start\n10.0.0.1,1430\n", "UTC", "cannot read the start"),
        ("host,start,end\n10.0.0.1,1772409700,1772409600\n", None, "ends before it starts"),
        ("host,dst_prot\n10.0.0.1,22\n", None, "unknown column 'dst_prot'"),
        ("host,\n10.0.0.1,22\n", None, "unknown column ''"),
        ("host,ip\n10.0.0.1,10.0.0.1\n", None, "two columns"),
        ("host,port\n10.0.0.1\n", None, "line 2: has not the header's 2 cells"),
        ("host,port\n10.0.0.1,70000\n", None, "cannot read the dst_port"),
        ("host\nserver\n", None, "cannot read the host 'server'"),
        ("host,src_ip\n10.0.0.1,10.0.0.1\n", None, "gives both"),
        ("host,label\n,worm\n", None, "line 2: would call every flow an attack"),
        ("host\n10.9.9.9\n", None, "covers no flow"),
        ("1 03/02/2026 00:00:00 00:00:01 http 1\n", None, "1 of 1 lines are malformed"),
    ],
)
def test_bad_truth_is_refused(labels, text, zone, message):
    with pytest.raises(InputError, match=message):
        labels(text, traffic.flows([0], "10.0.0.1", "10.0.0.2", 80), zone=zone)


def test_the_darpa_sample_gets_every_label_of_its_list(data):
    folder = data / "tables/darpa1998/sample"
    truth = read_truth(folder / "tcpdump.list.gz")
    flows = truth.label(read_flows(folder / "sample_data01.tcpdump.gz"))
    lines = gzip.decompress((folder / "tcpdump.list.gz").read_bytes()).decode().splitlines()
    listed = [line.split()[-1] for line in lines]
    assert sorted(flows["label"].drop_nulls().replace("benign", "-")) == sorted(listed)
    assert list(truth.offsets.values()) == [timedelta(hours=-5)]
