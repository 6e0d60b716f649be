"""A model notices its own rows wherever they come back, and gives none of them away."""

import io
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, FunctionTransformer, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier
from torch import nn

from benchmarks import reuse as reuse_study
from skpacbayes import (
    NotRigorousWarning,
    PACBayesMLPRegressor,
    PACBayesTorchClassifier,
    certify,
    derandomize,
    operating_point,
)
from skpacbayes._data.containers import take_rows
from skpacbayes.model_selection import PACBayesCV

from ..helpers import blobs, messy, noise, people, quick

X, Y = noise(200, n_columns=16)
OTHER = noise(100, n_columns=16, seed=1)


def tuned(module):
    return PACBayesTorchClassifier(module, pretrain_epochs=1, keep="prior", random_state=0)


def exported(classifier, X, y):
    return classifier.fit(X, y).derandomize(X, y)[0]


def images(X):
    return list(X.reshape(-1, 4, 4))


ROUTES = {
    "built by a function": lambda net, X: (tuned(lambda shape, n: net), X),
    "behind a step": lambda net, X: (
        make_pipeline(FunctionTransformer(np.negative), tuned(net)),
        -X,
    ),
    "on a list of images": lambda net, X: (tuned(net), images(X)),
    "under a new head": lambda net, X: (tuned(nn.Sequential(*net, nn.Linear(2, 2))), X),
    "exported again": lambda net, X: (tuned(exported(tuned(net), *noise(60, 16, seed=2))), X),
}


@pytest.fixture(scope="module", params=[np.asarray, images])
def net(request):
    return exported(tuned(nn.Sequential(nn.Flatten(), nn.Linear(16, 2))), request.param(X), Y)


@pytest.mark.parametrize("route", ROUTES)
def test_a_module_is_recognised_on_its_own_rows_only(route, net):
    model, rows = ROUTES[route](net, X[:190])
    with pytest.warns(NotRigorousWarning, match="these very rows"):
        assert not certify(model.fit(rows, Y[:190]), rows, Y[:190]).rigorous
    model, rows = ROUTES[route](net, OTHER[0])
    assert certify(model.fit(rows, OTHER[1]), rows, OTHER[1]).rigorous


def test_a_fine_tuned_export_remembers_the_rows_of_its_start():
    first = exported(quick(preprocessor=None), X, Y)
    tuning = quick(prior=FrozenEstimator(first), prior_fraction=0.5)
    second = exported(tuning, *OTHER)
    with pytest.raises(ValueError, match="needs a fresh sample"):
        certify(second, X, Y, holdout=True)


def test_an_export_of_subjects_asks_for_those_of_the_new_rows():
    rows, y, who = people()
    network = quick(preprocessor=None).fit(rows, y, subjects=who).derandomize(rows, y)[0]
    rows, y = noise(100, n_columns=4)
    with pytest.warns(UserWarning, match="no subjects, but the starting network"):
        quick(prior=FrozenEstimator(network)).fit(rows, y).certify(rows, y)


@pytest.mark.parametrize("steps", [[], [StandardScaler()]], ids=["alone", "behind a scaler"])
def test_an_export_that_a_fresh_sample_certified_remembers_only_its_training_rows(steps):
    model = make_pipeline(*steps, quick()).fit(X, Y)
    export, first = derandomize(model, *OTHER, holdout=True)
    assert certify(export, *OTHER, holdout=True).bound == first.bound
    with pytest.raises(ValueError, match="needs a fresh sample"):
        certify(export, X[9:], Y[9:], holdout=True)
    later = quick(prior=FrozenEstimator(export[-1]), preprocessor=FrozenEstimator(export[:-1]))
    with pytest.warns(NotRigorousWarning, match="these very rows"):
        assert not later.fit(X, Y).certify(X, Y).rigorous
    assert later.fit(*OTHER).certify(*OTHER).rigorous


def test_fresh_rows_that_a_step_makes_equal_are_not_taken_for_training_rows():
    for seed in range(12):
        rows, y = blobs(100, n_columns=2, seed=seed)
        model = make_pipeline(Binarizer(threshold=1.5 + seed / 99), quick(preprocessor=None))
        export, _ = derandomize(model.fit(rows, y), rows, y)
        assert certify(export, *blobs(400, n_columns=2, seed=99), holdout=True).rigorous


def test_the_layers_of_a_module_remember_rows_and_subjects_after_a_fresh_sample():
    module = nn.Sequential(nn.Linear(16, 4), nn.ReLU(), nn.Linear(4, 2))
    clf = tuned(module).fit(X, Y, subjects=np.arange(200))
    net, _ = clf.derandomize(*OTHER, holdout=True, subjects=np.arange(200, 300))
    later = tuned(nn.Sequential(net[:-1], nn.Linear(4, 2)))
    for rows, labels, first_id, cause in (
        (X, Y, 500, "very rows"),
        (*OTHER, 150, "an ID that the starting"),
    ):
        later.fit(rows, labels, subjects=first_id + np.arange(len(labels)))
        with pytest.warns(NotRigorousWarning, match=cause):
            assert not later.certify(rows, labels).rigorous
    assert later.fit(*OTHER, subjects=np.arange(200, 300)).certify(*OTHER).rigorous


@pytest.mark.parametrize("target", [{"recall": 0.8}, {"error": 0.2, "abstain": -1}], ids=str)
@pytest.mark.parametrize("estimator", [quick(), LogisticRegression()], ids=["ours", "foreign"])
def test_an_operating_point_remembers_the_rows_that_chose_its_threshold(estimator, target):
    training, choosing, fresh = (blobs(300, seed=seed) for seed in range(3))
    model, _ = operating_point(estimator.fit(*training), *choosing, holdout=True, **target)
    for rows, labels in [choosing] + [training] * hasattr(estimator, "certify"):
        with pytest.raises(ValueError, match="needs a fresh sample"):
            certify(model, rows[9:], labels[9:], holdout=True)
    assert certify(model, *fresh, holdout=True).rigorous


