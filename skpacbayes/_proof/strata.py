"""Bound Σ share · error, or a macro F1, over classes whose counts of errors are binomial."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize

from .. import bounds
from .two_binomials import BRACKET_SHARE, Rate, highest_sum, interval

_TYPICAL_ERROR = 0.1
_CLASS_BRACKETS_SHARE = 0.2  # of a macro F1's δ
_MOST_UNEVENNESS = 0.4  # of the classes' sizes, at which pooling them still gains


def weighted_error_limit(
    errors: Sequence[int], sizes: Sequence[int], shares: Sequence[float], delta: float
) -> float:
    """Return the limit that Chernoff's bound on the observed Σ share · errors / size gives.

    A class without rows may have any rate, and adds its whole share.
    """
    # Sorted, so that the sums round alike in any order.
    classes = sorted(c for c in zip(errors, sizes, shares, strict=True) if c[1] and c[2])
    unseen = math.fsum(share for size, share in zip(sizes, shares, strict=True) if not size)
    if not classes:
        return unseen
    wrong, size, share = np.array(classes, dtype=float).T
    observed = share @ (wrong / size)

    def limit(price: float, slope: float) -> float:
        """Return a limit that is valid for any positive arguments, and convex in them.

        With s = slope / price, the true rates satisfy s · observed + Σ size · ln(1 - rate · bite)
        ≥ ln δ. This maximises Σ share · rate, with `price` as that condition's Lagrange multiplier.
        """
        exponent = slope / price * share / size
        bite = -np.expm1(-exponent)
        rate = np.clip(1 / bite - price * size / share, 0, 1)
        gain = share @ rate + slope * observed - price * math.log(delta)
        with np.errstate(divide="ignore"):  # a rate of 1 takes the exact branch
            cost = price * size @ np.where(rate < 1, -np.log1p(-rate * bite), exponent)
        return float(gain - cost + 1e-13 * (gain + cost))

    best = _minimum(lambda price: _minimum(lambda slope: limit(price, slope)))
    return min(math.nextafter(unseen + best, math.inf), math.fsum(shares))


def union_is_tighter(sizes: Sequence[int], shares: Sequence[float], delta: float) -> bool:
    """Say if Clopper–Pearson's limits, at an equal part of δ each, promise the lower sum.

    Both are tried on a typical error. So the choice depends on no count of errors, and is free.
    """
    errors = [round(_TYPICAL_ERROR * size) for size in sizes]
    union = math.fsum(
        share * (bounds.clopper_pearson(wrong, size, delta / len(sizes)) if size else 1)
        for wrong, size, share in zip(errors, sizes, shares, strict=True)
    )
    return union <= weighted_error_limit(errors, sizes, shares, delta)


def has_exact_limit(sizes: Sequence[int], shares: Sequence[float]) -> bool:
    return len(sizes) == 2 or _are_alike(sizes, shares)


def _are_alike(sizes: Sequence[int], shares: Sequence[float]) -> bool:
    return len(sizes) > 1 and len(set(zip(sizes, shares, strict=True))) == 1 and sizes[0] > 0


def exact_error_limit(
    errors: Sequence[int], sizes: Sequence[int], shares: Sequence[float], delta: float
) -> float:
    """Return the limit that binomial tails give, for two classes or for any that are alike."""
    if not any(errors):  # Chernoff's bound is then exact
        return weighted_error_limit(errors, sizes, shares, delta)
    if _are_alike(sizes, shares):
        return _pooled_limit(sum(errors), sum(sizes), delta)
    # This floor lets the case of no errors do without brackets.
    floor = weighted_error_limit([0, 0], sizes, shares, delta * (1 - BRACKET_SHARE))
    first, second = sorted(map(Rate, errors, sizes, shares))
    return min(1.0, max(floor, highest_sum([(first, second)], delta)))


def _pooled_limit(errors: int, n: int, delta: float) -> float:
    """Limit the mean chance of n independent coins, which need not be alike (Hoeffding 1956)."""
    return min(1.0, max(bounds.clopper_pearson(errors, n, delta), (errors + 1) / n * (1 + 1e-12)))


def _summed_rates(hits: np.ndarray, sizes: np.ndarray, delta: float) -> tuple[np.ndarray, float]:
    """Return weights that follow from the sizes, and a limit on Σ weight · rate."""
    seen = sizes > 0
    if not (n_seen := int(seen.sum())):
        return seen, 0.0
    weights = sizes * n_seen / sizes.sum()
    if np.abs(weights - seen).sum() <= _MOST_UNEVENNESS * math.sqrt(n_seen):
        return weights, n_seen * _pooled_limit(hits.sum(), sizes.sum(), delta)
    mean = weighted_error_limit([*hits[seen]], [*sizes[seen]], [1 / n_seen] * n_seen, delta)
    return seen, n_seen * mean


def macro_f1_limit(
    right: Sequence[int], sizes: Sequence[Sequence[int]], of_loss: bool, delta: float
) -> float:
    """Limit the mean of the classes' F1 from above, or the mean of one minus it.

    `sizes` count each class's rows by the truth, and by the prediction. Given the first, the
    recalls' counts are independent binomials; given the second, the precisions' are.
    """
    ends, sums = [], []
    for size in np.array(sizes):
        hits = size - right if of_loss else np.array(right)
        level = delta * _CLASS_BRACKETS_SHARE / (4 * max(1, (size > 0).sum()))
        ends.append(np.array([interval(k, n, level) for k, n in zip(hits, size, strict=True)]).T)
        sums.append(_summed_rates(hits, size, delta * (1 - _CLASS_BRACKETS_SHARE) / 2))
    weights, totals = zip(*sums, strict=True)

    # Each class's value is convex in its two rates, and so highest at a corner of its brackets.
    first, second = ends[0][[0, 0, 1, 1]], ends[1][[0, 1, 0, 1]]
    true, predicted = np.array(sizes)
    if of_loss:
        values = 1 - 2 * (1 - first) * (1 - second) / np.maximum(2 - first - second, 1e-15)
    else:  # a harmonic mean lies below its tangent at any split
        split = (true + 1e-9) / (true + predicted + 2e-9)
        values = 2 * split**2 * first + 2 * (1 - split) ** 2 * second

    def dual(price: float, other_price: float) -> float:
        """Return a limit that is valid for any prices of the two totals, and convex in them."""
        net = values - price * first * weights[0] - other_price * second * weights[1]
        return (net.max(axis=0).sum() + price * totals[0] + other_price * totals[1]) / len(right)

    best = _minimum(lambda price: _minimum(lambda other_price: dual(price, other_price)))
    return min(1.0, best + 1e-12)


def _minimum(function: Callable[[float], float]) -> float:
    """Return a value of a convex function of a positive number, close to its lowest."""
    search = optimize.minimize_scalar(lambda log: function(math.exp(log)), bounds=(-25, 6))
    return float(search.fun)
