"""What is claimed, on which rows and conditions. Every certificate is built here."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from . import rules
from .budget import HALVES, Budget
from .error_rates import Error
from .proofs import HoldoutProof, PairedProof, Proof
from .record import IID_ASSUMPTIONS, Record
from .risk import Output, Risk, Statement, TooFewRowsError, all_recordable
from .rules import LOWER, Limit
from .sample import Outcomes, Sample

UNIT_MEANINGS = {None: "", "subject": " (each new subject counting once)"}
_BASELINE = "The baseline was neither fitted, tuned nor chosen on these rows."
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


def targets_of(risks: Sequence[Risk], sample: Sample) -> list[Target]:
    """Split δ between the risks first, as the number of one's members depends on the sample."""
    for risk in risks:
        if not (risk.takes_numbers if sample.classes is None else risk.takes_classes):
            found = "numbers" if sample.classes is None else "class labels"
            wanted = "class labels" if sample.classes is None else "numbers"
            raise ValueError(
                f"{type(risk).__name__} is a risk for {wanted}, and these are {found}."
            )
    targets = [
        Target(member, 1 / len(risks) / len(members))
        for members in (risk.members(sample) for risk in risks)
        for member in members
    ]
    if len({target.risk.statement(sample).name for target in targets}) < len(targets):
        raise ValueError(
            "Each risk may be asked for once only. Tell similar ones apart by name=, and gaps by "
            "the names of their columns."
        )
    return targets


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
        figures, is_weighted = limit.figures, "max_weight" in statement.details
        return Record(
            bound=figures.bound,
            delta=self.delta * share,
            risk=statement.name,
            meaning=statement.meaning + ("" if is_weighted else UNIT_MEANINGS[self.unit]),
            empirical_risk=figures.loss,
            empirical_risk_upper=figures.loss_upper,
            kl=figures.kl,
            n_samples=figures.n,
            inequality=figures.inequality,
            beta=figures.beta,
            rigorous=not self.violations,
            violations=self.violations,
            assumptions=(IID_ASSUMPTIONS[self.unit], *self.assumptions, *statement.assumptions),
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
    baseline: Mapping[Output, Outcomes] = field(default_factory=dict)

    @property
    def reads(self) -> set[Output]:
        return {target.risk.reads for target in self.targets}

    def limit(self, target: Target, candidate: Candidate) -> Limit:
        risk, proof = target.risk, candidate.proof
        budget = self.budget(target.share)
        budget = budget.keep(candidate.share, "the other networks that were weighed")
        if not self.baseline:
            return risk.limit(proof, budget)
        other = self.baseline[risk.reads]
        if risk.is_linear and proof.is_holdout:
            return risk.limit(PairedProof(self.sample, proof.outcomes, other), budget)
        for_model, for_baseline = budget.split(HALVES)
        lower = risk.limit(HoldoutProof(self.sample, other), for_baseline, LOWER)
        parts = [("the model, ", risk.limit(proof, for_model)), ("the baseline, ", lower)]
        return Limit.joining(rules.difference, budget, parts)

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
        records = []
        for i, target in enumerate(self.targets):
            risk, candidate = target.risk, candidates[target.risk.reads]
            is_plain = risk.reads is Output.PREDICTIONS and not self.baseline
            other = self.bound(target, prior) if prior and is_plain else math.inf
            is_error = is_plain and risk == Error() and self.sample.weights is None
            records.append(
                self.record(
                    risk,
                    self._statement(risk),
                    limits[i] if limits else self.limit(target, candidate),
                    target.share,
                    observed=self._observed(risk, candidate.proof),
                    predictor=candidate.description,
                    majority_error=self.sample.majority_error if is_error else None,
                    prior_holdout_bound=other if other < math.inf else None,
                    **fingerprints,
                )
            )
        return records

    def _statement(self, risk: Risk) -> Statement:
        sample, found = self.sample, risk.statement(self.sample)
        details = dict(found.details)
        if labels := all_recordable(
            (sample.classes or []) if sample.found_classes else sample.listed
        ):
            details |= {"labels": labels, "found_labels": sample.found_classes}
        if sample.max_weight is not None:
            details["max_weight"] = sample.max_weight
            design = _WEIGHTS if sample.subjects is None else _SUBJECT_WEIGHTS
            found = replace(
                found,
                meaning=f"{found.meaning} (each {sample.unit or 'row'} counting as its weight)",
                assumptions=(*found.assumptions, design.format(sample.max_weight)),
            )
        if self.baseline:
            details["baseline"], (low, high) = True, found.range
            width = rules.difference_up(high or 0, low or 0)
            found = replace(
                found,
                meaning=f"{found.meaning.removesuffix(',')}, minus the same for the baseline,",
                metric=None,
                range=(None, None) if high is None or low is None else (-width, width),
                assumptions=(*found.assumptions, _BASELINE),
            )
        return replace(found, details=details)

    def _observed(self, risk: Risk, proof: Proof) -> str:
        if not self.baseline:
            return risk.observed(proof)
        other = HoldoutProof(self.sample, self.baseline[risk.reads])
        return f"{risk.observed(proof)}; for the baseline, {risk.observed(other)}"
