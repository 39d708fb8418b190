"""Each sensor's log gives the same flows, and its quirks are understood."""

import json
from datetime import UTC, datetime

import flow_logs as logs
import polars as pl
import pytest
from flow_logs import COUNTS, FLOWS, KEY, LOGS, START, delimited, json_lines, read, zeek_rows

from tocsin.flows import FLOW_SCHEMA, canonical_address
from tocsin.flows._formats import pairing


@pytest.mark.parametrize("name", LOGS)
def test_every_sensor_gives_the_same_flows(name, save):
    sensor, text = LOGS[name]
    flows, report = read(save(text))
    assert flows.drop("row").schema == FLOW_SCHEMA
    assert flows.select(*KEY, *COUNTS, "state", "duration").rows() == FLOWS
    assert flows["ts"].dt.epoch("s").to_list() == [START, START + 1, START + 2]
    assert flows["sensor"].to_list() == [sensor] * 3
    assert not (report.malformed or report.warnings or report.failure)


def test_zeek_exports_equal_the_log(save, tmp_path):
    expected, _ = read(save(logs.zeek_tsv()))
    rows = [{key.replace(".", "_"): value for key, value in row.items()} for row in zeek_rows()]
    pl.DataFrame(rows).write_parquet(tmp_path / "export")
    nested = [
        {key: value for key, value in row.items() if key[:3] != "id."}
        | {"id": {key[3:]: value for key, value in row.items() if key[:3] == "id."}}
        for row in zeek_rows()
    ]
    assert read(tmp_path / "export")[0].equals(expected)
    for text in (delimited(rows, "|"), json_lines(rows), json.dumps(rows), json_lines(nested)):
        assert read(save(text))[0].equals(expected)


def test_zeek_unset_duration_is_zero_and_other_unset_values_are_null(save):
    row = zeek_rows()[0] | {"duration": "-", "orig_bytes": "-", "service": "-", "local_orig": "T"}
    flows, _ = read(save(logs.zeek_tsv([row])))
    columns = ["duration", "src_payload", "service", "src_local", "dst_local"]
    assert flows.select(columns).row(0) == (0, None, None, True, None)


def test_joined_zeek_logs_may_change_their_columns(save):
    moved = [{"node": "worker#1", **dict(reversed(row.items()))} for row in zeek_rows()]
    path = save(logs.zeek_tsv() + logs.zeek_tsv(moved))
    flows, report = read(path)
    assert flows.select(KEY).rows() == [flow[:5] for flow in FLOWS] * 2
    assert flows["row"].to_list() == list(range(6))
    assert not report.malformed


@pytest.mark.parametrize("blank", ["nan", "N/A", "null"])
def test_a_word_for_missing_is_no_protocol(save, blank):
    flows, report = read(save(json_lines([zeek_rows()[0] | {"proto": blank}, zeek_rows()[0]])))
    assert flows["proto"].to_list() == ["tcp"]
    assert report.malformed == {"proto is not a protocol": 1}


def test_a_short_line_and_a_long_one_do_not_cancel_out(save):
    lines = logs.zeek_tsv([zeek_rows()[0] | {"unused": "x"}] * 300).rstrip("\n").split("\n")
    lines[-20] = lines[-20].rsplit("\t", 4)[0]
    lines[-10] += "\t1" * 4
    flows, report = read(save("\n".join(lines) + "\n"))
    assert (len(flows), report.malformed.total()) == (298, 2)


def test_zeek_names_other_protocols(save):
    row = zeek_rows()[0] | {"proto": "unknown_transport", "ip_proto": 47, "id.orig_p": 0}
    flows, _ = read(save(json_lines([row, zeek_rows()[1]])))
    assert flows.select("proto", "src_port").rows() == [("gre", None), ("tcp", 40001)]


@pytest.mark.parametrize(
    ("cells", "label"),
    [
        ({"label": "Benign", "detailedlabel": "Windows-Update"}, "benign"),
        ({"label": "Malicious", "detailed-label": "C&C"}, "C&C"),
        ({"label": "Malicious", "detailedlabel": "(empty)"}, "attack"),
        ({"tunnel_parents   label   detailed-label": "-   Malicious   DDoS"}, "DDoS"),
        ({"label": "Unknown", "detailedlabel": "Something"}, None),
        ({"label": "flow=Background-TCP-Established"}, None),
        ({"label": "flow=From-Normal-V51-Grill"}, "benign"),
        ({"label": "flow=From-Botnet-V51-ICMP"}, "From-Botnet-V51-ICMP"),
        ({"label_tactic": "none", "label_binary": "False"}, "benign"),
        ({"label": 1}, "attack"),
        ({"label": "port\xa0scan"}, "port scan"),
        ({"label": "\uff22enign"}, "benign"),
        ({"label": "<none> "}, None),
    ],
)
def test_flow_labels(cells, label, save):
    flows, _ = read(save(logs.zeek_tsv([zeek_rows()[0] | cells])))
    assert flows["label"].to_list() == [label]


