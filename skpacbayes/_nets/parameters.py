"""What users pass to shape a fit: grids of prior variances, a prior of their own, and a recipe."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

_CHOICES = {
    "initialization": ("auto", "truncated_normal", "uniform"),
    "pretrain_optimizer": ("auto", "adam", "sgd"),
    "optimizer": ("adam", "rmsprop"),
    "schedule": ("cosine", "step"),
    "surrogate": ("zero_one", "logistic"),
    "objective": ("kl", "sqrt", "linear"),
    "parametrization": ("whitened", "raw"),
    "sampling": ("activations", "weights"),
    "inequality": ("auto", "maurer", "langford_seeger"),
}


@dataclass(frozen=True)
class GeometricGrid:
    """The prior variances λ = c·exp(-j/b) for j = 1, 2, ..., as in Dziugaite & Roy (2017).

    Choosing the j-th after seeing the bound rows leaves 6/(π²j²) of δ.

    Parameters
    ----------
    b : float, default=100
        Grid points per factor of e.
    c : float, default=0.1
        Upper limit of the grid, itself not a member.
    """

    b: float = 100
    c: float = 0.1

    def __post_init__(self) -> None:
        for name, value in (("b", self.b), ("c", self.c)):
            if not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise ValueError(f"GeometricGrid needs a finite, positive {name}, got {value!r}.")

    def _limits(self) -> tuple[float, float]:
        return 0.0, self.c * math.exp(-1 / self.b)

    def _neighbours(self, variance: float) -> list[tuple[float, float]]:
        """Return the members on either side of `variance`, each with its price in nats."""
        position = self.b * math.log(self.c / variance)
        indices = sorted({max(1, math.floor(position)), max(1, math.ceil(position))})
        return [(self.c * math.exp(-j / self.b), math.log(math.pi**2 * j**2 / 6)) for j in indices]


@dataclass(frozen=True)
class ListGrid:
    """Finitely many prior variances, which share δ equally."""

    values: tuple[float, ...]

    def _limits(self) -> tuple[float, float]:
        return min(self.values), max(self.values)

    def _neighbours(self, variance: float) -> list[tuple[float, float]]:
        below = max((v for v in self.values if v <= variance), default=min(self.values))
        above = min((v for v in self.values if v >= variance), default=max(self.values))
        return [(value, math.log(len(self.values))) for value in sorted({below, above})]


Grid = GeometricGrid | ListGrid


@dataclass(frozen=True, eq=False, repr=False)
class GaussianPrior:
    """Independent Gaussians over an MLP's weights, fixed without seeing the rows given to ``fit``.

    The shapes of ``means`` set the architecture, in place of ``hidden_layer_sizes``.

    Parameters
    ----------
    means : sequence of array-like
        One matrix a layer, of shape (fan_in + 1, fan_out), whose last row holds the biases. The
        last layer has one output for two classes, and otherwise one for each class.
    variances : float or sequence
        One number for all weights, or an entry for each layer: a number, one number for each unit,
        or one for each weight. The last rules out ``covariance="subspace"``.
    """

    means: Sequence[ArrayLike]
    variances: float | Sequence[ArrayLike]

    def __post_init__(self) -> None:
        self._arrays()

    def _arrays(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return checked copies of the means and the variances."""
        means = [np.array(mean, dtype=np.float64, order="C") for mean in self.means]
        given = self.variances
        per_layer = list(given) if np.iterable(given) else [given] * len(means)
        variances = [np.array(variance, dtype=np.float64, order="C") for variance in per_layer]
        if not means or any(mean.ndim != 2 or not np.isfinite(mean).all() for mean in means):
            raise ValueError("GaussianPrior's means must be one finite matrix for each layer.")
        for below, above in pairwise(means):
            if len(above) != below.shape[1] + 1:
                raise ValueError(
                    f"GaussianPrior's means of shapes {below.shape} and {above.shape} do not "
                    "chain: each is (fan_in + 1, fan_out), with the biases in the last row."
                )
        if len(variances) != len(means):
            raise ValueError(
                f"GaussianPrior has {len(means)} means but {len(variances)} variances."
            )
        for mean, variance in zip(means, variances, strict=True):
            if variance.shape not in ((), mean.shape[1:], mean.shape):
                raise ValueError(
                    f"GaussianPrior's variances of shape {variance.shape} do not fit {mean.shape}."
                )
            if not ((variance > 0) & np.isfinite(variance)).all():
                raise ValueError("GaussianPrior's variances must be finite and positive.")
        return means, variances

    def __repr__(self) -> str:
        return f"GaussianPrior(shapes={[np.shape(mean) for mean in self.means]})"


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Expert settings for `PACBayesMLPClassifier`. The defaults are the library's own way.

    Only ``leaky_prior`` can make a certificate untrue, and the certificate then says so.

    Parameters
    ----------
    initialization : {"auto", "truncated_normal", "uniform"}
        The initial weights, which are the mean of a random prior. "truncated_normal" has sd 0.04,
        is cut at two sd, and sets the first layer's biases to 0.1. "uniform" is on ±1/√fan_in.
    pretrain_optimizer : {"auto", "adam", "sgd"}
        How the deterministic network is trained. "auto" is AdamW with a cosine schedule and noise.
        "adam" and "sgd" (momentum 0.9) are plain, at a constant rate.
    pretrain_learning_rate : float, optional
    pretrain_batch_size : int, optional
    optimizer : {"adam", "rmsprop"}
        How the posterior is trained. RMSprop decays at 0.9.
    schedule : {"cosine", "step"}
        "step" divides the rate by 10 after the share ``drop_after`` of the steps.
    drop_after : float
    surrogate : {"zero_one", "logistic"}
        The loss that is trained: the error probability itself, or the cross-entropy in bits.
    objective : {"kl", "sqrt", "linear"}
        With c = (KL + ln(n/δ))/n, minimise kl⁻¹(loss, c), loss + √(c/2) or loss + c.
    parametrization : {"whitened", "raw"}
        Whether the optimiser steps in units of the prior's standard deviation or of the weights.
    sampling : {"activations", "weights"}
        Draw a network for each row, or one for each step (diagonal covariance only).
    initial_lambda : float, optional
        Where the search for the prior variance starts.
    initial_variance : float, optional
        Start each posterior variance at this multiple of its weight's absolute value, instead of
        at the prior's (diagonal covariance only).
    shared_lambda : bool
        One prior variance for all layers, instead of one each.
    variance_offset : float
        Added to the variances inside the logarithm of the trained KL. The certificate uses the
        true KL.
    inequality : {"auto", "maurer", "langford_seeger"}
    monte_carlo_share : float, optional
        The share of δ spent on estimating the posterior's training error.
    two_sided : bool
        Charge that estimate ln(2/δ′) instead of ln(1/δ′).
    n_networks : int, optional
        Estimate it from this many whole networks, instead of from one network per row and pass.
    leaky_prior : bool
        With ``prior="random"``, centre the prior on the network trained on all rows. This is
        **unsound**, and exists to reproduce Xin (2025).
    """

    initialization: str = "auto"
    pretrain_optimizer: str = "auto"
    pretrain_learning_rate: float | None = None
    pretrain_batch_size: int | None = None
    optimizer: str = "adam"
    schedule: str = "cosine"
    drop_after: float = 0.75
    surrogate: str = "zero_one"
    objective: str = "kl"
    parametrization: str = "whitened"
    sampling: str = "activations"
    initial_lambda: float | None = None
    initial_variance: float | None = None
    shared_lambda: bool = False
    variance_offset: float = 0.0
    inequality: str = "auto"
    monte_carlo_share: float | None = None
    two_sided: bool = False
    n_networks: int | None = None
    leaky_prior: bool = False

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            self._require(name, getattr(self, name) in choices, f"one of {choices}")
        for name in ("shared_lambda", "two_sided", "leaky_prior"):
            self._require(name, isinstance(getattr(self, name), bool), "True or False")
        for name in ("pretrain_batch_size", "n_networks"):
            value = getattr(self, name)
            valid = value is None or (isinstance(value, Integral) and int(value) > 0)
            self._require(name, valid, "None or a positive integer")
        for name, limit in (
            ("pretrain_learning_rate", math.inf),
            ("initial_lambda", math.inf),
            ("initial_variance", math.inf),
            ("monte_carlo_share", 1),
        ):
            value = getattr(self, name)
            valid = value is None or (isinstance(value, Real) and 0 < float(value) < limit)
            self._require(name, valid, f"None or in (0, {limit})")
        for name in ("drop_after", "variance_offset"):
            value = getattr(self, name)
            self._require(name, isinstance(value, Real) and 0 <= float(value) <= 1, "in [0, 1]")

    def _require(self, name: str, valid: bool, wanted: str) -> None:
        if not valid:
            raise ValueError(f"Recipe's {name} must be {wanted}, got {getattr(self, name)!r}.")
