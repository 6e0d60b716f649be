"""Everything that a fit leaves behind. `predict` and `certify` read this and no parameter."""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..._certify.request import Request, state_claim
from ..._certify.wrapped_model import WrappedModel
from ..._checks.diagnostics import conditions
from ..._checks.reuse import find_reused_subjects, record_origin
from ..._data.rows import Matrix, chunks
from ..._data.table import Table
from ..._proof.budget import MONTE_CARLO_SHARE, MONTE_CARLO_SHARE_AT_HIGH_KL
from ..._proof.claims import Candidate, SampleClaim
from ..._proof.sample import Outcomes, Sample
from ...bounds import clopper_pearson
from ..optimizing import progress
from .identity import TrainingSet
from .predictor import CALIBRATION_ROWS, Predictor, fit_temperature

# A random prior has more active units from this many rows on.
WIDER_PRIOR_FROM = 50_000


@dataclass(frozen=True)
class PriorKind:
    """Which proofs a kind of prior allows."""

    is_trained: bool  # so its own network is worth a hold-out bound
    is_near_posterior: bool  # the KL is small enough to be paid once for each voter
    monte_carlo_share: float
    ignores_rows_up_to: float  # beyond this many rows, it depends on their number


_PRIOR_KINDS = {
    "learned": PriorKind(True, True, MONTE_CARLO_SHARE, 0),
    "supplied": PriorKind(True, False, MONTE_CARLO_SHARE, math.inf),
    "random": PriorKind(False, False, MONTE_CARLO_SHARE_AT_HIGH_KL, WIDER_PRIOR_FROM),
}


class Runtime(NamedTuple):
    """Where and how the rows are scored. It changes no claim."""

    device: Any = None
    n_jobs: int | None = None
    verbose: bool | int = False
    delta: float = 0.05  # for the running estimate beside the progress bar

    @classmethod
    def of(cls, estimator: Any, delta: float = 0.05) -> Runtime:
        return cls(estimator.device, getattr(estimator, "n_jobs", None), estimator.verbose, delta)


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModel(ABC):
    """What the fits of an MLP and of a torch module have in common."""

    predictor: Predictor
    temperature: float
    training_set: TrainingSet
    prior_kind: str
    prior_indices: np.ndarray
    lambda_price: float
    monte_carlo_seed: int
    assumptions: tuple[str, ...]
    violations: tuple[str, ...]
    n_shapes: int = 1  # the architectures that `fit` weighed on the bound rows
    has_bound_rows: bool = True  # or else prior_fraction=1.0 gave every row to the training

    rows_per_step: ClassVar[int]  # of the progress bar

    @property
    @abstractmethod
    def uses_posterior(self) -> bool:
        """Whether the posterior's training has any part in what `predict` says."""

    @abstractmethod
    def candidate(self, rows: Matrix, sample: Sample, runtime: Runtime) -> Candidate:
        """Score `predict` itself on the bound rows, with the proof that holds for it."""

    @abstractmethod
    def prior_weights(self) -> list[np.ndarray]:
        """Return a network that owes nothing to the bound rows, if its scores are of any use."""

    @abstractmethod
    def _export(
        self, wrapped: WrappedModel, weights: list[np.ndarray], temperature: float, table: Table
    ) -> Any: ...

    def export(
        self, wrapped: WrappedModel, weights: list[np.ndarray], temperature: float, table: Table
    ) -> Any:
        """Return a model with these weights, which takes the same X and has a `predict` method."""
        fixed = self._export(wrapped, weights, temperature, table)
        record_origin(fixed, wrapped.inner, wrapped.steps, self.supplied(wrapped.inner))
        return fixed

    def supplied(self, estimator: Any) -> list[Any]:
        """Return all that the user supplied, and which may have seen rows of its own."""
        return [estimator.get_params(deep=False)]

    def checked_against(self, estimator: Any, subjects: np.ndarray) -> Self:
        """Note whether a supplied network knew these subjects, whose IDs will not be stored."""
        found = find_reused_subjects(self.supplied(estimator), subjects, "the starting network")
        doubts, violations = conditions(found)
        assumptions = (*self.assumptions, *doubts)
        return replace(self, assumptions=assumptions, violations=(*self.violations, *violations))

    def comparison(self, rows: Matrix, sample: Sample, runtime: Runtime) -> Candidate | None:
        """Return a plain test of the prior, to be shown beside the bound."""
        return None

    def warn_of_shared_draws(self, rows: Matrix, sample: Sample) -> None:  # noqa: B027
        """Warn if this one model may lie far from the average over draws that is certified."""

    def best_of(
        self, others: Iterable[Self], rows: Matrix, sample: Sample, runtime: Runtime
    ) -> FittedModel:
        """Return the model with the lowest default bound. Nothing here needs to be trusted."""
        models = itertools.chain([self], others)
        candidates = (model.candidate(rows, sample, runtime) for model in models)
        return default_claim(sample).best(candidates).model

    @property
    def prior(self) -> PriorKind:
        return _PRIOR_KINDS[self.prior_kind]

    def sample(self, truth: np.ndarray, subjects: np.ndarray | None = None) -> Sample:
        predictor = self.predictor
        return Sample.of(truth, predictor.classes, subjects=subjects, scale=predictor.target_scale)

    def decisions(
        self, rows: Matrix, sample: Sample, runtime: Runtime, share: float | None = None
    ) -> Outcomes:
        """Run `predict`. With the `share` of δ that a hold-out has, the bar shows its bound."""
        predicted, errors = np.empty_like(sample.truth), 0
        with progress(runtime.verbose, "certify", len(predicted), "row") as advance:
            for part in chunks(len(predicted), 1, self.rows_per_step):
                predicted[part], shown = self.predictor.decide(rows[part]), {}
                if runtime.verbose and sample.classes is not None:
                    errors += int((predicted[part] != sample.truth[part]).sum())
                    shown["error"] = errors / part.stop
                    if share is not None:
                        shown["bound"] = clopper_pearson(errors, part.stop, runtime.delta * share)
                advance(shown, part.stop - part.start)
        return Outcomes(predicted)

    def calibrated(self, rows: Matrix, labels: np.ndarray) -> Self:
        """Fit the temperature, which changes no label. A regressor has none."""
        # A trained prior is too sure of its own rows.
        if self.predictor.classes is None or (self.prior.is_trained and not self.has_bound_rows):
            return self
        some = slice(None, None, 1 + len(labels) // CALIBRATION_ROWS)
        logits = np.concatenate([z.mean(0).numpy() for z in self.predictor.logits(rows[some])])
        return replace(self, temperature=fit_temperature(logits, labels[some]))


def default_claim(sample: Sample) -> SampleClaim:
    """Return the claim by which `fit` weighs its candidates."""
    return state_claim(sample, Request())
