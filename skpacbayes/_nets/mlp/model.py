"""A fitted MLP: the predictors that it offers, each with its share of δ and its proof."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._certify.evidence import Evidence
from ..._certify.request import warn_if_broken
from ..._certify.wrapped_model import WrappedModel
from ..._checks.diagnostics import MANY_COPIES, mean_copies
from ..._data.alerts import warn
from ..._data.fingerprints import digest
from ..._data.labels import coarse_labels
from ..._data.rows import Matrix, salt
from ..._data.table import Table
from ..._proof.budget import FIXED_DRAWS, POSTERIOR_SHARES, PRIOR_NETWORK_SHARE, Budget
from ..._proof.claims import Candidate
from ..._proof.pac_bayes import DrawProof, PacBayes, PosteriorProof, VoteProof
from ..._proof.proofs import HoldoutProof, Proof
from ..._proof.risk import all_recordable
from ..._proof.sample import Mean, Outcomes, Sample
from ..export import stock
from ..fitted.bound_rows import NetworkRows
from ..fitted.model import FittedModel, Runtime, default_claim
from ..fitted.posterior import ErrorSize, Layer, Posterior
from ..fitted.predictor import MLPPredictor
from ..fitted.sampling import Draws, planned_passes
from ..optimizing import Advance, progress
from ..parameters import Recipe

FEW_DISTINCT_ROWS = "few distinct rows"


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedMLP(FittedModel):
    predictor: MLPPredictor
    # Counts of (true, predicted) class on held-back prior rows: the source of guesses for β.
    validation_confusion: np.ndarray | None
    derandomizing_seed: int
    recipe: Recipe
    kept: str | None = None  # "prior" or "posterior", if either could have been kept
    kept_by: str | None = None  # what decided that without the bound rows, unless `fit` weighed
    weighed: tuple[float, float] | None = None  # the prior's default bound, and the posterior's
    dropped: tuple[Layer, ...] | None = None  # the trained posterior's, if the prior was kept
    uniform: float | None = None  # for Catoni's bound; nothing else in the model depends on it
    container: tuple[str | None, str] | None = None  # of X, for exports that are given no rows
    # The prior variances between which `fit` chose when it weighed, if a release recorded that.
    n_variances: int | None = None
    error_size: ErrorSize | None = None  # of a regressor's learned prior, for its intervals

    rows_per_step = 1 << 16

    @property
    def uses_posterior(self) -> bool:
        return self.kept != "prior"

    @property
    def was_weighed(self) -> bool:
        return bool(self.kept and not self.kept_by)

    @property
    def trained_posterior(self) -> Posterior | None:
        own = self.predictor.posterior
        if self.uses_posterior:
            return own
        return replace(own, layers=self.dropped) if self.dropped else None

    @property
    def share(self) -> float:
        """The part of δ that `predict` was given before the weighing."""
        if not self.was_weighed:
            return 1.0
        posterior_share = POSTERIOR_SHARES[self.prior_kind]
        return 1 - posterior_share if self.kept == "prior" else posterior_share

    @property
    def price_of_prior(self) -> float:
        """Return ln(1/π) for this prior, in a claim that does not pay for `fit`'s choice in δ."""
        may_differ = self.prior_kind == "learned" and self.was_weighed
        return self.lambda_price + math.log(self.n_variances or (2 if may_differ else 1))

    def best_of(
        self, others: Iterable[Self], rows: Matrix, sample: Sample, runtime: Runtime
    ) -> FittedModel:
        """Weigh this model, which draws from the prior, against one with the posterior."""
        (posterior,) = others
        # Equal rows share one draw, so there the posterior would win just when that is unlucky.
        if self.prior.is_near_posterior and _copies(rows, sample) >= MANY_COPIES:
            return self
        claim, own = default_claim(sample), self.candidate(rows, sample, runtime)
        (own_bound,) = claim.worst_first(own)
        (bound,) = claim.worst_first(posterior.candidate(rows, sample, runtime, rough=True))
        if bound < own_bound:
            (bound,) = claim.worst_first(posterior.candidate(rows, sample, runtime))
        return replace(posterior if bound < own_bound else self, weighed=(own_bound, bound))

    def candidate(
        self, rows: Matrix, sample: Sample, runtime: Runtime, *, rough: bool = False
    ) -> Candidate:
        """With `rough`, one draw a row stands for all, which proves nothing."""
        proof: Proof
        if self.kept == "prior":  # one function, fixed without these rows
            proof = HoldoutProof(sample, self.decisions(rows, sample, runtime, self.share))
        else:
            n_votes = self.predictor.n_votes
            proof = direct = self.posterior_proof(rows, sample, runtime, n_votes, rough)
            if n_votes > 1 and sample.classes is not None and not self.prior.is_near_posterior:
                single = self.posterior_proof(rows, sample, runtime, 1, rough)
                proof = VoteProof(sample, direct.outcomes, direct, single, n_votes)
        return Candidate(self.describe(is_fixed=proof.is_holdout), proof, self.share, self)

    def posterior_proof(
        self, rows: Matrix, sample: Sample, runtime: Runtime, n_votes: int, rough: bool = False
    ) -> PosteriorProof:
        recipe, planned = self.recipe, self.plan_draws(sample.n, n_votes)
        pac_bayes = PacBayes(
            self.predictor.posterior.kl() * n_votes,
            self.lambda_price,
            recipe.inequality,
            recipe.monte_carlo_share or self.prior.monte_carlo_share,
            recipe.two_sided,
            self.uniform,
        )
        draws = replace(planned, n_draws=1) if rough else planned
        total, where = len(sample.truth) * draws.n_draws, (runtime.device, runtime.n_jobs)
        with progress(runtime.verbose, "certify", total, "draw") as advance:
            if sample.classes is None:
                outcomes = Outcomes.of_draws(draws.outputs(rows, *where))
                advance({}, total)
            else:
                watch = _running_bound(advance, pac_bayes, sample, runtime)
                counts = draws.count(rows, *where, watch if runtime.verbose else None)
                outcomes = Outcomes.of_counts(counts)
        if rough:
            outcomes = replace(
                outcomes, counts=outcomes.counts * planned.n_draws, n_draws=planned.n_draws
            )
        return PosteriorProof(
            sample, outcomes, pac_bayes, self.validation_confusion, draws.whole_networks
        )

    def plan_draws(self, n: int, n_votes: int) -> Draws:
        """Fix the Monte Carlo estimate's draws, from sizes and settings alone."""
        n_networks = self.recipe.n_networks if n_votes == 1 else None
        has_guess = self.validation_confusion is not None or self.uniform is not None
        for_catoni = has_guess and self.recipe.inequality == "auto"
        n_draws = n_networks or planned_passes(n, n_votes, for_catoni=for_catoni)
        predictor = self.predictor
        return Draws(
            predictor.posterior,
            n_draws,
            n_votes,
            bool(n_networks),
            self.monte_carlo_seed,
            predictor.target_centre or 0.0,
            predictor.target_scale or 1.0,
        )

    def evidence(self, scored: NetworkRows) -> Evidence:
        """Measure the distribution that `predict` draws from, for PAC-Bayes alone."""
        claim, sample, runtime = scored.claim, scored.claim.sample, scored.runtime
        warn_if_broken(claim)
        self.warn_of_shared_draws(scored.rows, sample)
        prior = None if sample.unit else scored.comparison()
        # The draws by which `fit` chose would flatter that choice, and here it is not paid for.
        seed = int(salt(self.monte_carlo_seed)[0]) >> 2
        afresh = replace(self, monte_carlo_seed=seed) if self.was_weighed else self
        proof = afresh.posterior_proof(scored.rows, sample, runtime, self.predictor.n_votes)
        loss, n = proof.plain_mean(Mean(), flipped=False)
        return Evidence(
            loss,
            proof.n_terms(n),
            proof.pac_bayes.kl,
            n,
            prior_price=self.price_of_prior + math.log(claim.n_candidates),
            expected_loss=proof.guess(Mean()),
            inequality=self.recipe.inequality,
            monte_carlo_share=proof.pac_bayes.monte_carlo_share,
            two_sided=proof.pac_bayes.two_sided,
            predictor=self.describe(is_fixed=False),
            assumptions=claim.assumptions,
            violations=claim.violations,
            majority_error=sample.majority_error,
            prior_errors=int(prior.proof.row_losses(Mean()).sum()) if prior else None,
            model_fingerprint=digest(scored.wrapped.estimator),
            data_fingerprint=claim.data_fingerprint,
            unit=sample.unit,
            settings=claim.settings,
            classes=all_recordable(sample.listed),
        )

    def export_candidates(self, rows: Matrix, sample: Sample, device: Any) -> Iterator[Candidate]:
        """Yield the prior's own network, if it was trained, and draws. Each holds its weights."""
        posterior, n_draws, left = self.predictor.posterior, FIXED_DRAWS[self.prior_kind], 1.0
        if self.prior.is_trained:
            yield replace(self.prior_network(rows, sample, device), share=PRIOR_NETWORK_SHARE)
            left -= PRIOR_NETWORK_SHARE
        # Unlike a Generator's, this stream is promised to stay, so a stored model keeps its export.
        rng = np.random.RandomState(divmod(self.derandomizing_seed, 2**32))
        for _ in range(n_draws):
            weights = posterior.draw(rng)
            outcomes = Outcomes(self.predictor.decide_fixed(weights, rows, device))
            proof = DrawProof(sample, outcomes, posterior.log_ratio(weights), self.price_of_prior)
            yield Candidate("a draw from the posterior", proof, left / n_draws, weights)

    def prior_weights(self) -> list[np.ndarray]:
        if not self.prior.is_trained:
            raise ValueError(
                "An operating point or an AUC needs scores that owe nothing to these rows, and a "
                "random prior has none. Use prior='learned', or a fresh sample with holdout=True."
            )
        return self.predictor.posterior.prior_means

    def prior_network(self, rows: Matrix, sample: Sample, device: Any) -> Candidate:
        weights = self.prior_weights()
        outcomes = Outcomes(self.predictor.decide_fixed(weights, rows, device))
        return Candidate("the prior's own", HoldoutProof(sample, outcomes), 1.0, weights)

    def comparison(self, rows: Matrix, sample: Sample, runtime: Runtime) -> Candidate | None:
        return self.prior_network(rows, sample, runtime.device) if self.prior.is_trained else None

    def middle_and_size(self, coverage: float) -> list[np.ndarray]:
        """Return the network for a regressor's intervals. A random prior's is its posterior's."""
        posterior = self.predictor.posterior
        if self.error_size is None:
            return ErrorSize(np.zeros(1)).attached(posterior.means, coverage)
        return self.error_size.attached(posterior.prior_means, coverage)

    def _export(
        self, wrapped: WrappedModel, weights: list[np.ndarray], temperature: float, table: Table
    ) -> Any:
        return stock.export(self.predictor, weights, temperature, wrapped.steps, table)

    def warn_of_shared_draws(self, rows: Matrix, sample: Sample) -> None:
        if (copies := _copies(rows, sample)) >= MANY_COPIES:
            warn(
                f"There are few distinct rows: a bound row has {copies:.0f} copies on average. "
                "Equal rows share one draw in predict, so this one fitted model can exceed the "
                "bound, which is on the average over draws. derandomize certifies one fixed "
                "network instead."
            )

    def describe(self, is_fixed: bool) -> str:
        n_votes, action = self.predictor.n_votes, "draws a network"
        if n_votes > 1:
            joined = "mean" if self.predictor.classes is None else "vote"
            action = f"takes the {joined} of {n_votes} networks drawn"
        source = self.kept or "posterior"
        sentences = [
            f"the stochastic predict method, which {action} from the {source} for each row"
        ]
        if self.kept:
            unseen = ", which never saw the bound rows, so they test this very model"
            sentences.append(self._choice() + (unseen if is_fixed else ""))
        if (posterior := self.trained_posterior) is not None:
            lambdas = ", ".join(f"{value:.3g}" for value in posterior.lambdas)
            sentences.append(f"The posterior has KL = {posterior.kl():,.2f} nats, at λ = {lambdas}")
        if self.weighed:
            prior_bound, posterior_bound = map(self._as_text, self.weighed)
            sentences.append(
                "When fit weighed them, for its default risk and at their shares of δ = 0.05, the "
                f"posterior's PAC-Bayes bound was {posterior_bound} and the prior's {prior_bound}"
            )
        if not is_fixed:
            sentences.append(
                "The bound is on the average over draws; for one fixed network, use derandomize"
            )
        return ". ".join(sentences)

    def _choice(self) -> str:
        skipped_weighing = self.was_weighed and self.dropped and not self.weighed
        if skipped_weighing or self.kept_by == FEW_DISTINCT_ROWS:
            return "Too few rows are distinct for a posterior's bound, so fit kept the prior"
        if self.was_weighed:
            return f"fit weighed the posterior against the prior and kept the {self.kept}"
        return f"Because you set {self.kept_by}, fit kept the {self.kept}"

    def _as_text(self, bound: float) -> str:
        if math.isinf(bound):
            return "out of reach"
        return f"about {bound:.3g}" if self.predictor.classes is None else f"about {bound:.1%}"


def _copies(rows: Matrix, sample: Sample) -> float:
    return mean_copies(rows, coarse_labels(sample.truth))


def _running_bound(
    advance: Advance, pac_bayes: PacBayes, sample: Sample, runtime: Runtime
) -> Callable[[slice, np.ndarray], None]:
    right = drawn = 0

    def watch(part: slice, counts: np.ndarray) -> None:
        nonlocal right, drawn
        right += int(np.take_along_axis(counts, sample.truth[part, None], 1).sum())
        drawn += (new := int(counts.sum()))
        error = 1 - right / drawn
        guess = error if pac_bayes.inequality == "catoni" else None
        limit = pac_bayes.limit(error, sample.n, None, guess, Budget(runtime.delta))
        advance({"error": error, "bound": limit.bound}, new)

    return watch
