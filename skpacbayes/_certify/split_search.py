"""Cross-validate the candidates, draw splits that should test well, and keep one's model."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from .._checks.diagnostics import is_irregular
from .._checks.summaries import sequence_digest
from .._data.cells import is_from
from .._data.containers import as_array, on_copy, take_rows
from .._data.fingerprints import predictions_fingerprint, row_hashes
from .._data.labels import find_classes, read_labels, read_numbers
from .._data.rows import combine, mix
from .._data.sklearn_private import BaseSearchCV
from .._proof import rules, splits
from .._proof.budget import Budget
from .._proof.losses import ErrorQuantile, Tolerance
from .._proof.proofs import Proof
from .._proof.risk import Risk
from .._proof.rules import Limit
from .._proof.sample import Mean, Outcomes, Sample
from .outputs import predicted
from .wrapped_model import Certifiable

N_FOLDS = 5
_DRAWS_AT_ONCE = 4  # whatever n_jobs is, as each round learns from those before it


class Units(NamedTuple):
    """The rows or subjects, numbered by their contents, so that their order does not matter."""

    of_rows: np.ndarray
    order: np.ndarray  # of the rows, in which any two stand as their own hashes say
    digest: str

    @classmethod
    def of(cls, X: Any, y: np.ndarray, subjects: np.ndarray | None) -> Self:
        rows = combine(mix(row_hashes(X)), row_hashes(y[:, None]))
        owners = np.arange(len(y)) if subjects is None else subjects
        distinct, owners = np.unique(owners, return_inverse=True)
        hashes = np.zeros(len(distinct), np.uint64)
        np.add.at(hashes, owners, rows)
        # Keyed by all rows, so that a mask in this order tells nothing of any one row's label.
        numbers = combine(hashes, hashes.sum(keepdims=True)).argsort(kind="stable").argsort()
        return cls(numbers[owners], rows.argsort(kind="stable"), sequence_digest(np.sort(hashes)))

    @property
    def first_rows(self) -> np.ndarray:
        """Say which rows belong together, and nothing of their hashes."""
        return np.unique(self.of_rows, return_index=True)[1][self.of_rows].astype(np.uint64)

    def fingerprints(self, y: np.ndarray, said: Any) -> tuple[str, str | None]:
        """Sum up the labels, units and predictions, in the order of the hashes and as they came.

        If either is as it was in `fit`, then so is each held-out loss, whatever rows tie. The
        second owes nothing to X, so it is left out where the labels could be searched for.
        """
        places, said = np.arange(len(y))[:, None], as_array(said)
        by_hash = f"{self.digest};{predictions_fingerprint(places, said[self.order])}"
        labels = row_hashes(y[:, None], np.float32)
        if not is_irregular(np.unique(labels, return_inverse=True)[1]):
            return by_hash, None
        words = combine(labels, self.first_rows)
        keys = np.column_stack([places, words])  # which hide where a rare prediction stands
        return by_hash, f"{sequence_digest(words)};{predictions_fingerprint(keys, said)}"


def read_sample(y: Any, n_rows: int, is_classifier: bool) -> tuple[np.ndarray, Sample]:
    """Return y as an estimator gets it, and as a sample."""
    if not is_classifier:
        return (numbers := read_numbers(y, n_rows)), Sample(numbers)
    classes, truth = find_classes(labels := read_labels(y, n_rows))
    return labels, Sample.of(truth, classes)


def label_of(risk: Any) -> Any:
    """Return the one class that a risk is about, if any."""
    return getattr(risk, "pos_label", getattr(risk, "label", None))


def bet_for(risk: Risk, sample: Sample, rows: np.ndarray | slice) -> float:
    """Size the bet from the number of units and, for one class, from its share in these rows."""
    if (label := label_of(risk)) is None:
        return splits.bet_size(sample.n)
    has_label = sample.terms(sample.truth[rows] == sample.position(label), rows) > 0
    return splits.bet_size(sample.n * has_label.mean())


class Test(NamedTuple):
    """A split's model, and what it said of the rows that it never saw."""

    model: Any
    rows: np.ndarray
    said: np.ndarray
    clarity: np.ndarray


