"""The evaluator: a tree compiled to a flat list of NumPy calls into buffers that are used again and again.

Long vectors are not computed whole. Elementwise nodes of one length, and the sums over them, form a loop that runs
on one block of rows after another, in buffers that stay in the processor's cache.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from plainopt.dsl.core.arithmetic import MULTIPLY, Add, Elementwise, summands
from plainopt.dsl.core.limits import require_room
from plainopt.dsl.core.linear import Overlay, Pad, Sum
from plainopt.dsl.core.matrix import BLOCK_ROWS, Array
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.core.tree import Atom, Node, Rewriter, Shape, Slot, Step, literal, varies, walk
from plainopt.dsl.core.values import Values, dense

KEPT_ENTRIES = 200_000  # A workspace no larger than this serves the thread's next solve too.


class RowReduction(Atom):
    """A function of vectors of one length that can be found from its values on blocks of their rows."""

    stacked = False  # `steps` takes the vectors as the rows of one array.

    def combine(self, parts: Array, out: Array) -> Step:
        return np.add.reduce, (parts, 0, None, out)


def expanded(node: Node) -> Node:
    """A rewriting rule that lets an elementwise atom share subexpressions with its derivatives."""
    return (isinstance(node.op, Elementwise) and node.op.expansion(*node.children)) or node


def overlaid(node: Node) -> Node:
    """A rewriting rule for the adjoint of differences, which need not fill an array with zeros for each term."""
    if not (isinstance(node.op, Add) and all(type(child.op) is Pad and child.degree for child in node.children)):
        return node
    parts, terms = [], []
    for sign, pad in summands(node):
        (term,) = pad.children
        if term.op is MULTIPLY and literal(term.children[0]) == -1:
            sign, term = -sign, term.children[1]
        parts.append((sign, cast(Pad, pad.op).bounds))
        terms.append(term)
    return Overlay(tuple(parts), node.shape)(*terms) if len({pad.shape for pad in node.children}) == 1 else node


class _Loop(NamedTuple):
    length: int
    nodes: list[Node]
    whole: set[Node]  # Those that something outside the loop reads.


class Program:
    """Computes groups of outputs. A group may use what earlier groups left, so run those first."""

    def __init__(
        self, groups: Sequence[Sequence[Node]], inputs: Mapping[Node, int], width: int, merged: Rewriter
    ) -> None:
        """Each input is the stretch of one flat vector that begins at its offset."""
        self.groups = [[merged(node) for node in group] for group in groups]
        self.inputs, self.width = inputs, width
        order = walk([node for group in self.groups for node in group], enter=varies)
        self.data = [node for node in order if not node.degree]
        self.entries = sum([node.size for node in order])
        self.kept = threading.local() if self.entries <= KEPT_ENTRIES else None
        self._looped = {_rows(node) for node in order if isinstance(node.op, RowReduction) and node.op.stacked}
        available = {*self.data, *inputs}
        self.schedules = [self._schedule(group, available) for group in self.groups]

    @cached_property
    def changing(self) -> list[Node]:
        """The data that differ from solve to solve."""
        return [node for node in self.data if any(type(leaf.op) is Slot for leaf in walk([node]))]

    def _loop_length(self, node: Node) -> int:
        op = node.op
        if isinstance(op, Elementwise) and len(node.shape) == 1:
            length = node.shape[0]
        elif isinstance(op, RowReduction) or (type(op) is Sum and node.children[0].ndim == 1):
            length = _rows(node)
        else:
            return 0
        return length if length >= 2 * BLOCK_ROWS or length in self._looped else 0

    def _schedule(self, outputs: Sequence[Node], available: set[Node]) -> list[Node | _Loop]:
        order = walk(outputs, available)
        place: dict[Node, tuple[int, int]] = {}  # Phase and length. Loops run in the odd phases.
        whole = set(outputs)
        for node in order:
            length = self._loop_length(node)
            phase = 1 if length else 0
            for child in node.children:
                if child in place:
                    before, rows = place[child]
                    shares_loop = length and rows == length and isinstance(child.op, Elementwise)
                    phase = max(phase, before if shares_loop or not rows else before + 1)
            place[node] = phase + (phase % 2 != (length > 0)), length
            whole.update([child for child in node.children if place.get(child) != place[node]])
        stages: dict[tuple[int, int], list[Node]] = {}
        for node in order:
            stages.setdefault(place[node], []).append(node)
        schedule: list[Node | _Loop] = []
        for (_, length), nodes in sorted(stages.items()):
            if length >= 2 * BLOCK_ROWS:
                lasting = {node for node in nodes if node in whole or not isinstance(node.op, Elementwise)}
            else:
                lasting = set(nodes)
            available |= lasting
            schedule += [_Loop(length, nodes, lasting)] if length else nodes
        return schedule

    def bind(self, values: Values) -> Workspace:
        """The buffers for one solve's data."""
        if self.kept is None:
            return Workspace(self, values)
        if (workspace := getattr(self.kept, "workspace", None)) is None or workspace.sparse:
            workspace = self.kept.workspace = Workspace(self, values)
        else:
            for node in self.changing:
                if type(value := values.stored(node)) is not np.ndarray:
                    return Workspace(self, values)
                workspace.buffers[node][...] = value
        return workspace


