"""Convex functions that have no name in the language: the normal form finds them in their usual spellings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from plainopt.dsl.atoms.axes import Reduction
from plainopt.dsl.atoms.piecewise import ABS, Sign
from plainopt.dsl.core.arithmetic import RATIO, SQUARE
from plainopt.dsl.core.linear import concatenate, cut, reshape
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import CONVEX, LIKE_ABS, NONNEGATIVE, Node


class SquaresOver(Reduction):
    """The sum of the squares of a row's other entries, over its last."""

    name, curvature, sign, domain = "/", CONVEX, NONNEGATIVE, "a positive divisor"

    def value(self, x: Array) -> Any:
        return np.where(x[..., -1] >= 0, np.square(x[..., :-1]).sum(axis=-1) / x[..., -1], np.nan)

    def _parts(self, y: Node) -> tuple[Node, Node, Node]:
        (rows,), last = y.children, y.children[0].shape[-1] - 1
        return cut(rows, -1, 0, last), cut(rows, -1, last, last + 1), reshape(y, (*y.shape, 1))

    def gradient(self, y: Node) -> Node:
        above, below, value = self._parts(y)
        return concatenate([2 * above, -value], -1) / below

    def bend(self, y: Node) -> Node:
        above, below, value = self._parts(y)
        return 2 * concatenate([above**0 / below, value / SQUARE(below)], -1)


class PNorm(Reduction):
    name, curvature, sign, monotonicity, kink = "norm", CONVEX, NONNEGATIVE, LIKE_ABS, True

    def __init__(self, p: float = 3) -> None:
        self.p = p

    def value(self, x: Array) -> Any:
        top = np.abs(x).max(axis=-1, initial=np.finfo(float).tiny)
        return top * np.linalg.norm(x / top[..., None], self.p, axis=-1)

    def gradient(self, y: Node) -> Node:
        (rows,) = y.children
        return Sign()(rows) * RATIO(ABS(rows), self.spread(y)) ** (self.p - 1)

    def prox(self, v: Array, step: Array, *parameters: Array) -> Array:
        """It is s·w, where s·w + step·wᵖ⁻¹ = |v| and w has length 1."""
        sizes = np.abs(v)

        def direction(s: Array) -> Array:
            return _root(
                lambda w: s[..., None] * w + step[..., None] * w ** (self.p - 1) - sizes, np.full(v.shape, 2.0)
            )

        length = _root(lambda s: 1 - self.value(direction(s)), np.asarray(self.value(v)))
        return np.asarray(np.sign(v) * length[..., None] * direction(length))


def _root(rising: Callable[[Array], Array], high: Array) -> Array:
    """By bisection, entry by entry; exactly 0 where the function is nowhere negative."""
    low = np.zeros_like(high)
    for _ in range(54):
        high = high / 2
        low = low + high * (rising(low + high) < 0)
    return low
