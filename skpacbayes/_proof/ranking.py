"""Bound 1 - AUC, the chance that a negative row outscores a positive one. Ties count half.

Pair each row of the smaller class with a random row of its own from the larger one. The pairs are
independent, so Chernoff's bound applies to them. Averaging it over all pairings takes away the
variance that the pairing alone adds. The theory page has the proof.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

# Ranges of the true loss. Each has its own exponent, which owes nothing to the scores.
_EDGES = np.concatenate([[0], special.expit(np.arange(-600, 200) / 20), [1]])
# The exponents suit classes that each explain this share of a pair's variance. Any share is valid.
_EXPLAINED = 0.3


def ranking_figures(positives: np.ndarray, negatives: np.ndarray) -> dict[str, Any]:
    """Sum up the scores of the two classes in the figures that `ranking_limit` needs."""
    few, many = sorted((np.sort(positives), np.sort(negatives)), key=len)
    below, ties = _places(few, many)
    above = len(many) - below - ties
    wrong = above if len(positives) <= len(negatives) else below
    n_pairs = len(few) * len(many)
    # A pair's outcome is 0, 1/2 or 1. Its variances are the same whichever order counts as wrong.
    means = (below + ties / 2) / len(many)
    given_few = np.mean((below + ties / 4) / len(many) - means**2)
    outscored, tied = _places(many, few)
    between_many = np.var((outscored + tied / 2) / len(few))
    return {
        "loss": int(2 * wrong.sum() + ties.sum()) / (2 * n_pairs),
        "pairing_variance": max(0.0, float(given_few - between_many * len(few) / len(many))),
        "n_positives": len(positives),
        "n_negatives": len(negatives),
    }


def _places(scores: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count, for each score, the sorted `others` that are lower and those that are equal."""
    below = np.searchsorted(others, scores, "left")
    return below, np.searchsorted(others, scores, "right") - below


def ranking_limit(figures: Mapping[str, Any], delta: float) -> float:
    """Return the highest true loss that the test of its own range does not refute."""
    few, many = sorted((figures["n_positives"], figures["n_negatives"]))
    low, high = _EDGES[:-1], _EDGES[1:]
    nats = -math.log(delta) / few
    variance = _EXPLAINED * (1 + few / many) * high * np.maximum(1 - high, 0.1)
    s = np.sqrt(2 * nats / variance)
    bite = -np.expm1(-s)
    exponent = s * figures["loss"] - (s - bite) * figures["pairing_variance"] + nats
    limits = -np.expm1(-exponent - 1e-13 * (s + exponent)) / bite * (1 + 1e-13)  # rounded up
    return float(np.minimum(limits, high)[limits >= low].max())
