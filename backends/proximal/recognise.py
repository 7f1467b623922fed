"""Which piece each term and condition of a convex normal form is."""

from __future__ import annotations

from functools import partial

import numpy as np

from plainopt.backends.numerics.quadratics import unit_scale
from plainopt.backends.proximal.lowrank import Nuclear
from plainopt.backends.proximal.pieces import Ball, Evidence, Kinked, Norm, Piece, Report, Semidefinite, Smooth, Square
from plainopt.dsl.atoms.axes import Reduction
from plainopt.dsl.atoms.matrices import LogDeterminant, NuclearNorm
from plainopt.dsl.atoms.piecewise import ABS, LARGEST, POSITIVE
from plainopt.dsl.atoms.reductions import Norm2
from plainopt.dsl.calculus.layout import Layout
from plainopt.dsl.core.arithmetic import NOTHING, ONE, SQUARE, Elementwise, Power, add, summands
from plainopt.dsl.core.linear import Concatenate, broadcast, flatten, reshape, total
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.products import matmul
from plainopt.dsl.core.tree import Atom, Node, Rewriter, constant, walk
from plainopt.dsl.core.values import Values
from plainopt.dsl.model.problem import OBJECTIVE, Reason
from plainopt.dsl.structure.form import Condition, Cone, Form, Term, sum_of, terms_of
from plainopt.dsl.structure.quadratics import Proven, coefficients, unknowns_in

FEWEST_FACTORED = 20  # A quadratic in fewer unknowns is left to cvxpy.


class Unfit(Exception):
    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


def recognised(form: Form, terms: list[Term], values: Values) -> tuple[list[Piece], Node]:
    """The pieces, and the linear rest of the objective. The simple conditions are left to the box."""
    pieces: list[Piece] = []
    linear = [term for term in terms if term.node.degree == 1]
    for term in terms:
        if term.node.degree > 1:
            pieces += _of_term(term, values, OBJECTIVE, linear)
    barriers = {term.node.children[0] for term in terms if type(term.node.op) is LogDeterminant}
    for k, condition in enumerate(form.conditions):
        argument = condition.argument
        implied = condition.cone is Cone.NEGATIVE_SEMIDEFINITE and _is_negated(argument, barriers)
        if not (condition.simple or implied):
            pieces += _of_condition(k, condition, values)
    return pieces, sum_of(linear)


def _is_negated(node: Node, others: set[Node]) -> bool:
    merged = Rewriter()
    return any(merged(node) is merged(-other) for other in others)


def _slope(node: Node, y: Array, evidence: Evidence) -> None:
    evidence.add(node, y)


def _of_term(term: Term, values: Values, id: int, linear: list[Term]) -> list[Piece]:
    node, weight = term.node, values(term.weight)
    op, z, report = node.op, node.children[0], partial(_slope, node)
    weight = np.broadcast_to(weight, node.shape) if weight.size > 1 else weight.reshape(())
    rows = weight.reshape(-1) if weight.shape else float(weight)
    if not weight.any():
        return []
    if z.degree == 1 and (op is ABS or op is POSITIVE):
        return [Kinked(z, -rows if op is ABS else 0.0, rows, report)]
    if z.degree == 1 and op is SQUARE:
        return [Square(node, z, weight, values, report)]
    if isinstance(op, Proven) and not (op.root or node.shape) and (squares := _as_squares(term, values, linear)):
        return squares
    if op is POSITIVE and (band := _outside_band(z, rows, values, report)):
        return band
    if op is LARGEST and z.op is ABS and z.children[0].degree == 1:
        return [Norm(node, z.children[0], weight, partial(_slope_of_sizes, node), of_sizes=True)]
    if op is LARGEST and z.degree == 1 and isinstance(z.op, Concatenate) and z.shape[-1] == len(z.children) == 2:
        first, second = (reshape(child, node.shape) for child in z.children)
        linear.append(Term(term.weight, second))
        return [Kinked(first - second, 0.0, rows, lambda y, found: found.add(node, np.stack([y, weight - y], -1)))]
    if isinstance(op, Reduction) and z.degree == 1:
        if op.kink or type(op) is Norm2:
            return [(Nuclear if type(op) is NuclearNorm else Norm)(node, z, weight, report)]
        return [Smooth(node, z, weight, values, report if type(op).prox is not Atom.prox else None)]
    inner = [part for part in walk([node], enter=lambda part: part.degree > 1) if part.degree]
    leaves = [part for part in inner if part.degree == 1]
    rounded = {part.children[0] for part in inner if _rounds(part)}
    for part in inner:
        smooth = isinstance(part.op, Elementwise) and not isinstance(part.op, Proven) and not part.op.kink
        if part.degree > 1 and not ((smooth or part in rounded) and len(leaves) == 1 and leaves[0].shape == node.shape):
            raise Unfit(Reason(id, f"uses `{part.op.name}` in a way that is no loss or penalty of one affine map"))
    exact = z.degree == 1 and type(op).prox is not Atom.prox
    return [Smooth(node, leaves[0], weight, values, report if exact else None)]


