"""Encoded rows, dense or sparse, and their fixed hashes.

Stored models depend on every constant here: a change needs a new format version.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

# A float32 array, or a float32 CSR matrix without duplicate or stored zero entries.
Matrix = Any
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# As arrays, which NumPy would otherwise make of them anew in each operation.
_SHIFTS = [np.array(shift, np.uint64) for shift in (30, 27, 31)]
_FACTORS = [np.array(factor, np.uint64) for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)]


def chunks(n_rows: int, width: int, cells: int = 1 << 20) -> Iterator[slice]:
    """Cut `n_rows` rows of `width` numbers into slices of about `cells` numbers."""
    step = max(16, cells // max(1, width))
    return (slice(start, min(n_rows, start + step)) for start in range(0, n_rows, step))


def stored_width(rows: Matrix) -> int:
    """Return how many numbers a row takes in memory, on average."""
    return int(rows.nnz // max(1, rows.shape[0]) + 1 if sparse.issparse(rows) else rows.shape[1])


def mix(values: np.ndarray) -> np.ndarray:
    """Apply SplitMix64's finaliser, a bijection of uint64, in place."""
    values ^= values >> _SHIFTS[0]
    values *= _FACTORS[0]
    values ^= values >> _SHIFTS[1]
    values *= _FACTORS[1]
    values ^= values >> _SHIFTS[2]
    return values


def counters(count: int, start: int = 0) -> np.ndarray:
    """Return `count` successive states of SplitMix64, after skipping `start` of them."""
    return np.arange(start + 1, start + count + 1, dtype=np.uint64) * _GOLDEN


def _words(values: np.ndarray) -> np.ndarray:
    """Spread float32 bits into the low half too. Zero stays zero, as a sparse row leaves it out."""
    bits = np.ascontiguousarray(values).view(np.uint32)
    return (bits ^ (bits >> np.uint32(16))).astype(np.uint64)


@lru_cache(8)
def _column_keys(n_columns: int) -> np.ndarray:
    return np.asarray(mix(counters(n_columns)) | np.uint64(1))


def hash_rows(rows: Matrix) -> np.ndarray:
    """Return a uint64 for each row, the same for its dense and its sparse form."""
    keys = _column_keys(rows.shape[1])
    if sparse.issparse(rows):
        return mix(
            sparse.csr_matrix((_words(rows.data), rows.indices, rows.indptr), rows.shape) @ keys
        )
    parts = chunks(len(rows), rows.shape[1], 1 << 17)
    return mix(np.concatenate([_words(rows[part]) @ keys for part in parts]))


def combine(hashes: np.ndarray, other: np.ndarray | int) -> np.ndarray:
    """Return a hash of each pair of a hash and an integer."""
    return mix(hashes + salt(other))


def salt(values: np.ndarray | int) -> np.ndarray:
    """Return what `combine` adds to the hashes for these integers, before it mixes them."""
    return mix(np.atleast_1d(np.asarray(values, dtype=np.uint64)) + _GOLDEN)
