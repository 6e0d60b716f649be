"""Certify any system from plain arrays of its outputs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from .._data.fingerprints import data_fingerprint
from .._data.labels import read_labels, read_numbers
from .._data.sklearn_private import count_rows
from .._proof.claims import Candidate, SampleClaim
from .._proof.proofs import HoldoutProof
from .._proof.risk import Output
from .._proof.sample import Outcomes, Sample
from .._proof.thresholds import Scale, Scores, TradeOff
from .._show.certificate import JointCertificate
from ..risks import RiskLike
from .holdout import FRESH, ROW_WISE
from .operating_points import positive_label, read_target
from .outputs import found_sample, predicted, read_scores
from .request import Request, issue, joined, state_claim

_KNOWN_LABELS = "The set of labels was known beforehand."


def certify_predictions(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    delta: float = 0.05,
    *,
    y_score: ArrayLike | None = None,
    risk: RiskLike = None,
    baseline: ArrayLike | None = None,
    subjects: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    max_weight: float | None = None,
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
        For ``RocAuc``, the positive class's scores, or a column for each label. Columns are in the
        labels' sorted order, unless they are named after them.
        ``Loss(scores=True)`` gets them as they are.
    risk : str, risk object or list, default="error"
        As in `certify`. Groups are given as a value for each row.
    baseline : array-like of shape (n_samples,), optional
        Another system's predictions or, if the risk reads scores, its scores. The bound is then on
        this system's risk minus the baseline's, so a bound below 0 proves it better.
    subjects, sample_weight, max_weight, n_candidates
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
        delta, risk, True, n_candidates, subjects, baseline, sample_weight, max_weight
    )
    labels = _outputs(request, True, "y_pred", y_pred)
    scores = _outputs(request, False, "y_score", y_score)
    if labels and scores and baseline is not None:
        raise ValueError(
            "baseline holds either predictions or scores, and these risks need both. Make two "
            "calls, each with half of delta."
        )
    truth = _read_truth(y_true, read_numbers if request.needs_numbers else read_labels)
    if request.needs_numbers or _is_loss_on_numbers(request, truth, labels):
        sample = Sample(read_numbers(truth, len(truth), "y_true"))
    else:
        sample = found_sample(truth, labels, "y_true", are_mistakes=not request.takes_numbers)

    def outcomes(output: Output, name: str, values: Any) -> Outcomes:
        if output is Output.PREDICTIONS:
            return predicted(values, sample, name)
        found = read_scores(values, len(truth), name)
        if name == "baseline" and np.isin(found, sample.listed).all():
            raise ValueError("baseline holds predicted labels, and this risk needs its scores.")
        if output is Output.RANKING:
            return Outcomes(_by_class(found, getattr(values, "columns", ()), sample, name))
        if name == "baseline" and found.shape != said[output].predicted.shape:
            raise ValueError(f"baseline needs the same columns as y_score, not {found.shape}.")
        return Outcomes(found)

    own = {
        key: ("y_pred", y_pred) if key is Output.PREDICTIONS else ("y_score", y_score)
        for key in request.reads
    }
    said = {key: outcomes(key, *named) for key, named in own.items()}
    claim = _claim(sample, request, truth, {"y_true": y_true, **labels, **scores})
    if baseline is not None:
        claim = replace(claim, baseline={key: outcomes(key, "baseline", baseline) for key in own})
    text = "whatever system gave these outputs, exactly as it was then"
    return issue(
        claim, {key: Candidate(text, HoldoutProof(claim.sample, said[key])) for key in own}
    )


def certify_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    delta: float = 0.05,
    *,
    recall: float | None = None,
    precision: float | None = None,
    pos_label: Any = None,
    subjects: ArrayLike | None = None,
    n_candidates: int = 1,
) -> tuple[float, JointCertificate]:
    """Return a threshold that provably meets a recall or a precision, and a bound on its cost.

    This is `operating_point` for an array of scores on a fresh sample. They may have any scale.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
    y_score : array-like of shape (n_samples,)
        Higher for rows that are more likely of the class ``pos_label``.
    delta, recall, precision, subjects, n_candidates
        As in `operating_point`. Give exactly one of the two targets.
    pos_label : optional
        With two classes, the default is the greater label.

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
    truth = _read_truth(y_true, read_labels)
    sample, values = found_sample(truth, {}, "y_true"), read_scores(y_score, len(truth), "y_score")
    if values.ndim > 1:
        raise ValueError("y_score takes the positive class's scores alone, as in scores[:, 1].")
    label = positive_label(pos_label, sample.listed)
    position = sample.position(label)
    # With several other classes, no risk here asks which of them a rejected row is given.
    accepted, rejected = (np.full(len(values), one) for one in (position, int(position == 0)))
    claim = _claim(sample, request, truth, {"y_true": y_true, "y_score": y_score})
    trade_off = TradeOff.of(kind, label, Scores(values, accepted, rejected), Scale(), claim)
    threshold, limits = trade_off.choose(target)
    text = f"the rule that says {label!r} where the score is at least {threshold!r}"
    candidates = {Output.PREDICTIONS: Candidate(text, trade_off.proof(threshold))}
    return threshold, cast("JointCertificate", issue(trade_off.claim, candidates, limits=limits))


def _outputs(request: Request, are_labels: bool, name: str, values: Any) -> dict[str, Any]:
    """Return the model's and the baseline's outputs of one kind by name, if a risk reads them."""
    if not any((output is Output.PREDICTIONS) == are_labels for output in request.reads):
        return {}
    if values is None:
        raise ValueError(
            f"This risk needs {name}. 'roc_auc' and Loss(scores=True) read y_score, and all other "
            "risks read y_pred."
        )
    return {name: values} | ({} if request.baseline is None else {"baseline": request.baseline})


def _by_class(scores: np.ndarray, columns: Any, sample: Sample, name: str) -> np.ndarray:
    """Return one column of scores, or the classes' columns in their order, by name if they can."""
    if scores.shape[1:] not in ((), (sample.n_listed,)):
        raise ValueError(f"{name} needs one column, or one for each of {sample.listed}.")
    names, labels = list(map(str, columns)), list(map(str, sample.listed))
    is_named = scores.ndim == 2 and set(names) == set(labels)
    return scores[:, list(map(names.index, labels))] if is_named else scores


def _read_truth(y_true: Any, read: Any) -> np.ndarray:
    if not (n := count_rows(y_true)):
        raise ValueError("y_true has no rows.")
    return np.asarray(read(y_true, n, "y_true"))


def _is_loss_on_numbers(request: Request, truth: np.ndarray, outputs: dict[str, Any]) -> bool:
    """A user's loss takes labels or numbers, so it is given floats if any came."""
    if not request.takes_numbers:
        return False
    arrays = [truth, *(read_labels(given, len(truth), name) for name, given in outputs.items())]
    return any(array.dtype.kind == "f" for array in arrays)


def _claim(
    sample: Sample, request: Request, truth: np.ndarray, given: dict[str, Any]
) -> SampleClaim:
    sample = joined(sample, request, None, given)
    outputs = np.asarray(given["y_pred" if "y_pred" in given else "y_score"])
    is_list_assumed = sample.classes is not None and sample.subjects is not None
    return state_claim(
        sample,
        request,
        assumptions=(FRESH, ROW_WISE, *([_KNOWN_LABELS] if is_list_assumed else [])),
        data_fingerprint=data_fingerprint(outputs.reshape(len(truth), -1), truth),
    )
