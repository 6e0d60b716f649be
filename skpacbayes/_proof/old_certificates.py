"""Read from a certificate of format 1 or 2 what format 3 stores as fields.

This is the only code that looks into names and sentences, and these are stored tags by now.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

_FORMAT_1_COST = "the model's mean cost for a new row"
_GROUP = "the share of new rows in the group "
_SEARCH = re.compile(r"search: the other \d+ of (\d+) candidates")
_HELD_OUT = ("clopper_pearson", "chernoff", "betting", "order statistic", "ordered tests")
_METRICS = {
    "error": "accuracy",
    "class_error": "recall",
    "prediction_error": "precision",
    "group_error": "accuracy",
    "false_alarm": "specificity",
    "answered_error": "accuracy",
    "abstention": None,
}


def old_definition(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return what can be known of the risk and its proof from a certificate's other fields."""
    proof: dict[str, Any] = {"held_out": fields.get("inequality") in _HELD_OUT}
    if search := _SEARCH.search(str(fields.get("ledger"))):
        proof["n_candidates"] = int(search[1])
    return _old_risk(fields) | proof


def _old_risk(fields: Mapping[str, Any]) -> dict[str, Any]:
    meaning, kind = str(fields.get("meaning")), str(fields.get("risk")).partition("[")[0]
    if fields.get("costs") is not None or meaning == _FORMAT_1_COST:
        return {"kind": "cost", "metric": None, "range": (None, None), "is_share": False}
    shared = {"range": (0.0, 1.0), "is_share": True}
    if meaning.startswith(_GROUP):
        group = str(fields.get("risk")).partition("[")[2].removesuffix("]")
        return {"kind": "group_error", "metric": "accuracy", "group": group, **shared}
    return {"kind": kind, "metric": _METRICS.get(kind), **shared}


def old_arithmetic(fields: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the record of the last inequality, if the certificate has all that it was given."""
    name, n, loss = fields["inequality"], fields["n_samples"], fields["empirical_risk_upper"]
    delta = fields["ledger"].get(f"inequality: {name}")
    if delta is None or not old_definition(fields)["is_share"]:
        return None
    exact, kl = {"loss": loss, "n": n}, fields["kl"]
    if name in ("maurer", "langford_seeger", "pinsker"):
        inputs = {"rule": "pac_bayes", "parts": [{"rule": "exact_loss", **exact}], "name": name}
        return {**inputs, "kl": kl, "delta": delta}
    records = {
        "trivial": {},
        "clopper_pearson": {"errors": round(loss * n), "n": n},
        "disintegrated": {**exact, "log_ratio": kl},
        "catoni": {**exact, "n_terms": None, "kl": kl, "beta": fields["beta"]},
    }
    return {"rule": name, **records[name], "delta": delta} if name in records else None


def may_be_log_ratio(fields: Mapping[str, Any]) -> bool:
    return fields.get("inequality") in ("disintegrated", "ratio of two bounds")


def may_be_below_measured(fields: Mapping[str, Any]) -> bool:
    return any("one voter" in text for text in fields["ledger"])
