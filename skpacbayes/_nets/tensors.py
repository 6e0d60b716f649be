"""Tensor helpers that treat dense and sparse rows alike, and torch's runtime settings."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .._data.rows import Matrix, stored_width

CPU = torch.device("cpu")
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "logistic": torch.sigmoid,
    "identity": lambda x: x,
}


def to_tensor(rows: Matrix, dtype: torch.dtype, device: torch.device) -> Tensor:
    if not sparse.issparse(rows):
        return torch.from_numpy(np.require(rows, requirements=["C", "W"])).to(device, dtype)
    entries = rows.tocoo()
    positions = torch.from_numpy(np.stack([entries.row, entries.col]).astype(np.int64))
    return torch.sparse_coo_tensor(
        positions, entries.data, rows.shape, dtype=dtype, device=device, check_invariants=False
    ).coalesce()


def to_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().to("cpu", torch.float64, copy=True).numpy()


def affine(x: Tensor, matrix: Tensor) -> Tensor:
    """Return [x, 1] @ matrix."""
    weights, bias = matrix.split([len(matrix) - 1, 1])
    return torch.mm(x, weights) + bias if x.is_sparse else torch.addmm(bias, x, weights)


def forward(x: Tensor, matrices: list[Tensor], activation: str) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each layer's input and pre-activations, for one dense network."""
    for depth, matrix in enumerate(matrices):
        inputs = ACTIVATIONS[activation](x) if depth else x
        yield inputs, (x := affine(inputs, matrix))


def affine_transposed(x: Tensor, matrix: Tensor) -> Tensor:
    """Return [x, 1]ᵀ @ matrix."""
    product = matrix.new_empty(x.shape[1] + 1, matrix.shape[1])
    torch.mm(x.t(), matrix, out=product[:-1])
    torch.sum(matrix, 0, out=product[-1])
    return product


def split_by_basis(x: Tensor, basis: Tensor) -> tuple[Tensor, Tensor]:
    """Return the coordinates of [x, 1] in `basis`, and the squared length left outside it."""
    inside = affine(x, basis)
    if basis.shape[0] == basis.shape[1]:
        return inside, inside.new_zeros(len(inside), 1)
    squares = x * x
    length = (
        torch.mm(squares, basis.new_ones(x.shape[1], 1)) if x.is_sparse else squares.sum(1, True)
    )
    return inside, (length + 1 - inside.square().sum(1, keepdim=True)).clamp_min(0)


class Batch(NamedTuple):
    """The same positions twice: on the device, and where the rows are kept."""

    on_device: Tensor
    for_rows: Tensor

    def of(self, values: Tensor) -> Tensor:
        return values.index_select(0, self.on_device)


class Rows:
    """Training rows, from which batches are taken. Dense rows move to the device once."""

    def __init__(self, rows: Matrix, device: torch.device) -> None:
        self.device = device
        self.n_rows, self.n_columns = rows.shape
        self.width = stored_width(rows)
        self._rows = rows if sparse.issparse(rows) else to_tensor(rows, torch.float32, device)

    def take(self, index: Tensor | slice) -> Tensor:
        if isinstance(self._rows, Tensor):
            rows = self._rows
            return rows[index] if isinstance(index, slice) else rows.index_select(0, index)
        positions = index if isinstance(index, slice) else index.cpu().numpy()
        return to_tensor(self._rows[positions], torch.float32, self.device)

    def batches(self, order: Tensor, batch_size: int) -> list[Batch]:
        """Cut `order` into batches of at most `batch_size`, all about equally large."""
        n_batches = -(-len(order) // batch_size)
        # Sparse rows stay on the host, which gets their positions once an epoch.
        for_rows = order if isinstance(self._rows, Tensor) else order.cpu()
        return list(map(Batch, order.tensor_split(n_batches), for_rows.tensor_split(n_batches)))


class Noise:
    """A private random stream on one device; torch's global generator is never touched."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self.device = device
        self._generator = torch.Generator(device).manual_seed(seed)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(
            shape, generator=self._generator, dtype=torch.float32, device=self.device
        )

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._generator, dtype=torch.float32, device=self.device)

    def permutation(self, n: int) -> Tensor:
        return torch.randperm(n, generator=self._generator, device=self.device)


def resolve_device(name: str | torch.device | None) -> torch.device:
    if name is None:
        return CPU
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise ValueError(
            f"device must be 'cpu', 'cuda', 'cuda:N' or 'auto', got {name!r}."
        ) from error
    if device.type == "cpu":
        return device
    if device.type != "cuda" or (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device={name!r} is not a CPU or an available CUDA device.")
    return device


def available_device(name: str | torch.device | None) -> torch.device:
    """A fitted model may have moved to a machine without its device."""
    if not torch.cuda.is_available():
        return CPU
    if str(name).startswith("cuda:") and int(str(name)[5:]) >= torch.cuda.device_count():
        name = "cuda"
    return resolve_device(name)


@contextmanager
def training_runtime(device: torch.device, single_thread: bool) -> Iterator[None]:
    """Train the same way whatever mode the caller left torch in, and put that mode back."""
    threads = torch.get_num_threads()
    try:
        if single_thread and threads > 1:
            torch.set_num_threads(1)
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(device.type, enabled=False),
        ):
            yield
    finally:
        if single_thread and threads > 1:
            torch.set_num_threads(threads)
