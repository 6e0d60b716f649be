"""What is claimed, on which rows and conditions. Every certificate is built here."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from . import rules
from .budget import HALVES, Budget
from .error_rates import Error
from .markov import RANDOM_DRAW
from .proofs import HoldoutProof, Proof
from .record import IID_ASSUMPTIONS, Record, is_randomised
from .risk import Output, Risk, Statement, TooFewRowsError, all_recordable, is_known_kind
from .rules import LOWER, UPPER, Limit
from .sample import Outcomes, Sample, some_of

_MOST_LABELS = 100
UNIT_MEANINGS = {None: "", "subject": " (each new subject counting once)"}
FOR_BASELINE = "; for the baseline, "
BASELINE = "The baseline was neither fitted, tuned nor chosen on these rows."
_OWN_RISK = (
    "The user's risk gives a row a loss that depends on that row alone. Neither that loss nor its "
    "range was taken from these rows."
)
_WEIGHTS = (
    "A row's weight follows from how it was sampled, not from the model, and no row could have one "
    "above {:g}. The rows are independent draws by that design, not fixed counts from each stratum."
)
_SUBJECT_WEIGHTS = (
    "Whole subjects were sampled, each with all of its rows or with an equal chance for each. A "
    "weight is the number of subjects that its own stands for, and none could have one above {:g}. "
    "The subjects are independent draws by that design, not fixed counts from each stratum."
)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fixed or stochastic predictor, the share of δ that it had beforehand, and its proof."""

    description: str
    proof: Proof
    share: float = 1.0
    model: Any = None  # whatever the caller needs to build it


class Target(NamedTuple):
    risk: Risk
    share: float  # of δ
    conditions: tuple[str, ...] = ()


def targets_of(risks: Sequence[Risk], sample: Sample) -> list[Target]:
    """Split δ between the risks first, as the number of one's members depends on the sample."""
    for risk in risks:
        if not (risk.takes_numbers if sample.classes is None else risk.takes_classes):
            found = "numbers" if sample.classes is None else "class labels"
            wanted = "class labels" if sample.classes is None else "numbers"
            raise ValueError(
                f"{type(risk).__name__} is a risk for {wanted}, and these are {found}."
            )
    targets = []
    for risk in risks:
        members, conditions = risk.members(sample), risk.conditions(sample)
        targets += [Target(one, 1 / len(risks) / len(members), conditions) for one in members]
    if len({target.risk.statement(sample).name for target in targets}) < len(targets):
        raise ValueError(
            "Each risk may be asked for once only. Tell similar ones apart by name=, and gaps by "
            "their columns: pass each one's groups as a column of X, or as a named Series."
        )
    return targets


def qualified(
    found: Statement, unit: str | None, max_weight: float | None, has_baseline: bool
) -> Statement:
    """Add what weights, a baseline and subjects change in a risk's statement."""
    if max_weight is not None:
        design = _WEIGHTS if unit is None else _SUBJECT_WEIGHTS
        found = replace(
            found,
            meaning=f"{found.meaning} (each {unit or 'row'} counting as its weight)",
            details={**found.details, "max_weight": max_weight},
            assumptions=(*found.assumptions, design.format(max_weight)),
        )
    if has_baseline:
        low, high = found.range
        width = rules.difference_up(high or 0, low or 0)
        found = replace(
            found,
            meaning=f"{found.meaning.removesuffix(',')}, minus the same for the baseline,",
            metric=None,
            range=(None, None) if high is None or low is None else (-width, width),
            details={**found.details, "baseline": True},
            assumptions=(*found.assumptions, BASELINE),
        )
    return replace(found, meaning=found.meaning + UNIT_MEANINGS[unit] * (max_weight is None))


