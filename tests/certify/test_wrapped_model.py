import warnings

import numpy as np
import pytest
from sklearn import preprocessing as pp
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    RandomizedSearchCV,
)
from sklearn.pipeline import Pipeline, make_pipeline

from skpacbayes import NotRigorousWarning, PACBayesMLPClassifier, certify
from skpacbayes.model_selection import NoSplit, bound_scorer

from ..helpers import blobs, quick

X, Y = blobs(240)


GRID = {"lambda_grid": [[1e-4], [1e-2, 1e-6]], "batch_size": [32, 64]}


def pays_for(n_candidates, search, X=X, y=Y):
    inner = search
    while not hasattr(inner, "certify"):
        inner = inner[-1] if isinstance(inner, Pipeline) else inner.best_estimator_
    certificate = certify(search, X, y)
    assert certificate.rigorous
    assert f"of {n_candidates} candidates" in str(certificate)
    return certificate, inner


def test_a_subclass_that_overrides_predict_is_refused():
    class Contrary(PACBayesMLPClassifier):
        def predict(self, X):
            return 1 - super().predict(X)

    X, y = blobs()
    with pytest.raises(TypeError, match="overrides predict"):
        Contrary(pretrain_epochs=1).fit(X, y).certify(X, y)


@pytest.mark.parametrize("options", [{"cv": 2}, {"cv": NoSplit(), "scoring": bound_scorer}])
def test_a_grid_search_is_paid_for_and_runs_in_parallel(options):
    serial = GridSearchCV(quick(), GRID, **options).fit(X, Y)
    certificate, best = pays_for(4, serial)
    alone = clone(best).fit(X, Y)
    assert certificate.bound == pytest.approx(alone.certify(X, Y, 0.05 / 4).bound)
    assert certificate == alone.certify(X, Y, n_candidates=4) == best.certify(X, Y)
    assert certificate.bound > alone.certify(X, Y).bound
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        parallel = GridSearchCV(quick(), GRID, n_jobs=2, **options).fit(X, Y)
    np.testing.assert_array_equal(*(s.cv_results_["mean_test_score"] for s in (serial, parallel)))
    assert certify(parallel, X, Y) == certificate


def test_every_kind_and_nesting_of_search_is_paid_for():
    sizes, scaler = {"batch_size": [16, 32, 64]}, pp.StandardScaler()
    piped = Pipeline([("scale", scaler), ("clf", quick())])
    for n_candidates, search in [
        (2, RandomizedSearchCV(quick(), GRID, n_iter=2, cv=2, random_state=0)),
        (4, HalvingGridSearchCV(quick(), GRID, factor=2, cv=2, random_state=0)),
        (
            4,
            HalvingRandomSearchCV(
                quick(), GRID, n_candidates=4, min_resources=60, cv=2, random_state=0
            ),
        ),
        (3, make_pipeline(scaler, GridSearchCV(quick(), sizes, cv=2))),
        (
            2,
            GridSearchCV(
                piped, {"scale": [scaler, "passthrough"]}, cv=NoSplit(), scoring=bound_scorer
            ),
        ),
        (
            6,
            GridSearchCV(
                GridSearchCV(quick(), sizes, cv=2), {"estimator__max_epochs": [1, 2]}, cv=2
            ),
        ),
    ]:
        pays_for(n_candidates, search.fit(X, Y))
    assert "of 30 candidates" in str(certify(search, X, Y, n_candidates=5))


def test_an_unknown_search_is_not_rigorous():
    class Adaptive(GridSearchCV):
        pass

    with pytest.warns(NotRigorousWarning, match="adaptive"):
        assert not certify(Adaptive(quick(), {"batch_size": [32]}, cv=2).fit(X, Y), X, Y).rigorous


def test_the_method_says_what_it_cannot_see():
    assert "Nothing outside" in " ".join(quick().fit(X, Y).certify(X, Y).assumptions)


@pytest.mark.parametrize("holdout", [False, True])
def test_what_has_no_model_to_certify_is_refused(holdout):
    for unfitted in (
        quick(),
        make_pipeline(pp.StandardScaler(), quick()),
        GridSearchCV(quick(), GRID),
    ):
        with pytest.raises(NotFittedError):
            certify(unfitted, X, Y, holdout=holdout)
    with pytest.raises(ValueError, match="refit=True"):
        certify(GridSearchCV(quick(), {}, cv=2, refit=False).fit(X, Y), X, Y, holdout=holdout)
    with pytest.raises(TypeError, match="StandardScaler"):
        certify(pp.StandardScaler().fit(X), X, Y, holdout=holdout)
