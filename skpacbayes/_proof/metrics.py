"""The risks of a classifier that are functions of one or several means."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import ranking, ranking_bets, rules, strata
from .budget import HALVES, Budget
from .error_rates import (
    ClassError,
    Groups,
    PooledClassError,
    class_conditions,
    group_conditions,
    spelled,
)
from .proofs import Proof, ratio_difference
from .record import Record
from .risk import Output, Printed, Risk, Statement, all_recordable, recordable, tally
from .rules import UPPER, Limit
from .sample import Mean, Sample, some_of

_MOST_NAMED = 20  # classes or groups, in a certificate's words
# The most groups for which their pairs are tested. For a lower limit, more pairs would cost more δ.
_MOST_PAIRED_GROUPS = {UPPER: 100, -UPPER: 3}
_RANKED = "{:,} rows of the class, ranked against {:,} others"
_RATES = {
    "error": "the share of rows that the model gets wrong",
    "selection": "the share of rows that the model labels {!r}",
    "recall": "the share of rows of class {!r} that the model finds",
    "false_alarm": "the share of rows of other classes that the model labels {!r}",
}


@dataclass(frozen=True, eq=False)
class BalancedError(Risk):
    """The mean of the classes' errors: one minus the balanced accuracy.

    It speaks of the classes that the certificate lists: the model's, or those in ``y_true``. One of
    them that has no rows may have any error. The certificate is named ``balanced_error``.

    Parameters
    ----------
    shares : dict, optional
        Each class's share of the population, which gives the error at those prevalences. They must
        sum to 1. Use this if the sample has a fixed number of rows from each class.
    """

    shares: Mapping[Hashable, float] | None = None
    kind = "balanced_error"
    quantity, compared = "error", "balanced error"

    def __post_init__(self) -> None:
        if self.shares is None:
            return
        if not hasattr(self.shares, "keys"):
            raise TypeError("BalancedError takes a dict from each class to its share.")
        shares = np.array(list(dict(self.shares).values()), dtype=np.float64)
        if not ((shares >= 0).all() and math.isclose(shares.sum(), 1, abs_tol=1e-6)):
            raise ValueError(f"The shares must be at least 0 and sum to 1, got {self.shares}.")

    def _shares(self, sample: Sample) -> dict[Any, float]:
        if self.shares is None and sample.n_listed < 2:
            raise ValueError(
                f"A balanced error needs at least two classes, and these rows have {sample.listed}."
            )
        if self.shares is None:
            return dict.fromkeys(sample.listed, 1 / sample.n_listed)
        given = dict(self.shares)
        if missing := [label for label in sample.listed if label not in given]:
            raise ValueError(
                f"BalancedError has no share for {some_of(missing)}, only for {some_of([*given])}."
            )
        # Plain predictions need not show every class.
        listed = set(sample.listed)
        unseen = [label for label in given if label not in listed]
        others = unseen if sample.found_classes else [spelled(one, sample) for one in unseen]
        whole = math.fsum(given.values())
        return {one: float(given[one] / whole) for one in [*sample.listed, *others] if given[one]}

    def _error_of(self, label: Any) -> Risk:
        return ClassError(label) if self.shares is None else PooledClassError(label)

    def conditions(self, sample: Sample) -> tuple[str, ...]:
        return class_conditions(sample) if self.shares is None else ()

    def statement(self, sample: Sample) -> Statement:
        shares = self._shares(sample)
        labels, details = list(shares), {"classes": all_recordable(list(shares))}
        if self.shares is None:
            meaning = "the mean of the model's errors on new rows of each class in "
            meaning += some_of(labels, _MOST_NAMED)
            return Statement("balanced_error", meaning, "balanced accuracy", details=details)
        mix = _few(labels, lambda one: f"{shares[one]:.4g} of class {one!r}", _MOST_NAMED, ", ")
        meaning = f"the model's error on new rows with the shares {mix}"
        details["shares"] = tuple(shares.values())
        return Statement("balanced_error", meaning, "accuracy", details=details)

    def limit(self, proof: Proof, budget: Budget, side: int = UPPER) -> Limit:
        sample, listed = proof.sample, set(proof.sample.listed)
        given = self._shares(sample)
        means = [
            self._error_of(label).mean(sample) if label in listed else Mean(rows=slice(0))
            for label in given
        ]
        shares = list(given.values())
        if proof.is_binomial:
            errors, sizes = proof.tallies(means)
            is_exact = strata.has_exact_limit(sizes, shares)
            if is_exact or not strata.union_is_tighter(sizes, shares, budget.left):
                rule = rules.exact_classes if is_exact else rules.product_of_classes
                errors = errors if side == UPPER else np.subtract(sizes, errors).tolist()
                found = Limit.spending(rule, budget, errors=errors, sizes=sizes, shares=shares)
                return found if side == UPPER else found.then(rules.complement)
        parts = [
            (f"class {label!r}, ", proof.limit(mean, part, side))
            for label, mean, part in zip(given, means, budget.split_evenly(len(means)), strict=True)
        ]
        return Limit.joining(rules.weighted_sum, budget, parts, shares=shares, n=sample.n)

    def observed(self, proof: Proof) -> str:
        shares = self._shares(proof.sample)
        labels = [label for label in proof.sample.listed if label in shares]
        return _few(labels, lambda one: f"in class {one!r}, {self._error_of(one).observed(proof)}")

    @classmethod
    def recounted(cls, record: Record, arithmetic: Mapping[str, Any]) -> str | None:
        classes, sizes = record._definition.get("classes"), arithmetic.get("sizes", [0])
        if not (classes and all(sizes)):
            return None
        counts = zip(classes, arithmetic["errors"], sizes, strict=True)
        texts = [f"in class {one!r}, {tally(k, n, ClassError.verb)}" for one, k, n in counts]
        return _few(texts, str)

    @classmethod
    def from_record(cls, record: Record) -> Risk | None:
        if not (classes := record._definition.get("classes")):
            return None
        shares = record._definition.get("shares")
        return cls(None if shares is None else dict(zip(classes, shares, strict=True)))

    @classmethod
    def fits_arithmetic(cls, record: Record, arithmetic: Mapping[str, Any]) -> bool:
        if not (classes := record._definition.get("classes")):
            return True
        shares = record._definition.get("shares") or [1 / len(classes)] * len(classes)
        return _all_given(arithmetic, "shares", tuple(shares))

    @classmethod
    def scope(cls, record: Record) -> str:
        has_shares = record._definition["metric"] == "accuracy"
        return " at the stated shares of the classes" * has_shares + super().scope(record)


@dataclass(frozen=True)
class F1(Risk):
    """One minus the F1 score of one class against the rest.

    The certificate is named ``f1_loss[label]``, and its ``at_least`` is the floor under the score.

    Parameters
    ----------
    pos_label : default=1
        The class.
    """

    pos_label: Hashable = 1
    kind = "f1"
    compared = "F1"
    verb = "true or predicted positives wrong"
    is_linear = False

    def statement(self, sample: Sample) -> Statement:
        label = spelled(self.pos_label, sample)
        meaning = f"one minus the model's F1 score for class {label!r} on new rows"
        return Statement(f"f1_loss[{label}]", meaning, "F1", fields={"label": recordable(label)})

    def mean(self, sample: Sample) -> Mean:
        """One minus the Jaccard index J, of which F1 = 2J / (1 + J)."""
        position = sample.position(self.pos_label)
        return Mean(among=lambda true, predicted: (true == position) | (predicted == position))

    def limit(self, proof: Proof, budget: Budget, side: int = UPPER) -> Limit:
        return super().limit(proof, budget, side).then(rules.f1_from_jaccard)

    def difference(self, own: Proof, other: Proof, budget: Budget) -> Limit:
        if own.is_binomial and other.is_binomial and type(self).mean is F1.mean:
            return ratio_difference(own, other, self.pos_label, "f1", budget)
        return super().difference(own, other, budget)

    @classmethod
    def from_record(cls, record: Record) -> Risk | None:
        return cls(record.label) if _has_label(record) else None

    @classmethod
    def fits_arithmetic(cls, record: Record, arithmetic: Mapping[str, Any]) -> bool:
        return _all_given(arithmetic, "metric", "f1")


@dataclass(frozen=True)
class MacroF1(Risk):
    """One minus the mean of the classes' F1 scores, which ``risk="f1_macro"`` also asks for.

    It speaks of the classes that the certificate lists: the model's, or those in ``y_true`` and
    ``y_pred``. One that is neither true nor predicted in any row scores 0. The certificate is named
    ``macro_f1_loss``, and its ``at_least`` is the floor under the mean.
    """

    kind = "macro_f1"
    compared = "macro F1"
    has_monte_carlo_slack = is_linear = False

    def _labels(self, sample: Sample) -> list[Any]:
        return (sample.classes or []) if sample.found_classes else sample.listed

    def conditions(self, sample: Sample) -> tuple[str, ...]:
        if sample.found_classes and sample.weights is not None:
            raise ValueError(
                "With sample weights, a macro F1 cannot share δ among the classes that these rows "
                "happen to show. List all that can occur, as labels= in certify_predictions."
            )
        return class_conditions(sample, by_truth=False)

    def statement(self, sample: Sample) -> Statement:
        labels = self._labels(sample)
        meaning = "one minus the mean of the model's F1 scores on new rows, for the classes "
        meaning += some_of(labels, _MOST_NAMED)
        details = {"classes": all_recordable(labels)}
        return Statement("macro_f1_loss", meaning, "macro F1", details=details)

    def limit(self, proof: Proof, budget: Budget, side: int = UPPER) -> Limit:
        labels, n = self._labels(proof.sample), proof.sample.n
        if proof.is_binomial:
            true, said = proof.sample.truth, proof.outcomes.predicted
            counts = {
                name: np.bincount(rows, minlength=len(labels))[: len(labels)].tolist()
                for name, rows in {"right": true[true == said], "true": true, "said": said}.items()
            }
            return Limit.spending(rules.macro_f1, budget, **counts, n=n, side=side)
        parts = [
            (f"class {label!r}, ", F1(label).limit(proof, part, side))
            for label, part in zip(labels, budget.split_evenly(len(labels)), strict=True)
        ]
        shares = [1 / len(labels)] * len(labels)
        return Limit.joining(rules.weighted_sum, budget, parts, shares=shares, n=n)

    def observed(self, proof: Proof) -> str:
        def score(label: Any) -> str:
            return _f1_text(label, proof.measure(F1(label).mean(proof.sample)))

        return _few(self._labels(proof.sample), score)

    @classmethod
    def recounted(cls, record: Record, arithmetic: Mapping[str, Any]) -> str | None:
        if not (classes := record._definition["classes"]) or arithmetic["rule"] != "macro_f1":
            return None
        right, true, said = (np.array(arithmetic[name]) for name in ("right", "true", "said"))
        counted = true + said - right
        losses = np.where(counted > 0, (counted - right) / np.maximum(counted, 1), 1.0)
        return _few(list(zip(classes, losses, strict=True)), lambda one: _f1_text(*one))

    @classmethod
    def from_record(cls, record: Record) -> Risk | None:
        return cls() if record._definition["classes"] else None

    @classmethod
    def fits_arithmetic(cls, record: Record, arithmetic: Mapping[str, Any]) -> bool:
        classes = record._definition["classes"]
        return not classes or _all_as_long(arithmetic, ("right", "shares"), len(classes))


@dataclass(frozen=True)
class RocAuc(Risk):
    """One minus the area under the ROC curve of one class against the rest. Ties count half.

    The certificate is named ``auc_loss[label]``, and says whose scores it is about: those that
    `skpacbayes.operating_point` uses. It takes no weights. With subjects, the two rows come from
    two new subjects, and a row counts as one over its subject's number of rows.

    Parameters
    ----------
    pos_label : optional
        The class. With two classes, the default is the greater label. With one column of scores it
        is needed, unless the labels are 0 and 1, -1 and 1, or booleans.
    """

    pos_label: Hashable = None
    kind = "roc_auc"
    compared = "AUC"
    is_linear = False

    @property
    def reads(self) -> Output:
        return Output.RANKING

    def _position(self, sample: Sample) -> int:
        if sample.weights is not None:
            raise ValueError("No bound on an AUC is proved with sample weights.")
        if self.pos_label is None and sample.n_listed != 2:
            raise ValueError(
                f"RocAuc needs two classes or a pos_label; there are {some_of(sample.listed)}."
            )
        return sample.position(max(sample.listed) if self.pos_label is None else self.pos_label)

    def statement(self, sample: Sample) -> Statement:
        label = (sample.classes or [])[self._position(sample)]
        meaning = (
            f"one minus the AUC for class {label!r} (the chance that a new row of that class "
            "scores below one of another class, a tie counting half)"
        )
        return Statement(f"auc_loss[{label}]", meaning, "AUC", fields={"label": recordable(label)})

    def _scores(self, proof: Proof) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's score for the class, and whether it is of that class."""
        position, scores = self._position(proof.sample), proof.outcomes.predicted
        return scores if scores.ndim == 1 else scores[:, position], proof.sample.truth == position

    def limit(self, proof: Proof, budget: Budget, side: int = UPPER) -> Limit:
        (scores, is_positive), subjects = self._scores(proof), proof.sample.subjects
        is_high = is_positive if side == UPPER else ~is_positive
        if is_high.all() or not is_high.any() or proof.sample.n < 2:
            found = Limit.spending(rules.trivial, budget)
        elif subjects is None:
            pairs = ranking.ranking_figures(scores[is_high], scores[~is_high])
            found = Limit.spending(rules.ranked_pairs, budget, pairs=pairs)
        else:
            pairs = ranking_bets.subject_figures(scores, is_high, proof.sample._owners, budget.left)
            found = Limit.spending(rules.ranked_subjects, budget, pairs=pairs)
        return found if side == UPPER else found.then(rules.complement)

    def difference(self, own: Proof, other: Proof, budget: Budget) -> Limit:
        (scores, is_positive), (others, _) = self._scores(own), self._scores(other)
        if is_positive.all() or not is_positive.any() or own.sample.subjects is not None:
            return super().difference(own, other, budget)
        pairs = ranking_bets.paired_figures(scores, others, is_positive, budget.left)
        return Limit.spending(rules.paired_rankings, budget, pairs=pairs)

    def observed(self, proof: Proof) -> str:
        sample, n = proof.sample, int(self._scores(proof)[1].sum())
        among = "" if sample.subjects is None else f", in {sample.n:,} subjects"
        return _RANKED.format(n, len(sample.truth) - n) + among

    @classmethod
    def recounted(cls, record: Record, arithmetic: Mapping[str, Any]) -> str | None:
        if "n_positives" not in (pairs := arithmetic.get("pairs", {})):
            return None
        return _RANKED.format(pairs["n_positives"], pairs["n_negatives"])

    @classmethod
    def from_record(cls, record: Record) -> Risk | None:
        return cls(record.label) if _has_label(record) else None


