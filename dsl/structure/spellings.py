"""The usual spellings of the same mathematics. Each function here is a rule for a `Rewriter`."""

from __future__ import annotations

from plainopt.dsl.atoms.elementwise import Exp, GeneralPower, Log, Log1p, Sigmoid, Softplus, XLogX
from plainopt.dsl.atoms.matrices import NuclearNorm, Rank
from plainopt.dsl.atoms.piecewise import ABS, LARGEST, MAXIMUM, POSITIVE
from plainopt.dsl.atoms.reductions import LogSumExp, Nonzero, Norm2, SquaredDistances
from plainopt.dsl.core.arithmetic import (
    DIVIDE,
    MULTIPLY,
    ONE,
    SQUARE,
    Add,
    Conjugate,
    Part,
    Power,
    Real,
    add,
    imaginary,
    power,
    real,
    squared_modulus,
    summands,
)
from plainopt.dsl.core.linear import Concatenate, Sum, broadcast, concatenate, reshape, stack, total, transpose
from plainopt.dsl.core.tree import NONNEGATIVE, Atom, Node, literal
from plainopt.dsl.core.values import Facts


def scaled(node: Node) -> tuple[Node, Node]:
    """A factor that is data, and the rest."""
    factor = ONE
    while node.op in (MULTIPLY, DIVIDE) and node.degree:
        a, b = node.children
        if not b.degree:
            factor, node = factor * b if node.op is MULTIPLY else factor / b, a
        elif not a.degree and node.op is MULTIPLY:
            factor, node = factor * a, b
        else:
            break
    return factor, node


def _beside_one(node: Node, sign: int, atom: type[Atom]) -> Node | None:
    """z, if the node is 1 ± atom(z)."""
    terms = sorted(summands(node), key=lambda term: literal(term[1]) != 1)
    if len(terms) == 2 and literal(terms[0][1]) == 1 and (terms[0][0], terms[1][0]) == (1, sign):
        return terms[1][1].children[0] if type(terms[1][1].op) is atom else None
    return None


def stable(node: Node) -> Node:
    """Formulas that floating point would spoil where the mathematics is sound."""
    op = node.op
    if node.complex or not node.children:
        return node
    x = node.children[0]
    if type(op) is Log1p and type(x.op) is Exp:
        return Softplus()(*x.children)
    if type(op) is Log:
        if z := _beside_one(x, 1, Exp):
            return Softplus()(z)
        if z := _beside_one(x, -1, Sigmoid):
            return -Softplus()(z)
        if type(x.op) is Sigmoid:
            return -Softplus()(-x.children[0])
        if type(x.op) is Sum and type(x.children[0].op) is Exp and x.children[0].size:
            return LogSumExp()(_rows(x.children[0].children[0], x.op.axes))
    if op is DIVIDE and literal(x) == 1 and (z := _beside_one(node.children[1], 1, Exp)):
        return Sigmoid()(-z)
    if op is MULTIPLY and x.degree and node.children[1].degree:
        (c, a), (d, b) = sorted(map(scaled, node.children), key=lambda pair: type(pair[1].op) is Log)
        if type(b.op) is Log and (inner := scaled(b.children[0]))[1] is a:
            return (c * d) * (XLogX()(a) if inner[0] is ONE else XLogX()(b.children[0]) / inner[0])
    return node


def _rows(node: Node, axes: tuple[int, ...]) -> Node:
    """With the given axes as one last axis."""
    others = [axis for axis in range(node.ndim) if axis not in axes]
    shape = [node.shape[axis] for axis in others]
    count = 1
    for axis in axes:
        count *= node.shape[axis]
    return reshape(transpose(node, [*others, *axes]), [*shape, count])


def relaxed(node: Node) -> Node:
    if type(node.op) is Nonzero and node.degree:
        return ABS(*node.children)
    return NuclearNorm()(*node.children) if type(node.op) is Rank and node.degree else node


def smooth_modulus(node: Node) -> Node:
    """The modulus of a complex number as the length of its two parts, which has the derivatives."""
    if node.op is ABS and node.degree and (z := node.children[0]).complex:
        return Norm2()(stack([real(z), imaginary(z)], -1))
    return node


