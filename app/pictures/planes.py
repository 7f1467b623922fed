"""A model of two unknowns: the feasible region of a linear one, and the contours and iterates of any other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import FigureBase

from plainopt.backends.driver.views.planes import Landscape, Region, is_plane, landscape, region
from plainopt.dsl.core.matrix import Array
from plainopt.pictures.canvas import BLUE, GREEN, GREY, ORANGE, RED, Picture, legend_above, text
from plainopt.scene import Scene

if TYPE_CHECKING:
    from plainopt.result import Result

MOST_NAMED, MOST_DOTS, LEVELS = 12, 1600, 13
METHODS = {"gradient": "steepest descent", "newton": "Newton", "lm": "Levenberg–Marquardt", "lbfgs": "L-BFGS"}
METHODS |= {"gauss_newton": "Gauss–Newton", "damped_newton": "damped Newton"}


def pictures(result: Result) -> Iterator[Picture]:
    if (scene := result.scene) is None or not is_plane(scene.kept):
        return
    plan, kept, _ = scene
    variables = kept.structure.problem.variables
    names = [text(name) for v in variables for name in plan.naming.entries(v.id, np.arange(v.node.size))]
    if found := region(kept):
        caption = "The feasible region, and the objective's level line through the answer."
        if kept.x is None:
            caption = (
                "The feasible region."
                if len(found.corners)
                else "Each constraint rules out its grey side, and no point is left."
            )
        yield Picture(caption, 4.6, partial(_draw_region, scene, found, names))
    elif view := landscape(kept, result.backend):
        caption = "Contours of the objective" + ", and the iterates" * bool(view.paths) + "."
        caption += " The second path is for comparison, from the same start." * (len(view.paths) > 1)
        caption += " The grey area is infeasible." * bool((view.excess > 0).any())
        yield Picture(caption, 4.8, partial(_draw_landscape, view, kept.x, names))


def _finish(axes: Any, window: Sequence[Array] | Array, x: Array | None, names: Sequence[str]) -> None:
    if x is not None:
        axes.plot(*x, "*", color=RED, markersize=13, markeredgecolor="white", zorder=5, label="answer")
    axes.set(xlim=window[0], ylim=window[1], xlabel=names[0], ylabel=names[1])
    legend_above(axes)


def _across(a: Array, b: float, window: Array) -> Array | None:
    """The two ends of the line a·x = b within the window."""
    ends = [np.roll([edge, (b - a[k] * edge) / a[1 - k]], k) for k in range(2) if a[1 - k] for edge in window[k]]
    slack = 1e-9 * np.diff(window)[:, 0]
    inside = sorted((p for p in ends if ((window[:, 0] - slack <= p) & (p <= window[:, 1] + slack)).all()), key=tuple)
    return np.array([inside[0], inside[-1]]) if len(inside) > 1 else None


def _draw_region(scene: Scene, found: Region, names: Sequence[str], figure: FigureBase) -> None:
    axes, x, window = figure.subplots(), scene.kept.x, found.window
    if len(found.corners):
        axes.fill(*found.corners.T, facecolor=f"{BLUE}33", edgecolor=BLUE, linewidth=1.5, label="feasible")
    for polygon in found.excluded:
        axes.fill(*polygon.T, facecolor=GREY, alpha=0.16)
    for k, (a, b, id, entry) in enumerate(found.lines):
        if (ends := _across(a, b, window)) is None:
            continue
        axes.plot(*ends.T, color=GREY, linewidth=0.9)
        if len(found.lines) <= MOST_NAMED:
            (name,) = scene.plan.naming.entries(id, np.array([entry]))
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
            spot = ends[0] + (0.12 + 0.13 * (k % 3)) * (ends[1] - ends[0])
            axes.text(spot[0], spot[1], text(name), ha="center", va="center", bbox=box, clip_on=True)
    if x is not None and (ends := _across(found.costs, float(found.costs @ x), window)) is not None:
        axes.plot(*ends.T, "--", color=ORANGE, label="objective")
    spans = [(np.ceil(low), np.floor(high)) for low, high in window]
    if x is not None and scene.kept.structure.form.integers().all() and np.prod(np.diff(spans) + 1) <= MOST_DOTS:
        points = np.stack(np.meshgrid(*(np.arange(low, high + 1) for low, high in spans)), -1).reshape(-1, 2)
        axes.plot(*points[found.holds(points)].T, ".", color=BLUE, markersize=4, label="whole points")
    _finish(axes, window, x, names)


def _draw_landscape(view: Landscape, x: Array | None, names: Sequence[str], figure: FigureBase) -> None:
    axes, grid = figure.subplots(), (view.xs, view.ys)
    finite = view.cost[np.isfinite(view.cost)]
    # Levels that enclose growing areas, so that a narrow valley has its share of them.
    levels = np.unique(np.quantile(finite, np.linspace(0.12, 0.98, LEVELS) ** 2)) if finite.size else finite
    if len(levels) > 1:
        axes.contour(*grid, np.ma.masked_invalid(view.cost), levels, colors="#9db4c8", linewidths=0.7, linestyles="-")
    if view.excess.max() > 0:
        axes.contourf(*grid, view.excess, [0, view.excess.max() + 1], colors=[GREY], alpha=0.3)
    for equation in view.equations:
        if np.nanmin(equation) < 0 < np.nanmax(equation):
            axes.contour(*grid, np.ma.masked_invalid(equation), [0], colors=[GREEN], linewidths=1.6)
    for k, (method, points, is_whole) in enumerate(view.paths):
        steps = f"{'' if is_whole else 'first '}{len(points) - 1:,} step{'s' * (len(points) != 2)}"
        label = f"{METHODS.get(method, method.replace('_', ' '))}, {steps}"
        size = 3.5 if len(points) < 150 else 1.5
        axes.plot(
            *points.T, "o-", label=label, color=(BLUE, ORANGE)[k], markersize=size, linewidth=1.1, zorder=size + 1
        )
    if view.paths:
        axes.plot(*view.paths[0].points[0], "s", color="black", markersize=5, zorder=5, label="start")
    _finish(axes, [axis[[0, -1]] for axis in grid], x, names)
