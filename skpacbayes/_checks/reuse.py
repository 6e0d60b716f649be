"""How a model notices the rows and subjects that shaped it, without storing any of them.

It keeps summaries of the whole set, and an array of noisy bits. The bit that a member hashes to is
1 with the chance 0.5, and any other with the chance 0.05. So the array shows whether a sample holds
many members, and says little about any one. All is plain data, as exports need no package.
"""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import stats
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder

from .._data.cells import is_from
from .._data.containers import as_array, frame_library, on_copy, take_rows
from .._data.estimators import nesting, parts
from .._data.fingerprints import data_fingerprint, row_hashes
from .._data.rows import chunks, mix
from .._data.sklearn_private import count_rows
from ..bounds import clopper_pearson
from .diagnostics import Finding
from .summaries import (
    has_waves,
    label_sequence_digest,
    sequence_digest,
    set_digest,
    sorted_labels_digest,
    waves_of,
)

# Stored models have attributes of these names.
FAULTS, MEMORY, _FINGERPRINT = "_training_faults", "training_memory_", "training_fingerprint_"
_OLD_ROWS, _OLD_SUBJECTS = ("training_marks_", "earlier_marks_"), "training_subjects_"
_OLD_STEPS, _OLD_BITS_PER_ROW = "_steps_before_training_rows", 16

_BITS_PER_MEMBER, _MEMBER_CHANCE, _OTHER_CHANCE = 32, 0.5, 0.05
_ALARM, _DOUBT = 1e-4, 1e-2  # binomial tails
_LIMIT_DELTA = 1e-3  # of the limits on how often a fresh row repeats a training row

# What `memory_of` keeps of one set. Only that of rows has "steps", behind which they were hashed.
Marks = dict[str, Any]


def flat_rows(X: Any) -> Any:
    """Flatten rows that have several axes, such as images."""
    if isinstance(X, list | tuple) and getattr(X[0], "ndim", 1) > 1:
        X = list(map(np.ravel, X))
    return as_array(X).reshape(len(X), -1) if getattr(X, "ndim", 2) > 2 else X


def cell_hashes(X: Any) -> np.ndarray:
    """Hash each row's cells in float32."""
    return mix(row_hashes(flat_rows(X), np.float32))


# Remembering


def memory_of(
    hashes: np.ndarray, truth: np.ndarray, subjects: np.ndarray | None, X: Any = None
) -> list[Marks]:
    """Return what a model keeps of rows with these `cell_hashes`, labels and hashes of IDs.

    Given X, it will also know the whole set after rounding.
    """
    classes = np.zeros(len(truth), np.intp) if truth.dtype.kind == "f" else truth
    rows = {
        "digest": set_digest(hashes, truth),
        "bits": _noisy_bits(hashes, _BITS_PER_MEMBER * len(hashes)),
        "repeats": _repeated_share(hashes, classes),
        "waves": None if X is None else waves_of(flat_rows(X)),
        "label_sequence": label_sequence_digest(truth),
        "sorted_labels": sorted_labels_digest(truth),
        "steps": [],
    }
    return [rows] if subjects is None else [rows, _subject_marks(subjects)]


def _subject_marks(subjects: np.ndarray) -> Marks:
    ids = np.unique(subjects)
    return {"digest": set_digest(ids), "bits": _noisy_bits(ids, _BITS_PER_MEMBER * len(ids))}


def _noisy_bits(hashes: np.ndarray, size: int) -> np.ndarray:
    """The noise is keyed by the members, so that fitting again reveals nothing further."""
    members = np.unique(hashes)
    rng = np.random.default_rng(int(sequence_digest(members), 16))  # no digest that is stored
    bits = np.zeros(size, dtype=bool)
    bits[rng.integers(size, size=round(-np.log1p(-_OTHER_CHANCE) * size))] = True
    bits[members % np.uint64(size)] = rng.random(len(members)) < _MEMBER_CHANCE
    return np.packbits(bits)


def _repeated_share(hashes: np.ndarray, classes: np.ndarray) -> float:
    """Limit how often a fresh row repeats one of these: about as often as they repeat each other.

    Oversampling would blind the test. So where many rows repeat, but hardly any of one class, that
    class counts alone.
    """
    _, codes, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    sizes, repeated = np.bincount(classes), np.bincount(classes, counts[codes] > 1)

    def limit(n_repeated: float, n: float) -> float:
        # Repeats come in pairs, which halves the number of independent terms.
        return clopper_pearson(math.ceil(n_repeated / 2), math.ceil(n / 2), _LIMIT_DELTA)

    overall = repeated.sum() / len(hashes)
    least = min(map(limit, repeated[sizes > 0], sizes[sizes > 0]))
    return least if overall > 1 / 4 and least < overall / 4 else limit(repeated.sum(), len(hashes))


