"""Look inside Pipelines, searches and other estimators that hold estimators."""

from __future__ import annotations

from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .sklearn_private import BaseSearchCV


def nesting(estimator: Any) -> Iterator[Any]:
    """Follow `predict` inwards: yield each Pipeline, search and freezer, then what they hold."""
    yield estimator
    if isinstance(estimator, FrozenEstimator):
        yield from nesting(estimator.estimator)
    elif isinstance(estimator, Pipeline):
        yield from nesting(estimator.steps[-1][1])
    elif isinstance(estimator, BaseSearchCV):
        check_is_fitted(estimator)
        if not hasattr(estimator, "best_estimator_"):
            raise ValueError(f"This {type(estimator).__name__} kept no model; set refit=True.")
        yield from nesting(estimator.best_estimator_)


def parts(estimator: Any) -> Iterator[Any]:
    """Yield an estimator and each one that it holds, however it holds them."""
    waiting, seen = [estimator], set()
    while waiting:
        part = waiting.pop()
        if id(part) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, list | tuple | dict):
            waiting += part.values() if isinstance(part, dict) else part
        elif isinstance(part, MethodType):
            waiting.append(part.__self__)
        elif hasattr(part, "__dict__") and not isinstance(part, type | ModuleType | FunctionType):
            yield part
            waiting += vars(part).values()
