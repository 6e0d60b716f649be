"""The scikit-learn estimator for any torch module."""

from __future__ import annotations

import copy
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from torch import Tensor, nn

from .._certify.request import Request
from .._certify.wrapped_model import ScoringModel, WrappedModel
from .._data.sklearn_private import HasMethods, Interval, StrOptions
from .._data.table import Table
from .estimator import CertifiedClassifier
from .export.derandomizing import copy_module
from .module.fitting import ModuleLearner, ModuleSettings
from .module.running import CopyAnyTensor, from_picklable, to_picklable
from .module.training import OBJECTIVES
from .parameters import GeometricGrid

_AUTO = StrOptions({"auto"})
_POSITIVE = Interval(Real, 0, None, closed="neither")


class PACBayesTorchClassifier(CertifiedClassifier):
    """Train any torch module, and prove a bound on its error on unseen data.

    `fit` builds a Gaussian prior over the module's parameters, optimises a posterior against the
    PAC-Bayes bound, and keeps **one fixed network**: the prior's own or a draw from the posterior,
    whichever certifies lower. `predict` is that network's forward pass, `certify` bounds its
    error, and `derandomize` returns it as a plain module with the same bound. If steps or a
    preprocessor come first, it returns a Pipeline or a copy of this classifier, which holds them.

    Parameters
    ----------
    module : torch.nn.Module or callable
        Maps a float32 batch, whose rows are shaped as in X, to a logit for each class in the order
        of ``classes_``; for two classes, one logit will do. It must not end in a sigmoid or a
        softmax. It is copied, never changed. Its weights are the start, and must owe nothing to
        the rows that are passed to `fit`.
        Parameters that require no gradient stay as they are, at no cost. A function
        ``module(row_shape, n_classes)`` may build it instead, under ``random_state``.
    prior : {"learned", "random"}, default="learned"
        "learned" first trains the module on some of the rows, the *prior rows*; the rest, the
        *bound rows*, give the certificate. "random" centres the prior on the module as it is, makes
        every row a bound row, and never updates a buffer, such as a batch norm's statistics.
    prior_fraction : float or "auto", default="auto"
        The share of prior rows. "auto" grows with the number of rows, from 0.5 to 0.75.
        1.0 trains on all rows, which leaves a fresh sample or `PACBayesCV` to certify it.
    preprocessor : "learned", transformer or None, default=None
        None passes finite numbers through. "learned" scales numbers, encodes strings and handles
        missing values. It is given flat rows, and fitted on the prior rows or on a few set aside.
    augment : callable, optional
        Maps a batch of prior rows, as a tensor, to a changed one with the same labels. It may use
        torch's global generator, which is seeded. It needs a learned prior.
    pretrain_epochs : int or "auto", default="auto"
        Epochs of AdamW on the prior rows.
    pretrain_learning_rate : float or "auto", default="auto"
        Its peak rate. "auto" takes 0.003, unless a lower rate does clearly better in a short trial
        on the prior rows, as it does for many pretrained modules.
    batch_size : int or "auto", default="auto"
        Rows in each step, for the prior and the posterior. A step draws one network.
    max_epochs : int or "auto", default="auto"
        Epochs of the posterior's training.
    learning_rate : float or "auto", default="auto"
        The posterior's peak learning rate, in units of the prior's standard deviation.
    lambda_grid : "auto", float, list of float or GeometricGrid, default="auto"
        The prior variances that each layer may choose from; in a deep module, neighbouring layers
        choose together. "auto" scales them to each layer's weights.
    objective : {"kl", "fquad", "fclassic", "flambda", "bbb"}, default="kl"
        What the posterior minimises: the bound itself, or an objective of Pérez-Ortiz et al.
        (2021). The certificate is computed in the same way for all.
    kl_penalty : float, default=1.0
        Multiplies the KL in that objective, and not in the certificate.
    keep : {"best", "prior", "draw"}, default="best"
        "best" weighs the prior's own network against draws, and δ pays for that. "prior" trains no
        posterior, and "draw" takes a single draw; either has all of δ.
    class_weight : dict or "balanced", optional
        Weights the training. The certified error is always unweighted.
    random_state : int, RandomState or None, default=None
        Seeds the split, the training and the draws. Keeping the best of several seeds is a search:
        declare it with ``n_candidates``. The global generators are left as they were.
    device : str or torch.device, default="cpu"
        Where `fit`, and then `predict` and `certify`, compute: "cpu", "cuda", "cuda:N" or "auto".
        A fitted model uses the CPU on a machine without CUDA.
    verbose : bool or int, default=False
        Show progress bars in `fit` and `certify`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the module's outputs and of `predict_proba`'s columns.
    n_features_in_ : int
        The number of values in a row of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The columns' names, if they were strings.
    prior_indices_ : ndarray
        The positions in X of the rows that the prior or the preprocessor learned from.
    history_ : dict of str to list of float
        For each epoch of the posterior's training: the stochastic "error", the "kl", a "bound"
        estimate (not a certificate) and the mean "posterior_sd".

    See Also
    --------
    certify : Certify a Pipeline or a search that holds this classifier.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from torch import nn
    >>> digits = load_digits()
    >>> X, y = digits.images[:, None] / 16, digits.target
    >>> module = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 10))
    >>> clf = PACBayesTorchClassifier(module, pretrain_epochs=20, random_state=0).fit(X, y)
    >>> clf.certify(X, y).bound < 0.15
    True
    """

    takes_shaped_rows = True
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "module": [nn.Module, callable],
        "prior": [StrOptions({"learned", "random"})],
        "prior_fraction": [_AUTO, Interval(Real, 0, 1, closed="right")],
        "preprocessor": [StrOptions({"learned"}), HasMethods(["fit", "transform"]), None],
        "augment": [callable, None],
        "pretrain_epochs": [_AUTO, Interval(Integral, 0, None, closed="left")],
        "pretrain_learning_rate": [_AUTO, _POSITIVE],
        "batch_size": [_AUTO, Interval(Integral, 1, None, closed="left")],
        "max_epochs": [_AUTO, Interval(Integral, 1, None, closed="left")],
        "learning_rate": [_AUTO, _POSITIVE],
        "lambda_grid": [_AUTO, _POSITIVE, "array-like", GeometricGrid],
        "objective": [StrOptions(set(OBJECTIVES))],
        "kl_penalty": [_POSITIVE],
        "keep": [StrOptions({"best", "prior", "draw"})],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "random_state": ["random_state"],
        "device": [str, torch.device, None],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        module: nn.Module | Callable[[tuple[int, ...], int], nn.Module],
        *,
        prior: str = "learned",
        prior_fraction: float | str = "auto",
        preprocessor: Any = None,
        augment: Callable[[Tensor], Tensor] | None = None,
        pretrain_epochs: int | str = "auto",
        pretrain_learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        max_epochs: int | str = "auto",
        learning_rate: float | str = "auto",
        lambda_grid: str | ArrayLike | GeometricGrid = "auto",
        objective: str = "kl",
        kl_penalty: float = 1.0,
        keep: str = "best",
        class_weight: dict[Any, float] | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        device: str | torch.device | None = "cpu",
        verbose: bool | int = False,
    ) -> None:
        self.module = module
        self.prior = prior
        self.prior_fraction = prior_fraction
        self.preprocessor = preprocessor
        self.augment = augment
        self.pretrain_epochs = pretrain_epochs
        self.pretrain_learning_rate = pretrain_learning_rate
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.learning_rate = learning_rate
        self.lambda_grid = lambda_grid
        self.objective = objective
        self.kl_penalty = kl_penalty
        self.keep = keep
        self.class_weight = class_weight
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def _learner(self, table: Table, y: np.ndarray) -> ModuleLearner:
        return ModuleLearner(ModuleSettings.of(self), y)

    def _derandomize(
        self, wrapped: WrappedModel, X: Any, y: Any, request: Request
    ) -> tuple[Any, Any]:
        return copy_module(wrapped, X, y, request)

    def _scoring_model(self, wrapped: WrappedModel, X: Any) -> ScoringModel:
        return ScoringModel(wrapped.estimator, "the network that fit kept")

    def __sklearn_clone__(self) -> Self:
        with CopyAnyTensor():
            return super().__sklearn_clone__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        with CopyAnyTensor():
            for name, value in vars(self).items():
                setattr(twin, name, copy.deepcopy(value, memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        for record in _records_with_a_module(state):
            record["module"] = to_picklable(record["module"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        for record in _records_with_a_module(state):
            from_picklable(record["module"])
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def _records_with_a_module(state: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the parts of a pickled state that hold the given module and the fitted one."""
    records = [state, state.get("_model", {}).get("predictor", {})]
    return [record for record in records if isinstance(record.get("module"), nn.Module)]
