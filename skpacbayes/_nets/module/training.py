"""Train any torch module, and a Gaussian over its parameters. Nothing here is trusted."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ... import bounds
from ..._data.rows import Matrix
from ..fitted.posterior import Layer, Posterior
from ..optimizing import (
    TRAINING_DELTA,
    Advance,
    DivergedError,
    Optimizer,
    cosine,
    kl_weight,
    mistakes,
)
from ..parameters import Grid
from ..tensors import Batch, Noise, Rows, to_array
from .running import assign, class_logits, flatten, trained_parameters

_LABEL_SMOOTHING = 0.05
_WEIGHT_DECAY = 0.05
_STEPS_PER_REWEIGHT = 20
# Relative to the rate of the means. One draw a batch tells little about a variance.
_SD_RATE, _LAMBDA_RATE = 0.3, 0.05
_FIX_LAMBDAS_AT = 0.7
OBJECTIVES = ("kl", "fquad", "fclassic", "flambda", "bbb")
_SMALLEST_PROBABILITY = 1e-5
_TRADE_OFF_RATE = 0.5
_SHARPNESS, _DISCOUNT = 6.0, 0.5


class Examples:
    """Labelled and weighted rows, on the device of the labels."""

    def __init__(
        self, matrix: Matrix, shape: tuple[int, ...], labels: Tensor, weights: Tensor
    ) -> None:
        self._matrix, self._shape, self.labels, self.weights = matrix, shape, labels, weights
        self.rows = Rows(matrix, labels.device)

    def take(self, part: slice) -> Examples:
        return Examples(self._matrix[part], self._shape, self.labels[part], self.weights[part])

    def inputs(self, batch: Batch) -> Tensor:
        """Return a batch's rows, in the shape that the module takes."""
        return self.rows.take(batch.for_rows).to_dense().view(-1, *self._shape)


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    rate: float

    def epoch(
        self, index: int, data: Examples, noise: Noise
    ) -> Iterator[tuple[Tensor, Tensor, Tensor, float]]:
        """Yield each batch's rows, labels and weights, and the share of training that is done."""
        batches = data.rows.batches(noise.permutation(data.rows.n_rows), self.batch_size)
        for i, batch in enumerate(batches):
            done = (index + i / len(batches)) / self.epochs
            yield data.inputs(batch), batch.of(data.labels), batch.of(data.weights), done


def _gradient(loss: Tensor, parameters: list[nn.Parameter]) -> Tensor:
    return flatten(torch.autograd.grad(loss, parameters, materialize_grads=True))


def train_module(
    module: nn.Module,
    data: Examples,
    schedule: Schedule,
    augment: Callable[[Tensor], Tensor] | None,
    noise: Noise,
    advance: Advance = lambda: None,
) -> None:
    """Minimise cross-entropy in place by AdamW, in whichever mode the module is."""
    parameters = trained_parameters(module)
    weights = flatten(parameters)
    optimizer = Optimizer("adam", [weights], _WEIGHT_DECAY, beta2=0.99)
    for epoch in range(schedule.epochs):
        for x, labels, row_weights, done in schedule.epoch(epoch, data, noise):
            logits = class_logits(module, x if augment is None else _augmented(augment, x))
            losses = nn.functional.cross_entropy(
                logits, labels, reduction="none", label_smoothing=_LABEL_SMOOTHING
            )
            gradient = _gradient((losses * row_weights).mean(), parameters)
            optimizer.step([gradient], schedule.rate * cosine(done))
            assign(parameters, weights)
        optimizer.check_finite()
        advance()


