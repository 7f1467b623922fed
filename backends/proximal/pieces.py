"""The convex functions of one affine map each that a model is the sum of. They see flat real vectors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from plainopt.backends.numerics.certificate import in_dual_cone
from plainopt.backends.proximal.maps import Factor, Map
from plainopt.backends.proximal.roots import Multipliers
from plainopt.dsl.atoms.axes import Reduction
from plainopt.dsl.calculus.derivatives import reverse
from plainopt.dsl.core.arithmetic import NOTHING, ONE
from plainopt.dsl.core.linear import Transpose, concatenate, flatten, total
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.program import expanded
from plainopt.dsl.core.tree import Atom, Node, Rewriter, constant, unknown
from plainopt.dsl.core.values import Values
from plainopt.dsl.structure.form import Cone

MOST_NEWTON_STEPS = 40


@dataclass
class Evidence:
    """As a `Candidate` carries it."""

    multipliers: dict[int, Array] = field(default_factory=dict)
    slopes: dict[Node, Array] = field(default_factory=dict)

    def add(self, node: Node, slope: Array) -> None:
        slope = slope.reshape(node.children[0].shape)
        self.slopes[node] = self.slopes[node] + slope if node in self.slopes else slope


Report = Callable[[Array, Evidence], None]


class Piece:
    """`map` is that of `argument`. `report` puts a subgradient into the terms of the normal form."""

    map: Map
    is_set = False  # Its value is 0 on a set, and infinite outside.

    def __init__(self, argument: Node, report: Report | None = None) -> None:
        self.argument, self.report_shaped = argument, report

    def shaped(self, z: Array) -> Array:
        return (z.view(complex) if self.argument.complex else z).reshape(self.argument.shape)

    def flat(self, z: Array) -> Array:
        return np.ascontiguousarray(z, complex if self.argument.complex else float).reshape(-1).view(float)

    def value(self, z: Array) -> float:
        """That of a set is 0 outside it too."""
        return 0.0

    def prox(self, v: Array, step: float) -> Array:
        raise NotImplementedError

    def gap(self, at: Array, z: Array, y: Array) -> tuple[float, float]:
        """By how much its value at a point exceeds the tangent of slope y at z; and that value."""
        value = self.value(at)
        return abs(value - self.value(z) - float(y @ (at - z))), value

    def report(self, y: Array, evidence: Evidence) -> None:
        if self.report_shaped:
            self.report_shaped(self.shaped(y), evidence)


class Kinked(Piece):
    """Σ max(low · z, high · z). Infinite slopes make it an inequality or an equation."""

    def __init__(self, argument: Node, low: Factor, high: Factor, report: Report) -> None:
        super().__init__(argument, report)
        self.low, self.high, self.is_set = low, high, bool(np.isinf(high).all())
        self.is_equation = bool(np.isinf(low).all())

    def value(self, z: Array) -> float:
        return 0.0 if self.is_set else float(np.maximum(self.low * z, self.high * z).sum())

    def prox(self, v: Array, step: float) -> Array:
        return v - np.clip(v, step * self.low, step * self.high)  # type: ignore[no-any-return]


class Semidefinite(Piece):
    is_set = True

    def prox(self, v: Array, step: float) -> Array:
        return self.flat(-in_dual_cone(-self.shaped(v), Cone.NEGATIVE_SEMIDEFINITE))


class Norm(Piece):
    """Σ weight · atom(z), for a reduction that has a kink at 0. With `of_sizes`, the atom is applied to |z|.

    A transposed argument keeps its order in memory, so that the short rows of an image's gradient are not interleaved.
    """

    def __init__(self, node: Node, argument: Node, weight: Array, report: Report, *, of_sizes: bool = False) -> None:
        self.order = argument.op.order if isinstance(argument.op, Transpose) else None
        super().__init__(argument.children[0] if self.order else argument, report)
        self.node, self.atom, self.weight, self.of_sizes = node, node.op, weight, of_sizes

    def shaped(self, z: Array) -> Array:
        return super().shaped(z).transpose(self.order) if self.order else super().shaped(z)

    def flat(self, z: Array) -> Array:
        return super().flat(z.transpose(np.argsort(self.order)) if self.order else z)

    def values(self, z: Array) -> Array:
        return np.asarray(self.weight * self.atom.value(np.abs(self.shaped(z)) if self.of_sizes else self.shaped(z)))

    def value(self, z: Array) -> float:
        return float(self.values(z).sum())

    def prox(self, v: Array, step: Factor) -> Array:
        rows = self.shaped(v)
        found = self.atom.prox(np.abs(rows) if self.of_sizes else rows, np.asarray(step * self.weight))
        assert found is not None
        return self.flat(np.sign(rows) * np.maximum(found, 0) if self.of_sizes else found)


class Local:
    """A smooth piece at a point."""

    def __init__(self, piece: Smooth, z: Array) -> None:
        self.piece, self.z = piece, z
        self.at = piece.values.at({piece.z: piece.shaped(z)})
        self.value = float(self.at(piece.function))

    def _flat(self, array: Array) -> Array:
        return self.piece.flat(np.broadcast_to(array, self.piece.argument.shape))

    @cached_property
    def gradient(self) -> Array:
        return self._flat(self.at(self.piece.gradient))

    @cached_property
    def bend(self) -> Factor:
        """The Hessian's diagonal, or something like it."""
        found = np.broadcast_to(self.at(self.piece.bend), self.piece.argument.shape).reshape(-1)
        if not math.isfinite(found.sum()):  # As that of |z|^1.5 is at 0.
            found = np.where(np.isfinite(found), found, found[np.isfinite(found)].max(initial=1))
        return found.repeat(2) if self.piece.argument.complex else found

    def times(self, direction: Array) -> Array:
        vector, product = self.piece.product
        return self._flat(self.at.at(self.at.known | {vector: self.piece.shaped(direction)})(product))


