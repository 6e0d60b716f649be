"""Statistical signs that a stated assumption is broken. No proof rests on any of this.

Each check states how often it may alarm on honest data; `benchmarks/false_alarms.py` measures that.
"""

from __future__ import annotations

import copy
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special
from sklearn.base import clone
from sklearn.metrics import euclidean_distances

from .. import bounds
from .._data.alerts import warn
from .._data.cells import Cells
from .._data.estimators import parts
from .._data.rows import Matrix, combine, hash_rows
from .._data.sklearn_private import GroupsConsumerMixin
from .._data.table import Documents, Table

MANY_COPIES = 3
_FEWEST_IDS, _MOST_ROWS_OF_AN_ID = 50, 10
_ALARM_NATS = 16.0  # chance gives a log likelihood ratio this high less than once in a million
_PASS_SUBJECTS = "If a person or device has several rows, pass subjects= to fit and certify."


class Finding(NamedTuple):
    """A sign that an assumption is broken."""

    text: str
    is_violation: bool  # or else only a doubt


class Conditions(NamedTuple):
    """The texts of findings, split by whether they void a certificate."""

    doubts: tuple[str, ...]
    violations: tuple[str, ...]


def conditions(findings: Iterable[Finding]) -> Conditions:
    """Warn of the doubts. Return them, as a certificate's assumptions, and its violations."""
    findings = list(findings)
    doubts = tuple(found.text for found in findings if not found.is_violation)
    for doubt in doubts:
        warn(doubt)
    return Conditions(doubts, tuple(found.text for found in findings if found.is_violation))


def dependence_findings(
    estimator: Any, rows: Matrix | None, labels: np.ndarray, subjects: np.ndarray | None
) -> Iterator[Finding]:
    """Look for copied rows, runs of similar rows, and groups that were not passed as subjects.

    `rows` is None if X is no table.
    """
    copied = [] if rows is None else list(find_copied_rows(rows, labels, subjects))
    yield from copied
    if subjects is not None:
        return
    if any(isinstance(part, GroupsConsumerMixin) for part in parts(estimator)):
        yield Finding(
            "The model's splitter keeps groups of rows together, so those depend on each other. "
            "Pass the groups as subjects= too, even if each has one row here.",
            is_violation=True,
        )
    elif rows is not None and not copied:
        yield from find_runs(rows, labels)


def _is_above_chance(share: float, chance: float, n: float) -> bool:
    """Tell whether `share` of n independent terms is too high for `chance`, by Chernoff's bound."""
    return share > chance and n * bounds.binary_kl(share, chance) > _ALARM_NATS


def _second_is_higher(shares: np.ndarray, sizes: np.ndarray) -> bool:
    """Tell whether the second of two samples has the higher chance, by their likelihood ratio."""
    pooled = float(np.average(shares, weights=sizes))
    nats = sum(n * bounds.binary_kl(share, pooled) for share, n in zip(shares, sizes, strict=True))
    return bool(shares[1] > shares[0] and nats > _ALARM_NATS)


def mean_copies(rows: Matrix, labels: np.ndarray) -> float:
    """Return how many other rows of its class equal a row, on average, in the class with most."""
    hashes = combine(hash_rows(rows), labels)
    _, first, counts = np.unique(hashes, return_index=True, return_counts=True)
    pairs = np.bincount(labels[first], counts * (counts - 1.0))
    return float((pairs / np.maximum(1, np.bincount(labels))).max())


def are_too_distinct(n_draws: int, n_distinct: int, n_values: float) -> bool:
    """Tell whether independent draws from `n_values` values would have repeated more often.

    They repeat least when all values are equally likely, which is the birthday problem. False
    alarms: under one in a million.
    """
    unmet = 1 - np.arange(1, n_distinct) / max(n_values, n_distinct)
    ways = -special.betaln(n_distinct + 1, n_draws - n_distinct + 1) - np.log(n_draws + 1)
    return bool(ways + np.log(unmet).sum() < -_ALARM_NATS)


