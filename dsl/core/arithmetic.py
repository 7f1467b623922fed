"""Elementwise atoms in general, and the arithmetic that derivative rules are written in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plainopt.dsl.core.limits import require_room
from plainopt.dsl.core.linear import broadcast, is_scattered, positions, scattered_sum, unbroadcast
from plainopt.dsl.core.matrix import Array, Matrix, Sparse, is_sparse
from plainopt.dsl.core.tree import (
    AFFINE,
    CONCAVE,
    CONVEX,
    DECREASING,
    INCREASING,
    NONNEGATIVE,
    NONPOLYNOMIAL,
    NONPOSITIVE,
    UNKNOWN,
    ZERO,
    Atom,
    Evaluate,
    Node,
    Shape,
    Signs,
    Step,
    constant,
    flipped,
    literal,
    times,
    varies,
)

ONE, MINUS_ONE, NOTHING = constant(1.0), constant(-1.0), constant(0.0)
WIDEST_MERGE = 32  # Sums merge up to this many terms, so that adding one at a time takes linear time.


class Elementwise(Atom):
    """Applies to each entry alone, broadcasting as NumPy does. It is defined by `ufunc` or `value`, and `partial`."""

    ufunc: Any = None

    def shape(self, *children: Node) -> Shape:
        shape = children[0].shape
        for child in children:
            if child.shape and child.shape != shape:
                shape = np.broadcast_shapes(shape, child.shape) if shape else child.shape
        return shape

    def value(self, *arguments: Any) -> Any:
        return self.ufunc(*arguments)

    def steps(self, arguments: Sequence[Array], out: Array) -> list[Step]:
        return super().steps(arguments, out) if self.ufunc is None else [(self.ufunc, (*arguments, out))]

    def partial(self, y: Node, k: int) -> Node | None:
        """The derivative of `y` by its child k, as an expression, so that second derivatives need no further rule."""
        raise NotImplementedError

    def pulled(self, node: Node, k: int, cotangent: Node) -> Node | None:
        """The cotangent of child k, row by row: before any sum over broadcast axes."""
        partial = self.partial(node, k)
        return None if partial is None else cotangent * conjugate(partial)

    def reverse(self, node: Node, k: int, cotangent: Node) -> Node | None:
        pulled = self.pulled(node, k, cotangent)
        return None if pulled is None else unbroadcast(pulled, node.shape, node.children[k].shape)

    def forward(self, node: Node, k: int, jacobian: Matrix, value: Evaluate) -> Matrix:
        partial = self.partial(node, k)
        if partial is None:
            return Matrix(node.size, jacobian.width)
        if node.children[k].shape != node.shape:
            require_room(node.size)
            jacobian = jacobian.take(np.broadcast_to(positions(node.children[k].shape), node.shape).ravel())
        if partial is ONE:
            return jacobian
        factor = value(partial)
        return jacobian.scale(np.broadcast_to(factor, node.shape).ravel() if factor.shape else factor)

    def keeps_rows(self, node: Node) -> bool:
        return True


class Flat(Elementwise):
    """Piecewise constant."""

    def is_complex(self, *children: Node) -> bool:
        return False

    def partial(self, y: Node, k: int) -> None:
        return None


class Add(Elementwise):
    name, curvature = "+", AFFINE

    def __init__(self, signs: tuple[int, ...]) -> None:
        self.signs = signs

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return self.value(*entries)

    def degree(self, *children: Node) -> int:
        return max(map(varies, children))

    def value(self, *arguments: Any) -> Any:
        result = arguments[0] if self.signs[0] > 0 else -arguments[0]
        for sign, argument in zip(self.signs[1:], arguments[1:]):
            result = result + argument if sign > 0 else result - argument
        return result

    def sparse_value(self, *arguments: Any) -> Sparse:
        return self.value(*arguments) if all(map(is_sparse, arguments)) else None

    def steps(self, arguments: Sequence[Array], out: Array) -> list[Step]:
        terms = list(zip(self.signs, arguments))
        if terms[0][0] < 0:
            terms[:2] = terms[1::-1]
        sign, result = terms[0]
        steps: list[Step] = []
        if sign < 0:
            steps, result = [(np.negative, (result, out))], out
        for sign, argument in terms[1:]:
            steps.append((np.add if sign > 0 else np.subtract, (result, argument, out)))
            result = out
        return steps

    def partial(self, y: Node, k: int) -> Node:
        return ONE if self.signs[k] > 0 else MINUS_ONE

    def sign_of(self, node: Node, known: Signs) -> int:
        result = ZERO
        for sign, child in sorted(zip(self.signs, node.children), key=lambda term: -term[1].degree):
            result = result and result & (known.sign(child) if sign > 0 else flipped(known.sign(child)))
        return result

    def monotonicity_in(self, node: Node, k: int, known: Signs) -> int:
        return INCREASING if self.signs[k] > 0 else DECREASING


class Bilinear(Atom):
    """Linear in each of two arguments, with no negative coefficient of its own."""

    def degree(self, *children: Node) -> int:
        return min(children[0].degree + children[1].degree, NONPOLYNOMIAL)

    def sign_of(self, node: Node, known: Signs) -> int:
        first, second = sorted(node.children, key=lambda child: -child.degree)
        return known.sign(first) and times(known.sign(first), known.sign(second))

    def curvature_of(self, node: Node, known: Signs) -> int:
        return UNKNOWN if all(child.degree for child in node.children) else AFFINE

    def monotonicity_in(self, node: Node, k: int, known: Signs) -> int:
        return known.sign(node.children[1 - k])


class Multiply(Bilinear, Elementwise):
    name, ufunc = "*", np.multiply

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return sympy.Mul(*entries)

    def sparse_value(self, a: Any, b: Any) -> Sparse:
        return (a.multiply(b) if is_sparse(a) else b.multiply(a)).tocsr() if max(a.ndim, b.ndim) == 2 else None

    def partial(self, y: Node, k: int) -> Node:
        return y.children[1 - k]


class Divide(Elementwise):
    name, ufunc, domain = "/", np.divide, "a divisor that is not zero"

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return entries[0] / entries[1]

    def degree(self, *children: Node) -> int:
        return NONPOLYNOMIAL if children[1].degree else children[0].degree

    def sparse_value(self, a: Any, b: Any) -> Sparse:
        return None if b.shape else a / b.item()

    def partial(self, y: Node, k: int) -> Node:
        return y * (-1 / y.children[1]) if k else 1 / y.children[1]

    def sign_of(self, node: Node, known: Signs) -> int:
        return times(known.sign(node.children[0]), known.sign(node.children[1]))

    def curvature_of(self, node: Node, known: Signs) -> int:
        return UNKNOWN if node.children[1].degree else AFFINE

    def monotonicity_in(self, node: Node, k: int, known: Signs) -> int:
        return known.sign(node.children[1])


class Square(Elementwise):
    name, ufunc = "square", np.square
    curvature, sign = CONVEX, NONNEGATIVE

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return entries[0] ** 2

    def degree(self, *children: Node) -> int:
        return min(2 * children[0].degree, NONPOLYNOMIAL)

    def sparse_value(self, x: Sparse) -> Sparse:
        return x.power(2)

    def partial(self, y: Node, k: int) -> Node:
        return 2 * y.children[0]

    def prox(self, v: Array, step: Array, *parameters: Array) -> Array:
        return np.asarray(v / (1 + 2 * step))

    def monotonicity_in(self, node: Node, k: int, known: Signs) -> int:
        return known.sign(node.children[0])


class Power(Elementwise):
    """A fixed real exponent, other than 0, 1 and 2."""

    name, domain = "^", "a base that is not negative under a fraction, and not zero under a negative exponent"

    def __init__(self, exponent: float) -> None:
        self.exponent = exponent

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return entries[0] ** (sympy.Rational(self.exponent) if self.exponent * 2 in range(-20, 21) else self.exponent)

    def value(self, x: Array) -> Any:
        return x**self.exponent

    def steps(self, arguments: Sequence[Array], out: Array) -> list[Step]:
        (x,) = arguments
        if self.exponent == 3:  # `pow` costs as much as thirty products.
            return [(np.square, (x, out)), (np.multiply, (out, x, out))]
        if self.exponent == 4:
            return [(np.square, (x, out)), (np.square, (out, out))]
        special = {0.5: np.sqrt, -1: np.reciprocal}.get(self.exponent)
        return [(special, (x, out)) if special else (np.power, (x, self.exponent, out))]

    def partial(self, y: Node, k: int) -> Node:
        return 0.5 / y if self.exponent == 0.5 else self.exponent * y.children[0] ** (self.exponent - 1)

    def side(self, node: Node, known: Signs) -> int:
        """The sign of the base, which a fraction's domain settles."""
        return NONNEGATIVE if self.exponent % 1 else known.sign(node.children[0])

    def sign_of(self, node: Node, known: Signs) -> int:
        return self.side(node, known) if self.exponent % 2 else NONNEGATIVE

    def curvature_of(self, node: Node, known: Signs) -> int:
        p = self.exponent
        if 0 < p < 1:
            return CONCAVE
        if p % 2 == 0:
            return CONVEX if p > 0 or self.side(node, known) else UNKNOWN
        return {NONNEGATIVE: CONVEX, NONPOSITIVE: CONCAVE}.get(self.side(node, known), UNKNOWN)

    def monotonicity_in(self, node: Node, k: int, known: Signs) -> int:
        rising = INCREASING if self.exponent % 2 else self.side(node, known)
        if self.exponent > 1 and self.exponent % 1 and not known.sign(node.children[0]) & NONNEGATIVE:
            return (
                UNKNOWN  # It rises only on its domain, and the set where a convex base is in that may be no interval.
            )
        return rising if self.exponent > 0 else flipped(rising)


