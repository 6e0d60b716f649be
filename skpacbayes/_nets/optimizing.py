"""What all trainers share: objectives, optimisers and progress bars. None enters a certificate.

The optimisers are torch's in their functional form, as its classes take seconds to import.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.sgd import sgd

from .. import bounds

# The δ that training aims at. The optimum barely depends on it.
TRAINING_DELTA = 0.05
Advance = Callable[..., None]


def error_probability(mean: Tensor, sd: Tensor, labels: Tensor, noise: Tensor) -> Tensor:
    """Return each row's chance of an error, for independent Gaussian logits.

    Exact for one output. For more, the true class's logit is sampled at ±`noise`, of shape
    (rows, 1), and the others are integrated out, which is unbiased.
    """
    if mean.shape[1] == 1:
        return torch.special.ndtr((1 - 2 * labels) * (mean / sd)[:, 0])
    column = labels[:, None]
    true_logit = mean.gather(1, column) + sd.gather(1, column) * torch.stack([noise, -noise])
    rivals = mean.scatter(1, column, 0.0)
    beaten = torch.special.ndtr((true_logit - rivals) / sd).clamp_min(1e-20)
    beaten = beaten.scatter(2, column.expand(2, -1, -1), 1.0)
    return 1 - beaten.log().sum(2).exp().mean(0)


def emphasis(error_chances: Tensor, labels: Tensor, n_classes: int, strength: float) -> Tensor:
    """Return each row's weight: more if its class is mostly wrong, up to 1 / (1 - strength).

    The chance of an error is flat where it is near 1, so a small class would be given up for good.
    """
    members = (labels[:, None] == torch.arange(n_classes, device=labels.device)).to(error_chances)
    class_errors = error_chances @ members / members.sum(0).clamp_min(1)
    return 1 / (1 - strength * class_errors[labels])


def cross_entropy_bits(logits: Tensor, labels: Tensor) -> Tensor:
    """Return each row's logistic loss in bits, which is at least its 0-1 loss."""
    if logits.shape[1] == 1:
        return functional.softplus((1 - 2 * labels) * logits[:, 0]) / math.log(2)
    return functional.cross_entropy(logits, labels, reduction="none") / math.log(2)


def mistakes(logits: Tensor, labels: Tensor) -> Tensor:
    predictions = (logits[:, 0] > 0).long() if logits.shape[1] == 1 else logits.argmax(1)
    return (predictions != labels).to(logits.dtype)


def kl_weight(objective: str, loss: float, budget: float) -> float:
    """Return (∂objective/∂budget) / (∂objective/∂loss), where budget = (KL + ln(n/δ)) / n.

    Descending on loss + weight·budget then follows the objective's own gradient, up to its length.
    """
    if objective == "linear":
        return 1.0
    if objective == "sqrt":
        return 1 / math.sqrt(8 * budget)
    # Implicit differentiation of kl(q ‖ p) = budget. The limits keep a slope where p is near 1.
    q = min(max(loss, 1e-4), 0.9)
    p = min(bounds.kl_inverse(q, budget), 0.95)
    return 1 / (math.log((1 - q) / (1 - p)) - math.log(q / p))


class DivergedError(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "Training diverged: the weights or the KL are no longer finite. Lower learning_rate, "
            "or bring X to a moderate scale."
        )


class Optimizer:
    def __init__(
        self,
        kind: str,
        parameters: list[Tensor],
        weight_decay: float = 0.0,
        beta2: float = 0.999,
        eps: float = 1e-8,
    ) -> None:
        if not all(parameter.is_contiguous() for parameter in parameters):
            raise ValueError("Fused steps pair elements by address, so they need C order.")
        self._kind = kind
        self._parameters = [parameter.detach() for parameter in parameters]
        self._weight_decay = weight_decay
        self._momenta = [torch.zeros_like(p) for p in self._parameters]
        self._squares = [torch.zeros_like(p) for p in self._parameters]
        # RMSprop is Adam without momentum and past its bias correction, and only Adam is fused.
        self._betas, self._eps, first_step = (0.9, beta2), eps, 0
        if kind == "rmsprop":
            self._betas, self._eps, first_step = (0.0, 0.9), 1e-10, 1000
        self._steps = [self._parameters[0].new_full((), first_step)] * len(parameters)

    def step(self, gradients: list[Tensor], rate: float) -> None:
        parameters, (beta1, beta2) = self._parameters, self._betas
        gradients = [gradient.contiguous() for gradient in gradients]
        if self._kind != "sgd":
            self._steps[0].add_(1)
            # The kernel itself: on a small network, its wrapper takes longer than it does.
            torch._fused_adamw_(
                parameters, gradients, self._momenta, self._squares, [], self._steps,
                amsgrad=False, beta1=beta1, beta2=beta2, lr=rate, eps=self._eps,
                weight_decay=self._weight_decay, maximize=False,
            )  # fmt: skip
        else:
            sgd(
                parameters, gradients, list(self._momenta),
                fused=True, lr=rate, momentum=0.9, dampening=0, weight_decay=0, nesterov=False,
                maximize=False,
            )  # fmt: skip

    def check_finite(self) -> None:
        if not all(torch.isfinite(p).all() for p in self._parameters + self._squares):
            raise DivergedError


def cosine(progress: float) -> float:
    """Return the share of the peak learning rate: a short ramp, then half a cosine."""
    return min(1.0, 0.1 + progress / 0.03) * (1 + math.cos(math.pi * progress)) / 2


@contextmanager
def progress(verbose: bool | int, title: str, total: int, unit: str) -> Iterator[Advance]:
    """Yield `advance(figures=None, steps=1)`, which shows the named figures beside the bar."""
    if not verbose:
        yield lambda figures=None, steps=1: None
        return
    from tqdm import tqdm

    with tqdm(total=total, desc=title, unit=unit, unit_scale=total > 10_000) as bar:

        def advance(figures: dict[str, float] | None = None, steps: int = 1) -> None:
            bar.set_postfix(figures, refresh=False)
            bar.update(steps)

        yield advance
