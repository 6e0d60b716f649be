"""The risks of a classifier that are one mean each."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .record import Record
from .risk import Risk, Statement, all_recordable, recordable, recorded
from .sample import Mean, Sample

Groups = str | int | ArrayLike | Callable[[Any], ArrayLike]

_ROW_GROUP = "A row's group follows from that row alone, not from the model."
_KNOWN_GROUPS = "The set of groups was known beforehand."


def group_assumptions(sample: Sample) -> tuple[str, ...]:
    return (_ROW_GROUP,) if sample.subjects is None else (_ROW_GROUP, _KNOWN_GROUPS)


def spelled(label: Any, sample: Sample) -> Any:
    """Return a label as the sample has it: True for 1, if its classes are booleans."""
    return (sample.classes or [])[sample.position(label)]


@dataclass(frozen=True)
class Error(Risk):
    kind = "error"
    quantity = "error"
    headlines_metric = False

    def statement(self, sample: Sample) -> Statement:
        return Statement("error", "the share of new rows that the model gets wrong", "accuracy")

    def mean(self, sample: Sample) -> Mean:
        return Mean()

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        return cls()


@dataclass(frozen=True)
class ClassError(Risk):
    """The share of a class's rows that are missed: one minus its recall.

    Certificates are named ``class_error[label]``.

    Parameters
    ----------
    label : optional
        The class. By default every class, which ``risk="class_error"`` also asks for.
    """

    label: Hashable = None
    kind = "class_error"
    quantity, compared = "error", "recall"
    verb = "missed"

    def members(self, sample: Sample) -> Sequence[Risk]:
        return list(map(ClassError, sample.listed)) if self.label is None else [self]

    def statement(self, sample: Sample) -> Statement:
        label = spelled(self.label, sample)
        meaning = f"the share of new rows of class {label!r} that the model misses"
        return Statement(f"class_error[{label}]", meaning, "recall", fields=_label_field(label))

    def mean(self, sample: Sample) -> Mean:
        position = sample.position(self.label)
        return Mean(rows=np.flatnonzero(sample.truth == position), true_class=position)

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        return cls(recorded(record.label, "class"))

    def counted_rows(self, record: Record) -> tuple[str, str]:
        return "y_true", repr(self.label)


@dataclass(frozen=True)
class PredictionError(Risk):
    """The share of wrong rows among those given one label: one minus its precision.

    Certificates are named ``prediction_error[label]``.

    Parameters
    ----------
    label : optional
        The predicted class. By default every class, as with ``risk="prediction_error"``.
    """

    label: Hashable = None
    kind = "prediction_error"
    quantity, compared = "error", "precision"
    is_linear = False

    def members(self, sample: Sample) -> Sequence[Risk]:
        # The proof conditions on the predictions, so each predicted label must have its share.
        labels = sample.classes if sample.found_classes else sample.listed
        return list(map(PredictionError, labels or [])) if self.label is None else [self]

    def statement(self, sample: Sample) -> Statement:
        label = spelled(self.label, sample)
        name, meaning = f"prediction_error[{label}]", "the share of mistakes among new rows"
        meaning += f" labelled {label!r}"
        return Statement(name, meaning, "precision", fields=_label_field(label))

    def mean(self, sample: Sample) -> Mean:
        position = sample.position(self.label)
        return Mean(among=lambda _, predicted: predicted == position)

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        return cls(recorded(record.label, "class"))

    def counted_rows(self, record: Record) -> tuple[str, str]:
        return "y_pred", repr(self.label)


@dataclass(frozen=True, eq=False)
class GroupError(Risk):
    """The error within each group of rows. A group without bound rows gets the bound 1.

    Certificates are named ``name[group]``. A row's group must follow from that row alone, by a rule
    that owes nothing to the model.

    Parameters
    ----------
    groups : str, int, array-like or callable
        The name or position of a column of X, a value for each row of X, or a function of X that
        returns those. Missing values form a group of their own.
    name : str, default="group_error"
        Tells several groupings in one call apart.
    """

    groups: Groups
    name: str = "group_error"

    def members(self, sample: Sample) -> Sequence[Risk]:
        return [ErrorInGroup(self, code) for code in range(len(sample.groups[self].names))]


MONITORED_GROUPS = GroupError("groups")  # in which a certificate's own group has the code 1


@dataclass(frozen=True)
class ErrorInGroup(Risk):
    grouping: GroupError
    code: int
    kind = "group_error"
    quantity = compared = "error"
    headlines_metric = False

    def statement(self, sample: Sample) -> Statement:
        names, _, column = sample.groups[self.grouping]
        return Statement(
            f"{self.grouping.name}[{names[self.code]}]",
            f"the share of new rows in the group {names[self.code]!r} that the model gets wrong",
            "accuracy",
            details={"group": names[self.code]},
            fields={"column": column},
            assumptions=group_assumptions(sample),
        )

    def mean(self, sample: Sample) -> Mean:
        return Mean(rows=np.flatnonzero(sample.groups[self.grouping].codes == self.code))

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        return cls(MONITORED_GROUPS, 1)

    def counted_rows(self, record: Record) -> tuple[str, str]:
        return "groups", repr(record._definition["group"])

    @classmethod
    def scope(cls, record: Record) -> str:
        return f" in the group {record._definition['group']!r}"


@dataclass(frozen=True, eq=False)
class Cost(Risk):
    """The mean cost of a row, in the matrix's own units. The certificate is named ``name``.

    Parameters
    ----------
    matrix : array-like or DataFrame of shape (n_classes, n_classes)
        ``matrix[i][j]`` is the cost of predicting class j for a row of class i.
    labels : sequence, optional
        The order of the classes. By default a pandas DataFrame's own labels, else ``classes_``.
    name : str, default="cost"
        Tells several matrices in one call apart.
    """

    matrix: ArrayLike
    labels: Sequence[Hashable] | None = None
    name: str = "cost"
    kind = "cost"
    quantity = "cost"
    is_share = False

    def __post_init__(self) -> None:
        matrix = np.asarray(self.matrix, dtype=np.float64)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not np.isfinite(matrix).all():
            raise ValueError("A cost matrix must be square and finite.")
        if matrix.min() == matrix.max():
            raise ValueError("A cost matrix needs at least two different costs.")

    def _ordered(self, sample: Sample) -> tuple[list[Any], np.ndarray]:
        """Return the classes, and the matrix with both axes in their order."""
        given: Any = self.matrix
        needed = sorted(sample.classes or []) if sample.found_classes else sample.listed
        rows = columns = needed if self.labels is None else np.array(self.labels, object).tolist()
        if self.labels is None and hasattr(given, "loc"):  # a pandas DataFrame
            rows, columns = given.index.tolist(), given.columns.tolist()
        elif self.labels is None and len(needed) > sample.n_listed:
            raise ValueError(
                f"The predictions have labels that are never true, so the order of {needed} in the "
                "cost matrix is in doubt. Pass it as Cost(matrix, labels=...)."
            )
        # Plain predictions need not show every class that the matrix has.
        classes = rows if sample.found_classes and set(needed) <= set(rows) else needed
        matrix = np.asarray(given, dtype=np.float64)
        is_whole = len(matrix) == len(rows) == len(classes)
        if not (is_whole and set(rows) == set(columns) == set(classes)):
            raise ValueError(f"The cost matrix needs one row and one column for each of {needed}.")
        order = np.ix_(list(map(rows.index, classes)), list(map(columns.index, classes)))
        return classes, matrix[order]

    def statement(self, sample: Sample) -> Statement:
        classes, matrix = self._ordered(sample)
        return Statement(
            self.name,
            "the model's mean cost for a new row",
            range=(float(matrix.min()), float(matrix.max())),
            fields={"costs": matrix.tolist(), "classes": all_recordable(classes)},
        )

    def mean(self, sample: Sample) -> Mean:
        classes, matrix = self._ordered(sample)
        # A label that the model does not know costs the most.
        losses = np.pad((matrix - matrix.min()) / np.ptp(matrix), (0, 1), constant_values=1)
        at = np.array(
            [classes.index(one) if one in classes else -1 for one in sample.classes or []]
        )
        return Mean(
            lambda true, predicted: losses[at[true], at[predicted]],
            low=float(matrix.min()),
            high=float(matrix.max()),
        )

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        what = "cost matrix and its classes"
        return cls(recorded(record.costs, what), recorded(record.classes, what))

    @classmethod
    def mean_limit(cls, record: Record) -> float:
        costs = np.array(record.costs)  # as format 2 has no range
        return float((record.bound - costs.min()) / np.ptp(costs))


# The risks of operating points.


@dataclass(frozen=True)
class FalseAlarm(Risk):
    label: Hashable
    kind = "false_alarm"
    verb = "flagged"

    def statement(self, sample: Sample) -> Statement:
        label = spelled(self.label, sample)
        meaning = f"the share of new rows of other classes that the model labels {label!r}"
        return Statement(
            f"false_alarm[{label}]", meaning, "specificity", fields=_label_field(label)
        )

    def mean(self, sample: Sample) -> Mean:
        position = sample.position(self.label)
        others = np.flatnonzero(sample.truth != position)
        return Mean(lambda _, predicted: predicted == position, others)

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        return cls(recorded(record.label, "class"))

    def counted_rows(self, record: Record) -> tuple[str, str]:
        return "y_true", f"a label other than {self.label!r}"


ABSTAINED = -1  # in place of a predicted class


@dataclass(frozen=True)
class AnsweredError(Risk):
    abstain: Any
    kind = "answered_error"
    quantity = "error"
    is_linear = False

    def statement(self, sample: Sample) -> Statement:
        meaning = "the share of mistakes among new rows that the model answers"
        details = {"abstain": recordable(self.abstain)}
        return Statement("answered_error", meaning, "accuracy", details=details)

    def mean(self, sample: Sample) -> Mean:
        return Mean(among=lambda _, predicted: predicted != ABSTAINED)

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        return cls(recorded(record._definition.get("abstain"), "abstain label"))

    def counted_rows(self, record: Record) -> tuple[str, str]:
        return "y_pred", "an answer"

    @classmethod
    def scope(cls, record: Record) -> str:
        return " on the rows that are answered"


@dataclass(frozen=True)
class Abstention(Risk):
    abstain: Any
    kind = "abstention"
    verb = "not answered"

    def statement(self, sample: Sample) -> Statement:
        meaning = "the share of new rows that the model does not answer"
        return Statement("abstention", meaning, details={"abstain": recordable(self.abstain)})

    def mean(self, sample: Sample) -> Mean:
        return Mean(lambda _, predicted: predicted == ABSTAINED)

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        return cls(recorded(record._definition.get("abstain"), "abstain label"))


def _label_field(label: Any) -> dict[str, Any]:
    return {"label": recordable(label)}
