"""Bound an AUC by bets on pairs of rows: against a baseline's, or over subjects.

Disjoint pairs are independent, so the product of a fair bet on each has the mean 1. So has its
average over all pairings, which the figures here bound from below. The theory page has the proofs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse, special

# The bets suit pairs whose standard deviations are about these. Any are valid.
_PAIRED_DEVIATIONS, _SUBJECT_DEVIATIONS = (0.36, 0.14, 0.04), (0.2, 0.08, 0.03)
_HIGHEST_STAKE = 0.95
_STEPS = np.geomspace(1e-9, 1, 2**14)[:-1]  # of the way from the observed loss to 1
_MOST_SWEEPS = 100
_MOST_ROWS_FOR_ALL_STAKES = 2 * 10**6  # in one class
_MOST_COMPARISONS = 10**8  # of a subject with a row
_MOST_BINNED_SUBJECTS, _N_BINS = 10**6, 256


def _stakes(n_pairs: int, deviations: Sequence[float], delta: float) -> np.ndarray:
    ideal = math.sqrt(-2 * math.log(delta) / n_pairs) / np.array(deviations)
    return _HIGHEST_STAKE * np.tanh(ideal / _HIGHEST_STAKE)


def _lowest_refuted(
    log_wealths: Callable[[np.ndarray], np.ndarray], observed: float, delta: float
) -> float:
    """Return a loss at which the mean wealth of the bets reaches 1/δ, as it then does above."""
    losses = observed + (1 - observed) * _STEPS
    losses = losses[losses < 1]
    each = log_wealths(losses[:, None])
    wealth = special.logsumexp(each, axis=1) - math.log(each.shape[1])
    return float(losses[wealth >= 1e-6 - math.log(delta)].min(initial=1.0))


def _ranked(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the order of the scores, and their ranks in that order, which ties share."""
    order = np.argsort(scores)
    scores = scores[order]
    return order, np.cumsum(np.append(False, scores[1:] != scores[:-1]))


