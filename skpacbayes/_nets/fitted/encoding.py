"""Turn a table into the float32 rows that the network sees.

An encoder is built from the prior rows alone, and then treats every row on its own.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from ..._data.cells import LONG_INTEGER, MAX_CATEGORIES, Cells, spell, trimmed
from ..._data.containers import on_copy
from ..._data.rows import Matrix, chunks
from ..._data.table import Table
from .reading import Unmatched, check_matches, warn_of_empty_columns

# Scaled values grow about linearly up to this size, and logarithmically beyond it.
TAIL_START = 2.0
_SPARSE_FROM_WIDTH = 2048

_WAS_NUMERIC = (
    "The rows that the preprocessing learned from hold only numbers there. If the string marks a "
    "missing value, replace it with NaN; if the column is categorical, make all of it strings."
)


def _canonical_float32(block: Matrix) -> Matrix:
    """Round to float32, in such a way that equal rows have equal bits."""
    with np.errstate(over="ignore"):
        block = block.astype(np.float32)
    if sparse.issparse(block):
        block.eliminate_zeros()
    else:
        block += np.float32(0)  # -0.0 becomes 0.0
    if np.isinf(block.data if sparse.issparse(block) else block).any():
        raise ValueError("X holds a value too large for float32; rescale it.")
    return block


def _scale_and_shrink(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Scale, shrink heavy tails, and put missing values at the centre."""
    with np.errstate(over="ignore"):
        scaled = values / (scale * TAIL_START)
    scaled[np.isnan(scaled)] = 0
    # This is arcsinh, several times faster than the libraries' own. The limit keeps x² finite.
    # The stored hashes of rows depend on torch's root and logarithm; the other steps are exact.
    size = np.minimum(np.abs(scaled), 1e150)
    result = size * size
    result += 1
    in_torch = torch.from_numpy(result).sqrt_()
    result += size
    in_torch.log_()
    result *= TAIL_START
    return np.asarray(np.copysign(result, scaled, out=result))


def _robust_scale(deviations: np.ndarray) -> float:
    """Return a robust size of the values that are off centre, or infinity if there are none.

    Leaving the zeros out keeps a column that is nearly constant from being blown up.
    """
    sizes = np.abs(deviations[deviations != 0])
    if not len(sizes):
        return np.inf
    rank = 3 * len(sizes) // 4
    return float(np.partition(sizes, rank)[rank])


