"""The rows that are scored, what a model said about them, and the means that are bounded."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

# From the truth and the predictions of some rows to one value for each.
RowFunction = Callable[[np.ndarray, np.ndarray], Any]
Rows = np.ndarray | slice


class Grouping(NamedTuple):
    names: list[str]
    codes: np.ndarray  # each row's position among the names
    column: str | None = None


@dataclass(frozen=True, eq=False)
class Sample:
    """All that belongs to each row, joined. Rows are independent, or else their subjects are."""

    truth: np.ndarray  # positions among `classes`, or numbers if there are none
    classes: list[Any] | None = None
    n_listed: int = 0  # the first classes: a model's own, or else those in the truth
    found_classes: bool = False  # they were read from these rows, and not from a model
    subjects: np.ndarray | None = None
    weights: np.ndarray | None = None  # as shares of `max_weight`
    max_weight: float | None = None
    groups: Mapping[Any, Grouping] = field(default_factory=dict)  # for each risk that has some
    grades: list[Any] | None = None  # the order that the truth declares, if it does
    scale: float | None = None  # of a regressor's target, known without these rows

    @classmethod
    def of(cls, truth: np.ndarray, classes: np.ndarray | None, **others: Any) -> Sample:
        """Describe rows for a model with these classes, or for a regressor."""
        if classes is None:
            return cls(truth, **others)
        return cls(truth, classes.tolist(), len(classes), **others)

    def take(self, rows: np.ndarray) -> Sample:
        return replace(
            self,
            truth=self.truth[rows],
            subjects=None if self.subjects is None else self.subjects[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups={key: one._replace(codes=one.codes[rows]) for key, one in self.groups.items()},
        )

    @cached_property
    def listed(self) -> list[Any]:
        return (self.classes or [])[: self.n_listed]

    @cached_property
    def has_unlisted_truth(self) -> bool:
        """Whether some rows are of a class that the model does not know."""
        return self.classes is not None and bool((self.truth >= self.n_listed).any())

    @cached_property
    def _positions(self) -> dict[Any, int]:
        known = (self.classes or []) if self.found_classes else self.listed
        return {label: position for position, label in enumerate(known)}

    def position(self, label: Any) -> int:
        if not isinstance(label, Hashable) or label not in self._positions:
            known = some_of(list(self._positions))
            raise ValueError(f"The risk names the label {label!r}, which is not among {known}.")
        return self._positions[label]

    @cached_property
    def rows_by_class(self) -> list[np.ndarray]:
        return _rows_by_code(self.truth, len(self.classes or []))

    @cached_property
    def rows_by_group(self) -> dict[Any, list[np.ndarray]]:
        return {key: _rows_by_code(one.codes, len(one.names)) for key, one in self.groups.items()}

    @property
    def unit(self) -> str | None:
        return None if self.subjects is None else "subject"

    @cached_property
    def _owners(self) -> np.ndarray:
        units = np.arange(len(self.truth)) if self.subjects is None else self.subjects
        return np.unique(units, return_inverse=True)[1]

    @cached_property
    def n(self) -> int:
        return len(self.truth) if self.subjects is None else int(self._owners.max(initial=-1)) + 1

    def is_constant_in_subjects(self, codes: np.ndarray) -> bool:
        """Tell whether all the rows of each subject have the same code."""
        of_subject = np.empty(self.n, codes.dtype)
        of_subject[self._owners] = codes
        return bool((of_subject[self._owners] == codes).all())

    def terms(self, values: np.ndarray, rows: Rows = slice(None)) -> np.ndarray:
        """Return the independent terms: the `values` of these rows, or each subject's mean."""
        if self.subjects is None:
            return values
        order = np.argsort(values, kind="stable")  # so that no order of the rows rounds otherwise
        owners = self._owners[rows][order]
        if len(owners) < self.n:  # or each of many classes would cost as much as all the subjects
            owners = np.unique(owners, return_inverse=True)[1]
        sizes, sums = np.bincount(owners), np.bincount(owners, values[order])
        return np.minimum(1.0, sums[sizes > 0] / sizes[sizes > 0])

    @property
    def majority_error(self) -> float:
        """The error of always guessing the commonest class."""
        weights = np.ones(len(self.truth))
        if self.subjects is not None:
            weights /= np.bincount(self._owners)[self._owners]
        order = np.argsort(weights, kind="stable")
        return max(0.0, float(1 - np.bincount(self.truth[order], weights[order]).max() / self.n))


