"""The user's arguments to `certify` and its kin, and the sample and the claim that they make."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from .._data.alerts import warn
from .._data.labels import factorize
from .._data.subjects import check_indexes, one_for_each_row, read_subjects
from .._data.table import Cells, Table, on_copy
from .._proof.budget import check_delta
from .._proof.claims import Candidate, Claim, SampleClaim, targets_of
from .._proof.error_rates import Error
from .._proof.risk import Output, Risk
from .._proof.sample import Grouping, Sample
from .._show.certificate import Certificate, JointCertificate, NotRigorousWarning
from ..risks import (
    F1,
    BalancedError,
    ClassError,
    ErrorQuantile,
    Gap,
    GroupError,
    PredictionError,
    RiskLike,
    RocAuc,
)

_NAMED = {
    "error": Error(),
    "class_error": ClassError(),
    "prediction_error": PredictionError(),
    "accuracy": Error(),
    "balanced_accuracy": BalancedError(),
    "f1": F1(),
    "roc_auc": RocAuc(),
    "recall": ClassError(1),
    "precision": PredictionError(1),
}


@dataclass(frozen=True, eq=False)
class Request:
    delta: float = 0.05
    risk: RiskLike = None
    holdout: bool = False
    n_candidates: int = 1
    subjects: Any = None
    baseline: Any = None
    sample_weight: Any = None
    max_weight: float | None = None

    def __post_init__(self) -> None:
        check_delta(self.delta, self.n_candidates)
        if not isinstance(self.holdout, bool | np.bool_):
            raise ValueError(f"holdout must be True or False, got {type(self.holdout).__name__}.")

    @cached_property
    def risks(self) -> list[Risk]:
        """The risks that were named. There are none if the default is wanted."""
        if self.risk is None:
            return []
        given: list[Any] = list(self.risk) if isinstance(self.risk, list | tuple) else [self.risk]
        if not given:
            raise ValueError("risk is an empty list.")
        risks: list[Any] = [
            _NAMED.get(item, item) if isinstance(item, str) else item for item in given
        ]
        if others := [item for item in risks if not isinstance(item, Risk)]:
            raise ValueError(
                f"risk must be one of {list(_NAMED)}, an object from skpacbayes.risks, or a list "
                f"of those; got {others[0]!r}."
            )
        return risks

    def risks_or_default(self, has_classes: bool) -> list[Risk]:
        return self.risks or [Error() if has_classes else ErrorQuantile()]

    @property
    def reads(self) -> set[Output]:
        return {risk.reads for risk in self.risks} or {Output.PREDICTIONS}

    @property
    def needs_numbers(self) -> bool:
        return any(not risk.takes_classes for risk in self.risks)

    @property
    def takes_numbers(self) -> bool:
        """Whether all the risks would do for a regressor, as a user's loss does."""
        return bool(self.risks) and all(risk.takes_numbers for risk in self.risks)

    @property
    def is_joint(self) -> bool:
        """Whether the result is joint even if it has one member."""
        return isinstance(self.risk, list | tuple | GroupError)


def joined(sample: Sample, request: Request, X: Any, others: Mapping[str, Any]) -> Sample:
    """Add the subjects, weights and groups to a sample that has the truth.

    `others` names the rest of what the user gave for each row. If there is no model, X is None.
    """
    n, grouped = len(sample.truth), [r for r in request.risks if isinstance(r, GroupError | Gap)]
    values = {risk: on_copy(g, _needed(X)) if callable(g := risk.groups) else g for risk in grouped}
    own = {"subjects": request.subjects, "sample_weight": request.sample_weight}
    for number, given in enumerate(values.values(), 1):
        own["groups" if number == 1 else f"grouping {number}"] = given
    # On the training rows, X and y alone are known to pair as they did in fit.
    if request.holdout or any(given is not None for given in own.values()):
        check_indexes({"X": X, **others, **own})
    return replace(
        sample,
        subjects=read_subjects(request.subjects, X, n),
        weights=_weights(request, X, n),
        max_weight=None if request.max_weight is None else float(request.max_weight),
        groups={risk: read_groups(given, X, n, _column(risk, X)) for risk, given in values.items()},
    )


