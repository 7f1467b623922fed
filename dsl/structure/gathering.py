"""Like terms that were written one by one, as the one array term that engines recognise."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np

from plainopt.dsl.atoms.axes import Reduction
from plainopt.dsl.core.arithmetic import MULTIPLY, SQUARE, Elementwise
from plainopt.dsl.core.linear import (
    Reshape,
    Selection,
    Sum,
    broadcast,
    flatten,
    gather,
    positions,
    reshape,
    stack,
    swap_last,
    total,
)
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.products import PRODUCT, matmul
from plainopt.dsl.core.tree import Node, constant, literal, varies, walk
from plainopt.dsl.structure.form import Term
from plainopt.dsl.structure.spellings import is_simple

DEEPEST = 40  # Below this depth, terms are stacked as they are.


def gathered(terms: list[Term]) -> list[Term]:
    """The same list, if no terms are alike."""
    nodes = [node for _, node in terms if _is_part(node)]
    counts = Counter(type(node.op) for node in nodes)
    nodes = [node for node in nodes if counts[type(node.op)] > (2 if node.shape else 1)]
    if not nodes:
        return terms
    patterns, chosen = _patterns(nodes), set(nodes)
    groups: dict[object, list[Term]] = defaultdict(list)
    for weight, node in terms:
        groups[(patterns[node], weight.shape) if node in chosen else node].append(Term(weight, node))
    if len(groups) == len(terms):
        return terms
    stacker = _Stacker()
    return [stacker.term(*zip(*group)) if len(group) > 1 else group[0] for group in groups.values()]


def _is_part(node: Node) -> bool:
    """A scalar, or a loss of one row or column of a product. Other arrays have structure that stacking would hide."""
    if node.degree <= 1 or not node.shape:
        return node.degree > 1
    return node.ndim == 1 and node.op is SQUARE and node.children[0].degree == 2


def _patterns(roots: Sequence[Node]) -> dict[Node, int]:
    """Equal for nodes that differ only in data, and in affine maps of the same variables. A penalty is no loss."""
    numbers: dict[object, int] = {}
    patterns: dict[Node, int] = {}
    uses: dict[Node, int] = {}  # A bit for each variable.
    bits = (1 << k for k in itertools.count())
    for node in walk(roots, enter=varies):
        if node.degree:
            uses[node] = reduce(or_, [uses.get(child, 0) for child in node.children], 0) or next(bits)
    for node in walk(roots, enter=lambda node: node.degree > 1):
        key: object = None
        if node.degree > 1:
            key = type(node.op) if isinstance(node.op, Selection) else node.op.key(), *map(patterns.get, node.children)
        elif node.degree:
            key = uses[node], is_simple(node)
        patterns[node] = numbers.setdefault((key, node.shape), len(numbers))
    return patterns


class _Stacker:
    """Stacks nodes of one shape along a new first axis, doing once what is done to them all."""

    def __init__(self) -> None:
        self.done: dict[tuple[Node, ...], Node] = {}
        self.sources: dict[Node, Array] = {}

    def __call__(self, nodes: tuple[Node, ...], depth: int = 0) -> Node:
        """What they all share stays as it is, to be broadcast."""
        if len(set(nodes)) == 1:
            return nodes[0]
        if nodes not in self.done:
            self.done[nodes] = self._stacked(nodes, depth + 1)
        return self.done[nodes]

    def term(self, weights: tuple[Node, ...], nodes: tuple[Node, ...]) -> Term:
        """Weights that are the same number stay one number."""
        same = len(numbers := {literal(weight) for weight in weights}) == 1 and None not in numbers
        return Term(weights[0] if same else self._aligned(weights, nodes[0].ndim, 0), self(nodes))

    def _stacked(self, nodes: tuple[Node, ...], depth: int) -> Node:
        first, op = nodes[0], nodes[0].op
        if None not in (numbers := [literal(node) for node in nodes]):
            return constant(np.array(numbers))
        if depth > DEEPEST or not all(node.degree for node in nodes):
            return stack(nodes)
        if any(isinstance(node.op, Selection) for node in nodes):
            return self._picked(nodes, depth)
        if len({(node.op.key(), *(child.shape for child in node.children)) for node in nodes}) > 1:
            return stack(nodes)
        columns = list(zip(*(node.children for node in nodes)))
        if isinstance(op, Elementwise):
            return broadcast(op(*[self._aligned(c, first.ndim, depth) for c in columns]), (len(nodes), *first.shape))
        if isinstance(op, Sum):
            return _summed(self(columns[0], depth), [axis + 1 for axis in op.axes])
        if op is PRODUCT and first.ndim == 2:
            (a, b), count = columns, len(nodes)
            if len(set(a)) == 1 and first.shape[1] == 1:
                rows = swap_last(PRODUCT(a[0], swap_last(reshape(self(b, depth), (count, b[0].size)))))
                return reshape(rows, (count, *first.shape))
            if len(set(b)) == 1 and first.shape[0] == 1:
                return reshape(PRODUCT(reshape(self(a, depth), (count, a[0].size)), b[0]), (count, *first.shape))
        if isinstance(op, Reduction) and op.reduced == 1:
            return op(self(columns[0], depth))
        return stack(nodes)

    def _aligned(self, nodes: tuple[Node, ...], ndim: int, depth: int) -> Node:
        whole, shape = self(nodes, depth), nodes[0].shape
        return reshape(whole, (len(nodes), *(1,) * (ndim - len(shape)), *shape)) if whole.shape != shape else whole

    def _picked(self, nodes: tuple[Node, ...], depth: int) -> Node:
        bases, places = zip(*map(self._origin, nodes))
        if len({base.shape for base in bases}) > 1:
            return stack(nodes)
        whole, index = self(bases, depth), np.array(places)
        if whole is not bases[0]:
            index += bases[0].size * np.arange(len(nodes))[:, None]
        return reshape(gather(flatten(whole), index.ravel()), (len(nodes), *nodes[0].shape))

    def _origin(self, node: Node) -> tuple[Node, Array]:
        """What the node selects from, and the flat positions."""
        places = positions((node.size,))
        while isinstance(node.op, Selection):
            if not isinstance(node.op, Reshape):
                if node not in self.sources:
                    self.sources[node] = node.op.sources(node).ravel()
                places = self.sources[node][places]
            node = node.children[0]
        return node, places


def _summed(node: Node, axes: list[int]) -> Node:
    """Rows of data, each times the same vector, are a matrix product."""
    if node.op is MULTIPLY and node.ndim == 2:
        rows, vector = sorted(node.children, key=lambda child: child.degree)
        if not rows.degree and rows.shape == node.shape and vector.shape == node.shape[1:]:
            return matmul(rows, vector)
    return total(node, axes)
