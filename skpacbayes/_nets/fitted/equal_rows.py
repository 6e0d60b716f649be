"""Decide which of several equal rows is which, where a group or a weight tells them apart.

`fit` knows a row by its encoded values and its label. Rows that agree in those can swap places when
they come back in another order, and what else belongs to them must not end up with another subject.
"""

from __future__ import annotations

import numpy as np

from ..._data.rows import combine, mix
from ..._proof.sample import Sample
from .model import FittedModel

_SAME_ORDER = (
    "Equal rows of different subjects are in the order that fit saw. Pass subjects= to certify to "
    "have that checked."
)


def hash_extras(sample: Sample) -> np.ndarray:
    """Hash each row's groups and weight."""
    hashes = np.zeros(len(sample.truth), dtype=np.uint64)
    for grouping in sample.groups.values():
        hashes = combine(hashes, grouping.codes)
    return hashes if sample.weights is None else combine(hashes, sample.weights.view(np.uint64))


def settle(
    model: FittedModel,
    order: np.ndarray,
    cells: np.ndarray,
    subjects: np.ndarray | None,
    extras: np.ndarray,
) -> tuple[np.ndarray, np.ndarray | None, tuple[str, ...]]:
    """Return where each training row is among the given ones, their subjects, and assumptions.

    `order` is one such matching. The other arrays hash the given rows, in the given order.
    """
    own, n = model.training_set.hashes, len(order)
    given = own[np.argsort(order)]
    if (own_cells := model.training_set.cell_hashes) is not None:
        own, given = _refined(own, given, own_cells, cells) or (own, given)
    order = _pair(own, given, np.arange(n))
    if subjects is None and model.subjects is not None:
        if not _is_ambiguous(own, model.subjects, extras[order]):
            return order, model.subjects, ()
        if np.array_equal(own, given):
            return order, model.subjects, (_SAME_ORDER,)
        raise ValueError(
            "These rows are in another order than in fit, and equal rows of different subjects "
            "differ in their group, weight or baseline. Pass subjects= too, so that each can be "
            "given to its own subject."
        )
    if subjects is not None and model.subjects is not None:
        for named in (subjects, _renamed(model.subjects, own, subjects, given, extras)):
            if named is not None and (keys := _refined(own, given, model.subjects, named)):
                return _pair(*keys, extras), model.subjects, ()
    if subjects is not None:
        _check_larger_subjects(model, subjects[order])
        extras = combine(extras, subjects)
    order = _pair(own, given, _shuffled(given, extras, model.monte_carlo_seed))
    return order, None if subjects is None else subjects[order], ()


def _pair(own: np.ndarray, given: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return `order` with given[order] == own, taking equal ones in the order of their `ranks`."""
    order = np.empty(len(own), dtype=np.intp)
    order[np.argsort(own, kind="stable")] = np.lexsort((ranks, given))
    return order


def _refined(
    own: np.ndarray, given: np.ndarray, own_more: np.ndarray, given_more: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return finer keys for both sides, if they still match."""
    own, given = combine(own, own_more), combine(given, given_more)
    return (own, given) if np.array_equal(np.sort(own), np.sort(given)) else None


def _shuffled(keys: np.ndarray, extras: np.ndarray, seed: int) -> np.ndarray:
    """Return ranks that are as good as random, and the same in any order of the rows.

    `fit` could not tell equal rows apart, so a random matching is as likely as the true one. A
    sorted one is not: it would tie each group to its own stretch of the split.
    """
    hashes = combine(keys, extras)
    by_hash, copies = np.argsort(hashes, kind="stable"), np.empty(len(keys), dtype=np.intp)
    copies[by_hash] = np.arange(len(keys)) - np.searchsorted(hashes[by_hash], hashes[by_hash])
    return combine(combine(hashes, copies), combine(hashes.sum(keepdims=True), seed))


def _is_ambiguous(keys: np.ndarray, subjects: np.ndarray, extras: np.ndarray) -> bool:
    """Tell whether some equal rows differ both in their subject and in what else they have."""

    def mixed(values: np.ndarray) -> np.ndarray:
        first = np.unique(combine(keys, values), return_index=True)[1]
        distinct, counts = np.unique(keys[first], return_counts=True)
        return np.asarray(distinct[counts > 1])

    return bool(len(np.intersect1d(mixed(subjects), mixed(extras))))


def _renamed(
    own: np.ndarray, own_keys: np.ndarray, given: np.ndarray, keys: np.ndarray, extras: np.ndarray
) -> np.ndarray | None:
    """Return `fit`'s IDs for subjects that come under other names, by the rows that each has."""
    own_ids, own_codes = np.unique(own, return_inverse=True)
    codes = np.unique(given, return_inverse=True)[1]
    if codes.max() != own_codes.max():
        return None
    contents = _sums(codes, keys)
    ranks = _shuffled(contents, _sums(codes, combine(keys, extras)), 0)
    return np.asarray(
        own_ids[np.argsort(_pair(_sums(own_codes, own_keys), contents, ranks))][codes]
    )


def _sums(codes: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    sums = np.zeros(codes.max() + 1, dtype=np.uint64)
    np.add.at(sums, codes, mix(hashes.copy()))
    return sums


def _check_larger_subjects(model: FittedModel, given: np.ndarray) -> None:
    """Allow subjects that `fit` did not know, if they only join its own and shaped nothing."""
    own = np.arange(len(given), dtype=np.uint64) if model.subjects is None else model.subjects
    n_own = len(np.unique(own))
    if len(np.unique(combine(own, given))) > n_own:
        raise ValueError(
            "These subjects divide one that was passed to fit. Pass the same ones, or none: the "
            "model remembers them."
        )
    is_same = len(np.unique(given)) == n_own
    if not is_same and (len(model.prior_indices) or n_own > model.prior.ignores_rows_up_to):
        raise ValueError(
            "fit did not know these subjects, so its split and its prior do not respect them. Fit "
            "again with subjects= (in a Pipeline, as stepname__subjects=)."
        )
