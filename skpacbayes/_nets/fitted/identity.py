"""Recognise the training set, and its prior rows, from a summary that gives away no row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import StandardScaler

from ..._certify.wrapped_model import NotTrainingSetError
from ..._checks.reuse import Marks, memory_of
from ..._checks.summaries import (
    group_contents,
    label_words,
    rough_scale,
    sequence_digest,
    shrunk,
    sorted_labels_digest,
)
from ..._data.rows import Matrix, chunks, combine, counters, hash_rows, mix, stored_width
from .sampling import KeyedNoise

_SKETCH_SIZE = _N_SUMS = 3
# Of the sums, in units of the rows' spread times √n: far above rounding, far below another row.
_TOLERANCE = 1e-3
_DIFFERENT = (
    "their number is right, but their values or labels differ from those in fit. If they were "
    "rounded, pass them in fit's order"
)
_DIFFERENT_SUBJECTS = f"{_DIFFERENT}. In another order, they need their subjects= too"
_SAME_ORDER = (
    "Equal rows of different subjects are in the order that fit saw. Pass subjects= to certify to "
    "have that checked."
)


def _gaussians(n_rows: int, n_columns: int, start: int = 0) -> np.ndarray:
    return KeyedNoise(mix(counters(n_rows, start)))(n_columns).numpy()


class RowPrints(NamedTuple):
    """What tells rows apart. It would give them away, so it is never stored."""

    hashes: np.ndarray  # of each encoded row with its label
    sketches: np.ndarray  # its projections on a few directions, which survive rounding
    truth: np.ndarray  # positions among the classes, or a regressor's floats
    cells: np.ndarray | None  # hashes from before the encoding; format 1 had none

    @classmethod
    def of(cls, rows: Matrix, truth: np.ndarray, cells: np.ndarray | None = None) -> RowPrints:
        parts = list(chunks(rows.shape[0], stored_width(rows)))
        columns = StandardScaler(with_mean=False)
        for part in parts:
            columns.partial_fit(rows[part])
        # One large column would swamp the plain projections, so others count all columns alike.
        plain = _gaussians(rows.shape[1], _SKETCH_SIZE)
        scaled = plain / columns.scale_[:, None]
        sketches = np.concatenate([rows[part] @ np.hstack([scaled, plain]) for part in parts])
        sketches[:, :_SKETCH_SIZE] -= columns.mean_ @ scaled
        return cls(combine(hash_rows(rows), label_words(truth)), sketches, truth, cells)

    @property
    def keyings(self) -> list[np.ndarray]:
        """Keys for the rows, the finest first. Rows with equal keys are the same to the model."""
        refined = [] if self.cells is None else [combine(self.hashes, self.cells)]
        return [*refined, self.hashes]

    @property
    def numbers(self) -> np.ndarray:
        return np.column_stack([self.sketches, self.truth])

    def sums(self, scales: np.ndarray) -> np.ndarray:
        """Sum each sketch with Gaussian weights by position, in units of the tolerance."""
        # Before format 4 there were only the plain sketches, which come last.
        numbers = shrunk(self.numbers[:, -len(scales) :], *scales.T)
        mixed = numbers[:, :-1] + numbers[:, -1:]  # a sum of the labels alone could be searched
        weights = _gaussians(len(mixed), _N_SUMS, start=1 << 40)
        return np.asarray(weights.T @ mixed / (_TOLERANCE * np.sqrt(len(mixed))))

    def memory(self, subjects: np.ndarray | None, X: Any = None) -> list[Marks]:
        hashes = self.hashes if self.cells is None else mix(self.cells.copy())
        return memory_of(hashes, self.truth, subjects, X)


class Located(NamedTuple):
    order: np.ndarray  # of the given rows, the same however they came
    is_prior: np.ndarray  # in that order
    subjects: np.ndarray | None  # of the rows as they came
    assumptions: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Digests and a few sums of all rows, and which of them the prior saw."""

    n_rows: int
    # For each keying: the digest of all keys, and the prior rows as packed bits in `_hash_order`.
    splits: tuple[tuple[str, np.ndarray], ...]
    owners: np.ndarray | None  # by position, numbers that say only which rows belong together
    sorted_labels: str  # their digest
    scales: np.ndarray  # a rough centre and spread of each sketch, and of y
    sums: np.ndarray  # in units of their tolerance, and rounded to it
    is_migrated: bool = False  # from before format 4

    @classmethod
    def of(
        cls, prints: RowPrints, prior_indices: np.ndarray, subjects: np.ndarray | None
    ) -> TrainingSet:
        n = len(prints.truth)
        is_prior, splits = np.isin(np.arange(n), prior_indices), []
        for keys in prints.keyings:
            order, digest = _hash_order(keys, subjects, np.arange(n))
            splits.append((digest, np.packbits(is_prior[order])))
        scales = np.array(list(map(rough_scale, prints.numbers.T)))
        owners = None if subjects is None else _in_order_of_appearance(subjects)
        labels = sorted_labels_digest(prints.truth)
        return cls(n, tuple(splits), owners, labels, scales, np.round(prints.sums(scales)))

    @property
    def n_units(self) -> int:
        return self.n_rows if self.owners is None else int(self.owners.max()) + 1

    def locate(
        self,
        given: RowPrints,
        prior_indices: np.ndarray,
        subjects: np.ndarray | None,
        extras: np.ndarray | None,
        seed: int,
        *,
        by_labels_alone: bool = False,
    ) -> Located:
        """Find the prior rows among the given ones, or raise.

        `extras` hash what else belongs to each row, such as its group or its weight.
        `by_labels_alone` is for certificates that are already marked as not rigorous.
        """
        if (n := len(given.truth)) != self.n_rows:
            raise _refusal(f"fit saw {self.n_rows:,} rows, and these are {n:,}")
        has_same_labels = sorted_labels_digest(given.truth) == self.sorted_labels
        is_in_order = (by_labels_alone and has_same_labels) or self.is_in_order(given)
        is_prior = np.isin(np.arange(n), prior_indices)
        keyings, units = given.keyings, None if self.owners is None else subjects
        ranks = np.arange(n) if extras is None else _shuffled(keyings[0], extras, seed)
        for keys in keyings if self.owners is None or subjects is not None else ():
            order, digest = _hash_order(keys, units, ranks)
            if (packed := dict(self.splits).get(digest)) is not None:
                is_prior[order], owners = np.unpackbits(packed, count=n), units
                break
        else:  # the rows were rounded, or only their positions tell their subjects
            if not is_in_order:
                raise _refusal(_DIFFERENT if self.owners is None else _DIFFERENT_SUBJECTS)
            owners = self.owners
            order, _ = _hash_order(keyings[0], owners, ranks)
        # Equal rows that stood together would look like a run of dependent ones.
        order = order[np.argsort(mix(counters(n)))]
        if self.is_migrated and is_in_order:  # so that its draws meet the rows as they did
            order = np.arange(n)
        if subjects is not None:
            if owners is not None and _n_distinct(combine(subjects, owners)) > self.n_units:
                raise ValueError(
                    "These subjects divide one that was passed to fit. Pass the same ones, or "
                    "none: the model remembers them."
                )
            return Located(order, is_prior[order], subjects)
        is_in_doubt = owners is not None and extras is not None and _n_distinct(given.hashes) < n
        return Located(order, is_prior[order], owners, (_SAME_ORDER,) if is_in_doubt else ())

    def is_in_order(self, given: RowPrints) -> bool:
        """Tell whether these are the training rows in `fit`'s order, up to rounding."""
        has_classes = given.truth.dtype.kind != "f"
        if len(given.truth) != self.n_rows or (
            has_classes and sorted_labels_digest(given.truth) != self.sorted_labels
        ):
            return False
        return bool(np.abs(given.sums(self.scales) - self.sums).max() <= 2)


