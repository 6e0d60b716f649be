"""PAC-Bayes over which rows are held out. The theory page has the proof.

A *unit* is a row, or a subject. The prior picks a candidate uniformly, and holds each unit out with
the chance `HELD_OUT`. Only `limit` and the log ratios bear on the proof; the rest is free to guess.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from .. import bounds
from .markov import LEAST_UNIFORM
from .sample import Mean, Sample

HELD_OUT = 0.3
# Stored certificates depend on these two. β is fixed within each cell, from one edge to the next.
_HIGHEST_BETA = 0.85
_EDGES = np.concatenate([[0], special.expit(np.arange(-320, 141) / 20), [1]])
_SPREADS = np.geomspace(0.003, 1, 40)  # of a margin's rank, between two splits


def bet_size(n_counted: float) -> float:
    """Return the size of bet that suits a mean of about this many units."""
    return 1.8 / HELD_OUT / math.sqrt(max(1.0, n_counted))


def _stake(risk: Any, bet: float, at: Any) -> Any:
    """Return β / (1 - β · risk), with the β that suits a risk of `at`."""
    beta = np.minimum(_HIGHEST_BETA, bet / (np.sqrt(at * (1 - at)) + at * bet))
    return beta / (1 - beta * risk)


def limit(
    levels: Mapping[str, Sequence[float]],
    n: int,
    bet: float,
    log_ratio: float,
    uniform: float,
    delta: float,
) -> float:
    """Return a risk from which on the held-out terms reject every other, up to 1.

    `levels` has the distinct terms, by the amounts that they have "lost" and "counted".
    """
    lost, counted, counts = (np.asarray(levels[key]) for key in ("lost", "counted", "counts"))
    are_terms = ((lost >= 0) & (lost <= counted) & (counted <= 1) & (counts > 0)).all()
    if not (are_terms and counts.sum() <= n and bet > 0 and LEAST_UNIFORM <= uniform <= 1):
        raise ValueError("These are not the figures of a drawn split.")
    needed = log_ratio + math.log(uniform / delta)
    needed += 1e-9 * (1 + abs(needed))  # which exceeds the rounding of the sums

    def rejects(risk: Any, centre: Any) -> Any:
        return np.log1p(_stake(risk, bet, centre) * (risk * counted - lost)) @ counts >= needed

    # The evidence rises with the risk within a cell, so a cell falls with its lower edge.
    centres = (_EDGES[:-1] + _EDGES[1:]) / 2
    cell = np.flatnonzero(~rejects(_EDGES[:-1, None], centres[:, None])).max(initial=0)
    low, high = _EDGES[cell : cell + 2]
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (low, middle) if rejects(middle, centres[cell]) else (middle, high)
    return max(float(high), bounds.clopper_pearson(0, n, delta))


def levels_of(lost: np.ndarray, counted: np.ndarray) -> dict[str, list[Any]]:
    """Count the distinct terms. None are merged, as that would overstate the evidence."""
    terms = np.column_stack([np.minimum(lost, counted), counted])[counted > 0].astype(float)
    distinct, counts = np.unique(terms, axis=0, return_counts=True)
    lost, counted = distinct.T
    return {"lost": lost.tolist(), "counted": counted.tolist(), "counts": counts.tolist()}


@dataclass(frozen=True, eq=False)
class Prospects:
    """What each row adds to its unit's term if a model gives one answer, a *hit*, or does not."""

    units: np.ndarray  # of each row, numbered from 0
    lost: np.ndarray  # for a miss and for a hit, of shape (2, rows)
    counted: np.ndarray

    @classmethod
    def of(cls, mean: Mean, sample: Sample, units: np.ndarray, miss: Any, hit: Any) -> Self:
        shares = np.zeros(len(units))
        shares[mean.rows] = 1
        shares /= np.maximum(1, np.bincount(units, shares))[units]
        lost, counted = (
            shares * [function(sample.truth, miss), function(sample.truth, hit)]
            for function in (mean.counted_loss, mean.counted)
        )
        return cls(units, lost, counted)

    def terms(self, chance_of_hit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what each unit is expected to lose, and to count."""
        lost, counted = (
            np.bincount(self.units, miss + chance_of_hit * (hit - miss))
            for miss, hit in (self.lost, self.counted)
        )
        return lost, counted


class Forecast:
    """One candidate's chance of a hit in each row, when that row is held out.

    A *margin* is negative for a miss, and says how clear the answer was. It is NaN if not tested.
    """

    def __init__(self, margins: np.ndarray) -> None:
        is_known = ~np.isnan(margins)
        self._sizes = np.sort(np.abs(margins[is_known]))
        self._counts = is_known.astype(float)
        self._sums = np.where(is_known, self._ranks(margins), 0)
        self._usual = float(np.mean(margins[is_known] >= 0))
        self._fits = -(np.log(_SPREADS / 0.025) ** 2) / 2  # the log posterior of each spread

    def _ranks(self, margins: np.ndarray) -> np.ndarray:
        """Give all kinds of score one scale, from -1 to 1."""
        ranks = np.searchsorted(self._sizes, np.abs(margins), "right")
        return np.copysign(ranks / len(self._sizes), margins)

    def _scores(self) -> np.ndarray:
        return self._sums / np.sqrt(np.maximum(1, self._counts * (self._counts + 1)))

    def add(self, margins: np.ndarray) -> None:
        rows = ~np.isnan(margins)
        agreements = self._scores()[rows] * np.copysign(1, margins[rows])
        self._fits += special.log_expit(agreements / _SPREADS[:, None]).sum(1)
        self._sums[rows] += self._ranks(margins[rows])
        self._counts[rows] += 1

    def chances(self) -> np.ndarray:
        chances = special.expit(self._scores() / _SPREADS[self._fits.argmax()])
        return np.where(self._counts > 0, chances, self._usual)


class Draw(NamedTuple):
    candidate: int
    held_out: np.ndarray  # for each unit
    log_ratio: float  # ln ρ/π


@dataclass(frozen=True, eq=False)
class SplitPosterior:
    """The splits and candidates that are expected to give the most evidence against one risk."""

    prospects: Prospects
    forecasts: Mapping[int, Forecast]  # a candidate that fails has none, but stays in the prior
    n_candidates: int
    bet: float
    risk: float

    def _log_factors(self, chance_of_hit: np.ndarray) -> np.ndarray:
        lost, counted = self.prospects.terms(chance_of_hit)
        return np.log1p(_stake(self.risk, self.bet, self.risk) * (self.risk * counted - lost))

    def draw(self, n_draws: int, rng: np.random.Generator) -> list[Draw]:
        """Multiply each unit's odds of being held out by the factor that it is expected to give."""
        tilts = {i: self._log_factors(one.chances()) for i, one in self.forecasts.items()}
        norms = [np.log1p(HELD_OUT * np.expm1(tilt)).sum() for tilt in tilts.values()]
        log_norm = special.logsumexp(norms) - math.log(self.n_candidates)
        draws = []
        for candidate in rng.choice(list(tilts), n_draws, p=special.softmax(norms)).tolist():
            tilt = tilts[candidate]
            held_out = rng.random(len(tilt)) < special.expit(special.logit(HELD_OUT) + tilt)
            draws.append(Draw(candidate, held_out, float(tilt[held_out].sum() - log_norm)))
        return draws

    def learn(self, draw: Draw, margins: np.ndarray) -> float:
        """Take in the margins of the rows that a draw held out, and return its ln(e · π/ρ)."""
        self.forecasts[draw.candidate].add(margins)
        return float(self._log_factors(margins >= 0)[draw.held_out].sum() - draw.log_ratio)


def risk_to_refute(prospects: Prospects, forecast: Forecast) -> float:
    """Guess where the bound will lie."""
    lost, counted = map(np.sum, prospects.terms(forecast.chances()))
    return float(special.betaincinv(lost + 1, max(0, counted - lost) + 1, 0.995))


def risk_that_refutes(bound: float, n: int) -> float:
    """Return the share of n losses at which a stable learner has 4 nats against this bound."""
    stake = HELD_OUT * _stake(bound, bet_size(n), bound)
    for_hit, for_miss = math.log1p(stake * bound), math.log1p(stake * (bound - 1))
    return max(0.1 / n, (for_hit - 4 / n) / (for_hit - for_miss))


def keep(
    draws: Sequence[Draw], log_weights: Sequence[float], rng: np.random.Generator
) -> tuple[int, float]:
    """Pick a draw in proportion to its weight. Return its position J, and ln(ρ K a_J / π).

    A draw that failed has the log weight -∞, and counts in K.
    """
    log_chances = special.log_softmax(log_weights)
    kept = int(rng.choice(len(draws), p=np.exp(log_chances)))
    return kept, float(draws[kept].log_ratio + math.log(len(draws)) + log_chances[kept])