class Measurement(Proof):
    """Passes off the measured value as the limit, so that any risk can give that value."""

    is_holdout = True

    def upper(self, mean: Mean, budget: Budget) -> Limit:
        return Limit.by(rules.exact_loss, budget, loss=self.measure(mean), n=self.sample.n)

    def of(self, risk: Risk) -> float:
        return risk.limit(self, Budget(1.0)).figures.loss


@dataclass(frozen=True, eq=False)
class SplitSearch:
    """The state of one `fit`. Rows are given by their positions in X."""

    candidates: Sequence[Any]  # unfitted, and seeded
    X: Any
    y: np.ndarray
    ids: np.ndarray | None  # of the subjects, as the user gave them
    sample: Sample
    units: Units
    risk: Risk
    rng: np.random.Generator
    n_jobs: int | None
    bar: Any
    errors: list[Exception] = field(default_factory=list)

    def cross_validate(self) -> dict[int, Test]:
        """Return the folds of each candidate as one test, unless all of them fail."""
        folds = self.rng.permutation(self.sample.n) % N_FOLDS
        jobs = [(i, folds == f) for i in range(len(self.candidates)) for f in np.unique(folds)]
        found = defaultdict(list)
        for test, (number, _) in zip(self._run(jobs), jobs, strict=True):
            if test:
                found[number].append((test.rows, test.said, test.clarity))
        self._require(bool(found))
        return {
            number: Test(None, *map(np.concatenate, zip(*parts, strict=True)))
            for number, parts in found.items()
        }

    def measurement(self, test: Test) -> Measurement:
        return Measurement(self.sample.take(test.rows), Outcomes(test.said))

    def draw(self, pilots: dict[int, Test], n_draws: int) -> tuple[splits.Draw, Any]:
        """Return the kept split, with its whole log ratio, and its model."""
        risk, posterior = self._posterior(pilots)
        draws: list[splits.Draw] = []
        models, log_weights = [], []
        while len(draws) < n_draws:
            drawn = posterior.draw(min(_DRAWS_AT_ONCE, n_draws - len(draws)), self.rng)
            tests = list(self._run([(draw.candidate, draw.held_out) for draw in drawn]))
            for draw, test in zip(drawn, tests, strict=True):
                draws.append(draw)
                models.append(test and test.model)
                log_weights.append(
                    posterior.learn(draw, self._margins(risk, test)) if test else -math.inf
                )
        self._require(max(log_weights) > -math.inf)
        kept, log_ratio = splits.keep(draws, log_weights, self.rng)
        return draws[kept]._replace(log_ratio=log_ratio), models[kept]

    def _posterior(self, pilots: dict[int, Test]) -> tuple[Risk, splits.SplitPosterior]:
        """Return a risk of one mean to aim at, and the posterior that the folds suggest for it."""
        risk, aim, sample = self.risk, None, self.sample
        if isinstance(risk, ErrorQuantile):
            aim = 1 - risk.share
            wider = ErrorQuantile(1 - splits.risk_that_refutes(aim, sample.n))
            risk = Tolerance(min(self.measurement(test).of(wider) for test in pilots.values()))
        miss = np.full(len(self.y), math.inf if sample.classes is None else -1)
        prospects = splits.Prospects.of(
            risk.mean(sample), sample, self.units.of_rows, miss, self._wanted
        )
        forecasts = {i: splits.Forecast(self._margins(risk, test)) for i, test in pilots.items()}
        aim = aim or min(splits.risk_to_refute(prospects, one) for one in forecasts.values())
        bet = bet_for(risk, sample, slice(None))
        return risk, splits.SplitPosterior(prospects, forecasts, len(self.candidates), bet, aim)

    @property
    def _wanted(self) -> np.ndarray:
        """The answer that decides each row's term: the risk's own class, or else the truth."""
        if (label := label_of(self.risk)) is None:
            return self.sample.truth
        return np.full(len(self.y), self.sample.position(label))

    def _margins(self, risk: Risk, test: Test) -> np.ndarray:
        margins, wanted = np.full(len(self.y), np.nan), self._wanted[test.rows]
        if isinstance(risk, Tolerance):
            found = risk.atol + risk.rtol * np.abs(wanted) - np.abs(test.said - wanted)
        else:
            found = np.where(test.said == wanted, test.clarity, -test.clarity)
        margins[test.rows] = found
        return margins

    def _run(self, jobs: Sequence[tuple[int, np.ndarray]]) -> Iterator[Test | None]:
        order, classes = self.units.order, self.sample.classes
        wanted = None if classes is None else np.array(classes)[self._wanted]
        masks = ((number, held_out[self.units.of_rows[order]]) for number, held_out in jobs)
        data = _Data(self.X, self.y, self.ids, classes, wanted)
        for result in Parallel(self.n_jobs, return_as="generator")(
            delayed(_test)(self.candidates[number], data, order[~mask], order[mask])
            for number, mask in masks
        ):
            self.bar.update()
            if isinstance(result, Exception):
                self.errors.append(result)
            yield result if isinstance(result, Test) else None

    def _require(self, has_model: bool) -> None:
        if not has_model:
            self.errors[0].add_note("PACBayesCV has no model to keep, as each of its tries failed.")
            raise self.errors[0]


