"""Certify a thresholded model: the target that it meets, and what that costs."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, cast

import numpy as np

from .._checks import reuse
from .._checks.steps import acts_row_by_row
from .._data.containers import on_copy, take_rows
from .._data.fingerprints import digest, predictions_fingerprint
from .._data.labels import classes_of
from .._proof.claims import Candidate
from .._proof.risk import Output
from .._proof.sample import Sample, some_of
from .._proof.thresholds import Scores, TradeOff
from .._show.certificate import JointCertificate
from .holdout import MIXES_ROWS, check_model, holdout_claim
from .request import Request, issue
from .threshold_models import Abstaining, Flagging
from .wrapped_model import WrappedModel, scoring_model


@dataclass(frozen=True, eq=False)
class ModelTradeOff:
    """A classifier's scores on rows that they owe nothing to, and a rule that thresholds them."""

    trade_off: TradeOff
    rule: Flagging | Abstaining
    scores: Scores  # of the rows of X at `positions`
    source: str
    X: Any
    positions: np.ndarray | slice
    fresh: Sample | None  # all those rows, if they are no training rows of the scorer

    @classmethod
    def of(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        request: Request,
        kind: str,
        pos_label: Any,
        abstain: Any = None,
        target: float | None = None,
    ) -> ModelTradeOff:
        """Score the rows. Without a `target`, only the curve is wanted, and no model."""
        check_model(estimator)
        if (known := classes_of(estimator)) is None:
            raise TypeError(
                "An operating point needs a classifier with classes_. For an array of scores, call "
                "certify_threshold."
            )
        classes = known.tolist()
        if kind == "error" and pos_label is not None:
            raise ValueError("pos_label goes with a recall or a precision, not with an error.")
        if target is not None:
            _check_abstain(kind, abstain, classes)
        positions: np.ndarray | slice = slice(None)
        if request.holdout:
            claim, _ = holdout_claim(estimator, X, y, request)
            model, source = scoring_model(estimator, X)
            # Our own copy, which later fits of the user's estimator leave alone.
            model, rows = copy.deepcopy(model) if model is estimator else model, X
        else:
            scored = WrappedModel.of(estimator).bound_rows(X, y, request)
            (model, source), claim = scored.scoring_model(), scored.claim
            rows = take_rows(X, positions := scored.positions)
        label = abstain if kind == "error" else positive_label(pos_label, classes)
        rule = (
            Abstaining(model, label) if kind == "error" else Flagging(model, classes.index(label))
        )
        outputs = on_copy(rule.outputs, rows)
        if request.holdout and not acts_row_by_row(rule.outputs, rows, len(outputs), outputs):
            claim = _with_violation(claim, MIXES_ROWS)
        scores = rule.scores(outputs)
        return cls(
            TradeOff.of(kind, label, scores, rule, claim),
            rule,
            scores,
            source,
            X,
            positions,
            claim.sample if request.holdout else None,
        )

    def operating_point(self, target: float) -> tuple[Any, JointCertificate]:
        threshold, limits = self.trade_off.choose(target)
        model, claim = self.rule.model(threshold), self.trade_off.claim
        if (fresh := self.fresh) is not None:
            hashes = reuse.cell_hashes(self.X)
            reuse.remember(model, reuse.memory_of(hashes, fresh.truth, fresh.subjects, self.X))
        reuse.record_whole_set(model, self.X, str(claim.data_fingerprint))
        said = on_copy(model.predict, self.X)
        expected = self.rule.labels[self.scores.outcomes(threshold).predicted]
        if not np.array_equal(said[self.positions], expected):
            claim = _with_violation(claim, MIXES_ROWS)
        description = (
            f"the returned {type(model).__name__}, which {self._action(threshold)}. The scores are "
            f"from {self.source}"
        )
        certificate = issue(
            claim,
            {Output.PREDICTIONS: Candidate(description, self.trade_off.proof(threshold))},
            limits=limits,
            model_fingerprint=digest(model),
            predictions_fingerprint=predictions_fingerprint(self.X, said, model),
        )
        return model, cast("JointCertificate", certificate)

    def _action(self, threshold: float) -> str:
        score = "probability" if self.rule.has_probabilities else "decision value"
        if isinstance(self.rule, Abstaining):
            label = self.rule.abstain
            return f"says {label!r} where no class has a {score} of at least {threshold!r}"
        label = self.rule.labels.tolist()[self.rule.positive]
        return f"says {label!r} where that class's {score} is at least {threshold!r}"


def read_target(given: dict[str, Any]) -> tuple[str, float]:
    """Return the one kind of target that was given, and its value."""
    kinds = [kind for kind, value in given.items() if value is not None]
    if len(kinds) != 1:
        *others, last = given
        raise ValueError(f"Give exactly one of {', '.join(others)} and {last}, not {len(kinds)}.")
    kind, value = kinds[0], given[kinds[0]]
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{kind} must be a number strictly between 0 and 1, got {value!r}.")
    return kind, float(value)


def _check_abstain(kind: str, abstain: Any, classes: list[Any]) -> None:
    if kind != "error" and abstain is not None:
        raise ValueError(f"abstain goes with a target error, not with a {kind}.")
    is_label = isinstance(abstain, str) or (isinstance(abstain, Real) and math.isfinite(abstain))
    if kind == "error" and (not is_label or abstain in classes):
        raise ValueError(
            "A target error needs abstain=, the label for rows that are not answered: a string or "
            f"a number that is not among the classes. Got {abstain!r}."
        )


def positive_label(pos_label: Any, classes: list[Any]) -> Any:
    """Return the class that the user named, or 1 if the other class is 0 or -1."""
    if pos_label is None and set(classes) in ({0, 1}, {-1, 1}):
        pos_label = 1
    if pos_label not in classes or len(classes) < 2:
        raise ValueError(
            f"pos_label must name one of at least two classes, {some_of(classes)}; got "
            f"{pos_label!r}. It has a default only if the labels are 0 and 1, -1 and 1, or "
            "booleans."
        )
    return classes[classes.index(pos_label)]


def _with_violation(claim: Any, violation: str) -> Any:
    return replace(claim, violations=tuple(dict.fromkeys([*claim.violations, violation])))
