"""A network's weights as plain arrays: its fixed layers, the prior P and the posterior Q."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import linalg, special
from torch import Tensor

from ..._data.rows import Matrix, chunks, stored_width
from ..tensors import ACTIVATIONS, CPU, affine, to_tensor

# Fixed hidden layers in branches that share the input, and whose outputs stand side by side.
# A (fan_in + 1, fan_out) matrix for each layer of each branch. Only ReLU branches differ in depth.
Trunk = tuple[tuple[np.ndarray, ...], ...]
Stream = np.random.Generator | np.random.RandomState
_SIGNS = np.array([1.0, -1.0])  # z = relu(z) - relu(-z)
# Chance alone makes a shifted interval somewhat shorter on the rows that chose the shift.
_LEAST_GAIN = 0.96


def width(trunk: Trunk) -> int:
    return max((matrix.shape[1] for branch in trunk for matrix in branch), default=0)


def as_function(
    trunk: Trunk, activation: str, dtype: torch.dtype, device: torch.device
) -> Callable[[Matrix], Tensor]:
    branches = [[to_tensor(matrix, dtype, device) for matrix in branch] for branch in trunk]
    activate = torch.relu_ if activation == "relu" else ACTIVATIONS[activation]

    def through(x: Tensor, branch: list[Tensor]) -> Tensor:
        for matrix in branch:
            x = activate(affine(x, matrix))
        return x

    def apply(rows: Matrix) -> Tensor:
        x = to_tensor(rows, dtype, device)
        parts = [through(x, branch) for branch in branches] or [x]
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)

    return apply


def trunk_outputs(
    trunk: Trunk, activation: str, rows: Matrix, device: torch.device = CPU
) -> Matrix:
    """Return the input of the layers above `trunk`, in float32. For training only."""
    if not trunk:
        return rows
    apply = as_function(trunk, activation, torch.float32, device)
    result = np.empty((rows.shape[0], sum(branch[-1].shape[1] for branch in trunk)), np.float32)
    for part in chunks(len(result), max(stored_width(rows), width(trunk))):
        result[part] = apply(rows[part]).cpu().numpy()
    return result


def as_layers(trunk: Trunk) -> list[np.ndarray]:
    """Return the same function as plain layers. A short branch's outputs pass ReLU unchanged."""
    layers = []
    for depth in range(max(map(len, trunk), default=0)):
        sizes = [branch[-1].shape[1] for branch in trunk]
        blocks = [
            branch[depth] if depth < len(branch) else np.eye(size + 1, size)
            for branch, size in zip(trunk, sizes, strict=True)
        ]
        weights = [block[:-1] for block in blocks]
        joined = linalg.block_diag(*weights) if depth else np.hstack(weights)
        layers.append(np.vstack([joined, np.hstack([block[-1] for block in blocks])]))
    return layers


@dataclass(frozen=True, eq=False)
class Layer:
    """Independent Gaussians over the columns of a (fan_in + 1, fan_out) matrix, biases last.

    Under P a column is N(prior_mean, diag(prior_variance)). Under Q it is centred on `mean`, with
    variance `variance[i]` along the i-th column of the orthonormal `basis` and the prior's variance
    in every other direction. No basis means the coordinate axes. A basis needs one
    `prior_variance` a column: only an isotropic prior is the same in every basis.
    """

    prior_mean: np.ndarray
    prior_variance: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    basis: np.ndarray | None

    def __post_init__(self) -> None:
        if self.basis is not None:
            gram = self.basis.T @ self.basis
            if self.prior_variance.ndim > 1 or not np.allclose(gram, np.eye(len(gram)), 0, 1e-12):
                raise ValueError("A basis must be orthonormal, and its prior isotropic.")

    def kl(self) -> float:
        """Return KL(Q ‖ P) in nats, rounded up."""
        ratio = self.variance / self.prior_variance
        shift = np.square(self.mean - self.prior_mean) / self.prior_variance
        exact = (shift.sum() + (ratio - 1 - np.log(ratio)).sum()) / 2
        return float(exact * (1 + 1e-10) + 1e-14 * ratio.size)

    def draw(self, rng: Stream) -> np.ndarray:
        """Return one weight matrix from Q."""
        noise = rng.standard_normal(self.mean.shape)
        if self.basis is None:
            return self.mean + np.sqrt(self.variance) * noise
        prior_sd = np.sqrt(self.prior_variance)
        correction = (np.sqrt(self.variance) - prior_sd) * (self.basis.T @ noise)
        return self.mean + prior_sd * noise + self.basis @ correction

    def squared_distance(self, weights: np.ndarray) -> float:
        """Return the squared Mahalanobis distance of `weights` from the mean, under Q."""
        gap = weights - self.mean
        if self.basis is None:
            return float((gap**2 / self.variance).sum())
        inside = self.basis.T @ gap
        outside = gap - self.basis @ inside
        return float((inside**2 / self.variance).sum() + (outside**2 / self.prior_variance).sum())

    def log_ratio(self, weights: np.ndarray) -> float:
        """Return ln (dQ/dP) at `weights`, rounded up."""
        under_prior = float((np.square(weights - self.prior_mean) / self.prior_variance).sum())
        under_posterior = self.squared_distance(weights)
        log_volume = float(np.log(self.variance / self.prior_variance).sum())
        margin = 1e-11 * (under_prior + under_posterior + abs(log_volume))
        return (under_prior - under_posterior - log_volume) / 2 + margin


