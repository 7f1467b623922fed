"""Expressions seen row by row: as columns, as elementwise functions of leaves, and on a sample of their rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plainopt.dsl.atoms.piecewise import LARGEST, MAXIMUM
from plainopt.dsl.atoms.reductions import Norm2
from plainopt.dsl.core.arithmetic import (
    DIVIDE,
    MULTIPLY,
    ONE,
    RATIO,
    SQUARE,
    Elementwise,
    add,
    imaginary,
    real,
)
from plainopt.dsl.core.linear import Broadcast, Gather, Reshape, Sum, broadcast, flatten, positions, reshape, window
from plainopt.dsl.core.matrix import BLOCK_ROWS, Array, Sparse
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.core.program import RowReduction, expanded
from plainopt.dsl.core.tree import Atom, Node, Rewriter, Shape, Step, literal, walk

# With AVX-512, OpenBLAS multiplies small matrices several times faster than it forms one triangle of a Gram matrix.
NARROW, SMALL_PRODUCT = 16, 10**6
WIDEST_ROW = 16  # Rows of more entries than this are not taken apart.


class Dot(RowReduction):
    name = "dot"

    def shape(self, *children: Node) -> Shape:
        return ()

    def value(self, a: Array, b: Array) -> Any:
        return a @ b

    def steps(self, arguments: Sequence[Array], out: Array) -> list[Step]:
        return [(np.matmul, (*arguments, out))]


class Gram(RowReduction):
    """All the inner products of its children."""

    name, stacked = "gram", True

    def shape(self, *children: Node) -> Shape:
        return len(children), len(children)

    def value(self, *arguments: Array) -> Array:
        """Needed where the children are all data, as those of `a * t` are once `a` is taken out."""
        out = np.zeros((len(arguments), len(arguments)))
        for function, operands in self.steps([np.array(np.broadcast_arrays(*arguments))], out):
            function(*operands)
        return out

    def steps(self, arguments: Sequence[Array], out: Array) -> list[Step]:
        (rows,) = arguments
        if not (2 < len(rows) <= NARROW and rows.size >= BLOCK_ROWS / 4):
            return [(np.dot, (rows, rows.T, out))]
        height = max(min(len(rows) - 2, SMALL_PRODUCT // rows.size), 2)
        bands = [slice(min(k, len(rows) - 2), k + height) for k in range(0, len(rows), height)]  # None is one row.
        return [(np.dot, (rows[band], rows.T, out[band])) for band in bands]


class Triangle(Gram):
    """R of the QR factorisation of the matrix whose columns are the children."""

    def steps(self, arguments: Sequence[Array], out: Array) -> list[Step]:
        return [(triangle, (arguments[0].T, out))]

    def combine(self, parts: Array, out: Array) -> Step:
        return triangle, (parts.reshape(-1, len(out)), out)


def triangle(matrix: Array, out: Array) -> None:
    out[: len(matrix)] = np.linalg.qr(matrix, "r")


def hoist(node: Node) -> Node:
    """A rewriting rule that moves scalar factors outwards, where they are multiplied once instead of once a row."""
    op = node.op
    if not node.degree or not node.children:
        return node
    if type(op) is Leaf:
        return node.children[0]
    if (simpler := expanded(node)) is not node:
        return simpler
    if op is DIVIDE and node.shape and not node.children[1].shape:
        return (1 / node.children[1]) * node.children[0]
    if op in (MULTIPLY, DIVIDE) and node.shape:
        (s, a), (t, b) = factored(node.children[0]), factored(node.children[1])
        if op is MULTIPLY and a is ONE and t is ONE:
            return node
        if literal(s) != 1 or literal(t) != 1:
            return (s * t) * (a * b) if op is MULTIPLY else (s / t) * (a / b)
    if type(op) is Sum and not node.shape:
        scalar, core = factored(node.children[0])
        if scalar is not ONE:
            return scalar * op(core)
        if core.op in (MULTIPLY, SQUARE) and core.ndim == 1 and not core.complex:
            a, b = core.children[0], core.children[-1]
            return Dot()(a, b) if a.shape == b.shape else node
    return node


def factored(node: Node) -> tuple[Node, Node]:
    """A scalar factor, and the rest."""
    if not node.shape:
        return node, ONE
    if node.op is MULTIPLY and not node.children[0].shape:
        return node.children[0], node.children[1]
    return ONE, node


def columns(root: Node) -> list[Node]:
    """Vectors or scalars that together hold the entries of `root`.

    A tall array with short rows, such as points in space, is taken apart: what acts along its rows becomes
    elementwise arithmetic on its columns. Anything else is flattened.
    """
    height = root.shape[0] if root.shape else 0

    def narrow(node: Node) -> bool:
        return node.ndim > 0 and node.shape[0] == height and math.prod(node.shape[1:]) <= WIDEST_ROW

    def opened(node: Node) -> bool:
        if not (node.degree and node.children and narrow(node)):
            return False
        if isinstance(node.op, (Elementwise, Broadcast)):
            return True
        return node.op.keeps_rows(node) and all(map(narrow, node.children))

    if root.ndim <= 1 and not any(node.ndim > 1 for node in walk([root], enter=opened)):
        return [root]
    if not narrow(root):
        return [_flattened(root)]
    tables: dict[Node, Array] = {}  # For each node, the nodes of one row: an array of objects with a first axis of 1.
    for node in walk([root], enter=opened):
        op = node.op
        if not opened(node):
            continue
        arguments = [
            tables[child] if child in tables else _table(child, child if isinstance(op, Reshape) else node, height)
            for child in node.children
        ]
        if isinstance(op, Elementwise):
            table: Any = np.frompyfunc(op, len(arguments), 1)(*arguments)
        elif isinstance(op, (Reshape, Broadcast)):
            table = type(op)((1, *node.shape[1:])).value(*arguments)
        elif op is LARGEST:
            table = np.frompyfunc(MAXIMUM, 2, 1).reduce(arguments[0], axis=-1)
        elif isinstance(op, Norm2):
            table = np.empty((1, *node.shape[1:]), object)
            for index in np.ndindex(table.shape):
                table[index] = Length()(*arguments[0][index])
        else:
            table = op.value(*arguments)
        tables[node] = table
    return [broadcast(column, (height,)) for column in tables.get(root, _table(root, root, height)).flat]


def _flattened(root: Node) -> Node:
    """With the flattening moved below the elementwise nodes, so that they stay elementwise."""

    def opened(node: Node) -> bool:
        return bool(node.degree and node.shape) and isinstance(node.op, Elementwise)

    new: dict[Node, Node] = {}
    for node in walk([root], enter=opened):
        if opened(node):
            new[node] = node.op(*[new[child] for child in node.children])
        else:
            new[node] = flatten(broadcast(node, root.shape)) if node.shape else node
    return new[root]


def _table(node: Node, user: Node, height: int) -> Array:
    """The columns of a node that is not taken apart itself."""
    shape = (1,) * (user.ndim - node.ndim) + node.shape
    whole = reshape(node, shape)
    table = np.empty((1, *shape[1:]), object)
    for index in np.ndindex(table.shape):
        if not node.shape:
            table[index] = node
        elif isinstance(node.op, Gather) and node.op.index.ndim == 1 and node.shape == shape and node.ndim > 1:
            source = node.children[0]
            table[index] = Gather(positions(source.shape)[(node.op.index, *index[1:])])(flatten(source))
        else:
            bounds = ((0, shape[0], 1), *((k, k + 1, 1) for k in index[1:]))
            table[index] = reshape(window(whole, bounds), (height,) if shape[0] == height else ())
    return table


class Length(Elementwise):
    """The Euclidean length of a row, from its columns."""

    name = "norm2"

    def value(self, *arguments: Array) -> Any:
        return np.sqrt(sum(np.square(argument) for argument in arguments))

    def partial(self, y: Node, k: int) -> Node:
        return RATIO(y.children[k], y)


class Leaf(Atom):
    """Its argument, marked as an input of a row-local function so that no simplification looks inside."""

    name, view = "leaf", True

    def shape(self, *children: Node) -> Shape:
        return children[0].shape

    def value(self, x: Array) -> Array:
        return x


def split(root: Node, inside: Callable[[Node], bool]) -> tuple[Node, list[Node]]:
    """The root as a function of real leaves, and the leaves: the first nodes below it that are not `inside`."""
    new: dict[Node, Node] = {}
    leaves: list[Node] = []
    for node in walk([root], enter=inside):
        if not node.degree:
            new[node] = node
        elif inside(node):
            new[node] = node.op(*[new[child] for child in node.children])
        else:
            parts = [Leaf()(part) for part in ([real(node), imaginary(node)] if node.complex else [node])]
            new[node] = add([parts[0], 1j * parts[1]]) if node.complex else parts[0]
            leaves += parts
    return new[root], leaves


def is_row_local(node: Node) -> bool:
    """What lies above the leaves `p[k]`, `C[cam]`, `x[1:]` and `A @ x`.

    An affine scalar is a leaf whole, and so is an affine sum of vectors: fewer leaves have fewer partials.
    """
    if node.degree != 1:
        return node.degree > 1 and isinstance(node.op, Elementwise)
    vectors = [
        child for child in node.children if child.degree and child.shape and not isinstance(child.op, Elementwise)
    ]
    return isinstance(node.op, Elementwise) and bool(node.shape) and len(vectors) < 2


class Pick(Atom):
    """The rows of data at an index that is a node, and may change within a solve."""

    name = "pick"

    def shape(self, *children: Node) -> Shape:
        return children[1].shape + children[0].shape[1:]

    def value(self, x: Array, index: Array) -> Array:
        return x.take(index.astype(np.intp), axis=0)

    def sparse_value(self, x: Sparse, index: Array) -> Sparse:
        return x.tocsr()[index.astype(np.intp)]


def sampled(roots: Sequence[Node], height: int, index: Node) -> list[Node] | None:
    """The roots' rows at `index`, computed from those rows of the data alone; None if a row rests on others."""

    def tall(node: Node) -> bool:
        return node.shape[:1] == (height,)

    def opened(node: Node) -> bool:
        return bool(node.degree) and tall(node) and not (node.op is PRODUCT and not node.children[0].degree)

    new: dict[Node, Node] = {}
    for node in walk(roots, enter=opened):
        op = node.op
        if not tall(node):
            new[node] = node
        elif not node.degree:
            new[node] = Pick()(node, index)
        elif op is PRODUCT and node.ndim == 2:
            a, b = node.children
            new[node] = op(new[a] if a.degree else Pick()(a, index), b)
        elif isinstance(op, (Reshape, Broadcast)) and (op.keeps_rows(node) or isinstance(op, Broadcast)):
            new[node] = type(op)((index.size, *node.shape[1:]))(new[node.children[0]])
        elif isinstance(op, (Elementwise, Sum, Norm2)) and op.keeps_rows(node):
            new[node] = op(*[new[child] if child.ndim >= node.ndim else child for child in node.children])
        else:
            return None
    return list(map(Rewriter(), [new[root] for root in roots]))
