"""Rotation by an angle-axis vector."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from plainopt.dsl.atoms.elementwise import Unary
from plainopt.dsl.core.linear import concatenate, cut, reshape, total
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node
from plainopt.dsl.surface.conversion import real_numbers
from plainopt.dsl.surface.expr import STRETCH, Expr, Operand
from plainopt.dsl.surface.operators import entrywise
from plainopt.dsl.surface.table import function
from plainopt.grammar.errors import ModelError

__all__ = ["rotate"]

SERIES_BELOW, SERIES_TERMS = 4.0, 12  # There the closed form cancels, and this many terms reach full precision.


class Stumpff(Unary):
    """c_k(s) = Σ (−s)ʲ / (k + 2j)!. With s = θ²: cos θ, sin θ / θ, (1 − cos θ) / θ², …, all smooth at 0."""

    name = "rotate"

    def __init__(self, order: int) -> None:
        self.order = order

    def value(self, s: Array) -> Any:
        k = self.order
        series = np.zeros_like(s)
        for j in reversed(range(SERIES_TERMS)):
            series *= s
            series += (-1) ** j / math.factorial(k + 2 * j)
        if (s < SERIES_BELOW).all():
            return series
        angle = np.sqrt(s)
        closed = np.sin(angle) / angle if k % 2 else np.cos(angle)
        for lower in range(k % 2, k, 2):
            closed = (1 / math.factorial(lower) - closed) / s
        return np.where(s < SERIES_BELOW, series, closed)

    def derivative(self, x: Node, y: Node) -> Node:
        k = self.order
        return 0.5 * (k * Stumpff(k + 2)(x) - Stumpff(k + 1)(x)) if k else -0.5 * Stumpff(1)(x)


def _rodrigues(w: Node, x: Node) -> Node:
    def inner(a: Node, b: Node) -> Node:
        product = a * b
        return reshape(total(product, [-1]), (*product.shape[:-1], 1))

    a, b = ([cut(vector, -1, k, k + 1) for k in range(3)] for vector in (w, x))
    cross = concatenate([a[k - 2] * b[k - 1] - a[k - 1] * b[k - 2] for k in range(3)], -1)
    s = inner(w, w)
    return Stumpff(0)(s) * x + Stumpff(1)(s) * cross + (Stumpff(2)(s) * inner(w, x)) * w


@function(r"e^{[w]_\times} x")
def rotate(w: Operand, x: Operand) -> Expr:
    """Points turned about the axis w by the angle ‖w‖. The last axis of both holds three coordinates."""
    pair = [real_numbers(value, "`rotate`") for value in (w, x)]
    if any(value.shape[-1:] != (3,) for value in pair):
        shapes = " and ".join(str(value.shape) for value in pair)
        raise ModelError(
            f"`rotate` needs a last axis of length 3, and the shapes are {shapes}.", "Put each point in a row."
        )
    depth = max(value.ndim for value in pair)
    for k, value in enumerate(pair):
        if value.ndim == 1:  # One rotation for all points, or one point for all rotations.
            shape = value.node.shape[:-1] + (1,) * (depth - 1) + (3,)
            pair[k] = value.with_node(reshape(value.node, shape), (STRETCH,) * (depth - 1) + value.axes).at(value.place)
    return entrywise(_rodrigues, pair, "`rotate`")
