"""The risks of a classifier that are one mean each."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import rules
from .budget import HALVES, Budget
from .proofs import Proof, ratio_difference
from .record import Record
from .risk import Risk, Statement, all_recordable, recordable, recorded
from .rules import UPPER, Limit
from .sample import Mean, Sample, some_of

Groups = str | int | ArrayLike | Callable[[Any], ArrayLike]

_ROW_GROUP = "A row's group follows from that row alone, not from the model."
_LISTED_GROUPS = "The list of groups was fixed without looking at these rows."
_SAME_CLASSES = (
    "Only the prevalence differs in the population: the rows of each class are like the sample's."
)
_ONE_EACH = (
    "All the rows of a subject are in one {0}, as they are in this sample. The claim is not about "
    "a subject with rows in more than one {0}."
)
_NEEDS_LIST = (
    "With subjects, δ cannot be shared among the {} that these rows happen to show: {}. Which of "
    "them show up may depend on how well the model does. List all that can occur, {}."
)


def _found_list(
    sample: Sample, found: Sequence[Any], codes: np.ndarray | None, what: str, remedy: str
) -> tuple[str, ...]:
    """Refuse groups or classes that the subjects' rows showed, unless a proof covers that list.

    0 and 1 are a list that is fixed beforehand. And given which one group each subject is in, the
    list is not random. docs/theory.md has both arguments.
    """
    if set(found) in ({0, 1}, {"0", "1"}, {"False", "True"}):
        return ()
    if codes is not None and len(found) > 1 and sample.is_constant_in_subjects(codes):
        return (_ONE_EACH.format(what),)
    plural = {"class": "classes", "group": "groups"}[what]
    raise ValueError(_NEEDS_LIST.format(plural, some_of(found), remedy))


def group_conditions(sample: Sample, risk: Any) -> tuple[str, ...]:
    """Return the conditions of a risk that has `groups` and `categories`."""
    if sample.subjects is None:
        return (_ROW_GROUP,)
    if risk.categories is not None:
        return (_ROW_GROUP, _LISTED_GROUPS)
    names, codes, _ = sample.groups[risk]
    remedy = f"as in {type(risk).__name__}(..., categories=[...])"
    return (_ROW_GROUP, *_found_list(sample, names, codes, "group", remedy))


def class_conditions(sample: Sample, by_truth: bool = True) -> tuple[str, ...]:
    """Return the conditions of a risk about all the true classes, or the predicted ones too."""
    if sample.subjects is None or not sample.found_classes:
        return ()
    found, codes = (sample.listed, sample.truth) if by_truth else (sample.classes or [], None)
    remedy = "as labels= in certify_predictions, or as the model's classes_"
    return _found_list(sample, found, codes, "class", remedy)


def spelled(label: Any, sample: Sample) -> Any:
    """Return a label as the sample has it: True for 1, if its classes are booleans."""
    return (sample.classes or [])[sample.position(label)]


@dataclass(frozen=True)
class Error(Risk):
    kind = "error"
    quantity = compared = "error"
    headlines_metric = False

    def statement(self, sample: Sample) -> Statement:
        return Statement("error", "the share of new rows that the model gets wrong", "accuracy")

    def mean(self, sample: Sample) -> Mean:
        return Mean()

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        return cls()


@dataclass(frozen=True)
class LabelRisk(Risk):
    """A risk about one class, which its certificate records."""

    label: Hashable = None

    @classmethod
    def rebuild(cls, record: Record) -> Risk:
        return cls(recorded(record.label, "class"))

    @classmethod
    def from_record(cls, record: Record) -> Risk | None:
        # If the classes could be recorded, so could this one.
        return cls(record.label) if "labels" in record._definition else super().from_record(record)


@dataclass(frozen=True)
class ClassError(LabelRisk):
    """The share of a class's rows that are missed: one minus its recall.

    Certificates are named ``class_error[label]``.

    Parameters
    ----------
    label : optional
        The class. By default every class, which ``risk="class_error"`` also asks for.
    """

    kind = "class_error"
    quantity, compared = "error", "recall"
    verb = "missed"

    def members(self, sample: Sample) -> Sequence[Risk]:
        labels = sample.listed if self.label is None else [self.label]
        return [replace(self, label=label) for label in labels]

    def conditions(self, sample: Sample) -> tuple[str, ...]:
        return class_conditions(sample) if self.label is None else ()

    def statement(self, sample: Sample) -> Statement:
        label = spelled(self.label, sample)
        meaning = f"the share of new rows of class {label!r} that the model misses"
        return Statement(f"class_error[{label}]", meaning, "recall", fields=_label_field(label))

    def mean(self, sample: Sample) -> Mean:
        position = sample.position(self.label)
        return Mean(rows=sample.rows_by_class[position], true_class=position)

    def counted_rows(self, record: Record) -> tuple[str, str]:
        return "y_true", repr(self.label)


@dataclass(frozen=True)
class PredictionError(LabelRisk):
    """The share of wrong rows among those given one label: one minus its precision.

    Certificates are named ``prediction_error[label]``.

    Parameters
    ----------
    label : optional
        The predicted class. By default every class, as with ``risk="prediction_error"``.
    prevalence : float, optional
        For two classes: the share of the population that truly has ``label``, if the sample's share
        is another. ``at_least`` is then the floor under the predictive value at that prevalence,
        and the certificate is named ``prediction_error[label at prevalence]``.
    """

    prevalence: float | None = None
    kind = "prediction_error"
    quantity, compared = "error", "precision"
    is_linear = False

    def __post_init__(self) -> None:
        if (share := self.prevalence) is None:
            return
        if self.label is None or not (isinstance(share, Real) and 0 < share < 1):
            raise ValueError(
                "prevalence goes with a label, and is its share of the population, strictly "
                f"between 0 and 1; got label={self.label!r} and prevalence={share!r}."
            )

    def members(self, sample: Sample) -> Sequence[Risk]:
        if self.prevalence is not None:
            return [ErrorAtPrevalence(self.label, float(self.prevalence))]
        if self.label is not None:
            return [self]
        # The proof conditions on the predictions, so each predicted label must have its share.
        labels = (sample.classes or []) if sample.found_classes else sample.listed
        is_found = sample.found_classes and type(self) is PredictionError
        return [replace(FoundPredictionError() if is_found else self, label=one) for one in labels]

    def conditions(self, sample: Sample) -> tuple[str, ...]:
        if self.prevalence is None:
            return class_conditions(sample, by_truth=False) if self.label is None else ()
        if sample.n_listed + sample.has_unlisted_truth > 2:
            raise ValueError(
                f"A prevalence needs two classes, and there are {some_of(sample.classes or [])}: "
                "how the others are mixed would matter too."
            )
        return FalseAlarm(self.label).conditions(sample)

    def statement(self, sample: Sample) -> Statement:
        label = spelled(self.label, sample)
        name, meaning = f"prediction_error[{label}]", "the share of mistakes among new rows"
        meaning += f" labelled {label!r}"
        return Statement(name, meaning, "precision", fields=_label_field(label))

    def mean(self, sample: Sample) -> Mean:
        position = sample.position(self.label)
        return Mean(among=lambda _, predicted: predicted == position)

    def difference(self, own: Proof, other: Proof, budget: Budget) -> Limit:
        # A subclass may count other rows, or have a share of δ that the pairing does not cover.
        if type(self) is PredictionError and own.is_binomial and other.is_binomial:
            return ratio_difference(own, other, self.label, "precision", budget)
        return super().difference(own, other, budget)

    def counted_rows(self, record: Record) -> tuple[str, str]:
        return "y_pred", repr(self.label)


class FoundPredictionError(PredictionError):
    """One of those of all the labels found, whose share of δ holds only given the predictions."""


@dataclass(frozen=True)
class ErrorAtPrevalence(Risk):
    """One minus a predictive value, by Bayes' rule from each class's share of rows with a label."""

    label: Hashable
    prevalence: float
    kind = "prediction_error_at_prevalence"
    quantity, compared = "error", "predictive value"
    has_monte_carlo_slack = is_linear = False

    def statement(self, sample: Sample) -> Statement:
        label = spelled(self.label, sample)
        return Statement(
            f"prediction_error[{label} at {self.prevalence!r}]",
            f"the share of mistakes among new rows labelled {label!r}, where a share of "
            f"{self.prevalence!r} of all rows is of that class,",
            "predictive value",
            details={"prevalence": self.prevalence},
            fields=_label_field(label),
            assumptions=(_SAME_CLASSES,),
        )

    def _means(self, sample: Sample) -> tuple[Mean, Mean]:
        """Return the shares that get the label, of the other class's rows and of its own."""
        wrongly = PooledFalseAlarm(self.label).mean(sample)
        return wrongly, PooledClassError(self.label).mean(sample).complement()

    def limit(self, proof: Proof, budget: Budget, side: int = UPPER) -> Limit:
        wrongly, rightly = self._means(proof.sample)
        if side == UPPER:
            return _share_of_two(proof, wrongly, rightly, 1 - self.prevalence, budget)
        right = _share_of_two(proof, rightly, wrongly, self.prevalence, budget)
        return right.then(rules.complement)

    def observed(self, proof: Proof) -> str:
        missed, flagged = PooledClassError(self.label), PooledFalseAlarm(self.label)
        return f"of the class, {missed.observed(proof)}; of the other, {flagged.observed(proof)}"

    @classmethod
    def from_record(cls, record: Record) -> Risk | None:
        return None if record.label is None else cls(record.label, record._definition["prevalence"])

    @classmethod
    def fits_arithmetic(cls, record: Record, arithmetic: Mapping[str, Any]) -> bool:
        def fits(step: Mapping[str, Any], is_upper: bool) -> bool:
            if step["rule"] not in ("share_of_two", "ratio"):
                is_upper ^= step["rule"] == "complement"
                return all(fits(part, is_upper) for part in step.get("parts", ()))
            share = step["share"] if "share" in step else step["parts"][1]["low"]
            return bool(share == (1 - prevalence if is_upper else prevalence))

        prevalence = record._definition["prevalence"]
        return fits(arithmetic, True)

    @classmethod
    def scope(cls, record: Record) -> str:
        return f"{super().scope(record)} at a prevalence of {record._definition['prevalence']!r}"


