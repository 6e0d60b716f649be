"""Certify any system from plain arrays of its outputs."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from .._data.containers import as_array, column_names, grades, is_bfloat16
from .._data.fingerprints import data_fingerprint
from .._data.labels import read_labels, read_numbers
from .._data.sklearn_private import count_rows
from .._proof.claims import Candidate, SampleClaim
from .._proof.mean_score import MeanScore
from .._proof.proofs import HoldoutProof
from .._proof.risk import Output
from .._proof.sample import Outcomes, Sample, some_of
from .._proof.thresholds import Scale, Scores, TradeOff
from .._show.certificate import JointCertificate
from ..risks import ByGroup, RiskLike
from .holdout import FRESH, ROW_WISE
from .operating_points import positive_label, read_target
from .outputs import (
    are_scores,
    column_order,
    found_sample,
    predicted,
    read_ranking,
    read_scores,
    read_truth,
)
from .request import Request, issue, joined, state_claim
from .risk_names import ungrouped

_SYSTEM = "whatever system gave these outputs, exactly as it was then"


class Named(NamedTuple):
    """An argument that holds a system's outputs."""

    name: str
    values: Any


def certify_predictions(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    delta: float = 0.05,
    *,
    y_score: ArrayLike | None = None,
    risk: RiskLike = None,
    labels: ArrayLike | None = None,
    baseline: ArrayLike | None = None,
    baseline_score: ArrayLike | None = None,
    subjects: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    max_weight: float | None = None,
    two_sided: bool = False,
    n_candidates: int = 1,
) -> Any:
    """Bound the risk of any system on new data, from its outputs on a fresh sample.

    It gives the same bounds as `certify` with ``holdout=True``. It sees neither the model nor X, so
    it cannot notice rows that the model was trained on, or rows that repeat.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
    y_pred : array-like of shape (n_samples,), optional
        The predictions. The risk says whether they are labels or numbers.
    delta : float, default=0.05
        The chance that the bound may be wrong.
    y_score : array-like of shape (n_samples,) or (n_samples, n_classes), optional
        A column for each class, named after it or else in the order of ``labels``. Or the scores of
        the risk's ``pos_label`` alone, which may be an ordered categorical. ``pos_label`` is then
        required, unless the labels are 0 and 1, -1 and 1, or booleans.
    risk : str, risk object or list, default="error"
        As in `certify`. Groups are given as a value for each row.
    labels : array-like of shape (n_classes,), optional
        All the classes, listed without looking at these rows. By default they are those in
        ``y_true``, in sorted order.
    baseline : array-like of shape (n_samples,), optional
        Another system's predictions. The bound is then on this system's risk minus the baseline's,
        so a bound below 0 proves it better. If all the risks read scores, it may hold those.
    baseline_score : array-like of shape (n_samples,) or (n_samples, n_classes), optional
        That system's scores, for the risks that read ``y_score``.
    subjects, sample_weight, max_weight, two_sided, n_candidates
        As in `certify`.

    Returns
    -------
    Certificate, or JointCertificate for several risks

    Examples
    --------
    >>> y_true, y_pred = [0, 1] * 500, [0, 1] * 450 + [1, 1] * 50
    >>> round(certify_predictions(y_true, y_pred).bound, 3)
    0.063
    >>> round(certify_predictions(y_true, y_pred, risk="f1").at_least, 3)
    0.94
    """
    request = Request(
        delta, risk, True, n_candidates, subjects, baseline, sample_weight, max_weight, two_sided
    )
    request.check_names(has_classes=None)
    own, other = _by_output(request, y_pred, y_score, baseline, baseline_score)
    truth, has_numbers = read_truth(y_true, _count(y_true, "y_true"), "y_true", request)
    if has_numbers and (labels is None or request.needs_numbers):
        sample = Sample(truth)
    else:
        said = dict(one[Output.PREDICTIONS] for one in (own, other) if Output.PREDICTIONS in one)
        sample = found_sample(truth, said, "y_true", not request.takes_numbers, labels)
    model = {key: _outcomes(key, one, sample, request) for key, one in own.items()}
    rival = {key: _outcomes(key, one, sample, request) for key, one in other.items()}
    for key in other.keys() - {Output.PREDICTIONS}:
        _check_baseline(key, other[key].name, rival[key].predicted, model[key].predicted, sample)
        if rival[key].predicted.ndim == model[key].predicted.ndim == 2:
            _check_orders(own[key], other[key], sample)
    outputs = dict(own.values())
    fingerprint = _fingerprint(truth, *outputs.values())
    of_data = _fingerprint(truth, y_pred) if len(outputs) > 1 else fingerprint
    claim = _claim(sample, request, {"y_true": y_true, **outputs, **dict(other.values())}, of_data)
    return issue(
        replace(claim, baseline=rival),
        {key: Candidate(_SYSTEM, HoldoutProof(claim.sample, model[key])) for key in own},
        predictions_fingerprint=fingerprint,
    )