def _as_squares(term: Term, values: Values, linear: list[Term]) -> list[Piece]:
    """A quadratic with a full Hessian, as ½‖F x‖² and an affine rest. F has as many rows as the Hessian has rank."""
    layout = Layout(unknowns_in(term.node))
    if layout.size < FEWEST_FACTORED:
        return []

    def factored() -> tuple[Array, Array] | None:
        from scipy.linalg.lapack import dpstrf

        P, q, _ = coefficients(term.weight * term.node.children[0], layout, values, as_stored=True)
        if not isinstance(P, np.ndarray):
            return None
        scale = unit_scale(P.diagonal())
        upper, order, rank, _ = dpstrf((P / scale / scale[:, None]).T, overwrite_a=True)
        return np.asfortranarray(np.triu(upper[:rank]).T[np.argsort(order)].T * scale), q

    if (found := values.finding(_as_squares, term, factored)) is None:
        return []
    F, q = found
    parts = [(layout.stretch(x), flatten(x)) for x in layout.variables]
    if q.any():
        linear.append(Term(ONE, add([total(constant(q[own]) * x) for own, x in parts])))
    z = add([matmul(constant(F[:, own]), x) for own, x in parts])
    return [Square(SQUARE(z), z, np.array(0.5), values)]


def _rounds(node: Node) -> bool:
    """Whether it takes the kink out of `abs` or `max(·, 0)`."""
    flat_at_zero = node.op is SQUARE or (isinstance(node.op, Power) and node.op.exponent > 1)
    return flat_at_zero and node.children[0].op in (ABS, POSITIVE)


def _slope_of_sizes(node: Node, y: Array, evidence: Evidence) -> None:
    evidence.add(node, np.abs(y))
    evidence.add(node.children[0], y)


def _outside_band(excess: Node, slope: Array | float, values: Values, report: Report) -> list[Piece]:
    """A hinge or an inequality on |r| − ε is one on each side of the band."""
    terms = summands(excess)
    (sign, size), *others = [(sign, term) for sign, term in terms if term.degree]
    if others or sign < 0 or size.op is not ABS or size.shape != excess.shape or size.children[0].degree > 1:
        return []
    r, shift = size.children[0], sum((sign * term for sign, term in terms if not term.degree), NOTHING)

    def both(side: int, y: Array, evidence: Evidence) -> None:
        report(y, evidence)
        evidence.add(size, side * y)

    sides = (1, -1) if (values(shift) <= 0).all() else ()
    return [Kinked(side * r + shift, 0.0, slope, partial(both, side)) for side in sides]


def _of_condition(k: int, condition: Condition, values: Values) -> list[Piece]:
    id, argument, cone, _, _ = condition

    def report(y: Array, evidence: Evidence) -> None:
        evidence.multipliers[k] = evidence.multipliers[k] + y if k in evidence.multipliers else y

    if cone is Cone.NEGATIVE_SEMIDEFINITE:
        return [Semidefinite(argument, report)]
    if argument.degree <= 1:
        return [Kinked(argument, -np.inf if cone is Cone.ZERO else 0.0, np.inf, report)]
    if band := _outside_band(argument, np.inf, values, report):
        return band
    terms, linear = terms_of(total(argument)), list[Term]()
    inner = [piece for term in terms if term.node.degree > 1 for piece in _of_term(term, values, id, linear)]
    simple = inner and not linear and all(term.node.degree > 1 for term in terms)
    simple = simple and all(piece.has_prox for piece in inner if isinstance(piece, Smooth))
    by_rows = len(inner) == 1 and type(inner[0]) is Norm and _is_rowwise(argument, inner[0].node)
    if not (simple and (argument.size == 1 or by_rows) and len({piece.argument.complex for piece in inner}) == 1):
        raise Unfit(Reason(id, "is no linear constraint, and no limit on a norm or on a sum of squares"))
    # Of a quadratic, the constant stays.
    gone = [x for _, node in terms for x in (unknowns_in(node) if isinstance(node.op, Proven) else [node])]
    rest = Rewriter(replace={node: broadcast(NOTHING, node.shape) for node in gone})(argument)
    return [Ball(inner, -np.broadcast_to(values(rest), argument.shape), k)]


def _is_rowwise(argument: Node, node: Node) -> bool:
    above = walk([argument], enter=lambda part: part.degree and part is not node)
    return node.shape == argument.shape and all(
        isinstance(p.op, Elementwise) for p in above if p.degree and p is not node
    )
