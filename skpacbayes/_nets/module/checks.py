"""Take a copy of the user's module, and refuse one that no certificate could cover.

A probe may see bound rows, so it runs on a copy that is thrown away, and can only raise or warn.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..._checks.steps import acts_row_by_row
from ..._data.alerts import warn
from ..._data.rows import Matrix
from ..tensors import CPU, Noise
from .running import (
    as_batch,
    as_logits,
    assign,
    check_unchanged,
    copied,
    flatten,
    pickling_error,
    run,
    trained_parameters,
)

_PROBED_ROWS = 16
_FORWARD_ERRORS = (AssertionError, LookupError, RuntimeError, TypeError, ValueError)


class _ForeignTensorFinder(TorchFunctionMode):
    """Notice a copy that reaches outside itself, where later changes would alter the model."""

    def __init__(self, copy: nn.Module, original: nn.Module) -> None:
        super().__init__()
        self._own, self._theirs = set(map(id, copy.parameters())), set(map(id, original.buffers()))
        self.has_found = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for given in (*args, *(kwargs or {}).values()):
            for value in given if isinstance(given, list | tuple) else [given]:
                is_foreign = isinstance(value, nn.Parameter) and id(value) not in self._own
                if is_foreign or id(value) in self._theirs:
                    self.has_found = True
                    raise TypeError(  # at once, before the user's own tensor is changed
                        "A copy of the module still uses weights that are not its own: through a "
                        "stored lambda or closure, a global, or a plain list of layers. Use "
                        "methods, and make every layer an attribute or part of an nn.ModuleList."
                    )
        return func(*args, **kwargs or {})


def starting_module(
    given: Any, shape: tuple[int, ...], n_classes: int, prior_rows: Matrix, bound_rows: Matrix
) -> nn.Module:
    """Return a checked copy of the module, on the CPU and in evaluation mode.

    It has seen no bound row. These serve the probes only, and only if there are no prior rows.
    """
    if isinstance(given, type):
        raise TypeError(f"module must be an instance, as in {given.__name__}(), not the class.")
    original = given if isinstance(given, nn.Module) else given(shape, n_classes)
    if not isinstance(original, nn.Module):
        raise TypeError(f"The function given as module returned a {type(original).__name__}.")
    module = copied(original).to(CPU).float()
    module.eval()
    module.zero_grad()
    rows = _spread(prior_rows if prior_rows.shape[0] else bound_rows)
    x = as_batch(rows[np.arange(3) % rows.shape[0]], shape, CPU)
    # A first call builds lazy layers, which may learn from it. The probe names any failure.
    with suppress(*_FORWARD_ERRORS), torch.no_grad(), _ForeignTensorFinder(module, original):
        module(x.clone() if prior_rows.shape[0] else torch.ones_like(x))
    _check_output(_probe_output(module, original, x), n_classes)
    _check_parameters(module)
    check_row_wise(module, rows, shape)
    _check_logits(module, as_batch(rows, shape, CPU))
    if error := pickling_error(module):
        warn(f"This module cannot be pickled, so neither can the fitted classifier: {error}")
    return module


def _spread(rows: Matrix) -> Matrix:
    """Return a copy of a few rows from all over `rows`."""
    return rows[np.arange(0, rows.shape[0], -(-rows.shape[0] // _PROBED_ROWS))]


@torch.no_grad()
def _probe_output(module: nn.Module, original: nn.Module, x: Tensor) -> object:
    """Return what a copy of the module gives for `x`, or raise an error that says why it fails."""
    probe = copied(module)
    finder = _ForeignTensorFinder(probe, original)
    try:
        with finder:
            return probe(x.clone())
    except _FORWARD_ERRORS as error:
        if finder.has_found:
            raise
        advice = "Its forward gets one tensor, in which each row has the shape that X gives it."
        with suppress(*_FORWARD_ERRORS):
            probe(x.long())
            advice = "It works on integers, so begin its forward with x = x.long()."
        raise ValueError(
            f"The module fails on a float32 batch of shape {tuple(x.shape)}. {advice} "
            f"It raised {type(error).__name__}: {error}"
        ) from error


def _check_output(output: object, n_classes: int) -> None:
    shape = tuple(as_logits(output, "evaluation").shape)
    if shape not in [(3, n_classes), *([(3, 1), (3,)] if n_classes == 2 else [])]:
        raise ValueError(
            f"y has {n_classes} classes, so the module must give {n_classes} outputs for each row"
            f"{' (or 1)' * (n_classes == 2)}. For 3 rows its output has the shape {shape}."
        )


def _check_parameters(module: nn.Module) -> None:
    if any(map(nn.parameter.is_lazy, [*module.parameters(), *module.buffers()])):
        raise ValueError(
            "The module has a lazy layer that a first call did not build. Build it before fit, "
            "by calling the module on made-up rows."
        )
    if not (parameters := trained_parameters(module)):
        raise ValueError("The module has no parameters that require a gradient.")
    if any(parameter.is_complex() for parameter in parameters):
        raise ValueError(
            "The module has complex parameters. Store them as pairs of real numbers, and call "
            "torch.view_as_complex in its forward."
        )


@torch.no_grad()
def _check_logits(module: nn.Module, x: Tensor) -> None:
    """Refuse or warn of a module whose outputs stay in [0, 1], whatever its weights."""
    probe, noise = copied(module), Noise(0, CPU)
    parameters = trained_parameters(probe)
    weights = flatten(parameters)
    # Small logits may lie in that range by chance, but not under all these changes of the weights.
    for scale in np.geomspace(0.03, 30, 20).tolist():
        try:
            output = probe(x.clone())
        except _FORWARD_ERRORS:  # such weights are not the user's fault
            return
        if ((output < 0) | (output > 1)).any():
            return
        assign(parameters, weights + scale * noise.normal(len(weights)))
    fault = (
        "The module's outputs always lie between 0 and 1, but they must be logits. Remove the "
        "sigmoid or softmax at its end."
    )
    if output.numel() == len(x):
        raise ValueError(f"{fault} As it is, every row would get the second class.")
    warn(f"{fault} As it is, it learns less well, and its bound is looser.")


def check_row_wise(module: nn.Module, rows: Matrix, shape: tuple[int, ...]) -> None:
    """Refuse a module whose output for a row depends on chance, other rows or earlier calls.

    A probe catches the usual mistakes. It is no proof, so the certificate assumes this too.
    """
    probe, some = copied(module), _spread(rows)
    if not acts_row_by_row(lambda part: run(probe, part, shape), some, some.shape[0]):
        raise ValueError(
            "In evaluation mode, the module's output for a row depends on chance or on the other "
            "rows in its batch, so no certificate could cover predict. The usual causes are batch "
            "norm with track_running_stats=False, dropout that stays on, and batch_first=False."
        )
    check_unchanged(list(module.parameters()), list(probe.parameters()))