def remember(model: Any, memory: Iterable[Marks]) -> None:
    """Add to the memory of each part of a model that could serve another one."""
    *_, network = nesting(model)
    layers = list(network.modules())[1:] if is_from("torch.nn", network, "Module") else []
    weighted = (layer for layer in layers if [*layer.parameters(False), *layer.buffers(False)])
    both = list({marks["digest"]: marks for marks in [*recalled(network), *memory]}.values())
    for keeper in (network, *weighted):
        for name in (*_OLD_ROWS, _OLD_SUBJECTS, _OLD_STEPS):  # of an older export that it began as
            vars(keeper).pop(name, None)
        vars(keeper)[MEMORY] = both


def record_origin(export: Any, source: Any, upstream: tuple[Any, ...], supplied: Any) -> None:
    """Make an export remember what its `source` saw, and what its steps and its prior saw."""
    # `fit` hashed its rows behind the Pipeline's steps, so others must be hashed there too.
    steps = [step for _, step in export.steps[: len(upstream)]] if upstream else []
    own = [
        {**marks, "steps": [*steps, *marks["steps"]]} if "steps" in marks else marks
        for marks in vars(source)[MEMORY]
    ]
    remember(export, [*recalled([upstream, supplied]), *own])
    if faults := vars(source).get(FAULTS):
        vars(list(nesting(export))[-1])[FAULTS] = faults


def record_whole_set(export: Any, X: Any, fingerprint: str) -> None:
    """Add digests of the rows that fitted or chose an export, in the forms that it takes."""
    setattr(export, _FINGERPRINT, fingerprint)
    if type(export) is Pipeline and hasattr(export[-1], "coefs_"):  # it may serve without its steps
        pieces = (take_rows(X, part) for part in chunks(count_rows(X), 1, 1 << 14))
        hashes = np.concatenate([cell_hashes(on_copy(export[:-1].transform, x)) for x in pieces])
        if are_mostly_distinct(hashes):
            remember(export, [{"digest": set_digest(hashes), "steps": []}])


def last_input(model: Any, X: Any) -> Any:
    """Return X as the last step of a model's Pipelines receives it."""
    pipelines = (part for part in nesting(model) if isinstance(part, Pipeline))
    steps = [step for one in pipelines for _, step in one.steps[:-1] if hasattr(step, "transform")]
    return [X, *_behind(steps, X)][-1]


def whole_set_marks(X: Any) -> list[Marks]:
    """Return marks that know these rows as a whole, and say nothing of any one of them."""
    if not are_mostly_distinct(hashes := cell_hashes(X)):
        return []
    return [{"digest": set_digest(hashes), "waves": waves_of(flat_rows(X)), "steps": []}]


def are_mostly_distinct(hashes: np.ndarray) -> bool:
    """Only then is it out of the question that a fresh sample holds the same rows."""
    return len(np.unique(hashes)) > len(hashes) / 2


def recalled(holder: Any) -> list[Marks]:
    """Return all that the parts of `holder` remember, once each, as a module's layers share it."""
    memory = [marks for own in _recorded(holder, MEMORY) for marks in own]
    # Exports of formats 2 and 3 hold a short hash of each row, and the hash of each ID.
    chains = (steps for own in _recorded(holder, _OLD_STEPS) for steps in own)
    memory += [{"digest": f"steps {i}", "steps": steps} for i, steps in enumerate(chains)]
    for short in (one for name in _OLD_ROWS for own in _recorded(holder, name) for one in own):
        hashes, size = short.astype(np.uint64), _OLD_BITS_PER_ROW * len(short)
        (marks,) = memory_of(hashes, np.zeros(len(hashes), np.intp), None)
        memory.append({**marks, "bits": _noisy_bits(hashes, size)})
    memory += map(_subject_marks, _recorded(holder, _OLD_SUBJECTS))
    return list({marks["digest"]: marks for marks in memory}.values())


def _recorded(holder: Any, name: str) -> list[Any]:
    found = (own[name] for own in map(vars, parts(holder)) if name in own)
    return list({id(value): value for value in found}.values())


# Noticing


def _test(marks: Marks, hashes: np.ndarray) -> tuple[float, float]:
    """Return the chance that fresh members hit so many ones, and the share that seems reused."""
    bits, (distinct, copies) = np.unpackbits(marks["bits"]), np.unique(hashes, return_counts=True)
    ones, hits = bits.mean(), bits[distinct % np.uint64(len(bits))]
    # A fresh row meets a training row no more often than n times the chance of meeting one row.
    n_pairs = max(1, len(hashes) * (len(hashes) - 1) / 2)
    equal_pairs = stats.gamma.isf(_LIMIT_DELTA, (copies * (copies - 1.0)).sum() / 2 + 1)
    repeats = min(marks.get("repeats", 0), len(bits) / _BITS_PER_MEMBER * equal_pairs / n_pairs)
    chance = ones + (_MEMBER_CHANCE - ones) * repeats
    share = (hits.mean() - ones) / (_MEMBER_CHANCE - ones)
    return float(stats.binom.sf(int(hits.sum()) - 1, len(hits), chance)), min(1.0, float(share))


