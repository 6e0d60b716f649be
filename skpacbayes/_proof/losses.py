"""The risks of a regressor, and a loss of the user's own. Each bounds a loss of a known range."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import rules
from .budget import Budget
from .proofs import Proof
from .record import Record
from .risk import Output, Printed, Risk, Statement, TooFewRowsError
from .rules import UPPER, Limit
from .sample import Mean, Sample

# The distances that a posterior may be certified at, in units of the target's scale.
_DISTANCES = np.append(0.0, np.geomspace(1e-4, 1e3, 800))


def one_minus(share: float) -> float:
    """Neither 1 - 0.95 nor 1 - 0.07 is what it looks like, so take the stricter reading."""
    return min(1 - share, float(1 - Decimal(str(share))))


def _check_number(name: str, value: Any, wanted: str, holds: Callable[[float], bool]) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not (is_number and holds(float(value))):
        raise ValueError(f"{name} must be a finite number{wanted}, got {value!r}.")


def _errors(proof: Proof) -> np.ndarray:
    return np.abs(proof.outcomes.predicted - proof.sample.truth)


def _error_words(options: Mapping[str, Any]) -> list[str]:
    return [word for word in ("squared", "relative") if options.get(word)]


class RegressionRisk(Risk):
    takes_classes, takes_numbers = False, True


@dataclass(frozen=True)
class Tolerance(RegressionRisk):
    """The share of rows that are off by more than ``atol + rtol * abs(y)``.

    The certificate is named ``beyond_tolerance[...]``.

    Parameters
    ----------
    atol, rtol : float, default=0
        The tolerance in y's units, and as a share of the true value.
    """

    atol: float = 0
    rtol: float = 0
    kind = "tolerance"
    compared = "the share within the tolerance"
    verb = "beyond the tolerance"

    def __post_init__(self) -> None:
        for name in ("atol", "rtol"):
            _check_number(name, getattr(self, name), ", at least 0", lambda value: value >= 0)

    def statement(self, sample: Sample) -> Statement:
        atol, rtol = float(self.atol), float(self.rtol)
        sizes = [f"{atol:.15g}"] * bool(atol or not rtol) + [f"{rtol:.15g}·|y|"] * bool(rtol)
        return Statement(
            f"beyond_tolerance[{' + '.join(sizes)}]",
            f"the share of new predictions that are off by more than {' + '.join(sizes)}",
            "share within the tolerance",
            details={"atol": atol, "rtol": rtol},
        )

    def mean(self, sample: Sample) -> Mean:
        return Mean(lambda y, said: ~(np.abs(said - y) <= self.atol + self.rtol * np.abs(y)))

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        return cls(record._definition["atol"], record._definition["rtol"])

    @classmethod
    def conclusion(cls, record: Record, printed: Printed) -> str:
        return f"{printed.metric} of new predictions{cls.scope(record)} are within the tolerance"


@dataclass(frozen=True)
class MeanError(RegressionRisk):
    """The mean of the absolute error, or of its square, where no error counts as more than ``cap``.

    The certificate is named ``mean_error`` or ``mean_squared_error``, with ``relative_`` before
    ``error`` if it is relative. That of a squared error also states the root.

    Parameters
    ----------
    cap : float
        In y's units. Fix it before you look at the errors; a high cap gives a wide margin.
    squared : bool, default=False
    relative : bool, default=False
        Divide each error by ``abs(y)`` first, as MAPE does. ``cap`` is then such a ratio, and any
        error at ``y = 0`` counts as ``cap``.
    """

    cap: float
    squared: bool = False
    relative: bool = False
    kind = "mean_error"
    quantity = "error"
    is_share = False

    def __post_init__(self) -> None:
        _check_number("cap", self.cap, " above 0", lambda cap: cap > 0)
        _check_number("cap", self.cap, " with a finite square", lambda _: 0 < self._high < math.inf)

    @property
    def _high(self) -> float:
        return float(self.cap) * (float(self.cap) if self.squared else 1)

    def statement(self, sample: Sample) -> Statement:
        words = _error_words(vars(self))
        cap = f"{self.cap:g}" + "·|y|" * bool(self.relative)
        details = {"cap": float(self.cap), "squared": bool(self.squared)}
        return Statement(
            "_".join(["mean", *words, "error"]),
            f"the model's mean {' '.join(words) or 'absolute'} error on new rows, "
            f"where an error above {cap} counts as {self.cap:g},",
            range=(0.0, self._high),
            details=details | ({"relative": True} if self.relative else {}),
        )

    def mean(self, sample: Sample) -> Mean:
        def loss(y: np.ndarray, said: np.ndarray) -> np.ndarray:
            errors = np.abs(said - y)
            if self.relative:
                with np.errstate(all="ignore"):
                    errors = np.where(errors == 0, 0, errors / np.abs(y))
            return np.fmin(errors / self.cap, 1) ** (2 if self.squared else 1)

        return Mean(loss, high=self._high)

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        definition = record._definition
        return cls(definition["cap"], definition["squared"], definition.get("relative", False))

    @classmethod
    def compared_in(cls, record: Record) -> str:
        return " ".join(["capped mean", *_error_words(record._definition), "error"])

    @classmethod
    def conclusion(cls, record: Record, printed: Printed) -> str:
        root = f"the root of the {cls.compared_in(record)}{cls.scope(record)}"
        return f"{root} is {printed.root}" if record._definition["squared"] else ""

    @classmethod
    def note(cls, record: Record) -> str:
        cap = f"{record._definition['cap']:g}" + "·|y|" * bool(record._definition.get("relative"))
        return f"In the {cls.compared_in(record)}, no error counts as more than {cap}."

    @classmethod
    def units(cls, record: Record) -> Hashable:
        is_plain = not (record._definition["squared"] or record._definition.get("relative"))
        return "y" if is_plain else super().units(record)


@dataclass(frozen=True)
class ErrorQuantile(RegressionRisk):
    """The distance, in y's units, within which a given share of new predictions lies.

    It is a regressor's default risk. The certificate is named ``error_quantile[share]``.

    Parameters
    ----------
    share : float, default=0.9
    """

    share: float = 0.9
    kind = "error_quantile"
    quantity, compared = "distance", "the error's quantile"
    has_monte_carlo_slack = False
    is_share = is_linear = False

    def __post_init__(self) -> None:
        _check_number("share", self.share, " between 0 and 1", lambda share: 0 < share < 1)

    def statement(self, sample: Sample) -> Statement:
        return Statement(
            f"error_quantile[{float(self.share)!r}]",
            f"the distance from the truth within which {self._percent} of new predictions lie",
            range=(0.0, None),
            details={"share": float(self.share)},
        )

    @property
    def _percent(self) -> str:
        return f"{100 * float(self.share):.10g}%"

    def _distances(self, proof: Proof) -> np.ndarray:
        if proof.is_holdout:
            errors = _errors(proof)
            return np.unique(np.append(0.0, errors[np.isfinite(errors)]))
        return np.asarray(_DISTANCES * (proof.sample.scale or math.nan))

    def _measured(self, proof: Proof, distances: np.ndarray) -> float:
        def is_enough(distance: float) -> bool:
            return proof.measure(Tolerance(distance).mean(proof.sample)) <= 1 - self.share + 1e-12

        return float(distances[bisect.bisect(distances[:-1], False, key=is_enough)])

    def limit(self, proof: Proof, budget: Budget, side: int = UPPER) -> Limit:
        """Search for the distance at which the share of errors beyond it is just certified.

        For a fixed model that share falls with the distance, so the search costs no union. A
        posterior's true quantile depends on the sample, so it pays for a fixed grid.
        """
        distances, beyond = self._distances(proof), one_minus(float(self.share))
        if not proof.is_holdout:
            budget = budget.keep(1 / len(distances), "the other distances that were weighed")

        def share_beyond(distance: float) -> Limit:
            if side == UPPER:
                return proof.upper(Tolerance(distance).mean(proof.sample), budget)
            return proof.lower(Mean(lambda y, said: np.abs(said - y) >= distance), budget)

        at = bisect.bisect(distances, False, key=lambda d: share_beyond(d).bound <= beyond)
        if side == UPPER and at == len(distances):
            raise TooFewRowsError(self._shortage(proof, share_beyond(distances[-1]), budget))
        distance = float(distances[at if side == UPPER else max(0, at - 1)])
        if side == UPPER and proof.is_holdout and (_errors(proof) == distance).sum() > 1:
            # Tied rows would all cross the limit if another batch rounded their prediction.
            distance = float(Context(10, ROUND_CEILING).create_decimal(repr(distance)))
        inputs = {"beyond": beyond, "observed": self._measured(proof, distances)}
        return share_beyond(distance).then(rules.quantile, distance=distance, **inputs)

    def _shortage(self, proof: Proof, best: Limit, budget: Budget) -> str:
        needed = math.ceil(math.log(budget.left) / math.log(self.share))
        most = math.floor(1000 * (1 - best.bound)) / 1000
        is_exact = proof.is_holdout and proof.sample.weights is None
        more = "" if is_exact else ", and more with weights or a KL to pay for"
        return (
            f"No distance can be certified for {self._percent} of the rows. That takes at "
            f"least {needed:,} {proof.sample.unit or 'row'}s in the bound{more}. There are "
            f"{proof.sample.n:,}, which support a share of {most} at most."
        )

    def observed(self, proof: Proof) -> str:
        distance = self._measured(proof, self._distances(proof))
        units = f"{proof.sample.n:,} {proof.sample.unit or 'row'}s"
        return f"{self._percent} within {distance:.4g}, on {units}"

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        return Tolerance(record.bound)

    @classmethod
    def from_record(cls, record: Record) -> Risk | None:
        return cls(record._definition["share"])

    @classmethod
    def fits_arithmetic(cls, record: Record, arithmetic: Mapping[str, Any]) -> bool:
        steps = [step for step in rules.steps(arithmetic) if step["rule"] == "quantile"]
        risk = cls(record._definition["share"])
        is_named = record.observed.startswith(risk._percent)
        return is_named and {step["beyond"] for step in steps} == {one_minus(risk.share)}

    @classmethod
    def mean_limit(cls, record: Record) -> float:
        return 1 - record._definition["share"]

    @classmethod
    def headline(cls, record: Record, printed: Printed) -> str:
        share = (100 * Decimal(repr(record._definition["share"]))).normalize()
        return f"{share:f}% of new predictions{cls.scope(record)} are within ±{printed.limit}"

    @classmethod
    def conclusion(cls, record: Record, printed: Printed) -> str:
        return f"at least {cls.headline(record, printed)} of the truth"

    @classmethod
    def units(cls, record: Record) -> Hashable:
        return "y"

    @classmethod
    def band(cls, record: Record, predicted: np.ndarray) -> np.ndarray:
        return predicted[:, None] + np.array([-record.bound, record.bound])


@dataclass(frozen=True, eq=False)
class Loss(Risk):
    """The mean of a loss of your own. The certificate is named ``name``.

    Parameters
    ----------
    function : callable
        ``function(y_true, y_pred)`` takes two arrays, and returns each row's loss. That must depend
        on that row alone.
    low, high : float
        The range of the loss for any row that could ever come. Do not read it from the sample. A
        loss outside it is an error, so clip within ``function`` if you must.
    name : str, default="loss"
    scores : bool, default=False
        Pass ``predict_proba``'s output, or ``y_score``, in place of the predictions: for a top-k
        error, a Brier score or a clipped log loss. This needs fresh rows.

    Examples
    --------
    >>> brier = Loss(lambda y, p: (p[:, 1] - y) ** 2, 0, 1, name="brier", scores=True)
    """

    function: Callable[[np.ndarray, np.ndarray], ArrayLike]
    low: float
    high: float
    name: str = "loss"
    scores: bool = False
    kind = "loss"
    takes_numbers, is_share = True, False

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"Loss takes a function of y_true and y_pred, got {self.function!r}.")
        _check_number("low", self.low, "", math.isfinite)
        _check_number("high", self.high, " above low", lambda high: 0 < high - self.low < math.inf)

    @property
    def reads(self) -> Output:
        return Output.PROBABILITIES if self.scores else Output.PREDICTIONS

    def statement(self, sample: Sample) -> Statement:
        return Statement(
            self.name,
            f"the mean of the user's loss {self.name!r} on new rows",
            range=(float(self.low), float(self.high)),
            assumptions=(
                f"The loss {self.name!r} depends on its own row alone, and lies between "
                f"{self.low:g} and {self.high:g} for any row. Neither it nor that range was taken "
                "from these rows.",
            ),
        )

    def mean(self, sample: Sample) -> Mean:
        def loss(truth: np.ndarray, said: np.ndarray) -> np.ndarray:
            if sample.classes is not None:
                is_mixed = len({isinstance(label, str) for label in sample.classes}) > 1
                labels = np.array(sample.classes, dtype=object if is_mixed else None)
                truth, said = labels[truth], said if self.scores else labels[said]
            losses = self._losses(truth, said)
            try:
                again = self._losses(truth[::-2], said[::-2])
            except (IndexError, ValueError) as error:
                raise ValueError(
                    f"The loss {self.name!r} fails on a part of the rows. It may use nothing but "
                    "the two arrays that it is given."
                ) from error
            if not np.allclose(again, losses[::-2], atol=1e-6):
                raise ValueError(f"The loss {self.name!r} of a row depends on the other rows.")
            return losses

        return Mean(loss, low=float(self.low), high=float(self.high))

    @classmethod
    def from_record(cls, record: Record) -> Risk | None:
        if record._definition.keys() & {"baseline", "group"}:  # which hide its range, and its name
            return None
        low, high = record._definition["range"]
        return cls(np.not_equal, low, high, record.risk)  # the function is not part of the words

    def _losses(self, truth: np.ndarray, said: np.ndarray) -> np.ndarray:
        values = np.asarray(self.function(truth.copy(), said.copy()), dtype=np.float64)
        if values.shape != truth.shape:
            raise ValueError(
                f"The loss {self.name!r} must return one value for each of {len(truth):,} rows, "
                f"not their mean; it returned the shape {values.shape}."
            )
        if len(outside := values[~((values >= self.low) & (values <= self.high))]):
            raise ValueError(
                f"The loss {self.name!r} is {outside[0]} for a row, outside its range from "
                f"{self.low:g} to {self.high:g}. Clip it within the function; a range that is "
                "widened to fit these rows proves nothing."
            )
        return np.asarray((values - self.low) / (self.high - self.low))


@dataclass(frozen=True)
class OutsideInterval(RegressionRisk):
    """The share of rows whose y is outside the two limits that a model predicts."""

    coverage: float
    kind = "interval"
    predicts_limits = True
    verb = "outside their interval"

    def statement(self, sample: Sample) -> Statement:
        return Statement(
            "outside_interval",
            "the share of new rows whose y lies outside the predicted interval",
            "coverage",
            details={"coverage": self.coverage},
        )

    def mean(self, sample: Sample) -> Mean:
        return Mean(lambda y, limits: ~((limits[:, 0] <= y) & (y <= limits[:, 1])))

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        return cls(record._definition["coverage"])

    @classmethod
    def conclusion(cls, record: Record, printed: Printed) -> str:
        return f"{printed.metric} of new values lie within their predicted limits"

    @classmethod
    def band(cls, record: Record, predicted: np.ndarray) -> np.ndarray:
        return predicted
