"""Recognise the training set from what `fit` kept of it, and tell fresh rows from it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from ..._certify.wrapped_model import NotTrainingSetError
from ..._checks.diagnostics import are_too_distinct, repeats_training_rows
from ..._data.rows import Matrix, chunks, combine, counters, hash_rows, mix, stored_width
from .sampling import KeyedNoise

_SKETCH_SIZE = 3
_TOLERANCE = 1e-3  # of the rows' spread: far above rounding, far below another row


def _sketch(rows: Matrix) -> np.ndarray:
    """Project each row on a few fixed directions: a fingerprint that survives rounding."""
    directions = KeyedNoise(mix(counters(rows.shape[1])))(_SKETCH_SIZE).numpy()
    parts = chunks(rows.shape[0], stored_width(rows))
    return np.concatenate([rows[part] @ directions for part in parts])


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """For each training row, in order: a hash of (x, y), a sketch of x, and the label's index."""

    hashes: np.ndarray
    sketches: np.ndarray
    labels: np.ndarray
    cell_hashes: np.ndarray | None = None  # of each row before it was encoded, in float32
    targets: np.ndarray | None = None  # a regressor's y; its labels are all 0

    @classmethod
    def of(cls, rows: Matrix, y: np.ndarray, cell_hashes: np.ndarray | None = None) -> TrainingSet:
        """Describe encoded rows. `y` holds the classes' indices, or a regressor's floats."""
        if y.dtype.kind != "f":
            return cls(combine(hash_rows(rows), y), _sketch(rows), y.astype(np.int32), cell_hashes)
        hashes = combine(hash_rows(rows), (y.astype(np.float64) + 0.0).view(np.uint64))
        return cls(hashes, _sketch(rows), np.zeros(len(y), np.int32), cell_hashes, y.copy())

    def _tolerances(self) -> np.ndarray:
        distances = np.linalg.norm(self.sketches - np.median(self.sketches, axis=0), axis=1)
        rounding = 1e-6 * np.linalg.norm(self.sketches, axis=1)
        return np.asarray(_TOLERANCE * np.median(distances) + rounding)

    def align(self, given: TrainingSet, *, by_labels_alone: bool = False) -> np.ndarray:
        """Return where each training row is among the `given` ones, or raise.

        `by_labels_alone` is for certificates that are already marked as not rigorous.
        """
        if len(given.labels) != len(self.labels):
            reason = f"fit saw {len(self.labels):,} rows, and these are {len(given.labels):,}"
        else:
            for order in (
                _pair_up(self.hashes, given.hashes),
                np.arange(len(self.labels)),
            ):
                if order is not None and self._agrees(given, order, by_labels_alone):
                    return order
            order = self._pair_up_nearest(given)
            if order is not None and self._agrees(given, order, False):
                return order
            reason = "their number is right, but their values or labels differ from those in fit"
        raise NotTrainingSetError(
            f"These rows are not the training set: {reason}. certify needs exactly the rows that "
            "were passed to fit, in any order. For a fresh sample that played no part in building "
            "the model, pass holdout=True. If the model is a step of a Pipeline, call "
            "skpacbayes.certify(pipeline, X, y)."
        )

    def _agrees(self, given: TrainingSet, order: np.ndarray, by_labels_alone: bool) -> bool:
        if not np.array_equal(given.labels[order], self.labels):
            return False
        if self.targets is not None and given.targets is not None:
            spread = np.abs(self.targets - np.median(self.targets))
            rounding = _TOLERANCE * np.median(spread) + 1e-6 * spread
            if not np.allclose(given.targets[order], self.targets, 1e-14, rounding):
                return False
        gaps = np.linalg.norm(given.sketches[order] - self.sketches, axis=1)
        return by_labels_alone or bool((gaps <= self._tolerances()).all())

    def _pair_up_nearest(self, given: TrainingSet) -> np.ndarray | None:
        """Pair rows that were both rounded and shuffled."""
        _, nearest = self._nearest(given, 1)
        return _pair_up(self.hashes, self.hashes[nearest])

    def _nearest(self, given: TrainingSet, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the distance to, and the index of, the rank-th nearest row with the same label."""
        distance = np.full(len(given.labels), np.inf)
        index = np.zeros(len(given.labels), dtype=np.intp)
        for label in np.intersect1d(self.labels, given.labels):
            own, asked = np.flatnonzero(self.labels == label), given.labels == label
            # A tree over many equal points is slow, so each distinct row enters at most twice.
            own = own[_copy_number(self.hashes[own]) < 2]
            gaps, found = KDTree(self.sketches[own]).query(given.sketches[asked], [rank])
            distance[asked], index[asked] = gaps[:, 0], own[np.minimum(found[:, 0], len(own) - 1)]
        return distance, index

    def reused_share(self, given: TrainingSet, bound_indices: np.ndarray) -> float:
        """Return the share of `given` rows that are training rows, if too high for chance, else 0.

        Fresh rows do repeat training rows, about as often as the bound rows do. The prior rows are
        no guide to that, as the encoding was fitted to them.
        """
        n_own, n_given = len(self.labels), len(given.labels)
        if n_own == n_given and (
            _pair_up(self.hashes, given.hashes) is not None
            or self._agrees(given, np.arange(n_own), False)
        ):
            return 1.0
        among_own = self._nearest(self, 2)[0][bound_indices]
        to_own, nearest = self._nearest(given, 1)
        apart = among_own[np.isfinite(among_own) & (among_own > 0)]
        typical = float(np.median(apart)) if len(apart) else 0.0
        share = 0.0
        for radius in typical * np.array([1e-6, 1e-2, 0.3]):  # equal, or equal but rounded
            repeats = to_own <= radius
            # The second test also holds if the training rows were resampled, as in bagging.
            n_matched = len(np.unique(self.hashes[nearest[repeats]]))
            if repeats_training_rows(among_own <= radius, repeats) or are_too_distinct(
                int(repeats.sum()), n_matched, len(np.unique(self.hashes))
            ):
                share = float(repeats.mean())
        return share

    def unlabelled(self) -> TrainingSet:
        return replace(self, labels=np.zeros_like(self.labels), targets=None)


def _pair_up(own: np.ndarray, given: np.ndarray) -> np.ndarray | None:
    """Return `order` with given[order] == own, using each copy once, if there is one."""
    order = np.empty(len(own), dtype=np.intp)
    order[np.argsort(own, kind="stable")] = np.argsort(given, kind="stable")
    return order if np.array_equal(given[order], own) else None


def _copy_number(hashes: np.ndarray) -> np.ndarray:
    """Return how many equal hashes come before each one."""
    order = np.argsort(hashes, kind="stable")
    numbers = np.empty(len(hashes), dtype=np.intp)
    numbers[order] = np.arange(len(hashes)) - np.searchsorted(hashes[order], hashes[order])
    return numbers
