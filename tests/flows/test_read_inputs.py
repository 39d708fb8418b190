"""Files as people save them, compression, folders, pipes, damage and limits."""

import bz2
import gzip
import io
import lzma
import random
import re
import subprocess
import sys

import flow_logs as logs
import packets
import polars as pl
import pytest
from flow_logs import LOGS, delimited, read, zeek_rows

from tocsin.errors import InputError, InputWarning
from tocsin.flows import LineParser, common_kind, open_inputs, read_flows
from tocsin.flows._streams import zstd
from tocsin.flows.limits import MAX_COLUMNS, MAX_LINE_BYTES

TABLE = "size,rate,app,label\n1200,0.25,web,normal\n7,1500.5,dns,dos\n"
CSV_FILES = {"zeek": LOGS["zeek-csv"][1], "argus": LOGS["argus"][1], "table": TABLE}


def each_line(change):
    return lambda text: "".join(change(line.split(",")) + "\n" for line in text.splitlines())


def decimal_commas(cells):
    return [cell.replace(".", ",") if re.fullmatch(r"\d+\.\d+", cell) else cell for cell in cells]


def header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


SAVED_AS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "no last newline": str.rstrip,
    "title": lambda text: "Flows, 14 November\n\n" + text,
    "padded title": lambda text: "Flows" + "," * text.partition("\n")[0].count(",") + "\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n,,,\n"),
    "header again": lambda text: text + text.partition("\n")[0],
    "upper-case header": header(str.upper),
    "tabs": each_line("\t".join),
    "spaces": each_line(", ".join),
    "trailing separator": each_line(lambda cells: ",".join(cells) + ","),
    "reordered": each_line(lambda cells: ",".join(reversed(cells))),
    "decimal commas": each_line(lambda cells: ";".join(decimal_commas(cells))),
    "quoted": each_line(lambda cells: ",".join(f'"{cell}"' for cell in decimal_commas(cells))),
}


@pytest.mark.parametrize("name", CSV_FILES)
@pytest.mark.parametrize("way", SAVED_AS)
def test_ordinary_files_equal_the_clean_one(name, way, save):
    clean, _ = read(save(CSV_FILES[name]))
    found, report = read(save(SAVED_AS[way](CSV_FILES[name])))
    assert found.select(clean.columns).equals(clean)
    assert (found.width, report.records) == (clean.width, clean.height)


def test_thousands_separators_are_read_or_questioned(save):
    for text in ("a;b;label\n1.200;0,25;x\n", 'a,b,label\n"1,200",0.25,x\n'):
        assert read(save(text))[0].row(0)[:2] == (1200, 0.25)
    with pytest.raises(InputError, match="'1,200' marks decimals or thousands"):
        read(save('a,label\n"1,200",x\n'))


def test_a_cell_may_span_lines_but_a_stray_quote_spoils_only_its_row(save):
    table, report = read(save('a,note,label\n1,"two\nlines",x\n2,"stray,x\n' + "3,ok,x\n" * 9))
    assert table["note"].to_list() == ["two\nlines", *["ok"] * 9]
    assert report.malformed.total() == 1


@pytest.mark.parametrize("module", [gzip, bz2, lzma, zstd])
def test_compression_in_several_members(module, save):
    flows, _ = read(save(module.compress(logs.zeek_tsv().encode()) * 2))
    assert flows.height == 6


@pytest.mark.parametrize("kind", ["log", "parquet"])
def test_standard_input(kind, save, monkeypatch):
    data = io.BytesIO()
    if kind == "log":
        data.write(gzip.compress(logs.zeek_tsv().encode()))
    else:
        pl.DataFrame(zeek_rows()).write_parquet(data)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data.getvalue())))
    (source,) = open_inputs("-").sources
    assert (source.name, source.size) == ("stdin", None)
    assert pl.concat(source.batches()).equals(read(save(logs.zeek_tsv()))[0])
    with pytest.raises(InputError, match="cannot be read twice"):
        list(source.batches())


