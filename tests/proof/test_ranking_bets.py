"""The bets on an AUC, against their exact averages over all pairings."""

import itertools

import numpy as np
import pytest
from scipy import stats

from skpacbayes._proof import ranking_bets as bets


def wrong_pairs(scores, is_positive):
    positives, negatives = scores[is_positive, None], scores[~is_positive]
    return (positives < negatives) + (positives == negatives) / 2


@pytest.mark.parametrize("sizes", [(1, 1), (1, 4), (5, 5), (3, 6), (6, 2)])
def test_the_paired_figures_bound_the_average_over_all_pairings_from_below(sizes):
    rng, (few, many) = np.random.default_rng(0), sorted(sizes)
    pairings = np.array(list(itertools.permutations(range(many), few)))
    for delta in [0.05, 0.9, 0.9999] * 10:
        is_positive = rng.permutation(np.repeat([True, False], sizes))
        own, other = rng.integers(rng.choice([2, 4, 99]), size=(2, few + many))
        changes = wrong_pairs(own, is_positive) - wrong_pairs(other, is_positive)
        changes = (changes if sizes[0] == few else changes.T)[np.arange(few), pairings]
        figures = bets.paired_figures(own, other, is_positive, delta)
        stakes = bets._stakes(few, bets._PAIRED_DEVIATIONS, delta)
        exact = np.log([np.prod(1 - stake * changes, axis=1).mean() for stake in stakes])
        assert figures["loss"] == pytest.approx(changes.mean())
        assert (figures["log_products"] <= exact + 1e-12).all()
        assert (figures["log_products"] >= exact - 1.5 * stakes**2 - 0.02).all()


def test_a_large_sample_works_out_one_stake_and_loses_little(monkeypatch):
    rng, is_positive = np.random.default_rng(0), np.arange(20_000) % 3 == 0
    own = rng.normal(2.0 * is_positive)
    scores, margins = (own, rng.normal(own)), []
    for most in (10**6, 0):
        monkeypatch.setattr(bets, "_MOST_ROWS_FOR_ALL_STAKES", most)
        figures = bets.paired_figures(*scores, is_positive, 0.05)
        margins.append(bets.paired_limit(figures, 0.05) - figures["loss"])
    assert margins[0] < margins[1] < 1.2 * margins[0]


def samples_of_three_kinds(n):
    return np.array([c for c in itertools.product(range(n + 1), repeat=3) if sum(c) == n])


def masses(samples, chances):
    mass = stats.multinomial.pmf(samples, samples[0].sum(), [1 / 3] * 3)
    return mass * np.prod((3 * chances[:, None]) ** samples, axis=2)


def test_the_paired_worst_case_over_all_samples_of_three_kinds_of_row():
    kinds, delta = np.array([[0, 2], [1, 0], [2, 2]]), 0.3  # the two models' scores
    counts, is_positive = list(map(samples_of_three_kinds, (3, 4))), np.arange(7) < 3
    limits = []
    for sample in itertools.product(*counts):
        scores = np.concatenate([kinds.repeat(one, axis=0) for one in sample]).T
        limits.append(bets.paired_limit(bets.paired_figures(*scores, is_positive, delta), delta))
    own, other = (wrong_pairs(np.tile(one, 2), np.arange(6) < 3) for one in kinds.T)
    chances = np.random.default_rng(0).dirichlet([0.3] * 3, (2, 2000))
    truths = np.einsum("ti,ij,tj->t", chances[0], own - other, chances[1])
    mass = np.einsum("ti,tj->tij", *map(masses, counts, chances)).reshape(2000, -1)
    assert delta / 4 < np.sum(mass * (limits < truths[:, None]), axis=1).max() <= delta


def subject_pairs(scores, is_positive, owners):
    """Return what each pair of subjects has lost, and its chance of giving both classes."""
    share = np.eye(owners.max() + 1)[owners] / np.bincount(owners)
    wrong = wrong_pairs(scores, is_positive)
    lost, mixed = (share[is_positive].T @ one @ share[~is_positive] for one in (wrong, wrong < 2))
    return lost + lost.T, mixed + mixed.T


@pytest.mark.parametrize(("most_comparisons", "most_binned"), [(0, 0), (0, 200), (10**8, 0)])
@pytest.mark.parametrize("n", [5, 31, 200])
def test_the_bets_on_subjects_have_won_at_the_limit(n, most_comparisons, most_binned, monkeypatch):
    monkeypatch.setattr(bets, "_MOST_BINNED_SUBJECTS", most_binned)
    monkeypatch.setattr(bets, "_MOST_COMPARISONS", most_comparisons)
    rng, delta = np.random.default_rng(n), 0.3
    for decimals in (0, 5):
        owners = np.arange(n).repeat(rng.integers(1, 7, size=n))
        is_positive = rng.random(len(owners)) < rng.beta(0.7, 0.7, n)[owners]
        scores = (rng.normal(rng.normal(size=n)[owners]) + 2 * is_positive).round(decimals)
        figures = bets.subject_figures(scores, is_positive, owners, delta)
        limit = bets.subject_limit(figures, delta)
        lost, mixed = subject_pairs(scores, is_positive, owners)
        assert figures["loss"] == pytest.approx(lost.sum() / mixed.sum())
        gains = ((limit * mixed - lost) / (1 - limit))[np.triu_indices(n, 1)]
        stakes = bets._stakes(n // 2, bets._SUBJECT_DEVIATIONS, delta)[:, None]
        # By Jensen's inequality, this is below the average over all pairings.
        wealth = np.exp(n // 2 * np.log1p(stakes * gains).mean(axis=1)).mean()
        assert 1 <= wealth * delta < (1.3 if most_comparisons else np.inf)


def test_the_worst_case_over_all_samples_of_three_kinds_of_subject():
    kinds, n, delta = [[(0, True)], [(1, False)], [(2, True), (0, False), (2, True)]], 12, 0.3

    def rows(counts):
        subjects = [kind for kind, count in zip(kinds, counts, strict=True) for _ in range(count)]
        table = np.array([(*row, i) for i, subject in enumerate(subjects) for row in subject])
        return table[:, 0], table[:, 1] == 1, table[:, 2]

    samples = samples_of_three_kinds(n)
    limits = [
        bets.subject_limit(bets.subject_figures(*rows(one), delta), delta)
        if n not in one[:2]
        else 1
        for one in samples
    ]
    chances = np.random.default_rng(0).dirichlet([0.5] * 3, 3000)
    lost, mixed = (np.sum(chances @ one * chances, axis=1) for one in subject_pairs(*rows([1] * 3)))
    failures = np.sum(masses(samples, chances) * (limits < (lost / mixed)[:, None]), axis=1)
    assert delta / 20 < failures.max() <= delta
