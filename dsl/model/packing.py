"""Long sums of single entries, as Python loops write them, packed into one inner product for each array."""

from __future__ import annotations

import numpy as np

from plainopt.dsl.core.arithmetic import MULTIPLY, Add, add, summands
from plainopt.dsl.core.linear import Reshape, Slice, flatten, gather, total
from plainopt.dsl.core.tree import Node, constant, literal

FEWEST = 8


def packed(root: Node) -> Node:
    """Every later stage then works on a few nodes, and not on three for each term."""
    if root.shape or not isinstance(root.op, Add) or len(root.children) < 2:
        return root
    entries: dict[Node, tuple[list[complex], list[list[int]]]] = {}
    others: list[tuple[int, Node]] = []
    pending, opened = [(1, root)], set()
    while pending:
        sign, node = pending.pop()
        if isinstance(node.op, Add) and node not in opened:
            opened.add(node)
            pending += [(sign * own, term) for own, term in reversed(summands(node))]
            continue
        factor = literal(node.children[0]) if node.op is MULTIPLY else None
        entry = node if factor is None else node.children[1]
        if entry.degree and type(entry.op) is Reshape and isinstance(window := entry.children[0].op, Slice):
            factors, places = entries.setdefault(entry.children[0].children[0], ([], []))
            factors.append(sign if factor is None else sign * factor)
            places.append([start for start, _, _ in window.bounds])
        else:
            others.append((sign, node))
    if sum(len(factors) for factors, _ in entries.values()) < FEWEST:
        return root
    for array, (factors, places) in entries.items():
        chosen = gather(flatten(array), np.ravel_multi_index(tuple(np.array(places).T), array.shape))
        others.append((1, total(constant(np.array(factors) * 1.0) * chosen)))
    return add([term for _, term in others], [sign for sign, _ in others])
