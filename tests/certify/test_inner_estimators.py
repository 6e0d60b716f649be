"""An estimator within Pipelines and searches claims what the whole would, or refuses."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    cross_validate,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from torch import nn

import skpacbayes
from skpacbayes import NotRigorousWarning, PACBayesMLPRegressor, PACBayesTorchClassifier, certify
from skpacbayes.model_selection import NoSplit, bound_scorer

from ..helpers import blobs, quick

X, Y = blobs(240)
SEEDS = {"random_state": [0, 1, 2]}
ESTIMATORS = {
    "classifier": (quick(), Y),
    "regressor": (PACBayesMLPRegressor(4, pretrain_epochs=5, max_epochs=1), X[:, 0]),
    "module": (PACBayesTorchClassifier(nn.Linear(4, 2), pretrain_epochs=30, keep="prior"), Y),
}


def n_paid(certificate):
    return certificate.definition.get("n_candidates", 1)


def claims(model, y, is_regressor):
    found = [certify(model, X, y), skpacbayes.derandomize(model, X, y)[1]]
    if is_regressor:
        return [*found, skpacbayes.prediction_interval(model, X, y, coverage=0.7)[1]]
    return [*found, *skpacbayes.operating_point(model, X, y, recall=0.6)[1].values()]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_claim_about_a_searchs_winner_pays_for_the_search_once(name):
    estimator, y = ESTIMATORS[name]
    search = GridSearchCV(estimator, SEEDS, cv=2).fit(X, y)
    expected = claims(search, y, name == "regressor")
    assert list(map(n_paid, expected)) == [3] * len(expected)
    for best in (search.best_estimator_, pickle.loads(pickle.dumps(search.best_estimator_))):
        found = claims(best, y, name == "regressor")
        assert [one.bound for one in found] == [one.bound for one in expected]
        assert best.certify(X, y) == expected[0]
    assert n_paid(search.best_estimator_.fit(X, y).certify(X, y)) == 1


def test_evidence_pays_too():
    best = GridSearchCV(quick(), SEEDS, cv=2).fit(X, Y).best_estimator_
    alone = clone(best).fit(X, Y)
    assert best.evidence(X, Y).prior_price - alone.evidence(X, Y).prior_price == pytest.approx(
        np.log(3)
    )


def test_each_level_of_a_nesting_pays_for_all_of_it():
    inner = RandomizedSearchCV(quick(), {"random_state": range(9)}, n_iter=2, cv=2, random_state=0)
    pipeline = Pipeline([("unit", Normalizer()), ("search", inner)])
    outer = GridSearchCV(pipeline, {"unit__norm": ["l1", "l2", "max"]}, cv=2).fit(X, Y)
    rows, pipeline = outer.best_estimator_[0].transform(X), outer.best_estimator_
    levels = [(outer, X), (pipeline, X), (pipeline[-1], rows), (pipeline[-1].best_estimator_, rows)]
    levels.append((make_pipeline(FrozenEstimator(pipeline[-1].best_estimator_)), rows))
    assert [n_paid(certify(model, given, Y)) for model, given in levels] == [6] * 5


def test_a_halving_search_pays_for_its_first_round():
    grid = {"random_state": [0, 1, 2, 3]}
    search = HalvingGridSearchCV(quick(), grid, cv=2, factor=2, min_resources=60).fit(X, Y)
    assert search.best_estimator_.certify(X, Y) == certify(search, X, Y)
    assert n_paid(certify(search, X, Y)) == 4


@pytest.mark.parametrize("step", [SelectKBest(k=2), StandardScaler(), FunctionTransformer(np.tanh)])
def test_behind_a_step_that_cannot_be_checked_the_function_is_named(step):
    pipeline = make_pipeline(step, quick()).fit(X, Y)
    rows, inner = pipeline[0].transform(X), pickle.loads(pickle.dumps(pipeline[-1]))
    for claim in (inner.certify, inner.derandomize, inner.evidence):
        with pytest.raises(ValueError, match=rf"{type(step).__name__}.*skpacbayes\.certify"):
            claim(rows, Y)
    # Neither a slice of the Pipeline nor a frozen copy of its step is the whole of it.
    for model, given in ((pipeline[1:], rows), (make_pipeline(FrozenEstimator(step), inner), X)):
        with pytest.raises(ValueError, match=r"skpacbayes\.certify"):
            certify(model, given, Y)
    X_new, y_new = blobs(seed=1)
    assert inner.certify(pipeline[0].transform(X_new), y_new, holdout=True).rigorous
    assert inner.fit(rows, Y).certify(rows, Y).rigorous


def test_a_search_that_cannot_be_paid_for_is_refused_from_within():
    class Adaptive(GridSearchCV):
        pass

    by_groups = GridSearchCV(quick(), SEEDS, cv=GroupKFold(2))
    for search in (
        Adaptive(quick(), SEEDS, cv=2).fit(X, Y),
        by_groups.fit(X, Y, groups=np.arange(240)),
    ):
        with pytest.raises(ValueError, match=r"skpacbayes\.certify"):
            search.best_estimator_.certify(X, Y)
        with pytest.warns(NotRigorousWarning):
            assert not certify(search, X, Y).rigorous


def test_a_fold_or_an_ensemble_ends_the_chain():
    found = cross_validate(quick(), X, Y, cv=2, return_estimator=True, return_indices=True)
    rows = found["indices"]["train"][0]
    assert n_paid(found["estimator"][0].certify(X[rows], Y[rows])) == 1
    search = GridSearchCV(VotingClassifier([("a", quick())]), {"a__random_state": [0, 1]}, cv=2)
    assert n_paid(search.fit(X, Y).best_estimator_.estimators_[0].certify(X, Y)) == 1


def test_the_scorer_and_a_fresh_sample_ignore_the_callers():
    search = GridSearchCV(quick(), SEEDS, cv=NoSplit(), scoring=bound_scorer)
    pipeline = make_pipeline(StandardScaler(), search).fit(X, Y)
    assert pipeline.score(X, Y) == search.best_score_
    X_new, y_new = blobs(seed=1)
    assert n_paid(search.best_estimator_.certify(X_new, y_new, holdout=True)) == 1
