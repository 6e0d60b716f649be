"""The user's arguments to `certify` and its kin, and the sample and the claim that they make."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from .._data.alerts import warn
from .._data.containers import check_indexes, grades, on_copy, one_for_each_row
from .._data.labels import as_floats, check_class_count, warn_of_spellings
from .._data.subjects import read_subjects
from .._proof.budget import check_delta
from .._proof.claims import Candidate, Claim, SampleClaim, targets_of
from .._proof.error_rates import Error
from .._proof.groups import groupings
from .._proof.risk import Output, Risk
from .._proof.sample import Sample
from .._show.certificate import Certificate, JointCertificate, NotRigorousWarning
from ..risks import ByGroup, ErrorQuantile, RiskLike
from .groupings import needed, read_groups
from .risk_names import check_two_classes, is_about_each_class, named_risk, ungrouped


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
    two_sided: bool = False

    def __post_init__(self) -> None:
        check_delta(self.delta, self.n_candidates)
        for name in ("holdout", "two_sided"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False, got {type(value).__name__}.")

    @property
    def given(self) -> list[Any]:
        """The risks and their names, as the user gave them. None means the default."""
        if not isinstance(self.risk, list | tuple):
            return [] if self.risk is None else [self.risk]
        if not self.risk:
            raise ValueError("risk is an empty list.")
        return list(self.risk)

    def check_names(self, has_classes: bool | None) -> None:
        """Refuse an unknown name, with advice for a classifier, a regressor or (None) either."""
        for item in self.given:
            named_risk(item, has_classes)

    @cached_property
    def risks(self) -> list[Risk]:
        return list(map(named_risk, self.given))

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
        return isinstance(self.risk, list | tuple | ByGroup)


def joined(sample: Sample, request: Request, X: Any, others: Mapping[str, Any]) -> Sample:
    """Add the subjects, weights and groups to a sample that has the truth.

    `others` names the rest of what the user gave for each row. If there is no model, X is None.
    """
    n, grouped = len(sample.truth), [one for risk in request.risks for one in groupings(risk)]
    values = {risk: on_copy(g, needed(X)) if callable(g := risk.groups) else g for risk in grouped}
    own = {"subjects": request.subjects, "sample_weight": request.sample_weight}
    for number, given in enumerate(values.values(), 1):
        own["groups" if number == 1 else f"grouping {number}"] = given
    # On the training rows, X and y alone are known to pair as they did in fit.
    if request.holdout or any(given is not None for given in own.values()):
        check_indexes({"X": X, **others, **own})
    groups = {risk: read_groups(given, X, n, risk.categories) for risk, given in values.items()}
    for grouping in groups.values():
        warn_of_spellings(grouping.names, "groups")
    return replace(
        sample,
        subjects=read_subjects(request.subjects, X, n),
        weights=_weights(request, X, n),
        max_weight=None if request.max_weight is None else float(request.max_weight),
        groups=groups,
        grades=grades(others.get("y", others.get("y_true"))),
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
    for given, risk in zip(request.given, request.risks, strict=True):
        check_two_classes(ungrouped(given), sample)
        if is_about_each_class(ungrouped(risk)):
            n_groups = len(sample.groups[risk].names) if isinstance(risk, ByGroup) else 1
            check_class_count(len(sample.classes or ()), n_groups)
    targets = targets_of(request.risks_or_default(sample.classes is not None), sample)
    return SampleClaim(
        sample=sample,
        targets=targets,
        joint=request.is_joint or len(targets) > 1,
        delta=float(request.delta),
        n_candidates=int(request.n_candidates) * n_searched,
        unit=sample.unit,
        two_sided=bool(request.two_sided),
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
    values = one_for_each_row(given, X, n_rows, "sample_weight")
    try:
        weights = as_floats(values).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold a number for each row: {error}.") from None
    if len(outside := np.flatnonzero(~((weights >= 0) & (weights <= most)))):
        raise ValueError(
            f"sample_weight is {weights[outside[0]]} in row {outside[0]}, but must be from 0 to "
            f"max_weight={most}."
        )
    if not weights.any():
        raise ValueError("sample_weight is 0 in every row.")
    return weights / float(most)
