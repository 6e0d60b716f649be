"""The seed and the parameters of a fit, as a certificate records them."""

from __future__ import annotations

import re
import secrets
import textwrap
from typing import Any

import numpy as np

# They say where and how visibly the work is done, and change no claim.
_RUNTIME = ("device", "n_jobs", "verbose")
_LONGEST_TEXT = 400


def draw_seed(random_state: int | np.random.RandomState | None) -> int:
    """Return the integer that, as `random_state`, would repeat this fit."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**32, dtype=np.int64))
    return secrets.randbits(32) if random_state is None else int(random_state)


def seed_in_place(estimator: Any, seed: int) -> None:
    """Seed each part that has no seed, as it would otherwise draw from NumPy's global generator."""
    unset = (name for name, value in estimator.get_params().items() if value is None)
    names = [name for name in unset if name.split("__")[-1] == "random_state"]
    estimator.set_params(**dict.fromkeys(names, seed % 2**32))


def record_settings(classifier: Any, seed: int) -> dict[str, Any]:
    given = classifier.get_params(deep=False) | {"random_state": seed}
    return {
        "classifier": type(classifier).__name__,
        **{name: _plain(value) for name, value in given.items() if name not in _RUNTIME},
    }


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray) and value.size <= _LONGEST_TEXT:
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    text = repr(list(value) if isinstance(value, tuple) else value)
    return textwrap.shorten(
        re.sub(r" at 0x[0-9A-Fa-f]+", "", text[: 9 * _LONGEST_TEXT]), _LONGEST_TEXT
    )
