"""Polynomials of degree two, whose constant Hessian settles their curvature where the composition rules cannot."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from plainopt.dsl.calculus.derivatives import gradient
from plainopt.dsl.calculus.layout import Jacobians, Layout
from plainopt.dsl.core.arithmetic import ONE, Elementwise
from plainopt.dsl.core.linear import cut, flatten, reshape
from plainopt.dsl.core.matrix import Array, Sparse
from plainopt.dsl.core.tree import (
    CONCAVE,
    CONVEX,
    NONNEGATIVE,
    NONPOLYNOMIAL,
    UNKNOWN,
    Node,
    Signs,
    Unknown,
    varies,
    walk,
)
from plainopt.dsl.core.values import Values

ROUNDING = 1e-8  # Against a unit diagonal, a negative eigenvalue this small is what data with ten digits leave of 0.
LARGEST_DENSE = 3000
SMALL = 200  # With no more unknowns than this, a Hessian is cheap to build and to factor.
PROBES = 20
FAR = 2.0**100  # So far out, the linear part of a quadratic rounds nothing.


class Proven(Elementwise):
    """Marks a quadratic, or with `root` the square root of one, whose curvature has been shown."""

    name = "quadratic"

    def __init__(self, curvature: int, root: bool = False) -> None:
        self.curvature, self.root = curvature, root
        self.kink, self.sign = root, NONNEGATIVE if root else UNKNOWN

    def degree(self, *children: Node) -> int:
        return NONPOLYNOMIAL

    def value(self, x: Array) -> Any:
        return np.sqrt(np.maximum(x, 0)) if self.root else x

    def partial(self, y: Node, k: int) -> Node:
        return 0.5 / y if self.root else ONE

    def sign_of(self, node: Node, known: Signs) -> int:
        return NONNEGATIVE if self.root else known.sign(node.children[0])


class Quadratic(NamedTuple):
    """½ xᵀPx + qᵀx + c."""

    P: Any
    q: Array
    c: float

    def homogeneous(self) -> Sparse:
        """The matrix whose form at (x, 1) is twice the polynomial."""
        from scipy.sparse import block_array

        return block_array([[self.P, self.q[:, None]], [self.q[None, :], np.array([[2 * self.c]])]], format="csr")


def unknowns_in(node: Node) -> list[Node]:
    return [leaf for leaf in walk([node], enter=varies) if type(leaf.op) is Unknown]


def entries(node: Node) -> list[Node]:
    return [reshape(cut(flatten(node), 0, k, k + 1), ()) for k in range(node.size)]


def coefficients(scalar: Node, layout: Layout, values: Values, *, as_stored: bool = False) -> Quadratic:
    """P is sparse; or `as_stored`, an array where it is full."""
    slope = gradient(scalar, layout.variables)
    origin = layout.at(values, np.zeros(layout.size))
    (matrix,) = Jacobians(layout, values)([slope], origin)
    is_full = as_stored and matrix.stored > layout.size**2 / 4
    hessian = matrix.dense() if is_full else matrix.sparse()
    if is_full and np.count_nonzero(hessian) <= hessian.size / 4:
        hessian = matrix.sparse()
    return Quadratic((hessian + hessian.T) / 2, origin(slope), float(origin(scalar)))


def curvature_of(node: Node, values: Values, *, root: bool = False) -> int:
    """The curvature that all the entries of a quadratic share; with `root`, that of their square roots."""
    layout = Layout(unknowns_in(node))
    flags = CONVEX if root else CONVEX | CONCAVE
    for scalar in entries(node):
        if layout.size > SMALL and not (flags := flags & _not_refuted(scalar, layout, values)):
            break
        found = coefficients(scalar, layout, values, as_stored=not root)
        matrix = found.homogeneous() if root else found.P
        for flag, sign in ((CONVEX, 1), (CONCAVE, -1)):
            if flags & flag and not _semidefinite(sign * matrix):
                flags -= flag
        if not flags:
            break
    return flags


def _not_refuted(scalar: Node, layout: Layout, values: Values) -> int:
    """The curvatures that a few Lanczos steps leave possible. They need gradients only, and no Hessian."""
    slope = gradient(scalar, layout.variables)
    origin = layout.at(values, np.zeros(layout.size))(slope)
    basis, images = np.zeros((2, PROBES, layout.size))
    direction = np.random.default_rng(0).standard_normal(layout.size)
    flags = CONVEX | CONCAVE
    for step in range(PROBES):
        if not (flags and 0 < (length := np.linalg.norm(direction)) < np.inf):
            break
        basis[step] = direction / length
        images[step] = (layout.at(values, FAR * basis[step])(slope) - origin) / FAR
        if not np.isfinite(images[step]).all():
            break
        bends = np.linalg.eigvalsh(basis @ images.T)
        margin = ROUNDING**0.5 * np.abs(bends).max()
        flags &= CONVEX * bool(bends[0] >= -margin) + CONCAVE * bool(bends[-1] <= margin)
        direction = images[step] - (basis @ images[step]) @ basis
    return flags


def _semidefinite(matrix: Array | Sparse) -> bool:
    diagonal, sums = matrix.diagonal(), np.ravel(abs(matrix).sum(axis=1))
    used = np.flatnonzero(sums)
    if not (diagonal[used] > 0).all():
        return False
    if (sums <= (2 + ROUNDING) * diagonal).all():  # Diagonally dominant, as a graph's Laplacian is.
        return True
    if isinstance(matrix, np.ndarray):
        roots = np.sqrt(np.where(sums, diagonal, 1))
        return _has_cholesky(matrix / roots / roots[:, None] + ROUNDING * np.eye(len(roots)))
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    scale = sparse.diags_array(diagonal[used] ** -0.5)
    unit = scale @ matrix[used][:, used] @ scale + ROUNDING * sparse.eye_array(len(used))
    if len(used) <= SMALL:
        return _definite(unit)
    # The columns of a matrix variable are often not coupled. Each large block is factored alone, the rest together.
    _, block = connected_components(unit, connection="strong")
    block[np.bincount(block)[block] <= SMALL] = -1
    return all(_definite(unit[rows][:, rows]) for rows in (np.flatnonzero(block == b) for b in np.unique(block)))


def _has_cholesky(matrix: Array) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def _definite(unit: Sparse) -> bool:
    from scipy import sparse

    if unit.shape[0] <= LARGEST_DENSE or unit.nnz > unit.shape[0] ** 2 / 10:
        return _has_cholesky(unit.toarray())
    import qdldl

    try:
        return bool((qdldl.Solver(sparse.csc_array(unit)).factors()[1] > 0).all())
    except (ValueError, RuntimeError):
        return False
