"""Optimise a posterior against its own bound. Any outcome is certified on its merits."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ... import bounds
from ..._data.rows import chunks
from .. import optimizing
from ..fitted.posterior import Layer, Posterior
from ..optimizing import DivergedError, Optimizer, cosine
from ..parameters import Grid, Recipe
from ..tensors import ACTIVATIONS, Batch, Noise, Rows, forward
from .losses import Loss
from .variational import VariationalLayer, basis_size, main_directions, pooled, principal_basis

_CACHE_CELLS = 1 << 27  # the first layer's fixed work is kept for all rows up to this size
BASIS_ROWS = 10_000
_STEPS_PER_REWEIGHT = 20


@dataclass(frozen=True)
class PriorPlan:
    """Each layer's prior is N(mean, λ·profile). The λ are fixed, or start a search of `grid`."""

    means: list[np.ndarray]
    profiles: list[np.ndarray]
    lambdas: list[float]
    grid: Grid | None = None


@dataclass(frozen=True)
class TrainSettings:
    recipe: Recipe
    activation: str
    epochs: int
    batch_size: int
    learning_rate: float
    subspace_size: int | None
    kl_multiple: float = 1
    warm_up: float = 0.0
    refresh_bases: bool = False
    pools_rows: bool = False  # before it finds their principal directions


class TrainResult(NamedTuple):
    posterior: Posterior
    history: dict[str, list[float]]


