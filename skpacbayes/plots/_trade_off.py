"""Plot what can be certified at each threshold."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._certify.operating_points import ModelTradeOff
from .._certify.request import Request, warn_if_broken
from .._proof.thresholds import KINDS
from .._show import report as _report
from ._axes import finish, new_axes


class TradeOffDisplay:
    """What can be certified at each threshold: a target against what it costs.

    Build one with `from_estimator`. Each point stands for one threshold on the scores that
    `skpacbayes.operating_point` uses. That function certifies one target, and so a little more.

    Parameters
    ----------
    certified, observed : ndarray of shape (n_thresholds, 2)
        Lower limits on the two rates, and the rates on the scored rows. Higher is better in both.
    names : pair of str
        What the rates are.
    delta : float
    simultaneous : bool
        Whether ``delta`` covers all the points at once, or each alone.
    rigorous : bool, default=True

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(
        self,
        certified: np.ndarray,
        observed: np.ndarray,
        *,
        names: tuple[str, str],
        delta: float,
        simultaneous: bool,
        rigorous: bool = True,
    ) -> None:
        self.certified, self.observed, self.names = certified, observed, names
        self.delta, self.simultaneous, self.rigorous = delta, simultaneous, rigorous

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        delta: float = 0.05,
        *,
        target: str = "recall",
        pos_label: Any = None,
        simultaneous: bool = True,
        holdout: bool = False,
        subjects: ArrayLike | None = None,
        n_candidates: int = 1,
        ax: Any = None,
    ) -> Self:
        """Certify and plot. Other parameters are those of `skpacbayes.operating_point`.

        Parameters
        ----------
        target : {"recall", "precision", "error"}, default="recall"
            Recall against specificity, precision against recall, or the accuracy of the answers
            against the share of rows answered.
        simultaneous : bool, default=True
            Pay for all the points, so that one picked by eye holds too. If False, the curve is
            tighter, but only holds at a threshold that was fixed beforehand.
        """
        if target not in KINDS:
            raise ValueError(f"target must be one of {KINDS}, got {target!r}.")
        request = Request(delta, holdout=holdout, n_candidates=n_candidates, subjects=subjects)
        trade_off = ModelTradeOff.of(estimator, X, y, request, target, pos_label).trade_off
        claim, (bounds, observed) = trade_off.claim, trade_off.curve(simultaneous)
        warn_if_broken(claim)
        of_label = f" for {getattr(claim.targets[0].risk, 'label', None)!r}"
        names = {
            "recall": ("recall" + of_label, "specificity"),
            "precision": ("precision" + of_label, "recall"),
            "error": ("accuracy of the answers", "share of rows answered"),
        }
        return cls(
            1 - bounds,
            1 - observed,
            names=names[target],
            delta=claim.delta,
            simultaneous=simultaneous,
            rigorous=not claim.violations,
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on the given Axes, or on new ones."""
        ax = new_axes((6, 4.5)) if ax is None else ax
        from matplotlib.ticker import PercentFormatter

        ax.plot(*self.observed.T[::-1], color="0.55", linestyle="--", label="observed")
        ax.plot(*self.certified.T[::-1], marker="o", markersize=3, label="certified, at least")
        scope = (
            "All points hold at once"
            if self.simultaneous
            else "Each point holds alone, not all at once"
        )
        title = f"{scope}, with confidence {_report.confidence(self.delta)}"
        finish(ax, title, self.rigorous, width=70)
        for axis, name in zip((ax.yaxis, ax.xaxis), self.names, strict=True):
            axis.set_label_text(name, parse_math=False)
            axis.set_major_formatter(PercentFormatter(1))
        ax.legend(frameon=False)
        self.ax_, self.figure_ = ax, ax.figure
        return self
