import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from skpacbayes import GeometricGrid, bounds
from skpacbayes._nets.module.running import flatten, run, trained_layers, with_weights
from skpacbayes._nets.module.training import ModulePrior, ModuleTrainer, Objective
from skpacbayes._nets.tensors import CPU, Noise, to_array

X = torch.randn(6, 1, 4, generator=torch.Generator().manual_seed(0))


def shared_weights():
    """A convolution, and a layer that is called twice."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        twice = nn.Linear(3, 3)
        return nn.Sequential(nn.Conv1d(1, 1, 2), nn.Flatten(), twice, nn.Tanh(), twice)


def by_hand(w, x):
    hidden = x[:, 0, :-1] * w[0] + x[:, 0, 1:] * w[1] + w[2]
    matrix, bias = w[3:12].view(3, 3), w[12:]
    return torch.tanh(hidden @ matrix.T + bias) @ matrix.T + bias


@pytest.fixture
def parts():
    module = shared_weights()
    means = [to_array(flatten(layer)) for layer in trained_layers(module)]
    prior = ModulePrior(means, [0.5, 2.0], [0, 1], GeometricGrid(c=1))
    trainer = ModuleTrainer(module, prior, 0.2, 100, Noise(0, CPU))
    trainer.shift += torch.linspace(-1, 1, 15)
    trainer.log_sd += torch.linspace(-1, 0.3, 15)
    lambdas = trainer.fix_lambdas()
    posterior = prior.posterior(lambdas, to_array(trainer.shift), to_array(trainer.log_sd))
    sd = torch.tensor([0.5 * lambdas[0]] * 3 + [2 * lambdas[1]] * 12).sqrt()
    return module, trainer, posterior, torch.tensor(np.concatenate(means)).float(), sd


def test_training_and_certifying_draw_whole_networks_from_the_same_gaussian(parts):
    module, trainer, posterior, mean, sd = parts
    q = torch.distributions.Normal(mean + sd * trainer.shift, sd * trainer.log_sd.exp())
    kl = float(torch.distributions.kl_divergence(q, torch.distributions.Normal(mean, sd)).sum())
    assert trainer.kl() == pytest.approx(kl, rel=1e-5) == posterior.kl()
    with torch.random.fork_rng():
        torch.manual_seed(1)
        expected = [float(by_hand(w, X)[0, 0]) for w in q.sample((2000,))]
    rng, row, trained, certified = np.random.default_rng(0), X[:1].flatten(1).numpy(), [], []
    for _ in range(500):
        trainer.draw()
        trained.append(module(X)[0, 0].item())
        certified.append(run(with_weights(module, posterior.draw(rng)), row, (1, 4))[0, 0])
    assert stats.ks_2samp(trained, expected).pvalue > 0.01
    assert stats.ks_2samp(certified, expected).pvalue > 0.01


def test_the_gradients_are_autograds(parts):
    module, trainer, _, mean, sd = parts
    spread = trainer.draw()
    found = trainer.gradients(module(X).square().sum(), spread, 0.3)
    shift, log_sd, scales = (
        tensor.clone().requires_grad_()
        for tensor in (trainer.shift, trainer.log_sd, torch.zeros(2))
    )
    prior_sd = sd * scales.exp().repeat_interleave(torch.tensor([3, 12]))
    q = torch.distributions.Normal(mean + prior_sd * shift, prior_sd * log_sd.exp())
    kl = torch.distributions.kl_divergence(q, torch.distributions.Normal(mean, prior_sd)).sum()
    loss = by_hand(q.loc + q.scale * spread / trainer.log_sd.exp(), X).square().sum() + 0.3 * kl
    for ours, autograds in zip(
        found, torch.autograd.grad(loss, [shift, log_sd, scales]), strict=True
    ):
        torch.testing.assert_close(ours, autograds, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("kl", bounds.kl_inverse),
        ("fquad", lambda loss, c: (math.sqrt(loss + c / 2) + math.sqrt(c / 2)) ** 2),
        ("fclassic", lambda loss, c: loss + math.sqrt(c / 2)),
        ("flambda", lambda loss, c: min((loss + c / v) / (1 - v / 2) for v in np.r_[0.1:1:1e-3])),
        ("bbb", lambda loss, c: loss + c),
    ],
)
def test_the_kls_weight_is_the_ratio_of_the_objectives_slopes(name, formula):
    def value(loss, kl):
        return formula(loss, (0.5 * kl + math.log(2 * 100 / 0.05)) / 10_000)

    objective = Objective(name, 0.5, 10_000)
    *_, weight = (objective.weight(0.1, 0.1, 200) for _ in range(100))
    by_kl = (value(0.1, 201) - value(0.1, 199)) / 2
    by_loss = (value(0.101, 200) - value(0.099, 200)) / 0.002
    assert weight == pytest.approx(by_kl / by_loss, rel=0.01)


def test_the_papers_loss_is_cut_and_scaled_to_one():
    logits = torch.tensor([[0.0, 0.0], [0.0, 50.0]])
    losses = Objective("fquad", 1, 100).losses(logits, torch.tensor([0, 0]))
    np.testing.assert_allclose(losses, [math.log(2) / math.log(1e5), 1], rtol=1e-6)
