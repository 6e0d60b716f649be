"""The record of a proven bound: its fields, its stored form, and the check of its arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from numbers import Real
from typing import Any, Self

from . import rules
from .old_certificates import (
    may_be_below_measured,
    may_be_log_ratio,
    old_arithmetic,
    old_definition,
)

FORMAT_VERSION = 3
# The fields that each format added. Each may be None, and is then left out of what is stored.
_ADDED_IN = {
    2: ("costs", "unit", "label", "classes", "column", "version", "settings"),
    3: ("definition", "arithmetic", "predictions_fingerprint"),
}

Label = str | int | float  # the labels that JSON can hold

IID_ASSUMPTIONS = {
    None: "The rows are independent draws from the distribution that the model will meet: no "
    "oversampling, no repeated subjects, no shift.",
    "subject": "The subjects are independent draws from the population that the model will meet, "
    "with no shift. The claim is about a random row of a new subject, not about pooled rows: a "
    "subject with many rows counts no more than one with few.",
}


class Ledger(dict[str, Any]):
    """A dict that cannot be changed, for a certificate's ledger and other records."""

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("A certificate's records cannot be changed.")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return dict, (dict(self),)


def check_format(version: object, newest: int, what: str) -> None:
    if not isinstance(version, int) or not 1 <= version <= newest:
        raise ValueError(
            f"This {what} has format version {version!r}, but this release of skpacbayes reads "
            f"versions 1 to {newest}. If it comes from a later release, upgrade."
        )


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return {k: _plain(v) for k, v in value.items()} if isinstance(value, Mapping) else value