def _refusal(reason: str) -> NotTrainingSetError:
    return NotTrainingSetError(
        f"These rows are not the training set: {reason}. certify needs exactly the rows that were "
        "passed to fit. For a fresh sample that played no part in building the model, pass "
        "holdout=True. If the model is a step of a Pipeline, call "
        "skpacbayes.certify(pipeline, X, y)."
    )


def _hash_order(
    keys: np.ndarray, subjects: np.ndarray | None, ranks: np.ndarray
) -> tuple[np.ndarray, str]:
    """Sort the rows by their contents, with each subject's together, and digest those contents.

    A subject is known by its rows, whatever its name. Equal rows go by their `ranks`.
    """
    if subjects is None:
        subjects, contents = np.zeros(len(keys), np.uint64), keys
    else:
        contents = group_contents(keys, subjects)
    # Without all the rows, nobody can tell where one of them comes in this order.
    order = np.lexsort((ranks, keys, subjects, combine(contents, keys.sum(keepdims=True))))
    return order, sequence_digest(combine(keys, contents)[order])


def _shuffled(keys: np.ndarray, extras: np.ndarray, seed: int) -> np.ndarray:
    """Return ranks that are as good as random, and the same in any order of the rows.

    `fit` could not tell equal rows apart, so a random matching is as likely as the true one. A
    sorted one is not: it would tie each group to its own stretch of the split.
    """
    hashes = combine(keys, extras)
    by_hash, copies = np.argsort(hashes, kind="stable"), np.empty(len(keys), dtype=np.intp)
    copies[by_hash] = np.arange(len(keys)) - np.searchsorted(hashes[by_hash], hashes[by_hash])
    return combine(combine(hashes, copies), combine(hashes.sum(keepdims=True), seed))


def _in_order_of_appearance(subjects: np.ndarray) -> np.ndarray:
    _, firsts, codes = np.unique(subjects, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts)).astype(np.uint64)[codes]


def _n_distinct(values: np.ndarray) -> int:
    return len(np.unique(values))
