import imblearn.pipeline
import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    train_test_split,
)
from sklearn.multiclass import OneVsRestClassifier as OneVsRest
from sklearn.pipeline import make_pipeline

from skpacbayes import NotRigorousWarning, PACBayesMLPRegressor, certify
from skpacbayes._checks.freshness import check_fresh

from ..helpers import blobs, few_distinct, noise, people, quick

X, Y = blobs(240)


@pytest.fixture(scope="module")
def export():
    return quick().fit(X, Y).derandomize(X, Y)[0]


def test_a_holdout_taken_from_the_training_set_is_refused(memoriser):
    clf, X, y = memoriser
    prior, (X_new, y_new) = clf.prior_indices_, noise(50, seed=1)
    for rows, labels in [
        (X, y),
        (X[::-1].astype(np.float32), y[::-1]),
        (X[prior], y[prior]),
        (X[prior[:20]], y[prior[:20]]),
        (X[::-1].round(2), y[::-1]),
        (np.r_[X, X_new], np.r_[y, y_new]),
    ]:
        with pytest.raises(ValueError, match="needs a fresh sample"):
            clf.certify(rows, labels, holdout=True)


def test_a_holdout_with_some_training_rows_is_not_rigorous(memoriser):
    clf, X, y = memoriser
    X_new, y_new = noise(300, seed=1)
    with pytest.warns(NotRigorousWarning, match="from the training set"):
        assert not clf.certify(np.r_[X, X_new], np.r_[y, y_new], holdout=True).rigorous


@pytest.mark.parametrize("n_distinct", [4, 60, 400])
def test_fresh_rows_that_equal_training_rows_are_kept(n_distinct):
    clf = quick().fit(*few_distinct(400, 0, n_distinct))
    certificate = clf.certify(*few_distinct(1000, 1, n_distinct), holdout=True)
    assert certificate.rigorous
    assert certificate.n_samples == 1000
    assert certificate.bound > 0.25


@pytest.mark.parametrize("name", ["hypothyroid", "page-blocks", "segment", "splice"])
def test_honest_splits_of_tables_with_duplicates_are_accepted(name, shared_data):
    table = pd.read_csv(shared_data / "tables" / f"{name}.csv")
    X, X_new, y, y_new = train_test_split(table.drop(columns="label"), table.label, random_state=0)
    assert quick(pretrain_epochs=1).fit(X, y).certify(X_new, y_new, holdout=True).rigorous


def test_the_training_labels_give_away_rows_that_were_changed(memoriser):
    clf, X, y = memoriser
    with pytest.raises(ValueError, match="needs a fresh sample"):
        clf.certify(2 * X + 1, y, holdout=True)


