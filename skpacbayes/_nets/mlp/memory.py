"""Refuse a fit that cannot fit in memory, before any of it is allocated."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import torch

from ..settings import TooLargeError
from .kinds import Kind
from .training import BASIS_ROWS

# Measured low, so that no fit is refused that would have gone through.
_BYTES_PER_WEIGHT = 40
_BYTES_PER_TRIED_WEIGHT = 20
_BYTES_PER_SOLVED_WEIGHT = 250  # L-BFGS keeps its last steps, in float64
_BYTES_PER_ACTIVATION = 12
_BYTES_PER_DIRECTION = 24
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> float:
    """Return the bytes that this process could ever have, or infinity if the system won't say."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    with suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def _n_weights(sizes: list[int]) -> int:
    return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(sizes))


def check_memory(
    sizes: list[int],
    n_rows: int,
    n_cells: int,
    n_votes: int,
    n_directions: int,
    device: torch.device,
    tried: Sequence[Kind] = (),
) -> None:
    """Raise unless the least that the fit needs is there.

    `sizes` are the widths from input to output, `n_cells` counts the encoded numbers, and
    `n_directions` is the size of the first layer's subspace. `tried` has an entry for each network
    that a choice trains at one time.
    """
    n_weights = _n_weights(sizes)
    trial_bytes = sum(
        _n_weights([sizes[0], *kind.hidden, sizes[-1]])
        * (_BYTES_PER_SOLVED_WEIGHT if kind.ridge else _BYTES_PER_TRIED_WEIGHT)
        for kind in tried
    )
    # Training passes a sample of rows through at once; prediction at least 16 rows for each vote.
    n_activations = max(sizes[1:]) * max(min(n_rows // 4, BASIS_ROWS), 16 * n_votes)
    # Classes are counted against each other, and the draws of each bound row by class.
    n_counts = sizes[-1] * (sizes[-1] + n_rows // 4)
    shape = "-".join(f"{size:,}" for size in sizes)
    needs = {
        f"The {shape} network has {n_weights:,} weights. Lower hidden_layer_sizes, or use fewer "
        "columns": n_weights * _BYTES_PER_WEIGHT,
        f"hidden_layer_sizes='auto' tries several networks from {sizes[0]:,} columns to "
        f"{sizes[-1]:,} outputs. Give a small size instead, or use fewer columns": trial_bytes,
        f"The subspace has {n_directions} directions in {sizes[0]:,} columns. Use fewer columns, "
        "or covariance='diagonal'": sizes[0] * n_directions * _BYTES_PER_DIRECTION,
        f"y has {sizes[-1]:,} classes. If it is a quantity, group its values into a few ranges": (
            n_counts * 8
        ),
        f"The {shape} network is too wide for its rows or votes. Lower hidden_layer_sizes or "
        "n_votes": n_activations * _BYTES_PER_ACTIVATION,
        f"X is encoded as {n_rows:,} rows of {sizes[0]:,} numbers. Use fewer rows, or a "
        "preprocessor with a sparse output": n_cells * 4,
    }
    needed, limit, place = sum(needs.values()), memory_limit(), "this process"
    if device.type == "cuda" and needed <= limit:
        # The device holds float32 copies only.
        needed, place = needed // 3, str(device)
        limit = torch.cuda.get_device_properties(device).total_memory
    if needed > limit:
        raise TooLargeError(
            f"This fit needs at least {needed / 1e9:,.1f} GB of memory, and {place} can have "
            f"{limit / 1e9:,.1f} GB. {max(needs, key=needs.__getitem__)}."
        )
