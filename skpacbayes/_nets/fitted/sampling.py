"""Draw what a posterior predicts. Prediction and certification share one float64 forward pass.

Stored models depend on every bit of the noise that follows from a key.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import torch
from joblib import Parallel, delayed
from torch import Tensor

from ..._data.rows import Matrix, chunks, counters, hash_rows, mix, salt, stored_width
from ..tensors import (
    ACTIVATIONS,
    CPU,
    Noise,
    affine,
    available_device,
    forward,
    split_by_basis,
    to_tensor,
)
from .posterior import Layer, Posterior, as_function

_ROOT_2 = np.sqrt(2)
# Told the rows, and their new counts, as the work goes on.
OnCounts = Callable[[slice, np.ndarray], object]
# Turns blocks of (votes, draws, rows, classes) logits, all for the same rows, into one tensor.
_Summary = Callable[[Iterable[Tensor]], Any]
# Some rows, some of their draws, and the summary of those.
_Results = Iterator[tuple[slice, slice, np.ndarray]]

_CELLS = 1 << 17  # keeps a block of draws in cache


class KeyedNoise:
    """Gives each key its own stream of standard normals."""

    def __init__(self, keys: np.ndarray) -> None:
        self._keys = keys
        self._used = 0

    def __call__(self, width: int) -> Tensor:
        """Return the next `width` values of every stream, on a new last axis."""
        n_words = (width + 1) // 2
        words = mix(self._keys[..., None] + counters(n_words, self._used))
        self._used += n_words
        halves = words.astype("<u8", copy=False).view("<i4")[..., :width]
        values = halves.astype(np.float64)
        values += 0.5
        values *= 2.0**-31
        normal = torch.from_numpy(values).erfinv_()
        values *= _ROOT_2  # in the tensor's memory; NumPy's calls cost less than torch's
        return normal


class RowNoise:
    """Gives each encoded row a stream for each vote, which follows from its values and a seed."""

    def __init__(self, seed: int, n_votes: int) -> None:
        self._seed, self._votes = salt(seed), salt(counters(n_votes)[:, None])

    def __call__(self, rows: Matrix) -> KeyedNoise:
        return KeyedNoise(mix(mix(hash_rows(rows) + self._seed) + self._votes))


class _LayerMoments:
    """Gives the mean and the standard deviation of each of a layer's pre-activations."""

    def __init__(self, layer: Layer, device: torch.device) -> None:
        def tensor(array: np.ndarray) -> Tensor:
            return to_tensor(array, torch.float64, device)

        self._mean, self._variance, self._basis = tensor(layer.mean), tensor(layer.variance), None
        if layer.basis is not None:
            self._basis, self._prior_variance = tensor(layer.basis), tensor(layer.prior_variance)

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if self._basis is None:
            variance = affine(x * x, self._variance)
        elif self._basis.shape[0] == self._basis.shape[1]:
            variance = torch.mm(affine(x, self._basis).square_(), self._variance)
        else:
            inside, outside = split_by_basis(x, self._basis)
            variance = torch.addmm(self._prior_variance * outside, inside.square_(), self._variance)
        return affine(x, self._mean), variance.sqrt_()


class Sampler:
    """Draws logits from a posterior.

    Given a layer's input, its pre-activations are independent Gaussians. Sampling them is therefore
    exactly the same as drawing a whole network from Q for each row, at a fraction of the cost.
    """

    def __init__(self, posterior: Posterior, device: torch.device = CPU) -> None:
        self._layers = [_LayerMoments(layer, device) for layer in posterior.layers]
        self._trunk = as_function(posterior.trunk, posterior.activation, torch.float64, device)
        is_relu = posterior.activation == "relu"
        self._activation = torch.relu_ if is_relu else ACTIVATIONS[posterior.activation]

    def first_layer(self, rows: Matrix) -> tuple[Tensor, Tensor]:
        """Return the part of the work that all draws for these rows have in common."""
        return self._layers[0](self._trunk(rows))

    def logits(self, first_layer: tuple[Tensor, Tensor], normal: Callable[[int], Tensor]) -> Tensor:
        """Return (draws, rows, classes) logits. `normal(width)` is new noise for each unit."""
        mean, sd = first_layer
        noise = normal(mean.shape[1])
        x = torch.addcmul(mean, sd, noise, out=noise)
        for layer in self._layers[1:]:
            mean, sd = layer(self._activation(x).flatten(0, 1))
            noise = normal(mean.shape[1])
            x = torch.addcmul(mean.view(noise.shape), sd.view(noise.shape), noise, out=noise)
        return _per_class(x)


def _per_class(outputs: Tensor) -> Tensor:
    """Return a logit for each class. A lone output is the second class's, against 0."""
    if not math.isfinite(outputs.sum()):
        raise ValueError("The network's outputs overflowed: the values in X are too large.")
    return torch.constant_pad_nd(outputs, (1, 0)) if outputs.shape[-1] == 1 else outputs


def vote(logits: Tensor) -> Tensor:
    """Return the plurality of the draws' labels along axis 0. Mean logits break ties."""
    if logits.shape[0] == 1:
        return logits[0].argmax(-1)
    counts = torch.zeros_like(logits).scatter_(-1, logits.argmax(-1, keepdim=True), 1.0).sum(0)
    leading = counts == counts.amax(-1, keepdim=True)
    return logits.mean(0).masked_fill(~leading, -torch.inf).argmax(-1)