def simplified(node: Node, facts: Facts) -> Node:
    """One spelling for squares, moduli and maxima, whatever the class of the model."""
    op = node.op
    if not node.degree or not node.children:
        return node
    x = node.children[0]
    if isinstance(op, Part) and not x.complex:
        return imaginary(x) if op.name == "imag" else x
    if type(op) is Real and isinstance(x.op, Add) and x.degree > 1:
        return add(list(map(real, x.children)), x.op.signs)
    if op is MULTIPLY and x.degree and node.children[1].degree:
        (c, a), (d, b) = sorted(map(scaled, node.children), key=lambda pair: type(pair[1].op) is Conjugate)
        if a is b:
            return (c * d) * SQUARE(a)
        if type(b.op) is Conjugate and (inner := scaled(b.children[0]))[1] is a and not inner[0].complex:
            return (c * d * inner[0]) * squared_modulus(a)
    if op is SQUARE:
        factor, core = scaled(x)
        if core.op is ABS:
            return SQUARE(factor) * SQUARE(*core.children)
        if type(core.op) is Norm2:
            (rows,) = core.children
            parts = rows.children if isinstance(rows.op, Concatenate) and rows.op.axis == core.ndim else [rows]
            squares = [SQUARE(reshape(p, core.shape)) if p.shape[-1] == 1 else total(SQUARE(p), [-1]) for p in parts]
            return add(squares) if factor is ONE else SQUARE(factor) * add(squares)
    if op is ABS:
        return smooth_modulus(node)
    if op is MAXIMUM:
        floor, other = sorted(node.children, key=lambda child: child.degree)
        return LARGEST(stack(node.children, -1)) if floor.degree else POSITIVE(other - floor) + floor
    if (
        type(op) is GeneralPower
        and not (exponent := node.children[1]).degree
        and not exponent.shape
        and not exponent.complex
    ):
        return power(x, float(facts.exact(exponent)))
    if isinstance(op, SquaredDistances):
        return op.expansion(*node.children)
    return stable(node)


def convex_spelling(node: Node, facts: Facts) -> Node:
    """Spellings that show convexity, but would only slow the derivatives of a model that is not convex."""
    op = node.op
    if not node.degree or not node.children or node.complex:
        return node
    x = node.children[0]
    if op is DIVIDE and not x.degree:
        return x * node.children[1] ** -1
    if type(op) is GeneralPower and not x.degree and _positive(x, facts):
        return Exp()(Log()(x) * node.children[1])
    if isinstance(op, Power) and op.exponent == 0.5 and (parts := _gathered(x, SQUARE, facts)):
        rows = [weight**0.5 if inner is None else weight**0.5 * inner for weight, inner in parts]
        flat = any(inner is None and _positive(weight, facts) for weight, inner in parts)
        return Norm2(kink=not flat)(_joined(rows, parts, node))
    if (
        type(op) is Log
        and (parts := _gathered(x, Exp(), facts))
        and all(_positive(weight, facts) for weight, _ in parts)
    ):
        return LogSumExp()(
            _joined([op(weight) if inner is None else op(weight) + inner for weight, inner in parts], parts, node)
        )
    if op is SQUARE and isinstance(x.op, Power) and x.op.exponent == -1:
        return x.children[0] ** -2
    if isinstance(op, Power) and op.exponent == -1 and x.op is SQUARE:
        return x.children[0] ** -2
    return node


def _joined(rows: list[Node], parts: list[tuple[Node, Node | None]], node: Node) -> Node:
    widths = [1 if inner is None else inner.shape[-1] for _, inner in parts]
    return concatenate([broadcast(row, (*node.shape, width)) for row, width in zip(rows, widths)], -1)


def _positive(node: Node, facts: Facts) -> bool:
    return facts.ask(lambda values: bool((values(node) > 0).all()))


def _gathered(root: Node, atom: Atom, facts: Facts) -> list[tuple[Node, Node | None]]:
    """If the root is Σ weight · atom(inner) + data, with no negative weight: the pairs, with a last axis to sum over."""
    parts: list[tuple[Node, Node | None]] = []
    pending = [(ONE, root)]
    while pending:
        outer, node = pending.pop()
        factor, core = scaled(node)
        factor = outer * factor
        weight = reshape(factor, (*factor.shape, 1))
        if not core.degree:
            parts.append((reshape(factor * core, (*(factor * core).shape, 1)), None))
        elif isinstance(core.op, Add):
            pending += [(sign * factor, term) for sign, term in summands(core)]
        elif type(core.op) is type(atom):
            parts.append((weight, reshape(core.children[0], (*core.shape, 1))))
        elif isinstance(core.op, Sum) and type((inner := scaled(core.children[0]))[1].op) is type(atom):
            own, argument = (
                _rows(broadcast(n, core.children[0].shape), core.op.axes) for n in (inner[0], *inner[1].children)
            )
            parts.append((weight if inner[0] is ONE else weight * own, argument))
        else:
            return []
    return parts if all(facts.sign(weight) & NONNEGATIVE for weight, _ in parts) else []
