"""Explain a certificate in plain words.

A certificate without a `definition` comes from an earlier release, and prints as it did then.
"""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

from .._proof.record import PAC_BAYES_RULES, Record, is_randomised, uses_rule
from .._proof.risk import Printed, risk_class

NOT_RIGOROUS = "NOT RIGOROUS: this is no guarantee"
RIGOROUS = (
    "rigorous=True means that no broken condition was noticed. It is not an approval of the model, "
    "and the assumptions are yours to check."
)

# {proof} is "held-out" or "PAC-Bayes".
_INEQUALITY_NAMES = {
    "catoni": "Catoni's PAC-Bayes inequality",
    "maurer": "Maurer's PAC-Bayes inequality",
    "langford_seeger": "Langford and Seeger's PAC-Bayes inequality",
    "pinsker": "Maurer's PAC-Bayes inequality, relaxed by Pinsker's",
    "clopper_pearson": "the Clopper-Pearson limit",
    "betting": "a betting bound on the subjects' mean losses",
    "order statistic": "the Clopper-Pearson limit, for an order statistic",
    "ordered tests": "tests of thresholds in a fixed order",
    "tests at ranks": "tests of thresholds at ranks that were fixed beforehand",
    "gaffke": "Gaffke's limit",
    "chernoff": "Chernoff's inequality",
    "product_of_classes": "Chernoff's inequality, for all the classes at once",
    "ranked_pairs": "Chernoff's inequality, over pairings of the two classes' rows",
    "disintegrated": "the PAC-Bayes inequality for one drawn network",
    "split_posterior": "the PAC-Bayes inequality for a drawn split",
    "two_more_errors": "the Clopper-Pearson limit, with two errors added for the choice of risk",
    "two_binomials": "Buehler's exact limit for two binomial rates",
    "exact_classes": "an exact binomial limit, for all the classes at once",
    "paired_rows": "Gaffke's test, on each row's difference between the two models",
    "macro_f1": "limits on the classes' mean recall and mean precision, and on each class's own",
    "paired_rankings": "bets on the two models' difference, over pairings of the two classes' rows",
    "ranked_subjects": "bets on pairs of subjects, over all their pairings",
    "sum of bounds": "a weighted sum of {proof} limits, one for each class",
    "gap between bounds": "the gap between {proof} limits on the groups' rates",
    "difference of two bounds": "a {proof} limit for the model, minus one for the baseline",
}
_OVER_SPLITS = (
    "The model was fitted on one random split and tested on the rows that it held out, as with a "
    "test set. The split was drawn to favour a good test, and the bound pays for exactly how much "
    "it was favoured, which is what lets every row count."
)


# Numbers


def rounded_up(value: float, places: int = 4) -> Decimal:
    """Round a limit, which is never shown lower than it is."""
    context = Context(400)
    rounded = Decimal(repr(float(value))).quantize(Decimal(10) ** -places, ROUND_CEILING, context)
    return context.plus(rounded)  # which drops the sign of a zero


def _four_digits(value: float, rounding: str) -> str:
    rounded = Context(4, rounding).create_decimal(repr(float(value)))
    return f"{rounded:f}" if -8 < rounded.adjusted() < 12 else f"{rounded:e}"


def limit(certificate: Record, value: float) -> str:
    """Format an upper limit on the certificate's risk."""
    if certificate._is_cost:
        return _four_digits(value, ROUND_CEILING)
    return f"{rounded_up(value) * 100:.2f}%"


def lower_limit(certificate: Record, value: float) -> str:
    """Format a lower limit in the risk's units."""
    if certificate._is_cost:
        return _four_digits(value, ROUND_FLOOR)
    return f"{0 - rounded_up(-value) * 100:.2f}%"


def floor(certificate: Record) -> str:
    """Format the floor under the certificate's metric."""
    if certificate._is_cost:
        return lower_limit(certificate, certificate.at_least or 0.0)
    return f"{100 - rounded_up(certificate.bound) * 100:.2f}%"


def ceiling(certificate: Record) -> str:
    """Format the ceiling over the certificate's metric, if it has one."""
    if certificate.lower_bound is None:
        return ""
    if certificate._is_cost:
        return limit(certificate, certificate.at_most or 0.0)
    return f"{100 + rounded_up(-certificate.lower_bound) * 100:.2f}%"


def lower(certificate: Record) -> str:
    """Format the lower limit on the risk, if it has one."""
    value = certificate.lower_bound
    return "" if value is None else lower_limit(certificate, value)


