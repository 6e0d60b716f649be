"""A fitted torch module: one fixed network, and the proof that holds for it."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from sklearn.pipeline import Pipeline
from torch import Tensor, nn

from ..._certify.wrapped_model import WrappedModel
from ..._checks.reuse import record_origin
from ..._data.rows import Matrix
from ..._data.table import Table
from ..._proof.claims import Candidate
from ..._proof.pac_bayes import DrawProof
from ..._proof.proofs import HoldoutProof
from ..._proof.sample import Sample
from ..fitted.model import FittedModel, Runtime
from ..fitted.posterior import Posterior
from ..fitted.predictor import Predictor
from ..tensors import available_device
from .running import copied, run, with_weights

_EXPORTED = "This model is an export. Use the certificate that came with it, or a fresh sample."


@dataclass(frozen=True, eq=False, kw_only=True)
class ModulePredictor(Predictor):
    """Predicts by one forward pass of `module`, whose trained layers hold `weights` in float32.

    The buffers and the frozen parameters are the prior's, so with the prior's means as its weights
    the module owes nothing to the bound rows.
    """

    posterior: Posterior | None  # with a vector for each trained layer, if one was trained
    module: nn.Module
    shape: tuple[int, ...]  # in which the module gets a row
    device: str
    weights: list[np.ndarray]
    is_draw: bool  # from the posterior; otherwise the prior's mean
    share: float  # of δ, which this network had before any was scored

    def logits(self, rows: Matrix) -> Iterator[Tensor]:
        logits = run(self.module, rows, self.shape, available_device(self.device))
        yield torch.from_numpy(logits)[None]


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModule(FittedModel):
    predictor: ModulePredictor

    rows_per_step = 1 << 12

    @property
    def uses_posterior(self) -> bool:
        return self.predictor.is_draw

    def candidate(self, rows: Matrix, sample: Sample, runtime: Runtime) -> Candidate:
        predictor, outcomes = self.predictor, self.decisions(rows, sample, runtime)
        if predictor.posterior is None or not predictor.is_draw:
            text = "one fixed network, the prior's own, which never saw the bound rows"
            return Candidate(text, HoldoutProof(sample, outcomes), predictor.share, self)
        text = (
            "one fixed network, which fit drew from the posterior. The bound is for this very "
            "network, and its probability is over that draw as well"
        )
        log_ratio = predictor.posterior.log_ratio(predictor.weights)
        proof = DrawProof(sample, outcomes, log_ratio, self.lambda_price)
        return Candidate(text, proof, predictor.share, self)

    def prior_weights(self) -> list[np.ndarray]:
        """Even a random prior's are of use, as a module may come pretrained."""
        posterior = self.predictor.posterior
        return self.predictor.weights if posterior is None else posterior.prior_means

    def supplied(self, estimator: Any) -> list[Any]:
        """A module that a function built is found only here."""
        return [*super().supplied(estimator), self.predictor.module]

    def kept_network(self, wrapped: WrappedModel) -> Any:
        """Return the plain torch module, unless X must be transformed on its way there."""
        is_plain = getattr(self.predictor.encoder, "transformer", "learned") is None
        if is_plain and not wrapped.steps:
            fixed = copied(self.predictor.module)
        else:
            fixed = self._export(wrapped, self.predictor.weights, self.temperature)
        record_origin(fixed, wrapped.inner, wrapped.steps, self.supplied(wrapped.inner))
        return fixed

    def _export(
        self,
        wrapped: WrappedModel,
        weights: list[np.ndarray],
        temperature: float,
        table: Table | None = None,
    ) -> Any:
        """Return a classifier with the given weights, which no proof of this fit need cover."""
        twin, module = copy.copy(wrapped.inner), with_weights(self.predictor.module, weights)
        twin._model = replace(
            self,
            predictor=replace(self.predictor, module=module, weights=weights),
            temperature=temperature,
            violations=(_EXPORTED,),
        )
        # The names of nested steps may repeat.
        steps = [(f"{name}-{i}", copy.deepcopy(one)) for i, (name, one) in enumerate(wrapped.steps)]
        return Pipeline([*steps, ("network", twin)]) if steps else twin
