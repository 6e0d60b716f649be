"""Find the bound rows within the training set, and the conditions under which they certify."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from ..._certify.holdout import ask_baseline, with_baseline
from ..._certify.request import Request, joined, state_claim
from ..._certify.wrapped_model import NOTHING_OUTSIDE, BoundRows, ScoringModel, WrappedModel
from ..._checks.diagnostics import Finding, conditions, dependence_findings
from ..._checks.reuse import FAULTS, find_reused_rows, find_reused_subjects
from ..._checks.steps import StepAudit, acts_row_by_row
from ..._data.containers import on_copy, take_rows
from ..._data.fingerprints import data_fingerprint, row_hashes
from ..._data.labels import coarse_labels, encode_labels, read_labels, read_numbers
from ..._data.rows import Matrix, chunks, combine, stored_width
from ..._data.table import Table
from ..._proof.budget import MOST_SHAPES
from ..._proof.claims import Candidate
from ..._proof.risk import Output
from ..._proof.sample import Sample
from .identity import RowPrints
from .model import FittedModel, Runtime
from .reading import read_table

_KNOWN_LABELS = "The columns, their types and the set of labels were known beforehand."
_ROUNDING = 1e-3  # encoded rows have a spread of about 1


@dataclass(frozen=True, eq=False)
class NetworkRows(BoundRows):
    """The rows that a network's certificate may use, in an order that follows from them."""

    wrapped: WrappedModel
    model: FittedModel
    rows: Matrix  # encoded
    table: Table  # all rows, as the estimator receives them

    def predictions(self) -> Candidate:
        found = self.model.candidate(self.rows, self.claim.sample, self.runtime)
        if not found.proof.is_holdout:
            self.model.warn_of_shared_draws(self.rows, self.claim.sample)
        return found

    def scoring_model(self) -> ScoringModel:
        # The model's temperature was fitted on these rows, so the scores must not pass through it.
        fixed = self.model.export(self.wrapped, self.model.prior_weights(), 1.0, self.table)
        return ScoringModel(fixed, "the prior's own network")

    def comparison(self) -> Candidate | None:
        if self.claim.violations:
            return None
        return self.model.comparison(self.rows, self.claim.sample, self.runtime)

    @property
    def runtime(self) -> Runtime:
        return Runtime.of(self.wrapped.inner, self.claim.delta)

    @classmethod
    def find(cls, wrapped: WrappedModel, X: Any, y: Any, request: Request) -> NetworkRows:
        """Recognise the training set, or raise."""
        if Output.PROBABILITIES in request.reads:
            raise ValueError(
                "A loss on scores needs fresh rows, with holdout=True: the temperature of "
                "predict_proba was fitted on the bound rows."
            )
        model, audit, table = wrapped.inner._model, _audit_steps(wrapped), table_of(wrapped, X)
        classes, rows = model.predictor.classes, model.predictor.encoder.transform(table)
        values = (read_numbers if classes is None else read_labels)(y, table.n_rows)
        truth = values if classes is None else encode_labels(values, classes)
        given = joined(model.sample(truth), request, X, {"y": y})
        broken_steps = _step_violations(wrapped, audit, X, len(truth))
        order, is_prior, subjects, ties = model.training_set.locate(
            RowPrints.of(rows, truth, row_hashes(table.data, np.float32)),
            model.prior_indices,
            given.subjects,
            _hash_extras(given, None if request.baseline is None else X),
            model.monte_carlo_seed,
            # A fitted step need not give its training rows twice: TargetEncoder never does.
            by_labels_alone=bool(broken_steps),
        )
        ids, given = given.subjects, replace(given, subjects=subjects)
        positions = order[~is_prior]
        n_shapes = _n_shapes(model, given)
        broken_steps = broken_steps or replay_violations(wrapped, X, table, order[is_prior])
        doubts, violations = conditions(_findings(wrapped, (X, rows), values, given))
        assumptions = (*doubts, _KNOWN_LABELS, *ties, *model.assumptions, *audit.assumptions)
        claim = state_claim(
            given.take(positions),
            request,
            wrapped.n_searched * n_shapes,
            assumptions=(*assumptions, NOTHING_OUTSIDE),
            violations=(*model.violations, *broken_steps, *wrapped.violations, *violations),
            data_fingerprint=data_fingerprint(X, values),
            settings=wrapped.inner._settings,
        )
        if (baseline := request.baseline) is not None:
            X, y = take_rows(X, positions), values[positions]
            answers = ask_baseline(baseline, X, request.reads)
            ids = None if ids is None else ids[positions]
            claim = with_baseline(claim, baseline, answers, X, y, ids)
        return cls(positions, claim, wrapped, model, rows[positions], table)


def table_of(wrapped: WrappedModel, X: Any) -> Table:
    """Return X as the inner estimator reads it."""
    return read_table(wrapped.inner, wrapped.transform(X))