def certify_mean(
    values: ArrayLike,
    delta: float = 0.05,
    *,
    low: float = 0,
    high: float = 1,
    groups: ArrayLike | None = None,
    categories: Sequence[Hashable] | None = None,
    baseline: ArrayLike | None = None,
    subjects: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    max_weight: float | None = None,
    two_sided: bool = False,
    n_candidates: int = 1,
) -> Any:
    """Bound the mean of a score on new items, from its values on a fresh sample.

    Higher is better. ``at_least`` is the floor under the mean, and ``bound`` limits the amount by
    which it falls short of ``high``.

    Parameters
    ----------
    values : array-like of shape (n_samples,)
        Each item's score, such as a grade by a rubric, or whether it passed.
    delta : float, default=0.05
        The chance that the bound may be wrong.
    low, high : float, default=0 and 1
        The lowest and the highest score that any item could get. Do not read them from the sample.
    groups : array-like of shape (n_samples,), optional
        Each item's group. The result then has a certificate for each, named ``shortfall[group]``.
    categories : sequence, optional
        All the groups that can occur, as in `skpacbayes.risks.ByGroup`.
    baseline : array-like of shape (n_samples,), optional
        Another system's scores for the same items. ``at_least`` is then the floor under the gain,
        so one above 0 proves this system better.
    subjects : array-like of shape (n_samples,), optional
        Which items belong together, such as several answers to one question. Each subject counts
        once.
    sample_weight, max_weight, two_sided, n_candidates
        As in `certify`.

    Returns
    -------
    Certificate, or JointCertificate with ``groups``

    Examples
    --------
    >>> round(certify_mean([True] * 950 + [False] * 50).at_least, 3)
    0.937
    >>> round(certify_mean([2, 3, 4, 5] * 250, low=1, high=5).at_least, 2)
    3.44
    """
    score = MeanScore(low, high)
    if groups is None and categories is not None:
        raise ValueError("categories lists the groups, so pass each item's group as groups=.")
    risk = score if groups is None else ByGroup(score, groups, "shortfall", categories)
    request = Request(
        delta, risk, True, n_candidates, subjects, baseline, sample_weight, max_weight, two_sided
    )
    scores = read_numbers(values, _count(values, "values"), "values")
    sample = Sample(np.zeros(len(scores)))
    claim = _claim(
        sample,
        request,
        {"values": values, "baseline": baseline},
        _fingerprint(sample.truth, scores),
    )
    if baseline is not None:
        claim = replace(claim, baseline={score.reads: predicted(baseline, sample, "baseline")})
    candidate = Candidate(_SYSTEM, HoldoutProof(claim.sample, Outcomes(scores)))
    return issue(claim, {score.reads: candidate}, predictions_fingerprint=claim.data_fingerprint)