def is_irregular(labels: np.ndarray) -> bool:
    """Tell whether neither design, chance nor guessing would give these labels a second time."""
    if special.entr(np.bincount(labels) / len(labels)).sum() * len(labels) < 60:
        return False
    shuffled = np.random.default_rng(0).permutation(labels)
    own, irregular = (
        len(zlib.compress(order.astype(np.uint8).tobytes())) for order in (labels, shuffled)
    )
    return own > 0.8 * irregular


def find_copied_rows(
    rows: Matrix, labels: np.ndarray, subjects: np.ndarray | None
) -> Iterator[Finding]:
    """Look for a class whose rows are equal much more often than their parts would explain.

    It is a violation if another class has no such copies, or if nearly all rows come equally often.
    False violations: under one in 1,000, unless one class alone really is a few fixed records.
    False warnings: about one in 100.
    """
    hashes, everyone = hash_rows(rows), np.arange(len(labels))
    if subjects is None:
        found = _copied_classes(rows, labels, hashes, everyone)
    else:
        # A subject may repeat itself, but not in one class alone: that would reweigh its rows.
        once = np.unique(combine(hashes, subjects), return_index=True)[1]
        owners = subjects[np.unique(combine(subjects, labels), return_index=True)[1]]
        distinct, n_classes = np.unique(owners, return_counts=True)
        mixed = everyone[np.isin(subjects, distinct[n_classes > 1])]
        found = _copied_classes(rows, labels, hashes, once)
        found += [
            one for one in _copied_classes(rows, labels, hashes, mixed) if one.others_have_few
        ]
    for worst in sorted(found)[-1:]:
        yield Finding(
            f"{worst.share:.0%} of one class's rows have an exact copy. Copies from oversampling "
            "or repeated records, and not from chance, make the bound false: drop them, and use "
            f"class_weight instead. {_PASS_SUBJECTS}",
            worst.others_have_few or worst.is_repeated_evenly,
        )


class _CopiedClass(NamedTuple):
    others_have_few: bool  # another class has far fewer copies
    is_repeated_evenly: bool  # most rows come equally often
    share: float


def _copied_classes(
    rows: Matrix, labels: np.ndarray, hashes: np.ndarray, kept: np.ndarray
) -> list[_CopiedClass]:
    """Describe each class that has many copies among the `kept` rows."""
    _, codes, counts = np.unique(hashes[kept], return_inverse=True, return_counts=True)
    n_classes = int(labels.max()) + 1
    _, first = np.unique(codes * n_classes + labels[kept], return_index=True)
    distinct, counts = kept[first], counts[codes[first]]
    sizes = np.bincount(labels[distinct], minlength=n_classes)
    shares = np.bincount(labels[distinct], counts > 1, n_classes) / np.maximum(sizes, 1)
    found = []
    for label in np.flatnonzero((shares > 1 / 3) & (shares * sizes >= 10)):
        own = labels[distinct] == label
        if _n_recombined(rows[distinct[own][:500]]) <= 4 * min(500, sizes[label]):
            continue
        others_have_few = any(
            _second_is_higher(
                np.array([3 * shares[other], shares[label]]), sizes[[other, label]] / 2
            )
            for other in np.flatnonzero((sizes > 0) & (3 * shares < shares[label]))
        )
        # Independent draws give no count above 1 to more than a third of the distinct rows.
        commonest = np.bincount(counts[own])[2:].max(initial=0) / sizes[label]
        share = counts[own] @ (counts[own] > 1) / counts[own].sum()
        found.append(
            _CopiedClass(others_have_few, _is_above_chance(commonest, 1 / 3, sizes[label]), share)
        )
    return found


