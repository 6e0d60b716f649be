"""Show certificates as cards, which suit any notebook's theme."""

from __future__ import annotations

from html import escape

from .._proof.record import Record
from . import report as _report
from .report import with_signs

_BLUE, _RED, _AMBER = "#3b82c4", "#d9534f", "#c98a1b"
_CELL = "padding:.2em .9em .2em 0;border:0;background:none;color:inherit;text-align:"


def _text(text: str) -> str:
    # Notebooks would typeset what lies between two dollar signs, unless they are in separate tags.
    return escape(text).replace("$", "<span>$</span>")


def _paragraph(text: str, style: str = "") -> str:
    return f'<p style="margin:.5em 0;{style}">{_text(text)}</p>' if text else ""


def _table(rows: list[tuple[str, str, str]]) -> str:
    body = "".join(
        f'<tr style="background:none;border:0"><td style="{_CELL}left">{_text(name)}</td>'
        f'<td style="{_CELL}right;font-weight:600;white-space:nowrap">{_text(value)}</td>'
        f'<td style="{_CELL}left;opacity:.8">{_text(with_signs(note))}</td></tr>'
        for name, value, note in rows
    )
    style = "border-collapse:collapse;border:0;margin:.5em 0;width:auto;font-size:inherit"
    return f'<table style="{style}">{body}</table>'


def card(certificates: list[Record], delta: float, joint: bool) -> str:
    report = _report.Report.of(certificates, delta, joint)
    accent = _BLUE if report.rigorous else _RED
    note = f"border-left:3px solid {_AMBER};padding-left:.6em"
    assumptions = "".join(f"<li>{_text(text)}</li>" for text in report.assumptions)
    return (
        '<div class="skpacbayes-card tex2jax_ignore mathjax_ignore" '
        'style="max-width:46em;padding:.6em 1.1em;'
        "font-family:system-ui,sans-serif;font-size:14px;line-height:1.45;color:inherit;"
        "background:rgba(128,128,128,.08);border:1px solid rgba(128,128,128,.35);"
        f'border-left:5px solid {accent};border-radius:6px">'
        + _paragraph(with_signs(report.title), "font-size:1.25em;font-weight:600")
        + "".join(map(_paragraph, (report.claim, *report.violations)))
        + _paragraph(report.heading, "font-weight:600")
        + _table(report.rows)
        + "".join(_paragraph(text, "opacity:.8") for text in (*report.notes, *report.predictors))
        + "".join(_paragraph(text, note) for text in report.advice)
        + f'<details open><summary style="cursor:pointer">Assumptions</summary><ul>{assumptions}'
        "</ul></details>"
        + _paragraph(_report.RIGOROUS if report.rigorous else "", "opacity:.8")
        + "</div>"
    )
