"""One view of arrays, lists, sparse matrices, pandas and polars frames, and Arrow tables."""

from __future__ import annotations

import copy
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .cells import Cells, factorize, is_from, is_missing, kind_of, parse, read_array, read_cells
from .containers import (
    arrow_steps,
    as_array,
    frame_column,
    frame_library,
    is_categorical,
    take_rows,
)
from .sklearn_private import count_rows

_FEW_ROWS = 32  # among which finding the distinct cells costs more than it saves


class Column:
    """A 1-D array, or a pandas or polars Series. Each distinct text in it is read only once."""

    def __init__(self, cells: Any, name: str, is_categorical: bool = False) -> None:
        self._name, self._is_categorical = name, is_categorical
        self._rows: Any  # each row's position among the cells
        self._cells, self._rows = (len(cells) > _FEW_ROWS and _distinct(cells)) or (cells, ...)

    def values(self) -> np.ndarray | Cells:
        """Return float64 numbers with NaN for missing, or `Cells` for text and categories."""
        read = (read_cells if self._is_categorical else read_array)(self._as_array(), self._name)
        if isinstance(read, Cells):
            return Cells(read.values, read.codes[self._rows])
        return read[self._rows]

    def examples(self) -> dict[str, Any]:
        """Return a cell of each kind that the column holds: "numbers", "dates" and so on."""
        raw = self._as_array()
        cells = raw if raw.dtype == object else raw[raw == raw][:1]
        of_each_type = {type(cell): cell for cell in cells if not is_missing(cell)}
        return {kind_of(cell): cell for cell in of_each_type.values()}

    def texts(self) -> tuple[list[str], np.ndarray]:
        """Return the distinct ways that the cells print ("" if missing), and each row's index."""
        if isinstance(self._cells, np.ndarray):
            cells = self._cells.tolist()
        elif is_from("pandas", self._cells, "Series"):  # NumPy would round long integers
            cells = self._cells.astype(object).tolist()
        else:
            cells = self._cells.to_list()
        printed = (c if type(c) is str else "" if is_missing(c) else str(c) for c in cells)
        seen: dict[str, int] = {}
        codes = np.array([seen.setdefault(text, len(seen)) for text in printed], dtype=np.intp)
        return list(seen), codes[self._rows]

    def _as_array(self) -> np.ndarray:
        return as_array(self._cells)


def _distinct(cells: Any) -> tuple[Any, Any] | None:
    """Return the distinct cells of text or categories as they first appear, and each row's index.

    Other columns give None, as equal cells there may print differently: 1, 1.0 and True.
    """
    dtype = cells.dtype
    if is_from("polars", cells, "Series"):
        if not is_from("polars", dtype, "String", "Categorical", "Enum"):
            return None
        firsts, ranks = cells.arg_unique().to_numpy(), cells.rank("dense").fill_null(0).to_numpy()
        index = np.zeros(len(firsts) + 1, dtype=np.intp)
        index[ranks[firsts]] = np.arange(len(firsts))
        return cells.gather(firsts), index[ranks]
    is_text = dtype.kind == "U" or is_from("pandas", dtype, "StringDtype")
    is_in_arrow = getattr(dtype, "storage", "python") != "python"
    if is_from("pandas", dtype, "CategoricalDtype") or (is_text and is_in_arrow):
        codes, distinct = cells.factorize(use_na_sentinel=False)
        return distinct.to_series(), codes
    is_objects = isinstance(dtype, np.dtype) and dtype.kind == "O"
    return _distinct_strings(np.asarray(cells)) if is_text or is_objects else None


