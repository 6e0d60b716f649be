"""The certificates that users hold: records that can show themselves."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from .._proof.record import DAMAGE, Ledger, Record, impossible_fields, stored_fields
from .._proof.verifying import verify
from . import report as _report
from .card import card
from .page import page


class NotRigorousWarning(UserWarning):
    """A condition of the proof is broken, so the number returned is not a guarantee."""


class Certificate(Record):
    """With probability at least ``1 - delta``, the model's risk on new data is at most ``bound``.

    ``print(certificate)`` explains it in plain words.

    Attributes
    ----------
    bound : float
        The upper limit on the risk, which is always a loss. With a baseline, it is on the model's
        risk minus the baseline's, so a bound below 0 proves the model better.
    at_least : float or None
        The floor under a metric, such as an accuracy or F1, if the risk is one minus it.
    lower_bound, at_most : float or None
        With ``two_sided=True``, the lower limit on the risk, and the ceiling over its metric.
    delta : float
        The chance, over the sample and the certificate's own random draws, that the limit is wrong.
    risk : str
        The name of what is bounded. "error" is the unweighted share of wrong predictions.
    meaning : str
        The same in words.
    observed : str
        What was seen on the bound rows, in words: "5 of 76 missed".
    empirical_risk : float
        The risk measured on the bound rows.
    empirical_risk_upper : float
        That, plus the price of having estimated it from finitely many draws: the loss that
        ``inequality`` was given.
    kl : float
        KL(posterior ‖ prior), in nats. For one drawn network w it is ln (dQ/dP)(w), and for a
        hold-out bound 0.
    n_samples : int
        The number of rows that the bound uses.
    inequality : str
        The inequality that gave ``bound``.
    rigorous : bool
        False if a condition of the proof is known to be broken. ``bound`` is then no guarantee.
        True means that none was noticed. It is no approval of the model, nor of the assumptions.
    violations : tuple of str
        The broken conditions, and how to mend them.
    assumptions : tuple of str
        The conditions that the library cannot check.
    ledger : mapping of str to float
        What each share of ``delta`` paid for. The shares sum to ``delta``.
    predictor : str
        Which predictions are covered.
    beta : float or None
        The parameter of Catoni's inequality, if that gave ``bound``.
    majority_error : float or None
        The error of always guessing the commonest class, on the same rows.
    prior_holdout_bound : float or None
        What a plain hold-out test would give for the prior's own network. It is for comparison and
        outside the ledger: the smaller of it and ``bound`` is not a certificate.
    model_fingerprint, data_fingerprint : str or None
        SHA-256 digests of the model and of the data.
    costs : tuple of tuples of float, or None
        The matrix, if the risk is a cost.
    unit : {"subject", None}
        "subject" if each subject counts once, and ``n_samples`` counts subjects.
    label : str, number or None
        The class, if the risk is one minus its recall or its precision.
    classes : tuple or None
        The order of the rows and columns of ``costs``.
    column : str or None
        The column that defines the group, if the risk is a group's error.
    version : str or None
        The release of skpacbayes that issued the certificate.
    settings : mapping or None
        The parameters of this package's classifier, as they were in ``fit``. "random_state" is an
        integer that repeats that fit, even if None was given.
    definition : mapping or None
        The risk as plain values: its "kind", its "range", the "metric" that it is one minus, and
        its parameters. Certificates from before release 0.3 have None here and in ``arithmetic``.
    arithmetic : mapping or None
        The "rule" that gave ``bound``, its inputs, and as "parts" the rules that it rests on.
    lower_arithmetic : mapping or None
        The same for ``lower_bound``.
    predictions_fingerprint : str or None
        A digest of the rows with the model's predictions, by which `matches` can know a model.
    """

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Rebuild a certificate from what `to_dict` gave, in this release or an earlier one.

        Impossible values raise a ValueError. Nothing is computed again: `verify` does that.
        """
        found = super().from_dict(values)
        try:
            _report.Report.of([found], found.delta, joint=False)
        except DAMAGE as error:
            raise ValueError(f"This certificate's definition is damaged: {error!r}") from error
        return found

    def verify(self) -> None:
        """Redo the arithmetic from the figures on record, and raise a ValueError if it fails.

        It checks that the recorded counts give the limits and the other figures, that they spend
        just the δ that the ledger grants them, and that the claim's name, words and range are those
        of the risk that was bounded. It cannot tell whether the counts were honestly taken.
        """
        verify(self)

    def to_html(self, about: Mapping[Any, Any] | None = None) -> str:
        """Return a page that stands alone, for an auditor to file and check.

        Parameters
        ----------
        about : mapping, optional
            Lines for the top of the page, such as the model's name, its owner, the data and a date.
        """
        return page([self], self.delta, False, about)

    def __str__(self) -> str:
        return str(_report.Report.of([self], self.delta, joint=False))

    def _repr_html_(self) -> str:
        return card([self], self.delta, joint=False)

    def __repr__(self) -> str:
        least = self.lower_bound
        lower = "" if least is None else f"lower_bound={0 - _report.rounded_up(-least)}, "
        return (
            f"Certificate(risk={self.risk!r}, {lower}bound={_report.rounded_up(self.bound)}, "
            f"delta={self.delta:g}, n_samples={self.n_samples}, rigorous={self.rigorous})"
        )


