"""A whole column is read as its cells are, one by one."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skpacbayes._data.cells import Cells
from skpacbayes._data.table import Table

WORDS = ["b", None, "a", "", "a\0b", "a\0c", "(0.0, 5.0]", "(0, 5]"]
TIMES = pd.date_range("2020", periods=2, tz="UTC")
COLUMNS = {
    "objects": lambda: pd.Series([*WORDS, np.nan, pd.NA], dtype=object),
    "equal objects": lambda: pd.Series([1, 1.0, True, 0.0, -0.0, "1", None], dtype=object),
    "text and floats": lambda: pd.Series([0.0, -0.0, "1", np.nan], dtype=object),
    "zones": lambda: pd.Series([*TIMES, *TIMES.tz_convert("Asia/Tokyo")], dtype=object),
    "strings": lambda: pd.Series(WORDS, dtype="string[python]"),
    "Arrow strings": lambda: pd.Series(WORDS, dtype="string[pyarrow]"),
    "missing": lambda: pd.Series([None], dtype="string[pyarrow]"),
    "categories": lambda: pd.Series(WORDS[:4], dtype="category"),
    "long integers": lambda: pd.Series([2**60 + 1, 7], dtype="category"),
    "days": lambda: pd.Series([*TIMES, None], dtype="category"),
    "polars": lambda: pl.Series(WORDS),
    "polars categories": lambda: pl.Series(WORDS, dtype=pl.Categorical),
    "polars enum": lambda: pl.Series(["b", None, "a"], dtype=pl.Enum(["z", "b", "a"])),
    "array": lambda: np.array(["b", "", "a"]),
}


def by_row(table):
    cells, (texts, codes) = Cells.of(table.column(0)), table.texts(0)
    return [(cells.values[own], texts[code]) for own, code in zip(cells.codes, codes, strict=True)]


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_long_column_is_read_as_its_rows_are(kind):
    pytest.importorskip("pyarrow")
    cells = COLUMNS[kind]()
    short = Table(cells[:, None] if kind == "array" else cells.to_frame())
    rows = np.random.default_rng(0).integers(len(cells), size=100)
    alone = [by_row(short.take(np.array([row])))[0] for row in range(len(cells))]
    assert by_row(short.take(rows)) == [alone[row] for row in rows]
    assert short.take(rows).examples(0).keys() == short.examples(0).keys()


@pytest.mark.parametrize("with_text", [False, True])
@pytest.mark.parametrize("library", [pd, pl])
def test_numbers_of_several_types_keep_their_values(library, with_text):
    types = ["float32", "Int64", "boolean"] if library is pd else [pl.Float32, pl.Int64, pl.Boolean]
    values = [[0.1, None], [2**24 + 1, None], [True, None]]
    columns = {
        f"x{i}": library.Series(own, dtype=dtype)
        for i, (own, dtype) in enumerate(zip(values, types, strict=True))
    }
    table = Table(library.DataFrame(columns | ({"text": ["a", "b"]} if with_text else {})))
    expected = np.array([[np.float32(0.1), 2**24 + 1, 1], [np.nan] * 3], dtype=np.float64)
    for chosen in (np.arange(3), np.arange(1, 3), np.arange(0)):
        np.testing.assert_array_equal(table.numbers(chosen, ""), expected[:, chosen])
