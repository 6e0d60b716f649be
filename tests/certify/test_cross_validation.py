import json
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted

import skpacbayes
from skpacbayes import Certificate, Monitor, NotRigorousWarning, bounds, certify, matches, risks
from skpacbayes._certify.split_search import Units
from skpacbayes.model_selection import NoSplit, PACBayesCV, bound_scorer

from ..helpers import quick

RNG = np.random.default_rng(0)
X, X_FRESH = RNG.normal(size=(2, 300, 4))
TARGET, TARGET_FRESH = (rows[:, 0] + 0.5 * RNG.normal(size=300) for rows in (X, X_FRESH))
Y, Y_FRESH = (TARGET > 0).astype(int), (TARGET_FRESH > 0).astype(int)
SHUFFLE = RNG.permutation(300)


def search(estimator=None, grid=None, **params):
    estimator = GaussianNB() if estimator is None else estimator
    return PACBayesCV(estimator, grid, **{"n_draws": 4, "random_state": 0} | params)


def terms(certificate):
    step = certificate.arithmetic
    while "parts" in step:
        step = step["parts"][0]
    return step


@pytest.fixture(scope="module")
def fitted():
    return search(n_draws=16).fit(X, Y)


class Witness(ClassifierMixin, BaseEstimator):
    """Keeps what it was fitted on, and has no scores."""

    def fit(self, X, y):
        self.X_, self.classes_ = X, np.unique(y)
        return self

    def predict(self, X):
        return (np.asarray(X)[:, 0] > 0).astype(int)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([search(n_draws=1), search(DecisionTreeRegressor(), n_draws=1)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_beats_a_test_set_on_average():
    found = [search(n_draws=8, random_state=s).fit(X, Y).certify(X, Y) for s in range(6)]
    test_set = bounds.clopper_pearson(round(90 * found[0].empirical_risk), 90, 0.05)
    assert found[0].empirical_risk < np.mean([one.bound for one in found]) < 0.95 * test_set


@pytest.mark.parametrize(
    "risk",
    [None, "recall", risks.PredictionError(0), "f1", risks.Tolerance(1), risks.ErrorQuantile()],
)
@pytest.mark.parametrize("subjects", [None, np.arange(300) // 2])
def test_each_risk_is_near_a_fresh_tests_and_is_stored(risk, subjects):
    is_number = isinstance(risk, risks.Tolerance | risks.ErrorQuantile)
    y, y_fresh = (TARGET, TARGET_FRESH) if is_number else (Y, Y_FRESH)
    model = search(Ridge() if is_number else None, risk=risk).fit(X, y, subjects=subjects)
    certificate = model.certify(X, y)
    ids = None if subjects is None else subjects + 1000
    fresh = certify(model, X_FRESH, y_fresh, risk=risk, holdout=True, subjects=ids)
    assert (certificate.risk, certificate.unit) == (fresh.risk, fresh.unit)
    assert fresh.empirical_risk < certificate.bound < 3 * fresh.bound
    assert certificate.n_samples == (300 if subjects is None else 150) or risk == "recall"
    stored = Certificate.from_dict(json.loads(json.dumps(certificate.to_dict())))
    stored.verify()
    assert stored == certificate == pickle.loads(pickle.dumps(model)).certify(X, y)


def test_the_certificate_shows_the_folds_and_counts_the_held_out_rows():
    model = search(Witness()).fit(X, Y)
    certificate, wrong = model.certify(X, Y), (X[:, 0] > 0) != Y
    held_out = ~np.isin(X[:, 0], model.best_estimator_.X_[:, 0])
    assert certificate.observed == f"{wrong.sum()} of 300 wrong"
    assert 1 - model.cv_results_["mean_test_score"] == pytest.approx([certificate.empirical_risk])
    assert terms(certificate)["levels"]["counts"] == tuple(np.bincount(wrong[held_out]))


def test_the_certificate_serves_an_auditor_and_a_monitor(fitted):
    certificate, loaded = fitted.certify(X, Y), pickle.loads(pickle.dumps(fitted))
    assert "seeds" in str(certificate) and "seeds" in certificate.to_html()
    assert matches(certificate, loaded, X, Y) and matches(certificate, loaded.best_estimator_, X, Y)
    assert matches(certificate, loaded.best_estimator_)
    assert not matches(certificate, GaussianNB().fit(X, Y), X, Y)
    assert Monitor(certificate).update(Y_FRESH, 1 - fitted.predict(X_FRESH)).alarm


@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist, pd.DataFrame])
def test_neither_order_nor_container_changes_the_fit_or_the_bound(fitted, container):
    rows, y, bound = container(X[SHUFFLE]), Y[SHUFFLE], fitted.certify(X, Y).bound
    assert fitted.certify(rows, y).bound == bound
    assert clone(fitted).fit(rows, y).certify(X, Y).bound == bound


def test_copied_rows_may_change_places():
    rows = np.sign(X)
    model = search(KNeighborsClassifier(1)).fit(rows, Y)
    assert terms(model.certify(rows[SHUFFLE], Y[SHUFFLE])) == terms(model.certify(rows, Y))


def test_rows_that_only_the_model_tells_apart_may_not():
    rows = 2**62 + 4096 * (np.arange(300)[:, None] // 2) + np.arange(300)[:, None] % 2
    y = Y[np.arange(300) // 2]  # so that each pair's hashes tie, in float64
    model = search(make_pipeline(OneHotEncoder(handle_unknown="ignore"), MultinomialNB(alpha=0.01)))
    with pytest.warns(NotRigorousWarning, match="exact copy"):
        assert model.fit(rows, y).certify(rows, y).bound > 0.4
    with pytest.raises(ValueError, match="not the rows"):
        model.certify(rows[::-1], y[::-1])


@pytest.mark.parametrize("y", [Y, X[:, 0] > 0])
def test_a_model_that_was_fitted_again_is_marked(y):
    model = search(DecisionTreeClassifier()).fit(X, y)
    model.best_estimator_.fit(np.r_[X, X_FRESH], np.r_[y, y])
    with pytest.warns(NotRigorousWarning, match="not as fit left it"):
        assert not model.certify(X, y).rigorous


def test_rounded_rows_are_known_in_their_own_order(fitted):
    assert terms(fitted.certify(X.round(6), Y)) == terms(fitted.certify(X, Y))
    with pytest.raises(ValueError, match="must not be rounded"):
        fitted.certify(X.round(6)[SHUFFLE], Y[SHUFFLE])


@pytest.mark.parametrize("y", [np.isin(np.arange(300), [7, 51, 200]) * 1, np.sort(Y)])
def test_labels_that_could_be_guessed_leave_no_digest_by_position(y):
    model = search(LogisticRegression()).fit(X, y)
    assert model._kept.fingerprints[1] is None
    assert model.certify(X[SHUFFLE], y[SHUFFLE]).bound == model.certify(X, y).bound
    for rows in (X.round(6), X_FRESH):
        with pytest.raises(ValueError, match="sorted or nearly all alike"):
            model.certify(rows, y)


def test_rare_predictions_cannot_be_searched_for_without_the_labels():
    said = np.isin(np.arange(300), [7, 51])
    own, guessed = (Units.of(X, y, None).fingerprints(y, said)[1].split(";") for y in (Y, Y_FRESH))
    assert set(own).isdisjoint(guessed)


def test_a_split_gets_no_trace_of_the_other_rows():
    frame = pd.DataFrame({"x": X[:, 0], "id": pd.Categorical(np.arange(300))}, index=SHUFFLE)
    first, second = (
        search(Witness(), random_state=s).fit(frame, Y).best_estimator_.X_ for s in (0, 1)
    )
    assert list(first.index) == list(range(len(first)))
    assert set(first["id"].cat.categories) == set(first["id"])
    assert list(first.x[first.x.isin(second.x)]) == list(second.x[second.x.isin(first.x)])


def test_subjects_stay_whole_and_are_remembered():
    subjects = np.arange(300) // 5
    model = search(Witness()).fit(X, Y, subjects=subjects)
    assert set(np.bincount(subjects, np.isin(X[:, 0], model.best_estimator_.X_[:, 0]))) == {0, 5}
    assert model.certify(X[SHUFFLE], Y[SHUFFLE], subjects=subjects[SHUFFLE]) == model.certify(X, Y)
    for others in (None, subjects):
        with pytest.raises(ValueError, match="subjects= again"):
            model.certify(X[SHUFFLE], Y[SHUFFLE], subjects=others)


def test_a_stored_search_holds_no_row_and_its_model_needs_no_package(fitted):
    assert b"skpacbayes" not in pickle.dumps(fitted.best_estimator_)
    assert len(pickle.dumps(fitted)) < len(pickle.dumps(fitted.best_estimator_)) + 2 * 300 + 2000
    with pytest.raises(ValueError, match="format version 99"):
        clone(fitted).__setstate__(fitted.__getstate__() | {"_format_version": 99})


@pytest.mark.parametrize(
    "options",
    [
        {"risk": "recall"},
        {"risk": "roc_auc"},
        {"two_sided": True},
        {"baseline": Witness().fit(X_FRESH, Y_FRESH)},
        {"sample_weight": np.ones(300), "max_weight": 1},
    ],
)
def test_nothing_else_is_certified_on_the_training_rows(fitted, options):
    with pytest.raises(ValueError, match="holdout=True"):
        certify(fitted, X, Y, **options)


def test_no_export_or_threshold_is_made_from_the_training_rows(fitted):
    with pytest.raises(ValueError, match="holdout=True"):
        skpacbayes.operating_point(fitted, X, Y, recall=0.5)
    with pytest.raises(TypeError, match="fixed model already"):
        skpacbayes.derandomize(fitted, X, Y)
    with pytest.raises(TypeError, match="ErrorQuantile"):
        skpacbayes.prediction_interval(search(Ridge()).fit(X, TARGET), X, TARGET)
    assert skpacbayes.operating_point(fitted, X_FRESH, Y_FRESH, recall=0.5, holdout=True)[
        1
    ].rigorous


def test_no_training_row_is_fresh_and_no_other_is_a_training_row(fitted):
    held_out = fitted._kept.held_out_rows
    for model in (fitted, fitted.best_estimator_):
        with pytest.raises(ValueError, match="fresh sample"):
            certify(model, X[held_out], Y[held_out], holdout=True)
    for rows, y in ((X_FRESH, Y_FRESH), (X[1:], Y[1:]), (X, 1 - Y)):
        with pytest.raises(ValueError, match="not the rows"):
            fitted.certify(rows, y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (search(risk="class_error"), "one risk"),
        (search(risk="roc_auc"), "one risk"),
        (search(risk=risks.Tolerance(1)), "risk for numbers"),
        (search(risk=risks.F1("bad")), "not among"),
        (search(n_draws=0), "n_draws"),
        (search(grid={"depth": [1]}), "Invalid parameter 'depth'"),
        (search(FrozenEstimator(GaussianNB().fit(X, Y))), "frozen model"),
        (search(PCA()), "classifier or regressor"),
        (search(SVC(kernel="precomputed")), "precomputed"),
        (search(MultinomialNB()), "Negative values"),
    ],
)
def test_a_fit_that_fails_says_why_and_leaves_no_model(model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        check_is_fitted(model)


def test_few_rows_give_a_quantile_as_they_would_in_a_test_set():
    rows, y = X[:200], TARGET[:200]
    for seed in range(8):
        assert (
            search(Ridge(), random_state=seed, n_draws=16).fit(rows, y).certify(rows, y).bound < 2
        )


def test_too_few_rows_for_a_quantile():
    with pytest.raises(ValueError, match="No distance can be certified from 20 rows"):
        search(Ridge()).fit(X[:20], TARGET[:20]).certify(X[:20], TARGET[:20])


def test_a_candidate_that_fails_is_paid_for(fitted):
    model = search(grid={"priors": [[0.9, 0.9], None]}, n_draws=16)
    with pytest.warns(FitFailedWarning, match="5 of 26 fits failed"):
        model.fit(X, Y)
    assert model.best_params_ == {"priors": None}
    assert list(model.cv_results_["rank_test_score"]) == [2, 1]
    assert model.certify(X, Y).kl == pytest.approx(fitted.certify(X, Y).kl + np.log(2))


def test_a_class_that_a_split_misses_counts_as_wrong():
    y = np.where(np.arange(300) < 12, np.arange(300) + 2, Y)
    model = search(risk=risks.ClassError(5)).fit(X, y)
    assert model.certify(X, y).bound == 1
    assert model.predict_proba(X).shape[1] == len(model.classes_)


def test_a_search_around_it_is_paid_for():
    grid = {"random_state": [0, 1, 2]}
    outer = GridSearchCV(search(), grid, scoring=bound_scorer, cv=NoSplit()).fit(X, Y)
    assert terms(certify(outer, X, Y))["delta"] == pytest.approx(0.05 / 3)
    assert outer.best_estimator_.certify(X, Y).bound == certify(outer, X, Y).bound


def test_a_network_within_it_has_no_certificate_of_its_own():
    model = search(quick(), n_draws=1).fit(X, Y)
    trained = ~model._kept.held_out_rows
    with pytest.raises(ValueError, match="chosen by a PACBayesCV"):
        model.best_estimator_.certify(X[trained], Y[trained])


@pytest.mark.parametrize(
    "step",
    [
        StandardScaler(),
        PCA(2, svd_solver="full"),
        make_column_transformer(("passthrough", [0, 1])),
        FunctionTransformer(lambda rows: rows - rows.mean(0)),
    ],
)
def test_a_step_before_it_that_learned_is_marked(step):
    with pytest.warns(NotRigorousWarning) as warned:
        assert not certify(make_pipeline(step, search()).fit(X, Y), X, Y).rigorous
    assert "Move it inside" in str(warned[0].message)


def test_a_stateless_step_before_it_is_not():
    assert certify(make_pipeline(Normalizer(), search()).fit(X, Y), X, Y).rigorous


def test_oversampled_rows_and_a_frozen_model_of_the_same_rows_are_marked(fitted):
    rows = np.r_[np.arange(300), np.flatnonzero(Y)]
    with pytest.warns(NotRigorousWarning, match="exact copy"):
        search().fit(X[rows], Y[rows]).certify(X[rows], Y[rows])
    with pytest.warns(NotRigorousWarning, match="these very rows"):
        search(FixedThresholdClassifier(FrozenEstimator(fitted.best_estimator_))).fit(X, Y).certify(
            X, Y
        )


def picking(columns):
    return make_pipeline(make_column_transformer(("passthrough", columns)), GaussianNB())


def test_copies_that_differ_only_in_an_ignored_column_are_marked():
    rows, y = np.column_stack([np.tile(X, (3, 1)), np.arange(900) // 300]), np.tile(Y, 3)
    with pytest.warns(NotRigorousWarning, match="exact copy"):
        assert not search(picking([0, 1, 2, 3])).fit(rows, y).certify(rows, y).rigorous


def test_a_mere_doubt_does_not_hide_such_copies():
    rows, y = np.column_stack([X.repeat(3, 0), X_FRESH[:, :3].ravel() / 1000]), Y.repeat(3)
    model = search(picking([0, 1, 2, 3])).fit(rows, y)
    with pytest.warns(match="next row"), pytest.warns(NotRigorousWarning, match="exact copy"):
        assert not model.certify(rows, y).rigorous


def test_another_column_of_ids_draws_a_warning_beside_the_subjects():
    frame = pd.DataFrame({"a": X[:, 0], "visit": [f"visit {i // 2}" for i in range(300)]})
    with pytest.warns(UserWarning, match="'visit' looks like an ID"):
        quick().fit(frame, Y, subjects=np.arange(300) // 6)


def test_the_training_set_is_known_before_and_behind_the_steps():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = search(picking(["a", "b"])).fit(frame, Y)
    front = make_pipeline(Normalizer(), search()).fit(X, Y)
    for holder, rows in [
        (model, frame.drop(columns="d").iloc[SHUFFLE]),
        (model.best_estimator_[-1], X[SHUFFLE, :2]),
        (make_pipeline(front[0], front[-1].best_estimator_), X[SHUFFLE]),
    ]:
        with pytest.raises(ValueError, match="fresh sample"):
            certify(holder, rows, Y[SHUFFLE], holdout=True)
    fresh = pd.DataFrame(X_FRESH, columns=list("abcd"))
    assert certify(model, fresh, Y_FRESH, holdout=True).rigorous


def test_a_function_that_calls_a_model_of_the_same_rows_is_marked(fitted):
    model = search(make_pipeline(FunctionTransformer(fitted.predict_proba), GaussianNB()))
    with pytest.warns(NotRigorousWarning, match="these very rows"):
        assert not model.fit(X, Y).certify(X, Y).rigorous


def test_row_numbers_mark_the_kept_model_too_whatever_the_other_columns_hold():
    frame = pd.DataFrame({"row": np.arange(300), "a": X[:, 0], "tags": [[1]] * 300})
    with pytest.warns(UserWarning, match="row number"):
        model = search(picking(["row", "a"])).fit(frame, np.sort(Y))
    with pytest.warns(NotRigorousWarning, match="row number"):
        certify(model.best_estimator_, frame.assign(a=X_FRESH[:, 0]), Y_FRESH, holdout=True)


@pytest.mark.parametrize("model", [quick(), search(picking(["a"]))])
def test_a_column_of_undeclared_subjects_draws_a_warning(model):
    frame = pd.DataFrame({"a": X[:, 0], "patient": [f"P{i}" for i in SHUFFLE // 5]})
    with pytest.warns(UserWarning, match="looks like an ID.*subjects="):
        model.fit(frame, Y)
    model.fit(frame, Y, subjects=frame.patient)


@pytest.mark.parametrize("routing", [False, True])
def test_our_network_within_it_is_told_the_subjects_and_stores_no_id(routing):
    frame = pd.DataFrame({"a": X[:, 0], "patient": [f"MRN-{i}" for i in SHUFFLE // 10]})
    model = search(make_pipeline(FunctionTransformer(), quick(prior_fraction=1.0)), n_draws=1)
    with config_context(enable_metadata_routing=routing):
        assert b"MRN-" not in pickle.dumps(model.fit(frame, Y, subjects=frame.patient))


def test_a_model_of_text_is_still_its_own_in_another_process():
    texts = [f"{'up' if x > 0 else 'down'} w{i}" for i, x in enumerate(X[:, 0])]
    model = search(make_pipeline(CountVectorizer(), MultinomialNB())).fit(texts, Y)
    certificate = model.certify(texts, Y)
    model.best_estimator_[0]._stop_words_id += 1  # an address
    assert matches(certificate, model) and model.certify(texts, Y) == certificate


@pytest.mark.parametrize(
    ("estimator", "rows"),
    [
        (RidgeClassifier(), sparse.coo_matrix(X)),
        (LogisticRegression(), pl.DataFrame(X)),
        (
            make_pipeline(CountVectorizer(), MultinomialNB()),
            [f"{'up' if x > 0 else 'down'} w{i}" for i, x in enumerate(X[:, 0])],
        ),
        (quick(prior_fraction=1.0), X),
    ],
)
def test_other_models_and_containers(estimator, rows):
    y = np.array(["no", "yes"])[Y]
    model = search(estimator, n_draws=2).fit(rows, y)
    assert model.certify(rows, y).bound < 0.4
    assert hasattr(model, "predict_proba") == hasattr(estimator, "predict_proba")


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize(
    ("library", "prefix", "params"),
    [
        ("lightgbm", "LGBM", {"verbose": -1, "n_jobs": 1}),
        ("xgboost", "XGB", {"enable_categorical": True, "n_jobs": 1}),
        (
            "catboost",
            "CatBoost",
            {
                "verbose": 0,
                "allow_writing_files": False,
                "cat_features": ("kind",),
                "thread_count": 1,
            },
        ),
    ],
)
def test_boosting_libraries(library, prefix, params, task):
    estimator = getattr(pytest.importorskip(library), prefix + task)(n_estimators=8, **params)
    frame = pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical(np.where(X[:, 1] > 0, "a", "b"))})
    y = TARGET if task == "Regressor" else np.digitize(TARGET, [-0.7, 0.7])
    model = search(estimator, {"learning_rate": [0.3]}, n_draws=2).fit(frame, y)
    certificate, loaded = model.certify(frame, y), pickle.loads(pickle.dumps(model))
    assert certificate.rigorous and certificate.bound < (1.3 if task == "Regressor" else 0.5)
    assert loaded.certify(frame, y) == certificate
    assert matches(certificate, loaded, frame, y)


def test_workers_change_nothing_and_progress_is_shown(capsys):
    distributed = pytest.importorskip("distributed")
    model = search(DecisionTreeClassifier(max_features=1), {"max_depth": [2, 4]}, n_draws=6)
    alone = model.fit(X, Y).certify(X, Y)
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, processes=False, protocol="tcp", **options
        ) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        assert model.set_params(n_jobs=2, verbose=True).fit(X, Y).certify(X, Y) == alone
    assert "16/16" in capsys.readouterr().err
