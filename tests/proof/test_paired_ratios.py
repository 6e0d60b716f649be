import itertools

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from skpacbayes._proof import paired_ratios

TRUE, OWN, OTHER = np.array(list(itertools.product([0, 1], repeat=3))).T


def change(metric, chances):
    """Return the difference of losses, for each row of chances of the eight kinds."""
    own, other = (
        chances @ (TRUE * said) / (chances @ ((TRUE + said) / 2 if metric == "f1" else said))
        for said in (OWN, OTHER)
    )
    return other - own


@pytest.mark.parametrize("metric", ["f1", "precision"])
def test_the_observed_difference_is_scikit_learns(metric):
    counts = [700, 30, 20, 25, 40, 11, 35, 300]
    score = getattr(metrics, f"{metric}_score")
    own, other = (score(TRUE, said, sample_weight=counts) for said in (OWN, OTHER))
    bound, observed = paired_ratios.limit(counts, metric, 0.05)
    assert observed == pytest.approx(other - own) == change(metric, np.array(counts))
    assert observed + 0.02 < bound < observed + 0.045


@pytest.mark.parametrize(
    ("metric", "kinds"), [("f1", [5, 6, 7]), ("f1", [1, 2, 7]), ("precision", [1, 2, 7])]
)
def test_the_worst_case_over_all_samples_of_three_kinds_of_row(metric, kinds, monkeypatch):
    monkeypatch.setattr(paired_ratios, "_N_CELLS", 4)
    n, delta, place = 7, 0.3, np.eye(8, dtype=int)[kinds]
    samples = np.array([c for c in itertools.product(range(n + 1), repeat=3) if sum(c) == n])
    limits = np.array([paired_ratios.limit(one, metric, delta)[0] for one in samples @ place])
    chances = np.random.default_rng(0).dirichlet([0.5] * 3, 3000)
    mass = stats.multinomial.pmf(samples, n, [1 / 3] * 3)
    mass = mass * np.prod((3 * chances[:, None]) ** samples, axis=2)
    failures = np.sum(mass * (limits < change(metric, chances @ place)[:, None]), axis=1)
    assert delta / 4 < failures.max() <= delta


@pytest.mark.parametrize("metric", ["f1", "precision"])
def test_a_model_that_never_gives_the_label_may_have_any_precision(metric):
    assert paired_ratios.limit([50, 0, 0, 0, 0, 0, 0, 0], metric, 0.05) == (1, 0)
    assert paired_ratios.limit([50, 0, 0, 0, 0, 50, 0, 0], metric, 0.05) == (1, 1)
