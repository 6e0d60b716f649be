import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.neural_network import MLPClassifier

from skpacbayes import GaussianPrior, bounds
from skpacbayes.recipes import Recipe

from ..helpers import blobs, errors_on_bound_rows, few_distinct, quick

VAGUE = GaussianPrior([np.zeros((5, 1))], 1.0)


@pytest.mark.parametrize("params", [{}, {"n_votes": 3}, {"hidden_layer_sizes": "auto"}], ids=str)
def test_a_kept_prior_is_tested_through_predict_and_pays_for_the_posterior(params):
    X, y = blobs(600, gap=1.5)
    clf = quick(**params).fit(X, y)
    errors, n = errors_on_bound_rows(clf, clf, X, y)
    certificate = clf.certify(X, y, 0.1)
    assert certificate.bound == pytest.approx(bounds.clopper_pearson(errors, n, 0.095))
    assert certificate.bound < 1.02 * bounds.clopper_pearson(errors, n, 0.1)
    assert "kept the prior" in certificate.predictor
    assert clf.evidence(X, y).kl == 0


def test_a_kept_posterior_pays_for_the_prior():
    X, y = blobs(600)
    clf = quick(prior=VAGUE, max_epochs=30).fit(X, y)
    certificate = clf.certify(X, y, 0.1)
    assert "kept the posterior" in certificate.predictor
    evidence = clf.evidence(X, y)
    assert certificate.bound == pytest.approx(evidence.certify(0.05).bound, abs=1e-3)
    # The draws that chose the posterior must not measure it again, now with all of δ.
    assert evidence.mean_loss != certificate.empirical_risk


@pytest.mark.parametrize("params", [{"prior": "random"}, {"recipe": Recipe(inequality="maurer")}])
def test_without_a_weighing_the_posterior_has_all_of_delta(params):
    X, y = blobs()
    clf = quick(**params).fit(X, y)
    assert clf.certify(X, y) == clf.evidence(X, y).certify()


def test_a_kept_frozen_prior_owes_the_rows_nothing():
    network = MLPClassifier(4, solver="lbfgs", tol=0.01, random_state=0).fit(*blobs(seed=9))
    (X, y), (X_other, y_other) = blobs(), blobs(seed=1)
    first = quick(prior=FrozenEstimator(network)).fit(X, y)
    second = quick(prior=FrozenEstimator(network)).fit(30 * X_other, y_other)
    for a, b in zip(*(c._model.predictor.posterior.layers for c in (first, second)), strict=True):
        np.testing.assert_array_equal(a.mean, b.mean)
        np.testing.assert_array_equal(a.prior_variance, b.prior_variance)


def test_with_two_distinct_rows_each_class_bound_holds_for_the_model_itself():
    for seed in range(15):
        rng = np.random.default_rng(seed)
        X, y = np.eye(2)[rng.integers(2, size=200)], rng.integers(2, size=200)
        clf = quick(random_state=seed).fit(X, y)
        joint = clf.certify(X, y, 1e-3, risk="class_error")
        for label in (0, 1):
            assert np.mean(clf.predict(np.eye(2)) != label) <= joint[f"class_error[{label}]"].bound


def test_few_distinct_rows_draw_a_warning_only_if_the_bound_is_an_average():
    X, y = few_distinct(200, 0)
    assert quick().fit(X, y).certify(X, y).inequality == "clopper_pearson"
    with pytest.warns(UserWarning, match="few distinct rows.*derandomize"):
        quick(prior="random").fit(X, y).certify(X, y)
