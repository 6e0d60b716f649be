"""Read X for an estimator, hold it to the columns that `fit` saw, and name misread columns."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse, stats
from sklearn.utils.validation import validate_data

from ..._checks.diagnostics import looks_like_subjects
from ..._data.alerts import warn
from ..._data.cells import MAX_CATEGORIES, Cells, as_number, is_from, trimmed
from ..._data.containers import as_array
from ..._data.sklearn_private import check_n_features
from ..._data.table import Documents, Table

# Of Fisher's test. Rare values count in pairs, so the real chance of a false alarm is higher.
_LEVEL = 1e-7
_FAR_FEWER = 0.9  # of the matches that are due
_FEW_ROWS, _LARGE_BATCH = 10, 50
_SUBJECTS = " If it names a person or device with several rows, pass it to fit as subjects=."
_NUMBER_PUNCTUATION = str.maketrans("", "", " \xa0\u202f+-−.,'%$€£eE")
_DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2})([ T]\d.*)?")


# Of a column's prior rows: how many would have matched no category of the other subjects,
# and how many were not missing.
Unmatched = tuple[int, int]


def read_table(estimator: Any, X: Any, *, reset: bool = False) -> Table:
    """Read X as one of our estimators does. `reset` records the columns, as `fit` must."""
    is_stream = is_from("torch.utils.data", X, "Dataset", "DataLoader")
    if is_stream or (isinstance(X, Mapping) and not sparse.issparse(X)):  # a DOK matrix is a dict
        raise TypeError(
            f"X is a {type(X).__name__}, but must be one array, tensor or table, and not a "
            "Dataset, a DataLoader or a dict. Stack its rows. Join several inputs side by "
            "side, and let the module split them."
        )
    encoder = None if reset else estimator._model.predictor.encoder
    transformer = estimator.preprocessor if reset else getattr(encoder, "transformer", None)
    if estimator.takes_shaped_rows:
        X = _flattened(estimator, X, reset)
    if not isinstance(transformer, str | None) and Documents.suit(X):
        return Documents(X)
    if getattr(X, "ndim", 2) > 2:
        raise ValueError(
            f"X has the shape {X.shape}, and this estimator takes flat rows. Pass "
            "X.reshape(len(X), -1), which Wavelets takes too, or use PACBayesTorchClassifier."
        )
    if is_from("pyarrow", X, "Table") and not reset and estimator._model.training_set.is_migrated:
        X = _as_in_format_3(X, encoder)
    table = Table(X)
    if not reset and _has_fitted_columns(estimator, X, table):
        return table
    names = tuple(name if type(name) in (str, int) else str(name) for name in table.names)
    if table.library in ("polars", "pyarrow"):  # whose names not every scikit-learn can read
        check_n_features(estimator, table.data, reset)
        if reset:
            estimator.feature_names_in_ = np.array(names, dtype=object)
    else:
        given = X if hasattr(X, "columns") else table.data
        validate_data(estimator, given, reset=reset, skip_check_array=True)
    if reset:
        estimator._column_names = names
    fitted = getattr(estimator, "_column_names", getattr(estimator, "feature_names_in_", ()))
    _check_names(names, tuple(fitted))
    return table


def _as_in_format_3(X: Any, encoder: Any) -> Any:
    """Give a stored encoder the integers that it once made of Arrow's times in nanoseconds."""
    kinds = dict(zip(getattr(encoder, "numeric", ()), getattr(encoder, "kinds", ()), strict=False))
    for column, field in enumerate(X.schema):
        if kinds.get(column) == "numbers" and getattr(field.type, "unit", "") == "ns":
            X = X.set_column(column, field.name, X[column].cast("int64"))
    return X


def _has_fitted_columns(estimator: Any, X: Any, table: Table) -> bool:
    """Recognise the usual case, in which scikit-learn's checks would take longer than a row."""
    may_lack_names = hasattr(X, "columns") or hasattr(estimator, "feature_names_in_")
    return (
        table.names == getattr(estimator, "_column_names", None)
        and table.n_columns == getattr(estimator, "n_features_in_", None)
        and (bool(table.names) or not may_lack_names)
    )


