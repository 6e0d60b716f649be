"""Read who each row belongs to."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from .cells import factorize, is_missing
from .containers import as_array, one_for_each_row
from .labels import warn_of_spellings

_WIDEST_PADDING = 12


def read_subjects(subjects: Any, X: Any, n_rows: int) -> np.ndarray | None:
    """Return a hash of each row's ID. 7, 7.0, "7", "007" and "7 " are one subject."""
    if subjects is None:
        return None
    if isinstance(subjects, str):
        raise ValueError(
            f"subjects takes an ID for each row, not a name: pass X[{subjects!r}], and drop that "
            "column from X."
        )
    ids = one_for_each_row(subjects, X, n_rows, "subjects")
    if ids.dtype.kind in "iu":  # which are never missing, and have one spelling
        numbers, codes = np.unique(ids, return_inverse=True)
        return _hashes(map(str, numbers.tolist()))[codes]
    names, codes = _names(ids)
    if "" in names:
        row = np.argmax(codes == names.index(""))
        raise ValueError(f"subjects is missing in row {row}. Every row needs an ID.")
    if ids.dtype.kind in "OU":
        warn_of_spellings(names, "subjects")
    return _hashes(map(_unpadded, names))[codes]


def known_subjects(subjects: Any, known: np.ndarray) -> np.ndarray:
    """Tell for each row whether its ID is among the `known` hashes, of any release."""
    names, codes = _names(as_array(subjects))
    found = np.isin(_hashes(names), known)
    # Earlier releases hashed a number with its leading zeros, which a CSV reader drops.
    for width in range(_WIDEST_PADDING + 1):
        spelled = (_unpadded(name).zfill(width if name.isdecimal() else 0) for name in names)
        found |= np.isin(_hashes(spelled), known)
    return np.asarray(found[codes])


def _names(ids: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the distinct IDs as text, and each row's position among them."""
    # NumPy gives a time in nanoseconds as a bare number.
    positions, codes = factorize(ids.astype("M8[us]") if ids.dtype == "M8[ns]" else ids)
    names = ["" if is_missing(one) else str(one).strip().removesuffix(".0") for one in positions]
    return names, codes


def _unpadded(name: str) -> str:
    return name.lstrip("0") or "0" if name.isdecimal() else name


def _hashes(names: Iterable[str]) -> np.ndarray:
    digests = b"".join(hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names)
    return np.frombuffer(digests, ">u8").astype(np.uint64)
