"""What every kind of prior does, and the random one.

Only `Prior.family` shapes the prior, and it is never given a bound row.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ..fitting import Labelled
from ..settings import MLPSettings
from ..tensors import Rows
from . import defaults
from .family import PriorFamily
from .kinds import Kind
from .pretraining import Pretrainer, initial_weights
from .tasks import Task

_LEAKY = (
    "The recipe centres the prior on a network trained on the very rows that the bound uses. "
    "Set leaky_prior=False for a sound bound."
)


@dataclass(frozen=True)
class Start:
    """Where the search for a posterior begins. It may depend on any rows."""

    lambdas: list[float]
    pretrained: list[np.ndarray]
    means: tuple[list[np.ndarray] | None, ...] = (None,)  # to try in turn; None is the prior's
    searches_lambda: bool = False
    violations: tuple[str, ...] = ()
    trained_widths: list[int] | None = None  # if later units are to stay at their prior


class Prior(ABC):
    kind: ClassVar[str]  # see `PriorKind`
    follows_class_weight = False  # in its own decisions
    column_gains: np.ndarray | None = None  # factors that bring the encoded columns to size 1

    def __init__(self, settings: MLPSettings, task: Task) -> None:
        self.settings, self.task, self.n_outputs = settings, task, task.n_outputs

    @property
    def hidden_sizes(self) -> list[int]:
        given = self.settings.hidden_layer_sizes
        return [100] if given is None else given

    @property
    def activation(self) -> str:
        return self.settings.activation

    @property
    def is_encoded(self) -> bool:
        """Whether `preprocessor="auto"` encodes X for it."""
        return False

    def sizes(self, n_inputs: int) -> list[int]:
        """Return the widths from input to output, or the most that a choice may need."""
        return [n_inputs, *self.hidden_sizes, self.n_outputs]

    def tried(self, n_rows: int, n_inputs: int) -> list[Kind]:
        """Return the least that a choice of network trains at one time, for the memory check."""
        return []

    def conditions(self, data: Labelled) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return its assumptions, and those that all the rows show to be broken."""
        return (), ()

    def shapes(self, n: int, n_inputs: int) -> list[Prior]:
        """Return the priors to weigh on the bound rows, which costs a search over them."""
        return [self]

    @property
    def n_directions(self) -> int:
        """The size of the posterior's subspace, for the memory check."""
        return 0

    def n_prior_rows(self, n_rows: int) -> int:
        """Return how many of the rows it sees. With subjects, both numbers count those."""
        return 0

    @abstractmethod
    def family(self, prior_rows: Labelled, n_bound: int) -> PriorFamily: ...

    @abstractmethod
    def start(self, family: PriorFamily, bound_rows: Labelled) -> Start: ...

    def initial_weights(
        self, sizes: list[int], gains: list[Any], member: int = 0
    ) -> list[np.ndarray]:
        """Return a network's first weights, given the widths below its output."""
        scheme, seed = self.settings.recipe.initialization, self.settings.seeds.initialization
        weights = initial_weights([*sizes, self.n_outputs], scheme, seed + member)
        if scheme != "auto":
            return weights
        return [matrix * gain for matrix, gain in zip(weights, gains, strict=True)]

    def _starting_point(
        self, weights: list[np.ndarray], data: Labelled, step_scales: list[np.ndarray] | None
    ) -> list[np.ndarray]:
        settings = self.settings
        plan = defaults.starting_point(settings, len(data.labels))
        noise = settings.noise(settings.seeds.pretraining)
        trainer = Pretrainer(
            weights, self.activation, plan, noise, step_scales, loss=self.task.loss()
        )
        targets = self.task.targets(data.labels)
        with settings.progress("starting point", plan.epochs) as advance:
            trainer.train(Rows(data.rows, settings.device), *targets, plan.epochs, advance)
        return trainer.weights()


class RandomPrior(Prior):
    """Centred on the initial weights. λ is chosen on the bound rows, and paid for."""

    kind = "random"

    @property
    def n_directions(self) -> int:
        return defaults.subspace_size(near_prior=False)

    def shapes(self, n: int, n_inputs: int) -> list[Prior]:
        if self.settings.hidden_layer_sizes is not None:
            return [self]
        priors: list[Prior] = []
        for sizes in defaults.random_prior_shapes(n, n_inputs):
            priors.append(copy.copy(self))
            priors[-1].settings = replace(self.settings, hidden_layer_sizes=sizes)
        return priors

    @property
    def _is_tuned(self) -> bool:
        return self.settings.lambda_grid is None and self.settings.recipe.initialization == "auto"

    def family(self, prior_rows: Labelled, n_bound: int) -> PriorFamily:
        settings, sizes = self.settings, [*self.hidden_sizes, self.n_outputs]
        scales = [np.array(1.0)] * len(sizes)
        if self._is_tuned:
            scales = defaults.unit_scales(sizes, n_bound)
        gains, (first_gain, last_gain) = list(scales), defaults.RANDOM_PRIOR_GAINS
        gains[0] = gains[0] * first_gain
        gains[-1] = gains[-1] * last_gain
        return PriorFamily(
            self.initial_weights([prior_rows.rows.shape[1], *self.hidden_sizes], gains),
            [scale**2 for scale in scales],
            [settings.lambda_grid or defaults.RANDOM_PRIOR_GRID] * len(sizes),
            settings.activation,
            settings.recipe.shared_lambda,
        )

    def start(self, family: PriorFamily, bound_rows: Labelled) -> Start:
        scales = list(map(np.sqrt, family.profiles)) if self._is_tuned else None
        weights = self._starting_point(family.means, bound_rows, scales)
        wanted = self.settings.recipe.initial_lambda or defaults.RANDOM_PRIOR_LAMBDA
        lambdas = [float(np.clip(wanted, *grid._limits())) for grid in family.grids]
        start = Start(lambdas, weights, (weights,), searches_lambda=True)
        # Under ReLU, a unit's output shrinks with its weights whatever the scale of X.
        if scales and family.activation == "relu":
            widths = [int((scale > defaults.QUIET_SCALE).sum()) for scale in scales[:-1]]
            if widths != self.hidden_sizes:
                start = replace(start, trained_widths=[*widths, family.means[-1].shape[1]])
        return replace(start, violations=(_LEAKY,)) if self.settings.recipe.leaky_prior else start