class Smooth(Piece):
    """Σ weight · node, with derivatives by the atoms' own rules. They are entry by entry, unless `coupled`."""

    def __init__(self, node: Node, argument: Node, weight: Array, values: Values, report: Report | None = None) -> None:
        super().__init__(argument, report)
        self.node, self.weight, self.values, self.written = node, weight, values, argument
        self.z, self.coupled = unknown(argument.shape, argument.complex), isinstance(node.op, Reduction)
        self.has_prox = node.children[0] is argument and type(node.op).prox is not Atom.prox
        self._merged = Rewriter()
        self._last: Array | None = None

    @cached_property
    def _own(self) -> Node:
        return Rewriter(replace={self.written: self.z})(self.node)

    @cached_property
    def function(self) -> Node:
        return Rewriter(expanded)(total(constant(self.weight) * self._own))

    @cached_property
    def gradient(self) -> Node:
        return self._merged(reverse({self._own: constant(self.weight)}, [self.z])[0] or NOTHING)

    @cached_property
    def bend(self) -> Node:
        if isinstance(op := self._own.op, Reduction):
            return self._merged(op.spread(constant(self.weight)) * op.bend(self._own))
        return reverse({self.gradient: ONE}, [self.z])[0] or NOTHING

    @cached_property
    def product(self) -> tuple[Node, Node]:
        vector = unknown(self.z.shape, self.z.complex)
        return vector, reverse({self.gradient: vector}, [self.z])[0] or NOTHING

    def at(self, z: Array) -> Local:
        return Local(self, z)

    def inside(self) -> Array:
        """A point of its domain."""
        shape = self.argument.shape
        return self.flat(np.eye(shape[0]) if self.node.op.symmetric else np.ones(shape))

    def value(self, z: Array) -> float:
        return self.at(z).value

    def prox(self, v: Array, step: float) -> Array:
        if self.has_prox:
            parameters = map(self.values, self.node.children[1:])
            found = self.node.op.prox(self.shaped(v), np.asarray(step * self.weight), *parameters)
            assert found is not None
            return self.flat(found)
        here = self.at(self.inside() if self._last is None else self._last)
        for _ in range(MOST_NEWTON_STEPS):
            move = (v - here.z - step * here.gradient) / (1 + step * here.bend)
            enough, length = step * here.value + (here.z - v) @ (here.z - v) / 2, float(move @ move)
            if length <= 1e-20 * float(here.z @ here.z):
                break
            for share in 0.5 ** np.arange(30):
                there = self.at(z := here.z + share * move)
                if step * there.value + (z - v) @ (z - v) / 2 <= enough + 1e-13 * abs(enough):
                    here = there
                    break
            if self._last is not None and length <= 1e-4 * float((here.z - self._last) @ (here.z - self._last)):
                break
        self._last = here.z
        return here.z


class Length(Smooth):
    """Of a residual that is not 0. Its Hessian is singular, so it has the curvature of reweighted least squares."""

    def __init__(self, norm: Norm, values: Values) -> None:
        super().__init__(norm.node, norm.node.children[0], norm.weight, values)
        self.map, self.coupled = norm.map, False


class LocalSquare(Local):
    def __init__(self, piece: Square, z: Array) -> None:
        self.piece, self.z, self.bend = piece, z, piece.curvature
        self.gradient = piece.curvature * z
        self.value = float(self.gradient @ z) / 2


class Square(Smooth):
    @cached_property
    def curvature(self) -> Factor:
        return 2 * (self.weight.reshape(-1) if self.weight.shape else float(self.weight))

    def at(self, z: Array) -> Local:
        return LocalSquare(self, z)


class Ball(Piece):
    """The set where the values of some pieces add up to at most `radius`, or each row's value of one does."""

    is_set = True

    def __init__(self, inner: Sequence[Piece], radius: Array, condition: int) -> None:
        super().__init__(concatenate([flatten(piece.argument) for piece in inner]))
        self.inner, self.radius, self.condition = inner, radius, condition
        sizes = np.cumsum([0, *(piece.argument.size * (1 + piece.argument.complex) for piece in inner)])
        self.rows = [slice(*edges) for edges in pairwise(sizes.tolist())]
        self.multipliers, self.step = Multipliers(radius.size, signed=False), 1.0

    def prox(self, v: Array, step: float) -> Array:
        z, radius, self.step = np.empty_like(v), self.radius.reshape(-1), step

        def excess(multipliers: Array) -> tuple[Array, Array]:
            used: Factor = 0.0
            for piece, rows in zip(self.inner, self.rows):
                if isinstance(piece, Norm) and self.radius.size > 1:
                    z[rows] = piece.prox(v[rows], multipliers.reshape(self.radius.shape))
                    used = piece.values(z[rows]).reshape(-1)
                else:
                    z[rows] = piece.prox(v[rows], float(multipliers[0])) if multipliers[0] else v[rows]
                    used = used + piece.value(z[rows])
            return used - radius, np.abs(used) + np.abs(radius)

        self.multipliers.search(excess, lambda: float(v @ v) / (float(np.abs(radius).sum()) or 1) / 10)
        return z

    def report(self, y: Array, evidence: Evidence) -> None:
        evidence.multipliers[self.condition] = self.multipliers.value.reshape(self.radius.shape) / self.step
        for piece, rows in zip(self.inner, self.rows):
            piece.report(y[rows], evidence)
