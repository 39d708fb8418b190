import flow_logs as logs
import polars as pl
import pytest
from flow_logs import delimited, read

from tocsin.errors import InputError, InputWarning
from tocsin.flows import open_inputs, read_flows, read_table

KDD_ROW = "0,tcp,http,SF,181,5450" + ",0" * 35


@pytest.mark.parametrize(
    ("ending", "label"), [(",smurf.", "smurf"), (",normal,21", "normal"), ("", None)]
)
def test_kdd_editions(ending, label, save):
    X, y = read_table(save(f"{KDD_ROW}{ending}\n" * 2))
    assert X.shape == (2, 41)
    assert X.select("service", "dst_bytes").row(0) == ("http", 5450)
    assert y is None if label is None else y.to_list() == [label] * 2


def test_a_damaged_first_row_without_a_header_is_not_taken_for_a_title(save):
    _, report = read(save(f"0,???{KDD_ROW[5:]},x,y,z\n" + f"{KDD_ROW},normal.\n" * 2))
    assert (report.records, report.malformed.total()) == (3, 1)


def test_arff(save):
    text = """% a comment
@RELATION flows
@attribute 'packet size' real
@attribute land {'0', '1'}
@attribute app {'web mail', dns}
@attribute verdict {ok, bad}
@data
1.5,0,'web mail',ok
% another
?,1,dns,bad
"""
    X, y = read_table(save(text))
    assert X.to_dict(as_series=False) == {
        "packet_size": [1.5, None],
        "land": [0, 1],
        "app": ["web mail", "dns"],
    }
    assert y.to_list() == ["ok", "bad"]


CIC_SPELLINGS = [
    (" Destination Port", "Dst Port", "Dst Port"),
    (" Flow Duration", "Flow Duration", "Flow Duration"),
    (" Flow IAT Mean", "Flow IAT Mean", "Flow IAT Mean"),
    (" Total Backward Packets", "Tot Bwd Pkts", "Total Bwd packets"),
    ("Total Length of Fwd Packets", "TotLen Fwd Pkts", "Total Length of Fwd Packet"),
    (" Min Packet Length", "Pkt Len Min", "Packet Length Min"),
    (" CWE Flag Count", "CWE Flag Count", "CWR Flag Count"),
    (" Fwd Avg Packets/Bulk", "Fwd Pkts/b Avg", "Fwd Packet/Bulk Avg"),
    ("Init_Win_bytes_forward", "Init Fwd Win Byts", "FWD Init Win Bytes"),
    (" min_seg_size_forward", "Fwd Seg Size Min", "Fwd Seg Size Min"),
    (" Fwd Header Length", "Fwd Header Len", "Fwd Header Length"),
]


def test_cic_editions_get_the_same_columns(save):
    tables = []
    for names in zip(*CIC_SPELLINGS, strict=True):
        text = ",".join([*names, names[-1], "Label"]) + "\n80,Infinity,NaN" + ",1" * 9
        tables.append(read_table(save(text.encode() + b",Web Attack \x96 XSS\r\n")))
    assert all(X.equals(tables[0][0]) for X, _ in tables)
    X, y = tables[0]
    assert X.width == len(CIC_SPELLINGS) - 1
    assert X.row(0)[:3] == (None, None, 1)
    assert y.to_list() == ["Web Attack - XSS"]


@pytest.mark.parametrize("dash", ["\ufffd", "\u2013", "-", "ï¿½"])
def test_web_attack_dashes(dash, save):
    _, y = read_table(save(f"size,label\n1,Web Attack {dash} Sql Injection\n"))
    assert y.to_list() == ["Web Attack - Sql Injection"]


def test_identifiers_and_second_labels_are_not_features(save):
    row = {"": 0, "id": 7, "Flow ID": "a-b", "peer": "10.0.0.1", "seen": "2024-01-31", "sport": 1}
    row |= {"Timestamp": 5, "size": 3, "attack_cat": "Worms", "label": 1, "Attempted Category": 2}
    path = save(delimited([row, row]))
    X, y = read_table(path)
    assert (X.columns, y[0]) == (["size"], "Worms")
    X, y = read_table(path, label="LABEL", keep=["sport"])
    assert (X.columns, y[0]) == (["sport", "size"], "1")
    with pytest.raises(InputError, match="no column is named 'verdict'"):
        read_table(path, label="verdict")