def certify_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    delta: float = 0.05,
    *,
    recall: float | None = None,
    precision: float | None = None,
    pos_label: Any = None,
    labels: ArrayLike | None = None,
    subjects: ArrayLike | None = None,
    n_candidates: int = 1,
) -> tuple[Any, JointCertificate]:
    """Return a threshold that provably meets a recall or a precision, and a bound on its cost.

    This is `operating_point` for an array of scores on a fresh sample. They may have any scale.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
    y_score : array-like of shape (n_samples,)
        Higher for rows that are more likely of the class ``pos_label``. An ordered categorical
        ranks by its order, and the threshold is then one of its values.
    delta, recall, precision, subjects, n_candidates
        As in `operating_point`. Give exactly one of the two targets.
    pos_label : optional
        It is required unless the labels are 0 and 1, -1 and 1, or booleans.
    labels : array-like of shape (n_classes,), optional
        As in `certify_predictions`.

    Returns
    -------
    threshold : float
        Accept a row if its score is at least this. Keep every digit: it may lie just over a score
        that many rows share.
    certificate : JointCertificate
        The target first, then its cost, named as in `operating_point`.

    Examples
    --------
    >>> y_true, y_score = [0] * 500 + [1] * 500, range(300, 1300)
    >>> threshold, certificate = certify_threshold(y_true, y_score, recall=0.9)
    >>> threshold, certificate["class_error[1]"].at_least >= 0.9
    (838.0, True)
    """
    request = Request(delta, holdout=True, n_candidates=n_candidates, subjects=subjects)
    kind, target = read_target({"recall": recall, "precision": precision})
    if is_bfloat16(y_score):
        raise ValueError(
            "bfloat16 would round the threshold when scores are compared with it. Call .float() "
            "on the scores, both here and wherever the threshold is used."
        )
    truth = read_labels(y_true, _count(y_true, "y_true"), "y_true")
    sample = found_sample(truth, {}, "y_true", labels=labels)
    values = read_ranking(y_score, len(truth), "y_score")
    if values.ndim > 1:
        raise ValueError("y_score takes the positive class's scores alone, as in scores[:, 1].")
    label = positive_label(pos_label, sample.listed)
    _check_column_name(Named("y_score", y_score), label, sample)
    position = sample.position(label)
    # With several other classes, no risk here asks which of them a rejected row is given.
    accepted, rejected = (np.full(len(values), one) for one in (position, int(position == 0)))
    claim = _claim(
        sample, request, {"y_true": y_true, "y_score": y_score}, _fingerprint(truth, y_score)
    )
    trade_off = TradeOff.of(kind, label, Scores(values, accepted, rejected), Scale(), claim)
    threshold, limits = trade_off.choose(target)
    proof = trade_off.proof(threshold)
    scale = ""
    if order := grades(y_score):
        threshold = order[math.ceil(max(0, threshold))]
        scale = f", in the order {some_of(order)}"
    text = f"the rule that says {label!r} where the score is at least {threshold!r}{scale}"
    certificate = issue(
        trade_off.claim,
        {Output.PREDICTIONS: Candidate(text, proof)},
        limits=limits,
        predictions_fingerprint=claim.data_fingerprint,
    )
    return threshold, cast("JointCertificate", certificate)


def _count(values: Any, name: str) -> int:
    if isinstance(values, Mapping) or not hasattr(values, "__len__"):
        raise ValueError(f"{name} needs one value for each row, not a {type(values).__name__}.")
    if not (n_rows := count_rows(values)):
        raise ValueError(f"{name} has no rows.")
    return n_rows


def _by_output(
    request: Request, y_pred: Any, y_score: Any, baseline: Any, baseline_score: Any
) -> tuple[dict[Output, Named], dict[Output, Named]]:
    """Return what the risks read of the model, and of the baseline if there is one."""

    def chosen(labels: Named, scores: Named) -> dict[Output, Named]:
        read = [key for key in Output if key in request.reads]
        found = {key: labels if key is Output.PREDICTIONS else scores for key in read}
        if absent := [name for name, values in found.values() if values is None]:
            raise ValueError(
                f"This risk needs {absent[0]}. An AUC, a Brier score, TopK and Loss(scores=True) "
                "read y_score and baseline_score, and all other risks y_pred and baseline."
            )
        return found

    own = chosen(Named("y_pred", y_pred), Named("y_score", y_score))
    if baseline is None and baseline_score is None:
        return own, {}
    labels, scores = Named("baseline", baseline), Named("baseline_score", baseline_score)
    holds_scores = baseline_score is None and Output.PREDICTIONS not in request.reads
    return own, chosen(labels, labels if holds_scores else scores)


