"""What reductions share: the atom that reduces its last axes, and the meaning of `axis` and `keepdims`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from plainopt.dsl.core.arithmetic import conjugate
from plainopt.dsl.core.linear import broadcast, reshape, transpose
from plainopt.dsl.core.matrix import Matrix
from plainopt.dsl.core.tree import Atom, Evaluate, Node, Shape
from plainopt.dsl.surface.conversion import expression, integers, switch
from plainopt.dsl.surface.expr import STRETCH, Expr, Operand
from plainopt.grammar.errors import ModelError

Axes: TypeAlias = "Operand | None"


class Reduction(Atom):
    """A real function of each row, or with `reduced = 2` of each matrix. It is defined by `value` and `gradient`."""

    reduced = 1

    def shape(self, *children: Node) -> Shape:
        return children[0].shape[: -self.reduced]

    def is_complex(self, *children: Node) -> bool:
        return False

    def gradient(self, y: Node) -> Node:
        raise NotImplementedError

    def bend(self, y: Node) -> Node:
        """Something like the diagonal of the Hessian, by which a step may be scaled."""
        raise NotImplementedError

    def spread(self, y: Node) -> Node:
        """A value for each row, ready to broadcast against the rows."""
        return reshape(y, y.shape + (1,) * self.reduced) if y.shape else y

    def reverse(self, node: Node, k: int, cotangent: Node) -> Node:
        return self.spread(broadcast(cotangent, node.shape)) * self.gradient(node)

    def forward(self, node: Node, k: int, jacobian: Matrix, value: Evaluate) -> Matrix:
        jacobian = jacobian.scale(value(conjugate(self.gradient(node))).ravel())
        rows = np.arange(jacobian.height) // (jacobian.height // max(node.size, 1) or 1)
        return (jacobian.map(np.real) if node.children[0].complex else jacobian).scatter(rows, node.size)


def chosen_axes(x: Expr, axis: Axes, user: str) -> list[int]:
    if axis is None:
        return list(range(x.ndim))
    chosen = integers(expression(axis).alone(), "an axis").ravel().tolist()
    if not all(-x.ndim <= k < x.ndim for k in chosen) or len({k % x.ndim for k in chosen}) < len(chosen):
        raise ModelError(
            f"{user} cannot work along axis {', '.join(map(str, chosen))}: `{x.text}` has shape {x.shape}.",
            "Axes count from 0: `axis=0` runs down the columns and `axis=1` along the rows.",
        )
    return sorted(k % x.ndim for k in chosen)


def one_axis(x: Expr, axis: Axes, user: str) -> int:
    chosen = chosen_axes(x, axis, user)
    if len(chosen) != 1:
        raise ModelError(
            f"{user} works along one axis, and `{x.text}` has shape {x.shape}.", "Give it an array and `axis=`."
        )
    return chosen[0]


def reduced(x: Expr, node: Node, chosen: list[int], keepdims: Operand) -> Expr:
    """The expression for a node that `x` has been reduced to."""
    if keepdims is False or not switch(keepdims, "keepdims"):
        return x.with_node(node, tuple([axis for k, axis in enumerate(x.axes) if k not in chosen]))
    shape = x.node.shape[: x.lead] + tuple(1 if k in chosen else length for k, length in enumerate(x.shape))
    return x.with_node(reshape(node, shape), tuple(STRETCH if k in chosen else a for k, a in enumerate(x.axes)))


def over_last_axis(
    reduction: Callable[[Node], Node], x: Expr, axis: Axes, keepdims: Operand, user: str, *, needs_entries: bool = False
) -> Expr:
    chosen = chosen_axes(x, axis, user)
    last = [k + x.lead for k in chosen]
    others = [k for k in range(x.node.ndim) if k not in last]
    count = math.prod(x.node.shape[k] for k in last)
    if needs_entries and not count:
        raise ModelError(f"{user} of nothing has no value, and `{x.text}` is empty.", "Give it at least one entry.")
    rows = reshape(transpose(x.node, others + last), [*(x.node.shape[k] for k in others), count])
    return reduced(x, reduction(rows), chosen, keepdims)


def combined(value: Any) -> list[Expr] | None:
    """The terms of a Python generator, which combine entry by entry as a comprehension's do."""
    return [expression(term) for term in value] if isinstance(value, Iterator) else None