class JointCertificate(Mapping[str, Certificate]):
    """Certificates for several risks, by name, that all hold with probability ``1 - delta``.

    ``print(joint)`` shows them as a table. Each has its own share of δ as its ``delta``.

    Attributes
    ----------
    delta : float
    ledger : mapping of str to float
        The entries of all the certificates' ledgers, each led by its risk's name.
    rigorous : bool
    """

    def __init__(self, certificates: Iterable[Certificate], delta: float) -> None:
        given = list(certificates)
        self._certificates = {certificate.risk: certificate for certificate in given}
        self._delta = delta
        if len(self._certificates) < len(given):
            raise ValueError("Each risk may be asked for once only, under a name of its own.")
        if not math.isclose(math.fsum(c.delta for c in given), delta, rel_tol=1e-9):
            raise ValueError("The certificates' deltas must sum to the joint delta.")

    @property
    def delta(self) -> float:
        return self._delta

    @property
    def ledger(self) -> Mapping[str, float]:
        return Ledger(
            (f"{name}: {purpose}", share)
            for name, certificate in self.items()
            for purpose, share in certificate.ledger.items()
        )

    @property
    def rigorous(self) -> bool:
        return all(certificate.rigorous for certificate in self.values())

    def __getitem__(self, risk: str) -> Certificate:
        return self._certificates[risk]

    def __iter__(self) -> Iterator[str]:
        return iter(self._certificates)

    def __len__(self) -> int:
        return len(self._certificates)

    def verify(self) -> None:
        """Redo each certificate's arithmetic, as `Certificate.verify` does."""
        for name, certificate in self.items():
            try:
                certificate.verify()
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from error

    def to_dict(self) -> dict[str, Any]:
        """Return plain values, fit for ``json.dump``, with a format version."""
        certificates = [certificate.to_dict() for certificate in self.values()]
        version = max(certificate["format_version"] for certificate in certificates)
        return {"format_version": version, "delta": self.delta, "certificates": certificates}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> JointCertificate:
        """Rebuild the certificates from what `to_dict` gave, in this release or an earlier one."""
        fields = stored_fields(values)
        if "delta" not in fields or not isinstance(fields.get("certificates"), list | tuple):
            raise ValueError("This is not a joint certificate; try Certificate.from_dict.")
        if any(impossible_fields({"delta": fields["delta"]})):
            raise ValueError("This joint certificate's delta is impossible.")
        return cls(map(Certificate.from_dict, fields["certificates"]), fields["delta"])

    def to_html(self, about: Mapping[Any, Any] | None = None) -> str:
        """Return a page that stands alone, for an auditor to file and check.

        Parameters
        ----------
        about : mapping, optional
            Lines for the top of the page, such as the model's name, its owner, the data and a date.
        """
        return page(list(self.values()), self.delta, True, about)

    def __getstate__(self) -> dict[str, Any]:
        return self.to_dict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self.from_dict(state)))

    def __str__(self) -> str:
        return str(_report.Report.of(list(self.values()), self.delta, joint=True))

    def _repr_html_(self) -> str:
        return card(list(self.values()), self.delta, joint=True)

    def __repr__(self) -> str:
        limits = ", ".join(f"{name} <= {_report.rounded_up(c.bound)}" for name, c in self.items())
        return f"JointCertificate({limits}, delta={self.delta:g}, rigorous={self.rigorous})"
