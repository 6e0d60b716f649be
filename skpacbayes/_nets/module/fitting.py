"""Train a user's torch module. Only `_pretrain` and `_prior` shape the prior."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor, nn

from ..._data.labels import find_classes
from ..._data.rows import Matrix
from ..._proof.budget import MODULE_DRAWS
from ..fitted.posterior import Posterior
from ..fitting import Fit, Labelled, Learner, Split
from ..optimizing import DivergedError
from ..parameters import GeometricGrid, ListGrid
from ..settings import LOGIT_NOISE, Settings, epochs_for, n_prior_rows
from ..tensors import CPU, to_array, training_runtime
from .checks import check_row_wise, starting_module
from .model import FittedModule, ModulePredictor
from .rates import RATES, choose_rate
from .running import copied, cuda_kernels, flatten, run, seeded, trained_layers, with_weights
from .training import Examples, ModulePrior, ModuleTrainer, Objective, Schedule, train_module

_ASSUMPTIONS = (
    "The module's architecture and starting weights, and any augmentation, owe nothing to these "
    "rows.",
    "In evaluation mode, the module's output for a row depends on that row alone.",
)
# Relative to the mean square of a layer's weights. Coarse, as the weights adapt to the rounding.
_GRID = GeometricGrid(b=2, c=1000)
_FIRST_LAMBDA = 0.1
_MOST_LAMBDAS = 8  # each costs about 5 nats
_PROBING_LAMBDA = 1e-6
_PROBED_ROWS = 64


@dataclass(frozen=True)
class ModuleSettings(Settings):
    module: Any
    row_shape: tuple[int, ...] | None  # in X, if a row has several axes
    augment: Callable[[Tensor], Tensor] | None
    pretrain_learning_rate: float | None
    objective: str
    kl_penalty: float
    keep: str

    @staticmethod
    def own_fields(estimator: Any) -> dict[str, Any]:
        if estimator.augment is not None and estimator.prior != "learned":
            raise ValueError("augment changes the prior rows only, so it needs prior='learned'.")
        rate, keep = estimator.pretrain_learning_rate, estimator.keep
        if keep == "best" and estimator.prior == "learned" and estimator.prior_fraction == 1:
            keep = "prior"  # no row is left on which to weigh a draw against it
        return {
            "module": estimator.module,
            "row_shape": estimator._row_shape,
            "augment": estimator.augment,
            "pretrain_learning_rate": None if isinstance(rate, str) else float(rate),
            "objective": estimator.objective,
            "kl_penalty": float(estimator.kl_penalty),
            "keep": keep,
        }


class ModuleLearner(Learner):
    settings: ModuleSettings
    model_class = FittedModule

    def __init__(self, settings: ModuleSettings, y: np.ndarray) -> None:
        self.settings, self.kind = settings, settings.prior
        self.is_encoded = self.is_learned = settings.prior == "learned"
        self.classes, self.labels = find_classes(y)

    def n_prior_rows(self, n_units: int) -> int:
        return n_prior_rows(self.settings.prior_fraction, n_units) if self.is_learned else 0

    def conditions(self, data: Labelled) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return _ASSUMPTIONS, ()

    def learn(self, split: Split, record: Callable[..., FittedModule]) -> Fit:
        settings, classes, (encoder, prior_rows, bound_rows, n) = self.settings, self.classes, split
        seeds, shape, flat = settings.seeds, settings.row_shape, bound_rows.rows.shape[1:]
        shape = shape if shape and math.prod(shape) == flat[0] else flat
        with (
            training_runtime(settings.device, False),
            seeded(seeds.initialization, settings.device),
            cuda_kernels(settings.device, full_precision=False),
        ):
            module = starting_module(
                settings.module, shape, len(classes), prior_rows.rows, bound_rows.rows
            )
            rate = None
            if self.is_learned:
                rate = _pretrain(settings, module, _examples(settings, prior_rows, shape, classes))
                if settings.device != CPU:  # pruning and weight norm keep their last result there
                    run(module, prior_rows.rows[:1], shape)
            posterior, price, history = None, 0.0, dict[str, list[float]]()
            means = prior_means = _means(module)
            if settings.keep != "prior":
                prior = _prior(
                    settings, module, prior_rows.rows if self.is_learned else None, shape
                )
                examples = _examples(settings, bound_rows, shape, classes)
                posterior, price, history = _train_posterior(settings, module, prior, examples, n)
                means = posterior.means
            check_row_wise(with_weights(module, means), bound_rows.rows, shape)

        def model(weights: list[np.ndarray], is_draw: bool, share: float) -> FittedModule:
            with training_runtime(CPU, False):  # so that the module can be trained further
                network = with_weights(module, weights)
            predictor = ModulePredictor(
                encoder=encoder,
                posterior=posterior,
                classes=classes,
                seed=seeds.prediction,
                n_votes=1,
                module=network,
                shape=shape,
                device=str(settings.device),
                weights=weights,
                is_draw=is_draw,
                share=share,
            )
            return record(predictor=predictor, lambda_price=price)

        models = (model(*one) for one in _candidates(settings, prior_means, posterior))
        return Fit(models, bound_rows, {"history_": history, "_pretrain_rate": rate})


def _candidates(
    settings: ModuleSettings, prior_means: list[np.ndarray], posterior: Posterior | None
) -> Iterator[tuple[list[np.ndarray], bool, float]]:
    """Yield each candidate's weights, whether they are a draw, and its share of δ."""
    if posterior is None:
        yield prior_means, False, 1.0
        return
    share, n_draws = MODULE_DRAWS[settings.prior] if settings.keep == "best" else (1.0, 1)
    if share < 1:
        yield prior_means, False, 1 - share
    rng = np.random.default_rng(settings.seeds.derandomizing)
    for _ in range(n_draws):
        yield posterior.draw(rng), True, share / n_draws


