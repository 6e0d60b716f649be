"""What every risk provides: its means, how their limits combine, its wording and its record."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, ClassVar, NamedTuple

import numpy as np

from . import rules
from .budget import HALVES, Budget
from .proofs import PairedProof, Proof
from .record import Label, Record, uses_rule
from .rules import LOWER, UPPER, Limit
from .sample import Mean, Sample, some_of, total


class Output(Enum):
    """What a risk reads of a model."""

    PREDICTIONS = "predictions"
    RANKING = "scores"
    PROBABILITIES = "probabilities"


class TooFewRowsError(ValueError):
    """A risk with no highest value has no trivial bound to fall back on."""


class NotRecordedError(ValueError):
    """A certificate lacks what it would take to build its risk again."""


@dataclass(frozen=True)
class Statement:
    """What a certificate says of its risk.

    Parameters
    ----------
    name : str
        The certificate's ``risk``, and its key in a joint certificate.
    meaning : str
        What is bounded, in words that "is at most 5%" can follow.
    metric : str, optional
        The name of one minus the risk, which gives the certificate an ``at_least``.
    range : pair of float, default=(0, 1)
        The lowest and the highest value of the risk.
    details, fields : mapping, optional
        Plain values for the certificate's ``definition``, and for its own attributes.
    assumptions : tuple of str, optional
        Conditions that the library cannot check.
    """

    name: str
    meaning: str
    metric: str | None = None
    range: tuple[float | None, float | None] = (0.0, 1.0)
    details: Mapping[str, Any] = field(default_factory=dict)
    fields: Mapping[str, Any] = field(default_factory=dict)
    assumptions: tuple[str, ...] = ()


class Printed(NamedTuple):
    """A bound as text, rounded outwards."""

    limit: str
    floor: str  # under the metric
    ceiling: str  # over the metric, or "" if the certificate is one-sided
    difference: str  # its size, as a difference between two rates
    root: str  # "at most 3.2", for a mean of squares

    @property
    def metric(self) -> str:
        return f"at least {self.floor}" + (self.ceiling and f" and at most {self.ceiling}")


_KINDS: dict[str, type[Risk]] = {}
IN_GROUP = "group_"  # leads the kind and the default name of a risk within one group


class Risk:
    """The base class of all risks. Subclass it to certify the mean of any bounded loss.

    Write `statement` and `mean`. The risk then works with every model, with subjects, weights and
    baselines, in the plots, and in ``Monitor(certificate, risk=...)``. A label reaches it as its
    position in the model's ``classes_``, or in ``labels``, which plain predictions need unless they
    are 0 and 1.

    Attributes
    ----------
    verb : str, default="wrong"
        What a row with a loss is, as in "5 of 76 wrong".
    takes_classes, takes_numbers : bool, default=True and False
        Whether it is for classifiers, and for regressors.
    is_share : bool, default=True
        Whether it is shown as a percentage.

    Examples
    --------
    >>> from skpacbayes import certify_predictions, risks
    >>> class Overestimate(risks.Risk):
    ...     verb, takes_classes, takes_numbers = "too high", False, True
    ...
    ...     def statement(self, sample):
    ...         return risks.Statement("overestimate", "the share of new predictions too high")
    ...
    ...     def mean(self, sample):
    ...         return risks.Mean(lambda truth, predicted: predicted > truth)
    >>> certify_predictions([1.5] * 100, [1.0] * 99 + [2.0], risk=Overestimate()).observed
    '1 of 100 too high'
    """

    kind: ClassVar[str]  # stored in certificates
    verb: ClassVar[str] = "wrong"
    takes_classes: ClassVar[bool] = True
    takes_numbers: ClassVar[bool] = False
    is_share: ClassVar[bool] = True
    predicts_limits: ClassVar[bool] = False  # a lower and an upper one for each row
    # Whether it is linear in means whose rows depend on no model, so that a baseline pairs with it.
    is_linear: ClassVar[bool] = True

    # How its certificates are worded. They know the class by its `kind`.
    quantity: ClassVar[str] = "loss"  # what the measured figure is called
    compared: ClassVar[str | None] = None  # with a baseline, unless by the certificate's name
    caution: ClassVar[str] = ""
    headlines_metric: ClassVar[bool] = True
    has_monte_carlo_slack: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("skpacbayes._"):
            if "kind" in vars(cls):
                _KINDS[cls.kind] = cls
            return
        # An inherited kind would let a record rebuild the parent, which is another risk.
        cls.kind = vars(cls).get("kind", cls.__name__)
        if is_known_kind(cls.kind):
            raise TypeError(f"The kind {cls.kind!r} belongs to a risk of the library.")

    @property
    def reads(self) -> Output:
        return Output.PREDICTIONS

    def members(self, sample: Sample) -> Sequence[Risk]:
        """Return the risks that get a certificate each, such as one for each class."""
        return [self]

    def conditions(self, sample: Sample) -> tuple[str, ...]:
        """Return what its list of classes or groups assumes, or refuse a list that has no proof."""
        return ()

    def statement(self, sample: Sample) -> Statement:
        """Return the name and the meaning of the risk."""
        raise NotImplementedError

    def mean(self, sample: Sample) -> Mean:
        """Return the loss whose mean is bounded. Labels reach it as positions in the classes."""
        raise NotImplementedError

    def limit(self, proof: Proof, budget: Budget, side: int = UPPER) -> Limit:
        """Prove a limit. A risk of several means overrides this, and splits the budget."""
        return proof.limit(self.mean(proof.sample), budget, side)

    @property
    def is_one_mean(self) -> bool:
        return type(self).limit is Risk.limit

    def difference(self, own: Proof, other: Proof, budget: Budget) -> Limit:
        """Prove an upper limit on this risk under `own`, minus that under `other`."""
        if self.is_linear and own.is_holdout and other.is_holdout:
            is_ratio = self.is_one_mean and self.mean(own.sample).among is not None
            if not is_ratio:  # whose rows would differ between the two
                return self.limit(PairedProof(own.sample, own.outcomes, other.outcomes), budget)
        for_own, for_other = budget.split(HALVES)
        upper, lower = self.limit(own, for_own), self.limit(other, for_other, LOWER)
        parts = [("the model, ", upper), ("the baseline, ", lower)]
        return Limit.joining(rules.difference, budget, parts)

    def observed(self, proof: Proof) -> str:
        """Say what was seen on the sample: "5 of 76 missed"."""
        mean, sample = self.mean(proof.sample), proof.sample
        counts = proof.row_counts(mean)
        counted = total(counts)
        if not proof.weighted_terms(counts, mean).any():
            return "no rows"
        if self.is_share and sample.subjects is None and sample.weights is None:
            return tally(total(proof.row_losses(mean)), counted, self.verb)
        value = mean.low + (mean.high - mean.low) * proof.measure(mean)
        seen = f"{value:.2%} {self.verb}" if self.is_share else f"{value:.4g} a row"
        seen += f"{'' if sample.weights is None else ' by weight'}, on {counted:,.0f} rows"
        if sample.subjects is None:
            return seen
        seen += f" of {len(np.unique(sample.subjects[mean.rows][counts > 0])):,} subjects"
        # In a ratio, a subject counts by the share of its rows that do.
        is_equal = sample.weights is None and mean.among is None
        return f"{seen}, each counting once" if is_equal else seen

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        """Return a risk of one mean that a monitor can watch in this certificate's place."""
        raise NotRecordedError(
            "A Monitor watches one mean of a loss that the certificate records, not "
            f"{record.risk!r}. If that is a risk of your own, pass it as risk=. Otherwise watch "
            "its parts, such as each class's error, a precision or each group's error."
        )

    @classmethod
    def from_record(cls, record: Record) -> Risk | None:
        """Return a risk that states what the certificate does, if it records enough for that.

        `verify` compares the two, so the words of a released statement must never change.
        """
        try:
            return cls.rebuild(record)
        except NotRecordedError:
            return None

    @classmethod
    def recounted(cls, record: Record, arithmetic: Mapping[str, Any]) -> str | None:
        """Word what was observed of several means again, if the last rule holds their counts."""
        return None

    @classmethod
    def fits_arithmetic(cls, record: Record, arithmetic: Mapping[str, Any]) -> bool:
        """Tell whether a limit's rules were given this risk's own parameters."""
        stated = record._definition["range"]
        if cls.limit is not Risk.limit or None in stated:
            return True
        steps = [step for step in rules.steps(arithmetic) if step["rule"] == "rescaled"]
        ranges = np.array([(step["low"], step["high"]) for step in steps] or [(0, 1)])
        if "baseline" in record._definition:
            # Two separate limits have the risk's own range, and a paired one the difference's.
            is_paired = steps and not uses_rule(arithmetic, ["difference"])
            ranges = ranges if is_paired else ranges - ranges[:, ::-1]
        return bool(np.allclose(ranges, stated, rtol=1e-9, atol=0))

    @classmethod
    def mean_limit(cls, record: Record) -> float:
        """Return the highest value of that mean, in [0, 1], that agrees with the certificate."""
        low, high = record._definition["range"]
        return (record.bound - low) / (high - low)

    def counted_rows(self, record: Record) -> tuple[str, str]:
        """Say which of a monitor's arguments must hold what, for a row to count."""
        return "A batch", "a row that counts"

    @classmethod
    def scope(cls, record: Record) -> str:
        """Say which rows the metric is about, unless it is all of them."""
        group = record._definition.get("group")
        of_label = "" if record.label is None else f" for {record.label!r}"
        if record._definition.get("omits_classes"):
            of_label = f" for the classes {some_of(record._definition['classes'])} alone"
        return of_label + ("" if group is None else f" in the group {group!r}")

    @classmethod
    def compared_in(cls, record: Record) -> str:
        """Name what a comparison with a baseline is about."""
        return cls.compared or record.risk

    @classmethod
    def headline(cls, record: Record, printed: Printed) -> str:
        """State the claim in brief, if the risk's name and its limit would not do."""
        return ""

    @classmethod
    def conclusion(cls, record: Record, printed: Printed) -> str:
        """Say what the claim means in practice, as a clause, unless it is plain already."""
        metric = record._definition["metric"]
        return f"the {metric}{cls.scope(record)} is {printed.metric}" if metric else ""

    @classmethod
    def note(cls, record: Record) -> str:
        """Say, in a sentence, what a reader must know that the risk's name does not tell."""
        return ""

    @classmethod
    def units(cls, record: Record) -> Hashable:
        """Return a key that is equal for risks that can share an axis."""
        return "share" if record._definition["is_share"] else (record.risk.partition("[")[0],)

    @classmethod
    def band(cls, record: Record, predicted: np.ndarray) -> np.ndarray:
        """Return each row's lower and upper limit, for a risk that certifies such a band."""
        raise ValueError(
            "A band comes from an ErrorQuantile without a baseline, or from prediction_interval; "
            f"this certificate is of {record.risk!r}."
        )


