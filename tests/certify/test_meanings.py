"""Inputs that could be read in a way that flatters the model."""

import enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skpacbayes import Monitor, certify, certify_predictions, certify_threshold, risks

from ..helpers import quick

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=1000)
SCORE = 1.5 * Y + RNG.normal(size=1000)
SAID = (SCORE > 0.75).astype(int)
UNANSWERED = np.where(np.arange(1000) % 5, SAID, -1)
NAMES, COSTS = np.array(["ok", "fraud"]), [[0, 1], [10, 0]]

# A mild patient has one diseased site of ten, and a severe one nine, of which most are missed.
KINDS = np.arange(400) % 2
SITES = np.array([[1] + [0] * 9, [1] * 9 + [0]])[KINDS].ravel()
FLAGS = np.array([[1] * 3 + [0] * 7] * 2)[KINDS].ravel()
PATIENTS = np.arange(4000) // 10


class Shortfall(risks.Risk):
    takes_classes, takes_numbers, is_share = False, True, False

    def statement(self, sample):
        return risks.Statement("shortfall", "the mean shortfall", range=(0, 10))

    def mean(self, sample):
        def in_place(truth, predicted):
            truth -= predicted
            predicted[:] = truth
            return truth.clip(0, 10) / 10

        return risks.Mean(in_place, high=10)


def test_a_loss_that_works_in_place_changes_neither_other_risks_nor_the_input():
    y, said, other = 1.0 * Y, SCORE.copy(), risks.Tolerance(1)
    joint = certify_predictions(y, said, risk=[Shortfall(), other])
    assert joint["shortfall"].empirical_risk == pytest.approx((Y - SCORE).clip(0).mean())
    assert joint["beyond_tolerance[1]"].empirical_risk == np.mean(abs(Y - SCORE) > 1)
    assert (y == Y).all() and (said == SCORE).all()


def test_a_risk_with_a_range_of_its_own_is_not_printed_as_a_share():
    risk = type("Share", (Shortfall,), {"is_share": True})()
    with pytest.raises(ValueError, match="is_share = False"):
        certify_predictions(Y, SCORE, risk=risk)


@pytest.mark.parametrize("baseline", [None, np.roll(FLAGS, 1)])
@pytest.mark.parametrize(
    ("at_prevalence", "plain"),
    [
        (risks.PredictionError(1, 0.5), "precision"),
        (risks.BalancedError({0: 0.5, 1: 0.5}), "error"),
    ],
)
def test_with_subjects_the_true_prevalence_changes_nothing(at_prevalence, plain, baseline):
    found, expected = (
        certify_predictions(
            SITES, FLAGS, risk=risk, subjects=PATIENTS, baseline=baseline, two_sided=True
        )
        for risk in (at_prevalence, plain)
    )
    assert found.empirical_risk == pytest.approx(expected.empirical_risk)
    assert found.lower_bound < expected.empirical_risk < found.bound < expected.bound + 0.1
    found.verify()


def test_a_posterior_weighs_the_subjects_in_the_same_way():
    X = np.column_stack([FLAGS, np.random.default_rng(1).normal(size=4000)])
    clf = quick(keep="posterior").fit(X, SITES, subjects=PATIENTS)
    found = clf.certify(X, SITES, risk=risks.BalancedError({0: 0.5, 1: 0.5}))
    assert found.empirical_risk == pytest.approx(1 - clf.score(X, SITES), abs=0.03)
    found.verify()


@pytest.mark.parametrize("labels", [UNANSWERED, np.eye(2)[SAID]])
def test_labels_with_odd_answers_or_in_one_hot_form_are_no_scores(labels):
    with pytest.raises(ValueError, match="baseline_score"):
        certify_predictions(Y, y_score=SCORE, risk="roc_auc", baseline=labels)


@pytest.mark.parametrize("risk", ["specificity", risks.PredictionError(1, 0.02)])
def test_no_answer_is_no_correct_rejection(risk):
    with pytest.raises(ValueError, match="correct rejections"), pytest.warns(match="-1"):
        certify_predictions(Y, UNANSWERED, risk=risk)


