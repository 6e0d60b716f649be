"""Tell whether a model, or an ONNX graph of it, is the one that a certificate was issued for."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.cells import is_from
from .._data.containers import on_copy
from .._data.fingerprints import digest, predictions_fingerprint, same_predictions
from .._data.rows import chunks
from .._data.table import Table
from .._show.certificate import Certificate, JointCertificate
from .wrapped_model import Certifiable

FINGERPRINT_KEY = "model_fingerprint"  # in a graph's metadata
_TEXT = "tensor(string)"
_LEAST_WIDTH = 512  # that a batch allows for, as one-hot codes and layers widen a row


def matches_model(certificate: Certificate | JointCertificate, model: Any, X: Any) -> bool:
    """Compare a model with the certificate's fingerprints. X holds the certified rows, or is None.

    Another library may store one model in several ways, so given X, its model is known by its
    outputs. An ONNX graph must name the certified model and, given X, predict as that did.
    """
    members = certificate.values() if isinstance(certificate, JointCertificate) else [certificate]
    contents = {member.model_fingerprint for member in members}
    outputs = {member.predictions_fingerprint or "" for member in members}
    can_predict = X is not None and all(outputs)
    if is_graph(model):
        session = open_session(model)
        named = session.get_modelmeta().custom_metadata_map.get(FINGERPRINT_KEY, "")
        return contents == {named} and (
            not can_predict or _predicts(outputs, lambda X: run(session, Table(X))[0], X, None)
        )
    is_ours = isinstance(model, Certifiable) and not hasattr(model, "best_estimator_")
    if can_predict and hasattr(model, "predict") and not is_ours:
        return _predicts(outputs, model.predict, X, model)
    # A certificate is stored in the oldest format that holds it, so one of format 3 may be new.
    formats = (4, 3) if certificate.to_dict()["format_version"] >= 3 else (2,)
    return any(contents == {digest(model, as_in_format=one)} for one in formats)


def _predicts(recorded: set[str], predict: Callable[[Any], Any], X: Any, scorer: Any) -> bool:
    try:
        found = predictions_fingerprint(X, on_copy(predict, X), scorer, like=min(recorded))
    except Exception:  # of any library; the certified model could read the certified rows
        return False
    return all(same_predictions(one, found) for one in recorded)


def is_graph(model: Any) -> bool:
    """Tell whether this is an ONNX model, a session of one, its file's path or its bytes."""
    return (
        isinstance(model, str | bytes | os.PathLike)
        or is_from("onnx", model, "ModelProto")
        or is_from("onnxruntime", model, "InferenceSession")
    )


def open_session(graph: Any) -> Any:
    from onnxruntime import InferenceSession

    if isinstance(graph, InferenceSession):
        return graph
    source = graph.SerializeToString() if is_from("onnx", graph, "ModelProto") else graph
    return InferenceSession(source, providers=["CPUExecutionProvider"])


def run(session: Any, table: Table) -> list[np.ndarray]:
    """Return the graph's outputs. It takes dense rows, so wide ones go in a few at a time."""
    batches = map(table.take, chunks(table.n_rows, max(table.n_columns, _LEAST_WIDTH)))
    outputs = [session.run(None, _feed(session.get_inputs(), batch)) for batch in batches]
    return list(map(np.concatenate, zip(*outputs, strict=True)))


def _feed(inputs: list[Any], table: Table) -> dict[str, np.ndarray]:
    """Give a graph's one input all the columns, or each input the column of its name or place."""
    if len(inputs) == 1:
        return {inputs[0].name: _cells(table, np.arange(table.n_columns), inputs[0].type)}
    places = {str(name): place for place, name in enumerate(table.names)}
    return {
        given.name: _cells(table, np.array([places.get(given.name, place)]), given.type)
        for place, given in enumerate(inputs)
    }


def _cells(table: Table, columns: np.ndarray, onnx_type: str) -> np.ndarray:
    if onnx_type == _TEXT:
        printed = (table.texts(int(column)) for column in columns)
        return np.column_stack([np.array(texts, dtype=object)[codes] for texts, codes in printed])
    element = onnx_type.removeprefix("tensor(").removesuffix(")")
    numbers = table.numbers(columns, "The graph takes numbers or times there.")
    return numbers.astype(np.float32 if element == "float" else element, copy=False)
