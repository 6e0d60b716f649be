"""Export whole networks that are drawn from a fitted MLP, with no rows at hand and no proof."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import check_array

from ..._checks.reuse import record_origin
from ..._data.table import Table
from ..fitted.encoding import DenseEncoder, PlainEncoder, SparseEncoder
from . import stock
from .stock_readers import AS_NUMBERS, BY_NAME, select_columns

_NO_TIME = {"dates": np.datetime64("NaT", "ns"), "durations": np.timedelta64("NaT", "ns")}


def draw_models(estimator: Any, n_models: int, seed: int) -> list[Any]:
    model, stream, table = estimator._model, np.random.RandomState(seed), _blank_row(estimator)
    predictor, steps = model.predictor, []
    if (transformer := getattr(predictor.encoder, "transformer", None)) is not None:
        # No row can be made up for the user's own step, so its output is taken without names.
        if (select := select_columns(table)) is not None:
            steps.append((BY_NAME, select.set_params(feature_names_out=None)))
        as_numbers = FunctionTransformer(partial(check_array, accept_sparse=True))
        steps += [("preprocessor", transformer), (AS_NUMBERS, as_numbers)]
        table = Table(np.zeros((1, len(predictor.posterior.means[0]) - 1)))
        predictor = replace(predictor, encoder=PlainEncoder(None, ""))

    def draw() -> Any:
        weights = predictor.posterior.draw(stream)
        fixed = stock.export(predictor, weights, model.temperature, (), table)
        fixed = Pipeline([*copy.deepcopy(steps), ("network", fixed)]) if steps else fixed
        record_origin(fixed, estimator, (), model.supplied(estimator))
        return fixed

    return [draw() for _ in range(n_models)]


def _blank_row(estimator: Any) -> Table:
    """Make up a row in the kind of container that `fit` saw, which shapes an export's steps."""
    encoder, width = estimator._model.predictor.encoder, getattr(estimator, "n_features_in_", 1)
    names = list(getattr(estimator, "_column_names", getattr(estimator, "feature_names_in_", ())))
    # Earlier releases did not record the container.
    guess = (
        "pandas" if names else None,
        "sparse" if isinstance(encoder, SparseEncoder) else "object",
    )
    library, cells = estimator._model.container or guess
    if cells == "sparse":
        row = sparse.csr_matrix((1, width))
        return Table(
            import_module(library).DataFrame.sparse.from_spmatrix(row, columns=names)
            if library
            else row
        )
    row = np.full((1, width), np.nan if isinstance(encoder, DenseEncoder) else 0.0)
    if library is None:
        return Table(row.astype(cells))
    if library == "pandas":
        return Table(import_module(library).DataFrame(row, columns=names))
    if library == "polars":
        return Table(import_module(library).DataFrame(row, schema=names, orient="row"))
    # An Arrow table is read as one array, whose type follows from those of all its columns.
    columns = [*row.T]
    if isinstance(encoder, DenseEncoder):
        for column in encoder.categorical:
            columns[column] = np.array([None])
        for column, kind in zip(encoder.numeric, encoder.kinds, strict=True):
            columns[column] = np.array([_NO_TIME.get(kind, np.nan)])
    return Table(import_module(library).table(columns, names=names))


def container_of(table: Table) -> tuple[str | None, str]:
    """Return the library of X's frame, if it was one, and how its cells were stored."""
    dense = "float" if table.is_numeric_array else "object"
    return table.library, "sparse" if table.is_sparse else dense
