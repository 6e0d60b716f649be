"""Proved bounds on a model's error on unseen data, and neural networks that certify themselves."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import bounds, capacity, datasets, risks
from ._certify.evidence import Evidence
from ._nets import parameters as _parameters
from ._nets.parameters import GaussianPrior, GeometricGrid
from ._show.certificate import Certificate, JointCertificate, NotRigorousWarning

if TYPE_CHECKING:
    from . import features, model_selection, plots, recipes
    from ._certify.monitor import Monitor
    from ._certify.predictions import certify_mean, certify_predictions, certify_threshold
    from ._certify.workflow import certify, matches, operating_point
    from ._nets.export.derandomizing import derandomize
    from ._nets.export.intervals import prediction_interval
    from ._nets.export.onnx_graph import to_onnx
    from ._nets.mlp_estimators import PACBayesMLPClassifier, PACBayesMLPRegressor
    from ._nets.torch_classifier import PACBayesTorchClassifier

__version__ = "0.4.0"

__all__ = [
    "Certificate",
    "Evidence",
    "GaussianPrior",
    "GeometricGrid",
    "JointCertificate",
    "Monitor",
    "NotRigorousWarning",
    "PACBayesMLPClassifier",
    "PACBayesMLPRegressor",
    "PACBayesTorchClassifier",
    "bounds",
    "capacity",
    "certify",
    "certify_mean",
    "certify_predictions",
    "certify_threshold",
    "datasets",
    "derandomize",
    "features",
    "matches",
    "model_selection",
    "operating_point",
    "plots",
    "prediction_interval",
    "recipes",
    "risks",
    "to_onnx",
]


_SUBMODULES = ("features", "model_selection", "plots", "recipes")
_HOMES = {
    "Monitor": "._certify.monitor",
    "PACBayesMLPClassifier": "._nets.mlp_estimators",
    "PACBayesMLPRegressor": "._nets.mlp_estimators",
    "PACBayesTorchClassifier": "._nets.torch_classifier",
    "certify": "._certify.workflow",
    "certify_mean": "._certify.predictions",
    "certify_predictions": "._certify.predictions",
    "certify_threshold": "._certify.predictions",
    "derandomize": "._nets.export.derandomizing",
    "matches": "._certify.workflow",
    "operating_point": "._certify.workflow",
    "prediction_interval": "._nets.export.intervals",
    "to_onnx": "._nets.export.onnx_graph",
}

# Stored pickles name the modules in which their classes were written at the time.
for _name in ("_certificate", "_classifier", "_evidence", "_regressor", "_torch_classifier"):
    sys.modules[f"{__name__}.{_name}"] = sys.modules[__name__]
for _name in ("_gaussian_prior", "_grids", "_recipe"):
    sys.modules[f"{__name__}.{_name}"] = _parameters


def __getattr__(name: str) -> Any:
    """Load torch on first use, so that the mathematics and certificates open without it."""
    if name in _SUBMODULES:
        return import_module(f".{name}", __name__)
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
