"""Robust losses: functions of a residual that grow more slowly than its square."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from plainopt.dsl.atoms.elementwise import Log1p
from plainopt.dsl.atoms.piecewise import ABS, MAXIMUM
from plainopt.dsl.core.arithmetic import ONE, Elementwise
from plainopt.dsl.core.conditions import Exceeds
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import CONVEX, LIKE_ABS, NONNEGATIVE, Node, constant
from plainopt.dsl.core.values import Values
from plainopt.dsl.surface.conversion import numbers, real_numbers
from plainopt.dsl.surface.expr import Expr, Operand
from plainopt.dsl.surface.operators import entrywise
from plainopt.dsl.surface.table import function

__all__ = ["cauchy", "huber", "student_t", "tukey"]


class Loss(Elementwise):
    """ρ(r), with a scale that is data. It is defined by `expansion`, `weight` and `bend`."""

    sign = NONNEGATIVE

    def value(self, r: Array, scale: Array) -> Any:
        return Values()(self.expansion(constant(r), constant(scale)))

    def expansion(self, *children: Node) -> Node:
        raise NotImplementedError

    def weight(self, r: Node, scale: Node) -> Node:
        """ρ′(r) / r, which reweighted least squares gives the residual."""
        raise NotImplementedError

    def bend(self, r: Node, scale: Node) -> Node:
        """ρ″(r) over that weight."""
        raise NotImplementedError

    def partial(self, y: Node, k: int) -> Node:
        return self.weight(*y.children) * y.children[0]


def loss(atom: Loss) -> Callable[[Operand, Operand], Expr]:
    def call(r: Operand, scale: Operand) -> Expr:
        residual, given = numbers(r), real_numbers(scale, f"The scale of `{atom.name}`")
        given.require(
            lambda value: ~(value <= 0),
            f"The scale of `{atom.name}` must be positive, and `{given.text}` is not.",
            "Give a number, such as the size of a typical residual.",
        )
        return entrywise(lambda r, c: atom(ABS(r) if r.complex else r, c), [residual, given], f"`{atom.name}`")

    call.__name__ = call.__qualname__ = atom.name
    call.__doc__ = atom.__doc__
    return function(atom.latex)(call)


def _smaller(a: Node, b: Node) -> Node:
    return -MAXIMUM(-a, -b)


class Huber(Loss):
    """r²/2 while |r| is at most the scale d, then d(|r| − d/2)."""

    name, latex = "huber", r"\begin{cases} r^2/2 & |r| \le d \\ d(|r| - d/2) & |r| > d \end{cases}"
    curvature, monotonicity = CONVEX, LIKE_ABS

    def expansion(self, *children: Node) -> Node:
        r, d = children
        capped = _smaller(ABS(r), d)
        return capped * (ABS(r) - 0.5 * capped)

    def weight(self, r: Node, scale: Node) -> Node:
        return scale / MAXIMUM(scale, ABS(r))

    def bend(self, r: Node, scale: Node) -> Node:
        return Exceeds()(scale, ABS(r))

    def partial(self, y: Node, k: int) -> Node:
        r, d = y.children
        return _smaller(MAXIMUM(r, -d), d)

    def prox(self, v: Array, step: Array, *parameters: Array) -> Array:
        (d,) = parameters
        return np.asarray(np.where(np.abs(v) <= d * (1 + step), v / (1 + step), v - step * d * np.sign(v)))


class StudentT(Loss):
    """log(1 + r²/ν), with the degrees of freedom ν as its scale."""

    name, latex = "student_t", r"\log(1 + r^2/\nu)"

    def expansion(self, *children: Node) -> Node:
        r, nu = children
        return Log1p()(r**2 * (1 / nu))

    def weight(self, r: Node, scale: Node) -> Node:
        return 2 / (scale + r**2)

    def bend(self, r: Node, scale: Node) -> Node:
        return scale * self.weight(r, scale) - 1


class Cauchy(Loss):
    """(c²/2) log(1 + r²/c²), for the scale c."""

    name, latex = "cauchy", r"\frac{c^2}{2} \log(1 + r^2/c^2)"

    def expansion(self, *children: Node) -> Node:
        r, c = children
        return (0.5 * c**2) * StudentT().expansion(r, c**2)

    def weight(self, r: Node, scale: Node) -> Node:
        return (0.5 * scale**2) * StudentT().weight(r, scale**2)

    def bend(self, r: Node, scale: Node) -> Node:
        return StudentT().bend(r, scale**2)


class Tukey(Loss):
    """(c²/6)(1 − (1 − r²/c²)³), and flat past the scale c."""

    name, latex = "tukey", r"\frac{c^2}{6} \left(1 - (1 - r^2/c^2)_+^3\right)"

    def share(self, r: Node, c: Node) -> Node:
        return _smaller(r**2 * (1 / c**2), ONE)

    def expansion(self, *children: Node) -> Node:
        u = self.share(*children)
        return (children[1] ** 2 / 6) * (u * (3 + u * (u - 3)))  # Multiplied out, since 1 − (…)³ cancels near 0.

    def weight(self, r: Node, scale: Node) -> Node:
        return (1 - self.share(r, scale)) ** 2

    def bend(self, r: Node, scale: Node) -> Node:
        u = self.share(r, scale)
        return (1 - 5 * u) / MAXIMUM(1 - u, constant(1e-16))


huber = loss(Huber())
cauchy = loss(Cauchy())
student_t = loss(StudentT())
tukey = loss(Tukey())
