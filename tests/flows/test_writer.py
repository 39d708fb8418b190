import csv

import flow_logs as logs
import polars as pl
import pytest

from tocsin.errors import InputError
from tocsin.flows import FLOW_SCHEMA, from_spreadsheet, read_flows, spreadsheet_safe, write_flows

AWKWARD = ["=cmd|' /C calc'!A0", "'quoted", 'a,"b"\nc']


@pytest.fixture
def flows(save):
    return read_flows(save(logs.zeek_tsv())).with_columns(
        label=pl.Series(AWKWARD), uid=pl.Series(["-", "@x", None]), src_local=True
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_written_flows_read_back_the_same(suffix, flows, tmp_path):
    path = tmp_path / f"flows.{suffix}"
    batches = [flows[:1].with_columns(feature=0.5), flows[1:]]
    assert write_flows(iter(batches), path) == 3
    assert read_flows(path).equals(flows)


def test_a_missing_id_stays_missing_once_every_cell_is_quoted(save):
    text = "ts,src_ip,src_port,dst_ip,dst_port,proto,src_packets,dst_packets,uid\n"
    text += '"1700000000","10.0.0.1","1","10.0.0.2","2","udp","1","0",""\n'
    assert read_flows(save(text))["uid"].to_list() == [None]


def test_csv_cells_are_not_formulas(flows, tmp_path):
    write_flows(flows, tmp_path / "flows.csv")
    with (tmp_path / "flows.csv").open(newline="") as file:
        first = next(csv.DictReader(file))
    assert (first["label"], first["uid"]) == ("'" + AWKWARD[0], "'-")
    assert first["ts"] == "2023-11-14T22:13:20.250000Z"


def test_spreadsheet_safe_is_reversible_and_spares_numbers():
    texts = ["+1", " =1", "\t1", "\uff1d1", "'", "plain", None]
    safe = spreadsheet_safe(pl.DataFrame({"=name": texts, "n": -1}))
    assert safe.columns == ["'=name", "n"]
    assert safe["'=name"].to_list() == [*("'" + text for text in texts[:5]), "plain", None]
    assert safe["n"][0] == -1
    assert from_spreadsheet(safe["'=name"]).to_list() == texts


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_failure_leaves_the_old_file(suffix, flows, save):
    def batches():
        yield flows
        raise InputError("input: broke")

    path = save("old", f"out/flows.{suffix}")
    with pytest.raises(InputError, match="input: broke"):
        write_flows(batches(), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_no_batches_still_give_the_columns(tmp_path):
    assert write_flows([], tmp_path / "flows.parquet") == 0
    assert pl.read_parquet(tmp_path / "flows.parquet").schema == FLOW_SCHEMA


def test_unusable_paths(flows, tmp_path):
    with pytest.raises(InputError, match=r"must end in \.parquet or \.csv"):
        write_flows(flows, tmp_path / "flows.txt")
    with pytest.raises(InputError, match="cannot be written"):
        write_flows(flows, tmp_path / "absent" / "flows.csv")
