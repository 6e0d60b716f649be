import dataclasses
import html

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score, precision_score

from skpacbayes import Certificate, certify, certify_predictions
from skpacbayes.risks import Cost, ErrorQuantile, Gap, MeanError, PredictionError

from ..helpers import blobs, quick
from ..show.test_report import GOOD, GROUPS, POOR, SCORES, Y, formulas, printed


def test_an_error_gets_the_exact_binomial_interval():
    found = certify_predictions(Y, GOOD, 0.1, two_sided=True)
    exact = stats.binomtest(int((Y != GOOD).sum()), 1000).proportion_ci(0.9)
    assert (found.lower_bound, found.bound) == pytest.approx(exact)
    assert (found.at_least, found.at_most) == pytest.approx((1 - exact.high, 1 - exact.low))
    assert list(found.ledger.values()) == [0.05, 0.05]
    assert formulas(found) == pytest.approx([exact.high, exact.low])
    plain = certify_predictions(Y, GOOD)
    assert plain.lower_bound is plain.at_most is None
    assert "lower_bound" not in plain.to_dict()


def test_a_quantile_lies_between_two_order_statistics():
    found = certify_predictions(SCORES, 3.0 * Y, risk=ErrorQuantile(), two_sided=True)
    upper, lower = (int(stats.binom.ppf(level, 1000, 0.9)) for level in (0.975, 0.025))
    errors = np.sort(np.abs(SCORES - 3 * Y))
    assert (found.lower_bound, found.bound) == (errors[lower - 1], errors[upper])


@pytest.mark.parametrize(
    "risk", ["error", "f1", "precision", "balanced_accuracy", Gap(GROUPS), PredictionError(1, 0.2)]
)
def test_the_lower_limit_of_a_difference_is_the_other_models_upper_one(risk):
    found = certify_predictions(Y, GOOD, 0.1, risk=risk, baseline=POOR, two_sided=True)
    found.verify()
    assert found.bound == certify_predictions(Y, GOOD, risk=risk, baseline=POOR).bound
    assert found.lower_bound == -certify_predictions(Y, POOR, risk=risk, baseline=GOOD).bound


@pytest.mark.parametrize("kind", ["held out", "posterior", "vote", "one draw"])
def test_both_limits_hold_under_each_proof(kind):
    (X, y), (X_new, y_new) = blobs(600, gap=1.5), blobs(10_000, seed=1, gap=1.5)
    costs, old = np.array([[-1, 2], [5, 0]]), LogisticRegression().fit(*blobs(6, seed=2))
    risks = ["error", "precision", "f1", "balanced_accuracy", Cost(costs)]
    options = {"risk": [*risks, Gap(lambda X: X[:, 0] > 1, "selection")], "two_sided": True}
    prior = "learned" if kind == "held out" else "random"
    model = quick(prior=prior, n_votes=1 + 2 * (kind == "vote"), max_epochs=15).fit(X, y)
    against = certify(model, X, y, baseline=old, two_sided=True)
    difference = old.score(X_new, y_new) - (model.predict(X_new) == y_new).mean()
    assert against.lower_bound < difference < against.bound
    if kind == "one draw":
        model, joint = model.derandomize(X, y, **options)
    else:
        joint = certify(model, X, y, **options)
    joint.verify()
    said, high = model.predict(X_new), X_new[:, 0] > 1
    truths = [
        (said != y_new).mean(),
        *(1 - score(y_new, said) for score in (precision_score, f1_score, balanced_accuracy_score)),
        costs[y_new, said].mean(),
        abs(said[high].mean() - said[~high].mean()),
    ]
    for truth, found in zip(truths, joint.values(), strict=True):
        assert found.lower_bound < truth < found.bound
    assert joint["error"].lower_bound > 0.01


def test_both_limits_are_shown_and_rounded_outwards():
    recall = certify_predictions(Y, GOOD, risk="recall", two_sided=True)
    limits = {"lower_bound": 0.040099, "bound": 0.090001}
    text = printed(recall, **limits)
    assert "4.00% <= class_error[1] <= 9.01% (90.99% <= recall <= 96.00% for 1)" in text
    assert "is at least 4.00% and at most 9.01%" in text
    assert "the recall for 1 is at least 90.99% and at most 96.00%" in text
    shown = dataclasses.replace(recall, **limits)
    assert "90.99% to 96.00%" in html.unescape(shown.to_html())
    assert "4.00% ≤ class_error[1] ≤ 9.01%" in shown._repr_html_()
    assert "lower_bound=0.0400, bound=0.0901" in repr(shown)
    squared = certify_predictions(SCORES, 3.0 * Y, risk=MeanError(4, squared=True), two_sided=True)
    assert "is at least 0.8944 and at most 1.415" in printed(squared, lower_bound=0.8, bound=2.0)


@pytest.mark.parametrize(
    ("lower", "upper", "words"),
    [
        (-0.030001, -0.010099, "by at least 1.00 percentage points and at most 3.01"),
        (0.010099, 0.030001, "worse than the baseline, by at least 1.00 percentage points and"),
        (-0.010001, 0.02, "and no better by more than 1.01 percentage points"),
    ],
)
def test_a_comparison_says_what_each_side_proves(lower, upper, words):
    found = certify_predictions(Y, GOOD, baseline=POOR, two_sided=True)
    text = printed(found, lower_bound=lower, bound=upper)
    assert words in text
    assert ("proved worse" in text) == (lower > 0)


def test_neither_side_verifies_without_the_other():
    stored = certify_predictions(Y, GOOD, two_sided=True).to_dict()
    for edit in ({"lower_arithmetic": None}, {"lower_arithmetic": stored["arithmetic"]}):
        with pytest.raises(ValueError, match="certificate's"):
            Certificate.from_dict(stored | edit).verify()
