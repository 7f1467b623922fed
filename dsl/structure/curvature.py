"""Signs and curvature, by the rules for composing convex functions."""

from __future__ import annotations

from collections.abc import Callable

from plainopt.dsl.core.tree import AFFINE, DECREASING, INCREASING, UNKNOWN, Node, flipped, varies, walk
from plainopt.dsl.core.values import Facts
from plainopt.dsl.structure.quadratics import Proven


class Analysis:
    """Data are asked for their sign only when a rule needs it."""

    def __init__(self, facts: Facts, sign_of_variable: Callable[[Node], int]) -> None:
        self.facts, self.sign_of_variable = facts, sign_of_variable
        self._signs: dict[Node, int] = {}
        self._curvatures: dict[Node, int] = {}

    def sign(self, root: Node) -> int:
        signs = self._signs
        if root not in signs and not root.degree:
            signs[root] = self.facts.sign(root)
        for node in () if root in signs else walk([root], signs, varies):
            if node.degree and node.children:
                signs[node] = UNKNOWN if node.complex else node.op.sign_of(node, self)
            elif node.degree:
                signs[node] = self.sign_of_variable(node)
        return signs[root]

    def curvature(self, root: Node) -> int:
        curvatures = self._curvatures
        for node in walk([root], curvatures, lambda node: node.degree > 1):
            curvatures[node] = AFFINE if node.degree <= 1 else self._composed(node)
        return curvatures[root]

    def _composed(self, node: Node) -> int:
        if isinstance(node.op, Proven):
            return node.op.curvature
        inner = [self._curvatures[child] for child in node.children]
        if node.complex or UNKNOWN in inner:
            return UNKNOWN
        result = node.op.curvature_of(node, self)
        for k, curvature in enumerate(inner):
            if result and curvature != AFFINE:
                slope = node.op.monotonicity_in(node, k, self)
                rising, falling = curvature * bool(slope & INCREASING), flipped(curvature) * bool(slope & DECREASING)
                result &= rising | falling
        return result

    def culprit(self, root: Node) -> Node:
        """The innermost node whose curvature is not known, or the root."""
        return next((node for node in walk([root], enter=varies) if not self.curvature(node)), root)
