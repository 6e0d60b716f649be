"""Rebuild an encoder and one network from stock parts, to run without torch or this package."""

from __future__ import annotations

import copy
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, OrdinalEncoder, StandardScaler

from ..._checks.steps import acts_row_by_row
from ..._data.cells import spell
from ..._data.containers import on_copy
from ..._data.table import Table
from ..fitted.encoding import TAIL_START, DenseEncoder, SparseEncoder, kinds_of
from ..fitted.predictor import MLPPredictor
from .stock_readers import AS_NUMBERS, BY_NAME, Steps, call, read_numbers, read_text, select_columns

_DENSE_CATEGORIES = 256  # with more in all, the one-hot columns are kept sparse


def export(
    predictor: MLPPredictor,
    weights: list[np.ndarray],
    temperature: float,
    upstream: tuple[tuple[str, Any], ...],
    table: Table,
) -> Any:
    """Return an MLPClassifier, or an MLPRegressor in y's units, in a Pipeline if it needs steps.

    `table` holds rows that the certificate scores. It shows the kind of container and its names,
    and it may get the export refused; what a cell means comes from the encoder alone.
    """
    encoder, weights = predictor.encoder, [matrix.copy() for matrix in weights]
    if predictor.classes is None:
        weights = predictor.in_target_units(weights)
    else:
        weights[-1] /= temperature
    sample = table.take(slice(0, 256))
    expected = encoder.transform(sample) @ weights[0][:-1]
    steps, given = list(copy.deepcopy(upstream)), sample.data
    if (select := select_columns(sample)) is not None:
        steps.append((BY_NAME, select))
        if sample.is_frame:
            if getattr(encoder, "transformer", None) is not None:
                select.feature_names_out = None  # the user's step must get the names as they are
            given = select.transform(given)
    if isinstance(encoder, DenseEncoder):
        step, weights[0] = _dense_step(encoder, table, weights[0])
        step.fit(given)
    elif isinstance(encoder, SparseEncoder):
        step = _sparse_step(encoder)
        weights[0][:-1] *= TAIL_START
    else:
        step = copy.deepcopy(encoder.transformer)
    inputs = given if step is None else on_copy(step.transform, given)
    numbers = inputs if sparse.issparse(inputs) else np.asarray(inputs, np.float64)
    tolerance = 1e-4 * np.abs(expected).max()
    if not np.allclose(numbers @ weights[0][:-1], expected, rtol=0, atol=tolerance) or not (
        step is None or acts_row_by_row(step.transform, given, sample.n_rows, inputs)
    ):
        raise ValueError(
            "Stock scikit-learn steps read this X differently. Convert its columns to numbers or "
            "strings, and fit again."
        )
    if step is not None:
        steps.append(("preprocessor", step))
    network = _network(weights, predictor, inputs)
    return Pipeline(_unique_names([*steps, ("network", network)])) if steps else network


