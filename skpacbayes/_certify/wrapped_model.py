"""The one interface from a fitted model to the core, and the Pipelines and searches around it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._checks.freshness import Remembering
from .._data.estimators import nesting
from .._data.sklearn_private import BaseSearchCV, HalvingGridSearchCV, HalvingRandomSearchCV
from .._data.table import on_copy
from .._proof.claims import Candidate, SampleClaim
from .request import Request

# Their candidates are all fixed before any is scored.
_FIXED_SEARCHES = (GridSearchCV, RandomizedSearchCV, HalvingGridSearchCV, HalvingRandomSearchCV)
NOTHING_OUTSIDE = (
    "Nothing outside this estimator was fitted or chosen on these rows: no preprocessing, and no "
    "search over seeds or settings unless declared as n_candidates. For a Pipeline or a search, "
    "call the function skpacbayes.certify on the whole of it."
)


class UnknownWrapperError(TypeError):
    pass


class NotTrainingSetError(ValueError):
    pass


class ScoringModel(NamedTuple):
    """A fixed classifier, whose scores an operating point or an AUC is about."""

    model: Any
    description: str


@dataclass(frozen=True, eq=False)
class BoundRows(ABC):
    """What a model gives the core for its own training set: rows, conditions and candidates."""

    positions: np.ndarray  # of the rows that are scored, within the X that the user passed
    claim: SampleClaim  # about those rows, with the conditions of the fit

    @abstractmethod
    def predictions(self) -> Candidate:
        """Return what `predict` says for these rows, with the proof that holds for it."""

    @abstractmethod
    def scoring_model(self) -> ScoringModel:
        """Return a classifier whose scores owe nothing to these rows, or raise a ValueError."""

    def comparison(self) -> Candidate | None:
        """Return a plain test of the model's prior, to be shown beside the bound."""
        return None


class Certifiable(Remembering, ABC):
    """An estimator that can be certified on the rows that it was fitted on."""

    _settings: Mapping[str, Any] | None = None  # as they were in `fit`; older pickles have none
    predict: Any

    @abstractmethod
    def _bound_rows(self, wrapped: WrappedModel, X: Any, y: Any, request: Request) -> BoundRows:
        """Recognise the training set, or raise a NotTrainingSetError."""

    def _scoring_model(self, wrapped: WrappedModel, X: Any) -> ScoringModel:
        """Return the model whose scores on fresh rows are certified."""
        return as_fitted(wrapped.estimator)


@dataclass(frozen=True, eq=False)
class WrappedModel:
    """A `Certifiable` estimator, and what the Pipelines and searches around it did."""

    estimator: Any  # the outermost
    inner: Any  # the `Certifiable` one
    steps: tuple[tuple[str, Any], ...]
    n_searched: int
    violations: tuple[str, ...]

    @classmethod
    def of(cls, estimator: Any) -> WrappedModel:
        *wrappers, inner = nesting(estimator)
        steps, n_searched, violations = [], 1, []
        for wrapper in wrappers:
            if type(wrapper) is Pipeline:
                steps += [
                    pair for pair in wrapper.steps[:-1] if not isinstance(pair[1], str | None)
                ]
            elif isinstance(wrapper, BaseSearchCV):
                n_searched *= _n_candidates(wrapper)
                if type(wrapper) not in _FIXED_SEARCHES:
                    violations.append(
                        f"{type(wrapper).__name__} may be an adaptive search, whose candidates "
                        "depend on the data. Use GridSearchCV or RandomizedSearchCV, or a fresh "
                        "sample with holdout=True."
                    )
            elif type(wrapper) is not FrozenEstimator:
                raise _unknown(wrapper)
        if not isinstance(inner, Certifiable):
            raise _unknown(inner)
        check_is_fitted(inner)
        if not type(inner).predict.__module__.startswith("skpacbayes."):
            raise UnknownWrapperError(
                f"{type(inner).__name__} overrides predict, which the proof does not cover. "
                "Use skpacbayes.certify(estimator, X, y, holdout=True) on a fresh sample."
            )
        return cls(estimator, inner, tuple(steps), n_searched, tuple(violations))

    def bound_rows(self, X: Any, y: Any, request: Request) -> BoundRows:
        return self.inner._bound_rows(self, X, y, request)

    def transform(self, X: Any) -> Any:
        """Return X as the inner estimator receives it."""
        for _, step in self.steps:
            X = on_copy(step.transform, X)
        return X


def as_fitted(estimator: Any) -> ScoringModel:
    return ScoringModel(estimator, f"this {type(estimator).__name__}, exactly as fitted")


def scoring_model(estimator: Any, X: Any) -> ScoringModel:
    """Return the model to score fresh rows: the estimator itself, unless it names another."""
    try:
        wrapped = WrappedModel.of(estimator)
    except UnknownWrapperError:
        return as_fitted(estimator)
    return wrapped.inner._scoring_model(wrapped, X)


def _n_candidates(search: Any) -> int:
    halving = getattr(search, "n_candidates_", None)
    return int(halving[0]) if isinstance(halving, list) else len(search.cv_results_["params"])


def _unknown(wrapper: Any) -> UnknownWrapperError:
    kind = type(wrapper)
    return UnknownWrapperError(
        f"Cannot certify a {kind.__name__} (from {kind.__module__}) on its training set. That "
        "needs one of this package's estimators, alone or inside scikit-learn's own Pipeline or "
        "a grid, randomised or halving search. Any model can be certified on rows that it "
        "never saw, with holdout=True."
    )
