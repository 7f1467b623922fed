"""The minimum of a quadratic model plus the penalty: by conjugate gradients, or by accelerated proximal steps."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from plainopt.backends.numerics.quadratics import Dense, conjugate_gradients, unit_scale
from plainopt.backends.proximal.hessian import Hessian
from plainopt.backends.proximal.penalty import Penalty
from plainopt.dsl.core.matrix import Array

MOST_FREE = 32  # So many unknowns that no penalty acts on, such as intercepts, are solved for exactly.
MOST_STEPS, MOST_FACES, MOST_ROUNDS = 2000, 30, 8
DAMPING = 1e-13


class Subproblem:
    """Once products have cost as much as the matrix, it is formed; `hard` keeps that lesson for the next step."""

    def __init__(self, is_late: Callable[[], bool]) -> None:
        self.is_late, self.hard, self.lipschitz = is_late, False, 0.0
        self.diagonal, self.steps = np.zeros(0), 0

    def solve(self, hessian: Hessian, gradient: Array, x: Array, penalty: Penalty, accuracy: float) -> Array:
        if not (covered := penalty.covered()).any():
            return x + self._newton(hessian, gradient, accuracy)
        if self.hard and hessian.price < np.inf:
            hessian.assembled()
        for _ in range(MOST_ROUNDS):
            self.diagonal = hessian.diagonal()
            model = _Eliminated(hessian, gradient, self.diagonal, np.flatnonzero(~covered))
            if hessian.matrix is None and (model.metric > 1e-3 * self.diagonal).all():
                hessian.use_single_precision(self.diagonal)
            most = min(hessian.price * (2 if hessian.matrix is None else 1), MOST_STEPS)
            found, done = self._accelerated(model, x, penalty, accuracy, int(most))
            found = model.completed(found, x)
            if done or hessian.price == np.inf or self.is_late():
                break
            self.hard, matrix = True, hessian.assembled()
            found = _by_faces(matrix, gradient + matrix @ (found - x), found, penalty)
            x, gradient = found, gradient + matrix @ (found - x)
        return found

    def _newton(self, hessian: Hessian, gradient: Array, accuracy: float) -> Array:
        if not (self.hard and hessian.price < np.inf):
            if self.steps % 3 == 0 or len(self.diagonal) != hessian.n:  # A stale one scales the steps as well.
                self.diagonal = unit_scale(hessian.diagonal(roughly=True)) ** 2
            diagonal, self.steps = self.diagonal, self.steps + 1
            most = int(min(hessian.price, MOST_STEPS))
            hessian.use_single_precision(diagonal)
            step, done = conjugate_gradients(hessian.times, -gradient, lambda r: r / diagonal, accuracy, most)
            if (done and step is not None) or hessian.price == np.inf:
                return -gradient / diagonal if step is None else step
        self.hard, model = True, Dense(gradient, hessian.assembled())
        self.diagonal = model.diagonal
        return model.newton().step

    def _accelerated(
        self, model: _Eliminated, start: Array, penalty: Penalty, accuracy: float, most: int
    ) -> tuple[Array, bool]:
        """FISTA in the metric of the diagonal, with restarts and a step that follows the curvature met."""
        metric = penalty.evened(model.metric)
        x = y = start
        gradient = ahead = model.gradient
        momentum, bound, enough = 1.0, 0.8 * self.lipschitz or 1.0, -1.0
        for count in range(most):
            step = 1 / (bound * metric)
            new = penalty.prox(y - step * ahead, step)
            move = new - y
            pull = metric * move
            length, bent = float(move @ pull), model.times(move)
            if (bend := float(move @ bent)) > bound * length * (1 + 1e-9):
                bound = max(1.5 * bound, 1.1 * bend / length)
                continue
            enough = accuracy**2 * bound**2 * length if enough < 0 else enough
            if bound**2 * length <= enough or (count % 64 == 63 and self.is_late()):
                self.lipschitz = bound
                return new, True
            travel, new_gradient = new - x, ahead + bent
            momentum = 1.0 if pull @ travel < 0 else momentum
            following = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
            share = (momentum - 1) / following
            y, ahead = new + share * travel, new_gradient + share * (new_gradient - gradient)
            x, gradient, momentum, bound = new, new_gradient, following, 0.9 * bound
        self.lipschitz = bound
        return x, False


class _Eliminated:
    """The model with a few free unknowns at their best for the others. For an intercept, that centres the data."""

    def __init__(self, hessian: Hessian, gradient: Array, diagonal: Array, free: Array) -> None:
        self.hessian, self.gradient, self.times, metric = hessian, gradient, hessian.times, diagonal
        self.free = free if len(free) <= MOST_FREE else free[:0]
        if len(self.free):
            units = np.zeros((len(free), len(gradient)))
            units[np.arange(len(free)), free] = 1
            self.coupling = np.array([hessian.times(unit) for unit in units])
            scale = unit_scale((corner := self.coupling[:, free]).diagonal())
            inverse = np.linalg.pinv(corner / scale / scale[:, None], 1e-13, True) / scale / scale[:, None]
            self.response, self.shift = inverse @ self.coupling, inverse @ gradient[free]
            self.gradient, self.times = gradient - self.shift @ self.coupling, self._times
            self.gradient[free] = 0
            exact = all(part.coupled is None for part in hessian.parts) and hessian.guess is None
            centred = diagonal - np.einsum("fk,fk->k", self.coupling, self.response)
            metric = np.maximum(centred, 1e-12 * diagonal) if exact or hessian.matrix is not None else diagonal
        self.metric = np.where(metric > 0, metric, metric[metric > 0].min(initial=1))

    def _times(self, vector: Array) -> Array:
        result = self.hessian.times(vector) - (self.response @ vector) @ self.coupling
        result[self.free] = 0
        return result  # type: ignore[no-any-return]

    def completed(self, x: Array, start: Array) -> Array:
        if len(self.free):
            x = x.copy()
            x[self.free] -= self.shift + self.response @ (x - start)
        return x


def _by_faces(matrix: Array, gradient: Array, start: Array, penalty: Penalty) -> Array:
    """Newton steps in the unknowns that are off their kinks and bounds, each as far as the next one is met."""

    def value(x: Array) -> float:
        return float((x - start) @ (gradient + matrix @ (x - start) / 2)) + penalty.value(x)

    x = start
    for _ in range(MOST_FACES):
        if not len(moving := np.flatnonzero(penalty.moving(x))):
            break
        face = penalty.restricted(moving, x)
        slope = penalty.balanced(x, gradient + matrix @ (x - start))[0][moving]
        here, step = x[moving], _on_face(matrix[np.ix_(moving, moving)], slope, x[moving], face)
        lower, upper = face.edges(here)
        room = np.where(step == 0, np.inf, (np.where(step < 0, lower, upper) - here) / step)
        share, whole, part = min(float(room.min()), 1.0), x.copy(), x.copy()
        whole[moving] = np.clip(here + step, lower, upper)
        part[moving] = np.where(room <= share, whole[moving], here + share * step)
        trials = [part] if penalty.limit or share == 1 else [whole, part]
        if not value(best := min(trials, key=value)) <= value(x):
            break
        x = best
        if share == 1:
            break
    return x


def _on_face(matrix: Array, slope: Array, x: Array, face: Penalty) -> Array:
    scale = unit_scale((matrix := matrix + face.curvature(x)).diagonal())
    rows = face.normals(x) / scale
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    system = np.block(
        [[matrix / scale / scale[:, None] + DAMPING * np.eye(len(x)), rows.T], [rows, np.zeros((len(rows),) * 2)]]
    )
    try:
        return np.asarray(np.linalg.solve(system, np.r_[-slope / scale, np.zeros(len(rows))])[: len(x)] / scale)
    except np.linalg.LinAlgError:
        return np.zeros(len(x))
