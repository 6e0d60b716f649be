"""The printed report and the auditor's page."""

import dataclasses
import html
import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from skpacbayes import (
    Certificate,
    JointCertificate,
    certify,
    certify_predictions,
    certify_threshold,
)
from skpacbayes.risks import (
    BalancedError,
    Cost,
    ErrorQuantile,
    Gap,
    GroupError,
    Loss,
    MeanError,
    PredictionError,
)

from ..helpers import blobs, quick

RNG = np.random.default_rng(0)
Y, GROUPS = RNG.integers(2, size=1000), RNG.choice(["a", "b"], 1000)
SCORES = 3 * Y + RNG.normal(size=1000)
GOOD, POOR = (SCORES > 1.5) * 1, (SCORES + RNG.normal(size=1000) > 1.5) * 1
SPREADSHEET = {
    "BETA.INV": stats.beta.ppf,
    "BINOM.DIST": lambda k, n, p, _: stats.binom.cdf(k, n, p),
    "MAX": max,
    "TRUE": True,
}


def printed(certificate, **changes):
    return " ".join(str(dataclasses.replace(certificate, **changes)).split())


def formulas(certificate):
    """Evaluate the page's formulas with SciPy."""
    found = re.findall('class="formula">=(.*?)<', certificate.to_html())
    names = {name.replace(".", "_"): value for name, value in SPREADSHEET.items()}
    return [eval(re.sub(r"(?<=[A-Z])\.", "_", text), names) for text in found]


def test_a_floor_is_rounded_down():
    text = printed(certify_predictions(Y, GOOD, risk="f1"), bound=0.120001)
    assert "f1_loss[1] <= 12.01% (F1 >= 87.99% for 1)" in text
    assert "So the F1 for 1 is at least 87.99%." in text
    assert "not an approval" in text


@pytest.mark.parametrize(
    ("risk", "bound", "words"),
    [
        ("error", -0.012399, "better than the baseline, by at least 1.23 percentage points"),
        ("error", -1e-9, "is at most 0.00% "),
        ("error", 0.0, "does not prove it better"),
        ("recall", 0.012301, "no worse than the baseline by more than 1.24 percentage points"),
        (Cost([[0, 1], [9, 0]]), -0.123499, "better than the baseline, by at least 0.1234."),
    ],
)
def test_a_comparison_says_what_it_proves(risk, bound, words):
    text = printed(certify_predictions(Y, GOOD, risk=risk, baseline=POOR), bound=bound)
    assert words in text
    assert ("not proved better" in text) == (bound >= 0)


def test_a_distance_is_in_the_targets_units():
    certificate = certify_predictions(SCORES, 3.0 * Y, risk=ErrorQuantile())
    title = "Certificate: 90% of new predictions are within ±4.201, with confidence 95%"
    assert printed(certificate, bound=4.20001).startswith(title)
    assert "±1.235e+30," in printed(certificate, bound=1.2341e30)


def test_a_gap_and_a_search_are_explained():
    text = printed(certify_predictions(Y, GOOD, risk=Gap(GROUPS, "recall"), n_candidates=3))
    assert "does not show that the groups differ" in text
    assert "held-out gap" in text
    assert "It pays for the search: the other 2 of 3 candidates." in text


def test_the_rules_tell_a_held_out_bound_from_pac_bayes():
    X, y = blobs()
    clf = quick(prior="random").fit(X, y)
    assert "sum of PAC-Bayes limits" in printed(clf.certify(X, y, risk="balanced_accuracy"))
    held_out = certify_predictions(Y, GOOD, risk="balanced_accuracy", subjects=np.arange(1000) // 2)
    assert "sum of held-out limits" in printed(held_out)
    drawn = clf.derandomize(X, y)[1]
    assert "log ratio of -0.6 nats" in printed(drawn, kl=-0.6)
    assert "KL" not in printed(drawn) + drawn.to_html()


def test_each_predictor_of_a_joint_certificate_is_shown():
    X, y = blobs()
    model = LogisticRegression().fit(*blobs(seed=1))
    joint = certify(model, X, y, risk=["error", "roc_auc"], holdout=True)
    other = dataclasses.replace(joint["auc_loss[1]"], predictor="some scores")
    text = str(JointCertificate([joint["error"], other], 0.05))
    assert "Predictor for error: " in text
    assert "Predictor for auc_loss[1]: some scores." in text


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_candidates": 7, "risk": ["class_error", "precision", GroupError(GROUPS)]},
        {"risk": "f1"},
        {"risk": "f1", "baseline": POOR, "subjects": range(1000)},
        {"risk": Gap(GROUPS, "selection"), "subjects": range(1000)},
        {"risk": PredictionError(1, prevalence=0.1), "subjects": range(1000)},
        {"risk": Cost([[-1, 4], [4, -1]])},
        {"risk": BalancedError({0: 0.99, 1: 0.01}), "subjects": range(1000)},
        {"delta": 1e-12},
    ],
)
def test_the_spreadsheet_formula_gives_the_bound(options):
    found = certify_predictions(Y, GOOD, **options)
    members = found.values() if isinstance(found, JointCertificate) else [found]
    assert formulas(found) == pytest.approx([member.bound for member in members], rel=1e-8)


