"""The normal form: minimise a weighted sum of terms, over real unknowns, with each constraint `argument in cone`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plainopt.dsl.atoms.matrices import Solve
from plainopt.dsl.calculus.derivatives import reverse
from plainopt.dsl.calculus.layout import Jacobians, Layout
from plainopt.dsl.core.arithmetic import DIVIDE, NOTHING, ONE, WHERE, Add, Bilinear, add
from plainopt.dsl.core.linear import Linear, broadcast, total
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, Rewriter, walk
from plainopt.dsl.core.values import Values
from plainopt.dsl.structure.coordinates import Coordinates

NEAR = 1e-7  # Of the largest unknown: a limit that is no further away may be what holds an unknown.


class Cone(Enum):
    ZERO = "=="
    NONPOSITIVE = "<="
    NEGATIVE_SEMIDEFINITE = "<<"


class Term(NamedTuple):
    """Σ weight · node, where the weight is data and the node is affine or one nonlinear atom."""

    weight: Node
    node: Node


class Condition(NamedTuple):
    """Its multiplier y adds ⟨y, argument⟩ to the Lagrangian, and `factor` · y to the dual of what was written."""

    id: int
    argument: Node
    cone: Cone
    factor: complex = 1
    simple: bool = False  # Each entry limits one unknown, so an engine may take it as a bound.


class Form:
    def __init__(
        self,
        coordinates: Sequence[Coordinates],
        objective: Node,
        conditions: Sequence[Condition],
        extra: Sequence[Node] = (),
    ) -> None:
        """`extra` unknowns, which a rewrite has added, follow the model's own."""
        self.coordinates, self.objective, self.conditions = coordinates, objective, conditions
        self.layout = Layout([*(c.node for c in coordinates), *extra])

    @property
    def general(self) -> list[Condition]:
        """The conditions that the box does not hold."""
        return [condition for condition in self.conditions if not condition.simple]

    @cached_property
    def limits(self) -> tuple[Node, ...]:
        """All that its box and its start rest on."""
        given = [node for c in self.coordinates for node in (c.variable.lower, c.variable.upper, c.variable.start)]
        return (*filter(None, given), *(condition.argument for condition in self.conditions if condition.simple))

    def rewritten(self, rewrite: Callable[[Node], Node]) -> Form:
        conditions = [condition._replace(argument=rewrite(condition.argument)) for condition in self.conditions]
        return Form(self.coordinates, rewrite(self.objective), conditions)

    def bounds(self, values: Values) -> tuple[Array, Array]:
        """Those declared with the variables."""
        lower, upper = {}, {}
        for c in self.coordinates:
            if c.variable.lower is not None:
                lower[c.node] = c.bound(values(c.variable.lower), upper=False)
            if c.variable.upper is not None:
                upper[c.node] = c.bound(values(c.variable.upper), upper=True)
        return self.layout.pack(lower, -np.inf), self.layout.pack(upper, np.inf)

    def integers(self) -> Array:
        return self.layout.pack({c.node: c.variable.integer for c in self.coordinates}).astype(bool)

    def owner(self, position: int) -> int:
        """The id of the variable that an unknown belongs to."""
        return next(c.variable.id for c in self.coordinates if position < self.layout.stretch(c.node).stop)

    def variables(self, x: Array, values: Values) -> dict[Node, Array]:
        """The way back: the variables as they were declared."""
        point = self.layout.at(values, x)
        return {c.variable.node: point(c.expression) for c in self.coordinates}


class Box:
    """The declared bounds, tightened by the simple conditions."""

    def __init__(self, form: Form, values: Values, declared: tuple[Array, Array]) -> None:
        self.lower, self.upper = declared
        self.limits: dict[int, tuple[Condition, Array, Array, Array]] = {}
        self.contradicts = False
        if simple := {k: condition for k, condition in enumerate(form.conditions) if condition.simple}:
            self.lower, self.upper = self.lower.copy(), self.upper.copy()
            maps = Jacobians(form.layout, values).affine([condition.argument for condition in simple.values()])
            for (k, condition), (matrix, offset) in zip(simple.items(), maps):
                _, columns, slopes = matrix.entries[0]
                limit, both = -offset / slopes + 0.0, condition.cone is Cone.ZERO
                for side, chosen in ((np.minimum, slopes > 0), (np.maximum, slopes < 0)):
                    rows = slopes != 0 if both else chosen
                    side.at(self.upper if side is np.minimum else self.lower, columns[rows], limit[rows])
                self.contradicts |= bool(((slopes == 0) & (offset != 0 if both else offset > 0)).any())
                self.limits[k] = condition, columns, slopes, limit
        self.contradicts |= bool((self.lower > self.upper).any())

    def multipliers(self, x: Array, gradient: Array) -> dict[int, Array]:
        """Those of the simple conditions: the gradient that pushes against a limit goes to the first to hold it."""
        found, left, near = {}, gradient.copy(), NEAR * np.abs(x).max(initial=0) if self.limits else 0
        for k, (condition, columns, slopes, limit) in self.limits.items():
            binds = (limit == self.lower[columns]) | (limit == self.upper[columns])
            y = np.where(binds & (np.abs(x[columns] - limit) <= near), -left[columns] / slopes, 0)
            y = y if condition.cone is Cone.ZERO else np.maximum(y, 0)
            holding = np.flatnonzero(y)
            y[np.delete(holding, np.unique(columns[holding], return_index=True)[1])] = 0
            left[columns[holding]] = 0
            found[k] = y.reshape(condition.argument.shape)
        return found


def is_linear_in_children(node: Node) -> bool:
    op = node.op
    if isinstance(op, Bilinear):
        return not all(child.degree for child in node.children)
    if op is DIVIDE or op is WHERE:
        return not node.children[op is DIVIDE].degree
    return isinstance(op, (Linear, Add)) or (type(op) is Solve and not node.children[0].degree)


def terms_of(objective: Node) -> list[Term]:
    """Constants apart. The weights are what the linear operations above each term pull back to it."""

    def opened(node: Node) -> bool:
        return node.degree > 1 and is_linear_in_children(node) and not any(child.complex for child in node.children)

    nodes = [node for node in walk([objective], enter=opened) if node.degree and not opened(node)]
    return [Term(weight or NOTHING, node) for weight, node in zip(reverse({objective: ONE}, nodes), nodes)]


def constant_of(root: Node, terms: Sequence[Term]) -> Node:
    """What the root has beside its terms."""
    return Rewriter(replace={node: broadcast(NOTHING, node.shape) for _, node in terms})(root)


def sum_of(terms: Sequence[Term]) -> Node:
    return add([total(weight * node) if weight.shape else weight * total(node) for weight, node in terms])