@pytest.mark.parametrize("y", [np.arange(200) % 2, np.arange(200) // 100])
def test_labels_that_are_equal_by_design_are_accepted(y):
    assert quick().fit(noise()[0], y).certify(noise(seed=1)[0], y, holdout=True).rigorous


def memorising():
    return quick(hidden_layer_sizes=32, pretrain_epochs=5)


WRAPPERS = {
    "voting": VotingClassifier([("a", LogisticRegression()), ("b", memorising())]),
    "bagging": BaggingClassifier(memorising(), 2, max_features=0.5, random_state=0),
    "stacking": StackingClassifier([("a", memorising())], cv=2),
    "calibration": CalibratedClassifierCV(memorising(), cv=3),
    "threshold": make_pipeline(PCA(9), FixedThresholdClassifier(memorising())),
    "resampling": imblearn.pipeline.make_pipeline(SMOTE(random_state=0), memorising()),
}


@pytest.mark.parametrize("name", [*WRAPPERS, "one against the rest"])
def test_training_rows_are_recognised_through_any_wrapper(name):
    model, n_classes = (WRAPPERS[name], 2) if name in WRAPPERS else (OneVsRest(memorising()), 3)
    (X, y), (X_new, y_new) = blobs(400, n_classes, 20, gap=0), blobs(400, n_classes, 20, 1, 0)
    names = np.array(["no", "yes", "maybe"])
    model.fit(X, names[y])
    with pytest.raises(ValueError, match="needs a fresh sample"):
        certify(model, X[:0:-1], names[y[:0:-1]], holdout=True)
    assert certify(model, X_new, names[y_new], holdout=True).rigorous


def test_an_export_recognises_part_of_its_training_set_in_any_wrapper(export):
    X_new, y_new = blobs(300, seed=1)
    for model in (export, FixedThresholdClassifier(FrozenEstimator(export)).fit(X, Y)):
        for rows in (slice(None), slice(1, None), slice(None, None, -8)):
            with pytest.raises(ValueError, match="needs a fresh sample"):
                certify(model, X[rows], Y[rows], holdout=True)
        with pytest.warns(NotRigorousWarning, match="from the training set"):
            certify(model, np.r_[X, X_new], np.r_[Y, y_new], holdout=True)
        assert certify(model, X_new, y_new, holdout=True).rigorous


def test_an_export_is_no_prior_for_its_own_rows(export):
    clf = quick(prior=FrozenEstimator(export[-1]), preprocessor=FrozenEstimator(export[:-1]))
    with pytest.warns(NotRigorousWarning, match="these very rows"):
        assert not clf.fit(X[9:], Y[9:]).certify(X[9:], Y[9:]).rigorous
    assert clf.fit(*blobs(seed=1)).certify(*blobs(seed=1)).rigorous
    by_hand, labels = export[:-1].transform(X[::-1]).astype(np.float32), Y[::-1]
    with pytest.warns(NotRigorousWarning, match="these very rows"):
        quick(prior=FrozenEstimator(export[-1])).fit(by_hand, labels).certify(by_hand, labels)


@pytest.mark.parametrize("model", [quick(), LogisticRegression()])
def test_a_holdout_that_was_oversampled_before_the_split_is_not_rigorous(model):
    X, y = noise(1200)
    rows = np.r_[np.flatnonzero(y == 0), np.tile(np.flatnonzero(y)[:60], 10)]
    X, X_new, y, y_new = train_test_split(pd.DataFrame(X[rows]), y[rows], random_state=0)
    with pytest.warns(NotRigorousWarning, match="oversampling"):
        assert not certify(model.fit(X, y), X_new, y_new, holdout=True).rigorous


def test_a_holdout_needs_new_subjects_if_fit_had_any():
    (X, y, who), (X_new, y_new, others) = people(), people(seed=1)
    clf = quick().fit(X, y, subjects=who)
    with pytest.raises(ValueError, match="fitted with subjects="):
        clf.certify(X_new, y_new, holdout=True)
    with pytest.warns(NotRigorousWarning, match="an ID that fit saw"):
        assert not clf.certify(X_new, y_new, holdout=True, subjects=others + 50).rigorous
    assert clf.certify(X_new, y_new, holdout=True, subjects=others + 100).rigorous
    export, _ = clf.derandomize(X, y)
    with pytest.raises(ValueError, match="fitted with subjects="):
        certify(export, X_new, y_new, holdout=True)
    with pytest.raises(ValueError, match="the very IDs"):
        certify(export, X_new, y_new, holdout=True, subjects=others)
    later = quick(prior=FrozenEstimator(export[-1]), preprocessor=FrozenEstimator(export[:-1]))
    with pytest.warns(NotRigorousWarning, match="an ID that the starting network saw"):
        later.fit(X_new, y_new, subjects=others).certify(X_new, y_new)


def test_a_second_split_of_a_small_table_is_refused():
    X, y = noise(400)
    clf = quick(prior_fraction=0.9).fit(*train_test_split(X, y, random_state=0)[::2])
    with pytest.raises(ValueError, match="needs a fresh sample"):
        clf.certify(*train_test_split(X, y, random_state=1)[1::2], holdout=True)


def test_copies_across_the_split_count_but_a_fresh_sample_certifies_an_oversampled_model():
    rng = np.random.default_rng(0)
    X, y = noise(600)[0], (rng.random(600) < 0.27).astype(int)
    rows = np.r_[:600, rng.choice(np.flatnonzero(y), 600 - 2 * y.sum())]
    X, X_new, y, y_new = train_test_split(X[rows], y[rows], test_size=0.2, random_state=0)
    clf = quick().fit(X, y)
    with pytest.warns(NotRigorousWarning, match="from the training set"):
        assert not clf.certify(X_new, y_new, holdout=True).rigorous
    assert clf.certify(*noise(seed=1), holdout=True).rigorous


def patients(n, n_rows, seed):
    centres, y = blobs(n, n_columns=8, seed=seed, gap=1.5)
    who = np.repeat(np.arange(n), n_rows)
    jitter = 0.05 * np.random.default_rng(seed).standard_normal((len(who), 8))
    return centres[who] + jitter, y[who], who


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("model", [quick(), HistGradientBoostingClassifier(max_iter=3)])
def test_runs_in_a_holdout_draw_a_warning_that_the_certificate_keeps(model, container):
    (X, y, _), (X_new, y_new, who) = patients(100, 1, 0), patients(30, 20, 1)
    X_new[::50, 0] = np.nan
    model.fit(container(X), y)
    with pytest.warns(UserWarning, match="more like the next row"):
        certificate = certify(model, container(X_new), y_new, holdout=True)
    assert "more like the next row" in str(certificate.assumptions)
    told = certify(model, container(X_new), y_new, holdout=True, subjects=who)
    assert "more like the next row" not in str(told.assumptions)


def test_a_holdout_needs_subjects_if_the_model_was_split_by_group():
    (X, y, who), (X_new, y_new, new) = patients(40, 5, 0), patients(40, 5, 1)
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=GroupKFold(2)).fit(X, y, groups=who)
    with pytest.warns(NotRigorousWarning, match="groups as subjects="):
        assert not certify(search, X_new, y_new, holdout=True).rigorous
    assert certify(search, X_new, y_new, holdout=True, subjects=new).rigorous


def test_padded_ids_are_known_when_they_come_back_as_numbers():
    ids = [f"{number:05}" for number in range(len(Y))]
    clf = quick().fit(X, Y, subjects=ids)
    for model in (clf, clf.derandomize(X, Y)[0]):
        with pytest.warns(NotRigorousWarning, match="an ID that fit saw"):
            certify(model, *blobs(100, seed=1), holdout=True, subjects=np.arange(200, 300))


class WithoutClasses:
    def __init__(self, inner):
        self.inner = inner

    def predict(self, X):
        return self.inner.predict(X)


def test_a_model_without_classes_is_checked_too():
    names = np.array(["no", "yes"])
    model = WithoutClasses(quick().fit(X, 1 - Y))
    with pytest.raises(ValueError, match="needs a fresh sample"):
        check_fresh(model, X[9:], names[Y[9:]])
    X_new, y_new = blobs(seed=1)
    assert check_fresh(model, X_new, names[y_new]) == ((), ())


@pytest.mark.parametrize("dtype", [float, int])
def test_copies_in_the_sample_of_a_foreign_regressor_are_found(dtype):
    rows = noise(300, 5)[0]
    y = (1000 * rows[:, 0]).astype(dtype)
    model = Ridge().fit(rows, y)
    assert check_fresh(model, rows, y) == ((), ())
    assert "exact copy" in check_fresh(model, np.r_[rows, rows], np.r_[y, y]).violations[0]


def test_a_regressor_its_export_and_a_wrapper_know_their_training_rows():
    (rows, _), (new, _) = noise(200, 5), noise(200, 5, seed=1)
    regressor = PACBayesMLPRegressor(8, pretrain_epochs=5, max_epochs=1, random_state=0)
    wrapper = TransformedTargetRegressor(regressor, func=np.arcsinh, inverse_func=np.sinh)
    export, _ = regressor.fit(rows, rows[:, 0]).derandomize(new, new[:, 0], holdout=True)
    for model in (regressor, export, wrapper.fit(rows, rows[:, 0])):
        with pytest.raises(ValueError, match="needs a fresh sample"):
            certify(model, rows[9:], rows[9:, 0], holdout=True)
        assert certify(model, new, new[:, 0], holdout=True).rigorous
