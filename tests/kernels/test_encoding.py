import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from tocsin.errors import InputError
from tocsin.kernels.encoding import Encoding

TRAIN = {"proto": ["udp", "tcp", None], "bytes": [1.0, None, 3.0]}
NEW = {"proto": ["icmp", None, "udp"], "bytes": [float("inf"), 2.0, None]}

CONTAINERS = {
    "polars": pl.DataFrame,
    "polars categorical": lambda data: pl.DataFrame(data).cast({"proto": pl.Categorical}),
    "pandas": pd.DataFrame,
    "pandas object": lambda data: pd.DataFrame(data, dtype=object),
    "pandas categorical": lambda data: pd.DataFrame(data).astype({"proto": "category"}),
    "pandas nullable": lambda data: pd.DataFrame(data).astype(
        {"proto": "string", "bytes": "Float64"}
    ),
    "numpy": lambda data: np.array(list(data.values()), dtype=object).T,
}


@pytest.mark.parametrize("fitted_on", CONTAINERS)
@pytest.mark.parametrize("given", CONTAINERS)
def test_every_container_encodes_alike(fitted_on, given):
    encoding = Encoding.fit(CONTAINERS[fitted_on](TRAIN))
    matrix = encoding.transform(CONTAINERS[given](NEW))
    assert matrix.dtype == np.float32
    assert matrix.flags.c_contiguous
    assert_array_equal(matrix, [[-1, np.nan], [np.nan, 2], [1, np.nan]])


def test_frames_are_matched_by_name():
    encoding = Encoding.fit(pl.DataFrame(TRAIN))
    shuffled = pl.DataFrame({"more": ["x"], "bytes": [7], "proto": ["udp"]})
    assert_array_equal(encoding.transform(shuffled), [[1, 7]])
    with pytest.raises(InputError, match="missing columns: bytes"):
        encoding.transform(shuffled.drop("bytes"))


def test_text_in_a_column_of_numbers_is_refused_by_name():
    encoding = Encoding.fit(pl.DataFrame(TRAIN))
    with pytest.raises(InputError, match="bytes: expected numbers"):
        encoding.transform(pl.DataFrame({"proto": ["tcp"], "bytes": ["many"]}))


def test_the_callers_array_is_left_alone():
    X = np.array([[np.inf, 1]], dtype=np.float32)
    assert np.isnan(Encoding.fit(X).transform(X)[0, 0])
    assert np.isinf(X[0, 0])


def test_extending_keeps_the_old_codes():
    encoding = Encoding.fit(pl.DataFrame(TRAIN)).extended(pl.DataFrame(NEW))
    assert encoding.categories == {"proto": ["tcp", "udp", "icmp"]}


def test_an_encoding_is_json_and_is_checked_on_the_way_back():
    encoding = Encoding.fit(pl.DataFrame(TRAIN))
    assert Encoding(**json.loads(json.dumps(asdict(encoding)))) == encoding
    with pytest.raises(InputError):
        Encoding(["proto"], {"proto": ["tcp", "tcp"]})


def test_pandas_numbers_encode_as_polars_numbers_do():
    data = {"a": [2**60 + 1, -3], "b": [True, False], "c": [1e300, np.nan], "extra": [0.5, 1.5]}
    encoding = Encoding.fit(pl.DataFrame(data).select("c", "a", "b"))
    matrix = encoding.transform(pd.DataFrame(data))
    assert matrix.flags.writeable
    assert matrix.flags.c_contiguous
    assert_array_equal(matrix, encoding.transform(pl.DataFrame(data)), strict=True)


def test_a_numbered_category_is_the_same_as_an_integer_and_as_a_float():
    whole = pd.DataFrame({"p": pd.Series([17, 6, 99]).astype("category")})
    gapped = pd.DataFrame({"p": pd.Series([17, 6, 99, None]).astype("category")})
    for trained in (whole[:2], gapped[:2], pl.DataFrame({"p": ["17", "6"]})):
        encoding = Encoding.fit(trained)
        for X in (whole, gapped, pl.DataFrame({"p": [17.0, 6.0, 99.0, None]})):
            assert_array_equal(encoding.transform(X)[:, 0], [0, 1, -1, np.nan][: len(X)])
            assert len(encoding.extended(X).categories["p"]) == 3
    both = pl.DataFrame({"p": ["1", "1.0", "2"]})
    assert_array_equal(Encoding.fit(both[:2]).transform(both)[:, 0], [0, 1, -1])


def test_pandas_na_in_an_array_is_a_gap():
    X = np.array([["tcp", 5], [pd.NA, pd.NA]], dtype=object)
    assert_array_equal(Encoding.fit(X).transform(X), [[0, 5], [np.nan, np.nan]])
