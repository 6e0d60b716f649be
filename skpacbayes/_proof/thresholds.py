"""Choose a threshold that provably meets a target, and bound its cost. See docs/theory.md."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import bounds
from . import rules
from .budget import HALVES, TARGET_SHARE, THRESHOLDS_PER_SHARE, Budget
from .claims import SampleClaim, Target
from .error_rates import Abstention, AnsweredError, ClassError, FalseAlarm, PredictionError
from .losses import one_minus
from .proofs import HoldoutProof
from .risk import Risk
from .rules import Limit
from .sample import Outcomes, Sample

KINDS = ("recall", "precision", "error")
_WEIGHED = "the other thresholds that were weighed"
_CURVE_POINTS = 101
_FLOAT32 = np.finfo(np.float32)
_ASIDE = 10  # one subject in this many fixes the thresholds, if nothing else does


class Scores(NamedTuple):
    values: np.ndarray
    # What each row is given if its score reaches the threshold, and what if not.
    accepted: np.ndarray
    rejected: np.ndarray

    def outcomes(self, threshold: float) -> Outcomes:
        return Outcomes(np.where(self.values >= threshold, self.accepted, self.rejected))


class Scale:
    """What is known of the scores without any row. These are plain numbers of any size."""

    lowest = -math.inf  # a threshold that accepts every row

    def grid(self, dtype: np.dtype[Any]) -> np.ndarray | None:
        """Return thresholds that owe nothing to any row, strictest first, if there are any."""
        return None

    def just_under(self, score: float, peers: np.ndarray) -> float:
        """Return a threshold that this score reaches. It is one of the sorted `peers`."""
        return score - float(_room_for_ties(np.array(score, peers.dtype), peers))

    def just_over(self, scores: np.ndarray, peers: np.ndarray) -> np.ndarray:
        """Return a threshold that each score misses. It owes nothing to the higher `peers`."""
        return np.nextafter(scores + _room_for_ties(scores, peers), scores.dtype.type(math.inf))


def _room_for_ties(scores: np.ndarray, peers: np.ndarray) -> np.ndarray:
    """Many rows would cross a threshold together if a tied score were served in float32."""
    first, end = peers.searchsorted(scores), peers.searchsorted(scores, "right")
    half_gap = np.where(first > 0, scores / 2 - peers[first - 1] / 2, np.inf)
    # The float next to 0 would be served as 0 itself.
    room = np.maximum(2 * _FLOAT32.eps * np.abs(scores), _FLOAT32.tiny)
    is_fragile = (end - first > 1) | (scores == 0)
    return np.where(is_fragile, np.minimum(room, half_gap), 0).astype(scores.dtype)


class Choice(NamedTuple):
    threshold: float
    goal: Limit


def last_to_pass(
    thresholds: np.ndarray, shares: Sequence[float], test: Callable[[float], float]
) -> tuple[float, float] | None:
    """Test each threshold in turn at its share of δ. One that passes hands its level on."""
    chosen, level = None, 0.0
    for threshold, share in zip(thresholds.tolist(), shares, strict=True):
        level += share
        if level and test(threshold) <= level:
            chosen = threshold, level
        else:
            level = 0.0
    return chosen


def risks_of(kind: str, sample: Sample, label: Any) -> tuple[Risk, Risk]:
    """Return a target's risk and its cost. `label` is the positive class, or that for no answer."""
    if kind == "error":
        return AnsweredError(label), Abstention(label)
    if kind == "precision":
        return PredictionError(label), ClassError(label)
    others = [one for one in sample.listed if one != label]
    # Which labels the subjects show may depend on their scores, so that must not pick the cost.
    is_binary = len(others) == 1 and not (sample.found_classes and sample.subjects is not None)
    return ClassError(label), ClassError(others[0]) if is_binary else FalseAlarm(label)