def span(certificate: Record) -> str:
    """Format the limit on the risk, or both: "4.10% to 6.30%"."""
    return " to ".join(filter(None, (lower(certificate), limit(certificate, certificate.bound))))


def amount(certificate: Record, value: float) -> str:
    """Format a figure in the risk's units that is no limit."""
    if not certificate._is_cost:
        return f"{value:z.2%}"
    is_long = certificate.definition is not None and abs(value) >= 9999.5
    return _four_digits(value, ROUND_HALF_EVEN) if is_long else f"{value:.4g}"


def confidence(delta: float) -> str:
    delta = float(f"{delta:.15g}")  # or 0.9 * 0.05 would print as 95.4999999999%
    return f"{(100 * (1 - rounded_up(delta, 12))).normalize():f}%"


def with_signs(text: str) -> str:
    return text.replace(" <= ", " ≤ ").replace(" >= ", " ≥ ")


def _difference(certificate: Record, value: float) -> str:
    """Format the size of an upper limit on a difference. Below 0 it is a floor, and rounds down."""
    if certificate._is_cost:
        return _four_digits(abs(value), ROUND_FLOOR if value < 0 else ROUND_CEILING)
    return f"{abs(rounded_up(value)) * 100:.2f} percentage points"


# Words for one certificate


def has_baseline(certificate: Record) -> bool:
    return bool(certificate._definition.get("baseline"))


def name(certificate: Record) -> str:
    """Name what `bound` is a limit on."""
    return certificate.risk + (" minus the baseline's" if has_baseline(certificate) else "")


def proof_name(certificate: Record) -> str:
    return "held-out" if _is_held_out(certificate) else "PAC-Bayes"


def _is_held_out(certificate: Record) -> bool:
    if certificate.arithmetic is None:
        return bool(certificate._definition.get("held_out"))
    return not uses_rule(certificate.arithmetic, PAC_BAYES_RULES)


def _is_over_splits(certificate: Record) -> bool:
    return uses_rule(certificate.arithmetic, ["split_posterior"])


def inequality_name(certificate: Record) -> str:
    known = _INEQUALITY_NAMES.get(certificate.inequality)
    return known.format(proof=proof_name(certificate)) if known else certificate.inequality


def _printed(certificate: Record) -> Printed:
    bound, least = certificate.bound, max(0.0, certificate.lower_bound or 0.0)
    root = f"at most {_four_digits(math.sqrt(max(0.0, bound)) * (1 + 1e-15), ROUND_CEILING)}"
    if certificate.lower_bound is not None:
        root = f"at least {_four_digits(math.sqrt(least) * (1 - 1e-15), ROUND_FLOOR)} and {root}"
    sides = floor(certificate), ceiling(certificate)
    return Printed(limit(certificate, bound), *sides, _difference(certificate, bound), root)


def _is_plain_comparison(certificate: Record) -> bool:
    """A score's risk words its own comparison, as a gain."""
    return has_baseline(certificate) and "best" not in certificate._definition


def _own_headline(certificate: Record) -> str:
    if _is_plain_comparison(certificate):
        return ""
    return risk_class(certificate).headline(certificate, _printed(certificate))


def _verdict(certificate: Record) -> str:
    if (certificate.lower_bound or 0) > 0:
        return "proved worse"
    return "proved better" if certificate.bound < 0 else "not proved better"


def reading(certificate: Record) -> str:
    """Say in brief what the risk's name does not: "recall >= 92.20% for 'bad'", or a column."""
    risk, metric = risk_class(certificate), certificate._definition["metric"]
    column = "" if certificate.column is None else f"grouped by {certificate.column}"
    if certificate.definition is None:
        has_floor = metric in ("recall", "precision") and certificate.label is not None
    elif not certificate.rigorous:
        return column
    elif has_baseline(certificate):
        return "; ".join(filter(None, (_verdict(certificate), column)))
    else:
        has_floor = metric is not None and risk.headlines_metric
    if has_floor and (most := ceiling(certificate)):
        return f"{floor(certificate)} <= {metric} <= {most}{risk.scope(certificate)}"
    if has_floor:
        return f"{metric} >= {floor(certificate)}{risk.scope(certificate)}"
    return column or _own_headline(certificate)


def headline(certificate: Record) -> str:
    """State the claim in brief, as a title does."""
    terms = lower(certificate), name(certificate), limit(certificate, certificate.bound)
    plain, aside = " <= ".join(filter(None, terms)), reading(certificate)
    own = _own_headline(certificate)
    # A risk's own words may be about its upper limit alone.
    if own and (certificate.lower_bound is None or certificate.at_most is not None):
        return own
    return f"{plain} ({aside})" if aside else plain