class Part(Elementwise):
    """Linear over the reals only."""

    curvature = AFFINE
    function: Any

    def degree(self, *children: Node) -> int:
        return children[0].degree

    def is_complex(self, *children: Node) -> bool:
        return False

    def value(self, x: Array) -> Any:
        return type(self).function(x)

    def sparse_value(self, x: Sparse) -> Sparse:
        return self.value(x)

    def forward(self, node: Node, k: int, jacobian: Matrix, value: Evaluate) -> Matrix:
        return jacobian.map(self.value)


class Real(Part):
    name, function, view = "real", np.real, True

    def pulled(self, node: Node, k: int, cotangent: Node) -> Node:
        return cotangent


class Imaginary(Part):
    name, function, view = "imag", np.imag, True

    def pulled(self, node: Node, k: int, cotangent: Node) -> Node:
        return 1j * cotangent


class Conjugate(Part):
    name, function, ufunc = "conj", np.conjugate, np.conjugate

    def is_complex(self, *children: Node) -> bool:
        return True

    def sparse_value(self, x: Sparse) -> Sparse:
        return x.conj()

    def pulled(self, node: Node, k: int, cotangent: Node) -> Node:
        return conjugate(cotangent)


class Where(Elementwise):
    """A condition is 1, 0, or NaN where it rests on a missing value."""

    name = "where"

    def degree(self, *children: Node) -> int:
        return NONPOLYNOMIAL if children[0].degree else max(children[1].degree, children[2].degree)

    def value(self, condition: Array, a: Array, b: Array) -> Any:
        return np.where(condition == 1, a, np.where(condition == 0, b, np.nan))

    def partial(self, y: Node, k: int) -> Node | None:
        return (None, y.children[0], 1 - y.children[0])[k]

    def pulled(self, node: Node, k: int, cotangent: Node) -> Node | None:
        return self(node.children[0], *[(cotangent, NOTHING), (NOTHING, cotangent)][k - 1]) if k else None

    def sign_of(self, node: Node, known: Signs) -> int:
        return known.sign(node.children[1]) & known.sign(node.children[2])

    def curvature_of(self, node: Node, known: Signs) -> int:
        return UNKNOWN if node.children[0].degree else AFFINE

    def monotonicity_in(self, node: Node, k: int, known: Signs) -> int:
        return INCREASING