@pytest.mark.parametrize(
    "written",
    [
        1700000000.25,
        1700000000250,
        "2023-11-14T22:13:20.25Z",
        "2023-11-14T23:13:20.250000+0100",
        "2023-11-14 17:13:20.250-05:00",
        "14/11/2023 22:13:20.250",
        "11/14/2023 10:13:20.250 PM",
        "14.11.2023 22:13:20,250",
    ],
)
def test_spellings_of_a_time(written, save):
    flows, _ = read(save(json_lines([zeek_rows()[0] | {"ts": written}])))
    assert flows["ts"][0] == datetime(2023, 11, 14, 22, 13, 20, 250_000, UTC)


def test_an_ambiguous_date_is_not_guessed(save):
    _, report = read(save(delimited([zeek_rows()[0] | {"ts": "01/02/2024 10:00"}])))
    assert "cannot tell the day from the month in '01/02/2024 10:00'" in report.failure


def test_cic_dates_put_the_day_first_and_a_12_hour_clock_is_pointed_out(save):
    flows, report = read(save(delimited([logs.cic_rows()[0] | {"Timestamp": "5/7/2017 3:30"}])))
    assert flows["ts"][0] == datetime(2017, 7, 5, 3, 30, tzinfo=UTC)
    assert "12-hour clock" in report.warnings[0]


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("172.016.114.007", "172.16.114.7"),
        ("2001:0DB8:0000:0000:0001:0000:0000:0001", "2001:db8::1:0:0:1"),
        ("fe80::1%eth0", "fe80::1"),
        ("::ffff:10.0.0.1", "10.0.0.1"),
        ("::0.1.0.2", "::1:2"),
        ("10.0.0.256", None),
        ("10.0.1", None),
        ("78:f8:82:d3:fb:c2", None),
    ],
)
def test_canonical_addresses(written, canonical):
    assert canonical_address(written) == canonical


def test_suricata_counts_other_events_and_keeps_its_flow_id(save):
    other_events = logs.suricata().splitlines(keepends=True)[0] * 300  # more than the sample
    flows, report = read(save(other_events + logs.suricata()))
    assert report.ignored == {"dns event": 301}
    assert flows.select("row", "uid", "state").row(0) == (301, str(2**50), "SF")


def test_argus_quirks(save):
    web, _, dns = logs.argus_rows()
    rows = [
        web | {"Proto": "man", "SrcAddr": 0},
        web | {"Proto": "llc", "SrcAddr": "78:f8:82:d3:fb:c2"},
        dns | {"Proto": "icmp", "Sport": "0x0103", "Dport": "0x4fa8", "State": "URH"},
        web | {"Sport": "0x1f90"},
        web | {"Dport": "http"},
    ]
    without_src_packets = [{key: row[key] for key in row if key != "SrcPkts"} for row in rows]
    flows, report = read(save(delimited(without_src_packets, "\t")))
    assert report.ignored == {"management record": 1, "not IP": 1}
    assert report.malformed == {"a port is not a number; print with ra -n": 1}
    assert flows.select("src_port", "dst_port", "src_packets").rows() == [
        (3, 1, 2),
        (8080, 80, None),
    ]
    assert flows["src_bytes"][1] + flows["dst_bytes"][1] == 3200


@pytest.mark.parametrize(
    ("written", "ports"),
    [
        (["63.577", "40.000", "80"], [63577, 40000, 80]),
        (["63,577", "1\xa0024", "0x0050"], [63577, 1024, 80]),
        (["53.000", "40000.000", "0x0050"], [53, 40000, 80]),
        (["80.0", " 443", "80.5"], [80, 443]),
    ],
)
def test_argus_ports_as_a_spreadsheet_saves_them(written, ports, save):
    flows, report = read(
        save(delimited([logs.argus_rows()[0] | {"Sport": it} for it in written], ";"))
    )
    assert flows["src_port"].to_list() == ports
    assert report.malformed.total() == len(written) - len(ports)


def test_argus_state_words_may_be_padded(save):
    rows = [logs.argus_rows()[1] | {"State": word} for word in ("RST", " rst", " S3", "CON", "")]
    assert read(save(delimited(rows)))[0]["state"].to_list() == ["REJ", "REJ", "S3", "S1", None]


@pytest.mark.parametrize(("port", "code"), [(3 * 256 + 13, 13), ("3.13", 13), ("3.3", 3)])
def test_nfdump_icmp_codes(port, code, save):
    flows, _ = read(save(logs.nfdump_csv([out(0, "", proto="ICMP", ports=(0, port))])))
    assert flows.select("src_port", "dst_port").rows() == [(3, code)]


