"""What an export remembers of the rows that shaped it, in attributes that `predict` never reads.

A row is remembered by a short hash, which many other rows share. That shows whether a sample
repeats training rows more often than chance would, and tells little about any one row.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .._data.estimators import nesting, parts
from .._data.fingerprints import data_fingerprint, row_hashes
from .._data.rows import chunks, mix
from .._data.sklearn_private import count_rows
from .._data.subjects import known_subjects
from .._data.table import is_from, on_copy, take_rows
from .diagnostics import Finding, repeats_training_rows

# Stored models have attributes of these names.
FAULTS, SUBJECTS = "_training_faults", "training_subjects_"
_FINGERPRINT, _OWN_ROWS, _EARLIER_ROWS = (
    "training_fingerprint_",
    "training_marks_",
    "earlier_marks_",
)
_STEPS = "_steps_before_training_rows"
_VALUES_PER_ROW = 16  # that a short hash can take; so one other row in 16 has a training row's


def record_origin(export: Any, wrapped: Any, start: list[Any]) -> None:
    """Make an export remember what `fit` saw, and what the exports that it started from saw."""
    model = wrapped.inner._model
    cells = model.training_set.cell_hashes
    subjects = _recorded(start, SUBJECTS) + ([] if model.subjects is None else [model.subjects])
    # `fit` hashed its rows behind the Pipeline's steps, so others must be hashed there too.
    steps = [step for _, step in export.steps[: len(wrapped.steps)]] if wrapped.steps else []
    traces = {
        _OWN_ROWS: [] if cells is None else [_trace(mix(cells.copy()))],
        _EARLIER_ROWS: _known_rows(start),
        _STEPS: [chain for chain in (steps, *_known_steps(start)) if chain],
        SUBJECTS: np.unique(np.concatenate(subjects)) if subjects else (),
        FAULTS: vars(wrapped.inner).get(FAULTS, ()),
    }
    for keeper in _keepers(export):
        vars(keeper).update({name: trace for name, trace in traces.items() if len(trace)})


def record_training_rows(
    export: Any, X: Any, fingerprint: str, subjects: np.ndarray | None = None
) -> None:
    """Add rows that fitted or chose a model, and their subjects' hashes, to what it remembers."""
    keepers, hashes = _keepers(export), [_hashes(X)]
    network = keepers[0]
    if network is not export and hasattr(network, "coefs_"):  # it may be reused without its steps
        pieces = (take_rows(X, part) for part in chunks(count_rows(X), 1, 1 << 14))
        hashes.append(np.concatenate([_hashes(on_copy(export[:-1].transform, x)) for x in pieces]))
    traces: dict[str, Any] = {
        _OWN_ROWS: _distinct([*vars(network).get(_OWN_ROWS, ()), *map(_trace, hashes)])
    }
    if subjects is not None:
        traces[SUBJECTS] = np.union1d(vars(network).get(SUBJECTS, subjects), subjects)
    setattr(export, _FINGERPRINT, fingerprint)
    for keeper in keepers:
        vars(keeper).update(traces)


def _keepers(export: Any) -> list[Any]:
    """Return the parts that could serve another model: the network, then any layers of a module."""
    *_, network = nesting(export)
    layers = list(network.modules())[1:] if is_from("torch.nn", network, "Module") else []
    return [network, *(one for one in layers if [*one.parameters(False), *one.buffers(False)])]


def _hashes(X: Any) -> np.ndarray:
    """Hash each row's cells in float32, whether they are flat or in the shape of an image."""
    if isinstance(X, list | tuple) and getattr(X[0], "ndim", 1) > 1:
        X = list(map(np.ravel, X))
    X = X.detach().cpu().numpy() if is_from("torch", X, "Tensor") else X
    rows = np.asarray(X).reshape(len(X), -1) if getattr(X, "ndim", 2) > 2 else X
    return mix(row_hashes(rows, np.float32))


def _shortened(hashes: np.ndarray, n_training_rows: int) -> np.ndarray:
    return (hashes % np.uint64(_VALUES_PER_ROW * n_training_rows)).astype(np.uint32)


def _trace(hashes: np.ndarray) -> np.ndarray:
    """Return what is stored of these rows: their short hashes, without their order."""
    return np.sort(_shortened(hashes, len(hashes)))


