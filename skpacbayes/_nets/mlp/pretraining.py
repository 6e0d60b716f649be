"""Initialise and train a deterministic MLP, or several of one shape at once."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from scipy import optimize, sparse, special
from torch import Tensor
from torch.nn import functional

from ..._data.rows import Matrix, chunks
from ..optimizing import Optimizer, cosine
from ..tensors import ACTIVATIONS, Noise, Rows, affine, affine_transposed, to_array
from .losses import ClassLoss, Loss

# Each activation's derivative, from its output.
_SLOPES: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.sign,
    "tanh": lambda h: 1 - h * h,
    "logistic": lambda h: h * (1 - h),
    "identity": torch.ones_like,
}
_ROWS_PER_WHITENED = 10
_MOST_WHITENED = 100
_WHITENING_ROWS = 8000
_ROUNDING = 1e-9


def initial_weights(sizes: list[int], scheme: str, seed: int) -> list[np.ndarray]:
    """Return a (fan_in + 1, fan_out) matrix for each layer, from the sizes and the seed alone."""
    rng = np.random.default_rng(seed)
    weights: list[np.ndarray] = []
    for fan_in, fan_out in pairwise(sizes):
        shape = (fan_in + 1, fan_out)
        if scheme == "truncated_normal":
            matrix = 0.04 * special.ndtri(rng.uniform(special.ndtr(-2), special.ndtr(2), shape))
            matrix[-1] = 0.0 if weights else 0.1
        else:
            matrix = rng.uniform(-1, 1, shape) / math.sqrt(fan_in)
        weights.append(matrix.astype(np.float32).astype(np.float64))
    return weights


@dataclass(frozen=True)
class PretrainSettings:
    epochs: int
    batch_size: int
    learning_rate: float
    optimizer: str = "adam"
    annealed: bool = True
    weight_decay: float = 0.0
    input_noise: float = 0.0
    dropout: float = 0.0
    sparsity: float = 0.0  # the first layer's weights shrink by this much of the rate, each step
    outlier_discount: float = 0.0  # from 0 to 1: how far rows that fit badly are given up
    beta2: float = 0.999
    eps: float = 1e-8


class _Pool:
    """Random numbers cost as much as the products, so each step reads a new window on old ones."""

    _STARTS, _STRIDE = 65_521, 40_499

    def __init__(self, draw: Callable[[int], Tensor]) -> None:
        self._draw, self._values, self._start = draw, draw(0), 0

    def like(self, x: Tensor) -> Tensor:
        if self._values.shape[0] < x.numel() + self._STARTS:
            self._values = self._draw(x.numel() * 9 // 8 + self._STARTS)
        self._start = (self._start + self._STRIDE) % self._STARTS
        return self._values.as_strided(x.shape, x.stride(), self._start)


def _product(x: Tensor, matrix: Tensor, out: Tensor | None = None) -> Tensor:
    """Return x @ matrix. If `matrix` has an axis of members and `x` has none, they share it."""
    if matrix.ndim == 2:
        return torch.mm(x, matrix, out=out)
    if x.is_sparse:
        return torch.stack([torch.mm(x, member) for member in matrix], out=out)
    return torch.bmm(x if x.ndim == 3 else x.expand(matrix.shape[0], -1, -1), matrix, out=out)


class Pretrainer:
    """Minimises a loss, by default the cross-entropy, in stages that share one schedule.

    Small fits are bound by overhead, so the weights lie in one vector, gradients skip autograd, and
    a leading axis on the weights and the row weights trains several members in the same steps.
    `features` is a fixed map of each batch.
    """

    def __init__(
        self,
        weights: list[np.ndarray],
        activation: str,
        settings: PretrainSettings,
        noise: Noise,
        step_scales: list[np.ndarray] | None = None,
        features: Callable[[Tensor], Tensor] = lambda x: x,
        loss: Loss | None = None,
    ) -> None:
        self._loss = loss or ClassLoss()
        self._settings, self._noise, self._features = settings, noise, features
        self._jitter, kept = _Pool(noise.normal), 1 - settings.dropout
        self._masks = _Pool(lambda n: noise.uniform(n).lt_(kept).div_(kept))
        self._activation = torch.relu_ if activation == "relu" else ACTIVATIONS[activation]
        self._slope = _SLOPES[activation]
        self._shapes = [matrix.shape for matrix in weights]
        self._flat = self._flatten(weights)
        self._step_scales = None if step_scales is None else self._flatten(step_scales)
        self._trained = self._flat if self._step_scales is None else self._flat / self._step_scales
        self._flat_gradient = torch.zeros_like(self._flat)
        self._layers = self._weights_and_biases(self._flat)
        self._transposed = [weights.mT for weights, _ in self._layers]
        # A product with few columns is several times slower than its transpose, with few rows.
        self._narrow_layer = len(weights) - 1 or None
        self._gradients = self._weights_and_biases(self._flat_gradient)
        self._first_trained = self._weights_and_biases(self._trained)[0][0]
        self._optimizer = Optimizer(
            settings.optimizer, [self._trained], settings.weight_decay, settings.beta2, settings.eps
        )
        self._epoch = 0

    def _flatten(self, matrices: list[np.ndarray]) -> Tensor:
        flat = np.concatenate([m.ravel() for m in map(np.broadcast_to, matrices, self._shapes)])
        return torch.tensor(flat, dtype=torch.float32, device=self._noise.device)

    def _matrices(self, flat: Tensor) -> list[Tensor]:
        parts = flat.split([math.prod(shape) for shape in self._shapes])
        return [part.view(shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def _weights_and_biases(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        return [(m[..., :-1, :], m[..., -1:, :]) for m in self._matrices(flat)]

    def weights(self) -> list[np.ndarray]:
        return [to_array(matrix) for matrix in self._matrices(self._flat)]

    def train(
        self,
        rows: Rows,
        labels: Tensor,
        row_weights: Tensor,
        until_epoch: int,
        on_epoch: Callable[[], object] = lambda: None,
    ) -> None:
        """Go on training, on the first `len(labels)` of the rows."""
        settings, n_outputs = self._settings, self._shapes[-1][-1]
        for epoch in range(self._epoch, until_epoch):
            order = self._noise.permutation(len(labels))
            batches = rows.batches(order, settings.batch_size)
            targets = self._loss.as_outputs(labels[order], n_outputs).tensor_split(len(batches))
            weights = row_weights[..., order, None].tensor_split(len(batches), -2)
            for i, batch in enumerate(batches):
                progress = (epoch + i / len(batches)) / settings.epochs
                gradient = self.gradient(
                    rows.take(batch.for_rows),
                    targets[i],
                    weights[i],
                    # What is hard at first must be learned before rows are given up.
                    settings.outlier_discount * min(1.0, progress / 0.7),
                )
                rate = settings.learning_rate * (cosine(progress) if settings.annealed else 1.0)
                self._optimizer.step([gradient], rate)
                if settings.sparsity:
                    first, step = self._first_trained, rate * settings.sparsity
                    first.sub_(first.clamp(-step, step))
                if self._step_scales is not None:
                    torch.mul(self._trained, self._step_scales, out=self._flat)
            on_epoch()
        self._epoch = until_epoch
        self._optimizer.check_finite()

    def gradient(
        self, x: Tensor, targets: Tensor, row_weights: Tensor, outlier_discount: float = 0.0
    ) -> Tensor:
        """Return the gradient of the rows' weighted mean loss."""
        settings = self._settings
        if settings.input_noise and x.is_sparse:  # zeros stay zeros, so the entries take more
            x = x.clone()
            x.values().addcmul_(
                x.values(), self._jitter.like(x.values()), value=3 * settings.input_noise
            )
        elif settings.input_noise:
            x = x.add(self._jitter.like(x), alpha=settings.input_noise)
        x, inputs, slopes = self._features(x), [], []
        for depth, (weights, bias) in enumerate(self._layers):
            if depth:
                x = self._activation(x)
                slopes.append(self._slope(x))
                if settings.dropout:
                    kept = self._masks.like(x)
                    x.mul_(kept)
                    slopes[-1].mul_(kept)
            inputs.append(x)
            if depth == self._narrow_layer:
                x = _product(self._transposed[depth], x.mT).mT.add_(bias)
            else:
                x = _product(x, weights).add_(bias)
        error = self._loss.slopes(x, targets, outlier_discount)
        error.mul_(row_weights).div_(targets.shape[0])
        for depth in reversed(range(len(inputs))):
            weight_gradient, bias_gradient = self._gradients[depth]
            if depth == self._narrow_layer:
                weight_gradient.copy_(_product(error.mT, inputs[depth]).mT)
            else:
                _product(inputs[depth].transpose(-1, -2), error, weight_gradient)
            torch.sum(error, -2, keepdim=True, out=bias_gradient)
            if depth:
                multiply = torch.mul if error.shape[-1] == 1 else _product
                error = multiply(error, self._transposed[depth]).mul_(slopes[depth - 1])
        return self._flat_gradient


