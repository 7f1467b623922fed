"""A Riemannian trust region, with steps by truncated conjugate gradients."""

from __future__ import annotations

import math

import numpy as np

from plainopt.backends.numerics.budget import OutOfTime
from plainopt.backends.numerics.functions import SmoothFunction
from plainopt.backends.numerics.job import Iterate, Job
from plainopt.backends.numerics.optimality import ROUNDING
from plainopt.backends.numerics.quadratics import cholesky, lanczos
from plainopt.backends.search.clock import Clock
from plainopt.backends.search.manifolds.geometry import Manifold
from plainopt.dsl.core.matrix import Array

MOST_STEPS, MOST_PRODUCTS, CURVATURE_PRODUCTS = 2000, 1000, 60
LARGEST_PROOF, MOST_FOLLOWERS = 1000, 30  # Unknowns.
STATIONARY, SHORTEST, FARTHEST = 1e-11, 1e-14, 1e30


class Region:
    """`y` is the best point so far, in coordinates of its own, which `outer` turns into the unknowns."""

    def __init__(self, job: Job, manifold: Manifold, function: SmoothFunction, y: Array) -> None:
        self.job, self.manifold, self.function, self.y = job, manifold, function, y
        self.unit, self.clock = manifold.unit.copy(), Clock(job)
        self.follow: Array | None = None  # How the free unknowns move with the frames.

    def outer(self, y: Array) -> Array:
        x = y * self.unit
        if self.follow is not None:
            x[self.manifold.free] += self.follow @ x
        return np.asarray(x)

    def _pulled(self, gradient: Array) -> Array:
        if self.follow is not None:
            gradient = gradient + gradient[self.manifold.free] @ self.follow
        return np.asarray(gradient * self.unit)

    def _move(self, y: Array) -> None:
        point = self.function.at(self.outer(y))
        slope = self._pulled(point.gradient)
        self.y, self.point, self.pressures = y, point, self.manifold.pressures(y, slope)
        self.gradient = self.manifold.tangent(y, self.manifold.less(slope, y, self.pressures))
        self.length, self.force = float(np.linalg.norm(self.gradient)), float(np.linalg.norm(slope))
        self.flat = self.function.by_products(point)

    def _bent(self, v: Array) -> Array:
        """The Hessian of the Lagrangian times v."""
        if not self.job.seconds_left:
            raise OutOfTime
        return self.manifold.less(self._pulled(self.flat.times(self.outer(v))), v, self.pressures)

    def _times(self, v: Array) -> Array:
        return self.manifold.tangent(self.y, self._bent(v))

    def gap(self) -> float:
        """A quadratic cost equals its Lagrangian on the manifold. If that is convex, it bounds the cost everywhere."""
        n = len(self.y)
        if self.function.plan.function.degree > 2 or self.manifold.free.any() or n > LARGEST_PROOF:
            return math.inf
        if not self.point.cost or lanczos(self._bent, np.ones(n)):
            return math.inf
        least = np.linalg.eigvalsh([self._bent(row) for row in np.eye(n)])[0]
        diameter = 2 * np.linalg.norm(self.y)
        return float((self.length * diameter + max(-least, 0) * diameter**2 / 2) / abs(self.point.cost))

    def hides_a_misfit(self, random: np.random.Generator) -> bool:
        """Beside a large free unknown a cost may pass for rounding, but not beside what the frames change."""
        if not (free := self.manifold.free).any():
            return False
        other = np.where(free, self.y, self.manifold.drawn(random))
        return self.function.cost(self.outer(self.y)) > 1e-12 * self.function.cost(self.outer(other))

    def _decouple(self) -> None:
        """In a quadratic, free unknowns keep at their best, as a shift must when points far from the origin turn."""
        free = self.manifold.free
        if self.function.plan.function.degree != 2 or not 0 < free.sum() <= MOST_FOLLOWERS:
            return
        rows = np.array([self.flat.times(np.eye(1, len(free), int(k))[0]).copy() for k in np.flatnonzero(free)])
        own = rows[:, free]
        if np.isfinite(rows).all() and cholesky(own - 1e-10 * np.diag(own.diagonal())) is not None:
            y = self.y.copy()
            y[free] = -np.linalg.solve(own, self.function.at(0 * y).gradient[free])
            self.y, self.follow = y, -np.linalg.solve(own, rows * ~free)
            self._move(y)

    def _balance(self, random: np.random.Generator) -> None:
        """Gives each free variable the unit in which it bends the cost as much as the frames do."""
        layout, free = self.job.structure.form.layout, self.manifold.free

        def bend(part: Array) -> float:
            v = self.manifold.tangent(self.y, part * random.standard_normal(len(part)))
            return float(np.linalg.norm(self._times(v)[part]) / np.linalg.norm(v))

        parts = [part for node in layout.variables if (part := free & (layout.pack({node: 1.0}) == 1)).any()]
        if parts:
            x, wanted, unit = self.y * self.unit, bend(~free), self.unit.copy()
            for part in parts:
                if (own := bend(part)) > 0 and 0 < wanted / own < math.inf:
                    unit[part] *= math.sqrt(wanted / own)
            self.unit = unit
            self._move(x / unit)

    def run(self, random: np.random.Generator) -> bool:
        """Whether it has reached a minimum."""
        self._move(self.y)
        self._decouple()
        self._balance(random)
        radius, steepest, stalled = 1.0, 0.0, False
        while self.point.is_finite and radius < FARTHEST:
            if stalled or self.length <= STATIONARY * self.force:
                if (lower := self._way_down(random)) is None:
                    return True
                self._tick()
                self._move(lower)
                radius, stalled = 1.0, False
                continue
            if self.clock.iterations >= MOST_STEPS and self.job.options.max_iterations is None:
                break
            self._tick()
            steepest, before = max(steepest, self.length), self.length
            step, gain = self._step(radius, min(max(math.sqrt(before / steepest), 1e-3), 0.1))
            length, noise = float(np.linalg.norm(step)), 4 * ROUNDING * self.point.size
            trial = self.manifold.nearest(self.y + step)
            fall = self.point.cost - self.function.cost(self.outer(trial))
            agreement = (fall + noise) / (gain + noise) if gain > 0 else 0.0
            if agreement > 0.05:
                self._move(trial)
            radius = length / 4 if agreement < 0.25 else max(radius, 2 * length) if agreement > 0.75 else radius
            stalled = length <= SHORTEST * np.linalg.norm(self.y) or (gain <= noise and self.length > 0.9 * before)
        return False

    def _tick(self) -> None:
        point = self.point
        self.clock.tick(point.cost, lambda: Iterate(point.x, point.cost, self.length / (self.force or 1), None))

    def _step(self, radius: float, accuracy: float) -> tuple[Array, float]:
        """Steihaug's step, and what the model gains by it."""
        step, residual = np.zeros_like(self.y), -self.gradient
        direction, energy, gain = residual.copy(), self.length**2, 0.0
        for _ in range(min(3 * len(step), MOST_PRODUCTS)):
            image = self._times(direction)
            if not math.isfinite(bend := float(direction @ image)):  # At the edge of a domain, the slope must do.
                bend = 0.0
            square, along = direction @ direction, step @ direction
            edge = float((math.sqrt(along**2 + square * max(radius**2 - step @ step, 0)) - along) / square)
            if bend * edge <= energy:
                return step + edge * direction, gain + edge * energy - edge**2 * bend / 2
            share = energy / bend
            step += share * direction
            residual -= share * image
            gain, previous, energy = gain + share * energy / 2, energy, float(residual @ residual)
            if energy <= (accuracy * self.length) ** 2:
                break
            direction = residual + energy / previous * direction
        return step, gain

    def _way_down(self, random: np.random.Generator) -> Array | None:
        """A lower point along negative curvature, or along any line where the curvature says nothing."""
        manifold, y = self.manifold, self.y
        lines = lanczos(lambda v: self._times(manifold.tangent(y, v)), np.ones(len(y)), CURVATURE_PRODUCTS)
        lower = self.point.cost - 1e3 * ROUNDING * (self.point.size + self.force)
        for line in [*lines, *random.standard_normal((2, len(y)))]:
            way = manifold.tangent(y, line)
            if (length := np.linalg.norm(way)) > 1e-8 * np.linalg.norm(line):
                for stride in (0.3, -0.3, 0.02, -0.02, 1e-3):
                    trial = manifold.nearest(y + stride / length * way)
                    if self.function.cost(self.outer(trial)) < lower:
                        return trial
        return None
