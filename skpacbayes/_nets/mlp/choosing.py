"""Train networks of several kinds on the prior rows, and choose among them. It costs no δ."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse

from ..._data.rows import Matrix
from ..fitted.sampling import fixed_logits
from ..fitting import Labelled
from ..tensors import Rows
from . import defaults, kinds
from .bins import Bins
from .kinds import Kind
from .pretraining import LogisticSolver, Pretrainer, PretrainSettings, whitening
from .priors import Prior

_FEWEST_ROWS = 60
_MOST_ROWS = 8000
_FIRST_STAGE = 0.4  # of a trial, after which the kinds that are clearly behind stop
_N_FINALISTS = 3
_BIN_ROWS = 10_000


def n_tried_folds(n_prior_rows: int, n_inputs: int) -> int:
    if n_prior_rows < _FEWEST_ROWS:
        return 0
    return defaults.trial_folds(min(n_prior_rows, _MOST_ROWS), n_inputs)[1]


def choose(prior: Prior, prior_rows: Labelled) -> list[kinds.Kind]:
    """Return the kind that does best after a short training, and a second if averaging helps.

    Few rows cannot tell the best kinds apart, so then all of those are returned.
    """
    settings, task, data = prior.settings, prior.task, prior_rows.take(slice(0, _MOST_ROWS))
    n_rows, n_inputs = data.rows.shape
    held_out = data.folds(*defaults.trial_folds(n_rows, n_inputs))
    if n_rows < _FEWEST_ROWS or not held_out.any(1).all():
        return [kinds.narrowed(task.menu.fallback, n_inputs)]
    is_relu, losses = prior.activation == "relu", task.soft_risk(data, np.nonzero(held_out)[1])

    def blend(*logits: np.ndarray) -> np.ndarray:
        return np.asarray(sum(own / task.blend_divisor(own) for own in logits))

    def ranked(running: list[Members]) -> list[tuple[Members, np.ndarray, np.ndarray]]:
        logits = [np.concatenate(members.held_out_logits()) for members in running]
        results = zip(running, logits, map(losses, logits), strict=True)
        return sorted(results, key=lambda result: result[2].mean())

    running = [
        Members(prior, kind, defaults.trial(settings, kind, n_rows), data, held_out)
        for kind in task.menu.candidates(n_inputs, _n_numeric(data.rows) if is_relu else 0)
    ]
    with settings.progress("choosing", len(running) + _N_FINALISTS, "network") as advance:
        for members in running:
            members.train(_FIRST_STAGE)
            advance()
        results = ranked(running)[:_N_FINALISTS]
        running = [one for one, _, own in results if not _is_clearly_positive(own - results[0][2])]
        if len(running) == 1 or (is_relu and n_rows <= task.menu.averages_up_to):
            return [members.kind for members in running]
        for members in running:
            members.train(1)
            advance()
    (best, logits, best_losses), *others = ranked(running)
    options = [(best_losses.mean(), [best.kind])] + [
        (losses(blend(logits, own)).mean(), [best.kind, other.kind])
        for other, own, _ in others
        if is_relu and best.kind.hidden and other.kind.hidden
    ]
    return min(options, key=lambda option: option[0])[1]


def is_wide(rows: Matrix) -> bool:
    """Say whether the rows are sparse, or have too many columns for a kind that bins them all."""
    return bool(sparse.issparse(rows) or rows.shape[1] > kinds.MOST_BINS)


def _is_clearly_positive(differences: np.ndarray) -> bool:
    return bool(differences.mean() > 3 * differences.std() / np.sqrt(len(differences)))


def _n_numeric(rows: Matrix) -> int:
    if is_wide(rows):
        return 0
    n_steps = (np.diff(np.sort(rows[:500], axis=0), axis=0) > 0).sum(0)
    return int((n_steps > 1).sum())


class Members:
    """Networks of one kind in training.

    `held_out` is a (members, rows) mask. `start` replaces the random initial weights.
    """

    def __init__(
        self,
        prior: Prior,
        kind: Kind,
        plan: PretrainSettings,
        data: Labelled,
        held_out: np.ndarray,
        start: list[np.ndarray] | None = None,
    ) -> None:
        settings = prior.settings
        self.kind, self.plan, self._data, self._held_out = kind, plan, data, held_out
        rows, self._whitening = data.rows, whitening(data.rows) if kind.ridge else None
        if self._whitening is not None:
            rows = rows @ self._whitening[:-1] + self._whitening[-1]
        self._activation, self._rows = prior.activation, Rows(rows, settings.device)
        self._labels, _ = prior.task.targets(data.labels)
        self._bins = Bins.fit(data.rows[:_BIN_ROWS], kind.n_bins) if kind.n_bins else None
        n_inputs = len(self._bins.columns) if self._bins else data.rows.shape[1]
        members = [
            start or _initial_weights(prior, [n_inputs, *kind.hidden], data.labels[~own], index)
            for index, own in enumerate(held_out)
        ]
        weights, scales = [np.stack(layer) for layer in zip(*members, strict=True)], None
        if kind.focus:
            gains = _focus(
                data._replace(labels=prior.task.groups(data.labels)), ~held_out, kind.focus
            )
            weights[0] *= gains
            scales = [self._batched(gains), *[np.ones(1)] * len(kind.hidden)]
        self._trainer: Pretrainer | LogisticSolver
        if kind.ridge:
            self._trainer = LogisticSolver(self._batched(weights[0]), kind.ridge)
            return
        self._trainer = Pretrainer(
            list(map(self._batched, weights)),
            self._activation,
            plan,
            settings.noise(settings.seeds.pretraining),
            scales,
            self._bins.features(settings.device) if self._bins else lambda x: x,
            prior.task.loss(),
        )

    @staticmethod
    def _batched(stack: np.ndarray) -> np.ndarray:
        """Drop the members' axis if there is only one, which is quicker."""
        return stack[0] if len(stack) == 1 else stack

    def train(
        self,
        until: float,
        advance: Callable[[], object] = lambda: None,
        *,
        on_all_rows: bool = False,
    ) -> None:
        """Go on until this share of the plan."""
        seen = self._batched(~self._held_out | on_all_rows)
        weights = torch.tensor(seen, dtype=torch.float32, device=self._rows.device)
        epoch = round(until * self.plan.epochs)
        self._trainer.train(self._rows, self._labels, weights, epoch, advance)

    def networks(self) -> list[list[np.ndarray]]:
        stacks = [stack.reshape(-1, *stack.shape[-2:]) for stack in self._trainer.weights()]
        if self._whitening is not None:
            biases = stacks[0][:, -1]
            stacks[0] = self._whitening @ stacks[0][:, :-1]
            stacks[0][:, -1] += biases
        members = map(list, zip(*stacks, strict=True))
        return list(map(self._bins.before, members) if self._bins else members)

    def held_out_logits(self) -> list[np.ndarray]:
        return [
            fixed_logits(network, self._activation, self._data.rows[own])
            for network, own in zip(self.networks(), self._held_out, strict=True)
        ]


