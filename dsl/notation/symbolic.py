"""The gradient and Hessian of a small objective, by SymPy. Its objects are built from the tree, never from text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from plainopt.dsl.core.arithmetic import Elementwise
from plainopt.dsl.core.linear import Selection, Summation
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.core.tree import Node, Rewriter, varies, walk
from plainopt.dsl.core.values import Values
from plainopt.dsl.structure.form import is_linear_in_children

# SymPy cannot be interrupted, so its work is bounded beforehand.
MOST_UNKNOWNS, MOST_OPERATIONS, DEEPEST = 6, 200, 6  # Operations count as often as a written formula has them.
LONGEST = 400  # Characters of one derivative. More teach nothing.


class Formula(NamedTuple):
    text: str
    latex: str


class Derivatives(NamedTuple):
    unknowns: list[Formula]
    gradient: list[Formula]
    hessian: list[list[Formula]]


class _Unsupported(Exception):
    pass


def derivatives(objective: Node, unknowns: Mapping[Node, Sequence[Formula]], values: Values) -> Derivatives | None:
    """`unknowns` names the entries of each variable. None where the formulas would be too long, or are not known."""
    root = Rewriter(lambda node: (node.degree and node.op.expansion(*node.children)) or node)(objective)
    if not _is_small(root):
        return None
    import sympy

    names = [name for entries in unknowns.values() for name in entries]
    if len({name.text for name in names}) < len(names):  # SymPy would take `x[0]` and a variable of that name for one.
        return None
    symbols = [sympy.Symbol(name.text, real=True) for name in names]
    supply = iter(symbols)
    known = {x: np.array([next(supply) for _ in range(x.size)], object).reshape(x.shape) for x in unknowns}
    try:
        for node in walk([root], known, varies):
            known[node] = _applied(sympy, node, known) if node.degree else _numbers(sympy, values(node))
    except _Unsupported:
        return None
    spelt = {symbol: name.latex for symbol, name in zip(symbols, names)}

    def formula(expression: Any) -> Formula:
        text = sympy.sstr(expression, full_prec=False)
        if len(text) > LONGEST or expression.has(sympy.I, sympy.nan, sympy.zoo, sympy.sign):
            raise _Unsupported
        return Formula(text.replace("**", "^"), sympy.latex(expression, symbol_names=spelt))

    slopes = [known[root].item().diff(symbol) for symbol in symbols]
    try:
        gradient = list(map(formula, slopes))
        upper = {(i, j): formula(slopes[i].diff(symbols[j])) for j in range(len(symbols)) for i in range(j + 1)}
    except _Unsupported:
        return None
    order = range(len(symbols))
    return Derivatives(names, gradient, [[upper[min(i, j), max(i, j)] for j in order] for i in order])


def _is_small(root: Node) -> bool:
    """An entry's cost is its share of its arguments' entries, so that a part which is used twice counts twice."""
    cost: dict[Node, float] = {}
    depth: dict[Node, int] = {}
    for node in walk([root], enter=varies):
        if node.complex or not 0 < node.size <= MOST_OPERATIONS:
            return False
        children = node.children if node.degree else ()
        terms = children[0].shape[-1] if children and node.op is PRODUCT else 1
        if children and isinstance(node.op, Summation):
            cost[node] = sum(cost[child] * child.size for child in children) / node.size
        else:
            cost[node] = terms * sum(cost[child] for child in children) + (not isinstance(node.op, Selection))
        bends = bool(children) and not is_linear_in_children(node)
        depth[node] = max((depth[child] for child in children), default=0) + bends
        if cost[node] > MOST_OPERATIONS or depth[node] > DEEPEST:
            return False
    return True


def _numbers(sympy: Any, array: Any) -> Any:
    if not np.isfinite(array).all():
        raise _Unsupported
    # A large whole number stays a float, since SymPy would work out a power of it to the last digit.
    exact = [sympy.Integer(int(v)) if v % 1 == 0 and abs(v) <= 100 else sympy.Float(float(v), 15) for v in array.flat]
    return np.array(exact, object).reshape(array.shape)


def _applied(sympy: Any, node: Node, known: Mapping[Node, Any]) -> Any:
    op, arguments = node.op, [known[child] for child in node.children]
    if isinstance(op, Selection) or op is PRODUCT:
        return np.asarray(op.value(*arguments), object)
    if isinstance(op, Summation):
        sums = np.full(node.size, sympy.Integer(0), object)
        for k, argument in enumerate(arguments):
            np.add.at(sums, op.targets(node, k).ravel(), argument.ravel())
        return sums.reshape(node.shape)
    if isinstance(op, Elementwise):
        entries = [op.symbolic(sympy, *each) for each in zip(*(a.flat for a in np.broadcast_arrays(*arguments)))]
    else:
        entries = [op.symbolic(sympy, *row) for row in arguments[0].reshape(node.size, -1)]
    if any(entry is None for entry in entries):
        raise _Unsupported
    return np.array(entries, object).reshape(node.shape)
