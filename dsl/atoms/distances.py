"""Distances between the rows of two matrices, without the array of all their differences."""

from __future__ import annotations

from typing import Any

import numpy as np

from plainopt.dsl.core.arithmetic import MULTIPLY, SQUARE
from plainopt.dsl.core.linear import reshape, total
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Atom, Node, Shape, literal

BLOCK = 60_000  # Distances at a time.


def _distances(a: Array, b: Array) -> Any:
    from scipy.spatial.distance import cdist

    return cdist(a, b, "sqeuclidean")


class SquaredDistances(Atom):
    """Between each row of one matrix and each row of another."""

    name = "sum_squares"

    def shape(self, *children: Node) -> Shape:
        return children[0].shape[0], children[1].shape[0]

    def value(self, a: Array, b: Array) -> Any:
        return _distances(a, b)

    def expansion(self, *children: Node) -> Node:
        a, b = children
        return total(SQUARE(reshape(a, (a.shape[0], 1, a.shape[1])) - reshape(b, (1, *b.shape))), [2])


class Nearest(Atom):
    """The least of each row's squared distances, as written. Not even their matrix is held."""

    name = "min"

    def shape(self, *children: Node) -> Shape:
        return children[0].shape[:1]

    def value(self, a: Array, b: Array) -> Any:
        found, size = np.empty(len(a)), BLOCK // len(b) + 1
        for first in range(0, len(a), size):
            found[first : first + size] = self.of_columns(_distances(b, a[first : first + size]))
        return found

    def of_columns(self, distances: Array) -> Any:
        return distances.min(axis=0)


class ArgNearest(Nearest):
    name, data_only = "argmax", True

    def of_columns(self, distances: Array) -> Any:
        return np.where(np.isnan(distances).any(axis=0), np.nan, distances.argmin(axis=0))


def negated_distances(node: Node) -> tuple[Node, ...]:
    """The two matrices, if the node is what `min` and `argmin` make of their distances."""
    if node.op is MULTIPLY and literal(node.children[0]) == -1 and type(node.children[1].op) is SquaredDistances:
        return node.children[1].children
    return ()
