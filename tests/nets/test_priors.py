import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

from skpacbayes import PACBayesMLPClassifier
from skpacbayes._data.fingerprints import digest
from skpacbayes._nets.storage import pack

from ..helpers import blobs, messy, quick


@pytest.mark.parametrize(("data", "preprocessor"), [(messy, "learned"), (blobs, StandardScaler())])
def test_a_random_prior_sets_rows_aside_for_the_encoding_alone(data, preprocessor):
    (X, y), (X_other, y_other) = data(400), data(400, seed=1)
    clf = quick(prior="random", preprocessor=preprocessor, max_epochs=30).fit(X, y)
    certificate, aside = clf.certify(X, y), clf.prior_indices_
    assert certificate.rigorous
    assert 0 < len(aside) == 400 - certificate.n_samples <= 100
    assert 1 - clf.score(X_other, y_other) < certificate.bound < 0.35

    def parts(clf):
        predictor = clf._model.predictor
        return digest(pack(predictor.encoder)), digest(predictor.posterior.prior_means)

    mixed = X_other.copy()
    getattr(mixed, "iloc", mixed)[aside] = getattr(X, "iloc", X)[aside]
    expected = parts(clf)
    assert parts(clf.fit(mixed, y_other)) == expected
    assert parts(clf.fit(X_other, y_other))[1] == expected[1]


def test_strings_and_holes_point_to_the_learned_preprocessor():
    X, y = messy()
    wide = np.tile(X[["age"]], 200)
    for rows, preprocessor in ((X[["income", "city"]], None), (wide, "auto")):
        with pytest.raises(ValueError, match="preprocessor='learned'"):
            quick(prior="random", preprocessor=preprocessor).fit(rows, y)


def test_a_random_prior_pays_for_the_shapes_that_it_weighs():
    X, y = blobs(300)
    options = {"prior": "random", "max_epochs": 20, "pretrain_epochs": 5, "random_state": 0}
    clf = PACBayesMLPClassifier(**options).fit(X, y)
    shape = [matrix.shape[1] for matrix in clf.pretrained_weights_[:-1]]
    given = PACBayesMLPClassifier(shape, **options).fit(X, y)
    for call in (lambda c, **k: c.certify(X, y, **k), lambda c, **k: c.derandomize(X, y, **k)[1]):
        assert call(clf).bound == call(given, n_candidates=3).bound
    price = clf.evidence(X, y).prior_price - given.evidence(X, y).prior_price
    assert price == pytest.approx(np.log(3))


@pytest.mark.parametrize("seed", range(3))
def test_a_random_prior_does_not_give_up_a_small_class(seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, 2000, p=[0.47, 0.47, 0.06])
    X = 0.3 * rng.standard_normal((2000, 2)) + np.array([[-1, 0], [1, 0], [1, 1.5]])[y]
    clf = quick(prior="random", hidden_layer_sizes=12, pretrain_epochs=1, max_epochs=40)
    assert clf.set_params(random_state=seed).fit(X, y).score(X[y == 2], y[y == 2]) > 0.8