def test_the_formulas_of_thresholds_and_distances():
    # With ties, fewer rows are missed than the threshold allows.
    joint = certify_threshold(Y, SCORES.round(), recall=0.9)[1]
    assert (
        joint["class_error[1]"].arithmetic["errors"] < joint["class_error[1]"].arithmetic["allowed"]
    )
    assert formulas(joint) == pytest.approx([member.bound for member in joint.values()], rel=1e-8)

    joint = certify_threshold(Y, SCORES, precision=0.9)[1]
    (p_value, cost), (target, recall) = formulas(joint), joint.values()
    assert 0 < p_value <= target.arithmetic["level"]
    assert cost <= recall.bound <= 1.02 * cost

    certificate = certify_predictions(SCORES, 3.0 * Y, risk=ErrorQuantile())
    beyond = (np.abs(SCORES - 3 * Y) > certificate.bound).sum()
    assert formulas(certificate) == pytest.approx([stats.beta.ppf(0.95, beyond + 1, 1000 - beyond)])
    assert formulas(certify_predictions(SCORES, 3.0 * Y, risk=MeanError(2))) == []


def test_the_page_opens_with_about_and_keeps_text_as_text():
    hostile = '<img src="x">&amp;'
    loss = Loss(np.not_equal, 0, 1, hostile)
    joint = certify_predictions(Y, GOOD, risk=["error", loss, GroupError([hostile] * 1000)])
    page = joint.to_html({hostile: hostile, "Reviewed": 2031})
    assert "<img" not in page
    body = html.unescape(page.partition("<body>")[2])
    order = [hostile, "2031", "The accuracy is at least", "<svg", "BETA.INV", "clopper_pearson"]
    assert sorted(order, key=body.index) == order
    with pytest.raises(TypeError, match="takes a mapping"):
        joint.to_html("my model")


def test_the_page_vouches_for_no_edited_or_broken_certificate():
    certificate = certify_predictions(Y, GOOD)
    edited = Certificate.from_dict(certificate.to_dict() | {"bound": certificate.bound - 0.005})
    broken = dataclasses.replace(certificate, rigorous=False, violations=("A leak.",))
    for page, words in ((edited.to_html(), "DO NOT GIVE THE BOUND"), (broken.to_html(), "A leak.")):
        assert words in page
        assert "Not proved: " in page
        assert "with confidence" not in page.lower()


@pytest.mark.parametrize("name", ["format-1/joint", "format-2/operating-point", "format-2/chosen"])
def test_a_stored_certificate_gets_a_page(name):
    case = json.loads((Path(__file__).parents[1] / "stored" / f"{name}.json").read_text())
    page = JointCertificate.from_dict(case["certificate"]).to_html()
    assert "all of these claims hold at once" in page


def test_with_subjects_the_figures_agree():
    who, y = np.r_[np.arange(50), np.repeat(np.arange(50, 100), 9)], np.arange(500) % 2
    text = printed(certify_predictions(y, y ^ (who < 50), subjects=who))
    assert "50.00% 50.00% wrong, on 500 rows of 100 subjects, each counting once" in text


def test_a_pass_rate_is_not_compared_with_guessing():
    certificate = certify_predictions(np.ones(500, bool), np.arange(500) % 20 > 0)
    assert "guessing" not in printed(certificate)


def test_the_page_of_plain_predictions_identifies_them():
    first, second = (
        certify_predictions(Y, GOOD, y_score=scores, risk=["error", "roc_auc"])
        for scores in (SCORES, 2 * SCORES)
    )
    fingerprint = first["error"].predictions_fingerprint
    assert fingerprint in first.to_html()
    assert fingerprint not in second.to_html()


def test_a_comparison_names_the_error_that_was_compared():
    options = {"baseline": 0.0 * Y, "subjects": range(1000)}
    text = printed(certify_predictions(SCORES, 3.0 * Y, risk=MeanError(9, squared=True), **options))
    assert "So in capped mean squared error, the model is better" in text
    assert "for the baseline (each new subject counting once), is at most" in text


def test_a_mean_over_classes_says_so_if_the_model_lacks_one():
    model, (X, y) = LogisticRegression().fit(*blobs(seed=1)), blobs(n_classes=3)
    joint = certify(model, X, y, risk=["balanced_accuracy", "f1_macro"], holdout=True)
    joint.verify()
    for certificate in joint.values():
        assert "% for the classes [0, 1] alone), with confidence" in printed(certificate)
    with pytest.raises(ValueError, match="needs two classes"):
        certify(model, X, y, risk=PredictionError(1, 0.1), holdout=True)
