"""Translate fitted scikit-learn steps into ONNX. Only exact types are known, not subclasses."""

from __future__ import annotations

from numbers import Real
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline

from ..._data.cells import is_missing
from ..._data.sklearn_private import input_positions
from .onnx_nodes import Column, Graph, Output, columns_of
from .stock_readers import AS_NUMBERS, AS_SECONDS, AS_TEXT, AS_TRIMMED_TEXT, BY_NAME, Steps


class _Classification(NamedTuple):
    chosen: str  # each row's position among the model's classes
    probabilities: str
    width: int


def refusal(what: str) -> TypeError:
    return TypeError(
        f"to_onnx cannot convert {what}. It takes an MLP from derandomize or operating_point, "
        "behind steps that select, scale, impute, one-hot encode or apply PCA. For a torch "
        "module, use torch.onnx.export."
    )


def convert(graph: Graph, model: Any) -> list[Output]:
    """Add the whole model to the graph, and return what it outputs."""
    if not hasattr(model, "classes_"):
        return [_regress(graph, model, graph.columns)]
    labels = np.array(np.asarray(model.classes_).tolist())  # beside a string, a number becomes one
    chosen, probabilities, width = _classify(graph, model, graph.columns)
    return [
        Output("label", graph.add("Gather", labels, chosen), [], labels.dtype),
        Output("probabilities", probabilities, [width]),
    ]


def _regress(graph: Graph, model: Any, columns: list[Column]) -> Output:
    kind, columns = type(model), _by_name(graph, model, columns)
    if kind is FrozenEstimator:
        return _regress(graph, model.estimator, columns)
    if kind is Pipeline:
        return _regress(graph, model.steps[-1][1], _chain(graph, model.steps[:-1], columns))
    if kind is not MLPRegressor:
        raise refusal(f"a {kind.__name__}")
    x = _layers(graph, columns, model.coefs_, model.intercepts_, model.activation)
    x = _activate(graph, x, model.out_activation_)
    if model.n_outputs_ == 1:
        return Output("prediction", graph.add("Squeeze", x, [1]), [])
    return Output("prediction", x, [model.n_outputs_])


def _classify(graph: Graph, model: Any, columns: list[Column]) -> _Classification:
    kind, columns = type(model), _by_name(graph, model, columns)
    if kind is FrozenEstimator:
        return _classify(graph, model.estimator, columns)
    if kind is FixedThresholdClassifier:
        return _threshold(graph, model, columns)
    if kind is Pipeline and (scorer := _scorer_before_head(model)) is not None:
        classified, head = _classify(graph, scorer, columns), model[-1]
        scores = _affine(graph, classified.probabilities, head.coef_.T, head.intercept_)
        return classified._replace(chosen=graph.add("ArgMax", scores, axis=1, keepdims=0))
    if kind is Pipeline:
        return _classify(graph, model.steps[-1][1], _chain(graph, model.steps[:-1], columns))
    if kind is MLPClassifier:
        logits = _layers(graph, columns, model.coefs_, model.intercepts_, model.activation)
        return _from_logits(graph, logits, model.n_outputs_)
    if kind is LogisticRegression:
        logits = _affine(graph, graph.numbers(columns), model.coef_.T, model.intercept_)
        return _from_logits(graph, logits, len(model.coef_))
    raise refusal(f"a {kind.__name__}")


def _by_name(graph: Graph, step: Any, columns: list[Column]) -> list[Column]:
    """Put a frame's columns in their fitted order, if this is the first step to know the names."""
    names = list(getattr(step, "feature_names_in_", ())) if columns is graph.columns else []
    is_named = names and graph.table.names and set(names) <= set(graph.inputs)
    return [Column(str(name), 0, 1) for name in names] if is_named else columns


def _scorer_before_head(model: Pipeline) -> Any:
    """Find the classifier in an operating point with abstention or several classes."""
    method = getattr(model[0], "func", None)
    is_head = len(model) == 2 and type(model[-1]) is Perceptron
    return method.__self__ if is_head and method and method.__name__ == "predict_proba" else None


def _threshold(graph: Graph, model: Any, columns: list[Column]) -> _Classification:
    classified = _classify(graph, getattr(model, "estimator_", model.estimator), columns)
    if model.response_method == "decision_function":
        raise refusal("a threshold on decision_function")
    positive = 1 if model.pos_label is None else model.classes_.tolist().index(model.pos_label)
    score = graph.add("Gather", classified.probabilities, positive, axis=1)
    threshold = 0.5 if model.threshold == "auto" else float(model.threshold)
    is_positive = graph.add("GreaterOrEqual", score, threshold)
    return classified._replace(chosen=graph.add("Where", is_positive, positive, 1 - positive))


