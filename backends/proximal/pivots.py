"""Squares plus kinks and bounds, along a sweep: an active set whose inverse Hessian passes from point to point.

Between neighbours few unknowns enter or leave, and each costs one update of that inverse by its Schur complement.
All of them move at once (Júdice and Pires, 1994), which may cycle; the caller then has its own steps to go on with.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from plainopt.backends.proximal.composite import Composite
from plainopt.backends.proximal.maps import Blocks, Choice
from plainopt.backends.proximal.penalty import Penalty
from plainopt.backends.proximal.pieces import Smooth, Square
from plainopt.dsl.core.matrix import Array

MOST_COLUMNS, MOST_ENTRIES = 1500, 2e7  # That are kept.
MOST_ROUNDS = 25
# A column is needed once its gradient has the first share of its kink's weight. Fetching costs a pass over all that are
# kept, so those with the second share come along.
NEEDED, LIKELY = 0.99, 0.85
DEPENDENT = 1e-8  # A column that has no more than this share outside the span of the others.


def pivots_for(model: Composite, penalty: Penalty, losses: Sequence[Smooth], earlier: Pivots | None) -> Pivots | None:
    """The `earlier` ones, if they are of the same matrix and weights."""
    fits = [loss for loss in losses if not isinstance(loss.map, Choice)]
    if penalty.limit or penalty.groups is not None or not all(isinstance(loss, Square) for loss in losses):
        return None
    if not (len(fits) == 1 and isinstance(fit := fits[0], Square) and isinstance(matrix := fit.map, Blocks)):
        return None
    if earlier and earlier.is_of(matrix, fit.curvature):
        return earlier
    return Pivots(matrix, fit.curvature, model.n) if matrix.is_dense else None


class Pivots:
    """The `known` unknowns have their columns in `rows`. Those that are `active` are counted among the known ones."""

    def __init__(self, matrix: Blocks, curvature: Array | float, n: int) -> None:
        self.matrix, self.curvature = matrix, curvature
        room = min(n, MOST_COLUMNS, int(MOST_ENTRIES / matrix.height))
        self.rows, self.gram = np.empty((room, matrix.height)), np.empty((room, room))
        self.known, self.active = np.zeros(0, np.intp), np.zeros(0, np.intp)
        self.is_known, self.added, self.inverse = np.zeros(n, bool), np.zeros(0), np.zeros((0, 0))
        self._pulled: tuple[Array | float, Array] = 0.0, np.zeros(0)
        self.gradient: Array | None = None  # In all the unknowns, as it was last seen.

    def is_of(self, matrix: Blocks, curvature: Array | float) -> bool:
        def alike(a: Array, b: Array) -> bool:  # The data of a sweep do not change in place.
            return (
                a is b or a.__array_interface__ == b.__array_interface__ or (a.shape[1] == 1 and np.array_equal(a, b))
            )

        same = len(matrix.blocks) == len(self.matrix.blocks) and np.array_equal(curvature, self.curvature)
        return same and all(
            a.first == b.first
            and np.array_equal(a.scale, b.scale)
            and type(a.array) is np.ndarray
            and alike(a.array, b.array)
            for a, b in zip(matrix.blocks, self.matrix.blocks)
        )

    def covers(self, unknowns: Array) -> bool:
        return bool(np.count_nonzero(unknowns[self.known[self.active]]) == np.count_nonzero(unknowns))

    def _wanted(self, x: Array, penalty: Penalty, share: float) -> Array:
        wanted = penalty.moving(x) | (x != 0)
        if self.gradient is not None:
            wanted |= penalty.balanced(x, self.gradient / share)[0] != 0
        return np.flatnonzero(wanted & ~self.is_known)

    def _learn(self, new: Array) -> bool:
        first, last = len(self.known), len(self.known) + len(new)
        if last > len(self.rows):
            return False
        self.rows[first:last] = self.matrix.restricted(new).dense().T
        self.gram[first:last, :last] = (self.rows[first:last] * self.curvature) @ self.rows[:last].T
        self.gram[:first, first:last] = self.gram[first:last, :first].T
        self.known, self.is_known[new] = np.concatenate([self.known, new]), True
        return True

    def _pull(self, offset: Array | float) -> Array:
        """The known unknowns' gradient at 0."""
        if len(self._pulled[1]) != len(self.known) or not np.array_equal(offset, self._pulled[0]):
            self._pulled = (
                offset,
                self.rows[: len(self.known)] @ np.broadcast_to(self.curvature * offset, self.matrix.height),
            )
        return self._pulled[1]

    def _enter(self, new: Array, added: Array) -> bool:
        rows = self.gram[new]
        border, corner = rows.take(self.active, 1), rows.take(new, 1) + np.diag(added[new])
        response = border @ self.inverse
        try:
            root = np.linalg.cholesky(corner - response @ border.T)
        except np.linalg.LinAlgError:
            return False
        if not (root.diagonal() ** 2 > DEPENDENT * corner.diagonal()).all():
            return False
        update, k = np.linalg.inv(root) @ np.hstack([response, -np.eye(len(new))]), len(self.active)
        grown = update.T @ update.copy()  # Without the copy NumPy computes one triangle, and is slow to mirror it.
        grown[:k, :k] += self.inverse
        self.inverse, self.active = grown, np.concatenate([self.active, new])
        return True

    def _leave(self, leaving: Array) -> None:
        """The last ones take their places, which moves far fewer entries than closing the gaps would."""
        inverse, gone = self.inverse, np.flatnonzero(leaving)
        rows = inverse[gone]
        inverse -= rows.T @ (np.linalg.inv(rows[:, gone]) @ rows)
        k = len(leaving) - len(gone)
        holes, fillers = gone[gone < k], k + np.flatnonzero(~leaving[k:])
        inverse[holes], self.active[holes] = inverse[fillers], self.active[fillers]
        inverse[:, holes] = inverse[:, fillers]
        self.inverse, self.active = inverse[:k, :k], self.active[:k]

    def solve(self, start: Array, model: Composite, penalty: Penalty, losses: Sequence[Smooth]) -> Array | None:
        """The least point in the unknowns that have come near to moving."""
        if len(self._wanted(start, penalty, NEEDED)) and not self._learn(self._wanted(start, penalty, LIKELY)):
            return None
        known, whole = self.known, start.copy()
        x, own, added = start[known], penalty.restricted(known, start), model.convexity[known]
        gram, gradient = self.gram[: len(known), : len(known)], model.cost[known]
        for loss in losses:
            if isinstance(loss.map, Choice):
                gradient = gradient + loss.map.transposed(loss.at(loss.map(start)).gradient)[known]
            else:
                gradient = gradient + gram @ x + self._pull(loss.map.offset)
        if not np.array_equal(added[: len(self.added)], self.added):
            self.inverse, self.active = np.zeros((0, 0)), self.active[:0]
        self.added, entering = added, own.moving(x)
        if (held := ~entering[self.active]).any():
            self._leave(held)
        for count in range(MOST_ROUNDS):
            left = own.balanced(x, gradient)[0]
            entering = left != 0 if count else entering
            entering[self.active] = False
            if count and not entering.any():
                whole[known] = x
                return whole
            if entering.any() and not self._enter(np.flatnonzero(entering), added):
                return None
            new = self._on_face(x, left, own)
            x, gradient = new, gradient + gram @ (new - x) + added * (new - x)
        return None

    def _on_face(self, x: Array, left: Array, penalty: Penalty) -> Array:
        """Newton's step in the active unknowns. Those that it takes past a kink or a bound stop there, and leave."""
        lower, upper = penalty.edges(
            np.where(penalty.off_centre(x) == 0, np.nextafter(x, np.copysign(np.inf, -left)), x)
        )
        x = x.copy()
        while len(active := self.active):
            aim = x[active] - self.inverse @ left[active]
            within = np.minimum(np.maximum(aim, lower[active]), upper[active])
            if not (crossed := within != aim).any():
                x[active] = aim
                break
            stopped = active[crossed]
            left = left + (within[crossed] - x[stopped]) @ self.gram[stopped, : len(x)]
            x[stopped] = within[crossed]
            self._leave(crossed)
        return x
