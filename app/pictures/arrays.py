"""Variables and shown values by their shape: stems, bars, a line, a heat map, or an image beside its input."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from plainopt.backends.driver.views.keeping import Kept
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.surface.expr import Axis
from plainopt.dsl.surface.labels import Labels
from plainopt.grammar.errors import display_width
from plainopt.layouts import Entries, entry_name
from plainopt.pictures.canvas import BLUE, GREY, Picture, drawable, text

if TYPE_CHECKING:
    from plainopt.result import Result

MOST_PICTURES, FEWEST_ENTRIES = 6, 4
MOST_BARS, MOST_STEMS, MOST_POINTS, MOST_TICKS = 25, 600, 2000, 30
SMALLEST_IMAGE, MOST_CELLS = 12, 400  # On a side.


def pictures(result: Result) -> Iterator[Picture]:
    count, kept = 0, result.scene.kept if result.scene else None
    for name, (array, axes) in (result.solution | result.displayed).items():
        if array.dtype == object or array.size < FEWEST_ENTRIES or np.isnan(values := drawable(array)).all():
            continue
        if (count := count + 1) > MOST_PICTURES:
            return
        title = f"|{name}|" if array.dtype.kind == "c" else name
        if array.ndim == 1 or array.size == len(array):
            yield _vector(title, Entries(values.ravel(), axes[:1]))
        else:
            yield _matrix(title, values, axes, _input(kept, values) if kept else None)


def _vector(name: str, entries: Entries) -> Picture:
    x = entries.array
    nonzero = np.flatnonzero(np.abs(x) > 1e-7 * np.nanmax(np.abs(x)))
    if isinstance(entries.axes[0], Labels) and not (entries.axes[0].width == 1 and _is_numbered(entries)):
        rows = np.arange(len(x)) if len(x) <= MOST_BARS else nonzero[np.argsort(-np.abs(x[nonzero]))[:MOST_BARS]]
        labels = [text(entry_name("", parts)[1:-1]) for parts in entries.labels(rows)]
        caption = (
            f"{name}, by label." if len(x) <= MOST_BARS else f"{name}: the {len(rows)} largest of {len(x):,} entries."
        )
        return Picture(caption, 0.9 + 0.24 * max(len(rows), 1), partial(_bars, name, labels, x[rows]))
    places = (
        np.array([parts[0] for parts in entries.labels(np.arange(len(x)))]) if entries.axes[0] else np.arange(len(x))
    )
    if 2 * len(nonzero) <= len(x) or len(x) <= 60:
        rows = nonzero[np.argsort(-np.abs(x[nonzero]))[:MOST_STEMS]]
        caption = f"{name}: {len(nonzero):,} of {len(x):,} entries are not 0." if len(nonzero) < len(x) else f"{name}."
        caption += f" The {MOST_STEMS} largest are drawn." * (len(nonzero) > MOST_STEMS)
        return Picture(caption, 2.5, partial(_stems, name, places, x, rows))
    return Picture(f"{name}, entry by entry.", 2.5, partial(_line, name, places, x))


def _is_numbered(entries: Entries) -> bool:
    """By rising integers, such as the hours of a day, which make an axis."""
    labels = [parts[0] for parts in entries.labels(np.arange(entries.count))]
    return all(isinstance(label, int) and abs(label) < 1e9 for label in labels) and labels == sorted(labels)


def _bars(name: str, labels: list[str], x: Array, figure: FigureBase) -> None:
    axes = figure.subplots()
    axes.bar_label(axes.barh(range(len(x)), np.nan_to_num(x), 0.62, color=BLUE), fmt="%.5g", padding=4, fontsize=8.5)
    axes.set_yticks(range(len(x)), labels)
    axes.margins(x=0.12)
    axes.set(xlabel=text(name), ylim=(len(x) - 0.4, -0.6 - (not len(x))))


def _along(name: str, places: Array, figure: FigureBase) -> Any:
    axes = figure.subplots()
    margin = 0.5 + 0.01 * np.ptp(places)
    axes.set(xlabel="entry", ylabel=text(name), xlim=(places[0] - margin, places[-1] + margin))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return axes


def _stems(name: str, places: Array, x: Array, rows: Array, figure: FigureBase) -> None:
    axes = _along(name, places, figure)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.vlines(places[rows], 0, x[rows], color=BLUE, linewidth=1.1)
    axes.plot(places[rows], x[rows], "o", color=BLUE, markersize=4 if len(rows) < 100 else 2)


def _line(name: str, places: Array, x: Array, figure: FigureBase) -> None:
    axes = _along(name, places, figure)
    if len(x) <= MOST_POINTS:
        axes.plot(places, x, color=BLUE, linewidth=1.1)
    else:  # The range of each stretch, so that no spike is lost.
        firsts = np.linspace(0, len(x), MOST_POINTS // 2, endpoint=False).astype(int)
        axes.fill_between(places[firsts], np.fmin.reduceat(x, firsts), np.fmax.reduceat(x, firsts), color=BLUE)


def _input(kept: Kept, x: Array) -> Array | None:
    """Of the data that have its shape, those that it resembles most: an image, and not its mask."""
    if min(x.shape[:2]) < SMALLEST_IMAGE:
        return None
    alike = [data for data in kept.shaped(x.shape) if np.nanmin(data) < np.nanmax(data)]
    return min(alike, key=lambda data: float(np.nanmean(np.abs(data - x))), default=None)


def _is_image(x: Array) -> bool:
    if min(x.shape[:2]) < SMALLEST_IMAGE or x.shape[2:] not in ((), (3,)):
        return False
    low, middle, high = np.nanquantile(x[:: len(x) // 100 + 1], [0.02, 0.5, 0.98])
    return bool(0.05 * high < middle and low > -0.5 * high and (0.2 < high < 2 or (x.ndim == 2 and 20 < high < 400)))


def _matrix(name: str, x: Array, axes: tuple[Axis, ...], given: Array | None) -> Picture:
    labelled = any(isinstance(axis, Labels) for axis in axes)
    if not labelled and (_is_image(given) if given is not None else x.ndim == 3 and _is_image(x)):
        panels = [(name, x)] if given is None else [("input", given), (name, x)]
        height = float(np.clip(3.6 * x.shape[0] / x.shape[1], 1, 5)) + 0.4
        return Picture(f"{name}{', beside its input' * (given is not None)}.", height, partial(_images, panels))
    flat = x.reshape(len(x), -1)
    panels = [(name, flat)] if given is None else [("input", given.reshape(flat.shape)), (name, flat)]
    ticks = [_ticks(axis, length) for axis, length in zip((axes[0], axes[1] if x.ndim == 2 else None), flat.shape)]
    caption = (
        f"{name}, {' × '.join(f'{n:,}' for n in x.shape)}{', beside the data of its shape' * (given is not None)}."
    )
    caption += " A cell shows the entry of largest size in its block." * (max(flat.shape) > MOST_CELLS)
    height = min(1.6 + 0.24 * len(flat), 8 if ticks[0] else 3.8)
    height += 0.085 * max(map(len, ticks[1])) if ticks[1] and _is_crowded(ticks[1]) else 0
    return Picture(caption, height, partial(_heat, panels, ticks[0], ticks[1]))


def _is_crowded(labels: list[str]) -> bool:
    return len(labels) * max(map(display_width, labels), default=0) > 55


def _ticks(axis: Axis, length: int) -> list[str] | None:
    if not isinstance(axis, Labels) or length > MOST_TICKS:
        return None
    return [text(entry_name("", parts)[1:-1]) for parts in Entries(np.zeros(length), (axis,)).labels(np.arange(length))]


def _images(panels: list[tuple[str, Array]], figure: FigureBase) -> None:
    white = 1 if np.nanquantile(panels[0][1], 0.98) < 2 else 255
    for axes, (name, x) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels):
        stride = max(x.shape[:2]) // (3 * MOST_CELLS) + 1
        axes.imshow(np.clip(x[::stride, ::stride] / white, 0, 1), cmap="gray", vmin=0, vmax=1)
        axes.set_title(text(name))
        axes.set_axis_off()


def _pooled(x: Array) -> Array:
    """By the entry of largest size, since a mean would hide a spike."""
    for axis, length in enumerate(x.shape):
        if length > MOST_CELLS:
            firsts = np.linspace(0, length, MOST_CELLS, endpoint=False).astype(int)
            low, high = np.fmin.reduceat(x, firsts, axis), np.fmax.reduceat(x, firsts, axis)
            x = np.where(-low > high, low, high)
    return x


def _heat(
    panels: list[tuple[str, Array]], down: list[str] | None, across: list[str] | None, figure: FigureBase
) -> None:
    for axes, (name, x) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels):
        low, high = np.nanmin(x), np.nanmax(x)
        size = max(-low, high) or 1
        colours = ("RdBu_r", -size, size) if low < -1e-7 * size else ("Blues", 0, size)
        frame = (-0.5, x.shape[1] - 0.5, len(x) - 0.5, -0.5)
        shown = axes.imshow(_pooled(x), colours[0], aspect="auto", interpolation="nearest", extent=frame)
        shown.set_clim(*colours[1:])
        figure.colorbar(shown, ax=axes)
        for axis, labels in ((axes.yaxis, down), (axes.xaxis, across)):
            axis.set_ticks(range(len(labels)), labels) if labels else axis.set_major_locator(MaxNLocator(integer=True))
        axes.tick_params("x", labelrotation=90 * _is_crowded(across or []))
        axes.set_title(text(name))