def state_claim(sample: Sample, request: Request, n_searched: int = 1, **rest: Any) -> SampleClaim:
    if sample.subjects is not None and sample.weights is not None:
        _, first, owners = np.unique(sample.subjects, return_index=True, return_inverse=True)
        if (sample.weights != sample.weights[first][owners]).any():
            raise ValueError(
                "sample_weight differs between the rows of one subject. A bound is proved with "
                "subjects only if whole subjects were sampled, and each has one weight. If the "
                "rows are independent, leave subjects out."
            )
    targets = targets_of(request.risks_or_default(sample.classes is not None), sample)
    return SampleClaim(
        sample=sample,
        targets=targets,
        joint=request.is_joint or len(targets) > 1,
        delta=float(request.delta),
        n_candidates=int(request.n_candidates) * n_searched,
        unit=sample.unit,
        **rest,
    )


def warn_if_broken(claim: Claim) -> None:
    for violation in claim.violations:
        warn(f"This certificate is not rigorous. {violation}", NotRigorousWarning)


def issue(
    claim: SampleClaim, candidates: Mapping[Output, Candidate], **rest: Any
) -> Certificate | JointCertificate:
    warn_if_broken(claim)
    members = [Certificate(**vars(record)) for record in claim.records(candidates, **rest)]
    return JointCertificate(members, claim.delta) if claim.joint else members[0]


def _weights(request: Request, X: Any, n_rows: int) -> np.ndarray | None:
    given, most = request.sample_weight, request.max_weight
    if given is None and most is None:
        return None
    if given is None or not (isinstance(most, Real) and 0 < most < np.inf):
        raise ValueError(
            "sample_weight and max_weight go together. max_weight is the highest weight that the "
            f"sampling design could give any row, and not the highest in this sample; got {most!r}."
        )
    try:
        weights = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold a number for each row: {error}.") from None
    one_for_each_row(given, X, n_rows, "sample_weight", np.float64)
    if len(outside := np.flatnonzero(~((weights >= 0) & (weights <= most)))):
        raise ValueError(
            f"sample_weight is {weights[outside[0]]} in row {outside[0]}, but must be from 0 to "
            f"max_weight={most}."
        )
    if not weights.any():
        raise ValueError("sample_weight is 0 in every row.")
    return weights / float(most)


def _needed(X: Any) -> Any:
    if X is None:
        raise ValueError("There is no X here, so give groups as a value for each row.")
    return X


def _column(risk: GroupError | Gap, X: Any) -> str | None:
    groups = risk.groups
    if isinstance(groups, int | np.integer):
        names = _column_names(X)
        return str(names[groups]) if -len(names) <= groups < len(names) else f"column {groups}"
    name = groups if isinstance(groups, str) else getattr(groups, "name", None)  # a Series has one
    return name if isinstance(name, str) and name else None


def _column_names(X: Any) -> list[Any]:
    return list(getattr(X, "column_names", getattr(X, "columns", ())))


def read_groups(groups: Any, X: Any, n_rows: int, column: str | None = None) -> Grouping:
    """Read the name or position of a column of X, or a value for each row."""
    if isinstance(groups, str):
        if groups not in (names := _column_names(_needed(X))):
            raise ValueError(f"The groups name the column {groups!r}, which X does not have.")
        groups = names.index(groups)
    if isinstance(groups, int | np.integer):
        table = Table(_needed(X))
        if not -table.n_columns <= groups < table.n_columns:
            raise ValueError(f"The groups name column {groups}, but X has {table.n_columns}.")
        cells = Cells.of(table.column(int(groups)))
    else:
        distinct, codes = factorize(one_for_each_row(groups, X, n_rows, "groups"))
        found = Cells.of(Table(np.fromiter(distinct, object)[:, None]).column(0))
        is_flag = all(isinstance(value, bool | np.bool_) for value in distinct)
        flags: list[Any] = [str(bool(value)) for value in found.values]
        cells = Cells(flags if is_flag else found.values, found.codes[codes])
    if len(cells.values) > max(100, n_rows / 5):
        raise ValueError(
            f"There are {len(cells.values):,} groups in {n_rows:,} rows, too small to bound. If "
            "they are quantities, cut them into a few bands with fixed edges."
        )
    keys = [(value is None, isinstance(value, str), value) for value in cells.values]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    names = [_group_name(cells.values[i]) for i in order]
    return Grouping(names, np.argsort(order)[cells.codes], column)


def _group_name(value: float | str | None) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "<missing>" if value is None else value
