"""Digests that tie a certificate to a model and a data set.

They guard against mix-ups, not forgery. Stored certificates depend on every detail here.
"""

from __future__ import annotations

import copy
import functools
import hashlib
import pickle
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.base import BaseEstimator

from .cells import Cells, factorize, is_from
from .containers import as_array, is_dataset, on_copy, take_rows
from .rows import chunks, combine, counters, mix
from .sklearn_private import BaseSearchCV
from .table import Table

_N_DIRECTIONS = 8
_SCORED_ROWS = 256
_TAMED = "~"  # leads a summary in which no outlier shows
_TOLERANCE = 1e-4  # of the predictions' spread: above float32's rounding, below any other fit


def _bits(numbers: np.ndarray, precision: type = np.float64) -> np.ndarray:
    with np.errstate(over="ignore"):
        numbers = numbers.astype(precision, copy=False)
    canonical = np.where(np.isnan(numbers), np.nan, numbers.astype(np.float64) + 0.0)
    return mix(np.ascontiguousarray(canonical).view(np.uint64))


def _word(value: Any) -> int:
    """Hash one cell. Equal numbers of any type get the same hash as in a numeric array."""
    if value is None or isinstance(value, int | float):
        return int(_bits(np.array([value], dtype=np.float64))[0])
    return int(digest(value)[:16], 16)


def _words(values: np.ndarray, spell: Callable[[Any], Any] = lambda value: value) -> np.ndarray:
    distinct, codes = factorize(values)
    return np.array([_word(spell(one)) for one in distinct], dtype=np.uint64)[codes]


def row_hashes(X: Any, precision: type = np.float64) -> np.ndarray:
    """Hash each row by its cells, whatever the container. Numbers are rounded to `precision`."""
    if isinstance(X, Mapping) and not sparse.issparse(X):  # an array for each name
        named = (combine(row_hashes(X[name], precision), _word(name)) for name in X)
        return functools.reduce(np.add, named)
    if is_dataset(X):
        return np.array([_word(X[row]) for row in range(len(X))], dtype=np.uint64)
    X = as_array(X) if is_from("torch", X, "Tensor") else X
    try:
        table = Table(X)
        keys = mix(counters(table.n_columns)) | np.uint64(1)
        if table.is_sparse:
            rows = table.sparse_numbers("")
            return np.asarray(
                sparse.csr_matrix(
                    (_bits(rows.data, precision), rows.indices, rows.indptr), rows.shape
                )
                @ keys
            )
        if table.is_numeric_array:
            parts = chunks(table.n_rows, table.n_columns, 1 << 16)
            return np.concatenate([_bits(table.data[part], precision) @ keys for part in parts])
        hashes = np.zeros(table.n_rows, dtype=np.uint64)
        for column, key in enumerate(keys):
            values = table.column(column)
            if isinstance(values, Cells):
                hashes += np.array(list(map(_word, values.values)), np.uint64)[values.codes] * key
            else:
                hashes += _bits(values, precision) * key
        return hashes
    except (TypeError, ValueError):  # not a table: documents, records, images
        rows = X.to_numpy() if hasattr(X, "to_numpy") else X
        return np.array([_word(row) for row in rows], dtype=np.uint64)


def data_fingerprint(X: Any, labels: np.ndarray) -> str:
    """Digest the rows and their labels, whatever their order or container."""
    words = _bits(labels) if labels.dtype.kind in "biuf" else _words(labels)
    hashes = np.sort(combine(mix(row_hashes(X)), words))
    return hashlib.sha256(hashes.astype("<u8").tobytes()).hexdigest()


