"""The equations of an interior point's step, reduced to a matrix in the unknowns or, for wide data, in the rows.

Each row's dual changes by its weight times (the row's change + its aim). An equation's row changes by −aim.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from plainopt.backends.numerics.quadratics import cholesky, cholesky_solve, unit_scale
from plainopt.backends.proximal.maps import Blocks, Choice, Factor
from plainopt.dsl.core.matrix import Array

Explicit = Choice | Blocks

LARGE = 100  # The order from which a matrix with a thin border is factorised once, and not solved whole twice.


class Stack:
    """Maps one below another, of which the rows from `m` on are equations; and those of squares, with curvatures."""

    def __init__(self, maps: Sequence[Explicit], m: int, squares: Sequence[tuple[Explicit, Factor]], n: int) -> None:
        self.m, self.n, self.squares = m, n, squares
        edges = np.cumsum([0, *(own.height for own in maps)])
        self.parts = [(own, slice(*pair)) for own, pair in zip(maps, pairwise(edges))]
        self.weighted = [(own, rows) for own, rows in self.parts if rows.stop <= m]

    def times(self, x: Array) -> Array:
        return np.concatenate([[], *(own.times(x) for own, _ in self.parts)])

    def transposed(self, y: Array) -> Array:
        return sum((own.transposed(y[rows]) for own, rows in self.parts), np.zeros(self.n))


class _Bordered:
    """A matrix that is not negative, with a border of further rows and columns, brought to a unit diagonal.

    Adding the border's Gram matrix changes no solution, and lets a large matrix and its Schur complement be factorised.
    """

    def __init__(self, matrix: Array, border: Array) -> None:
        self.scale = scale = unit_scale(matrix.diagonal())
        self.lengths = unit_scale(((border / scale) ** 2).sum(axis=1))
        self.matrix, self.border = matrix / scale / scale[:, None], border / scale / self.lengths[:, None]
        self.matrix.flat[:: len(scale) + 1] += 1e-15
        if not (np.isfinite(self.matrix.sum()) and np.isfinite(self.border.sum())):
            raise np.linalg.LinAlgError
        self.factor = self.corner = None
        if not len(border):
            self.factor = cholesky(self.matrix)
        elif (
            len(scale) > LARGE + 10 * len(border)
            and (factor := cholesky(self.matrix + self.border.T @ self.border)) is not None
        ):
            self.factor, self.responses = factor, np.array([cholesky_solve(factor, row) for row in self.border])
            self.corner = self.responses @ self.border.T + 1e-14 * np.eye(len(border))

    @cached_property
    def _whole(self) -> Array:
        return np.block([[self.matrix, self.border.T], [self.border, -1e-14 * np.eye(len(self.border))]])

    def solved(self, top: Array, bottom: Array) -> tuple[Array, Array]:
        top, bottom, border = top / self.scale, bottom / self.lengths, self.border
        if self.factor is None:
            x, y = np.split(np.linalg.solve(self._whole, np.r_[top, bottom]), [len(top)])
        elif self.corner is None:
            x, y = cholesky_solve(self.factor, top), bottom
        else:
            x = cholesky_solve(self.factor, top + bottom @ border)
            y = np.linalg.solve(self.corner, border @ x - bottom)
            x = x - y @ self.responses
        return x / self.scale, y / self.lengths


def _gram(own: Explicit, weights: Factor) -> Array:
    return np.diag(own.squares(weights)) if isinstance(own, Choice) else own.gram(weights)


def _dense(maps: Sequence[Explicit], n: int) -> Array:
    return np.vstack([np.zeros((0, n)), *(own.explicit().dense() for own in maps)])


class ByUnknowns:
    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.bends = sum((_gram(*square) for square in stack.squares), np.zeros((stack.n, stack.n)))
        self.equations = _dense([own for own, rows in stack.parts if rows.stop > stack.m], stack.n)

    def weigh(self, weights: Array) -> None:
        matrix = sum((_gram(own, weights[rows]) for own, rows in self.stack.weighted), self.bends)
        self.weights, self.system = weights, _Bordered(matrix, self.equations)

    def solved(self, pull: Array, aims: Array) -> tuple[Array, Array, Array]:
        """The changes of the unknowns, of the rows and of their duals."""
        stack, m = self.stack, self.stack.m
        weighted = np.concatenate([self.weights * aims[:m], np.zeros(len(aims) - m)])
        dx, duals = self.system.solved(-pull - stack.transposed(weighted), -aims[m:])
        moved = stack.times(dx)
        return dx, moved, np.concatenate([self.weights * (moved[:m] + aims[:m]), duals])


class ByRows:
    """An unknown that has a bound or a penalty of its own follows from the duals of the `general` rows."""

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.single = [(own, rows) for own, rows in stack.weighted if isinstance(own, Choice)]
        general = [part for part in stack.parts if part not in self.single]
        fits = [(own, curvature) for own, curvature in stack.squares if not isinstance(own, Choice)]
        self.general = np.concatenate([np.zeros(0, int), *(np.r_[rows] for _, rows in general)])
        self.matrix = _dense([own for own, _ in (*general, *fits)], stack.n)
        self.curvatures = np.concatenate([[], *(np.broadcast_to(curvature, own.height) for own, curvature in fits)])
        self.bends = sum((own.squares(c) for own, c in stack.squares if isinstance(own, Choice)), np.zeros(stack.n))
        self.gram: Array | None = None

    def weigh(self, weights: Array) -> None:
        if self.gram is None or self.single:
            diagonal = sum((own.squares(weights[rows]) for own, rows in self.single), self.bends)
            self.free = np.flatnonzero(diagonal == 0)
            self.yields = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal != 0)
            self.gram = (scaled := self.matrix * np.sqrt(self.yields)) @ scaled.T
        stiffness = np.r_[np.r_[weights, np.full(len(self.general), np.inf)][self.general], self.curvatures]
        matrix = self.gram + np.diag(1 / np.maximum(stiffness, 1e-150))
        self.weights, self.system = weights, _Bordered(matrix, self.matrix[:, self.free].T)

    def solved(self, pull: Array, aims: Array) -> tuple[Array, Array, Array]:
        pull = sum((own.transposed(self.weights[rows] * aims[rows]) for own, rows in self.single), pull)
        right = np.r_[aims[self.general], np.zeros(len(self.curvatures))] - self.matrix @ (self.yields * pull)
        duals, rest = self.system.solved(right, -pull[self.free])
        dx = -self.yields * (pull + duals @ self.matrix)
        dx[self.free] = -rest
        moved, dy = self.stack.times(dx), np.empty(len(aims))
        dy[self.general] = duals[: len(self.general)]
        for _, rows in self.single:
            dy[rows] = self.weights[rows] * (moved[rows] + aims[rows])
        return dx, moved, dy
