"""A few numbers by which a whole set of rows is known again, and which give away none of them."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from typing import Any

import numpy as np

from .._data.labels import coarse_labels
from .._data.rows import combine, mix
from .._data.table import Table
from .diagnostics import is_irregular

_MOST_COLUMNS, _FEWEST_VALUES, _N_WAVES = 16, 20, 8
_WAVE_TOLERANCE = 0.02  # of the spread of a fresh sample's sums


def sequence_digest(words: np.ndarray) -> str:
    return hashlib.sha256(words.astype("<u8").tobytes()).hexdigest()


def label_words(truth: np.ndarray, precision: type = np.float64) -> np.ndarray:
    """Return an integer for each position among the classes, or for each of a regressor's y."""
    if truth.dtype.kind != "f":
        return truth
    with np.errstate(over="ignore"):
        return (truth.astype(precision).astype(np.float64) + 0.0).view(np.uint64)


def group_contents(hashes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return for each row a hash of all the rows in its group, whatever the group is called."""
    codes = np.unique(groups, return_inverse=True)[1]
    totals = np.zeros(codes.max() + 1, dtype=np.uint64)
    np.add.at(totals, codes, mix(hashes.copy()))
    return np.asarray(totals[codes])


def set_digest(hashes: np.ndarray, truth: np.ndarray | None = None) -> str:
    """Digest rows in any order, and with their labels under any names."""
    if truth is not None and truth.dtype.kind != "f":
        truth = group_contents(hashes, truth)
    words = 0 if truth is None else label_words(truth, np.float32)
    return sequence_digest(np.sort(combine(hashes, words)))


def sorted_labels_digest(truth: np.ndarray) -> str:
    return sequence_digest(np.sort(label_words(truth, np.float32)))


def label_sequence_digest(truth: np.ndarray) -> str | None:
    """Digest the labels in their order, unless a guess, a design or chance could give them too."""
    labels = coarse_labels(truth)
    if not is_irregular(labels):
        return None
    _, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
    return sequence_digest(firsts[codes])


def rough_scale(values: np.ndarray) -> tuple[float, float]:
    """Return a centre and a spread, both so coarse that they are no row's value."""
    sizes = np.abs(values - (median := np.median(values)))
    sizes = sizes[sizes > 1e-10 * abs(median)]  # equal rows may round differently
    spread = float(2 ** np.round(np.log2(np.median(sizes)))) if len(sizes) else 1.0
    return float(np.round(median / spread)) * spread, spread


def shrunk(values: np.ndarray, centre: Any, spread: Any) -> np.ndarray:
    """Scale values, so that no outlier shows in their sum. A missing one is at the centre."""
    with np.errstate(over="ignore"):
        return np.asarray(np.arcsinh(np.nan_to_num((values - centre) / spread)))


def waves_of(X: Any) -> dict[str, Any] | None:
    """Sum sines of some numeric columns. Neither order nor rounding changes those sums."""
    columns, n_varying = [], 0
    with suppress(TypeError, ValueError):  # not a table
        table = Table(X)
        width = 1 if table.is_sparse else table.n_columns
        for column in range(0, width, 1 + width // _MOST_COLUMNS):
            values = _values(table, column)
            if isinstance(values, np.ndarray):
                values = values[np.isfinite(values)]
                if len(np.unique(values)) > _FEWEST_VALUES:
                    columns.append([column, *rough_scale(values)])
                    n_varying += int((values != np.median(values)).sum())
    if not columns:
        return None
    unit = _WAVE_TOLERANCE * n_varying**0.5
    sums = np.round(_wave_sums(table, columns) / unit)
    shape = [table.n_rows, table.n_columns]
    return {"shape": shape, "columns": columns, "unit": float(unit), "sums": sums}


def has_waves(X: Any, waves: dict[str, Any]) -> bool:
    """False alarms: under one in a million, for independent rows."""
    try:
        table = Table(X)
        if [table.n_rows, table.n_columns] != waves["shape"]:
            return False
        sums = _wave_sums(table, waves["columns"]) / waves["unit"]
        return bool(np.abs(sums - waves["sums"]).max() <= 2)
    except (TypeError, ValueError):  # not a table, or text where there were numbers
        return False


def _wave_sums(table: Table, columns: list[list[Any]]) -> np.ndarray:
    sums = np.zeros(_N_WAVES)
    for column, centre, spread in columns:
        values = shrunk(np.asarray(_values(table, column), dtype=np.float64), centre, spread)
        sums += [np.sin(k * values / 2 + k + column).sum() for k in range(2, _N_WAVES + 2)]
    return sums


def _values(table: Table, column: int) -> Any:
    """Return a column's cells. All that a sparse table holds counts as one column."""
    return table.sparse_numbers("").data if table.is_sparse else table.column(column)