def claim(certificate: Record) -> str:
    """State the claim exactly, as a clause."""
    least = lower(certificate) and f"at least {lower(certificate)} and "
    meaning = re.sub(r", (\(each [^)]*\))$", r" \1,", certificate.meaning)  # close its aside last
    return f"{meaning} is {least}at most {limit(certificate, certificate.bound)}"


def conclusion(certificate: Record) -> str:
    """Say what the claim means in practice, as a clause, unless it is plain already."""
    risk, printed = risk_class(certificate), _printed(certificate)
    if not _is_plain_comparison(certificate):
        return risk.conclusion(certificate, printed)
    compared = f"in {risk.compared_in(certificate)}{risk.scope(certificate)}, the model is"
    least = certificate.lower_bound
    other_side = "" if least is None else _difference(certificate, -least)
    if certificate.bound < 0:
        at_most = other_side and f" and at most {other_side}"
        return f"{compared} better than the baseline, by at least {printed.difference}{at_most}"
    if (least or 0) > 0:
        by = f"by at least {other_side} and at most {printed.difference}"
        return f"{compared} worse than the baseline, {by}"
    no_better = other_side and f", and no better by more than {other_side}"
    return (
        f"{compared} no worse than the baseline by more than {printed.difference}{no_better}. "
        "This does not prove it better"
    )


def parts(certificate: Record) -> list[tuple[str, float, str]]:
    """Return the name, size and explanation of each term of the bound."""
    if not certificate.n_samples:
        return [("trivial bound", certificate.bound, "no row could be used")]
    measured, upper = certificate.empirical_risk, certificate.empirical_risk_upper
    is_old, risk = certificate.definition is None, risk_class(certificate)
    quantity = "error" if is_old and not certificate._is_cost else risk.quantity
    quantity = "difference" if has_baseline(certificate) else quantity
    if _is_held_out(certificate):
        return [
            (f"held-out {quantity}", measured, certificate.observed),
            ("sampling margin", certificate.bound - upper, "a test can be lucky"),
        ]
    if _is_over_splits(certificate):
        price = f"a finite sample, and the kept split's log ratio of {certificate.kl:z,.1f} nats"
        return [
            (f"cross-validated {quantity}", measured, f"{certificate.observed}, for information"),
            ("margin", certificate.bound - measured, price),
        ]
    learned = f"a finite sample, and KL = {certificate.kl:,.1f} nats learned from it"
    if certificate._is_one_draw and not is_old:
        learned = f"a finite sample, and this network's log ratio of {certificate.kl:z,.1f} nats"
    slack = ("Monte Carlo slack", upper - measured, "for estimating that from random draws")
    has_no_slack = certificate._is_one_draw or not risk.has_monte_carlo_slack
    return [
        (f"training {quantity}", measured, f"{certificate.observed}, on the bound rows"),
        *([] if has_no_slack and not is_old else [slack]),
        ("complexity", certificate.bound - upper, learned),
    ]


def _advice(certificate: Record) -> str:
    # A caution is about an upper limit that stands alone.
    if (caution := risk_class(certificate).caution) and certificate.lower_bound is None:
        return caution
    majority = certificate.majority_error
    # Where every row has one class, as in a log of passes, there is nothing to guess.
    if not majority or certificate.bound < majority:
        return ""
    if _is_over_splits(certificate):
        remedy = "Try more informative columns or more rows."
    elif certificate.kl > 0.02 * certificate.n_samples and certificate.prior_holdout_bound is None:
        remedy = "The complexity is high: try prior='learned', a smaller network or more rows."
    elif certificate.empirical_risk >= 0.9 * majority:
        remedy = (
            "The model does little better: try more informative columns or more rows. If a rare "
            "class is what matters, try class_weight='balanced' and risk='class_error'."
        )
    else:
        remedy = "The model looks better than that, but the proof needs more rows: try adding some."
    each = ", each subject counting once" if certificate.unit and certificate.definition else ""
    return (
        "This bound is no better than guessing the majority class, which gets "
        f"{majority:.2%} of these rows wrong{each}. {remedy}"
    )


# The whole report


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))


def _predictors(certificates: list[Record]) -> tuple[str, ...]:
    risks: dict[str, list[str]] = {}
    for certificate in certificates:
        risks.setdefault(certificate.predictor, []).append(certificate.risk)
    return tuple(
        f"Predictor{' for ' + ', '.join(names) if len(risks) > 1 else ''}: {predictor}."
        for predictor, names in risks.items()
    )


