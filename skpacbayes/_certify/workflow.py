"""Certify an estimator together with the Pipelines and searches around it."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from .._data.containers import on_copy, take_rows
from .._data.fingerprints import data_fingerprint, digest
from .._data.labels import read_labels
from .._data.sklearn_private import count_rows
from .._proof.claims import Candidate
from .._proof.proofs import HoldoutProof
from .._proof.risk import Output
from .._proof.sample import Outcomes
from .._show.certificate import Certificate, JointCertificate
from ..risks import RiskLike
from .holdout import certify_holdout, is_regression
from .matching import matches_model
from .operating_points import ModelTradeOff, read_target
from .request import Request, issue
from .threshold_models import Rule
from .wrapped_model import BoundRows, ScoringModel, WrappedModel


def certify(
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
) -> Any:
    """Bound a fitted model's risk on new data, paying for the way that it was built.

    Parameters
    ----------
    estimator : fitted estimator
        An estimator of this package, alone or inside any nesting of Pipelines and grid, randomised
        or halving searches. With ``holdout=True``, any model that has ``predict``.
    X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        The rows that were passed to ``fit``, in any order; other rows raise a ValueError.
    delta : float, default=0.05
        The chance that the bound may be wrong.
    risk : str, risk object or list, optional
        An object from `skpacbayes.risks`; "error", "class_error" or "prediction_error"; one of
        scikit-learn's names "accuracy", "balanced_accuracy", "f1", "f1_macro", "roc_auc", "recall"
        and "precision", or "specificity", which bound one minus that metric; "brier"; or a list of
        those. "f1", "recall", "precision" and "specificity" are for the label 1 among two classes.
        The default is "error" for a classifier, and ``ErrorQuantile(0.9)`` for a regressor.
    holdout : bool, default=False
        Declare that X and y are a fresh sample instead, and score ``predict`` on it.
    n_candidates : int, default=1
        Declare a search of your own: the number of models, fixed beforehand, of which you picked
        this one. It multiplies the count of any search inside ``estimator``.
    subjects : array-like of shape (n_samples,), optional
        Who each row belongs to, if a person or device has several. The bound is then about a
        random row of a new subject. Subjects that were passed to ``fit`` are remembered.
    baseline : fitted estimator, optional
        A model that takes the same X, and owes nothing to these rows. The bound is then on this
        model's risk minus the baseline's.
    sample_weight : array-like of shape (n_samples,), optional
        How many of the population each row stands for. It needs ``max_weight``.
    max_weight : float, optional
        The highest weight that the sampling design could give any row, be it in this sample or not.
    two_sided : bool, default=False
        Also limit the risk from below, as ``lower_bound``, and so its metric from above, as
        ``at_most``. Each side has half of ``delta``.

    Returns
    -------
    Certificate, or JointCertificate for several risks

    Warns
    -----
    NotRigorousWarning
        If the workflow breaks a condition of the proof. The result has ``rigorous=False``.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from skpacbayes import PACBayesMLPClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = make_pipeline(StandardScaler(), PACBayesMLPClassifier(random_state=0)).fit(X, y)
    >>> certify(model, X, y).rigorous
    True
    """
    request = Request(
        delta, risk, holdout, n_candidates, subjects, baseline, sample_weight, max_weight, two_sided
    )
    request.check_names(has_classes=not is_regression(estimator))
    if holdout:
        return certify_holdout(estimator, X, y, request)
    return certify_training_rows(WrappedModel.of(estimator), X, y, request)


def certify_training_rows(
    wrapped: WrappedModel, X: Any, y: Any, request: Request
) -> Certificate | JointCertificate:
    scored, candidates = wrapped.bound_rows(X, y, request), {}
    if Output.RANKING in scored.claim.reads:
        candidates[Output.RANKING] = ranking_candidate(scored.scoring_model(), X, scored)
    if Output.PREDICTIONS in scored.claim.reads:
        candidates[Output.PREDICTIONS] = scored.predictions()
    fingerprint = digest(wrapped.estimator)
    return issue(scored.claim, candidates, prior=scored.comparison(), model_fingerprint=fingerprint)


def ranking_candidate(scoring: ScoringModel, X: Any, scored: BoundRows) -> Candidate:
    scores = on_copy(Rule(scoring.model).outputs, take_rows(X, scored.positions))
    proof = HoldoutProof(scored.claim.sample, Outcomes(scores))
    return Candidate(f"the scores of {scoring.description}", proof)


def operating_point(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    delta: float = 0.05,
    *,
    recall: float | None = None,
    precision: float | None = None,
    error: float | None = None,
    pos_label: Any = None,
    abstain: Any = None,
    holdout: bool = False,
    subjects: ArrayLike | None = None,
    n_candidates: int = 1,
) -> tuple[Any, JointCertificate]:
    """Return a fixed model that provably meets one target, and a bound on what that costs.

    The chance that a model is returned and breaks either bound is at most ``delta``. Decide on the
    target beforehand: trying several on the same rows is a search, to declare as ``n_candidates``.

    Parameters
    ----------
    estimator : fitted estimator
        As in `certify`. The scores are those of the prior's own network, so an MLP's prior must not
        be random. With ``holdout=True``, any classifier that has ``predict_proba`` or
        ``decision_function``; for a `PACBayesMLPClassifier`, the posterior's mean network.
    X, y, delta, holdout, subjects, n_candidates
        As in `certify`.
    recall, precision : float, optional
        The least recall, or precision, of the class ``pos_label``.
    error : float, optional
        The highest error among the rows that are answered. Give exactly one of the three targets.
    pos_label : optional
        It is required unless the labels are 0 and 1, -1 and 1, or booleans. With more than two
        classes, a row that does not reach the threshold gets the best of the others.
    abstain : str or number, optional
        The label of rows that are not answered. ``error`` requires it.

    Returns
    -------
    model : FixedThresholdClassifier or Pipeline
        Stock scikit-learn around a copy of the scoring model. It takes the same X as ``estimator``.
    certificate : JointCertificate
        The target first, then its cost. For a recall, ``class_error[pos_label]`` and the other
        class's error, or ``false_alarm[pos_label]`` with several others. For a precision,
        ``prediction_error[pos_label]`` and ``class_error[pos_label]``. For an error,
        ``answered_error`` and ``abstention``.

    Raises
    ------
    ValueError
        If these rows cannot certify the target. The message says what they can.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skpacbayes import PACBayesMLPClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> clf = PACBayesMLPClassifier(16, random_state=0).fit(X, y)
    >>> model, certificate = operating_point(clf, X, y, recall=0.9, pos_label=0)
    >>> 1 - certificate["class_error[0]"].bound >= 0.9
    True
    """
    request = Request(delta, holdout=holdout, n_candidates=n_candidates, subjects=subjects)
    kind, target = read_target({"recall": recall, "precision": precision, "error": error})
    trade_off = ModelTradeOff.of(estimator, X, y, request, kind, pos_label, abstain, target)
    return trade_off.operating_point(target)


def matches(
    certificate: Certificate | JointCertificate,
    model: Any = None,
    X: Any = None,
    y: ArrayLike | None = None,
) -> bool:
    """Tell whether a certificate was issued for this model, this data set, or both.

    It compares fingerprints, which catches mix-ups. Given the rows, a model of another library is
    known by its predictions on them. To catch a certificate that was edited, call its ``verify``.

    Parameters
    ----------
    certificate : Certificate or JointCertificate
    model : fitted estimator or ONNX model, optional
        An ONNX model may be given as a session, a path or bytes too.
    X, y : optional
        The rows that were passed to `certify`, in any order or container.

    Returns
    -------
    bool
    """
    if (X is None) != (y is None) or (model is None and X is None):
        raise ValueError("Pass a model, or both X and y, or all three.")
    if model is not None and not matches_model(certificate, model, X):
        return False
    if X is None:
        return True
    fingerprint = data_fingerprint(X, read_labels(y, count_rows(X)))
    members = certificate.values() if isinstance(certificate, JointCertificate) else [certificate]
    return all(member.data_fingerprint == fingerprint for member in members)
