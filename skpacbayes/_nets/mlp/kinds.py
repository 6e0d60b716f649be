"""The kinds of network that a learned prior may be centred on, and how each is trained."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

# Every step updates all weights, so with many columns the first layer narrows to about this many.
_FIRST_LAYER_WEIGHTS = 200_000
_NARROWEST = 8
MOST_BINS = 320


@dataclass(frozen=True)
class Kind:
    """See `PretrainSettings` for the regularisers."""

    hidden: tuple[int, ...]
    rate: float
    n_steps: int = 1500
    most_epochs: int = 100
    input_noise: float = 0.1
    dropout: float = 0.1
    sparsity: float = 0.02
    outlier_discount: float = 0.6
    weight_decay: float = 0.1
    n_bins: int = 0  # for each numeric column
    focus: float = 0.0  # a column's weights scale with this power of what it explains alone
    n_members: int = 1  # whose logits are averaged
    ridge: float = 0.0  # if set, it is a logistic regression, and `n_steps` counts iterations


class Menu(NamedTuple):
    """The kinds that suit one task."""

    candidates: Callable[[int, int], list[Kind]]  # given the numbers of inputs and numeric inputs
    fallback: Kind  # for rows too few to choose on
    given: Kind  # whose regularisers a network of the user's shape takes
    for_error_size: Kind | None = None
    averages_up_to: int = 0  # on this many prior rows or fewer, the finalists are all averaged

    def given_shape(self, hidden: list[int], scaled: bool) -> Kind:
        """Return how to train this shape. Noise suits only inputs that the library `scaled`."""
        rate = min(max(3 / max(1, sum(hidden)), 3e-3), 3e-2)
        noise = self.given.input_noise if scaled else 0.0
        return replace(self.given, hidden=tuple(hidden), rate=rate, input_noise=noise)


def fine_tuning(hidden: list[int]) -> Kind:
    """Return a kind in which nothing pulls the weights to zero, where their skill would be lost."""
    plain = FOR_CLASSES.given_shape(hidden, False)
    return replace(plain, rate=5e-3, n_steps=800, sparsity=0, weight_decay=0)


# From simple to flexible, and an earlier one wins a tie.
_LINEAR = Kind((), 0.03, 400, input_noise=0.3, sparsity=0.1, outlier_discount=0, focus=0.5)
_SELECTIVE = Kind(
    (48,), 0.02, 500, input_noise=0.3, dropout=0.3, outlier_discount=0.3, weight_decay=0.3,
    focus=1, n_members=2,
)  # fmt: skip
_SMOOTH = Kind((100,), 0.02, 800, input_noise=0.5, outlier_discount=0.3, focus=0.25)
_DEEP = Kind((96, 96), 0.015, 3000, 200, input_noise=0.05)
_BINNED = Kind((64, 64), 0.015, 1200, 200, input_noise=0.05, dropout=0.2, sparsity=0.05, n_bins=12)
_PLAIN = Kind(
    (96, 96), 0.015, 2400, 200, input_noise=0, dropout=0, sparsity=0, outlier_discount=0.3,
    weight_decay=0.5,
)  # fmt: skip

# For numbers, the same order. Noise would bias a prediction, so sparsity does the regularising.
_NUMBERS_LINEAR = Kind((), 0.05, 300, input_noise=0, dropout=0, outlier_discount=0.4, n_members=4)
_NUMBERS_SHALLOW = Kind((32,), 0.03, 600, 120, input_noise=0, dropout=0, sparsity=0.2, n_members=4)
_NUMBERS_SELECTIVE = replace(
    _NUMBERS_SHALLOW, hidden=(32, 32), n_steps=1200, most_epochs=300, sparsity=0.15
)
_NUMBERS_BINNED = replace(
    _NUMBERS_SELECTIVE, rate=0.02, n_steps=800, input_noise=0.03, dropout=0.05, sparsity=0.05,
    n_bins=12,
)  # fmt: skip
_NUMBERS_PLAIN = replace(_NUMBERS_SELECTIVE, hidden=(64, 64), rate=0.02, sparsity=0.02)


def first_width(width: int, n_inputs: int) -> int:
    return min(width, max(_NARROWEST, _FIRST_LAYER_WEIGHTS // n_inputs))


def _binned(kind: Kind, n_inputs: int, n_numeric: int) -> list[Kind]:
    """Return the kind with as many bins as the `n_numeric` columns can have, if that is enough."""
    if 0 < n_numeric <= MOST_BINS // 5 and n_inputs <= MOST_BINS:
        return [replace(kind, n_bins=min(kind.n_bins, MOST_BINS // n_numeric))]
    return []


def candidates(n_inputs: int, n_numeric: int) -> list[Kind]:
    """Return the kinds that a classifier tries."""
    kinds = [_SELECTIVE, _SMOOTH, _DEEP, *_binned(_BINNED, n_inputs, n_numeric), _PLAIN]
    # For clean labels, since noisy ones have `_LINEAR`. Only many columns need a real penalty.
    logistic = Kind((), 0, 150, ridge=min(max(n_inputs / 5000, 0.01), 1))
    return [_LINEAR, logistic, *(narrowed(kind, n_inputs) for kind in kinds)]


def narrowed(kind: Kind, n_inputs: int) -> Kind:
    width = first_width(kind.hidden[0], n_inputs)
    n_members = max(1, first_width(width * kind.n_members, n_inputs) // width)
    return replace(kind, hidden=(width, *kind.hidden[1:]), n_members=n_members)


def candidates_for_numbers(n_inputs: int, n_numeric: int) -> list[Kind]:
    """Return the kinds that a regressor tries."""
    binned = _binned(_NUMBERS_BINNED, n_inputs, n_numeric)
    kinds = [_NUMBERS_SHALLOW, _NUMBERS_SELECTIVE, *binned, _NUMBERS_PLAIN]
    return [_NUMBERS_LINEAR, *(narrowed(kind, n_inputs) for kind in kinds)]


FOR_CLASSES = Menu(
    candidates,
    Kind((32,), 0.03, 100, 60, input_noise=0.3),
    Kind((), 0, 1500, 300),
    averages_up_to=500,
)
FOR_NUMBERS = Menu(
    candidates_for_numbers,
    replace(_NUMBERS_SHALLOW, n_steps=200),
    Kind((), 0, 1500, 300, input_noise=0, dropout=0, sparsity=0.1),
    Kind((16,), 0.02, 250, 30, input_noise=0.2, sparsity=0.1, outlier_discount=0, n_members=4),
)
