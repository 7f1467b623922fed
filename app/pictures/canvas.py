"""A picture, and its two destinations: a page's SVG and a matplotlib figure."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure, FigureBase
from matplotlib.font_manager import fontManager
from matplotlib.text import Text

from plainopt.dsl.core.matrix import Array
from plainopt.tables import number

WIDTH, DOTS = 7.6, 110  # Inches; and dots to the inch of what is too dense for lines.
BLUE, ORANGE, RED, GREEN, GREY = "#2166ac", "#e08214", "#c0392b", "#1b7837", "#777777"
MOST_LETTERS = 28
LARGEST = 1e300  # Beyond it the margins and ticks of an axis overflow.
CHINESE = ("PingFang SC", "Hiragino Sans GB", "Microsoft YaHei", "SimHei", "Noto Sans CJK SC", "Noto Sans CJK JP")
CHINESE_TOO = ("Noto Sans SC", "Source Han Sans SC", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei", "Arial Unicode MS")
STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "text.usetex": False,
    "axes.titlesize": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 7),
    "legend.frameon": False,
    "svg.fonttype": "none",  # Text is left to the browser, which has the fonts for any script.
    "svg.hashsalt": "plainopt",
}


class Picture(NamedTuple):
    caption: str
    height: float
    draw: Callable[[FigureBase], None]


def text(words: object) -> str:
    """A user's words, which matplotlib is not to read as mathematics."""
    plain = number(words)
    half = MOST_LETTERS // 2
    return (plain if len(plain) <= MOST_LETTERS else f"{plain[:half]}…{plain[1 - half :]}").replace("$", r"\$")


def drawable(values: Array) -> Array:
    """Complex numbers by their size, and NaN for what no axis can hold."""
    return np.where(np.abs(values) < LARGEST, np.abs(values) if values.dtype.kind == "c" else values, np.nan)


def legend_above(axes: Any) -> None:
    if labels := axes.get_legend_handles_labels()[1]:
        columns = 4 if sum(map(len, labels)) < 50 else 2
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0.2, columnspacing=1.4)


def _families() -> list[str]:
    """Only those that are installed, since matplotlib logs a line for each letter that asks for another."""
    installed = {font.name for font in fontManager.ttflist}
    return ["DejaVu Sans", *(name for name in (*CHINESE, *CHINESE_TOO) if name in installed), "sans-serif"]


@contextmanager
def _styled() -> Iterator[None]:
    with mpl.rc_context(STYLE | {"font.family": _families()}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def as_svg(picture: Picture) -> str:
    with _styled():
        figure = Figure((WIDTH, picture.height), layout="constrained")
        picture.draw(figure)
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(file := io.StringIO(), format="svg", dpi=DOTS, metadata=blank)
    return "<svg" + file.getvalue().partition("<svg")[2]


def as_figure(pictures: Sequence[Picture]) -> Figure:
    from matplotlib import pyplot

    heights = [picture.height for picture in pictures] or [1.0]
    with _styled():
        figure = pyplot.figure(figsize=(WIDTH, sum(heights)), layout="constrained")
        panels = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)
        for picture, panel in zip(pictures, panels.flat):
            picture.draw(panel)
        if not pictures:
            figure.text(0.5, 0.5, "This result has nothing to draw.", ha="center")
        for label in figure.findobj(Text):  # Ticks are made on demand, and later ones take after these.
            label.set_fontfamily(mpl.rcParams["font.family"])
    if "inline" in mpl.get_backend():  # A notebook would show it twice: as the cell's value, and as an open figure.
        pyplot.close(figure)
    return figure
