import numpy as np
import pytest
from sklearn.metrics import log_loss

from skpacbayes._nets.fitted.predictor import cautious_temperature, fit_temperature

from ..helpers import blobs, quick

X, Y = blobs(900, 3, gap=2.5)


X_NEW, Y_NEW = blobs(20_000, 3, seed=1, gap=2.5)


@pytest.mark.parametrize("prior", ["learned", "random"])
@pytest.mark.parametrize("n_votes", [1, 4])
def test_probabilities_are_usable_and_agree_with_predict(prior, n_votes):
    clf = quick(prior=prior, n_votes=n_votes, max_epochs=30).fit(X, Y)
    probabilities = clf.predict_proba(X_NEW)
    np.testing.assert_array_equal(probabilities.argmax(1), clf.predict(X_NEW))
    np.testing.assert_allclose(probabilities.sum(1), 1)
    np.testing.assert_allclose(np.exp(clf.predict_log_proba(X_NEW[:9])), probabilities[:9])
    assert probabilities.max(1).mean() == pytest.approx(clf.score(X_NEW, Y_NEW), abs=0.03)
    assert log_loss(Y_NEW, probabilities) < 0.35


@pytest.mark.parametrize("temperature", [1e-6, 0.5, 40])
def test_a_known_temperature_is_found(temperature):
    rng = np.random.default_rng(0)
    logits = 2 * rng.standard_normal((20_000, 3))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(logits * temperature, labels) == pytest.approx(temperature, rel=0.03)


def test_a_cautious_temperature_needs_many_rows_to_move_far():
    rng = np.random.default_rng(0)
    logits = np.c_[np.zeros(5000), 8 * rng.standard_normal(5000)]
    labels = (rng.logistic(size=5000) < logits[:, 1] / 4).astype(int)
    assert cautious_temperature(logits, labels) == pytest.approx(4, rel=0.1)
    unlucky = np.tile([0.0, 1.0], (18, 1)), np.arange(18) % 2
    assert cautious_temperature(*unlucky) < 2 < 100 < fit_temperature(*unlucky)
