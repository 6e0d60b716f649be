"""Piecewise-linear quantile bins (Gorishniy et al. 2022), which are one more ReLU layer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..._data.rows import Matrix, chunks
from ..tensors import to_tensor

_NARROWEST = 1e-3  # of a column's range; narrower bins would magnify rounding
_SAMPLE_ROWS = 2000
_MOST_COLUMNS = 16
_LEAST_FILLED = 1 / 3  # of a column's cells; words are rarer
_ROWS_PER_BIN = 100
_FEWEST_BINS, _MOST_BINS = 4, 24
_MOST_WEIGHTS = 4_000_000  # that the bins add to the first layer, which is stored densely


@dataclass(frozen=True, eq=False)
class Bins:
    """A feature for each bin, which climbs from -1/2 to 1/2 across it and is flat elsewhere.

    A column's last feature climbs for ever, so that each bin needs one unit.
    """

    n_columns: int
    columns: np.ndarray
    starts: np.ndarray
    widths: np.ndarray

    @classmethod
    def fit(cls, rows: np.ndarray, n_bins: int) -> Bins:
        quantiles = np.quantile(rows, np.linspace(0, 1, n_bins + 1), axis=0, method="nearest")
        edges = []
        for column in quantiles.T.astype(np.float64):
            kept = column[np.diff(column, prepend=-np.inf) > _NARROWEST * np.ptp(column)]
            edges.append(kept if len(kept) > 1 else kept + np.arange(2))
        return cls(
            len(edges),
            np.repeat(np.arange(len(edges)), [len(own) - 1 for own in edges]),
            np.concatenate([own[:-1] for own in edges]),
            np.concatenate([np.diff(own) for own in edges]),
        )

    @property
    def _is_last(self) -> np.ndarray:
        return np.diff(self.columns, append=-1) != 0

    def _ramps(self) -> np.ndarray:
        """Return the layer whose units are 0 at their bin's start, and 1 at its end."""
        matrix = np.vstack([np.arange(self.n_columns)[:, None] == self.columns, -self.starts])
        return np.asarray(matrix / self.widths)

    def features(self, device: torch.device) -> Callable[[Tensor], Tensor]:
        ramps = to_tensor(self._ramps(), torch.float32, device)
        slopes, offsets = ramps[:-1], ramps[-1] - 0.5
        high = ramps.new_tensor(np.where(self._is_last, np.inf, 0.5))
        return lambda x: torch.addmm(offsets, x, slopes).clamp_min_(-0.5).clamp_max_(high)

    def before(self, weights: list[np.ndarray]) -> list[np.ndarray]:
        """Return the ReLU network on rows that equals this one on `features`."""
        first, inner = weights[0].copy(), np.flatnonzero(~self._is_last)
        # The next ramp, which starts where this bin ends, levels this one off.
        first[inner + 1] -= (
            weights[0][inner] * (self.widths[inner + 1] / self.widths[inner])[:, None]
        )
        first[-1] -= weights[0][:-1].sum(0) / 2
        return [self._ramps(), first, *weights[1:]]


@dataclass(frozen=True, eq=False)
class Hats:
    """More columns, one for each quantile: 1 there, and falling to 0 at its neighbours.

    They serve a few numeric columns among many others, such as a date beside counts of words.
    Like words, they are mostly zero, so every kind of network trains on them as it is.
    """

    columns: np.ndarray
    bins: Bins

    @classmethod
    def fit(cls, rows: Matrix) -> Hats | None:
        """Return the hats for the columns that hold numbers in most rows, if those are few."""
        sample = rows[:_SAMPLE_ROWS]
        filled = np.flatnonzero(np.ravel((sample != 0).mean(0)) > _LEAST_FILLED)
        values = _dense(sample[:, filled])
        is_numeric = (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(0) > 1
        if not 0 < (n_columns := int(is_numeric.sum())) <= _MOST_COLUMNS:
            return None
        affordable = _MOST_WEIGHTS // (rows.shape[1] * n_columns)
        n_bins = min(rows.shape[0] // _ROWS_PER_BIN, affordable, _MOST_BINS)
        if n_bins < _FEWEST_BINS:
            return None
        return cls(filled[is_numeric], Bins.fit(values[:, is_numeric], n_bins))

    def _from_bins(self) -> np.ndarray:
        """Return the layer from the bins' features to the hats, but for each column's lowest."""
        size, has_next = len(self.bins.columns), np.diff(self.bins.columns, append=-1) == 0
        differences = np.eye(size) - np.eye(size, k=-1) * has_next
        return np.vstack([differences, ~has_next / 2])

    def appended(self, rows: Matrix) -> Matrix:
        """Return the rows with their hats after them."""
        (ramps, layer), blocks = self.bins.before([self._from_bins()]), []
        for part in chunks(rows.shape[0], layer.shape[1]):
            units = np.maximum(_dense(rows[part][:, self.columns]) @ ramps[:-1] + ramps[-1], 0)
            hats = (units @ layer[:-1] + layer[-1]).round(6)  # so that zeros are exact
            blocks.append(sparse.csr_matrix(hats.astype(np.float32)))
        if sparse.issparse(rows):
            return sparse.hstack([rows, sparse.vstack(blocks)], "csr")
        return np.hstack([rows, sparse.vstack(blocks).toarray()])

    def before(self, weights: list[np.ndarray]) -> list[np.ndarray]:
        """Return the ReLU network on rows that equals this one on `appended` rows.

        Beside the bins, its first layer carries z, the other columns' share of the next layer's
        input, as relu(z) - relu(-z).
        """
        first, n_hats = weights[0], len(self.bins.columns)
        plain = np.vstack([first[: -n_hats - 1], first[-1]])
        own, binned = self.bins.before([self._from_bins() @ first[-n_hats - 1 : -1]])
        ramps = np.zeros((len(plain), n_hats))
        ramps[np.append(self.columns, -1)] = own
        carry = np.eye(first.shape[1])
        return [np.hstack([plain, -plain, ramps]), np.vstack([carry, -carry, binned]), *weights[1:]]


def _dense(rows: Matrix) -> np.ndarray:
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows)