def _notes(certificates: list[Record], joint: bool) -> tuple[str, ...]:
    first = certificates[0]
    notes: list[str] = []
    if first.definition is not None:
        notes += _distinct(risk_class(one).note(one) for one in certificates)
    if _is_over_splits(first):
        notes.append(_OVER_SPLITS)
    if first.lower_bound is not None:
        notes.append("The limits are two-sided: the lower and the upper one each have half of δ.")
    if n := first._definition.get("n_candidates"):
        notes.append(f"It pays for the search: the other {n - 1} of {n} candidates.")
    if joint and "max_weight" in first._definition:
        notes.append(f"Each {first.unit or 'row'} counts as its weight.")
    if not joint and first.prior_holdout_bound is not None:
        notes.append(
            "For comparison only, a plain hold-out test of the prior's network would give "
            f"{limit(first, first.prior_holdout_bound)}. The smaller of the two is not a "
            "certificate."
        )
    return tuple(notes)


@dataclass(frozen=True)
class Report:
    """The wording, which the text, the notebook's card and the auditor's page share."""

    title: str
    claim: str
    violations: tuple[str, ...]
    predictors: tuple[str, ...]
    heading: str
    rows: list[tuple[str, str, str]]
    notes: tuple[str, ...]
    advice: tuple[str, ...]
    assumptions: tuple[str, ...]
    rigorous: bool
    is_old: bool

    @classmethod
    def of(cls, certificates: list[Record], delta: float, joint: bool) -> Report:
        first, sure = certificates[0], confidence(delta)
        is_old = all(c.definition is None for c in certificates)
        rigorous = all(c.rigorous for c in certificates)
        is_seeded = any(is_randomised(c.arithmetic) for c in certificates)
        claimed = f"With probability at least {sure} over the sample{' and the seed' * is_seeded}, "
        if joint:
            title = f"Joint certificate, with confidence {sure}"
            claimed += "all of these bounds hold at once on new data."
            heading = "Each risk, its bound, and what was observed"
            rows = [
                (name(c), span(c), "; ".join(_distinct((reading(c), c.observed))))
                for c in certificates
            ]
        else:
            title = f"Certificate: {headline(first)}, with confidence {sure}"
            claimed += f"{claim(first)} in the long run."
            if not is_old and conclusion(first):
                claimed += f" So {conclusion(first)}."
            heading = f"What makes up the bound ({inequality_name(first)})"
            rows = [(label, amount(first, size), note) for label, size, note in parts(first)]
            rows.append(("bound", limit(first, first.bound), ""))
            rows += [("lower bound", lower(first), "")] if lower(first) else []
        if not rigorous:
            title = NOT_RIGOROUS
            claimed = "A condition of the proof is broken, so the true risk may well be higher."
        return cls(
            title,
            claimed,
            _distinct(text for c in certificates for text in c.violations),
            _predictors(certificates),
            heading,
            rows,
            _notes(certificates, joint),
            _distinct(map(_advice, certificates)),
            _distinct(text for c in certificates for text in c.assumptions),
            rigorous,
            is_old,
        )

    def _table(self) -> list[str]:
        width = max(len(label) for label, _, _ in self.rows)
        size_width = 8 if self.is_old else max(8, *(len(size) for _, size, _ in self.rows))
        lines = []
        for label, size, note in self.rows:
            start = f"  {label:<{width}}  {size:>{size_width}}   "
            if self.is_old or not note:
                lines.append((start + note).rstrip())
            else:
                lines.append(_wrap(note, start, " " * len(start), max(88, len(start) + 50)))
        return lines

    def __str__(self) -> str:
        sections = [
            [self.title],
            [_wrap(self.claim), *map(_bullet, self.violations)],
            *([_wrap(text)] for text in self.predictors),
            [self.heading, *self._table(), *(_wrap(note, "  ", "  ") for note in self.notes)],
            *([_wrap(text)] for text in self.advice),
            ["Assumptions", *map(_bullet, self.assumptions)],
            *([[_wrap(RIGOROUS)]] if self.rigorous and not self.is_old else []),
        ]
        return "\n\n".join("\n".join(lines) for lines in sections)


def _wrap(text: str, first: str = "", rest: str = "", width: int = 88) -> str:
    return textwrap.fill(
        text, width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _bullet(text: str) -> str:
    return _wrap(text, "  - ", "    ")
