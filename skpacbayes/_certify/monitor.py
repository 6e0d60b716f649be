"""Test outcomes that arrive after deployment against a certificate's bound."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.alerts import warn
from .._data.cells import factorize, parse
from .._data.containers import as_array, check_indexes, one_for_each_row
from .._data.labels import folded, read_labels, read_numbers, read_quantities
from .._data.subjects import known_subjects, read_subjects
from .._proof.error_rates import ABSTAINED
from .._proof.groups import MONITORED_GROUPS
from .._proof.risk import Risk, risk_class
from .._proof.sample import Grouping, Sample, some_of
from .._proof.verifying import watched_risk
from .._show.certificate import Certificate, JointCertificate
from .groupings import name_groups
from .outputs import ODD_SHARE

# Each bet is that the odds of a loss are this many times those at the bound, and has this weight.
_ODDS = np.array([1.3, 2.1, 8.0])
_WEIGHTS = np.array([0.1, 0.85, 0.05])
# A bet starts at every row. Those that start within this many rows have half of all the weight.
_HORIZON = 2500
# A run in which no row counts is suspect once it has this many rows, and this many usual gaps.
_LONG_RUN, _USUAL_GAPS = 500, 20
# Flags are named as numbers where one of them is missing, which may differ from batch to batch.
_FLAGS = {"True": "1", "False": "0"}


class Monitor:
    """Raise an alarm when outcomes that arrive later contradict a certificate.

    While the risk is at most the certificate's bound, the chance of ever raising an alarm is at
    most ``alpha``, however often you look. The rows, or their subjects, must be independent, and
    neither their order nor whether they get a label may depend on whether the model was right. A
    monitor can be pickled between batches.

    Parameters
    ----------
    certificate : Certificate
        Of an error, a recall, a precision, a specificity, a cost, either risk of an operating
        point, a ``Tolerance``, a ``MeanError``, an ``ErrorQuantile``, a prediction interval or a
        mean score, in all rows or in one group. Only its ``bound`` is tested. It may have neither
        a baseline nor weights.
    alpha : float, default=0.05
    risk : Risk, optional
        The `Loss`, or the subclass of your own, that was certified. A record cannot rebuild those.

    Attributes
    ----------
    alarm : bool
        Whether the bound has been contradicted. Once raised, it stays.
    alarm_at : int or None
        The number of rows that had been given when the alarm was raised; with subjects, to the end
        of that batch.
    n_rows, n_counted : int
        The number of rows given so far, and of the rows or subjects that the risk is about.
    p_value : float
        The lowest ``alpha`` at which the alarm would have been raised by now.

    Examples
    --------
    >>> from skpacbayes import Evidence
    >>> monitor = Monitor(Evidence(0.02, None, 0.0, 5000).certify())
    >>> monitor.update([1] * 100, [1] * 100).alarm
    False
    >>> monitor.update([1] * 100, [0, 1] * 50).alarm
    True
    """

    def __init__(
        self, certificate: Certificate, alpha: float = 0.05, *, risk: Risk | None = None
    ) -> None:
        MonitoredRisk.of(certificate, risk)
        if not (isinstance(alpha, int | float | np.floating) and 0 < alpha < 1):
            raise ValueError(f"alpha must be a number strictly between 0 and 1, got {alpha!r}.")
        self.certificate, self.alpha, self.risk = certificate, alpha, risk
        self.alarm_at: int | None = None
        self.n_rows, self.p_value = 0, 1.0
        self.n_counted, self._log_wealth = 0, np.full(len(_ODDS), -np.inf)
        self._n_idle_rows = 0  # in the batches since a row last counted
        self._seen_subjects: set[int] = set()
        self._old_subjects = np.zeros(0, np.uint64)  # as releases before 0.3 hashed them

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"risk": None, **state})
        if "_old_subjects" not in state:
            self._old_subjects = np.fromiter(state.get("_seen_subjects", ()), np.uint64)
            self._seen_subjects = set()
            self._n_idle_rows = 0 if self.n_counted else self.n_rows

    @property
    def alarm(self) -> bool:
        return self.alarm_at is not None

    def update(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike | None = None,
        subjects: Any = None,
        *,
        groups: Any = None,
    ) -> Self:
        """Take the next rows, in their order. A batch that is refused changes nothing.

        Parameters
        ----------
        y_true, y_pred : array-like of shape (n_rows,), or one value each
            The truth, and what the certified model predicted. A prediction interval's limits have
            the shape (n_rows, 2). For a certificate from `certify_mean`, pass the scores alone.
        subjects : array-like of shape (n_rows,), or one ID, optional
            Each row's ID, for a certificate about subjects. All of a subject's rows must come in
            one call.
        groups : array-like of shape (n_rows,), or one value, optional
            Each row's group, for a certificate about one group.

        Returns
        -------
        self

        Warns
        -----
        UserWarning
            If a label is not among the certificate's, or if no row has counted for a long time.
        """
        check_indexes({"y_true": y_true, "y_pred": y_pred, "subjects": subjects, "groups": groups})
        risk, y_true = MonitoredRisk.of(self.certificate, self.risk), as_rows(y_true)
        if "best" in risk.definition:
            if y_pred is not None:
                raise ValueError("This certificate is of a mean score, so pass the scores alone.")
            y_pred = y_true
        if y_true is None or y_pred is None:
            raise ValueError("update needs both y_true and y_pred, and one of them is None.")
        n, owners = len(y_true), self._new_subjects(as_rows(subjects), len(y_true))
        rows, losses, doubts = risk.losses(y_true, as_rows(y_pred), owners, as_rows(groups))
        n_idle = 0 if len(losses) else self._n_idle_rows + n
        usual_gap = (self.n_rows + n - n_idle) / max(1, self.n_counted)
        if n_idle >= max(_LONG_RUN, _USUAL_GAPS * usual_gap):
            doubts.append(risk.describe_idleness(n_idle, has_counted=self.n_counted > 0))
        if doubts:
            warn(" ".join(doubts))  # before any change, as a filter may make it an error
        if len(losses):
            p_values = self._bet(losses)
            self.p_value = min(self.p_value, float(p_values.min()))
            if not self.alarm and self.p_value <= self.alpha:
                self.alarm_at = self.n_rows + int(rows[np.argmax(p_values <= self.alpha)]) + 1
        self.n_rows, self._n_idle_rows = self.n_rows + n, n_idle
        self._seen_subjects.update(() if owners is None else owners.tolist())
        return self

    def _new_subjects(self, subjects: Any, n_rows: int) -> np.ndarray | None:
        if (subjects is None) != (self.certificate.unit is None):
            raise ValueError(
                "This certificate is about subjects, so pass each row's ID as subjects=."
                if subjects is None
                else "This certificate is about independent rows, so it takes no subjects."
            )
        if (owners := read_subjects(subjects, None, n_rows)) is None:
            return None
        again = self._seen_subjects.intersection(owners.tolist())
        if len(self._old_subjects):
            again.update(owners[known_subjects(subjects, self._old_subjects)].tolist())
        if again:
            raise ValueError(
                f"{len(again):,} of these subjects came in an earlier update. A subject counts "
                "once, so pass all of its rows in one call, and leave it out afterwards."
            )
        return owners

    def _bet(self, losses: np.ndarray) -> np.ndarray:
        """Return one over the wealth after each loss. docs/theory.md has the proof."""
        bound = MonitoredRisk.of(self.certificate, self.risk).bound
        growth = np.log1p(np.outer(losses, _ODDS - 1)) - np.log1p(bound * (_ODDS - 1))
        grown = np.cumsum(growth, axis=0)
        times = self.n_counted + np.arange(1.0, len(losses) + 1) + _HORIZON
        stakes = np.log(_HORIZON / (times - 1) / times)[:, None] - (grown - growth)
        started = grown + np.logaddexp.accumulate(np.vstack([self._log_wealth, stakes]))[1:]
        self.n_counted, self._log_wealth = self.n_counted + len(losses), started[-1]
        total = np.logaddexp.reduce(started + np.log(_WEIGHTS), axis=1)
        return np.exp(-np.logaddexp(total, np.log(_HORIZON / times)))

    def __repr__(self) -> str:
        state = f"alarm at row {self.alarm_at:,}" if self.alarm else "no alarm"
        counted = "subjects " if self.certificate.unit else ""
        return (
            f"<Monitor of {self.certificate.risk!r}: {state}; {self.n_counted:,} {counted}of "
            f"{self.n_rows:,} rows counted, p = {self.p_value:.2g}>"
        )


def as_rows(values: Any) -> Any:
    """Return an array with a value for each row, also if one row's value came alone."""
    return None if values is None else np.atleast_1d(as_array(values))


