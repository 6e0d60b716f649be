import pickle
import pickletools
import re
from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OutputCodeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torch import nn

from skpacbayes import (
    NotRigorousWarning,
    PACBayesTorchClassifier,
    certify,
    matches,
    operating_point,
)
from skpacbayes._proof.proofs import HoldoutProof
from skpacbayes._proof.rules import p_value
from skpacbayes._proof.sample import Mean, Outcomes, Sample
from skpacbayes._proof.thresholds import last_to_pass

from ..helpers import blobs, messy, people, quick

TARGETS = [
    {"recall": 0.9, "pos_label": 0},
    {"precision": 0.85, "pos_label": 1},
    {"error": 0.1, "abstain": -1},
]


class FirstColumn(ClassifierMixin, BaseEstimator):
    classes_ = np.array([0, 1])

    def fit(self, X, y):
        return self

    def __sklearn_is_fitted__(self):
        return True

    def decision_function(self, X):
        return X[:, 0]

    def predict(self, X):
        return (X[:, 0] > 0).astype(int)


def risks_of(predicted, y):
    answered = predicted != -1
    risks = {"abstention": 1 - answered.mean(), "answered_error": (predicted != y)[answered].mean()}
    for label in np.unique(y):
        risks[f"class_error[{label}]"] = (predicted[y == label] != label).mean()
        risks[f"false_alarm[{label}]"] = (predicted[y != label] == label).mean()
        wrong = y[predicted == label] != label
        risks[f"prediction_error[{label}]"] = wrong.sum() / max(1, len(wrong))
    return risks


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "estimator",
    [
        quick(),
        LogisticRegression(),
        RidgeClassifier(),
        RandomForestClassifier(8, min_samples_leaf=5, random_state=0),
    ],
)
def test_the_certificate_describes_the_stock_model_that_is_returned(estimator, target, n_classes):
    estimator.fit(*blobs(200, n_classes, gap=2))
    X, y = blobs(2000, n_classes, seed=1, gap=2)
    model, joint = operating_point(estimator, X, y, 0.01, holdout=True, **target)
    stored = pickle.dumps(model)
    assert not any("skpacbayes" in str(word) for _, word, _ in pickletools.genops(stored))
    assert matches(joint, pickle.loads(stored), X, y)
    assert pickle.loads(pickle.dumps(joint)) == joint
    assert joint.rigorous
    joint.verify()
    X_new, y_new = blobs(20_000, n_classes, seed=2, gap=2)
    seen, true = risks_of(model.predict(X), y), risks_of(model.predict(X_new), y_new)
    for name, certificate in joint.items():
        assert certificate.empirical_risk == pytest.approx(seen[name])
        assert true[name] < certificate.bound < true[name] + 0.13
    goal, _ = joint.values()
    kind, value = next(iter(target.items()))
    assert goal.bound <= value if kind == "error" else 1 - goal.bound >= value


def test_the_threshold_is_the_order_statistic_whose_law_is_beta():
    X, y = blobs(600, gap=1)
    model, joint = operating_point(FirstColumn(), -X, y, recall=0.9, holdout=True)
    own, goal = np.sort(-X[y == 1, 0]), joint["class_error[1]"]
    k = int((own < model.threshold).sum())
    assert isinstance(model, FixedThresholdClassifier)
    assert own[k] - 1e-3 < model.threshold < own[k]
    limit, with_one_more = stats.beta.isf(
        goal.delta, [k + 1, k + 2], [len(own) - k, len(own) - k - 1]
    )
    assert goal.bound == pytest.approx(limit)
    assert limit <= 0.1 < with_one_more

    _, tied = operating_point(FirstColumn(), -X.round(), y, recall=0.9, holdout=True)
    assert tied["class_error[1]"].empirical_risk < goal.empirical_risk
    assert tied["class_error[1]"].bound == goal.bound


def test_a_test_that_passes_hands_its_level_on_and_one_that_fails_does_not():
    def last(*p_values):
        passed = last_to_pass(np.arange(3), [0.01] * 3, p_values.__getitem__)
        return passed and passed[0]

    assert last(0.01, 0.02, 0.029) == 2
    assert last(0.011, 0.02, 0.029) is None
    assert last(0.01, 0.5, 0.011) == 0
    assert last(0.5, 0.5, 0.01) == 2


def test_a_ratio_among_subjects_is_tested_with_each_counting_once():
    """Large subjects are always right, so pooled rows err 2% where subjects err 20%."""
    rng, p_values = np.random.default_rng(0), []
    for _ in range(200):
        wrong = rng.random(100) < 0.2
        who = np.repeat(np.arange(100), np.where(wrong, 1, 12))
        said = Outcomes(np.where(rng.random(len(who)) < 0.8, wrong[who], -1))
        answered = Mean(among=lambda _, predicted: predicted >= 0)
        terms = HoldoutProof(Sample(who * 0, subjects=who), said).terms(answered)
        p_values.append([p_value(limit, terms) for limit in (0.2, 0.4)])
    at_the_truth, above_it = (np.array(p_values) <= 0.05).mean(0)
    assert at_the_truth <= 0.05
    assert above_it > 0.8


def test_the_scores_owe_nothing_to_the_bound_rows():
    X, y = messy(600)
    clf = quick().fit(X, y)
    other = np.where(np.isin(np.arange(600), clf.prior_indices_), y, np.roll(y, 1))
    first, joint = operating_point(clf, X, y, recall=0.9, pos_label="yes")
    second, _ = operating_point(quick().fit(X, other), X, other, recall=0.9, pos_label="yes")
    np.testing.assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    assert sum(c.n_samples for c in joint.values()) == 600 - len(clf.prior_indices_)
    assert joint == operating_point(clf, X[::-1], y[::-1], recall=0.9, pos_label="yes")[1]
    assert joint["class_error[yes]"].settings["random_state"] == 0
    assert "recall >= 9" in str(joint)
    for call in (certify, partial(operating_point, recall=0.9, pos_label="yes")):
        for model in (first, clf):
            with pytest.raises(ValueError, match="fresh sample"):
                call(model, X[1:], y[1:], holdout=True)


