"""Stock steps that read a table's cells as `Table` does, or raise.

They are chosen by the kind of container, never by a value in it. They hold only what skops can
store: no pandas object, and no `methodcaller` with keywords.
"""

from __future__ import annotations

import sys
from functools import partial
from operator import attrgetter, itemgetter, methodcaller
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from ..._data.cells import EPOCH
from ..._data.table import Table

_SECOND = np.timedelta64(1, "s")
_OBJECTS = partial(np.asarray, dtype=object)
_FLOATS = partial(np.asarray, dtype=np.float64)
_COLUMN = methodcaller("reshape", -1, 1)

AS_NUMBERS, AS_SECONDS, BY_NAME = "as numbers", "as seconds", "by name"
AS_TEXT, AS_TRIMMED_TEXT = "as text", "as trimmed text"

Steps = list[tuple[str, Any]]


def call(function: Any, width: int) -> FunctionTransformer:
    """Return a step that keeps the columns' names, and ignores `set_config(transform_output=)`."""
    step = FunctionTransformer(function, feature_names_out="one-to-one")
    step.n_features_in_ = width
    return step.set_output(transform="default")


def _steps(purpose: str, functions: list[Any], width: int) -> Steps:
    """Make a step of each function. The last is named for their purpose, which `to_onnx` reads."""
    names = [*(f"read {i}" for i in range(1, len(functions))), purpose]
    return [(name, call(function, width)) for name, function in zip(names, functions, strict=True)]


def select_columns(table: Table) -> FunctionTransformer | None:
    """Return a step that takes a frame's columns by name, unless scikit-learn would do so."""
    names = list(table.names)
    is_seen = hasattr(FunctionTransformer().fit(table.data), "feature_names_in_")
    if not names or is_seen or len(set(names)) < len(names):
        return None
    parts: list[Any] = [methodcaller("select", names)]
    if table.library == "pandas":
        # An array's columns count as named 0, 1, 2 and so on.
        parts = [sys.modules["pandas"].DataFrame] if names == list(range(len(names))) else []
        parts += [attrgetter("loc"), itemgetter((slice(None), names))]
    if table.is_sparse:
        parts += [attrgetter("sparse"), methodcaller("to_coo"), methodcaller("tocsr")]
    elif not table.is_frame:
        parts += table.unpacking or [np.asarray]
    chain = make_pipeline(*map(FunctionTransformer, parts)).set_output(transform="default")
    step = call(chain.transform, len(names))
    if all(isinstance(name, str) for name in names):
        step.feature_names_in_ = np.array(names, dtype=object)
    return step


def _pandas_for(table: Table) -> Any:
    """Return pandas if the table can hold its values, which only it can read."""
    if table.is_numeric_array or table.library in ("polars", "pyarrow"):
        return None
    return sys.modules.get("pandas")


def _objects(table: Table) -> list[Any]:
    """Give each cell as it is, with None or NaN for what is missing.

    NumPy alone would cast a frame's columns to one type, which may depend on the batch.
    """
    if pandas := _pandas_for(table):
        frame = partial(pandas.DataFrame, dtype=object)
        return [frame, methodcaller("to_numpy", None, True, np.nan)]
    if table.library == "polars":
        return [methodcaller("rows"), _OBJECTS]
    return [methodcaller("toarray"), _OBJECTS] if table.is_sparse else _unmasked(object)


def _unmasked(dtype: type) -> list[Any]:
    return [partial(np.ma.asarray, dtype=dtype), methodcaller("filled", np.nan)]


def _floats(table: Table) -> list[Any]:
    if table.is_numeric_array and not table.is_sparse:
        return _unmasked(np.float64)
    return [*_objects(table), _FLOATS]


def _fill(hole: Any, width: int) -> list[Any]:
    imputers = []
    for missing, filling in ((np.nan, None), (None, hole)):
        imputer = SimpleImputer(
            missing_values=missing, strategy="constant", fill_value="", keep_empty_features=True
        )
        imputer.set_output(transform="default").fit(np.full((1, width), "", dtype=object))
        imputer.statistics_ = np.fromiter([filling] * width, dtype=object)
        imputers.append(imputer.transform)
    return imputers


def _each(*functions: Any, dtype: Any = object) -> list[Any]:
    maps = [partial(map, function) for function in functions]
    return [methodcaller("ravel"), *maps, partial(np.fromiter, dtype=dtype)]


def read_text(table: Table, width: int, *, trim: bool) -> Steps:
    """Give each cell as it prints, or "" if it is missing."""
    each = _each(str, methodcaller("strip", " ")) if trim else _each(str)
    parts = [*_objects(table), *_fill("", width), *each, methodcaller("reshape", -1, width)]
    return _steps(AS_TRIMMED_TEXT if trim else AS_TEXT, parts, width)


def read_numbers(table: Table, width: int, kind: str) -> Steps:
    """Give "numbers" as floats, or one column of "dates" or "durations" as seconds."""
    if kind == "numbers":
        return _steps(AS_NUMBERS, _floats(table), width)
    pandas = _pandas_for(table)
    cells = _objects(table) if pandas else [np.ravel, partial(np.fromiter, dtype=object), _COLUMN]
    # No part may take a bare number for a time, as its unit is unknown.
    if kind == "durations":
        in_seconds = methodcaller("__truediv__", np.fromiter([_SECOND], dtype=object))
        parts = [*cells, *_fill(np.timedelta64("NaT", "s"), 1), in_seconds, _FLOATS]
        return _steps(AS_SECONDS, parts, 1)
    if pandas:
        parse = partial(pandas.to_datetime, utc=True, format="ISO8601")
        parts = [*cells, *_fill("", 1), *_each(str), parse]
        parts += [methodcaller("tz_localize", None), np.asarray]
    else:
        parts = [*cells, *_fill("NaT", 1)]
        parts += _each(np.datetime64, dtype="datetime64[us]")
    parts += [methodcaller("__sub__", EPOCH), methodcaller("__truediv__", _SECOND), _COLUMN]
    return _steps(AS_SECONDS, parts, 1)
