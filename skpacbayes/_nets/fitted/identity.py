"""Recognise the training set, and its prior rows, from a summary that gives away no row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._certify.wrapped_model import NotTrainingSetError
from ..._checks.diagnostics import is_irregular
from ..._checks.reuse import Marks, are_mostly_distinct, label_words, memory_of, sequence_digest
from ..._data.labels import coarse_labels
from ..._data.rows import Matrix, chunks, combine, counters, hash_rows, mix, stored_width
from .sampling import KeyedNoise

_SKETCH_SIZE = _N_SUMS = 3
# Of the sums, in units of the rows' spread times √n: far above rounding, far below another row.
_TOLERANCE, _TOLERANCE_IN_ANY_ORDER = 1e-3, 2e-2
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
        directions = _gaussians(rows.shape[1], _SKETCH_SIZE)
        parts = chunks(rows.shape[0], stored_width(rows))
        sketches = np.concatenate([rows[part] @ directions for part in parts])
        return cls(combine(hash_rows(rows), label_words(truth)), sketches, truth, cells)

    @property
    def keyings(self) -> list[np.ndarray]:
        """Keys for the rows, the finest first. Rows with equal keys are the same to the model."""
        refined = [] if self.cells is None else [combine(self.hashes, self.cells)]
        return [*refined, self.hashes]

    @property
    def numbers(self) -> np.ndarray:
        return np.column_stack([self.sketches, self.truth])

    def memory(self, subjects: np.ndarray | None) -> list[Marks]:
        hashes = self.hashes if self.cells is None else mix(self.cells.copy())
        return memory_of(hashes, self.truth, subjects)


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
    label_digests: tuple[str, str]  # in their order, and sorted
    centres: np.ndarray  # of the sketches and of y, both rounded coarsely
    scales: np.ndarray
    sums: np.ndarray  # in units of their tolerance, and rounded to it
    is_scored_by_position: bool = False  # as before format 4, if the rows come in their own order

    @classmethod
    def of(
        cls, prints: RowPrints, prior_indices: np.ndarray, subjects: np.ndarray | None
    ) -> TrainingSet:
        n, numbers = len(prints.truth), prints.numbers
        is_prior, splits = np.isin(np.arange(n), prior_indices), []
        for keys in prints.keyings:
            order, digest = _hash_order(keys, subjects, np.arange(n))
            splits.append((digest, np.packbits(is_prior[order])))
        medians = np.median(numbers, axis=0)
        scales = np.array(list(map(_rough_spread, numbers.T, medians)))
        centres = np.round(medians / scales) * scales
        sums = np.round(_sums(numbers, centres, scales))
        owners = None if subjects is None else _in_order_of_appearance(subjects)
        return cls(n, tuple(splits), owners, _label_digests(prints.truth), centres, scales, sums)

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
        is_in_order = self._is_in_order(given, by_labels_alone)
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
                raise _refusal(self._mismatch(given, subjects))
            owners = self.owners
            order, _ = _hash_order(keyings[0], owners, ranks)
        # Equal rows that stood together would look like a run of dependent ones.
        order = order[np.argsort(mix(counters(n)))]
        if self.is_scored_by_position and is_in_order:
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

    def is_same_set(self, given: RowPrints, by_labels_alone: bool) -> bool:
        """Tell whether these are all the training rows, even if they were rounded or changed."""
        if len(given.truth) != self.n_rows:
            return False
        in_order, in_any_order = np.equal(_label_digests(given.truth), self.label_digests)
        if (in_any_order and by_labels_alone) or self._is_in_order(given, False):
            return True
        return (in_order and is_irregular(coarse_labels(given.truth))) or self._is_shuffled(given)

    def _agreeing(self, given: RowPrints) -> np.ndarray:
        return np.abs(_sums(given.numbers, self.centres, self.scales) - self.sums) <= 2

    def _is_in_order(self, given: RowPrints, by_labels_alone: bool) -> bool:
        if given.truth.dtype.kind != "f" and _label_digests(given.truth) != self.label_digests:
            return False
        agreeing = self._agreeing(given)[:_N_SUMS]
        return bool((agreeing[:, -1] if by_labels_alone else agreeing).all())

    def _is_shuffled(self, given: RowPrints) -> bool:
        return are_mostly_distinct(given.hashes) and bool(self._agreeing(given)[_N_SUMS:].all())

    def _mismatch(self, given: RowPrints, subjects: np.ndarray | None) -> str:
        if self.owners is not None:
            return (
                "their values, labels or subjects differ from those in fit. Rows in another order "
                "need their subjects= too, and rows that were rounded need fit's order"
            )
        if self._is_shuffled(given):
            return "they were changed a little, as by rounding, so pass them in fit's order"
        return "their number is right, but their values or labels differ from those in fit"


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
        codes = np.unique(subjects, return_inverse=True)[1]
        totals = np.zeros(codes.max() + 1, dtype=np.uint64)
        np.add.at(totals, codes, mix(keys.copy()))
        contents = totals[codes]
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


def _sums(numbers: np.ndarray, centres: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Sum each column with Gaussian weights by position, and then in ways that ignore the order."""
    n = len(numbers)
    with np.errstate(over="ignore"):  # unshrunk, one outlier would show in every sum
        shrunk = np.arcsinh(np.nan_to_num((numbers - centres) / scales))
    in_order = _gaussians(n, _N_SUMS, start=1 << 40).T @ shrunk / _TOLERANCE
    waves = [np.sin(k * shrunk + 1).sum(0) / _TOLERANCE_IN_ANY_ORDER for k in range(1, _N_SUMS + 1)]
    return np.vstack([in_order, *waves]) / np.sqrt(n)


def _rough_spread(values: np.ndarray, median: float) -> float:
    """Return a power of two. Equal rows may round differently, which is no spread."""
    sizes = np.abs(values - median)
    sizes = sizes[sizes > 1e-10 * abs(median)]
    return float(2 ** np.round(np.log2(np.median(sizes)))) if len(sizes) else 1.0


def _label_digests(truth: np.ndarray) -> tuple[str, str]:
    return sequence_digest(coarse_labels(truth)), sequence_digest(np.sort(label_words(truth)))


def _in_order_of_appearance(subjects: np.ndarray) -> np.ndarray:
    _, firsts, codes = np.unique(subjects, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts)).astype(np.uint64)[codes]


def _n_distinct(values: np.ndarray) -> int:
    return len(np.unique(values))
