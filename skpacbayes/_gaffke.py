"""Gaffke's upper limit on E[weight · loss] / E[weight], from independent terms.

Losses and weights lie in [0, 1]. With an independent exponential variable E for each term, and one
more, the *tail* at t is Pr[Σ weight · (loss - t) · E + (1 - t) · E₀ ≥ 0]. It falls as t rises,
and at the true ratio it is a p-value (Vlassis and Thomas, 2026). The theory page has the proofs.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import optimize, special

Levels = Mapping[str, Sequence[float]]

_MAX_LEVELS = 256
_STEP = 0.25
_NODES = _STEP * np.arange(1, 45)  # beyond them, the integrand is below 1e-11 of the integral


def levels(losses: np.ndarray, weights: np.ndarray | None = None) -> dict[str, list[Any]]:
    """Count the distinct terms. If there are too many, merge neighbours into their mean."""
    if weights is None:
        loss, count = np.unique(np.asarray(losses, dtype=float), return_counts=True)
        weight = np.ones(len(loss))
    else:
        weight = np.asarray(weights, dtype=float)
        pairs, count = np.unique(np.where(weight > 0, losses, 0) + 1j * weight, return_counts=True)
        loss, weight = pairs.real, pairs.imag
    if len(count) > _MAX_LEVELS:
        return _merged(loss, weight, count)
    return {"losses": loss.tolist(), "weights": weight.tolist(), "counts": count.tolist()}


def _merged(loss: np.ndarray, weight: np.ndarray, count: np.ndarray) -> dict[str, list[Any]]:
    """Merge terms that are alike at a `centre` near the limit, and record how far they moved."""
    mean, deviation = _moments(loss, weight, count)
    centre = min(1.0, mean + 2 * deviation)
    order = np.argsort(weight * (loss - centre), kind="stable")
    loss, weight, count = loss[order], weight[order], count[order]
    term = weight * (loss - centre)
    # Any cells are valid. These have about the least squared error.
    position = np.cumsum(np.diff(term, prepend=term[0]) ** (2 / 3))
    edges = np.linspace(0, position[-1], _MAX_LEVELS, endpoint=False)
    starts = np.unique(np.searchsorted(position, edges))
    counts, mass, lost = (np.add.reduceat(count * v, starts) for v in (1, weight, weight * loss))
    losses, weights = lost / np.where(mass > 0, mass, 1), mass / counts

    def norms(values: np.ndarray, means: np.ndarray) -> list[float]:
        moves = values - np.repeat(means, np.diff(starts, append=len(values)))
        return [math.sqrt(np.sum(count * moves**2)), float(np.abs(moves).max())]

    return {
        "losses": losses.tolist(),
        "weights": weights.tolist(),
        "counts": counts.tolist(),
        "centre": [centre],
        "term_moves": norms(term, weights * (losses - centre)),
        "weight_moves": norms(weight, weights),
    }


def tail(levels: Levels, t: float) -> float:
    """Return the p-value of "the ratio is at least t", rounded up."""
    return min(1.0, math.nextafter(math.exp(_log_tail(levels, t)), 1))


def tail_of_zero_mean(values: np.ndarray, counts: np.ndarray) -> float:
    """Test that a term which can take only these values has a mean of at least 0."""
    losses = values[counts > 0] / values.max()
    return tail({"losses": [*losses], "weights": [1], "counts": [*counts[counts > 0]]}, 0.0)


def limit(levels: Levels, delta: float) -> float:
    """Return a t whose tail is at most `delta`, and that is hardly above the lowest such t."""
    passed = [1.0]

    @functools.cache
    def excess(log_odds: float) -> float:
        t = float(special.expit(log_odds))
        gap = _log_tail(levels, t) - math.log(delta)
        if gap <= 0:
            passed.append(t)
        return gap

    # The search needs no trust: only a t that passed is returned. At log odds of 36, t is nearly 1.
    mean, deviation = _moments(*_columns(levels))
    step = deviation / (mean * (1 - mean)) if mean < 1 else 1.0
    low = high = min(36.0, special.logit(mean) - special.ndtri(delta) * step)
    while excess(high) > 0 and high < 36:
        low, high, step = high, min(36.0, high + step), 2 * step + 1e-9
    while excess(low) <= 0:
        low, high, step = low - step, low, 2 * step + 1e-9
    if excess(high) <= 0:
        optimize.brentq(excess, low, high, xtol=1e-10)
    return min(passed)


def _columns(levels: Levels) -> list[np.ndarray]:
    return [np.asarray(levels[key], dtype=float) for key in ("losses", "weights", "counts")]


def _moments(loss: np.ndarray, weight: np.ndarray, count: np.ndarray) -> tuple[float, float]:
    """Return the ratio with one more term of 1, and a rough standard error."""
    mass = np.sum(count * weight) + 1
    mean = (np.sum(count * weight * loss) + 1) / mass
    spread = np.sum(count * (weight * (loss - mean)) ** 2) + (1 - mean) ** 2
    return float(mean), math.sqrt(spread) / mass


def _log_tail(levels: Levels, t: float) -> float:
    if t >= 1:
        return 0.0 if t == 1 else -math.inf  # 1 is always a limit, so nothing is claimed there
    loss, weight, count = _columns(levels)
    scale, count = np.append(weight * (loss - t) / (1 - t), 1), np.append(count, 1)
    if "centre" not in levels:
        return _log_chance(scale, count, 0.0)
    # Merging changed the sum by a variable of mean 0. By Bernstein's inequality, that exceeds the
    # shift with a chance of at most exp(-nats), for any nats. The last term is for rounding.
    distance = abs(t - levels["centre"][0])
    norm, most = np.add(levels["term_moves"], distance * np.asarray(levels["weight_moves"]))
    nats = 8 - min(0.0, _saddle(scale, count, 0.0)[1])
    shift = norm * math.sqrt(2 * nats) + most * nats + 1e-13 * count.sum()
    return float(np.logaddexp(_log_chance(scale, count, shift / (1 - t)), -nats))


def _saddle(scale: np.ndarray, count: np.ndarray, shift: float) -> tuple[float, float]:
    """Return the s in (0, 1) that minimises M(s) / s, and ln M(s). See `_log_chance` for M."""
    n = count.sum()
    s = optimize.brentq(
        lambda s: s * (shift + count @ (scale / (1 - scale * s))) - 1,
        *(0.5 / (n + shift + 1), 1 - 0.5 / (n + 2)),
        xtol=1e-300,
        maxiter=500,
    )
    return s, float(shift * s - count @ np.log1p(-scale * s))


def _log_chance(scale: np.ndarray, count: np.ndarray, shift: float) -> float:
    """Return ln Pr[shift + Σ scale · Gamma(count) ≥ 0], rounded up. The largest scale is 1.

    If M is the sum's moment generating function, the chance is the integral of M(s) / (2πi s) up
    through the saddle point. Along the path of steepest descent that is real and positive: where
    it has fallen by exp(-u²/2), let the path's height be y(u). The chance is then the integral of
    y(u) · u · exp(-u²/2) over u > 0, times M(s) / (π s) at the saddle.
    """
    if scale.min() >= 0:
        return 0.0
    s, log_chernoff = _saddle(scale, count, shift)
    # At s + z, the logarithm of M(s) / s has fallen by Σ count · ln(1 + rate · z) - shift · z.
    rate, count = np.append(-scale / (1 - scale * s), 1 / s), np.append(count, 1)
    wanted = _NODES**2 / 2
    z = 1j * _NODES / math.sqrt(count @ rate**2)
    for _ in range(50):  # Newton's method, in logarithms. Each node has one root with Im z > 0.
        x, y = np.outer(z.real, rate), np.outer(z.imag, rate)
        size = x * (2 + x) + y * y  # |1 + rate · z|² - 1
        fall = np.log1p(size) @ count / 2 + 1j * (np.arctan2(y, 1 + x) @ count) - shift * z
        slope = ((size - x) / (1 + size)) @ count + 1j * ((y / (1 + size)) @ count) - shift * z
        step = np.log(wanted / fall) * fall / slope
        angle = np.angle(z)
        turn = np.clip(step.imag, -0.7 * angle, 0.7 * (np.pi - angle))
        z = z * np.exp(np.clip(step.real, -5, 5) + 1j * turn)
        if np.abs(step).max() < 1e-6:  # the error that is left is about its square
            break
    else:
        return min(0.0, log_chernoff + 1e-6)
    terms = _STEP * z.imag * _NODES * np.exp(-wanted)
    # The trapezoid rule converges geometrically, so its gap to the rule with half of the nodes far
    # exceeds its error. The last term exceeds that of the floating-point sums.
    margin = abs(1 - 2 * terms[1::2].sum() / terms.sum()) + 1e-9 + 1e-14 * count.sum()
    return min(0.0, log_chernoff + math.log(terms.sum() / (math.pi * s)) + margin)