class PosteriorTrainer:
    def __init__(
        self,
        prior: PriorPlan,
        start: list[np.ndarray],
        rows: Rows,
        labels: Tensor,
        row_weights: Tensor,
        settings: TrainSettings,
        noise: Noise,
        loss: Loss,
    ) -> None:
        self._loss = loss
        self._rows, self._labels, self._row_weights = rows, labels, row_weights
        self._settings, self._recipe, self._noise = settings, settings.recipe, noise
        self._activation = ACTIVATIONS[settings.activation]
        self._grid, self._lambdas = prior.grid, list(prior.lambdas)
        depths = list(range(len(start)))
        # Layers in one group choose one prior variance together.
        shared = self._recipe.shared_lambda and prior.grid is not None
        self._groups = [depths] if shared else [[depth] for depth in depths]
        self._log_scales = [self._log_sd(prior.lambdas[group[0]]) for group in self._groups]
        self._layers: list[VariationalLayer] = []
        self._sample = rows.take(noise.permutation(rows.n_rows)[:BASIS_ROWS])
        for depth in depths:
            self._add_layer(prior, depth, start[depth], self._log_scales[0 if shared else depth])
        self._refresh_deep_bases()
        self._cache = self._prepare_all_rows()
        self._parameters = [p for layer in self._layers for p in (layer.shift, layer.log_sd)]
        self._optimizer = Optimizer(self._recipe.optimizer, self._parameters, beta2=0.99)
        self._lambda_optimizer = Optimizer(self._recipe.optimizer, self._log_scales, beta2=0.99)
        for log_scale in self._log_scales:
            log_scale.requires_grad_(prior.grid is not None)
        self._recent_losses: deque[Tensor] = deque(maxlen=_STEPS_PER_REWEIGHT)
        self._n_steps, self._kl_weight = 0, 0.0

    def _log_sd(self, variance: float) -> Tensor:
        return torch.tensor(np.log(variance) / 2, dtype=torch.float32, device=self._rows.device)

    def _add_layer(
        self, prior: PriorPlan, depth: int, start: np.ndarray, log_scale: Tensor
    ) -> None:
        prior_mean = prior.means[depth]
        size, basis = self._settings.subspace_size, None
        is_first = depth == 0
        if size is not None and is_first:
            # What pretraining found useful need not be where the inputs vary most.
            shift = log_scale.new_tensor(start - prior_mean)
            useful = main_directions(shift, size // 4) if shift.any() else None
            basis = self._basis(self._sample, size, useful)
        elif size is not None:
            basis = torch.eye(len(start), basis_size(len(start), size), device=self._rows.device)
        layer = VariationalLayer(
            prior_mean,
            prior.profiles[depth],
            log_scale,
            start,
            whitened=self._recipe.parametrization == "whitened",
            basis=basis,
            confined=is_first,
            initial_variance=self._recipe.initial_variance,
        )
        self._layers.append(layer)

    def _basis(self, x: Tensor, size: int, also: Tensor | None = None) -> Tensor:
        x = pooled(x) if self._settings.pools_rows else x
        return principal_basis(x, size, self._noise, also)

    @torch.no_grad()
    def _refresh_deep_bases(self) -> None:
        """Follow the hidden activations, whose principal directions move as training goes."""
        size = self._settings.subspace_size
        if size is None:
            return
        x = self._sample
        for below, layer in zip(self._layers, self._layers[1:], strict=False):
            mean, sd = below.moments(below.prepare(x))
            x = self._activation(torch.addcmul(mean, sd, self._noise.normal(*sd.shape)))
            if not torch.isfinite(x).all():
                raise DivergedError
            layer.set_basis(self._basis(x, size))

    def _prepare_all_rows(self) -> list[Tensor] | None:
        first = self._layers[0]
        if first.basis is None:
            return None
        width = first.prior_mean.shape[1] + first.basis.shape[1]
        if self._rows.n_rows * width > _CACHE_CELLS:
            return None
        one_row = first.prepare(self._rows.take(slice(0, 1)))
        cache = [part.new_empty(self._rows.n_rows, part.shape[1]) for part in one_row]
        for rows in chunks(self._rows.n_rows, max(width, self._rows.width)):
            for whole, part in zip(cache, first.prepare(self._rows.take(rows)), strict=True):
                whole[rows] = part
        return cache

    def _losses(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return each row's trained loss, and its chance of an error."""
        labels = batch.of(self._labels)
        first, *hidden = self._layers
        if self._recipe.sampling == "weights":
            drawn = [layer.draw(self._noise.normal(*layer.shift.shape)) for layer in self._layers]
            *_, (_, x) = forward(self._rows.take(batch.for_rows), drawn, self._settings.activation)
            return self._loss.of_sample(x, labels)
        if self._cache is None:
            mean, sd = first.moments(first.prepare(self._rows.take(batch.for_rows)))
        else:
            mean, sd = first.moments(tuple(map(batch.of, self._cache)))
        for layer in hidden:
            x = self._activation(torch.addcmul(mean, sd, self._noise.normal(*sd.shape)))
            mean, sd = layer.moments(layer.prepare(x))
        if self._recipe.surrogate == "zero_one":
            loss = self._loss.error_chances(mean, sd, labels, self._noise)
            return loss, loss.detach()
        x = torch.addcmul(mean, sd, self._noise.normal(*sd.shape))
        return self._loss.of_sample(x, labels)

    def _emphasised(self, losses: Tensor, batch: Batch, strength: float) -> Tensor:
        n_outputs = self._layers[-1].prior_mean.shape[1]
        weights = self._loss.emphasis(losses.detach(), batch.of(self._labels), n_outputs, strength)
        return torch.dot(losses, weights * batch.of(self._row_weights)) / len(losses)

    @torch.no_grad()
    def _kl(self, variance_offset: float = 0.0) -> float:
        return max(0.0, sum(_finite(layer.kl(variance_offset)) for layer in self._layers))

    def _fix_lambdas(self, grid: Grid) -> None:
        """Move each prior variance to the cheaper of its neighbours on the grid, for good."""
        for group, log_sd in zip(self._groups, self._log_scales, strict=True):
            layers = [self._layers[depth] for depth in group]
            _, variance = min(
                (price + sum(layer.kl_against(variance) for layer in layers), variance)
                for variance, price in grid._neighbours(math.exp(2 * float(log_sd.detach())))
            )
            for depth, layer in zip(group, layers, strict=True):
                self._lambdas[depth] = variance
                layer.move_prior(self._log_sd(variance))
        self._grid = None

    def _rate(self, progress: float) -> float:
        if self._recipe.schedule == "cosine":
            return self._settings.learning_rate * cosine(progress)
        return self._settings.learning_rate * (1 if progress < self._recipe.drop_after else 0.1)

    def _gradients(self, loss: Tensor, kl_weight: float) -> tuple[list[Tensor], list[Tensor]]:
        """Differentiate loss + kl_weight·KL by the layers' parameters, and by each free λ."""
        searched = self._log_scales if self._grid else []
        found = torch.autograd.grad(loss, self._parameters + searched, materialize_grads=True)
        gradients = [gradient.contiguous() for gradient in found]
        own, of_scales = gradients[: len(self._parameters)], gradients[len(self._parameters) :]
        for index, group in enumerate(self._groups):
            for depth in group:
                self._layers[depth].add_kl_gradient(
                    kl_weight,
                    self._recipe.variance_offset,
                    own[2 * depth],
                    own[2 * depth + 1],
                    of_scales[index] if of_scales else None,
                )
        return own, of_scales

    def _step(self, batch: Batch, progress: float) -> Tensor:
        """Take one step, and return the sum of the batch's errors."""
        settings, recipe, n = self._settings, self._recipe, self._rows.n_rows
        # Whitened, λ scales all weights at once, so it moves slowly and is rounded early enough for
        # them to adapt. The papers treat it like any weight, and round it when all is done.
        lambda_rate, fix_lambdas_at = (
            (0.05, 0.7) if recipe.parametrization == "whitened" else (1, 1)
        )
        if self._grid and progress >= fix_lambdas_at:
            self._fix_lambdas(self._grid)
        losses, mistakes = self._losses(batch)
        loss = torch.dot(losses, batch.of(self._row_weights)) / len(losses)
        self._recent_losses.append(loss.detach())
        if settings.warm_up and recipe.surrogate == "zero_one" and progress < 0.5:
            loss = self._emphasised(losses, batch, 0.9 * (1 - 4 * progress**2))
        if self._n_steps % _STEPS_PER_REWEIGHT == 0:
            kl = self._kl(recipe.variance_offset) * settings.kl_multiple
            budget = (kl + math.log(n / optimizing.TRAINING_DELTA)) / n
            recent = _finite(torch.stack(list(self._recent_losses)).mean())
            self._kl_weight = optimizing.kl_weight(recipe.objective, recent, budget)
            self._loss.aim(budget)
        self._n_steps += 1
        # Without a warm-up, Q falls onto P before it has learned anything.
        warm = min(1.0, progress / settings.warm_up) if settings.warm_up else 1.0
        own, of_scales = self._gradients(loss, warm * self._kl_weight * settings.kl_multiple / n)
        self._optimizer.step(own, self._rate(progress))
        if self._grid:
            self._lambda_optimizer.step(of_scales, self._rate(progress) * lambda_rate)
            low, high = self._grid._limits()
            for log_scale in self._log_scales:
                log_scale.detach().clamp_(
                    math.log(max(low, min(high, 1e-30))) / 2, math.log(high) / 2
                )
        return mistakes.sum()

    def train(self, on_epoch: Callable[[dict[str, float]], object]) -> TrainResult:
        settings, n = self._settings, self._rows.n_rows
        history: dict[str, list[float]] = {}
        for epoch in range(settings.epochs):
            batches = self._rows.batches(self._noise.permutation(n), settings.batch_size)
            errors = self._row_weights.new_zeros(())
            for i, batch in enumerate(batches):
                errors += self._step(batch, (epoch + i / len(batches)) / settings.epochs)
            self._optimizer.check_finite()
            record = self._summary(_finite(errors) / n)
            for name, value in record.items():
                history.setdefault(name, []).append(value)
            on_epoch(record)
            tenth, next_tenth = (10 * e // settings.epochs for e in (epoch, epoch + 1))
            if tenth < next_tenth <= 7 and settings.refresh_bases:
                self._refresh_deep_bases()
        if self._grid:
            self._fix_lambdas(self._grid)
        with np.errstate(all="ignore"):
            layers = tuple(map(VariationalLayer.freeze, self._layers, self._lambdas))
            posterior = Posterior(layers, settings.activation)
            if not math.isfinite(posterior.kl()):
                raise DivergedError
        return TrainResult(posterior, history)

    @torch.no_grad()
    def _summary(self, error: float) -> dict[str, float]:
        error, kl = min(1.0, max(0.0, error)), self._kl()
        total_sd = 0.0
        for layer in self._layers:
            sd = layer.in_weight_units()[1].exp()
            untrained = layer.prior_mean.numel() - sd.numel()
            total_sd += float(sd.sum() + untrained * layer.log_prior_sd.exp().mean())
        return {
            "error": error,
            "kl": kl,
            "bound": bounds.maurer(error, kl, self._rows.n_rows, optimizing.TRAINING_DELTA),
            "posterior_sd": total_sd / sum(layer.prior_mean.numel() for layer in self._layers),
            **self._loss.summary(),
        }


def _finite(value: Tensor) -> float:
    number = float(value.detach())
    if not math.isfinite(number):
        raise DivergedError
    return number


def narrow(matrices: list[np.ndarray], widths: list[int]) -> list[np.ndarray]:
    """Return the weights among the first `widths` units of each layer.

    Training these alone saves time where the prior makes later units too quiet to matter. Those
    stay in the network at their prior, so the certificate counts whatever they do.
    """
    fan_ins = [len(matrices[0]) - 1, *widths[:-1]]
    return [
        matrix[_inputs(fan_in), :width]
        for matrix, fan_in, width in zip(matrices, fan_ins, widths, strict=True)
    ]


def narrow_prior(prior: PriorPlan, widths: list[int]) -> PriorPlan:
    """Return the prior of those weights. A profile must be the same for all of a unit's weights."""
    profiles = [p[:width] if p.ndim else p for p, width in zip(prior.profiles, widths, strict=True)]
    return replace(prior, means=narrow(prior.means, widths), profiles=profiles)


def widen(posterior: Posterior, prior: PriorPlan) -> Posterior:
    """Return the posterior that equals the whole `prior` on the missing weights, at no more KL."""
    layers = map(_widen_layer, posterior.layers, prior.means, prior.profiles)
    return replace(posterior, layers=tuple(layers))


def _inputs(fan_in: int) -> np.ndarray:
    return np.r_[:fan_in, -1]  # the biases come last


def _widen_layer(layer: Layer, prior_mean: np.ndarray, profile: np.ndarray) -> Layer:
    inputs, units = _inputs(len(layer.mean) - 1), slice(layer.mean.shape[1])
    prior_variance = np.asarray(layer.prior_variance.flat[0] / profile.flat[0] * profile)
    mean = prior_mean.copy()
    mean[inputs, units] = layer.mean
    if layer.basis is None:
        variance, basis = np.full(mean.shape, prior_variance), None
        variance[inputs, units] = layer.variance
    else:
        variance = np.full((len(layer.variance), mean.shape[1]), prior_variance)
        variance[:, units] = layer.variance
        basis = np.zeros((len(mean), len(variance)))
        basis[inputs] = layer.basis
    return Layer(prior_mean, prior_variance, mean, variance, basis)
