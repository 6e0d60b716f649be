"""Proofs for a model that learned from the rows: a posterior, a vote, or one drawn network."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from .. import bounds
from . import rules
from .budget import HALVES, INEQUALITY_SHARES, MONTE_CARLO_SHARE, Budget
from .proofs import Proof
from .rules import Limit
from .sample import Mean, total

Inequality = Callable[[float, float, int, float], float]
_TYPICAL_UNIFORM = 0.45  # its geometric mean, by which β is set, as β must not depend on the draw
_GUESS_FOR_NUMBERS = 0.05  # near the share of rows beyond the distance that is certified by default


@dataclass(frozen=True)
class PacBayes:
    """A posterior's divergence from its prior, and how δ is spent on a bound from it."""

    kl: float
    prior_price: float = 0.0
    inequality: str | Inequality = "auto"
    monte_carlo_share: float = MONTE_CARLO_SHARE
    two_sided: bool = False
    uniform: float | None = None  # randomises Catoni's bound; nothing else may depend on it

    def limit(
        self, loss: float, n: int, n_terms: int | None, guess: float | None, budget: Budget
    ) -> Limit:
        """Bound a mean of `n_terms` draws on n rows. `guess` of it must owe them nothing."""
        shares = self._shares(guess)
        limits = [
            self._catoni(loss, n, n_terms, guess or 0.0, part)
            if name == "catoni" and not callable(self.inequality)
            else self._after_estimate(name, loss, n, n_terms, part)
            for name, part in zip(shares, budget.split(shares.values()), strict=True)
        ]
        return Limit.joining(rules.lowest, budget, [("", limit) for limit in limits])

    def _shares(self, guess: float | None) -> Mapping[str, float]:
        if callable(inequality := self.inequality):
            return {getattr(inequality, "__name__", "custom"): 1.0}
        if inequality == "auto":
            return {"maurer": 1.0} if guess is None else INEQUALITY_SHARES
        if inequality == "catoni" and guess is None:
            raise ValueError(
                "Catoni's inequality needs expected_loss, a guess made without the bound rows, "
                "which only a learned prior provides."
            )
        if inequality not in (choices := ["auto", "catoni", *rules.PAC_BAYES_NAMES]):
            raise ValueError(f"inequality must be callable or in {choices}, got {inequality!r}.")
        return {inequality: 1.0}

    def _after_estimate(
        self, name: str, loss: float, n: int, n_terms: int | None, budget: Budget
    ) -> Limit:
        estimate = Limit.by(rules.exact_loss, budget, loss=loss, n=n)
        if n_terms is not None:
            delta, budget = budget.spend("Monte Carlo estimate", self.monte_carlo_share)
            draws = {"n_terms": n_terms, "two_sided": self.two_sided, "delta": delta}
            estimate = Limit.by(rules.monte_carlo, budget, loss=loss, n=n, **draws)
        delta, budget = budget.after_prior(self.prior_price).spend(f"inequality: {name}")
        inputs = {"name": name, "kl": self.kl, "delta": delta}
        if not callable(self.inequality):
            return Limit.by(rules.pac_bayes, budget, estimate, **inputs)
        result = float(self.inequality(estimate.bound, self.kl, n, delta)) if delta else 1.0
        return Limit.by(rules.users_inequality, budget, estimate, **inputs, result=min(result, 1.0))

    def _catoni(
        self, loss: float, n: int, n_terms: int | None, guess: float, budget: Budget
    ) -> Limit:
        budget = budget.after_prior(self.prior_price)
        level = budget.left if self.uniform is None else min(budget.left / _TYPICAL_UNIFORM, 0.5)
        beta = bounds.catoni_beta(guess, 0.0, n, max(level, 1e-300))
        if n_terms is not None:
            passes = n_terms / n
            beta = min(beta / math.sqrt(1 + 1 / passes), passes / 2)
        inputs = {"loss": loss, "n": n, "n_terms": n_terms, "kl": self.kl, "beta": beta}
        if self.uniform is None:
            return Limit.spending(rules.catoni, budget, **inputs)
        return Limit.spending(rules.randomised_catoni, budget, **inputs, uniform=self.uniform)