def _share_of_two(proof: Proof, first: Mean, second: Mean, share: float, budget: Budget) -> Limit:
    """Bound s·a / (s·a + (1 - s)·b) from above, for two means over rows of different classes."""
    if proof.is_binomial:
        counts, sizes = proof.tallies([first, second])
        return Limit.spending(rules.share_of_two, budget, counts=counts, sizes=sizes, share=share)
    for_first, for_second = budget.split(HALVES)
    top = proof.upper(first, for_first).then(rules.weighted_sum, shares=[share], n=proof.sample.n)
    # One minus (1 - s)·b, which is what the rule for a ratio takes.
    rest = proof.upper(second.complement(), for_second).then(rules.rescaled, low=share, high=1.0)
    return Limit.joining(rules.ratio, budget, [("one class, ", top), ("the other class, ", rest)])


@dataclass(frozen=True, eq=False)
class Cost(Risk):
    """The mean cost of a row, in the matrix's own units. The certificate is named ``name``.

    Parameters
    ----------
    matrix : array-like or DataFrame of shape (n_classes, n_classes)
        ``matrix[i][j]`` is the cost of predicting class j for a row of class i.
    labels : sequence, optional
        The order of the classes. By default it is that of a frame's own labels, and else that of
        ``classes_``. It is needed if y is an ordered categorical with another order.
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

    def _axes(self, needed: list[Any], sample: Sample) -> tuple[list[Any], list[Any]]:
        """Return the classes of the matrix's rows, and those of its columns."""
        given: Any = self.matrix
        names = list(getattr(given, "column_names", getattr(given, "columns", ())))
        by_text = {str(label): label for label in needed}  # polars and Arrow have only such names
        columns = [by_text.get(str(name), name) for name in names]
        if self.labels is not None:
            labels = np.array(self.labels, object).tolist()
            are_positions = names == list(range(len(names)))
            if set(columns) == set(labels) and columns != labels and not are_positions:
                raise ValueError("The cost matrix has labels of its own, so leave labels= out.")
            return labels, labels
        if hasattr(given, "loc"):  # a pandas DataFrame, whose rows have names too
            return [by_text.get(str(name), name) for name in given.index], columns
        if set(columns) & set(needed):
            return columns, columns
        declared = [label for label in sample.grades or needed if label in needed]
        if len(needed) > sample.n_listed:
            doubt = "The predictions have labels that are never true"
        elif declared != [label for label in needed if label in declared]:
            doubt = f"The true labels are ordered as {some_of(declared)}"
        else:
            return needed, needed
        raise ValueError(
            f"{doubt}, so the order of {some_of(needed)} in the cost matrix is in doubt. Pass it "
            "as Cost(matrix, labels=...)."
        )

    def _ordered(self, sample: Sample) -> tuple[list[Any], np.ndarray]:
        """Return the classes, and the matrix with both axes in their order."""
        needed = sorted(sample.classes or []) if sample.found_classes else sample.listed
        rows, columns = self._axes(needed, sample)
        # Plain predictions need not show every class that the matrix has.
        classes = rows if sample.found_classes and set(needed) <= set(rows) else needed
        matrix = np.asarray(self.matrix, dtype=np.float64)
        is_whole = len(matrix) == len(rows) == len(classes)
        if not (is_whole and set(rows) == set(columns) == set(classes)):
            raise ValueError(
                f"The cost matrix needs one row and one column for each of {some_of(needed)}."
            )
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
        return cls(recorded(record.costs, what), recorded(record.classes, what), record.risk)

    @classmethod
    def fits_arithmetic(cls, record: Record, arithmetic: Mapping[str, Any]) -> bool:
        labels = set(record._definition.get("labels", ()))
        has_labels = record.classes is None or labels <= set(record.classes)
        return has_labels and super().fits_arithmetic(record, arithmetic)

    @classmethod
    def note(cls, record: Record) -> str:
        if record.classes is None:
            return ""
        order = some_of(record.classes)
        return f"The cost matrix has the true classes {order} down, and the predicted ones across."

    @classmethod
    def mean_limit(cls, record: Record) -> float:
        costs = np.array(record.costs)  # as format 2 has no range
        return float((record.bound - costs.min()) / np.ptp(costs))


