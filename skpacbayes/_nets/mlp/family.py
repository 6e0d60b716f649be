"""The priors that a fit may end with, fixed without the bound rows, and the price of each."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from ..._data.rows import Matrix
from ..fitted.posterior import ErrorSize, Layer, Posterior, Trunk
from ..parameters import Grid, ListGrid
from ..tensors import CPU, affine, forward, to_tensor

_QUIET_LAMBDA = 1e-8
MAX_ROWS = 1000


@dataclass(frozen=True)
class PriorFamily:
    """Each layer's prior is N(mean, λ·profile), with a λ from the layer's grid."""

    means: list[np.ndarray]
    profiles: list[np.ndarray]
    grids: list[Grid]
    activation: str
    shared_lambda: bool = False
    # Counts of (true, predicted) class on prior rows that the network had not yet seen.
    validation_confusion: np.ndarray | None = None
    trunk: Trunk = ()  # fixed layers below these
    quiet_grids: list[Grid] | None = None  # for the prior as a predictor, if not `grids`
    error_size: ErrorSize | None = None  # of a regressor's network
    temperature: float = 1.0  # of a classifier's network, until the bound rows give a better one

    def price(self, posterior: Posterior) -> float:
        """Return ln(1/π) for the prior that a trainer returned, which must be a member."""
        chosen = []
        for layer, mean, profile, grid in zip(
            posterior.layers, self.means, self.profiles, self.grids, strict=True
        ):
            members = [
                (price, value)
                for value, price in grid._neighbours(float(np.mean(layer.prior_variance / profile)))
                if np.allclose(layer.prior_variance, value * profile, rtol=1e-12, atol=0)
            ]
            if not (members and np.array_equal(layer.prior_mean, mean)):
                raise RuntimeError("The trainer returned a prior that was not fixed beforehand.")
            chosen.append(max(members))
        if self.shared_lambda and len(set(chosen)) > 1:
            raise RuntimeError("The trainer gave several variances to layers that share one.")
        return chosen[0][0] if self.shared_lambda else math.fsum(price for price, _ in chosen)

    def fixed_member(self, posterior: Posterior) -> tuple[Posterior, float]:
        """Return a prior whose λ no bound row chose, in this posterior's place, and its price."""
        layers, grids = [], self.quiet_grids or self.grids
        for mean, profile, grid in zip(self.means, self.profiles, grids, strict=True):
            variance = np.asarray(round_down(grid, [_QUIET_LAMBDA])[0] * profile)
            if variance.ndim > 1:
                layers.append(Layer(mean, variance, mean, variance, None))
            else:  # it differs from the prior in no direction
                no_basis = np.empty((len(mean), 0))
                layers.append(Layer(mean, variance, mean, np.empty((0, mean.shape[1])), no_basis))
        fixed = replace(posterior, layers=tuple(layers))
        return fixed, replace(self, grids=grids).price(fixed)


def fixed_grids(lambdas: list[float]) -> list[Grid]:
    return [ListGrid((value,)) for value in lambdas]


def round_down(grid: Grid, wanted: list[float]) -> list[float]:
    return [min(grid._neighbours(value))[0] for value in wanted]


def lambdas_for_noise(
    weights: list[np.ndarray], activation: str, rows: Matrix, logit_sd: float
) -> list[float]:
    """Return a weight variance for each layer; together they move a typical margin by `logit_sd`.

    To first order, noise of variance λ in a layer gives the margin between the two leading classes
    the variance λ·‖input‖²·‖∂margin/∂pre-activations‖².
    """
    x = to_tensor(rows[:: 1 + rows.shape[0] // MAX_ROWS], torch.float64, CPU)
    matrices = [to_tensor(matrix, torch.float64, CPU).requires_grad_() for matrix in weights]
    inputs, outputs = zip(*forward(x, matrices, activation), strict=True)
    margins = outputs[-1] if outputs[-1].shape[1] == 1 else outputs[-1].topk(2).values.diff()
    lambdas = []
    for x, slope in zip(inputs, torch.autograd.grad(margins.sum(), outputs), strict=True):
        length = affine(x * x, slope.new_ones(x.shape[1] + 1, 1)).detach()
        gain = float((length * slope.square().sum(1, keepdim=True)).quantile(0.75))
        lambdas.append(float(np.clip(logit_sd**2 / len(weights) / max(gain, 1e-30), 1e-30, 1.0)))
    return lambdas
