"""Bound a model's loss of F1 or of precision minus a baseline's, on the same independent rows.

Each loss is a ratio of two means. At the true ratios, a row's two terms lost - ratio · weight have
a difference of mean 0, which Gaffke's tail tests. Each model's own limit confines the ratios.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .. import _gaffke
from .two_binomials import interval

_BRACKET_SHARE = 0.15  # of δ, for each model's own limit
_N_CELLS = 16
# The eight kinds of row: whether it has the label, and whether each model says so.
_IS_TRUE, *_SAYS = np.indices((2, 2, 2)).reshape(3, 8)


def count_kinds(is_true: np.ndarray, own: np.ndarray, other: np.ndarray) -> list[int]:
    return np.bincount(4 * is_true + 2 * own + other, minlength=8).tolist()


def limit(counts: Sequence[int], metric: str, delta: float) -> tuple[float, float]:
    """Return the limit, and the observed difference."""
    times, says = np.array(counts), np.array(_SAYS)
    weights = {"precision": says, "f1": says + _IS_TRUE}[metric]
    lost = (says != _IS_TRUE) & (weights > 0)
    wrong, counted = lost @ times, (weights > 0) @ times
    # For each model: the lower limit, the upper one, and the share of counted rows that are wrong.
    shares = np.array(
        [
            [*interval(errors, n, delta * _BRACKET_SHARE), errors / n if n else 1.0]
            for errors, n in zip(wrong, counted, strict=True)
        ]
    )
    (_, high, own), (low, _, other) = shares / (2 - shares) if metric == "f1" else shares

    def is_refuted(change: float) -> bool:
        """Test it in each cell of the baseline's loss, with each term at its highest there."""
        edges = np.linspace(low, min(1.0, high - change), _N_CELLS + 1)[:, None]
        terms = (lost[0] - (edges + change) * weights[0]) - (lost[1] - edges * weights[1])
        level = delta * (1 - 2 * _BRACKET_SHARE)
        cells = np.maximum(terms[:-1], terms[1:]) + 1e-15
        return all(_gaffke.tail_of_zero_mean(cell, times) <= level for cell in cells)

    allowed, refuted = own - other, high - low
    for _ in range(12):
        middle = (allowed + refuted) / 2
        allowed, refuted = (allowed, middle) if is_refuted(middle) else (middle, refuted)
    return min(1.0, math.fsum([refuted, 1e-15])), float(own - other)
