"""Check that a certificate follows from the figures on record, and that a risk is its own."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from . import rules
from .claims import BASELINE, FOR_BASELINE, qualified
from .groups import MONITORED_GROUPS, ByGroup, InGroup, groupings
from .losses import ErrorQuantile
from .markov import RANDOM_DRAW
from .mean_score import MeanScore
from .metrics import F1
from .old_certificates import old_arithmetic
from .record import DAMAGE, IID_ASSUMPTIONS, PAC_BAYES_RULES, Record, is_randomised, uses_rule
from .risk import Output, Risk, Statement, kind_of, risk_class
from .rules import LOWER, UPPER, Figures
from .sample import Grouping, Sample

Arithmetic = Mapping[str, Any]

_SPENT = ("inequality: ", "Monte Carlo estimate")
_SEARCH = re.compile(r"search: the other \d+ of (\d+) candidates")
_TALLY = re.compile(r"([\d,.]+) of ([\d,.]+) ")
_POOLED = re.compile(r", in [\d,]+ subjects")  # as releases before 0.4 counted the subjects' rows
_MEASURED = re.compile(
    r"(?:[\d.]+% within |a mean score of )?(-?\d+(?:\.\d+)?(?:e[+-]\d+)?)(%?),? "
)


def arithmetic_of(record: Record) -> Arithmetic | None:
    """Return the rules that gave the bound, as far as its release recorded them."""
    return record.arithmetic or (None if record.definition else old_arithmetic(vars(record)))


def verify(record: Record) -> None:
    if (arithmetic := arithmetic_of(record)) is None:
        raise ValueError(
            "This certificate cannot be verified: it lacks the figures that its inequality was "
            "given, which releases before 0.3 did not record. Certify the model again."
        )
    try:
        fault = next(_faults(record, arithmetic), None)
    except DAMAGE as error:
        raise ValueError(f"This certificate's arithmetic cannot be redone: {error!r}") from error
    if fault:
        raise ValueError(f"This certificate's {fault}.")


def _faults(record: Record, upper: Arithmetic) -> Iterator[str]:
    limits = [upper] if record.lower_arithmetic is None else [upper, record.lower_arithmetic]
    found = list(map(rules.redo, limits))
    if not all(map(_is_proved, limits)) or [f.side for f in found] != [UPPER, LOWER][: len(found)]:
        yield "arithmetic proves no limit on the risk"
    yield from _ledger_faults(record, limits)
    yield from _figure_faults(record, *found)
    if record.definition is None:
        return
    if len(found) == 2 and not _are_of_one_sample(record, *found):
        yield "two limits are not about the same rows"
    if not all(risk_class(record).fits_arithmetic(record, limit) for limit in limits):
        yield "definition is not that of the risk which its arithmetic bounds"
    yield from _statement_faults(record)
    if not _is_as_observed(record):
        yield f"observed, {record.observed!r}, is not what the figures on record give"


def _agree(first: Any, second: Any) -> bool:
    """Another machine may round the last digits otherwise."""
    are_numbers = isinstance(first, int | float) and isinstance(second, int | float)
    return math.isclose(first, second, rel_tol=1e-7) if are_numbers else bool(first == second)


def _is_proved(step: Arithmetic) -> bool:
    """Tell whether every figure passes through an inequality that speaks of new rows."""
    if "delta" in step and step["rule"] != "monte_carlo":
        return True
    return bool(parts := step.get("parts")) and all(map(_is_proved, parts or ()))


def _spent(step: Arithmetic) -> float:
    """Return the chance that a limit fails, by a union over those that it rests on."""
    parts = [_spent(part) for part in step.get("parts", ())]
    is_upper_gap = step["rule"] == "largest_gap" and step["parts"][0]["rule"] != "complement"
    if is_upper_gap and not uses_rule(step, PAC_BAYES_RULES):
        # For a fixed model, only the limits of the truly highest and lowest group have to hold.
        parts = [max(parts[: len(parts) // 2]), max(parts[len(parts) // 2 :])]
    return math.fsum([step.get("delta", 0.0), *parts])


def _ledger_faults(record: Record, limits: list[Arithmetic]) -> Iterator[str]:
    # The other entries paid for choices, and are not there to be spent.
    shares = [
        share
        for purpose, share in record.ledger.items()
        if purpose.rpartition(", ")[2].startswith(_SPENT)
    ]
    distinct = set(shares)
    for step in (step for limit in limits for step in rules.steps(limit) if "delta" in step):
        if not any(_agree(step["delta"], share) for share in distinct):
            yield f"{step['rule']} was given δ = {step['delta']:g}, which its ledger does not grant"
    if record.definition is None:  # which recorded its last inequality alone
        return
    if not _agree(spent := math.fsum(map(_spent, limits)), granted := math.fsum(shares)):
        yield f"inequalities spend δ = {spent:g}, and its ledger grants them {granted:g}"
    n = record.definition.get("n_candidates", 1)
    paid = [(int(m[1]), share) for key, share in record.ledger.items() if (m := _SEARCH.match(key))]
    size, share = paid[0] if paid else (1, 0.0)
    if size != n or not _agree(share, record.delta * (1 - 1 / n)):
        yield f"ledger does not pay for a search over {n} candidates"


def _figure_faults(record: Record, found: Figures, lower: Figures | None = None) -> Iterator[str]:
    figures: dict[str, Any] = {"bound": found.bound, "n_samples": found.n, "kl": found.kl}
    figures |= {"empirical_risk_upper": found.loss_upper, "lower_bound": lower and lower.bound}
    if record.arithmetic or found.inequality == "clopper_pearson":
        figures["empirical_risk"] = found.loss
    if record.arithmetic:
        figures |= {"inequality": found.inequality, "beta": found.beta}
    figures["rigorous"] = not record.violations
    for name, value in figures.items():
        if not _agree(value, stated := getattr(record, name)):
            yield f"{name} is {stated!r}, but the figures on record give {value!r}"


def _are_of_one_sample(record: Record, upper: Figures, lower: Figures) -> bool:
    is_plain = risk_class(record).is_linear and "baseline" not in record._definition
    if is_plain and upper.n != lower.n:
        return False
    # A class or a group without rows counts as the worst case of each side.
    return lower.loss <= upper.loss + 1e-9 * max(1, abs(upper.bound))


def _is_as_observed(record: Record) -> bool:
    """Compare the counts or the means in `observed` with the figures on record."""
    risk, texts = risk_class(record), record.observed.split(FOR_BASELINE)
    if (recounted := risk.recounted(record, record.arithmetic or {})) is not None:
        return set(texts) == {recounted}
    wordings = Risk.observed, ErrorQuantile.observed, MeanScore.observed
    is_known = risk is not Risk and risk.observed in wordings
    if not (is_known and record.n_samples) or "no rows" in texts or _POOLED.search(texts[0]):
        return True
    try:
        (low, high), *others = (_range_seen(record, text) for text in texts)
    except ValueError:
        return False
    for other_low, other_high in others:
        low, high = low - other_high, high - other_low
    return low <= record.empirical_risk <= high


def _range_seen(record: Record, text: str) -> tuple[float, float]:
    """Return the lowest and the highest measured risk that this text can be rounded from."""
    risk = risk_class(record)
    if tally := _TALLY.match(text):
        lost, counted = (float(number.replace(",", "")) for number in tally.groups())
        # A ratio's n may be that of all rows, and a fold of a cross-validation may have failed.
        may_differ = not risk.is_linear or uses_rule(record.arithmetic, ["cross_validated"])
        if not (may_differ or counted == record.n_samples):
            raise ValueError(text)
        value, room = (lost / counted, 0.11 / counted) if counted else (0.5, 0.5)
    elif mean := _MEASURED.match(text):
        value = float(mean[1]) / (100 if mean[2] else 1)
        room = 5.1e-5 if mean[2] else 6e-4 * abs(value) + 1e-9 * abs(record.bound)
        value = record._definition["best"] - value if risk is MeanScore else value
    else:
        raise ValueError(text)
    low, high = value - room, value + room
    # An F1 is observed as one minus the Jaccard index.
    return (low / max(1, 2 - low), high / max(1, 2 - high)) if risk is F1 else (low, high)


def _statement_faults(record: Record) -> Iterator[str]:
    definition = record._definition
    if (risk := risk_class(record).from_record(record)) is not None:
        yield from _contradictions(record, _in_its_group(risk, record))
        return
    # Release 0.3 did not mark the risks of users.
    is_users = definition.get("own_risk") or (record.version or "").startswith("0.3.")
    if risk_class(record) is Risk and not is_users:
        yield f"kind of risk, {definition['kind']!r}, is none that this release knows"
    # Of a risk that cannot be built again, only the library's own additions are known.
    added = _qualified(Statement("", ""), record)
    if not record.meaning.endswith(added.meaning) or not _assumes(record, added):
        yield "meaning or assumptions are not those of its subjects, weights and baseline"
    if "group" in definition and not record.risk.endswith(f"[{definition['group']}]"):
        yield "name is not that of its group"


def _qualified(found: Statement, record: Record) -> Statement:
    weight, has_baseline = record._definition.get("max_weight"), "baseline" in record._definition
    return qualified(found, record.unit, weight, has_baseline)


def _assumes(record: Record, found: Statement) -> bool:
    needed = {IID_ASSUMPTIONS[record.unit], *found.assumptions}
    needed |= {RANDOM_DRAW} if is_randomised(record.arithmetic) else set()
    is_paired = BASELINE in record.assumptions
    return needed <= set(record.assumptions) and is_paired == (BASELINE in needed)


def _in_its_group(risk: Risk, record: Record) -> Risk:
    return InGroup(risk, MONITORED_GROUPS, 1) if "group" in record._definition else risk


def _without_rows(record: Record, risk: Risk) -> Sample:
    """Return a sample with what the record holds of its classes and groups."""
    definition, no_rows = record._definition, np.zeros(0, np.intp)
    labels = record.classes or definition.get("classes") or definition.get("labels")
    classes = list(labels or ([] if record.label is None else [record.label]))
    inner = groupings(risk.risk if isinstance(risk, InGroup) else risk)
    compared = Grouping(list(definition.get("groups", ())), no_rows, record.column)
    groups = dict.fromkeys(inner, compared)
    groups[MONITORED_GROUPS] = Grouping(["", definition.get("group", "")], no_rows, record.column)
    return Sample(no_rows, classes or None, len(classes), groups=groups)


def _contradictions(record: Record, risk: Risk) -> Iterator[str]:
    """Yield where a record differs from what this risk would state."""
    found, definition = risk.statement(_without_rows(record, risk)), record._definition
    found = _qualified(found, record)
    if "group" in definition and record.risk.endswith(f"[{definition['group']}]"):
        found = replace(found, name=record.risk)  # the user may name a grouping
    stated = {
        "risk": (record.risk, found.name),
        "meaning": (record.meaning, found.meaning),
        "label": (record.label, found.fields.get("label")),
        "kind": (definition["kind"], risk.kind),
        "metric": (definition["metric"], found.metric),
        "range": (definition["range"], tuple(found.range)),
        "is_share": (definition["is_share"], risk.is_share),
        "baseline": (definition.get("baseline"), found.details.get("baseline")),
        "best": (definition.get("best"), found.details.get("best")),
    }
    for name, (given, expected) in stated.items():
        if given != expected:
            yield f"{name} is {given!r}, but its risk states {expected!r}"
    if not _assumes(record, found):
        yield "assumptions are not those of its risk"


def watched_risk(record: Record, own: Risk | None) -> Risk:
    """Return the one mean that a monitor watches: rebuilt from the record, or the user's `own`."""
    if own is None:
        return _in_its_group(risk_class(record).rebuild(record), record)
    inner = own.risk if isinstance(own, ByGroup) else own
    if isinstance(inner, Risk) and inner.kind == kind_of(record):
        if not inner.is_one_mean or inner.reads is not Output.PREDICTIONS:
            raise ValueError("A Monitor watches one mean of a loss on the model's predictions.")
        for member in inner.members(_without_rows(record, inner)):
            if not any(_contradictions(record, risk := _in_its_group(member, record))):
                return risk
    raise ValueError(f"risk must be the one that gave {record.risk!r}, not {own!r}.")
