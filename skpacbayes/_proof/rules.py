"""The arithmetic of every bound, as rules from plain figures to a limit.

A bound is only ever computed by a rule, and the certificate records the rule's name and inputs. So
`Certificate.verify` runs the very code that gave the bound. Names and arguments here are stored.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .. import _gaffke, bounds
from . import paired_ratios, ranking, ranking_bets, splits, strata, two_binomials
from .budget import Budget
from .markov import LEAST_UNIFORM

UPPER, LOWER = 1, -1
ROUND_UP = 1 + 1e-12
_SMALLEST_DELTA = 1e-300
# Fixed values, even in their log odds, to which a bound at a chosen threshold is rounded up.
BOUND_STEPS = (*special.expit([step / 50 for step in range(-700, 350)]).tolist(), 1.0)


class Figures(NamedTuple):
    bound: float
    loss: float  # as measured
    loss_upper: float  # what the inequality was given
    n: int
    inequality: str
    kl: float = 0.0
    beta: float | None = None
    side: int = UPPER

    @property
    def values(self) -> tuple[float, float, float]:
        return self.bound, self.loss, self.loss_upper

    def mapped(self, function: Callable[[float], float], margin: float) -> Figures:
        """Apply an increasing function. `margin` exceeds its rounding error."""
        return self._replace(
            bound=function(self.bound) + self.side * margin,
            loss=function(self.loss),
            loss_upper=function(self.loss_upper),
        )


Rule = Callable[..., Figures]
_RULES: dict[str, Rule] = {}


def rule(function: Rule) -> Rule:
    _RULES[function.__name__] = function
    return function


@dataclass(frozen=True)
class Limit:
    """A proven limit, the record from which it can be computed again, and the budget after it."""

    figures: Figures
    record: dict[str, Any]
    budget: Budget

    @classmethod
    def by(cls, function: Rule, budget: Budget, *parts: Limit, **inputs: Any) -> Limit:
        record = {"rule": function.__name__, **inputs}
        if parts:
            record["parts"] = [part.record for part in parts]
        return cls(function(*(part.figures for part in parts), **inputs), record, budget)

    @classmethod
    def spending(cls, function: Rule, budget: Budget, **inputs: Any) -> Limit:
        """Give all that is left of δ to one inequality."""
        delta, budget = budget.spend(f"inequality: {function.__name__}")
        return cls.by(function, budget, **inputs, delta=delta)

    @classmethod
    def joining(
        cls, function: Rule, budget: Budget, parts: Sequence[tuple[str, Limit]], **inputs: Any
    ) -> Limit:
        """Combine limits proved on the parts of a split. Each comes with its ledger's prefix."""
        budget = budget.join((prefix, part.budget) for prefix, part in parts)
        return cls.by(function, budget, *(part for _, part in parts), **inputs)

    def then(self, function: Rule, **inputs: Any) -> Limit:
        return self.by(function, self.budget, self, **inputs)

    @property
    def bound(self) -> float:
        return self.figures.bound


def redo(record: Mapping[str, Any]) -> Figures:
    inputs = {name: value for name, value in record.items() if name not in ("rule", "parts")}
    return _RULES[record["rule"]](*map(redo, record.get("parts", ())), **inputs)