def predictions_fingerprint(X: Any, predictions: Any, model: Any = None, like: str = _TAMED) -> str:
    """Sum up what a model predicts for these rows, whatever their order or container.

    Two models may agree on every label, so the scores of `model` for some rows are added. Compare
    the result with `same_predictions`, and pass the one that it is compared with as `like`.
    """
    tames = _TAMED in like  # which releases before 0.4 did not
    hashes, first = np.unique(mix(row_hashes(X)), return_index=True)
    summaries = [_summary(hashes, _as_array(predictions)[first], tames)]
    for name in ("predict_proba", "decision_function"):
        with suppress(AttributeError, NotImplementedError):
            scores = on_copy(getattr(model, name), take_rows(X, first[:_SCORED_ROWS]))
            scores = np.nan_to_num(_as_array(scores), posinf=0, neginf=0)
            summaries.append(_summary(hashes[:_SCORED_ROWS], scores, tames))
            break
    return ";".join(summaries)


def _as_array(outputs: Any) -> np.ndarray:
    values = as_array(outputs)
    return np.array(values.tolist()) if values.dtype == object else values


def _summary(hashes: np.ndarray, outputs: np.ndarray, tames: bool) -> str:
    """Digest labels. Project floats on a few directions, as another batch rounds them otherwise."""
    keys = combine(hashes[:, None], counters(outputs[0].size)).ravel()
    if outputs.dtype.kind != "f":
        # As text, since ONNX writes a number that stands beside strings as one of them.
        labels = outputs.astype(np.int64) if outputs.dtype == bool else outputs
        words = combine(keys, _words(labels.ravel(), str))
        return hashlib.sha256(words.astype("<u8").tobytes()).hexdigest()
    numbers = outputs.ravel().astype(np.float64)
    numbers = _without_outliers(numbers) if tames else numbers
    rounding = 16 * float(np.finfo(outputs.dtype).eps) * linalg.norm(numbers, check_finite=False)
    numbers -= (middle := float(np.median(numbers)))
    tolerance = _TOLERANCE * linalg.norm(numbers, check_finite=False) + rounding
    signs = (((keys >> np.uint64(bit)) & np.uint64(1)) * 2.0 - 1 for bit in range(_N_DIRECTIONS))
    sums = [numbers @ sign + middle * sign.sum() for sign in signs]
    return _TAMED * tames + ",".join(repr(float(number)) for number in (tolerance, *sums))


def _without_outliers(numbers: np.ndarray) -> np.ndarray:
    """Pull far values in, as one that swamps a sum can be read from it. The map has no jump."""
    n_outer = min(len(numbers) // 4, max(3, len(numbers) // 100))
    low, high = np.partition(numbers, [n_outer, -1 - n_outer])[[n_outer, -1 - n_outer]]
    inner, width = numbers.clip(low, high), high - low
    return inner + width * np.tanh((numbers - inner) / width) if width else inner


def same_predictions(recorded: str, found: str) -> bool:
    """Compare what two results of `predictions_fingerprint` both hold, allowing for rounding."""
    return all(map(_same_summary, recorded.split(";"), found.split(";")))


def _same_summary(recorded: str, found: str) -> bool:
    if "," not in recorded or "," not in found:
        return recorded == found
    texts = (text.removeprefix(_TAMED).split(",") for text in (recorded, found))
    (tolerance, *own), (_, *others) = (map(float, text) for text in texts)
    return bool(np.allclose(others, own, rtol=0, atol=tolerance))


def digest(value: Any, *, as_in_format: int = 4) -> str:
    """Digest an object by its contents, so that it keeps its digest when pickled and loaded.

    Format 2 left out a module's tensors that are neither parameters nor buffers. Formats 2 and 3
    took in the address that a text vectoriser notes, which changes in another process.
    """
    sha = hashlib.sha256()
    for token in _tokens(value, (), as_in_format):
        sha.update(len(token).to_bytes(8, "little") + token)
    return sha.hexdigest()


def _tokens(value: Any, parents: tuple[int, ...], version: int) -> Iterator[bytes]:
    if type(value) in (str, int, float, bool, types.NoneType):  # most are, and need no other test
        yield repr(value).encode()
        return
    while _is_search(value) and hasattr(value, "best_estimator_"):
        value = value.best_estimator_
    if is_from("torch", value, "Tensor"):  # whose pickle holds addresses
        value = as_array(value.to_dense())
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bytes | int | float | complex):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biufcmM":
        yield f"{value.dtype.name}{value.shape}".encode()
        yield value.astype(value.dtype.newbyteorder("<"), copy=False).tobytes()
    elif id(value) not in parents:
        title, parts = _parts(value, version)
        if version >= 3 and is_from("torch.nn", value, "Module"):
            parts += _plain_tensors(value)
        yield f"{title}:{len(parts)}".encode()
        for part in parts:
            yield from _tokens(part, (*parents, id(value)), version)


