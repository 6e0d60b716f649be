"""The risks that are the mean of a loss on a classifier's scores."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from .error_rates import spelled
from .record import Record
from .risk import Output, Risk, Statement, all_recordable, recordable
from .sample import Mean, Sample, some_of

_ROUNDING = 1e-2  # of a sum of probabilities that were stored with few digits


def _check_columns(scores: np.ndarray, sample: Sample, name: str) -> None:
    if scores.shape[1:] != (sample.n_listed,):
        raise ValueError(f"{name} needs a column of scores for each of {some_of(sample.listed)}.")


@dataclass(frozen=True)
class TopK(Risk):
    """The share of rows whose class is not among the k with the highest scores.

    The certificate is named ``top_<k>_error``, and its ``at_least`` is the floor under the top-k
    accuracy. It reads the scores that `RocAuc` does. A tie goes to the later class, as it does in
    scikit-learn.

    Parameters
    ----------
    k : int
    """

    k: int
    kind = "top_k"
    quantity, compared = "error", "top-k accuracy"
    verb = "missed"

    def __post_init__(self) -> None:
        if isinstance(self.k, bool) or not (isinstance(self.k, Integral) and self.k > 0):
            raise ValueError(f"k must be a positive integer, got {self.k!r}.")

    @property
    def reads(self) -> Output:
        return Output.RANKING

    def statement(self, sample: Sample) -> Statement:
        return Statement(
            f"top_{self.k}_error",
            f"the share of new rows whose class is not among the {self.k} with the highest scores",
            f"top-{self.k} accuracy",
            details={"k": int(self.k)},
        )

    def mean(self, sample: Sample) -> Mean:
        def is_missed(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
            _check_columns(scores, sample, "TopK")
            is_known, classes = truth < sample.n_listed, np.arange(sample.n_listed)
            own = scores[np.arange(len(truth)), truth * is_known][:, None]
            is_ahead = np.where(classes > truth[:, None], scores >= own, scores > own)
            return ~is_known | (is_ahead.sum(1) >= self.k)

        return Mean(is_missed)

    @classmethod
    def from_record(cls, record: Record) -> Risk | None:
        return cls(record._definition["k"])


@dataclass(frozen=True)
class Brier(Risk):
    """The mean squared error of predicted probabilities. It needs fresh rows.

    As in scikit-learn, it is that of one class's probability if there are two classes, and lies in
    [0, 1]. With more it is the sum over the classes, and lies in [0, 2]. The certificate is named
    ``brier``, or ``brier[pos_label]``.

    Parameters
    ----------
    pos_label : optional
        Score this class's probability alone, against all other classes.
    """

    pos_label: Hashable = None
    kind = "brier"
    quantity, compared = "Brier score", "the Brier score"
    is_share = False

    @property
    def reads(self) -> Output:
        return Output.PROBABILITIES

    def _is_sum(self, sample: Sample) -> bool:
        return self.pos_label is None and sample.n_listed > 2

    def statement(self, sample: Sample) -> Statement:
        meaning = "the model's Brier score on new rows"
        if self._is_sum(sample):
            details = {"classes": all_recordable(sample.listed)}
            meaning += ", summed over the classes,"
            return Statement("brier", meaning, range=(0.0, 2.0), details=details)
        if self.pos_label is None:
            return Statement("brier", meaning, details={"classes": all_recordable(sample.listed)})
        label = spelled(self.pos_label, sample)
        meaning += f", for class {label!r},"
        return Statement(f"brier[{label}]", meaning, fields={"label": recordable(label)})

    def mean(self, sample: Sample) -> Mean:
        if self.pos_label is None and sample.n_listed < 2:
            raise ValueError(f"Brier needs two classes or a pos_label; there are {sample.listed}.")

        def loss(truth: np.ndarray, chances: np.ndarray) -> np.ndarray:
            if chances.ndim > 1 or self._is_sum(sample):
                _check_columns(chances, sample, "Brier")
            is_whole = chances.ndim == 1 or (np.abs(chances.sum(1) - 1) <= _ROUNDING).all()
            if not (is_whole and ((chances >= 0) & (chances <= 1)).all()):
                raise ValueError(
                    "A Brier score needs probabilities from 0 to 1, which sum to 1 over classes."
                )
            chances = chances.astype(np.float64)
            if self._is_sum(sample):
                errors = chances - (truth[:, None] == np.arange(sample.n_listed))
                # A class that has no column was given no chance.
                return np.minimum(1, ((errors**2).sum(1) + (truth >= sample.n_listed)) / 2)
            position = self._position(sample)
            own = chances if chances.ndim == 1 else chances[:, position]
            return (own - (truth == position)) ** 2

        return Mean(loss, high=2.0 if self._is_sum(sample) else 1.0)

    def _position(self, sample: Sample) -> int:
        return sample.position(max(sample.listed) if self.pos_label is None else self.pos_label)

    @classmethod
    def from_record(cls, record: Record) -> Risk | None:
        is_recorded = record.label is not None or record._definition.get("classes")
        return cls(record.label) if is_recorded else None
