"""Convert a fixed model to ONNX, and check the result with onnxruntime."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._certify.matching import FINGERPRINT_KEY, open_session, run
from ..._data.containers import on_copy
from ..._data.fingerprints import digest
from ..._data.table import Table

if TYPE_CHECKING:
    from onnx import ModelProto

# scikit-learn may compute in float32, or scale float32 rows before it goes on in float64.
_PROBABILITY_TOLERANCE = 1e-2
_SPREAD_TOLERANCE = 1e-3  # of a regressor's predictions
_ROUNDING_STEPS = 1024


def to_onnx(model: Any, X: Any) -> ModelProto:
    """Convert a fixed model to ONNX, with its encoding of numbers, strings and missing values.

    Needs onnx and onnxruntime, which are the package's extra ``onnx``.

    Parameters
    ----------
    model : MLPClassifier, MLPRegressor, Pipeline or FixedThresholdClassifier
        A model from `derandomize`, `operating_point` or `prediction_interval`.
    X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        Rows such as the model will get. They name its inputs, and onnxruntime must give each the
        model's own prediction. An array or a sparse matrix becomes one dense input, "X", of its
        dtype. A frame becomes one input of shape (n, 1) for each column: strings for categories,
        with "" if missing, and doubles otherwise, with NaN if missing and times in seconds since
        1970. No other runtime is checked.

    Returns
    -------
    onnx.ModelProto
        A classifier's outputs are the labels, then the classes' probabilities. A regressor's one
        output is its prediction. The metadata holds the certificate's ``model_fingerprint``.

    Raises
    ------
    TypeError
        If the model has a part that cannot be converted.
    ValueError
        If onnxruntime and the model disagree on X.
    """
    try:
        import onnxruntime  # noqa: F401

        from .onnx_nodes import Graph
        from .onnx_steps import convert, refusal
    except ImportError as error:
        raise ImportError("to_onnx needs the onnx extra: pip install onnx onnxruntime") from error

    if not hasattr(model, "predict"):
        raise refusal(f"a {type(model).__name__}")
    check_is_fitted(model)
    table = Table(X)
    graph = Graph(table)
    expected = on_copy(model.predict, X)  # the model is the judge of what X may hold
    proto = graph.finish(convert(graph, model))
    proto.metadata_props.add(key=FINGERPRINT_KEY, value=digest(model))

    outputs = run(open_session(proto), table)
    if hasattr(model, "classes_"):
        agrees = _same_classes(model, X, expected, *outputs)
    else:
        agrees = _same_numbers(expected, *outputs)
    if not agrees.all():
        raise ValueError(
            f"onnxruntime and the model disagree on {(~agrees).sum()} of X's rows, first on row "
            f"{agrees.argmin()}, so the certificate would not cover the graph. Give X the "
            "columns, in the order and of the types, that the model was certified on."
        )
    return proto


def _same_classes(
    model: Any, X: Any, expected: np.ndarray, labels: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    classes = np.asarray(model.classes_).tolist()
    as_written = dict(zip(classes, np.array(classes).tolist(), strict=True))
    scores = model.predict_proba if hasattr(model, "predict_proba") else model[0].transform
    is_near = np.abs(probabilities - on_copy(scores, X)) <= _PROBABILITY_TOLERANCE
    return (labels == np.array([as_written[label] for label in expected.tolist()])) & is_near.all(1)


def _same_numbers(expected: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Tell for each row whether two predictions differ by no more than rounding explains."""
    sizes = np.abs(expected)
    spread = np.median(np.abs(expected - np.median(expected)))
    rounding = _ROUNDING_STEPS * np.finfo(expected.dtype).eps * (sizes + np.median(sizes))
    is_near = np.abs(found - expected) <= _SPREAD_TOLERANCE * spread + rounding
    return np.asarray(is_near.reshape(len(found), -1).all(1))