@pytest.mark.parametrize("target", TARGETS)
def test_searches_and_subjects_are_paid_for(target):
    X, y, who = people(1000)
    grid = {"pacbayesmlpclassifier__random_state": [0, 1]}
    search = GridSearchCV(make_pipeline(StandardScaler(), quick()), grid, cv=2)
    search.fit(X, y, pacbayesmlpclassifier__subjects=who)
    model, joint = operating_point(search, X, y, n_candidates=3, **target)
    alone = operating_point(search.best_estimator_, X, y, n_candidates=3, subjects=who, **target)
    assert joint == alone[1]
    assert joint.rigorous
    X_new, y_new, _ = people(3000, seed=1)
    true = risks_of(model.predict(X_new), y_new)
    for name, certificate in joint.items():
        assert certificate.ledger["search: the other 5 of 6 candidates"] > 0
        assert (certificate.unit, certificate.n_samples <= 500) == ("subject", True)
        assert true[name] < certificate.bound < 1
    assert "thresholds that were weighed" in str(list(certificate.ledger))


@pytest.mark.parametrize("holdout", [False, True])
@pytest.mark.parametrize("target", TARGETS)
def test_a_torch_module_has_operating_points_too(target, holdout):
    X, y = blobs(600)
    clf = PACBayesTorchClassifier(
        nn.Linear(4, 2), pretrain_epochs=8, pretrain_learning_rate=0.1, max_epochs=1, random_state=0
    ).fit(X, y)
    X, y = blobs(600, seed=1) if holdout else (X, y)
    model, joint = operating_point(clf, X, y, holdout=holdout, **target)
    assert joint.rigorous
    assert matches(joint, pickle.loads(pickle.dumps(model)))
    assert model.score(*blobs(seed=2)) > 0.8


def test_the_model_is_a_copy_and_keeps_the_labels_types():
    X, y = blobs(600, seed=1)
    estimator = LogisticRegression().fit(*blobs(gap=1))
    model, joint = operating_point(
        estimator, X, y, error=0.02, abstain="unsure", holdout=True, delta=0.3
    )
    estimator.fit(X, 1 - y)
    assert matches(joint, model)
    with config_context(transform_output="pandas"):
        assert set(model.predict(X)) == {0, 1, "unsure"}


def test_scores_that_mix_rows_are_not_rigorous():
    X, y = blobs(400, seed=1)
    centring = FunctionTransformer(lambda X: X - 0.01 * X.mean(0))
    estimator = make_pipeline(centring, LogisticRegression()).fit(*blobs())
    with pytest.warns(NotRigorousWarning, match="other rows"):
        assert not operating_point(estimator, X, y, recall=0.9, holdout=True)[1].rigorous


def test_a_target_out_of_reach_says_what_is_not():
    X, y = blobs(400, gap=1)
    few = np.concatenate([np.flatnonzero(y == 0), np.flatnonzero(y == 1)[:30]])
    operating_point(FirstColumn(), X[few], y[few], recall=0.9, holdout=True)
    with pytest.raises(ValueError, match=r"at least 30 rows.*There are 29.*0\.898"):
        operating_point(FirstColumn(), X[few[:-1]], y[few[:-1]], recall=0.9, holdout=True)
    with pytest.raises(ValueError, match=r"about precision=0\.\d+.*n_candidates") as refusal:
        operating_point(FirstColumn(), -X, y, precision=0.99, holdout=True)
    best = float(re.search(r"about precision=([\d.]+)", str(refusal.value))[1])
    operating_point(FirstColumn(), -X, y, precision=best - 1e-9, holdout=True)
    with pytest.raises(ValueError, match="cannot be certified"):
        operating_point(FirstColumn(), -X, y, precision=best + 0.001, holdout=True)
    with pytest.raises(ValueError, match=r"subjects of that class.*There are 0"):
        operating_point(
            FirstColumn(), X[y == 0], y[y == 0], recall=0.9, holdout=True, subjects=few[:-30]
        )


def test_bad_requests_are_refused():
    X, y = blobs(n_classes=3)
    estimator = LogisticRegression().fit(X, y)
    for arguments, message in (
        ({}, "exactly one"),
        ({"recall": 0.9, "precision": 0.9}, "exactly one"),
        ({"recall": 90}, "between 0 and 1"),
        ({"recall": 0.9}, "pos_label must"),
        ({"recall": 0.9, "pos_label": "1"}, "pos_label must"),
        ({"recall": 0.9, "abstain": -1}, "abstain goes with"),
        ({"error": 0.1}, "needs abstain"),
        ({"error": 0.1, "abstain": 2}, "not among the classes"),
        ({"error": 0.1, "abstain": -1, "pos_label": 1}, "pos_label goes with"),
    ):
        with pytest.raises(ValueError, match=message):
            operating_point(estimator, X, y, holdout=True, **arguments)
    with pytest.raises(TypeError, match="holdout=True"):
        operating_point(estimator, X, y, **TARGETS[0])
    with pytest.raises(TypeError, match="needs scores"):
        operating_point(OutputCodeClassifier(estimator).fit(X, y), X, y, holdout=True, **TARGETS[0])
    with pytest.raises(ValueError, match="random prior"):
        operating_point(quick(prior="random").fit(X, y), X, y, **TARGETS[0])