def _is_search(value: Any) -> bool:
    """Tell scikit-learn's searches, and any estimator of this package, which may be one."""
    return isinstance(value, BaseSearchCV) or hasattr(value, "_bound_rows")


def _plain_tensors(module: Any) -> list[Any]:
    """Return the tensors that the user's own classes hold as attributes, or in a list or a dict."""
    found: list[Any] = []
    bookkeeping = vars(sys.modules["torch.nn"].Module())
    for part in module.modules():
        # Torch's own layers hold only what they derive from their parameters.
        if type(part).__module__.partition(".")[0] != "torch":
            for name in sorted(vars(part).keys() - bookkeeping.keys()):
                held = vars(part)[name]
                held = list(held.values()) if isinstance(held, dict) else held
                found += held if isinstance(held, list | tuple) else [held]
    return [one for one in found if is_from("torch", one, "Tensor")]


def _stable_state(owner: Any, state: Any) -> Any:
    """Replace bytes that a library wrote into a model's state, and may write otherwise later."""
    is_model = hasattr(owner, "predict") and isinstance(state, dict)
    if not (is_model and (written := [key for key in state if isinstance(state[key], bytes)])):
        return state
    if any(is_from("torch.nn", held, "Module") for held in vars(owner).values()):
        return vars(owner)  # as a pickled module holds addresses
    reloaded = copy.deepcopy(owner).__getstate__()  # which later reloads do not change
    return state | {key: reloaded[key] for key in written}


def _parts(value: Any, version: int) -> tuple[str, list[Any]]:
    """Return a name for the object's kind, and the objects that it consists of."""
    if isinstance(value, np.ndarray):
        names = value.dtype.names
        return "array", [value[name] for name in names] if names else value.ravel().tolist()
    if isinstance(value, list | tuple):
        return "list", list(value)
    if isinstance(value, dict):
        return "dict", sorted(value.items(), key=lambda item: digest(item[0]))
    if isinstance(value, set | frozenset):
        return "set", sorted(map(digest, value))
    if sparse.issparse(value):
        return "sparse", [value.shape, *sparse.find(value)]
    if is_from("pandas", value, "DataFrame", "Series", "Index"):
        return "pandas", [value.to_numpy()]
    if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType | np.ufunc):
        return "name", [value.__name__]
    if isinstance(value, functools.partial):
        return "partial", [value.func, value.args, value.keywords]
    if is_from("torch.nn", value, "Module"):  # its other attributes vary with torch's version
        kinds = [(type(part).__name__, part.training) for part in value.modules()]
        return "module", [kinds, [*value.parameters(), *value.buffers()]]
    if is_from("sklearn.neighbors", value, "KDTree", "BallTree"):  # whose state counts its queries
        return "tree", list(value.get_arrays())
    if hasattr(value, "_fingerprinted"):
        return "own", [value._fingerprinted()]
    if isinstance(value, BaseEstimator):
        state = _stable_state(value, value.__getstate__())
        if isinstance(state, dict):
            ignored = {"_sklearn_version"} | ({"_stop_words_id"} if version > 3 else set())
            state = {key: item for key, item in state.items() if key not in ignored}
        return type(value).__name__, [state]
    try:
        recipe = value.__reduce_ex__(4)
    except (TypeError, pickle.PicklingError):
        recipe = ()
    pieces = [recipe] if isinstance(recipe, str) else recipe[1:]
    return type(value).__name__, [
        list(piece) if isinstance(piece, Iterator) else _stable_state(value, piece)
        for piece in pieces
    ]
