"""Certify any fitted model on a fresh sample."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from .._checks.freshness import check_fresh
from .._checks.steps import acts_row_by_row, acts_row_by_row_in_equal_batches
from .._data.containers import on_copy
from .._data.estimators import nesting, parts
from .._data.fingerprints import data_fingerprint, digest, predictions_fingerprint
from .._data.labels import classes_of, read_labels, read_numbers
from .._data.sklearn_private import count_rows
from .._data.subjects import read_subjects
from .._proof.claims import Candidate, SampleClaim
from .._proof.proofs import HoldoutProof
from .._proof.risk import Output
from .._proof.sample import Outcomes, Sample
from .._show.certificate import Certificate, JointCertificate
from .outputs import found_sample, model_sample, predicted, read_scores, read_truth
from .request import Request, issue, joined, state_claim
from .threshold_models import Rule
from .wrapped_model import Certifiable, scoring_model

FRESH = (
    "These rows are a fresh sample: they played no part in fitting, tuning or choosing the model, "
    "beyond any search that this certificate pays for."
)
ROW_WISE = "The model's prediction for a row does not depend on the other rows passed with it."
MIXES_ROWS = (
    "The model's prediction for a row depends on chance or on the other rows passed with it, so it "
    "may do otherwise in use. Make every step learn its statistics in fit. If it draws afresh for "
    "each row on purpose, pass its outputs to certify_predictions."
)


class Answer(NamedTuple):
    """What a fixed model gave for some rows."""

    values: Any
    description: str
    violations: tuple[str, ...]

    def outcomes(self, output: Output, sample: Sample) -> Outcomes:
        if output is Output.PREDICTIONS:
            return predicted(self.values, sample)
        return Outcomes(read_scores(self.values, len(sample.truth), "The model's output"))


def check_model(estimator: Any) -> None:
    *_, innermost = nesting(estimator)
    if isinstance(estimator, type) or not hasattr(estimator, "predict"):
        raise TypeError(
            f"Only a fitted classifier or regressor can be certified, and this "
            f"{type(innermost).__name__} has no predict method. For an array of predictions, call "
            "certify_predictions."
        )
    if _is(is_regressor, innermost) or (
        _is(is_classifier, innermost) and not hasattr(estimator, "classes_")
    ):
        check_is_fitted(innermost)


def is_regression(estimator: Any) -> bool:
    *_, innermost = nesting(estimator)
    # CatBoost's regressor has an empty list of classes and, in older releases, no tags.
    is_told = _is(is_regressor, innermost) or hasattr(estimator, "classes_")
    return is_told and classes_of(estimator) is None


def _is(test: Any, estimator: Any) -> bool:
    try:
        return bool(test(estimator))
    except AttributeError:  # it has no scikit-learn tags
        return False


def ask(estimator: Any, X: Any, output: Output) -> Answer:
    """Return a model's predictions or scores, and probe that each depends on its own row alone."""
    name, n = type(estimator).__name__, count_rows(X)
    if output is not Output.PREDICTIONS and classes_of(estimator) is None:
        raise TypeError(
            f"This {name} has no classes_, so its scores cannot be read. Pass them to "
            "certify_predictions as y_score."
        )
    if output is Output.RANKING:
        scoring = scoring_model(estimator, X)
        method, description = Rule(scoring.model).outputs, f"the scores of {scoring.description}"
    else:
        called = "predict" if output is Output.PREDICTIONS else "predict_proba"
        if not hasattr(estimator, called):
            raise TypeError(f"A loss on scores needs predict_proba, which this {name} lacks.")
        method = getattr(estimator, called)
        description = f"the {called} method of this {name}, exactly as fitted"
    values = on_copy(method, X)
    # Our estimators draw by the row's hash, which turns a step's rounding into another draw.
    is_row_wise = acts_row_by_row(method, X, n, values) or (
        any(isinstance(part, Certifiable) for part in parts(estimator))
        and acts_row_by_row_in_equal_batches(method, X, n)
    )
    return Answer(values, description, () if is_row_wise else (MIXES_ROWS,))


