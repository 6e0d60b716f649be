"""What a certificate can bound besides the overall error. Pass these as ``risk=``.

Decide on the risks before you look at the model's results. Several risks in one call share δ.
"""

from __future__ import annotations

from collections.abc import Sequence

from ._proof.error_rates import ClassError, Cost, FalseAlarm, PredictionError
from ._proof.groups import ByGroup, GroupError
from ._proof.losses import ErrorQuantile, Loss, MeanError, Tolerance
from ._proof.metrics import F1, BalancedError, Gap, MacroF1, RocAuc
from ._proof.risk import Risk, Statement
from ._proof.sample import Mean
from ._proof.score_losses import Brier, TopK

__all__ = [
    "F1",
    "BalancedError",
    "Brier",
    "ByGroup",
    "ClassError",
    "Cost",
    "ErrorQuantile",
    "FalseAlarm",
    "Gap",
    "GroupError",
    "Loss",
    "MacroF1",
    "Mean",
    "MeanError",
    "PredictionError",
    "Risk",
    "RocAuc",
    "Statement",
    "Tolerance",
    "TopK",
]

RiskLike = str | Risk | Sequence[str | Risk] | None

# Pickles name this module, wherever the classes are written.
for _name in __all__:
    globals()[_name].__module__ = __name__
