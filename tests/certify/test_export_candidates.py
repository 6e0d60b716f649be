import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from skpacbayes import NotRigorousWarning, bounds, certify, derandomize, matches
from skpacbayes._proof.sample import Sample

from ..helpers import blobs, errors_on_bound_rows, messy, noise, quick


def candidates(clf, X, y):
    return clf._model.export_candidates(X.astype(np.float32), Sample.of(y, clf.classes_), None)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_random_prior_gives_a_bare_network_under_the_disintegrated_bound(n_classes):
    X, y = blobs(500, n_classes)
    clf = quick(
        prior="random",
        preprocessor=None,
        lambda_grid=[0.1, 0.3],
        hidden_layer_sizes=(8, 6),
        max_epochs=30,
    ).fit(X, y)
    model, certificate = clf.derandomize(X, y)
    assert type(model) is MLPClassifier
    assert certificate.empirical_risk == np.mean(model.predict(X) != y)
    expected = bounds.disintegrated(
        certificate.empirical_risk, certificate.kl, 500, 0.05 / 32 / 2**3
    )
    assert certificate.bound == pytest.approx(expected)
    (drawn,) = (
        c.model for c in candidates(clf, X, y) if np.array_equal(c.model[0][:-1], model.coefs_[0])
    )
    assert certificate.kl == clf._model.predictor.posterior.log_ratio(drawn)
    assert 1 - model.score(*blobs(5000, n_classes, seed=1)) < certificate.bound < 0.5
    assert clf.derandomize(X, y)[1] == certificate


@pytest.mark.parametrize("prior", ["learned", "random"])
def test_the_candidates_share_one_delta_and_noise_is_not_certified(prior):
    X, y = noise()
    clf = quick(prior=prior, pretrain_epochs=60).fit(X, y)
    assert sum(candidate.share for candidate in candidates(clf, X, y)) == pytest.approx(1)
    assert clf.derandomize(X, y)[1].bound >= 0.5


def test_through_a_search_and_a_pipeline():
    X, y = messy()
    columns = make_column_transformer((StandardScaler(), ["income"]), remainder="passthrough")
    steps = Pipeline([("preprocessor", columns), ("network", quick())])
    search = GridSearchCV(steps, {"network__batch_size": [16, 64]}, cv=2).fit(X, y)
    model, certificate = derandomize(search, X, y)
    errors, n = errors_on_bound_rows(model, search.best_estimator_[-1], X, y)
    assert certificate.rigorous
    assert certificate.bound == pytest.approx(bounds.clopper_pearson(errors, n, 0.9 * 0.05 / 2))
    search.best_estimator_.fit(*messy(seed=1))
    assert matches(certificate, model, X, y)


def test_a_leak_upstream_is_still_flagged():
    X, y = noise()
    with pytest.warns(NotRigorousWarning):
        assert not derandomize(make_pipeline(SelectKBest(k=3), quick()).fit(X, y), X, y)[1].rigorous


def test_with_a_holdout():
    (X, y), (X_new, y_new) = messy(), messy(seed=1)
    clf = quick().fit(X, y)
    model, certificate = clf.derandomize(X_new, y_new, holdout=True)
    assert certificate == certify(model, X_new, y_new, holdout=True)
    assert certificate.bound < 0.15
    with pytest.raises(ValueError, match="fresh sample"):
        clf.derandomize(X, y, holdout=True)


def test_a_stored_model_draws_its_export_from_the_stream_that_numpy_promises_to_keep(monkeypatch):
    X, y = blobs()
    clf = quick(prior="random").fit(X, y)
    expected = clf.derandomize(X, y)[1]
    monkeypatch.setattr(np.random, "default_rng", lambda _: np.random.Generator(np.random.SFC64(0)))
    assert clf.derandomize(X, y)[1].arithmetic == expected.arithmetic
