"""Functions of whole matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from plainopt.dsl.atoms.axes import Reduction
from plainopt.dsl.atoms.building import eye
from plainopt.dsl.atoms.piecewise import LARGEST, water_level
from plainopt.dsl.core.arithmetic import real
from plainopt.dsl.core.limits import MOST_ENTRIES, require_room
from plainopt.dsl.core.linear import SPARSE_FROM, Cells, SegmentSum, broadcast, gather, reshape, swap_last, total
from plainopt.dsl.core.matrix import Array, Matrix, Sparse
from plainopt.dsl.core.products import PRODUCT, adjoint, product_matrix
from plainopt.dsl.core.tree import (
    AFFINE,
    CONCAVE,
    CONVEX,
    NONNEGATIVE,
    NONPOLYNOMIAL,
    UNKNOWN,
    Atom,
    Evaluate,
    Node,
    Shape,
    Signs,
    constant,
)
from plainopt.dsl.surface.conversion import numbers
from plainopt.dsl.surface.expr import STRETCH, Expr, Operand
from plainopt.dsl.surface.labels import Labels
from plainopt.dsl.surface.operators import as_vector, entrywise
from plainopt.dsl.surface.table import function
from plainopt.grammar.errors import ModelError

__all__ = [
    "diag", "eigvecs", "kron", "lambda_max", "lambda_min", "logdet", "norm_nuc", "norm_spectral", "outer", "rank",
    "solve_linear", "trace",
]  # fmt: skip

ASYMMETRY = 1e-8  # Relative to the largest entry: more than rounding explains.
SQUARABLE = 1e8  # Of a squared singular value to another, up to which both keep half their digits in a Gram matrix.


def _hermitian(x: Array, name: str) -> Array:
    if not np.array_equal(x, x.conj().T) and np.abs(x - x.conj().T).max(initial=0) > ASYMMETRY * np.abs(x).max(
        initial=0
    ):
        raise ModelError(f"`{name}` needs a symmetric matrix, and this one is not.", "Use `(A + A') / 2`.")
    return x


class Spectral(Reduction):
    """A function of the singular values, or of the eigenvalues of a symmetric matrix."""

    reduced, differentiable = 2, False

    def of_spectrum(self, spectrum: Array) -> Any:
        raise NotImplementedError

    def shrunk(self, spectrum: Array, step: Array) -> Array:
        """The prox of `of_spectrum`."""
        raise NotImplementedError

    def value(self, x: Array) -> Any:
        if not np.isfinite(x).all():
            return np.nan
        return self.of_spectrum(
            np.linalg.eigvalsh(_hermitian(x, self.name)) if self.symmetric else np.linalg.svdvals(x)
        )

    def prox(self, v: Array, step: Array, *parameters: Array) -> Array:
        if self.symmetric:
            spectrum, left = np.linalg.eigh((v + v.conj().T) / 2)
            right = left.conj().T
        else:
            left, spectrum, right = np.linalg.svd(v, full_matrices=False)
        return np.asarray((left * self.shrunk(spectrum, step)) @ right)


class NuclearNorm(Spectral):
    name, kink, curvature, sign = "norm_nuc", True, CONVEX, NONNEGATIVE

    def of_spectrum(self, spectrum: Array) -> Any:
        return spectrum.sum()

    def shrunk(self, spectrum: Array, step: Array) -> Array:
        return np.asarray(np.maximum(spectrum - step, 0))

    def prox(self, v: Array, step: Array, *parameters: Array) -> Array:
        """From the smaller Gram matrix, several times faster, unless squaring would drown the values near the step."""
        if v.shape[0] < v.shape[1]:
            return self.prox(v.T, step).T
        if not np.vdot(v, v).real <= SQUARABLE * step**2 or not step:
            return super().prox(v, step)
        right, shares = singular_shares(v, float(step))
        right, shares = right[:, shares > 0], shares[shares > 0]
        return np.asarray(v @ (right * shares) @ right.conj().T)


def singular_shares(tall: Array, threshold: float) -> tuple[Array, Array]:
    """The right singular vectors in ascending order, and the share of each singular value that is above a threshold."""
    squares, right = np.linalg.eigh(tall.conj().T @ tall)
    return right, 1 - threshold / np.maximum(np.sqrt(np.abs(squares)), threshold)


class SpectralNorm(Spectral):
    name, kink, curvature, sign = "norm_spectral", True, CONVEX, NONNEGATIVE

    def of_spectrum(self, spectrum: Array) -> Any:
        return spectrum.max()

    def shrunk(self, spectrum: Array, step: Array) -> Array:
        return np.minimum(spectrum, np.maximum(water_level(spectrum, step), 0))


class LargestEigenvalue(Spectral):
    name, kink, symmetric, curvature = "lambda_max", True, True, CONVEX

    def of_spectrum(self, spectrum: Array) -> Any:
        return spectrum.max()

    def shrunk(self, spectrum: Array, step: Array) -> Array:
        return LARGEST.prox(spectrum, step)


class LogDeterminant(Spectral):
    name, symmetric, curvature, domain = "logdet", True, CONCAVE, "a positive definite matrix"
    differentiable = True

    def value(self, x: Array) -> Any:
        try:
            return 2 * np.log(np.linalg.cholesky(_hermitian(x, self.name)).diagonal().real).sum()
        except np.linalg.LinAlgError:
            return np.nan

    def shrunk(self, spectrum: Array, step: Array) -> Array:
        """The step of a concave atom is negative."""
        root = np.sqrt(spectrum**2 - 4 * step)
        return np.asarray(np.where(spectrum > 0, (spectrum + root) / 2, -2 * step / (root - spectrum)))

    def gradient(self, y: Node) -> Node:
        return Inverse()(*y.children)

    def bend(self, y: Node) -> Node:
        sizes = real(_diagonal(self.gradient(y)))
        return -(reshape(sizes, (sizes.size, 1)) * sizes)


class Rank(Reduction):
    name, reduced, differentiable, sign = "rank", 2, False, NONNEGATIVE

    def value(self, x: Array) -> Any:
        return float(np.linalg.matrix_rank(x)) if np.isfinite(x).all() else np.nan


class Eigenvectors(Atom):
    name, data_only = "eigvecs", True

    def shape(self, *children: Node) -> Shape:
        return children[0].shape

    def value(self, x: Array) -> Any:
        return np.linalg.eigh(_hermitian(x, self.name))[1] if np.isfinite(x).all() else x * np.nan


class Solve(Atom):
    """A⁻¹B, for a matrix B."""

    name, domain = "solve", "a matrix that is not singular"

    def shape(self, *children: Node) -> Shape:
        return children[1].shape

    def degree(self, *children: Node) -> int:
        return NONPOLYNOMIAL if children[0].degree else children[1].degree

    def value(self, a: Array, b: Array) -> Any:
        try:
            return np.linalg.solve(a, b)
        except np.linalg.LinAlgError:
            return b * np.nan

    def reverse(self, node: Node, k: int, cotangent: Node) -> Node:
        pulled = self(adjoint(node.children[0]), broadcast(cotangent, node.shape))
        return pulled if k else -PRODUCT(pulled, adjoint(node))

    def forward(self, node: Node, k: int, jacobian: Matrix, value: Evaluate) -> Matrix:
        a = node.children[0]
        if k == 0:
            jacobian = jacobian.left(product_matrix(-value(node), a.shape, on_left=False))
        return jacobian.left(product_matrix(value(self(a, constant(np.eye(a.shape[0])))), node.shape, on_left=True))

    def curvature_of(self, node: Node, known: Signs) -> int:
        return UNKNOWN if node.children[0].degree else AFFINE


class Inverse(Atom):
    """Its derivatives are products with its own value, so they need no further factorisation."""

    name, domain = "inverse", Solve.domain

    def shape(self, *children: Node) -> Shape:
        return children[0].shape

    def value(self, a: Array) -> Any:
        return Solve().value(a, np.eye(len(a), dtype=a.dtype))

    def reverse(self, node: Node, k: int, cotangent: Node) -> Node:
        return -PRODUCT(PRODUCT(adjoint(node), broadcast(cotangent, node.shape)), adjoint(node))

    def forward(self, node: Node, k: int, jacobian: Matrix, value: Evaluate) -> Matrix:
        inner = jacobian.left(product_matrix(-value(node), node.shape, on_left=False))
        return inner.left(product_matrix(value(node), node.shape, on_left=True))


class Kronecker(Atom):
    """Of data. With a variable in it, the product is spelt entry by entry."""

    name = "kron"

    def shape(self, *children: Node) -> Shape:
        return tuple(m * n for m, n in zip(children[0].shape, children[1].shape))

    def value(self, a: Array, b: Array) -> Any:
        return np.kron(a, b)

    def sparse_value(self, a: Sparse, b: Sparse) -> Sparse:
        from scipy import sparse

        require_room(max(a.size * b.size, a.shape[0] * b.shape[0]))
        return sparse.csr_array(sparse.kron(a, b, "csr"))


def _matrix(value: Operand, user: str, *, square: bool = False) -> Expr:
    """With its columns in the order of its rows, where it must be square and both have labels."""
    x = numbers(value)
    if x.ndim != 2 or (square and x.shape[0] != x.shape[1]) or not all(x.shape):
        raise ModelError(
            f"{user} needs a {'square ' * square}matrix, and `{x.text}` has shape {x.shape}.", "Check its sizes."
        )
    rows, columns = x.axes
    if square and isinstance(rows, Labels) and isinstance(columns, Labels) and (columns.find(rows.columns) >= 0).all():
        order = rows.order_of(columns, "the rows", "the columns")
        return x if order is None else x.with_node(gather(x.node, order, x.lead + 1), (rows, rows)).at(x.place)
    return x


def _scalar(atom: Reduction, value: Operand) -> Expr:
    x = _matrix(value, f"`{atom.name}`", square=atom.symmetric).alone()
    return x.with_node(atom(x.node))


def _diagonal(node: Node) -> Node:
    if node.op is PRODUCT and node.shape[-2] == node.shape[-1]:  # The entries off the diagonal are never computed.
        return total(node.children[0] * swap_last(node.children[1]), [-1])
    m, n = node.shape[-2:]
    require_room(min(m, n))
    steps = np.arange(min(m, n))
    if not node.degree and node.ndim == 2 and node.size > SPARSE_FROM:
        return Cells(steps, steps)(node)
    return gather(reshape(node, (*node.shape[:-2], m * n)), steps * (n + 1), node.ndim - 2)


@function(r"\operatorname{diag}(x)")
def diag(x: Operand) -> Expr:
    """The diagonal of a matrix, or the matrix with a vector on its diagonal."""
    given = numbers(x)
    if given.ndim == 1:
        n = len(given.alone())
        if n * n > MOST_ENTRIES and not given.node.degree:
            return given.with_node(eye(n).node * reshape(given.node, (1, n)), given.axes * 2)
        require_room(n)
        spread = SegmentSum(np.arange(n) * (n + 1), n * n)(given.node)
        return given.with_node(reshape(spread, (n, n)), given.axes * 2)
    square = given.ndim != 2 or given.shape[0] == given.shape[1]
    given = _matrix(given, "`diag`", square=square)
    return given.with_node(_diagonal(given.node), (given.axes[0] if square else None,))


@function(r"\operatorname{tr} X", typeset=r"\operatorname{tr}\left( #1 \right)")
def trace(x: Operand) -> Expr:
    """The sum of the diagonal."""
    given = _matrix(x, "`trace`", square=True)
    return given.with_node(total(_diagonal(given.node), [-1]))


@function(r"x y^T", typeset=r"@1 \, @2^{\top}")
def outer(x: Operand, y: Operand) -> Expr:
    """The matrix of all products x[i] y[j], with no conjugate."""
    a, b = numbers(as_vector(x)), numbers(as_vector(y))
    if a.ndim != 1 or b.ndim != 1:
        raise ModelError(
            f"`outer` needs two vectors, and these have shapes {a.shape} and {b.shape}.", "Use `@` for matrices."
        )
    column = a.with_node(reshape(a.node, (*a.node.shape, 1)), (*a.axes, STRETCH))
    row = b.with_node(reshape(b.node, (*b.node.shape[:-1], 1, len(b))), (STRETCH, *b.axes))
    return column * row


@function(r"A \otimes B", typeset=r"\left( @1 \otimes @2 \right)")
def kron(a: Operand, b: Operand) -> Expr:
    """The Kronecker product of two matrices or two vectors."""
    x, y = numbers(a).alone(), numbers(b).alone()
    if x.ndim != y.ndim or x.ndim not in (1, 2):
        raise ModelError(
            f"`kron` needs two matrices or two vectors, and these have shapes {x.shape} and {y.shape}.",
            "Use `reshape`.",
        )
    node = Kronecker()(x.node, y.node)
    if node.degree:
        left = reshape(x.node, [k for length in x.shape for k in (length, 1)])
        node = reshape(left * reshape(y.node, [k for length in y.shape for k in (1, length)]), node.shape)
    return Expr(node, None, None, x.facts or y.facts)


@function(r"A^{-1} b", "solve", typeset=r"@1^{-1} \, @2")
def solve_linear(a: Operand, b: Operand) -> Expr:
    """The x for which A @ x equals b. In Python, `po.solve_linear`."""
    matrix, right = _matrix(a, "`solve`", square=True).alone(), numbers(b).alone()
    if right.ndim not in (1, 2) or len(right) != len(matrix):
        raise ModelError(
            f"`solve` needs a row of b for each row of A, but their shapes are {matrix.shape} and {right.shape}.",
            "Check their sizes.",
        )
    require_room(matrix.node.size)
    rows = Expr(
        constant(np.zeros((len(matrix), 1)[: right.ndim])), (matrix.axes[0], STRETCH)[: right.ndim], place=matrix.place
    )
    right = entrywise(lambda _, node: node, [rows, right], "`solve`")
    node = reshape(Solve()(matrix.node, reshape(right.node, (len(right), right.node.size // len(right)))), right.shape)
    return Expr(node, (matrix.axes[1], *right.axes[1:]), None, matrix.facts or right.facts)


@function(r"\|X\|_*", typeset=r"\left\| #1 \right\|_{*}")
def norm_nuc(x: Operand) -> Expr:
    """The sum of the singular values."""
    return _scalar(NuclearNorm(), x)


@function(r"\sigma_{\max}(X)", typeset=r"\sigma_{\max}\left( #1 \right)")
def norm_spectral(x: Operand) -> Expr:
    """The largest singular value."""
    return _scalar(SpectralNorm(), x)


@function(r"\operatorname{rank} X")
def rank(x: Operand) -> Expr:
    """The rank, as NumPy's `matrix_rank` finds it. `--relax` makes it `norm_nuc`."""
    return _scalar(Rank(), x)


@function(r"\log\det X", typeset=r"\log\det\left( #1 \right)")
def logdet(x: Operand) -> Expr:
    """The logarithm of the determinant of a symmetric positive definite matrix."""
    return _scalar(LogDeterminant(), x)


@function(r"\lambda_{\max}(X)", typeset=r"\lambda_{\max}\left( #1 \right)")
def lambda_max(x: Operand) -> Expr:
    """The largest eigenvalue of a symmetric matrix."""
    return _scalar(LargestEigenvalue(), x)


@function(r"\lambda_{\min}(X)", typeset=r"\lambda_{\min}\left( #1 \right)")
def lambda_min(x: Operand) -> Expr:
    """The smallest eigenvalue of a symmetric matrix."""
    return -lambda_max(-_matrix(x, "`lambda_min`", square=True))


@function()
def eigvecs(x: Operand) -> Expr:
    """The eigenvectors of a symmetric matrix, as columns, by ascending eigenvalue. For data, and in `show`."""
    given = _matrix(x, "`eigvecs`", square=True).alone()
    return given.with_node(Eigenvectors()(given.node), (given.axes[0], None))