def _frozen(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    return (
        Ledger({k: _frozen(v) for k, v in value.items()}) if isinstance(value, Mapping) else value
    )


def stored_fields(values: Any) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise ValueError(
            f"from_dict takes the dict that to_dict gave, not a {type(values).__name__}. For JSON "
            "text, call json.loads first."
        )
    fields = dict(values)
    check_format(fields.pop("format_version", None), FORMAT_VERSION, "certificate")
    return fields


def _is_within(value: Any, low: float = -math.inf, high: float = math.inf) -> bool:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and math.isfinite(value) and low <= value <= high


def impossible_fields(fields: Mapping[str, Any]) -> Iterator[str]:
    """Yield the stored fields whose values no release can have issued."""
    definition = fields.get("definition") or old_definition(fields)
    if not (isinstance(definition, Mapping) and _is_definition(definition)):
        yield "definition"
        return
    low, high = definition["range"]

    def is_risk(value: Any) -> bool:
        return _is_within(
            value, -math.inf if low is None else low, math.inf if high is None else high
        )

    def is_list_of(kind: Any) -> Callable[[Any], bool]:
        return lambda v: isinstance(v, list | tuple) and all(isinstance(i, kind) for i in v)

    def or_none(check: Callable[[Any], bool]) -> Callable[[Any], bool]:
        return lambda v: v is None or check(v)

    checks: dict[str, Callable[[Any], bool]] = {
        "bound": is_risk,
        "delta": lambda v: _is_within(v) and 0 < v < 1,
        "empirical_risk": is_risk,
        "empirical_risk_upper": is_risk,
        "kl": lambda v: _is_within(v, -math.inf if _is_one_draw(fields) else 0),
        "n_samples": lambda v: _is_within(v, 0) and v % 1 == 0,
        "rigorous": lambda v: isinstance(v, bool),
        "violations": is_list_of(str),
        "assumptions": is_list_of(str),
        "ledger": lambda v: isinstance(v, Mapping) and all(_is_within(s, 0) for s in v.values()),
        "beta": or_none(lambda v: _is_within(v, 0)),
        "majority_error": or_none(is_risk),
        "prior_holdout_bound": or_none(is_risk),
        "costs": or_none(
            lambda v: (
                is_list_of(list | tuple)(v)
                and all(len(row) == len(v) and all(map(_is_within, row)) for row in v)
            )
        ),
        "unit": lambda v: v in list(IID_ASSUMPTIONS),
        "label": or_none(lambda v: isinstance(v, Label)),
        "classes": or_none(
            lambda v: is_list_of(Label)(v) and len(v) == len(fields.get("costs") or ())
        ),
        "settings": or_none(lambda v: isinstance(v, Mapping)),
        "arithmetic": or_none(lambda v: isinstance(v, Mapping)),
    }
    for name in ("risk", "meaning", "observed", "inequality", "predictor"):
        checks[name] = lambda v: isinstance(v, str)
    for name in (
        "model_fingerprint",
        "data_fingerprint",
        "predictions_fingerprint",
        "column",
        "version",
    ):
        checks[name] = or_none(lambda v: isinstance(v, str))
    yield from (
        name for name, check in checks.items() if name in fields and not check(fields[name])
    )


def _is_definition(definition: Mapping[str, Any]) -> bool:
    ends = definition.get("range")
    is_range = isinstance(ends, list | tuple) and len(ends) == 2
    is_range = is_range and all(end is None or _is_within(end) for end in ends or ())
    return is_range and {"kind", "metric", "is_share"} <= definition.keys()


def _is_one_draw(fields: Mapping[str, Any]) -> bool:
    """Tell whether `kl` is one drawn network's log ratio, which may be negative."""
    if isinstance(record := fields.get("arithmetic"), Mapping):
        return any(step.get("rule") == "disintegrated" for step in rules.steps(record))
    return may_be_log_ratio(fields)


def _rests_on_other_draws(fields: Mapping[str, Any]) -> bool:
    """A vote's bound may come from one voter, and so lie below the vote's measured risk."""
    if (record := fields.get("arithmetic")) is None:
        return may_be_below_measured(fields)
    return any(step.get("rule") == "vote_or_voter" for step in rules.steps(record))


def _agree(first: float, second: float) -> bool:
    """Another machine may round the last digits otherwise."""
    return math.isclose(first, second, rel_tol=1e-7)


@dataclass(frozen=True, kw_only=True)
class Record:
    """The fields of a `Certificate`, which describes them and adds the ways to show them."""

    bound: float
    delta: float
    risk: str
    meaning: str
    observed: str
    empirical_risk: float
    empirical_risk_upper: float
    kl: float
    n_samples: int
    inequality: str
    rigorous: bool
    violations: tuple[str, ...]
    assumptions: tuple[str, ...]
    ledger: Mapping[str, float]
    predictor: str
    beta: float | None = None
    majority_error: float | None = None
    prior_holdout_bound: float | None = None
    model_fingerprint: str | None = None
    data_fingerprint: str | None = None
    costs: tuple[tuple[float, ...], ...] | None = None
    unit: str | None = None
    label: Label | None = None
    classes: tuple[Label, ...] | None = None
    column: str | None = field(default=None, compare=False)  # one group has several descriptions
    version: str | None = field(default_factory=lambda: import_module("skpacbayes").__version__)
    settings: Mapping[str, Any] | None = None
    definition: Mapping[str, Any] | None = None
    arithmetic: Mapping[str, Any] | None = None
    predictions_fingerprint: str | None = None

    def __post_init__(self) -> None:
        for name in ("assumptions", "violations"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        for name in ("ledger", "costs", "classes", "settings", "definition", "arithmetic"):
            object.__setattr__(self, name, _frozen(getattr(self, name)))
        if self.rigorous and self.violations:
            raise ValueError("A certificate with violations cannot be rigorous.")
        if not math.isclose(math.fsum(self.ledger.values()), self.delta, rel_tol=1e-9):
            raise ValueError("A certificate's ledger must sum to its delta, with no digits lost.")

    @property
    def _definition(self) -> Mapping[str, Any]:
        return self.definition or old_definition(vars(self))

    @property
    def _is_cost(self) -> bool:
        return not self._definition["is_share"]

    @property
    def _is_one_draw(self) -> bool:
        return _is_one_draw(vars(self))

    @property
    def at_least(self) -> float | None:
        return None if self._definition["metric"] is None else 1 - self.bound

    def verify(self) -> None:
        """Redo the arithmetic from the figures on record, and raise a ValueError if it fails.

        It checks that the recorded counts give the bound and the other figures, each at a share of
        δ that the ledger has. It cannot tell whether those counts were honestly taken.
        """
        record = self.arithmetic or (None if self.definition else old_arithmetic(vars(self)))
        if record is None:
            raise ValueError(
                "This certificate cannot be verified: it lacks the figures that its inequality was "
                "given, which releases before 0.3 did not record. Certify the model again."
            )
        try:
            found = rules.redo(record)
        except (KeyError, TypeError, IndexError, ArithmeticError, ValueError) as error:
            raise ValueError(
                f"This certificate's arithmetic cannot be redone: {error!r}"
            ) from error
        for step in rules.steps(record):
            if "delta" in step and not any(_agree(step["delta"], s) for s in self.ledger.values()):
                raise ValueError(
                    f"This certificate's {step['rule']} was given δ = {step['delta']:g}, which is "
                    "no share in its ledger."
                )
        figures = {"bound": found.bound, "n_samples": found.n, "kl": found.kl}
        figures["empirical_risk_upper"] = found.loss_upper
        if self.arithmetic or found.inequality == "clopper_pearson":
            figures["empirical_risk"] = found.loss
        for name, value in figures.items():
            if not _agree(value, getattr(self, name)):
                raise ValueError(
                    f"This certificate's {name} is {getattr(self, name)!r}, but the figures on "
                    f"record give {value!r}."
                )

    def to_dict(self) -> dict[str, Any]:
        """Return plain values, fit for ``json.dump``, with the oldest format that holds them."""
        optional = {name: version for version, names in _ADDED_IN.items() for name in names}
        values = {
            name: _plain(value)
            for name, value in vars(self).items()
            if value is not None or name not in optional
        }
        return {"format_version": max(optional.get(name, 1) for name in values), **values}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Rebuild a certificate from what `to_dict` gave, in this release or an earlier one.

        Impossible values raise a ValueError. Nothing is computed again: `verify` does that.
        """
        fields: dict[str, Any] = {"version": None, **stored_fields(values)}
        if "certificates" in fields:
            raise ValueError("This is a joint certificate; use JointCertificate.from_dict.")
        if name := next(impossible_fields(fields), None):
            raise ValueError(f"This certificate's {name} is impossible: {fields[name]!r}.")
        try:
            found = cls(**fields)
        except TypeError as error:
            raise ValueError(f"This is not a whole certificate: {error}") from error
        is_from_measured = found.delta < 0.3 and not _rests_on_other_draws(fields)
        if is_from_measured and found.bound < found.empirical_risk:
            raise ValueError(
                f"This certificate's bound is impossible: {found.bound!r} is below the risk that "
                f"was measured, {found.empirical_risk!r}."
            )
        return found

    def __getstate__(self) -> dict[str, Any]:
        return self.to_dict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self.from_dict(state)))