class Ratio(Elementwise):
    """a / b, and 0 where b is: the slope that is taken at the tip of a cone."""

    name = "/"

    def value(self, a: Array, b: Array) -> Any:
        return a / b if b.all() else np.where(b == 0, 0, a / b)

    def partial(self, y: Node, k: int) -> Node:
        return -self(y, y.children[1]) if k else self(ONE, y.children[1])


MULTIPLY, DIVIDE, SQUARE, WHERE, RATIO = Multiply(), Divide(), Square(), Where(), Ratio()


def summands(node: Node) -> list[tuple[int, Node]]:
    return list(zip(node.op.signs, node.children)) if isinstance(node.op, Add) else [(1, node)]


def add(terms: Sequence[Node], signs: Sequence[int] | None = None) -> Node:
    if len(terms) == 1 and not signs and terms[0].op.number is None:
        return terms[0]
    if len(terms) == 2 and (longer := _appended(terms[0], terms[1], *(signs or (1, 1)))):
        return longer
    flat: list[tuple[int, Node]] = []
    for sign, term in zip(signs or [1] * len(terms), terms):
        if term.op is MULTIPLY and literal(term.children[0]) == -1:
            sign, term = -sign, term.children[1]
        # Only a leading sum is merged: `a + (b - c)` must keep its brackets, which may guard against rounding.
        if not flat and isinstance(term.op, Add) and len(term.children) < WIDEST_MERGE:
            flat = [(sign * inner, child) for inner, child in summands(term)]
        elif literal(term) != 0:
            flat.append((sign, term))
    if len(flat) > WIDEST_MERGE:
        flat = _with_scatters_joined(flat)
    if len(flat) > 1:
        own_signs, own_terms = zip(*flat)
        return Add(own_signs)(*own_terms)
    return NOTHING if not flat else flat[0][1] if flat[0][0] > 0 else -flat[0][1]