@pytest.mark.parametrize("name", LOGS)
def test_block_and_batch_sizes_change_nothing(name, save, monkeypatch):
    path = save(LOGS[name][1])
    whole, whole_report = read(path)
    (source,) = open_inputs(path).sources
    monkeypatch.setattr("tocsin.flows._streams.BLOCK_BYTES", 61)
    monkeypatch.setattr("tocsin.flows._sources.BATCH_ROWS", 1)
    assert pl.concat(source.batches()).sort("row").equals(whole)
    assert source.report == whole_report
    assert source.position == source.size


def test_a_second_pass_starts_a_new_report(save):
    (source,) = open_inputs(save(logs.zeek_tsv())).sources
    report = source.report
    assert pl.concat(source.batches()).equals(pl.concat(source.batches()))
    assert (report.records, report.flows) == (3, 3)


def test_malformed_records_are_counted_and_located(save):
    good = zeek_rows()[0]
    faults = [{"id.orig_h": "host"}, {"id.resp_p": 70000}, {"orig_pkts": "x"}, {"ts": "-"}]
    lines = logs.zeek_tsv([good, *(good | fault for fault in faults), good]).splitlines()
    path = save("\n".join([*lines, lines[-2][:40], lines[-2] + "\textra"]))
    flows, report = read(path)
    assert flows["row"].to_list() == [0, 5]
    assert (report.records, report.malformed.total(), report.incomplete) == (8, 6, True)
    assert "record 2: id.orig_h is not an IP address ('host')" in report.warnings
    with pytest.warns(InputWarning, match="skipped 6 malformed of 8 rows"):
        read_flows(path)


def test_a_broken_json_line_spoils_only_itself(save):
    first, *rest = LOGS["zeek-json"][1].splitlines(keepends=True)
    deep = '{"a":' + "[" * 100_000 + "]" * 100_000 + "}\n"
    for broken in (first[:50] + "\n", "[1]\n", deep):
        flows, report = read(save(first + broken + "".join(rest)))
        assert (flows["row"].to_list(), report.malformed.total()) == ([0, 2, 3], 1)


