"""The record of a proven bound: its fields, its stored form, and the check of its arithmetic."""

from __future__ import annotations

import math
import reprlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from numbers import Real
from typing import Any, Self

from . import rules
from .old_certificates import may_be_below_measured, may_be_log_ratio, old_definition

FORMAT_VERSION = 4
# The fields that each format added. Each may be None, and is then left out of what is stored.
_ADDED_IN = {
    2: ("costs", "unit", "label", "classes", "column", "version", "settings"),
    3: ("definition", "arithmetic", "predictions_fingerprint"),
    4: ("lower_bound", "lower_arithmetic"),
}
# What a stored value of the wrong type or size can raise.
DAMAGE = (LookupError, TypeError, AttributeError, ArithmeticError, ValueError)
_DEEPEST = 64  # far more levels of lists and dicts than any certificate has
# The rules whose `kl` is the log ratio of one draw, which may be negative.
_OF_ONE_DRAW = ("disintegrated", "split_posterior")
PAC_BAYES_RULES = ("pac_bayes", "users_inequality", "catoni", "randomised_catoni", *_OF_ONE_DRAW)
# The rules whose bound does not start from the measured risk, and so may lie below it.
_OF_OTHER_FIGURES = ("vote_or_voter", "split_posterior")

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
    if not _is_shallow(fields, _DEEPEST):
        raise ValueError("This is no certificate: its values are nested too deeply.")
    return fields


def _is_shallow(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list | tuple):
        return True
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_is_shallow(item, levels - 1) for item in items)


def _is_within(value: Any, low: float = -math.inf, high: float = math.inf) -> bool:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and abs(value) <= sys.float_info.max and low <= value <= high


def impossible_fields(fields: Mapping[str, Any]) -> Iterator[str]:
    """Yield the stored fields whose values no release can have issued."""
    for name in ("arithmetic", "lower_arithmetic"):
        if not (fields.get(name) is None or _is_arithmetic(fields[name])):
            yield name
            return
    definition = fields.get("definition")
    definition = old_definition(fields) if definition is None else definition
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
        "lower_bound": or_none(is_risk),
        "delta": lambda v: _is_within(v) and 0 < v < 1,
        "empirical_risk": is_risk,
        "empirical_risk_upper": is_risk,
        "kl": lambda v: _is_within(v, -math.inf if _is_one_draw(fields) else 0),
        "n_samples": lambda v: _is_within(v, 0) and v % 1 == 0,
        "rigorous": lambda v: isinstance(v, bool),
        "violations": is_list_of(str),
        "assumptions": is_list_of(str),
        "ledger": lambda v: isinstance(v, Mapping) and all(_is_within(s, 0, 1) for s in v.values()),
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


def _is_arithmetic(record: Any) -> bool:
    if not (isinstance(record, Mapping) and isinstance(record.get("rule"), str)):
        return False
    parts = record.get("parts", ())
    return isinstance(parts, list | tuple) and all(map(_is_arithmetic, parts))


def uses_rule(record: Mapping[str, Any] | None, names: Sequence[str]) -> bool:
    return record is not None and any(step["rule"] in names for step in rules.steps(record))


def is_randomised(record: Mapping[str, Any] | None) -> bool:
    """Tell whether a limit used the uniform draw of the randomised Markov inequality."""
    return record is not None and any("uniform" in step for step in rules.steps(record))


def _is_one_draw(fields: Mapping[str, Any]) -> bool:
    record = fields.get("arithmetic")
    return may_be_log_ratio(fields) if record is None else uses_rule(record, _OF_ONE_DRAW)


def _may_be_below_measured(fields: Mapping[str, Any]) -> bool:
    record = fields.get("arithmetic")
    return may_be_below_measured(fields) if record is None else uses_rule(record, _OF_OTHER_FIGURES)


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
    lower_bound: float | None = None
    lower_arithmetic: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        for name in ("assumptions", "violations"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        records = ("ledger", "settings", "definition", "arithmetic", "lower_arithmetic")
        for name in ("costs", "classes", *records):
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

    def _metric_at(self, loss: float | None) -> float | None:
        """Return the metric that goes with a value of the risk, if it has one."""
        definition = self._definition
        if loss is None or (definition["metric"] is None and "best" not in definition):
            return None
        # A score's risk is its shortfall from the best, so a difference of two is minus the gain.
        return (0.0 if definition.get("baseline") else definition.get("best", 1)) - loss

    @property
    def at_least(self) -> float | None:
        return self._metric_at(self.bound)

    @property
    def at_most(self) -> float | None:
        return self._metric_at(self.lower_bound)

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
        fields: dict[str, Any] = {"version": None, **stored_fields(values)}
        if "certificates" in fields:
            raise ValueError("This is a joint certificate; use JointCertificate.from_dict.")
        if name := next(impossible_fields(fields), None):
            raise ValueError(
                f"This certificate's {name} is impossible: {reprlib.repr(fields.get(name))}."
            )
        try:
            found = cls(**fields)
        except TypeError as error:
            raise ValueError(f"This is not a whole certificate: {error}") from error
        is_from_measured = found.delta < 0.3 and not _may_be_below_measured(fields)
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
