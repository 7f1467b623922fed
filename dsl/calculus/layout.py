"""Where each real variable stands in the flat vector of unknowns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from plainopt.dsl.calculus.derivatives import gradient
from plainopt.dsl.core.linear import reshape, stack
from plainopt.dsl.core.matrix import Array, Matrix
from plainopt.dsl.core.program import Program, expanded
from plainopt.dsl.core.tree import Node, Rewriter, Slot, constant, varies, walk
from plainopt.dsl.core.values import Values


class Layout:
    """`settings` are further inputs, such as multipliers: they follow the unknowns, and nothing is derived by them."""

    def __init__(self, variables: Sequence[Node], settings: Sequence[Node] = ()) -> None:
        self.variables, self.settings = variables, settings
        self.offsets: dict[Node, int] = {}
        self.width = 0
        for node in (*variables, *settings):
            self.offsets[node] = self.width
            self.width += node.size
        self.size = self.width - sum(node.size for node in settings)

    def stretch(self, node: Node) -> slice:
        return slice(self.offsets[node], self.offsets[node] + node.size)

    def unpack(self, x: Array) -> dict[Node, Array]:
        nodes = self.variables if len(x) == self.size else self.offsets
        return {node: x[self.stretch(node)].reshape(node.shape) for node in nodes}

    def pack(self, arrays: Mapping[Node, Array | float], fill: float = 0.0) -> Array:
        x = np.empty(self.size)
        x.fill(fill)
        for node, array in arrays.items():
            x[self.stretch(node)].reshape(node.shape)[...] = array
        return x

    def at(self, values: Values, x: Array) -> Values:
        return values.at(self.unpack(x))

    def compile(self, *groups: Sequence[Node], rewrite: Rewriter | None = None) -> Program:
        return Program(groups, self.offsets, self.width, rewrite or Rewriter(expanded))


def slopes_of(leaves: Sequence[Node], layout: Layout) -> Node:
    """The matrix of some affine scalars, as data. Where no solve's data enter it, it is computed now."""
    if any(type(node.op) is Slot for node in walk(leaves)):
        return stack([gradient(reshape(leaf, ()), layout.variables) for leaf in leaves])
    return constant(Matrix.stack(Jacobians(layout, Values())(leaves), layout.size).dense())


class Jacobians:
    """Jacobians by the chain rule on matrices. Those of affine nodes are kept; others need `values` at a point."""

    def __init__(self, layout: Layout, values: Values) -> None:
        self.layout, self.values = layout, values
        self.constant = {
            node: Matrix.identity(layout.offsets[node], node.size, layout.size) for node in layout.variables
        }
        self.constant |= {node: Matrix(node.size, layout.size) for node in layout.settings}

    def __call__(self, roots: Sequence[Node], at: Values | None = None) -> list[Matrix]:
        width, known = self.layout.size, self.constant
        varying: dict[Node, Matrix] = {}
        for node in walk(roots, known, varies):
            if node.degree:
                parts = [
                    node.op.forward(node, k, jacobian, (at or self.values).stored)
                    for k, child in enumerate(node.children)
                    if child.degree and ((jacobian := known.get(child) or varying[child]).entries or jacobian.panels)
                ]
                (known if node.degree == 1 else varying)[node] = (
                    Matrix.sum(parts) if parts else Matrix(node.size, width)
                )
        return [known.get(root) or varying.get(root) or Matrix(root.size, width) for root in roots]

    def affine(self, roots: Sequence[Node]) -> list[tuple[Matrix, Array]]:
        """M and c of each affine root, M x + c."""
        origin = self.layout.at(self.values, np.zeros(self.layout.size))
        return [(matrix, origin(root).ravel()) for matrix, root in zip(self(roots), roots)]