def _flattened(estimator: Any, X: Any, reset: bool) -> Any:
    """Flatten rows that have several axes, such as images."""
    X = as_array(X) if is_from("torch", X, "Tensor") else X
    if isinstance(X, list | tuple) and X and np.ndim(X[0]) > 1:
        X = np.asarray(X)
    shape = tuple(X.shape[1:]) if getattr(X, "ndim", 2) > 2 else None
    if reset:
        estimator._row_shape = shape
    elif shape not in (None, estimator._row_shape):
        expected = estimator._row_shape or "of flat rows"
        raise ValueError(f"X's rows have the shape {shape}, but fit saw the shape {expected}.")
    return X.reshape(len(X), math.prod(shape)) if shape else X


def _check_names(names: tuple[Any, ...], fitted: tuple[Any, ...]) -> None:
    """Refuse reordered columns. scikit-learn checks only strings, in frames that it knows."""
    # Integer names often just count the columns of a file, so others are no sign of a mistake.
    if set(names) == set(fitted) or all(isinstance(name, str) for name in names + fitted):
        for name, expected in zip(names, fitted, strict=False):
            if name != expected:
                raise ValueError(
                    f"X has the column {name!r} where fit had {expected!r}. The columns must be "
                    "in the same order as they were in fit."
                )


def check_matches(
    table: Table,
    column: int,
    is_matched: np.ndarray,
    categories: list[float | str | None],
    usual: Unmatched,
    n_alike: float,
) -> None:
    """Warn or raise if a column has changed its type, or matches far too few categories.

    `n_alike` rows count as one, since that many of a subject's share a value.
    """
    cells, name = Cells.of(table.column(column)), table.name(column)
    if np.isinf([value for value in cells.values if isinstance(value, float)]).any():
        raise ValueError(f"Input X contains infinity in {name}.")
    is_blank = np.array([trimmed(value) is None for value in cells.values])
    is_present = ~is_blank[cells.codes]
    unmatched, n_rows = cells.codes[is_present & ~is_matched], int(is_present.sum())
    known = [category for category in categories if category is not None]
    if not len(unmatched) or not known:
        return
    example = cells.values[np.bincount(unmatched).argmax()]
    if len(unmatched) == n_rows and not _types(known) & _types(cells.values):
        now, example = next(iter(table.examples(column).items()))
        message = f"X's {name} holds {now}, such as {example}, but had {known[:3]} in fit."
        if n_rows >= _FEW_ROWS:
            raise ValueError(message)
        warn(message)
    # A batch for one new shop or month is no more evidence than one row.
    elif (~is_blank).sum() > 1 and _is_far_more((len(unmatched), n_rows), usual, n_alike):
        warn(
            f"{len(unmatched) / n_rows:.0%} of X's {name} matches no category from fit, far more "
            f"than expected: it holds {example!r}, where fit had {known[:5]}. Such cells are "
            "ignored. Spell them as in fit, or if they are really new, fit again."
        )


def _is_far_more(seen: Unmatched, usual: Unmatched, n_alike: float) -> bool:
    k, n, usual_k, usual_n = (round(count / n_alike) for count in (*seen, *usual))
    if k < _FEW_ROWS or (n - k) * usual_n >= _FAR_FEWER * n * (usual_n - usual_k):
        return False
    return bool(stats.hypergeom.sf(k - 1, n + usual_n, k + usual_k, n) < _LEVEL)


def _types(values: list[float | str | None] | list[float | str]) -> set[type]:
    """Return the types of the values. Text that spells a number counts as both."""
    has_number = any(isinstance(value, str) and as_number(value) is not None for value in values)
    return {type(value) for value in values if value is not None} | (
        {float} if has_number else set()
    )


