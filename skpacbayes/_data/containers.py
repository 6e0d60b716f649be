"""Read lists, masked arrays, tensors, and pandas, polars and Arrow data, none of them required.

X and every input with a value for each row pass through here. `np.asarray` alone would drop a mask,
read an Arrow dictionary's nulls as one of its values, and turn nanosecond times into integers.
"""

from __future__ import annotations

import copy
import importlib
import itertools
import sys
from collections.abc import Callable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .cells import LONG_INTEGER, is_from
from .sklearn_private import safe_indexing

_FRAMES = {"pandas": ["DataFrame"], "polars": ["DataFrame"], "pyarrow": ["Table", "RecordBatch"]}


def frame_library(values: Any) -> str | None:
    return next((name for name in _FRAMES if is_from(name, values, *_FRAMES[name])), None)


def column_names(values: Any) -> list[Any]:
    """Return the names of a frame's columns. Other containers have none."""
    return list(getattr(values, "column_names", getattr(values, "columns", ())))


def frame_column(frame: Any, position: int) -> Any:
    if is_from("pandas", frame, "DataFrame"):
        return frame.iloc[:, position]
    is_polars = is_from("polars", frame, "DataFrame")
    return (frame.to_series if is_polars else frame.column)(int(position))


def as_array(values: Any) -> np.ndarray:
    """Return the values as an array. What is missing is NaN, NaT or None, as their type allows."""
    if is_from("torch", values, "Tensor"):
        values = values.detach().cpu()
        return np.asarray(values.float() if is_bfloat16(values) else values)
    if isinstance(values, np.ma.MaskedArray):
        return _with_holes(values.compressed(), np.ma.getmaskarray(values))
    if isinstance(values, list | tuple):
        return _from_lists(values)
    if frame_library(values) and values.shape[1]:
        return _side_by_side([as_array(frame_column(values, i)) for i in range(values.shape[1])])
    if (column := _arrow_column(values)) is not None:
        column = _arrow_decoder()(column)
        return _with_holes(np.asarray(column.drop_null()), np.asarray(column.is_null()))
    if is_from("polars", values, "Series"):
        return _with_holes(values.drop_nulls().to_numpy(), values.is_null().to_numpy())
    if is_from("pandas", values, "Series", "api.extensions.ExtensionArray"):
        is_null = np.asarray(values.isna())
        return _with_holes(np.asarray(values[~is_null] if is_null.any() else values), is_null)
    return np.asarray(values)


def is_bfloat16(values: Any) -> bool:
    return is_from("torch", values, "Tensor") and values.dtype is sys.modules["torch"].bfloat16


def _with_holes(present: np.ndarray, is_null: np.ndarray) -> np.ndarray:
    shape, kind = is_null.shape + present.shape[1:], present.dtype.kind
    if not is_null.any():
        return present.reshape(shape)
    if kind in "fmM":
        values = np.full(shape, np.nan if kind == "f" else "NaT", present.dtype)
    else:
        fits_floats = kind in "biu" and (np.abs(present) < LONG_INTEGER).all()
        values = np.full(shape, np.nan if fits_floats else None)
    values[~is_null] = present
    return values


