"""Make and finish Axes. matplotlib is imported on first use, as it is optional."""

from __future__ import annotations

import textwrap
from typing import Any

from .._show.report import NOT_RIGOROUS


def new_axes(size: tuple[float, float], *grid: int, **options: Any) -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from error
    return pyplot.subplots(*grid, figsize=size, layout="constrained", **options)[1]


def finish(ax: Any, title: str, rigorous: bool, width: int = 60) -> None:
    """Set the title, unless a broken proof must be announced in its place."""
    title = textwrap.fill(title if rigorous else NOT_RIGOROUS, width)
    # A user's label is text, even with dollar signs.
    ax.set_title(title, fontsize="medium", parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
