import dataclasses

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpacbayes import Certificate, JointCertificate, bounds, certify
from skpacbayes.model_selection import NoSplit, bound_scorer
from skpacbayes.risks import F1, ClassError, Cost, Gap, GroupError, Loss, PredictionError, RocAuc

from ..helpers import blobs, messy, quick

X, Y = blobs(900, 3, gap=2.5)


X_NEW, Y_NEW = blobs(20_000, 3, seed=1, gap=2.5)


COSTS = np.array([[-1, 2, 5], [10, 0, 1], [3, 3, 0]])


EVERYTHING = [
    "error",
    "class_error",
    "prediction_error",
    GroupError(lambda X: X[:, 3] > 1),
    Cost(COSTS),
]
SIBLINGS = {"error": 1, "cost": 1, "class_error": 3, "prediction_error": 3, "group_error": 2}


def observed(model, X, y):
    predicted = model.predict(X)
    wrong, risks = predicted != y, {}
    for label in range(3):
        risks[f"class_error[{label}]"] = wrong[y == label].mean()
        risks[f"prediction_error[{label}]"] = wrong[predicted == label].mean()
    for flag in (False, True):
        risks[f"group_error[{flag}]"] = wrong[(X[:, 3] > 1) == flag].mean()
    return {"error": wrong.mean(), "cost": COSTS[y, predicted].mean(), **risks}


@pytest.mark.parametrize("prior", ["learned", "random"])
@pytest.mark.parametrize("kind", ["gibbs", "vote", "fixed"])
def test_every_risk_is_measured_and_covered(prior, kind):
    model = quick(prior=prior, n_votes=5 if kind == "vote" else 1, max_epochs=30).fit(X, Y)
    rows = np.setdiff1d(np.arange(len(Y)), model.prior_indices_)
    if kind == "fixed":
        model, joint = model.derandomize(X, Y, risk=EVERYTHING)
    else:
        joint = model.certify(X, Y, risk=EVERYTHING)
    truth, seen = observed(model, X_NEW, Y_NEW), observed(model, X[rows], Y[rows])
    assert set(joint) == set(truth)
    for name, certificate in joint.items():
        assert certificate.delta == pytest.approx(0.01 / SIBLINGS[name.partition("[")[0]])
        assert truth[name] < certificate.bound
        assert certificate.empirical_risk <= certificate.empirical_risk_upper <= certificate.bound
        tolerance = 1e-9 if kind == "fixed" else 0.15 if name == "cost" else 0.04
        assert certificate.empirical_risk == pytest.approx(seen[name], abs=tolerance)
        assert str(certificate).startswith(f"Certificate: {name} <= ")
    assert joint["class_error[1]"].n_samples == (Y[rows] == 1).sum()
    assert max(joint[f"{risk}[0]"].bound for risk in ("class_error", "prediction_error")) < 0.9


def test_a_class_uses_its_own_n_the_whole_kl_and_its_share_of_delta():
    clf = quick(prior="random", lambda_grid=[0.1], max_epochs=20, preprocessor=None).fit(X, Y)
    found = clf.certify(X, Y, risk="class_error")["class_error[2]"]
    n, delta = (Y == 2).sum(), 0.05 / 3
    assert found.empirical_risk_upper == pytest.approx(
        bounds.monte_carlo(found.empirical_risk, 500 * n, delta / 4)
    )
    expected = bounds.maurer(found.empirical_risk_upper, clf.certify(X, Y).kl, n, 0.75 * delta)
    assert found.bound == pytest.approx(expected)


def test_holdout_bounds_are_binomial_and_print_their_counts():
    model, X_new, y_new = LogisticRegression().fit(X, Y), X_NEW[:500], Y_NEW[:500]
    joint = certify(
        model,
        X_new,
        y_new,
        0.06,
        risk=[ClassError(1), PredictionError(2), Cost(COSTS)],
        holdout=True,
    )
    counts = confusion_matrix(y_new, model.predict(X_new))
    for name, line, right in (
        ("class_error[1]", counts[1], 1),
        ("prediction_error[2]", counts[:, 2], 2),
    ):
        errors = line.sum() - line[right]
        assert joint[name].bound == pytest.approx(bounds.clopper_pearson(errors, line.sum(), 0.02))
        assert f"{errors} of {line.sum()} " in str(joint)
    losses = (COSTS[y_new, model.predict(X_new)] + 1) / 11
    assert joint["cost"].bound == pytest.approx(11 * bounds.gaffke(losses, 0.02) - 1)