def _unique_names(steps: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    names = [name for name, _ in steps]
    return [
        (f"{name}-{i}" if name in names[i + 1 :] else name, step)
        for i, (name, step) in enumerate(steps)
    ]


def _network(weights: list[np.ndarray], predictor: MLPPredictor, inputs: Any) -> Any:
    """Return a fitted scikit-learn network that has these weights and takes these inputs."""
    classes, sizes = predictor.classes, tuple(matrix.shape[1] for matrix in weights[:-1])
    network = (MLPRegressor if classes is None else MLPClassifier)(
        hidden_layer_sizes=sizes, activation=predictor.posterior.activation, random_state=0
    )
    # One step on a made-up row sets up the attributes; it leaves no trace of the data.
    row, n_outputs = np.zeros((1, len(weights[0]) - 1)), weights[-1].shape[1]
    if classes is None:
        network.partial_fit(row, np.zeros((1, n_outputs) if n_outputs > 1 else 1))
    else:
        network.partial_fit(row, classes[:1], classes=classes)
    if all(isinstance(name, str) for name in getattr(inputs, "columns", [0])):
        network.feature_names_in_ = np.array(inputs.columns, dtype=object)
    network.coefs_ = [matrix[:-1].copy() for matrix in weights]
    network.intercepts_ = [matrix[-1].copy() for matrix in weights]
    del network._optimizer, network._random_state  # skops would not restore the second as it was
    return network


def _fitted(step: Any, row: Any) -> Any:
    """Fit a step on a made-up row. It gives arrays, whatever `set_config` says."""
    return step.set_output(transform="default").fit(row)


# A ColumnTransformer's name, steps and columns, and the encoder's outputs that they stand for.
_Branch = tuple[str, Steps, list[int], list[int]]


def _numeric_branches(encoder: DenseEncoder, table: Table) -> list[_Branch]:
    # Format 1 recorded no kinds. A wrong one would make the export raise, and never misread.
    kinds = encoder.kinds or kinds_of(table, encoder.numeric.tolist())
    columns = zip(kinds, encoder.numeric, strict=True)
    names = np.array([kind if kind == "numbers" else f"{kind} {i}" for kind, i in columns])
    branches = []
    for name in np.unique(names).tolist():
        own, flags = np.flatnonzero(names == name), np.flatnonzero(names[encoder.flagged] == name)
        kind, row = kinds[own[0]], np.zeros((1, len(own)))
        scaler = _fitted(StandardScaler(), row)
        scaler.mean_, scaler.scale_ = encoder.center[own], encoder.scale[own] * TAIL_START
        steps = [
            *read_numbers(table, len(own), kind),
            ("scale", scaler),
            ("shrink", call(np.arcsinh, len(own))),
            # In place, and several times quicker than an imputer.
            ("fill", call(partial(np.ma.fix_invalid, copy=False, fill_value=0.0), len(own))),
            ("unmask", call(np.asarray, len(own))),
        ]
        flagging = [*read_numbers(table, len(flags), kind), ("flag", call(np.isnan, len(flags)))]
        flagged = encoder.numeric[encoder.flagged[flags]].tolist()
        branches += [
            (name, steps, encoder.numeric[own].tolist(), own.tolist()),
            (f"missing {name}", flagging, flagged, (len(kinds) + flags).tolist()),
        ]
    return branches


def _format_1_spellings(encoder: DenseEncoder, table: Table, i: int) -> list[list[str]]:
    """Derive the spellings of a model in format 1, which recorded none, from its categories."""
    categories, column = encoder.categories[i], int(encoder.categorical[i])
    words = [text for text in categories if isinstance(text, str)]
    as_bytes = {str(text.encode()): text for text in words if text.isascii()}
    spellings = spell(categories, as_bytes | {text: text for text in words}, loosely=False)
    lookup = {text: k for k, group in enumerate(spellings) for text in group}
    texts, codes = table.texts(column)
    found = np.array([lookup.get(text, -1) for text in texts])[codes]
    if (differs := found != encoder.positions(table, i)).any():
        raise ValueError(
            f"This model is from an earlier release, which did not record how to export "
            f"{texts[codes[differs.argmax()]]!r} in X's {table.name(column)}. Fit it again."
        )
    return spellings


def _categorical_branch(encoder: DenseEncoder, table: Table, as_sparse: bool) -> _Branch:
    """Look each cell's text up among the spellings, and one-hot encode what it spells."""
    used = [i for i, categories in enumerate(encoder.categories) if categories]
    if not used:
        return "categories", [], [], []
    texts, names, meanings, offsets, outputs = [], [], list[str](), [], list[int]()
    start = len(encoder.numeric) + len(encoder.flagged)
    for i in used:
        known = encoder.spellings
        groups = known[i] if known else _format_1_spellings(encoder, table, i)
        # A category is named by its own text, if that spells it, or else by its first spelling.
        named = {
            k: str(category) if str(category) in groups[k] else groups[k][0]
            for k, category in enumerate(encoder.categories[i])
            if groups[k]
        }
        texts.append([text for group in groups for text in group])
        names.append(list(named.values()))
        meanings.append(max(texts[-1], key=len) + " (unknown)")  # at the code -1
        offsets.append(len(meanings))
        meanings += [name for k, name in named.items() for _ in groups[k]]
        outputs += [start + k for k in named]
        start += len(groups)
    row = np.array([[column[0] for column in names]], dtype=object)
    codes = OrdinalEncoder(
        categories=texts, dtype=np.int64, handle_unknown="use_encoded_value", unknown_value=-1
    )
    one_hot = OneHotEncoder(categories=names, handle_unknown="ignore", sparse_output=as_sparse)
    steps = [
        *read_text(table, len(used), trim=encoder.spellings is not None),
        ("spelling", _fitted(codes, row)),
        ("offset", call(partial(np.add, np.array(offsets)), len(used))),
        ("meaning", call(partial(np.take, np.array(meanings, dtype=object)), len(used))),
        ("one-hot", _fitted(one_hot, row)),
    ]
    return "categories", steps, encoder.categorical[used].tolist(), outputs


def _dense_step(
    encoder: DenseEncoder, table: Table, first: np.ndarray
) -> tuple[ColumnTransformer, np.ndarray]:
    """Return the step, and the first layer's weights rearranged to match its output."""
    first[: len(encoder.numeric)] *= TAIL_START
    as_sparse = sum(map(len, encoder.categories)) > _DENSE_CATEGORIES
    categorical = _categorical_branch(encoder, table, as_sparse)
    branches = [b for b in (*_numeric_branches(encoder, table), categorical) if b[2]]
    # If no column had anything to teach, the network has one input, always 0.
    zeros = [("zeros", call(partial(np.zeros_like, dtype=float), 1))]
    branches = branches or [("nothing", zeros, [0], [0])]
    step = ColumnTransformer(
        [(name, FrozenEstimator(Pipeline(steps)), _run(own)) for name, steps, own, _ in branches],
        sparse_threshold=float(as_sparse),
    ).set_output(transform="default")
    return step, first[[*(output for *_, outputs in branches for output in outputs), -1]]


def _run(columns: list[int]) -> list[int] | slice:
    """Return neighbouring columns as a slice, which an array gives without a copy."""
    start, stop = columns[0], columns[-1] + 1
    return slice(start, stop) if columns == list(range(start, stop)) else columns


def _sparse_step(encoder: SparseEncoder) -> Pipeline:
    width = len(encoder.scale)
    row = sparse.csr_matrix((1, width))
    scaler = _fitted(MaxAbsScaler(), row)
    scaler.scale_ = encoder.scale * TAIL_START
    imputer = SimpleImputer(strategy="constant", fill_value=0.0, keep_empty_features=True)
    return Pipeline(
        [
            (AS_NUMBERS, call(partial(sparse.csr_matrix, dtype=np.float64), width)),
            ("scale", scaler),
            ("shrink", call(methodcaller("arcsinh"), width)),
            ("fill", _fitted(imputer, row)),
        ]
    )
