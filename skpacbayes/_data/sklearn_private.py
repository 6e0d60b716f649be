"""All that the package takes from scikit-learn's private names, which a release may move."""

from collections.abc import Mapping
from typing import Any

from scipy import sparse
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._search_successive_halving import (
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
)
from sklearn.model_selection._split import GroupsConsumerMixin
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import _check_n_features as check_n_features
from sklearn.utils.validation import _num_samples

__all__ = [
    "BaseSearchCV",
    "GroupsConsumerMixin",
    "HalvingGridSearchCV",
    "HalvingRandomSearchCV",
    "HasMethods",
    "Interval",
    "StrOptions",
    "check_n_features",
    "count_rows",
    "input_positions",
    "safe_indexing",
]


def count_rows(X: Any) -> int:
    """Count the rows of an array, a frame, a list, or a dict of those."""
    is_columns = isinstance(X, Mapping) and not sparse.issparse(X)  # a DOK matrix is a dict
    return count_rows(next(iter(X.values()))) if is_columns and X else _num_samples(X)


def input_positions(transformer: Any, branch: str) -> list[int]:
    """Return the columns that a fitted ColumnTransformer gives to one of its branches."""
    return list(transformer._transformer_to_input_indices[branch])
