"""The one fit: split the rows, encode them, let a learner train, and record what it saw.

The split follows from the seed alone, blind to labels and values, and keeps each subject whole.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._checks.reuse import MEMORY
from .._data.fingerprints import row_hashes
from .._data.rows import Matrix, chunks
from .._data.table import Table
from .fitted.encoding import Encoder
from .fitted.identity import RowPrints, TrainingSet
from .fitted.model import FittedModel
from .preprocessing import fit_encoder
from .settings import Settings, n_encoding_rows

_ROW_ORDER = (
    "If the rows were sorted, the probability is also over the seed that split them. For it to "
    "hold with any one seed, shuffle the rows before fit."
)
_SUBJECT_IDS = (
    "The subjects were split by their IDs and a seed, whatever the order of the rows. If an ID "
    "says something about its subject, the probability is also over that seed. For it to hold "
    "with any one seed, give out the IDs at random."
)


@dataclass(frozen=True)
class Shuffle:
    """A random order of the independent units: the subjects, or else the rows."""

    order: np.ndarray  # of the rows, with each unit's together
    ranks: np.ndarray  # of those rows' units
    assumption: str

    @classmethod
    def of(cls, n_rows: int, subjects: np.ndarray | None, seed: int) -> Shuffle:
        # Subjects go by their IDs' hashes. The order of their rows would favour the large ones.
        units = (
            np.arange(n_rows) if subjects is None else np.unique(subjects, return_inverse=True)[1]
        )
        ranks = np.argsort(np.random.default_rng(seed).permutation(units.max() + 1))[units]
        order = np.argsort(ranks, kind="stable")
        shuffle = cls(order, ranks[order], _ROW_ORDER if subjects is None else _SUBJECT_IDS)
        if shuffle.n_units < 2:
            raise ValueError("subjects names only one subject; at least 2 are needed.")
        return shuffle

    @property
    def n_units(self) -> int:
        return int(self.ranks[-1]) + 1

    def split(self, n_units: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the first `n_units` units, and the others."""
        cut = np.searchsorted(self.ranks, n_units)
        return self.order[:cut], self.order[cut:]


class Labelled(NamedTuple):
    rows: Matrix
    labels: np.ndarray
    subjects: np.ndarray | None = None

    def take(self, index: np.ndarray | slice) -> Labelled:
        subjects = None if self.subjects is None else self.subjects[index]
        return Labelled(self.rows[index], self.labels[index], subjects)

    def divide(self, first: np.ndarray, second: np.ndarray) -> tuple[Labelled, Labelled]:
        """Take two disjoint sets of rows. Dense ones overwrite `self.rows`, to spare a copy."""
        if not isinstance(self.rows, np.ndarray):
            return self.take(first), self.take(second)
        index = np.concatenate([first, second])
        for columns in chunks(self.rows.shape[1], len(index)):
            self.rows[: len(index), columns] = self.rows[index, columns]
        subjects = None if self.subjects is None else self.subjects[index]
        both = Labelled(self.rows[: len(index)], self.labels[index], subjects)
        return both.take(slice(len(first))), both.take(slice(len(first), None))

    def subject_weights(self) -> np.ndarray:
        """Return row weights that average 1, and count each subject once, as the bound does."""
        if self.subjects is None:
            return np.ones(len(self.labels))
        _, codes, sizes = np.unique(self.subjects, return_inverse=True, return_counts=True)
        return np.asarray(len(codes) / len(sizes) / sizes[codes])

    def folds(self, n_folds: int, n_members: int) -> np.ndarray:
        """Return the first folds as masks. The rows come shuffled, with each subject's together."""
        units = np.arange(len(self.labels))
        if self.subjects is not None:
            units = np.cumsum(np.r_[False, self.subjects[1:] != self.subjects[:-1]])
        return np.asarray(n_folds - 1 - units % n_folds == np.arange(n_members)[:, None])


