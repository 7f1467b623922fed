"""The steps of phase retrieval. Each needs only the map and its adjoint."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from plainopt.backends.newton.lines import LimitedMemory, wolfe
from plainopt.backends.numerics.functions import Function, Point
from plainopt.backends.numerics.krylov import spans
from plainopt.backends.numerics.optimality import Bounds
from plainopt.backends.numerics.quadratics import TINY, cholesky
from plainopt.backends.search.phases.magnitudes import Measurements
from plainopt.dsl.core.matrix import Array

Tick = Callable[[Array, float], None]  # Told of each point and its cost. It raises when a limit is reached.

MOST_WHITENED = 3e9  # Operations for the map's Gram matrix.
MOST_ENTRIES = 4e6  # Of the matrix that it is made from.
LANCZOS_STEPS = 24
FEEDBACK = 0.9  # Fienup's β.
FOUND = 1e-8  # With this share of the energy between the two projections, descent does the rest faster.
EXACT = 1e-30  # The share of the energy that rounding leaves.
TIP, MOST_SHIFTS = 0.01, 12  # The share of a cone that is rounded, and how often it is moved.
WINDOW = 20
MOST_STEPS = 20_000


class Frame:
    """Coordinates y, with x = root · y, in which the map with its rows weighted is about an isometry.

    `is_tight` says that it is one exactly, so that the nearest point of its range is a product away.
    """

    def __init__(self, seen: Measurements, *, by_matrix: bool) -> None:
        linear, bounds = seen.map, seen.bounds
        self.rows: Array = np.ones(len(seen.weights))
        self.bounds = bounds
        entries = linear.height * linear.width
        if by_matrix and not bounds.any and entries <= MOST_ENTRIES and entries * linear.width <= MOST_WHITENED:
            matrix = linear.explicit().dense()
            lengths = np.vecdot(matrix, matrix).reshape(len(self.rows), -1).sum(axis=1)
            self.rows = np.where(lengths > 0, 1 / lengths, 0)
            matrix *= np.repeat(np.sqrt(self.rows), len(matrix) // len(lengths))[:, None]
            gram = matrix.T @ matrix
            if (factor := cholesky(gram + np.diag(1e-12 * gram.diagonal() + TINY**0.5))) is not None:
                self.root, self.is_tight = np.linalg.inv(factor).T, True
                return
        # Where the Gram matrix is diagonal, as for masks before a Fourier transform, any signs show that diagonal.
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (2, linear.width))
        first, second = (v * seen.backward(self.rows * seen.forward(v)) for v in signs)
        self.is_tight = bool(np.abs(first - second).max() <= 1e-10 * first.max())
        diagonal = first if self.is_tight else np.full(linear.width, first.mean())
        self.root = np.where(diagonal > 1e-14 * diagonal.max(), diagonal, diagonal.max() or 1) ** -0.5
        self.bounds = Bounds(bounds.lower / self.root, bounds.upper / self.root)

    def outer(self, y: Array) -> Array:
        return self.root * y if self.root.ndim == 1 else self.root @ y

    def inner(self, x: Array) -> Array:
        return x / self.root if self.root.ndim == 1 else np.linalg.solve(self.root, x)

    def pulled(self, gradient: Array) -> Array:
        return self.root * gradient if self.root.ndim == 1 else gradient @ self.root


class Misfit(Function):
    """The weighted squares, and any penalty, in a frame's coordinates."""

    def __init__(self, seen: Measurements, frame: Frame, penalty: Function | None = None) -> None:
        self.seen, self.frame, self.penalty = seen, frame, penalty
        self.energy = float(seen.weights @ seen.targets**2)

    def value(self, x: Array) -> float:
        if (key := x.tobytes()) != self._current:
            seen, self._current, self._x = self.seen, key, self.frame.outer(x)
            self._z = seen.forward(self._x).copy()
            self._sizes = np.abs(self._z)
            residual = (self._sizes if seen.power == 1 else self._sizes**2) - seen.targets
            self._pulls = seen.weights * residual
            self._cost = float(self._pulls @ residual) + (self.penalty.value(self._x) if self.penalty else 0)
        return self._cost

    def _slopes(self) -> Array:
        if self.seen.power == 2:
            return np.asarray(4 * self._pulls * self._z)
        return np.asarray(2 * self._pulls / np.where(self._sizes > 0, self._sizes, 1) * self._z)

    def _point(self, x: Array) -> Point:
        gradient = self.seen.backward(self._slopes())
        if self.penalty:
            gradient = gradient + self.penalty.at(self._x).gradient
        return Point(self, x, self._cost, self._cost, self.frame.pulled(gradient))