@dataclass(frozen=True, eq=False)
class Posterior:
    """A stochastic MLP. Two classes share one output unit, positive for the second class.

    The `trunk` holds fixed layers below `layers`. P and Q agree on them, so they cost no KL, and
    must owe nothing to the bound rows. Every list of weights here is of the whole network.
    """

    layers: tuple[Layer, ...]
    activation: str
    trunk: Trunk = ()

    @property
    def n_classes(self) -> int:
        return max(2, int(self.layers[-1].mean.shape[1]))

    @property
    def n_units(self) -> int:
        return sum(layer.mean.shape[1] for layer in self.layers)

    @property
    def trunk_width(self) -> int:
        return width(self.trunk)

    @property
    def means(self) -> list[np.ndarray]:
        return [*as_layers(self.trunk), *(layer.mean for layer in self.layers)]

    @property
    def prior_means(self) -> list[np.ndarray]:
        return [*as_layers(self.trunk), *(layer.prior_mean for layer in self.layers)]

    @property
    def lambdas(self) -> list[float]:
        """The prior's variance in each layer that is drawn; the largest, if its weights differ."""
        return [float(layer.prior_variance.max()) for layer in self.layers]

    def kl(self) -> float:
        return math.fsum(layer.kl() for layer in self.layers)

    def draw(self, rng: Stream) -> list[np.ndarray]:
        return [*as_layers(self.trunk), *(layer.draw(rng) for layer in self.layers)]

    def log_ratio(self, weights: list[np.ndarray]) -> float:
        drawn = weights[-len(self.layers) :]
        return math.fsum(layer.log_ratio(w) for layer, w in zip(self.layers, drawn, strict=True))

    def mass_within(self, weights: list[np.ndarray]) -> float:
        """Return the chance that a draw is nearer the mean than `weights`: a χ² probability."""
        weights = weights[-len(self.layers) :]
        distance = sum(map(Layer.squared_distance, self.layers, weights))
        return float(special.chdtr(sum(matrix.size for matrix in weights), distance))


@dataclass(frozen=True, eq=False)
class ErrorSize:
    """A row's size is max(floor, `blend` · [prediction, `network`'s output, 1]), or 1 for all.

    It is in the units of the regressor's network, and comes from the prior rows alone.
    """

    quantiles: np.ndarray  # at even levels, of (y - prediction) / size on held-out rows
    network: tuple[np.ndarray, ...] = ()  # a ReLU network on the encoded rows
    blend: np.ndarray | None = None
    floor: float = 1.0

    def attached(self, weights: list[np.ndarray], coverage: float) -> list[np.ndarray]:
        """Return a network whose two outputs are an interval's middle and its size.

        `weights` are the regressor's. If the errors are skewed, the middle is off the prediction.
        """
        shift = best_shift(self.quantiles, coverage)[0]
        if self.blend is None:
            last = np.hstack([weights[-1], np.zeros_like(weights[-1])])
            last[-1] += shift, 1.0
            return [*weights[:-1], last]
        branches = tuple((*hidden, last * _SIGNS) for *hidden, last in (weights, self.network))
        # The last hidden units are relu(prediction), relu(-prediction) and relu(size - floor).
        units = np.zeros((5, 3))
        units[:2, :2] = np.outer(_SIGNS, _SIGNS)
        units[:, 2] = [*np.outer(self.blend[:2], _SIGNS).ravel(), self.blend[2] - self.floor]
        size = np.array([0.0, 0.0, 1.0, self.floor])
        middle = np.array([1.0, -1.0, 0.0, 0.0]) + shift * size
        return [*as_layers(branches), units, np.column_stack([middle, size])]


def best_shift(quantiles: np.ndarray, coverage: float) -> tuple[float, float]:
    """Return the middle and the half-width of the shortest interval that covers these errors.

    The half-width is a mean over nearby coverages, as a certificate's own falls among them.
    """
    levels = 1 - (1 - coverage) * np.linspace(0.5, 1.1, 7).clip(max=1 / (1 - coverage))
    low, high = np.quantile(quantiles, [0.04, 0.96])
    shifts = np.append(0.0, np.linspace(low, high, 101))
    reaches = np.quantile(np.abs(quantiles - shifts[:, None]), levels, axis=1).mean(0)
    best = reaches.argmin() if reaches.min() < _LEAST_GAIN * reaches[0] else 0
    return float(shifts[best]), float(reaches[best])
