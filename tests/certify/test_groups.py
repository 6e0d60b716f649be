"""Any risk by group, and the lists over which δ is shared."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skpacbayes import JointCertificate, Monitor, bounds, certify_predictions
from skpacbayes.risks import (
    BalancedError,
    ByGroup,
    Cost,
    ErrorQuantile,
    Gap,
    GroupError,
    MeanError,
    PredictionError,
)

from ..helpers import blobs, quick

RNG = np.random.default_rng(0)
Y, SITES, WHO = RNG.integers(2, size=900), RNG.choice(["a", "b", "c"], 900), np.arange(900) // 3
SCORES = 2.5 * Y + RNG.normal(size=900)
SAID, RIVAL = (SCORES > 1.25) * 1, (SCORES + RNG.normal(size=900) > 1.25) * 1
LABELS = {"y_true": Y, "y_pred": SAID}


@pytest.mark.parametrize(
    ("risk", "columns"),
    [
        ("error", LABELS | {"subjects": WHO}),
        ("precision", LABELS | {"subjects": WHO}),
        ("f1", LABELS | {"baseline": RIVAL}),
        ("recall", LABELS | {"baseline": RIVAL}),
        (Cost([[0, 1], [5, 0]]), LABELS | {"sample_weight": 1 + Y}),
        (BalancedError(), LABELS),
        (PredictionError(1, prevalence=0.1), LABELS),
        ("roc_auc", {"y_true": Y, "y_score": SCORES}),
        (ErrorQuantile(0.8), {"y_true": SCORES, "y_pred": 2.5 * Y}),
        (MeanError(2), {"y_true": SCORES, "y_pred": 2.5 * Y}),
    ],
)
def test_a_group_gets_what_its_rows_alone_would_at_its_share_of_delta(risk, columns):
    options = {"two_sided": True} | ({"max_weight": 2} if "sample_weight" in columns else {})
    by_site = ByGroup(risk, SITES, categories=["a", "b", "c"])
    joint = certify_predictions(**columns, delta=0.15, risk=by_site, **options)
    JointCertificate.from_dict(json.loads(json.dumps(joint.to_dict()))).verify()
    own_rows = {name: column[SITES == "b"] for name, column in columns.items()}
    alone = certify_predictions(**own_rows, delta=0.05, risk=risk, **options)
    found = joint[f"group_{alone.risk}[b]"]
    assert (found.lower_bound, found.bound) == pytest.approx((alone.lower_bound, alone.bound))
    assert (found.observed, found.n_samples) == (alone.observed, alone.n_samples)
    assert "the group 'b'" in found.meaning


def test_a_posteriors_draws_are_cut_to_each_group():
    X, y = blobs(400)
    clf = quick(prior="random", n_votes=2, max_epochs=10).fit(X, y)
    everyone = clf.certify(X, y, risk=ByGroup("f1", np.ones(400)))["group_f1_loss[1][1]"]
    assert everyone.bound == clf.certify(X, y, risk="f1").bound
    high = X[:, 3] > 0
    joint = clf.certify(
        X, y, risk=[ByGroup("balanced_accuracy", high), ByGroup("class_error", high)]
    )
    joint.verify()
    errors = [joint[f"group_class_error[{label}][True]"].empirical_risk for label in (0, 1)]
    assert joint["group_balanced_error[True]"].empirical_risk == pytest.approx(np.mean(errors))


def test_names_and_groups_within_groups():
    joint = certify_predictions(Y, SAID, risk=ByGroup("class_error", SITES == "a", name="a"))
    assert list(joint) == ["a[0][False]", "a[0][True]", "a[1][False]", "a[1][True]"]
    gaps = certify_predictions(Y, SAID, risk=ByGroup(Gap(WHO % 2), SITES))
    gaps.verify()
    own = SITES == "c"
    alone = certify_predictions(Y[own], SAID[own], 0.05 / 3, risk=Gap(WHO[own] % 2))
    assert gaps["group_error_gap[c]"].bound == pytest.approx(alone.bound)
    with pytest.raises(TypeError, match="one risk or its name"):
        ByGroup(SITES, "f1")


def test_a_groups_recall_is_monitored_on_that_group_alone():
    certificate = certify_predictions(Y, SAID, risk=ByGroup("recall", SITES))
    for missed, alarm in ((SITES != "a", False), (SITES == "a", True)):
        monitor = Monitor(pickle.loads(pickle.dumps(certificate["group_class_error[1][a]"])))
        assert monitor.update(Y, np.where(missed, 0, Y), groups=SITES).alarm == alarm
        assert monitor.n_counted == ((SITES == "a") & (Y == 1)).sum()


def test_a_declared_group_without_rows_may_have_any_risk():
    listed = ["a", "b", "c", "d"]
    declared = pd.Series(pd.Categorical(SITES, listed))
    for groups, options in ((declared, {}), (SITES, {"categories": listed})):
        risks = [GroupError(groups, **options), ByGroup("f1", groups, **options)]
        risks.append(ByGroup(PredictionError(1, prevalence=0.1), groups, **options))
        joint = certify_predictions(Y, SAID, risk=[*risks, Gap(groups, **options)], two_sided=True)
        joint.verify()
        for name in ("group_error[d]", "group_f1_loss[1][d]"):
            assert (joint[name].lower_bound, joint[name].bound) == (0, 1)
        assert joint["error_gap"].bound > 0.8


@pytest.mark.parametrize("risk", [GroupError, Gap, lambda *a, **k: ByGroup("f1", *a, **k)])
def test_groups_that_vary_within_a_subject_need_a_list(risk):
    def assumptions(*groups, **options):
        joint = certify_predictions(Y, SAID, risk=[risk(*groups, **options)], subjects=WHO)
        return " ".join(next(iter(joint.values())).assumptions)

    for groups in (SITES, pd.Categorical(SITES), np.zeros(900)):
        with pytest.raises(ValueError, match="categories="):
            assumptions(groups)
    assert "list of groups was fixed" in assumptions(SITES, categories=["a", "b", "c"])
    assert "rows of a subject are in one group" in assumptions(SITES[WHO])
    assert "one group" not in assumptions(SITES == "a")


@pytest.mark.parametrize("risk", ["class_error", "prediction_error", "balanced_accuracy"])
def test_classes_that_vary_within_a_subject_need_a_list(risk):
    names = np.array(["no", "yes"])
    with pytest.raises(ValueError, match="labels="):
        certify_predictions(names[Y], names[SAID], risk=[risk], subjects=WHO)
    listed = certify_predictions(names[Y], names[SAID], risk=[risk], subjects=WHO, labels=names)
    numbered = certify_predictions(Y, SAID, risk=[risk], subjects=WHO)
    assert [one.bound for one in listed.values()] == [one.bound for one in numbered.values()]
    if risk != "prediction_error":
        joint = certify_predictions(names[Y[WHO]], names[SAID], risk=[risk], subjects=WHO)
        assert "in one class" in " ".join(next(iter(joint.values())).assumptions)


def test_a_list_holds_where_errors_bring_groups_with_them():
    """Only subjects who are wrong in group 0 have rows in group 1. All outcomes are enumerated."""
    n, delta = 8, 0.3
    first, second = bounds.clopper_pearson(0, n, delta) + 1e-6, 1 - delta / 2 + 1e-6
    false = 0
    for sick, right in itertools.combinations_with_replacement(range(n, -1, -1), 2):
        who, group = np.r_[:n, :sick], np.repeat(["x", "z"], [n, sick])
        wrong, y = np.r_[np.arange(n) < sick, np.arange(sick) >= right], np.arange(n + sick) % 2
        risk = GroupError(group, categories=["x", "z"])
        joint = certify_predictions(y, y ^ wrong, delta, risk=risk, subjects=who, labels=[0, 1])
        if joint["group_error[x]"].bound < first or joint["group_error[z]"].bound < second:
            false += stats.binom.pmf(sick, n, first) * stats.binom.pmf(right, sick, 1 - second)
    assert 0 < false <= delta


def test_many_classes_give_a_record_and_messages_of_bounded_size():
    def size(n_classes):
        y = np.arange(1200) % n_classes
        return len(json.dumps(certify_predictions(y, y, risk="class_error").to_dict())) / n_classes

    assert size(300) < 1.1 * size(3)
    with pytest.raises(ValueError, match=r"19\] and 880 more\.$"):
        certify_predictions(np.arange(900), np.arange(900), risk=PredictionError(-1))


def test_an_auc_on_columns_of_scores_has_no_floor_in_a_group_without_rows():
    risk, scores = ByGroup("roc_auc", SITES, categories=list("abcd")), np.c_[-SCORES, SCORES]
    assert certify_predictions(Y, y_score=scores, risk=risk)["group_auc_loss[1][d]"].at_least == 0


def test_the_precisions_of_labels_that_were_found_are_not_paired():
    def rule(**options):
        joint = certify_predictions(Y, SAID, risk="prediction_error", baseline=RIVAL, **options)
        joint.verify()
        return joint["prediction_error[1]"].arithmetic["rule"]

    assert (rule(), rule(labels=[0, 1])) == ("difference", "paired_rows")
