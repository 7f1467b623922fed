"""Functions that are linear in pieces, and choices between values."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from plainopt.dsl.atoms.axes import Axes, Reduction, chosen_axes, combined, over_last_axis
from plainopt.dsl.atoms.distances import ArgNearest, Nearest, negated_distances
from plainopt.dsl.core.arithmetic import NOTHING, WHERE, Elementwise, Flat
from plainopt.dsl.core.conditions import Exceeds, Missing
from plainopt.dsl.core.linear import Concatenate
from plainopt.dsl.core.matrix import Array, Matrix, Sparse
from plainopt.dsl.core.tree import (
    CONVEX,
    INCREASING,
    LIKE_ABS,
    NONNEGATIVE,
    Atom,
    Evaluate,
    Node,
    Shape,
    Signs,
    Step,
)
from plainopt.dsl.surface.conversion import expression, real_numbers
from plainopt.dsl.surface.expr import CONDITION, Expr, Operand
from plainopt.dsl.surface.labels import Labels
from plainopt.dsl.surface.operators import condition, entrywise
from plainopt.dsl.surface.table import function
from plainopt.grammar.errors import ModelError

__all__ = ["abs", "argmax", "argmin", "max", "min", "missing", "where"]


class Abs(Elementwise):
    name, ufunc, kink = "abs", np.abs, True
    curvature, sign, monotonicity = CONVEX, NONNEGATIVE, LIKE_ABS

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return sympy.Abs(*entries)

    def is_complex(self, *children: Node) -> bool:
        return False

    def sparse_value(self, x: Sparse) -> Sparse:
        return x.__abs__()

    def partial(self, y: Node, k: int) -> Node:
        assert not y.children[0].complex, "the normal form spells a modulus as a length"
        return Sign()(y.children[0])

    def prox(self, v: Array, step: Array, *parameters: Array) -> Array:
        return np.asarray(v - np.minimum(np.maximum(v, -step), step))

    def pieces(self, argument: Node) -> list[Node]:
        return [argument, -argument]


class Sign(Flat):
    name, ufunc = "sign", np.sign


class Positive(Elementwise):
    """max(x, 0)."""

    name, kink = "max", True
    curvature, sign, monotonicity = CONVEX, NONNEGATIVE, INCREASING

    def value(self, x: Array) -> Any:
        return np.maximum(x, 0)

    def partial(self, y: Node, k: int) -> Node:
        return Exceeds()(y.children[0], NOTHING)

    def prox(self, v: Array, step: Array, *parameters: Array) -> Array:
        return np.asarray(v - np.clip(v, 0, step))

    def pieces(self, argument: Node) -> list[Node]:
        return [argument, NOTHING]


class Maximum(Elementwise):
    """The larger of two, as written. The normal form has `Positive` or `Largest` in its place."""

    name, ufunc, kink = "max", np.maximum, True
    curvature, monotonicity = CONVEX, INCREASING

    def steps(self, arguments: Sequence[Array], out: Array) -> list[Step]:
        return [(functools.partial(np.maximum, out=out), tuple(arguments))]

    def partial(self, y: Node, k: int) -> Node:
        second_wins = Exceeds()(y.children[1], y.children[0])
        return second_wins if k else 1 - second_wins


class Largest(Reduction):
    name, kink = "max", True
    curvature, monotonicity = CONVEX, INCREASING

    def value(self, x: Array) -> Any:
        return x.max(axis=-1)

    def gradient(self, y: Node) -> Node:
        return Peak()(y.children[0])

    def sign_of(self, node: Node, known: Signs) -> int:
        (rows,) = node.children
        parts = rows.children if isinstance(rows.op, Concatenate) and rows.op.axis == node.ndim else ()
        one_suffices = any(part.shape[-1] and known.sign(part) & NONNEGATIVE for part in parts)
        return known.sign(rows) | NONNEGATIVE * one_suffices

    def prox(self, v: Array, step: Array, *parameters: Array) -> Array:
        return np.minimum(v, water_level(v, step))

    def pieces(self, argument: Node) -> list[Node]:
        return [argument]

    def keeps_rows(self, node: Node) -> bool:
        return node.ndim > 0


def water_level(v: Array, volume: Array) -> Array:
    """The level above which each row of v holds this volume."""
    levels = (np.cumsum(-np.sort(-v, axis=-1), axis=-1) - volume[..., None]) / np.arange(1, v.shape[-1] + 1)
    return np.asarray(levels.max(axis=-1, keepdims=True))


class Peak(Atom):
    """1 at the first largest entry of each row, and 0 elsewhere."""

    name = "peak"

    def shape(self, *children: Node) -> Shape:
        return children[0].shape

    def value(self, x: Array) -> Any:
        return (np.arange(x.shape[-1]) == x.argmax(axis=-1)[..., None]) * 1.0

    def reverse(self, node: Node, k: int, cotangent: Node) -> None:
        return None

    def forward(self, node: Node, k: int, jacobian: Matrix, value: Evaluate) -> Matrix:
        return Matrix(node.size, jacobian.width)


class ArgMax(Reduction):
    name, data_only = "argmax", True

    def value(self, x: Array) -> Any:
        return np.where(np.isnan(x).any(axis=-1), np.nan, x.argmax(axis=-1))


ABS, POSITIVE, MAXIMUM, LARGEST = Abs(), Positive(), Maximum(), Largest()


@function(r"|x|", typeset=r"\left| #1 \right|")
def abs(x: Operand) -> Expr:
    """The absolute value, or the modulus of a complex number."""
    return entrywise(ABS, [x], "`abs`")


def _top(rows: Node) -> Node:
    return -Nearest()(*pair) if (pair := negated_distances(rows)) else LARGEST(rows)


def _place_of_top(rows: Node) -> Node:
    return ArgNearest()(*pair) if (pair := negated_distances(rows)) else ArgMax()(rows)


def _largest(name: str, sign: int, values: tuple[Any, ...], axis: Axes, keepdims: Operand) -> Expr:
    """min is −max(−·), so that one atom serves both."""
    if len(values) == 1 and (terms := combined(values[0])) is not None:
        values = (terms[0], *terms) if terms else ()
    if not values:
        raise ModelError(f"`{name}` of nothing has no value.", "Give it at least one term.")
    given = [(sign * (x := real_numbers(value, f"`{name}`"))).at(x.place) for value in values]
    if len(given) == 1:
        return sign * over_last_axis(_top, given[0], axis, keepdims, f"`{name}`", needs_entries=True)
    if axis is not None:
        raise ModelError(f"`{name}` of several arrays works entry by entry, and takes no `axis`.", "Leave it out.")
    return sign * entrywise(lambda *nodes: functools.reduce(MAXIMUM, nodes), given, f"`{name}`")


@function(r"\max")
def max(*values: Any, axis: Axes = None, keepdims: Operand = False) -> Expr:
    """The largest entry of one array; of several, the largest at each entry."""
    return _largest("max", 1, values, axis, keepdims)


@function(r"\min")
def min(*values: Any, axis: Axes = None, keepdims: Operand = False) -> Expr:
    """The smallest entry of one array; of several, the smallest at each entry."""
    return _largest("min", -1, values, axis, keepdims)


@function(r"\arg\max")
def argmax(x: Operand, *, axis: Axes = None) -> Expr:
    """The position or label of the first largest entry. For data, and in `show`."""
    given = real_numbers(x, "`argmax`")
    position = over_last_axis(_place_of_top, given, axis, False, "`argmax`", needs_entries=True)
    labels, *others = [given.axes[k] for k in chosen_axes(given, axis, "`argmax`")] or [None]
    if others or not isinstance(labels, Labels) or labels.width > 1:
        return position
    return Expr.of_labels(labels.columns[0])[position]


@function(r"\arg\min")
def argmin(x: Operand, *, axis: Axes = None) -> Expr:
    """The position or label of the first smallest entry. For data, and in `show`."""
    return argmax(-real_numbers(x, "`argmin`"), axis=axis)


@function()
def where(holds: Operand, a: Operand, b: Operand) -> Expr:
    """`a` where a condition on data holds, and `b` elsewhere."""
    return entrywise(WHERE, [condition(holds), a, b], "`where`")


@function()
def missing(x: Operand) -> Expr:
    """True where a cell of data is empty."""
    given = expression(x)
    return Expr(Missing()(given.node), given.axes, given.frame, given.facts, CONDITION)
