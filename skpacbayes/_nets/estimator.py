"""What the package's estimators have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from .._certify import workflow
from .._certify.request import Request
from .._certify.wrapped_model import Certifiable, WrappedModel
from .._checks.diagnostics import warn_of_identifiers
from .._checks.reuse import FAULTS, MEMORY, reused_share
from .._data.containers import check_indexes
from .._data.labels import coarse_labels, read_labels, read_numbers
from .._data.settings import draw_seed, record_settings
from .._data.subjects import read_subjects
from .._data.table import Table
from .._proof.record import check_format
from ..risks import RiskLike
from . import storage
from .export import derandomizing
from .fitted.bound_rows import NetworkRows
from .fitted.identity import RowPrints
from .fitted.model import FittedModel, Runtime
from .fitted.reading import read_table, warn_of_columns
from .fitting import Labelled, Learner, fit_model


class CertifiedEstimator(Certifiable, BaseEstimator):
    _model: FittedModel
    takes_shaped_rows = False  # such as images, which are flattened on the way in
    # Losing the subjects on the way through a Pipeline or a search would void the bound.
    __metadata_request__fit: ClassVar = {"subjects": True}

    @abstractmethod
    def _learner(self, table: Table, y: np.ndarray) -> Learner:
        """Return what trains this kind of network."""

    @abstractmethod
    def _derandomize(
        self, wrapped: WrappedModel, X: Any, y: Any, request: Request
    ) -> tuple[Any, Any]:
        """Return one fixed network, and its certificate."""

    def _bound_rows(self, wrapped: WrappedModel, X: Any, y: Any, request: Request) -> NetworkRows:
        if not self._model.has_bound_rows:
            raise ValueError(
                "With prior_fraction=1.0 the model trained on all of its rows, so none is left to "
                "certify it. Pass a fresh sample with holdout=True, or make it the estimator of "
                "skpacbayes.model_selection.PACBayesCV."
            )
        return NetworkRows.find(wrapped, X, y, request)

    def _reused_share(self, X: Any, truth: np.ndarray) -> float:
        table, memory = read_table(self, X), vars(self)[MEMORY]
        prints = RowPrints.of(self._model.predictor.encoder.transform(table), truth)
        if self._model.training_set.is_in_order(prints):
            return 1.0
        if len(self._model.training_set.splits) == 1:  # format 1 knew its rows only as encoded
            return reused_share(memory, prints.hashes, truth)
        return super()._reused_share(table.data, truth)

    def fit(self, X: Any, y: ArrayLike, *, subjects: ArrayLike | None = None) -> Self:
        """Build the prior, then optimise the posterior against the bound.

        A fit that fails or is interrupted leaves the estimator unfitted.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        subjects : array-like of shape (n_samples,), optional
            Who each row belongs to, if a person or device has several. The split keeps a subject
            whole, and every certificate is about a random row of a new subject.

        Returns
        -------
        self
        """
        self._forget()
        given = {"X": X, "y": y}
        try:
            self._validate_params()
            self._record_callers()
            self._seed = draw_seed(self.random_state)
            self._settings = record_settings(self, self._seed)
            table = read_table(self, X, reset=True)
            y = (read_labels if is_classifier(self) else read_numbers)(y, table.n_rows)
            if subjects is not None:
                check_indexes({**given, "subjects": subjects})
            ids = read_subjects(subjects, X, len(y))
            warn_of_columns(table, ids, self.preprocessor)
            learner = self._learner(table, y)
            models, scored, attributes = fit_model(learner, table, y, ids)
            model = self._best(models, scored).calibrated(scored.rows, scored.labels)
            model = model if ids is None else model.checked_against(self, ids)
            faults = warn_of_identifiers(table, coarse_labels(learner.labels), ids is not None)
            # No rows can certify a model that reads its answer from these, not even fresh ones.
            setattr(self, FAULTS, faults)
            for name, value in attributes.items():
                setattr(self, name, value)
            if is_classifier(self):
                self.classes_ = model.predictor.classes.copy()
            self.prior_indices_ = model.prior_indices.copy()
            self._model = model
        except BaseException:
            self._forget()
            raise
        return self

    def _best(self, models: Iterable[FittedModel], scored: Labelled) -> FittedModel:
        """Return the only model, or else the one with the lowest default bound."""
        rest = iter(models)
        first, second = next(rest), next(rest, None)
        if second is None:
            return first
        sample = first.sample(scored.labels, scored.subjects)
        quiet = Runtime.of(self)._replace(verbose=False)
        return first.best_of(chain([second], rest), scored.rows, sample, quiet)

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row with a network drawn from the distribution that `fit` kept.

        The draw depends on the row and the fitted seed only: not on order, batch or earlier calls.
        A torch classifier kept one fixed network, and draws nothing here.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        return self._model.predictor.predict(read_table(self, X))

    def certify(
        self,
        X: Any,
        y: ArrayLike,
        delta: float = 0.05,
        *,
        risk: RiskLike = None,
        holdout: bool = False,
        n_candidates: int = 1,
        subjects: ArrayLike | None = None,
        baseline: Any = None,
        sample_weight: ArrayLike | None = None,
        max_weight: float | None = None,
        two_sided: bool = False,
    ) -> Any:
        """Bound the error of `predict` on new data.

        It pays for a search that refitted this estimator. Behind a Pipeline's step that it
        cannot check it refuses: call the function `skpacbayes.certify` on the whole Pipeline.
        That function also describes the parameters.

        Parameters
        ----------
        X, y : the rows that were passed to `fit`, or with ``holdout=True`` a fresh sample
        delta : float, default=0.05
        risk : str, risk object or list, optional
        holdout : bool, default=False
        n_candidates : int, default=1
        subjects : array-like of shape (n_samples,), optional
        baseline : fitted estimator, optional
        sample_weight : array-like of shape (n_samples,), optional
        max_weight : float, optional
        two_sided : bool, default=False

        Returns
        -------
        Certificate or JointCertificate
        """
        return workflow.certify(
            self,
            X,
            y,
            delta,
            risk=risk,
            holdout=holdout,
            n_candidates=n_candidates,
            subjects=subjects,
            baseline=baseline,
            sample_weight=sample_weight,
            max_weight=max_weight,
            two_sided=two_sided,
        )

    def derandomize(
        self,
        X: Any,
        y: ArrayLike,
        delta: float = 0.05,
        *,
        risk: RiskLike = None,
        holdout: bool = False,
        n_candidates: int = 1,
        subjects: ArrayLike | None = None,
        baseline: Any = None,
        sample_weight: ArrayLike | None = None,
        max_weight: float | None = None,
        two_sided: bool = False,
    ) -> tuple[Any, Any]:
        """Return one fixed network, as a plain model, and a certificate for it.

        The parameters are those of `certify`. For a Pipeline, call the function
        `skpacbayes.derandomize`.

        Returns
        -------
        model : MLPClassifier, MLPRegressor, torch.nn.Module or Pipeline
        certificate : Certificate or JointCertificate
        """
        return derandomizing.derandomize(
            self,
            X,
            y,
            delta,
            risk=risk,
            holdout=holdout,
            n_candidates=n_candidates,
            subjects=subjects,
            baseline=baseline,
            sample_weight=sample_weight,
            max_weight=max_weight,
            two_sided=two_sided,
        )

    def _forget(self) -> None:
        for name in list(vars(self)):
            if name.endswith("_") or name in ("_callers", "_model", "_seed", "_settings", FAULTS):
                delattr(self, name)

    def _fingerprinted(self) -> Any:
        """Return what decides a prediction. Parameters that were set after `fit` do not."""
        predictor = self._model.predictor if "_model" in vars(self) else None
        return storage.pack(predictor, for_fingerprint=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        own, step = tags.input_tags, self.preprocessor
        own.sparse = True
        own.allow_nan = own.string = self._encodes_any_table()
        if isinstance(step, BaseEstimator):
            own.sparse = get_tags(step).input_tags.sparse
            # A scaler's tag allows NaN too, but it hands them on. Only an imputer fills them.
            own.allow_nan = any(name.endswith("missing_values") for name in step.get_params())
        return tags

    def _encodes_any_table(self) -> bool:
        """Say whether the library's own encoder takes the strings and missing values in X."""
        is_own_prior = isinstance(self.prior, str)
        return self.preprocessor == "learned" or (self.preprocessor == "auto" and is_own_prior)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        state = {**super().__getstate__(), "_format_version": storage.FORMAT_VERSION}
        if "_model" in state:
            state["_model"] = storage.pack(state["_model"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_format(state.pop("_format_version", None), storage.FORMAT_VERSION, "model")
        if "_model" in state:
            state |= storage.without_rows(state["_model"])
            state["_model"] = storage.unpack(state["_model"])
        super().__setstate__(state)


class CertifiedClassifier(ClassifierMixin, CertifiedEstimator):
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return class probabilities from the networks that `predict` draws.

        They are tempered to fit the bound rows, which changes no label. The certificate covers
        the labels, not these values.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        check_is_fitted(self)
        table = read_table(self, X)
        return self._model.predictor.predict_proba(table, self._model.temperature)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))
