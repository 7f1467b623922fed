"""How an iterative method came to its answer."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import FigureBase
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from plainopt.dsl.core.matrix import Array
from plainopt.pictures.canvas import BLUE, Picture

if TYPE_CHECKING:
    from plainopt.result import Result

MOST_POINTS = 1500


def pictures(result: Result) -> Iterator[Picture]:
    costs, figures = np.reshape(result.trace, (-1, 2)).T
    if np.isfinite(figures).any() and result.check["optimality"] is not None:
        figures = np.append(figures, max(result.check["optimality"], np.finfo(float).eps))
    known = costs[np.isfinite(costs)]
    distances = np.abs(costs - known[-1]) if len(known) else costs
    series = {"|objective − final|": distances, "gap" if len(known) else "optimality": figures}
    series = {name: np.where(np.isfinite(y) & (y > 0), y, np.nan) for name, y in series.items()}
    if series := {name: y for name, y in series.items() if np.isfinite(y).sum() > 1}:
        step = "improvement" if result.backend == "highs" else "step"
        caption = f"Convergence of {result.method.replace('_', ' ')}, on a logarithmic scale."
        yield Picture(caption, 2.7, partial(_draw, series, step))


def _draw(series: dict[str, Array], step: str, figure: FigureBase) -> None:
    for axes, (name, y) in zip(figure.subplots(1, len(series), squeeze=False)[0], series.items()):
        rows = np.flatnonzero(np.isfinite(y))
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, MOST_POINTS).astype(int))]
        # Exponents on a plain axis: matplotlib's own logarithmic labels cost more than the rest of the picture.
        axes.plot(rows, np.log10(y[rows]), "o-" if len(rows) <= 80 else "-", color=BLUE, markersize=3.5, linewidth=1.2)
        low, high = axes.get_ylim()
        axes.set(xlabel=step, ylabel=name, xlim=(-0.02 * len(y), len(y) - 0.9), ylim=(np.floor(low), np.ceil(high)))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set(major_locator=MaxNLocator(6, integer=True), minor_locator=NullLocator())
        axes.yaxis.set_major_formatter(FuncFormatter(lambda exponent, _: f"1e{exponent:.0f}"))
        axes.grid(axis="y", alpha=0.3)