def test_a_totals_row_does_not_make_a_feature_of_dates(save):
    X, _ = read_table(save("seen,size,label\n" + "2024-01-31,1,a\n" * 3 + "Total,3,a\n"))
    assert X.columns == ["size"]


def test_a_category_has_one_spelling(save):
    X, _ = read_table(save("app,secure,label\ncaf\xe9,true,a\ncafe\u0301\0,TRUE,b\n"))
    assert X.rows() == [("caf\xe9", "true")] * 2


def test_text_that_starts_much_like_a_capture_is_a_table(save):
    X, _ = read_table(save('"\u6ca1",label\n1,a\n'))  # its third and fourth bytes are pcap's
    assert X.rows() == [(1,)]


def test_unsw_full_files_have_no_header_and_no_name_for_normal(save):
    X, y = read_table(save("59.166.0.0,0x000b,149.171.126.6,53,udp,CON" + ",1" * 41 + ",,0\n"))
    assert X.width == 41
    assert {"smean", "sinpkt"} < set(X.columns)
    assert y.to_list() == ["Normal"]


def test_columns_blank_at_the_start_are_typed_by_their_later_values(save):
    X, _ = read_table(save("size,service,delay,label\n" + "1,-,,a\n" * 300 + "2,dns,0.5,b\n"))
    assert X.row(0) == (1, "-", None)
    assert X.row(-1) == (2, "dns", 0.5)


@pytest.mark.parametrize("rows", [logs.netflow_rows(), logs.cic_rows()])
def test_files_that_are_both_flows_and_a_table(rows, save):
    path = save(delimited(rows))
    kinds = [open_inputs(path, prefer=kind).sources[0].kind for kind in ("flows", "table")]
    assert kinds == ["flows", "table"]
    X, y = read_table(path)
    assert not [name for name in X.columns if any(it in name for it in ("port", "addr", "start"))]
    assert y[0].lower() == "benign"


def test_parquet_table(tmp_path):
    frame = pl.DataFrame({"Size": [1, 2], "up": [True, False], "app": ["a", "b"], "class": [0, 1]})
    frame.with_columns(pl.col("app").cast(pl.Categorical)).write_parquet(tmp_path / "[t]")
    X, y = read_table(tmp_path / "[t]")
    assert X.rows() == [(1, 1, "a"), (2, 0, "b")]
    assert y.to_list() == ["0", "1"]


def test_several_tables_keep_their_shared_columns(save):
    first, second = save("a,b,c,label\n1,2,3,x\n", "1"), save("b,a,label\n5,4,y\n", "2")
    with pytest.warns(InputWarning, match="only some inputs have: c"):
        X, y = read_table([first, second])
    assert (X.rows(), y.to_list()) == ([(1, 2), (4, 5)], ["x", "y"])
    with pytest.raises(InputError, match="columns are not those of"):
        read_table([first, save("p,q,label\n1,2,z\n", "3")])


def test_a_flow_log_as_a_table_and_a_table_as_flows(save):
    X, _ = read_table(save(logs.zeek_tsv()))
    assert "src_bytes" in X
    assert not {"ts", "src_ip", "dst_port", "uid"} & set(X.columns)
    with pytest.raises(InputError, match=r"a table \(KDD CSV\)"):
        read_flows(save(KDD_ROW))


def test_later_cic_editions_have_every_column_of_2017(data):
    first, _ = read_table(data / "tables/cicids2017/day_heads/m1.csv.gz")
    assert first.width == 76
    for name in ("cicids2018/SQL_Injection.csv.gz", "cicids2017-improved/Heartbleed_11.csv.gz"):
        assert set(first.columns) < set(read_table(data / "tables" / name)[0].columns)


def test_a_sensor_log_stays_flows_unless_it_has_lost_its_times(save):
    rows = logs.argus_rows()
    timeless = [{key: row[key] for key in row if key != "StartTime"} for row in rows]
    opened = (open_inputs(save(delimited(it)), prefer="table") for it in (rows, timeless))
    assert [inputs.sources[0].kind for inputs in opened] == ["flows", "table"]