def _hash_extras(sample: Sample, X: Any) -> np.ndarray | None:
    """Hash what tells equal rows apart: groups, weights, subjects, and the X of a baseline."""
    extras = [grouping.codes for grouping in sample.groups.values()]
    extras += [] if sample.weights is None else [sample.weights.view(np.uint64)]
    extras += [] if X is None else [row_hashes(X)]
    extras += [] if sample.subjects is None else [sample.subjects]
    return (
        functools.reduce(combine, extras, np.zeros(len(sample.truth), np.uint64))
        if extras
        else None
    )


def _n_shapes(model: FittedModel, given: Sample) -> int:
    """Count the shapes to pay for. Subjects larger than fit's must have shaped nothing."""
    if given.n == (n_units := model.training_set.n_units):
        return model.n_shapes
    if len(model.prior_indices) or n_units > model.prior.ignores_rows_up_to:
        raise ValueError(
            "fit did not know these subjects, so its split and its prior do not respect them. Fit "
            "again with subjects= (in a Pipeline, as stepname__subjects=)."
        )
    # The list of shapes follows from the number of rows, which the subjects' sizes decide.
    return MOST_SHAPES if model.n_shapes > 1 else 1


def _audit_steps(wrapped: WrappedModel) -> StepAudit:
    encoder = wrapped.inner._model.predictor.encoder
    return StepAudit.of(
        list(wrapped.steps), scalers_cancel=encoder.undoes_scale, shifts_cancel=encoder.undoes_shift
    )


def _findings(
    wrapped: WrappedModel, forms: tuple[Any, Matrix], y: np.ndarray, given: Sample
) -> Iterator[Finding]:
    """`forms` holds X and its encoded rows."""
    faults, labels = vars(wrapped.inner).get(FAULTS, ()), coarse_labels(given.truth)
    yield from (Finding(text, is_violation=True) for text in faults)
    yield from dependence_findings(wrapped.estimator, forms[1], labels, given.subjects)
    supplied = [wrapped.steps, wrapped.inner._model.supplied(wrapped.inner)]
    yield from find_reused_rows(supplied, forms, y, given.truth)
    if wrapped.inner._model.training_set.owners is None:  # otherwise fit has looked
        yield from find_reused_subjects(supplied, given.subjects, "the starting network")


def _step_violations(wrapped: WrappedModel, audit: StepAudit, X: Any, n_rows: int) -> list[str]:
    violations = [
        f"The {title} was fitted on the rows that the bound uses. Take it out of the Pipeline "
        "and pass it as preprocessor=, which fits it on other rows."
        for title in audit.fitted_steps
    ]
    for name, step in wrapped.steps if audit.runs_user_code and not violations else ():
        output = on_copy(step.transform, X)
        if not acts_row_by_row(step.transform, X, n_rows, output):
            violations.append(
                f"The step {name!r} gives a row an output that depends on chance or on other "
                "rows. Learn its statistics in a transformer passed as preprocessor=."
            )
        X = output
    return violations


def replay_violations(wrapped: WrappedModel, X: Any, table: Table, prior: np.ndarray) -> list[str]:
    """Fit the steps again on the prior rows alone, and report if the network's input changes.

    A scaler cancels only up to rounding, which one huge value can make fatal, and a
    ColumnTransformer decides from all rows whether its output is sparse, which picks the encoder.
    `table` is X after the steps. `prior` finds the prior rows in X.
    """
    audit, encoder = _audit_steps(wrapped), wrapped.inner._model.predictor.encoder
    if audit.fitted_steps or not audit.needs_replay or not len(prior):
        return []
    for _, step in wrapped.steps:
        X = on_copy(on_copy(clone(step).fit, take_rows(X, prior), None).transform, X)
    blind = read_table(wrapped.inner, X)
    if blind.is_sparse != table.is_sparse:
        return [
            "The rows that the bound uses decided whether a ColumnTransformer's output is sparse, "
            "and so how it is encoded. Set its sparse_threshold=0."
        ]
    if not encoder.undoes_scale:
        return []
    # All that fit does afterwards, such as straightening, follows from this first encoding.
    learner: Any = type(encoder)
    if _agree(*(learner.fit(one.take(prior)).transform(one) for one in (blind, table))):
        return []
    return [
        "A scaler in the Pipeline does not cancel: through rounding, the rows that the bound uses "
        "changed what the prior saw, as one extreme value can. Take the scaler out; the "
        "estimator scales by itself."
    ]


def _agree(first: Matrix, second: Matrix) -> bool:
    parts = chunks(first.shape[0], stored_width(first))
    return first.shape == second.shape and all(
        abs(first[part] - second[part]).max() <= _ROUNDING for part in parts
    )
