"""Run, copy and pickle a user's torch module, and read and write its trained parameters.

Torch's global settings change only while the module runs, and each is put back.
"""

from __future__ import annotations

import copy
import io
import pickle
import threading
import types
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.backends import cuda, cudnn
from torch.nn.utils import parametrize
from torch.overrides import TorchFunctionMode

from ..._data.rows import Matrix
from ..tensors import CPU, to_tensor

_BLOCK_CELLS = 1 << 16
_LARGEST_BLOCK = 128
_GLOBAL_STATE = threading.RLock()


def trained_layers(module: nn.Module) -> list[list[nn.Parameter]]:
    """Group the parameters that train by their owner. Torch lists a tied parameter once."""
    layers: dict[str, list[nn.Parameter]] = {}
    for name, parameter in module.named_parameters():
        if parameter.requires_grad and parameter.numel():
            layers.setdefault(name.rpartition(".")[0], []).append(parameter)
    return list(layers.values())


def trained_parameters(module: nn.Module) -> list[nn.Parameter]:
    return [parameter for layer in trained_layers(module) for parameter in layer]


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().to_dense().reshape(-1) for tensor in tensors])


@torch.no_grad()
def assign(parameters: list[nn.Parameter], vector: Tensor) -> None:
    for p, part in zip(parameters, vector.split([p.numel() for p in parameters]), strict=True):
        p.copy_(part.view(p.shape))


def with_weights(module: nn.Module, weights: list[np.ndarray]) -> nn.Module:
    """Return a copy that has these weights: a vector for each trained layer."""
    module = copied(module)
    assign(trained_parameters(module), torch.from_numpy(np.concatenate(weights)))
    return module