def read_limits(given: Any, n_rows: int, name: str) -> np.ndarray:
    """Read a lower and an upper limit for each row. One row may come as a pair."""
    shape = (given := as_array(given)).shape
    if shape != (n_rows, 2) and (n_rows, shape) not in ((1, (2,)), (0, (0,))):
        raise ValueError(
            f"{name} needs a lower and an upper limit for each of {n_rows:,} rows, as the model "
            f"from prediction_interval gives them; got the shape {shape}."
        )
    limits = read_numbers(np.ravel(given), 2 * n_rows, name).reshape(n_rows, 2)
    if (limits[:, 0] > limits[:, 1]).any():
        raise ValueError(f"{name} has a lower limit above its upper one. Are the columns swapped?")
    return limits


@dataclass(frozen=True)
class MonitoredRisk:
    """A certificate's claim as a limit on the mean of losses in [0, 1]."""

    certificate: Certificate
    definition: Mapping[str, Any]
    risk: Risk

    @classmethod
    def of(cls, certificate: Certificate, own: Risk | None) -> MonitoredRisk:
        if isinstance(certificate, JointCertificate):
            raise TypeError(
                "A Monitor watches one risk. Pass certificate[name], with one of "
                f"{list(certificate)}."
            )
        if not isinstance(certificate, Certificate):
            raise TypeError(f"A Monitor needs a Certificate, not a {type(certificate).__name__}.")
        definition = certificate._definition
        if definition.get("baseline") or "max_weight" in definition:
            raise ValueError(
                "A Monitor takes neither a baseline's predictions nor weights. Certify this risk "
                "without them, and watch that certificate."
            )
        return cls(certificate, definition, watched_risk(certificate, own))

    @property
    def bound(self) -> float:
        return risk_class(self.certificate).mean_limit(self.certificate)

    def losses(
        self, y_true: Any, y_pred: Any, subjects: np.ndarray | None, groups: Any
    ) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """Return the row at which each independent loss is known, the losses, and any doubts."""
        doubts: list[str] = []
        # A user's loss takes either, and its certificate lists the labels of a classifier.
        kind = read_labels(y_true, len(y_true), "y_true").dtype.kind
        are_labels = self._listed_labels or kind not in "biuf"
        if self.risk.takes_classes and (not self.risk.takes_numbers or are_labels):
            sample, predicted = self._read_labels(y_true, y_pred, doubts)
        else:
            sample, predicted = self._read_numbers(y_true, y_pred)
        n = len(sample.truth)
        sample = replace(sample, subjects=subjects, groups=self._read_groups(groups, n, doubts))
        mean = self.risk.mean(sample)
        rows = np.arange(n)[mean.rows]
        counted = mean.counted(sample.truth[rows], predicted[rows])
        # A ratio's rows that do not count lose the bound itself. A subject's mean over its counted
        # rows alone would estimate another risk than the certificate's.
        losses = np.where(
            counted, mean.counted_loss(sample.truth[rows], predicted[rows]), self.bound
        )
        # A term that is the bound throughout would move no bet.
        matters = sample.terms(counted.astype(float), rows) > 0
        # Subjects come in the order of their hashes: their rows' order could favour large ones.
        known_at = rows if subjects is None else np.full(len(matters), n - 1)
        return known_at[matters], sample.terms(losses, rows)[matters], doubts

    def _read_numbers(self, y_true: Any, y_pred: Any) -> tuple[Sample, np.ndarray]:
        read = read_quantities if self.risk.takes_classes else read_numbers
        truth = read(y_true, len(y_true), "y_true")
        read_said = read_limits if self.risk.predicts_limits else read
        return Sample(truth), read_said(y_pred, len(truth), "y_pred")

    def _read_labels(
        self, y_true: Any, y_pred: Any, doubts: list[str]
    ) -> tuple[Sample, np.ndarray]:
        if len(y_true) != len(y_pred):
            raise ValueError(f"y_true has {len(y_true)} labels, and y_pred has {len(y_pred)}.")
        is_answer = np.ones(len(y_pred), dtype=bool)
        if (abstain := self.definition.get("abstain")) is not None:
            # That label may be of another type than the classes.
            y_pred = np.asarray(y_pred, dtype=object)
            is_answer = np.array([abstain not in {one} for one in y_pred.ravel().tolist()], bool)
            y_pred = y_pred[is_answer]
        true, true_codes = factorize(read_labels(y_true, len(y_true), "y_true"))
        said, said_codes = factorize(read_labels(y_pred, len(y_pred), "y_pred"))
        classes = list(dict.fromkeys([*self._known_labels, *said, *true]))
        self._check_labels(
            true, dict(zip(said, np.bincount(said_codes), strict=True)), classes, doubts
        )
        position = {label: i for i, label in enumerate(classes)}
        truth = np.array([position[label] for label in true], np.intp)[true_codes]
        predicted = np.full(len(truth), ABSTAINED)
        predicted[is_answer] = np.array([position[label] for label in said], np.intp)[said_codes]
        return Sample(truth, classes, len(self._known_labels)), predicted

    @property
    def _listed_labels(self) -> list[Any]:
        """All the labels, if the certificate lists them."""
        return list(self.certificate.classes or self.definition.get("labels", ()))

    @property
    def _known_labels(self) -> list[Any]:
        label = self.certificate.label
        return self._listed_labels or ([] if label is None else [label])

    def _check_labels(
        self, true: list[Any], said: dict[Any, int], classes: list[Any], doubts: list[str]
    ) -> None:
        """Refuse predictions that the model cannot have made, and doubt other unknown labels."""
        listed = self._listed_labels
        strange = [label for label in said if label not in listed]
        # A system that answers freely gives an odd answer now and then, which is one mistake.
        n_odd = ODD_SHARE * sum(said.values())
        scores = [label for label in strange if isinstance(label, float) and label % 1]
        if sum(said[label] for label in scores) > n_odd:
            raise ValueError(
                f"y_pred holds numbers such as {scores[0]:.6g}, which are no class labels. Pass "
                "the output of predict, not scores or probabilities."
            )
        if len(types := {isinstance(label, str): label for label in classes}) > 1:
            raise ValueError(f"The labels mix strings with another type: {list(types.values())}.")
        # Only a model's own classes are all that it can give, and plain predictions show no model.
        record = self.certificate
        is_plain = record.predictions_fingerprint and not record.model_fingerprint
        is_complete = not (is_plain or self.definition.get("found_labels"))
        spellings = set(map(folded, listed))
        for label in strange if listed else ():
            if is_complete or (folded(label) in spellings and said[label] > n_odd):
                raise ValueError(f"y_pred holds {label!r}, which is not among {some_of(listed)}.")
        for name, labels in (("y_true", true), ("y_pred", said)) if listed else ():
            if unknown := [label for label in labels if label not in listed]:
                doubts.append(
                    f"{name} holds {unknown[:5]}, which the certificate does not know; it has "
                    f"{some_of(listed)}. Each counts as a class of its own, which may raise a "
                    "false alarm or hide a true one."
                )
        doubts.extend(_twins(classes, len(self._known_labels)))

    def _read_groups(self, groups: Any, n_rows: int, doubts: list[str]) -> dict[Any, Grouping]:
        own = self.definition.get("group")
        if (groups is None) != (own is None):
            raise ValueError(
                f"This certificate is about the group {own!r}, so pass each row's group as groups=."
                if groups is None
                else "This certificate is not about a group, so it takes no groups."
            )
        if own is None:
            return {}
        names, codes, _ = name_groups(one_for_each_row(groups, None, n_rows, "groups"))
        doubts.extend(_twins([own, *(n for n in names if n != own and folded(n) == folded(own))]))
        is_own = np.array([_as_number(own) == _as_number(name) for name in names], int)
        return {MONITORED_GROUPS: Grouping(["others", own], is_own[codes])}

    def describe_idleness(self, n_rows: int, has_counted: bool) -> str:
        """Say what has been missing from so many rows that none of them counted."""
        source, wanted = self.risk.counted_rows(self.certificate)
        return (
            f"{source} has {'not' if has_counted else 'never'} held {wanted} in the last "
            f"{n_rows:,} rows, so this monitor has tested nothing on them. Unless that is very "
            "rare, check how it is spelled."
        )


def _as_number(group: str) -> str:
    """Name a flag or a date by its number, as certificates before release 0.4 did for dates."""
    with suppress(ValueError):
        if "-" in group:
            return str(parse(group, "dates")).removesuffix(".0")
    return _FLAGS.get(group, group)


def _twins(names: list[Any], n_known: int = 1) -> list[str]:
    """Name the first of the new `names` that is spelled almost like an earlier one."""
    first: dict[Any, Any] = {}
    for i, name in enumerate(names):
        if (twin := first.setdefault(folded(name), name)) != name and i >= n_known:
            return [f"{twin!r} and {name!r} differ only in case, spaces or typing."]
    return []
