"""Linear atoms that move entries or add them up."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from plainopt.dsl.core.limits import require_room
from plainopt.dsl.core.matrix import DERIVATIVES, Array, Matrix, Sparse, add_up
from plainopt.dsl.core.tree import AFFINE, INCREASING, ZERO, Atom, Evaluate, Node, Shape, Signs, Step

Bounds = tuple[tuple[int, int, int], ...]  # For each axis, the arguments of a `range`.
SHORT_ROW = 8
LONGEST_VIEW = 2**58  # NumPy counts a view's bytes as if they were there.
SPARSE_FROM = 10**6  # A matrix with fewer entries costs little to make dense.


class Linear(Atom):
    """Defined by `value` and `adjoint`; its matrix follows from them."""

    curvature = AFFINE

    def degree(self, *children: Node) -> int:
        return max([child.degree for child in children])

    def adjoint(self, node: Node, k: int, cotangent: Node) -> Node:
        raise NotImplementedError

    def reverse(self, node: Node, k: int, cotangent: Node) -> Node:
        return self.adjoint(node, k, broadcast(cotangent, node.shape))

    def to_matrix(self, node: Node) -> Sparse:
        from scipy.sparse import csr_array, vstack

        unit = np.zeros(node.children[0].shape)
        columns = []
        for position in range(unit.size):
            unit.flat[position] = 1
            columns.append(csr_array(self.value(unit).reshape(1, -1)))
            unit.flat[position] = 0
            require_room(columns[0].nnz * unit.size, DERIVATIVES)
        return vstack(columns).T.tocsr()

    def forward(self, node: Node, k: int, jacobian: Matrix, value: Evaluate) -> Matrix:
        return jacobian.left(self.to_matrix(node))


class Monotone(Linear):
    """No coefficient is negative."""

    monotonicity = INCREASING

    def sign_of(self, node: Node, known: Signs) -> int:
        sign = ZERO
        for child in sorted(node.children, key=lambda child: -child.degree):  # Data need not be asked in vain.
            sign = sign and sign & known.sign(child)
        return sign


class Selection(Monotone):
    """Each entry of the value is an entry of the argument."""

    def forward(self, node: Node, k: int, jacobian: Matrix, value: Evaluate) -> Matrix:
        return jacobian.take(self.sources(node).ravel())

    def sources(self, node: Node) -> Array:
        require_room(node.size)
        return np.asarray(self.value(positions(node.children[0].shape)))


class Summation(Monotone):
    """Each entry of an argument is added to one entry of the value."""

    def targets(self, node: Node, k: int) -> Array:
        raise NotImplementedError

    def forward(self, node: Node, k: int, jacobian: Matrix, value: Evaluate) -> Matrix:
        return jacobian.scatter(self.targets(node, k).ravel(), node.size)


def positions(shape: Shape) -> Array:
    require_room(count := math.prod(shape))
    return np.arange(count).reshape(shape)


def _window(shape: Shape, bounds: Bounds) -> Array:
    """The flat positions inside the bounds, at a cost that does not grow with the array."""
    flat = np.zeros((), np.intp)
    for length, along in zip(shape, bounds):
        flat = flat[..., None] * length + np.arange(*along)
    return flat


def _slices(bounds: Bounds) -> tuple[slice, ...]:
    return tuple([slice(start, None if stop < 0 else stop, step) for start, stop, step in bounds])


class Reshape(Selection):
    name, view = "reshape", True

    def __init__(self, target: Shape) -> None:
        self.target = target

    def __call__(self, *children: Node) -> Node:
        x = children[0].children[0] if type(children[0].op) is Reshape else children[0]
        return x if x.shape == self.target else Node(self, (x,), self.target, x.complex, x.degree)

    def value(self, x: Array) -> Array:
        return x.reshape(self.target)

    def sparse_value(self, x: Sparse) -> Sparse:
        require_room(max(self.target, default=0))
        return x.reshape(self.target).tocsr() if len(self.target) == 2 else None

    def reverse(self, node: Node, k: int, cotangent: Node) -> Node:
        return reshape(broadcast(cotangent, node.shape), node.children[0].shape) if cotangent.shape else cotangent

    def forward(self, node: Node, k: int, jacobian: Matrix, value: Evaluate) -> Matrix:
        return jacobian

    def keeps_rows(self, node: Node) -> bool:
        return node.shape[:1] == node.children[0].shape[:1]


class Transpose(Selection):
    name, view, picks = "transpose", True, True

    def __init__(self, order: tuple[int, ...]) -> None:
        self.order = order

    def __call__(self, *children: Node) -> Node:
        (x,) = children
        if isinstance(x.op, Transpose):
            return transpose(x.children[0], [x.op.order[axis] for axis in self.order])
        shape = tuple([x.shape[axis] for axis in self.order])
        long = [axis for axis in self.order if x.shape[axis] != 1]
        return reshape(x, shape) if long == sorted(long) else Node(self, children, shape, x.complex, x.degree)

    def value(self, x: Array) -> Array:
        return x.transpose(self.order)

    def sparse_value(self, x: Sparse) -> Sparse:
        return x.T

    def adjoint(self, node: Node, k: int, cotangent: Node) -> Node:
        return transpose(cotangent, np.argsort(self.order).tolist())

    def keeps_rows(self, node: Node) -> bool:
        return self.order[0] == 0


class Broadcast(Selection):
    name, view, picks = "broadcast", True, True

    def __init__(self, target: Shape) -> None:
        self.target = target

    def shape(self, *children: Node) -> Shape:
        return self.target

    def value(self, x: Array) -> Array:
        if (count := math.prod(self.target)) > LONGEST_VIEW:
            require_room(count)
        return np.broadcast_to(x, self.target)

    def reverse(self, node: Node, k: int, cotangent: Node) -> Node:
        return unbroadcast(cotangent, node.shape, node.children[0].shape)


class Slice(Selection):
    name, view, picks = "slice", True, True

    def __init__(self, bounds: Bounds) -> None:
        self.bounds = bounds

    def shape(self, *children: Node) -> Shape:
        return tuple([len(range(*along)) for along in self.bounds])

    def value(self, x: Array) -> Array:
        return x[_slices(self.bounds)]

    def sparse_value(self, x: Sparse) -> Sparse:
        return x.tocsr()[_slices(self.bounds)]

    def sources(self, node: Node) -> Array:
        return _window(node.children[0].shape, self.bounds)

    def adjoint(self, node: Node, k: int, cotangent: Node) -> Node:
        return Pad(self.bounds, node.children[0].shape)(cotangent)

    def keeps_rows(self, node: Node) -> bool:
        return self.bounds[0] == (0, node.children[0].shape[0], 1)


class Pad(Summation):
    """The argument inside the bounds of a larger array of zeros."""

    name = "pad"

    def __init__(self, bounds: Bounds, target: Shape) -> None:
        self.bounds, self.target = bounds, target

    def shape(self, *children: Node) -> Shape:
        return self.target

    def value(self, x: Array) -> Array:
        result = np.zeros(self.target, x.dtype)
        result[_slices(self.bounds)] = x
        return result

    def steps(self, arguments: Sequence[Array], out: Array) -> list[Step]:
        return [(out.fill, (0,)), (np.copyto, (out[_slices(self.bounds)], arguments[0]))]

    def targets(self, node: Node, k: int) -> Array:
        return _window(self.target, self.bounds)

    def adjoint(self, node: Node, k: int, cotangent: Node) -> Node:
        return Slice(self.bounds)(cotangent)


class Overlay(Atom):
    """A signed sum of padded arrays, added in place. It is only ever evaluated, in a compiled program."""

    name = "+"

    def __init__(self, parts: tuple[tuple[int, Bounds], ...], target: Shape) -> None:
        self.parts, self.target = parts, target

    def shape(self, *children: Node) -> Shape:
        return self.target

    def steps(self, arguments: Sequence[Array], out: Array) -> list[Step]:
        steps: list[Step] = [(out.fill, (0,))]
        for (sign, bounds), argument in zip(self.parts, arguments):
            steps.append((np.add if sign > 0 else np.subtract, (part := out[_slices(bounds)], argument, part)))
        return steps


class Gather(Selection):
    """`x[index]` along the first axis."""

    name = "gather"

    def __init__(self, index: Array) -> None:
        self.index = index

    def shape(self, *children: Node) -> Shape:
        return self.index.shape + children[0].shape[1:]

    def value(self, x: Array) -> Array:
        return x.take(self.index, axis=0)

    def sparse_value(self, x: Sparse) -> Sparse:
        return x.tocsr()[self.index] if self.index.ndim == 1 else None

    def steps(self, arguments: Sequence[Array], out: Array) -> list[Step]:
        return [(arguments[0].take, (self.index, 0, out, "clip"))]  # Checked long ago; "raise" would copy.

    def sources(self, node: Node) -> Array:
        return _rows(self.index, node.children[0].shape)

    def adjoint(self, node: Node, k: int, cotangent: Node) -> Node:
        return SegmentSum(self.index, node.children[0].shape[0])(cotangent)


class Cells(Selection):
    """Single entries of a matrix of data, which a sparse one gives up without becoming dense."""

    name, picks = "entries", True

    def __init__(self, rows: Array, columns: Array) -> None:
        self.rows, self.columns = rows, columns

    def shape(self, *children: Node) -> Shape:
        return self.rows.shape

    def value(self, x: Array) -> Array:
        return x[self.rows, self.columns]

    def sparse_value(self, x: Sparse) -> Array:
        return np.asarray(x.tocsr()[self.rows, self.columns])


class SegmentSum(Summation):
    """Row `index[k]` of the value adds up the rows k of the argument."""

    name = "segment_sum"

    def __init__(self, index: Array, length: int) -> None:
        self.index, self.length = index, length

    def shape(self, *children: Node) -> Shape:
        return (self.length, *children[0].shape[self.index.ndim :])

    def value(self, x: Array) -> Array:
        shape = (self.length, *x.shape[self.index.ndim :])
        if self.index.ndim == 1 and x.ndim == 2 and 0 < shape[1] <= SHORT_ROW:
            return np.stack([add_up(self.index, column, self.length) for column in x.T], 1)
        return add_up(_rows(self.index, shape).ravel(), x.ravel(), math.prod(shape)).reshape(shape)

    def targets(self, node: Node, k: int) -> Array:
        return _rows(self.index, node.shape)

    def adjoint(self, node: Node, k: int, cotangent: Node) -> Node:
        return Gather(self.index)(cotangent)


def _rows(index: Array, shape: Shape) -> Array:
    width = math.prod(shape[1:])
    return index if width == 1 else index[..., None] * width + np.arange(width)


class Sum(Summation):
    name = "sum"

    def __init__(self, axes: tuple[int, ...]) -> None:
        self.axes = axes

    def shape(self, *children: Node) -> Shape:
        return tuple([length for axis, length in enumerate(children[0].shape) if axis not in self.axes])

    def kept(self, node: Node) -> Shape:
        return tuple([1 if axis in self.axes else length for axis, length in enumerate(node.children[0].shape)])

    def value(self, x: Array) -> Any:
        return x @ np.ones(x.shape[-1]) if self._of_short_rows(x) else np.add.reduce(x, self.axes)

    def _of_short_rows(self, x: Array) -> bool:
        """NumPy's own sum starts a loop for each row, which costs twenty times as much as adding two numbers."""
        return self.axes == (x.ndim - 1,) and 0 < x.shape[-1] <= SHORT_ROW < x.size / SHORT_ROW

    def sparse_value(self, x: Sparse) -> Any:
        return x.sum() if len(self.axes) == 2 else x.sum(axis=self.axes[0])

    def steps(self, arguments: Sequence[Array], out: Array) -> list[Step]:
        (x,) = arguments
        return super().steps([x], out) if self._of_short_rows(x) else [(np.add.reduce, (x, self.axes, None, out))]

    def targets(self, node: Node, k: int) -> Array:
        return np.broadcast_to(positions(self.kept(node)), node.children[0].shape)

    def reverse(self, node: Node, k: int, cotangent: Node) -> Node:
        return reshape(broadcast(cotangent, node.shape), self.kept(node)) if cotangent.shape else cotangent

    def keeps_rows(self, node: Node) -> bool:
        return 0 not in self.axes


