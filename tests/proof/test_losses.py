import itertools

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics

from skpacbayes import bounds, certify_predictions
from skpacbayes.risks import Brier, ErrorQuantile, MeanError, PredictionError, Tolerance, TopK

RNG = np.random.default_rng(0)
Y = 10 + RNG.normal(size=500)
SAID, OTHER = Y + RNG.standard_t(2, 500), Y + 3 * RNG.normal(size=500)
ERRORS = np.sort(np.abs(SAID - Y))


def test_a_quantile_is_the_order_statistic_of_a_tolerance_interval():
    rank = int(stats.binom.ppf(0.95, 500, 0.9))  # the true quantile is above it with chance δ
    found = certify_predictions(Y, SAID, risk=ErrorQuantile())
    assert (found.bound, found.empirical_risk) == (ERRORS[rank], ERRORS[449])
    assert found.at_least is None


def test_against_a_baseline_the_other_quantile_is_bounded_from_below():
    upper, lower = (int(stats.binom.ppf(level, 500, 0.9)) for level in (0.975, 0.025))
    found = certify_predictions(Y, SAID, risk=ErrorQuantile(), baseline=OTHER)
    assert found.bound == pytest.approx(ERRORS[upper] - np.sort(np.abs(OTHER - Y))[lower - 1])


def test_too_few_rows_say_how_many_it_takes():
    assert certify_predictions(Y[:29], SAID[:29], risk=ErrorQuantile()).n_samples == 29
    with pytest.raises(ValueError, match=r"at least 29 rows.*There are 28"):
        certify_predictions(Y[:28], SAID[:28], risk=ErrorQuantile())


def test_a_subject_with_many_small_errors_counts_once():
    who = np.r_[np.arange(500), np.full(5000, 0)]
    y, said = np.r_[Y, np.zeros(5000)], np.r_[SAID, np.zeros(5000)]
    alone = certify_predictions(Y, SAID, risk=ErrorQuantile()).bound
    found = certify_predictions(y, said, risk=ErrorQuantile(), subjects=who).bound
    assert found == pytest.approx(alone, rel=0.03)


def test_tolerances_and_capped_means():
    off = np.abs(SAID - Y)
    beyond = certify_predictions(Y, SAID, risk=Tolerance(0.5, 0.1))
    assert beyond.bound == bounds.clopper_pearson((off > 0.5 + 0.1 * Y).sum(), 500, 0.05)
    for power in (1, 2):
        found = certify_predictions(Y, SAID, risk=MeanError(4, squared=power == 2))
        capped = np.minimum(off, 4) ** power
        assert found.empirical_risk == pytest.approx(capped.mean())
        assert found.bound == pytest.approx(4**power * bounds.gaffke(capped / 4**power, 0.05))


@pytest.mark.parametrize(
    "build",
    [
        lambda: ErrorQuantile(90),
        lambda: Tolerance(-1),
        lambda: MeanError(np.inf),
        lambda: MeanError(1e200, squared=True),
    ],
)
def test_impossible_parameters_are_refused(build):
    with pytest.raises(ValueError, match="must be a finite number"):
        build()


def test_labels_and_numbers_do_not_mix_in_one_call():
    with pytest.raises(ValueError, match="Error is a risk for class labels"):
        certify_predictions(Y, SAID, risk=["error", ErrorQuantile()])


def test_a_relative_error_is_mape_with_a_cap():
    found = certify_predictions(Y, SAID, risk=MeanError(1e4, relative=True))
    assert found.empirical_risk == pytest.approx(metrics.mean_absolute_percentage_error(Y, SAID))
    risk = MeanError(0.5, squared=True, relative=True)
    found = certify_predictions([0.0, 0.0, -4.0, 1.0], [0.0, 0.01, -3.0, 9.0], risk=risk)
    assert found.empirical_risk == pytest.approx((0 + 0.25 + 0.0625 + 0.25) / 4)
    assert found.risk == "mean_squared_relative_error"


def scored(n_classes, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=400)
    logits = rng.integers(3, size=(400, n_classes)) + np.eye(n_classes)[y]  # with many ties
    return y, special.softmax(logits, axis=1)


@pytest.mark.parametrize("k", [1, 2, 4])
def test_top_k_is_scikit_learns_even_with_ties(k):
    y, chances = scored(5)
    chances = chances.round(9)
    found = certify_predictions(y, y_score=chances, risk=TopK(k))
    missed = 400 - metrics.top_k_accuracy_score(y, chances, k=k, normalize=False)
    assert found.bound == pytest.approx(stats.beta.ppf(0.95, missed + 1, 400 - missed))


def test_brier_is_scikit_learns():
    y, chances = scored(2)
    expected = metrics.brier_score_loss(y, chances[:, 1])
    for scores in (chances, chances[:, 1]):
        found = certify_predictions(y, y_score=scores, risk="brier")
        assert found.bound == pytest.approx(bounds.gaffke((chances[:, 1] - y) ** 2, 0.05))
        assert found.empirical_risk == pytest.approx(expected)
    y, chances = scored(3)
    each = [metrics.brier_score_loss(y == label, chances[:, label]) for label in range(3)]
    joint = certify_predictions(y, y_score=chances, risk=["brier", Brier(2)])
    assert [one.empirical_risk for one in joint.values()] == pytest.approx([sum(each), each[2]])


def test_scores_that_do_not_suit_their_risk_are_refused():
    y, chances = scored(3)
    for risk, scores, message in (
        (Brier(), 3 * chances, "needs probabilities"),
        (Brier(), chances / 2, "needs probabilities"),
        (TopK(2), chances[:, 1], "column|pos_label"),
    ):
        with pytest.raises(ValueError, match=message):
            certify_predictions(y, y_score=scores, risk=risk)
    with pytest.raises(ValueError, match="positive integer"):
        TopK(0)


def test_specificity_is_the_other_classs_recall():
    y, chances = scored(2)
    found = certify_predictions(y, chances.argmax(1), risk="specificity")
    recall = metrics.recall_score(y, chances.argmax(1), pos_label=0)
    assert (found.empirical_risk, found.definition["metric"]) == (
        pytest.approx(1 - recall),
        "specificity",
    )


def test_a_predictive_value_is_covered_in_every_outcome():
    """Four rows of each class are few enough to enumerate."""
    y, counts, delta, share = np.repeat([0, 1], 4), np.arange(5), 0.3, 0.1
    risk, limits = PredictionError(1, prevalence=share), np.empty((5, 5, 2))
    for alarms, hits in np.ndindex(5, 5):
        said = np.r_[counts[:4] < alarms, counts[:4] < hits] * 1
        found = certify_predictions(y, said, delta, risk=risk, two_sided=True)
        limits[alarms, hits] = found.at_least, found.at_most
    assert limits[0, 4, 0] > 1.5 * share
    for alarm_rate, recall in itertools.product(np.linspace(0.02, 0.98, 25), repeat=2):
        truth = share * recall / (share * recall + (1 - share) * alarm_rate)
        chances = np.outer(*(stats.binom.pmf(counts, 4, rate) for rate in (alarm_rate, recall)))
        assert chances[limits[..., 0] > truth].sum() <= delta / 2
        assert chances[limits[..., 1] < truth].sum() <= delta / 2


def test_a_prevalence_needs_a_label_and_two_classes():
    for options in ({"prevalence": 0.1}, {"label": 1, "prevalence": 10}):
        with pytest.raises(ValueError, match="prevalence goes with"):
            PredictionError(**options)
    with pytest.raises(ValueError, match="needs two classes"):
        certify_predictions([0, 1, 2], [0, 1, 2], risk=PredictionError(1, 0.1))
