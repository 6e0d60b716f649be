import numpy as np
import pytest
from scipy import special, stats

from skpacbayes import certify_threshold, operating_point

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=600)
LOGITS = 3 * (RNG.normal(size=600) + 3 * Y - 1.5)
SCALES = [LOGITS, 100 * special.expit(LOGITS), 600 + 20 * LOGITS, LOGITS / 1e4, LOGITS + 1e6]


class Scorecard:
    classes_ = np.array([0, 1])

    def predict(self, X):
        return (X[:, 0] > 0) * 1

    def decision_function(self, X):
        return X[:, 0]


@pytest.mark.parametrize("subjects", [None, np.arange(600) // 2])
@pytest.mark.parametrize("target", [{"precision": 0.9}, {"recall": 0.9}])
def test_one_ranking_certifies_the_same_on_any_scale_and_through_a_model(target, subjects):
    def bounds(joint):
        joint.verify()
        return [certificate.bound for certificate in joint.values()]

    expected = bounds(certify_threshold(Y, LOGITS, subjects=subjects, **target)[1])
    assert expected[1] < 0.17
    for scores in SCALES:
        assert bounds(certify_threshold(Y, scores, subjects=subjects, **target)[1]) == expected
        _, joint = operating_point(
            Scorecard(), scores[:, None], Y, holdout=True, subjects=subjects, **target
        )
        assert bounds(joint) == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_rows_that_tie_at_the_rank_are_rejected(dtype):
    scores, y = np.repeat([3, 2, 1], [150, 400, 50]).astype(dtype), np.arange(600) < 250
    threshold, joint = certify_threshold(y, scores, precision=0.9)
    assert (scores >= threshold).sum() == joint["prediction_error[True]"].n_samples == 150


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("kind", ["precision", "recall"])
def test_the_target_and_its_cost_are_covered(kind, size):
    rng, failures = np.random.default_rng(1), 0
    for _ in range(25):
        y = rng.integers(2, size=400)
        scores, who = rng.normal(size=400) + 3 * y, np.arange(400).repeat(size)
        threshold, joint = certify_threshold(
            y[who], scores[who], 0.3, subjects=who if size > 1 else None, **{kind: 0.85}
        )
        alarms, recall = stats.norm.sf([threshold, threshold - 3])
        truth = {"class_error[0]": alarms, "class_error[1]": 1 - recall}
        truth["prediction_error[1]"] = alarms / (alarms + recall)
        truth["false_alarm[1]"] = alarms
        failures += any(truth[name] > found.bound for name, found in joint.items())
    assert failures <= 12  # δ, and two standard errors


def test_bad_scores_are_named():
    for scores, message in (
        (np.where(np.arange(600) == 3, np.nan, LOGITS), "missing"),
        (np.c_[-LOGITS, LOGITS], r"scores\[:, 1\]"),
        (LOGITS[1:], "each of 600 rows"),
        (["high"] * 600, "must hold numbers"),
    ):
        with pytest.raises(ValueError, match=message):
            certify_threshold(Y, scores, recall=0.9)


@pytest.mark.parametrize("target", [{"precision": 0.9}, {"recall": 0.9}])
@pytest.mark.parametrize(
    ("given", "served"), [("f2", "f2"), ("f4", "f8"), ("f8", "f4"), ("f4", "f4")]
)
def test_tied_scores_stay_on_their_side_in_another_precision(target, given, served):
    levels, rng = np.array([0.1, 0.2, 0.3, 0.6, 0.9]), np.random.default_rng(0)
    level = rng.choice(5, 1000, p=[0.2, 0.2, 0.3, 0.15, 0.15])
    y = rng.random(1000) < np.array([0.02, 0.1, 0.3, 0.95, 0.99])[level]
    threshold, _ = certify_threshold(y, levels.astype(given)[level], **target)
    assert (levels.astype(served) >= threshold).sum() == (3 if "recall" in target else 2)


def test_a_threshold_over_zero_is_over_zero_in_float32():
    scores = np.repeat([0.0, 0.05], [300, 100])
    threshold, _ = certify_threshold(scores > 0, scores, precision=0.9)
    assert np.finfo(np.float32).tiny <= np.float32(threshold) < 1e-30


def test_the_labels_that_show_up_do_not_buy_a_lower_cost():
    """Class 0 is mostly flagged, and a rare class 2 never is. Likely outcomes are enumerated."""
    n, delta = 20, 0.03
    alarms, among_all = (stats.beta.ppf(1 - delta, k + 1, n - k) + 1e-7 for k in (n - 1, n - 2))
    rare, false = 1 - among_all / alarms, 0
    for n_rare, n_right in np.ndindex(5, 5):
        y = np.repeat([1, 2, 0], [100, n_rare, n - n_rare])
        scores = np.r_[np.linspace(1, 2, 100), 3 * (np.arange(n) >= n_rare + n_right)]
        _, cost = certify_threshold(y, scores, 10 * delta, recall=0.8, pos_label=1)[1].values()
        if cost.bound < {"class_error[0]": alarms, "false_alarm[1]": among_all}[cost.risk]:
            chances = [rare, (1 - rare) * (1 - alarms), (1 - rare) * alarms]
            false += stats.multinomial.pmf([n_rare, n_right, n - n_rare - n_right], n, chances)
    assert 0 < false <= delta
