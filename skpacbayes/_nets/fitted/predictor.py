"""What decides a prediction, and how its logits become probabilities."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import optimize, special
from torch import Tensor

from ..._data.rows import Matrix, chunks, stored_width
from ..._data.table import Table
from ..tensors import available_device
from .encoding import DenseEncoder, Encoder
from .posterior import Posterior
from .sampling import RowNoise, Sampler, fixed_logits, mean_output, vote

CALIBRATION_ROWS = 5000
_LOG_T_SD = 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor(ABC):
    """Turns a table into predictions. The fields' names and values make a model's fingerprint.

    A regressor has no `classes`. Its networks give (y - target_centre) / target_scale.
    """

    encoder: Encoder
    classes: Any  # an array, or None
    seed: int
    n_votes: int
    target_centre: float | None = None
    target_scale: float | None = None

    @abstractmethod
    def logits(self, rows: Matrix) -> Iterator[Tensor]:
        """Yield (votes, rows, classes) logits, chunk by chunk."""

    def logits_of(self, table: Table) -> Iterator[Tensor]:
        # A sparse table is encoded in pieces, as the encoder may make it dense.
        dense = table.is_sparse and isinstance(self.encoder, DenseEncoder)
        for part in chunks(table.n_rows, table.n_columns if dense else 1, 1 << 23):
            yield from self.logits(self.encoder.transform(table.take(part)))

    def decide(self, rows: Matrix) -> np.ndarray:
        """Return what `predict` says for encoded rows: a position among `classes`, or a number."""
        return np.concatenate([self._decision(z) for z in self.logits(rows)])

    def _decision(self, logits: Tensor) -> np.ndarray:
        if self.classes is None:
            return np.asarray(self.target_centre + self.target_scale * mean_output(logits).numpy())
        return vote(logits).numpy()

    def predict(self, table: Table) -> np.ndarray:
        decisions = np.concatenate([self._decision(z) for z in self.logits_of(table)])
        return decisions if self.classes is None else np.asarray(self.classes[decisions])

    def predict_proba(self, table: Table, temperature: float) -> np.ndarray:
        parts = ((z.mean(0).numpy(), vote(z).numpy()) for z in self.logits_of(table))
        return np.concatenate([probabilities(*part, temperature) for part in parts])


@dataclass(frozen=True, eq=False, kw_only=True)
class MLPPredictor(Predictor):
    """Predicts each row with networks that are drawn from its hash and the seed."""

    posterior: Posterior

    @cached_property
    def _prepared(self) -> tuple[Sampler, RowNoise, int]:
        """Return what all calls share: the sampler, its noise and the widest layer. Not stored."""
        width = max(self.posterior.n_units * self.n_votes, self.posterior.trunk_width)
        return Sampler(self.posterior), RowNoise(self.seed, self.n_votes), width

    def logits(self, rows: Matrix) -> Iterator[Tensor]:
        sampler, noise_for, width = self._prepared
        for part in chunks(rows.shape[0], max(width, stored_width(rows) // 4), 1 << 17):
            block = rows[part]
            yield sampler.logits(sampler.first_layer(block), noise_for(block))

    def decide_fixed(
        self, weights: list[np.ndarray], rows: Matrix, device: str | torch.device | None = None
    ) -> np.ndarray:
        """Return what one fixed network says, in the terms of `decide`."""
        return self._decision(torch.from_numpy(self.fixed_logits(weights, rows, device))[None])

    def fixed_logits(
        self, weights: list[np.ndarray], rows: Matrix, device: str | torch.device | None = None
    ) -> np.ndarray:
        return fixed_logits(weights, self.posterior.activation, rows, available_device(device))

    def in_target_units(self, weights: list[np.ndarray]) -> list[np.ndarray]:
        """Return a copy of a network's weights, whose last layer gives a regressor's y itself."""
        weights = [matrix.copy() for matrix in weights]
        if self.classes is None:
            weights[-1] *= self.target_scale
            weights[-1][-1] += self.target_centre
        return weights


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return the T that gives softmax(logits / T) the least log loss."""
    logits = logits - logits.mean(1, keepdims=True)
    size = float(np.abs(logits).mean())
    if size == 0:
        return 1.0
    # One row's worth of doubt, as in Platt scaling, keeps T off 0 when no row is wrong.
    true_logit = logits[np.arange(len(labels)), labels].mean() * len(labels) / (len(labels) + 1)
    highest = logits.max(1)
    gaps = np.ascontiguousarray(logits.T - highest)

    def log_loss(log_sharpness: float) -> float:
        factor = math.exp(log_sharpness) / size
        # Many times quicker than SciPy's logsumexp, and each trial network has a temperature.
        return float(
            np.log(np.exp(gaps * factor).sum(0)).mean() + (highest.mean() - true_logit) * factor
        )

    best = optimize.minimize_scalar(log_loss, bounds=(-6, 6), options={"xatol": 1e-3})
    return size / math.exp(best.x)


def cautious_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return the likeliest T, if ln T is about 0 beforehand. A few rows then cannot flatten all."""

    def surprise(log_t: float) -> float:
        chances = special.log_softmax(logits / math.exp(log_t), axis=1)
        return float((log_t / _LOG_T_SD) ** 2 / 2 - chances[np.arange(len(labels)), labels].sum())

    return math.exp(optimize.minimize_scalar(surprise, bounds=(-6, 6), options={"xatol": 1e-3}).x)


def probabilities(logits: np.ndarray, winners: np.ndarray, temperature: float) -> np.ndarray:
    """Return the tempered softmax of the draws' mean logits, with the vote's winner on top."""
    result = np.asarray(special.softmax(logits / temperature, axis=1))
    # Rarely, the plurality is not the class with the highest mean: level it with those above it.
    for row in np.flatnonzero(result.argmax(1) != winners):
        rivals = result[row] >= result[row, winners[row]]
        result[row, rivals] = result[row, rivals].mean()
        result[row, winners[row]] += 1e-6
        result[row] /= result[row].sum()
    return result
