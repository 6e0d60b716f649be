"""Tell whether rows helped to build a model that must owe them nothing."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import joblib
import numpy as np
from sklearn.preprocessing import TargetEncoder

from .._data.estimators import parts
from .._data.labels import coarse_labels, encode_labels, read_labels, read_numbers
from .._data.rows import Matrix
from .._data.sklearn_private import count_rows
from .._data.subjects import known_subjects, read_subjects
from .._data.table import Cells, Table, is_dataset, on_copy
from .diagnostics import Conditions, Finding, conditions, dependence_findings, is_same_shuffle
from .training_traces import FAULTS, share_in_exports, training_subjects


class _RecordingPredictor:
    """Predict as an estimator's own predictor does, and keep each table that it is given."""

    def __init__(self, predictor: Any) -> None:
        self._predictor = predictor
        self.tables: list[Table] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._predictor, name)

    def predict(self, table: Table) -> Any:
        self.tables.append(table)
        return self._predictor.predict(table)

    def predict_proba(self, table: Table, temperature: float) -> Any:
        self.tables.append(table)
        return self._predictor.predict_proba(table, temperature)


def check_fresh(estimator: Any, X: Any, y: Any, subjects: Any = None) -> Conditions:
    """Refuse a sample that is plainly training data, and look for lesser faults.

    The estimator may be a classifier, a regressor, or anything else that has `predict`.
    """
    y = read_labels(y, count_rows(X))
    labels, hashed_subjects = _labels(estimator, y), read_subjects(subjects, X, len(y))
    findings = list(_findings_from_training(estimator, subjects, hashed_subjects))
    shares, rows, training_hashes = [share_in_exports(estimator, X, y)], None, None
    for inner, table in _received(estimator, X):
        model = inner._model
        rows = model.predictor.encoder.transform(table)
        shares.append(_share_in_model(estimator, model, rows, y, labels))
        training_hashes = None if model.predictor.classes is None else model.training_set.hashes
    if share := max(shares):
        text = f"{share:.0%} of these rows are from the training set, too many for chance."
        if share > 0.5:
            raise ValueError(
                f"holdout=True needs a fresh sample, but {text} To certify on that, pass all of it "
                "with holdout=False. A model from derandomize or operating_point came with its "
                "certificate, and counts the rows that chose it as training rows."
            )
        findings.append(Finding(f"{text} Use a sample that is really fresh.", is_violation=True))
    else:
        rows = plain_rows(X) if rows is None else rows
        findings += dependence_findings(estimator, rows, labels, hashed_subjects, training_hashes)
    return conditions(findings)


def _labels(estimator: Any, y: np.ndarray) -> np.ndarray:
    """Return a class index for each row. Numbers that are no known classes are cut into two."""
    if hasattr(estimator, "classes_"):
        return encode_labels(y, np.asarray(estimator.classes_), allow_unseen=True)
    distinct, codes = np.unique(y, return_inverse=True)
    return coarse_labels(codes.astype(np.float64)) if len(distinct) > 2 else codes


def _share_in_model(
    estimator: Any, model: Any, rows: Matrix, y: np.ndarray, labels: np.ndarray
) -> float:
    """Return the share of rows that one of our models was fitted on, if too high for chance."""
    own, classes = model.training_set, model.predictor.classes
    if own.targets is None:
        truth, own_truth = labels, own.labels
        is_recoded = len(getattr(estimator, "classes_", ())) != len(classes)
    else:
        is_recoded = hasattr(estimator, "classes_")
        truth, own_truth = labels if is_recoded else read_numbers(y, len(y)), own.targets
    # A TargetEncoder never gives its training rows again, so only the labels can tell.
    hides_rows = any(isinstance(part, TargetEncoder) for part in parts(estimator))
    if is_same_shuffle(coarse_labels(truth), coarse_labels(own_truth)) or (
        hides_rows and np.array_equal(np.sort(truth), np.sort(own_truth))
    ):
        return 1.0
    given = own.of(rows, truth)
    if is_recoded:  # a wrapper gave the model other labels than these
        own, given = own.unlabelled(), given.unlabelled()
    return own.reused_share(given, model.bound_indices)


def plain_rows(X: Any) -> Matrix | None:
    """Return numbers that are equal where X's cells are, and near where its numbers are."""
    if is_dataset(X):
        return None
    try:
        table = Table(X)
        if table.is_numeric_array:
            return table.data.astype(np.float32)
        columns = [_ranks(table.column(column)) for column in range(table.n_columns)]
    except (TypeError, ValueError):
        return None
    return np.stack(columns, axis=1, dtype=np.float32)


def _ranks(values: np.ndarray | Cells) -> np.ndarray:
    """Rank into [0, 1). Categories take a random order, as theirs is that of the rows."""
    if isinstance(values, Cells):
        values = np.random.default_rng(0).permutation(len(values.values))[values.codes]
    distinct, ranks = np.unique(values, return_inverse=True)
    return np.asarray(ranks / len(distinct))


def _received(estimator: Any, X: Any) -> list[tuple[Any, Table]]:
    """Return each of our estimators within `estimator`, and what X has become on the way to it."""
    ours = [
        one for one in parts(estimator) if hasattr(one, "_bound_rows") and "_model" in vars(one)
    ]
    if not ours:
        return []
    twins: dict[int, Any] = {id(one): copy.copy(one) for one in ours}
    for twin in twins.values():
        twin._model = replace(twin._model, predictor=_RecordingPredictor(twin._model.predictor))
    # The copy of the wrappers holds the twins where the originals were.
    with joblib.parallel_config(backend="sequential"):
        on_copy(copy.deepcopy(estimator, dict(twins)).predict, X)
    return [
        (one, table)
        for one in ours
        for table in twins[id(one)]._model.predictor.tables
        if table.n_rows == count_rows(X)
    ]


def _findings_from_training(
    estimator: Any, ids: Any, subjects: np.ndarray | None
) -> Iterator[Finding]:
    """Report faults that `fit` found, and subjects that it saw. `subjects` hashes the `ids`."""
    faults = (fault for part in parts(estimator) for fault in vars(part).get(FAULTS, ()))
    yield from (Finding(fault, is_violation=True) for fault in dict.fromkeys(faults))
    if (known := training_subjects(estimator)) is None:
        return
    if subjects is None:
        raise ValueError(
            "This model was fitted with subjects=, so pass those of the fresh rows too. If each "
            "row is another subject, give each an ID of its own."
        )
    if n_known := len(np.unique(subjects[known_subjects(ids, known)])):
        yield Finding(
            f"{n_known:,} of these subjects have an ID that fit saw, so the sample is not fresh. "
            "Keep each subject on one side of the split, and give others other IDs.",
            is_violation=True,
        )
