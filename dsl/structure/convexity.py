"""A second look at a model that the composition rules cannot show convex: other spellings, and constant Hessians.

These spellings would only slow the derivatives of a model that stays nonconvex, so they are kept only if they succeed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from plainopt.dsl.atoms.cones import PNorm, SquaresOver
from plainopt.dsl.atoms.elementwise import Exp, GeneralPower, Log
from plainopt.dsl.atoms.piecewise import ABS
from plainopt.dsl.atoms.reductions import LogSumExp, Norm2
from plainopt.dsl.core.arithmetic import DIVIDE, MULTIPLY, ONE, SQUARE, Add, Power, add, summands
from plainopt.dsl.core.linear import Sum, broadcast, concatenate, flatten, gather, reshape
from plainopt.dsl.core.tree import AFFINE, CONVEX, NONNEGATIVE, Node, Rewriter, walk
from plainopt.dsl.core.values import Facts
from plainopt.dsl.structure.curvature import Analysis
from plainopt.dsl.structure.form import Cone, Form, constant_of, sum_of, terms_of
from plainopt.dsl.structure.quadratics import Proven, curvature_of
from plainopt.dsl.structure.spellings import as_rows, scaled
from plainopt.dsl.structure.squares import as_squares

MOST_QUADRATICS = 200  # The entries of a larger array are not tested one by one, but all at once.
MOST_EXPONENTS = 200


def respelt(form: Form, analysis: Analysis) -> Form | None:
    """The same form, its conditions and objective spelt as the rules accept, up to the first that cannot be."""
    if any(c.cone is not Cone.NONPOSITIVE and c.argument.degree > 1 for c in form.conditions):
        return None
    rewrite = Rewriter(lambda node: _convex_spelling(node, analysis))
    roots = [*(condition.argument for condition in form.conditions), form.objective]
    for k, root in enumerate(roots):
        if not analysis.curvature(root) & CONVEX:
            if not analysis.curvature(better := _proven(_multiplied_out(rewrite(root)), analysis)) & CONVEX:
                break
            roots[k] = better
    conditions = [condition._replace(argument=root) for condition, root in zip(form.conditions, roots)]
    return Form(form.coordinates, roots[-1], conditions)


def _multiplied_out(root: Node) -> Node:
    """A scalar as one flat sum, in which the quadratic terms can meet."""
    if root.shape:
        return root
    terms = terms_of(root)
    return sum_of(terms) + constant_of(root, terms)


def _is_power(node: Node, exponent: float) -> bool:
    return isinstance(node.op, Power) and node.op.exponent == exponent


def _convex_spelling(node: Node, analysis: Analysis) -> Node:
    op, facts = node.op, analysis.facts
    if not node.degree or not node.children or node.complex:
        return node
    x = node.children[0]
    if op is DIVIDE and not x.degree:
        return x * node.children[1] ** -1
    if type(op) is GeneralPower and not x.degree and _positive(x, facts):
        return Exp()(Log()(x) * node.children[1])
    if type(op) is GeneralPower and not node.children[1].degree:
        return _by_exponent(node, facts)
    if (op is SQUARE and _is_power(x, -1)) or (_is_power(node, -1) and x.op is SQUARE):
        return x.children[0] ** -2
    if op is DIVIDE or op is MULTIPLY:
        return _squares_over(node, analysis) or node
    if _is_power(node, 0.5) and (parts := _gathered(x, _is_square, facts)):
        rounded = any(inner is None and _positive(weight, facts) for weight, inner in parts)
        return Norm2(kink=not rounded)(_joined(_roots(parts, 2), node))
    if isinstance(op, Power) and 0 < op.exponent < 1:
        return _p_norm(node, 1 / op.exponent, analysis) or node
    parts = _gathered(x, lambda term: type(term.op) is Exp, facts) if type(op) is Log else []
    if parts and all(_positive(part.weight, facts) for part in parts):
        rows = [op(weight) if inner is None else op(weight) + inner for weight, inner in parts]
        return LogSumExp()(_joined(rows, node))
    return node


def _is_square(node: Node) -> bool:
    return node.op is SQUARE


def _roots(parts: list[_Part], p: float) -> list[Node]:
    """The rows whose p-th powers the parts are."""
    return [weight ** (1 / p) if inner is None else weight ** (1 / p) * inner for weight, inner in parts]


def _squares_over(node: Node, analysis: Analysis) -> Node | None:
    """Squares of affine maps, over one that the bounds keep from being negative."""
    above, below = node.children
    factor = ONE
    if node.op is MULTIPLY:
        (factor, inverse), above = (scaled(above), below) if below.degree == 2 else (scaled(below), above)
        if not _is_power(inverse, -1):
            return None
        below = inverse.children[0]
    if above.degree != 2 or below.degree != 1 or not analysis.sign(below) & NONNEGATIVE:
        return None
    for sign in (1, -1):
        if parts := _gathered(sign * above, _is_square, analysis.facts):
            return sign * factor * SquaresOver()(_joined([*_roots(parts, 2), _column(below)], node))
    return None


def _p_norm(node: Node, p: float, analysis: Analysis) -> Node | None:
    def is_size_to_the_p(term: Node) -> bool:
        if not (isinstance(term.op, Power) and math.isclose(term.op.exponent, p, rel_tol=1e-14)):
            return False
        return term.op.exponent % 2 == 0 or bool(analysis.sign(term.children[0]) & NONNEGATIVE)

    parts = _gathered(node.children[0], is_size_to_the_p, analysis.facts)
    if not parts:
        return None
    sizes = [
        part if not part.inner or part.inner.degree > 1 else part._replace(inner=ABS(part.inner)) for part in parts
    ]
    return PNorm(p)(_joined(_roots(sizes, p), node))


def _by_exponent(node: Node, facts: Facts) -> Node:
    """A power with an array of exponents, as one power for each."""
    base, exponent = (flatten(broadcast(child, node.shape)) for child in node.children)
    if not facts.ask(lambda values: 0 < len(np.unique(values(exponent))) <= MOST_EXPONENTS):
        return node
    exponents = facts.exact(exponent)
    order = np.argsort(exponents, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(exponents[order])) + 1)
    powers = [gather(base, group) ** float(exponents[group[0]]) for group in groups]
    return reshape(gather(concatenate(powers), np.argsort(order)), node.shape)


class _Part(NamedTuple):
    """weight · atom(inner), or the weight alone, with one more axis to be summed over."""

    weight: Node
    inner: Node | None


def _column(node: Node) -> Node:
    return reshape(node, (*node.shape, 1))


def _gathered(root: Node, atom: Callable[[Node], bool], facts: Facts) -> list[_Part]:
    """The parts of the root, if it is Σ weight · atom(inner) + data with no negative weight."""
    parts = _parts(root, atom)
    return parts if all(facts.sign(part.weight) & NONNEGATIVE for part in parts) else []


def _parts(root: Node, atom: Callable[[Node], bool]) -> list[_Part]:
    parts: list[_Part] = []
    pending = [(ONE, root)]
    while pending:
        outer, node = pending.pop()
        factor, core = scaled(node)
        factor = outer * factor
        if not core.degree:
            parts.append(_Part(_column(factor * core), None))
        elif isinstance(core.op, Add):
            pending += [(sign * factor, term) for sign, term in summands(core)]
        elif atom(core):
            parts.append(_Part(_column(factor), _column(core.children[0])))
        elif isinstance(core.op, Sum):
            shape = core.children[0].shape
            if not (summed := _parts(core.children[0], atom)):
                return []
            for weight, inner in summed:
                whole = (*shape, (inner or weight).shape[-1])
                axes = (*core.op.axes, len(shape))
                own = _column(factor) * as_rows(broadcast(weight, whole), axes)
                parts.append(_Part(own, inner and as_rows(broadcast(inner, whole), axes)))
        else:
            return []
    return parts


def _joined(rows: list[Node], node: Node) -> Node:
    return concatenate([broadcast(row, (*node.shape, row.shape[-1])) for row in rows], -1)


def _positive(node: Node, facts: Facts) -> bool:
    return facts.ask(lambda values: bool((values(node) > 0).all()))


def _proven(root: Node, analysis: Analysis) -> Node:
    """With the largest quadratics marked whose Hessians give them a curvature."""
    curvature, facts = analysis.curvature, analysis.facts

    def settled(node: Node) -> bool:
        return bool(curvature(node) & CONVEX if node is root else curvature(node))

    def is_length(node: Node) -> bool:
        return _is_power(node, 0.5) and node.children[0].degree == 2

    new: dict[Node, Node] = {}
    for node in walk([root], enter=lambda node: node.degree > 2 and not settled(node) and not is_length(node)):
        if settled(node):
            new[node] = node
        elif node.degree == 2:
            new[node] = _marked(node, facts) or node
        elif is_length(node):
            (square,) = node.children
            new[node] = _marked(square, facts, root=True) or node.op(_marked(square, facts) or square)
        elif isinstance(node.op, Add):  # Its quadratic terms may have a curvature together that they lack alone.
            terms = summands(node)
            quadratic = add([sign * term for sign, term in terms if term.degree == 2])
            together = None if curvature(quadratic) else _marked(quadratic, facts)
            rest = [sign * new[term] for sign, term in terms if not together or term.degree != 2]
            new[node] = add([together, *rest] if together else rest)
        else:
            new[node] = node.op(*[new[child] for child in node.children])
    return new[root]


def _marked(node: Node, facts: Facts, *, root: bool = False) -> Node | None:
    if node.complex:
        return None
    if node.size > MOST_QUADRATICS:
        return None if root else as_squares(node, facts)
    found = facts.ask(lambda values: curvature_of(node, values, root=root))
    return Proven(CONVEX if found == AFFINE else found, root)(node) if found else None
