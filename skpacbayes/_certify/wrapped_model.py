"""The one interface from a fitted model to the core, and the Pipelines and searches around it."""

from __future__ import annotations

import inspect
import itertools
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    GridSearchCV,
    ParameterGrid,
    ParameterSampler,
    RandomizedSearchCV,
)
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._checks.freshness import Remembering
from .._checks.reuse import subject_marks
from .._checks.steps import StepAudit
from .._data.containers import on_copy
from .._data.estimators import nesting
from .._data.sklearn_private import (
    BaseSearchCV,
    GroupsConsumerMixin,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
)
from .._proof.claims import Candidate, SampleClaim
from .request import Request

# Their candidates are all fixed before any is scored.
_FIXED_SEARCHES = (GridSearchCV, RandomizedSearchCV, HalvingGridSearchCV, HalvingRandomSearchCV)
NOTHING_OUTSIDE = (
    "Nothing outside this estimator was fitted or chosen on these rows: no preprocessing, and no "
    "search over seeds or settings that this certificate does not pay for."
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


class Wrapper(NamedTuple):
    """What a certificate must know of a Pipeline or a search, even if it is not given that."""

    name: str
    n_candidates: int = 1
    obstacle: str | None = None  # why it must be given, so that its rows can be checked
    splits_by_groups: bool = False

    @classmethod
    def of(cls, wrapper: Any, n_candidates: int) -> Wrapper:
        name = type(wrapper).__name__
        if isinstance(wrapper, BaseSearchCV):
            obstacle = None if type(wrapper) in _FIXED_SEARCHES else f"was chosen by a {name}"
            return cls(name, n_candidates, obstacle, isinstance(wrapper.cv, GroupsConsumerMixin))
        steps = [f"{step!r} ({type(one).__name__})" for step, one in _steps(wrapper)]
        audit = StepAudit.of(_steps(wrapper), scalers_cancel=False)
        is_harmless = type(wrapper) is Pipeline and audit == StepAudit()
        name += f" with the steps {', '.join(steps)}"
        return cls(name, 1, None if is_harmless else f"was fitted at the end of a {name}")


class Certifiable(Remembering, ABC):
    """An estimator that can be certified on the rows that it was fitted on."""

    _settings: Mapping[str, Any] | None = None  # as they were in `fit`; older pickles have none
    # What `fit` saw of the Pipelines and searches that called it, as the fields of each `Wrapper`.
    _callers: tuple[tuple[Any, ...], ...] = ()
    predict: Any

    def _record_callers(self) -> None:
        """Follow the calls outwards, through Pipelines' last steps and searches' refits alone.

        A fold or an ensemble fits a copy that its caller does not hold, which ends the chain.
        """
        held: Any = self
        frame, callers = inspect.currentframe(), []
        while frame := frame and frame.f_back:
            caller = frame.f_locals.get("self") if frame.f_code.co_name.startswith("fit") else None
            is_last_step = isinstance(caller, Pipeline) and caller.steps[-1][1] is held
            is_refit = (
                isinstance(caller, BaseSearchCV) and vars(caller).get("best_estimator_") is held
            )
            if is_last_step or is_refit:
                callers.append(tuple(Wrapper.of(caller, _n_planned(caller))))
                held = caller
        self._callers = tuple(callers)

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
    unseen: tuple[Wrapper, ...]  # the callers of its `fit` that are not within `estimator`

    @classmethod
    def of(cls, estimator: Any, *, ignore_callers: bool = False) -> WrappedModel:
        *wrappers, inner = nesting(estimator)
        steps, seen, violations = [], Counter[tuple[str, int]](), []
        for wrapper in wrappers:
            if type(wrapper) is Pipeline:
                steps += _steps(wrapper)
                seen[Wrapper.of(wrapper, 1).name, 1] += 1
            elif isinstance(wrapper, BaseSearchCV):
                seen[type(wrapper).__name__, _n_tried(wrapper)] += 1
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
        n_searched, unseen = math.prod(n for _, n in seen.elements()), []
        for caller in itertools.starmap(Wrapper, () if ignore_callers else inner._callers):
            key = caller.name, caller.n_candidates
            seen[key] -= 1
            # An adaptive search's count is not known in its refit, and it is marked anyway.
            if seen[key] < 0 and not (violations and caller.obstacle):
                unseen.append(caller)
                n_searched *= caller.n_candidates
        return cls(estimator, inner, tuple(steps), n_searched, tuple(violations), tuple(unseen))

    def bound_rows(self, X: Any, y: Any, request: Request) -> Any:
        """Return the inner estimator's own kind of `BoundRows`."""
        for caller in self.unseen:
            obstacle = caller.obstacle
            if caller.splits_by_groups and not subject_marks(self.inner):
                obstacle = "was chosen by a search that split the rows by groups"
            if obstacle:
                raise ValueError(
                    f"This {type(self.inner).__name__} {obstacle}, which a certificate of it alone "
                    "can neither check nor pay for. Call the function skpacbayes.certify (or "
                    "derandomize, operating_point or prediction_interval) on the whole of that, "
                    "or pass a fresh sample with holdout=True."
                )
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


def _steps(pipeline: Any) -> list[tuple[str, Any]]:
    return [pair for pair in pipeline.steps[:-1] if not isinstance(pair[1], str | None)]


def _n_planned(caller: Any) -> int:
    """Count the candidates of a search that is refitting, and so has not stored its results."""
    if isinstance(caller, GridSearchCV):
        return len(ParameterGrid(caller.param_grid))
    if isinstance(caller, RandomizedSearchCV):
        return len(ParameterSampler(caller.param_distributions, caller.n_iter))
    return _n_tried(caller) if type(caller) in _FIXED_SEARCHES else 1


def _n_tried(search: Any) -> int:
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
