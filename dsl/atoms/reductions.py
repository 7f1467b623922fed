"""Sums, products and norms."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np

from plainopt.dsl.atoms.axes import Axes, Reduction, chosen_axes, combined, one_axis, over_last_axis, reduced
from plainopt.dsl.atoms.distances import SquaredDistances
from plainopt.dsl.atoms.elementwise import Exp, exp
from plainopt.dsl.atoms.piecewise import ABS, LARGEST
from plainopt.dsl.core.arithmetic import ONE, RATIO, SQUARE, Add, Flat, imaginary, real, squared_modulus
from plainopt.dsl.core.limits import require_room
from plainopt.dsl.core.linear import Monotone, broadcast, concatenate, cut, reshape, total
from plainopt.dsl.core.matrix import DERIVATIVES, Array, Sparse
from plainopt.dsl.core.tree import CONVEX, INCREASING, LIKE_ABS, NONNEGATIVE, Node, Shape
from plainopt.dsl.surface import operators
from plainopt.dsl.surface.conversion import expression, numbers, real_numbers
from plainopt.dsl.surface.expr import Expr, Operand
from plainopt.dsl.surface.table import function
from plainopt.grammar.errors import ModelError

__all__ = [
    "cumsum", "logsumexp", "mean", "norm", "norm0", "norm1", "norm2", "norm_fro", "norm_inf", "prod", "softmax", "sum",
    "sum_squares",
]  # fmt: skip


class Norm2(Reduction):
    name, curvature, sign, monotonicity = "norm2", CONVEX, NONNEGATIVE, LIKE_ABS

    def __init__(self, kink: bool = True) -> None:
        self.kink = kink  # Not where a constant entry keeps the row away from 0.

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return sympy.sqrt(sympy.Add(*[entry**2 for entry in entries]))

    def value(self, x: Array) -> Any:
        return np.sqrt(np.einsum("...k,...k->...", x, x))

    def gradient(self, y: Node) -> Node:
        return RATIO(y.children[0], self.spread(y))

    def bend(self, y: Node) -> Node:
        return RATIO(ONE, self.spread(y))

    def prox(self, v: Array, step: Array, *parameters: Array) -> Array:
        return np.asarray(v * (1 - step / np.maximum(self.value(v), np.maximum(step, 1e-300)))[..., None])

    def keeps_rows(self, node: Node) -> bool:
        return node.ndim > 0


def length(rows: Node) -> Node:
    return Norm2()(concatenate([real(rows), imaginary(rows)], -1) if rows.complex else rows)


class LogSumExp(Reduction):
    name, curvature, monotonicity = "logsumexp", CONVEX, INCREASING

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return sympy.log(sympy.Add(*map(sympy.exp, entries)))

    def value(self, x: Array) -> Any:
        top = x.max(axis=-1)
        top = np.where(np.isfinite(top), top, 0)
        return top + np.log(np.exp(x - top[..., None]).sum(axis=-1))

    def gradient(self, y: Node) -> Node:
        return Exp()(y.children[0] - self.spread(y))

    def bend(self, y: Node) -> Node:
        return self.gradient(y)


class Nonzero(Flat):
    name, differentiable, sign = "norm0", False, NONNEGATIVE

    def value(self, x: Array) -> Any:
        return np.sign(np.abs(x))


class CumulativeSum(Monotone):
    name = "cumsum"

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def shape(self, *children: Node) -> Shape:
        return children[0].shape

    def value(self, x: Array) -> Array:
        return x.cumsum(self.axis)

    def adjoint(self, node: Node, k: int, cotangent: Node) -> Node:
        backwards = self.axis, node.shape[self.axis] - 1, -1, -1
        return cut(self(cut(cotangent, *backwards)), *backwards)

    def to_matrix(self, node: Node) -> Sparse:
        from scipy import sparse

        require_room(node.size * node.shape[self.axis], DERIVATIVES)
        before, after = (sparse.eye_array(math.prod(s)) for s in (node.shape[: self.axis], node.shape[self.axis + 1 :]))
        return sparse.csr_array(sparse.kron(before, sparse.kron(np.tri(node.shape[self.axis]), after, "csr"), "csr"))


def summed(node: Node, axes: list[int]) -> Node:
    if node.op is SQUARE and node.ndim == 3 and axes == [2] and not node.complex:
        difference = node.children[0]
        if isinstance(difference.op, Add) and difference.op.signs == (1, -1):
            (m, n, p), (a, b) = node.shape, difference.children
            a, b = (b, a) if a.shape == (1, n, p) else (a, b)
            if a.shape == (m, 1, p) and b.shape == (1, n, p):
                return SquaredDistances()(reshape(a, (m, p)), reshape(b, (n, p)))
    return total(node, axes)


def _sum_of(node_of: Any, x: Operand, axis: Axes, keepdims: Operand, user: str) -> Expr:
    given = numbers(x if (terms := combined(x)) is None else terms)
    chosen = chosen_axes(given, axis, user)
    return reduced(given, summed(node_of(given.node), [k + given.lead for k in chosen]), chosen, keepdims)


@function(r"\sum_i x_i", typeset=r"\sum @1")
def sum(x: Any, *, axis: Axes = None, keepdims: Operand = False) -> Expr:
    """The sum of the entries, or of a comprehension's terms."""
    if (terms := combined(x)) is not None:
        return operators.add(terms or [0])
    return _sum_of(lambda node: node, x, axis, keepdims, "`sum`")


