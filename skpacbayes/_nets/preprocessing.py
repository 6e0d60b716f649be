"""Decide how X is encoded, from the prior rows if there are any, and from no rows otherwise."""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from .._checks.steps import StepAudit, acts_row_by_row
from .._data.containers import on_copy
from .._data.settings import seed_in_place
from .._data.table import Table, holds_numbers
from .fitted.encoding import DenseEncoder, Encoder, PlainEncoder, SparseEncoder
from .settings import Settings

_NEEDS_LEARNED = (
    "Pass preprocessor='learned', which sets some rows aside to learn how to encode strings and "
    "missing values, or use prior='learned'."
)
_NEEDS_AUTO = "preprocessor='learned' handles strings and missing values."
_BAD_OUTPUT = "This is the preprocessor's output, which must be finite numbers."
# In units of a column's scale: how far a short tail reaches, and by what factor it is then spared.
# The first is no ratio of integers, which a scaler's rounding could put on either side of it.
_SHORT_TAIL = math.e**2
_STRETCH = 8
# Variances of a combination of scaled columns: that of rounding, and what the shrinking can swamp.
_EXACT_VARIANCE, _HIDDEN_VARIANCE = 1e-9, 3e-3
# Wider numeric rows tend to share one scale already, and a random prior then sees none of them.
_WIDEST_TABLE = 128
_COLLINEARITY_ROWS, _MOST_COLLINEAR = 2000, 100


class Encoding(NamedTuple):
    encoder: Encoder
    assumptions: tuple[str, ...] = ()
    learns: bool = False  # so the rows that it was given cannot be bound rows


def _fit_transformer(settings: Settings, table: Table, y: np.ndarray) -> Encoding:
    fitted = clone(settings.preprocessor)
    seed_in_place(fitted, settings.seeds.preprocessing)
    on_copy(fitted.fit, table.data, y)
    if not acts_row_by_row(fitted.transform, table.data, table.n_rows):
        raise ValueError(
            "The preprocessor's output for a row depends on chance or on the other rows passed "
            "with it, so no certificate could cover predict. Learn statistics in its fit method."
        )
    audit = StepAudit.of([("preprocessor", fitted)], scalers_cancel=False)
    # A frozen transformer is shared with its owner, who may refit it.
    encoder = PlainEncoder(copy.deepcopy(fitted), _BAD_OUTPUT)
    return Encoding(encoder, tuple(audit.assumptions), learns=bool(audit.fitted_steps))


def fit_encoder(
    settings: Settings,
    table: Table,
    y: np.ndarray,
    subjects: np.ndarray | None,
    *,
    encodes_by_default: bool,
) -> Encoding:
    """Fit the encoding on the prior rows, or else on a few that are set aside if it learns."""
    if settings.preprocessor is None:
        return Encoding(PlainEncoder(None, _NEEDS_AUTO))
    if not settings.scales_inputs:
        return _fit_transformer(settings, table, y)
    if settings.preprocessor == "auto" and not encodes_by_default:
        return Encoding(PlainEncoder(None, _NEEDS_LEARNED))
    encoder = SparseEncoder.fit(table) if table.is_sparse else DenseEncoder.fit(table, subjects)
    return Encoding(encoder, learns=True)


def needs_encoding(table: Table) -> bool:
    """Say, from its shape and types alone, whether X is a table rather than pixels or the like."""
    if table.n_columns <= _WIDEST_TABLE:
        return True
    return not (
        all(holds_numbers(list(table.data.dtypes))) if table.is_frame else table.is_numeric_array
    )


def straighten(encoder: Encoder, table: Table) -> tuple[Encoder, np.ndarray | None]:
    """Return an encoder that is nearly linear in the columns whose tails are short in `table`.

    Those come out smaller, so also return the factor that restores each output's size.
    """
    if not isinstance(encoder, DenseEncoder):
        return encoder, None
    gains = np.ones(encoder.width)
    for i, column in enumerate(encoder.numeric):
        reach = np.nanmax(np.abs(table.column(column) - encoder.center[i]))
        if reach < _SHORT_TAIL * encoder.scale[i]:
            gains[i] = _STRETCH
    return replace(encoder, scale=encoder.scale * gains[: len(encoder.scale)]), gains


def is_nearly_collinear(encoder: Encoder, table: Table) -> bool:
    """Say whether numeric columns differ by so little that shrinking their tails would hide it."""
    if not isinstance(encoder, DenseEncoder):
        return False
    sample = table.take(slice(0, _COLLINEARITY_ROWS))
    if not 1 < len(encoder.numeric) <= min(_MOST_COLLINEAR, sample.n_rows / 10):
        return False
    numbers = sample.numbers(encoder.numeric, "", encoder.kinds)
    scaled = np.nan_to_num((numbers - encoder.center) / encoder.scale)
    scaled = scaled.clip(-_SHORT_TAIL, _SHORT_TAIL)
    variances = np.linalg.eigvalsh(np.cov((scaled / np.maximum(scaled.std(0), 1e-6)).T))
    return bool(((variances > _EXACT_VARIANCE) & (variances < _HIDDEN_VARIANCE)).any())
