"""From an affine node to the kind of map that suits it."""

from __future__ import annotations

import numpy as np

from plainopt.backends.proximal.maps import Block, Blocks, Choice, Factor, Function, Map
from plainopt.dsl.atoms.matrices import Solve
from plainopt.dsl.atoms.reductions import CumulativeSum
from plainopt.dsl.atoms.transforms import Correlate
from plainopt.dsl.calculus.layout import Jacobians, Layout
from plainopt.dsl.core.arithmetic import NOTHING, WHERE, Add, add, summands
from plainopt.dsl.core.linear import Broadcast, Concatenate, Reshape, SegmentSum, Sum, broadcast
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.core.tree import Node, varies, walk
from plainopt.dsl.core.values import Values
from plainopt.dsl.structure.spellings import is_simple, scaled


def flat(node: Node, values: Values) -> Factor:
    """Data as one number or one vector."""
    core = node.children[0] if type(node.op) is Broadcast else node
    return values(core).item() + 0.0 if core.size == 1 else values(node).ravel()


def peeled(root: Node, values: Values) -> tuple[list[tuple[Factor, Node]], Factor]:
    """The flattened root as Σ factor · part + offset."""
    parts: list[tuple[Factor, Node]] = []
    offset: Factor = 0.0
    pending: list[tuple[Factor, Node]] = [(1.0, root)]
    while pending:
        scale, node = pending.pop()
        if not node.degree:
            offset = offset + scale * flat(node, values)
        elif type(node.op) is Reshape:
            pending.append((scale, node.children[0]))
        elif isinstance(node.op, Add):
            pending += [(sign * scale, broadcast(child, node.shape)) for sign, child in summands(node)]
        elif (split := scaled(node))[1] is not node:
            factor, core = (broadcast(part, node.shape) for part in split)
            pending.append((scale * flat(factor, values), core))
        else:
            parts.append((scale, node))
    return parts, offset


def map_of(root: Node, layout: Layout, values: Values) -> Map:
    parts, offset = ([], 0.0) if root.complex else peeled(root, values)
    blocks = [_block(scale, part, layout, values) for scale, part in parts]
    found: Map
    if len(parts) == 1 and parts[0][1] in layout.offsets:
        found = Choice(layout.stretch(parts[0][1]), parts[0][0], layout.size)
    elif parts and all(blocks):
        found = Blocks([block for block in blocks if block], root.size, layout.size, values)
    else:
        found = _general(root, layout, values)
        origin = layout.at(values, np.zeros(layout.size))
        offset = np.ascontiguousarray(origin(root)).reshape(-1).view(float)
    found.offset = offset if np.count_nonzero(offset) else 0.0
    return found


def _block(scale: Factor, node: Node, layout: Layout, values: Values) -> Block | None:
    """A data matrix times a variable, or an intercept."""
    if type(node.op) is Broadcast and node.children[0] in layout.offsets and node.children[0].size == 1:
        return Block(np.ones((node.size, 1)), layout.offsets[node.children[0]], scale)
    if node.op is not PRODUCT or is_operator(node) or any(child.complex for child in node.children):
        return None
    on_left = not node.children[0].degree
    inner = map_of(node.children[on_left], layout, values)
    if (
        not (isinstance(inner, Choice) and isinstance(inner.index, slice))
        or np.ndim(inner.scale)
        or np.any(inner.offset)
    ):
        return None
    array = values.stored(node.children[not on_left])
    return Block(array if on_left else array.T, inner.index.start, scale * inner.scale)


def is_operator(node: Node) -> bool:
    """Whether the matrix of this step would be far larger than its data."""
    if node.op is PRODUCT:
        a, b = node.children
        return node.ndim > 2 or (a.shape[0] if a.degree else b.shape[1]) > 1
    return node.op.opaque or isinstance(node.op, (Correlate, CumulativeSum, Solve))


def _general(root: Node, layout: Layout, values: Values) -> Map:
    inner = [node for node in walk([root], enter=varies) if node.degree]
    if is_simple(root) and not root.complex:
        _, columns, slopes = Jacobians(layout, values)([root])[0].entries[0]
        return Choice(columns, float(slopes[0]) if (slopes == slopes[0]).all() else slopes, layout.size)
    has_rows = any(node.op is PRODUCT or isinstance(node.op, (Sum, SegmentSum)) for node in inner)
    if not root.degree or (has_rows and not any(node.complex or is_operator(node) for node in inner)):
        return Blocks.of(Jacobians(layout, values)([root])[0])
    return Function(linear_part(root), layout, values, is_complex=root.complex)


def linear_part(root: Node) -> Node:
    """An affine node without the data that are added in it, whose rounding would drown a small step."""
    new: dict[Node, Node] = {}
    for node in filter(varies, walk([root], enter=varies)):
        op, children = node.op, [new.get(child, child) for child in node.children]
        if isinstance(op, Add):
            signs, terms = zip(*[(sign, child) for sign, child in zip(op.signs, children) if child.degree])
            new[node] = broadcast(add(terms, signs), node.shape)
            continue
        for k in range(op is WHERE, len(children)) if op is WHERE or isinstance(op, Concatenate) else ():
            children[k] = children[k] if children[k].degree else broadcast(NOTHING, children[k].shape)
        new[node] = op(*children) if children else node
    return new[root]
