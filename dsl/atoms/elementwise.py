"""Smooth functions, entry by entry."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from plainopt.dsl.core import arithmetic
from plainopt.dsl.core.arithmetic import Elementwise
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import CONCAVE, CONVEX, INCREASING, LIKE_ABS, NONNEGATIVE, UNKNOWN, Node, Signs
from plainopt.dsl.surface.conversion import numbers, real_numbers
from plainopt.dsl.surface.expr import Expr, Operand
from plainopt.dsl.surface.operators import entrywise
from plainopt.dsl.surface.table import function

__all__ = [
    "acos", "asin", "atan", "atan2", "conj", "cos", "cosh", "erf", "exp", "imag", "lgamma", "log", "log1p", "log10",
    "real", "sigmoid", "sin", "sinh", "softplus", "sqrt", "tan", "tanh",
]  # fmt: skip


class Unary(Elementwise):
    real_only = False
    keeps_sign = False
    typeset = ""

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return getattr(sympy, self.name)(*entries) if hasattr(sympy, self.name) else None

    def partial(self, y: Node, k: int) -> Node:
        return self.derivative(y.children[0], y)

    def derivative(self, x: Node, y: Node) -> Node:
        raise NotImplementedError

    def sign_of(self, node: Node, known: Signs) -> int:
        return known.sign(node.children[0]) if self.keeps_sign else self.sign


def unary(atom: Unary) -> Callable[[Operand], Expr]:
    """Enters an atom in the language under its name."""

    def call(x: Operand) -> Expr:
        given = real_numbers(x, f"`{atom.name}`") if atom.real_only else numbers(x)
        return given.with_node(atom(given.node), given.axes)

    call.__name__ = call.__qualname__ = atom.name
    call.__doc__ = atom.__doc__
    return function(atom.latex, typeset=atom.typeset)(call)


def special(name: str, *arguments: Any) -> Any:
    import scipy.special

    return getattr(scipy.special, name)(*arguments)


class Exp(Unary):
    """The exponential."""

    name, latex, ufunc = "exp", r"e^{x}", np.exp
    typeset = "e^{#1}"
    curvature, sign, monotonicity = CONVEX, NONNEGATIVE, INCREASING

    def derivative(self, x: Node, y: Node) -> Node:
        return y


class Log(Unary):
    """The natural logarithm."""

    name, latex, ufunc, domain = "log", r"\log x", np.log, "a positive argument"
    curvature, monotonicity = CONCAVE, INCREASING

    def derivative(self, x: Node, y: Node) -> Node:
        return 1 / x


class Log1p(Unary):
    """log(1 + x), accurate for small x."""

    name, latex, ufunc, domain = "log1p", r"\log(1 + x)", np.log1p, "an argument above -1"
    typeset = r"\log\left( 1 + @1 \right)"
    curvature, monotonicity, keeps_sign = CONCAVE, INCREASING, True

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return sympy.log(1 + entries[0])

    def derivative(self, x: Node, y: Node) -> Node:
        return 1 / (1 + x)


class Sin(Unary):
    """The sine, of radians."""

    name, latex, ufunc = "sin", r"\sin x", np.sin

    def derivative(self, x: Node, y: Node) -> Node:
        return Cos()(x)


class Cos(Unary):
    """The cosine, of radians."""

    name, latex, ufunc = "cos", r"\cos x", np.cos

    def derivative(self, x: Node, y: Node) -> Node:
        return -Sin()(x)


class Tan(Unary):
    """The tangent, of radians."""

    name, latex, ufunc = "tan", r"\tan x", np.tan

    def derivative(self, x: Node, y: Node) -> Node:
        return 1 + y**2


class Asin(Unary):
    """The inverse sine."""

    name, latex, ufunc, domain = "asin", r"\arcsin x", np.arcsin, "an argument from -1 to 1"
    real_only = keeps_sign = True

    def derivative(self, x: Node, y: Node) -> Node:
        return (1 - x**2) ** -0.5


class Acos(Unary):
    """The inverse cosine."""

    name, latex, ufunc, domain = "acos", r"\arccos x", np.arccos, Asin.domain
    real_only, sign = True, NONNEGATIVE

    def derivative(self, x: Node, y: Node) -> Node:
        return -((1 - x**2) ** -0.5)


class Atan(Unary):
    """The inverse tangent."""

    name, latex, ufunc = "atan", r"\arctan x", np.arctan
    real_only = keeps_sign = True

    def derivative(self, x: Node, y: Node) -> Node:
        return 1 / (1 + x**2)


class Sinh(Unary):
    """The hyperbolic sine."""

    name, latex, ufunc, keeps_sign = "sinh", r"\sinh x", np.sinh, True

    def derivative(self, x: Node, y: Node) -> Node:
        return Cosh()(x)


class Cosh(Unary):
    """The hyperbolic cosine."""

    name, latex, ufunc = "cosh", r"\cosh x", np.cosh
    curvature, sign, monotonicity = CONVEX, NONNEGATIVE, LIKE_ABS

    def derivative(self, x: Node, y: Node) -> Node:
        return Sinh()(x)


class Tanh(Unary):
    """The hyperbolic tangent."""

    name, latex, ufunc, keeps_sign = "tanh", r"\tanh x", np.tanh, True

    def derivative(self, x: Node, y: Node) -> Node:
        return 1 - y**2


class Erf(Unary):
    """The error function."""

    name, latex = "erf", r"\operatorname{erf} x"
    real_only = keeps_sign = True

    def value(self, x: Array) -> Any:
        return special("erf", x)

    def derivative(self, x: Node, y: Node) -> Node:
        return 2 / math.sqrt(math.pi) * Exp()(-(x**2))


class LogGamma(Unary):
    """The logarithm of the gamma function's size."""

    name, latex, real_only, domain = "lgamma", r"\log|\Gamma(x)|", True, "an argument other than 0, -1, -2, …"

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return sympy.loggamma(*entries)

    def value(self, x: Array) -> Any:
        return special("gammaln", x)

    def derivative(self, x: Node, y: Node) -> Node:
        return Polygamma(0)(x)