@dataclass(frozen=True, eq=False)
class DenseEncoder:
    """Scaled numbers, then flags for missing numbers, then one-hot categories.

    The output is unchanged by an increasing affine map of any numeric column.
    """

    undoes_scale = undoes_shift = True

    numeric: np.ndarray
    center: np.ndarray
    scale: np.ndarray  # infinite for a constant column, which becomes 0
    flagged: np.ndarray  # positions within `numeric`
    categorical: np.ndarray
    categories: list[list[float | str | None]]
    # Models of format 1 lack these three. They match a cell's value, and not its text.
    kinds: tuple[str, ...] = ()  # of each numeric column: "numbers", "dates" or "durations"
    spellings: list[list[list[str]]] | None = None  # the texts that stand for each category
    unmatched: tuple[Unmatched, ...] = ()
    n_alike: tuple[float, ...] = ()  # with subjects: how many of one's rows share a category

    @property
    def width(self) -> int:
        return max(1, len(self.numeric) + len(self.flagged) + sum(map(len, self.categories)))

    @classmethod
    def fit(cls, table: Table, subjects: np.ndarray | None = None) -> DenseEncoder:
        """Learn the encoding. A category that only one of the `subjects` has is left out."""
        numeric: list[int] = []
        center, scale, flagged, categorical, choices = [], [], [], [], []
        for column in range(table.n_columns):
            values = table.column(column)
            # A column that is wholly missing may hold anything later, and gets no output.
            if isinstance(values, Cells) or np.isnan(values).all():
                categorical.append(column)
                choices.append(_choose_categories(Cells.of(values), *table.texts(column), subjects))
                continue
            present = values[np.isfinite(values)]
            middle = len(present) // 2
            median = np.partition(present, middle)[middle] if len(present) else 0.0
            if len(present) < len(values):
                flagged.append(len(numeric))
            numeric.append(column)
            center.append(median)
            scale.append(_robust_scale(present - median))
        return cls(
            np.array(numeric, dtype=np.intp),
            np.array(center, dtype=np.float64),
            np.array(scale, dtype=np.float64),
            np.array(flagged, dtype=np.intp),
            np.array(categorical, dtype=np.intp),
            [choice.kept for choice in choices],
            kinds_of(table, numeric),
            [choice.spellings for choice in choices],
            tuple(choice.unmatched for choice in choices),
            () if subjects is None else tuple(choice.n_alike for choice in choices),
        )

    def transform(self, table: Table) -> Matrix:
        warn_of_empty_columns(table, self._may_be_empty(table))
        if self.width > max(_SPARSE_FROM_WIDTH, 20 * table.n_columns):  # nearly all zeros
            parts = chunks(table.n_rows, self.width, 1 << 23)
            blocks = [sparse.csr_matrix(self._dense(table.take(part))) for part in parts]
            return sparse.vstack(blocks, "csr")
        return self._dense(table)

    def _may_be_empty(self, table: Table) -> Iterator[int]:
        """Yield columns that count, and had no holes to speak of in `fit`."""
        # Numbers may fill thousands of columns, and one row rules out nearly all of them.
        holes = np.isnan(table.take(slice(1)).numbers(self.numeric, _WAS_NUMERIC, self.kinds)[0])
        holes[self.flagged] = False
        yield from self.numeric[holes & np.isfinite(self.scale)].tolist()
        for column, categories in zip(self.categorical.tolist(), self.categories, strict=True):
            if categories and None not in categories:
                yield column

    def _dense(self, table: Table) -> np.ndarray:
        rows = np.zeros((table.n_rows, self.width), dtype=np.float32)
        for part in chunks(table.n_rows, table.n_columns, _chunk_cells(table)):
            self._fill(table.take(part), rows[part])
        return rows

    def _fill(self, table: Table, rows: np.ndarray) -> None:
        numbers = table.numbers(self.numeric, _WAS_NUMERIC, self.kinds)
        start = len(self.numeric) + len(self.flagged)
        if len(self.flagged):
            rows[:, len(self.numeric) : start] = np.isnan(numbers[:, self.flagged])
        numbers -= self.center
        scaled = rows[:, : len(self.numeric)]
        scaled[:] = _scale_and_shrink(numbers, self.scale)
        scaled += 0  # -0.0 becomes 0.0
        for i, categories in enumerate(self.categories):
            if categories:
                hot = self.positions(table, i)
                rows[np.flatnonzero(hot >= 0), start + hot[hot >= 0]] = 1
                start += len(categories)

    def positions(self, table: Table, i: int) -> np.ndarray:
        """Return each row's category in the i-th categorical column, or -1 if it has none."""
        column, categories = int(self.categorical[i]), self.categories[i]
        if self.spellings is None:
            cells = Cells.of(table.column(column))
            position = {category: k for k, category in enumerate(categories)}
            found = np.array([position.get(value, -1) for value in cells.values])[cells.codes]
        else:
            texts, codes = table.texts(column)
            lookup = {text: k for k, group in enumerate(self.spellings[i]) for text in group}
            found = np.array([lookup.get(text.strip(" "), -1) for text in texts])[codes]
        if (found < 0).any():
            usual = self.unmatched[i] if self.unmatched else (0, 0)
            n_alike = self.n_alike[i] if self.n_alike else 1.0
            check_matches(table, column, found >= 0, categories, usual, n_alike)
        return found


def kinds_of(table: Table, columns: list[int]) -> tuple[str, ...]:
    if table.is_numeric_array:
        return ("numbers",) * len(columns)
    return tuple(min(table.examples(column), default="numbers") for column in columns)


def _chunk_cells(table: Table) -> int:
    """Return how many cells to read at once. Frames go by columns, so small chunks are slow."""
    return 1 << 16 if table.is_numeric_array else 1 << 23


class _Categories(NamedTuple):
    kept: list[float | str | None]
    spellings: list[list[str]]
    unmatched: Unmatched
    n_alike: float


