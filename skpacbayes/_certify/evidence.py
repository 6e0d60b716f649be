"""From what was measured on a stochastic model to a bound."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from .. import bounds
from .._proof.budget import MONTE_CARLO_SHARE, check_delta
from .._proof.claims import UNIT_MEANINGS, Claim, qualified
from .._proof.error_rates import Error
from .._proof.pac_bayes import Inequality, PacBayes
from .._proof.record import Label
from .._proof.risk import tally
from .._proof.sample import Sample
from .._show.certificate import Certificate


@dataclass(frozen=True)
class Evidence:
    """What a PAC-Bayes inequality needs to know of a stochastic model's error.

    Build one yourself to certify a model of your own. The prior must not depend on the
    ``n_samples`` rows; the posterior may.

    Parameters
    ----------
    mean_loss : float
        The posterior's mean loss, in [0, 1], on the bound rows.
    n_terms : int or None
        The number of independent terms in that mean, fixed before any was seen: rows times passes
        if each had a network of its own, or the number of networks if each was run on all rows.
        None if ``mean_loss`` is exact.
    kl : float
        KL(posterior ‖ prior), in nats.
    n_samples : int
        The number of bound rows.
    prior_price : float, default=0
        ln(1/π), if the prior was picked from a family in which it had the weight π beforehand.
    expected_loss : float, optional
        A guess of ``mean_loss`` that owes nothing to the bound rows. It sets Catoni's β.
    inequality : str, default="auto"
        What `certify` uses by default.
    monte_carlo_share : float, default=0.05
        The share of δ that pays for estimating ``mean_loss``. Catoni's inequality needs none.
    two_sided : bool, default=False
        Spend half of that share on the lower tail, as Dziugaite & Roy do.
    predictor, assumptions, violations, majority_error, model_fingerprint, data_fingerprint, unit
        Passed on to the `Certificate`.
    settings : mapping, optional
        Likewise.
    classes : tuple, optional
        The model's labels, by which a `Monitor` notices others.
    prior_errors : int, optional
        The mistakes of the prior's own network on the bound rows, for ``prior_holdout_bound``.

    Examples
    --------
    >>> evidence = Evidence(mean_loss=0.03, n_terms=1_000_000, kl=1500.0, n_samples=55_000)
    >>> round(evidence.certify(delta=0.05).bound, 3)
    0.089
    """

    mean_loss: float
    n_terms: int | None
    kl: float
    n_samples: int
    _: KW_ONLY
    prior_price: float = 0.0
    expected_loss: float | None = None
    inequality: str = "auto"
    monte_carlo_share: float = MONTE_CARLO_SHARE
    two_sided: bool = False
    predictor: str = "a network drawn afresh from the posterior for each row"
    assumptions: tuple[str, ...] = (
        "The prior was fixed without seeing the rows that were scored.",
    )
    violations: tuple[str, ...] = ()
    majority_error: float | None = None
    prior_errors: int | None = None
    model_fingerprint: str | None = None
    data_fingerprint: str | None = None
    unit: str | None = None
    settings: Mapping[str, Any] | None = field(default=None, compare=False)
    classes: tuple[Label, ...] | None = None

    def __post_init__(self) -> None:
        counts = [self.n_samples] if self.n_terms is None else [self.n_samples, self.n_terms]
        for valid, message in (
            (0 <= self.mean_loss <= 1, "mean_loss must be in [0, 1]"),
            (
                all(n >= 1 and n % 1 == 0 for n in counts),
                "n_terms and n_samples must be positive integers",
            ),
            (0 <= self.kl < math.inf, "kl must be finite and at least 0"),
            (0 <= self.prior_price < math.inf, "prior_price must be finite and at least 0"),
            (0 <= (self.expected_loss or 0) <= 1, "expected_loss must be in [0, 1]"),
            (self.unit in UNIT_MEANINGS, "unit must be 'subject' or None"),
            (0 < self.monte_carlo_share < 1, "monte_carlo_share must be in (0, 1)"),
        ):
            if not valid:
                raise ValueError(f"Evidence's {message}.")

    def certify(
        self,
        delta: float = 0.05,
        inequality: str | Inequality | None = None,
        *,
        n_candidates: int = 1,
    ) -> Certificate:
        """Bound the loss on new data.

        Parameters
        ----------
        delta : float, default=0.05
            The chance that the bound may be wrong.
        inequality : str or callable, optional
            "maurer", "langford_seeger", "pinsker" (Maurer's, relaxed), "catoni" (needs
            ``expected_loss``), "auto" (Maurer's and, where possible, Catoni's, sharing δ), or your
            own ``function(q, kl, n, delta)``, which must not decrease in q. Choose it before you
            look: the best of several calls is a search.
        n_candidates : int, default=1
            The number of models, fixed beforehand, of which this one was picked.

        Returns
        -------
        Certificate
        """
        check_delta(delta, n_candidates)
        inequality, assumptions = (
            self.inequality if inequality is None else inequality,
            self.assumptions,
        )
        if callable(inequality):
            name = getattr(inequality, "__name__", "custom")
            assumptions = (*assumptions, f"The user's inequality {name!r} is a valid bound.")
        claim = Claim(
            delta=float(delta),
            n_candidates=int(n_candidates),
            unit=self.unit,
            assumptions=assumptions,
            violations=self.violations,
            data_fingerprint=self.data_fingerprint,
            settings=self.settings,
        )
        loss, n, budget = float(self.mean_loss), int(self.n_samples), claim.budget()
        terms = None if self.n_terms is None else int(self.n_terms)
        shares = float(self.monte_carlo_share), bool(self.two_sided)
        pac_bayes = PacBayes(float(self.kl), float(self.prior_price), inequality, *shares)
        errors, labels = self.prior_errors, {"labels": self.classes, "found_labels": False}
        statement = Error().statement(Sample(np.empty(0)))
        statement = replace(statement, details=labels if self.classes else {})
        subjects = f"{loss:.2%} wrong, on {n:,} subjects, each counting once"
        record = claim.record(
            Error(),
            qualified(statement, self.unit, None, False),
            pac_bayes.limit(loss, n, terms, self.expected_loss, budget),
            observed=subjects if self.unit else tally(loss * n, n, "wrong"),
            predictor=self.predictor,
            majority_error=self.majority_error,
            prior_holdout_bound=None
            if errors is None
            else bounds.clopper_pearson(errors, n, budget.left),
            model_fingerprint=self.model_fingerprint,
        )
        return Certificate(**vars(record))