def _appended(a: Node, b: Node, first: int, second: int) -> Node | None:
    """Python's `sum` adds one term at a time, and need not look at all the earlier ones again."""
    is_plain = b.op.number is None and (b.op is not MULTIPLY or b.children[0].op.number != -1)
    if not (first > 0 and isinstance(a.op, Add) and len(a.children) < WIDEST_MERGE and a.shape == b.shape and is_plain):
        return None
    return Node(Add((*a.op.signs, second)), (*a.children, b), a.shape, a.complex or b.complex, max(a.degree, b.degree))


def _with_scatters_joined(terms: list[tuple[int, Node]]) -> list[tuple[int, Node]]:
    """The gradient of n lines that each use `x[k]` would otherwise fill n arrays as long as x."""
    alike: dict[tuple[int, Shape], list[Node]] = {}
    others = []
    for sign, term in terms:
        if is_scattered(term):
            alike.setdefault((sign, term.shape), []).append(term)
        else:
            others.append((sign, term))
    if len(terms) - len(others) <= WIDEST_MERGE:
        return terms
    return others + [(sign, scattered_sum(group)) for (sign, _), group in alike.items()]


def multiply(a: Node, b: Node) -> Node:
    first, second = a.op.number, b.op.number
    if second is not None:
        if first is not None:
            return constant(first * second)
        a, b, first = b, a, second
    if first is not None and b.op is MULTIPLY and literal(b.children[0]) is not None:
        return multiply(a * b.children[0], b.children[1])
    return b if first == 1 else MULTIPLY(a, b)


def divide(a: Node, b: Node) -> Node:
    return a if literal(b) == 1 else DIVIDE(a, b)


def power(x: Node, exponent: float) -> Node:
    if exponent == 0:
        return broadcast(ONE, x.shape)
    return x if exponent == 1 else SQUARE(x) if exponent == 2 else Power(exponent)(x)


def real(x: Node) -> Node:
    return Real()(x) if x.complex else x


def imaginary(x: Node) -> Node:
    return Imaginary()(x) if x.complex else broadcast(NOTHING, x.shape)


def conjugate(x: Node) -> Node:
    if isinstance(x.op, Conjugate):
        return x.children[0]
    return Conjugate()(x) if x.complex else x


def squared_modulus(x: Node) -> Node:
    return SQUARE(real(x)) + SQUARE(imaginary(x)) if x.complex else SQUARE(x)
