import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from skpacbayes import certify, certify_predictions, matches
from skpacbayes.risks import (
    Cost,
    ErrorQuantile,
    Gap,
    GroupError,
    Loss,
    MeanError,
    RocAuc,
    Tolerance,
)

from ..helpers import blobs

X, Y = blobs(400, seed=1, gap=2)
MODEL, OLD = (LogisticRegression().fit(*blobs(n, gap=2)) for n in (200, 12))
SAID, WORDS = MODEL.predict(X), np.array(["no", "yes"])
EXTRAS = [
    {},
    {"subjects": np.arange(400) // 3},
    {"sample_weight": 1 + np.arange(400) % 4, "max_weight": 5},
]


def bounds_of(joint):
    return {name: certificate.bound for name, certificate in joint.items()}


@pytest.mark.parametrize("extras", EXTRAS)
def test_a_models_predictions_give_the_bounds_of_its_holdout(extras):
    groups = X[:, 3] > 0
    risk = ["error", "class_error", "prediction_error", "f1", "balanced_accuracy"]
    risk += [Gap(groups, "selection"), GroupError(groups), Cost([[0, 1], [5, 0]])]
    for baseline in (None, OLD):
        own = certify(MODEL, X, Y, holdout=True, risk=risk, baseline=baseline, **extras)
        other = baseline and baseline.predict(X)
        found = certify_predictions(Y, SAID, risk=risk, baseline=other, labels=[0, 1], **extras)
        assert bounds_of(found) == bounds_of(own)


def test_so_do_its_scores():
    risk = ["roc_auc", Loss(lambda y, p: (p[:, 1] - y) ** 2, 0, 1, scores=True)]
    own = certify(MODEL, X, Y, holdout=True, risk=risk, baseline=OLD)
    scores, other = MODEL.predict_proba(X), OLD.predict_proba(X)
    found = certify_predictions(Y, y_score=scores, risk=risk, baseline=other)
    assert bounds_of(found) == bounds_of(own)


@pytest.mark.parametrize("extras", EXTRAS)
def test_and_a_regressors_numbers(extras):
    (old, _), y = blobs(), X[:, 0] + X[:, 1] ** 2
    model, risk = (
        LinearRegression().fit(old, old[:, 0]),
        [ErrorQuantile(), Tolerance(2), MeanError(5)],
    )
    own = certify(model, X, y, holdout=True, risk=risk, **extras)
    assert bounds_of(certify_predictions(y, model.predict(X), risk=risk, **extras)) == bounds_of(
        own
    )
    assert certify(model, X, y, holdout=True).risk == "error_quantile[0.9]"


def test_a_model_needs_no_classes_and_may_predict_a_column():
    class Bare:
        def predict(self, X):
            return WORDS[MODEL.predict(X)][:, None]

    assert certify(Bare(), X, WORDS[Y], holdout=True).bound == certify_predictions(Y, SAID).bound


def test_labels_are_read_alike_in_any_container_and_number_type():
    expected = certify_predictions(Y, SAID, risk="f1").bound
    text = pd.DataFrame({"y": Y == 1, "said": SAID / 1}).to_csv(index=False)
    for table in (pd.read_csv(io.StringIO(text)), pl.read_csv(io.StringIO(text))):
        assert certify_predictions(table["y"], table["said"], risk="f1").bound == expected
    for y, said in ((Y.tolist(), pd.Categorical(SAID)), (pd.array(Y), pd.DataFrame(SAID))):
        assert certify_predictions(y, said, risk="f1").bound == expected
    assert matches(certify_predictions(Y, SAID), X=SAID[::-1, None], y=Y[::-1])


@pytest.mark.parametrize(
    ("y", "said", "message"),
    [
        (Y, SAID.astype(str), r"\['0', '1'\] where y_true holds \[0, 1\]"),
        (WORDS[Y], np.array(["no", "Yes "])[SAID], "'Yes ' where y_true holds 'yes'"),
        (Y, MODEL.predict_proba(X)[:, 1], "no class labels.*y_score"),
        (Y, np.where(np.arange(400) == 7, np.nan, SAID), "y_pred contains NaN"),
        ([None, *WORDS[Y[1:]]], WORDS[SAID], "y_true contains NaN"),
        (Y, SAID[1:], "399 values for 400 rows"),
        (pd.Series(Y).sample(frac=1, random_state=0), pd.Series(SAID), "another index"),
        ([], [], "no rows"),
    ],
)
def test_what_could_be_misread_is_named(y, said, message):
    with pytest.raises(ValueError, match=message):
        certify_predictions(y, said)


def test_a_label_that_is_only_predicted_is_named_and_wrong():
    with pytest.warns(UserWarning, match=r"y_pred holds \[-1\]"):
        found = certify_predictions(Y, 2 * Y - 1, risk=["error", "balanced_accuracy"])
    assert found["error"].empirical_risk == np.mean(Y == 0)
    assert found["balanced_error"].empirical_risk == 0.5


def test_no_torch_is_loaded():
    code = (
        "import sys, skpacbayes as sp; y = [0, 1] * 50; sp.certify_predictions(y, y).verify();"
        "sp.certify_threshold(y, y, recall=0.5); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_weights_with_subjects_are_the_subjects_own():
    """Rows that were sampled one by one would need each subject's true number of rows."""
    ids, options = np.arange(400) // 4, {"max_weight": 3}
    with pytest.raises(ValueError, match="differs between the rows of one subject"):
        certify_predictions(Y, SAID, subjects=ids, sample_weight=1 + Y, **options)
    found = certify_predictions(Y, SAID, subjects=ids, sample_weight=1 + ids % 3, **options)
    assert found.meaning.endswith("wrong (each subject counting as its weight)")
    assert any(text.startswith("Whole subjects were sampled") for text in found.assumptions)


def test_series_that_lost_different_rows_or_changed_their_index_type_are_refused():
    y, said = pd.Series(Y), pd.Series(SAID)
    for first, second in ((y.drop(390), said.drop(3)), (y, said[::-1].rename(str))):
        with pytest.raises(ValueError, match="y_pred has another index than y_true"):
            certify_predictions(first, second)
    kept = np.random.default_rng(0).permutation(400)[:300]
    expected = certify_predictions(Y[kept], SAID[kept]).bound
    for other in (pd.Series(SAID[kept]), said[kept].rename(str)):
        assert certify_predictions(y[kept], other).bound == expected


def test_a_baselines_scores_are_not_misread():
    options = {"y_score": MODEL.predict_proba(X)[:, 1], "risk": "roc_auc"}
    with pytest.raises(ValueError, match="baseline seems to hold predicted labels"):
        certify_predictions(Y, SAID, baseline=OLD.predict(X), **options)
    named = pd.DataFrame(OLD.predict_proba(X), columns=WORDS)
    options["risk"] = RocAuc("yes")
    assert (
        certify_predictions(WORDS[Y], baseline=named[["yes", "no"]], **options).bound
        == certify_predictions(WORDS[Y], baseline=named["yes"], **options).bound
    )


@pytest.mark.filterwarnings("ignore:y_pred holds")
def test_labels_that_one_sample_leaves_in_doubt_are_refused():
    with pytest.raises(ValueError, match="at least two classes"):
        certify_predictions(0 * Y, 0 * Y, risk="balanced_accuracy")
    said, costs = np.where(np.arange(400) < 9, -1, SAID), [[0, 1, 0.5], [9, 0, 0.5], [0, 0, 0]]
    with pytest.raises(ValueError, match="labels="):
        certify_predictions(Y, said, risk=Cost(costs))
    found = certify_predictions(Y, said, risk=Cost(costs, [0, 1, -1]))
    assert found.empirical_risk == pytest.approx(np.array(costs)[Y, said].mean())


def test_a_loss_takes_counts_and_nothing_but_its_arguments():
    loss = Loss(lambda y, said: np.minimum(abs(y - said), 3), 0, 3)
    found = certify_predictions(np.arange(99), np.arange(99) + 1, risk=loss)
    assert found.empirical_risk == pytest.approx(1)
    with pytest.raises(ValueError, match="nothing but the two arrays"):
        certify_predictions(Y, SAID, risk=Loss(lambda y, said: (y != said) * Y, 0, 1))


def test_a_trivial_difference_stays_within_its_range_and_can_be_stored():
    found = certify_predictions(Y, 0 * Y, baseline=0 * Y, risk="precision")
    assert found.bound == 1
    assert type(found).from_dict(found.to_dict()) == found


def test_tied_errors_stay_within_a_distance_when_they_are_rounded_otherwise():
    y, said = np.arange(300.0) % 2, np.full(300, 1 / 3)
    bound = certify_predictions(y, said, risk=ErrorQuantile()).bound
    assert 1 - np.nextafter(1 / 3, 0) + 1e-15 < bound < 2 / 3 + 1e-9
    assert certify_predictions(y, 0 * y, risk=ErrorQuantile()).bound == 1
