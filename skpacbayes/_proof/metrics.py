"""The risks of a classifier that are functions of one or several means."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import ranking, rules, strata
from .budget import HALVES, Budget
from .error_rates import ClassError, Groups, group_assumptions, spelled
from .proofs import HoldoutProof, Proof
from .record import Record
from .risk import Output, Printed, Risk, Statement, recordable
from .rules import UPPER, Limit
from .sample import Mean, Sample, total

_RATES = {
    "error": "the share of rows that the model gets wrong",
    "selection": "the share of rows that the model labels {!r}",
    "recall": "the share of rows of class {!r} that the model finds",
    "false_alarm": "the share of rows of other classes that the model labels {!r}",
}


@dataclass(frozen=True, eq=False)
class BalancedError(Risk):
    """The mean of the classes' errors: one minus the balanced accuracy.

    It speaks of the classes that the certificate lists: the model's, or those in ``y_true``. One of
    them that has no rows may have any error. The certificate is named ``balanced_error``.

    Parameters
    ----------
    shares : dict, optional
        Each class's share of the population, which gives the error at those prevalences. They must
        sum to 1. Use this if the sample has a fixed number of rows from each class.
    """

    shares: Mapping[Hashable, float] | None = None
    kind = "balanced_error"
    quantity, compared = "error", "balanced error"

    def __post_init__(self) -> None:
        if self.shares is None:
            return
        if not hasattr(self.shares, "keys"):
            raise TypeError("BalancedError takes a dict from each class to its share.")
        shares = np.array(list(dict(self.shares).values()), dtype=np.float64)
        if not ((shares >= 0).all() and math.isclose(shares.sum(), 1, abs_tol=1e-6)):
            raise ValueError(f"The shares must be at least 0 and sum to 1, got {self.shares}.")

    def _shares(self, sample: Sample) -> dict[Any, float]:
        if self.shares is None and sample.n_listed < 2:
            raise ValueError(
                f"A balanced error needs at least two classes, and these rows have {sample.listed}."
            )
        if self.shares is None:
            return dict.fromkeys(sample.listed, 1 / sample.n_listed)
        given = dict(self.shares)
        if missing := [label for label in sample.listed if label not in given]:
            raise ValueError(f"BalancedError has no share for {missing}, only for {list(given)}.")
        # Plain predictions need not show every class.
        unseen = [label for label in given if label not in sample.listed]
        others = unseen if sample.found_classes else [spelled(one, sample) for one in unseen]
        whole = math.fsum(given.values())
        return {one: float(given[one] / whole) for one in [*sample.listed, *others] if given[one]}

    def statement(self, sample: Sample) -> Statement:
        shares = self._shares(sample)
        if self.shares is None:
            meaning = f"the mean of the model's errors on new rows of each class in {list(shares)}"
            return Statement("balanced_error", meaning, "balanced accuracy")
        mix = ", ".join(f"{share:.4g} of class {label!r}" for label, share in shares.items())
        meaning = f"the model's error on new rows with the shares {mix}"
        return Statement("balanced_error", meaning, "accuracy")

    def _means(self, sample: Sample) -> list[Mean]:
        return [
            ClassError(label).mean(sample) if label in sample.listed else Mean(rows=slice(0))
            for label in self._shares(sample)
        ]

    def limit(self, proof: Proof, budget: Budget, side: int = UPPER) -> Limit:
        means, given = self._means(proof.sample), self._shares(proof.sample)
        shares, sizes = list(given.values()), [len(proof.sample.truth[one.rows]) for one in means]
        is_binomial = isinstance(proof, HoldoutProof) and proof.is_binomial
        if is_binomial and not strata.union_is_tighter(sizes, shares, budget.left):
            sides = (one if side == UPPER else one.complement() for one in means)
            errors = [int(total(proof.row_losses(one))) for one in sides]
            found = Limit.spending(
                rules.product_of_classes, budget, errors=errors, sizes=sizes, shares=shares
            )
            return found if side == UPPER else found.then(rules.complement)
        parts = [
            (f"class {label!r}, ", proof.limit(mean, part, side))
            for label, mean, part in zip(given, means, budget.split_evenly(len(means)), strict=True)
        ]
        return Limit.joining(rules.weighted_sum, budget, parts, shares=shares, n=proof.sample.n)

    def observed(self, proof: Proof) -> str:
        labels = [label for label in self._shares(proof.sample) if label in proof.sample.listed]
        return _few(
            [f"in class {label!r}, {ClassError(label).observed(proof)}" for label in labels]
        )

    @classmethod
    def scope(cls, record: Record) -> str:
        has_shares = record._definition["metric"] == "accuracy"
        return " at the stated shares of the classes" if has_shares else ""


@dataclass(frozen=True)
class F1(Risk):
    """One minus the F1 score of one class against the rest.

    The certificate is named ``f1_loss[label]``, and its ``at_least`` is the floor under the score.

    Parameters
    ----------
    pos_label : default=1
        The class.
    """

    pos_label: Hashable = 1
    kind = "f1"
    compared = "F1"
    verb = "true or predicted positives wrong"
    is_linear = False

    def statement(self, sample: Sample) -> Statement:
        label = spelled(self.pos_label, sample)
        meaning = f"one minus the model's F1 score for class {label!r} on new rows"
        return Statement(f"f1_loss[{label}]", meaning, "F1", fields={"label": recordable(label)})

    def mean(self, sample: Sample) -> Mean:
        """One minus the Jaccard index J, of which F1 = 2J / (1 + J)."""
        position = sample.position(self.pos_label)
        return Mean(among=lambda true, predicted: (true == position) | (predicted == position))

    def limit(self, proof: Proof, budget: Budget, side: int = UPPER) -> Limit:
        return super().limit(proof, budget, side).then(rules.f1_from_jaccard)


@dataclass(frozen=True)
class RocAuc(Risk):
    """One minus the area under the ROC curve of one class against the rest. Ties count half.

    The certificate is named ``auc_loss[label]``, and says whose scores it is about: those that
    `skpacbayes.operating_point` uses. It takes neither subjects nor weights.

    Parameters
    ----------
    pos_label : optional
        The class. With two classes, the default is the greater label.
    """

    pos_label: Hashable = None
    kind = "roc_auc"
    compared = "AUC"
    is_linear = False

    @property
    def reads(self) -> Output:
        return Output.RANKING

    def _position(self, sample: Sample) -> int:
        if sample.subjects is not None or sample.weights is not None:
            raise ValueError("No bound on an AUC is proved with subjects or with sample weights.")
        if self.pos_label is None and sample.n_listed != 2:
            raise ValueError(f"RocAuc needs two classes or a pos_label; there are {sample.listed}.")
        return 1 if self.pos_label is None else sample.position(self.pos_label)

    def statement(self, sample: Sample) -> Statement:
        label = (sample.classes or [])[self._position(sample)]
        meaning = (
            f"one minus the AUC for class {label!r} (the chance that a new row of that class "
            "scores below one of another class, a tie counting half)"
        )
        return Statement(f"auc_loss[{label}]", meaning, "AUC", fields={"label": recordable(label)})

    def limit(self, proof: Proof, budget: Budget, side: int = UPPER) -> Limit:
        position, scores = self._position(proof.sample), proof.outcomes.predicted
        is_positive = proof.sample.truth == position
        if is_positive.all() or not is_positive.any():
            found = Limit.spending(rules.trivial, budget)
        else:
            scores = scores if scores.ndim == 1 else scores[:, position]
            ranked_high = is_positive if side == UPPER else ~is_positive
            pairs = ranking.ranking_figures(scores[ranked_high], scores[~ranked_high])
            found = Limit.spending(rules.ranked_pairs, budget, pairs=pairs)
        return found if side == UPPER else found.then(rules.complement)

    def observed(self, proof: Proof) -> str:
        n = int((proof.sample.truth == self._position(proof.sample)).sum())
        return f"{n:,} rows of the class, ranked against {len(proof.sample.truth) - n:,} others"


@dataclass(frozen=True, eq=False)
class Gap(Risk):
    """The largest difference between two groups' rates.

    It speaks of the groups that the certificate lists. One of them that has no rows may have any
    rate. A small gap does not make a model good: one that is always wrong has none. The certificate
    is named ``<rate>_gap``, or ``<rate>_gap[column]`` if the groups have a name.

    Parameters
    ----------
    groups : str, int, array-like or callable
        As in `GroupError`.
    rate : {"error", "selection", "recall", "false_alarm"}, default="error"
        The share of wrong rows; or the share that is labelled ``pos_label``, among all rows, among
        those of that class, or among those of other classes.
    pos_label : default=1
    """

    groups: Groups
    rate: str = "error"
    pos_label: Hashable = 1
    kind = "gap"
    quantity, compared = "gap", "the gap between groups"
    has_monte_carlo_slack = False
    caution = (
        "A bound on a gap is an upper limit, so a high one does not show that the groups differ. A "
        "low one does not make the model good: a model that fails every group alike has no gap."
    )
    is_linear = False

    def __post_init__(self) -> None:
        if self.rate not in _RATES:
            raise ValueError(f"rate must be one of {list(_RATES)}, got {self.rate!r}.")

    def statement(self, sample: Sample) -> Statement:
        names, _, column = sample.groups[self]
        if len(names) < 2:
            raise ValueError(f"A gap needs at least two groups, and these rows have only {names}.")
        label = None if self.rate == "error" else spelled(self.pos_label, sample)
        return Statement(
            f"{self.rate}_gap" + (f"[{column}]" if column else ""),
            f"the largest difference between two of the groups {names}, on new rows, in "
            + _RATES[self.rate].format(label),
            details={"rate": self.rate, "groups": names},
            fields={"column": column, "label": recordable(label)},
            assumptions=group_assumptions(sample),
        )

    def _means(self, sample: Sample) -> list[Mean]:
        names, codes, _ = sample.groups[self]
        if self.rate == "error":
            return [Mean(rows=np.flatnonzero(codes == code)) for code in range(len(names))]
        position = sample.position(self.pos_label)
        counts = self.rate == "selection" or (sample.truth == position) == (self.rate == "recall")
        return [
            Mean(lambda _, said: said == position, np.flatnonzero(counts & (codes == code)))
            for code in range(len(names))
        ]

    def limit(self, proof: Proof, budget: Budget, side: int = UPPER) -> Limit:
        means, n = self._means(proof.sample), proof.sample.n
        if proof.is_holdout and side == UPPER:
            # Which groups truly are highest and lowest is not random, so only their limits matter.
            high, low = budget.split(HALVES)
            highs, lows = (
                [proof.upper(m, high) for m in means],
                [proof.lower(m, low) for m in means],
            )
            spent = [("highest group, ", highs[0].budget), ("lowest group, ", lows[0].budget)]
            return Limit.by(rules.largest_gap, budget.join(spent), *highs, *lows, n=n)
        shares, names = iter(budget.split_evenly(2 * len(means))), proof.sample.groups[self].names
        parts = [
            (f"group {name!r} {where}, ", proof.limit(mean, next(shares), direction))
            for direction, where in ((side, "as the higher"), (-side, "as the lower"))
            for name, mean in zip(names, means, strict=True)
        ]
        return Limit.joining(rules.largest_gap, budget, parts, n=n)

    def observed(self, proof: Proof) -> str:
        sample = proof.sample
        sizes = [(mean, len(sample.truth[mean.rows])) for mean in self._means(sample)]
        rates = (f"{proof.measure(m):.1%} of {n:,} rows" if n else "no rows" for m, n in sizes)
        names = sample.groups[self].names
        return _few([f"{rate} in {name!r}" for rate, name in zip(rates, names, strict=True)])

    @classmethod
    def scope(cls, record: Record) -> str:
        return ""

    @classmethod
    def conclusion(cls, record: Record, printed: Printed) -> str:
        rate = record._definition["rate"].replace("_", " ") + " rate" + super().scope(record)
        return f"no two of the groups differ in the {rate} by more than {printed.difference}"


def _few(items: list[str], most: int = 6) -> str:
    more = f"; and {len(items) - most} more" if len(items) > most else ""
    return "; ".join(items[:most]) + more
