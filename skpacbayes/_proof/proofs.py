"""Limits on a mean, and the proof for a fixed model that owes nothing to the rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from .. import _gaffke
from . import paired_ratios, rules
from .budget import Budget
from .rules import UPPER, Limit
from .sample import Mean, Outcomes, Sample, total


@dataclass(frozen=True, eq=False)
class Proof(ABC):
    """A model's outcomes on a sample, and an inequality that holds for them."""

    sample: Sample
    outcomes: Outcomes
    is_holdout: ClassVar[bool] = False

    @abstractmethod
    def upper(self, mean: Mean, budget: Budget) -> Limit:
        """Bound the mean from above, as a share of its range."""

    def lower(self, mean: Mean, budget: Budget) -> Limit:
        return self.upper(mean.complement(), budget).then(rules.complement)

    def limit(self, mean: Mean, budget: Budget, side: int = UPPER) -> Limit:
        """Bound the mean from either side, in its own units."""
        found = self.upper(mean, budget) if side == UPPER else self.lower(mean, budget)
        low, high = self._range(mean)
        return found if (low, high) == (0, 1) else found.then(rules.rescaled, low=low, high=high)

    def _range(self, mean: Mean) -> tuple[float, float]:
        return mean.low, mean.high

    def row_losses(self, mean: Mean) -> np.ndarray:
        """Return the loss of each of the mean's rows, which is 0 where a row does not count."""
        if mean.loss is np.not_equal and mean.among is None:
            return self._mistakes[mean.rows]
        return self.outcomes.average(mean.counted_loss, self.sample.truth, mean.rows)

    @cached_property
    def _mistakes(self) -> np.ndarray:
        """Thousands of classes or groups may share these."""
        return self.outcomes.average(np.not_equal, self.sample.truth, slice(None))

    def row_counts(self, mean: Mean) -> np.ndarray:
        if mean.among is None:
            return np.ones(len(self.sample.truth[mean.rows]), dtype=bool)
        return self.outcomes.average(mean.among, self.sample.truth, mean.rows)

    def weighted_terms(self, values: np.ndarray, mean: Mean) -> np.ndarray:
        weights = self.sample.weights
        return self.sample.terms(
            values if weights is None else values * weights[mean.rows], mean.rows
        )

    @property
    def is_binomial(self) -> bool:
        """Whether the mistakes in each class or group are independent coin flips."""
        return self.is_holdout and self.sample.subjects is None and self.sample.weights is None

    def tallies(self, means: Sequence[Mean]) -> tuple[list[int], list[int]]:
        """Return how many rows each of these binomial means has lost, and how many it has."""
        losses = [self.row_losses(mean) for mean in means]
        return [int(np.count_nonzero(one)) for one in losses], list(map(len, losses))

    def is_ratio(self, mean: Mean) -> bool:
        return mean.among is not None or self.sample.weights is not None

    def measure(self, mean: Mean) -> float:
        """Return the mean's value on this sample, as a share of its range."""
        counted = total(self.weighted_terms(self.row_counts(mean), mean))
        return total(self.weighted_terms(self.row_losses(mean), mean)) / counted if counted else 1.0


class HoldoutProof(Proof):
    """Gaffke's limit, which on terms of 0 and 1 is Clopper and Pearson's."""

    is_holdout = True

    def upper(self, mean: Mean, budget: Budget) -> Limit:
        terms = self.terms(mean)
        if "levels" in terms:
            return Limit.spending(rules.gaffke, budget, **terms)
        if not terms["n"]:
            return Limit.spending(rules.trivial, budget)
        return Limit.spending(rules.clopper_pearson, budget, **terms)

    def terms(self, mean: Mean) -> dict[str, Any]:
        """Return what the inequality needs of the independent terms."""
        lost, weights = self.weighted_terms(self.row_losses(mean), mean), None
        if self.is_ratio(mean):
            counted = self.weighted_terms(self.row_counts(mean), mean)
            # A term of no weight leaves the limit as it is.
            lost, counted = lost[counted > 0], counted[counted > 0]
            weights = None if (counted == 1).all() else counted
        if weights is None and ((lost == 0) | (lost == 1)).all():
            return {"errors": int(np.count_nonzero(lost)), "n": len(lost)}
        losses = lost.astype(float) if weights is None else np.minimum(1.0, lost / weights)
        loss = total(lost) / (len(lost) if weights is None else total(weights))
        return {"levels": _gaffke.levels(losses, weights), "loss": min(1.0, loss)}


@dataclass(frozen=True, eq=False)
class PairedProof(HoldoutProof):
    """For a mean minus a baseline's. A row's difference of losses is one bounded term.

    The rows that count must be the same for both.
    """

    baseline: Outcomes
    is_binomial = False

    def row_losses(self, mean: Mean) -> np.ndarray:
        other = self.baseline.average(mean.counted_loss, self.sample.truth, mean.rows)
        return (super().row_losses(mean).astype(float) - other + self.row_counts(mean)) / 2

    def _range(self, mean: Mean) -> tuple[float, float]:
        return mean.low - mean.high, mean.high - mean.low


def ratio_difference(own: Proof, other: Proof, label: Any, metric: str, budget: Budget) -> Limit:
    """Bound one binomial proof's loss of "f1" or of "precision" for a label, minus another's."""
    labels = own.sample.truth, own.outcomes.predicted, other.outcomes.predicted
    counts = paired_ratios.count_kinds(*(one == own.sample.position(label) for one in labels))
    return Limit.spending(rules.paired_rows, budget, counts=counts, metric=metric)