class Concatenate(Summation):
    name = "concatenate"

    def __init__(self, axis: int, edges: tuple[int, ...]) -> None:
        self.axis, self.edges = axis, edges

    def shape(self, *children: Node) -> Shape:
        shape = children[0].shape
        return (*shape[: self.axis], self.edges[-1], *shape[self.axis + 1 :])

    def value(self, *arguments: Array) -> Array:
        return np.concatenate(arguments, self.axis)

    def sparse_value(self, *arguments: Sparse) -> Sparse:
        from scipy import sparse

        return (sparse.hstack if self.axis else sparse.vstack)([sparse.csr_array(a) for a in arguments], format="csr")

    def steps(self, arguments: Sequence[Array], out: Array) -> list[Step]:
        return [(np.concatenate, (arguments, self.axis, out))]

    def bounds(self, node: Node, k: int) -> Bounds:
        return along(node.shape, self.axis, self.edges[k], self.edges[k + 1])

    def targets(self, node: Node, k: int) -> Array:
        return _window(node.shape, self.bounds(node, k))

    def adjoint(self, node: Node, k: int, cotangent: Node) -> Node:
        return Slice(self.bounds(node, k))(cotangent)

    def keeps_rows(self, node: Node) -> bool:
        return self.axis > 0


def along(shape: Shape, axis: int, start: int, stop: int, step: int = 1) -> Bounds:
    """Bounds that cut one axis and leave the others whole."""
    axis %= len(shape)
    return tuple([(start, stop, step) if k == axis else (0, length, 1) for k, length in enumerate(shape)])


