import gzip

import polars as pl
import pytest

from tocsin import InputError, InputWarning
from tocsin.detection.settings import Settings
from tocsin.detection.training import Examples, find_benign_label, read_examples
from tocsin.flows import open_inputs


def test_training_knows_the_benign_names_that_the_estimators_do():
    def found(*labels):
        return find_benign_label(Examples("table", "x", pl.DataFrame(), pl.Series(labels)), None)

    assert found("normal.", "smurf.") == "normal."
    assert found("0.0", "1.0") == "0.0"
    assert found("0", "Benign") == "Benign"
    with pytest.raises(InputError, match="spelt 2 ways"):
        found("normal", "Normal ", "dos")


def test_a_damaged_file_among_tables_is_not_taken_for_flows(tmp_path):
    table = b"size,rate,label\n1,2,normal\n3,4,dos\n"
    (tmp_path / "a.csv").write_bytes(table)
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(table)[:10] + b"\xff" * 40)
    with pytest.warns(InputWarning, match="b.csv.gz: damaged"):
        examples = read_examples(open_inputs([tmp_path], prefer="table"), Settings())
    assert (examples.kind, examples.labels.to_list()) == ("table", ["normal", "dos"])