def test_a_frequent_misspelling_is_no_odd_answer():
    said = np.where(np.arange(1000) % 4, NAMES[SAID], np.char.title(NAMES[SAID]))
    with pytest.raises(ValueError, match="spelled alike"):
        certify_predictions(NAMES[Y], said)


@pytest.mark.parametrize(
    "matrix",
    [
        pd.DataFrame(COSTS, NAMES, NAMES),
        pl.DataFrame({"ok": [0, 10], "fraud": [1, 0]}),
        pa.table({"ok": [0, 10], "fraud": [1, 0]}),
    ],
)
def test_a_cost_matrix_is_read_by_its_names(matrix):
    found = certify_predictions(NAMES[Y], NAMES[SAID], risk=risks.Cost(matrix))
    assert found.empirical_risk == pytest.approx(np.array(COSTS)[Y, SAID].mean())
    assert "['ok', 'fraud']" in str(found)
    with pytest.raises(ValueError, match="labels of its own"):
        certify_predictions(NAMES[Y], NAMES[SAID], risk=risks.Cost(matrix, ["fraud", "ok"]))


def test_a_cost_matrix_needs_labels_where_the_truth_declares_another_order():
    y = pd.Categorical.from_codes(Y, NAMES, ordered=True)
    with pytest.raises(ValueError, match="in doubt"):
        certify_predictions(y, NAMES[SAID], risk=risks.Cost(COSTS))
    found = certify_predictions(y, NAMES[SAID], risk=risks.Cost(COSTS, NAMES))
    assert found.empirical_risk == pytest.approx(np.array(COSTS)[Y, SAID].mean())


def test_a_monitor_takes_the_odd_answers_that_its_cost_was_certified_with():
    with pytest.warns(UserWarning, match="count as mistakes"):
        found = certify_predictions(Y, UNANSWERED, risk=risks.Cost(COSTS), labels=[0, 1])
    with pytest.warns(UserWarning, match="does not know"):
        assert not Monitor(found).update(Y, UNANSWERED).alarm
    with pytest.warns(UserWarning, match="does not know"):
        assert Monitor(found).update(Y, np.full(1000, -1)).alarm


def test_scores_for_pairs_of_classes_are_refused():
    X, y = make_blobs(200, random_state=0)
    model = make_pipeline(SVC(decision_function_shape="ovo")).fit(X[:100], y[:100])
    with pytest.raises(ValueError, match="pairs of classes"):
        certify(model, X[100:], y[100:], holdout=True, risk=risks.TopK(1))


def test_the_order_of_labels_does_not_choose_the_positive_class():
    given = {"y_score": pd.DataFrame({"1": SCORE, "0": -SCORE}), "risk": "roc_auc"}
    found, expected = (certify_predictions(Y, **given, labels=one) for one in ([1, 0], [0, 1]))
    assert (found.risk, found.bound) == (expected.risk, expected.bound)


def test_every_view_of_a_joint_certificate_states_the_cap():
    joint = certify_predictions(Y, SCORE, risk=[risks.MeanError(0.7)], baseline=SCORE + 1)
    for text in (str(joint), joint._repr_html_(), joint.to_html()):
        assert "more than 0.7" in text or "above 0.7" in text


def test_a_threshold_among_grades_states_their_order():
    grades = pd.Categorical.from_codes(np.digitize(SCORE, [0, 1]), [3, 2, 1], ordered=True)
    assert "[3, 2, 1]" in certify_threshold(Y, grades, recall=0.8)[1]["class_error[1]"].predictor


def test_a_share_in_single_precision_verifies():
    certify_predictions(Y, SCORE, risk=risks.ErrorQuantile(np.float32(0.9))).verify()


def test_labels_without_an_order_are_refused_by_name():
    members = list(enum.Enum("Colour", "red green"))
    with pytest.raises(ValueError, match="y_true holds Colour objects"):
        certify_predictions(members, members)