@dataclass(frozen=True, eq=False)
class Gap(Risk):
    """The largest difference between two groups' rates, or how far their ratio is below 1.

    It speaks of the groups that the certificate lists. One of them that has no rows may have any
    rate. A small gap does not make a model good: one that is always wrong has none. The certificate
    is named ``<rate>_gap``, or ``<rate>_gap[column]`` if the groups have a name.

    Parameters
    ----------
    groups : str, int, array-like or callable
        As in `GroupError`.
    rate : {"error", "selection", "recall", "false_alarm"}, default="error"
        The share of wrong rows; or the share that is labelled ``pos_label``, among all rows, among
        those of that class, or among those of other classes.
    pos_label : default=1
    ratio : bool, default=False
        Bound one minus the lowest group's rate over the highest's, which is 0 if all rates are 0.
        ``at_least`` is then the floor under that ratio, which the four-fifths rule asks for. The
        certificate is named ``<rate>_relative_gap``.
    categories : sequence, optional
        As in `ByGroup`.
    """

    groups: Groups
    rate: str = "error"
    pos_label: Hashable = 1
    ratio: bool = False
    categories: Sequence[Hashable] | None = None
    kind = "gap"
    quantity, compared = "gap", "the gap between groups"
    has_monte_carlo_slack = False
    caution = (
        "A bound on a gap is an upper limit, so a high one does not show that the groups differ. A "
        "low one does not make the model good: a model that fails every group alike has no gap."
    )
    is_linear = False

    def __post_init__(self) -> None:
        if self.rate not in _RATES:
            raise ValueError(f"rate must be one of {list(_RATES)}, got {self.rate!r}.")
        if not isinstance(self.ratio, bool | np.bool_):
            raise ValueError(f"ratio must be True or False, got {self.ratio!r}.")

    def conditions(self, sample: Sample) -> tuple[str, ...]:
        return group_conditions(sample, self)

    def statement(self, sample: Sample) -> Statement:
        names, _, column = sample.groups[self]
        if len(names) < 2:
            raise ValueError(f"A gap needs at least two groups, and these rows have only {names}.")
        label = None if self.rate == "error" else spelled(self.pos_label, sample)
        listed = some_of(names, _MOST_NAMED)
        kind, which = "gap", f"the largest difference between two of the groups {listed}"
        if self.ratio:
            kind, which = (
                "relative_gap",
                f"one minus the lowest ratio of two of the groups {listed}",
            )
        return Statement(
            f"{self.rate}_{kind}" + (f"[{column}]" if column else ""),
            f"{which}, on new rows, in {_RATES[self.rate].format(label)}",
            f"ratio of the groups' {self.rate.replace('_', ' ')} rates" if self.ratio else None,
            details={"rate": self.rate, "groups": names, "ratio": bool(self.ratio)},
            fields={"column": column, "label": recordable(label)},
        )

    def _means(self, sample: Sample) -> list[Mean]:
        groups = sample.rows_by_group[self]
        if self.rate == "error":
            return [Mean(rows=rows) for rows in groups]
        position = sample.position(self.pos_label)
        if self.rate != "selection":
            counts = (sample.truth == position) == (self.rate == "recall")
            groups = [rows[counts[rows]] for rows in groups]
        return [Mean(lambda _, said: said == position, rows) for rows in groups]

    def limit(self, proof: Proof, budget: Budget, side: int = UPPER) -> Limit:
        means, n, ratio = self._means(proof.sample), proof.sample.n, bool(self.ratio)
        if proof.is_binomial and len(means) <= _MOST_PAIRED_GROUPS[side]:
            counts, sizes = proof.tallies(means)
            # Two limits can be tighter if a row of one group outweighs another's standard error.
            if 4 * min(sizes) ** 2 >= max(sizes):
                inputs = {"counts": counts, "sizes": sizes, "ratio": ratio, "side": side}
                return Limit.spending(rules.pairs_of_groups, budget, **inputs)
        if proof.is_holdout and side == UPPER:
            # Which groups truly are highest and lowest is not random, so only their limits matter.
            high, low = budget.split(HALVES)
            highs = [proof.upper(mean, high) for mean in means]
            lows = [proof.lower(mean, low) for mean in means]
            spent = [("highest group, ", highs[0].budget), ("lowest group, ", lows[0].budget)]
            return Limit.by(rules.largest_gap, budget.join(spent), *highs, *lows, n=n, ratio=ratio)
        shares, names = iter(budget.split_evenly(2 * len(means))), proof.sample.groups[self].names
        parts = [
            (f"group {name!r} {where}, ", proof.limit(mean, next(shares), direction))
            for direction, where in ((side, "as the higher"), (-side, "as the lower"))
            for name, mean in zip(names, means, strict=True)
        ]
        return Limit.joining(rules.largest_gap, budget, parts, n=n, ratio=ratio)

    def observed(self, proof: Proof) -> str:
        sample = proof.sample
        means = dict(zip(sample.groups[self].names, self._means(sample), strict=True))

        def rate(name: str) -> str:
            n = len(sample.terms(proof.row_counts(means[name]), means[name].rows))
            return _rate_text(name, proof.measure(means[name]), n, sample.unit or "row")

        return _few(list(means), rate)

    @classmethod
    def recounted(cls, record: Record, arithmetic: Mapping[str, Any]) -> str | None:
        if arithmetic["rule"] != "pairs_of_groups":
            return None
        names, counts = record._definition["groups"], arithmetic["counts"]
        groups = list(zip(names, counts, arithmetic["sizes"], strict=True))
        return _few(groups, lambda one: _rate_text(one[0], one[1] / max(1, one[2]), one[2], "row"))

    @classmethod
    def from_record(cls, record: Record) -> Risk | None:
        given = record._definition
        # Releases before 0.4 named every group, and had no ratio.
        is_worded_otherwise = len(given["groups"]) > _MOST_NAMED and "ratio" not in given
        if is_worded_otherwise or not (_has_label(record) or given["rate"] == "error"):
            return None
        return cls("groups", given["rate"], record.label, given.get("ratio", False))

    @classmethod
    def fits_arithmetic(cls, record: Record, arithmetic: Mapping[str, Any]) -> bool:
        n, ratio = len(record._definition["groups"]), record._definition.get("ratio", False)
        gaps = (step for step in rules.steps(arithmetic) if step["rule"] == "largest_gap")
        has_all = all(len(step["parts"]) == 2 * n for step in gaps)
        has_all &= _all_as_long(arithmetic, ("sizes",), n)
        return has_all and _all_given(arithmetic, "ratio", ratio)

    @classmethod
    def compared_in(cls, record: Record) -> str:
        found = super().compared_in(record)
        return found.replace("gap", "relative gap", 1) if record._definition.get("ratio") else found

    @classmethod
    def conclusion(cls, record: Record, printed: Printed) -> str:
        rate = record._definition["rate"].replace("_", " ") + " rate" + cls.scope(record)
        if record._definition["metric"]:
            return f"the lowest group's {rate} is {printed.metric} of the highest group's"
        return f"no two of the groups differ in the {rate} by more than {printed.difference}"


def _rate_text(name: str, rate: float, n: int, unit: str) -> str:
    return f"{rate:.1%} of {n:,} {unit}s in {name!r}" if n else f"no rows in {name!r}"


def _f1_text(label: Any, loss: float) -> str:
    jaccard = 1 - loss
    return f"an F1 of {2 * jaccard / (1 + jaccard):.1%} for {label!r}"


def _has_label(record: Record) -> bool:
    """Tell whether a record must hold its label. It cannot if that is neither text nor a number."""
    return record.label is not None or "labels" in record._definition


def _all_given(arithmetic: Mapping[str, Any], name: str, value: Any) -> bool:
    """Tell whether each rule that takes this input was given this value."""
    return all(step[name] == value for step in rules.steps(arithmetic) if name in step)


def _all_as_long(arithmetic: Mapping[str, Any], names: Sequence[str], n: int) -> bool:
    steps = rules.steps(arithmetic)
    return all(len(step[name]) == n for step in steps for name in names if name in step)


def _few(items: list[Any], word: Callable[[Any], str], most: int = 6, between: str = "; ") -> str:
    more = f"{between}and {len(items) - most:,} more" if len(items) > most else ""
    return between.join(map(word, items[:most])) + more