class LogisticSolver:
    """Trains like a `Pretrainer` of one layer, for which an epoch is an iteration.

    It minimises the summed log loss plus `ridge`/2 times the squared weights, by L-BFGS. Small
    steps would stop far short of that minimum on correlated columns.
    """

    def __init__(self, weights: np.ndarray, ridge: float) -> None:
        self._weights, self._ridge, self._epoch = weights, ridge, 0

    def weights(self) -> list[np.ndarray]:
        return [self._weights.copy()]

    def train(
        self,
        rows: Rows,
        labels: Tensor,
        row_weights: Tensor,
        until_epoch: int,
        on_epoch: Callable[[], object] = lambda: None,
    ) -> None:
        if until_epoch <= self._epoch:
            return
        shape = self._weights.shape
        width = max(rows.width, self._weights.size // shape[-2])
        parts = [(rows.take(p), labels[p], row_weights[..., p]) for p in chunks(len(labels), width)]

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            stack = torch.tensor(flat.reshape(shape), dtype=torch.float32, device=rows.device)
            gradient = self._ridge * stack
            gradient[..., -1, :] = 0
            loss = (gradient * stack).sum(dtype=torch.float64) / 2
            for part in parts:
                loss += _add_gradient(gradient, stack, *part)
            return float(loss), to_array(gradient).ravel()

        result = optimize.minimize(
            objective,
            self._weights.ravel(),
            method="L-BFGS-B",
            jac=True,
            callback=lambda _: on_epoch(),
            options={"maxiter": until_epoch - self._epoch, "maxcor": 6, "ftol": 1e-6},
        )
        self._weights, self._epoch = result.x.reshape(shape), until_epoch


def whitening(rows: Matrix) -> np.ndarray | None:
    """Return the layer that makes the columns uncorrelated and of size 1, if the rows suffice.

    The penalty then no longer hides a rule that lies in the differences of similar columns.
    """
    n_rows, n_columns = rows.shape
    if sparse.issparse(rows) or n_columns > min(_MOST_WHITENED, n_rows / _ROWS_PER_WHITENED):
        return None
    sample = rows[:_WHITENING_ROWS].astype(np.float64)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(sample.T)))
    # Where the columns depend on each other exactly, only rounding is left to magnify.
    is_real = variances > _ROUNDING * variances.max()
    matrix = axes * np.where(is_real, variances, np.inf) ** -0.5
    return np.vstack([matrix, -sample.mean(0) @ matrix])


def _add_gradient(
    gradient: Tensor, stack: Tensor, x: Tensor, labels: Tensor, row_weights: Tensor
) -> Tensor:
    """Add that of these rows' log loss, and return the loss. The members share each product."""
    n_outputs, members = stack.shape[-1], stack.view(-1, *stack.shape[-2:]).transpose(0, 1)
    logits = affine(x, members.flatten(1)).view(len(x), -1, n_outputs)
    # A single logit is that of the second class, against 0.
    log_chances = functional.pad(logits, (int(n_outputs == 1), 0)).log_softmax(2)
    classes = torch.arange(log_chances.shape[2], device=x.device)
    weights = row_weights.reshape(-1, len(x), 1).transpose(0, 1)
    targets = labels[:, None, None] == classes
    errors = (weights * (log_chances.exp() - targets.float()))[..., -n_outputs:].flatten(1)
    own = affine_transposed(x, errors).view(members.shape)
    gradient += own.transpose(0, 1).reshape(gradient.shape)
    return -(weights * targets * log_chances).sum(dtype=torch.float64)
