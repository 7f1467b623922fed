"""A sweep: the path of each variable, the objective and the shown numbers, and the trade-off between two of those."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.figure import FigureBase
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from plainopt.dsl.core.matrix import Array
from plainopt.pictures.canvas import BLUE, LARGEST, Picture, drawable, text

if TYPE_CHECKING:
    from plainopt.sweeps.table import Sweep

MOST_PANELS, MOST_PATHS, MOST_LINES, MOST_NAMED, DENSE = 9, 3, 200, 10, 3000


class Along(NamedTuple):
    """The swept name on the horizontal axis. The other swept names part the points into `groups`, one line each."""

    name: str
    places: Array
    labels: list[str] | None  # Where the values are no numbers.
    groups: dict[str, Array]


def pictures(sweep: Sweep) -> list[Picture]:
    blocks = {name: block for name, block in sweep.blocks.items() if block[1].dtype != object and block[1].size}
    if not blocks:
        return []
    along, found = _along(sweep), []
    sizes = {name: drawable(values) for name, (_, values) in blocks.items()}
    numbers = {name: values[:, 0] for name, values in sizes.items() if values.shape[1] == 1}
    for name in [name for name in blocks if name not in numbers][:MOST_PATHS]:
        peaks = np.nan_to_num(np.abs(sizes[name])).max(axis=0)
        drawn = np.sort(np.argsort(-peaks, kind="stable")[: min(MOST_LINES, max(np.count_nonzero(peaks), 1))])
        caption = f"The path of {name}: a line for each entry" + " that leaves 0" * (not peaks.all())
        caption += f", for the {len(drawn)} largest." if np.count_nonzero(peaks) > len(drawn) else "."
        titles = [text(blocks[name][0][k]) for k in drawn]
        found.append(Picture(caption, 3.6, partial(_path, along, text(name), titles, sizes[name][:, drawn])))
    shown = [name for name in numbers if any(name in result.displayed for result in sweep)]
    panels = {"objective": drawable(np.array([result.objective for result in sweep], float))}
    panels |= {name: numbers[name] for name in [*shown, *numbers]}
    panels = dict(list(panels.items())[:MOST_PANELS])
    height = 0.4 + 2.2 * -(-len(panels) // 3)
    found.append(
        Picture(f"The objective and the single numbers, by {along.name}.", height, partial(_panels, along, panels))
    )
    if len(shown) > 1:
        pair = {name: numbers[name] for name in shown[:2]}
        found.append(Picture(f"The trade-off of {shown[1]} against {shown[0]}.", 3.2, partial(_trade_off, along, pair)))
    return found


def _along(sweep: Sweep) -> Along:
    columns = {name: [point[name] for point in sweep.points] for name in sweep.swept}

    def is_numeric(name: str) -> bool:
        return all(isinstance(label, (int, float)) and abs(label) < LARGEST for label in columns[name])

    name = max(columns, key=lambda name: (is_numeric(name) and len(set(columns[name])) > 1, len(set(columns[name]))))
    members = {label: k for k, label in enumerate(dict.fromkeys(columns[name]))}
    places = np.array(columns[name] if is_numeric(name) else [members[label] for label in columns[name]], float)
    groups: dict[str, list[int]] = {}
    for row, point in enumerate(sweep.points):
        words = ", ".join(f"{other} = {text(_short(label))}" for other, label in point.items() if other != name)
        groups.setdefault(words, []).append(row)
    if len(groups) == len(sweep):  # Names that are swept together.
        groups = {"": list(range(len(sweep)))}
    ordered = {words: np.array(rows)[np.argsort(places[rows], kind="stable")] for words, rows in groups.items()}
    return Along(name, places, None if is_numeric(name) else [text(label) for label in members], ordered)


def _short(label: object) -> object:
    return float(f"{label:.4g}") if isinstance(label, float) else label


def _frame(axes: Any, along: Along) -> None:
    places = along.places
    axes.set_xlabel(text(along.name))
    if along.labels and len(along.labels) <= MOST_NAMED:
        axes.set_xticks(range(len(along.labels)), along.labels, rotation=40, ha="right")
    elif along.labels:
        axes.set_xlabel(f"{text(along.name)}, by its number")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    elif places.min() > 0 and np.median(places) < 0.25 * places.max() > 5 * places.min():
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())


def _lines(axes: Any, along: Along, x: Array, y: Array, **style: Any) -> list[Any]:
    """Points that are cases, and no steps along a way, are not joined."""
    lines = []
    for rows in list(along.groups.values())[:MOST_LINES]:
        if y.ndim > 1:
            axes.set_prop_cycle(None)
        is_way = not along.labels and len(rows) <= DENSE
        look = {"linestyle": "-" if is_way else "", "marker": "" if is_way and len(rows) > 30 else "o"}
        lines += axes.plot(x[rows], y[rows], markersize=3, linewidth=1.2, rasterized=y.size > DENSE, **look, **style)
    return lines


def _path(along: Along, name: str, titles: Sequence[str], values: Array, figure: FigureBase) -> None:
    axes = figure.subplots()
    lines = _lines(axes, along, along.places, values)
    _frame(axes, along)
    axes.set_ylabel(name)
    if len(titles) <= MOST_NAMED:
        axes.legend(lines[: len(titles)], titles, loc="upper left", bbox_to_anchor=(1, 1))


def _grouped(axes: Any, along: Along, x: Array, y: Array) -> list[Any]:
    return _lines(axes, along, x, y) if len(along.groups) > 1 else _lines(axes, along, x, y, color=BLUE)


def _name_groups(figure: FigureBase, along: Along, lines: Sequence[Any]) -> None:
    if 1 < len(lines) <= MOST_NAMED:
        figure.legend(lines, list(along.groups), loc="outside upper center", ncols=3)


def _panels(along: Along, panels: dict[str, Array], figure: FigureBase) -> None:
    grid = figure.subplots(-(-len(panels) // 3), min(len(panels), 3), squeeze=False).ravel()
    for axes, (name, y) in zip(grid, panels.items()):
        lines = _grouped(axes, along, along.places, y)
        _frame(axes, along)
        axes.set_title(text(name))
    for axes in grid[len(panels) :]:
        axes.remove()
    _name_groups(figure, along, lines)


def _trade_off(along: Along, pair: dict[str, Array], figure: FigureBase) -> None:
    axes, ((across, x), (up, y)) = figure.subplots(), pair.items()
    _name_groups(figure, along, _grouped(axes, along, x, y))
    axes.set(xlabel=text(across), ylabel=text(up))