def reshape(x: Node, shape: Sequence[int]) -> Node:
    return Reshape(tuple(shape))(x)


def flatten(x: Node) -> Node:
    return reshape(x, (x.size,))


def transpose(x: Node, order: Sequence[int]) -> Node:
    return Transpose(tuple(order))(x)


def swap_last(x: Node) -> Node:
    return transpose(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def broadcast(x: Node, shape: Shape) -> Node:
    if x.shape == shape:
        return x
    return reshape(x, shape) if x.size == math.prod(shape) != 0 else Broadcast(shape)(x)


def unbroadcast(cotangent: Node, shape: Shape, child: Shape) -> Node:
    """The adjoint of broadcasting from `child` to `shape`."""
    if shape == child:
        return cotangent
    extra = len(shape) - len(child)
    axes = [axis for axis, length in enumerate(shape) if axis < extra or child[axis - extra] != length]
    return reshape(total(broadcast(cotangent, shape), axes), child)


def cut(x: Node, axis: int, start: int, stop: int, step: int = 1) -> Node:
    return window(x, along(x.shape, axis, start, stop, step))


def window(x: Node, bounds: Bounds) -> Node:
    return x if all(along == (0, length, 1) for along, length in zip(bounds, x.shape)) else Slice(bounds)(x)


def gather(x: Node, index: Array, axis: int = 0) -> Node:
    """`x.take(index, axis)`, where an index of several axes goes with the first axis only."""
    if index.size == x.shape[axis] and np.array_equal(index.ravel(), np.arange(index.size)):
        return reshape(x, index.shape + x.shape[1:]) if axis == 0 else x
    order = list(range(x.ndim))
    order[0], order[axis] = axis, 0
    return transpose(Gather(index)(transpose(x, order)), order) if axis else Gather(index)(x)


def total(x: Node, axes: Sequence[int] | None = None) -> Node:
    axes = tuple(range(x.ndim) if axes is None else sorted([axis % x.ndim for axis in axes]))
    return Sum(axes)(x) if axes else x


def concatenate(parts: Sequence[Node], axis: int = 0) -> Node:
    if len(parts) == 1:
        return parts[0]
    axis %= parts[0].ndim
    edges = [0]
    for part in parts:
        edges.append(edges[-1] + part.shape[axis])
    return Concatenate(axis, tuple(edges))(*parts)


def is_scattered(node: Node) -> bool:
    """Whether it is a few entries among zeros, as the adjoint of an index is."""
    return type(node.op) in (Pad, SegmentSum) and SHORT_ROW * node.children[0].size <= node.size


def scattered_sum(terms: Sequence[Node]) -> Node:
    """The sum of such nodes of one shape, at the cost of their few entries."""
    index = np.concatenate([cast(Summation, term.op).targets(term, 0).ravel() for term in terms])
    entries = concatenate([flatten(term.children[0]) for term in terms])
    return reshape(SegmentSum(index, terms[0].size)(entries), terms[0].shape)


def stack(parts: Sequence[Node], axis: int = 0) -> Node:
    shape = np.broadcast_shapes(*{part.shape for part in parts})
    axis %= len(shape) + 1
    return concatenate([reshape(broadcast(part, shape), (*shape[:axis], 1, *shape[axis:])) for part in parts], axis)
