import numpy as np
import pytest
import torch
from scipy import sparse, stats
from torch.distributions import MultivariateNormal, kl_divergence

from skpacbayes._data.rows import counters, mix
from skpacbayes._nets.fitted.posterior import Layer, Posterior
from skpacbayes._nets.fitted.predictor import MLPPredictor
from skpacbayes._nets.fitted.sampling import Draws, KeyedNoise, vote


def random_layer(rng, fan_in, fan_out, kind):
    shape = (fan_in + 1, fan_out)
    basis = None if kind == "diagonal" else np.linalg.qr(rng.standard_normal((fan_in + 1, 2)))[0]
    prior_variance = rng.uniform(0.3, 1, shape if basis is None else fan_out)
    variance = rng.uniform(0.01, 0.5, (fan_in + 1 if basis is None else 2, fan_out))
    return Layer(
        rng.standard_normal(shape), prior_variance, rng.standard_normal(shape), variance, basis
    )


def random_posterior(kind, activation="relu", n_outputs=3):
    rng = np.random.default_rng(0)
    shapes = [(4, 5), (5, 3), (3, n_outputs)]
    return Posterior(tuple(random_layer(rng, *shape, kind) for shape in shapes), activation)


def full_gaussians(layer):
    """Q and P over all of a layer's weights, column after column."""
    priors = np.broadcast_to(layer.prior_variance, layer.mean.shape)
    blocks = []
    for variance, prior in zip(layer.variance.T, priors.T, strict=True):
        if layer.basis is None:
            blocks.append(np.diag(variance))
        else:
            outside = np.eye(len(prior)) - layer.basis @ layer.basis.T
            blocks.append(layer.basis @ np.diag(variance) @ layer.basis.T + prior[0] * outside)
    return (
        MultivariateNormal(
            torch.tensor(layer.mean.T.ravel()), torch.block_diag(*map(torch.tensor, blocks))
        ),
        MultivariateNormal(
            torch.tensor(layer.prior_mean.T.ravel()), torch.tensor(np.diag(priors.T.ravel()))
        ),
    )


KINDS = pytest.mark.parametrize("kind", ["diagonal", "subspace"])


@KINDS
def test_kl_and_density_ratio_match_the_full_covariance(kind):
    rng = np.random.default_rng(1)
    layer = random_layer(rng, 4, 3, kind)
    q, p = full_gaussians(layer)
    exact = float(kl_divergence(q, p))
    assert exact <= layer.kl() <= exact + 1e-7
    weights = layer.draw(rng)
    flat = torch.tensor(weights.T.ravel())
    exact = float(q.log_prob(flat) - p.log_prob(flat))
    assert exact <= layer.log_ratio(weights) <= exact + 1e-7


@KINDS
def test_draws_have_the_full_covariance(kind):
    rng = np.random.default_rng(2)
    layer = random_layer(rng, 3, 2, kind)
    draws = np.array([layer.draw(rng).T.ravel() for _ in range(20_000)])
    q, _ = full_gaussians(layer)
    np.testing.assert_allclose(draws.mean(0), q.mean, atol=0.03)
    np.testing.assert_allclose(np.cov(draws.T), q.covariance_matrix, atol=0.03)


@KINDS
def test_the_p_value_of_a_draw_is_uniform(kind):
    posterior, rng = random_posterior(kind), np.random.default_rng(3)
    values = [posterior.mass_within(posterior.draw(rng)) for _ in range(1000)]
    assert stats.kstest(values, "uniform").pvalue > 0.001


def test_a_basis_must_be_orthonormal():
    with pytest.raises(ValueError, match="orthonormal"):
        Layer(np.zeros((2, 1)), np.array(1.0), np.zeros((2, 1)), np.ones((1, 1)), np.ones((2, 1)))


@KINDS
@pytest.mark.parametrize(("activation", "n_outputs"), [("relu", 3), ("tanh", 1)])
def test_certify_and_predict_draw_as_whole_networks_do(kind, activation, n_outputs):
    posterior = random_posterior(kind, activation, n_outputs)
    rows = np.random.default_rng(4).standard_normal((6, 4)).astype(np.float32)
    slow = Draws(posterior, 4000, whole_networks=True).count(rows) / 4000
    assert (slow.max(1) < 0.9).any()
    tolerance = 4 * np.sqrt(slow * (1 - slow) / 4000) + 0.008
    for form in (rows, sparse.csr_matrix(rows)):
        assert (abs(Draws(posterior, 50_000).count(form) / 50_000 - slow) < tolerance).all()
    (logits,) = MLPPredictor(
        encoder=None, posterior=posterior, classes=None, seed=0, n_votes=50_000
    ).logits(rows)
    predicted = np.eye(posterior.n_classes)[logits.argmax(-1)].mean(0)
    assert (abs(predicted - slow) < tolerance).all()


def test_duplicate_rows_get_independent_draws_in_certify():
    posterior, rows = random_posterior("subspace"), np.zeros((30_000, 4), dtype=np.float32)
    counts = Draws(posterior, 20).count(rows)[:, 0]
    assert counts.var() == pytest.approx(counts.mean() * (1 - counts.mean() / 20), rel=0.05)
    # The rows span several chunks; none may repeat another's stream.
    spectrum = np.abs(np.fft.rfft(counts - counts.mean(), 2 * len(counts))) ** 2
    correlation = np.fft.irfft(spectrum)[: len(counts)]
    assert np.abs(correlation[1:]).max() < 0.05 * correlation[0]


def test_keyed_noise_is_standard_normal_and_uncorrelated():
    noise = KeyedNoise(mix(counters(20_000)))
    values = torch.cat([noise(5), noise(4)], -1).numpy()
    assert stats.kstest(values.ravel(), "norm").pvalue > 0.001
    np.testing.assert_allclose(np.corrcoef(values.T), np.eye(9), atol=0.03)


def test_a_vote_is_a_plurality_and_not_an_average():
    logits = torch.tensor([[[1.0, 0, 0]], [[1.0, 0, 0]], [[0, 99.0, 0]]])
    assert vote(logits).item() == 0
    assert vote(logits[1:]).item() == 1  # a tie