def as_batch(rows: Matrix, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Return flat rows as a module gets them."""
    return to_tensor(rows, torch.float32, device).to_dense().view(rows.shape[0], *shape)


def as_logits(output: object, mode: str) -> Tensor:
    """Return a module's output, if it is a tensor."""
    if not isinstance(output, Tensor):
        raise TypeError(
            f"The module must return one tensor of logits, but in {mode} mode it returned a "
            f"{type(output).__name__}. Wrap it in a module that picks them out."
        )
    return output


def class_logits(module: nn.Module, x: Tensor) -> Tensor:
    """Return a column for each class. A single logit is positive for the second of two."""
    mode = "training" if module.training else "evaluation"
    logits = as_logits(module(x), mode).reshape(len(x), -1)
    return nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


def check_unchanged(before: Sequence[Tensor], after: Sequence[Tensor]) -> None:
    """Refuse a module whose tensors differ after it has scored some rows."""

    def is_same(a: Tensor, b: Tensor) -> bool:
        a, b = a.to_dense(), b.to_dense()
        return a.equal(b) or (a.shape == b.shape and a.allclose(b, 0, 0, equal_nan=True))

    if len(before) != len(after) or not all(map(is_same, before, after)):
        raise ValueError(
            "In evaluation mode, the module changes its own buffers or parameters, so its output "
            "for a row may depend on the other rows that it was given before."
        )


def run(
    module: nn.Module, rows: Matrix, shape: tuple[int, ...], device: torch.device = CPU
) -> np.ndarray:
    """Return the logits of flat rows, which a module on the CPU gets in `shape` on `device`.

    Torch picks its kernels by the size of the batch, and they round differently. So all batches
    have one size, and the last is filled up with copies.
    """
    n_rows, width = rows.shape
    size = min(_LARGEST_BLOCK, 1 << max(0, (_BLOCK_CELLS // width).bit_length() - 1))
    module = module if device == CPU else copied(module).to(device)
    blocks, buffers = [], [buffer.clone() for buffer in module.buffers()]
    with (
        torch.no_grad(),
        torch.autocast(device.type, enabled=False),
        cuda_kernels(device, full_precision=True),
    ):
        for start in range(0, n_rows, size):
            block = rows[np.minimum(np.arange(start, start + size), n_rows - 1)]
            logits = class_logits(module, as_batch(block, shape, device))
            blocks.append(logits.to(CPU, torch.float64, copy=True).numpy())
    # No probe would show a buffer that only a rare row moves, such as a running maximum.
    check_unchanged(buffers, list(module.buffers()))
    return np.concatenate(blocks)[:n_rows]


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators, for code that knows no other, such as dropout."""
    with _GLOBAL_STATE, torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def cuda_kernels(device: torch.device, *, full_precision: bool) -> Iterator[None]:
    """On CUDA, ask for kernels that repeat their results, and optionally for no TF32."""
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(_GLOBAL_STATE)
            _switch_off(stack, "benchmark")
            if full_precision:
                # cuDNN's own TF32 flags can never be put back to their default. Without cuDNN,
                # convolutions and recurrent layers are matrix products.
                _switch_off(stack, "enabled")
                _exact_products(stack)
            if not torch.are_deterministic_algorithms_enabled():
                stack.callback(torch.use_deterministic_algorithms, False)
                torch.use_deterministic_algorithms(True, warn_only=True)
        yield


def _switch_off(stack: ExitStack, cudnn_flag: str) -> None:
    stack.callback(setattr, cudnn, cudnn_flag, getattr(cudnn, cudnn_flag))
    setattr(cudnn, cudnn_flag, False)


def _exact_products(stack: ExitStack) -> None:
    """Forbid TF32 in matrix products, by whichever of torch's two sets of flags allowed it."""
    backends: Any = torch.backends
    if torch.__version__ >= "2.9":
        for owner, parent in ((cuda.matmul, cudnn), (backends.mkldnn.matmul, backends.mkldnn)):
            own = "none" if owner.fp32_precision == parent.fp32_precision else owner.fp32_precision
            stack.callback(setattr, owner, "fp32_precision", own)  # "none" inherits
    try:
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
    except RuntimeError:  # the older flags cannot be read once the newer ones are in use
        cuda.matmul.fp32_precision = "ieee"


class CopyAnyTensor(TorchFunctionMode):
    """Let `deepcopy` take lazy buffers, and weights that are computed from other weights."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__:
            if isinstance(args[0], nn.UninitializedBuffer):
                like = {"device": args[0].device, "dtype": args[0].dtype}
                return nn.UninitializedBuffer(**like)  # type: ignore[arg-type]
            if not args[0].is_leaf:
                return args[0].detach().clone()
        return func(*args, **kwargs or {})


def copied(module: nn.Module) -> nn.Module:
    """Return a deep copy that shares no tensor and no gradient with the module."""
    with torch.enable_grad(), CopyAnyTensor():
        module = copy.deepcopy(module)
    for parameter in module.parameters():
        if not parameter.is_leaf:  # TorchScript's copy is a function of the original
            parameter.detach_().requires_grad_()
    return module


def to_picklable(module: nn.Module) -> nn.Module:
    """Return the module in a form that pickle takes, which `from_picklable` turns back.

    Torch gives each parametrized layer a class of its own, which refuses to be pickled.
    """
    if not any(map(parametrize.is_parametrized, module.modules())):
        return module
    module = copied(module)
    for part in filter(parametrize.is_parametrized, module.modules()):
        part.__class__ = parametrize.type_before_parametrizations(part)
        part._load_state_dict_pre_hooks.clear()  # weight norm's is a closure, for old checkpoints
    return module


def from_picklable(module: nn.Module) -> None:
    """Restore in place what `to_picklable` and pickle took from a module."""
    for part in module.modules():
        if parametrize.is_parametrized(part):
            names = cast("nn.ModuleDict", part.parametrizations)
            part.__class__ = _parametrized_class(type(part), list(names))
            if isinstance(part, nn.RNNBase):
                part._init_flat_weights()  # its list of weights was stored without these
        for name, buffer in part.named_buffers(recurse=False):
            if isinstance(buffer, nn.UninitializedParameter):  # torch unpickles a lazy buffer so
                part.register_buffer(name, nn.UninitializedBuffer())


def _parametrized_class(plain: type[nn.Module], names: list[str]) -> type[nn.Module]:
    """Have torch make the class on an empty layer, as it would rewrite a real one's weights."""
    empty = plain.__new__(plain)
    nn.Module.__init__(empty)
    for name in names:
        empty.register_buffer(name, torch.empty(0))
        parametrize.register_parametrization(empty, name, nn.Identity(), unsafe=True)
    return type(empty)


class _TrialPickler(pickle.Pickler):
    """Skip tensors, which are large, and code, which cloudpickle can store if pickle cannot."""

    def persistent_id(self, value: Any) -> int | None:
        return 0 if isinstance(value, Tensor | type | types.FunctionType) else None


def pickling_error(module: nn.Module) -> Exception | None:
    """Return what pickle would raise for this module, if anything."""
    try:
        _TrialPickler(io.BytesIO()).dump(to_picklable(module))
    except (pickle.PickleError, RuntimeError, TypeError) as error:
        return error
    return None
