"""Choose a model and certify it on the same rows, with no test set put aside."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_regressor
from sklearn.exceptions import FitFailedWarning
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import BaseCrossValidator, ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from ._certify.request import Request, joined
from ._certify.risk_names import check_two_classes
from ._certify.split_rows import KeptSplit, SplitRows
from ._certify.split_search import N_FOLDS, SplitSearch, Units, read_sample
from ._certify.workflow import certify, certify_training_rows
from ._certify.wrapped_model import Certifiable, NotTrainingSetError, WrappedModel, Wrapper
from ._checks import reuse
from ._checks.diagnostics import warn_of_identifiers
from ._data.alerts import warn
from ._data.containers import as_array, on_copy
from ._data.estimators import nesting
from ._data.fingerprints import digest
from ._data.labels import coarse_labels
from ._data.settings import draw_seed, record_settings, seed_in_place
from ._data.sklearn_private import HasMethods, Interval, count_rows
from ._data.table import Table
from ._proof.budget import check_delta
from ._proof.claims import targets_of
from ._proof.error_rates import Error
from ._proof.markov import draw_uniform, keyed_generator
from ._proof.record import check_format
from ._proof.risk import Risk
from ._proof.sample import Sample
from ._show.certificate import Certificate, JointCertificate
from .risks import F1, ClassError, ErrorQuantile, PredictionError, RiskLike, Tolerance

__all__ = ["NoSplit", "PACBayesCV", "bound_scorer"]

_FORMAT_VERSION = 4
_RISKS = (Error, ClassError, PredictionError, F1, Tolerance, ErrorQuantile)


def _delegated(name: str) -> Any:
    """Return a method that calls the kept model's, and exists only if that one does."""

    def method(self: PACBayesCV, X: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X)

    method.__name__, method.__doc__ = name, f"Call ``{name}`` of ``best_estimator_``."
    return available_if(lambda self: hasattr(self._delegate, name))(method)


