"""A prior centred on a network that is trained, and perhaps chosen, on the prior rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._data.rows import Matrix
from ..fitted.posterior import ErrorSize, Trunk, as_layers, best_shift, trunk_outputs
from ..fitted.sampling import fixed_logits
from ..fitting import Labelled
from ..settings import n_prior_rows
from . import defaults, kinds
from .bins import Hats
from .choosing import Members, choose, column_squares, is_wide, n_tried_folds
from .family import MAX_ROWS, PriorFamily, fixed_grids, lambdas_for_noise, round_down
from .losses import SHARE_BEYOND
from .priors import Prior, Start
from .tasks import HeldOut

_MOST_SIZE_ROWS = 8000
_LEVELS = np.linspace(0, 1, 401)
_FEWEST_ROWS = 100
_FLOORS = (0.5, 0.2, 0.05)  # as shares of the mean error
# A varying size must make the intervals this much narrower, as it was picked on the same rows.
_LEAST_GAIN = 0.99

# From rows and numbers to a network, and its outputs for those rows from before it saw them.
Regress = Callable[[Labelled], tuple[list[np.ndarray], np.ndarray]]


class Trained(NamedTuple):
    networks: list[list[np.ndarray]]  # whose logits add up
    held_out: HeldOut


class LearnedPrior(Prior):
    """One network of the given shape."""

    kind = "learned"
    follows_class_weight = True

    @property
    def is_encoded(self) -> bool:
        return self.settings.scales_inputs

    @property
    def n_directions(self) -> int:
        return defaults.subspace_size(near_prior=True)

    def n_prior_rows(self, n_rows: int) -> int:
        share = self.settings.prior_fraction or self.task.prior_share(n_rows)
        return n_prior_rows(share, n_rows)

    def family(self, prior_rows: Labelled, n_bound: int) -> PriorFamily:
        """Train the prior's network. λ comes from the prior rows too, so it costs nothing."""
        factors = self.column_gains if self.is_encoded else _gains(prior_rows.rows)
        data, gains = prior_rows, np.ones((prior_rows.rows.shape[1], 1))
        if factors is not None:
            data, gains = data._replace(rows=_scaled(data.rows, factors)), factors[:, None]
        networks, held_out = self._networks(data, gains)
        trunk, means = self._split(_on_unscaled_rows(networks, gains))
        means[-1], noise_sd, confusion, temperature = self.task.tune(means[-1], data, held_out)

        some = prior_rows.rows[:: 1 + len(data.labels) // MAX_ROWS]
        inputs = trunk_outputs(trunk, self.activation, some)
        lambdas = lambdas_for_noise(means, self.activation, inputs, noise_sd)
        if self.settings.lambda_grid is not None:
            lambdas = round_down(self.settings.lambda_grid, lambdas)
        profiles, grids = [np.array(1.0)] * len(means), fixed_grids(lambdas)
        family = PriorFamily(means, profiles, grids, self.activation, False, confusion, trunk)
        error_size = self._error_size(data, gains, Trained(networks, held_out))
        return replace(family, error_size=error_size, temperature=temperature)

    def _error_size(self, data: Labelled, gains: np.ndarray, trained: Trained) -> ErrorSize | None:
        """Learn where a regressor's networks err most. A classifier has no such size."""
        if (kind := self.task.menu.for_error_size) is None:
            return None

        def regress(sizes: Labelled) -> tuple[list[np.ndarray], np.ndarray]:
            networks, (logits, _) = self._train([narrowed], sizes)
            trunk, (last,) = _side_by_side(_on_unscaled_rows(networks, gains))
            return [*as_layers(trunk), last], logits[:, -1]

        # Every row needs an output from a member that had not seen it, so all members stay.
        narrowed = replace(kinds.narrowed(kind, len(gains)), n_members=kind.n_members)
        logits, index = (part[:_MOST_SIZE_ROWS] for part in trained.held_out)
        data, early = data.take(index), logits[:, -1]
        # The early networks' common bias is noise of the training, which its end removes.
        final = np.sum([fixed_logits(n, self.activation, data.rows) for n in trained.networks], 0)
        predicted = early + np.median(final[:, -1] - early) if len(index) else early
        can_vary = self.activation == "relu"  # which alone carries a prediction through a layer
        return fit_error_size(data, predicted, regress if can_vary else None)

    def start(self, family: PriorFamily, bound_rows: Labelled) -> Start:
        return Start([grid._limits()[0] for grid in family.grids], family.means)

    def _split(self, networks: list[list[np.ndarray]]) -> tuple[Trunk, list[np.ndarray]]:
        """Return the layers that stay fixed, and those that are drawn."""
        (network,) = networks
        return (), network

    def _networks(self, data: Labelled, gains: np.ndarray) -> Trained:
        """Train on `data`, whose columns were scaled by the factors `gains`."""
        return self._train([self.task.menu.given_shape(self.hidden_sizes, self.is_encoded)], data)

    def _train(
        self, chosen: list[kinds.Kind], data: Labelled, start: list[np.ndarray] | None = None
    ) -> Trained:
        """Train and average these kinds.

        Held-out rows join the training late, unless they must calibrate the class weights.
        """
        settings, task, n_rows = self.settings, self.task, len(data.labels)
        masks = [task.held_out(data, kind.n_members) for kind in chosen]
        index = np.flatnonzero(np.all([mask.any(0) for mask in masks], axis=0))
        networks, logits = [], np.zeros((len(index), max(2, self.n_outputs)))
        for kind, mask in zip(chosen, masks, strict=True):
            plan = defaults.prior_network(settings, kind, n_rows)
            members = Members(self, kind, plan, data, mask, start)
            with settings.progress("prior", plan.epochs) as advance:
                members.train(1 if settings.class_weight else defaults.VALIDATION_UNTIL, advance)
                summed = np.zeros((n_rows, logits.shape[1]))
                np.add.at(summed, np.nonzero(mask)[1], np.concatenate(members.held_out_logits()))
                members.train(1, advance, on_all_rows=True)
            own, weight = members.networks(), 1 / kind.n_members
            if len(chosen) > 1:
                some = data.rows[:MAX_ROWS]
                weight /= task.blend_divisor(fixed_logits(own[0], self.activation, some))
            networks += [[*network[:-1], weight * network[-1]] for network in own]
            logits += weight * summed[index] * (kind.n_members / mask.sum(0)[index, None])
        return Trained(networks, HeldOut(logits, index))


class ChosenPrior(LearnedPrior):
    """An average of the networks that do best on held-out prior rows. The last layer is drawn."""

    def sizes(self, n_inputs: int) -> list[int]:
        return [n_inputs, kinds.first_width(100, n_inputs), self.n_outputs]

    def tried(self, n_rows: int, n_inputs: int) -> list[kinds.Kind]:
        n_folds = n_tried_folds(self.n_prior_rows(n_rows), n_inputs)
        return self.task.menu.candidates(n_inputs, 0) * n_folds

    @property
    def n_directions(self) -> int:
        return 0

    def family(self, prior_rows: Labelled, n_bound: int) -> PriorFamily:
        family = super().family(prior_rows, n_bound)
        if self.settings.lambda_grid is not None:
            return family
        quiet = [defaults.KEPT_VARIANCE * grid._limits()[0] for grid in family.grids]
        return replace(family, quiet_grids=fixed_grids(quiet))

    def _split(self, networks: list[list[np.ndarray]]) -> tuple[Trunk, list[np.ndarray]]:
        return _side_by_side(networks)

    def _networks(self, data: Labelled, gains: np.ndarray) -> Trained:
        hats = Hats.fit(data.rows) if self.activation == "relu" and is_wide(data.rows) else None
        if hats is None:
            return self._train(choose(self, data), data)
        data = data._replace(rows=hats.appended(data.rows))
        networks, held_out = self._train(choose(self, data), data)
        return Trained(list(map(hats.before, networks)), held_out)


def _side_by_side(networks: list[list[np.ndarray]]) -> tuple[Trunk, list[np.ndarray]]:
    """Return the networks' hidden layers, and one last layer that adds up their outputs."""
    if max(map(len, networks)) > 1:
        networks = [_with_hidden_layer(*one) if len(one) == 1 else one for one in networks]
    trunk = tuple(tuple(hidden) for *hidden, _ in networks if hidden)
    lasts = [last for *_, last in networks]
    if not trunk:
        return trunk, [np.sum(lasts, 0)]
    biases = np.sum([last[-1] for last in lasts], 0)
    return trunk, [np.vstack([*(last[:-1] for last in lasts), biases])]


def _with_hidden_layer(layer: np.ndarray) -> list[np.ndarray]:
    """Return a linear model as a ReLU network, by z = relu(z) - relu(-z)."""
    units = np.eye(layer.shape[1])
    return [np.hstack([layer, -layer]), np.vstack([units, -units, np.zeros(len(units))])]


def _on_unscaled_rows(
    networks: list[list[np.ndarray]], gains: np.ndarray
) -> list[list[np.ndarray]]:
    """Take the columns' `gains` into the first layers."""
    return [[first * np.vstack([gains, 1.0]), *rest] for first, *rest in networks]


def _gains(rows: Matrix) -> np.ndarray:
    """Return a factor for each column that makes it suit the trainer's rates.

    Large columns shrink to size 1. If all are small, as in unit-length rows, they grow alike.
    """
    squares = column_squares(rows)
    return np.asarray(np.maximum(np.clip(squares.max(), 1e-30, 1), squares) ** -0.5)


def _scaled(rows: Matrix, gains: np.ndarray) -> Matrix:
    factors = gains.astype(np.float32)
    return rows @ sparse.diags(factors) if sparse.issparse(rows) else rows * factors


def fit_error_size(data: Labelled, predicted: np.ndarray, regress: Regress | None) -> ErrorSize:
    """Return the size, constant or varying, that gives these rows the narrowest intervals."""
    errors = data.labels - predicted
    constant = ErrorSize(np.quantile(errors if len(errors) else 0.0, _LEVELS))
    if regress is None or len(errors) < _FEWEST_ROWS:
        return constant
    # The few largest errors will lie outside any interval, so their size is of no interest.
    sizes = np.minimum(np.abs(errors), np.quantile(np.abs(errors), 0.98))
    if not (unit := float(sizes.mean())):
        return constant
    network, guessed = regress(data._replace(labels=(sizes / unit - 1).astype(np.float32)))
    features = np.column_stack([predicted, guessed, np.ones(len(errors))])
    fitted = np.linalg.lstsq(features, sizes, rcond=None)[0]

    def option(strength: float, floor: float) -> tuple[float, ErrorSize]:
        blend = strength * fitted + (1 - strength) * np.array([0, 0, unit])
        own = np.maximum(features @ blend, floor)
        size = ErrorSize(np.quantile(errors / own, _LEVELS), tuple(network), blend, floor)
        return _reach(size) * float(own.mean()), size

    options = [option(0.5, 0.5 * unit), *(option(1, floor * unit) for floor in _FLOORS)]
    reach, best = min(options, key=lambda one: one[0])
    return best if reach < _LEAST_GAIN * _reach(constant) else constant


def _reach(size: ErrorSize) -> float:
    return best_shift(size.quantiles, 1 - SHARE_BEYOND)[1]