def _outcomes(output: Output, given: Named, sample: Sample, request: Request) -> Outcomes:
    name, values = given
    if output is Output.PREDICTIONS:
        return predicted(values, sample, name)
    read = read_ranking if output is Output.RANKING else read_scores
    scores = read(values, len(sample.truth), name)
    if order := _order(given, sample):
        scores = scores[:, order]
    # A user's loss knows what its scores mean.
    plain = map(ungrouped, request.risks)
    risks = [one for one in plain if one.reads is output and not one.takes_numbers]
    if scores.ndim == 1:
        pos_labels = [one.pos_label for one in risks if hasattr(one, "pos_label")]
        _check_one_column(given, pos_labels, sample)
    elif risks and scores.shape[1] != sample.n_listed:
        raise ValueError(
            f"{name} has {scores.shape[1]:,} columns, for the {sample.n_listed:,} labels "
            f"{some_of(sample.listed)}. If the rows lack a class, list all of them as labels=."
        )
    return Outcomes(scores)


def _order(given: Named, sample: Sample) -> list[int] | None:
    if not column_names(given.values):
        return None
    return column_order(given.values, sample.listed or np.unique(sample.truth).tolist(), given.name)


def _check_one_column(given: Named, pos_labels: list[Any], sample: Sample) -> None:
    """Make sure that the risks agree on the class that one column of scores speaks for."""
    if None in pos_labels and sample.listed not in ([0, 1], [-1, 1]):
        raise ValueError(
            f"{given.name} is one column, so say for which of {some_of(sample.listed)} it is "
            "high, as in risks.RocAuc(pos_label=...). Or pass a column for each class."
        )
    meant = {1 if label is None else label for label in pos_labels}
    if len(meant) > 1:
        raise ValueError(f"{given.name} is one column, and each pos_label needs its own.")
    for label in meant:
        _check_column_name(given, label, sample)


def _check_column_name(given: Named, label: Any, sample: Sample) -> None:
    (title,) = column_names(given.values) or [getattr(given.values, "name", None)]
    # A number may be no more than the column's position.
    if isinstance(title, str) and title != label and title in sample.listed:
        raise ValueError(
            f"{given.name} is named after the class {title!r}, but pos_label is {label!r}. Pass "
            f"the scores for {label!r}, or change pos_label."
        )


def _check_baseline(
    output: Output, name: str, theirs: np.ndarray, own: np.ndarray, sample: Sample
) -> None:
    if name == "baseline" and _may_be_labels(theirs, sample):
        raise ValueError(
            "baseline seems to hold predicted labels, and this risk needs its scores. Pass those "
            "as baseline_score."
        )
    if output is Output.PROBABILITIES and theirs.shape != own.shape:
        raise ValueError(f"{name} needs the same columns as y_score, not {theirs.shape}.")


def _may_be_labels(values: np.ndarray, sample: Sample) -> bool:
    """Tell whether all the values are labels, or most are and the rest may be odd answers."""
    share = np.isin(values, sample.listed or sample.truth).mean()
    return bool(share == 1 or (share > 0.5 and not are_scores(values)))


def _check_orders(first: Named, second: Named, sample: Sample) -> None:
    """Columns without names may be laid out as the other system's are, or as the labels are."""
    for named, bare in ((first, second), (second, first)):
        order = _order(named, sample)
        if order and order != sorted(order) and _order(bare, sample) is None:
            raise ValueError(
                f"{named.name}'s columns are not in the labels' order, and {bare.name}'s have no "
                "names, so their order is in doubt. Name them after the labels too."
            )


def _fingerprint(truth: np.ndarray, *outputs: Any) -> str:
    """Digest each row's outputs with its truth, whatever their order or container."""
    columns = [as_array(one).reshape(len(truth), -1) for one in outputs]
    return data_fingerprint(dict(enumerate(columns)) if len(columns) > 1 else columns[0], truth)


def _claim(
    sample: Sample, request: Request, given: dict[str, Any], fingerprint: str
) -> SampleClaim:
    return state_claim(
        joined(sample, request, None, given),
        request,
        assumptions=(FRESH, ROW_WISE),
        data_fingerprint=fingerprint,
    )