def _from_lists(values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "USm":
        return array
    # NumPy would turn a number beside a string into a string, and beside a duration into one.
    objects = np.asarray(values, dtype=object)
    return array if len(set(map(type, objects.flat))) == 1 else objects


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    types = {column.dtype for column in columns}
    if len(types) > 1 and not all(dtype.kind in "biuf" for dtype in types):
        columns = [np.fromiter(column, object) for column in columns]
    return np.column_stack(columns)


def _arrow_column(values: Any) -> Any:
    """Return an Arrow column, be it inside pandas, and None for anything else."""
    if is_from("pandas", getattr(values, "dtype", None), "ArrowDtype"):
        return sys.modules["pyarrow"].array(values)
    return values if is_from("pyarrow", values, "Array", "ChunkedArray") else None


def _arrow_decoder() -> Callable[[Any], Any]:
    """Return the function that spells out a dictionary, and leaves any other column as it is."""
    return importlib.import_module("pyarrow.compute").dictionary_decode


def arrow_steps(table: Any) -> list[Callable[[Any], Any]]:
    """Return stock functions, which an export can hold, that make such an Arrow table an array."""
    columns: list[Any] = [
        attrgetter("columns"),
        partial(map, _arrow_decoder()),
        partial(map, np.asarray),
    ]
    tests = sys.modules["pyarrow"].types
    types = {one.value_type if is_categorical(one) else one for one in table.schema.types}
    if len(types) < 2 or not any(map(tests.is_temporal, types)):
        return [*columns, list, np.column_stack]
    # Only objects can hold times beside other values, and a plain cast makes nanoseconds integers.
    objects = partial(np.asarray, dtype=object)
    has_nanoseconds = any(getattr(one, "unit", "") == "ns" for one in types)
    cells = list if has_nanoseconds or all(map(tests.is_primitive, types)) else objects
    return [*columns, partial(map, cells), list, objects, np.transpose]


def is_categorical(dtype: Any) -> bool:
    return (
        is_from("pandas", dtype, "CategoricalDtype")
        or is_from("polars", dtype, "Categorical", "Enum")
        or is_from("pyarrow", getattr(dtype, "pyarrow_dtype", dtype), "DictionaryType")
    )


class Declared(NamedTuple):
    """The values that a categorical's type lists, whether or not a row has them."""

    values: np.ndarray
    is_ordered: bool


def declared(values: Any) -> Declared | None:
    """Return what a categorical column declares, and None for any other."""
    if frame_library(values) and values.shape[1] == 1:
        values = frame_column(values, 0)
    dtype: Any = getattr(values, "dtype", None)
    if is_from("pandas", dtype, "CategoricalDtype") or is_from("polars", dtype, "Enum"):
        return Declared(as_array(dtype.categories), getattr(dtype, "ordered", True))
    column = _arrow_column(values)
    if column is None or not is_categorical(column.type) or not len(column):
        return None
    listed = [chunk.dictionary for chunk in getattr(column, "chunks", [column])]
    # Chunks that list their values otherwise agree on no order.
    is_ordered = column.type.ordered and all(one == listed[0] for one in listed)
    return Declared(as_array(sys.modules["pyarrow"].concat_arrays(listed).unique()), is_ordered)


def grades(values: Any) -> list[Any] | None:
    """Return the values of an ordered categorical, from the lowest to the highest."""
    found = declared(values)
    return found.values.tolist() if found and found.is_ordered else None


def take_rows(X: Any, index: np.ndarray | slice) -> Any:
    """Return the given rows in the caller's own kind of container."""
    if type(X) is np.ndarray:  # scikit-learn takes longer to tell that than to copy the rows
        return X[index]
    X = X.detach() if is_from("torch", X, "Tensor") else X
    if sparse.issparse(X):
        return X.tocsr()[index]
    if isinstance(X, Mapping):  # a column for each name, such as skorch's SliceDict
        columns = {name: take_rows(column, index) for name, column in X.items()}
        return type(X)(**columns) if hasattr(X, "shape") else columns
    if is_from("torch.utils.data", X, "Dataset"):
        return sys.modules["torch.utils.data"].Subset(X, np.arange(len(X))[index].tolist())
    if is_from("pyarrow", X, *_FRAMES["pyarrow"]):  # scikit-learn 1.6 cannot index these
        return X.take(np.arange(len(X))[index])
    if not (hasattr(X, "shape") or isinstance(X, list | tuple)):
        X = np.asarray(X)
    return safe_indexing(X, index)


def is_dataset(X: Any) -> bool:
    """Tell whether X is a torch Dataset, which loads its rows one by one when asked for them."""
    return is_from("torch.utils.data", X, "Dataset")


def on_copy(method: Callable[..., Any], X: Any, *others: Any) -> Any:
    """Call `method` on a copy of X, so that a step which works in place leaves X as it was."""
    if is_dataset(X):  # it may hold open files, and its batches are copies anyway
        return method(X, *others)
    if is_from("torch", X, "Tensor"):  # one that is part of a computation has no deep copy
        return method(X.detach().clone(), *others)
    is_plain = type(X) in (np.ndarray, np.memmap)  # a masked array must keep its mask
    return method(np.array(X) if is_plain else copy.deepcopy(X), *others)


def check_indexes(given: Mapping[str, Any]) -> None:
    """Refuse pandas objects that would pair otherwise by their labels than by position."""
    indexed = [
        (k, v.index) for k, v in given.items() if is_from("pandas", v, "Series", "DataFrame")
    ]
    for (first, one), (second, other) in itertools.combinations(indexed, 2):
        if len(one) == len(other) and _are_misaligned(one, other):
            raise ValueError(
                f"{second} has another index than {first}: the same labels in other places. Line "
                f"them up with .loc[{first}.index] or, if they are paired by position already, "
                "pass arrays."
            )


def _are_misaligned(one: Any, other: Any) -> bool:
    if one.equals(other):
        return False
    # A Series that was made from an array is numbered from 0, and shares labels by accident.
    is_new = any(np.array_equal(index, np.arange(len(one))) for index in (one, other))
    if one.dtype != other.dtype and one.nlevels == other.nlevels == 1:
        one, other = one.astype(str), other.astype(str)  # as after a CSV file
    return not one.equals(other) and bool(one.isin(other).mean() >= (1 if is_new else 0.5))


def one_for_each_row(given: Any, X: Any, n_rows: int, name: str) -> np.ndarray:
    """Return the values as an array, if they line up with the rows of X."""
    is_indexed = is_from("pandas", given, "Series") and is_from("pandas", X, "DataFrame")
    if is_indexed and not given.index.equals(X.index):
        raise ValueError(f"The Series for {name} has another index than X; use .loc[X.index].")
    values = as_array(given)
    if values.shape != (n_rows,):
        raise ValueError(
            f"{name} needs one value for each of {n_rows} rows, got shape {values.shape}."
        )
    return values