@dataclass(frozen=True, eq=False, kw_only=True)
class Claim:
    """The conditions under which a bound is stated."""

    delta: float
    n_candidates: int = 1
    unit: str | None = None
    assumptions: tuple[str, ...] = ()
    violations: tuple[str, ...] = ()
    data_fingerprint: str | None = None
    settings: Mapping[str, Any] | None = None

    def record(
        self, risk: Risk, statement: Statement, limit: Limit, share: float = 1.0, **fields: Any
    ) -> Record:
        figures = limit.figures
        assumptions = [IID_ASSUMPTIONS[self.unit], *self.assumptions, *statement.assumptions]
        assumptions += [RANDOM_DRAW] if is_randomised(limit.record) else []
        return Record(
            bound=figures.bound,
            delta=self.delta * share,
            risk=statement.name,
            meaning=statement.meaning,
            empirical_risk=figures.loss,
            empirical_risk_upper=figures.loss_upper,
            kl=figures.kl,
            n_samples=figures.n,
            inequality=figures.inequality,
            beta=figures.beta,
            rigorous=not self.violations,
            violations=self.violations,
            assumptions=tuple(dict.fromkeys(assumptions)),
            ledger=limit.budget.ledger,
            data_fingerprint=self.data_fingerprint,
            unit=self.unit,
            settings=self.settings,
            definition={
                "kind": risk.kind,
                "metric": statement.metric,
                "range": statement.range,
                "is_share": risk.is_share,
                **({"n_candidates": self.n_candidates} if self.n_candidates > 1 else {}),
                **({} if is_known_kind(risk.kind) else {"own_risk": True}),
                **statement.details,
            },
            arithmetic=limit.record,
            **statement.fields,
            **fields,
        )

    def budget(self, share: float = 1.0) -> Budget:
        """Return what the proof of a risk with this share of δ may spend."""
        return Budget(self.delta * share).after_search(self.n_candidates)


@dataclass(frozen=True, eq=False, kw_only=True)
class SampleClaim(Claim):
    """All of a certificate that does not depend on the model: the rows, the risks, the baseline."""

    sample: Sample
    targets: list[Target]
    joint: bool = False
    two_sided: bool = False
    baseline: Mapping[Output, Outcomes] = field(default_factory=dict)

    @property
    def reads(self) -> set[Output]:
        return {target.risk.reads for target in self.targets}

    def limit(self, target: Target, candidate: Candidate) -> Limit:
        return self._limit(target, candidate, UPPER)

    def _budget(self, target: Target, candidate: Candidate) -> Budget:
        budget = self.budget(target.share)
        return budget.keep(candidate.share, "the other networks that were weighed")

    def _limit(self, target: Target, candidate: Candidate, side: int) -> Limit:
        risk, proof, budget = target.risk, candidate.proof, self._budget(target, candidate)
        if self.two_sided:
            budget, _ = budget.split(HALVES)  # one like it goes to the other side
        if not self.baseline:
            return risk.limit(proof, budget, side)
        other = HoldoutProof(self.sample, self.baseline[risk.reads])
        if side == UPPER:
            return risk.difference(proof, other, budget)
        return risk.difference(other, proof, budget).then(rules.negated)

    def _both_sides(
        self, target: Target, candidate: Candidate, upper: Limit
    ) -> tuple[Limit, dict[str, Any]]:
        """Return the upper limit with the ledger of both, and the fields of the lower one."""
        lower = self._limit(target, candidate, LOWER)
        sides = [("upper limit, ", upper.budget), ("lower limit, ", lower.budget)]
        upper = replace(upper, budget=self._budget(target, candidate).join(sides))
        return upper, {"lower_bound": lower.bound, "lower_arithmetic": lower.record}

    def bound(self, target: Target, candidate: Candidate) -> float:
        try:
            return self.limit(target, candidate).bound
        except TooFewRowsError:
            return math.inf

    def worst_first(self, candidate: Candidate) -> list[float]:
        return sorted((self.bound(target, candidate) for target in self.targets), reverse=True)

    def best(self, candidates: Iterable[Candidate]) -> Candidate:
        """Return the one whose worst bound is lowest. Each has its share, so any is sound."""
        return min(candidates, key=self.worst_first)

    def records(
        self,
        candidates: Mapping[Output, Candidate],
        *,
        limits: Sequence[Limit] | None = None,
        prior: Candidate | None = None,
        **fingerprints: str | None,
    ) -> list[Record]:
        """Certify each risk for the candidate that gives what it reads.

        `limits` are for bounds that a choice has proved already. `prior` is for comparison, and
        outside the ledger.
        """
        if limits and self.two_sided:
            raise ValueError("A bound that was chosen to meet a target cannot be two-sided.")
        records = []
        for i, target in enumerate(self.targets):
            risk, candidate = target.risk, candidates[target.risk.reads]
            if not is_known_kind(risk.kind):
                _check_own_risk(risk, candidate.proof)
            is_plain = risk.reads is Output.PREDICTIONS and not self.baseline
            other = self.bound(target, prior) if prior and is_plain else math.inf
            is_error = is_plain and risk == Error() and self.sample.weights is None
            limit = limits[i] if limits else self.limit(target, candidate)
            limit, lower = (
                self._both_sides(target, candidate, limit) if self.two_sided else (limit, {})
            )
            records.append(
                self.record(
                    risk,
                    self._statement(target),
                    limit,
                    target.share,
                    observed=self._observed(risk, candidate.proof),
                    predictor=candidate.description,
                    majority_error=self.sample.majority_error if is_error else None,
                    prior_holdout_bound=other if other < math.inf else None,
                    **lower,
                    **fingerprints,
                )
            )
        return records

    def _statement(self, target: Target) -> Statement:
        sample, risk = self.sample, target.risk
        found = risk.statement(sample)
        own = () if is_known_kind(risk.kind) else (_OWN_RISK,)
        details = {**found.details, **self._labels(risk, found)}
        if found.metric and details.get("classes") and sample.has_unlisted_truth:
            details["omits_classes"] = True  # as a mean over the classes is over the listed ones
        found = replace(
            found,
            details=details,
            assumptions=(*target.conditions, *found.assumptions, *own),
        )
        return qualified(found, self.unit, sample.max_weight, bool(self.baseline))

    def _labels(self, risk: Risk, found: Statement) -> dict[str, Any]:
        """Return the labels for the record, by which a monitor notices others."""
        sample = self.sample
        labels = (sample.classes or []) if sample.found_classes else sample.listed
        # Free answers are rows' targets, and each class's own copy would grow quadratically.
        are_answers = sample.found_classes and (risk.takes_numbers or len(labels) > _MOST_LABELS)
        are_copies = "label" in found.fields and len(labels) > _MOST_LABELS
        if (are_answers or are_copies) and is_known_kind(risk.kind):  # a user's needs their order
            return {}
        plain = all_recordable(labels)
        return {"labels": plain, "found_labels": sample.found_classes} if plain else {}

    def _observed(self, risk: Risk, proof: Proof) -> str:
        if not self.baseline:
            return risk.observed(proof)
        other = HoldoutProof(self.sample, self.baseline[risk.reads])
        return risk.observed(proof) + FOR_BASELINE + risk.observed(other)


