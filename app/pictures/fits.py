"""A fit: the data, the curve with its confidence band, and the residuals."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import FigureBase

from plainopt.backends.driver.views.residuals import DEVIATIONS, Curve, Rows, Sight, curve_of
from plainopt.dsl.core.arithmetic import Elementwise
from plainopt.dsl.core.tree import Node
from plainopt.pictures.canvas import BLUE, GREY, ORANGE, RED, Picture, legend_above, text
from plainopt.plan import Plan

if TYPE_CHECKING:
    from plainopt.result import Result

DENSE = 600  # More points than this are drawn as pixels.


def pictures(result: Result) -> Iterator[Picture]:
    if result.scene is None or (x := result.scene.kept.x) is None:
        return
    plan, kept, _ = result.scene
    for sight, rows in kept.fits():
        bars = result.error_bars
        curve = curve_of(sight, rows, kept.structure.form.layout, kept.values, x, bars.uncertainty if bars else None)
        if curve and bars and curve.errors is not None:
            curve = curve._replace(errors=bars.reach * curve.errors)
        names = _name(plan, rows.source, "input"), _name(plan, sight.observed, "observed")
        yield Picture(_caption(sight, rows, curve), 4.6, partial(_draw, rows, curve, *names))


def _name(plan: Plan, node: Node | None, otherwise: str) -> str:
    """As the model writes it, or else the data that it is taken from."""
    while node:
        if name := plan.text_of(node):
            return text(name)
        node = node.children[0] if node.children and not isinstance(node.op, Elementwise) else None
    return otherwise


def _caption(sight: Sight, rows: Rows, curve: Curve | None) -> str:
    words = "The data and the fit" if rows.abscissa is not None else "The data against the fitted values"
    words += ", with the curve's 95% confidence band" * (curve is not None and curve.errors is not None)
    words += "; below, the residuals."
    if rows.outliers is not None:
        rule = "outside the threshold" if sight.threshold else f"more than {DEVIATIONS} robust deviations from the fit"
        words += f" Marked as outliers: {rows.outliers.sum():,} of {len(rows.numbers):,} points, {rule}."
    if len(rows.numbers) < sight.height:
        words += f" Of the {sight.height:,} rows, {len(rows.numbers):,} are drawn."
    return words


def _draw(rows: Rows, curve: Curve | None, across: str, up: str, figure: FigureBase) -> None:
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1.2])
    t, count = rows.fitted if rows.abscissa is None else rows.abscissa, len(rows.numbers)
    dots = {
        "linestyle": "",
        "markersize": 4.5 if count <= 100 else 3 if count <= DENSE else 2,
        "rasterized": count > DENSE,
    }
    outliers = np.zeros(count, bool) if rows.outliers is None else rows.outliers
    for axes, y in ((top, rows.observed), (bottom, rows.observed - rows.fitted)):
        axes.plot(
            t[~outliers], y[~outliers], marker="o", color=BLUE, markeredgewidth=0, alpha=0.75, label="data", **dots
        )
        if outliers.any():
            axes.plot(t[outliers], y[outliers], marker="x", color=RED, markeredgewidth=0.9, label="outliers", **dots)
    if curve:
        limits = top.get_ylim()
        top.plot(curve.t, curve.y, color=ORANGE, linewidth=1.6, label="fit", rasterized=len(curve.t) > DENSE)
        if curve.errors is not None:
            band = curve.y - curve.errors, curve.y + curve.errors
            top.fill_between(curve.t, *band, color=ORANGE, alpha=0.25, linewidth=0, label="95% band")
        # A pole between two data must not flatten them.
        top.set_ylim(*np.clip(top.get_ylim(), *(limits + np.ptp(limits) * np.array([-0.5, 0.5]))))
    elif rows.abscissa is None:
        top.plot([t.min(), t.max()], [t.min(), t.max()], color=ORANGE, linewidth=1.2, label="perfect fit")
    else:
        top.plot(t, rows.fitted, marker="_", color=ORANGE, label="fit", **dots)
    bottom.axhline(0, color=GREY, linewidth=0.8)
    top.set_ylabel(up)
    bottom.set(xlabel="fitted value" if rows.abscissa is None else across, ylabel="residual")
    legend_above(top)
    figure.align_ylabels()
