"""Train an MLP's prior and posterior on rows that are split and encoded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ... import bounds
from ..._checks.diagnostics import MANY_COPIES, mean_copies
from ..._data.fingerprints import data_fingerprint
from ..._data.labels import coarse_labels
from ..._data.rows import stored_width
from ..._data.table import Table
from ..._proof.markov import draw_uniform
from ..export.drawing import container_of
from ..fitted.encoding import Encoder
from ..fitted.posterior import as_layers, trunk_outputs
from ..fitted.predictor import MLPPredictor
from ..fitting import Fit, Labelled, Learner, Split
from ..optimizing import TRAINING_DELTA
from ..parameters import GaussianPrior
from ..preprocessing import is_nearly_collinear, needs_encoding, straighten
from ..settings import MLPSettings
from ..tensors import Rows, training_runtime
from . import defaults
from .family import PriorFamily
from .learned_prior import ChosenPrior, LearnedPrior
from .memory import check_memory
from .model import FEW_DISTINCT_ROWS, FittedMLP
from .priors import Prior, RandomPrior, Start
from .supplied_priors import FineTunedPrior, FrozenPrior, GivenGaussianPrior
from .tasks import Task
from .training import PosteriorTrainer, PriorPlan, TrainResult, narrow, narrow_prior, widen

# Below this many rows × weights, a second thread gains little, and one thread makes the result
# independent of how many a search's workers have.
_SINGLE_THREAD_WORK = 2e9


class _Trained(NamedTuple):
    family: PriorFamily
    start: Start
    result: TrainResult
    estimate: float  # of the certificate, which only picks among posteriors


def _prior_class(settings: MLPSettings) -> type[Prior]:
    if isinstance(settings.prior, GaussianPrior):
        return GivenGaussianPrior
    if not isinstance(settings.prior, str):
        return FineTunedPrior if settings.prior_fraction else FrozenPrior
    if settings.prior == "random":
        return RandomPrior
    # A recipe that names its own optimiser is for one network.
    chooses = settings.hidden_layer_sizes is None and settings.recipe.pretrain_optimizer == "auto"
    return ChosenPrior if chooses else LearnedPrior


class MLPLearner(Learner):
    settings: MLPSettings
    model_class = FittedMLP

    def __init__(self, settings: MLPSettings, task: Task, table: Table, labels: np.ndarray) -> None:
        self.settings, self.prior = settings, _prior_class(settings)(settings, task)
        self._table, self.labels, self.kind = table, labels, self.prior.kind
        self.is_encoded = self.prior.is_encoded or (self.kind == "random" and needs_encoding(table))
        # A prior that ignores the class weights would win on the plain error, and so undo them.
        is_fair = self.prior.follows_class_weight or not settings.class_weight
        self._may_keep_prior = is_fair and self.kind != "random"
        if settings.keep == "prior" and not self._may_keep_prior:
            fault = "has learned nothing" if self.kind == "random" else "would undo class_weight"
            raise ValueError(f"keep='prior' needs another prior, as this one {fault}.")

    def fit_targets(self, labels: np.ndarray) -> bool:
        before = self.prior.task
        self.prior.task = before.fitted(labels)
        return self.prior.task is not before

    def adapted(self, encoder: Encoder, table: Table) -> Encoder:
        if self.prior.is_encoded and (
            self.prior.task.needs_exact_slopes
            or (isinstance(self.prior, ChosenPrior) and is_nearly_collinear(encoder, table))
        ):
            encoder, self.prior.column_gains = straighten(encoder, table)
        return encoder

    def n_prior_rows(self, n_units: int) -> int:
        return self.prior.n_prior_rows(n_units)

    def check_size(self, encoder: Encoder, table: Table) -> None:
        settings, some = self.settings, encoder.transform(table.take(slice(0, 32)))
        sizes, is_diagonal = self.prior.sizes(some.shape[1]), settings.covariance == "diagonal"
        n_directions = 0 if is_diagonal else min(self.prior.n_directions, sizes[0])
        n_cells = table.n_rows * stored_width(some)
        tried = self.prior.tried(table.n_rows, sizes[0])
        check_memory(
            sizes, table.n_rows, n_cells, settings.n_votes, n_directions, settings.device, tried
        )

    def conditions(self, data: Labelled) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return self.prior.conditions(data)

    def learn(self, split: Split, record: Callable[..., FittedMLP]) -> Fit:
        settings, prior, task, n = self.settings, self.prior, self.prior.task, split.n
        prior_rows, bound_rows = task.scaled(split.prior_rows), task.scaled(split.bound_rows)
        n_inputs, *hidden, _ = prior.sizes(bound_rows.rows.shape[1])
        shapes = prior.shapes(n, bound_rows.rows.shape[1])
        work = len(self.labels) * (n_inputs + 1) * max(hidden, default=1)
        with training_runtime(settings.device, single_thread=work < _SINGLE_THREAD_WORK):
            trained = (_train(one, one.family(prior_rows, n), bound_rows, n) for one in shapes)
            family, start, (posterior, history), _ = min(trained, key=lambda one: one.estimate)

        posterior = replace(posterior, trunk=family.trunk)
        pretrained = [*as_layers(family.trunk), *start.pretrained]
        model = record(
            predictor=MLPPredictor(
                encoder=split.encoder,
                posterior=posterior,
                seed=settings.seeds.prediction,
                n_votes=settings.n_votes,
                **task.decision,
            ),
            lambda_price=family.price(posterior),
            validation_confusion=family.validation_confusion,
            derandomizing_seed=settings.seeds.derandomizing,
            recipe=settings.recipe,
            n_shapes=len(shapes),
            n_variances=1,
            error_size=family.error_size,
            temperature=family.temperature,
            container=container_of(self._table),
        )
        model = replace(model, violations=(*model.violations, *start.violations))
        attributes = {
            "history_": history,
            "pretrained_weights_": model.predictor.in_target_units(pretrained),
            "pretrained_p_value_": posterior.mass_within(pretrained),
        }
        return Fit(self._candidates(model, family, split), split.bound_rows, attributes)

    def _candidates(self, model: FittedMLP, family: PriorFamily, split: Split) -> list[FittedMLP]:
        """Return the one model that the settings keep, or the prior's and the posterior's."""
        settings, trained = self.settings, model.predictor.posterior
        names_inequality = settings.recipe.inequality != "auto"
        if not self._may_keep_prior or (names_inequality and settings.keep != "prior"):
            return [model]
        fixed, price = family.fixed_member(trained)
        prior = replace(
            model,
            predictor=replace(model.predictor, posterior=fixed),
            lambda_price=price,
            kept="prior",
            dropped=trained.layers,
        )
        posterior = replace(model, kept="posterior")
        if settings.keep == "best" and model.has_bound_rows:
            n_variances = 2 if family.quiet_grids else 1
            return [replace(one, n_variances=n_variances) for one in (prior, posterior)]
        if settings.keep == "best":
            return [replace(prior, kept_by="prior_fraction=1.0")]
        if settings.keep == "prior":
            return [replace(prior, kept_by=settings.kept_by)]
        if self.kind != "learned":
            return [replace(posterior, kept_by=settings.kept_by)]
        if _expected_copies(split) >= MANY_COPIES:
            return [replace(prior, kept_by=FEW_DISTINCT_ROWS)]
        digest = data_fingerprint(self._table.data, self.labels)
        uniform = draw_uniform(settings.seeds.monte_carlo, digest)
        return [replace(posterior, kept_by=settings.kept_by, uniform=uniform)]


def _expected_copies(split: Split) -> float:
    """Judge a bound row's copies by the prior rows, since no share of δ pays for what follows."""
    rows, labels, subjects = split.prior_rows
    n_units = len(labels if subjects is None else np.unique(subjects))
    return mean_copies(rows, coarse_labels(labels)) * split.n / n_units


