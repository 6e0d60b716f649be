"""Buehler's upper limit on a sum of increasing functions of two binomials' rates.

The outcomes are ordered by an approximate limit, and the exact chance of one that is no higher
than the observed one is a p-value. Each rate is bracketed first, as Berger and Boos propose.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .. import bounds

BRACKET_SHARE = 0.01  # of δ, for both ends of both rates
# Each grid gives a valid limit. A pair goes on to a finer one while its limit is the highest.
_GRIDS = (16, 96, 512)
_PAIRS_ON_THE_FINEST_GRID = 20

Count = tuple[int, int]  # so many of so many


class Rate(NamedTuple):
    """A binomial's outcome. Its rate p adds `weight · scale(p)` to the sum."""

    hits: int
    size: int
    weight: float = 1.0
    scale: Callable[[Any], Any] = np.positive

    def term(self, p: Any) -> Any:
        with np.errstate(divide="ignore"):
            return self.weight * self.scale(p)

    def score(self, hits: Any, delta: float) -> tuple[Any, Any]:
        """Return the term's estimate for these counts, and how far a rough limit lies above."""
        p = (hits + 0.5) / (self.size + 1)
        # As an angle, a rate has the same standard error everywhere. The limit must stay below 1.
        angle = np.arccos(np.sqrt(p))
        step = max(0.5, -special.ndtri(delta)) / (2 * math.sqrt(self.size + 1))
        high = np.cos(np.maximum(angle - step, angle / 20)) ** 2
        return self.term(p), self.term(high) - self.term(p)


def interval(hits: int, size: int, delta: float) -> tuple[float, float]:
    """Return Clopper and Pearson's lower and upper limit, each of which may fail with chance δ."""
    if not size:
        return 0.0, 1.0
    missed, high = bounds.clopper_pearson([size - hits, hits], size, delta).tolist()
    return max(0.0, 1 - missed - 1e-15), high


def _grid(rate: Rate, n_cells: int, delta: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut the rate's bracket into cells, and the counts into blocks.

    Returns each cell's highest term, each block's lowest count, and the chance of each block at
    each cell's lowest rate.
    """
    size, level = rate.size, delta * BRACKET_SHARE / 4
    edges = np.linspace(*interval(rate.hits, size, level), n_cells + 1)
    ends = edges[[0, -1]]
    reach = special.ndtri(level) * (np.sqrt(size * ends * (1 - ends)) + 1) * [1, -1]
    fewest, most = np.clip(size * ends + reach, 0, size)
    starts = np.union1d(0, np.linspace(fewest, most, n_cells).round())
    fewer = special.betainc(size - starts[1:] + 1, starts[1:], 1 - edges[:-1, None])
    return rate.term(edges[1:]), starts, np.diff(fewer, prepend=0, append=1)


def _newcombe(first: Any, second: Any) -> Any:
    """Combine what `Rate.score` gave for two rates. The result rises with both counts."""
    return first[0] + second[0] + np.hypot(first[1], second[1])


def highest_sum(pairs: Iterable[tuple[Rate, Rate]], delta: float) -> float:
    """Return the highest of the pairs' limits, each of which holds at the full δ."""

    @functools.cache
    def observed(rate: Rate) -> tuple[float, float]:
        return rate.score(rate.hits, delta)

    @functools.cache
    def grid(rate: Rate, n_cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        terms, starts, chances = _grid(rate, n_cells, delta)
        return terms, np.array(rate.score(starts, delta)), chances

    def limit(first: Rate, second: Rate, score: float, n_cells: int) -> float:
        terms, scores, chances = grid(first, n_cells)
        other_terms, other_scores, other_chances = grid(second, n_cells)
        # The margins exceed the rounding of the scores, and of SciPy's binomial tail.
        score += 1e-4 * (observed(first)[1] + observed(second)[1])
        level = delta * (1 - BRACKET_SHARE) / (1 + 1e-9 + 1e-14 * (first.size + second.size))
        is_no_higher = _newcombe(scores[:, :, None], other_scores) <= score
        tails = chances @ is_no_higher @ other_chances.T
        sums = terms[:, None] + other_terms
        found = float(sums.max(where=tails > level, initial=sums[0, 0]))
        return found + 1e-14 * (1 + abs(found))

    scored = [(_newcombe(*map(observed, pair)), pair) for pair in dict.fromkeys(pairs)]
    highest = -math.inf
    for rank, (score, pair) in enumerate(sorted(scored, key=lambda item: -item[0])):
        for n_cells in _GRIDS if rank < _PAIRS_ON_THE_FINEST_GRID else _GRIDS[:-1]:
            if (found := limit(*pair, score, n_cells)) <= highest:
                break
        highest = max(highest, found)
    return highest


def highest_contrast(pairs: Iterable[tuple[Count, Count]], in_logs: bool, delta: float) -> float:
    """Limit the first rate minus the second, or the same of their logarithms, in any one pair."""
    rising, falling = (np.log, _minus_log_of_rest) if in_logs else (np.positive, _minus_rest)
    rates = (
        (Rate(*first, scale=rising), Rate(size - hits, size, scale=falling))
        for first, (hits, size) in pairs
    )
    return highest_sum(rates, delta)


def _minus_rest(p: Any) -> Any:
    return p - 1


def _minus_log_of_rest(p: Any) -> Any:
    return -np.log1p(-p)
