"""k-means++: each new seed is drawn by what it costs under those before it (Arthur and Vassilvitskii, 2007)."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from plainopt.dsl.core.matrix import Array


def turns(odds: Array, random: np.random.Generator) -> Array:
    """Times that put the rows in the order of draws without replacement. Those with odds of 0 come last."""
    return np.asarray(random.exponential(size=len(odds)) / (odds + 1e-300))


def greedy_seed(
    odds: Array, weights: Array, costs_with: Callable[[Array], Array], k: int, random: np.random.Generator
) -> tuple[int, Array]:
    """Of a few rows drawn for one of `k` seeds, the one that lowers the total most, and what each row then costs.

    `costs_with` gives those costs for each of the rows that are tried.
    """
    edges = np.cumsum(odds)
    draws = edges[-1] * random.random(4 + int(2 * math.log(k)) if k > 1 else 1)
    costs = costs_with(tried := np.minimum(np.searchsorted(edges, draws), len(odds) - 1))
    best = int(np.argmin(costs @ weights.astype(costs.dtype)))
    return int(tried[best]), costs[best]
