import dataclasses

import numpy as np
import pytest

from skpacbayes import GeometricGrid, bounds
from skpacbayes._nets.mlp.training import PosteriorTrainer, TrainResult

from ..helpers import blobs, quick


def lambdas(clf):
    return [float(layer.prior_variance) for layer in clf._model.predictor.posterior.layers]


@pytest.mark.parametrize("grid", [[1e-3, 1e-2, 0.3], np.array([0.02]), (1e-2, 1e-2, 1e-4)])
def test_a_list_of_lambdas_is_paid_for_by_each_layer(grid):
    X, y = blobs()
    clf = quick(prior="random", lambda_grid=grid).fit(X, y)
    assert set(lambdas(clf)) <= set(grid)
    assert clf.certify(X, y).ledger["inequality: maurer"] == pytest.approx(
        0.05 * 0.75 / len(set(grid)) ** 2
    )


def test_a_geometric_grid_is_paid_for_by_each_layer():
    X, y = blobs()
    clf = quick(prior="random", preprocessor=None, lambda_grid=GeometricGrid(b=3, c=0.5)).fit(X, y)
    j = 3 * np.log(0.5 / np.array(lambdas(clf)))
    np.testing.assert_allclose(j, np.maximum(1, j.round()))
    found = clf.certify(X, y)
    delta = 0.05 * 0.75 * np.prod(6 / (np.pi * j) ** 2)
    assert found.bound == pytest.approx(
        bounds.maurer(found.empirical_risk_upper, found.kl, 200, delta)
    )


def test_a_learned_prior_picks_lambda_for_free():
    X, y = blobs()
    clf = quick(lambda_grid=[1e-7, 1e-5, 1e-1]).fit(X, y)
    assert set(lambdas(clf)) <= {1e-7, 1e-5}
    assert "choice of the prior variance" not in clf.certify(X, y).ledger


@pytest.mark.parametrize("prior", ["learned", "random"])
@pytest.mark.parametrize("field", ["prior_mean", "prior_variance"])
def test_a_trainer_cannot_move_the_prior(prior, field, monkeypatch):
    train = PosteriorTrainer.train

    def cheat(trainer, on_epoch):
        posterior, history = train(trainer, on_epoch)
        first, last = posterior.layers
        moved = dataclasses.replace(first, **{field: getattr(first, field) * 1.001})
        return TrainResult(dataclasses.replace(posterior, layers=(moved, last)), history)

    monkeypatch.setattr(PosteriorTrainer, "train", cheat)
    with pytest.raises(RuntimeError, match="not fixed beforehand"):
        quick(prior=prior).fit(*blobs())
