"""Let a grid or randomised search choose by certificate, with no validation data."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor
from sklearn.model_selection import BaseCrossValidator

from ._certify.request import Request
from ._certify.workflow import certify_training_rows
from ._certify.wrapped_model import NotTrainingSetError, WrappedModel
from ._data.sklearn_private import count_rows
from ._proof.budget import check_delta
from ._show.certificate import JointCertificate
from .risks import RiskLike

__all__ = ["NoSplit", "bound_scorer"]


class NoSplit(BaseCrossValidator):
    """One "fold" that trains on all rows and scores on the same rows, for `bound_scorer`.

    With any other scorer it would reward overfitting.
    """

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of all rows, twice."""
        rows = np.arange(count_rows(X))
        yield rows, rows

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return 1."""
        return 1


def bound_scorer(
    estimator: Any = None,
    X: Any = None,
    y: Any = None,
    *,
    delta: float = 0.05,
    risk: RiskLike = None,
    subjects: ArrayLike | None = None,
    baseline: Any = None,
    sample_weight: ArrayLike | None = None,
    max_weight: float | None = None,
) -> Any:
    """Score a model by minus its certified bound. Use it with ``cv=NoSplit()``.

    Pass ``scoring=bound_scorer``, or ``scoring=bound_scorer(delta=..., risk=...)``. The scores do
    not pay for the search, so ``best_score_`` is no certificate: call `skpacbayes.certify` on the
    fitted search. Fix the classifier's ``random_state``, so that the refit is the model that won.

    Parameters
    ----------
    estimator, X, y : optional
        A fitted model and its training set. Without them, a configured scorer is returned.
    delta : float, default=0.05
    risk : str, risk object or list, optional
        With several risks, the worst bound counts.
    subjects : array-like of shape (n_samples,), optional
        As in `skpacbayes.certify`. It is not needed if the search passes them to ``fit``.
    baseline, sample_weight, max_weight : optional
        As in `skpacbayes.certify`.

    Returns
    -------
    float or callable
        A model whose certificate is not rigorous scores below any that is: -1e9 for a classifier,
        and minus infinity for a regressor, whose bounds have no ceiling.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skpacbayes import PACBayesMLPClassifier
    >>> search = GridSearchCV(
    ...     PACBayesMLPClassifier(random_state=0),
    ...     {"batch_size": [64, 256]},
    ...     scoring=bound_scorer,
    ...     cv=NoSplit(),
    ... )
    """
    check_delta(delta)
    options: dict[str, Any] = {"risk": risk, "subjects": subjects, "baseline": baseline}
    options |= {"sample_weight": sample_weight, "max_weight": max_weight}
    if estimator is None:
        return partial(bound_scorer, delta=delta, **options)
    if X is None or y is None:
        raise TypeError("Configure bound_scorer by keyword, as in bound_scorer(delta=0.01).")
    try:
        # A refitted winner must score as it did in its search.
        wrapped = WrappedModel.of(estimator, ignore_callers=True)
        result = certify_training_rows(wrapped, X, y, Request(delta, **options))
    except NotTrainingSetError as error:
        raise ValueError(
            "bound_scorer scores the training set itself: use cv=NoSplit()."
        ) from error
    members = result.values() if isinstance(result, JointCertificate) else [result]
    if not result.rigorous:
        return -np.inf if is_regressor(estimator) else -1e9
    return -max(member.bound for member in members)
