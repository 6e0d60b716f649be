"""What "auto" means. Every choice here depends on sizes alone, never on the rows' values."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..fitted.model import WIDER_PRIOR_FROM
from ..parameters import GeometricGrid, ListGrid
from ..settings import MLPSettings, epochs_for
from .family import PriorFamily
from .kinds import Kind
from .pretraining import PretrainSettings
from .training import TrainSettings

# Wide enough for inputs of any scale; with a random prior, the KL dwarfs the grid's price.
RANDOM_PRIOR_GRID = GeometricGrid(b=10, c=1000)
RANDOM_PRIOR_LAMBDA = 0.05
# The sizes of its mean in the first and the last layer, relative to the usual initial weights.
RANDOM_PRIOR_GAINS = (3, 0.2)
# Its units below this scale are not trained: the KL could never afford to make them heard.
QUIET_SCALE = 1e-3
# Relative to the mean square of a layer's weights. Short, as here every nat counts.
FROZEN_PRIOR_GRID = ListGrid((1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8))
# A chosen prior that is kept needs no such room, and keeps this share of the variance.
KEPT_VARIANCE = 0.01
# The held-back prior rows join the training after this share of it.
VALIDATION_UNTIL = 0.6


def prior_share_for_numbers(n_rows: int) -> float:
    """A quantile needs few rows to be certified, so a regressor trains on more of them."""
    return float(np.clip(0.5 + 0.25 * math.log10(n_rows / 120), 0.5, 0.85))


def random_prior_shapes(n_rows: int, n_inputs: int) -> list[list[int]]:
    """Each unit costs KL, so few rows want few of them. On large data, each shape takes long."""
    return [[], [100]] if n_rows * n_inputs > 5e6 else [[], [12], [100]]


def n_validation_folds(n_prior: int) -> int:
    return max(7, n_prior // 3000)


def trial_folds(n_rows: int, n_inputs: int) -> tuple[int, int]:
    """Return the number of folds, and how many are tried: those that hold out enough rows."""
    return 4, min(4, math.ceil(4 * 1200 / n_rows), max(1, 10_000 // n_inputs))


def unit_scales(sizes: list[int], n_rows: int) -> list[np.ndarray]:
    """Return the scale of each unit's weights under a random prior, given the layers' widths.

    Every noisy unit that the posterior does not need costs KL to silence. Later units therefore
    start ever quieter, and a wide layer costs little more than a narrow one.
    """
    half_scale_at = (28 + 1.2 * sizes[-1]) * max(1.0, math.sqrt(n_rows / WIDER_PRIOR_FROM))
    # The floor keeps the last units' variances within float32.
    hidden = [1e-4 + 1 / (1 + (np.arange(size) / half_scale_at) ** 5) for size in sizes[:-1]]
    return [*hidden, np.array(1.0)]


def subspace_size(*, near_prior: bool) -> int:
    return 16 if near_prior else 128


def _pretraining(
    settings: MLPSettings, n_rows: int, n_steps: int, least: int, most: int, rate: float
) -> PretrainSettings:
    recipe, epochs = settings.recipe, settings.pretrain_epochs
    batch_size = recipe.pretrain_batch_size or int(np.clip(n_rows // 8, 32, 200))
    if epochs is None:
        epochs = epochs_for(n_steps, n_rows, batch_size, least, most)
    if recipe.pretrain_optimizer == "auto":
        return PretrainSettings(epochs, batch_size, recipe.pretrain_learning_rate or rate)
    rate = recipe.pretrain_learning_rate or 1e-3
    return PretrainSettings(epochs, batch_size, rate, recipe.pretrain_optimizer, annealed=False)


def starting_point(settings: MLPSettings, n_rows: int) -> PretrainSettings:
    return _pretraining(settings, n_rows, 500, 1, 100, 4e-3)


def prior_network(settings: MLPSettings, kind: Kind, n_rows: int) -> PretrainSettings:
    if kind.ridge:
        given = settings.pretrain_epochs
        return PretrainSettings(kind.n_steps if given is None else given, n_rows, 0)
    least = round(np.clip(1.5e6 / n_rows, 8, 30) * min(1, kind.n_steps / 1500))
    plain = _pretraining(settings, n_rows, kind.n_steps, max(1, least), kind.most_epochs, kind.rate)
    if settings.recipe.pretrain_optimizer != "auto":
        return plain
    return replace(
        plain,
        weight_decay=kind.weight_decay,
        input_noise=kind.input_noise,
        dropout=kind.dropout,
        sparsity=kind.sparsity,
        # Class weights act on probabilities, which giving up rows would distort.
        outlier_discount=0.0 if settings.class_weight else kind.outlier_discount,
        beta2=0.95,
        eps=1e-6,
    )


def trial(settings: MLPSettings, kind: Kind, n_rows: int) -> PretrainSettings:
    plan = prior_network(settings, kind, n_rows)
    if kind.ridge:
        return replace(plan, epochs=min(plan.epochs, 80))
    batch_size = max(64, plan.batch_size)
    epochs = epochs_for(min(kind.n_steps, 400), n_rows, batch_size, 1, 50)
    return replace(plan, epochs=min(plan.epochs, epochs), batch_size=batch_size)


def training(
    settings: MLPSettings, family: PriorFamily, n_rows: int, *, near_prior: bool, subspace: bool
) -> TrainSettings:
    """Near a trained prior the KL can afford only tiny steps; from a random one the way is long."""
    recipe, shapes = settings.recipe, [mean.shape for mean in family.means]
    batch_size = settings.batch_size or int(np.clip(n_rows // 4, 64, 500))
    if near_prior:
        epochs = epochs_for(60, n_rows, batch_size, 3, 20)
        rate = 0.3 / math.sqrt(sum(map(math.prod, shapes)))
    else:
        # The bound falls for as long as training goes on, so cheaper steps are taken more often.
        n_units = sum(fan_out for _, fan_out in shapes)
        n_steps = np.clip(1.1e6 / n_units, 3300, 10_000) if subspace else 3300
        epochs = epochs_for(n_steps, n_rows, batch_size, 3, 100)
        rate = 0.15
    if recipe.parametrization == "raw":
        rate = 1e-3
    return TrainSettings(
        recipe=recipe,
        activation=family.activation,
        epochs=settings.max_epochs or epochs,
        batch_size=batch_size,
        learning_rate=settings.learning_rate or rate,
        subspace_size=subspace_size(near_prior=near_prior) if subspace else None,
        kl_multiple=settings.n_votes if near_prior else 1,
        warm_up=0.1 if recipe.objective == "kl" and not near_prior else 0.0,
        refresh_bases=not near_prior,
        pools_rows=near_prior or settings.keep == "prior",
    )
