"""Plot how a posterior was trained, and how far it moved from its prior."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.estimators import nesting
from ._axes import new_axes

_DROPPED = "fit dropped this posterior and kept the prior"
_LEAST_CHANGE = 0.02  # that an axis shows on either side, as a share of the curve's mean
_LEAST_REACH = 0.5  # of the axis of shifts, in the prior's standard deviations


def _fitted(estimator: Any, attribute: str, what: str) -> Any:
    *_, fitted = nesting(estimator)
    check_is_fitted(fitted)
    if not getattr(fitted, attribute, None):
        raise TypeError(f"This {type(fitted).__name__} has no {what} to plot.")
    return fitted


def _show_at_least(ax: Any, low: float, high: float) -> None:
    """Keep the y axis so wide that noise looks like noise, whatever is drawn on it later."""
    ax.update_datalim([(1, low), (1, high)])
    ax.autoscale_view()


class TrainingCurveDisplay:
    """The posterior's accuracy, bound estimate, KL and spread, epoch by epoch.

    For a regressor, the first two panels show the distance that each epoch aimed at, and the bound
    estimate for the share of rows beyond it.

    Parameters
    ----------
    history : mapping
        A fitted estimator's ``history_``.
    is_kept : bool, default=True
        Whether `predict` uses this posterior. If not, the figure says so.

    Attributes
    ----------
    ax_ : ndarray of four matplotlib Axes
    figure_ : matplotlib Figure
    """

    is_kept = True  # for displays that an earlier release stored

    def __init__(self, history: Mapping[str, Sequence[float]], is_kept: bool = True) -> None:
        self.history, self.is_kept = history, is_kept

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None, name: str | None = None) -> Self:
        """Plot a fitted estimator, or the one in a Pipeline or a search. See `plot`."""
        fitted = _fitted(estimator, "history_", "training history")
        return cls(fitted.history_, fitted._model.uses_posterior).plot(ax=ax, name=name)

    def plot(self, ax: Any = None, *, name: str | None = None) -> Self:
        """Draw on four Axes, or on new ones. ``name`` labels the curves of this fit."""
        axes = np.ravel(new_axes((8, 5), 2, 2) if ax is None else ax)
        if len(axes) != 4:
            raise ValueError(f"ax must hold four Axes, one for each curve, not {len(axes)}.")
        first, bound = "Stochastic training accuracy", "Bound estimate (not a certificate)"
        progress = 1 - np.array(self.history["error"])
        if "distance" in self.history:
            first, progress = "Distance aimed at, in y's units", np.array(self.history["distance"])
            bound = "Bound estimate for the share beyond\nthat distance (not a certificate)"
        curves = {
            first: progress,
            bound: self.history["bound"],
            "KL (nats)": self.history["kl"],
            "Mean posterior sd": self.history["posterior_sd"],
        }
        if name is not None and not self.is_kept:
            name = f"{name} (dropped)"
        elif not self.is_kept:
            axes[0].figure.suptitle(_DROPPED)
        for panel, (title, values) in zip(axes, curves.items(), strict=True):
            marker = "o" if len(values) <= 20 else None
            panel.plot(
                np.arange(1, len(values) + 1), values, marker=marker, markersize=4, label=name
            )
            panel.set(title=title, xlabel="epoch")
            panel.locator_params(axis="x", integer=True)
            panel.ticklabel_format(axis="y", useOffset=False)
            middle = float(np.mean(values))
            _show_at_least(panel, (1 - _LEAST_CHANGE) * middle, (1 + _LEAST_CHANGE) * middle)
        _show_at_least(axes[2], 0, 1)  # less than a nat hardly moves a bound
        if name is not None:
            for text in axes[0].legend().get_texts():
                text.set_parse_math(False)
        self.ax_, self.figure_ = axes, axes[0].figure
        return self


class PosteriorDisplay:
    """A posterior against its prior, in a row of two histograms for each layer that is drawn.

    Both are in units of the prior's standard deviation: how far each weight's mean has moved, and
    its own standard deviation. A dashed line marks the prior.

    Parameters
    ----------
    posterior : Bunch
        A fitted MLP's ``posterior_``.

    Attributes
    ----------
    ax_ : ndarray of matplotlib Axes, of shape (n_layers, 2)
    figure_ : matplotlib Figure
    """

    def __init__(self, posterior: Any) -> None:
        self.posterior = posterior

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot a fitted MLP, or the one in a Pipeline or a search. See `plot`."""
        return cls(_fitted(estimator, "posterior_", "posterior_").posterior_).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on two Axes for each layer that is drawn, or on new ones."""
        posterior = self.posterior
        drawn = np.flatnonzero(posterior.lambdas)
        axes = np.ravel(new_axes((8, 0.8 + 2 * len(drawn)), len(drawn), 2) if ax is None else ax)
        if len(axes) != 2 * len(drawn):
            raise ValueError(f"ax must hold {2 * len(drawn)} Axes, two a layer, not {len(axes)}.")
        self.ax_, self.figure_ = axes.reshape(-1, 2), axes[0].figure
        for (left, right), i in zip(self.ax_, drawn, strict=True):
            prior_sd = np.sqrt(posterior.prior_variances[i])
            shifts = (posterior.means[i] - posterior.prior_means[i]) / prior_sd
            sds = np.sqrt(posterior.variances[i]) / prior_sd
            reach = max(_LEAST_REACH, np.abs(shifts).max())
            _histogram(left, shifts, (-reach, reach), 0, "mean − prior's mean, in prior's sd")
            _histogram(right, sds, (0, max(1.25, sds.max())), 1, "sd ÷ prior's sd")
            title = f"Layer {i + 1} of {len(posterior.means)}: λ = {posterior.lambdas[i]:.3g}"
            left.set(title=title, ylabel="weights")
            right.set_title(f"KL = {posterior.kls[i]:,.2f} nats")
        self.ax_[0, 0].legend()
        self.figure_.suptitle(
            "The posterior that predict draws from" if posterior.is_kept else _DROPPED
        )
        return self


def _histogram(
    ax: Any, values: np.ndarray, span: tuple[float, float], prior: float, label: str
) -> None:
    ax.hist(values.ravel(), bins=61, range=span, label="posterior")
    ax.axvline(prior, color="black", linestyle="--", linewidth=1, label="prior")
    ax.set_xlabel(label)
    ax.spines[["top", "right"]].set_visible(False)
