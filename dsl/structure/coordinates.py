"""Real coordinates for each variable. The map is an isometry, so lengths and adjoints are the same in both."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from plainopt.dsl.calculus.derivatives import reverse
from plainopt.dsl.core.linear import cut, gather, reshape
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, constant, unknown
from plainopt.dsl.core.values import Values
from plainopt.dsl.model.problem import Variable


class Coordinates:
    """`expression` is the variable in terms of the real unknowns `node`."""

    def __init__(self, variable: Variable) -> None:
        self.variable = variable
        self.node = self.expression = written = variable.node
        self.index: Array | None = None
        if variable.symmetric:
            n = written.shape[0]
            upper = np.triu_indices(n)
            self.index = np.zeros((n, n), np.intp)
            self.index[upper] = self.index[upper[::-1]] = np.arange(len(upper[0]))
            # Whole numbers must stay whole, which matters more than the isometry.
            self.weights = np.where(np.eye(n, dtype=bool) | variable.integer, 1, math.sqrt(0.5))
            self.node = unknown((n * n if written.complex else len(upper[0]),))
            self.expression = constant(self.weights) * gather(self.node, self.index)
            if written.complex:
                strict, places = np.triu_indices(n, 1), np.zeros((n, n), np.intp)
                places[strict] = places[strict[::-1]] = len(upper[0]) + np.arange(len(strict[0]))
                signs = 1j * math.sqrt(0.5) * (np.tri(n, k=-1).T - np.tri(n, k=-1))
                self.expression += constant(signs) * gather(self.node, places)
        elif written.complex:
            self.node = unknown((2, *written.shape))
            re, im = (reshape(cut(self.node, 0, k, k + 1), written.shape) for k in range(2))
            self.expression = re + 1j * im

    def of(self, value: Array) -> Array:
        """The coordinates nearest to a value of the variable."""
        if self.node is self.variable.node:
            return value
        (pulled,) = reverse({self.expression: constant(np.broadcast_to(value, self.expression.shape))}, [self.node])
        assert pulled
        return Values()(pulled)

    def bound(self, value: Array, *, upper: bool) -> Array:
        """Of an entry and its mirror image, the tighter one."""
        if self.index is None:
            return value
        limits = np.full(self.node.shape, np.inf if upper else -np.inf)
        (np.minimum if upper else np.maximum).at(limits, self.index, value / self.weights)
        return limits


def spelt_out(coordinates: Sequence[Coordinates]) -> dict[Node, Node]:
    """For each variable that is not its own coordinates, what stands in its place."""
    return {c.variable.node: c.expression for c in coordinates if c.node is not c.variable.node}