class Polygamma(Unary):
    name = "polygamma"

    def __init__(self, order: int) -> None:
        self.order = order

    def value(self, x: Array) -> Any:
        return special("polygamma", self.order, x) if self.order else special("digamma", x)

    def derivative(self, x: Node, y: Node) -> Node:
        return Polygamma(self.order + 1)(x)


class Sigmoid(Unary):
    """The logistic function."""

    name, latex, real_only, sign = "sigmoid", r"\frac{1}{1 + e^{-x}}", True, NONNEGATIVE

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return 1 / (1 + sympy.exp(-entries[0]))

    def value(self, x: Array) -> Any:
        return 1 / (1 + np.exp(-x))

    def derivative(self, x: Node, y: Node) -> Node:
        return y * self(-x)  # y (1 - y) would lose its digits where y is near 1.


class Softplus(Unary):
    """log(1 + exp(x)), without overflow."""

    name, latex, real_only = "softplus", r"\log(1 + e^{x})", True
    typeset = r"\log\left( 1 + e^{#1} \right)"
    curvature, sign, monotonicity = CONVEX, NONNEGATIVE, INCREASING

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return sympy.log(1 + sympy.exp(*entries))

    def value(self, x: Array) -> Any:
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))

    def derivative(self, x: Node, y: Node) -> Node:
        return Sigmoid()(x)


class XLogX(Unary):
    """x log x, and 0 at 0."""

    name, latex, curvature, domain = "x * log(x)", r"x \log x", CONVEX, "an argument that is not negative"

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return entries[0] * sympy.log(*entries)

    def value(self, x: Array) -> Any:
        return np.where(x == 0, 0, x * np.log(x))

    def derivative(self, x: Node, y: Node) -> Node:
        return 1 + Log()(x)


class Atan2(Elementwise):
    name, ufunc = "atan2", np.arctan2

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return sympy.atan2(*entries)

    def partial(self, y: Node, k: int) -> Node:
        rise, run = y.children
        return (-rise if k else run) / (rise**2 + run**2)


class GeneralPower(Elementwise):
    """With an exponent that is not written as one number."""

    name, ufunc, domain = "^", np.power, arithmetic.Power.domain

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        return sympy.Pow(*entries)

    def partial(self, y: Node, k: int) -> Node:
        base, exponent = y.children
        if k:
            return Vanishing()(y, Log()(base))  # A power law that is fitted through t = 0 has slope 0 there.
        return Vanishing()(exponent, self(base, exponent - 1))

    def sign_of(self, node: Node, known: Signs) -> int:
        return NONNEGATIVE if known.sign(node.children[0]) & NONNEGATIVE else UNKNOWN


class Vanishing(Elementwise):
    """a · b, and 0 where a is, even if b is infinite there."""

    name = "*"

    def value(self, a: Array, b: Array) -> Any:
        return np.where(a == 0, 0, a * b)

    def partial(self, y: Node, k: int) -> Node:
        other = y.children[1 - k]
        return other if k else Finite()(other)


class Finite(Unary):
    """The argument, and 0 where that is infinite."""

    name = "finite"

    def value(self, x: Array) -> Any:
        return np.where(np.isinf(x), 0, x)

    def derivative(self, x: Node, y: Node) -> Node:
        return arithmetic.ONE


exp = unary(Exp())
log = unary(Log())
log1p = unary(Log1p())
sin = unary(Sin())
cos = unary(Cos())
tan = unary(Tan())
asin = unary(Asin())
acos = unary(Acos())
atan = unary(Atan())
sinh = unary(Sinh())
cosh = unary(Cosh())
tanh = unary(Tanh())
erf = unary(Erf())
lgamma = unary(LogGamma())
sigmoid = unary(Sigmoid())
softplus = unary(Softplus())


@function(r"\sqrt{x}", typeset=r"\sqrt{#1}")
def sqrt(x: Operand) -> Expr:
    """The square root."""
    return numbers(x) ** 0.5


@function(r"\log_{10} x", typeset=r"\log_{10}\left( #1 \right)")
def log10(x: Operand) -> Expr:
    """The logarithm to base 10."""
    return log(x) / math.log(10)


@function(r"\operatorname{atan2}(y, x)")
def atan2(y: Operand, x: Operand) -> Expr:
    """The angle of the point (x, y), from -π to π."""
    return entrywise(Atan2(), [real_numbers(y, "`atan2`"), real_numbers(x, "`atan2`")], "`atan2`")


@function(r"\operatorname{Re} z", typeset=r"\operatorname{Re}\left( #1 \right)")
def real(z: Operand) -> Expr:
    """The real part."""
    return entrywise(arithmetic.real, [z], "`real`")


@function(r"\operatorname{Im} z", typeset=r"\operatorname{Im}\left( #1 \right)")
def imag(z: Operand) -> Expr:
    """The imaginary part."""
    return entrywise(arithmetic.imaginary, [z], "`imag`")


@function(r"\bar z", typeset=r"\overline{#1}")
def conj(z: Operand) -> Expr:
    """The complex conjugate."""
    return entrywise(arithmetic.conjugate, [z], "`conj`")
