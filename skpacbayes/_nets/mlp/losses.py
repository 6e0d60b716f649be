"""What both trainers minimise, for classes and for numbers. Nothing here enters a certificate."""

from __future__ import annotations

from typing import Protocol

import torch
from scipy import optimize
from torch import Tensor

from ... import bounds
from .. import optimizing
from ..tensors import Noise

# A regressor's training aims at the distance beyond which this share of its errors lies.
SHARE_BEYOND = 0.1
_LEAST_SHARE_BEYOND = 0.02  # fewer rows of a batch would give no usable gradient


class Loss(Protocol):
    def as_outputs(self, labels: Tensor, n_outputs: int) -> Tensor:
        """Return the (rows, outputs) targets that `slopes` takes."""

    def slopes(self, outputs: Tensor, targets: Tensor, outlier_discount: float) -> Tensor:
        """Differentiate a deterministic network's loss by its outputs, which may be overwritten."""

    def error_chances(self, mean: Tensor, sd: Tensor, labels: Tensor, noise: Noise) -> Tensor:
        """Return each row's chance of an error, for independent Gaussian outputs."""

    def of_sample(self, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return a smooth loss for each row that is at least its 0-1 loss, and that 0-1 loss."""

    def emphasis(self, chances: Tensor, labels: Tensor, n_outputs: int, strength: float) -> Tensor:
        """Return the rows' weights during the posterior's warm-up."""

    def aim(self, budget: float) -> None:
        """Take note of the posterior's current (KL + ln(n/δ)) / n."""

    def summary(self) -> dict[str, float]:
        """Return what this loss adds to an epoch's record."""


class ClassLoss(Loss):
    """Cross-entropy for a deterministic network, and the chance of an error for a posterior."""

    def as_outputs(self, labels: Tensor, n_outputs: int) -> Tensor:
        classes = torch.arange(max(2, n_outputs), device=labels.device)[-n_outputs:]
        return (labels[:, None] == classes).float()

    def slopes(self, outputs: Tensor, targets: Tensor, outlier_discount: float) -> Tensor:
        """Differentiate (1 - p^q) / q, where p is the true class's chance and q the discount.

        At q = 0 that is the cross-entropy, and a higher q is nearer the 0-1 loss (Zhang & Sabuncu
        2018).
        """
        # torch's softmax is slow along a short last axis.
        error = outputs.sigmoid_() if outputs.shape[-1] == 1 else outputs.mT.softmax(-2).mT
        error.sub_(targets)
        if outlier_discount:  # the largest entry of the error is 1 - p
            error.mul_(error.abs().amax(-1, keepdim=True).neg_().add_(1).pow_(outlier_discount))
        return error

    def error_chances(self, mean: Tensor, sd: Tensor, labels: Tensor, noise: Noise) -> Tensor:
        return optimizing.error_probability(mean, sd, labels, noise.normal(len(sd), 1))

    def of_sample(self, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        mistakes = optimizing.mistakes(outputs.detach(), labels)
        return optimizing.cross_entropy_bits(outputs, labels), mistakes

    def emphasis(self, chances: Tensor, labels: Tensor, n_outputs: int, strength: float) -> Tensor:
        return optimizing.emphasis(chances, labels, max(2, n_outputs), strength)

    def aim(self, budget: float) -> None:
        """A wrong class is an error whatever the KL."""

    def summary(self) -> dict[str, float]:
        return {}


class NumberLoss(Loss):
    """Huber's loss for a deterministic network, and the chance of a miss for a posterior.

    A prediction misses if it is off by more than a distance. That distance follows the training:
    it is the one at which the bound on the share of misses would be `SHARE_BEYOND`. `unit` is one
    unit of the outputs, in y's units.
    """

    def __init__(self, unit: float = 1.0) -> None:
        self._unit, self._share_beyond = unit, SHARE_BEYOND
        self._distance: Tensor | None = None

    def as_outputs(self, labels: Tensor, n_outputs: int) -> Tensor:
        return labels[:, None]

    def slopes(self, outputs: Tensor, targets: Tensor, outlier_discount: float) -> Tensor:
        """Differentiate a loss that is quadratic up to a multiple of the batch's mean error.

        The multiple falls from 3, which is nearly the squared error, as the discount nears 1.
        """
        error = outputs.sub_(targets)
        knee = error.abs().mean(-2, keepdim=True).mul_(3 * (1 - outlier_discount)).add_(1e-12)
        return error.div_(knee).clamp_(-1, 1)

    def error_chances(self, mean: Tensor, sd: Tensor, labels: Tensor, noise: Noise) -> Tensor:
        error, sd = mean[:, 0] - labels, sd[:, 0]
        distance = self._follow(error + sd * noise.normal(len(sd)))
        ndtr = torch.special.ndtr
        return ndtr((error - distance) / sd) + ndtr((-error - distance) / sd)

    def of_sample(self, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        error = outputs[:, 0] - labels
        squares = (error / self._follow(error)).square()
        return (1 + squares).log2(), (squares > 1).to(squares.dtype)

    def _follow(self, errors: Tensor) -> Tensor:
        """Move the distance towards this batch's, and return it."""
        found = errors.detach().abs().quantile(1 - self._share_beyond).clamp_min(1e-12)
        self._distance = found if self._distance is None else self._distance.lerp(found, 0.1)
        return self._distance

    def emphasis(self, chances: Tensor, labels: Tensor, n_outputs: int, strength: float) -> Tensor:
        return torch.ones_like(chances)

    def aim(self, budget: float) -> None:
        def excess(share: float) -> float:
            return bounds.kl_inverse(share, budget) - SHARE_BEYOND

        self._share_beyond = _LEAST_SHARE_BEYOND
        if excess(_LEAST_SHARE_BEYOND) < 0:
            self._share_beyond = optimize.brentq(
                excess, _LEAST_SHARE_BEYOND, SHARE_BEYOND, xtol=1e-3
            )

    def summary(self) -> dict[str, float]:
        return {} if self._distance is None else {"distance": self._unit * float(self._distance)}
