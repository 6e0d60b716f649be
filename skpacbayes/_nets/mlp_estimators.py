"""The MLP classifier and the MLP regressor."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.neural_network import MLPClassifier
from sklearn.utils import Bunch, check_scalar
from sklearn.utils.validation import check_is_fitted

from .._certify.evidence import Evidence
from .._certify.request import Request
from .._certify.wrapped_model import ScoringModel, WrappedModel
from .._data.settings import draw_seed
from .._data.sklearn_private import HasMethods, Interval, StrOptions
from .._data.table import Table
from .estimator import CertifiedClassifier, CertifiedEstimator
from .export.derandomizing import fix_mlp
from .export.drawing import draw_models
from .fitted.bound_rows import table_of
from .mlp.fitting import MLPLearner
from .mlp.model import FittedMLP
from .mlp.summary import summarise
from .mlp.supplied_priors import read_classes
from .mlp.tasks import Classification, Regression
from .parameters import GaussianPrior, GeometricGrid, Recipe
from .settings import MLPSettings
from .tensors import ACTIVATIONS

_AUTO = StrOptions({"auto"})
_POSITIVE = Interval(Real, 0, None, closed="neither")

MLP_CONSTRAINTS: dict[str, list[Any]] = {
    "hidden_layer_sizes": [_AUTO, "array-like", Interval(Integral, 1, None, closed="left")],
    "activation": [StrOptions(set(ACTIVATIONS))],
    "prior_fraction": [_AUTO, Interval(Real, 0, 1, closed="right")],
    "preprocessor": [StrOptions({"auto", "learned"}), HasMethods(["fit", "transform"]), None],
    "keep": [StrOptions({"auto", "best", "posterior", "prior"})],
    "lambda_grid": [_AUTO, _POSITIVE, "array-like", GeometricGrid],
    "covariance": [StrOptions({"auto", "diagonal", "subspace"})],
    "batch_size": [_AUTO, Interval(Integral, 1, None, closed="left")],
    "learning_rate": [_AUTO, _POSITIVE],
    "max_epochs": [_AUTO, Interval(Integral, 1, None, closed="left")],
    "pretrain_epochs": [_AUTO, Interval(Integral, 0, None, closed="left")],
    "recipe": [Recipe, None],
    "n_votes": [Interval(Integral, 1, None, closed="left")],
    "random_state": ["random_state"],
    "device": [str, torch.device, None],
    "n_jobs": [
        Interval(Integral, None, -1, closed="right"),
        Interval(Integral, 1, None, closed="left"),
        None,
    ],
    "verbose": ["verbose"],
}
# Differences and multiples of the targets must stay finite.
_LARGEST_TARGET = 1e300


class MLPEstimator(CertifiedEstimator):
    """What the MLP classifier and the MLP regressor have in common."""

    _model: FittedMLP
    keep = "best"  # as in the pickles that were stored before there was a choice

    @property
    def posterior_(self) -> Bunch:
        """The trained posterior and its prior, as NumPy arrays."""
        check_is_fitted(self)
        if (posterior := self._model.trained_posterior) is None:
            raise AttributeError(
                "This model is from an earlier release, which did not store the posterior if it "
                "kept the prior. Fit it again."
            )
        return summarise(posterior, self._model.predictor, is_kept=self._model.uses_posterior)

    def sample_models(
        self, n_models: int = 1, random_state: int | np.random.RandomState | None = None
    ) -> list[Any]:
        """Draw whole networks from the distribution that `predict` draws from.

        No certificate covers any one of them. For a fixed network with a bound, use `derandomize`.

        Parameters
        ----------
        n_models : int, default=1
        random_state : int, RandomState or None, default=None
            None gives new draws in each call.

        Returns
        -------
        list of MLPClassifier, MLPRegressor or Pipeline
            Each takes the same X as this estimator, and needs neither torch nor this package.
        """
        check_is_fitted(self)
        check_scalar(n_models, "n_models", Integral, min_val=1)
        return draw_models(self, n_models, draw_seed(random_state))

    def _derandomize(
        self, wrapped: WrappedModel, X: Any, y: Any, request: Request
    ) -> tuple[Any, Any]:
        return fix_mlp(wrapped, X, y, request)

    def _scoring_model(self, wrapped: WrappedModel, X: Any) -> ScoringModel:
        model, means = self._model, self._model.predictor.posterior.means
        fixed = model.export(wrapped, means, model.temperature, table_of(wrapped, X))
        return ScoringModel(fixed, "the network at the posterior's mean")


class PACBayesMLPClassifier(CertifiedClassifier, MLPEstimator):
    """A stochastic neural network that can prove a bound on its error on unseen data.

    `fit` trains an ordinary MLP, then a Gaussian distribution over its weights that minimises a
    PAC-Bayes bound. It keeps that posterior or, if that certifies lower, a trained prior. `predict`
    draws weights from the one that was kept, and `certify` gives the bound.

    Parameters
    ----------
    hidden_layer_sizes : "auto" or array-like of int, default="auto"
        The width of each hidden layer. "auto" chooses the network: on the prior rows if the prior
        is learned, and among a few shapes, which δ pays for, if it is random. Of a network chosen
        on the prior rows, only the last layer is drawn. A supplied prior brings its own.
    activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
        The hidden layers' activation. A frozen prior brings its own.
    prior : {"learned", "random"}, FrozenEstimator or GaussianPrior, default="learned"
        "learned" centres the prior on a network trained on some of the rows, the *prior rows*; the
        rest, the *bound rows*, give the certificate. "random" centres it on the initial weights,
        and needs no prior rows but those of the preprocessor. A frozen ``MLPClassifier`` or a
        `GaussianPrior` must have been built without the rows that are passed to `fit`.
    prior_fraction : float or "auto", default="auto"
        The share of prior rows. "auto" grows with the number of rows, from 0.5 to 0.75. A
        frozen network has none, unless a number is given: it is then fine-tuned on those rows.
        1.0 trains on all rows, which leaves a fresh sample or `PACBayesCV` to certify it.
    preprocessor : {"auto", "learned"}, transformer or None, default="auto"
        "learned" scales numbers, encodes strings and categories, and handles missing values. None
        passes finite numbers through. "auto" is "learned", but None for a supplied prior, and for a
        random prior on more than 128 columns that are all numeric, such as pixels. Whatever learns
        is fitted on the prior rows; if there are none, a few rows are set aside for it. A
        vectoriser may be given a list of documents as X.
    keep : {"auto", "best", "posterior", "prior"}, default="auto"
        What `predict` draws from. "best" weighs the posterior against a trained prior, and δ pays
        for that; the other two have all of δ. "auto" is "posterior" if `lambda_grid`, `covariance`,
        `batch_size` or `learning_rate` is given, and otherwise "best". If too few rows are
        distinct for a bound on the average over draws, a learned prior is kept in any case.
    lambda_grid : "auto", float, list of float or GeometricGrid, default="auto"
        The prior variances that each layer may choose from. A `GaussianPrior` brings its own.
    covariance : {"auto", "diagonal", "subspace"}, default="auto"
        The axes of the posterior's covariance: the weights, or the principal directions of each
        layer's input. "auto" is "subspace" wherever the prior and the recipe allow it.
    batch_size : int or "auto", default="auto"
        Rows in each step of the posterior's training.
    learning_rate : float or "auto", default="auto"
        The posterior's peak learning rate, in units of the prior's standard deviation.
    max_epochs : int or "auto", default="auto"
        Epochs of the posterior's training.
    pretrain_epochs : int or "auto", default="auto"
        Epochs of the deterministic network's training.
    recipe : Recipe, optional
        Expert settings; see `skpacbayes.recipes.Recipe`.
    n_votes : int, default=1
        Networks drawn for each row. 1 is the papers' Gibbs classifier; more take a plurality vote.
    class_weight : dict or "balanced", optional
        Moves the decision towards the weighted classes. The certified error is always unweighted.
    random_state : int, RandomState or None, default=None
        Seeds the split, the training and the draws. Keeping the best of several seeds is a search:
        declare it with ``n_candidates``. None does not use NumPy's global generator.
    device : str or torch.device, default="cpu"
        Where `fit` and `certify` compute: "cpu", "cuda", "cuda:N" or "auto". `predict` uses the
        CPU, and so does `certify` on a machine without that device.
    n_jobs : int, optional
        Threads that share `certify`'s random draws. The result does not depend on it.
    verbose : bool or int, default=False
        Show progress bars in `fit` and `certify`, with a running estimate of the bound.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of `predict_proba`'s columns.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.
    prior_indices_ : ndarray
        The positions in X of the rows that the prior or the preprocessor learned from.
    pretrained_weights_ : list of ndarray
        The deterministic network that the posterior started from: a (fan_in + 1, fan_out) matrix
        for each layer, biases last, on the preprocessed rows. No certificate covers it.
    posterior_ : Bunch
        The trained posterior, also if the prior was kept. ``kl`` is its divergence from the prior,
        and ``is_kept`` says whether `predict` draws from it. The rest are lists that line up with
        ``pretrained_weights_``: ``means``, marginal ``variances``, ``prior_means``,
        ``prior_variances``, ``lambdas`` and ``kls``. A layer that is not drawn has variance 0. With
        a rotated covariance, each unit's weights have ``basis_variances`` along the columns of
        ``bases``, and the prior's variance elsewhere; otherwise both are None.
    pretrained_p_value_ : float
        The chance that a draw from the posterior lies nearer its mean than that network does
        (Dziugaite & Roy's Eq. 21). Near 0, the posterior's bulk holds the network.
    history_ : dict of str to list of float
        For each epoch of the posterior's training: the stochastic "error", the "kl", a "bound"
        estimate (not a certificate) and the mean "posterior_sd". That mean is over the trained
        weights, so it leaves out the units that a wide random prior keeps quiet.

    See Also
    --------
    certify : Certify a Pipeline or a search that holds this classifier.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> clf = PACBayesMLPClassifier(random_state=0).fit(X, y)
    >>> clf.certify(X, y, delta=0.05).bound < 0.06
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **MLP_CONSTRAINTS,
        "prior": [StrOptions({"learned", "random"}), FrozenEstimator, GaussianPrior],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        hidden_layer_sizes: ArrayLike | str = "auto",
        activation: str = "relu",
        *,
        prior: str | FrozenEstimator | GaussianPrior = "learned",
        prior_fraction: float | str = "auto",
        preprocessor: Any = "auto",
        keep: str = "auto",
        lambda_grid: str | ArrayLike | GeometricGrid = "auto",
        covariance: str = "auto",
        batch_size: int | str = "auto",
        learning_rate: float | str = "auto",
        max_epochs: int | str = "auto",
        pretrain_epochs: int | str = "auto",
        recipe: Recipe | None = None,
        n_votes: int = 1,
        class_weight: dict[Any, float] | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        device: str | torch.device | None = "cpu",
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.prior = prior
        self.prior_fraction = prior_fraction
        self.preprocessor = preprocessor
        self.keep = keep
        self.lambda_grid = lambda_grid
        self.covariance = covariance
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.max_epochs = max_epochs
        self.pretrain_epochs = pretrain_epochs
        self.recipe = recipe
        self.n_votes = n_votes
        self.class_weight = class_weight
        self.random_state = random_state
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learner(self, table: Table, y: np.ndarray) -> MLPLearner:
        settings = MLPSettings.of(self)
        classes, labels = read_classes(settings, table, y)
        return MLPLearner(settings, Classification(settings, classes), table, labels)

    def _validate_params(self) -> None:
        if isinstance(self.prior, MLPClassifier):
            raise TypeError(
                "Pass the network as prior=FrozenEstimator(network), from sklearn.frozen. That "
                "declares it trained on other rows, and keeps it fitted when cloned."
            )
        super()._validate_params()

    def evidence(self, X: Any, y: ArrayLike, *, subjects: ArrayLike | None = None) -> Evidence:
        """Measure what a PAC-Bayes inequality needs, so that you can apply one of your choice.

        It describes the distribution that `fit` kept, by PAC-Bayes alone and with all of δ. This,
        `certify` and `derandomize` are separate claims: the best of several is a search.

        Parameters
        ----------
        X, y : the rows that were passed to `fit`
        subjects : array-like of shape (n_samples,), optional

        Returns
        -------
        Evidence
        """
        scored = WrappedModel.of(self).bound_rows(X, y, Request(subjects=subjects))
        return self._model.evidence(scored)


class PACBayesMLPRegressor(RegressorMixin, MLPEstimator):
    """A stochastic neural network that can prove how near its predictions are on unseen data.

    `fit` trains an ordinary MLP, then a Gaussian distribution over its weights that minimises a
    PAC-Bayes bound. It keeps that posterior or, if that certifies lower, a trained prior. `predict`
    draws weights from the one that was kept. By default, `certify` gives a distance in y's units
    within which 90% of new predictions lie.

    Parameters
    ----------
    hidden_layer_sizes : "auto" or array-like of int, default="auto"
        The width of each hidden layer. "auto" chooses the network: on the prior rows if the prior
        is learned, and among a few shapes, which δ pays for, if it is random. Of a network chosen
        on the prior rows, only the last layer is drawn.
    activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
        The hidden layers' activation.
    prior : {"learned", "random"}, default="learned"
        "learned" centres the prior on a network trained on some of the rows, the *prior rows*; the
        rest, the *bound rows*, give the certificate. "random" centres it on the initial weights,
        and sets only a few rows aside, from which it learns the centre and the scale of y.
    prior_fraction : float or "auto", default="auto"
        The share of prior rows. "auto" grows with the number of rows, from 0.5 to 0.85.
        1.0 trains on all rows, which leaves a fresh sample or `PACBayesCV` to certify it.
    preprocessor : {"auto", "learned"}, transformer or None, default="auto"
        "learned" scales numbers, encodes strings and categories, and handles missing values. None
        passes finite numbers through. "auto" is "learned", but None for a random prior on more than
        128 columns that are all numeric. Whatever learns is fitted on the prior rows.
    keep : {"auto", "best", "posterior", "prior"}, default="auto"
        What `predict` draws from. "best" weighs the posterior against a trained prior, and δ pays
        for that; the other two have all of δ. "auto" is "posterior" if `lambda_grid`, `covariance`,
        `batch_size` or `learning_rate` is given, and otherwise "best". If too few rows are
        distinct for a bound on the average over draws, a learned prior is kept in any case.
    lambda_grid : "auto", float, list of float or GeometricGrid, default="auto"
        The prior variances that each layer may choose from, for a network that predicts y after it
        has been centred and scaled.
    covariance : {"auto", "diagonal", "subspace"}, default="auto"
        The axes of the posterior's covariance: the weights, or the principal directions of each
        layer's input. "auto" is "subspace" wherever the recipe allows it.
    batch_size : int or "auto", default="auto"
        Rows in each step of the posterior's training.
    learning_rate : float or "auto", default="auto"
        The posterior's peak learning rate, in units of the prior's standard deviation.
    max_epochs : int or "auto", default="auto"
        Epochs of the posterior's training.
    pretrain_epochs : int or "auto", default="auto"
        Epochs of the deterministic network's training.
    recipe : Recipe, optional
        Expert settings; see `skpacbayes.recipes.Recipe`.
    n_votes : int, default=1
        Networks drawn for each row, whose outputs are averaged.
    random_state : int, RandomState or None, default=None
        Seeds the split, the training and the draws. Keeping the best of several seeds is a search:
        declare it with ``n_candidates``. None does not use NumPy's global generator.
    device : str or torch.device, default="cpu"
        Where `fit` and `certify` compute: "cpu", "cuda", "cuda:N" or "auto". `predict` uses the
        CPU, and so does `certify` on a machine without that device.
    n_jobs : int, optional
        Threads that share `certify`'s random draws. The result does not depend on it.
    verbose : bool or int, default=False
        Show progress bars in `fit` and `certify`.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.
    prior_indices_ : ndarray
        The positions in X of the rows that the prior, the preprocessor or y's scale came from.
    pretrained_weights_ : list of ndarray
        The deterministic network that the posterior started from: a (fan_in + 1, fan_out) matrix
        for each layer, biases last, from the preprocessed rows to y. No certificate covers it.
    posterior_ : Bunch
        The trained posterior, also if the prior was kept. ``kl`` is its divergence from the prior,
        and ``is_kept`` says whether `predict` draws from it. The rest are lists that line up with
        ``pretrained_weights_``: ``means``, marginal ``variances``, ``prior_means``,
        ``prior_variances``, ``lambdas`` and ``kls``. A layer that is not drawn has variance 0. With
        a rotated covariance, each unit's weights have ``basis_variances`` along the columns of
        ``bases``, and the prior's variance elsewhere; otherwise both are None.
    pretrained_p_value_ : float
        The chance that a draw from the posterior lies nearer its mean than that network does.
    history_ : dict of str to list of float
        For each epoch of the posterior's training: the "distance" that it aimed at, in y's units;
        the share of rows beyond that, as "error"; a "bound" estimate for that share (not a
        certificate); the "kl"; and the mean "posterior_sd". That mean is over the trained
        weights, so it leaves out the units that a wide random prior keeps quiet.

    See Also
    --------
    certify : Certify a Pipeline or a search that holds this regressor.
    prediction_interval : Certified limits whose width varies from row to row.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **MLP_CONSTRAINTS,
        "prior": [StrOptions({"learned", "random"})],
    }

    def __init__(
        self,
        hidden_layer_sizes: ArrayLike | str = "auto",
        activation: str = "relu",
        *,
        prior: str = "learned",
        prior_fraction: float | str = "auto",
        preprocessor: Any = "auto",
        keep: str = "auto",
        lambda_grid: str | ArrayLike | GeometricGrid = "auto",
        covariance: str = "auto",
        batch_size: int | str = "auto",
        learning_rate: float | str = "auto",
        max_epochs: int | str = "auto",
        pretrain_epochs: int | str = "auto",
        recipe: Recipe | None = None,
        n_votes: int = 1,
        random_state: int | np.random.RandomState | None = None,
        device: str | torch.device | None = "cpu",
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.prior = prior
        self.prior_fraction = prior_fraction
        self.preprocessor = preprocessor
        self.keep = keep
        self.lambda_grid = lambda_grid
        self.covariance = covariance
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.max_epochs = max_epochs
        self.pretrain_epochs = pretrain_epochs
        self.recipe = recipe
        self.n_votes = n_votes
        self.random_state = random_state
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learner(self, table: Table, y: np.ndarray) -> MLPLearner:
        if y.min() == y.max():
            raise ValueError(
                f"y is constant: it is {y[0]:g} in all {len(y):,} sample(s), so there is nothing "
                "to learn."
            )
        if np.abs(y).max() > _LARGEST_TARGET:
            raise ValueError(f"y holds a value beyond ±{_LARGEST_TARGET:g}; rescale it.")
        settings = MLPSettings.of(self)
        return MLPLearner(settings, Regression(settings), table, y)
