import itertools
import math

import mpmath
import numpy as np
import pytest
from scipy import stats

from skpacbayes._proof import splits
from skpacbayes._proof.splits import Forecast, Prospects, SplitPosterior

LEVELS = {"lost": [0, 0.25, 1], "counted": [1, 0.5, 1], "counts": [120, 10, 7]}


def evidence(levels, risk, bet):
    """Return ln e, in the form of the theory page."""
    cell = np.searchsorted(splits._EDGES, risk, "right") - 1
    middle = mpmath.mpf(splits._EDGES[cell : cell + 2].mean())
    odds = bet / mpmath.sqrt(middle * (1 - middle))
    beta = min(0.85, odds / (1 + middle * odds))
    return sum(
        count * mpmath.log(1 + beta * weight * (risk - lost / weight) / (1 - beta * risk))
        for lost, weight, count in zip(*levels.values(), strict=True)
    )


@pytest.mark.parametrize(("bet", "log_ratio"), [(0.3, 4.0), (0.05, -0.5), (2.0, 30.0)])
def test_the_limit_is_the_highest_risk_that_is_not_rejected(bet, log_ratio):
    bound = splits.limit(LEVELS, 500, bet, log_ratio, 0.6, 0.05)
    needed = log_ratio + math.log(0.6 / 0.05)
    assert evidence(LEVELS, bound * (1 - 1e-6), bet) < needed
    assert all(evidence(LEVELS, p, bet) >= needed for p in np.linspace(bound, 0.9999, 300))


def test_no_luck_undercuts_a_test_of_all_rows_without_an_error():
    perfect = {"lost": [0], "counted": [1], "counts": [150]}
    assert splits.limit(perfect, 500, 0.3, -5, 0.2, 0.3) == pytest.approx(1 - 0.3 ** (1 / 500))
    assert splits.limit(splits.levels_of(np.zeros(9), np.zeros(9)), 9, 0.3, 0, 1, 0.05) == 1


@pytest.mark.parametrize(
    "edit", [{"uniform": 0.1}, {"n": 100}, {"bet": -1}, {"levels": LEVELS | {"lost": [0, 0.6, 1]}}]
)
def test_impossible_figures_are_refused(edit):
    figures = {"levels": LEVELS, "n": 500, "bet": 0.3, "log_ratio": 4, "uniform": 1, "delta": 0.05}
    with pytest.raises(ValueError, match="not the figures"):
        splits.limit(**figures | edit)


def test_the_log_ratio_is_that_of_the_draws():
    """Three rows, two candidates and one that failed: count how often each split comes."""
    prospects = Prospects(np.arange(3), np.array([[1.0] * 3, [0.0] * 3]), np.ones((2, 3)))
    forecasts = {0: Forecast(np.array([2, -1, 0.1])), 2: Forecast(np.array([-3, np.nan, 1]))}
    draws = SplitPosterior(prospects, forecasts, 3, 0.5, 0.4).draw(20_000, np.random.default_rng(0))
    ratios = {(draw.candidate, *draw.held_out): draw.log_ratio for draw in draws}
    seen, expected = [], []
    for key in itertools.product((0, 2), *[(False, True)] * 3):
        prior = math.prod(0.3 if is_held else 0.7 for is_held in key[1:]) / 3
        expected.append(20_000 * prior * math.exp(ratios[key]))
        seen.append(sum((draw.candidate, *draw.held_out) == key for draw in draws))
    assert sum(expected) == pytest.approx(20_000)
    assert stats.chisquare(seen, expected).pvalue > 0.001


def test_a_failed_draw_is_never_kept_but_is_paid_for():
    draws, rng = [splits.Draw(0, np.zeros(1, bool), 2.0)] * 4, np.random.default_rng(0)
    weights = [-math.inf, math.log(3), 0.0, -math.inf]
    kept = [splits.keep(draws, weights, rng) for _ in range(400)]
    assert dict(kept) == pytest.approx({1: 2 + math.log(4 * 0.75), 2: 2 + math.log(4 * 0.25)})
    assert stats.binomtest(sum(position == 1 for position, _ in kept), 400, 0.75).pvalue > 0.001
