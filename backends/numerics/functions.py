"""A compiled function on one solve's data: its value, gradient and local model at any point."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from plainopt.backends.numerics.quadratics import Dense, Products, Quadratic
from plainopt.dsl.atoms.matrices import Solve
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.calculus.smooth import SMALL, Coupling, Smooth, coupling
from plainopt.dsl.core.matrix import Array, is_sparse
from plainopt.dsl.core.program import Workspace
from plainopt.dsl.core.tree import Node, varies, walk
from plainopt.dsl.core.values import Values, all_finite
from plainopt.dsl.structure.form import is_linear_in_children

LARGEST_DENSE = 2000  # Unknowns. Beyond, a matrix that is not sparse is known by its products only.
FEW, MOST_COLUMN_WORK = 32, 5e6  # Unknowns; and those times the entries that a gradient computes.


def has_large_transform(roots: Sequence[Node], n: int) -> bool:
    """Whether a Jacobian would hold the matrix of a complex transform that is far dearer than its products."""
    return any(x.op.opaque and x.degree and x.complex and x.size * n > 2e5 for x in walk(roots, enter=varies))


class Point:
    """`size` is the sum of the sizes of the cost's terms. `memo` keeps what has been found out about the point."""

    __slots__ = ("_model", "cost", "function", "gradient", "is_finite", "kept", "memo", "size", "x")

    def __init__(
        self, function: Function, x: Array, cost: float, size: float, gradient: Array, kept: Any = None
    ) -> None:
        self.function, self.x, self.cost, self.size, self.gradient, self.kept = function, x, cost, size, gradient, kept
        self.is_finite = math.isfinite(cost) and (math.isfinite(gradient.dot(gradient)) or all_finite(gradient))
        self._model = kept if isinstance(kept, Quadratic) else None
        self.memo: dict[str, Any] = {}

    @property
    def model(self) -> Quadratic:
        if self._model is None:
            self._model = self.function.model(self)
        return self._model


class Function:
    """`cheap` says that an iteration costs so little that digits beyond the tolerance are worth having."""

    work: Workspace
    cheap: bool
    may_recede = False  # Whether some unknowns may grow without end while the rest have settled.
    last: Point | None = None
    _current: bytes | None = None

    def __init__(self, terms: Sequence[Node], n: int, values: Values) -> None:
        self.n, self.values = n, values
        entries, self.widest = coupling(terms, n, values) if n > SMALL else Coupling(n * n, n)
        self.storage = "dense" if n <= LARGEST_DENSE else "products"  # Of its models' matrix.
        if entries < min(n * n / (4 if n > LARGEST_DENSE / 4 else 16), 2e8):
            self.storage = "sparse"
        if n > SMALL and has_large_transform(terms, n):
            self.storage = "products"

    def value(self, x: Array) -> float:
        if (key := x.tobytes()) != self._current:
            self.work.x[: len(x)], self._current = x, key
            self.outputs = self.work.run()
        return float(self.outputs[0])

    def cost(self, x: Array) -> float:
        """Infinite outside the domain."""
        return value if math.isfinite(value := self.value(x)) else math.inf

    def rough_cost(self, x: Array) -> float:
        """Enough to choose a start by."""
        return self.cost(x)

    def is_finite(self, x: Array) -> bool:
        return self.rough_cost(x) < math.inf

    def at(self, x: Array) -> Point:
        if self.last is None or (self.last.x is not x and self.last.x.tobytes() != x.tobytes()):
            self.value(x)
            self.last = self._point(x)
        return self.last

    def forget(self) -> None:
        """After a change to the function itself."""
        self.last = self._current = None

    def _point(self, x: Array) -> Point:
        raise NotImplementedError

    def model(self, point: Point) -> Quadratic:
        raise NotImplementedError

    def curvature(self, point: Point) -> Quadratic:
        """The model with the true Hessian."""
        return point.model

    def sharpen(self, point: Point) -> Point:
        """The point with a more exact model, if its own is not good enough to finish with."""
        return point


class SmoothFunction(Function):
    def __init__(self, plan: Smooth, values: Values) -> None:
        super().__init__([plan.function], plan.layout.size, values)
        self.plan = plan
        self.work = plan.first.bind(values)
        self.cheap = plan.first.entries * min(self.n, 100) < 1e7

    @cached_property
    def _jacobians(self) -> Jacobians:
        return Jacobians(self.plan.layout, self.values)

    @cached_property
    def solves(self) -> bool:
        """Whether it solves with a matrix that varies, through which the chain rule on matrices is dear."""
        matrices = [node.children[0] for node in walk([self.plan.function], enter=varies) if type(node.op) is Solve]
        return self.storage == "dense" and any(matrix.degree and matrix.size > SMALL for matrix in matrices)

    @cached_property
    def _has_cheap_columns(self) -> bool:
        """Whether a product for each unknown is the faster way to the Hessian, as it is for few in nested functions."""
        if self.n > FEW or self.n * self.plan.first.entries > MOST_COLUMN_WORK:
            return False
        curved = [node for node in walk([self.plan.function], enter=varies) if not is_linear_in_children(node)]
        return any(child.degree > 1 for node in curved for child in node.children)

    @cached_property
    def _second(self) -> Workspace | None:
        return self.plan.second.bind(self.values) if self.plan.second else None

    @cached_property
    def _product(self) -> Workspace:
        return self.plan.product.bind(self.values)

    @property
    def smooth(self) -> SmoothFunction:
        return self

    def configure(self, settings: Array) -> None:
        self.work.x[self.n :] = settings
        self.forget()

    def _point(self, x: Array) -> Point:
        gradient, size = self.work.run(1)
        return Point(self, x, float(self.outputs[0]), float(size), gradient.copy(), self.work.x.copy())

    def model(self, point: Point) -> Quadratic:
        inputs = point.kept
        if self.storage == "products":
            return self.by_products(point)
        if (second := self._second) is not None:
            second.x[:] = inputs
            hessian, slopes = second.run()
            return Dense(point.gradient, _finite(slopes.T @ hessian @ slopes))
        if self.solves or self._has_cheap_columns:
            columns = _finite(self.by_products(point).assembled())
            return Dense(point.gradient, (columns + columns.T) / 2)
        matrix: Any = self.plan.hessian(self._jacobians, self.plan.layout.at(self.values, inputs))
        if is_sparse(matrix):
            from plainopt.backends.numerics.sparse import Assembled

            matrix.data = _finite(matrix.data)
            return Assembled(point.gradient, matrix)
        return Dense(point.gradient, _finite(matrix))

    def by_products(self, point: Point) -> Quadratic:
        work, inputs = self._product, point.kept

        def times(vector: Array) -> Array:
            if point.memo.get("primed") is not work.x or not np.array_equal(work.x[: len(inputs)], inputs):
                work.x[: len(inputs)], point.memo["primed"] = inputs, work.x
                work.run(0)
            work.x[len(inputs) :] = vector
            return work.run(1)[0].copy()

        return Products(point.gradient, times)


def _finite(matrix: Array) -> Array:
    """At the edge of a domain a second derivative may be infinite. The step rule then does without it."""
    return matrix if math.isfinite(matrix.sum()) else np.where(np.isfinite(matrix), matrix, 0)
