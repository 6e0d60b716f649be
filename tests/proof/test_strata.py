import itertools

import numpy as np
import pytest
from scipy import optimize, stats

from skpacbayes import bounds
from skpacbayes._proof import rules
from skpacbayes._proof.strata import exact_error_limit, union_is_tighter, weighted_error_limit


@pytest.mark.parametrize("delta", [1e-100, 0.05, 0.9])
@pytest.mark.parametrize(("errors", "n"), [(0, 1), (0, 10**6), (30, 200), (4, 5), (5, 5)])
def test_equal_classes_give_chernoffs_bound_on_all_their_rows(errors, n, delta):
    chernoff = bounds.monte_carlo(errors / n, 4 * n, delta)
    limit = weighted_error_limit([errors] * 4, [n] * 4, [0.25] * 4, delta)
    assert chernoff - 1e-14 <= limit <= chernoff * (1 + 1e-5)


def test_unequal_classes_match_a_search_over_the_true_rates():
    errors, sizes, shares = np.array([1, 40]), np.array([15, 200]), np.array([0.3, 0.7])
    observed = shares @ (errors / sizes)

    def log_chernoff(rates):
        def exponent(s):
            return s * observed + sizes @ np.log1p(rates * np.expm1(-s * shares / sizes))

        return optimize.minimize_scalar(exponent, bounds=(0, 1000)).fun

    def highest(first):
        second = optimize.brentq(lambda p: log_chernoff([first, p]) - np.log(0.05), 0, 0.9)
        return shares @ [first, second]

    found = -optimize.minimize_scalar(lambda p: -highest(p), bounds=(0, 0.7)).fun
    assert found <= weighted_error_limit(errors, sizes, shares, 0.05) <= found + 1e-6


def test_coverage_over_all_samples():
    sizes, shares, delta = [3, 9], [0.6, 0.4], 0.3
    samples = np.array(list(itertools.product(range(4), range(10))))
    limits = np.array([weighted_error_limit(errors, sizes, shares, delta) for errors in samples])
    rates = np.random.default_rng(0).beta(0.5, 0.5, (3000, 2))
    mass = stats.binom.pmf(samples, sizes, rates[:, None]).prod(axis=2)
    failures = np.sum(mass * (limits < (rates @ shares)[:, None]), axis=1)
    assert delta / 2 < failures.max() <= delta


def test_a_class_without_rows_adds_its_share_and_the_order_does_not_matter():
    limit = weighted_error_limit([3, 0, 7, 1], [50, 0, 90, 4], [0.3, 0.2, 0.5, 0], 0.05)
    assert limit == pytest.approx(0.2 + weighted_error_limit([3, 7], [50, 90], [0.3, 0.5], 0.05))
    assert limit == weighted_error_limit([7, 3, 0], [90, 50, 0], [0.5, 0.3, 0.2], 0.05)
    assert weighted_error_limit([0, 0], [0, 0], [0.5, 0.5], 0.05) == 1


def test_the_union_wins_for_a_small_class_beside_a_large_one():
    assert union_is_tighter([100, 2000], [0.5, 0.5], 0.05)
    assert not union_is_tighter([1000, 1000], [0.5, 0.5], 0.05)
    assert not union_is_tighter([200] * 10, [0.1] * 10, 0.05)


@pytest.mark.parametrize(("delta", "least"), [(0.05, 0.045), (0.3, 0.28), (0.8, 0.5)])
def test_the_worst_case_of_equal_classes(delta, least):
    totals = np.array(list(itertools.product(range(5), repeat=3))).sum(axis=1)
    spread = ([(total + i) // 3 for i in range(3)] for total in range(13))
    limits = np.array([exact_error_limit(one, [4] * 3, [1 / 3] * 3, delta) for one in spread])
    assert limits[3] == pytest.approx(max(stats.beta.isf(delta, 4, 9), 4 / 12))
    rng = np.random.default_rng(0)
    rates = np.r_[rng.beta(0.3, 0.3, (3000, 3)), rng.random((500, 1)).repeat(3, axis=1)]
    each = stats.binom.pmf(np.arange(5), 4, rates[:, :, None])
    mass = np.einsum("ti,tj,tk->tijk", *each.transpose(1, 0, 2)).reshape(len(rates), -1)
    failures = np.sum(mass * (limits[totals] < rates.mean(axis=1)[:, None]), axis=1)
    assert least < failures.max() <= delta


@pytest.mark.parametrize(
    ("table", "is_even"),
    [
        ([[300, 20, 5, 0], [40, 90, 9, 1], [2, 9, 30, 4], [0, 6, 7, 11]], False),
        ([[90, 20, 5, 0], [4, 90, 9, 1], [2, 9, 99, 4], [9, 6, 7, 101]], True),
    ],
)
def test_macro_f1_covers_all_recalls_and_precisions_within_their_own_limits(table, is_even):
    right, sizes = np.diagonal(table), np.array([np.sum(table, axis=1), np.sum(table, axis=0)])
    n, wrong, tail = sizes[0].sum(), sizes - right, 0.01 / 16
    low, high = stats.beta.ppf(tail, wrong, right + 1), stats.beta.isf(tail, wrong + 1, right)
    errors = low + (high - low) * np.random.default_rng(0).beta(0.2, 0.2, (100_000, 2, 4))
    losses = 1 - stats.hmean(1 - errors, axis=1).mean(axis=1)
    for side, counts, rates in ((1, wrong, errors), (-1, [right, right], 1 - errors)):
        if is_even:
            means = np.sum(rates * sizes / n, axis=2)
            most = stats.beta.isf(0.02, counts[0].sum() + 1, n - counts[0].sum())
        else:
            means, each = rates.mean(axis=2), zip(counts, sizes, strict=True)
            most = [weighted_error_limit(*one, [0.25] * 4, 0.02) for one in each]
        worst = (side * losses[(means <= most).all(axis=1)]).max()
        found = rules.macro_f1(right, *sizes, n, side, 0.05)
        assert found.loss == pytest.approx(1 - np.mean(2 * right / sizes.sum(axis=0)))
        assert worst <= side * found.bound < worst + 0.03
