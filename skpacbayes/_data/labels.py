"""Read labels, keeping their own type."""

from __future__ import annotations

import unicodedata
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .alerts import warn
from .cells import factorize, is_missing
from .containers import as_array

MOST_CLASSES = 10_000  # to fit a network for, or to bound one by one


def read_labels(y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    labels = as_array(y)
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in {name}.")
    if name != "y" and (not labels.ndim or labels.shape[1:] not in ((), (1,))):
        raise ValueError(f"{name} needs one value for each row, and has the shape {labels.shape}.")
    # Many models predict a column, which is no fault of the user's.
    labels = labels.ravel() if labels.ndim == 1 else column_or_1d(labels, warn=name == "y")
    if len(labels) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} rows, {len(labels)} labels."
            if name == "y"
            else f"{name} has {len(labels):,} values for {n_rows:,} rows."
        )
    items = labels.tolist() if labels.dtype.kind in "OmM" else []
    are_text = [issubclass(kind, str) for kind in set(map(type, items))]
    n_missing = 0 if all(are_text) else sum(map(is_missing, items))
    n_missing = np.isnan(labels).sum() if labels.dtype.kind == "f" else n_missing
    if n_missing:
        what = "labels" if name == "y" else "values"
        raise ValueError(f"Input {name} contains NaN: {n_missing} of its {what} are missing.")
    if labels.dtype.kind == "O" and not all(are_text):
        if any(are_text):
            raise ValueError(f"{name} mixes strings with other labels; use one type.")
        labels = np.array(items)
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError(f"Input {name} contains infinity.")
    return labels


def classes_of(estimator: Any) -> np.ndarray | None:
    """Return a fitted classifier's classes. Some regressors have an empty list of them."""
    classes = np.asarray(getattr(estimator, "classes_", ()))
    return classes if classes.size else None


def check_class_count(n_classes: int, n_groups: int = 1) -> None:
    if n_classes * n_groups > MOST_CLASSES:
        found = f"{n_classes:,} classes" + (f" in each of {n_groups:,} groups" * (n_groups > 1))
        raise ValueError(
            f"There are {found}, and the limit is {MOST_CLASSES:,} in all. If the labels "
            "are quantities, use a regressor and its risks. Otherwise merge the rare classes."
        )


def find_classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each label's position among them."""
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"y holds only one class, {classes.tolist()[0]!r}; at least 2 classes are needed."
        )
    check_class_count(len(classes))
    warn_of_spellings(classes.tolist())
    return classes, codes


def folded(label: Any) -> Any:
    """Return a label without the case, spaces and typing that may differ between two files."""
    if not isinstance(label, str):
        return label
    return "".join(unicodedata.normalize("NFKC", label).split()).casefold().removesuffix(".")


def warn_of_spellings(distinct: list[Any], name: str = "y") -> None:
    """Name the first of some labels, subjects or groups that is blank, or spelled like another."""
    first: dict[str, str] = {}
    for text in (one for one in distinct if isinstance(one, str)):
        if not text.strip():
            warn(f"{name} holds the blank label {text!r}, which counts as a value. Is it missing?")
            return
        if (twin := first.setdefault(folded(text), text)) != text:
            warn(
                f"In {name}, {twin!r} and {text!r} differ only in case, spaces or typing, and "
                "count as two. If they are one, spell them alike."
            )
            return


def encode_labels(
    labels: np.ndarray, classes: np.ndarray, allow_unseen: bool = False
) -> np.ndarray:
    """Return each label's position among `classes`. An unseen label comes after them all."""
    position = {label: i for i, label in enumerate(classes.tolist())}
    distinct, codes = factorize(labels)
    unseen = sorted((label for label in distinct if label not in position), key=str)
    # If none is known, they are spelled or typed in another way.
    if unseen and not (allow_unseen and len(unseen) < len(distinct)):
        raise ValueError(
            f"y holds the unseen label {unseen[0]!r}: fit never saw it, and knows only "
            f"{classes.tolist()[:20]}. Do not drop such rows, which would hide errors; fit on "
            "data that has every class."
        )
    if unseen:
        warn_of_spellings([*position, *unseen])
    return np.array([position.get(label, len(classes)) for label in distinct], np.intp)[codes]


def read_numbers(y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    """Read one finite number for each row: a regressor's targets, or its predictions."""
    values = read_labels(y, n_rows, name)
    if values.dtype.kind in "mM":
        raise ValueError(f"{name} must hold numbers, not dates or durations; pick a unit for it.")
    if values.dtype.kind not in "biuf":
        try:
            values = np.array([float(value) for value in values.tolist()])
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must hold numbers, not text or dates: {error}.") from None
        values = read_labels(values, n_rows, name)  # "nan" and "inf" are numbers to float
    return values.astype(np.float64, copy=False)


def as_floats(values: np.ndarray) -> np.ndarray:
    """Convert numbers, or text that spells them. Floats keep their precision, and holes are NaN."""
    if values.dtype.kind in "mMc":
        raise TypeError("these are times or complex numbers")
    if values.dtype == object:
        holes = np.fromiter(map(is_missing, values.flat), bool).reshape(values.shape)
        values = np.where(holes, np.nan, values)
    return values if values.dtype in (np.float16, np.float32) else values.astype(np.float64)


def read_quantities(y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    """Read numbers for a user's loss. It may index by integers and booleans, so those stay."""
    values = read_labels(y, n_rows, name)
    if values.dtype.kind in "iu":
        return values.astype(np.int64)
    return values if values.dtype == bool else read_numbers(values, n_rows, name)


def coarse_labels(y: np.ndarray) -> np.ndarray:
    """Return classes for the detectors: indices as they are, and floats cut at their median."""
    if y.dtype.kind != "f":
        return y
    return (y > middle if (middle := np.median(y)) < y.max() else y == middle).astype(np.intp)