def _layers(
    graph: Graph, columns: list[Column], weights: list[Any], biases: list[Any], activation: str
) -> str:
    """Return the output of a network's last layer, before any activation."""
    x = _affine(graph, graph.numbers(columns), weights[0], biases[0])
    for matrix, bias in zip(weights[1:], biases[1:], strict=True):
        x = _affine(graph, _activate(graph, x, activation), matrix, bias)
    return x


def _from_logits(graph: Graph, x: str, width: int) -> _Classification:
    if width == 1:
        second = _activate(graph, x, "logistic")
        x = graph.add("Concat", graph.add("Sub", 1.0, second), second, axis=1)
    else:
        x = graph.add("Softmax", x, axis=1)
    return _Classification(graph.add("ArgMax", x, axis=1, keepdims=0), x, max(2, width))


def _affine(graph: Graph, x: str, matrix: Any, bias: Any) -> str:
    return graph.add("Add", graph.add("MatMul", x, _doubles(matrix)), _doubles(bias))


def _doubles(values: Any) -> np.ndarray:
    return np.asarray(values, dtype=np.float64)


def _activate(graph: Graph, x: str, name: str) -> str:
    if name == "logistic":  # onnxruntime's Sigmoid loses the small tail, where thresholds may lie
        return graph.add("Reciprocal", graph.add("Add", graph.add("Exp", graph.add("Neg", x)), 1.0))
    return graph.add(name.capitalize(), x)


def _chain(graph: Graph, steps: Steps, columns: list[Column]) -> list[Column]:
    """Convert steps in order. Those that only read cells are left out, as the inputs are typed."""
    names = [name for name, _ in steps]
    if AS_TRIMMED_TEXT in names or AS_TEXT in names:
        return _categories(graph, dict(steps), columns)
    if AS_SECONDS in names and graph.is_text(columns[0], if_undecided=False):
        raise refusal("times in an array of objects; pass a frame")
    last = max((i for i, name in enumerate(names) if name in (AS_NUMBERS, AS_SECONDS)), default=-1)
    for name, step in steps[last + 1 :]:
        columns = _by_name(graph, step, columns)
        columns = columns if name == BY_NAME else _transform(graph, step, columns)
    return columns


def _categories(graph: Graph, steps: dict[str, Any], columns: list[Column]) -> list[Column]:
    """One-hot encode columns of text, asking the export's own steps what each spelling means."""
    outputs = []
    for i, column in enumerate(columns):
        texts, names = steps["spelling"].categories_[i], steps["one-hot"].categories_[i].tolist()
        codes = np.zeros((len(texts), len(columns)), dtype=np.intp)
        codes[:, i] = np.arange(len(texts))
        meanings = steps["meaning"].transform(steps["offset"].transform(codes))[:, i]
        positions = dict(zip(texts.tolist(), map(names.index, meanings), strict=True))
        outputs += graph.one_hot(
            _text(graph, column), positions, len(names), AS_TRIMMED_TEXT in steps
        )
    return outputs


def _text(graph: Graph, column: Column) -> Column:
    if not graph.is_text(column, if_undecided=True):
        raise refusal("categories that arrive as an array of numbers")
    return column


def _transform(graph: Graph, step: Any, columns: list[Column]) -> list[Column]:
    kind = type(step)
    if step is None or step == "passthrough":
        return columns
    if kind is FrozenEstimator:
        return _transform(graph, step.estimator, columns)
    if kind is Pipeline:
        return _chain(graph, step.steps, columns)
    if kind is ColumnTransformer and not step.transformer_weights:
        return [
            output
            for name, branch, _ in step.transformers_
            if branch != "drop" and (own := input_positions(step, name))
            for output in _transform(graph, branch, [columns[i] for i in own])
        ]
    if isinstance(step, SelectorMixin) and kind.transform is SelectorMixin.transform:
        return [columns[i] for i in step.get_support(indices=True)]
    if kind is preprocessing.OneHotEncoder:
        return _one_hot(graph, step, columns)
    if kind is preprocessing.FunctionTransformer:
        return _function(graph, step.func, columns)
    if kind is SimpleImputer:
        return _impute(graph, step, columns)
    if kind is PCA:
        return _pca(graph, step, columns)
    operations, x = _scaling(step), graph.numbers(columns)
    for operator, values in operations:
        x = x if values is None else graph.add(operator, x, _doubles(values))
    return columns_of(x, len(columns))