class _Data(NamedTuple):
    X: Any
    y: np.ndarray
    ids: np.ndarray | None
    classes: list[Any] | None
    wanted: np.ndarray | None


def _test(candidate: Any, data: _Data, train: np.ndarray, held_out: np.ndarray) -> Test | Exception:
    """Fit on the training rows alone, and predict the others."""
    X, y, ids, classes, wanted = data
    try:
        model = clone(candidate)
        subjects = {} if ids is None else _subjects_for(model, ids[train])
        model.fit(_on_their_own(take_rows(X, train)), y[train], **subjects)
        if not len(held_out):
            return Test(model, held_out, np.empty(0), np.empty(0))
        rows = take_rows(X, held_out)
        said = predicted(on_copy(model.predict, rows), Sample(y[held_out], classes)).predicted
        clarity = np.ones(len(said)) if wanted is None else _clarity(model, rows, wanted[held_out])
        return Test(model, held_out, said, clarity)
    except Exception as error:  # of any library
        return error


def _subjects_for(model: Any, ids: np.ndarray) -> dict[str, np.ndarray]:
    """Return the argument that tells our own estimator its subjects, lest it store their IDs."""
    if isinstance(model, BaseSearchCV):
        return _subjects_for(model.estimator, ids)
    if not isinstance(model, Pipeline):
        return {"subjects": ids} if isinstance(model, Certifiable) else {}
    name, last = model.steps[-1]
    prefix = "" if get_config()["enable_metadata_routing"] else f"{name}__"
    return {prefix + key: value for key, value in _subjects_for(last, ids).items()}


def _on_their_own(rows: Any) -> Any:
    """Drop what pandas keeps of the other rows: gaps in the index, and their categories."""
    if not is_from("pandas", rows, "DataFrame", "Series"):
        return rows
    rows = rows.reset_index(drop=True)
    for place, dtype in enumerate(rows.dtypes if rows.ndim == 2 else ()):
        # Only a user can have put categories in order, so those were known beforehand.
        if is_from("pandas", dtype, "CategoricalDtype") and not dtype.ordered:
            rows.isetitem(place, rows.iloc[:, place].cat.remove_unused_categories())
    return rows


def _clarity(model: Any, X: Any, wanted: np.ndarray) -> np.ndarray:
    """Return how far the wanted label's score is from the best of the others, if there are any."""
    names = [name for name in ("predict_proba", "decision_function") if hasattr(model, name)]
    scores = np.nan_to_num(getattr(model, names[0])(X)) if names else np.ones(len(wanted))
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    is_wanted = wanted[:, None] == np.asarray(getattr(model, "classes_", ()))
    if scores.shape != is_wanted.shape:
        return np.ones(len(wanted))
    own, rival = (np.where(side, scores, scores.min()).max(1) for side in (is_wanted, ~is_wanted))
    return np.abs(own - rival) + 1e-12
