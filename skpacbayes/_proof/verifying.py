"""Check that a risk is a certificate's own."""

from __future__ import annotations

from .record import Record
from .risk import Output, Risk, risk_class


def watched_risk(record: Record, own: Risk | None) -> Risk:
    """Return the one mean that a monitor watches: rebuilt from the record, or the user's `own`."""
    if own is None:
        return risk_class(record).rebuild(record)
    if not isinstance(own, Risk) or own.kind != record._definition["kind"]:
        raise ValueError(f"risk must be the one that gave {record.risk!r}, not {own!r}.")
    if type(own).limit is not Risk.limit or own.reads is not Output.PREDICTIONS:
        raise ValueError("A Monitor watches one mean of a loss on the model's predictions.")
    return own
