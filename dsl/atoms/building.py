"""Functions that make arrays, or tell their sizes."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np

from plainopt.dsl.atoms.axes import one_axis
from plainopt.dsl.atoms.reductions import mean
from plainopt.dsl.core import linear
from plainopt.dsl.core.arithmetic import NOTHING, ONE, conjugate
from plainopt.dsl.core.limits import require_room
from plainopt.dsl.core.tree import Shape, constant
from plainopt.dsl.surface.conversion import expression, integer, integers, numbers
from plainopt.dsl.surface.expr import STRETCH, Expr, Operand
from plainopt.dsl.surface.labels import Labels
from plainopt.dsl.surface.operators import aligned
from plainopt.dsl.surface.table import function
from plainopt.grammar.errors import ModelError

__all__ = ["cov", "eye", "hstack", "linspace", "ones", "randn", "reshape", "size", "vstack", "zeros"]

LARGEST_DENSE_IDENTITY = 300


def _lengths(sizes: Sequence[Operand], least: int = 0) -> Shape:
    if builtins.len(sizes) == 1 and (listed := expression(sizes[0])).ndim == 1:
        sizes = integers(listed.alone(), "a size").tolist()
    return tuple(integer(length, "a size", least) for length in sizes)


@function()
def range(first: Operand, stop: Operand | None = None, step: Operand = 1) -> Labels:
    """0, 1, …, n − 1; or from `first` up to, but without, `stop`. In Python, the built-in serves."""
    ends = [integer(end, "the end of a range") for end in ((0, first) if stop is None else (first, stop))]
    if not (stride := integer(step, "the step of a range")):
        raise ModelError("The step of a range cannot be 0.", "Leave it out, or give another.")
    return Labels.counting(ends[0], ends[1], stride)


@function(r"I_n", typeset=r"I_{#1}")
def eye(n: Operand) -> Expr:
    """The identity matrix."""
    if (count := integer(n, "a size", 0)) <= LARGEST_DENSE_IDENTITY:
        return Expr(constant(np.eye(count)))
    from scipy.sparse import eye_array

    require_room(count)
    return Expr(constant(eye_array(count, format="csr")))


@function(r"\mathbf{1}", typeset=r"\mathbf{1}_{#1}")
def ones(*sizes: Operand) -> Expr:
    """An array of ones."""
    return Expr(linear.Broadcast(_lengths(sizes))(ONE))


@function(r"\mathbf{0}", typeset=r"\mathbf{0}_{#1}")
def zeros(*sizes: Operand) -> Expr:
    """An array of zeros."""
    return Expr(linear.Broadcast(_lengths(sizes))(NOTHING))


@function()
def linspace(first: Operand, last: Operand, count: Operand) -> Expr:
    """Evenly spaced numbers, both ends included."""
    require_room(n := integer(count, "the count of `linspace`", 1))
    start, stop = numbers(first), numbers(last)
    share = Expr(constant(np.linspace(0, 1, n)))
    return (1 - share) * start + share * stop


@function()
def randn(*sizes: Operand, seed: Operand = 0) -> Expr:
    """Standard normal numbers: the same ones for the same seed."""
    require_room(math.prod(shape := _lengths(sizes)))
    return Expr(constant(np.random.default_rng(integer(seed, "the seed", 0)).standard_normal(shape)))


@function()
def reshape(x: Operand, *sizes: Operand) -> Expr:
    """The same entries, row by row, in another shape. One size may be -1."""
    given, shape = numbers(x), _lengths(sizes, -1)
    count = math.prod(given.shape)
    if shape.count(-1) == 1 and 0 not in shape:
        shape = tuple(count // -math.prod(shape) if length < 0 else length for length in shape)
    if math.prod(shape) != count or -1 in shape:
        raise ModelError(
            f"`{given.text}` has shape {given.shape}, which does not fill the shape {shape}.", "Check the sizes."
        )
    return given.with_node(linear.reshape(given.node, given.node.shape[: given.lead] + shape))


def _joined(parts: Sequence[Any], user: str, *, rows: bool) -> Expr:
    if builtins.len(parts) == 1 and isinstance(parts[0], (list, tuple)):
        parts = parts[0]
    given = [numbers(part).alone() for part in parts]
    if not given:
        raise ModelError(f"{user} has nothing to join.", "Give it at least one array.")
    depth = max(1 + rows, *(x.ndim for x in given))
    axis = 0 if rows or depth == 1 else 1
    blocks = []
    for x in given:  # A number or vector counts as one row, or as one column.
        shape, axes = list(x.shape), list(x.axes)
        while builtins.len(shape) < depth:
            shape.insert(axis, 1)
            axes.insert(axis, None)
        axes[axis] = STRETCH
        blocks.append(x.with_node(linear.reshape(x.node, shape), tuple(axes)).at(x.place))
        if blocks[0].shape[:axis] + blocks[0].shape[axis + 1 :] != (*shape[:axis], *shape[axis + 1 :]):
            raise ModelError(
                f"{user} cannot join `{given[0].text}` of shape {given[0].shape} and `{x.text}` of shape {x.shape}.",
                f"Give them equally many {'columns' if rows else 'rows'}.",
            )
    nodes, common, _, facts = aligned(blocks, user)
    return Expr(linear.concatenate(nodes, axis), (*common[:axis], None, *common[axis + 1 :]), None, facts)


@function(spreads=True)
def hstack(*parts: Operand) -> Expr:
    """Vectors end to end, or matrices side by side; beside a matrix, a vector is a column."""
    return _joined(parts, "`hstack`", rows=False)


@function(spreads=True)
def vstack(*parts: Operand) -> Expr:
    """Rows or matrices, one below another."""
    return _joined(parts, "`vstack`", rows=True)


@function()
def len(x: Any) -> Expr:
    """How many members a set has, or how many rows an array or table has. In Python, the built-in serves."""
    if not isinstance(x, Sized) or (isinstance(x, Expr) and not x.shape):
        raise ModelError("A single number has no length.", "Give `len` an array, a set or a table.")
    return expression(builtins.len(x))


@function()
def size(x: Operand, axis: Operand | None = None) -> Expr:
    """The length of one axis, or the number of entries."""
    given = expression(x)
    return expression(math.prod(given.shape) if axis is None else given.shape[one_axis(given, axis, "`size`")])


@function(r"\operatorname{cov}(Y)")
def cov(y: Operand, ddof: Operand = 1) -> Expr:
    """The covariance of the columns; the rows are observations."""
    given = numbers(y)
    if given.ndim != 2:
        raise ModelError(
            f"`cov` needs a matrix, and `{given.text}` has shape {given.shape}.", "Put each observation in a row."
        )
    centred = given - mean(given, axis=0, keepdims=True)
    return centred.T @ centred.with_node(conjugate(centred.node), centred.axes) / (given.shape[0] - numbers(ddof))
