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

    P: Sparse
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


def coefficients(scalar: Node, layout: Layout, values: Values) -> Quadratic:
    slope = gradient(scalar, layout.variables)
    origin = layout.at(values, np.zeros(layout.size))
    hessian = Jacobians(layout, values)([slope], origin)[0].sparse()
    return Quadratic((hessian + hessian.T) / 2, origin(slope), float(origin(scalar)))


def curvature_of(node: Node, values: Values, *, root: bool = False) -> int:
    """The curvature that all the entries of a quadratic share; with `root`, that of their square roots."""
    layout = Layout(unknowns_in(node))
    flags = CONVEX if root else CONVEX | CONCAVE
    for scalar in entries(node):
        found = coefficients(scalar, layout, values)
        matrix = found.homogeneous() if root else found.P
        for flag, sign in ((CONVEX, 1), (CONCAVE, -1)):
            if flags & flag and not _semidefinite(sign * matrix):
                flags -= flag
        if not flags:
            break
    return flags


def _semidefinite(matrix: Sparse) -> bool:
    from scipy import sparse

    diagonal = matrix.diagonal()
    used = np.flatnonzero(abs(matrix).sum(axis=1))
    if not len(used) or not (diagonal[used] > 0).all():
        return not len(used)
    scale = sparse.diags_array(diagonal[used] ** -0.5)
    unit = scale @ matrix[used][:, used] @ scale + ROUNDING * sparse.eye_array(len(used))
    if len(used) <= LARGEST_DENSE or unit.nnz > len(used) ** 2 / 10:
        try:
            np.linalg.cholesky(unit.toarray())
        except np.linalg.LinAlgError:
            return False
        return True
    import qdldl

    try:
        return bool((qdldl.Solver(sparse.csc_array(unit)).factors()[1] > 0).all())
    except (ValueError, RuntimeError):
        return False