def risk_class(record: Record) -> type[Risk]:
    """Return the class that words a certificate. A user's own is worded by the base class."""
    return _KINDS.get(kind_of(record), Risk)


def is_known_kind(kind: str) -> bool:
    return kind.removeprefix(IN_GROUP) in _KINDS


def kind_of(record: Record) -> str:
    """Return the kind of a certificate's risk, without the mark that a group adds."""
    return str(record._definition["kind"]).removeprefix(IN_GROUP * ("group" in record._definition))


def recorded(value: Any, what: str) -> Any:
    """Return a field of a certificate that `rebuild` cannot do without."""
    if value is None:
        raise NotRecordedError(
            f"This certificate does not record its {what}: it comes from an earlier release, or "
            "its labels are neither strings nor numbers. Certify the model again."
        )
    return value


def tally(lost: float, counted: float, verb: str) -> str:
    """Word a count, which for a stochastic model is an average."""
    counts = (f"{value:,.1f}".removesuffix(".0") for value in (lost, counted))
    return " of ".join(counts) + f" {verb}"


def recordable(label: Any) -> Label | None:
    return label if isinstance(label, Label) else None


def all_recordable(labels: Sequence[Any]) -> tuple[Label, ...] | None:
    return tuple(labels) if all(isinstance(label, Label) for label in labels) else None