def _augmented(augment: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    changed: object = augment(x)
    if not (isinstance(changed, Tensor) and len(changed) == len(x)):
        raise ValueError("augment must return a tensor with one row for each that it is given.")
    return changed


@dataclass(frozen=True)
class ModulePrior:
    """Each trained layer is N(mean, λ·profile). The layers of a group take one λ from `grid`."""

    means: list[np.ndarray]
    profiles: list[float]
    groups: list[int]  # each layer's, counting up from 0
    grid: Grid

    def price(self, lambdas: list[float]) -> float:
        """Return ln(1/π) for the groups' λ. One that is not on the grid raises a KeyError."""
        return math.fsum(dict(self.grid._neighbours(value))[value] for value in lambdas)

    def posterior(self, lambdas: list[float], shift: np.ndarray, log_sd: np.ndarray) -> Posterior:
        """Build the posterior from a flat `shift` and `log_sd`, in units of the prior's sd."""
        layers, start = [], 0
        for mean, profile, group in zip(self.means, self.profiles, self.groups, strict=True):
            part, variance = slice(start, start := start + mean.size), lambdas[group] * profile
            moved = mean + math.sqrt(variance) * shift[part]
            spread = variance * np.exp(2 * log_sd[part])
            layers.append(Layer(mean, np.array(variance), moved, spread, None))
        return Posterior(tuple(layers), "identity")


class ModuleTrainer:
    """Trains w = w₀ + σ·(shift + exp(log_sd)·ε), with one draw a batch, where σ is the prior's sd.

    A draw is written into the module's own parameters, so any way of sharing them is handled.
    """

    def __init__(
        self, module: nn.Module, prior: ModulePrior, first_lambda: float, n: int, noise: Noise
    ) -> None:
        """Start at the prior, whose mean the module holds. `n` is the bound's sample size."""
        for part in module.modules():
            if isinstance(part, nn.RNNBase):  # cuDNN refuses its gradient in evaluation mode
                part.training, part.dropout = True, 0.0
        self._module, self._parameters = module, trained_parameters(module)
        self._grid, self._n, self._noise = prior.grid, n, noise
        self._mean, sizes = flatten(self._parameters), [mean.size for mean in prior.means]
        self._profile_sd = self._mean.new_tensor(np.repeat(np.sqrt(prior.profiles), sizes))
        self._sizes = np.bincount(prior.groups, sizes).astype(int).tolist()
        low, high = prior.grid._limits()
        self._limits = math.log(max(low, min(high, 1e-30))) / 2, math.log(high) / 2
        self._log_scales = self._mean.new_full((len(self._sizes),), math.log(first_lambda) / 2)
        self.shift, self.log_sd = torch.zeros_like(self._mean), torch.zeros_like(self._mean)
        self._optimizers = [
            Optimizer("adam", [tensor], beta2=0.99)
            for tensor in (self.shift, self.log_sd, self._log_scales)
        ]
        self._lambdas: list[float] | None = None
        self._rescale()
        if low == high:
            self.fix_lambdas()

    def _rescale(self) -> None:
        scales = self._log_scales.clamp_(*self._limits).exp()
        self._prior_sd = torch.cat(list(map(Tensor.expand, scales, self._sizes))) * self._profile_sd

    def fix_lambdas(self) -> list[float]:
        """Move each λ to the nearest member of the grid, for good."""

        def nearest(wanted: float) -> float:
            members = [value for value, _ in self._grid._neighbours(wanted)]
            return min(members, key=lambda value: abs(math.log(value / wanted)))

        if self._lambdas is None:
            self._lambdas = list(map(nearest, np.exp(2 * to_array(self._log_scales)).tolist()))
            self._log_scales.copy_(self._mean.new_tensor(np.log(self._lambdas) / 2))
            self._rescale()
        return self._lambdas

    def kl(self) -> float:
        twice = 2 * self.log_sd
        kl = float((self.shift.square() + twice.expm1() - twice).sum()) / 2
        if not math.isfinite(kl):
            raise DivergedError
        return max(0.0, kl)

    def draw(self) -> Tensor:
        """Put a draw into the module, and return its exp(log_sd)·ε."""
        spread = self._noise.normal(len(self.shift)).mul_(self.log_sd.exp())
        assign(self._parameters, torch.addcmul(self._mean, self._prior_sd, self.shift + spread))
        return spread

    def gradients(self, loss: Tensor, spread: Tensor, kl_weight: float) -> list[Tensor]:
        """Differentiate the draw's loss + kl_weight·KL by shift, log_sd and each ln √λ."""
        slope = _gradient(loss, self._parameters).mul_(self._prior_sd)
        of_scales = (self.shift + spread).mul_(slope).split(self._sizes)
        return [
            slope.add(self.shift, alpha=kl_weight),
            (2 * self.log_sd).expm1_().mul_(kl_weight).addcmul_(spread, slope),
            torch.stack([part.sum() for part in of_scales]),
        ]

    def _step(self, gradients: list[Tensor], rate: float) -> None:
        self._optimizers[0].step(gradients[:1], rate)
        self._optimizers[1].step(gradients[1:2], rate * _SD_RATE)
        if self._lambdas is None:
            self._optimizers[2].step(gradients[2:], rate * _LAMBDA_RATE)
            self._rescale()

    def train(
        self,
        data: Examples,
        schedule: Schedule,
        objective: Objective,
        warm_up: float,
        advance: Advance,
    ) -> dict[str, list[float]]:
        """Optimise the posterior, and return the figures of each epoch.

        The KL's weight rises over the first `warm_up` of the steps. Without that, the posterior
        falls onto an untrained prior before it learns.
        """
        history: dict[str, list[float]] = {}
        recent: list[Tensor] = []
        weight = 0.0
        for epoch in range(schedule.epochs):
            errors = self._mean.new_zeros(())
            for x, labels, row_weights, done in schedule.epoch(epoch, data, self._noise):
                if done >= _FIX_LAMBDAS_AT:
                    self.fix_lambdas()
                spread, logits = self.draw(), class_logits(self._module, x)
                loss = (objective.losses(logits, labels) * row_weights).mean()
                wrong = mistakes(logits.detach(), labels)
                errors += wrong.sum()
                recent.append(torch.stack([loss.detach(), (wrong * row_weights).mean()]))
                if not weight or len(recent) == _STEPS_PER_REWEIGHT:
                    mean_loss, error = torch.stack(recent).mean(0).tolist()
                    weight, recent = objective.weight(mean_loss, error, self.kl()), []
                warm = min(1.0, done / warm_up) if warm_up else 1.0
                gradients = self.gradients(loss, spread, warm * weight)
                self._step(gradients, schedule.rate * cosine(done))
            record = self._summary(float(errors) / data.rows.n_rows)
            for name, value in record.items():
                history.setdefault(name, []).append(value)
            advance(record)
        return history

    def _summary(self, error: float) -> dict[str, float]:
        kl = self.kl()
        return {
            "error": error,
            "kl": kl,
            "bound": bounds.maurer(min(1.0, error), kl, self._n, TRAINING_DELTA),
            "posterior_sd": float((self.log_sd.exp() * self._prior_sd).mean()),
        }


class Objective:
    """kl⁻¹ of a smooth 0-1 loss, or one of Pérez-Ortiz et al. (2021), with their bounded loss.

    Each is a function of the loss and of c = (penalty·KL + ln(2√n/δ)) / n. So descending on
    loss + weight·KL follows its gradient, if the weight is the ratio of its two slopes.
    """

    def __init__(self, name: str, penalty: float, n: int) -> None:
        self._name, self._penalty, self._n = name, penalty, n
        self._lambda = 1.0  # flambda's own parameter, in [1/√n, 1]

    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self._name != "kl":
            cap = -math.log(_SMALLEST_PROBABILITY)
            return (
                nn.functional.cross_entropy(logits, labels, reduction="none").clamp_max(cap) / cap
            )
        # The size of the logits changes no label, so the loss ignores it too.
        size = (logits.var(1).mean() + 1e-30).sqrt()
        surprise = nn.functional.cross_entropy(
            logits * (_SHARPNESS / size), labels, reduction="none"
        )
        return -torch.expm1(-_DISCOUNT * surprise)

    def weight(self, loss: float, error: float, kl: float) -> float:
        """Return the weight of the KL. Each call also takes a step on flambda's λ."""
        n, lam = self._n, self._lambda
        c = (self._penalty * kl + math.log(2 * math.sqrt(n) / TRAINING_DELTA)) / n
        if self._name == "fquad":  # (√(loss + c/2) + √(c/2))²
            ratio = (1 + math.sqrt(1 + 2 * loss / c)) / 2
        elif self._name == "flambda":  # (loss + c/λ) / (1 - λ/2)
            slope = lam / (2 - lam) - c / (lam * loss + c)  # of its logarithm, by ln λ
            self._lambda = min(1.0, max(n**-0.5, lam * math.exp(-_TRADE_OFF_RATE * slope)))
            ratio = 1 / self._lambda
        else:
            ratio = kl_weight({"fclassic": "sqrt", "bbb": "linear"}.get(self._name, "kl"), error, c)
        return self._penalty * ratio / n
