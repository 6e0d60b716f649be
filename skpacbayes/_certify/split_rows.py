"""Find the kept split within the training set, and count its held-out rows afresh."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer

from .._checks import reuse
from .._checks.diagnostics import Finding, conditions, dependence_findings, find_copied_rows
from .._checks.freshness import plain_rows
from .._checks.steps import StepAudit, acts_row_by_row
from .._data.estimators import parts
from .._data.fingerprints import data_fingerprint, digest, predictions_fingerprint, same_predictions
from .._data.labels import coarse_labels
from .._data.sklearn_private import count_rows
from .._proof import rules, splits
from .._proof.budget import Budget
from .._proof.claims import Candidate, SampleClaim, Target
from .._proof.proofs import Proof
from .._proof.record import Record
from .._proof.risk import Output, Risk, TooFewRowsError
from .._proof.rules import Limit
from .._proof.sample import Mean, Sample
from .holdout import ROW_WISE, ask
from .request import Request, joined, state_claim
from .split_search import Units, bet_for, read_sample
from .wrapped_model import (
    NOTHING_OUTSIDE,
    BoundRows,
    NotTrainingSetError,
    ScoringModel,
    WrappedModel,
)

ONLY_ITS_RISK = (
    "The rows that a PACBayesCV held out were drawn to be easy for the risk that it was built "
    "with, so they certify that risk from above and nothing else: no other risk, threshold, "
    "baseline, weights or two_sided. Fit again with another risk=, or pass a fresh sample to "
    "skpacbayes.certify or operating_point with holdout=True."
)
_ANOTHER_MODEL = (
    "best_estimator_ is not as fit left it. To fit or change it afterwards voids the bound: fit "
    "the search again, and use its model as it is."
)
_OTHER_ROWS = (
    "These are not the rows, labels and subjects that fit saw. Rows must not be rounded if their "
    "order has changed, or if their labels are sorted or nearly all alike. Rows in another order "
    "need their subjects= again. If fit had no subjects, fit again with them. For rows that fit "
    "never saw, call skpacbayes.certify(model, X, y, holdout=True)."
)
_KNOWN_BEFOREHAND = (
    "The estimator, its grid, the risk, and the columns and their types were fixed without these "
    "rows. Whatever is frozen within the estimator was fitted without them."
)


class KeptSplit(NamedTuple):
    """All that a fitted search knows of its rows. Its fields are stored."""

    risk: Risk
    model: str  # its digest
    fingerprints: tuple[str, str | None]  # see `Units.fingerprints`
    held_out: np.ndarray  # for each unit
    held_out_rows: np.ndarray  # in the order of `fit`
    owners: np.ndarray | None  # likewise: which rows belong to one subject
    log_ratio: float
    uniform: float
    cross_validated: float
    observed: str


@dataclass(frozen=True, eq=False)
class SplitProof(Proof):
    """The sample has all rows, and the outcomes count on those that were held out."""

    kept: KeptSplit
    held_out: np.ndarray
    is_holdout = True  # each split's model is fixed, so a search for its quantile costs no union

    def upper(self, mean: Mean, budget: Budget) -> Limit:
        lost, counted = (
            self.weighted_terms(values * self.held_out[mean.rows], mean)
            for values in (self.row_losses(mean), self.row_counts(mean))
        )
        return Limit.spending(
            rules.split_posterior,
            budget,
            levels=splits.levels_of(lost, counted),
            n=len(lost),
            bet=bet_for(self.kept.risk, self.sample, ~self.held_out),
            log_ratio=self.kept.log_ratio,
            uniform=self.kept.uniform,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class SplitClaim(SampleClaim):
    """Shows the cross-validation as what was observed, since the held-out rows are no estimate."""

    kept: KeptSplit
    predictions: str  # their fingerprint

    def limit(self, target: Target, candidate: Candidate) -> Limit:
        try:
            found = super().limit(target, candidate)
        except TooFewRowsError:
            raise TooFewRowsError(
                f"No distance can be certified from {self.sample.n:,} {self.unit or 'row'}s, of "
                f"which {self.kept.held_out.sum():,} were held out. Fit on more, or name a lower "
                "share in risk=ErrorQuantile(share)."
            ) from None
        return found.then(rules.cross_validated, loss=self.kept.cross_validated)

    def records(self, *args: Any, **kwargs: Any) -> list[Record]:
        found = super().records(*args, **kwargs, predictions_fingerprint=self.predictions)
        return [replace(record, observed=self.kept.observed) for record in found]


@dataclass(frozen=True, eq=False)
class SplitRows(BoundRows):
    candidate: Candidate

    def predictions(self) -> Candidate:
        return self.candidate

    def scoring_model(self) -> ScoringModel:
        raise ValueError(ONLY_ITS_RISK)

    @classmethod
    def find(cls, wrapped: WrappedModel, X: Any, y: Any, request: Request) -> Self:
        """Recognise the training set, or raise."""
        kept, model = wrapped.inner._kept, wrapped.inner.best_estimator_
        others = request.baseline, request.sample_weight, request.max_weight
        asks_for_more = request.two_sided or any(one is not None for one in others)
        if asks_for_more or request.risks not in ([], [kept.risk]):
            raise ValueError(ONLY_ITS_RISK)
        if (n_rows := count_rows(X)) != len(kept.held_out_rows):
            raise NotTrainingSetError(_OTHER_ROWS)
        values, sample = read_sample(y, n_rows, kept.risk.takes_classes)
        sample = joined(sample, request, X, {"y": y})
        sample = replace(sample, subjects=kept.owners) if sample.subjects is None else sample
        rows, answer = wrapped.transform(X), ask(wrapped.estimator, X, Output.PREDICTIONS)
        audit = StepAudit.of(list(wrapped.steps), scalers_cancel=False)
        faults = [*_step_faults(wrapped, audit, X, rows), *answer.violations]
        faults += [] if digest(model) == kept.model else [_ANOTHER_MODEL]
        units = Units.of(rows, values, sample.subjects)
        found = units.fingerprints(values, answer.values)
        by_hash, by_place = (
            own is not None and other is not None and same_predictions(own, other)
            for own, other in zip(kept.fingerprints, found, strict=True)
        )
        if not (by_hash or by_place or faults):  # a fault may change every prediction
            raise NotTrainingSetError(_OTHER_ROWS)
        held_out = kept.held_out[units.of_rows] if by_hash else kept.held_out_rows
        doubts, violations = conditions(_findings(wrapped, X, rows, values, sample, request))
        claim = state_claim(
            sample,
            request if request.risks else replace(request, risk=kept.risk),
            wrapped.n_searched,
            assumptions=(*doubts, _KNOWN_BEFOREHAND, *audit.assumptions, ROW_WISE, NOTHING_OUTSIDE),
            violations=(*faults, *violations, *wrapped.violations),
            data_fingerprint=data_fingerprint(X, values),
            settings=wrapped.inner._settings,
        )
        said = predictions_fingerprint(X, answer.values, wrapped.estimator)
        outcomes = answer.outcomes(Output.PREDICTIONS, sample)
        description = (
            f"the kept {type(model).__name__}, exactly as fitted on "
            f"{(~held_out).sum():,} of the {n_rows:,} rows"
        )
        return cls(
            np.arange(n_rows),
            SplitClaim(**vars(claim), kept=kept, predictions=said),
            Candidate(description, SplitProof(sample, outcomes, kept, held_out)),
        )


def _step_faults(wrapped: WrappedModel, audit: StepAudit, X: Any, rows: Any) -> Iterator[str]:
    advice = "Move it inside, as in PACBayesCV(make_pipeline(step, model))."
    # Even of stateless steps, a ColumnTransformer learns whether to make the output sparse.
    for title in audit.fitted_steps or ["ColumnTransformer"] * audit.needs_replay:
        yield f"The {title} was fitted on the held-out rows too. {advice}"
    if audit.runs_user_code and not acts_row_by_row(wrapped.transform, X, count_rows(X), rows):
        yield f"A step gives a row an output that depends on chance or on other rows. {advice}"


def _findings(
    wrapped: WrappedModel, X: Any, rows: Any, y: np.ndarray, sample: Sample, request: Request
) -> Iterator[Finding]:
    """`rows` is X behind the Pipeline's steps."""
    yield from (Finding(text, True) for text in vars(wrapped.inner)[reuse.FAULTS])
    model, labels = wrapped.inner.best_estimator_, coarse_labels(sample.truth)
    found = list(dependence_findings(wrapped.estimator, plain_rows(rows), labels, sample.subjects))
    yield from found
    # A column that the model's steps drop may be all that tells copies apart. Steps that make
    # rows coarse raise doubts of honest ones, so only a violation counts there.
    last = rows if any(one.is_violation for one in found) else reuse.last_input(model, rows)
    if last is not rows and (behind := plain_rows(last)) is not None:
        copies = find_copied_rows(behind, labels, sample.subjects)
        yield from (one for one in copies if one.is_violation)
    inside = parts([wrapped.steps, model])
    supplied = [part for part in inside if isinstance(part, FrozenEstimator | FunctionTransformer)]
    yield from reuse.find_reused_rows(supplied, (X, rows), y, sample.truth)
    ids = None if request.subjects is None else sample.subjects
    yield from reuse.find_reused_subjects(supplied, ids, "a frozen part of the model")