def ask_baseline(baseline: Any, X: Any, outputs: Iterable[Output]) -> dict[Output, Answer]:
    if baseline is None:
        return {}
    check_model(baseline)
    return {output: ask(baseline, X, output) for output in outputs}


def with_baseline(
    claim: SampleClaim, baseline: Any, answers: dict[Output, Answer], *rows: Any
) -> SampleClaim:
    """Add a baseline's answers for the claim's rows, which are X, y and the hashes of their IDs."""
    try:
        found = check_fresh(baseline, *rows)
    except ValueError as error:
        raise ValueError(f"The baseline must owe nothing to these rows. {error}") from error
    classes = np.asarray(getattr(baseline, "classes_", ())).tolist()
    if set(answers) != {Output.PREDICTIONS} and classes != claim.sample.listed:
        raise ValueError(
            f"The baseline's scores are for the classes {classes}, and the model's for "
            f"{claim.sample.listed}."
        )
    broken = (*found.violations, *_violations(answers.values()))
    return replace(
        claim,
        baseline={key: answer.outcomes(key, claim.sample) for key, answer in answers.items()},
        violations=(*claim.violations, *(f"As for the baseline: {text}" for text in broken)),
    )


def _violations(answers: Iterable[Answer]) -> Iterator[str]:
    return iter(dict.fromkeys(text for answer in answers for text in answer.violations))


def holdout_claim(
    estimator: Any, X: Any, y: Any, request: Request, source: Any = None
) -> tuple[SampleClaim, dict[Output, Answer]]:
    """Return the claim on a fresh sample, and the model's answers for it.

    `source` is the fitted estimator that this one was exported from, if any.
    """
    check_model(estimator)
    *_, innermost = nesting(estimator)
    classes = classes_of(estimator)
    if classes is not None:
        truth, has_numbers = read_labels(y, count_rows(X)), False
    elif is_regression(estimator):
        truth, has_numbers = read_numbers(y, count_rows(X)), True
    else:
        truth, has_numbers = read_truth(y, count_rows(X), "y", request)
    subjects = read_subjects(request.subjects, X, len(truth))
    found = check_fresh(estimator if source is None else source, X, truth, subjects)
    answers = {output: ask(estimator, X, output) for output in request.reads}
    others = ask_baseline(request.baseline, X, request.reads)
    if has_numbers:
        sample = Sample(truth)
    elif classes is not None:
        sample = model_sample(truth, classes)
    else:
        named = {"predict's output": answers, "The baseline's output": others}
        said = {
            k: v[Output.PREDICTIONS].values for k, v in named.items() if Output.PREDICTIONS in v
        }
        sample = found_sample(truth, said, "y", are_mistakes=not request.takes_numbers)
    claim = state_claim(
        joined(sample, request, X, {"y": y}),
        request,
        assumptions=(*found.doubts, FRESH, ROW_WISE),
        violations=(*found.violations, *_violations(answers.values())),
        data_fingerprint=data_fingerprint(X, truth),
        settings=innermost._settings if isinstance(innermost, Certifiable) else None,
    )
    if others:
        claim = with_baseline(claim, request.baseline, others, X, truth, subjects)
    return claim, answers


def certify_holdout(
    estimator: Any, X: Any, y: Any, request: Request, source: Any = None
) -> Certificate | JointCertificate:
    """Score the model's own outputs, so that nothing about its making matters."""
    claim, answers = holdout_claim(estimator, X, y, request, source)
    candidates = {
        output: Candidate(
            answer.description, HoldoutProof(claim.sample, answer.outcomes(output, claim.sample))
        )
        for output, answer in answers.items()
    }
    said = answers.get(Output.PREDICTIONS)
    labels = on_copy(estimator.predict, X) if said is None else said.values
    return issue(
        claim,
        candidates,
        model_fingerprint=digest(estimator),
        predictions_fingerprint=predictions_fingerprint(X, labels, estimator),
    )
