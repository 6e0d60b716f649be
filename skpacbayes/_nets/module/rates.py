"""Choose the learning rate at which a module trains on the prior rows."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ..optimizing import Advance, DivergedError
from ..tensors import Noise, to_array
from .running import class_logits, copied, seeded
from .training import Examples, Schedule, train_module

# From what suits a new network down to what suits a large pretrained one.
RATES = (3e-3, 5e-4, 1e-4, 2e-5)
_FEWEST_ROWS, _MOST_HELD_BACK = 16, 256
_FEWEST_STEPS, _MOST_STEPS = 8, 40
_STANDARD_ERRORS = 1.0


def choose_rate(
    module: nn.Module,
    data: Examples,
    epochs: int,
    batch_size: int,
    augment: Callable[[Tensor], Tensor] | None,
    seed: int,
    advance: Advance,
) -> float:
    """Return the highest of `RATES` that no lower one clearly beats in a short trial.

    Each trial trains a copy of the module, and scores it on rows that are held back. A rate must
    also beat guessing, or a task that takes long to learn would get the rate that does least.
    """
    n_rows, device = data.rows.n_rows, data.rows.device
    if n_rows < _FEWEST_ROWS or not epochs:
        return RATES[0]
    n_steps = epochs * math.ceil(n_rows / batch_size)
    n_steps = min(n_steps, int(np.clip(n_steps // 10, _FEWEST_STEPS, _MOST_STEPS)))
    # The prior rows come shuffled, with each subject's together.
    n_held_back = min(n_rows // 4, _MOST_HELD_BACK)
    n_trained = min(n_rows - n_held_back, n_steps * batch_size)
    trained, held_back = data.take(slice(n_trained)), data.take(slice(-n_held_back, None))
    trial_epochs = math.ceil(n_steps / math.ceil(n_trained / batch_size))

    def trial(rate: float) -> np.ndarray:
        candidate, schedule = copied(module), Schedule(trial_epochs, batch_size, rate)
        with seeded(seed, device):
            try:
                train_module(candidate, trained, schedule, augment, Noise(seed, device))
            except DivergedError:
                return guessing
            return _held_back_losses(candidate, held_back, batch_size)

    shares = torch.bincount(held_back.labels.cpu(), held_back.weights.cpu())
    surprise = -(shares / shares.sum()).clamp_min(1e-12).log()
    guessing = to_array(surprise[held_back.labels.cpu()]) * to_array(held_back.weights)
    best_rate, best = RATES[0], guessing
    for rate in RATES:
        losses = trial(rate)
        if _is_clearly_lower(losses, best):
            best_rate, best = rate, losses
        elif best is not guessing:
            break
        advance({"best rate": best_rate})
    return best_rate


@torch.no_grad()
def _held_back_losses(module: nn.Module, data: Examples, batch_size: int) -> np.ndarray:
    """Return each row's cross-entropy, at the temperature that suits the rows best.

    After a few steps, a low rate has logits that are right but small. The module stays in
    training mode, as its running statistics lag behind.
    """
    order = torch.arange(data.rows.n_rows, device=data.rows.device)
    batches = data.rows.batches(order, batch_size)
    logits = torch.cat([class_logits(module, data.inputs(batch)) for batch in batches])
    losses = [
        nn.functional.cross_entropy(logits * 2.0**power, data.labels, reduction="none")
        for power in range(-2, 7)
    ]
    return min((to_array(loss * data.weights) for loss in losses), key=np.sum)


def _is_clearly_lower(losses: np.ndarray, others: np.ndarray) -> bool:
    gains = np.nan_to_num(others - losses, nan=-1e30, neginf=-1e30)
    return bool(gains.mean() > _STANDARD_ERRORS * gains.std() / math.sqrt(len(gains)))