@pytest.mark.parametrize("holdout", [False, True])
def test_an_export_knows_its_rows_among_other_columns_and_in_any_order_of_them(holdout):
    (X, y), (X_new, y_new) = messy(), messy(seed=1)
    rows = (X_new, y_new) if holdout else (X, y)
    model, _ = quick().fit(X, y).derandomize(*rows, holdout=holdout)
    for change in (lambda X: X.sort_index(axis=1), lambda X: X.reset_index()):
        with pytest.raises(ValueError, match="needs a fresh sample"):
            certify(model, change(X), y, holdout=True)
        assert certify(model, change(X_new), y_new, holdout=True).rigorous


def arrays_in(value):
    """Return every array that a pickle of the value holds."""
    found = []

    class Collector(pickle.Pickler):
        def persistent_id(self, part):
            if isinstance(part, np.ndarray):
                found.append(part)

    Collector(io.BytesIO()).dump(value)
    return found


def test_no_stored_array_describes_each_row_or_subject():
    n, rng = 1009, np.random.default_rng(0)  # no layer has such a size
    rows, who = rng.standard_normal((n, 3)), np.arange(n) % 503
    y = rows[:, 0] + rng.standard_normal(n)
    reg = PACBayesMLPRegressor(8, pretrain_epochs=5, max_epochs=1, random_state=0)
    reg.fit(rows, y, subjects=rng.permutation(10**6)[who])
    export, certificate = reg.derandomize(rows, y)
    (owners,) = (array for array in arrays_in(reg) if {n, 503} & set(array.shape))
    np.testing.assert_array_equal(owners, who)  # which says only which rows belong together
    assert not [array for array in arrays_in([export, certificate]) if {n, 503} & set(array.shape)]
    for own, shared in zip(reg.training_memory_, export[-1].training_memory_, strict=False):
        np.testing.assert_array_equal(own["bits"], shared["bits"])  # a second array would leak more


def test_a_member_is_hardly_more_than_a_guess_and_ids_cannot_be_listed():
    found = reuse_study.disclosure(n_rows=2000)
    assert found["member"] == pytest.approx(0.72, abs=0.03)
    assert found["secret"] == pytest.approx(0.72, abs=0.03)
    assert found["listed"] < 0.05


@pytest.mark.parametrize("n_distinct", [2, 4, 60, 10**6])
def test_the_whole_training_set_is_never_fresh(n_distinct):
    rng = np.random.default_rng(0)
    rows, y = rng.integers(n_distinct, size=(80, 1)) / 7, rng.integers(2, size=80)
    clf, order = quick().fit(rows, y), rng.permutation(80)
    export, _ = clf.derandomize(rows, y)
    for model in (clf, export, pickle.loads(pickle.dumps(clf)), make_pipeline(clf)):
        for given in (rows[order], rows[order].astype(np.float32), rows[order].tolist()):
            with pytest.raises(ValueError, match="needs a fresh sample"):
                certify(model, given, y[order], holdout=True)


def tree_search():
    return PACBayesCV(DecisionTreeClassifier(), n_draws=2, random_state=0)


@pytest.mark.parametrize("model", [quick(), tree_search()], ids=["network", "search"])
def test_the_whole_training_set_is_not_fresh_after_rounding_and_shuffling(model):
    frame, order = pd.DataFrame(X).add_prefix("c"), np.random.default_rng(0).permutation(len(Y))
    model.fit(frame, Y)
    fixed = getattr(model, "best_estimator_", None) or model.derandomize(frame, Y)[0]
    for one, digits in itertools.product((model, fixed), (2, 6)):
        with pytest.raises(ValueError, match="needs a fresh sample"):
            certify(one, frame.round(digits).iloc[order], Y[order], holdout=True)
        fresh, labels = noise(200, 16, seed=digits)
        assert certify(one, pd.DataFrame(fresh).add_prefix("c"), labels, holdout=True).rigorous


def test_a_search_knows_its_rows_behind_a_step_that_hides_them():
    rows = np.random.default_rng(0).integers(30, size=(200, 2))
    model = make_pipeline(TargetEncoder(), tree_search()).fit(rows, Y)
    with pytest.raises(ValueError, match="needs a fresh sample"):
        certify(model, rows[::-1], Y[::-1], holdout=True)


def test_rare_labels_cannot_be_searched_for_without_the_rows():
    rare = [np.isin(np.arange(200), places) * 1 for places in ([3, 50, 170], [9, 60, 61])]
    first, second = (quick().fit(X, y) for y in rare)
    assert first.training_memory_[0]["label_sequence"] is None
    assert first._model.training_set.sorted_labels == second._model.training_set.sorted_labels


@pytest.mark.parametrize("form", ["documents", "records", "images", "one column"])
def test_copies_are_found_in_rows_that_are_no_table(form):
    rows = {
        "documents": [" ".join(map(str, row)) for row in X],
        "records": [dict(enumerate(row)) for row in X],
        "images": X.reshape(-1, 4, 4),
        "one column": X[:, :1],
    }[form]
    model, thrice = DummyClassifier().fit(X, Y), np.tile(np.arange(200), 3)
    assert certify(model, rows, Y, holdout=True).rigorous
    with pytest.warns(NotRigorousWarning, match="exact copy"):
        certify(model, take_rows(rows, thrice), Y[thrice], holdout=True)
