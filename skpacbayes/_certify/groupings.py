"""Read each row's group, and name the groups alike whatever container they came in."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np

from .._data.cells import EPOCH, LONG_INTEGER, Cells
from .._data.containers import as_array, column_names, declared, frame_column, one_for_each_row
from .._data.table import Column, Table
from .._proof.sample import Grouping

MOST_GROUPS = 5000
_FLAGS = {"0": "False", "1": "True"}


def read_groups(groups: Any, X: Any, n_rows: int, categories: Any = None) -> Grouping:
    """Read a column of X by its name or position, a value for each row, or a function's result.

    The groups are the `categories`, or else those that the rows have or a categorical declares.
    """
    if isinstance(groups, str | int | np.integer):
        position, frame_names = _position(groups, X), column_names(X)
        title = str(frame_names[position]) if frame_names else f"column {groups}"
        groups = frame_column(X, position) if frame_names else None
        column = Column(as_array(groups), title) if frame_names else Table(X).read(position)
        found = _named(column, spells_flags=False)
    else:
        title = getattr(groups, "name", "")  # a Series has one
        found = name_groups(one_for_each_row(groups, X, n_rows, "groups"))
    _check_count(len(found.names), n_rows)
    if categories is not None:
        names = _listed(categories, found.names)
    else:
        listed = declared(groups)
        others = _alike(name_groups(listed.values).names, found.names) if listed else []
        names = list(dict.fromkeys([*found.names, *others]))
    _check_count(len(names))
    place = {name: i for i, name in enumerate(names)}
    codes = np.array([place[name] for name in found.names])[found.codes]
    return Grouping(names, codes, title if isinstance(title, str) and title else None)


def needed(X: Any) -> Any:
    if X is None:
        raise ValueError("There is no X here, so give groups as a value for each row.")
    return X


def _position(column: Any, X: Any) -> int:
    if isinstance(column, str):
        if column not in (names := column_names(needed(X))):
            raise ValueError(f"The groups name the column {column!r}, which X does not have.")
        return names.index(column)
    if not -(width := Table(needed(X)).n_columns) <= column < width:
        raise ValueError(f"The groups name column {column}, but X has {width}.")
    return int(column)


def _check_count(n_groups: int, n_rows: float = np.inf) -> None:
    if n_groups > min(MOST_GROUPS, max(100, n_rows / 5)):
        fault = f", and the limit is {MOST_GROUPS:,}"
        raise ValueError(
            f"There are {n_groups:,} groups"
            + (fault if n_groups > MOST_GROUPS else f" in {n_rows:,} rows, too small to bound")
            + ". If they are quantities, cut them into a few bands with fixed edges. If they are "
            "IDs, pass them as subjects=."
        )


def name_groups(values: np.ndarray) -> Grouping:
    return _named(Column(values, "groups"), spells_flags=True)


def _named(column: Column, spells_flags: bool) -> Grouping:
    """Sort the distinct values, with numbers first and missing ones last, and give each a name."""
    cells, examples = Cells.of(column.values()), column.examples()
    if any(isinstance(value, float) and abs(value) >= LONG_INTEGER for value in cells.values):
        texts, codes = column.texts()
        cells = Cells([text.removesuffix(".0") or None for text in texts], codes)
    _check_count(len(cells.values))
    keys = [(value is None, isinstance(value, str), value) for value in cells.values]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    kind = min(examples, default="numbers")
    names = [_name(cells.values[i], kind) for i in order]
    is_flag = isinstance(examples.get("numbers"), bool | np.bool_) and set(names) <= set(_FLAGS)
    if spells_flags and is_flag:
        names = [_FLAGS[name] for name in names]
    return Grouping(names, np.argsort(order)[cells.codes])


def _name(value: float | str | None, kind: str) -> str:
    """Name a value of `Cells`, which holds a time as its seconds. A date is named in UTC."""
    if not isinstance(value, float):
        return "<missing>" if value is None else value
    if kind == "dates":
        return str(EPOCH.item() + datetime.timedelta(seconds=value)).removesuffix(" 00:00:00")
    if kind == "durations":
        return str(datetime.timedelta(seconds=value)).removesuffix(", 0:00:00")
    return str(value).removesuffix(".0")


def _alike(listed: list[str], found: list[str]) -> list[str]:
    """Spell the listed names as the rows do, if one of the two has flags and the other numbers."""
    for spelling in (_FLAGS, {flag: number for number, flag in _FLAGS.items()}):
        respelled = [spelling.get(name, name) for name in listed]
        if len(set(found).difference(respelled)) < len(set(found).difference(listed)):
            return respelled
    return listed


def _listed(categories: Any, found: list[str]) -> list[str]:
    """Name the user's own list of groups, in its order. It must have all that the rows have."""
    values = as_array(categories)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"categories must be a list of all the groups, got {categories!r:.100}.")
    names, codes, _ = name_groups(values)
    if len(names) < len(codes):
        raise ValueError(f"categories lists {names[np.bincount(codes).argmax()]!r} twice.")
    listed = _alike([names[code] for code in codes], found)
    if others := sorted(set(found).difference(listed)):
        raise ValueError(f"Some rows are in the group {others[0]!r}, which categories lacks.")
    return listed
