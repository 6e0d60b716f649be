import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from skpacbayes import GaussianPrior, NotRigorousWarning, bounds

from ..helpers import blobs, noise, quick


@pytest.fixture(scope="module")
def network():
    return MLPClassifier((6,), "tanh", learning_rate_init=0.03, tol=1e-3, random_state=0).fit(
        *blobs(500, 3, seed=9)
    )


def test_a_frozen_network_is_the_prior(network):
    X, y = blobs(500, 3)
    clf = quick(prior=FrozenEstimator(network)).fit(X, y)
    certificate = clf.certify(X, y)
    assert certificate.n_samples == 500
    assert certificate.rigorous
    assert certificate.bound < 0.12
    assert any("prior was built without" in text for text in certificate.assumptions)
    assert certificate.ledger["inequality: clopper_pearson"] == 0.025
    assert clf.evidence(X, y).prior_price == pytest.approx(np.log(6**2))
    errors = (network.predict(X) != y).sum()
    assert certificate.prior_holdout_bound == bounds.clopper_pearson(errors, 500, 0.05)


def test_a_frozen_network_may_know_more_classes_than_y(network):
    X, y = blobs(200, 2)
    assert quick(prior=FrozenEstimator(network)).fit(X, y).classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize("prior_fraction", ["auto", 0.5])
def test_a_frozen_network_trained_on_these_rows_is_not_rigorous(network, prior_fraction):
    X, y = blobs(500, 3, seed=9)
    clf = quick(prior=FrozenEstimator(network), prior_fraction=prior_fraction).fit(X, y)
    with pytest.warns(NotRigorousWarning, match="trained on these very rows"):
        assert not clf.certify(X, y).rigorous


def test_a_frozen_network_whose_exact_loss_gives_it_away_is_not_rigorous():
    X, y = noise(60)
    prior = FrozenEstimator(MLPClassifier(8, solver="lbfgs", random_state=0).fit(X, y))
    with pytest.warns(NotRigorousWarning, match="these very rows"):
        assert not quick(prior=prior).fit(X, y).certify(X, y).rigorous
    assert quick(prior=prior).fit(*noise(60, seed=1)).certify(*noise(60, seed=1)).rigorous


def test_unfit_frozen_priors_are_refused(network):
    X, y = blobs(200, 3)
    for prior, data, message in [
        (network, (X, y), "FrozenEstimator"),
        (FrozenEstimator(make_pipeline(network)), (X, y), "must hold an MLPClassifier"),
        (FrozenEstimator(MLPClassifier()), (X, y), "not fitted"),
        (FrozenEstimator(network), (X[:, :3], y), "4 inputs"),
        (FrozenEstimator(network), (X, y + 1), "never saw"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            quick(prior=prior).fit(*data)


@pytest.mark.parametrize("variances", [0.3, [0.2, np.full(1, 0.5)], [np.full((5, 8), 0.3), 0.3]])
def test_a_vague_gaussian_prior_learns(variances):
    X, y = blobs(600)
    prior = GaussianPrior([np.zeros((5, 8)), np.zeros((9, 1))], variances)
    certificate = quick(prior=prior, max_epochs=40).fit(X, y).certify(X, y)
    assert certificate.bound < 0.25
    assert "choice of the prior variance" not in certificate.ledger
    assert any("prior was built without" in text for text in certificate.assumptions)


def test_a_sharp_gaussian_prior_is_kept():
    X, y = blobs(600)
    best = np.array([[-3.0], [3], [0], [0], [0]])
    certificate = quick(prior=GaussianPrior([best], 1e-4)).fit(X, y).certify(X, y)
    assert certificate.kl < 1
    assert certificate.bound < 0.07


@pytest.mark.parametrize(
    ("means", "variances", "message"),
    [
        ([np.zeros(3)], 1, "matrix"),
        ([np.zeros((5, 8)), np.zeros((8, 1))], 1, "chain"),
        ([np.zeros((5, 1))], [1, 1], "2 variances"),
        ([np.zeros((5, 2))], [np.ones(5)], "do not fit"),
        ([np.zeros((5, 1))], 0, "positive"),
    ],
)
def test_a_bad_gaussian_prior_is_refused(means, variances, message):
    with pytest.raises(ValueError, match=message):
        GaussianPrior(means, variances)


def test_a_subspace_needs_an_isotropic_prior():
    prior = GaussianPrior([np.zeros((5, 1))], [np.ones((5, 1))])
    with pytest.raises(ValueError, match="subspace"):
        quick(prior=prior, covariance="subspace").fit(*blobs())


def test_a_prior_in_fortran_order_trains_alike():
    X, y = blobs(300, 3)
    means = [np.zeros((5, 8)), np.random.default_rng(0).standard_normal((9, 3))]
    variances = [np.linspace(0.1, 1, mean.size).reshape(mean.shape) for mean in means]
    first, second = (
        quick(prior=GaussianPrior(list(map(order, means)), list(map(order, variances))))
        .fit(X, y)
        .certify(X, y)
        for order in (np.ascontiguousarray, np.asfortranarray)
    )
    assert (first.kl, first.bound) == (second.kl, second.bound)


def test_a_frozen_network_is_fine_tuned_on_the_prior_rows_alone(network):
    X, y = blobs(500, 3)
    X += [2, -2, 0, 0]
    before = network.coefs_[0].copy()
    frozen = quick(prior=FrozenEstimator(network)).fit(X, y).certify(X, y)
    clf = quick(prior=FrozenEstimator(network), prior_fraction=0.6, pretrain_epochs=40).fit(X, y)
    tuned = clf.certify(X, y)
    assert tuned.n_samples == 200
    assert tuned.bound < 0.5 * frozen.bound
    assert any("prior was built without" in text for text in tuned.assumptions)
    np.testing.assert_array_equal(network.coefs_[0], before)

    weights, is_bound = clf.pretrained_weights_, ~np.isin(np.arange(500), clf.prior_indices_)
    clf.fit(np.where(is_bound[:, None], 9 * X, X), np.where(is_bound, 0, y))
    np.testing.assert_array_equal(clf.pretrained_weights_[0], weights[0])


def test_fine_tuning_starts_from_the_users_network_on_the_users_scale(network):
    X, y = blobs(200, 3)
    clf = quick(prior=FrozenEstimator(network), prior_fraction=0.5, pretrain_epochs=0).fit(X, y)
    np.testing.assert_allclose(clf.pretrained_weights_[0][:-1], network.coefs_[0], rtol=1e-6)


def test_class_weight_moves_a_frozen_network_by_constants(network):
    X, y = blobs(300, 3, gap=1.5)
    clf = quick(prior=FrozenEstimator(network), class_weight={2: 50}).fit(X, y)
    expected = (network.predict_proba(X) * [1, 1, 50]).argmax(1)
    assert np.mean(clf.predict(X) != expected) < 0.02 < np.mean(network.predict(X) != expected)
    with pytest.warns(UserWarning, match="dict, or set prior_fraction"):
        clf.set_params(class_weight="balanced").fit(X, y)