def column_squares(rows: Matrix) -> np.ndarray:
    """Return the mean square of each column."""
    if sparse.issparse(rows):
        squares = np.bincount(rows.indices, np.square(rows.data, dtype=np.float64), rows.shape[1])
    else:
        squares = np.einsum("ij,ij->j", rows, rows, dtype=np.float64)
    return np.asarray(squares / rows.shape[0])


def _initial_weights(
    prior: Prior, sizes: list[int], labels: np.ndarray, member: int
) -> list[np.ndarray]:
    weights = prior.initial_weights(sizes, [np.sqrt(3)] * len(sizes), member)
    if len(sizes) == 1:  # no symmetry needs breaking
        weights[0][:] = 0
    weights[-1][-1] += prior.task.initial_biases(labels)
    return weights


def _focus(data: Labelled, seen: np.ndarray, power: float) -> np.ndarray:
    """Return (members, columns + 1, 1) gains, from the variance that lies between classes."""
    gains, n_classes, squares = [], data.labels.max() + 1, column_squares(data.rows)
    for own in map(np.flatnonzero, seen):
        entries = np.ones(len(own), np.float32), (data.labels[own], own)
        by_class = sparse.csr_array(entries, (n_classes, len(data.labels)))
        sums, counts = by_class @ data.rows, np.maximum(1, by_class.sum(1))
        mean = np.ravel(sums.sum(0)) / len(own)
        between = np.ravel((sums * sums).T @ (1 / counts)) / len(own) - mean**2
        explained = np.clip(between / np.maximum(squares - mean**2, 1e-4 * squares + 1e-30), 0, 1)
        by_chance = (n_classes - 1) / len(own)
        explained = np.maximum(explained - by_chance, explained / 10)
        gain = ((explained + 1e-4) / (explained.max() + 1e-4)) ** power
        gains.append(np.append(gain / np.mean(gain**2) ** 0.25, 1))
    return np.array(gains)[:, :, None]