def _examples(
    settings: Settings, data: Labelled, shape: tuple[int, ...], classes: np.ndarray
) -> Examples:
    labels, weights = settings.targets(data.labels, classes)
    weights = weights * weights.new_tensor(data.subject_weights())
    return Examples(data.rows, shape, labels, weights)


def _pretrain(settings: ModuleSettings, module: nn.Module, data: Examples) -> float:
    """Train the module in place on the prior rows, and return the learning rate that it took.

    Nothing else runs the module in training mode, where buffers learn and dropout is on.
    """
    batch_size, epochs = settings.batch_size or 64, settings.pretrain_epochs
    epochs = epochs_for(1000, data.rows.n_rows, batch_size, 8, 100) if epochs is None else epochs
    rate, seed = settings.pretrain_learning_rate, settings.seeds.pretraining
    module.to(settings.device).train()
    if rate is None:
        with settings.progress("learning rate", len(RATES), "trial") as advance:
            rate = choose_rate(module, data, epochs, batch_size, settings.augment, seed, advance)
    schedule = Schedule(epochs, batch_size, rate)
    try:
        with settings.progress("prior", epochs) as advance:
            train_module(module, data, schedule, settings.augment, settings.noise(seed), advance)
    except DivergedError:
        raise ValueError(
            "Training on the prior rows diverged: the weights are no longer finite. Set "
            f"pretrain_learning_rate below {rate:g}, or bring X to a moderate scale."
        ) from None
    module.to(CPU).eval()
    return rate


def _means(module: nn.Module) -> list[np.ndarray]:
    return [to_array(flatten(layer)) for layer in trained_layers(module)]


def _prior(
    settings: Settings, module: nn.Module, prior_rows: Matrix | None, shape: tuple[int, ...]
) -> ModulePrior:
    """Centre a prior on the module, with the variances that its layers may choose from."""
    means = _means(module)
    n_groups = min(len(means), _MOST_LAMBDAS)
    groups = [i * n_groups // len(means) for i in range(len(means))]
    if settings.lambda_grid is not None:
        return ModulePrior(means, [1.0] * len(means), groups, settings.lambda_grid)
    # A layer that starts at 0 has no scale of its own.
    profiles = [float(np.square(mean).mean()) or 0.01 for mean in means]
    prior = ModulePrior(means, profiles, groups, _GRID)
    if prior_rows is None:
        return prior
    # A small noise moves the logits in proportion, so one draw tells which λ moves them enough.
    zeros, some = np.zeros(sum(map(len, means))), prior_rows[:_PROBED_ROWS]
    probe = prior.posterior([_PROBING_LAMBDA] * n_groups, zeros, zeros)
    drawn = with_weights(module, probe.draw(np.random.default_rng(settings.seeds.pretraining)))
    moves = run(drawn, some, shape, settings.device) - run(module, some, shape, settings.device)
    gain = max(1e-2, float(np.square(moves).mean()) / _PROBING_LAMBDA)
    return replace(prior, grid=ListGrid((max(1e-12, LOGIT_NOISE**2 / gain),)))


def _train_posterior(
    settings: ModuleSettings, module: nn.Module, prior: ModulePrior, data: Examples, n: int
) -> tuple[Posterior, float, dict[str, list[float]]]:
    """Return the trained posterior, the price of its prior's variances, and the history.

    It trains a copy of the module, so that nothing else carries what the bound rows taught.
    """
    n_rows, is_near = data.rows.n_rows, settings.prior == "learned"
    noise = settings.noise(settings.seeds.training)
    trainer = ModuleTrainer(copied(module).to(noise.device), prior, _FIRST_LAMBDA, n, noise)
    batch_size = settings.batch_size or int(np.clip(n_rows // 8, 32, 128))
    if is_near:  # where the KL can afford only tiny steps
        epochs, rate = (
            epochs_for(60, n_rows, batch_size, 1, 20),
            0.3 / math.sqrt(len(trainer.shift)),
        )
    else:
        epochs, rate = epochs_for(5000, n_rows, batch_size, 10, 300), 0.1
    schedule = Schedule(settings.max_epochs or epochs, batch_size, settings.learning_rate or rate)
    objective = Objective(settings.objective, settings.kl_penalty, n)
    with settings.progress("posterior", schedule.epochs) as advance:
        history = trainer.train(data, schedule, objective, 0.0 if is_near else 0.1, advance)
    lambdas = trainer.fix_lambdas()
    posterior = prior.posterior(lambdas, to_array(trainer.shift), to_array(trainer.log_sd))
    return posterior, prior.price(lambdas), history