class PACBayesCV(Certifiable, MetaEstimatorMixin, BaseEstimator):
    """Fit any estimator, and prove a bound on its risk that is usually tighter than a test set's.

    It cross-validates each candidate, draws splits that are likely to test well, and keeps the
    model of one. The bound pays for how much that split was favoured. Part of the gain is a random
    draw, so fix ``random_state`` beforehand: the best of several seeds is no bound.

    Parameters
    ----------
    estimator : classifier, regressor or Pipeline
        It is cloned and fitted on about 70% of the rows, so put all preprocessing inside it. Each
        ``random_state`` in it that is None is given the search's seed.
    param_grid : dict or list of dicts, optional
        The candidates, as in `sklearn.model_selection.GridSearchCV`. The bound pays for the choice.
    risk : str or risk object, optional
        The one risk to certify: "error", a `ClassError`, `PredictionError` or `F1` of one class
        ("recall", "precision" and "f1" for class 1), a `Tolerance` or an `ErrorQuantile`. The
        default is "error" for a classifier, and ``ErrorQuantile(0.9)`` for a regressor.
    n_draws : int, default=16
        The number of splits that are drawn. Each takes one fit, after five for each candidate.
    n_jobs : int, optional
        The number of fits that joblib runs at once. It changes no result.
    random_state : int or RandomState, optional
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    best_estimator_ : estimator
        The model that is certified. To fit it again, on all rows or any others, voids the bound.
    best_params_ : dict
        Its candidate, which is drawn, and so is not always the one of rank 1.
    best_index_ : int
        That candidate's position in ``cv_results_``.
    cv_results_ : dict
        Each candidate's "params", and its "mean_test_score" and "rank_test_score" in five folds.
        The score is one minus the risk, or minus an `ErrorQuantile`, and NaN if all folds failed.
    classes_, n_features_in_, feature_names_in_
        Those of ``best_estimator_``, which may never have met a very rare class.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = make_pipeline(StandardScaler(), LogisticRegression())
    >>> search = PACBayesCV(model, random_state=0).fit(X, y)
    >>> search.certify(X, y).bound < 0.07
    True
    """

    _parameter_constraints: ClassVar = {
        "estimator": [HasMethods(["fit"])],
        "param_grid": [dict, list, None],
        "risk": [str, Risk, None],
        "n_draws": [Interval(Integral, 1, None, closed="left")],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    # Losing the subjects on the way through a Pipeline or a search would void the bound.
    __metadata_request__fit: ClassVar = {"subjects": True}

    def __init__(
        self,
        estimator: Any,
        param_grid: dict[str, Any] | list[dict[str, Any]] | None = None,
        *,
        risk: str | Risk | None = None,
        n_draws: int = 16,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.risk = risk
        self.n_draws = n_draws
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: ArrayLike, *, subjects: ArrayLike | None = None) -> Self:
        """Draw the splits, and keep one's model. A fit that fails leaves the search unfitted.

        Parameters
        ----------
        X : whatever the estimator takes, with n_samples rows
        y : array-like of shape (n_samples,)
        subjects : array-like of shape (n_samples,), optional
            Who each row belongs to, if a person or device has several. Each split keeps a subject
            whole, and the certificate is about a random row of a new subject.

        Returns
        -------
        self
        """
        for name in [name for name in vars(self) if name.endswith("_") or name == "_kept"]:
            delattr(self, name)
        self._validate_params()
        tags = get_tags(self.estimator)
        if tags.estimator_type not in ("classifier", "regressor") or tags.input_tags.pairwise:
            raise TypeError(
                "PACBayesCV takes a scikit-learn classifier or regressor, or a Pipeline that ends "
                f"in one, and no precomputed kernel or distances; got {self.estimator!r}."
            )
        seed, grid = draw_seed(self.random_state), list(ParameterGrid(self.param_grid or {}))
        candidates = [_candidate(self.estimator, params, seed) for params in grid]
        (X,) = indexable(X)
        if (n_rows := count_rows(X)) < 2:
            raise ValueError(f"PACBayesCV cannot split {n_rows} sample(s).")
        values, sample = read_sample(y, n_rows, tags.estimator_type == "classifier")
        sample = joined(sample, Request(subjects=subjects), X, {"y": y})
        risk, units = self._checked_risk(sample), Units.of(X, values, sample.subjects)
        ids = None if subjects is None else as_array(subjects)
        rng = keyed_generator(seed, units.digest, "splits")
        n_fits = min(N_FOLDS, sample.n) * len(grid) + self.n_draws
        with tqdm(total=n_fits, desc="PACBayesCV", unit="fit", disable=not self.verbose) as bar:
            search = SplitSearch(
                candidates, X, values, ids, sample, units, risk, rng, self.n_jobs, bar
            )
            pilots = search.cross_validate()
            draw, model = search.draw(pilots, self.n_draws)
        if search.errors:
            failed = f"{len(search.errors)} of {n_fits} fits failed, which loosens the bound."
            warn(f"{failed} The first raised {search.errors[0]!r}", FitFailedWarning)
        measured = {number: search.measurement(test) for number, test in pilots.items()}
        losses = np.full(len(grid), np.nan)
        losses[list(measured)] = [one.of(risk) for one in measured.values()]
        fingerprints = units.fingerprints(values, on_copy(model.predict, X))
        self._remember(model, X, sample)
        kept = KeptSplit(
            risk=risk,
            fingerprints=fingerprints,
            model=digest(model),
            held_out=draw.held_out,
            held_out_rows=draw.held_out[units.of_rows],
            owners=None if subjects is None else units.first_rows,
            log_ratio=draw.log_ratio,
            uniform=draw_uniform(seed, units.digest),
            cross_validated=float(losses[draw.candidate]),
            observed=risk.observed(measured[draw.candidate]),
        )
        self._settings = record_settings(self, seed)
        self.cv_results_ = {
            "params": grid,
            "mean_test_score": 1 - losses if risk.is_share else -losses,
            "rank_test_score": stats.rankdata(np.nan_to_num(losses, nan=np.inf), "min"),
        }
        self.best_index_, self.best_params_ = draw.candidate, grid[draw.candidate]
        self.best_estimator_, self._kept = model, kept
        return self

    def _checked_risk(self, sample: Sample) -> Risk:
        if sample.n < 2:
            raise ValueError("PACBayesCV cannot split the rows of a single subject.")
        check_two_classes(self.risk or "", sample)
        (risk,) = Request(risk=self.risk).risks_or_default(sample.classes is not None)
        if type(risk) not in _RISKS or [one.risk for one in targets_of([risk], sample)] != [risk]:
            raise ValueError(
                "PACBayesCV certifies one risk: the error, ClassError(label), "
                f"PredictionError(label), F1, Tolerance or ErrorQuantile; got {self.risk!r}. For "
                "others, call skpacbayes.certify on a fresh sample, with holdout=True."
            )
        return risk

    def _remember(self, model: Any, X: Any, sample: Sample) -> None:
        """Note what later certificates must know: that no row is fresh, and any row numbers."""
        faults: list[str] = []
        with suppress(TypeError, ValueError):  # if X is no table
            labels = coarse_labels(sample.truth)
            faults = warn_of_identifiers(Table(X), labels, sample.subjects is not None)
        memory = reuse.memory_of(reuse.cell_hashes(X), sample.truth, sample.subjects, X)
        if (rows := reuse.last_input(model, X)) is not X:  # the steps may ignore a column
            memory += reuse.whole_set_marks(rows)
        reuse.remember(model, memory)
        *_, inner = nesting(model)
        if faults:
            setattr(inner, reuse.FAULTS, faults)
        if isinstance(inner, Certifiable):  # its training rows were picked, so they certify nothing
            inner._callers += (tuple(Wrapper("PACBayesCV", 1, "was chosen by a PACBayesCV")),)
        self._record_callers()
        setattr(self, reuse.MEMORY, memory)
        setattr(self, reuse.FAULTS, faults)

    def certify(
        self,
        X: Any,
        y: ArrayLike,
        delta: float = 0.05,
        *,
        subjects: ArrayLike | None = None,
        n_candidates: int = 1,
    ) -> Certificate:
        """Bound the risk of ``best_estimator_`` on new data.

        For a Pipeline or a search around this one, or for a fresh sample, call the function
        `skpacbayes.certify`, which also describes the parameters.

        Parameters
        ----------
        X, y : the rows that were passed to `fit`, in any order
            Rounded rows must keep their order, and are refused if y is sorted or nearly constant.
        delta : float, default=0.05
        subjects : array-like of shape (n_samples,), optional
            Those that were passed to `fit`. They are needed only if the rows' order has changed.
        n_candidates : int, default=1

        Returns
        -------
        Certificate
        """
        return certify(self, X, y, delta, subjects=subjects, n_candidates=n_candidates)

    def _bound_rows(self, wrapped: WrappedModel, X: Any, y: Any, request: Request) -> SplitRows:
        return SplitRows.find(wrapped, X, y, request)

    def _derandomize(self, *_: Any) -> NoReturn:
        raise TypeError("A PACBayesCV's best_estimator_ is a fixed model already: call certify.")

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Call ``score`` of ``best_estimator_``."""
        check_is_fitted(self)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.best_estimator_.score(X, y, **weights)

    @property
    def _delegate(self) -> Any:
        return vars(self).get("best_estimator_", self.estimator)

    classes_ = property(lambda self: self.best_estimator_.classes_)
    n_features_in_ = property(lambda self: self.best_estimator_.n_features_in_)
    feature_names_in_ = property(lambda self: self.best_estimator_.feature_names_in_)

    def __sklearn_tags__(self) -> Any:
        tags, own = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        tags.estimator_type, tags.input_tags = own.estimator_type, own.input_tags
        tags.classifier_tags, tags.regressor_tags = own.classifier_tags, own.regressor_tags
        tags.target_tags.required = True
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_kept" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        state = {**super().__getstate__(), "_format_version": _FORMAT_VERSION}
        return state | ({"_kept": state["_kept"]._asdict()} if "_kept" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_format(state.pop("_format_version", None), _FORMAT_VERSION, "search")
        if "_kept" in state:
            state["_kept"] = KeptSplit(**state["_kept"])
        super().__setstate__(state)


def _candidate(estimator: Any, params: dict[str, Any], seed: int) -> Any:
    """Seed every step, as a learner whose answers swing from split to split gains the least."""
    last = model = clone(estimator)
    model.set_params(**clone(params, safe=False))
    while isinstance(last, Pipeline):
        last = last[-1]
    if isinstance(last, FrozenEstimator):
        raise TypeError(
            "A frozen model cannot be fitted on each split. Certify it on rows that it never saw, "
            "with skpacbayes.certify(model, X, y, holdout=True)."
        )
    seed_in_place(model, seed)
    return model


class NoSplit(BaseCrossValidator):
    """One "fold" that trains on all rows and scores on the same rows, for `bound_scorer`.

    With any other scorer it would reward overfitting.
    """

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of all rows, twice."""
        rows = np.arange(count_rows(X))
        yield rows, rows

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return 1."""
        return 1


def bound_scorer(
    estimator: Any = None,
    X: Any = None,
    y: Any = None,
    *,
    delta: float = 0.05,
    risk: RiskLike = None,
    subjects: ArrayLike | None = None,
    baseline: Any = None,
    sample_weight: ArrayLike | None = None,
    max_weight: float | None = None,
) -> Any:
    """Score a model by minus its certified bound. Use it with ``cv=NoSplit()``.

    Pass ``scoring=bound_scorer``, or ``scoring=bound_scorer(delta=..., risk=...)``. The scores do
    not pay for the search, so ``best_score_`` is no certificate: call `skpacbayes.certify` on the
    fitted search. Fix the classifier's ``random_state``, so that the refit is the model that won.

    Parameters
    ----------
    estimator, X, y : optional
        A fitted model and its training set. Without them, a configured scorer is returned.
    delta : float, default=0.05
    risk : str, risk object or list, optional
        With several risks, the worst bound counts.
    subjects : array-like of shape (n_samples,), optional
        As in `skpacbayes.certify`. It is not needed if the search passes them to ``fit``.
    baseline, sample_weight, max_weight : optional
        As in `skpacbayes.certify`.

    Returns
    -------
    float or callable
        A model whose certificate is not rigorous scores below any that is: -1e9 for a classifier,
        and minus infinity for a regressor, whose bounds have no ceiling.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skpacbayes import PACBayesMLPClassifier
    >>> search = GridSearchCV(
    ...     PACBayesMLPClassifier(random_state=0),
    ...     {"batch_size": [64, 256]},
    ...     scoring=bound_scorer,
    ...     cv=NoSplit(),
    ... )
    """
    check_delta(delta)
    options: dict[str, Any] = {"risk": risk, "subjects": subjects, "baseline": baseline}
    options |= {"sample_weight": sample_weight, "max_weight": max_weight}
    if estimator is None:
        return partial(bound_scorer, delta=delta, **options)
    if X is None or y is None:
        raise TypeError("Configure bound_scorer by keyword, as in bound_scorer(delta=0.01).")
    try:
        # A refitted winner must score as it did in its search.
        wrapped = WrappedModel.of(estimator, ignore_callers=True)
        result = certify_training_rows(wrapped, X, y, Request(delta, **options))
    except NotTrainingSetError as error:
        raise ValueError(
            "bound_scorer scores the training set itself: use cv=NoSplit()."
        ) from error
    members = result.values() if isinstance(result, JointCertificate) else [result]
    if not result.rigorous:
        return -np.inf if is_regressor(estimator) else -1e9
    return -max(member.bound for member in members)