def reused_share(
    memory: list[Marks], hashes: np.ndarray, truth: np.ndarray, X: Any = None
) -> float:
    """Return the share of rows that are remembered, if it is too high for chance, or else 0.

    False alarms: about one in 10,000.
    """
    digests, shares = (set_digest(hashes, truth), set_digest(hashes)), [0.0]
    for marks in (marks for marks in memory if "steps" in marks):
        waves = None if X is None else marks.get("waves")
        if marks["digest"] in digests or (waves and has_waves(flat_rows(X), waves)):
            return 1.0
        if "bits" in marks:
            tail, share = _test(marks, hashes)
            shares.append(share if tail < _ALARM else 0.0)
    return max(shares)


def share_in(holder: Any, X: Any, y: np.ndarray, truth: np.ndarray) -> float:
    """Return the `reused_share` of X for all that `holder` remembers, behind any known steps."""
    fingerprints = _recorded(holder, _FINGERPRINT)
    if fingerprints and data_fingerprint(X, y) in fingerprints:
        return 1.0
    if not (memory := recalled(holder)):
        return 0.0
    if _has_same_labels(holder, memory, truth):
        return 1.0
    chains = [marks["steps"] for marks in memory if marks.get("steps")]
    for pipeline in (part for part in parts(holder) if type(part) is Pipeline):
        if len(pipeline) > 1 and _remembers_its_input(pipeline[-1]):
            chains.append([step for _, step in pipeline.steps[:-1]])
    forms = itertools.chain([X], _by_name(holder, X), *(_behind(steps, X) for steps in chains))
    return max(reused_share(memory, cell_hashes(form), truth, form) for form in forms)


def _has_same_labels(holder: Any, memory: list[Marks], truth: np.ndarray) -> bool:
    """The labels know the whole set again, whatever was done to X."""
    sequence = label_sequence_digest(truth)
    if sequence and sequence in {marks.get("label_sequence") for marks in memory}:
        return True
    # A TargetEncoder never gives its training rows again, so there even their counts must tell.
    are_rows_hidden = any(isinstance(part, TargetEncoder) for part in parts(holder))
    known = {marks.get("sorted_labels") for marks in memory}
    return are_rows_hidden and sorted_labels_digest(truth) in known


def _by_name(holder: Any, X: Any) -> Iterator[Any]:
    """Yield the columns of a frame as parts of `holder` were fitted with them, if that differs."""
    own = list(X.columns) if frame_library(X) in ("pandas", "polars") else []
    for names in {tuple(names) for names in _recorded(holder, "feature_names_in_")}:
        if list(names) != own and set(names) <= set(own):
            yield X[list(names)]


def _behind(steps: list[Any], X: Any) -> list[Any]:
    """Return X behind each step. Rows that the steps cannot read were not their training rows."""
    forms = []
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        for step in steps:
            forms.append(X := on_copy(step.transform, X))
    return forms


def _remembers_its_input(model: Any) -> bool:
    """Our own estimators do too, but they are asked with what they are really given."""
    return not hasattr(model, "_reused_share") and bool(recalled(model))


def subject_marks(holder: Any) -> list[Marks]:
    return [marks for marks in recalled(holder) if "steps" not in marks]


def has_same_subjects(known: list[Marks], subjects: np.ndarray) -> bool:
    return set_digest(np.unique(subjects)) in {marks["digest"] for marks in known}


def find_reused_subjects(holder: Any, subjects: np.ndarray | None, who: str) -> Iterator[Finding]:
    """False violations: about one in 10,000. False warnings: under one in 100."""
    if not (known := subject_marks(holder)):
        return
    if subjects is None:
        yield Finding(
            f"These rows have no subjects, but {who} was fitted with subjects=. If they share any "
            "with it, the bound is false. Pass subjects= to have that checked.",
            is_violation=False,
        )
        return
    tail, share = min(_test(marks, subjects) for marks in known)
    if has_same_subjects(known, subjects):
        tail, share = 0.0, 1.0
    if tail < _DOUBT:
        yield Finding(
            f"About {share:.0%} of these subjects seem to have an ID that {who} saw. If so, the "
            "bound is false. Keep each subject on one side of the split, under an ID of its own.",
            is_violation=tail < _ALARM,
        )


def find_reused_rows(
    supplied: Any, forms: tuple[Any, ...], y: np.ndarray, truth: np.ndarray
) -> Iterator[Finding]:
    """Look among `supplied` priors and steps for a model of these rows, in any of their forms."""
    if share := max(share_in(supplied, X, y, truth) for X in forms):
        yield Finding(
            f"A frozen or pretrained part of the model has seen these very rows, about {share:.0%} "
            "of them. Use other rows, or a part that has seen none.",
            is_violation=True,
        )
