"""Any risk, within each group of rows."""

from __future__ import annotations

from typing import Any

from .error_rates import MONITORED_GROUPS
from .risk import Risk

__all__ = ["MONITORED_GROUPS", "groupings"]


def groupings(risk: Risk) -> list[Any]:
    """Return the risk if it has `groups`."""
    return [risk] if hasattr(risk, "groups") else []
