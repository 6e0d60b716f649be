"""Plot one bound's parts, and several bounds side by side."""

from __future__ import annotations

import textwrap
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor

from .._certify.workflow import certify
from .._proof.risk import risk_class
from .._show import report as _report
from .._show.certificate import Certificate, JointCertificate
from .._show.report import with_signs
from ..risks import ErrorQuantile, RiskLike
from ._axes import finish, new_axes


class BoundDisplay:
    """What one bound is made of.

    Parameters
    ----------
    certificate : Certificate

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(self, certificate: Certificate) -> None:
        if not isinstance(certificate, Certificate):
            raise TypeError("BoundDisplay shows one Certificate; for several, use RiskDisplay.")
        self.certificate = certificate

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: ArrayLike, *, ax: Any = None, **options: Any
    ) -> Self:
        """Certify and plot. ``options`` go to `skpacbayes.certify`."""
        return cls(certify(estimator, X, y, **options)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on the given Axes, or on new ones."""
        certificate, ax = self.certificate, new_axes((7, 2.6)) if ax is None else ax
        names, sizes, _ = zip(*_report.parts(certificate), strict=True)
        starts, widths = [0, *np.cumsum(sizes)[:-1], 0], [*sizes, certificate.bound]
        colours = ["C0", *["C1"] * (len(sizes) - 1), "0.45"]
        if (least := certificate.lower_bound) is not None:
            starts[-1], widths[-1] = least, certificate.bound - least
        ax.barh(
            [*names, "bound" if least is None else "bounds"], widths, left=starts, color=colours
        )
        labels = [_report.amount(certificate, size) for size in sizes]
        labels.append(_report.span(certificate))
        _label_bars(ax, labels, np.maximum(starts, np.add(starts, widths)))
        _scale(ax, [certificate], room=0.17 if least is None else 0.4)
        sure = _report.confidence(certificate.delta)
        title = f"{with_signs(_report.headline(certificate))}, with confidence {sure}"
        finish(ax, title, certificate.rigorous)
        self.ax_, self.figure_ = ax, ax.figure
        return self


class RiskDisplay:
    """Several bounds that hold at once, such as one for each class, beside what was observed.

    Shares have one panel together, and a risk in other units has a panel of its own.

    Parameters
    ----------
    certificate : JointCertificate

    Attributes
    ----------
    ax_ : matplotlib Axes
        The first panel.
    axes_ : list of matplotlib Axes
        All the panels.
    figure_ : matplotlib Figure
    """

    def __init__(self, certificate: JointCertificate) -> None:
        if not isinstance(certificate, JointCertificate):
            raise TypeError("RiskDisplay shows a JointCertificate; for one risk, use BoundDisplay.")
        self.certificate = certificate

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        risk: RiskLike = None,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Certify and plot. ``risk`` and ``options`` go to `skpacbayes.certify`.

        By default it shows each class's error, or the distances within which 50%, 80% and 90% of a
        regressor's predictions lie.
        """
        if risk is None:
            quantiles = [ErrorQuantile(share) for share in (0.5, 0.8, 0.9)]
            has_numbers = isinstance(estimator, BaseEstimator) and is_regressor(estimator)
            risk = quantiles if has_numbers else "class_error"
        risks: Any = risk if isinstance(risk, list | tuple) else [risk]
        return cls(certify(estimator, X, y, risk=risks, **options)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on new Axes, on one Axes for all the risks, or on one for each panel."""
        members = list(self.certificate.values())
        by_unit: dict[object, list[Certificate]] = {}
        for member in members:
            by_unit.setdefault(risk_class(member).units(member), []).append(member)
        panels = list(by_unit.values())
        if ax is None:
            size = (9, 1 + 0.5 * len(panels) + 0.42 * len(members))
            ax = new_axes(size, len(panels), height_ratios=list(map(len, panels)))
        axes = list(np.ravel(ax))
        panels = [members] if len(axes) == 1 else panels
        if len(axes) != len(panels):
            raise ValueError(f"ax must hold one Axes, or one for each of {len(panels)} units.")
        for one, panel in zip(axes, panels, strict=True):
            _draw_risks(one, panel)
        axes[-1].legend(
            loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=2, ncols=2, frameon=False
        )
        title = f"All hold at once, with confidence {_report.confidence(self.certificate.delta)}"
        finish(axes[0], title, self.certificate.rigorous)
        self.ax_, self.axes_, self.figure_ = axes[0], axes, axes[0].figure
        return self


def _draw_risks(ax: Any, members: list[Certificate]) -> None:
    positions, bounds = range(len(members)), np.array([c.bound for c in members])
    observed = np.array([c.empirical_risk if c.n_samples else 0 for c in members])
    lows = np.array([c.lower_bound or 0.0 for c in members])
    ax.barh(positions, bounds - lows, left=lows, color="C0", alpha=0.3, label="bound")
    ax.barh(positions, observed, height=0.4, color="C0", label="observed")
    # Below 0, the observed bar is the longer one, and would hide where the bound ends.
    for ends in [bounds, lows] if any(c.lower_bound is not None for c in members) else [bounds]:
        ax.vlines(ends, np.subtract(positions, 0.4), np.add(positions, 0.4), color="k", linewidth=1)
    labels = []
    for member in members:
        reading = textwrap.shorten(with_signs(_report.reading(member)), 58, placeholder=" …")
        seen = textwrap.shorten(member.observed, 52, placeholder=" …")
        bound = _report.span(member)
        labels.append(f"{bound}: {reading}\n({seen})" if reading else f"{bound} ({seen})")
    _label_bars(ax, labels, np.max([bounds, observed, 0 * bounds], axis=0), fontsize="small")
    ax.set_yticks(positions, [_report.name(c) for c in members], parse_math=False)
    longest = max(len(line) for label in labels for line in label.splitlines())
    _scale(ax, members, room=min(1.5, longest / 36))
    ax.spines[["top", "right"]].set_visible(False)


def _label_bars(ax: Any, labels: list[str], right_ends: np.ndarray, **style: Any) -> None:
    for row, (label, end) in enumerate(zip(labels, right_ends, strict=True)):
        offset = {"xytext": (4, 0), "textcoords": "offset points"}
        ax.annotate(label, (end, row), va="center", parse_math=False, **offset, **style)


def _scale(ax: Any, certificates: list[Certificate], room: float) -> None:
    """Show 0 and every figure, with `room` for labels as a share of their span."""
    from matplotlib.ticker import PercentFormatter

    values = [0.0, *(value for c in certificates for value in (c.empirical_risk, c.bound))]
    values += [c.lower_bound for c in certificates if c.lower_bound is not None]
    low, span = min(values), np.ptp(values) or 1.0
    ax.set_xlim(low - 0.03 * span * (low < 0), low + span * (1 + room))
    if not any(certificate._is_cost for certificate in certificates):
        ax.set_xticks([tick for tick in ax.get_xticks() if low <= tick <= min(1, ax.get_xlim()[1])])
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    if low < 0:
        ax.axvline(0, color="0.3", linewidth=0.8)
    if not ax.yaxis_inverted():
        ax.invert_yaxis()
