"""Certified prediction intervals: widen a regressor's by one factor until the share outside passes.

The intervals' middles and sizes owe nothing to the scored rows. The share outside falls as the
factor grows, so taking the least factor that passes costs no union.
"""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor

from ..._certify.holdout import holdout_claim
from ..._certify.request import Request, issue
from ..._certify.wrapped_model import WrappedModel
from ..._checks.reuse import record_whole_set
from ..._data.containers import on_copy
from ..._data.estimators import nesting
from ..._data.fingerprints import digest, predictions_fingerprint
from ..._proof import rules
from ..._proof.claims import Candidate, SampleClaim
from ..._proof.losses import ErrorQuantile, OutsideInterval, one_minus
from ..._proof.proofs import HoldoutProof
from ..._proof.risk import Output
from ..._proof.sample import Outcomes
from ..._show.certificate import Certificate
from ..estimator import CertifiedEstimator
from ..fitted.bound_rows import table_of

# The row that fixes the factor lies on a limit, and must stay inside however a sum is rounded.
_MARGIN_OF_SIZE, _MARGIN_OF_LIMIT = 1e-9, 1e-13


def prediction_interval(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    delta: float = 0.05,
    *,
    coverage: float = 0.9,
    holdout: bool = False,
    subjects: ArrayLike | None = None,
    n_candidates: int = 1,
) -> tuple[Any, Certificate]:
    """Return a model that predicts an interval for each row, and a proof of how often it holds y.

    `fit` has learned on the prior rows where the errors are large, and to which side they lean.
    The bound rows now fix one factor for all widths. The promise is for this very model, and for
    new rows as a whole: it is not made for each row or region.

    Parameters
    ----------
    estimator : fitted PACBayesMLPRegressor
        Alone, or inside Pipelines and searches. With ``prior="random"`` it needs ``holdout=True``.
        With that prior, or an activation other than "relu", all intervals are equally wide.
    X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        The rows that were passed to ``fit``, or with ``holdout=True`` a fresh sample.
    delta : float, default=0.05
        The chance that the intervals cover less than is promised.
    coverage : float, default=0.9
        The least share of new rows whose y must lie within its interval, limits included.
    holdout : bool, default=False
    subjects : array-like of shape (n_samples,), optional
    n_candidates : int, default=1
        As in `certify`.

    Returns
    -------
    model : MLPRegressor or Pipeline
        Its ``predict`` takes the same X as ``estimator``, and gives an array of shape
        (n_samples, 2) with the lower and the upper limit. It needs neither torch nor this package.
    certificate : Certificate
        Its ``bound`` is ``1 - coverage``, on the share of rows outside their interval.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skpacbayes import PACBayesMLPRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> reg = PACBayesMLPRegressor(random_state=0).fit(X, y)
    >>> model, certificate = prediction_interval(reg, X, y, coverage=0.75)
    >>> model.predict(X[:3]).shape, certificate.bound
    ((3, 2), 0.25)
    """
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage must be a number strictly between 0 and 1, got {coverage!r}.")
    *_, innermost = nesting(estimator)
    if not (isinstance(innermost, CertifiedEstimator) and is_regressor(innermost)):
        raise TypeError(
            "prediction_interval takes a PACBayesMLPRegressor, alone or inside Pipelines and "
            f"searches, and this is a {type(innermost).__name__}. For any other regressor, certify "
            "with holdout=True gives one distance for all rows, and so does "
            "PACBayesCV(risk=ErrorQuantile(share)) on its training rows."
        )
    request = Request(delta, holdout=holdout, n_candidates=n_candidates, subjects=subjects)
    return certify_intervals(WrappedModel.of(estimator), X, y, float(coverage), request)


def certify_intervals(
    wrapped: WrappedModel, X: Any, y: Any, coverage: float, request: Request
) -> tuple[Any, Certificate]:
    """Return a stock model that predicts two limits for each row, and its certificate."""
    weights, table = _middle_and_size(wrapped, coverage, request.holdout), table_of(wrapped, X)
    request = replace(request, risk=OutsideInterval(coverage))

    def with_factor(factor: float, margin: float = 0.0) -> Any:
        last = weights[-1] @ np.array([[1.0, 1.0], [-factor, factor]])
        last[-1] += -margin, margin
        return wrapped.inner._model.export(wrapped, [*weights[:-1], last], 1.0, table)

    unit = with_factor(1.0)
    positions: np.ndarray | slice = slice(None)
    if request.holdout:
        claim, _ = holdout_claim(unit, X, y, request, source=wrapped.estimator)
    else:
        scored = wrapped.bound_rows(X, y, request)
        claim, positions = scored.claim, scored.positions
    limits = on_copy(unit.predict, X)[positions]
    magnitude = np.median(np.abs(limits)) / wrapped.inner._model.predictor.target_scale
    fixed = with_factor(
        _least_factor(claim, limits, coverage) * (1 + _MARGIN_OF_SIZE),
        _MARGIN_OF_LIMIT * (1 + magnitude),
    )
    if not request.holdout:
        record_whole_set(fixed, X, str(claim.data_fingerprint))

    limits = on_copy(fixed.predict, X)
    proof, budget = HoldoutProof(claim.sample, Outcomes(limits[positions])), claim.budget()
    limit = rules.Limit.spending(
        rules.passed_test,
        budget,
        terms=proof.terms(OutsideInterval(coverage).mean(claim.sample)),
        limit=one_minus(coverage),
        level=budget.left,
        name="order statistic",
    )
    description = (
        f"the lower and the upper limit that the returned {type(fixed).__name__} predicts. The "
        "scored rows fixed only one factor, by which all its intervals were widened"
    )
    certificate = issue(
        claim,
        {Output.PREDICTIONS: Candidate(description, proof)},
        limits=[limit],
        model_fingerprint=digest(fixed),
        predictions_fingerprint=predictions_fingerprint(X, limits, fixed),
    )
    assert isinstance(certificate, Certificate)
    return fixed, certificate


def _middle_and_size(wrapped: WrappedModel, coverage: float, holdout: bool) -> list[np.ndarray]:
    """Return a network with those two outputs, which owes nothing to the rows that are scored."""
    model = wrapped.inner._model
    if not (model.prior.is_trained or holdout):
        raise ValueError(
            "With prior='random' the network learned from the bound rows, so they cannot fix its "
            "intervals. Pass fresh rows with holdout=True, or use prior='learned'. For one "
            "distance that holds for all rows, call certify or derandomize."
        )
    return model.middle_and_size(coverage)


def _least_factor(claim: SampleClaim, limits: np.ndarray, coverage: float) -> float:
    """Return the certified quantile of the errors, each in units of its interval's half-width."""
    sample, (low, high) = claim.sample, limits.T
    errors = (sample.truth - (low / 2 + high / 2)) / (high / 2 - low / 2)
    proof = HoldoutProof(replace(sample, truth=np.zeros(len(errors))), Outcomes(errors))
    return ErrorQuantile(coverage).limit(proof, claim.budget()).bound
