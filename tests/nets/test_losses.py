import numpy as np
import pytest
import torch
from scipy import stats
from torch.nn import functional

from skpacbayes import bounds
from skpacbayes._nets.fitted.posterior import ErrorSize, best_shift
from skpacbayes._nets.fitted.sampling import fixed_logits
from skpacbayes._nets.mlp.losses import NumberLoss
from skpacbayes._nets.mlp.pretraining import initial_weights
from skpacbayes._nets.tensors import CPU, Noise


def test_the_slopes_for_numbers_are_hubers():
    outputs, targets = Noise(0, CPU).normal(2, 50, 1)
    knee = 1.5 * float((outputs - targets).abs().mean())
    loss = functional.huber_loss(outputs.requires_grad_(), targets, "sum", delta=knee) / knee
    found = NumberLoss().slopes(outputs.detach().clone(), targets, 0.5)
    torch.testing.assert_close(found, torch.autograd.grad(loss, outputs)[0])


def test_the_distance_is_the_one_whose_bound_would_be_a_tenth():
    loss, noise = NumberLoss(unit=10), Noise(0, CPU)
    loss.aim(0.02)
    mean, sd = 0.6 * noise.normal(50_000, 1), torch.full((50_000, 1), 0.8)
    share = float(loss.error_chances(mean, sd, torch.zeros(50_000), noise).mean())
    assert bounds.kl_inverse(share, 0.02) == pytest.approx(0.1, abs=0.005)
    assert loss.summary()["distance"] == pytest.approx(10 * stats.norm.isf(share / 2), rel=0.02)


@pytest.mark.parametrize("hidden", [[], [5, 4, 3]])
def test_the_attached_layers_give_the_middle_and_the_size(hidden):
    rows = 3 * np.random.default_rng(0).standard_normal((200, 2))
    regressor, sizer = (initial_weights([2, *own, 1], "auto", 0) for own in (hidden, [6]))
    quantiles = stats.expon.ppf(np.linspace(0, 0.999, 401))
    size = ErrorSize(quantiles, tuple(sizer), np.array([0.5, 2.0, 0.1]), floor=0.3)
    predicted, guessed = (fixed_logits(one, "relu", rows)[:, 1] for one in (regressor, sizer))
    expected = np.maximum(0.3, 0.5 * predicted + 2 * guessed + 0.1)
    shift, reach = best_shift(quantiles, 0.9)
    assert shift == pytest.approx(reach, rel=0.2)  # the shortest interval starts at 0
    np.testing.assert_allclose(
        fixed_logits(size.attached(regressor, 0.9), "relu", rows),
        np.c_[predicted + shift * expected, expected],
    )
