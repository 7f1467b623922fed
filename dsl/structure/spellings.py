"""The usual spellings of the same mathematics. Each function here is a rule for a `Rewriter`."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np

from plainopt.dsl.atoms.distances import Nearest, SquaredDistances
from plainopt.dsl.atoms.elementwise import Exp, GeneralPower, Log, Log1p, Sigmoid, Softplus, XLogX
from plainopt.dsl.atoms.matrices import NuclearNorm, Rank
from plainopt.dsl.atoms.piecewise import ABS, LARGEST, MAXIMUM, POSITIVE
from plainopt.dsl.atoms.reductions import LogSumExp, Nonzero, Norm2
from plainopt.dsl.core.arithmetic import (
    DIVIDE,
    MULTIPLY,
    ONE,
    SQUARE,
    Add,
    Conjugate,
    Imaginary,
    Part,
    Real,
    add,
    conjugate,
    imaginary,
    power,
    real,
    squared_modulus,
    summands,
)
from plainopt.dsl.core.linear import (
    Concatenate,
    Monotone,
    Selection,
    Sum,
    broadcast,
    concatenate,
    reshape,
    stack,
    total,
    transpose,
)
from plainopt.dsl.core.tree import NONNEGATIVE, Atom, Node, constant, literal
from plainopt.dsl.core.values import Facts

LONGEST_CHAIN = 200  # Of a sum or maximum, so that looking along it at each link takes linear time.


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


def is_simple(node: Node) -> bool:
    """Whether it is a selection of one variable, times data, plus data."""
    while node.degree == 1 and node.children:
        varying = [child for child in node.children if child.degree]
        if len(varying) > 1 or not (isinstance(node.op, (Selection, Add)) or scaled(node)[1] is not node):
            return False
        node = varying[0]
    return node.degree == 1


def _ratio(a: Node, b: Node) -> int:
    """1 or −1 if b is ±a, whatever the order of their terms; else 0."""
    own, other = _coefficients(a), _coefficients(b)
    return 1 if own == other else -1 if own == {node: -factor for node, factor in other.items()} else 0


def _coefficients(root: Node) -> dict[Node, complex]:
    found: dict[Node, complex] = defaultdict(float)
    pending: list[tuple[complex, Node]] = [(1, root)]
    for factor, node in pending:
        if isinstance(node.op, Add) and len(pending) < LONGEST_CHAIN:
            pending += [(sign * factor, term) for sign, term in summands(node)]
        elif node.op is MULTIPLY and (number := literal(node.children[0])) is not None:
            pending.append((factor * number, node.children[1]))
        elif (number := literal(node)) is not None:
            found[ONE] += factor * number
        else:
            found[node] += factor
    return found


def as_band(node: Node, facts: Facts) -> Node:
    """|r| + data, however its sides were moved or scaled."""
    factor, core, rest = ONE, node, []
    while core.degree > 1 and core.op is not ABS:
        own, core = scaled(core)
        factor, terms = factor * own, summands(core)
        varying = [(sign, term) for sign, term in terms if term.degree]
        if len(varying) > 1 or (len(terms) == 1 and core.op is not ABS):
            return node
        rest += [sign * factor * term for sign, term in terms if not term.degree]
        factor, core = varying[0][0] * factor, varying[0][1]
    if core.op is not ABS or core.children[0].degree != 1 or not facts.sign(factor) & NONNEGATIVE:
        return node
    return add([ABS(factor * core.children[0]), *rest])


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
        if type(x.op) is Exp:  # As in log(softmax(z)).
            return x.children[0]
        if type(x.op) is Sigmoid:
            return -Softplus()(-x.children[0])
        if type(x.op) is Sum and type(x.children[0].op) is Exp and x.children[0].size:
            return LogSumExp()(as_rows(x.children[0].children[0], x.op.axes))
    if op is DIVIDE and literal(x) == 1 and (z := _beside_one(node.children[1], 1, Exp)):
        return Sigmoid()(-z)
    if op is MULTIPLY and x.degree and node.children[1].degree:
        (c, a), (d, b) = sorted(map(scaled, node.children), key=lambda pair: type(pair[1].op) is Log)
        if type(b.op) is Log and (inner := scaled(b.children[0]))[1] is a:
            return (c * d) * (XLogX()(a) if inner[0] is ONE else XLogX()(b.children[0]) / inner[0])
    return node


def as_rows(node: Node, axes: tuple[int, ...]) -> Node:
    """With the given axes as one last axis."""
    others = [axis for axis in range(node.ndim) if axis not in axes]
    count = math.prod(node.shape[axis] for axis in axes)
    return reshape(transpose(node, [*others, *axes]), [*(node.shape[axis] for axis in others), count])


def relaxed(node: Node) -> Node:
    if type(node.op) is Nonzero and node.degree:
        return ABS(*node.children)
    return NuclearNorm()(*node.children) if type(node.op) is Rank and node.degree else node


def two_sided(node: Node) -> Node:
    """max |r| as max(r, −r), which needs one further unknown and not one for each row, but hides the sign."""
    if node.op is LARGEST and node.degree and (size := node.children[0]).op is ABS:
        return LARGEST(concatenate([size.children[0], -size.children[0]], -1))
    return node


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
    if (
        node.degree > 1 and 0 in node.children[0].shape and node.children[0].degree
    ):  # Of no entries, so that nothing in it varies.
        return op(*[child if child.size else constant(np.zeros(child.shape)) for child in node.children])
    if isinstance(op, Part):
        return _part(node)
    if op is MULTIPLY and node.children[0].degree and node.children[1].degree:
        return _product_as_square(node) or stable(node)
    if op is SQUARE:
        return _square_of_norm(node) or node
    if op is ABS:
        return smooth_modulus(node)
    if op is MAXIMUM:
        floor, other = sorted(node.children, key=lambda child: child.degree)
        return _largest(node) if floor.degree else POSITIVE(other - floor) + floor
    if type(op) is GeneralPower:
        base, exponent = node.children
        if not (exponent.degree or exponent.shape or exponent.complex):
            return power(base, float(facts.exact(exponent)))
    if isinstance(op, SquaredDistances):
        return op.expansion(*node.children)
    if type(op) is Nearest:
        return -LARGEST(-SquaredDistances()(*node.children))
    return stable(node)


def _largest(node: Node) -> Node:
    """The larger of two that vary. A chain of them is one reduction, as if it had been written over an array."""
    a, b = node.children
    if a.degree == b.degree == 1 and _ratio(a, b) == -1:
        return ABS(a)
    sizes = all((side.children[0] if side.op is LARGEST else side).op is ABS for side in (a, b))
    parts: list[Node] = []
    for side in (a, b):
        rows, chained = (side.children[0], True) if side.op is LARGEST else (side, False)
        rows = rows.children[0] if sizes else rows
        rows = rows if chained else reshape(rows, (*side.shape, 1))
        rows = broadcast(rows, (*node.shape, rows.shape[-1]))
        joined = isinstance(rows.op, Concatenate) and rows.op.axis == node.ndim and len(rows.children) < LONGEST_CHAIN
        parts += rows.children if joined else [rows]
    return LARGEST(ABS(concatenate(parts, -1)) if sizes else concatenate(parts, -1))


def _part(node: Node) -> Node:
    """A real part moves below sums and real factors, so that the real terms among them keep their curvature."""
    (z,) = node.children
    if not z.complex:
        return imaginary(z) if type(node.op) is Imaginary else z
    if type(node.op) is not Real or z.degree <= 1:
        return node
    if isinstance(z.op, (Add, Monotone)):
        return z.op(*map(real, z.children))
    factor, core = scaled(z)
    return node if core is z or factor.complex else factor * real(core)


def _product_as_square(node: Node) -> Node | None:
    """a · a, or a · conj(a)."""
    (c, a), (d, b) = sorted(map(scaled, node.children), key=lambda pair: type(pair[1].op) is Conjugate)
    if sign := 1 if a is b else isinstance(a.op, Add) and isinstance(b.op, Add) and _ratio(a, b):
        return (sign * c * d) * SQUARE(a)
    if type(b.op) is Conjugate:
        factor, core = scaled(b.children[0])
        if core is a:
            return (c * d * conjugate(factor)) * squared_modulus(a)
    return None


def _square_of_norm(node: Node) -> Node | None:
    factor, norm = scaled(node.children[0])
    if norm.op is ABS:
        return SQUARE(factor) * SQUARE(*norm.children)
    if type(norm.op) is not Norm2:
        return None
    (rows,) = norm.children
    parts = rows.children if isinstance(rows.op, Concatenate) and rows.op.axis == norm.ndim else [rows]
    squares = [SQUARE(reshape(p, norm.shape)) if p.shape[-1] == 1 else total(SQUARE(p), [-1]) for p in parts]
    return add(squares) if factor is ONE else SQUARE(factor) * add(squares)