def _rows_by_code(codes: np.ndarray, n_codes: int) -> list[np.ndarray]:
    sizes = np.bincount(codes, minlength=n_codes)
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")  # a radix sort
    return np.split(order, sizes.cumsum()[:-1])


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What a model said: one prediction for each row, or else `n_draws` of them.

    With draws, row `rows[i]` was given `predicted[i]` in `counts[i]` of them.
    """

    predicted: np.ndarray
    rows: np.ndarray | None = None
    counts: np.ndarray | int = 1
    n_draws: int = 1

    @classmethod
    def of_counts(cls, counts: np.ndarray) -> Outcomes:
        """Read how often each row was given each class."""
        rows, predicted = np.nonzero(counts)
        return cls(predicted, rows, counts[rows, predicted], int(counts[0].sum()))

    @classmethod
    def of_draws(cls, draws: np.ndarray) -> Outcomes:
        """Read an array of shape (rows, draws)."""
        return cls(draws.ravel(), np.arange(len(draws)).repeat(draws.shape[1]), 1, draws.shape[1])

    def take(self, rows: np.ndarray) -> Outcomes:
        """Return what was said about these rows, which must be in increasing order."""
        if self.rows is None:
            return Outcomes(self.predicted[rows])
        kept = np.isin(self.rows, rows)
        counts = self.counts if isinstance(self.counts, int) else self.counts[kept]
        positions = rows.searchsorted(self.rows[kept])
        return Outcomes(self.predicted[kept], positions, counts, self.n_draws)

    def average(self, function: RowFunction, truth: np.ndarray, rows: Rows) -> np.ndarray:
        """Return the function's value for each of these rows, averaged over the row's draws."""
        if self.rows is None:
            return np.asarray(function(truth[rows], self.predicted[rows]))
        totals = self.counts * function(truth[self.rows], self.predicted)
        return np.bincount(self.rows, totals, len(truth))[rows] / self.n_draws


@dataclass(frozen=True, eq=False)
class Mean:
    """The loss whose mean a `Risk` bounds.

    Parameters
    ----------
    loss : callable, default=numpy.not_equal
        ``loss(truth, predicted)`` takes two arrays, in which a class is its position among
        ``sample.classes``. It returns each row's loss **as a share of the range**: 0 stands for
        ``low`` and 1 for ``high``. That must depend on the row alone. Other values are an error.
    rows : ndarray of int, optional
        The positions of the rows that the risk is about; by default all. Whether a row is among
        them must follow from that row alone, and not from the model.
    among : callable, optional
        Like ``loss``, but it marks the rows that count, which may depend on the predictions, as in
        a precision.
    low, high : float, default=0 and 1
        The range of the loss in its own units, as in the risk's `Statement`.
    true_class : int, optional
        The position of a class, if ``rows`` are all of that class.

    Examples
    --------
    A shortfall in the target's units, of which no more than 10 counts:

    >>> shortfall = Mean(lambda truth, predicted: (truth - predicted).clip(0, 10) / 10, high=10)
    """

    loss: RowFunction = np.not_equal
    rows: Rows = field(default_factory=lambda: slice(None))
    among: RowFunction | None = None
    low: float = 0.0
    high: float = 1.0
    true_class: int | None = None

    def complement(self) -> Mean:
        return replace(self, loss=lambda truth, predicted: 1.0 - self.loss(truth, predicted))

    def counted(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        if self.among is None:
            return np.ones(len(truth), bool)
        return _shares(self.among, truth, predicted)

    def counted_loss(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        losses = _shares(self.loss, truth, predicted)
        return losses if self.among is None else losses * self.counted(truth, predicted)


def _shares(function: RowFunction, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Call a function that may be a user's. Every proof needs a value in [0, 1] for each row."""
    values = np.asarray(function(truth.copy(), predicted.copy()))  # as it may work in place
    if values.shape != truth.shape:
        raise ValueError(
            f"A Mean's function must return one value for each of {len(truth):,} rows; it returned "
            f"the shape {values.shape}."
        )
    if values.dtype == bool:
        return values
    if len(outside := values[~((values >= 0) & (values <= 1))]):
        raise ValueError(
            f"A Mean's function returned {outside[0]} for a row. It must give shares of its range, "
            "from 0 for low to 1 for high."
        )
    return values.astype(np.float64, copy=False)


def some_of(labels: Sequence[Any], most: int = 20) -> str:
    """List labels or groups in a message."""
    return f"{list(labels[:most])}" + f" and {len(labels) - most:,} more" * (len(labels) > most)


def total(values: np.ndarray) -> float:
    """Return a sum that is the same in any order."""
    return float(values.sum() if values.dtype == bool else np.sort(values).sum())
