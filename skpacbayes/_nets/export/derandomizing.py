"""Pick one fixed network, pay for the picking, and certify it through its own `predict`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from ..._certify.holdout import certify_holdout
from ..._certify.outputs import predicted
from ..._certify.request import Request, issue
from ..._certify.workflow import certify_training_rows, ranking_candidate
from ..._certify.wrapped_model import WrappedModel
from ..._checks.reuse import record_whole_set
from ..._data.containers import on_copy, take_rows
from ..._data.fingerprints import digest, predictions_fingerprint
from ..._proof.risk import Output
from ..._show.certificate import Certificate, JointCertificate
from ...risks import RiskLike
from ..fitted.bound_rows import NetworkRows, table_of
from ..fitted.predictor import CALIBRATION_ROWS, fit_temperature
from ..mlp.model import FittedMLP

Certified = tuple[Any, Certificate | JointCertificate]


def derandomize(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    delta: float = 0.05,
    *,
    risk: RiskLike = None,
    holdout: bool = False,
    n_candidates: int = 1,
    subjects: ArrayLike | None = None,
    baseline: Any = None,
    sample_weight: ArrayLike | None = None,
    max_weight: float | None = None,
    two_sided: bool = False,
) -> tuple[Any, Any]:
    """Return one fixed network, as a plain scikit-learn model, and a certificate for it.

    The network is the best of several draws from the posterior and, unless the prior is random,
    the prior's own network; δ pays for that choice. With several risks, "best" has the lowest worst
    bound. With ``holdout=True`` it is the posterior's mean, and for an AUC the prior's own network.
    The parameters are those of `certify`.

    Returns
    -------
    model : MLPClassifier, MLPRegressor or Pipeline
        Takes the same X as ``estimator``, and needs neither torch nor this package. For a
        `PACBayesTorchClassifier`, it is a copy of the torch module that it predicts with.
    certificate : Certificate or JointCertificate
        Measured through ``model.predict``.
    """
    request = Request(
        delta, risk, holdout, n_candidates, subjects, baseline, sample_weight, max_weight, two_sided
    )
    wrapped = WrappedModel.of(estimator)
    request.check_names(has_classes=is_classifier(wrapped.inner))
    return wrapped.inner._derandomize(wrapped, X, y, request)


def fix_mlp(wrapped: WrappedModel, X: Any, y: Any, request: Request) -> Certified:
    model: FittedMLP = wrapped.inner._model
    if request.holdout:
        # A fresh sample can certify any network, so take the posterior's mean and weigh no other.
        means = model.predictor.posterior.means
        fixed = model.export(wrapped, means, model.temperature, table_of(wrapped, X))
        return fixed, certify_holdout(fixed, X, y, request, source=wrapped.estimator)

    scored, device = wrapped.bound_rows(X, y, request), wrapped.inner.device
    claim, sample, candidates = scored.claim, scored.claim.sample, {}
    if Output.RANKING in claim.reads:  # only this network's scores have a proof
        scoring = scored.scoring_model()
        fixed, chosen = scoring.model, model.prior_network(scored.rows, sample, device)
        candidates[Output.RANKING] = ranking_candidate(scoring, X, scored)
    else:
        chosen = claim.best(model.export_candidates(scored.rows, sample, device))
        fixed = model.export(
            wrapped, chosen.model, _temperature(model, scored, chosen.model), scored.table
        )
    record_whole_set(fixed, X, str(claim.data_fingerprint))
    said = on_copy(fixed.predict, X)
    candidates[Output.PREDICTIONS] = replace(
        chosen,
        description=f"one fixed network, {chosen.description}, as the returned "
        f"{type(fixed).__name__} predicts",
        proof=replace(chosen.proof, outcomes=predicted(take_rows(said, scored.positions), sample)),
    )
    return fixed, issue(
        claim,
        candidates,
        prior=scored.comparison(),
        model_fingerprint=digest(fixed),
        predictions_fingerprint=predictions_fingerprint(X, said, fixed),
    )


def _temperature(model: FittedMLP, scored: NetworkRows, weights: Any) -> float:
    if scored.claim.sample.classes is None:
        return 1.0
    labels = scored.claim.sample.truth
    some = slice(None, None, 1 + len(labels) // CALIBRATION_ROWS)
    logits = model.predictor.fixed_logits(weights, scored.rows[some])
    return fit_temperature(logits, labels[some])


def copy_module(wrapped: WrappedModel, X: Any, y: Any, request: Request) -> Certified:
    """The network is fixed already, so this is `certify`'s own claim, about a copy of it."""
    if request.reads != {Output.PREDICTIONS}:
        raise ValueError(
            "The module that derandomize returns has other scores than those that can be "
            "certified. For a risk of scores, call certify."
        )
    fixed = wrapped.inner._model.kept_network(wrapped)
    if request.holdout:
        result = certify_holdout(wrapped.estimator, X, y, request)
    else:
        result = certify_training_rows(wrapped, X, y, request)
    members = [result] if isinstance(result, Certificate) else list(result.values())
    if not request.holdout:
        record_whole_set(fixed, X, str(members[0].data_fingerprint))
    fingerprint = digest(fixed)
    members = [
        replace(member, model_fingerprint=fingerprint, predictions_fingerprint=None)
        for member in members
    ]
    is_joint = isinstance(result, JointCertificate)
    return fixed, JointCertificate(members, result.delta) if is_joint else members[0]