def _estimate(task: Task, family: PriorFamily, result: TrainResult, n: int) -> float:
    """Guess the certificate, in order to pick among posteriors. That needs no exactness."""
    posterior, history = result
    kl = history["kl"][-1] + family.price(posterior)
    bound = float(bounds.maurer(history["error"][-1], kl, n, TRAINING_DELTA))
    return task.expected_certificate(bound, history)


def _uses_subspace(settings: MLPSettings, family: PriorFamily) -> bool:
    if any(profile.ndim > 1 for profile in family.profiles):
        obstacle = "a prior with a variance for each weight"
    elif settings.recipe.sampling == "weights" or settings.recipe.initial_variance is not None:
        obstacle = "a recipe with sampling='weights' or an initial_variance"
    else:
        return settings.covariance != "diagonal"
    if settings.covariance == "subspace":
        raise ValueError(f"covariance='subspace' does not work with {obstacle}.")
    return False


def _train(prior: Prior, family: PriorFamily, data: Labelled, n: int) -> _Trained:
    """Train a posterior from each start, and keep the best. That choice costs nothing."""
    settings, start = prior.settings, prior.start(family, data)
    if settings.recipe.leaky_prior:
        family = replace(family, means=start.pretrained)
    grid = family.grids[0] if start.searches_lambda else None
    plan = PriorPlan(family.means, family.profiles, start.lambdas, grid)
    inputs = trunk_outputs(family.trunk, family.activation, data.rows, settings.device)
    rows = Rows(inputs, settings.device)
    labels, weights = prior.task.targets(data.labels)
    rows_per_unit = rows.n_rows / n
    weights = weights * weights.new_tensor(data.subject_weights())
    subspace, results = _uses_subspace(settings, family), []
    for means in start.means:
        training = defaults.training(
            settings, family, rows.n_rows, near_prior=means is None, subspace=subspace
        )
        training = replace(training, kl_multiple=training.kl_multiple * rows_per_unit)
        noise = settings.noise(settings.seeds.training)
        trained, first = plan, means or plan.means
        if widths := start.trained_widths:
            trained = narrow_prior(plan, widths)
            first = narrow(first, widths)
        trainer = PosteriorTrainer(
            trained, first, rows, labels, weights, training, noise, prior.task.loss()
        )
        with settings.progress("posterior", training.epochs) as advance:
            result = trainer.train(advance)
        if widths:
            result = result._replace(posterior=widen(result.posterior, plan))
        results.append(_Trained(family, start, result, _estimate(prior.task, family, result, n)))
    return min(results, key=lambda one: one.estimate)
