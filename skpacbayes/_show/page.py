"""Lay out a page that an auditor can read, check, print and file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

from .._proof.record import Record, is_randomised
from .._proof.verifying import arithmetic_of, verify
from . import report as _report
from . import spreadsheet
from .report import with_signs

_STYLE = """
body{max-width:46em;margin:2.5em auto;padding:0 1em;font:15px/1.45 system-ui,sans-serif;
color:#111;background:#fff;overflow-wrap:anywhere}
h1{font-size:1.7em;margin:0 0 .5em}
h2{font-size:1.2em;margin:1.5em 0 .5em;padding-bottom:.15em;border-bottom:1px solid #999}
h3{font-size:1em;margin:1em 0 .2em}p,ul{margin:.45em 0}ul{padding-left:1.3em}li{margin:.25em 0}
table{border-collapse:collapse;width:100%;table-layout:fixed}
td{padding:.2em .9em .2em 0;vertical-align:top}td:first-child{width:24%;color:#555}
svg{display:block;width:100%;max-width:40em;margin:.4em 0}
code{font:.88em ui-monospace,monospace}
.claim{margin:1em 0;padding:0 0 0 1em;border-left:4px solid #1f5f9e}
.claim h3{font-size:1.1em;margin:0}.claim p{margin:.2em 0}.aside{color:#555;font-size:.92em}
.formula{display:block;padding:.4em .6em;border:1px solid #ccc;background:#f6f6f6;user-select:all}
.warning{margin:1em 0;padding:.3em 1em .5em;border:3px solid #b3261e}.warning h3{color:#b3261e}
.unproved .claim{border-color:#b3261e}
.record{font-size:.85em}.record td{border-top:1px solid #ddd}.record td:first-child{width:38%}
.record td+td{font-family:ui-monospace,monospace;font-size:.92em}
h2,h3,.lead{break-after:avoid}tr,li,.claim,.check,.warning{break-inside:avoid}
@page{margin:18mm;@bottom-right{content:counter(page) " / " counter(pages);font:9pt sans-serif}}
@media print{body{max-width:none;margin:0;padding:0;font-size:10pt}}
"""
_NOT_VERIFIED = "THE FIGURES DO NOT GIVE THE BOUND: this is no guarantee"
_PROOFS = {
    "held-out": "a test on rows that the model owes nothing to",
    "PAC-Bayes": "a PAC-Bayes bound, which pays for what the model learned from these rows",
}
_WIDTH, _MARGIN, _AXIS = 560, 6, 27
_BLUE, _GREY = "#1f5f9e", "#666"


def page(
    certificates: list[Record],
    delta: float,
    joint: bool,
    about: Mapping[Any, Any] | None = None,
) -> str:
    """Return the page. It loads nothing and adds no date, so equal inputs give equal pages."""
    if not isinstance(about, Mapping | None):
        raise TypeError(
            "about takes a mapping, such as {'Model': 'churn, version 7', 'Owner': 'Risk team'}, "
            f"not a {type(about).__name__}."
        )
    report = _report.Report.of(certificates, delta, joint)
    faults = [fault for certificate in certificates if (fault := _fault(certificate))]
    title = _NOT_VERIFIED if faults else with_signs(report.title)
    sections = [
        "<h1>Certificate of a model's performance</h1>",
        _table((about or {}).items()),
        "" if report.rigorous else _warning(report.title, [report.claim, *report.violations]),
        _warning(_NOT_VERIFIED, faults) if faults else "",
        _claims(certificates, delta, report, is_sound=report.rigorous and not faults),
        _conditions(report),
        _checks(certificates, is_verified=not faults),
        _record(certificates, delta, joint),
    ]
    return (
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"{_tag('title', title)}<style>{_STYLE}</style></head><body>\n"
        + "\n".join(filter(None, sections))
        + "\n</body></html>\n"
    )


def _tag(name: str, text: object, style: str = "") -> str:
    """Return an element whose content is text, whatever that holds."""
    attribute = f' class="{style}"' if style else ""
    return f"<{name}{attribute}>{escape(str(text))}</{name}>"


def _table(rows: Iterable[tuple[object, object]]) -> str:
    cells = dict.fromkeys(f"<tr>{_tag('td', name)}{_tag('td', value)}</tr>" for name, value in rows)
    return f"<table>{''.join(cells)}</table>" if cells else ""


def _warning(title: str, texts: list[str]) -> str:
    return f'<div class="warning">{_tag("h3", title)}{"".join(_tag("p", t) for t in texts)}</div>'


def _sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def _fault(certificate: Record) -> str:
    """Say why the figures on record do not give the bound, if they do not."""
    if certificate.definition is None and arithmetic_of(certificate) is None:
        return ""
    try:
        verify(certificate)
    except ValueError as error:
        return f"{certificate.risk}: {error}"
    return ""


def _claims(
    certificates: list[Record], delta: float, report: _report.Report, is_sound: bool
) -> str:
    several = len(certificates) > 1
    lead = "These figures were computed, but they are not proved."
    if is_sound:
        is_seeded = any(is_randomised(c.arithmetic) for c in certificates)
        lead = (
            f"With confidence {_report.confidence(delta)}, "
            f"{'all of these claims hold at once' if several else 'this claim holds'} on new data "
            "in the long run, under the conditions below. The confidence is the chance of drawing "
            f"a sample{' and a seed' * is_seeded} that does not mislead."
        )
    blocks = []
    for number, certificate in enumerate(certificates, 1):
        exact, plain = _report.claim(certificate), _report.conclusion(certificate)
        headline = f"{number}. " * several + "Not proved: " * (not is_sound)
        seen = f"Observed: {certificate.observed}."
        if certificate.column is not None:
            seen += f" The rows are grouped by {certificate.column}."
        blocks.append(
            '<div class="claim">'
            + _tag("h3", headline + _sentence(plain or exact))
            + (_tag("p", _sentence(f"exactly: {exact}")) if plain else "")
            + picture(certificate, is_sound)
            + _tag("p", seen, "aside")
            + "</div>"
        )
    return (
        f"<h2>What is claimed</h2>{_tag('p', lead, 'lead')}"
        f'<div class="{"proved" if is_sound else "unproved"}">{"".join(blocks)}</div>'
        + "".join(_tag("p", text) for text in report.advice)
    )


def _conditions(report: _report.Report) -> str:
    return (
        "<h2>Which predictions it covers</h2>"
        + "".join(_tag("p", text) for text in report.predictors)
        + "<h2>Conditions that you must check</h2>"
        + f"<ul>{''.join(_tag('li', text) for text in report.assumptions)}</ul>"
        + (
            "<p>The software noticed no broken condition, which is all that it means by "
            "“rigorous”. That is not an approval of the model, nor of these conditions.</p>"
        )
        * report.rigorous
    )


def _formulas(certificate: Record) -> list[spreadsheet.Formula]:
    limits = (
        (arithmetic_of(certificate), certificate.bound, "bound"),
        (certificate.lower_arithmetic, certificate.lower_bound or 0.0, "lower bound"),
    )
    found = (spreadsheet.formula(record, value, name) for record, value, name in limits if record)
    return list(filter(None, found))


def _checks(certificates: list[Record], is_verified: bool) -> str:
    blocks, has_formula, is_recorded = [], False, True
    for number, certificate in enumerate(certificates, 1):
        found = _formulas(certificate) if is_verified else []
        has_formula = has_formula or bool(found)
        is_recorded = is_recorded and bool(arithmetic_of(certificate))
        subject = f"Claim {number}" if len(certificates) > 1 else "The claim"
        text = (
            f"{subject} rests on {_PROOFS[_report.proof_name(certificate)]}. It uses "
            f"{_report.inequality_name(certificate)}."
        )
        check = _tag("p", text if found else f"{text} That has no short spreadsheet formula.")
        for one in found:
            check += _tag("code", one.text, "formula") + _tag("p", one.explanation, "aside")
        blocks.append(f'<div class="check">{check}</div>')
    if has_formula:
        blocks.append(_tag("p", spreadsheet.LEGEND, "aside"))
    if not is_recorded:
        blocks.append(
            "<p>The release that issued this certificate did not record all the figures that its "
            "arithmetic needs, so that was not redone for this page.</p>"
        )
    elif is_verified:
        blocks.append(
            "<p>The arithmetic was redone from the recorded figures when this page was made, and "
            "it agrees. To repeat that, open the stored certificate in skpacbayes and call its "
            "<code>verify()</code>. This cannot show that the figures were honestly taken.</p>"
        )
    return f"<h2>How to check the arithmetic</h2>{''.join(blocks)}"


def _details(certificate: Record) -> list[tuple[str, object]]:
    divergence = "log ratio of the draw" if certificate._is_one_draw else "KL"
    rows = {
        "bound": certificate.bound,
        "lower bound": certificate.lower_bound,
        "reading": with_signs(_report.reading(certificate)) or None,
        "measured": certificate.empirical_risk if certificate.n_samples else None,
        f"{certificate.unit or 'row'}s used": certificate.n_samples,
        "inequality": certificate.inequality,
        f"{divergence} (nats)": certificate.kl or None,
        "Catoni's β": certificate.beta,
        "classes": certificate.classes,
        "costs, by true class": certificate.costs,
    }
    return [(name, value) for name, value in rows.items() if value is not None]


def _record(certificates: list[Record], delta: float, joint: bool) -> str:
    ledger = [
        (f"{c.risk}: {purpose}" if joint else purpose, f"{share:.6g}")
        for c in certificates
        for purpose, share in c.ledger.items()
    ]
    origin = [
        (name, value or "not recorded")
        for c in certificates
        for name, value in (
            ("model (SHA-256)", c.model_fingerprint),
            ("data (SHA-256)", c.data_fingerprint),
            ("predictions (SHA-256)", c.predictions_fingerprint),
            ("skpacbayes version", c.version),
        )
    ]
    tables: list[tuple[str, list[Any]]] = [
        *((_report.name(c), _details(c)) for c in certificates),
        ("Ledger: what each share of δ paid for", [*ledger, ("total", f"{delta:.6g}")]),
        ("Fingerprints and version", origin),
        ("Settings and seed", [pair for c in certificates for pair in (c.settings or {}).items()]),
    ]
    body = "".join(_tag("h3", title) + _table(rows) for title, rows in tables if rows)
    return f'<h2>Technical record</h2><div class="record">{body}</div>'


def picture(certificate: Record, is_sound: bool) -> str:
    """Draw the metric and its floor if there is one, and otherwise the loss and its limit."""
    if not certificate.n_samples:
        return ""
    seen, bound, least = certificate.empirical_risk, certificate.bound, certificate.lower_bound
    is_metric, is_paired = certificate.at_least is not None, _report.has_baseline(certificate)
    limits = [bound] if least is None else [least, bound]
    low, high = min(0.0, seen, *limits), max(0.0, seen, *limits)
    room = 0.3 * (high - low) or 1.0
    low, high = low - room * (is_paired or low < 0), high + room
    high = min(high, 1.0) if certificate._definition["is_share"] else high

    def at(loss: float) -> float:
        share = (loss - low) / (high - low)
        return round(_MARGIN + (_WIDTH - 2 * _MARGIN) * (1 - share if is_metric else share), 1)

    best = certificate._metric_at(0.0) or 0.0
    observed = f"observed {_report.amount(certificate, best - seen if is_metric else seen)}"
    if is_metric:
        proved, most = _report.floor(certificate), _report.ceiling(certificate)
        proved = f"{proved} to {most}" if most else f"at least {proved}"
    else:
        proved = ("at most " if least is None else "") + _report.span(certificate)
    proved = f"{'proved' if is_sound else 'not proved'}: {proved}"
    origin = f"{best:g}" if certificate._is_cost or not is_metric else "100%"
    origin = "no difference" if is_paired else origin
    left, right = sorted((at(low if least is None else least), at(bound)))
    middle = sum(map(at, limits)) / len(limits)
    shapes = [
        f'<path d="M{_MARGIN} {_AXIS}H{_WIDTH - _MARGIN}" stroke="#aaa"/>',
        f'<rect x="{left}" y="{_AXIS - 6}" width="{right - left:.1f}" height="12" fill="#cfe1f3"/>',
        f'<path d="M{at(0)} {_AXIS - 8}v16" stroke="{_GREY}"/>',
        *(
            f'<path d="M{at(x)} {_AXIS - 10}v20" stroke="{_BLUE}" stroke-width="3"/>'
            for x in limits
        ),
        f'<circle cx="{at(seen)}" cy="{_AXIS}" r="4.5"/>',
        _label(observed, at(seen), _AXIS - 14, ""),
        _label(proved, middle, _AXIS + 24, f'fill="{_BLUE}" font-weight="600"'),
    ]
    # The origin is named above or below the axis, wherever there is more room.
    far, y = max((abs(at(0) - at(seen)), _AXIS - 14), (abs(at(0) - middle) - 25, _AXIS + 24))
    if far > 65 + 3.5 * len(origin):
        shapes.append(_label(origin, at(0), y, f'fill="{_GREY}"'))
    return (
        f'<svg viewBox="0 0 {_WIDTH} 57" role="img" aria-label="{escape(observed)}; '
        f'{escape(proved)}" font-size="12">{"".join(shapes)}</svg>'
    )


def _label(text: str, x: float, y: float, style: str) -> str:
    half = 3.6 * len(text)
    centre = min(max(x, half), _WIDTH - half)
    return f'<text x="{centre:.1f}" y="{y}" text-anchor="middle" {style}>{escape(text)}</text>'
