"""Rules that accept a row whose score reaches a threshold, and stock models that apply them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Perceptron
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from .._data.containers import as_array
from .._data.estimators import nesting
from .._proof.error_rates import ABSTAINED
from .._proof.thresholds import Scale, Scores

_N_FIXED = 400
_BELOW_ANY_SCORE = -(2.0**100)
_LEAST_MARGIN = float(np.finfo(np.float32).tiny)  # any less may be served as 0


@dataclass(frozen=True, eq=False)
class Rule(Scale):
    """Reads a classifier's scores."""

    scorer: Any  # a fitted classifier

    @property
    def method(self) -> str:
        for name in ("predict_proba", "decision_function"):
            if hasattr(self.scorer, name):
                return name
        raise TypeError(
            f"An operating point or an AUC needs scores, but this {type(self.scorer).__name__} has "
            "neither predict_proba nor decision_function."
        )

    @property
    def has_probabilities(self) -> bool:
        return self.method == "predict_proba"

    @property
    def classes(self) -> np.ndarray:
        return np.asarray(self.scorer.classes_)

    @property
    def labels(self) -> np.ndarray:
        return self.classes

    @property
    def lowest(self) -> float:  # type: ignore[override]
        return 0.0 if self.has_probabilities else _BELOW_ANY_SCORE

    def outputs(self, X: Any) -> np.ndarray:
        """Return a column of scores for each class."""
        n_classes = len(self.classes)
        *_, innermost = nesting(self.scorer)
        is_pairwise = getattr(innermost, "decision_function_shape", None) == "ovo"
        if is_pairwise and n_classes > 2 and not self.has_probabilities:
            raise ValueError(
                "This model's scores are for pairs of classes. Set decision_function_shape='ovr'."
            )
        found = as_array(getattr(self.scorer, self.method)(X))
        if found.ndim == 1 and self._has_one_column:
            found = np.column_stack([-found, found])
        if found.shape[1:] != (n_classes,):
            raise ValueError(
                f"{self.method} must give a score for each of {n_classes} classes, but its output "
                f"has shape {found.shape}."
            )
        if not (np.abs(found) < -_BELOW_ANY_SCORE).all():
            raise ValueError(f"{self.method} gives scores that are missing, infinite or huge.")
        return found if found.dtype == np.float32 else found.astype(np.float64)

    @property
    def _has_one_column(self) -> bool:
        return not self.has_probabilities and len(self.classes) == 2

    def grid(self, dtype: np.dtype[Any]) -> np.ndarray | None:
        if not self.has_probabilities:
            return None
        # Dense around 1/2 and with long tails. None is a round number, where scores might pile up.
        found = special.expit(3 * np.tan(np.pi * ((np.arange(_N_FIXED) + 0.5) / _N_FIXED - 0.5)))
        found = found[
            (found > max(1e-15, self._lowest_useful)) & (found < 1 - 64 * np.finfo(dtype).eps)
        ]
        # Only in the scores' own type does a comparison come out the same everywhere.
        return np.unique(np.append(0.0, found).astype(dtype))[::-1]

    @property
    def _lowest_useful(self) -> float:
        return 0.0

    def just_over(self, scores: np.ndarray, peers: np.ndarray) -> np.ndarray:
        """Return thresholds that the scores still miss when another batch rounds them otherwise."""
        margin = np.maximum(64 * np.finfo(scores.dtype).eps * np.abs(scores), _LEAST_MARGIN)
        return np.nextafter(scores + margin, scores.dtype.type(math.inf))

    def just_under(self, score: float, peers: np.ndarray) -> float:
        """Return a threshold that `score` still reaches when another batch rounds it otherwise."""
        relative = max(1e-5, math.sqrt(np.finfo(peers.dtype).eps))
        # Rounding grows with the scores' size, but a far offset must not swamp their spread.
        centre = np.median(peers)
        spread = score if self.has_probabilities else np.median(np.abs(peers - centre))
        margin = relative * spread + 64 * np.finfo(peers.dtype).eps * max(abs(score), abs(centre))
        if score or not self.has_probabilities:
            margin = max(margin, _LEAST_MARGIN)
        return float(peers.dtype.type(score - margin))

    def _with_linear_head(self, weights: np.ndarray, offsets: np.ndarray) -> Pipeline:
        """Give the label whose row of `weights @ outputs + offsets` is the highest."""
        steps = [("scores", FunctionTransformer(getattr(self.scorer, self.method)))]
        if self._has_one_column:
            steps.append(("column", FunctionTransformer(np.expand_dims, kw_args={"axis": 1})))
            weights = np.diff(weights)
        head = Perceptron()
        head.coef_, head.intercept_, head.classes_ = weights, offsets, self.labels
        head.n_features_in_ = weights.shape[1]
        plain = [(name, step.set_output(transform="default")) for name, step in steps]
        return Pipeline([*plain, ("decision", head)])


@dataclass(frozen=True, eq=False)
class Flagging(Rule):
    """Give the `positive` class if its score suffices, and otherwise the best of the others."""

    positive: int

    def scores(self, outputs: np.ndarray) -> Scores:
        others = np.where(np.arange(outputs.shape[1]) == self.positive, -np.inf, outputs)
        accepted = np.full(len(outputs), self.positive)
        return Scores(outputs[:, self.positive], accepted, others.argmax(1))

    def model(self, threshold: float) -> Any:
        """Return a model that needs nothing but scikit-learn and the scorer."""
        if len(self.classes) == 2 and isinstance(self.scorer, BaseEstimator):
            return FixedThresholdClassifier(
                FrozenEstimator(self.scorer),
                threshold=threshold,
                pos_label=self.classes.tolist()[self.positive],
                response_method=self.method,
            ).fit(np.zeros((2, 1)), self.classes)  # a frozen scorer ignores these rows
        # A gate so steep that the last bit of the score outweighs any other class. A power of two
        # scales exactly.
        size = 2.0 ** math.frexp(max(abs(threshold), 2.0**-700))[1]
        slope = 2.0**200 / size
        weights, offsets = np.eye(len(self.classes)), np.zeros(len(self.classes))
        weights[self.positive] *= slope
        offsets[self.positive] = -slope * (threshold - size * 2.0**-52)
        return self._with_linear_head(weights, offsets)


@dataclass(frozen=True, eq=False)
class Abstaining(Rule):
    """Give the best class if its score suffices, and otherwise the label `abstain`."""

    abstain: Any

    @property
    def labels(self) -> np.ndarray:
        labels = [*self.classes.tolist(), self.abstain]
        return np.array(labels, dtype=None if len(set(map(type, labels))) == 1 else object)

    @property
    def lowest(self) -> float:  # type: ignore[override]
        return 0.0 if self._has_one_column else super().lowest

    @property
    def _lowest_useful(self) -> float:
        return 1 / len(self.classes)  # the best class always reaches this

    def scores(self, outputs: np.ndarray) -> Scores:
        return Scores(outputs.max(1), outputs.argmax(1), np.full(len(outputs), ABSTAINED))

    def model(self, threshold: float) -> Any:
        n = len(self.classes)
        return self._with_linear_head(np.eye(n + 1, n), np.append(np.zeros(n), threshold))
