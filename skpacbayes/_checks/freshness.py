"""Tell whether rows helped to build a model that must owe them nothing."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import joblib
import numpy as np

from .._data.cells import Cells
from .._data.containers import is_dataset, on_copy
from .._data.estimators import parts
from .._data.fingerprints import row_hashes
from .._data.labels import classes_of, coarse_labels, encode_labels, read_labels
from .._data.rows import Matrix, mix
from .._data.sklearn_private import count_rows
from .._data.table import Table
from . import reuse
from .diagnostics import Conditions, Finding, conditions, dependence_findings

_SHORT_VALUE = 16  # characters
_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


class Remembering:
    """An estimator that keeps `reuse.MEMORY` of its training set, inside whatever wrapper."""

    def _reused_share(self, X: Any, truth: np.ndarray) -> float:
        """Return the share of X that `fit` saw, if it is too high for chance, or else 0.

        `truth` holds positions among the classes, or numbers.
        """
        return reuse.reused_share(vars(self)[reuse.MEMORY], reuse.cell_hashes(X), truth, X)


def check_fresh(estimator: Any, X: Any, y: Any, subjects: np.ndarray | None = None) -> Conditions:
    """Refuse a sample that is plainly training data, and look for lesser faults.

    The estimator is anything that has `predict`. `subjects` holds the hashes of the IDs.
    """
    y = read_labels(y, count_rows(X))
    truth, findings = _truth(estimator, y), list(_findings_from_training(estimator, subjects))
    shares = [one._reused_share(own, truth) for one, own in _received(estimator, X)]
    if share := max([reuse.share_in(estimator, X, y, truth), *shares]):
        text = f"About {share:.0%} of these rows are from the training set, too many for chance."
        if share > 0.5:
            raise ValueError(
                f"holdout=True needs a fresh sample. {text} To certify on that, pass all of it "
                "with holdout=False. A model from derandomize or operating_point came with its "
                "certificate, and counts the rows that chose it as training rows."
            )
        findings.append(Finding(f"{text} Use a sample that is really fresh.", is_violation=True))
    else:
        findings += dependence_findings(estimator, plain_rows(X), coarse_labels(truth), subjects)
    return conditions(findings)


def _truth(estimator: Any, y: np.ndarray) -> np.ndarray:
    """Return each row's position among the classes or, unless there are just two, its number."""
    if (classes := classes_of(estimator)) is not None:
        return encode_labels(y, classes, allow_unseen=True)
    if y.dtype.kind == "f":
        return y.astype(np.float64)
    distinct, codes = np.unique(y, return_inverse=True)
    return codes.astype(np.float64) if len(distinct) > 2 else codes


def plain_rows(X: Any) -> Matrix | None:
    """Return numbers that are equal where X's cells are, and near where its numbers are."""
    if is_dataset(X):
        return None
    with suppress(TypeError, ValueError):  # if it is no table
        table = Table(reuse.flat_rows(X))
        if table.n_columns > 1 and table.is_numeric_array:
            return table.data.astype(np.float32)
        columns = [_ranks(table.column(column)) for column in range(table.n_columns)]
        if len(columns) > 1 or not _is_detailed(Cells.of(table.column(0)).values):
            return np.stack(columns, axis=1, dtype=np.float32)
    # Documents, records and exact measurements do not meet again by chance. Nor do these pieces.
    return mix(row_hashes(reuse.flat_rows(X))).view(np.uint16).reshape(-1, 4).astype(np.float32)


def _is_detailed(values: list[float | str | None]) -> bool:
    """Tell whether most values are too long to be a count, a rounded measurement or a category."""
    return bool(np.median([len(str(value)) for value in values]) > _SHORT_VALUE)


def _ranks(values: np.ndarray | Cells) -> np.ndarray:
    """Rank into [0, 1). Categories take a random order, as theirs is that of the rows."""
    if isinstance(values, Cells):
        values = np.random.default_rng(0).permutation(len(values.values))[values.codes]
    distinct, ranks = np.unique(values, return_inverse=True)
    return np.asarray(ranks / len(distinct))


def _received(estimator: Any, X: Any) -> list[tuple[Remembering, Any]]:
    """Return each of our estimators within `estimator`, and what X has become on the way to it."""
    if isinstance(estimator, Remembering):
        return [(estimator, X)] if reuse.MEMORY in vars(estimator) else []
    received: list[tuple[Remembering, Any]] = []

    def recording(one: Remembering, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)  # scikit-learn tells the methods apart by their names
        def record_and_call(given: Any, **options: Any) -> Any:
            if count_rows(given) == count_rows(X):
                received.append((one, given))
            return method(given, **options)

        return record_and_call

    twins = {}
    for one in parts(estimator):
        if isinstance(one, Remembering) and reuse.MEMORY in vars(one):
            twins[id(one)] = twin = copy.copy(one)
            for name in (name for name in _METHODS if hasattr(one, name)):
                setattr(twin, name, recording(one, getattr(one, name)))
    if twins:  # the copy of the wrappers holds the twins where the originals were
        with joblib.parallel_config(backend="sequential"):
            on_copy(copy.deepcopy(estimator, twins).predict, X)
    return received


def _findings_from_training(estimator: Any, subjects: np.ndarray | None) -> Iterator[Finding]:
    """Report faults that `fit` found, and subjects that it saw."""
    faults = (fault for part in parts(estimator) for fault in vars(part).get(reuse.FAULTS, ()))
    yield from (Finding(fault, is_violation=True) for fault in dict.fromkeys(faults))
    if not (known := reuse.subject_marks(estimator)):
        return
    if subjects is None:
        raise ValueError(
            "This model was fitted with subjects=, so pass those of the fresh rows too. If each "
            "row is another subject, give each an ID of its own."
        )
    if reuse.has_same_subjects(known, subjects):
        raise ValueError(
            "holdout=True needs a fresh sample, and these subjects have the very IDs that fit "
            "saw. If they are other subjects, give them other IDs."
        )
    yield from reuse.find_reused_subjects(estimator, subjects, "fit")
