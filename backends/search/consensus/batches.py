"""Evaluates a tree at many points at once, and each on a few rows of its own.

Every value has two further axes in front: one for the samples of rows, and one for the points tried on each sample.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from plainopt.dsl.atoms.axes import Reduction
from plainopt.dsl.calculus.layout import Layout
from plainopt.dsl.core.arithmetic import Elementwise
from plainopt.dsl.core.linear import Broadcast, Concatenate, Gather, Reshape, Slice, Sum, Transpose
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.core.tree import Node, Shape, varies, walk
from plainopt.dsl.core.values import Values

Rows: TypeAlias = "Array | slice"  # An array has a line for each sample, or one line for all.
Evaluator: TypeAlias = Callable[[Array], Array]
Part: TypeAlias = tuple[Node, int | None]  # A node, and the axis of which only some rows are wanted.


class Batched:
    """The rows are the first axis of the root. A node whose rows rest on each other is computed whole, and then cut."""

    def __init__(self, root: Node, layout: Layout) -> None:
        self.root, self.layout = root, layout
        order = walk([root], enter=varies)
        wanted: dict[Node, list[int | None]] = {node: [] for node in order} | {root: [0]}
        self.steps: list[tuple[Part, list[Part] | None]] = []
        for node in reversed(order):
            for axis in (*range(node.ndim), None):
                if axis in wanted[node]:
                    self.steps.append(((node, axis), sources := _parts(node, axis)))
                    for source, along in sources or [(node, None)] * bool(node.degree):
                        wanted[source].append(along)
        self.steps.reverse()
        parts = [part for part, _ in self.steps]
        self.whole = sum(node.size for node, axis in parts if axis is None and node.degree)
        self.per_row = max(node.size // node.shape[axis] for node, axis in parts if axis is not None and node.degree)

    def numbers(self, values: Values, rows: Array) -> Array:
        """The data that each sample reads from its rows."""
        parts = [(node, axis) for (node, axis), _ in self.steps if not node.degree and axis is not None]
        read = [_picked(values(node)[None, None], axis, rows).real.reshape(len(rows), -1) for node, axis in parts]
        return np.hstack([np.zeros((len(rows), 0)), *read])

    def on(self, values: Values, rows: Rows) -> Evaluator:
        """From points [samples, tries, unknowns] to values [samples, tries, rows, …]."""
        count = len(range(self.root.shape[0])[rows]) if isinstance(rows, slice) else rows.shape[1]
        data = {
            (node, axis): _picked(values(node)[None, None], axis, rows)
            for (node, axis), _ in self.steps
            if not node.degree
        }
        steps = [step for step in self.steps if step[0] not in data]

        def evaluate(x: Array) -> Array:
            known = data.copy()
            for part, parts in steps:
                node, axis = part
                if parts is not None:
                    shape = node.shape if axis is None else (*node.shape[:axis], count, *node.shape[axis + 1 :])
                    known[part] = _applied(node, axis, shape, [known[each] for each in parts])
                elif axis is None:
                    known[part] = x[..., self.layout.stretch(node)].reshape(x.shape[:2] + node.shape)
                else:
                    known[part] = _picked(known[node, None], axis, rows)
            return known[self.root, 0]

        return evaluate


def _parts(node: Node, axis: int | None) -> list[Part] | None:
    """What the node's rows are computed from; None for a leaf, or where a row rests on others."""
    if not (node.degree and node.children):
        return None
    if axis is None:
        return [(child, None) for child in node.children]
    op, first, height = node.op, node.children[0], node.shape[axis]

    def aligned(child: Node) -> Part:
        own = axis - node.ndim + child.ndim
        return child, own if own >= 0 and child.shape[own] == height else None

    if isinstance(op, (Elementwise, Broadcast)) or (isinstance(op, Concatenate) and op.axis != axis):
        return list(map(aligned, node.children))
    if op is PRODUCT:
        return [aligned(c) if axis != node.ndim - 1 - k else (c, None) for k, c in enumerate(node.children)]
    if isinstance(op, Reshape):
        before = math.prod(node.shape[:axis])
        same = [k for k, length in enumerate(first.shape) if (length, math.prod(first.shape[:k])) == (height, before)]
        return [(first, same[0])] if same else None
    if isinstance(op, Transpose):
        return [(first, op.order[axis])]
    if isinstance(op, Sum):
        return [(first, [k for k in range(first.ndim) if k not in op.axes][axis])]
    if isinstance(op, Gather) and axis >= op.index.ndim:
        return [(first, axis - op.index.ndim + 1)]
    if isinstance(op, Reduction) or (isinstance(op, Slice) and op.bounds[axis] == (0, first.shape[axis], 1)):
        return [(first, axis)]
    return None


def _picked(value: Array, axis: int | None, rows: Rows) -> Array:
    if axis is None:
        return value
    before: tuple[Any, ...] = (slice(None),) * (axis + 2)
    if isinstance(rows, slice):
        return np.asarray(value[(*before, rows)])
    if len(value) > 1:
        others = (1,) * (value.ndim - axis - 3)
        return np.take_along_axis(value, rows.reshape(len(rows), *(1,) * (axis + 1), -1, *others), axis + 2)
    # `take` is the faster, but would first copy an array that is not contiguous.
    taken = value.take(rows, axis + 2) if value.flags.c_contiguous else value[(*before, rows)]
    return np.asarray(taken.swapaxes(0, axis + 2)[(*before, 0)])


def _applied(node: Node, axis: int | None, shape: Shape, arguments: list[Array]) -> Array:
    op, first = node.op, arguments[0]
    if isinstance(op, Reshape):
        return first.reshape(first.shape[:2] + shape)
    if isinstance(op, (Elementwise, Broadcast)) or op is PRODUCT:
        depth = len(shape) + 2
        even = [a if a.ndim == depth else a[(slice(None), slice(None), *[None] * (depth - a.ndim))] for a in arguments]
        return np.broadcast_to(even[0], first.shape[:2] + shape) if isinstance(op, Broadcast) else op.value(*even)
    if isinstance(op, Transpose):
        return first.transpose(0, 1, *[k + 2 for k in op.order])
    if isinstance(op, Sum):
        return np.asarray(Sum(tuple([k + 2 for k in op.axes])).value(first))
    if isinstance(op, Gather):
        return first.take(op.index, 2)
    if isinstance(op, Slice):
        bounds = [(0, shape[k], 1) if k == axis else along for k, along in enumerate(op.bounds)]
        return Slice(((0, len(first), 1), (0, first.shape[1], 1), *bounds)).value(first)
    if isinstance(op, Reduction):
        return np.asarray(op.value(first))
    lead = np.broadcast_shapes(*[a.shape[:2] for a in arguments])
    full = [np.broadcast_to(a, lead + a.shape[2:]) for a in arguments]
    if isinstance(op, Concatenate):
        return np.concatenate(full, op.axis + 2)
    return np.reshape([op.value(*[a[index] for a in full]) for index in np.ndindex(lead)], lead + shape)