def _pca(graph: Graph, step: Any, columns: list[Column]) -> list[Column]:
    """Project as scikit-learn does, which whitens a constant component by the least scale."""
    axes = step.components_.T
    x = _affine(graph, graph.numbers(columns), axes, -(step.mean_ @ axes))
    if step.whiten:
        scale = np.sqrt(step.explained_variance_)
        x = graph.add("Div", x, _doubles(np.maximum(scale, np.finfo(scale.dtype).eps)))
    return columns_of(x, axes.shape[1])


def _scaling(step: Any) -> list[tuple[str, Any]]:
    kind = None if getattr(step, "clip", False) else type(step)
    if kind is preprocessing.StandardScaler:
        return [("Sub", step.mean_ if step.with_mean else None), ("Div", step.scale_)]
    if kind is preprocessing.RobustScaler:
        return [("Sub", step.center_), ("Div", step.scale_)]
    if kind is preprocessing.MaxAbsScaler:
        return [("Div", step.scale_)]
    if kind is preprocessing.MinMaxScaler:
        return [("Mul", step.scale_), ("Add", step.min_)]
    raise refusal(f"the step {step!r}")


def _one_hot(graph: Graph, step: Any, columns: list[Column]) -> list[Column]:
    if step.drop is not None or step.min_frequency or step.max_categories:
        raise refusal("a OneHotEncoder that drops or merges categories")
    outputs = []
    for column, categories in zip(columns, step.categories_, strict=True):
        cells = categories.tolist()
        if all(is_missing(cell) or isinstance(cell, Real) for cell in cells):
            outputs += _one_hot_of_numbers(graph, column, cells)
        else:
            positions = {"" if is_missing(cell) else str(cell): k for k, cell in enumerate(cells)}
            outputs += graph.one_hot(_text(graph, column), positions, len(cells))
    return outputs


def _one_hot_of_numbers(graph: Graph, column: Column, cells: list[Any]) -> list[Column]:
    """One-hot encode by value, not by text: 1 prints as "1.0" once its column holds a NaN."""
    x, values = graph.numbers([column]), _doubles([np.nan if is_missing(c) else c for c in cells])
    both_missing = graph.add("And", graph.add("IsNaN", x), np.isnan(values))
    found = graph.add("Or", graph.add("Equal", x, values), both_missing)
    return columns_of(graph.as_double(found), len(cells))


def _impute(graph: Graph, step: Any, columns: list[Column]) -> list[Column]:
    fills = step.statistics_.tolist()
    if step.add_indicator or not is_missing(step.missing_values) or str in map(type, fills):
        raise refusal("a SimpleImputer that does more than fill in missing numbers")
    x = graph.numbers(columns)
    filled = columns_of(graph.add("Where", graph.add("IsNaN", x), _doubles(fills), x), len(fills))
    return [column for column, fill in zip(filled, fills, strict=True) if not is_missing(fill)]


def _function(graph: Graph, function: Any, columns: list[Column]) -> list[Column]:
    if function is None or function is np.asarray:
        return columns
    if getattr(function, "func", None) is np.zeros_like:
        shape = graph.add("Shape", graph.take(columns))
        x = graph.as_double(graph.add("ConstantOfShape", shape))
    elif getattr(function, "func", None) is np.ma.fix_invalid and "fill_value" in function.keywords:
        x = graph.numbers(columns)
        is_invalid = graph.add("Or", graph.add("IsNaN", x), graph.add("IsInf", x))
        x = graph.add("Where", is_invalid, float(function.keywords["fill_value"]), x)
    elif function is np.isnan:
        x = graph.as_double(graph.add("IsNaN", graph.numbers(columns)))
    elif function is np.arcsinh or repr(function) == repr(methodcaller("arcsinh")):
        x = _arcsinh(graph, graph.numbers(columns))
    else:
        raise refusal(f"a FunctionTransformer of {getattr(function, '__name__', function)}")
    return columns_of(x, len(columns))


def _arcsinh(graph: Graph, x: str) -> str:
    """Compute arcsinh from logarithms, as onnxruntime's Asinh takes no doubles."""
    # The limit keeps x² finite, and lets NaN through.
    size = graph.add("Abs", x)
    size = graph.add("Where", graph.add("Greater", size, 1e150), 1e150, size)
    root = graph.add("Sqrt", graph.add("Add", graph.add("Mul", size, size), 1.0))
    return graph.add("Mul", graph.add("Log", graph.add("Add", root, size)), graph.add("Sign", x))