def fixed_logits(
    weights: list[np.ndarray], activation: str, rows: Matrix, device: torch.device = CPU
) -> np.ndarray:
    """Return the (rows, classes) logits of one deterministic network."""
    matrices = [to_tensor(matrix, torch.float64, device) for matrix in weights]
    width = max(stored_width(rows), *(matrix.shape[1] for matrix in matrices))
    logits = np.empty((rows.shape[0], max(2, weights[-1].shape[1])))
    for part in chunks(rows.shape[0], width):
        *_, (_, x) = forward(to_tensor(rows[part], torch.float64, device), matrices, activation)
        logits[part] = _per_class(x).cpu().numpy()
    return logits


def planned_passes(n_rows: int, n_votes: int, *, for_catoni: bool) -> int:
    """Catoni's slack falls with the number of passes, the others' only with its square root."""
    n_draws, most = (1 << 18, 100) if for_catoni else (1 << 20, max(100, 500 // n_votes))
    return int(np.clip(-(-n_draws // (n_rows * n_votes)), 4, most))


def mean_output(logits: Tensor) -> Tensor:
    """Average a regressor's draws along axis 0. A lone output is the last of its two logits."""
    # Adding one draw at a time keeps a row's rounding the same in any batch.
    return reduce(torch.add, logits[..., -1]) / len(logits)


@dataclass(frozen=True, eq=False)
class Draws:
    """`n_draws` votes for each row: of networks of its own, or of ones that all rows share.

    Noise is keyed by a row's position, never by its content, so that duplicate rows get independent
    draws. The number of draws is fixed before any of them is seen.
    """

    posterior: Posterior
    n_draws: int
    n_votes: int = 1
    whole_networks: bool = False
    seed: int = 0
    target_centre: float = 0.0  # as in a regressor's `Predictor`
    target_scale: float = 1.0

    def count(
        self,
        rows: Matrix,
        device: str | torch.device | None = None,
        n_jobs: int | None = None,
        on_counts: OnCounts | None = None,
    ) -> np.ndarray:
        """Return (rows, classes) counts of predictions."""
        counts = np.zeros((rows.shape[0], self.posterior.n_classes), dtype=np.int64)

        def tally(logits: Tensor) -> Tensor:
            labels = vote(logits).T
            zeros = labels.new_zeros(len(labels), counts.shape[1])
            return zeros.scatter_add_(1, labels, torch.ones_like(labels))

        for part, _, found in self._run(rows, device, n_jobs, lambda z: sum(map(tally, z))):
            counts[part] += found
            if on_counts:
                on_counts(part, found)
        return counts

    def outputs(
        self, rows: Matrix, device: str | torch.device | None = None, n_jobs: int | None = None
    ) -> np.ndarray:
        """Return a regressor's (rows, draws) predictions, in y's units."""
        outputs = np.empty((rows.shape[0], self.n_draws))

        def join(blocks: Iterable[Tensor]) -> Tensor:
            return torch.cat([mean_output(logits) for logits in blocks]).T

        for part, draws, found in self._run(rows, device, n_jobs, join):
            outputs[part, draws] = self.target_centre + self.target_scale * found
        return outputs

    def _run(
        self,
        rows: Matrix,
        device: str | torch.device | None,
        n_jobs: int | None,
        summarise: _Summary,
    ) -> _Results:
        place = available_device(device)
        if self.whole_networks:
            return self._shared(rows, place, summarise)
        return self._own(rows, place, n_jobs, summarise)

    def _shared(self, rows: Matrix, device: torch.device, summarise: _Summary) -> _Results:
        posterior, rng = self.posterior, np.random.default_rng(self.seed)
        for draw in range(self.n_draws):
            logits = fixed_logits(posterior.draw(rng), posterior.activation, rows, device)
            found = summarise([torch.from_numpy(logits)[None, None]])
            yield slice(None), slice(draw, draw + 1), found.numpy()

    def _own(
        self, rows: Matrix, device: torch.device, n_jobs: int | None, summarise: _Summary
    ) -> _Results:
        sampler, n_votes = Sampler(self.posterior, device), self.n_votes
        width = self.posterior.n_units * n_votes

        def blocks(part: slice, noise: Noise) -> Iterator[Tensor]:
            first_layer = sampler.first_layer(rows[part])
            n = part.stop - part.start
            block = max(1, _CELLS // (n * width))
            for done in range(0, self.n_draws, block):
                passes = min(block, self.n_draws - done)
                logits = sampler.logits(first_layer, partial(_normal, noise, passes * n_votes, n))
                yield logits.view(n_votes, passes, n, -1)

        def job(part: slice, noise: Noise) -> tuple[slice, slice, np.ndarray]:
            return part, slice(None), summarise(blocks(part, noise)).cpu().numpy()

        widest = max(width, self.posterior.trunk_width, stored_width(rows) // 4)
        parts = chunks(rows.shape[0], widest, _CELLS)
        # The CPU generator keeps 32 bits of its seed; consecutive seeds cannot collide there.
        jobs = (delayed(job)(part, Noise(self.seed + i, device)) for i, part in enumerate(parts))
        return Parallel(n_jobs=n_jobs or 1, backend="threading", return_as="generator")(jobs)


def _normal(noise: Noise, n_draws: int, n_rows: int, width: int) -> Tensor:
    return noise.normal(n_draws, n_rows, width).double()
