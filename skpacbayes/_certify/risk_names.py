"""The risks that have a name, most of them scikit-learn's, and advice for the names that do not."""

from __future__ import annotations

import difflib
from dataclasses import replace
from typing import Any

from .. import risks
from .._proof.error_rates import Error
from .._proof.sample import Sample, some_of
from ..risks import ByGroup, Risk

_NAMED: dict[str, Risk] = {
    "error": Error(),
    "class_error": risks.ClassError(),
    "prediction_error": risks.PredictionError(),
    "accuracy": Error(),
    "balanced_accuracy": risks.BalancedError(),
    "f1": risks.F1(),
    "f1_macro": risks.MacroF1(),
    "roc_auc": risks.RocAuc(),
    "recall": risks.ClassError(1),
    "precision": risks.PredictionError(1),
    "specificity": risks.FalseAlarm(1),
    "brier": risks.Brier(),
}
# These speak of the class 1 in a problem of two classes. Each has a risk that names its class.
_BINARY = {
    "f1": "risks.F1(pos_label), or 'f1_macro' for the mean over the classes",
    "recall": "risks.ClassError(label), or 'class_error' for every class",
    "precision": "risks.PredictionError(label), or 'prediction_error' for every class",
    "specificity": "risks.FalseAlarm(label)",
}
# What to pass, and the names under which people look for it.
_FOR_CLASSES = {repr(name): name for name in _NAMED} | {
    "'accuracy'": "accuracy acc f1_micro precision_micro recall_micro",
    "'balanced_accuracy'": "balanced_accuracy recall_macro",
    "'prediction_error'": "prediction_error precision_macro",
    "'precision'": "precision ppv average_precision",
    "'recall'": "recall sensitivity tpr",
    "'roc_auc'": "roc_auc auc auroc gini",
    "'brier'": "brier brier_score_loss mean_squared_error mse",
    "risks.TopK(k)": "top_k top_k_accuracy",
    "risks.Loss(function, low, high, scores=True), with a clipped log loss": "log_loss",
}
_FOR_NUMBERS = {
    "risks.MeanError(cap)": "mean_absolute_error mean_error error mae",
    "risks.MeanError(cap, squared=True)": "mean_squared_error root_mean_squared_error mse rmse r2",
    "risks.MeanError(cap, relative=True)": "mean_absolute_percentage_error mape",
    "risks.ErrorQuantile(0.5)": "median_absolute_error",
    "risks.ErrorQuantile(share)": "error_quantile max_error",
    "risks.Tolerance(atol, rtol)": "tolerance",
}


def named_risk(item: Any, has_classes: bool | None = None) -> Risk:
    """Return a risk, given it or its name. `has_classes` says what advice suits the model."""
    if isinstance(item, ByGroup) and isinstance(item.risk, str):
        return replace(item, risk=named_risk(item.risk, has_classes))
    if isinstance(item, Risk):
        return item
    if isinstance(item, str) and item in _NAMED:
        return _NAMED[item]
    advice = f" The nearest is {_nearest(item, has_classes)}." if isinstance(item, str) else ""
    raise ValueError(
        f"risk must be one of {list(_NAMED)}, an object from skpacbayes.risks, or a list of "
        f"those; got {item!r:.100}.{advice}"
    )


def _nearest(name: str, has_classes: bool | None) -> str:
    tables = {True: _FOR_CLASSES, False: _FOR_NUMBERS, None: _FOR_CLASSES | _FOR_NUMBERS}
    advice = {key: text for text, keys in tables[has_classes].items() for key in keys.split()}
    wanted = name[:100].lower().removeprefix("neg_").removesuffix("_score")
    return advice[difflib.get_close_matches(wanted, advice, n=1, cutoff=0)[0]]


def ungrouped(item: Any) -> Any:
    return item.risk if isinstance(item, ByGroup) else item


def is_about_each_class(risk: Risk) -> bool:
    is_average = isinstance(risk, risks.BalancedError | risks.MacroF1)
    return is_average or risk in (risks.ClassError(), risks.PredictionError())


def check_two_classes(name: str | Risk, sample: Sample) -> None:
    """Refuse a name that would score the class 1 alone among several, or among other labels."""
    is_binary = isinstance(name, str) and name in _BINARY
    if is_binary and sample.classes and (sample.n_listed > 2 or 1 not in sample.classes):
        raise ValueError(
            f"{name!r} is for two classes, one of them with the label 1, and these are "
            f"{some_of(sample.listed)}. Name the class, with {_BINARY[str(name)]}."
        )