def test_a_cut_off_archive_keeps_what_was_read(save):
    data = gzip.compress(logs.zeek_tsv(zeek_rows(logs.FLOWS * 500)).encode())
    flows, report = read(save(data[: len(data) // 2]))
    assert 500 < flows.height < 1500
    assert report.failure == "the compressed data is cut off"


def test_a_line_past_the_limit_ends_the_reading(save):
    flows, report = read(
        save(logs.zeek_tsv() + "x" * (MAX_LINE_BYTES + 1) + "\n" + logs.zeek_tsv())
    )
    assert (flows.height, report.failure) == (3, "a line is longer than the limit of 4 MiB")


REFUSED = {
    "the file is empty": b"",
    "not a capture, a flow log or a table": "Some notes,\nand more of them.\n\nThe end.\n",
    "binary data": bytes(100),
    "UTF-16": TABLE.encode("utf-16"),
    "a zip archive": b"PK\x03\x04....",
    "damaged data": b"\x1f\x8b\x08\x00" + bytes(6) + b"\xff" * 50,
    "damaged Parquet": b"PAR1" + bytes(50),
    "without a header": "1,2,3\n4,5,6\n",
    "JSON, but not": '{"name": "value"}\n',
    "Zeek's weird log": logs.zeek_tsv().replace("conn\n", "weird\n"),
    "without the column id.resp_h": logs.zeek_tsv().replace("id.resp_h", "other"),
    "no flows$": logs.zeek_tsv().split("\n1700")[0],
    r"no flows \(dns record with no time or address: 1\)": logs.suricata().splitlines()[0],
    "longer than the limit": "x" * (MAX_LINE_BYTES + 1),
    "more than the limit of 4,096": delimited([{f"c{n}": 1 for n in range(MAX_COLUMNS + 1)}]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_file_and_the_cause(cause, save):
    path = save(REFUSED[cause])
    with pytest.raises(InputError, match=f"^{re.escape(str(path))}: .*{cause}"):
        read_flows(path)


def test_a_missing_file_and_an_empty_folder(tmp_path):
    with pytest.raises(InputError, match="absent: no such file"):
        open_inputs(tmp_path / "absent")
    with pytest.raises(InputError, match="the folder holds no"):
        open_inputs(tmp_path)


def test_a_mixed_folder(save, tmp_path):
    save(logs.zeek_tsv(), "conn.10.log")
    save(gzip.compress(logs.suricata().encode()), "conn.9.log")
    save(logs.zeek_tsv().replace("conn\n", "weird\n"), "weird.log")
    save("host,rack\nweb,4\n", "inventory.csv")
    save(logs.zeek_tsv().replace("id.resp_h", "other"), "old/conn.log")
    inputs = open_inputs([tmp_path, tmp_path / "conn.10.log"])
    names = [source.name[len(str(tmp_path)) + 1 :] for source in inputs.sources]
    assert names[:2] == ["conn.9.log", "conn.10.log"]
    assert [source.report.incomplete for source in inputs.sources] == [False, False, True]
    causes = [cause[:14] for _, cause in inputs.passed_over]
    assert causes == ["Zeek's weird l", "a table of unk", "the same file "]
    with pytest.warns(InputWarning):
        assert read_flows(inputs).height == 6


def test_a_table_among_logs_is_passed_over_unless_it_is_named(save, tmp_path):
    log, table = save(logs.zeek_tsv(), "logs/conn.log"), save(TABLE, "logs/table.csv")
    with pytest.warns(InputWarning, match=r"table.csv: passed over: a table \(CSV table\)"):
        assert read_flows(log.parent).height == 3
    only_tables = save(TABLE, "tables/table.csv").parent
    for paths in ([log, table], iter([log.parent, table]), only_tables):
        with pytest.raises(InputError, match=r"table.csv: a table .* read it with read_table"):
            read_flows(paths)


def test_an_unreadable_file_is_of_neither_kind(save, tmp_path):
    save(TABLE, "table.csv")
    save(b"PAR1" + bytes(50), "broken.parquet")
    assert common_kind(open_inputs(tmp_path).sources) == "table"
    save(logs.zeek_tsv(), "conn.log")
    with pytest.raises(InputError, match="a table cannot be mixed with flows"):
        common_kind(open_inputs(tmp_path).sources)


def test_a_connection_across_rotated_captures_comes_out_whole(save, tmp_path):
    frames = packets.conversation(">S <SA >A >FA <FA >A")
    save(packets.pcap(frames[:3]), "trace1")
    save(gzip.compress(packets.pcap(frames[3:])), "trace2")
    inputs = open_inputs(tmp_path)
    for _ in range(2):
        (flows,) = [batch for source in inputs.sources for batch in source.batches()]
        assert flows.select("state", "src_packets", "row").rows() == [("SF", 4, 0)]
        assert [source.report.records for source in inputs.sources] == [3, 3]


@pytest.mark.parametrize("name", ["zeek-tsv", "zeek-json", "zeek-csv", "suricata", "argus"])
def test_a_growing_log_line_by_line(name, save):
    data = LOGS[name][1].encode()
    expected, report = read(save(data))
    parser = LineParser(report.input, data)
    lines = data.splitlines(keepends=True)
    assert pl.concat(parser.parse(line) for line in lines).equals(expected)
    assert parser.report == report
    last = next(line for line in reversed(lines) if not line.startswith(b"#"))
    resumed = LineParser("log", data, resume_at=report.records - 1)
    assert resumed.parse(last).equals(expected.tail(1))


def test_only_line_based_flow_logs_can_be_followed():
    for text in (TABLE, logs.nfdump_json(), "#separator \\x09\n"):
        with pytest.raises(InputError, match=r"^log: "):
            LineParser("log", text.encode())


@pytest.mark.parametrize("name", [*LOGS, "table"])
def test_mutated_files_are_read_or_refused(name, save):
    rng, data = random.Random(name), LOGS.get(name, (None, TABLE))[1].encode()
    survived = 0
    for _ in range(25):
        try:
            found, report = read(save(logs.mutate(data, rng, rng.randint(1, 4))))
        except InputError:
            continue
        if found is not None:
            logs.check_invariants(found, report)
            survived += 1
    assert survived >= 5


def test_reading_a_log_imports_nothing_heavy(save):
    code = "import sys, tocsin.flows as f; f.read_flows(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", code, save(logs.zeek_tsv())]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "polars" in modules
    assert not {"numba", "pandas", "pyarrow", "scipy", "sklearn"} & set(modules)
