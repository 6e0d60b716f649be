import numpy as np
import pytest

from skpacbayes._nets.fitted.posterior import Layer, Posterior
from skpacbayes._nets.fitted.sampling import Sampler
from skpacbayes._nets.mlp import training
from skpacbayes._nets.mlp.training import PriorPlan


@pytest.mark.parametrize("covariance", ["diagonal", "subspace"])
def test_silent_units_change_neither_the_kl_nor_the_logits(covariance):
    rng, widths = np.random.default_rng(0), [3, 2, 3]
    scales = [np.array([0.9, 0.8, 0.5, 1e-12, 1e-12]), np.array([0.7, 0.5, 1e-12]), np.array(1.0)]
    shapes = [(5, 5), (6, 3), (4, 3)]
    means = [rng.standard_normal(shape) * s for shape, s in zip(shapes, scales, strict=True)]
    whole = PriorPlan(means, [scale**2 for scale in scales], [0.3] * 3)
    part, layers = training.narrow_prior(whole, widths), []
    for mean, profile in zip(part.means, part.profiles, strict=True):
        is_diagonal = covariance == "diagonal"
        basis = None if is_diagonal else np.linalg.qr(rng.standard_normal((len(mean), 2)))[0]
        variance = rng.uniform(0.01, 0.1, (len(mean) if is_diagonal else 2, mean.shape[1]))
        moved = mean + rng.standard_normal(mean.shape)
        layers.append(Layer(mean, np.asarray(0.3 * profile), moved, variance, basis))
    narrow = Posterior(tuple(layers), "relu")
    wide, X = training.widen(narrow, whole), rng.standard_normal((20, 4))

    assert [mean.shape for mean in wide.means] == shapes
    assert wide.kl() == pytest.approx(narrow.kl())
    for layer, profile in zip(wide.layers, whole.profiles, strict=True):
        np.testing.assert_allclose(layer.prior_variance, 0.3 * profile, rtol=1e-14)

    def sampled(posterior):
        sampler = Sampler(posterior)
        first = sampler.first_layer(X)
        return sampler.logits(first, lambda width: first[0].new_ones(1, len(X), width))

    np.testing.assert_allclose(sampled(wide), sampled(narrow), atol=1e-8)