@pytest.mark.parametrize(("frame_bytes", "ip_bytes"), [(74, 60), (60, 40), (44, 44)])
def test_link_header_and_padding_are_removed_only_where_present(frame_bytes, ip_bytes, save):
    syn = {"State": "S_", "TotPkts": 1, "TotBytes": frame_bytes, "SrcBytes": frame_bytes}
    flows, _ = read(save(delimited([logs.argus_rows()[1] | syn])))
    assert flows["src_bytes"][0] == ip_bytes


def test_netflow_without_times_and_with_a_wrapped_duration(save):
    row = logs.netflow_rows()[0] | {"FLOW_DURATION_MILLISECONDS": 4293498, "DURATION_IN": 1469}
    del row["FLOW_START_MILLISECONDS"]
    flows, report = read(save(delimited([row])))
    assert flows.select("ts", "duration").row(0) == (None, 1.469)
    assert "no times" in report.warnings[0]


def test_aws_default_fields_without_a_header(save):
    line = (
        "2 123456789010 {} 10.0.0.9 10.0.0.1 49761 3389 6 2 120 1700000000 1700000060 REJECT OK\n"
    )
    idle = "2 123456789010 eni-1 - - - - - - - 1700000000 1700000060 - NODATA\n"
    flows, report = read(save(idle + line.format("eni-1") + line.format("eni-2")))
    assert report.ignored == {"NODATA record": 1}
    assert flows.select("dst_port", "src_packets", "state").rows() == [(3389, 2, "S0")]


def out(start, flags, *, took=0.0, proto="tcp", ports=(40000, 22)):
    return start, took, "10.0.0.1", "10.0.0.2", *ports, proto, flags, 1, 100


def back(start, flags, *, took=0.0, proto="tcp", ports=(22, 40000)):
    return start, took, "10.0.0.2", "10.0.0.1", *ports, proto, flags, 1, 100


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        # Several records each way, as an active time-out leaves them.
        ([out(0, "SA", took=60), back(0, "SA", took=60), out(61, "FA"), back(61, "FA")], [(2, 2)]),
        # The same ports again after a close, and after a long silence.
        ([out(0, "S"), back(0, "RA"), out(1, "S"), back(1, "RA")], [(1, 1), (1, 1)]),
        ([out(0, "PA"), out(400, "PA")], [(1, 0), (1, 0)]),
        # Whole seconds make the reply seem to start after the request's end.
        ([out(0, "SFA", took=0.4), back(1, "SFA")], [(1, 1)]),
        # Joined in mid-stream, the server speaking first.
        ([back(0, "PA"), out(1, "PA")], [(1, 1)]),
        # An echo reply listed before its request.
        ([back(0, "", proto=1, ports=(0, 0)), out(0, "", proto=1, ports=(0, 2048))], [(1, 1)]),
    ],
)
def test_pairing(records, expected, save):
    flows, _ = read(save(logs.nfdump_csv(records)))
    assert flows.select("src_packets", "dst_packets").rows() == expected
    assert set(flows["src_ip"]) == {"10.0.0.1"}


def test_pairing_reaches_across_batches(save, monkeypatch):
    records = []
    for port in range(2000, 2300):
        records += [out(0, "S", ports=(port, 22)), back(0, "RA", ports=(22, port - 5))]
    path = save(logs.nfdump_csv(records))
    whole, _ = read(path)
    assert (whole["state"] == "REJ").sum() == 295
    monkeypatch.setattr("tocsin.flows._streams.HEAD_BYTES", 1000)
    monkeypatch.setattr("tocsin.flows._streams.BLOCK_BYTES", 5000)
    monkeypatch.setattr("tocsin.flows._sources.BATCH_ROWS", 50)
    monkeypatch.setattr(pairing, "_WINDOW", 20)
    assert read(path)[0].sort("row").equals(whole)


@pytest.mark.parametrize(
    ("counts", "state", "duration", "warning"),
    [
        ((2, 0, 120, 0), "S0", 0.00001, "see packets twice"),
        ((9, 0, 9000, 0), "SH", 3, "only one direction"),
        ((2, 0, 120, 0), "S0", 1.0, None),  # a scanner's retries
    ],
)
def test_a_badly_wired_sensor_is_pointed_out(counts, state, duration, warning, save):
    _, report = read(
        save(logs.zeek_tsv(zeek_rows([(*FLOWS[0][:5], *counts, state, duration)] * 40)))
    )
    assert [warning in message for message in report.warnings] == ([True] if warning else [])


def test_sensors_agree_on_a_real_capture(data):
    paths = [*data.glob("captures/benign/*alexa*"), *data.glob("logs/*alexa*")]
    capture, *views = (read(path)[0] for path in paths)
    assert len(views) == 3
    size = (pl.col("src_bytes") + pl.col("dst_bytes")).sum()
    for flows in views:
        assert flows.n_unique(KEY) == pytest.approx(capture.n_unique(KEY), rel=0.05)
        assert flows.select(size).item() == pytest.approx(capture.select(size).item(), rel=0.01)
