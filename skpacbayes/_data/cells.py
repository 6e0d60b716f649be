"""What the cells of a column mean, and the ways that one category is written.

Stored fingerprints depend on how cells are read here.
"""

from __future__ import annotations

import datetime
import math
import re
import sys
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np

MAX_CATEGORIES = 256
LONG_INTEGER = 2**53  # from which on a float cannot tell integers apart

_NUMBER = r"(-?(?:inf|\d+(?:\.\d+)?(?:e[-+]\d+)?))"
_BAND = re.compile(rf"([(\[]){_NUMBER}, {_NUMBER}([)\]])")
_BOOLEANS = {"true": 1.0, "false": 0.0}
EPOCH = np.datetime64(0, "us")


def usual_spelling(text: str, drop: str = ".0") -> str:
    """Write a band from `pd.cut` in one way: a missing value turns "(0, 5]" into "(0.0, 5.0]"."""
    if not (band := _BAND.fullmatch(text)):
        return text
    left, right = (str(float(edge) + 0.0).removesuffix(drop) for edge in band.group(2, 3))
    return f"{band[1]}{left}, {right}{band[4]}"


def trimmed(value: float | str | None) -> float | str | None:
    """Spaces around a category do not count, and a blank one is missing."""
    return (value.strip(" ") or None) if isinstance(value, str) else value


def spell(
    categories: list[float | str | None], seen: dict[str, Any], *, loosely: bool = True
) -> list[list[str]]:
    """List the texts that stand for each category: those `seen` for it, and its variants.

    The list is finite, so that an exported model can match exactly what the classifier matches. A
    variant that could stand for two categories stands for neither.
    """
    position = {category: k for k, category in enumerate(categories)}
    claims: dict[str, set[int]] = {}
    for k, category in enumerate(categories):
        for text in _variants(category) if loosely else printed_forms(category):
            claims.setdefault(text, set()).add(k)
    claims |= {text: {position[value]} for text, value in seen.items() if value in position}
    spellings: list[list[str]] = [[] for _ in categories]
    for text in sorted(claims):
        if len(claims[text]) == 1:
            spellings[min(claims[text])].append(text)
    return spellings


def printed_forms(value: float | str | None) -> set[str]:
    """Return the ways that cells with this very value print."""
    if value is None:
        return {""}
    if isinstance(value, str):
        return {value, usual_spelling(value, drop="")}
    whole = {str(int(value))} if value.is_integer() and abs(value) < LONG_INTEGER else set()
    return {str(value)} | whole | ({str(bool(value))} if value in (0, 1) else set())


def as_number(text: str) -> float | None:
    """Return the number that a CSV reader makes of this text, in a file that has no other."""
    with suppress(ValueError):
        number = float(_BOOLEANS.get(text.lower(), text))
        return number + 0.0 if math.isfinite(number) else None
    return None


def _variants(value: float | str | None) -> set[str]:
    """Return the forms that a value takes on its way through files and other programs."""
    texts = printed_forms(value)
    if isinstance(value, str) and (number := as_number(value)) is not None:
        texts |= printed_forms(number)
    elif isinstance(value, str):
        with suppress(ValueError):
            texts.add(str(datetime.datetime.fromisoformat(value)))
    texts |= {unicodedata.normalize(form, text) for text in texts for form in ("NFC", "NFD")}
    texts |= {text.replace(*swap) for text in texts for swap in ((" ", "\xa0"), ("\xa0", " "))}
    cases = str, str.lower, str.upper, str.capitalize, str.title
    return {case(text) for text in texts for case in cases}


def is_from(library: str, value: Any, *class_names: str) -> bool:
    """Test the type without importing the library, which is optional."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, attrgetter(*class_names)(module))


def is_missing(value: Any) -> bool:
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return not isinstance(value, np.ndarray) and bool(value != value)


def factorize(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Return the distinct values, sorted only if they are numbers, and each row's position."""
    if values.dtype.kind in "biuf":
        distinct = np.unique(values)
        return distinct.tolist(), distinct.searchsorted(values)
    items = values.tolist()
    positions = {item: code for code, item in enumerate(dict.fromkeys(items))}
    return list(positions), np.fromiter(map(positions.__getitem__, items), np.intp, len(items))


@dataclass(frozen=True)
class Cells:
    """A column as its distinct values (float, str, or None if missing) and each row's index."""

    values: list[float | str | None]
    codes: np.ndarray

    @classmethod
    def of(cls, column: np.ndarray | Cells) -> Cells:
        if isinstance(column, Cells):
            return column
        distinct, codes = np.unique(column + 0.0, return_inverse=True)
        return cls([None if np.isnan(value) else value for value in distinct.tolist()], codes)


def read_array(array: np.ndarray, name: str) -> np.ndarray | Cells:
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in X's {name}.")
    if array.dtype.kind in "biuf" and array.ndim == 1:
        return array.astype(np.float64)
    if array.dtype.kind in "mM":
        return _seconds(array)
    cells = read_cells(array, name)
    if any(isinstance(value, str) for value in cells.values):
        return cells
    return np.array(cells.values, dtype=np.float64)[cells.codes]


def read_cells(array: np.ndarray, name: str) -> Cells:
    # NumPy would give a time in nanoseconds as a bare number.
    items = np.fromiter(array, object) if array.dtype.kind in "mM" else array.astype(object)
    try:
        seen, codes = factorize(items)
    except TypeError:
        raise _bad_cell(next(i for i in items.tolist() if i.__hash__ is None), name) from None
    distinct: dict[float | str | None, int] = {}
    merged = [distinct.setdefault(_canonical(item, name), len(distinct)) for item in seen]
    return Cells(list(distinct), np.array(merged, dtype=np.intp)[codes])


def _canonical(value: Any, name: str) -> float | str | None:
    if isinstance(value, str):
        return usual_spelling(str.__str__(value))
    if is_missing(value):
        return None
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return value.timestamp()
    if isinstance(value, datetime.date | np.datetime64):
        return float(_seconds(np.array(value, dtype="datetime64[us]")))
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return float(_seconds(np.array(value, dtype="timedelta64[us]")))
    if isinstance(value, Real | Decimal | np.bool_):
        return float(value) + 0.0
    if isinstance(value, bytes):
        return value.decode("latin-1")
    if is_from("pandas", value, "Interval", "Period"):
        return usual_spelling(str(value))
    raise _bad_cell(value, name)


def _seconds(times: np.ndarray) -> np.ndarray:
    spans = times - EPOCH if times.dtype.kind == "M" else times
    return np.asarray(spans / np.timedelta64(1, "s"), dtype=np.float64)


def _bad_cell(value: Any, name: str) -> TypeError:
    return TypeError(
        f"There is a {type(value).__name__} in {name}; each cell of the argument must be a string, "
        "a number, a date or missing."
    )


def kind_of(cell: Any) -> str:
    if isinstance(cell, str | bytes):
        return "strings"
    if isinstance(cell, datetime.date | np.datetime64):
        return "dates"
    return "durations" if isinstance(cell, datetime.timedelta | np.timedelta64) else "numbers"


def parse(text: str, kind: str | None) -> float:
    """Read a number or an ISO date that was written as text, or raise a ValueError."""
    if kind == "numbers":
        return float(text)
    if kind != "dates":
        raise ValueError(text)
    moment = datetime.datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