def test_one_risk_gives_a_certificate_and_several_a_joint_one():
    clf = quick().fit(X, Y)
    for risk in ("error", ClassError(0), PredictionError(0), Cost(COSTS)):
        assert type(clf.certify(X, Y, risk=risk)) is Certificate
    for risk in (["error"], "class_error", GroupError(np.zeros(900))):
        assert type(clf.certify(X, Y, risk=risk)) is JointCertificate


def test_groups_by_name_position_values_and_in_any_order():
    X, y = messy()
    clf, order = quick().fit(X, y), np.random.default_rng(0).permutation(len(y))
    expected = clf.certify(X, y, risk=GroupError("plan"))
    assert list(expected) == ["group_error[a]", "group_error[b]", "group_error[<missing>]"]
    shuffled = X.iloc[order]
    for groups in (
        "plan",
        np.int64(3),
        shuffled.plan,
        shuffled.plan.astype("string"),
        lambda X: X.plan,
    ):
        assert clf.certify(shuffled, y[order], risk=GroupError(groups)) == expected


def test_a_group_without_bound_rows_gets_the_trivial_bound():
    clf = quick().fit(X, Y)
    groups = np.where(np.arange(900) == clf.prior_indices_[0], "rare", "common")
    for joint in (
        clf.certify(X, Y, risk=GroupError(groups)),
        clf.derandomize(X, Y, risk=GroupError(groups))[1],
    ):
        rare = joint["group_error[rare]"]
        assert (rare.bound, rare.n_samples) == (1, 0)
        assert "no rows" in str(joint)
        assert "trivial" in str(rare)


def test_a_label_that_is_never_predicted_gets_the_trivial_bound():
    y = np.where(np.arange(900) == 0, 3, Y)
    clf = quick(class_weight={3: 0}).fit(X, y)
    assert clf.certify(X, y, risk=PredictionError(3)).bound == 1
    assert clf.derandomize(X, y, risk=PredictionError(3))[1].bound == 1


def test_a_cost_matrix_follows_its_labels():
    clf, order = quick().fit(X, Y), [2, 0, 1]
    expected = clf.certify(X, Y, risk=Cost(COSTS))
    assert clf.certify(X, Y, risk=Cost(COSTS[np.ix_(order, order)], labels=order)) == expected
    assert clf.certify(X, Y, risk=Cost(pd.DataFrame(COSTS).iloc[order, ::-1])) == expected
    assert clf.certify(X, Y, risk=Cost(1 - np.eye(3))).bound == pytest.approx(
        clf.certify(X, Y).bound
    )