def steps(record: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yield a record and all the records within it."""
    yield record
    for part in record.get("parts", ()):
        yield from steps(part)


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(what)


# Limits on a mean in [0, 1], for a model that owes nothing to the rows.


@rule
def trivial(delta: float) -> Figures:
    return Figures(1.0, 1.0, 1.0, 0, "trivial")


@rule
def clopper_pearson(errors: int, n: int, delta: float) -> Figures:
    bound = bounds.clopper_pearson(errors, n, delta)
    return Figures(bound, errors / n, errors / n, n, "clopper_pearson")


@rule
def two_more_errors(errors: int, n: int, delta: float) -> Figures:
    """Clopper and Pearson's limit, for rows that are known not to share one label."""
    bound = bounds.clopper_pearson(min(n, errors + 2), n, delta)
    return Figures(bound, errors / n, errors / n, n, "two_more_errors")


@rule
def gaffke(levels: Mapping[str, Any], loss: float, delta: float) -> Figures:
    mass = np.multiply(levels["counts"], levels["weights"])
    is_mean = math.isclose(loss, mass @ levels["losses"] / mass.sum(), rel_tol=1e-7, abs_tol=1e-15)
    _require(is_mean, "The measured loss is not the mean of the levels.")
    return Figures(_gaffke.limit(levels, delta), loss, loss, sum(levels["counts"]), "gaffke")


@rule
def product_of_classes(
    errors: Sequence[int], sizes: Sequence[int], shares: Sequence[float], delta: float
) -> Figures:
    loss = _weighted_error(errors, sizes, shares)
    bound = strata.weighted_error_limit(errors, sizes, shares, delta)
    return Figures(bound, loss, loss, sum(sizes), "product_of_classes")


@rule
def exact_classes(
    errors: Sequence[int], sizes: Sequence[int], shares: Sequence[float], delta: float
) -> Figures:
    loss = _weighted_error(errors, sizes, shares)
    bound = max(loss, strata.exact_error_limit(errors, sizes, shares, delta))
    return Figures(bound, loss, loss, sum(sizes), "exact_classes")


def _weighted_error(errors: Sequence[int], sizes: Sequence[int], shares: Sequence[float]) -> float:
    _require(min(shares) >= 0 and math.isclose(sum(shares), 1), "The shares do not sum to 1.")
    rates = (lost / size if size else 1.0 for lost, size in _counts(errors, sizes))
    return min(1.0, math.fsum(share * rate for share, rate in zip(shares, rates, strict=True)))


def _counts(hits: Sequence[int], sizes: Sequence[int]) -> list[tuple[int, int]]:
    counts = list(zip(hits, sizes, strict=True))
    _require(all(0 <= hit <= size for hit, size in counts), "A count exceeds its rows.")
    return counts


@rule
def pairs_of_groups(
    counts: Sequence[int], sizes: Sequence[int], ratio: bool, side: int, delta: float
) -> Figures:
    """Limit the highest rate minus the lowest, or one minus the lowest over the highest."""
    pairs = list(itertools.permutations(_counts(counts, sizes), 2))
    if side == UPPER:  # which groups truly are highest and lowest is not random
        contrast = two_binomials.highest_contrast(pairs, ratio, delta)
    else:
        each = delta / len(pairs)
        contrast = -min(two_binomials.highest_contrast([pair], ratio, each) for pair in pairs)
    rates = [count / size for count, size in zip(counts, sizes, strict=True) if size] or [0.0]
    seen = _gap(max(rates), min(rates), ratio)
    bound = (-math.expm1(-max(0.0, contrast)) if ratio else contrast) + side * 1e-15
    bound = min(1.0, max(seen, bound)) if side == UPPER else max(0.0, min(seen, bound))
    return Figures(bound, seen, seen, sum(sizes), "two_binomials", side=side)


@rule
def share_of_two(
    counts: Sequence[int], sizes: Sequence[int], share: float, delta: float
) -> Figures:
    """Limit s·a / (s·a + (1 - s)·b), where s is the share, and a and b are the two rates."""
    first, second = _counts(counts, sizes)
    log_ratio = two_binomials.highest_contrast([(first, second)], True, delta)
    bound = float(special.expit(math.log(share / (1 - share)) + log_ratio)) * ROUND_UP
    lost, kept = share * counts[0] * sizes[1], (1 - share) * counts[1] * sizes[0]
    loss = lost / (lost + kept) if kept else 1.0
    return Figures(min(1.0, max(loss, bound)), loss, loss, sum(sizes), "two_binomials")


@rule
def paired_rows(counts: Sequence[int], metric: str, delta: float) -> Figures:
    _require(min(counts) >= 0, "A count is negative.")
    bound, loss = paired_ratios.limit(counts, metric, delta)
    return Figures(bound, loss, loss, sum(counts), "paired_rows")


@rule
def macro_f1(
    right: Sequence[int], true: Sequence[int], said: Sequence[int], n: int, side: int, delta: float
) -> Figures:
    """Take each class's rows that were labelled rightly, that have it, and that were given it."""
    _counts([*right, *right, sum(true), sum(said)], [*true, *said, n, n])
    loss = 1 - float(np.mean(2 * np.array(right) / np.maximum(1, np.add(true, said))))
    found = strata.macro_f1_limit(right, [true, said], side == UPPER, delta)
    bound = max(loss, found) if side == UPPER else min(loss, 1 - found)
    return Figures(bound, loss, loss, n, "macro_f1", side=side)


@rule
def ranked_pairs(pairs: Mapping[str, Any], delta: float) -> Figures:
    loss, n = pairs["loss"], pairs["n_positives"] + pairs["n_negatives"]
    return Figures(ranking.ranking_limit(pairs, delta), loss, loss, n, "ranked_pairs")


@rule
def paired_rankings(pairs: Mapping[str, Any], delta: float) -> Figures:
    loss, n = pairs["loss"], pairs["n_positives"] + pairs["n_negatives"]
    return Figures(ranking_bets.paired_limit(pairs, delta), loss, loss, n, "paired_rankings")


@rule
def ranked_subjects(pairs: Mapping[str, Any], delta: float) -> Figures:
    bound, loss = ranking_bets.subject_limit(pairs, delta), pairs["loss"]
    return Figures(bound, loss, loss, pairs["n"], "ranked_subjects")


# Limits that a choice of threshold or distance proved. One recomputed after it would be false.


def p_value(limit: float, terms: Mapping[str, Any]) -> float:
    """Test that a mean is at least `limit`, from the inputs of `clopper_pearson` or `gaffke`."""
    if "levels" in terms:
        return _gaffke.tail(terms["levels"], limit)
    errors, n = terms["errors"], terms["n"]
    tail = special.betaincc(errors + 1, n - errors, limit) if errors < n else 1.0
    return max(_SMALLEST_DELTA, float(tail) * (1 + 1e-9))


@rule
def passed_test(
    terms: Mapping[str, Any], limit: float, level: float, delta: float, name: str
) -> Figures:
    _require(p_value(limit, terms) <= level <= delta, "The threshold does not pass its test.")
    measured = (gaffke if "levels" in terms else clopper_pearson)(**terms, delta=delta)
    return measured._replace(bound=limit, inequality=name)


@rule
def order_statistic(errors: int, allowed: int, n: int, delta: float) -> Figures:
    _require(errors <= allowed, "More rows were missed than the threshold allows.")
    bound = bounds.clopper_pearson(allowed, n, delta)
    return Figures(bound, errors / n, errors / n, n, "order statistic")


@rule
def next_step(part: Figures) -> Figures:
    return part._replace(bound=next(step for step in BOUND_STEPS if step >= part.bound))


@rule
def quantile(part: Figures, beyond: float, distance: float, observed: float) -> Figures:
    """`part` limits the share of errors above `distance`, or from below the share that reach it."""
    holds = part.bound <= beyond if part.side == UPPER else part.bound > beyond or distance == 0
    _require(holds, "The share of errors beyond the distance is not certified.")
    return part._replace(bound=distance, loss=observed, loss_upper=observed)


# Limits for a model that learned from the rows. `pac_bayes.py` chooses their inputs.

_PAC_BAYES: dict[str, Callable[..., float]] = {
    "maurer": bounds.maurer,
    "langford_seeger": bounds.langford_seeger,
    "pinsker": lambda *figures: bounds.maurer(*figures, relaxed=True),
}
PAC_BAYES_NAMES = tuple(_PAC_BAYES)


@rule
def exact_loss(loss: float, n: int) -> Figures:
    return Figures(loss, loss, loss, n, "none")


@rule
def monte_carlo(loss: float, n: int, n_terms: int, two_sided: bool, delta: float) -> Figures:
    """Bound the posterior's loss on these very rows, from a mean of `n_terms` draws."""
    upper = bounds.monte_carlo(loss, n_terms, delta / 2 if two_sided else delta)
    return Figures(upper, loss, upper, n, "monte_carlo")


@rule
def pac_bayes(part: Figures, name: str, kl: float, delta: float) -> Figures:
    bound = _PAC_BAYES[name](part.bound, kl, part.n, delta) if delta >= _SMALLEST_DELTA else 1.0
    return part._replace(bound=bound, inequality=name, kl=kl)


@rule
def users_inequality(part: Figures, name: str, kl: float, delta: float, result: float) -> Figures:
    """Take the result of a function that the package cannot know, as an assumption."""
    _require(
        result >= part.bound,
        f"The inequality returned {result}, which is not above the loss {part.bound}.",
    )
    return part._replace(bound=min(1.0, result), inequality=name, kl=kl)


@rule
def catoni(
    loss: float, n: int, n_terms: int | None, kl: float, beta: float, delta: float
) -> Figures:
    """One Markov inequality covers the sample and the draws; docs/theory.md has the proof."""
    upper = loss
    if n_terms is not None:
        step = beta / (n_terms / n)
        upper = min(1.0, loss * -math.log1p(-step) / step * (1 + 1e-14))
    bound = bounds.catoni(upper, kl, n, delta, beta) if delta >= _SMALLEST_DELTA else 1.0
    return Figures(bound, loss, upper, n, "catoni", kl, beta)


@rule
def randomised_catoni(
    loss: float, n: int, n_terms: int | None, kl: float, beta: float, uniform: float, delta: float
) -> Figures:
    """Catoni's bound by the randomised Markov inequality. No input may depend on `uniform`."""
    _require(LEAST_UNIFORM <= uniform <= 1, "The random draw is outside its range.")
    found = catoni(loss, n, n_terms, kl, beta, min(delta / uniform, 0.5 + delta / 2))
    # No draw is so lucky that it claims more than a test with no error would.
    least = bounds.clopper_pearson(0, n, delta) if delta >= _SMALLEST_DELTA else 1.0
    return found._replace(bound=max(found.bound, least))


@rule
def disintegrated(loss: float, n: int, log_ratio: float, delta: float) -> Figures:
    bound = bounds.disintegrated(loss, log_ratio, n, delta) if delta > _SMALLEST_DELTA else 1.0
    return Figures(bound, loss, loss, n, "disintegrated", log_ratio)


@rule
def split_posterior(
    levels: Mapping[str, Any], n: int, bet: float, log_ratio: float, uniform: float, delta: float
) -> Figures:
    """`levels` are the terms that one drawn split held out, of `n` rows or subjects in all."""
    bound = splits.limit(levels, n, bet, log_ratio, uniform, delta)
    lost, counted = (float(np.dot(levels["counts"], levels[key])) for key in ("lost", "counted"))
    loss = lost / counted if counted else 1.0
    return Figures(bound, loss, loss, n, "split_posterior", log_ratio)


@rule
def cross_validated(part: Figures, loss: float) -> Figures:
    """The rows that a drawn split holds out are easier than new ones, so show a fair estimate."""
    return part._replace(loss=loss, loss_upper=loss)


@rule
def vote_or_voter(vote: Figures, voter: Figures, factor: int) -> Figures:
    if factor * voter.bound >= vote.bound:
        return vote
    bound, name = min(1.0, factor * voter.bound * ROUND_UP), f"{factor} times one voter's "
    # The vote's own Monte Carlo limit is paid for too, but this bound does not use it.
    return Figures(
        bound, vote.loss, vote.loss, vote.n, name + voter.inequality, voter.kl, voter.beta
    )


# Limits from limits that hold at once.


@rule
def lowest(*parts: Figures) -> Figures:
    return min(parts, key=lambda part: part.bound)


@rule
def complement(part: Figures) -> Figures:
    """Turn an upper limit on 1 - x into a lower one on x."""
    flipped = part._replace(side=-part.side).mapped(lambda value: 1 - value, 1e-15)
    return flipped._replace(bound=max(0.0, flipped.bound))


@rule
def negated(part: Figures) -> Figures:
    """Turn an upper limit on -x into a lower one on x."""
    return part._replace(side=-part.side).mapped(lambda value: 0.0 - value, 0.0)


@rule
def rescaled(part: Figures, low: float, high: float) -> Figures:
    margin = 1e-12 * (high - low) * part.bound + 2 * math.ulp(max(abs(low), abs(high)))
    scaled = part.mapped(lambda value: min(high, low + (high - low) * value), margin)
    return scaled._replace(bound=min(high, max(low, scaled.bound)))


@rule
def ratio(lost: Figures, not_kept: Figures) -> Figures:
    """Bound lost / (lost + kept), which rises with the first and falls with the second."""

    def divide(top: float, others: float) -> float:
        bottom = top + (1 - others)
        return min(1.0, top / bottom * ROUND_UP) if bottom > 0 else 1.0

    bound, loss, loss_upper = map(divide, lost.values, not_kept.values)
    return Figures(bound, loss, loss_upper, lost.n, "ratio of two bounds", lost.kl)


@rule
def f1_from_jaccard(part: Figures) -> Figures:
    found = part.mapped(lambda loss: loss / (2 - loss), 1e-15)
    return found._replace(bound=min(1.0, max(0.0, found.bound)))


def _combined(parts: Sequence[Figures], values: Sequence[float], n: int, name: str) -> Figures:
    bound, loss, loss_upper = values
    kl = next((part.kl for part in parts if part.kl), 0.0)
    return Figures(bound, loss, loss_upper, n, name, kl, side=parts[0].side)


@rule
def weighted_sum(*parts: Figures, shares: Sequence[float], n: int) -> Figures:
    sums = [
        math.fsum(s * p.values[i] for s, p in zip(shares, parts, strict=True)) for i in range(3)
    ]
    sums[0] += parts[0].side * 1e-14
    least = -1.0 if any(value < 0 for part in parts for value in part.values) else 0.0
    return _combined(parts, [max(least, min(1.0, value)) for value in sums], n, "sum of bounds")


def _gap(high: float, low: float, ratio: bool) -> float:
    return (high - low) / high if ratio and high > 0 else high - low


@rule
def largest_gap(*parts: Figures, n: int, ratio: bool = False) -> Figures:
    """Take a limit on each group's rate from one side, and then on each from the other side."""
    highs, lows = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    tops = sorted(range(len(highs)), key=lambda i: -highs[i].bound)[:2]
    bottoms = sorted(range(len(lows)), key=lambda i: lows[i].bound)[:2]
    gap = max(_gap(highs[i].bound, lows[j].bound, ratio) for i in tops for j in bottoms if i != j)
    rates = [part.loss for part in highs if part.n] or [0.0]
    bound = min(1.0, max(0.0, gap + highs[0].side * 1e-15))
    seen = _gap(max(rates), min(rates), ratio)
    return _combined(parts, [bound, seen, seen], n, "gap between bounds")


def difference_up(first: float, second: float) -> float:
    """Subtract, and round up."""
    found = first - second
    return math.nextafter(found, math.inf) if math.fsum([first, -second, -found]) > 0 else found


@rule
def difference(upper: Figures, lower: Figures) -> Figures:
    _require((upper.side, lower.side) == (UPPER, LOWER), "The limits are on the wrong sides.")
    values = [own - other for own, other in zip(upper.values, lower.values, strict=True)]
    values[0] = difference_up(upper.bound, lower.bound)
    return _combined([upper, lower], values, upper.n, "difference of two bounds")
