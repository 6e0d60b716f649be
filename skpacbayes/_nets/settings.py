"""The estimator's parameters, checked and typed, and the random streams of one fit."""

from __future__ import annotations

import math
from collections.abc import Sized
from contextlib import AbstractContextManager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from .optimizing import Advance, progress
from .parameters import GeometricGrid, Grid, ListGrid, Recipe
from .tensors import Noise, resolve_device

# The sd that a trained prior's noise adds to the logits: room to learn, at little cost in errors.
LOGIT_NOISE = 0.1
_LONGEST_GRID = 1_000_000
# Each of these would be idle if the posterior were dropped.
_OF_THE_POSTERIOR = ("lambda_grid", "batch_size", "learning_rate", "covariance")


class Seeds(NamedTuple):
    """Separate streams, so that what one stage draws tells another nothing."""

    split: int
    preprocessing: int
    initialization: int
    pretraining: int
    training: int
    monte_carlo: int
    prediction: int
    derandomizing: int

    @classmethod
    def of(cls, seed: int) -> Seeds:
        # The key sets these apart from streams that the user's data came from, with the same seed.
        sequence = np.random.SeedSequence(seed, spawn_key=(0x5041_4342,))
        return cls(
            *(int(word) >> 2 for word in sequence.generate_state(len(cls._fields), np.uint64))
        )


@dataclass(frozen=True)
class Settings:
    """What every estimator has. None means "auto", except in `preprocessor` and `class_weight`."""

    prior: Any
    prior_fraction: float | None
    preprocessor: Any
    lambda_grid: Grid | None
    batch_size: int | None
    learning_rate: float | None
    max_epochs: int | None
    pretrain_epochs: int | None
    class_weight: dict[Any, float] | str | None
    seeds: Seeds
    device: torch.device
    verbose: bool | int

    @classmethod
    def of(cls, estimator: Any) -> Self:
        return cls(
            estimator.prior,
            _unless_auto(estimator.prior_fraction),
            estimator.preprocessor,
            _grid(_unless_auto(estimator.lambda_grid)),
            _unless_auto(estimator.batch_size),
            _unless_auto(estimator.learning_rate),
            _unless_auto(estimator.max_epochs),
            _unless_auto(estimator.pretrain_epochs),
            getattr(estimator, "class_weight", None),
            Seeds.of(estimator._seed),
            resolve_device(estimator.device),
            estimator.verbose,
            **cls.own_fields(estimator),
        )

    @staticmethod
    def own_fields(estimator: Any) -> dict[str, Any]:
        """Return the fields that a subclass adds."""
        return {}

    @property
    def scales_inputs(self) -> bool:
        """Whether the library itself encodes X, wherever there are rows to learn that from."""
        return isinstance(self.preprocessor, str)

    @property
    def trains_on_all_rows(self) -> bool:
        return self.prior_fraction == 1

    def noise(self, seed: int) -> Noise:
        return Noise(seed, self.device)

    def targets(self, labels: np.ndarray, classes: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the labels and their weights, which average 1 and depend on these labels alone."""
        weights = self.class_weights(np.bincount(labels, minlength=len(classes)), classes)[labels]
        weights = weights / weights.mean() if weights.any() else np.ones(len(labels))
        return (
            torch.tensor(labels, dtype=torch.int64, device=self.device),
            torch.tensor(weights, dtype=torch.float32, device=self.device),
        )

    def class_weights(self, counts: np.ndarray, known: np.ndarray) -> np.ndarray:
        given, classes = self.class_weight or {}, known.tolist()
        if isinstance(given, str):
            return np.asarray(1 / np.maximum(counts, 1))
        # As in scikit-learn, a spare key is fine if every class has one: a fold may lack a class.
        if (unknown := [key for key in given if key not in classes]) and set(classes) - set(given):
            raise ValueError(f"class_weight names {unknown}, which are not in y: {classes}.")
        weights = np.array([given.get(label, 1.0) for label in classes], dtype=np.float64)
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError(f"class_weight must be finite, at least 0 and not all 0, got {given}.")
        return weights

    def progress(
        self, stage: str, total: int, unit: str = "epoch"
    ) -> AbstractContextManager[Advance]:
        return progress(self.verbose, stage, total, unit)


@dataclass(frozen=True)
class MLPSettings(Settings):
    hidden_layer_sizes: list[int] | None
    activation: str
    covariance: str
    recipe: Recipe
    n_votes: int
    keep: str  # never "auto"
    kept_by: str  # the settings from which `keep` follows

    @staticmethod
    def own_fields(estimator: Any) -> dict[str, Any]:
        recipe = estimator.recipe or Recipe()
        if recipe.leaky_prior and estimator.prior != "random":
            raise ValueError("A recipe with leaky_prior=True needs prior='random'.")
        keep, kept_by = estimator.keep, f"keep={estimator.keep!r}"
        if keep == "auto":
            given = [name for name in _OF_THE_POSTERIOR if not _is_auto(getattr(estimator, name))]
            keep, kept_by = "posterior" if given else "best", " and ".join(given)
        return {
            "keep": keep,
            "kept_by": kept_by,
            "hidden_layer_sizes": _hidden_sizes(estimator.hidden_layer_sizes),
            "activation": estimator.activation,
            "covariance": estimator.covariance,
            "recipe": recipe,
            "n_votes": int(estimator.n_votes),
        }


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _unless_auto(value: Any) -> Any:
    return None if _is_auto(value) else value


def _hidden_sizes(given: Any) -> list[int] | None:
    if isinstance(given, str):
        return None
    sizes = list(given) if np.iterable(given) else [given]
    if not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise ValueError(f"hidden_layer_sizes must hold positive integers, got {given!r}.")
    return [int(size) for size in sizes]


def _grid(grid: Any) -> Grid | None:
    if grid is None or isinstance(grid, GeometricGrid):
        return grid
    if getattr(grid, "ndim", 1) and isinstance(grid, Sized) and len(grid) > _LONGEST_GRID:
        raise TooLargeError(
            f"lambda_grid lists {len(grid):,} variances, and at most {_LONGEST_GRID:,} are kept in "
            "memory. Use a GeometricGrid, which takes none."
        )
    try:
        values = np.atleast_1d(np.asarray(grid, dtype=np.float64))
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or not len(values) or not ((values >= 1e-30) & (values <= 1e30)).all():
        raise ValueError(
            f"lambda_grid must be one variance or a list of them, from 1e-30 to 1e30, got {grid!r}."
        )
    return ListGrid(tuple(np.unique(values).tolist()))


class TooLargeError(MemoryError, ValueError):
    pass


def prior_share(n_rows: int) -> float:
    return float(np.clip(0.5 + 0.1 * math.log10(n_rows / 200), 0.5, 0.75))


def n_prior_rows(prior_fraction: float | None, n_rows: int) -> int:
    share = prior_fraction or prior_share(n_rows)
    return n_rows if share == 1 else int(np.clip(round(share * n_rows), 1, n_rows - 1))


def n_encoding_rows(prior_fraction: float | None, n_rows: int) -> int:
    """Medians and common categories need few rows, and each one is lost to the bound."""
    return n_prior_rows(prior_fraction or min(0.25, 3 / math.sqrt(n_rows)), n_rows)


def epochs_for(n_steps: float, n_rows: int, batch_size: int, least: int, most: int) -> int:
    """Return the epochs that take about `n_steps` steps, within the limits."""
    return int(np.clip(round(n_steps / math.ceil(n_rows / batch_size)), least, most))