@dataclass(frozen=True, eq=False)
class TradeOff:
    """Scores that owe nothing to a sample, and a claim about a target and its cost."""

    kind: str
    scores: Scores
    scale: Scale
    claim: SampleClaim
    grid: np.ndarray | None  # thresholds that owe nothing to the sample

    @classmethod
    def of(
        cls, kind: str, label: Any, scores: Scores, scale: Scale, claim: SampleClaim
    ) -> TradeOff:
        sample, grid = claim.sample, scale.grid(scores.values.dtype)
        if grid is None and sample.subjects is not None and kind != "recall":
            # Ranks need independent rows, so a few subjects are spent on fixing the thresholds.
            aside = np.isin(sample.subjects, np.unique(sample.subjects)[1::_ASIDE])
            peers = np.sort(scores.values[aside])
            grid = np.unique(scale.just_over(_evenly(peers[::-1], 4 * _CURVE_POINTS), peers))
            grid = np.append(grid[::-1], scale.lowest)
            sample, scores = sample.take(~aside), Scores(*(part[~aside] for part in scores))
        goal, cost = risks_of(kind, sample, label)
        targets = [Target(goal, TARGET_SHARE), Target(cost, 1 - TARGET_SHARE)]
        claim = replace(claim, sample=sample, targets=targets, joint=True)
        return cls(kind, scores, scale, claim, grid)

    def proof(self, threshold: float) -> HoldoutProof:
        return HoldoutProof(self.claim.sample, self.scores.outcomes(threshold))

    def _terms(self, threshold: float) -> dict[str, Any]:
        return self.proof(threshold).terms(self.claim.targets[0].risk.mean(self.claim.sample))

    @cached_property
    def _at_ranks(self) -> np.ndarray:
        """Return thresholds just over the scores at ranks that follow from their number alone."""
        peers, n = np.sort(self.scores.values), len(self.scores.values)
        ranks = np.unique((np.arange(4, 4 * math.isqrt(n) + 4) / 4) ** 2 // 1).astype(np.intp)
        thresholds = self.scale.just_over(peers[::-1][ranks[ranks < n]], peers)
        return np.append(thresholds, self.scale.lowest)

    def choose(self, target: float) -> tuple[float, list[Limit]]:
        """Return a threshold that meets the target, and limits on the target and on its cost."""
        if (choice := self._choose(target if self.kind == "error" else one_minus(target))) is None:
            raise ValueError(f"{self.kind}={target:g} cannot be certified. {self._best(target)}")
        cost, proof = self.claim.targets[1], self.proof(choice.threshold)
        budget = self.claim.budget(cost.share)
        if self.kind == "recall" and self.claim.sample.subjects is None:
            limit = _on_other_rows(cost.risk, proof, budget)
        elif self.kind == "recall" or self.grid is None:
            limit = _at_any_threshold(cost.risk, proof, budget)
        else:
            limit = cost.risk.limit(proof, budget.keep(1 / len(self.grid), _WEIGHED))
        return choice.threshold, [choice.goal, limit]

    def _choose(self, limit: float) -> Choice | None:
        budget = self.claim.budget(TARGET_SHARE)
        if self.kind != "recall":
            by = self._by_ranks if self.grid is None else self._by_ordered_tests
            return by(limit, budget)
        own = np.sort(self.scores.values[self.claim.targets[0].risk.mean(self.claim.sample).rows])
        if self.claim.sample.subjects is None:
            return self._by_order_statistic(own, limit, budget)

        # Misses only rise with the threshold, so searching for the last pass costs no union.
        def fails(score: float) -> bool:
            terms = self._terms(self.scale.just_under(score, own))
            return rules.p_value(limit, terms) > budget.left

        if not (passed := bisect.bisect(own, False, key=fails)):
            return None
        threshold = self.scale.just_under(float(own[passed - 1]), own)
        return self._passed(threshold, limit, budget.left, budget, "ordered tests")

    def _passed(
        self, threshold: float, limit: float, level: float, budget: Budget, name: str
    ) -> Choice:
        delta, budget = budget.spend(f"inequality: {name}")
        inputs = {"terms": self._terms(threshold), "limit": limit, "level": level, "delta": delta}
        return Choice(threshold, Limit.by(rules.passed_test, budget, **inputs, name=name))

    def _by_order_statistic(self, own: np.ndarray, limit: float, budget: Budget) -> Choice | None:
        (delta, budget), n = budget.spend("inequality: order statistic"), len(own)
        allowed = bisect.bisect(range(n), limit, key=lambda k: bounds.clopper_pearson(k, n, delta))
        if not allowed:
            return None
        threshold = self.scale.just_under(float(own[allowed - 1]), own)
        inputs = {**self._terms(threshold), "allowed": allowed - 1, "delta": delta}
        return Choice(threshold, Limit.by(rules.order_statistic, budget, **inputs))

    def _by_ordered_tests(self, limit: float, budget: Budget) -> Choice | None:
        grid, known = np.asarray(self.grid), {}

        def test(threshold: float) -> float:
            if (count := int((self.scores.values >= threshold).sum())) not in known:
                known[count] = rules.p_value(limit, self._terms(threshold))
            return known[count]

        starts = np.arange(len(grid))[::-1] % THRESHOLDS_PER_SHARE == 0
        shares = starts * (budget.left / starts.sum() * (1 - 1e-12))
        if (passed := last_to_pass(grid, shares.tolist(), test)) is None:
            return None
        return self._passed(passed[0], limit, passed[1], budget, "ordered tests")

    @cached_property
    def _mistakes_at_ranks(self) -> list[tuple[float, dict[str, int]]]:
        values = self.scores.values
        wrong = np.sort(values[self.scores.accepted != self.claim.sample.truth])
        thresholds = self._at_ranks.astype(values.dtype)
        errors, sizes = (len(a) - a.searchsorted(thresholds) for a in (wrong, np.sort(values)))
        counts = zip(thresholds.tolist(), errors.tolist(), sizes.tolist(), strict=True)
        return [(threshold, {"errors": lost, "n": n}) for threshold, lost, n in counts]

    def _by_ranks(self, limit: float, budget: Budget) -> Choice | None:
        """Given the score at a rank, the rows strictly above it are an independent sample."""
        budget = budget.keep(1 / len(self._at_ranks), _WEIGHED)
        for threshold, terms in reversed(self._mistakes_at_ranks):
            if rules.p_value(limit, terms) <= budget.left:
                return self._passed(threshold, limit, budget.left, budget, "tests at ranks")
        return None

    def _best(self, target: float) -> str:
        """Say which target the same method would have met."""
        lowest = 1 + bisect.bisect(
            range(1, 1000), False, key=lambda i: bool(self._choose(i / 1000))
        )
        best = (lowest if self.kind == "error" else 1000 - lowest) / 1000
        if self.kind != "recall":
            return (
                f"These rows support about {self.kind}={best:g}; more rows or a better model would "
                "give more. Trying another target on them is a search: declare, as n_candidates, "
                "how many targets you would have accepted."
            )
        needed = math.ceil(math.log(self.claim.budget(TARGET_SHARE).left) / math.log(target))
        return (
            f"It needs at least {needed:,} {self.claim.unit or 'row'}s of that class that the "
            f"scores owe nothing to. There are {self._terms(-math.inf)['n']:,}, which can certify "
            f"a recall of {best:g} at most."
        )

    def curve(self, simultaneous: bool) -> tuple[np.ndarray, np.ndarray]:
        """Bound both risks at many thresholds. Return bounds and measured values, each (n, 2)."""
        thresholds = _evenly(self._at_ranks if self.grid is None else self.grid, _CURVE_POINTS)
        budget, values = self.claim.budget(HALVES[0]), self.scores.values
        each = budget.keep(1 / len(thresholds), _WEIGHED) if simultaneous else budget

        def figures(risk: Risk, proof: HoldoutProof) -> tuple[float, float]:
            is_fixed = self.grid is not None or not risk.is_linear
            limit = risk.limit(proof, each) if is_fixed else _at_any_threshold(risk, proof, budget)
            return limit.bound, limit.figures.loss

        distinct = {int((values >= threshold).sum()): threshold for threshold in thresholds}
        proofs = (self.proof(threshold) for n, threshold in distinct.items() if n)
        found = np.array([[figures(t.risk, proof) for t in self.claim.targets] for proof in proofs])
        return found[..., 0], found[..., 1]


def _on_other_rows(cost: Risk, proof: HoldoutProof, budget: Budget) -> Limit:
    """Bound a recall's cost, whose rows played no part in choosing the threshold."""
    if isinstance(cost, FalseAlarm) and proof.sample.found_classes:
        # It was picked as the cost because these rows show several labels, which biases them.
        return Limit.spending(rules.two_more_errors, budget, **proof.terms(cost.mean(proof.sample)))
    return cost.limit(proof, budget)


def _at_any_threshold(risk: Risk, proof: HoldoutProof, budget: Budget) -> Limit:
    """Bound a risk that only rises or only falls with the threshold, wherever that was put.

    For one fixed value, no threshold is wrongly certified at it but with the chance δ, as for a
    recall. So a union over a fixed list of values covers all thresholds.
    """
    budget = budget.keep(1 / len(rules.BOUND_STEPS), _WEIGHED)
    return risk.limit(proof, budget).then(rules.next_step)


def _evenly(values: np.ndarray, most: int) -> np.ndarray:
    """Return every k-th value, the last among them, for the least k that leaves `most` at most."""
    return values[:: -max(1, math.ceil(len(values) / most))][::-1]