def _choose_categories(
    cells: Cells, texts: list[str], codes: np.ndarray, subjects: np.ndarray | None
) -> _Categories:
    """Keep the commonest values. One that a single row or subject has counts as unseen.

    It teaches nothing about others, and may well be that subject's ID.
    """
    meanings: dict[str, float | str | None] = {}
    counts: Counter[float | str | None] = Counter()
    _, firsts, sizes = np.unique(codes, return_index=True, return_counts=True)
    for text, code, size in zip(texts, cells.codes[firsts], sizes.tolist(), strict=True):
        value = cells.values[code]
        is_rounded = isinstance(value, float) and abs(value) >= LONG_INTEGER
        counts[meanings.setdefault(text.strip(" "), trimmed(text if is_rounded else value))] += size
    order = sorted(counts, key=lambda value: (-counts[value], repr(value)))
    place = {value: k for k, value in enumerate(order)}
    values = np.array([place[meanings[text.strip(" ")]] for text in texts])[codes]
    n_holders, own = _holders(values, subjects)
    shared = [value for value, n in zip(order, n_holders, strict=True) if n > 1]
    kept = shared[:MAX_CATEGORIES] if len(order) > 1 else []
    # A row would have been matched by the others if, without its subject, its value were kept.
    least = counts[shared[MAX_CATEGORIES]] + 1 if len(shared) > MAX_CATEGORIES else 0
    is_rare = (n_holders[values] <= 2) | (np.bincount(values)[values] - own < least)
    is_present = values != place.get(None, -1)
    unmatched = int(is_rare[is_present].sum()), int(is_present.sum())
    n_alike = float(own[is_present].mean()) if is_present.any() else 1.0
    return _Categories(kept, spell(kept, meanings), unmatched, n_alike)


def _holders(values: np.ndarray, subjects: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Count the subjects that have each value, and the rows that share each row's pair of them."""
    if subjects is None:
        return np.bincount(values), np.ones(len(values))
    n_values, owners = values.max() + 1, np.unique(subjects, return_inverse=True)[1]
    pairs, rows, sizes = np.unique(
        owners * n_values + values, return_inverse=True, return_counts=True
    )
    return np.bincount(pairs % n_values), sizes[rows]


@dataclass(frozen=True, eq=False)
class SparseEncoder:
    """Scales without centring, so zeros stay zeros. Unchanged by rescaling any column."""

    undoes_scale, undoes_shift = True, False

    scale: np.ndarray

    @classmethod
    def fit(cls, table: Table) -> SparseEncoder:
        matrix = table.sparse_numbers(_WAS_NUMERIC).tocsc()
        scale = np.full(table.n_columns, np.inf)
        for column in np.flatnonzero(np.diff(matrix.indptr)):
            values = matrix.data[matrix.indptr[column] : matrix.indptr[column + 1]]
            if len(values) < table.n_rows or (values != values[0]).any():
                scale[column] = _robust_scale(values[~np.isnan(values)])
        return cls(scale)

    def transform(self, table: Table) -> Matrix:
        matrix = table.sparse_numbers(_WAS_NUMERIC)
        matrix.data = _scale_and_shrink(matrix.data, self.scale[matrix.indices])
        return _canonical_float32(matrix)


@dataclass(frozen=True, eq=False)
class PlainEncoder:
    """Passes finite numbers through, after the user's transformer if there is one."""

    undoes_scale = undoes_shift = False

    transformer: Any
    advice: str

    def transform(self, table: Table) -> Matrix:
        if self.transformer is not None:
            n_rows, table = table.n_rows, Table(on_copy(self.transformer.transform, table.data))
            if table.n_rows != n_rows:
                raise ValueError(f"The preprocessor turned {n_rows} rows into {table.n_rows}.")
        if table.is_sparse:
            return self._finite(table.sparse_numbers(self.advice))
        rows = np.empty((table.n_rows, table.n_columns), dtype=np.float32)
        for part in chunks(table.n_rows, table.n_columns, _chunk_cells(table)):
            block = table.take(part).numbers(np.arange(table.n_columns), self.advice)
            rows[part] = self._finite(block)
        return rows

    def _finite(self, block: Matrix) -> Matrix:
        if np.isnan(block.data if sparse.issparse(block) else block).any():
            raise ValueError(f"Input X contains NaN (missing values). {self.advice}")
        return _canonical_float32(block)


Encoder = DenseEncoder | SparseEncoder | PlainEncoder
