import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.preprocessing import TargetEncoder

from skpacbayes._data.fingerprints import digest
from skpacbayes._nets.settings import Seeds
from skpacbayes._nets.storage import pack

from ..helpers import blobs, messy, quick


def all_that_precedes_the_bound_rows(clf, X, y):
    model = clf._model
    priors = [
        (layer.prior_mean, layer.prior_variance) for layer in model.predictor.posterior.layers
    ]
    evidence = clf.evidence(X, y)
    beta = evidence.certify(inequality="catoni").beta
    return (
        digest([priors, pack(model.predictor.encoder), model.prior_indices]),
        evidence.prior_price,
        beta,
    )


@pytest.mark.filterwarnings("ignore:There are few distinct rows", "ignore:.*matches no category")
@pytest.mark.parametrize(
    ("data", "params"),
    [
        (messy, {"class_weight": "balanced"}),
        (messy, {"lambda_grid": [1e-2, 1e-4, 1e-6], "n_votes": 3}),
        (messy, {"preprocessor": TargetEncoder()}),
        (blobs, {"preprocessor": SelectKBest(k=2)}),
        (blobs, {"preprocessor": None}),
    ],
)
def test_changing_the_bound_rows_leaves_the_prior_as_it_was(data, params):
    X, y = data(300)
    X = pd.DataFrame(X)
    first = quick(**params).fit(X, y)
    is_bound = ~np.isin(np.arange(300), first.prior_indices_)
    other = pd.DataFrame(data(300, seed=1)[0])
    other.iloc[:, 0] = other.iloc[:, 0] * 1000 - 50
    if data is messy:
        other["city"], other["visits"] = "Quito", 77
    X2 = pd.concat([X[~is_bound], other[is_bound]]).sort_index()
    y2 = np.where(is_bound, y[0], y)
    second = quick(**params).fit(X2, y2)
    assert all_that_precedes_the_bound_rows(first, X, y) == all_that_precedes_the_bound_rows(
        second, X2, y2
    )
    assert first.evidence(X, y).mean_loss != second.evidence(X2, y2).mean_loss


def test_a_random_prior_is_centred_without_the_data():
    first, second = (quick(prior="random", lambda_grid=[0.1]).fit(*blobs(seed=s)) for s in (0, 1))
    for a, b in zip(
        *(clf._model.predictor.posterior.layers for clf in (first, second)), strict=True
    ):
        np.testing.assert_array_equal(a.prior_mean, b.prior_mean)
        np.testing.assert_array_equal(a.prior_variance, b.prior_variance)


def test_a_dtypes_categories_do_not_reach_the_prior():
    X, y = messy()
    wider = X.astype({"city": pd.CategoricalDtype(["Zug", "Pune", "Oslo", "Lima"])})
    assert quick().fit(wider, y).certify(wider, y) == quick().fit(X, y).certify(X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_split_is_blind_so_the_prior_rows_may_hold_one_class(n_classes, class_weight):
    X, y = blobs(60)
    prior_rows = quick().fit(X, y).prior_indices_
    y = np.zeros(60, dtype=int)
    y[np.setdiff1d(np.arange(60), prior_rows)[: n_classes - 1]] = np.arange(1, n_classes)
    clf = quick(class_weight=class_weight).fit(X, y)
    np.testing.assert_array_equal(clf.prior_indices_, prior_rows)
    assert clf.predict_proba(X).shape == (60, n_classes)
    assert clf.certify(X, y).empirical_risk >= (n_classes - 1) / 30 - 0.01


def test_the_random_streams_are_separate():
    assert len({seed % 2**32 for state in range(20) for seed in Seeds.of(state)}) == 20 * len(
        Seeds._fields
    )
    # The stream that a user's own shuffle, with the same seed, would come from.
    users = np.sort(np.random.default_rng(0).permutation(200)[:100])
    assert len(np.intersect1d(users, quick().fit(*blobs()).prior_indices_)) < 70
