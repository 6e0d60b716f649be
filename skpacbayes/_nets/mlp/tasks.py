"""All that differs between a fit to classes and a fit to numbers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from scipy import special
from torch import Tensor

from ..fitted.predictor import cautious_temperature, fit_temperature
from ..fitting import Labelled
from ..settings import LOGIT_NOISE, Settings, prior_share
from . import defaults, kinds
from .losses import SHARE_BEYOND, ClassLoss, Loss, NumberLoss

_SHARPNESS = 2.0
_LARGEST_TARGET = 1e4  # in training, so that a wild outlier fits into float32
_N_FOCUS_GROUPS = 4


class HeldOut(NamedTuple):
    """A network's logits for prior rows that it had not yet seen, and the rows' positions."""

    logits: np.ndarray
    positions: np.ndarray


class Tuning(NamedTuple):
    """What the held-out prior rows say about a trained network."""

    last_layer: np.ndarray  # adjusted
    noise_sd: float  # that the prior may add to the outputs
    confusion: np.ndarray | None = None
    temperature: float = 1.0  # for a fit that has no bound rows to calibrate on


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """A network's outputs, its loss and its decision. No task holds a bound row's label."""

    settings: Settings
    # Whether the encoder would cost accuracy by bending a column that has no long tail.
    needs_exact_slopes: ClassVar[bool] = False

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    @property
    @abstractmethod
    def decision(self) -> dict[str, Any]:
        """The fields of a `Predictor` that turn outputs into predictions."""

    @property
    @abstractmethod
    def menu(self) -> kinds.Menu: ...

    @abstractmethod
    def loss(self) -> Loss: ...

    def fitted(self, labels: np.ndarray) -> Self:
        """Return the task after it has learned from rows that are set aside, or else itself."""
        return self

    def scaled(self, data: Labelled) -> Labelled:
        """Return the rows with their labels as the trainers take them."""
        return data

    @abstractmethod
    def prior_share(self, n_rows: int) -> float:
        """Return the share of the rows that a learned prior takes by default."""

    @abstractmethod
    def targets(self, labels: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the labels and their weights, which average 1."""

    @abstractmethod
    def initial_biases(self, labels: np.ndarray) -> np.ndarray:
        """Return the outputs for a row that is unlike any that were seen."""

    @abstractmethod
    def groups(self, labels: np.ndarray) -> np.ndarray:
        """Return a class index for each row, by which to judge what a column explains alone."""

    @abstractmethod
    def held_out(self, data: Labelled, n_members: int) -> np.ndarray:
        """Return the (members, rows) mask of the rows that join a prior's training late."""

    @abstractmethod
    def soft_risk(self, data: Labelled, index: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from logits for the rows at `index` to a loss for each.

        Their mean stands for the certified risk, softened so that few rows can tell kinds apart.
        """

    @abstractmethod
    def blend_divisor(self, logits: np.ndarray) -> float:
        """Return what a network's logits are divided by, to be added to one other network's."""

    @abstractmethod
    def tune(self, last_layer: np.ndarray, data: Labelled, held_out: HeldOut) -> Tuning: ...

    @abstractmethod
    def expected_certificate(self, bound: float, history: dict[str, list[float]]) -> float:
        """Return what ranks posteriors, given a `bound` on the loss that they were trained on."""


@dataclass(frozen=True, eq=False)
class Classification(Task):
    classes: np.ndarray

    @property
    def n_outputs(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    @property
    def decision(self) -> dict[str, Any]:
        return {"classes": self.classes}

    @property
    def menu(self) -> kinds.Menu:
        return kinds.FOR_CLASSES

    def loss(self) -> Loss:
        return ClassLoss()

    def prior_share(self, n_rows: int) -> float:
        return prior_share(n_rows)

    def targets(self, labels: np.ndarray) -> tuple[Tensor, Tensor]:
        return self.settings.targets(labels, self.classes)

    def _counts(self, labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels, minlength=len(self.classes))

    def class_offsets(self, counts: np.ndarray) -> np.ndarray:
        """Return what `class_weight` adds to calibrated logits. A class with no rows gains none."""
        weights = self.settings.class_weights(counts, self.classes)
        if isinstance(self.settings.class_weight, str):
            weights = np.where(counts > 0, weights, weights.min())
        return np.asarray(np.log(weights / weights.max() + 1e-30))

    def as_biases(self, logits: np.ndarray) -> np.ndarray:
        return np.diff(logits) if self.n_outputs == 1 else logits - logits.mean()

    def initial_biases(self, labels: np.ndarray) -> np.ndarray:
        return self.as_biases(np.log1p(self._counts(labels)))

    def groups(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def held_out(self, data: Labelled, n_members: int) -> np.ndarray:
        fold = data.folds(defaults.n_validation_folds(len(data.labels)), 1)
        return np.tile(fold, (n_members, 1))

    def soft_risk(self, data: Labelled, index: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        labels, offsets = data.labels[index], self.class_offsets(self._counts(data.labels))

        def weighted_errors(logits: np.ndarray) -> np.ndarray:
            scores = logits / fit_temperature(logits, labels) + offsets
            chances = special.softmax(_SHARPNESS * scores, axis=1)[np.arange(len(labels)), labels]
            return np.asarray((1 - chances) * np.exp(offsets[labels]))

        return weighted_errors

    def blend_divisor(self, logits: np.ndarray) -> float:
        return max(float(logits.std(1).mean()), 1e-30)

    def tune(self, last_layer: np.ndarray, data: Labelled, held_out: HeldOut) -> Tuning:
        logits, labels = held_out.logits, data.labels[held_out.positions]
        if self.settings.class_weight:
            # A network that fits its rows ignores their weights. Calibrated odds can be weighted.
            temperature = cautious_temperature(logits, labels) if len(labels) else 1.0
            offsets = self.class_offsets(self._counts(data.labels))
            last_layer = last_layer / temperature
            last_layer[-1] += self.as_biases(offsets)
            logits = logits / temperature + offsets
        confusion = np.zeros((len(self.classes),) * 2, dtype=np.int64)
        np.add.at(confusion, (labels, logits.argmax(1)), 1)
        tuning = Tuning(last_layer, LOGIT_NOISE, confusion)
        if self.settings.trains_on_all_rows and len(labels):
            return tuning._replace(temperature=fit_temperature(logits, labels))
        return tuning

    def expected_certificate(self, bound: float, history: dict[str, list[float]]) -> float:
        return bound


@dataclass(frozen=True, eq=False)
class Regression(Task):
    """The networks give (y - centre) / scale. A lone output is the last column of the logits."""

    centre: float = 0.0
    scale: float = 1.0
    needs_exact_slopes = True

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def decision(self) -> dict[str, Any]:
        return {"classes": None, "target_centre": self.centre, "target_scale": self.scale}

    @property
    def menu(self) -> kinds.Menu:
        return kinds.FOR_NUMBERS

    def loss(self) -> Loss:
        return NumberLoss(self.scale)

    def fitted(self, labels: np.ndarray) -> Self:
        """Take the median, and a quantile of the distances from it that is a normal's sd."""
        centre = float(np.quantile(labels, 0.5, method="lower"))
        distances = np.abs(labels[labels != centre] - centre)  # a mostly constant y has some size
        scale = np.quantile(distances, 0.68, method="lower") if len(distances) else abs(centre)
        return replace(self, centre=centre, scale=float(scale) or 1.0)

    def scaled(self, data: Labelled) -> Labelled:
        with np.errstate(over="ignore"):
            labels = (data.labels - self.centre) / self.scale
        # Rounding also makes the fit the same in any unit of y.
        labels = labels.clip(-_LARGEST_TARGET, _LARGEST_TARGET).astype(np.float32)
        return data._replace(labels=labels)

    def prior_share(self, n_rows: int) -> float:
        return defaults.prior_share_for_numbers(n_rows)

    def targets(self, labels: np.ndarray) -> tuple[Tensor, Tensor]:
        numbers = torch.tensor(labels, dtype=torch.float32, device=self.settings.device)
        return numbers, torch.ones_like(numbers)

    def initial_biases(self, labels: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def groups(self, labels: np.ndarray) -> np.ndarray:
        edges = np.quantile(labels, np.arange(1, _N_FOCUS_GROUPS) / _N_FOCUS_GROUPS)
        return np.searchsorted(edges, labels)

    def held_out(self, data: Labelled, n_members: int) -> np.ndarray:
        """Each member has a fold of its own, as the errors' size is learned from those rows."""
        return data.folds(max(n_members, 4), n_members)

    def soft_risk(self, data: Labelled, index: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        labels = data.labels[index]

        def capped_errors(logits: np.ndarray) -> np.ndarray:
            """Their mean is an average of the errors' quantiles around the certified one."""
            errors = np.abs(logits[:, -1] - labels)
            low, high = np.quantile(errors, [1 - 5 * SHARE_BEYOND, 1 - SHARE_BEYOND / 3])
            return np.asarray(errors.clip(low, high))

        return capped_errors

    def blend_divisor(self, logits: np.ndarray) -> float:
        return 2.0

    def tune(self, last_layer: np.ndarray, data: Labelled, held_out: HeldOut) -> Tuning:
        errors = np.abs(data.labels[held_out.positions] - held_out.logits[:, -1])
        typical = float(np.quantile(errors, 0.68)) if len(errors) else 1.0
        return Tuning(last_layer, LOGIT_NOISE * max(typical, 1e-6))

    def expected_certificate(self, bound: float, history: dict[str, list[float]]) -> float:
        """Return the sd of normal errors, of which the share `bound` is beyond the distance."""
        return history["distance"][-1] / max(float(special.ndtri(1 - bound / 2)), 1e-9)
