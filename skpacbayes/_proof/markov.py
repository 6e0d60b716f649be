"""The uniform number U of the randomised Markov inequality (Ramdas and Manole).

If E ≥ 0 has a mean of at most 1, and U is independent of it, then E reaches U/δ with probability at
most δ. So a rule that rests on Markov's inequality may put δ/U in the place of δ.
"""

from __future__ import annotations

import hashlib

import numpy as np

# It costs a fifth of a nat. At δ ≤ 0.05 it keeps a lucky U from undercutting the normal interval.
LEAST_UNIFORM = 0.2
RANDOM_DRAW = (
    "Part of the bound is a random draw, made from the seed and a digest of the data, which is "
    "taken to be as good as independent of both. The confidence covers that draw, so the best of "
    "several seeds is no bound unless their number is declared as n_candidates."
)


def keyed_generator(seed: int, data_digest: str, purpose: str) -> np.random.Generator:
    """Return a stream of its own for each purpose. Users who share a seed do not share it."""
    key = hashlib.sha256(f"{purpose}:{seed}:{data_digest}".encode()).digest()
    return np.random.default_rng(int.from_bytes(key, "little"))


def draw_uniform(seed: int, data_digest: str) -> float:
    """Return max(U, 0.2). The digest must not change with the order of the rows.

    Nothing that E is made of may depend on it, though a choice that the ledger pays for may.
    """
    return max(LEAST_UNIFORM, keyed_generator(seed, data_digest, "uniform").random())
