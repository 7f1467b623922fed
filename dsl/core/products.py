"""The matrix product."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plainopt.dsl.core.arithmetic import Bilinear, conjugate
from plainopt.dsl.core.limits import MOST_ENTRIES, require_room
from plainopt.dsl.core.linear import broadcast, positions, reshape, swap_last, total, unbroadcast
from plainopt.dsl.core.matrix import DERIVATIVES, Array, Matrix, Panel, Sparse, is_sparse
from plainopt.dsl.core.tree import Evaluate, Node, Shape, Step
from plainopt.dsl.core.values import Values, dense

NARROW = 16  # Data with no more rows or columns than this are cheap to repeat.
FEW_PRODUCTS = 200_000  # Below this many, building a sparse matrix takes longer than multiplying entry by entry.


class MatrixProduct(Bilinear):
    """Of two arrays with at least two axes each, batched over the leading ones."""

    name = "@"

    def shape(self, *children: Node) -> Shape:
        a, b = children
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) if a.ndim + b.ndim > 4 else ()
        return (*batch, a.shape[-2], b.shape[-1])

    def value(self, a: Array, b: Array) -> Any:
        return a @ b

    def sparse_value(self, a: Any, b: Any) -> Any:
        if not a.ndim == b.ndim == 2:
            return None
        if (entries := a.shape[0] * b.shape[1]) > MOST_ENTRIES:
            if is_sparse(a) and is_sparse(b):  # It is at least as full as its fullest column times row.
                entries = (np.diff(a.tocsc().indptr) * np.diff(b.tocsr().indptr).astype(float)).max(initial=0)
            require_room(entries)
        return a @ b

    def steps(self, arguments: Sequence[Array], out: Array) -> list[Step]:
        return super().steps(arguments, out) if any(map(is_sparse, arguments)) else [(np.matmul, (*arguments, out))]

    def reverse(self, node: Node, k: int, cotangent: Node) -> Node:
        a, b = node.children
        cotangent = broadcast(cotangent, node.shape)
        if k == 0:
            product = self(cotangent, adjoint(b))
        elif a.complex and a.size > cotangent.size:  # Conjugate the small factor, not a copy of the large one.
            product = conjugate(self(swap_last(a), conjugate(cotangent)))
        else:
            product = self(adjoint(a), cotangent)
        return unbroadcast(product, product.shape, node.children[k].shape)

    def forward(self, node: Node, k: int, jacobian: Matrix, value: Evaluate) -> Matrix:
        fixed, shape, on_left = value(node.children[1 - k]), node.children[k].shape, k == 1
        is_vector, width = fixed.ndim == len(shape) == 2 and shape[k] == 1, jacobian.width
        if node.degree > 1 and not (is_vector or is_sparse(fixed)) and jacobian.height * width <= 8 * jacobian.stored:
            require_room(node.size * width, DERIVATIVES)
            full = jacobian.dense().reshape(*shape, width)
            moved = fixed @ full.reshape(*shape[:-1], -1) if on_left else fixed.mT[..., None, :, :] @ full
            return Matrix(node.size, width, (), [Panel(moved.reshape(node.size, width), np.arange(width))])
        products = node.size * node.children[0].shape[-1] * jacobian.stored / max(jacobian.height, 1)
        if is_vector or is_sparse(fixed) or products > FEW_PRODUCTS:
            return jacobian.left(product_matrix(fixed, shape, on_left=on_left))
        rows, columns, values = _triples(fixed, shape, on_left=on_left)
        spread = jacobian if len(columns) == jacobian.height else jacobian.take(columns)
        return spread.scale(values).scatter(rows, node.size)

    def keeps_rows(self, node: Node) -> bool:
        a, b = node.children
        return a.ndim == b.ndim > 2 and a.shape[0] == b.shape[0]


def product_matrix(fixed: Array | Sparse, shape: Shape, *, on_left: bool) -> Array | Sparse:
    """The matrix of X ↦ fixed @ X, or of X ↦ X @ fixed, on flattened arrays."""
    if fixed.ndim == len(shape) == 2 and shape[on_left] == 1:
        return fixed if on_left else fixed.T
    from scipy import sparse

    if fixed.ndim == len(shape) == 2:
        stored = fixed.size if is_sparse(fixed) else int(np.count_nonzero(fixed))
        require_room(stored * shape[on_left], DERIVATIVES)
        factors = (fixed, sparse.eye_array(shape[1])) if on_left else (sparse.eye_array(shape[0]), fixed.T)
        return sparse.csr_array(sparse.kron(*factors, format="csr"))
    rows, columns, values = _triples(dense(fixed), shape, on_left=on_left)
    return sparse.csr_array((values, (rows, columns)), (rows.max(initial=-1) + 1, int(np.prod(shape))))


def _triples(fixed: Array, shape: Shape, *, on_left: bool) -> tuple[Array, Array, Array]:
    """For each scalar product: the entry of the result that it adds to, that of X, and the fixed factor."""
    if on_left:
        values, columns = np.broadcast_arrays(fixed[..., None], positions(shape)[..., None, :, :])
    else:
        values, columns = np.broadcast_arrays(fixed[..., None, :, :], positions(shape)[..., None])
    require_room(values.size, DERIVATIVES)
    rows = np.broadcast_to(positions((*values.shape[:-2], 1, values.shape[-1])), values.shape)
    return rows.ravel(), columns.ravel(), values.ravel()


PRODUCT = MatrixProduct()


def repeats_its_data(node: Node, values: Values) -> bool:
    """Whether it is a large dense matrix times many vectors of unknowns, whose Jacobian has a copy for each."""
    if node.op is not PRODUCT or node.degree != 1 or node.ndim > 2:
        return False
    on_left = not node.children[0].degree
    data = node.children[not on_left]
    return node.shape[on_left] > 1 and min(data.shape) > NARROW and not is_sparse(values.stored(data))


def adjoint(x: Node) -> Node:
    return swap_last(conjugate(x))


def matmul(a: Node, b: Node) -> Node:
    """NumPy's `a @ b`."""
    if a.ndim == b.ndim == 1:
        return total(a * b)
    if a.ndim == 1:
        return reshape(PRODUCT(reshape(a, (1, a.size)), b), (*b.shape[:-2], b.shape[-1]))
    if b.ndim > 2:
        return PRODUCT(a, b)
    rows = reshape(a, (int(np.prod(a.shape[:-1])), a.shape[-1])) if a.ndim > 2 else a
    return reshape(PRODUCT(rows, b if b.ndim == 2 else reshape(b, (b.size, 1))), a.shape[:-1] + b.shape[1:])
