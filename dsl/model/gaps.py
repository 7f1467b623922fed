"""Data that are not numbers: an error where the model uses them, and harmless where it does not."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plainopt.dsl.core.arithmetic import ONE, WHERE, Bilinear, Elementwise, add
from plainopt.dsl.core.linear import Monotone, broadcast, total
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Atom, Node, Shape, literal, varies, walk
from plainopt.dsl.core.values import Facts, Values, all_finite, dense
from plainopt.dsl.model.problem import Source
from plainopt.dsl.surface.blame import not_finite
from plainopt.dsl.surface.expr import Expr
from plainopt.grammar.errors import Place


class Filled(Atom):
    """Data with 1 for what is not finite. Only for entries that the model never uses, whose slopes would be NaN."""

    name = "data"

    def shape(self, *children: Node) -> Shape:
        return children[0].shape

    def value(self, x: Array) -> Any:
        return np.where(np.isfinite(x), x, 1)


def _plainly_finite(node: Node) -> bool:
    return isinstance(number := literal(node), float) and math.isfinite(number)


def require_numbers(node: Node, facts: Facts, places: Mapping[Node, Place], written: Expr, allowed: float) -> None:
    """Finite ones, or the one infinity that is `allowed`."""

    def is_bad(value: Array) -> Array:
        return np.asarray(~np.isfinite(value) & (value != allowed))

    def has_bad(value: Any) -> bool:
        return not all_finite(value) and bool(is_bad(dense(value)).any())

    place, text = written.error("").place, f"`{written.text}`"

    def question(values: Values) -> None:
        if values.about(node, has_bad):
            raise not_finite(node, values, places, text, is_bad).at(place)

    if not _plainly_finite(node):
        facts.ask(question)


def without_gaps(roots: Mapping[int, Node], data: Sequence[Node], facts: Facts, source: Source) -> dict[Node, Node]:
    """Stand-ins for the data nodes that have gaps, none of which reaches a root."""
    data = [node for node in data if not _plainly_finite(node)]

    def question(values: Values) -> list[Node]:
        flawed = [node for node in data if not values.about(node, all_finite)]
        reach = _reach(list(roots.values())) if flawed else {}
        for id, root in roots.items() if flawed else ():
            if not all_finite(values.stored(reach[root])):
                raise not_finite(reach[root], values, source.places, source.title(id)).at(source.names[id].place)
        return flawed

    return {node: Filled()(_apart(node)) for node in facts.ask(question)}


def _apart(node: Node) -> Node:
    """A twin of the node, which the rewriting that replaces it will not meet again."""
    return Node(node.op, node.children, node.shape, node.complex, node.degree)


def _reach(roots: Sequence[Node]) -> dict[Node, Node]:
    """For each node, data that are finite exactly where no gap reaches it, whatever the variables are."""
    reach: dict[Node, Node] = {}
    for node in walk(roots, enter=varies):
        op = node.op
        if not node.degree or not node.children:
            reach[node] = broadcast(ONE, node.shape) if node.degree else node
            continue
        children = [reach[child] for child in node.children]
        if isinstance(op, (Monotone, Bilinear)) or op is WHERE:
            reach[node] = op(*children)
        else:
            reach[node] = broadcast(
                add(children if isinstance(op, Elementwise) else list(map(total, children))), node.shape
            )
    return reach
