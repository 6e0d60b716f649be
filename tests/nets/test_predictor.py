import dataclasses

import numpy as np
import pytest

from skpacbayes._data.rows import hash_rows
from skpacbayes._nets.fitted.reading import read_table
from skpacbayes._nets.fitted.sampling import KeyedNoise

from ..helpers import blobs, noise, quick


@pytest.mark.parametrize("n_votes", [1, 4])
def test_a_rows_prediction_depends_on_that_row_alone(n_votes):
    X, y = noise(n_columns=5)
    X[:, 0] = 0.0
    clf = quick(prior="random", n_votes=n_votes).fit(X, y)
    many = np.tile(X, (100, 1))  # spans several chunks
    np.testing.assert_array_equal(clf.predict(many), np.tile(clf.predict(X), 100))
    np.testing.assert_array_equal(clf.predict(X), clf.predict_proba(X).argmax(1))
    np.testing.assert_array_equal(clf.predict(X[::-3]), clf.predict(X)[::-3])
    negative_zero = X * [-1, 1, 1, 1, 1]
    np.testing.assert_array_equal(clf.predict_proba(negative_zero), clf.predict_proba(X))


def test_each_row_gets_its_own_draw_and_certify_measures_what_predict_does():
    X, y = blobs(400, gap=1.5)
    clf = quick(prior="random", max_epochs=30).fit(X, y)
    predictor, table = clf._model.predictor, read_table(clf, X)
    errors = [
        np.mean(dataclasses.replace(predictor, seed=s).predict(table) != y) for s in range(300)
    ]
    assert 0 < np.std(errors) < 0.5 / np.sqrt(400)  # whole networks would vary far more
    assert np.mean(errors) == pytest.approx(clf.certify(X, y).empirical_risk, abs=0.003)


def test_the_hash_and_the_noise_are_fixed():
    hashes = hash_rows(np.array([[1.5, 0, -2]], dtype=np.float32))
    assert hashes.tolist() == [10425495629314565464]
    np.testing.assert_allclose(
        KeyedNoise(hashes)(3), [[-0.041370871, -0.778134574, -0.911197815]], atol=1e-8
    )
