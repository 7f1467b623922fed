"""A linear model's limits: how much of each is used, and what one more unit of it is worth."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.figure import FigureBase
from matplotlib.ticker import PercentFormatter

from plainopt.layouts import record_entry
from plainopt.pictures.canvas import BLUE, GREY, ORANGE, Picture, text
from plainopt.tables import number

if TYPE_CHECKING:
    from plainopt.result import Result

MOST_BARS = 20


class Limit(NamedTuple):
    name: str
    used: float
    limit: float
    slack: float
    price: float


def pictures(result: Result) -> Iterator[Picture]:
    if not (margins := result.margins) or not (uses := margins.uses):
        return
    sizes = [record.entries.count for record in uses]
    used, limit = np.concatenate([record.entries.flat() for record in uses]).T
    slack = np.concatenate([record.entries.flat() for record in margins.slack])
    prices = np.concatenate([record.entries.flat().real for record in margins.duals] or [np.zeros(len(used))])
    finite = np.flatnonzero(np.isfinite(slack))
    ranked = finite[np.lexsort((slack[finite] / (np.abs(used) + np.abs(limit))[finite], -np.abs(prices[finite])))]
    limits, firsts = [], np.cumsum(sizes) - sizes
    for k in np.sort(ranked[:MOST_BARS]) if len(ranked) <= MOST_BARS else ranked[:MOST_BARS]:
        owner = int(np.searchsorted(firsts, k, "right")) - 1
        (parts,) = uses[owner].entries.labels(np.array([k - firsts[owner]]))
        limits.append(Limit(text(record_entry(uses[owner], parts)), used[k], limit[k], slack[k], prices[k]))
    caption = "The use of each limit; those that bind are orange."
    caption += " A shadow price is the objective's change for one more unit on the right side." * bool(margins.duals)
    caption += f" These are the {MOST_BARS} of {len(ranked):,} that matter most." * (len(ranked) > MOST_BARS)
    if limits:
        yield Picture(caption, 1.0 + 0.28 * len(limits), partial(_draw, limits, bool(margins.duals)))


def _draw(limits: Sequence[Limit], priced: bool, figure: FigureBase) -> None:
    names, used, limit, slack, prices = map(np.array, zip(*limits))
    left, *right = figure.subplots(1, 1 + priced, sharey=True, squeeze=False, width_ratios=[3, 2][: 1 + priced])[0]
    rows, colours = np.arange(len(limits)), np.where(slack == 0, ORANGE, BLUE).tolist()
    # A limit of 0, or of the other sign, has no share.
    shares = np.where(slack == 0, 1, np.divide(used, limit, out=np.zeros(len(rows)), where=limit != 0)).clip(0, 2)
    bars = left.barh(rows, shares, 0.62, color=colours)
    left.axvline(1, color=GREY, linewidth=0.8, zorder=0)
    words = [
        f"{number(float(u) + 0.0, 5)}{' of' if u <= l or not s else ', limit'} {number(float(l) + 0.0, 5)}"
        for u, l, s in zip(np.where(slack == 0, limit, used), limit, slack)
    ]
    left.bar_label(bars, words, padding=4, fontsize=8.5, bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5})
    left.set_yticks(rows, names)
    left.set_xticks(np.arange(0, max(shares.max(), 1) + 0.01, 0.5))
    left.xaxis.set_major_formatter(PercentFormatter(1))
    left.set(title="Use of the limit", xlim=(0, 1.38 * max(shares.max(), 1)), ylim=(len(rows) - 0.4, -0.6))
    for axes in right:
        bars = axes.barh(rows, prices, 0.62, color=colours)
        axes.bar_label(bars, [number(float(price), 4) for price in prices], padding=4, fontsize=8.5)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.margins(x=0.3)
        axes.set_title("Shadow price")
        axes.tick_params(left=False)
        axes.spines["left"].set_visible(False)
