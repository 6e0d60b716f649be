"""Displays in scikit-learn's manner. They need matplotlib, which the ``plot`` extra installs."""

from ._band import PredictionBandDisplay
from ._bounds import BoundDisplay, RiskDisplay
from ._trade_off import TradeOffDisplay
from ._training import PosteriorDisplay, TrainingCurveDisplay

__all__ = [
    "BoundDisplay",
    "PosteriorDisplay",
    "PredictionBandDisplay",
    "RiskDisplay",
    "TradeOffDisplay",
    "TrainingCurveDisplay",
]

# Pickles name this module, wherever the classes are written.
for _name in __all__:
    globals()[_name].__module__ = __name__
