"""Plot a regressor's predictions with their certified band."""

from __future__ import annotations

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._certify.monitor import read_limits
from .._data.containers import check_indexes
from .._data.labels import read_numbers
from .._proof.risk import risk_class
from .._show import report as _report
from .._show.certificate import Certificate
from ._axes import finish, new_axes


class PredictionBandDisplay:
    """True values against predictions, with the band that a certified share of new rows lies in.

    It only draws, and proves nothing new. Rows that the model was trained on lie nearer than new
    ones will, so show it fresh rows.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
    y_pred : array-like of shape (n_samples,) or (n_samples, 2)
        The certified model's predictions, or its lower and upper limits. Limits are drawn at their
        midpoint.
    certificate : Certificate
        Of an ``ErrorQuantile``, whose band has one width, or from `skpacbayes.prediction_interval`.
    subsample : int or None, default=1000
        The most rows to draw, picked at random. The legend counts all of them.
    random_state : int, optional
        Seeds that pick.

    Attributes
    ----------
    limits_ : ndarray of shape (n_samples, 2)
        Each row's lower and upper limit.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        certificate: Certificate,
        *,
        subsample: int | None = 1000,
        random_state: int | None = None,
    ) -> None:
        if not isinstance(certificate, Certificate):
            raise TypeError(
                f"PredictionBandDisplay needs one Certificate, not a {type(certificate).__name__}."
            )
        if _report.has_baseline(certificate):
            raise ValueError("A band comes from a certificate without a baseline.")
        if not (subsample is None or (isinstance(subsample, Integral) and subsample > 0)):
            raise ValueError(f"subsample must be a positive integer or None, got {subsample!r}.")
        check_indexes({"y_true": y_true, "y_pred": y_pred})
        if not (n := len(np.atleast_1d(y_true))):
            raise ValueError("y_true has no rows.")
        risk = risk_class(certificate)
        read = read_limits if risk.predicts_limits else read_numbers
        self.y_true, self.y_pred = read_numbers(y_true, n, "y_true"), read(y_pred, n, "y_pred")
        self.limits_ = risk.band(certificate, self.y_pred)
        self.certificate, self.subsample, self.random_state = certificate, subsample, random_state

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        certificate: Certificate,
        *,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Plot the certified model's predictions for X. ``options`` go to the class."""
        check_indexes({"X": X, "y": y})
        return cls(y, estimator.predict(X), certificate, **options).plot(ax)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        certificate: Certificate,
        *,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Plot predictions that were made already. ``options`` go to the class."""
        return cls(y_true, y_pred, certificate, **options).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on the given Axes, or on new ones."""
        certificate, truth = self.certificate, self.y_true
        ax = new_axes((6, 5)) if ax is None else ax
        rows = np.random.default_rng(self.random_state).permutation(len(truth))[: self.subsample]
        style = {"color": "C0", "label": "certified band"}
        if self.y_pred.ndim == 1:
            centre, offsets = self.y_pred, np.array([-certificate.bound, certificate.bound])
            is_inside = np.abs(truth - centre) <= certificate.bound
            ends = np.array([centre[rows].min(), centre[rows].max()])
            ax.fill_between(ends, *(ends + offsets[:, None]), alpha=0.2, linewidth=0, **style)
            ax.set(xlabel="predicted value")
        else:
            centre = self.y_pred.mean(1)
            is_inside = (self.limits_[:, 0] <= truth) & (truth <= self.limits_[:, 1])
            ax.vlines(centre[rows], *self.limits_[rows].T, alpha=0.2, linewidth=1.5, **style)
            ax.set(xlabel="midpoint of the predicted interval")
        for name, chosen, marker, colour in (
            ("inside", is_inside, ".", "0.2"),
            ("outside", ~is_inside, "x", "C3"),
        ):
            shown = rows[chosen[rows]]
            label = f"{name}: {chosen.sum():,} of these {len(truth):,} rows"
            look = {"marker": marker, "color": colour, "s": 14, "linewidths": 0.8, "zorder": 3}
            ax.scatter(centre[shown], truth[shown], label=label, **look)
        ax.set(ylabel="true value")
        ax.legend(loc="upper left", framealpha=0.7, edgecolor="none")
        claim, sure = _report.conclusion(certificate), _report.confidence(certificate.delta)
        finish(ax, f"With confidence {sure}, {claim}", certificate.rigorous)
        self.ax_, self.figure_ = ax, ax.figure
        return self