@dataclass(frozen=True)
class FalseAlarm(LabelRisk):
    """The share of other classes' rows that are given a label: one minus its specificity.

    The certificate is named ``false_alarm[label]``.

    Parameters
    ----------
    label : default=1
        The positive class.
    """

    label: Hashable = 1
    compared = "specificity"
    kind = "false_alarm"
    verb = "flagged"

    def conditions(self, sample: Sample) -> tuple[str, ...]:
        classes = sample.classes or []
        odd = [one for one in classes[sample.n_listed :] if one != self.label]
        if odd and len(classes) > 2 and not sample.has_unlisted_truth:
            raise ValueError(
                f"The predictions hold {some_of(odd)}, which would pass for correct rejections of "
                f"{self.label!r}. To count them as mistakes, give them a wrong label, or certify "
                "the other class's ClassError. If they are classes, list them in labels=."
            )
        return ()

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

    def counted_rows(self, record: Record) -> tuple[str, str]:
        return "y_true", f"a label other than {self.label!r}"


class _Pooled(Risk):
    """A class's rate among random rows of new subjects, which is what a prevalence mixes.

    A subject then counts by the share of its rows that are of the class, and not just once.
    """

    def mean(self, sample: Sample) -> Mean:
        mean = super().mean(sample)
        if sample.subjects is None:
            return mean
        classes = np.unique(sample.truth[mean.rows])
        rows = np.flatnonzero(np.isin(sample._owners, sample._owners[mean.rows]))
        return Mean(mean.loss, rows, among=lambda truth, _: np.isin(truth, classes))


class PooledClassError(_Pooled, ClassError):
    pass


class PooledFalseAlarm(_Pooled, FalseAlarm):
    pass


# The risks of a model that may abstain.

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