def _n_recombined(distinct: Matrix) -> float:
    """Return into how many rows these rows' left and right parts would combine by chance.

    A cut through a one-hot code makes up twice the rows at most.
    """
    n, width = distinct.shape

    def chance_of_meeting(part: Matrix) -> float:
        return float(np.square(np.unique(hash_rows(part), return_counts=True)[1] / n).sum())

    cuts = set(np.linspace(1, width - 1, 15).astype(int)) - {0, width}
    pairs = ((distinct[:, :cut], distinct[:, cut:]) for cut in cuts)
    return max((1 / chance_of_meeting(a) / chance_of_meeting(b) for a, b in pairs), default=n)


def find_runs(rows: Matrix, labels: np.ndarray) -> Iterator[Finding]:
    """Look for rows that are nearer to the next than to all distant rows of the next one's class.

    False alarms: under one in 1,000, also for rows sorted by label or by a column.
    """
    n, rng = len(labels), np.random.default_rng(0)
    anchors = rng.permutation(n - 1)[:200]
    others = rng.choice(n, min(n, 2000), replace=False)
    rows = sparse.csr_array(rows) if sparse.issparse(rows) else rows
    here, following = rows[anchors], rows[anchors + 1]
    # Sorting by a column brings its values together, and says nothing of the others.
    rises, falls = (np.ravel(side.sum(0)) for side in (following > here, following < here))
    columns = np.flatnonzero(np.minimum(rises, falls) > 0.2 * np.maximum(rises, falls))
    if not len(columns):
        return
    block = rows[np.r_[anchors, anchors + 1, others]][:, columns].astype(float)
    np.nan_to_num(block.data if sparse.issparse(block) else block, False, posinf=0, neginf=0)
    distances = euclidean_distances(block[: len(anchors)], block[len(anchors) :])
    to_next, to_others = distances.diagonal(), distances[:, len(anchors) :]
    rivals = labels[others] == labels[anchors + 1, None]
    rivals &= np.abs(others - anchors[:, None]) > min(100, n // 10)
    nearest = np.where(rivals, to_others, np.inf).min(1)
    share = float(np.mean(to_next < 0.999 * nearest - 1e-4))
    chance = float(np.mean(1 / (1 + rivals.sum(1))))
    if share > chance + 0.2 and _is_above_chance(share, chance, len(anchors) / 2):
        yield Finding(
            f"{share:.0%} of the rows are more like the next row than like any distant one. If "
            f"such runs depend on each other, the bound is false. {_PASS_SUBJECTS}",
            is_violation=False,
        )


def warn_of_identifiers(table: Table, labels: np.ndarray, has_subjects: bool) -> list[str]:
    """Warn of columns that name rows or subjects. Return the faults that no sample can mend."""
    findings = list(find_row_numbers(table, labels))
    findings += [] if has_subjects else find_undeclared_subjects(table)
    for found in findings:
        warn(found.text)
    return [found.text for found in findings if found.is_violation]


def find_row_numbers(table: Table, labels: np.ndarray) -> Iterator[Finding]:
    """Look for a column of evenly spaced values that never repeat, scaled or not.

    It is a violation if the labels lie in runs along it. False alarms: under one in a million for
    each column.
    """
    n = table.n_rows
    if table.is_sparse or isinstance(table, Documents) or n < 33:
        return
    head = table.take(slice(0, int(20 * n**0.5)))
    for column, first_values in _columns(head):
        if not _range_in_gaps(first_values) < 10 * n:
            continue
        values = table.column(column)
        if not (
            isinstance(values, np.ndarray) and are_too_distinct(n, n, _range_in_gaps(values) + 1)
        ):
            continue
        others = (cells for other, cells in _columns(head) if other != column)
        if all(len(Cells.of(cells).values) == 1 for cells in others):
            return  # it is all that there is to learn from, so it is meant
        ordered, chance = labels[np.argsort(values)], np.square(np.bincount(labels) / n).sum()
        same = float(np.mean(ordered[1:] == ordered[:-1]))
        tells_label = same > (1 + chance) / 2 and _is_above_chance(same, float(chance), n / 2)
        if tells_label or np.diff(np.sort(values)).min() == 1:
            harm = ", and it gives away the label" if tells_label else ""
            yield Finding(
                f"X's {table.name(column)} looks like a row number{harm}. New rows will be "
                "numbered otherwise: drop the column, or read the file with index_col=0.",
                bool(tells_label),
            )


def find_undeclared_subjects(table: Table) -> Iterator[Finding]:
    """Look for a column of text that may name subjects.

    Honest categories, such as towns, can look the same, so it is only ever a doubt.
    """
    if table.is_sparse or table.is_numeric_array or isinstance(table, Documents):
        return
    for column, cells in _columns(table):
        if isinstance(cells, Cells) and looks_like_subjects(cells):
            yield Finding(
                f"X's {table.name(column)} looks like an ID: it has {len(cells.values):,} values "
                f"in {table.n_rows:,} rows. {_PASS_SUBJECTS}",
                is_violation=False,
            )


def looks_like_subjects(cells: Cells) -> bool:
    """Tell whether most rows share their value with just a few others."""
    counts = np.bincount(cells.codes)[[value is not None for value in cells.values]]
    repeated = counts[counts > 1]
    has_few_each = len(cells.codes) / 2 < repeated.sum() <= _MOST_ROWS_OF_AN_ID * len(repeated)
    return len(repeated) > _FEWEST_IDS and bool(has_few_each)


def _columns(table: Table) -> Iterator[tuple[int, np.ndarray | Cells]]:
    """Yield each column that can be read. Another library's step may take any object."""
    for column in range(table.n_columns):
        with suppress(TypeError):
            yield column, table.column(column)


def _range_in_gaps(values: Any) -> float:
    """Return the values' range in units of their smallest gap; infinity if any two are equal."""
    gaps = np.diff(np.sort(values)) if isinstance(values, np.ndarray) else np.zeros(1)
    return float(gaps.sum() / gaps.min()) if gaps.min() > 0 else np.inf


def find_prior_trained_on(network: Any, rows: Matrix, labels: np.ndarray) -> Iterator[Finding]:
    """Compare an MLPClassifier's record of its training with what these rows would have given.

    False alarms: two losses would have to agree to five digits by chance.
    """
    n, curve = len(labels), getattr(network, "loss_curve_", [])
    rows = rows.astype(network.coefs_[0].dtype)
    if network.solver == "lbfgs":
        squares = sum(np.square(weights, dtype=float).sum() for weights in network.coefs_)
        loss = _losses(network, rows, labels).mean() + network.alpha / 2 * squares / n
        is_same = np.isclose(loss, getattr(network, "loss_", np.nan), 1e-5, 0)
    elif curve and network.t_ == n * len(curve) and isinstance(network.random_state, int):
        again = clone(network).set_params(verbose=False, warm_start=False)
        if again.batch_size != "auto":
            again.set_params(batch_size=min(again.batch_size, n))
        again.partial_fit(rows, network.classes_[labels], classes=network.classes_)
        is_same = np.isclose(again.loss_, curve[0], 1e-6, 0)  # its seed replays the first epoch
    else:
        return
    if is_same:
        yield Finding(
            "The frozen prior seems to have been trained on these very rows, as its training loss "
            "is its loss on them. If so, the bound is false: use other rows, or prior='learned'.",
            is_violation=True,
        )


def _losses(network: Any, rows: Matrix, labels: np.ndarray) -> np.ndarray:
    """Return the network's log loss on each row."""
    network = copy.copy(network)
    vars(network).pop("feature_names_in_", None)  # encoded rows have no names
    chances = network.predict_proba(rows)[np.arange(len(labels)), labels]
    return -np.log(np.maximum(chances, np.finfo(chances.dtype).eps), dtype=float)
