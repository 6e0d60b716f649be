"""The mean of a score for each item, where higher is better. Its loss is the shortfall."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from .losses import RegressionRisk
from .proofs import Proof
from .record import Record
from .risk import Printed, Risk, Statement
from .sample import Mean, Sample


@dataclass(frozen=True)
class MeanScore(RegressionRisk):
    """The scores take the place of predictions, and no truth is read."""

    low: float
    high: float
    kind = "mean_score"
    quantity = "shortfall"
    is_share = False

    def __post_init__(self) -> None:
        are_numbers = isinstance(self.low, Real) and isinstance(self.high, Real)
        if not (are_numbers and 0 < self.high - self.low < math.inf):
            raise ValueError(
                f"low and high must be finite numbers, with low the lower; got {self.low!r} and "
                f"{self.high!r}."
            )

    def statement(self, sample: Sample) -> Statement:
        low, high = float(self.low), float(self.high)
        return Statement(
            "shortfall",
            f"the amount by which the mean score on new items falls short of {high:.15g}",
            "mean score",
            range=(0.0, high - low),
            details={"worst": low, "best": high},
            assumptions=(
                f"An item's score depends on that item alone, and lies between {low:.15g} and "
                f"{high:.15g} for any item. That range was not taken from these items.",
            ),
        )

    def mean(self, sample: Sample) -> Mean:
        low, high = float(self.low), float(self.high)

        def shortfall(_: np.ndarray, scores: np.ndarray) -> np.ndarray:
            within = scores.clip(low, high)
            # Scores in float32 may pass a limit by its rounding.
            if len(outside := scores[~np.isclose(scores, within, rtol=1e-7, atol=0)]):
                raise ValueError(
                    f"A score is {outside[0]:.8g}, outside the range from low={low:g} to "
                    f"high={high:g}. Give the range of the scale, and not that of these scores."
                )
            return (high - within) / (high - low)

        return Mean(shortfall, high=high - low)

    def observed(self, proof: Proof) -> str:
        _, is_mean, rows = super().observed(proof).partition(" a row")
        score = self.high - (self.high - self.low) * proof.measure(self.mean(proof.sample))
        return f"a mean score of {score:.4g}{rows}" if is_mean else "no rows"

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        return cls(record._definition["worst"], record._definition["best"])

    @classmethod
    def headline(cls, record: Record, printed: Printed) -> str:
        what = "gain over the baseline" if record._definition.get("baseline") else "mean score"
        limits = f"{printed.floor} <= {what} <= {printed.ceiling}"
        return (limits if printed.ceiling else f"{what} >= {printed.floor}") + cls.scope(record)

    @classmethod
    def conclusion(cls, record: Record, printed: Printed) -> str:
        if not record._definition.get("baseline"):
            return super().conclusion(record, printed)
        gain = f"the mean score's gain over the baseline{cls.scope(record)} is {printed.metric}"
        if (record.lower_bound or 0) > 0:
            return f"{gain}. This proves the system worse"
        return gain if record.bound < 0 else f"{gain}. This does not prove the system better"
