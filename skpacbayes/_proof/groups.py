"""Any risk, within each group of rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from .budget import Budget
from .error_rates import Error, Groups, group_conditions
from .proofs import Proof
from .record import Record
from .risk import IN_GROUP, Output, Risk, Statement, TooFewRowsError
from .rules import UPPER, Limit
from .sample import Mean, Outcomes, Sample

_TRAITS = ("verb", "takes_classes", "takes_numbers", "is_share", "is_linear", "predicts_limits")


class _Wrapper(Risk):
    """A risk that is like the one within it, but for its rows."""

    risk: Any

    def __post_init__(self) -> None:
        if isinstance(self.risk, Risk):  # a name is looked up later
            vars(self).update({name: getattr(self.risk, name) for name in _TRAITS})

    @property
    def reads(self) -> Output:
        return self.risk.reads


@dataclass(frozen=True, eq=False)
class ByGroup(_Wrapper):
    """Any risk, within each group of rows.

    Certificates are named ``group_<risk>[group]``, as in ``group_f1_loss[1][north]``. A row's group
    must follow from that row alone, by a rule that owes nothing to the model. A group without rows
    gets the risk's highest value; an `ErrorQuantile` has none, and raises a ValueError.

    Parameters
    ----------
    risk : str or risk object
        One risk, as `skpacbayes.certify` takes it.
    groups : str, int, array-like or callable
        The name or position of a column of X, a value for each row of X, or a function of X that
        returns those. Missing values form a group of their own.
    name : str, optional
        Tells several groupings in one call apart. It takes the place of ``group_<risk>``.
    categories : sequence, optional
        All the groups that can occur, listed without looking at these rows. By default they are
        those that the rows show. With ``subjects`` the list is needed, unless the groups are 0 and
        1 or booleans, or each subject is in one group.
    """

    risk: str | Risk
    groups: Groups
    name: str | None = None
    categories: Sequence[Hashable] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.risk, str | Risk) or isinstance(self.risk, ByGroup):
            raise TypeError(
                f"ByGroup takes one risk or its name, and then the groups; got a "
                f"{type(self.risk).__name__}. For groups within groups, join their names."
            )
        super().__post_init__()

    def members(self, sample: Sample) -> Sequence[Risk]:
        assert isinstance(self.risk, Risk)
        risks, codes = self.risk.members(sample), range(len(sample.groups[self].names))
        return [InGroup(risk, self, code, len(risks) > 1) for risk in risks for code in codes]

    def conditions(self, sample: Sample) -> tuple[str, ...]:
        assert isinstance(self.risk, Risk)
        return (*self.risk.conditions(sample), *group_conditions(sample, self))


class GroupError(ByGroup):
    """The error within each group of rows, which is ``ByGroup("error", groups)``.

    Certificates are named ``name[group]``.

    Parameters
    ----------
    groups : str, int, array-like or callable
        As in `ByGroup`.
    name : str, default="group_error"
    categories : sequence, optional
        As in `ByGroup`.
    """

    risk = Error()  # which a pickle from before release 0.4 lacks

    def __init__(
        self,
        groups: Groups,
        name: str = "group_error",
        categories: Sequence[Hashable] | None = None,
    ) -> None:
        super().__init__(Error(), groups, name, categories)


MONITORED_GROUPS = GroupError("groups")  # in which a certificate's own group has the code 1


def groupings(risk: Risk | str) -> list[Any]:
    """Return the risk if it has `groups`, and likewise the risk within it."""
    inner = groupings(risk.risk) if isinstance(risk, ByGroup) else []
    return [risk, *inner] if hasattr(risk, "groups") else []


@dataclass(frozen=True)
class InGroup(_Wrapper):
    """Given which rows are in a group, they are a sample of its own population."""

    risk: Risk
    grouping: ByGroup
    code: int
    has_siblings: bool = False  # such as the other classes' errors in this group

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["kind"] = IN_GROUP + self.risk.kind

    def statement(self, sample: Sample) -> Statement:
        (names, _, column), found = sample.groups[self.grouping], self.risk.statement(sample)
        group, name = names[self.code], IN_GROUP + found.name
        if (given := self.grouping.name) is not None:
            _, bracket, label = found.name.partition("[")
            name = given + (bracket + label) * self.has_siblings
        meaning = f"within the group {group!r}, {found.meaning}"
        if self.risk == Error():
            meaning = f"the share of new rows in the group {group!r} that the model gets wrong"
        return replace(
            found,
            name=f"{name}[{group}]",
            meaning=meaning,
            details={**found.details, "group": group},
            fields={**found.fields, "column": column},
        )

    def _rows(self, sample: Sample) -> np.ndarray:
        return sample.rows_by_group[self.grouping][self.code]

    def mean(self, sample: Sample) -> Mean:
        mean, rows = self.risk.mean(sample), self._rows(sample)
        if isinstance(mean.rows, slice) and mean.rows == slice(None):
            return replace(mean, rows=rows)
        is_counted = np.zeros(len(sample.truth), bool)
        is_counted[mean.rows] = True
        return replace(mean, rows=rows[is_counted[rows]])

    def limit(self, proof: Proof, budget: Budget, side: int = UPPER) -> Limit:
        if self.risk.is_one_mean:
            return super().limit(proof, budget, side)
        if len(rows := self._rows(proof.sample)):
            return self.risk.limit(_cut(proof, rows), budget, side)
        low, high = (found := self.statement(proof.sample)).range
        if low is None or high is None:
            raise TooFewRowsError(f"{found.name} has no rows, and no highest value to give it.")
        nothing = Mean(lambda truth, _: np.zeros(len(truth)), rows, low=low, high=high)
        return proof.limit(nothing, budget, side)

    @property
    def is_one_mean(self) -> bool:
        return self.risk.is_one_mean

    def difference(self, own: Proof, other: Proof, budget: Budget) -> Limit:
        if len(rows := self._rows(own.sample)):
            return self.risk.difference(_cut(own, rows), _cut(other, rows), budget)
        return super().difference(own, other, budget)

    def observed(self, proof: Proof) -> str:
        if type(self.risk).observed is Risk.observed:
            return super().observed(proof)
        rows = self._rows(proof.sample)
        return self.risk.observed(_cut(proof, rows)) if len(rows) else "no rows"

    def counted_rows(self, record: Record) -> tuple[str, str]:
        group, (source, wanted) = record._definition["group"], self.risk.counted_rows(record)
        if type(self.risk).counted_rows is Risk.counted_rows:
            return "groups", repr(group)
        return source, f"{wanted} in the group {group!r}"


def _cut(whole: Any, rows: np.ndarray) -> Any:
    """Return a proof, a sample or outcomes for some of the rows."""
    if hasattr(whole, "take"):
        return whole.take(rows)
    values = {field.name: getattr(whole, field.name) for field in fields(whole)}
    by_row = {name: v for name, v in values.items() if isinstance(v, Proof | Sample | Outcomes)}
    return replace(whole, **{name: _cut(value, rows) for name, value in by_row.items()})
