"""Write a bound that rests on binomial counts as a spreadsheet's formula."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

Record = Mapping[str, Any]

LEGEND = (
    "BETA.INV(1-δ, k+1, n-k) is the exact one-sided binomial limit (Clopper and Pearson's) for k "
    "losses in n rows. Its δ is what that limit was given, which the ledger below lists. Some "
    "spreadsheets want semicolons between arguments, and decimal commas."
)


class Formula(NamedTuple):
    text: str
    explanation: str


def formula(record: Record, bound: float, name: str) -> Formula | None:
    """Return the formula that reproduces a record's bound, unless it rests on more than counts."""
    rule = record["rule"]
    if rule == "passed_test" and "errors" in (terms := record["terms"]):
        return Formula(
            f"=BINOM.DIST({terms['errors']}, {terms['n']}, {record['limit']:.15g}, TRUE)",
            "This is the chance of so few mistakes if the risk were at the bound. The threshold "
            f"passed its test because that is at most {record['level']:.6g}.",
        )
    inner = record["parts"][0] if rule in ("quantile", "next_step") else record
    if (expression := _expression(inner)) is None:
        return None
    explanation = f"This gives the {name}, {bound:.6g}."
    if rule == "quantile" and inner["rule"] == "complement":
        explanation = (
            f"This gives the lower limit on the share of errors that reach {bound:.6g}, which must "
            f"be above {record['beyond']:.6g} unless that distance is 0."
        )
    elif rule == "quantile":
        explanation = (
            f"This gives the limit on the share of errors above {record['distance']:.6g}, which "
            f"must be at most {record['beyond']:.6g}."
        )
    elif rule == "next_step":
        explanation = f"The bound is this, rounded up to the next of some fixed steps: {bound:.6g}."
    elif rule == "order_statistic":
        explanation += (
            f" It counts the {record['allowed']:,} misses that the threshold was allowed, of which "
            f"{record['errors']:,} happened."
        )
    return Formula(f"={expression}", explanation)


def _expression(record: Record) -> str | None:
    parts = [_expression(part) for part in record.get("parts", ())]
    if None in parts:
        return None
    match record["rule"]:
        case "clopper_pearson":
            return _binomial(record["errors"], record["n"], record["delta"])
        case "order_statistic":
            return _binomial(record["allowed"], record["n"], record["delta"])
        case "two_more_errors":
            return _binomial(min(record["n"], record["errors"] + 2), record["n"], record["delta"])
        case "negated":
            return f"(-{parts[0]})"
        case "complement":
            return f"(1-{parts[0]})"
        case "rescaled":
            return f"({record['low']:.15g}+{record['high'] - record['low']:.15g}*{parts[0]})"
        case "f1_from_jaccard":
            return f"(2/(2-{parts[0]})-1)"
        case "ratio":
            return f"({parts[0]}/({parts[0]}+1-{parts[1]}))"
        case "difference":
            return f"({parts[0]}-{parts[1]})"
        case "weighted_sum":
            terms = zip(record["shares"], parts, strict=True)
            return "(" + " + ".join(f"{share:.15g}*{part}" for share, part in terms) + ")"
        case "largest_gap" if len(parts) == 4 and not record.get("ratio"):  # of two groups
            return f"MAX(0, {parts[0]}-{parts[3]}, {parts[1]}-{parts[2]})"
    return None


def _binomial(errors: int, n: int, delta: float) -> str:
    if errors == n:
        return "1"
    if delta < 1e-9:  # 1 - δ would lose its digits
        return f"(1-BETA.INV({delta:.12g}, {n}-{errors}, {errors}+1))"
    return f"BETA.INV(1-{delta:.12g}, {errors}+1, {n}-{errors})"