def _distinct_strings(array: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    may_be_missing = {float, type(None), type(getattr(sys.modules.get("pandas"), "NA", None))}
    if not set(map(type, array.tolist())) <= {str, *may_be_missing}:
        return None
    distinct, codes = factorize(array)
    is_text = all(type(item) is str or is_missing(item) for item in distinct)
    return (np.array(distinct, dtype=array.dtype), codes) if is_text else None


def holds_numbers(dtypes: Sequence[Any]) -> list[bool]:
    """Say of each of a frame's types whether it is for numbers or booleans."""
    if is_from("polars", dtypes[0], "DataType"):
        return [
            d.is_float() or d.is_integer() or d == sys.modules["polars"].Boolean for d in dtypes
        ]
    return [dtype.kind in "biuf" for dtype in dtypes]


def as_floats(frame: Any, columns: np.ndarray) -> np.ndarray:
    """Return a frame's columns, all of which `holds_numbers`, with NaN for missing."""
    if not len(columns):
        return np.empty((frame.shape[0], 0))
    is_whole = len(columns) == frame.shape[1]
    if is_from("pandas", frame, "DataFrame"):
        part = frame if is_whole else frame.iloc[:, columns]
        return np.asarray(part.to_numpy(np.float64, na_value=np.nan))
    part, floats = frame if is_whole else frame[:, columns.tolist()], sys.modules["polars"].Float64
    return np.asarray((part if set(part.dtypes) == {floats} else part.cast(floats)).to_numpy())


class Table:
    """Checks the shape of X and reads its columns. Holds no copy of numeric data."""

    library: str | None = None  # of the frame that X came as, if it did
    names: tuple[Any, ...] = ()
    is_frame = False  # whether `data` is still one
    unpacking: Sequence[Any] = ()  # the functions that made `data` of an Arrow table
    _dtypes: Sequence[Any] = ()

    def __init__(self, X: Any) -> None:
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"
        self.data = X if is_plain else self._checked(X)
        self.n_rows, self.n_columns = self.data.shape
        self.is_sparse = sparse.issparse(self.data)
        self.is_numeric_array = not self.is_frame and self.data.dtype.kind in "biuf"
        self._columns: dict[int, Column] = {}

    def _checked(self, X: Any) -> Any:
        """Note the names and types of a frame's columns. Return X as a frame or a 2-D array."""
        self.library = frame_library(X)
        if self.library == "pandas":
            self.names, self._dtypes = tuple(np.asarray(X.columns, object)), X.dtypes.tolist()
            if self._dtypes and all(map(_is_sparse, self._dtypes)):
                X, self._dtypes = X.sparse.to_coo(), ()
        elif self.library == "polars":
            self.names, self._dtypes = tuple(X.columns), X.dtypes
        elif self.library == "pyarrow":
            self.names, self._dtypes = tuple(X.column_names), X.schema.types
            self.unpacking = arrow_steps(X)
            for step in self.unpacking if self.names else ():
                X = step(X)
        self.is_frame = is_from("pandas", X, "DataFrame") or self.library == "polars"
        if self.is_frame:
            if 0 in X.shape:
                raise ValueError(f"X is empty: it has {X.shape[0]} rows and {X.shape[1]} columns.")
            return X
        if isinstance(X, list | tuple):
            X = as_array(X)
            X = X.astype(object) if X.dtype.kind in "US" else X
        elif not sparse.issparse(X):
            X = as_array(X)
        return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)

    def take(self, index: np.ndarray | slice) -> Table:
        """Return some of the rows. They need no new check, which would cost more than encoding."""
        if isinstance(index, slice) and index == slice(0, self.n_rows):
            return self
        part = copy.copy(self)
        part.data = self.data[index] if self.is_numeric_array else take_rows(self.data, index)
        part.n_rows, part._columns = count_rows(part.data), {}
        return part

    def name(self, column: int) -> str:
        return f"column {self.names[column] if self.names else column!r}"

    def read(self, column: int) -> Column:
        if self.is_sparse:
            return Column(self.data[:, [column]].toarray().ravel(), self.name(column))
        if column not in self._columns:
            cells = frame_column(self.data, column) if self.is_frame else self.data[:, column]
            is_declared = self.is_declared_categorical(column)
            self._columns[column] = Column(cells, self.name(column), is_declared)
        return self._columns[column]

    def column(self, column: int) -> np.ndarray | Cells:
        """Return float64 numbers with NaN for missing, or `Cells` for text and categories."""
        return self.read(column).values()

    def examples(self, column: int) -> dict[str, Any]:
        """Return a cell of each kind that the column holds: "numbers", "dates" and so on."""
        return self.read(column).examples()

    def texts(self, column: int) -> tuple[list[str], np.ndarray]:
        """Return the distinct ways that the cells print ("" if missing), and each row's index."""
        return self.read(column).texts()

    def is_declared_categorical(self, column: int) -> bool:
        return bool(self._dtypes) and is_categorical(self._dtypes[column])

    def numbers(self, columns: np.ndarray, advice: str, kinds: Sequence[str] = ()) -> np.ndarray:
        """Return the columns as a new float64 array, with dates and durations in seconds.

        A column must be of its kind, if given, or text that spells it. Other text gets `advice`.
        """
        has_no_times = kinds.count("numbers") == len(kinds)
        is_number = holds_numbers(self._dtypes) if self.is_frame else []
        if self.is_numeric_array and has_no_times:
            block = self.data if len(columns) == self.n_columns else self.data[:, columns]
            block = (block.toarray() if self.is_sparse else block).astype(np.float64, order="C")
        elif self.is_frame and has_no_times and all(is_number):
            block = np.array(as_floats(self.data, columns), order="C")
        else:
            block, at_once = np.empty((self.n_rows, len(columns))), np.zeros(len(columns), bool)
            if self.is_frame:
                at_once = np.array(is_number)[columns] & (np.array(kinds or "numbers") == "numbers")
            if at_once.any():
                block[:, at_once] = as_floats(self.data, columns[at_once])
            for i in np.flatnonzero(~at_once).tolist():
                block[:, i] = self._numbers_of(int(columns[i]), advice, kinds[i] if kinds else None)
        if np.isinf(block).any():
            raise self._infinity(int(columns[np.isinf(block).any(0).argmax()]))
        return block

    def _numbers_of(self, column: int, advice: str, kind: str | None) -> np.ndarray:
        cells, name = self.column(column), self.name(column)
        for found, cell in self.examples(column).items() if kind else ():
            if found not in (kind, "strings"):
                raise ValueError(
                    f"X's {name} holds {found}, such as {cell}, but had {kind} in fit. Convert "
                    "it; JSON often gives times as milliseconds, which pandas.to_datetime and "
                    "to_timedelta read with unit='ms'."
                )
        if isinstance(cells, np.ndarray):
            return cells
        numbers = []
        for value in cells.values:
            try:
                numbers.append(parse(value, kind) if isinstance(value, str) else value)
            except ValueError:
                if kind in ("dates", "durations"):
                    advice = f"It had {kind} in fit: convert it, giving the format of the text."
                raise ValueError(f"X's {name} holds the string {value!r}. {advice}") from None
        return np.array(numbers, dtype=np.float64)[cells.codes]

    def sparse_numbers(self, advice: str) -> sparse.csr_matrix:
        """Return all columns as a new float64 CSR matrix in canonical form."""
        if not self.is_sparse:
            return sparse.csr_matrix(self.numbers(np.arange(self.n_columns), advice))
        matrix = sparse.csr_matrix(self.data, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        if np.isinf(matrix.data).any():
            raise self._infinity(int(matrix.indices[np.isinf(matrix.data).argmax()]))
        return matrix

    def _infinity(self, column: int) -> ValueError:
        return ValueError(f"Input X contains infinity in {self.name(column)}.")


class Documents(Table):
    """One string or record for each row, which only a user's transformer can read."""

    def __init__(self, X: Any) -> None:
        self.data, self.n_rows, self.n_columns = X, len(X), 1
        self.is_sparse = self.is_numeric_array = False
        self._columns = {}

    @staticmethod
    def suit(X: Any) -> bool:
        """Say whether X is a column of strings or records."""
        is_column = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
        return is_column and isinstance(next(iter(X), None), str | dict)


def _is_sparse(dtype: Any) -> bool:
    return is_from("pandas", dtype, "SparseDtype") and dtype.fill_value == 0
