"""What the user meant is given or asked for, and honest input is taken as it is."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score

from skpacbayes import (
    Monitor,
    certify,
    certify_predictions,
    certify_threshold,
    operating_point,
    risks,
)

from ..helpers import blobs, quick

pa = pytest.importorskip("pyarrow")
X, Y = blobs(400, seed=1, gap=2)
MODEL = LogisticRegression().fit(*blobs(200, gap=2))
SAID, SCORE = MODEL.predict(X), MODEL.predict_proba(X)[:, 1]
WORDS = np.array(["ok", "fraud"])  # so the positive class sorts first
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]


def auc(y, score, risk="roc_auc", **options):
    return 1 - certify_predictions(y, y_score=score, risk=risk, **options).empirical_risk


@pytest.mark.parametrize("name", ["f1", "recall", "precision", "specificity"])
@pytest.mark.parametrize("y", [np.arange(400) % 3, WORDS[Y]])
def test_a_bare_name_needs_two_classes_and_the_label_1(name, y):
    with pytest.raises(ValueError, match=r"for two classes.*Name the class, with risks\."):
        certify_predictions(y, y, risk=["error", name])
    assert certify_predictions(y, y, risk=risks.F1(y[1])).at_least > 0.9


def test_the_positive_label_is_asked_for_where_it_decides():
    words = LogisticRegression().fit(X, WORDS[Y])
    fresh, y = blobs(400, seed=2, gap=2)
    both = np.c_[SCORE, 1 - SCORE]
    for call in (
        lambda: certify_threshold(WORDS[Y], SCORE, recall=0.8),
        lambda: certify_threshold(Y + 1, SCORE, recall=0.8),
        lambda: operating_point(words, fresh, WORDS[y], recall=0.8, holdout=True),
        lambda: auc(WORDS[Y], SCORE),
        lambda: auc(Y, SCORE, labels=[1, 0]),
        lambda: auc(WORDS[Y], both, baseline_score=SCORE),
        lambda: auc(WORDS[Y], pd.Series(1 - SCORE, name="ok"), risks.RocAuc("fraud")),
        lambda: auc(Y, SCORE, [risks.RocAuc(0), risks.RocAuc(1)]),
    ):
        with pytest.raises(ValueError, match="pos_label"):
            call()
    assert certify(words, fresh, WORDS[y], holdout=True, risk="roc_auc").at_least > 0.9
    expected = roc_auc_score(Y, SCORE)
    for y, risk in ((2 * Y - 1, "roc_auc"), (Y == 1, "roc_auc"), (WORDS[Y], risks.RocAuc("fraud"))):
        assert auc(y, SCORE, risk) == pytest.approx(expected)
    assert auc(WORDS[Y], both) == pytest.approx(expected)


def test_a_baselines_one_column_is_for_the_same_class():
    options = {"y_score": np.c_[X[:, 1], -X[:, 1]], "baseline_score": SCORE}
    found = certify_predictions(WORDS[Y], risk=risks.RocAuc("fraud"), **options)
    assert found.empirical_risk == pytest.approx(
        roc_auc_score(Y, SCORE) - roc_auc_score(Y, X[:, 1])
    )


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("names", [("1", "0"), ("1.0", "0.0"), ("True", "False")])
def test_named_columns_are_matched_to_the_labels(frame, names):
    scores = frame(dict(zip(names, (SCORE, 1 - SCORE), strict=True)))
    assert auc(Y / 1, scores) == pytest.approx(roc_auc_score(Y, SCORE))
    loss = risks.Loss(lambda y, p: 1 - p[np.arange(len(y)), y], 0, 1, scores=True)
    ordered = frame({"0": 1 - SCORE, "1": SCORE})
    assert certify_predictions(Y, y_score=ordered, baseline=scores, risk=loss).empirical_risk == 0
    with pytest.raises(ValueError, match="order is in doubt"):
        certify_predictions(Y, y_score=scores, baseline_score=np.c_[SCORE, 1 - SCORE], risk=loss)
    with pytest.raises(ValueError, match="not its position"):
        auc(Y, ordered, labels=[1, 0])
    with pytest.raises(ValueError, match=r"columns \['p_1', 'p_0'\]"):
        certify_predictions(Y, y_score=frame({"p_1": SCORE, "p_0": 1 - SCORE}), risk=loss)


def test_columns_that_are_only_numbered_are_in_the_labels_order():
    both = np.c_[SCORE, 1 - SCORE]
    assert auc(WORDS[Y], pd.DataFrame(both)) == auc(WORDS[Y], pl.DataFrame(both)) > 0.9


def test_a_list_of_labels_may_have_a_class_that_the_rows_lack():
    scores = pd.DataFrame({"ok": 1 - SCORE, "theft": 0.0, "fraud": SCORE})
    risk, labels = risks.RocAuc("fraud"), ["theft", "fraud", "ok"]
    with pytest.raises(ValueError, match="labels="):
        auc(WORDS[Y], scores, risk)
    assert auc(WORDS[Y], scores, risk, labels=labels) == pytest.approx(roc_auc_score(Y, SCORE))
    joint = certify_predictions(WORDS[Y], WORDS[SAID], risk="class_error", labels=labels)
    assert joint["class_error[theft]"].bound == 1
    for labels, message in ((["ok"], "y_true holds 'fraud'"), (["ok", "fraud", "ok"], "twice")):
        with pytest.raises(ValueError, match=message):
            certify_predictions(WORDS[Y], WORDS[SAID], labels=labels)


@pytest.mark.parametrize("order", [[3, 2, 1], ["low", "medium", "high"]])
def test_an_ordered_categorical_ranks_by_its_order(order):
    grades = pd.cut(pd.Series(SCORE), [0, 0.3, 0.7, 1], labels=order)
    forms = [grades, pa.array(grades), grades.to_frame("grade")]
    if isinstance(order[0], str):
        forms.append(pl.Series(grades.tolist(), dtype=pl.Enum(order)))
    for form in forms:
        assert auc(Y, form) == pytest.approx(roc_auc_score(Y, grades.cat.codes))
    threshold, joint = certify_threshold(Y, grades, recall=0.9)
    assert threshold == order[1]
    assert joint["class_error[1]"].empirical_risk == np.mean(grades[Y == 1] < threshold)


def test_a_regressor_may_have_an_empty_list_of_classes():
    model = LinearRegression().fit(*blobs(200))
    expected = certify(model, X, SCORE, holdout=True).bound
    model.classes_ = np.array([])
    assert certify(model, X, SCORE, holdout=True).bound == expected


def test_a_catboost_regressor_is_certified():
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostRegressor(3, verbose=0, thread_count=1, allow_writing_files=False)
    said = model.fit(*blobs(200)).predict(X)
    expected = certify_predictions(SCORE, said, risk=risks.ErrorQuantile())
    assert certify(model, X, SCORE, holdout=True).bound == expected.bound


@pytest.mark.parametrize("dtype", [np.int64, np.uint32])
def test_a_loss_on_integers_records_none_of_them(dtype):
    pay = (71_003 + 10 * np.arange(50)).astype(dtype)
    loss = risks.Loss(lambda y, said: np.minimum(abs(y - said), 5), 0, 5)

    class Bare:
        def predict(self, X):
            return X[:, 0].astype(dtype) + 1

    for found in (
        certify_predictions(pay, pay + 1, risk=loss),
        certify(Bare(), pay[:, None], pay, holdout=True, risk=loss),
    ):
        assert found.empirical_risk == pytest.approx(1)
        assert "71003" not in json.dumps(found.to_dict())
        assert Monitor(found, risk=loss).update(pay, pay + 5).alarm


@pytest.mark.parametrize("outcomes", [np.array([False, True]), np.array(["fail", "pass"])])
def test_a_log_of_passes_is_taken_as_it_is(outcomes):
    truth, passed = outcomes[np.ones(500, int)], outcomes[np.sign(np.arange(500) % 20)]
    assert certify_predictions(truth, passed).empirical_risk == 0.05


def test_a_model_or_its_baseline_may_fail_every_item():
    truth, passed = np.ones(500, bool), np.arange(500) % 20 > 0
    assert certify_predictions(truth, ~truth).bound == 1
    assert certify_predictions(truth, passed, baseline=~truth).bound < -0.9
    with pytest.warns(UserWarning, match="'passed'"):
        assert certify_predictions(["pass"] * 9, ["passed"] * 9).bound == 1


@pytest.mark.parametrize(
    ("truth", "odd"), [(["Lima", "Rome", "Oslo"] * 40, "oslo."), ([3, 18, 42] * 40, 41.5)]
)
def test_one_odd_answer_is_one_mistake(truth, odd):
    said = [*truth[:-1], odd]
    with pytest.warns(UserWarning, match="count as mistakes"):
        assert certify_predictions(truth, said).observed == "1 of 120 wrong"
    with pytest.warns(UserWarning, match="does not know"):
        assert Monitor(certify_predictions(truth, truth)).update(truth, said).n_counted == 120


def test_subjects_and_groups_that_are_spelled_alike_are_named():
    twins = np.array(["p7", "P7", "q", "r"])[np.arange(400) % 4]
    for name, options in (
        ("subjects", {"subjects": twins}),
        ("groups", {"risk": risks.Gap(twins)}),
    ):
        with pytest.warns(UserWarning, match=f"In {name}, '.7' and '.7' differ only"):
            certify_predictions(Y, SAID, **options)


def test_groups_of_times_are_named_as_times():
    times = np.array(["2024-01-01", "2024-01-01T06", "NaT"], "M8[ns]")
    days = pd.DataFrame({"day": times[np.arange(400) % 3]})
    names = ["2024-01-01", "2024-01-01 06:00:00", "<missing>"]
    frame = days.assign(x=X[:, 0])
    fitted = quick().fit(frame, Y)
    for groups in ("day", days["day"].to_numpy(), days["day"].dt.tz_localize("UTC")):
        joint = fitted.certify(frame, Y, risk=risks.GroupError(groups))
        assert [member.definition["group"] for member in joint.values()] == names


def test_a_monitor_finds_dates_that_its_certificate_names_by_their_seconds():
    joint = certify_predictions(Y, SAID, risk=risks.GroupError(1704067200 + 86400 * Y))
    days = np.datetime64("2024-01-01") + Y
    monitor = Monitor(joint["group_error[1704153600]"]).update(Y, SAID, groups=days)
    assert monitor.n_counted == Y.sum()


def test_a_declared_group_without_rows_is_reported():
    groups = pd.Categorical.from_codes(Y, ["a", "b", "c"])
    enum = pl.Series(groups.tolist(), dtype=pl.Enum(["a", "b", "c"]))
    for form in (groups, pd.Series(groups), pa.array(groups), enum):
        assert (
            certify_predictions(Y, SAID, risk=risks.GroupError(form))["group_error[c]"].bound == 1
        )


def test_too_many_groups_or_classes_are_refused_in_few_words():
    rows = np.arange(30_006)
    for call, message in (
        (lambda: certify_predictions(rows % 2, rows % 2, risk=risks.Gap(rows // 6)), "limit is 5,"),
        (lambda: certify_predictions(rows, rows, risk="class_error"), "limit is 10,"),
        (lambda: certify_predictions(rows, rows, risk="balanced_accuracy"), "limit is 10,"),
        (lambda: quick().fit(rows[:, None], rows // 3), "limit is 10,"),
        (lambda: certify_threshold(rows, rows, recall=0.5), "pos_label"),
        (lambda: auc(rows, rows), "pos_label"),
    ):
        with pytest.raises(ValueError, match=message) as caught:
            call()
        assert len(str(caught.value)) < 400
    assert certify_predictions(rows, rows).bound < 0.001


@pytest.mark.parametrize(
    ("name", "model", "advice"),
    [
        ("neg_mean_absolute_error", LinearRegression(), r"risks\.MeanError\(cap\)"),
        ("eror", LinearRegression(), r"risks\.MeanError"),
        ("eror", MODEL, "'error'"),
        ("AUC", MODEL, "'roc_auc'"),
        ("recall_macro", MODEL, "'balanced_accuracy'"),
    ],
)
def test_an_unknown_name_gets_the_nearest_risk_for_the_model(name, model, advice):
    with pytest.raises(ValueError, match=f"The nearest is {advice}"):
        certify(model, X, Y, holdout=True, risk=name)


def test_one_call_compares_labels_and_scores():
    old = LogisticRegression().fit(*blobs(12, gap=2))
    risk, scores = ["f1", "roc_auc"], old.predict_proba(X)[:, 1]
    own = certify(MODEL, X, Y, holdout=True, risk=risk, baseline=old)
    options = {"y_score": SCORE, "risk": risk}
    found = certify_predictions(Y, SAID, baseline=old.predict(X), baseline_score=scores, **options)
    assert [one.bound for one in found.values()] == [one.bound for one in own.values()]
    for given, lacking in (("baseline", "baseline_score"), ("baseline_score", "baseline")):
        with pytest.raises(ValueError, match=rf"needs {lacking}\."):
            certify_predictions(Y, SAID, **{given: SAID}, **options)


def test_a_name_within_groups_is_read_as_it_is_alone():
    groups = X[:, 3] > 0
    joint = certify_predictions(Y, SAID, 0.1, risk=risks.ByGroup("specificity", groups))
    alone = certify_predictions(Y[groups], SAID[groups], risk=risks.ClassError(0))
    assert joint["group_false_alarm[1][True]"].bound == alone.bound
    with pytest.raises(ValueError, match="for two classes"):
        certify_predictions(WORDS[Y], WORDS[SAID], risk=risks.ByGroup("f1", groups))
    with pytest.raises(ValueError, match="pos_label"):
        auc(WORDS[Y], SCORE, risks.ByGroup("brier", groups))


@pytest.mark.parametrize(
    ("groups", "categories", "names"),
    [
        (WORDS[Y], ["ok", None, "fraud"], ["ok", "<missing>", "fraud"]),
        (Y == 2, [1, 0], ["True", "False"]),
        (Y / 1, [False, True], ["0", "1"]),
    ],
)
def test_a_list_of_groups_is_named_as_the_rows_are(groups, categories, names):
    joint = certify_predictions(Y, SAID, risk=risks.GroupError(groups, categories=categories))
    assert [one.definition["group"] for one in joint.values()] == names
    for bad, message in (([7], "which categories lacks"), (categories * 2, "twice")):
        with pytest.raises(ValueError, match=message):
            certify_predictions(Y, SAID, risk=risks.GroupError(groups, categories=bad))


def test_a_loss_takes_booleans_beside_probabilities():
    loss = risks.Loss(lambda y, said: (y - said) ** 2, 0, 1)
    found = certify_predictions(Y == 1, SCORE, risk=loss)
    assert found.empirical_risk == pytest.approx(np.mean((Y - SCORE) ** 2))
    assert Monitor(found, risk=loss).update(Y == 1, SCORE).n_counted == 400


def test_a_monitor_takes_what_its_certificate_did():
    groups = np.arange(4000) % 200
    joint = certify_predictions(groups % 2, groups % 2, risk=risks.GroupError(groups))
    monitor = Monitor(joint["group_error[7]"]).update([], [], groups=[])
    assert monitor.update(Y[:200], Y[:200], groups=groups[:200]).n_counted == 1
    monitor = Monitor(certify_predictions(Y, SAID, labels=[0, 1]))
    with pytest.warns(UserWarning, match="does not know"):
        assert monitor.update([0, 1], [-1, 1]).n_counted == 2