def _recorded(holder: Any, name: str) -> list[Any]:
    """Return the values of one trace within `holder`, once each, as a module's layers share it."""
    found = (own[name] for own in map(vars, parts(holder)) if name in own)
    return list({id(trace): trace for trace in found}.values())


def _distinct(arrays: list[np.ndarray]) -> list[np.ndarray]:
    return list({array.tobytes(): array for array in arrays}.values())


def _known_rows(holder: Any) -> list[np.ndarray]:
    """Return the short hashes of each set of rows that a part of `holder` remembers."""
    traces = _recorded(holder, _OWN_ROWS) + _recorded(holder, _EARLIER_ROWS)
    return _distinct([rows for trace in traces for rows in trace])


def _known_steps(holder: Any) -> list[list[Any]]:
    return [steps for trace in _recorded(holder, _STEPS) for steps in trace]


def _own_steps(holder: Any) -> list[list[Any]]:
    """Return the steps of each export within `holder`. They may take X's columns by name."""
    chains = ([step for _, step in one.steps] for one in parts(holder) if type(one) is Pipeline)
    return [steps for *steps, network in chains if steps and _recorded(network, _OWN_ROWS)]


def _hashes_behind(steps: list[Any], X: Any) -> list[np.ndarray]:
    """Hash X behind each step. Rows that the steps cannot read were not their training rows."""
    found = []
    with suppress(Exception):  # the first step may pick its columns from a wider frame
        found.append(_hashes(X[list(steps[0].feature_names_in_)]))
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        for step in steps:
            X = on_copy(step.transform, X)
            found.append(_hashes(X))
    return found


def share_in_exports(holder: Any, X: Any, y: np.ndarray) -> float:
    """Return the share of rows that an export within `holder` saw, if too high for chance."""
    fingerprints = _recorded(holder, _FINGERPRINT)
    if fingerprints and data_fingerprint(X, y) in fingerprints:
        return 1.0
    if not (known := _known_rows(holder)):
        return 0.0
    chains = _known_steps(holder) + _own_steps(holder)
    forms = _distinct([_hashes(X), *(h for steps in chains for h in _hashes_behind(steps, X))])
    shares = [0.0]
    for hashes in forms:
        # Each distinct row is tested once, as a common one may share a short hash by chance.
        distinct, n_copies = np.unique(hashes, return_counts=True)
        for rows in known:
            counts = np.unique(rows, return_counts=True)[1]
            repeats = np.isin(_shortened(distinct, len(rows)), rows)
            if repeats_training_rows(np.repeat(counts > 1, counts), repeats):
                shares.append(float(np.average(repeats, weights=n_copies)))
    return max(shares)


def training_subjects(holder: Any) -> np.ndarray | None:
    """Return the hashes of all subjects that an export or an estimator within `holder` saw."""
    fitted = (getattr(model, "subjects", None) for model in _recorded(holder, "_model"))
    known = [*_recorded(holder, SUBJECTS), *(one for one in fitted if isinstance(one, np.ndarray))]
    return np.concatenate(known) if known else None


def find_reused_exports(
    holder: Any,
    forms: tuple[Any, ...],
    y: np.ndarray,
    subjects: np.ndarray | None,
    ids: Any = None,
) -> Iterator[Finding]:
    """Look among priors and steps for an export of these subjects, or of these rows in any form.

    `subjects` holds hashes. The `ids` themselves, if given, also find an earlier release's hashes.
    """
    known = training_subjects(holder)
    if share := max(share_in_exports(holder, X, y) for X in forms):
        what = f"these very rows, about {share:.0%} of them"
    elif known is None:
        return
    elif subjects is None:
        yield Finding(
            "The starting network was fitted with subjects=, and these rows have none. If they "
            "share any with it, the bound is false. Pass subjects= to have that checked.",
            is_violation=False,
        )
        return
    elif (np.isin(subjects, known) if ids is None else known_subjects(ids, known)).any():
        what = "subjects with some of these IDs"
    else:
        return
    yield Finding(
        f"The starting network was exported from a model of {what}. Use other rows, or a "
        "network that has seen none.",
        is_violation=True,
    )