def _check_own_risk(risk: Risk, proof: Proof) -> None:
    """Refuse a user's risk that contradicts itself, or that changes with the rows it is given."""
    name, n, classes = risk.kind, len(proof.sample.truth), proof.sample.classes or []
    if len(classes) > proof.sample.n_listed or (proof.sample.found_classes and classes != [0, 1]):
        raise ValueError(
            f"{name} is given each label as its position among the classes, so these rows must not "
            f"decide those positions: {some_of(classes)}. List all the classes in their order, as "
            "labels= in certify_predictions, or as the model's classes_."
        )
    if not risk.is_one_mean:
        return

    def losses(rows: np.ndarray) -> tuple[tuple[float, float], np.ndarray]:
        sample, found = proof.sample.take(rows), np.full(len(rows), np.nan)
        mean = risk.mean(sample)
        found[mean.rows] = HoldoutProof(sample, proof.outcomes.take(rows)).row_losses(mean)
        return (mean.low, mean.high), found

    (ends, whole), stated = losses(np.arange(n)), tuple(risk.statement(proof.sample).range)
    if ends != stated or not 0 < ends[1] - ends[0] < math.inf:
        raise ValueError(
            f"{name}'s Statement has the range {stated}, and its Mean {ends}. Give both the same, "
            "from a lower to a higher finite number."
        )
    if risk.is_share and ends != (0, 1):
        raise ValueError(f"{name} has the range {ends}, so it is no share. Set is_share = False.")
    for half in filter(len, (np.arange(0, n, 2), np.arange(1, n, 2))):
        try:
            own_ends, own = losses(half)
        except (IndexError, ValueError) as error:
            raise ValueError(
                f"{name} fails on a part of the rows. It may use nothing but what it is given."
            ) from error
        if own_ends != ends or not np.allclose(own, whole[half], atol=1e-6, equal_nan=True):
            raise ValueError(
                f"{name}'s range, or its loss for a row, depends on the other rows. A range that "
                "is read from the sample proves nothing: fix it beforehand, and clip the loss."
            )