class Rounded(Misfit):
    """Where noise has made an amplitude −c, its square holds the cone 2c·|z|, whose tip may be the minimum.

    The tip is rounded, and shifted as in an augmented Lagrangian until the rounding makes no difference.
    """

    def __init__(self, seen: Measurements, frame: Frame, penalty: Function | None) -> None:
        super().__init__(seen._replace(targets=seen.amplitudes), frame, penalty)
        self.cones = np.flatnonzero(seen.targets < 0)
        depths = -seen.targets[self.cones]
        self.heights, self.radii = 2 * seen.weights[self.cones] * depths, TIP * depths
        self.floor = float(self.heights @ depths) / 2
        self.shifts: Array = np.zeros(len(depths), seen.dtype)

    def value(self, x: Array) -> float:
        if x.tobytes() != self._current:
            super().value(x)
            sizes = np.abs(shifted := self._z[self.cones] + self.shifts)
            self._ways, inside = shifted / np.maximum(sizes, self.radii), np.minimum(sizes, self.radii)
            self._cost += self.floor + float(self.heights @ (sizes - inside + inside**2 / (2 * self.radii)))
            self.is_on_tip = bool((sizes < self.radii).any())
        return self._cost

    def _slopes(self) -> Array:
        slopes = super()._slopes()
        slopes[self.cones] += self.heights * self._ways
        return slopes

    def settled(self, y: Array, stall: float, tick: Tick) -> Point:
        for _ in range(MOST_SHIFTS):
            point = descended(self, y, stall, tick)
            self.value(y := point.x)
            moves = self.radii * self._ways - self.shifts
            if self.heights @ np.abs(moves) <= 1e3 * stall * point.cost:
                break
            self.shifts += moves
            self.forget()
        return point


def descended(misfit: Misfit, y: Array, stall: float, tick: Tick) -> Point:
    """By L-BFGS, until the fit is exact or a window of steps gains less than the share `stall`."""
    bounds, direction = misfit.frame.bounds, LimitedMemory()
    here, costs = misfit.at(y), deque([math.inf], maxlen=WINDOW)
    for _ in range(MOST_STEPS):
        if not here.is_finite or here.cost <= EXACT * misfit.energy or costs[0] - here.cost <= stall * here.cost:
            break
        costs.append(here.cost)
        tick(here.x, here.cost)
        way = direction(here, bounds)
        if not (length := wolfe(here, way, bounds)):
            break
        here = misfit.at(bounds.clip(here.x + length * way))
    return here


def spectral(seen: Measurements, frame: Frame, random: np.random.Generator, tick: Tick) -> Array:
    """The leading eigenvector of Lᵀ diag(T) L, where T is Mondelli and Montanari's function of the intensities.

    T is bounded, and negative on the dim rows, which tell most: the signal is nearly orthogonal to them.
    """
    measured, free = seen.weights > 0, frame.bounds.lower < frame.bounds.upper
    rows = frame.rows * measured
    intensities = rows * seen.amplitudes**2
    shares = intensities / max(intensities[measured].mean(), TINY)
    surplus = math.sqrt(measured.sum() * (1 + (seen.dtype is complex)) / free.sum()) - 1
    pulls = rows * (shares - 1) / (shares + max(surplus, 0.2))

    def times(vector: Array) -> Array:
        tick(vector, math.inf)
        return np.asarray(free * frame.pulled(seen.backward(pulls * seen.forward(frame.outer(vector)))))

    for span in spans(times, free * random.standard_normal(len(free)), min(LANCZOS_STEPS, free.sum())):
        if span.is_invariant:
            break
    y = np.linalg.eigh(span.projected)[1][:, -1] @ span.basis
    y *= math.sqrt(intensities.sum() / max(rows @ np.abs(seen.forward(frame.outer(y))) ** 2, TINY))
    return max(frame.bounds.clip(y), frame.bounds.clip(-y), key=lambda point: float(point @ point))


def reflected(seen: Measurements, frame: Frame, y: Array, steps: int, tick: Tick) -> Array:
    """Hybrid input-output, between the measured magnitudes and what the map makes of the box. It rests at no local
    minimum, so the answer is the point at which the two were nearest."""
    amplitudes, measured = seen.amplitudes, seen.weights > 0
    enough, is_whole = FOUND * float(frame.rows @ amplitudes**2), measured.all()
    z, best, least = seen.forward(frame.outer(y)).copy(), y, math.inf
    for _ in range(steps):
        factors = amplitudes / np.maximum(np.abs(z), TINY**0.5)
        factors = factors if is_whole else np.where(measured, factors, 1)
        y = frame.bounds.clip(frame.pulled(seen.backward(z * (frame.rows * ((1 + FEEDBACK) * factors - 1)))) / FEEDBACK)
        step = seen.forward(frame.outer(y)) - factors * z
        if (gap := float(np.vdot(step, frame.rows * step).real)) < least:
            best, least = y, gap
        tick(y, gap)
        if gap <= enough:
            break
        z += FEEDBACK * step
    return best