def warn_of_empty_columns(table: Table, suspects: Iterable[int]) -> None:
    """Name the first of these columns, which `fit` saw filled, that is empty in a large batch."""
    if table.n_rows < _LARGE_BATCH or table.is_sparse:
        return
    first = table.take(slice(1))
    for column in suspects:
        if _is_empty(first, column) and _is_empty(table, column):
            warn(
                f"X's {table.name(column)} is missing in all {table.n_rows:,} rows, but was filled "
                "in fit. No certificate covers such rows; check where that column comes from."
            )
            return


def _is_empty(table: Table, column: int) -> bool:
    return not "".join(table.texts(column)[0]).strip(" ")


def warn_of_columns(table: Table, subjects: np.ndarray | None, preprocessor: Any) -> None:
    """Warn of numbers, dates and IDs among categories. A warning may look at every row."""
    is_default = isinstance(preprocessor, str)
    has_use = is_default or (preprocessor is not None and subjects is not None)
    if not has_use or table.is_numeric_array or isinstance(table, Documents):
        return
    for column in range(table.n_columns):
        try:
            cells = table.column(column)
        except TypeError:
            continue  # a preprocessor may read any object, and the default encoding says why not
        if not isinstance(cells, Cells):
            continue
        if subjects is not None and _names_subjects(cells, subjects):
            if not is_default:
                warn(
                    f"X's {table.name(column)} names the subjects. It says nothing about a new "
                    "one, and a preprocessor that encodes it stores their IDs. Drop it from X."
                )
        elif is_default and (mistake := _likely_mistake(table, column, cells, subjects)):
            warn(f"X's {table.name(column)} {mistake}")


def _names_subjects(cells: Cells, subjects: np.ndarray) -> bool:
    """Say whether two rows have the same value just if they have the same subject."""
    _, firsts, owners = np.unique(subjects, return_index=True, return_inverse=True)
    return len(cells.values) == len(firsts) and (cells.codes == cells.codes[firsts][owners]).all()


def _likely_mistake(
    table: Table, column: int, cells: Cells, subjects: np.ndarray | None
) -> str | None:
    counts = dict(zip(cells.values, np.bincount(cells.codes).tolist(), strict=True))
    values = [value for value in counts if value is not None]
    numbers = [value for value in values if _looks_numeric(value)]
    words = [str(value) for value in values if not _looks_numeric(value)]
    dates = [value for value in values if _DATE.fullmatch(str(value))]
    has_text = "strings" in table.examples(column)
    is_text = has_text and not table.is_declared_categorical(column)
    if is_text and len(dates) > max(1, 0.9 * len(values)):
        return (
            f"holds dates written as strings, such as {dates[0]!r}, and text means categories. "
            "Convert it with pandas.to_datetime, or with parse_dates in pandas.read_csv."
        )
    is_rare = sum(counts[word] for word in words) <= max(1, 0.02 * table.n_rows)
    has_placeholders = words and (is_rare or not any(map(str.isalnum, "".join(words))))
    has_many = has_text and len(numbers) > max(20, 0.9 * len(values))
    if has_many or (is_text and len(numbers) > 1 and has_placeholders):
        cause = f"beside {words[0]!r}" if words else f"such as {numbers[0]!r}"
        return (
            f"holds numbers written as strings, {cause}, and text means categories. If they "
            "are quantities, convert them (for a CSV file, see na_values, decimal and thousands "
            "in pandas.read_csv); if it is an ID, drop it."
        )
    repeated = sorted(count for count in counts.values() if count > 2)[-MAX_CATEGORIES:]
    has_own_warning = subjects is None and looks_like_subjects(cells)
    if len(values) > 20 and sum(repeated) < table.n_rows / 2 and not has_own_warning:
        return (
            f"looks like an ID or free text: it has {len(values)} distinct values in "
            f"{table.n_rows} rows, such as {values[0]!r}. Only the commonest repeated ones become "
            "categories. Drop an ID. For text, pass as preprocessor= a ColumnTransformer with a "
            "TfidfVectorizer, as under 'Text beside other columns' in the guide's page on data."
            + (_SUBJECTS if any(counts[value] > 1 for value in values) else "")
        )
    return None


def _looks_numeric(value: float | str) -> bool:
    return str(value).translate(_NUMBER_PUNCTUATION).isdigit()