class Split(NamedTuple):
    """The encoded rows. Only `prior_rows`, `n` and the encoder may shape a prior."""

    encoder: Encoder
    prior_rows: Labelled
    bound_rows: Labelled
    n: int  # the bound rows, or their subjects


class Fit(NamedTuple):
    models: Iterable[FittedModel]  # to keep one of; each has its share of δ, and no temperature
    bound_rows: Labelled
    attributes: dict[str, Any]  # for the estimator, such as history_


class Learner(ABC):
    """What differs between an MLP's fit and a module's."""

    settings: Settings
    labels: np.ndarray  # of all rows
    model_class: type[FittedModel]
    kind: str  # of prior; see `PriorKind`
    is_encoded: bool  # by `preprocessor="auto"`

    @abstractmethod
    def n_prior_rows(self, n_units: int) -> int:
        """Return how many of the rows, or of the subjects, the prior learns from."""

    def fit_targets(self, labels: np.ndarray) -> bool:
        """Learn y's scale from these rows, if it has one. Return whether anything was learned."""
        return False

    def adapted(self, encoder: Encoder, table: Table) -> Encoder:
        """Return the encoder to use, given one that was fitted on these rows."""
        return encoder

    def check_size(self, encoder: Encoder, table: Table) -> None:  # noqa: B027
        """Raise if the work cannot fit in memory."""

    @abstractmethod
    def conditions(self, data: Labelled) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the prior's assumptions, and those that all the rows show to be broken."""

    @abstractmethod
    def learn(self, split: Split, record: Callable[..., Any]) -> Fit:
        """Train. `record` takes the fields of a `FittedModel` that depend on the training."""


def fit_model(learner: Learner, table: Table, y: np.ndarray, subjects: np.ndarray | None) -> Fit:
    settings, seeds = learner.settings, learner.settings.seeds
    shuffle = Shuffle.of(len(y), subjects, seeds.split)
    n_prior = learner.n_prior_rows(shuffle.n_units)
    n_aside = n_prior or n_encoding_rows(settings.prior_fraction, shuffle.n_units)
    some, _ = shuffle.split(n_aside)
    owners = None if subjects is None else subjects[some]
    encoder, encoding_assumptions, learns = fit_encoder(
        settings, table.take(some), y[some], owners, encodes_by_default=learner.is_encoded
    )
    encoder = learner.adapted(encoder, table.take(some))
    learns |= learner.fit_targets(learner.labels[some])
    n_aside = n_aside if learns else n_prior
    aside, bound_indices = shuffle.split(n_aside)
    learner.check_size(encoder, table)
    data = Labelled(encoder.transform(table), learner.labels, subjects)
    assumptions, violations = learner.conditions(data)
    prints = RowPrints.of(data.rows, data.labels, row_hashes(table.data, np.float32))
    record = partial(
        learner.model_class,
        temperature=1.0,
        training_set=TrainingSet.of(prints, aside, subjects),
        prior_kind=learner.kind,
        prior_indices=np.sort(aside),
        monte_carlo_seed=seeds.monte_carlo,
        assumptions=(
            *([shuffle.assumption] if n_aside else []),
            *assumptions,
            *encoding_assumptions,
        ),
        violations=violations,
        has_bound_rows=not settings.trains_on_all_rows,
    )
    memory = prints.memory(subjects, table.data)
    if settings.trains_on_all_rows:  # the posterior's too, as no bound needs any to be unseen
        bound_rows, n = data.take(shuffle.order), shuffle.n_units
        prior_rows = bound_rows.take(slice(None if n_prior else 0))
    else:
        first, second = shuffle.split(n_prior)[0], np.sort(bound_indices)
        n = shuffle.n_units - n_aside
        prior_rows, bound_rows = data.divide(first, second) if n_aside else (data.take(first), data)
    del data, prints
    fit = learner.learn(Split(encoder, prior_rows, bound_rows, n), record)
    return fit._replace(attributes={**fit.attributes, MEMORY: memory})