class PacBayesProof(Proof):
    """Its inequalities bound plain means, so a ratio takes two of them."""

    def upper(self, mean: Mean, budget: Budget) -> Limit:
        if not len(self.sample.truth[mean.rows]):
            return Limit.spending(rules.trivial, budget)
        if not self.is_ratio(mean):
            return self.plain_upper(mean, False, budget)
        for_lost, for_kept = budget.split(HALVES)
        lost = self.plain_upper(replace(mean, loss=mean.counted_loss, among=None), False, for_lost)
        kept = replace(mean, loss=mean.complement().counted_loss, among=None)
        parts = [("wrong rows, ", lost), ("right rows, ", self.plain_upper(kept, True, for_kept))]
        return Limit.joining(rules.ratio, budget, parts)

    @abstractmethod
    def plain_upper(self, mean: Mean, flipped: bool, budget: Budget) -> Limit:
        """Bound the mean of weight times loss or, if `flipped`, of one minus that."""

    def plain_mean(self, mean: Mean, flipped: bool) -> tuple[float, int]:
        """Return that mean on this sample, and its n."""
        terms = self.weighted_terms(self.row_losses(mean), mean)
        return min(1.0, total(1 - terms if flipped else terms) / len(terms)), len(terms)


@dataclass(frozen=True, eq=False)
class DrawProof(PacBayesProof):
    """For one network w drawn from the posterior, where `log_ratio` is ln (dQ/dP)(w)."""

    log_ratio: float
    prior_price: float

    def plain_upper(self, mean: Mean, flipped: bool, budget: Budget) -> Limit:
        (loss, n), budget = self.plain_mean(mean, flipped), budget.after_prior(self.prior_price)
        return Limit.spending(rules.disintegrated, budget, loss=loss, n=n, log_ratio=self.log_ratio)


@dataclass(frozen=True, eq=False)
class PosteriorProof(PacBayesProof):
    """For predictions that are drawn from the posterior."""

    pac_bayes: PacBayes
    confusion: np.ndarray | None  # counts of (true, predicted) class, on held-back prior rows
    whole_networks: bool  # each draw served all rows, and so gives one term

    def guess(self, mean: Mean, flipped: bool = False) -> float | None:
        """Guess the mean without the bound rows, to set Catoni's β."""
        if self.confusion is None:
            return None if self.pac_bayes.uniform is None else _GUESS_FOR_NUMBERS
        true, predicted = np.nonzero(self.confusion)
        counts = self.confusion[true, predicted] * (
            mean.true_class is None or true == mean.true_class
        )
        losses = mean.loss(true, predicted)
        # These rows were scored before training ended, so they overstate the loss a little.
        lost = 0.75 * (counts * (1.0 - losses if flipped else losses)).sum()
        return float((lost + 0.3) / (counts.sum() + 1))

    def n_terms(self, n: int) -> int:
        return self.outcomes.n_draws * (1 if self.whole_networks else n)

    def plain_upper(self, mean: Mean, flipped: bool, budget: Budget) -> Limit:
        loss, n = self.plain_mean(mean, flipped)
        return self.pac_bayes.limit(loss, n, self.n_terms(n), self.guess(mean, flipped), budget)


@dataclass(frozen=True, eq=False)
class VoteProof(PacBayesProof):
    """The better of two bounds on a plurality vote.

    `direct` treats the voters as one draw with `n_votes` times the KL. `single` bounds one voter.
    """

    direct: PosteriorProof
    single: PosteriorProof
    n_votes: int

    @staticmethod
    def factor(loss: np.ndarray, n_votes: int) -> int:
        """Return f such that a plurality never loses more than f times its voters' mean."""
        # Where the vote loses, at least half of the voters do, if only one label a class is free.
        costly = loss == loss.max(1, keepdims=True)
        if (costly | (loss == 0)).all() and (costly.sum(1) >= len(loss) - 1).all():
            return 2
        # In general, the winner has at least one in this many of the votes.
        return min(len(loss), n_votes)

    def plain_upper(self, mean: Mean, flipped: bool, budget: Budget) -> Limit:
        for_vote, for_voter = budget.split(HALVES)
        parts = [
            ("the vote, ", self.direct.plain_upper(mean, flipped, for_vote)),
            ("one voter, ", self.single.plain_upper(mean, flipped, for_voter)),
        ]
        # Weights change no factor. One minus weight times loss is the same plus a constant.
        true, predicted = np.indices((self.sample.n_listed,) * 2)
        loss = mean.loss(true.ravel(), predicted.ravel()).reshape(true.shape)
        factor = self.factor(1.0 - loss if flipped else loss, self.n_votes)
        return Limit.joining(rules.vote_or_voter, budget, parts, factor=factor)