@function(r"\frac{1}{n} \sum_i x_i")
def mean(x: Any, *, axis: Axes = None, keepdims: Operand = False) -> Expr:
    """The mean of the entries, or of a comprehension's terms."""
    given, axis = (numbers(x), axis) if (terms := combined(x)) is None else (numbers(terms), 0)
    if not (count := math.prod(given.shape[k] for k in chosen_axes(given, axis, "`mean`"))):
        raise ModelError("`mean` of nothing has no value.", "Give it at least one entry.")
    return sum(given, axis=axis, keepdims=keepdims) / count


def product(rows: Node) -> Node:
    """By halves, so that the rules for `*` give its derivatives, at zeros too."""
    odd_ones = []
    while (count := rows.shape[-1]) > 1:
        odd_ones += [cut(rows, -1, count - 1, count)] * (count % 2)
        rows = cut(rows, -1, 0, count // 2) * cut(rows, -1, count // 2, count // 2 * 2)
    return reshape(reduce(Node.__mul__, odd_ones, rows), rows.shape[:-1]) if count else broadcast(ONE, rows.shape[:-1])


@function(r"\prod_i x_i")
def prod(x: Any, *, axis: Axes = None, keepdims: Operand = False) -> Expr:
    """The product of the entries, or of a comprehension's terms."""
    given, axis = (numbers(x), axis) if (terms := combined(x)) is None else (numbers(terms), 0)
    return over_last_axis(product, given, axis, keepdims, "`prod`")


@function(r"\sum_{j \le i} x_j")
def cumsum(x: Operand, *, axis: Axes = None) -> Expr:
    """The running sum."""
    given = numbers(x)
    return given.with_node(CumulativeSum(given.lead + one_axis(given, axis, "`cumsum`"))(given.node), given.axes)


@function(r"\log \sum_i e^{x_i}")
def logsumexp(x: Operand, *, axis: Axes = None, keepdims: Operand = False) -> Expr:
    """log(sum(exp(x))), without overflow."""
    given = real_numbers(x, "`logsumexp`")
    return over_last_axis(LogSumExp(), given, axis, keepdims, "`logsumexp`", needs_entries=True)


@function(r"e^{x_i} / \sum_j e^{x_j}")
def softmax(x: Operand, *, axis: Axes = None) -> Expr:
    """exp(x), scaled to add up to 1."""
    given = numbers(x)
    return exp(given - logsumexp(given, axis=axis, keepdims=True))


@function(r"\sum_i |x_i|^2", typeset=r"\left\| #1 \right\|^{2}")
def sum_squares(x: Operand, *, axis: Axes = None, keepdims: Operand = False) -> Expr:
    """The sum of the squares; of complex values, of their squared moduli."""
    return _sum_of(squared_modulus, x, axis, keepdims, "`sum_squares`")


@function(r"\|x\|_0", typeset=r"\left\| #1 \right\|_{0}")
def norm0(x: Operand, *, axis: Axes = None, keepdims: Operand = False) -> Expr:
    """How many entries are not exactly 0. `--relax` makes it `norm1`."""
    return _sum_of(Nonzero(), x, axis, keepdims, "`norm0`")


@function(r"\|x\|_1", typeset=r"\left\| #1 \right\|_{1}")
def norm1(x: Operand, *, axis: Axes = None, keepdims: Operand = False) -> Expr:
    """The sum of the entries' sizes, on a matrix too."""
    return _sum_of(ABS, x, axis, keepdims, "`norm1`")


@function(r"\|x\|_2", typeset=r"\left\| #1 \right\|_{2}")
def norm2(x: Operand, *, axis: Axes = None, keepdims: Operand = False) -> Expr:
    """The Euclidean length of a vector, or of each row or column."""
    given = numbers(x)
    if axis is None and given.ndim > 1:
        raise ModelError(
            f"`norm2` of a whole matrix could mean two things, and `{given.text}` has shape {given.shape}.",
            "Write `norm_fro` for the root of the sum of squares, or `norm_spectral` for the largest singular value.",
        )
    return over_last_axis(length, given, axis, keepdims, "`norm2`")


@function(r"\|X\|_F", typeset=r"\left\| #1 \right\|_{F}")
def norm_fro(x: Operand) -> Expr:
    """The root of the sum of all the squares."""
    return over_last_axis(length, numbers(x), None, False, "`norm_fro`")


@function(r"\|x\|_\infty", typeset=r"\left\| #1 \right\|_{\infty}")
def norm_inf(x: Operand, *, axis: Axes = None, keepdims: Operand = False) -> Expr:
    """The size of the largest entry, on a matrix too."""
    return over_last_axis(lambda rows: LARGEST(ABS(rows)), numbers(x), axis, keepdims, "`norm_inf`", needs_entries=True)


@function(r"\|x\|_p", typeset=r"\left\| #1 \right\|_{#2}")
def norm(x: Operand, p: Operand = 2, *, axis: Axes = None, keepdims: Operand = False) -> Expr:
    """`norm2` of a vector, or with p = 0, 1 or `inf` that norm."""
    given, order = numbers(x), expression(p).alone()
    if axis is None and given.ndim > 1:
        raise ModelError(
            f"`norm` of a whole matrix could mean several things, and `{given.text}` has shape {given.shape}.",
            "Write `norm_fro`, `norm_spectral`, `norm_nuc`, or `norm1` for the sum of the entries' sizes.",
        )
    number = None if order.shape else order.known().exact(order.node).item()
    if (chosen := {0: norm0, 1: norm1, 2: norm2, math.inf: norm_inf}.get(number)) is None:  # type: ignore[arg-type]
        raise order.error("`norm` takes p = 0, 1, 2 or `inf`.", "For another p, write `sum(abs(x)^p)^(1 / p)`.")
    return chosen(given, axis=axis, keepdims=keepdims)
