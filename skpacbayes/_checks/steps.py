"""Tell which fitted transformers owe nothing to their rows, and which treat each row on its own.

Only exact types on the lists below are trusted: a subclass may do anything, and scikit-learn's
tags do not say which steps are stateless.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import AdditiveChi2Sampler
from sklearn.pipeline import FeatureUnion, Pipeline

from .._data.containers import on_copy, take_rows

_STATELESS = (
    preprocessing.Binarizer,
    preprocessing.Normalizer,
    preprocessing.PolynomialFeatures,
    AdditiveChi2Sampler,
    FeatureHasher,
    HashingVectorizer,
)
_ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder)
# Each maps every column by an increasing affine function.
_SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)


def _shifts(scaler: Any) -> bool:
    if type(scaler) is preprocessing.MinMaxScaler:
        return True
    return bool(getattr(scaler, "with_mean", False) or getattr(scaler, "with_centering", False))


def _is_stateless(step: Any) -> bool:
    if type(step) is SimpleImputer:
        # Otherwise the columns that it keeps or adds depend on where the holes were.
        return step.strategy == "constant" and step.keep_empty_features and not step.add_indicator
    name = type(step).__module__, type(step).__qualname__  # importing it might load torch
    return type(step) in _STATELESS or name == ("skpacbayes.features", "Wavelets")


def _has_given_categories(step: Any) -> bool:
    return (
        type(step) in _ENCODERS
        and not isinstance(step.categories, str)
        and step.min_frequency is None
        and step.max_categories is None
    )


@dataclass
class StepAudit:
    """What a chain of fitted steps takes from its training rows, and what is taken on trust."""

    fitted_steps: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    runs_user_code: bool = False
    needs_replay: bool = False  # a step that counts as harmless does look at the rows
    _shifts_cancel: bool = False

    @classmethod
    def of(
        cls, steps: list[tuple[str, Any]], *, scalers_cancel: bool, shifts_cancel: bool = False
    ) -> StepAudit:
        """Audit a Pipeline's steps.

        `scalers_cancel` says that what follows them undoes any rescaling of a column, and
        `shifts_cancel` that it undoes any shift too.
        """
        audit = cls(_shifts_cancel=shifts_cancel)
        audit._visit_chain(steps, scalers_cancel)
        audit.fitted_steps.reverse()
        return audit

    def _visit_chain(self, steps: list[tuple[str, Any]], cancels: bool) -> bool:
        for name, step in reversed(steps):
            cancels = self._visit(name, step, cancels)
        return cancels

    def _visit(self, name: str, step: Any, cancels: bool) -> bool:
        """Judge a step. `cancels` holds for its output; return whether it does for its input."""
        kind, title = type(step), f"step {name!r} ({type(step).__name__})"
        if step is None or isinstance(step, str):
            return cancels
        if kind is Pipeline:
            return self._visit_chain(step.steps, cancels)
        if kind is FeatureUnion:
            return self._visit_branches(step.transformer_list, cancels)
        if kind is ColumnTransformer:
            self.needs_replay = True
            selectors = [columns for _, _, columns in step.transformers if callable(columns)]
            if any(type(selector) is not make_column_selector for selector in selectors):
                self.fitted_steps.append(f"{title}, whose columns a function picks from the data,")
            # A branch without columns was never fitted, and does nothing.
            used = step.output_indices_
            branches = [(n, s) for n, s, _ in step.transformers_ if used[n].stop > used[n].start]
            return self._visit_branches(branches, cancels)
        if kind is preprocessing.FunctionTransformer and step.func is None:
            return cancels
        is_affine = kind in _SCALERS and not getattr(step, "clip", False)
        if is_affine and cancels and (self._shifts_cancel or not _shifts(step)):
            self.needs_replay = True
            return True
        if kind is preprocessing.FunctionTransformer:
            self.runs_user_code = True
            self.assumptions.append(
                f"The {title} applies a rule, fixed without these rows, to each row alone."
            )
        elif kind is FrozenEstimator:
            self.runs_user_code = True
            self.assumptions.append(f"The {title} was fitted without any of these rows.")
        elif _has_given_categories(step):
            self.assumptions.append(f"The categories of {title} were listed without these rows.")
        elif not _is_stateless(step):
            self.fitted_steps.append(title)
            parts = step.get_params().values() if hasattr(step, "get_params") else ()
            if any(isinstance(part, FrozenEstimator) for part in parts):
                self.assumptions.append(f"What is frozen in {title} was fitted without these rows.")
        return False

    def _visit_branches(self, branches: list[tuple[str, Any]], cancels: bool) -> bool:
        verdicts = [self._visit(name, step, cancels) for name, step in branches]
        return cancels and all(verdicts)


def _probed_rows(n_rows: int) -> np.ndarray:
    return np.unique(np.linspace(0, n_rows - 1, 64).astype(np.intp))


def acts_row_by_row(method: Callable[[Any], Any], X: Any, n_rows: int, output: Any = None) -> bool:
    """Probe whether `method` gives a row the same output in other batches.

    `output` is method(X), if that is at hand.
    """
    sample = _probed_rows(n_rows)
    expected = _dense(take_rows(on_copy(method, X) if output is None else output, sample))
    positions = np.arange(len(sample))
    # A row from each class, if these are predictions, as a constant answer could pass otherwise.
    firsts = np.unique(expected.astype(str), return_index=True)[1] if expected.ndim == 1 else [0]
    probes: list[Any] = [positions[::-1], positions[-3:], *([first] for first in firsts[:8])]
    try:
        with np.errstate(all="ignore"):
            found = [_dense(on_copy(method, take_rows(X, sample[probe]))) for probe in probes]
    except (ValueError, IndexError):
        return False
    return all(_same(expected, probe, rows) for probe, rows in zip(probes, found, strict=True))


def acts_row_by_row_in_equal_batches(predict: Callable[[Any], Any], X: Any, n_rows: int) -> bool:
    """Probe as `acts_row_by_row` does, but in batches of one shape, which round a row alike."""
    sample = _probed_rows(n_rows)
    expected = np.asarray(on_copy(predict, take_rows(X, sample)))
    for first in np.unique(expected.astype(str), return_index=True, axis=0)[1][:8]:
        for stays in (sample == sample[first], np.arange(len(sample)) % 2 == first % 2):
            found = on_copy(predict, take_rows(X, np.where(stays, sample, sample[first])))
            if not np.array_equal(np.asarray(found)[stays], expected[stays]):
                return False
    return True


def _dense(rows: Any) -> np.ndarray:
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows)


def _same(expected: np.ndarray, probe: Any, found: np.ndarray) -> bool:
    """Tell whether `found` equals the rows of `expected` at `probe`, up to rounding."""
    if found.shape != expected[probe].shape:
        return False
    if expected.dtype.kind != "f" or found.dtype.kind != "f":
        if expected.dtype == object and expected.ndim == 2:
            return all(
                _same(_as_floats_or_text(a), probe, _as_floats_or_text(b))
                for a, b in zip(expected.T, found.T, strict=True)
            )
        return bool((expected[probe].astype(str) == found.astype(str)).all()) or np.array_equal(
            expected[probe], found
        )
    # Each column has its own scale; the floor lets pass a column that is all rounding error.
    sizes = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).mean(0)
    tolerance = 1e-4 * sizes + 10 * np.finfo(found.dtype).eps * sizes.max()
    return bool(np.isclose(found, expected[probe], 1e-5, tolerance, equal_nan=True).all())


def _as_floats_or_text(column: np.ndarray) -> np.ndarray:
    try:
        return column.astype(np.float64)
    except (TypeError, ValueError):
        return column.astype(str)
