"""Buehler's limits, by their exact chance of failing at every pair of rates on a grid."""

import itertools

import numpy as np
import pytest
from scipy import stats

from skpacbayes._proof import rules, two_binomials

RATES = np.r_[1e-9, np.linspace(0.002, 0.998, 300), 1]
FIRST, SECOND = np.meshgrid(RATES, RATES, indexing="ij")
HIGH, LOW = np.maximum(FIRST, SECOND), np.minimum(FIRST, SECOND)
RISKS = {
    "gap": (rules.pairs_of_groups, (False, 1), HIGH - LOW),
    "gap from below": (rules.pairs_of_groups, (False, -1), HIGH - LOW),
    "ratio": (rules.pairs_of_groups, (True, 1), 1 - LOW / HIGH),
    "ratio from below": (rules.pairs_of_groups, (True, -1), 1 - LOW / HIGH),
    "two classes": (rules.exact_classes, ([0.3, 0.7],), 0.3 * FIRST + 0.7 * SECOND),
    "share": (rules.share_of_two, (0.8,), 0.8 * FIRST / (0.8 * FIRST + 0.2 * SECOND)),
}


@pytest.mark.parametrize(("sizes", "delta"), [((4, 7), 0.05), ((1, 11), 0.3)])
@pytest.mark.parametrize("risk", RISKS)
def test_the_worst_case_is_just_within_delta(risk, sizes, delta, monkeypatch):
    monkeypatch.setattr(two_binomials, "_GRIDS", (16, 128))
    rule, inputs, truth = RISKS[risk]
    failures = 0
    for counts in itertools.product(*(range(size + 1) for size in sizes)):
        found = rule(counts, sizes, *inputs, delta)
        chance = np.outer(
            *(stats.binom.pmf(k, n, RATES) for k, n in zip(counts, sizes, strict=True))
        )
        failures += chance * (found.side * (truth - found.bound) > 0)
    assert delta * (0.9 if found.side == 1 else 0.4) < failures.max() <= delta


@pytest.mark.parametrize("counts", [(0, 1), (3, 0), (5_100, 3_900), (49_990, 40_000)])
def test_coarse_blocks_of_counts_only_loosen_the_limit(counts):
    """On the line where the gap equals the limit, no rates leave the outcome likely."""
    sizes = 50_000, 40_000
    limit = two_binomials.highest_contrast([tuple(zip(counts, sizes, strict=True))], False, 0.05)
    first, second = (
        two_binomials.Rate(counts[0], sizes[0]),
        two_binomials.Rate(sizes[1] - counts[1], sizes[1]),
    )
    near = [np.arange(max(0, r.hits - 700), min(r.size, r.hits + 700) + 1) for r in (first, second)]
    (a, reach_a), (b, reach_b) = first.score(near[0][:, None], 0.05), second.score(near[1], 0.05)
    scores = a + b + np.hypot(reach_a, reach_b)
    assert (np.diff(scores, axis=0) > 0).all() and (np.diff(scores, axis=1) > 0).all()
    is_no_higher = scores <= scores[near[0] == first.hits][0, near[1] == second.hits]
    low, high = two_binomials.interval(first.hits, first.size, 0.05 / 400)
    other_low, other_high = two_binomials.interval(second.hits, second.size, 0.05 / 400)
    rates = np.linspace(max(low, 1 + limit - other_high), min(high, 1 + limit - other_low), 30)
    chances = stats.binom.pmf(near[0], first.size, rates[:, None])
    others = stats.binom.pmf(near[1], second.size, np.minimum(1, 1 + limit - rates[:, None]))
    assert 0.045 < np.sum((chances @ is_no_higher) * others, axis=1).max() <= 0.05 * 0.99


def test_many_groups_give_the_highest_of_their_pairs_limits():
    rng = np.random.default_rng(0)
    sizes = rng.integers(5, 60, size=5)
    pairs = list(itertools.permutations(zip(rng.binomial(sizes, 0.2), sizes, strict=True), 2))
    highest = max(two_binomials.highest_contrast([pair], False, 0.05) for pair in pairs)
    assert two_binomials.highest_contrast(pairs, False, 0.05) == pytest.approx(highest, rel=0.01)


@pytest.mark.parametrize("delta", [1e-200, 0.999])
def test_extreme_levels_and_groups_without_rows(delta):
    for ratio, side in itertools.product((False, True), (1, -1)):
        for counts, sizes in (
            ([0, 0], [0, 0]),
            ([0, 9], [0, 9]),
            ([0, 0], [3, 9]),
            ([3, 1], [3, 9]),
        ):
            found = rules.pairs_of_groups(counts, sizes, ratio, side, delta)
            assert 0 <= found.bound <= 1
            assert side * (found.bound - found.loss) >= 0
    assert rules.pairs_of_groups([0, 0], [0, 0], False, 1, delta).bound == 1
