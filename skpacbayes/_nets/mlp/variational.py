"""A posterior in the form that an optimiser can move. Nothing here enters a certificate."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..fitted.posterior import Layer
from ..tensors import Noise, affine, affine_transposed, split_by_basis, to_array

_POOLED_ROWS = 10


class _DiagonalMoments(torch.autograd.Function):
    """The moments of [x, 1] @ W for independent Gaussian weights.

    Autograd finds the same gradients, but copies tensors of the weights' size several times.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, mean: Tensor, log_sd: Tensor) -> tuple[Tensor, Tensor]:
        squares, variance = x * x, (log_sd + log_sd).exp_()
        sd = affine(squares, variance).sqrt_()
        ctx.save_for_backward(x, squares, mean, variance, sd)
        return affine(x, mean), sd

    @staticmethod
    def backward(ctx: Any, by_mean: Tensor, by_sd: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        x, squares, mean, variance, sd = ctx.saved_tensors
        by_sd, by_x = by_sd / sd, None
        if ctx.needs_input_grad[0]:
            by_x = (by_mean @ mean[:-1].T).addcmul_(x, by_sd @ variance[:-1].T)
        return by_x, affine_transposed(x, by_mean), affine_transposed(squares, by_sd).mul_(variance)


class VariationalLayer:
    """Trains W = W₀ + unit·(shift + exp(log_sd)·ε).

    The prior's variance is λ·profile, of which only λ = exp(2·log_scale) can be trained. Whitened,
    the unit is the prior's standard deviation, so one learning rate suits every layer; raw, it is
    1. With a basis, ε is scaled along its directions only. A `confined` layer also keeps its shift
    within them, which leaves few parameters to train.
    """

    def __init__(
        self,
        prior_mean: np.ndarray,
        profile: np.ndarray,
        log_scale: Tensor,
        start: np.ndarray,
        *,
        whitened: bool,
        basis: Tensor | None = None,
        confined: bool = False,
        initial_variance: float | None = None,
    ) -> None:
        self._exact_prior_mean = prior_mean
        self._profile = profile
        self._log_profile = log_scale.new_tensor(np.log(profile) / 2)
        self.log_scale = log_scale
        log_prior_sd = self.log_prior_sd
        self.whitened = whitened
        self.confined = confined
        self.prior_mean = log_prior_sd.new_tensor(prior_mean)
        self.set_basis(basis)
        shift = log_prior_sd.new_tensor(start - prior_mean)
        if self.basis is not None and confined:
            shift = self.basis.T @ shift
        n_directions = len(prior_mean) if basis is None else basis.shape[1]
        log_sd = shift.new_zeros(n_directions, shift.shape[1]) + log_prior_sd.detach()
        if initial_variance is not None:
            log_sd = shift.new_tensor(np.log(initial_variance * np.abs(start) + 1e-20) / 2)
        if whitened:
            shift, log_sd = shift / log_prior_sd.detach().exp(), log_sd - log_prior_sd.detach()
        self.shift, self.log_sd = (part.contiguous().requires_grad_() for part in (shift, log_sd))

    @property
    def log_prior_sd(self) -> Tensor:
        return self.log_scale + self._log_profile

    def set_basis(self, basis: Tensor | None) -> None:
        self._exact_basis = basis
        self.basis = None if basis is None else basis.to(self.prior_mean.dtype)

    def in_weight_units(self) -> tuple[Tensor, Tensor]:
        """Return the mean's shift from the prior's, and the log standard deviation."""
        if self.whitened:
            return self.shift * self.log_prior_sd.exp(), self.log_sd + self.log_prior_sd
        return self.shift, self.log_sd

    def prepare(self, x: Tensor) -> tuple[Tensor, ...]:
        """Do the part of `moments` that no trained parameter of this layer enters."""
        if self.basis is None:
            return (x,)
        inside, outside = split_by_basis(x, self.basis)
        return (affine(x, self.prior_mean) if self.confined else x), inside, outside

    def moments(self, prepared: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        """Return the mean and the standard deviation of each pre-activation."""
        shift, log_sd = self.in_weight_units()
        if self.basis is None:
            return _DiagonalMoments.apply(*prepared, self.prior_mean + shift, log_sd)  # type: ignore[no-untyped-call]
        variance = (2 * log_sd).exp()
        first, inside, outside = prepared
        if self.confined:
            mean = torch.addmm(first, inside, shift)
        else:
            mean = affine(first, self.prior_mean + shift)
        elsewhere = (2 * self.log_prior_sd).exp().expand(1, variance.shape[1])
        squares = torch.cat([inside.square(), outside], 1)
        return mean, (squares @ torch.cat([variance, elsewhere])).sqrt()

    def draw(self, noise: Tensor) -> Tensor:
        """Return whole weights. Only for a diagonal covariance."""
        shift, log_sd = self.in_weight_units()
        return torch.addcmul(self.prior_mean + shift, log_sd.exp(), noise)

    def _in_prior_units(self) -> tuple[Tensor, Tensor]:
        if self.whitened:
            return self.shift, self.log_sd
        return self.shift * (-self.log_prior_sd).exp(), self.log_sd - self.log_prior_sd

    def kl(self, variance_offset: float = 0.0) -> Tensor:
        shift, log_sd = self._in_prior_units()
        ratio = (2 * log_sd).exp()
        if variance_offset:
            log_sd = (ratio + variance_offset * (-2 * self.log_prior_sd).exp()).log() / 2
        return (shift.square().sum() + (ratio - 1).sum()) / 2 - log_sd.sum()

    @torch.no_grad()
    def add_kl_gradient(
        self,
        weight: float,
        variance_offset: float,
        to_shift: Tensor,
        to_log_sd: Tensor,
        to_log_scale: Tensor | None,
    ) -> None:
        """Add `weight` times the gradient of `kl`, in a third of the passes that autograd takes."""
        log_precision = -2 * self.log_prior_sd
        precision = log_precision.exp()
        log_unit = log_precision.new_zeros(()) if self.whitened else log_precision
        ratio = torch.add(log_unit, self.log_sd, alpha=2).exp_()
        pull = (
            ratio / (ratio + variance_offset * precision) if variance_offset else ratio.new_ones(())
        )
        if to_log_scale is not None and self.whitened:
            to_log_scale.add_((1 - pull).sum(), alpha=weight)
        elif to_log_scale is not None:
            spread = ratio.sum() + torch.dot(
                (self.shift * precision).flatten(), self.shift.flatten()
            )
            to_log_scale.add_(ratio.numel() - spread, alpha=weight)
        to_shift.addcmul_(
            self.shift, ratio.new_ones(()) if self.whitened else precision, value=weight
        )
        to_log_sd.add_(ratio.sub_(pull), alpha=weight)

    def kl_against(self, other_lambda: float) -> float:
        """Return the KL that this posterior would have under another λ."""
        shift, log_sd = (tensor.detach().double() for tensor in self.in_weight_units())
        log_variance = 2 * self._log_profile.double() + math.log(other_lambda)
        log_ratio = 2 * log_sd - log_variance
        spread = (log_ratio.exp() - 1 - log_ratio).sum()
        return float((shift.square() / log_variance.exp()).sum() + spread) / 2

    @torch.no_grad()
    def move_prior(self, log_scale: Tensor) -> None:
        """Fix λ at a new value, leaving the trained part of Q where it is."""
        if self.whitened:
            change = self.log_scale - log_scale
            self.shift.mul_(change.exp())
            self.log_sd.add_(change)
        self.log_scale = log_scale

    def freeze(self, exact_lambda: float) -> Layer:
        """Return plain arrays. The prior is the exact one, not its float32 copy."""
        prior_variance = np.asarray(exact_lambda * self._profile)
        shift, log_sd = map(to_array, self.in_weight_units())
        basis = None
        if self._exact_basis is not None:
            basis = to_array(self._exact_basis)
            if self.confined:
                shift = to_array(self._exact_basis @ self._exact_basis.new_tensor(shift))
        mean = self._exact_prior_mean + shift
        return Layer(self._exact_prior_mean, prior_variance, mean, np.exp(2 * log_sd), basis)


def basis_size(n_inputs: int, wanted: int) -> int:
    """Keep all directions where there is little to gain by leaving some out."""
    return n_inputs if n_inputs <= 2 * wanted else wanted


def principal_basis(x: Tensor, size: int, noise: Noise, also: Tensor | None = None) -> Tensor:
    """Return the top principal directions of [x, 1], widened to span the columns of `also`.

    The prior is isotropic, so these directions may depend on any data at no cost.
    The result is orthonormal in float64, and the rows' coordinates in it are uncorrelated.
    """
    n_inputs = x.shape[1] + 1
    if basis_size(n_inputs, size) == n_inputs:
        basis = torch.eye(n_inputs, dtype=torch.float64, device=x.device)
    else:
        sketch = noise.normal(n_inputs, size + 8)
        for _ in range(4):
            image = affine(x, sketch)
            sketch = torch.linalg.qr(affine_transposed(x, image / _largest(image))).Q
        basis = _decorrelate(x, torch.linalg.qr(sketch.double()).Q)[:, :size]
        if also is not None:
            basis = torch.linalg.qr(torch.cat([basis, also.double()], 1)).Q
    return _decorrelate(x, basis)


def pooled(x: Tensor) -> Tensor:
    """Return means of groups of shuffled rows, in which none is longer than a typical one.

    They vary in about the same directions. Taken from the rows themselves, a principal direction
    could be one unusual row, for all to read.
    """
    ones = torch.ones(x.shape[1] + 1, 1, dtype=x.dtype, device=x.device)
    lengths = affine(x * x, ones).sqrt()[:, 0]
    rows, n_groups = torch.arange(len(x), device=x.device), max(1, len(x) // _POOLED_ROWS)
    weights = (lengths.median() / lengths).clamp_max(1) * n_groups / len(x)
    if not x.is_sparse:
        return x.new_zeros(n_groups, x.shape[1]).index_add_(
            0, rows % n_groups, weights[:, None] * x
        )
    (rows, columns), shape = x.indices(), (n_groups, x.shape[1])
    positions, values = torch.stack([rows % n_groups, columns]), weights[rows] * x.values()
    return torch.sparse_coo_tensor(positions, values, shape, check_invariants=False).coalesce()


def _largest(matrix: Tensor) -> Tensor:
    return matrix.abs().max().clamp_min(1e-30)


def _decorrelate(x: Tensor, basis: Tensor) -> Tensor:
    coordinates = affine(x, basis.to(x.dtype)).double()
    return basis @ torch.linalg.eigh(coordinates.T @ coordinates).eigenvectors.flip(1)


def main_directions(matrix: Tensor, size: int) -> Tensor:
    """Return the top left singular vectors."""
    return torch.linalg.svd(matrix, full_matrices=False).U[:, :size]