class Workspace:
    """In single `precision`, a real program runs about three times as fast, which serves for a first guess."""

    def __init__(self, program: Program, values: Values, precision: type = float) -> None:
        self.program, self.precision = program, precision
        self.x: Array = np.zeros(program.width, precision)
        self.buffers: dict[Node, Any] = {node: values.stored(node) for node in program.data}
        self.sparse = any(type(value) is not np.ndarray for value in self.buffers.values())
        for node, value in self.buffers.items():
            if program.kept is not None or (precision is not float and node.size == 1):  # A loop converts its own rows.
                self.buffers[node] = value.astype(self._type(node))
        for node, first in program.inputs.items():
            self.buffers[node] = self.x[first : first + node.size].reshape(node.shape)
        self._steps: list[list[Step]] = []
        self._outputs: list[list[Array]] = []

    def _type(self, node: Node) -> type:
        return complex if node.complex else self.precision

    def _allocate(self, node: Node, shape: Shape) -> Array:
        require_room(node.size)
        return np.zeros(shape, self._type(node))

    def run(self, group: int = 0) -> list[Array]:
        """The group's outputs at `self.x`, in buffers that the next run overwrites."""
        while len(self._steps) <= group:
            self._prepare(len(self._steps))
        for function, arguments in self._steps[group]:
            function(*arguments)
        return self._outputs[group]

    def _prepare(self, group: int) -> None:
        steps: list[Step] = []
        for item in self.program.schedules[group]:
            steps += self._loop(item) if isinstance(item, _Loop) else self._single(item)
        self._steps.append(steps)
        self._outputs.append([dense(self.buffers[node]) for node in self.program.groups[group]])

    def _single(self, node: Node) -> list[Step]:
        op, buffers = node.op, self.buffers
        arguments = [buffers[child] for child in node.children]
        if self.sparse and op is not PRODUCT:
            arguments = [dense(argument) for argument in arguments]
        if op.view and np.may_share_memory(view := op.value(*arguments), arguments[0]):
            buffers[node] = view
            return []
        buffers[node] = self._allocate(node, node.shape)
        return op.steps(arguments, buffers[node])

    def _loop(self, loop: _Loop) -> list[Step]:
        """Each block copies its rows in, runs the same steps as every other, and copies its results out."""
        length, nodes, whole = loop
        count = max(round(length / BLOCK_ROWS), 1) if length >= 2 * BLOCK_ROWS else 1
        rows = -(-length // count)
        own = set(nodes)
        read = [
            child for child in dict.fromkeys(child for node in nodes for child in node.children) if child not in own
        ]
        fed = [node for node in read if count > 1 and node.size > 1]
        scratch, stacks = self._scratch(loop, fed, rows)
        scratch = {node: self.buffers[node] for node in read} | scratch
        if count == 1:
            self.buffers |= {node: scratch[node] for node in whole}
            return _block(nodes, scratch, stacks)
        self.buffers |= {node: self._allocate(node, node.shape) for node in whole}
        parts = {n: self._allocate(n, (count, *n.shape)) for n in nodes if not isinstance(n.op, Elementwise)}
        steps: list[Step] = []
        for block in range(count):
            window = slice(block * rows, min(length, (block + 1) * rows))
            if (height := window.stop - window.start) < rows or not block:
                scratch = {
                    node: buffer[:height] if node.shape == (length,) else buffer for node, buffer in scratch.items()
                }
                same = _block(nodes, scratch, {node: buffer[:, :height] for node, buffer in stacks.items()})
            steps += [(np.copyto, (scratch[node], self.buffers[node][window])) for node in fed]
            steps += same
            for node in whole:
                steps.append(
                    (
                        np.copyto,
                        (parts[node][block, ...] if node in parts else self.buffers[node][window], scratch[node]),
                    )
                )
        for node, values in parts.items():
            op = node.op if isinstance(node.op, RowReduction) else RowReduction()
            steps.append(op.combine(values, self.buffers[node]))
        return steps

    def _scratch(self, loop: _Loop, fed: list[Node], rows: int) -> tuple[dict[Node, Array], dict[Node, Array]]:
        """A block's buffers. A vector that will be stacked is computed in its place; others take turns."""
        vectors = [*fed, *(node for node in loop.nodes if isinstance(node.op, Elementwise))]
        scratch: dict[Node, Array] = {}
        stacks: dict[Node, Array] = {}
        for node in loop.nodes:
            if isinstance(node.op, RowReduction) and node.op.stacked:
                stacks[node] = np.empty((len(node.children), rows), self.precision)
                scratch = {child: row for child, row in zip(node.children, stacks[node]) if child in vectors} | scratch
        passing = set(vectors) - set(scratch) - loop.whole
        readers = Counter(child for node in loop.nodes for child in node.children)
        free: dict[bool, list[Array]] = {False: [], True: []}
        for node in (*fed, *loop.nodes):
            if node not in scratch:
                spare = free[node.complex] if node in passing else []
                scratch[node] = (
                    spare.pop()
                    if spare
                    else self._allocate(node, (rows,) if node.shape == (loop.length,) else node.shape)
                )
            for child in () if node in fed else node.children:
                readers[child] -= 1
                if child in passing and not readers[child]:
                    free[child.complex].append(scratch[child])
        return scratch, stacks


def _block(nodes: Sequence[Node], buffers: Mapping[Node, Array], stacks: Mapping[Node, Array]) -> list[Step]:
    steps: list[Step] = []
    for node in nodes:
        operands = [buffers[child] for child in node.children]
        if node in stacks:
            steps += [(np.copyto, pair) for pair in zip(stacks[node], operands) if not np.may_share_memory(*pair)]
            operands = [stacks[node]]
        steps += node.op.steps(operands, buffers[node])
    return steps


def _rows(reduction: Node) -> int:
    return max(child.size for child in reduction.children)