def _mass_below(ranks: np.ndarray, others: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Return, for each rank, the mass of the other ranks below it. Ties count half."""
    at = np.bincount(others, masses[: len(others)], ranks.max() + 1)
    tied = at[ranks]
    return at.cumsum(out=at)[ranks] - tied / 2


def paired_figures(
    own: np.ndarray, other: np.ndarray, is_positive: np.ndarray, delta: float
) -> dict[str, Any]:
    """Sum up two models' scores in the figures that `paired_limit` needs.

    A pair's change h is its loss under `own` minus that under `other`. The smaller class is filled
    up with rows whose changes are 0, so that the factors 1 - stake · h form a square matrix.
    """
    # In the order of one model's scores, most of the look-ups below run through memory in turn.
    ranks = np.empty((2, len(own)), np.intp)
    order, ranks[0] = _ranked(own)
    other_order, other_ranks = _ranked(other[order])
    ranks[1, other_order], is_positive = other_ranks, is_positive[order]
    positives, negatives = ranks.compress(is_positive, 1), ranks.compress(~is_positive, 1)
    few, many = sorted([positives.shape[1], negatives.shape[1]])

    def lead(rows: np.ndarray, others: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """Return how much more of the others' mass each row outscores under `own`, on average."""
        found = _mass_below(rows[0], others[0], masses) - _mass_below(rows[1], others[1], masses)
        return np.pad(found / many, (0, many - len(found)))

    leads = lead(positives, negatives, np.ones(many))

    def log_product(stake: float) -> float:
        """Scale the rows and columns in turn, until the matrix is nearly doubly stochastic."""
        row_means = 1 + stake * leads
        for _ in range(_MOST_SWEEPS):
            rows = 1 / row_means
            columns = 1 / (rows.mean() - stake * lead(negatives, positives, rows))
            row_means = columns.mean() + stake * lead(positives, negatives, columns)
            excess, least = rows * row_means - 1, (1 - stake) * rows.min() * columns.min()
            if excess.max() < least and (cost := excess @ excess / least) < 0.01:
                found = -np.log(rows * columns).sum() - cost - 1e-10 * many
                return math.floor(1e4 * found) / 1e4  # so that the order of the rows does not show
        return few * math.log1p(-stake)

    stakes = _stakes(few, _PAIRED_DEVIATIONS, delta)
    if many <= _MOST_ROWS_FOR_ALL_STAKES:
        products = list(map(log_product, stakes))
    else:  # any bet may be written off, so work out only the most promising
        deviation = leads[: positives.shape[1]].std() * many / negatives.shape[1] * math.sqrt(2)
        best = np.abs(np.log(_PAIRED_DEVIATIONS) - math.log(deviation + 1e-9)).argmin()
        products = (few * np.log1p(-stakes)).tolist()
        products[best] = log_product(stakes[best])
    return {
        "loss": round(-2 * many * leads.sum()) / (2 * few * many),
        "log_products": products,
        "n_positives": positives.shape[1],
        "n_negatives": negatives.shape[1],
    }


def paired_limit(figures: Mapping[str, Any], delta: float) -> float:
    """Limit the model's loss minus the baseline's."""
    few = min(figures["n_positives"], figures["n_negatives"])
    stakes = _stakes(few, _PAIRED_DEVIATIONS, delta)
    log_products = np.array(figures["log_products"])
    return _lowest_refuted(
        lambda change: log_products - few * np.log1p(-stakes * change), figures["loss"], delta
    )


def subject_figures(
    scores: np.ndarray, is_positive: np.ndarray, owners: np.ndarray, delta: float
) -> dict[str, Any]:
    """Sum up the scores in the figures that `subject_limit` needs. Subjects are numbered from 0.

    Take a random row from each of two subjects. The pair has *lost* the chance that these are of
    both classes and ranked wrongly, and *kept* the chance that they are ranked rightly. The figures
    are the means over all pairs of ln(1 - stake · lost), of kept / (1 - stake · lost), and of the
    square of that.
    """
    sizes, (order, ranks) = np.bincount(owners), _ranked(scores)
    owners, is_positive = owners[order], is_positive[order]
    n, masses, shares = len(sizes), 1 / sizes[owners], np.bincount(owners, is_positive) / sizes
    stakes = _stakes(n // 2, _SUBJECT_DEVIATIONS, delta)[:, None]

    def lost_against(chosen: np.ndarray) -> np.ndarray:
        """Return what each subject has lost against the rows that have these masses."""
        positive = np.bincount(ranks, chosen * is_positive)
        negative = np.bincount(ranks, chosen * ~is_positive)
        below = positive.cumsum() - positive / 2
        above = negative[::-1].cumsum()[::-1] - negative / 2
        return np.bincount(owners, masses * np.where(is_positive, above[ranks], below[ranks]))

    all_lost, all_mixed = lost_against(masses).sum(), 2 * shares.sum() * (1 - shares).sum()
    sums = np.zeros((3, len(stakes)))
    if n * len(scores) <= _MOST_COMPARISONS:
        for subject, share in enumerate(shares):
            lost = lost_against(masses * (owners == subject))
            kept = share * (1 - shares) + shares * (1 - share) - lost
            lost[subject] = kept[subject] = 0
            left = 1 - stakes * lost
            sums += np.sum([np.log(left), kept / left, (kept / left) ** 2], axis=2)
    else:  # limits on the same three, from moments
        is_binned = n <= _MOST_BINNED_SUBJECTS
        squares = _sum_of_squares(ranks, is_positive, owners, masses) if is_binned else all_lost
        sums[0] = (stakes * (squares - all_lost) + np.log1p(-stakes) * squares)[:, 0]
        sums[1] = max(0.0, all_mixed - 2 * shares @ (1 - shares) - all_lost)
        sums[2] = 2 * (shares @ shares * np.sum((1 - shares) ** 2) + (shares @ (1 - shares)) ** 2)
    # Ten digits do not show the order of the rows.
    means = [[float(f"{value:.10g}") for value in row] for row in sums / (n * (n - 1))]
    return {"loss": float(f"{all_lost / all_mixed:.10g}"), "means": means, "n": n}


def _sum_of_squares(
    ranks: np.ndarray, is_positive: np.ndarray, owners: np.ndarray, masses: np.ndarray
) -> float:
    """Bound Σ lost² over ordered pairs of subjects, by calling all pairs in one bin wrong."""
    columns = ranks * _N_BINS // (ranks.max() + 1) + _N_BINS * ~is_positive
    table = sparse.csr_array((masses, (owners, columns)), (owners.max() + 1, 2 * _N_BINS))
    is_wrong = np.kron([[0, 1], [0, 0]], np.triu(np.ones((_N_BINS, _N_BINS))))
    product = (is_wrong + is_wrong.T) @ (table.T @ table).toarray()
    return float(np.sum(product * product.T))


def subject_limit(figures: Mapping[str, Any], delta: float) -> float:
    """Limit the loss p, by the factors 1 + stake · (kept · p / (1 - p) - lost)."""
    n_pairs, (log_left, kept, kept_squared) = figures["n"] // 2, np.array(figures["means"])
    stakes = _stakes(n_pairs, _SUBJECT_DEVIATIONS, delta)
    typical = np.maximum(kept_squared, 1e-100) / np.maximum(kept, 1e-100)

    def log_wealths(loss: np.ndarray) -> np.ndarray:
        gain = kept * np.log1p(stakes * loss / (1 - loss) * typical) / typical
        return n_pairs * (gain * (1 - 1e-8) + log_left * (1 + 1e-8))

    return _lowest_refuted(log_wealths, figures["loss"], delta)