@pytest.mark.parametrize(
    ("risk", "message"),
    [
        (lambda: "sensitivity", "risk must be"),
        (lambda: [], "empty"),
        (lambda: ["class_error", ClassError(1)], "once only"),
        (lambda: ClassError("1"), "not among"),
        (lambda: GroupError(0), "900 groups in 900 rows.*bands"),
        (lambda: GroupError("sex"), "does not have"),
        (lambda: GroupError([1, 2]), "each of 900 rows"),
        (lambda: Cost(np.eye(2)), "one row and one column"),
        (lambda: Cost(np.ones((3, 3))), "two different"),
        (lambda: Cost([[0, np.inf], [1, 0]]), "finite"),
    ],
)
def test_bad_risks_are_refused(risk, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(X, Y).certify(X, Y, risk=risk())


def test_risks_through_a_search_over_a_pipeline():
    scorer, model = bound_scorer(risk="class_error"), make_pipeline(StandardScaler(), quick())
    grid = {"pacbayesmlpclassifier__class_weight": [{0: 1e-4}, "balanced"]}
    search = GridSearchCV(model, grid, scoring=scorer, cv=NoSplit()).fit(X, Y)
    assert search.best_index_ == 1
    joint = certify(search, X, Y, risk="class_error")
    assert sum(
        share for purpose, share in joint.ledger.items() if "search" in purpose
    ) == pytest.approx(0.025)


def test_groups_with_another_index_than_x_are_refused():
    X, y = messy()
    with pytest.raises(ValueError, match="another index"):
        quick().fit(X, y).certify(X, y, risk=GroupError(X.city[::-1]))


def test_bands_are_named_as_pandas_prints_them_with_or_without_holes():
    X, y = blobs()
    ages = np.arange(len(y)) % 80 + 1.0
    ages[0] = np.nan
    joint = quick().fit(X, y).certify(X, y, risk=GroupError(pd.cut(ages, [0, 40, 80]), name="age"))
    assert list(joint) == ["age[(0, 40]]", "age[(40, 80]]", "age[<missing>]"]


def test_a_cost_keeps_its_units_however_it_is_worded():
    certificate = quick().fit(X, Y).certify(X, Y, risk=Cost(COSTS))
    reworded = dataclasses.replace(certificate, meaning="what a row costs")
    assert str(reworded).splitlines()[0] == str(certificate).splitlines()[0]
    assert str(reworded).splitlines()[0].count("%") == 1  # the confidence alone


def test_the_number_of_groups_does_not_touch_another_risks_delta():
    clf = quick().fit(X, Y)
    joint = clf.certify(X, Y, risk=["error", GroupError(np.arange(900) % 50)])
    assert joint["error"].bound == clf.certify(X, Y, 0.025).bound


@pytest.mark.parametrize("prior", ["learned", "random"])
def test_the_risks_of_several_means_hold_on_the_training_rows(prior):
    clf, old = quick(prior=prior, max_epochs=30).fit(X, Y), LogisticRegression().fit(*blobs(9, 3))

    def truth(said):
        wrong, high = said != Y_NEW, X_NEW[:, 0] > 1
        return {
            "f1_loss[1]": 1 - f1_score(Y_NEW == 1, said == 1),
            "balanced_error": 1 - balanced_accuracy_score(Y_NEW, said),
            "error_gap": abs(wrong[high].mean() - wrong[~high].mean()),
        }

    risk = [F1(1), "balanced_accuracy", Gap(lambda X: X[:, 0] > 1)]
    own, other = truth(clf.predict(X_NEW)), truth(old.predict(X_NEW))
    alone, against = (clf.certify(X, Y, risk=risk, baseline=given) for given in (None, old))
    for name, value in own.items():
        assert value < alone[name].bound < value + 0.45
        assert value - other[name] < against[name].bound
    # A posterior's highest and lowest groups depend on the sample, so every limit is paid for.
    n_limits = sum("inequality" in purpose for purpose in alone["error_gap"].ledger)
    assert n_limits == (4 if prior == "random" else 1)


def test_an_auc_is_about_scores_that_owe_nothing_to_the_bound_rows():
    clf, risk = quick().fit(X, Y), RocAuc(1)
    other = np.where(np.isin(np.arange(900), clf.prior_indices_), Y, np.roll(Y, 1))
    model, certificate = clf.derandomize(X, Y, risk=risk)
    twin, _ = quick().fit(X, other).derandomize(X, other, risk=risk)
    np.testing.assert_array_equal(model.predict_proba(X), twin.predict_proba(X))
    assert certificate.at_least < roc_auc_score(Y_NEW == 1, model.predict_proba(X_NEW)[:, 1])
    assert certificate.bound == clf.certify(X, Y, risk=risk).bound
    assert "the prior's own network" in certificate.predictor
    with pytest.raises(ValueError, match="random prior"):
        quick(prior="random").fit(X, Y).certify(X, Y, risk=risk)
    with pytest.raises(ValueError, match="needs fresh rows"):
        clf.certify(X, Y, risk=Loss(lambda y, p: p[:, 0], 0, 1, scores=True))


def test_a_baseline_that_was_fitted_on_these_rows_is_refused():
    with pytest.raises(ValueError, match="baseline"):
        quick().fit(X, Y).certify(X, Y, baseline=quick(random_state=1).fit(X, Y))


def test_a_search_can_choose_by_a_weighted_difference():
    given = {"baseline": LogisticRegression().fit(*blobs(9, 3)), "risk": F1(1)}
    given |= {"sample_weight": 1 + Y, "max_weight": 3}
    grid = {"pretrain_epochs": [0, 15]}
    search = GridSearchCV(quick(), grid, scoring=bound_scorer(**given), cv=NoSplit()).fit(X, Y)
    assert search.best_index_ == 1
    assert -search.best_score_ < certify(search, X, Y, **given).bound
