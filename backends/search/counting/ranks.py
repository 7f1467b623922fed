"""`rank` under smooth losses or linear equations, by Newton steps among the matrices of one rank."""

from __future__ import annotations

import math

import numpy as np

from plainopt.backends.numerics.job import Job, Start
from plainopt.backends.numerics.quadratics import conjugate_gradients
from plainopt.backends.proximal.maps import Map
from plainopt.backends.proximal.pieces import Local, Smooth, Square
from plainopt.backends.search.counting.counts import Hunt, Parts, conditions_of, derived, minimiser
from plainopt.backends.search.rays import holds
from plainopt.dsl.atoms.matrices import NuclearNorm
from plainopt.dsl.core.matrix import Array

MOST_STEPS, MOST_PRODUCTS, PATIENCE = 150, 100, 3
SOLVED = 1e-20  # Of the equations' squares at 0.


class Matrices:
    """The matrix as a map of the unknowns with orthogonal columns, as those of a symmetric or complex variable are."""

    def __init__(self, own: Map, shape: tuple[int, ...], *, is_complex: bool, semidefinite: bool) -> None:
        self.map, self.shape, self.semidefinite = own, shape, semidefinite
        self.dtype = complex if is_complex else float
        lengths = own.transposed(own.times(np.ones(own.width)).copy()).copy()
        self.is_free, self.metric = lengths == 0, np.where(lengths == 0, 1, lengths)

    def of(self, x: Array) -> Array:
        return self.map.times(x).copy().view(self.dtype).reshape(self.shape)

    def back(self, matrix: Array, x: Array) -> Array:
        """With the other unknowns as in x."""
        flat = np.ascontiguousarray(matrix, self.dtype).reshape(-1).view(float)
        return np.where(self.is_free, x, self.map.transposed(flat) / self.metric)

    def truncated(self, x: Array, rank: int) -> tuple[Array, Array, Array]:
        """The nearest point of that rank, and its singular vectors."""
        if self.semidefinite:
            values, left = np.linalg.eigh(-self.of(x))
            values, right = np.maximum(-values, 0), left.conj().T
        else:
            left, values, right = np.linalg.svd(self.of(x), full_matrices=False)
        left, right = left[:, :rank], right[:rank]
        return self.back((left * values[:rank]) @ right, x), left, right

    def tangent(self, v: Array, left: Array, right: Array) -> Array:
        matrix = self.of(v)
        inside = left.conj().T @ matrix
        return self.back(left @ inside + (matrix @ right.conj().T - left @ (inside @ right.conj().T)) @ right, v)

    @property
    def is_closed(self) -> bool:
        """Whether every truncation is a value of the map, which is not so for a Hankel matrix, say."""
        x = np.random.default_rng(0).standard_normal(self.map.width)
        cut = self.of(self.truncated(x, 1)[0])
        return (
            not np.any(self.map.offset) and np.allclose(self.back(self.of(x), x), x) and np.linalg.matrix_rank(cut) <= 1
        )


class Ranks(Hunt):
    """With an `allowance`, the losses are no cost but a constraint: their sum may be that much."""

    name = "fixed_rank"

    def __init__(
        self,
        job: Job,
        parts: Parts,
        space: Matrices,
        losses: list[Smooth],
        terms: tuple[float, int],
        allowance: float | None,
    ) -> None:
        super().__init__(job)
        self.parts, self.space, self.losses, self.allowance = parts, space, losses, allowance
        self.conditions = job.structure.built(conditions_of)
        self.price, self.most = terms[0], min(terms[1], *space.shape)

    def search(self, start: Start) -> bool:
        x = np.zeros(self.space.map.width)
        self.floor = SOLVED * abs(self._at(x)[0])
        if self.allowance != 0 and (weight := self._even_weight()):
            return self._truncate(weight)
        x, _ = self._descended(x, 0)
        for given in self.given(start):
            self._descended(given, min(self._rank(given), self.most))
        if start.number:
            x = self._widened(x)
            x = x + np.abs(x).mean() * start.random().standard_normal(len(x))
        misses = 0
        # Each rank starts from the last, so that small singular values are not lost in the errors of large ones.
        for rank in range(1, self.most + 1):
            if self.allowance is not None and self.best is not None:
                break
            before, is_stage = self.cost, self.allowance is None and not self.price and rank < self.most
            x, loss = self._descended(self._widened(x), rank, 2 if is_stage else MOST_STEPS)
            misses = misses + 1 if self.allowance is None and self.price and self.cost >= before else 0
            if (loss <= self.floor and all(isinstance(own, Square) for own in self.losses)) or misses == PATIENCE:
                break
        if self.allowance is not None:
            self._from_relaxation()
        return False

    def _even_weight(self) -> float:
        """w, if the losses are w/2 times the squared distance from one matrix, plus a constant; and else 0."""
        space = self.space
        if space.is_free.any() or not all(isinstance(loss, Square) for loss in self.losses):
            return 0.0
        v = np.random.default_rng(0).uniform(1, 2, space.map.width)
        weights = self._curved(self._at(0 * v)[1], v) / (space.metric * v)
        return float(weights[0]) if np.ptp(weights) < 1e-13 * weights[0] else 0.0

    def _truncate(self, weight: float) -> bool:
        """By Eckart and Young's theorem, the best matrix of each rank is a truncation of that one."""
        space = self.space
        target = -self._slope(self._at(np.zeros(space.map.width))[1]) / (weight * space.metric)
        rank = self.most
        if self.price:
            matrix = space.of(target)
            values = np.maximum(-np.linalg.eigvalsh(-matrix), 0) if space.semidefinite else np.linalg.svdvals(matrix)
            gains = weight / 2 * values**2
            if self.allowance is None:
                rank = min(rank, int(np.count_nonzero(gains > self.price)))
            else:
                room = self.allowance - self._at(space.truncated(target, len(values))[0])[0]
                rank = min(rank, int(np.count_nonzero(np.cumsum(gains[::-1]) > room)))
        x = space.truncated(target, rank)[0]
        if self.allowance is None or holds(self.job, self.conditions, x):
            self.offer(x, 0.0)
        return True

    def _from_relaxation(self) -> None:
        """Where growing the rank has met no feasible point, or perhaps not the lowest."""
        rank = self.most + 1 if self.best is None else self._rank(self.best)
        if rank <= 1 or (self.best is not None and (not self.price or self._is_overdetermined(rank))):
            return
        relaxed = derived(self.job, NuclearNorm()(self.parts.counts[0].argument), self.conditions)
        if (x := minimiser(self.job, relaxed, 0.01 * self.job.options.tolerance)) is None:
            return
        values = np.linalg.svdvals(self.space.of(x))
        for lower in range(min(rank - 1, int(np.count_nonzero(values > 1e-6 * values[0]))), 0, -1):
            if not self._is_allowed(*self._descended(x, lower)):
                break

    def _rank(self, x: Array) -> int:
        return int(np.linalg.matrix_rank(self.space.of(x)))

    def _is_overdetermined(self, rank: int) -> bool:
        """With twice as many equations as the rank has freedom, one of a lower rank is too unlikely to look for."""
        rows = sum(np.count_nonzero(loss.map.offset) for loss in self.losses)
        return bool(rows > 2 * rank * (sum(self.space.shape) - rank))

    def _is_allowed(self, x: Array, loss: float) -> bool:
        if self.allowance == 0:
            return loss <= 1e10 * self.floor and holds(self.job, self.conditions, x)
        return self.allowance is None or loss <= self.allowance

    def _at(self, x: Array) -> tuple[float, list[Local]]:
        found = [loss.at(loss.map(x).copy()) for loss in self.losses]
        return sum(local.value for local in found), found

    def _slope(self, here: list[Local]) -> Array:
        return np.asarray(sum(local.piece.map.transposed(local.gradient) for local in here))

    def _curved(self, here: list[Local], v: Array) -> Array:
        return np.asarray(sum(own.piece.map.transposed(own.bend * own.piece.map.times(v)) for own in here))

    def _widened(self, x: Array) -> Array:
        """After the best step along the gradient's leading singular pair."""
        here = self._at(x)[1]
        slope = self._slope(here)
        way = self.space.truncated(-slope / self.space.metric, 1)[0]
        bend = float(way @ self._curved(here, way))
        return x - float(slope @ way) / bend * way if bend > 0 else x + way

    def _descended(self, x: Array, rank: int, steps: int = MOST_STEPS) -> tuple[Array, float]:
        space, slow = self.space, 0
        x, left, right = space.truncated(x, rank)
        loss, here = self._at(x)
        for _ in range(steps):
            self._offer(x, loss, rank)
            self.tick()
            step = self._step(here, left, right)
            for share in 0.5 ** np.arange(20):
                trial = space.truncated(x + share * step, rank)
                if (there := self._at(trial[0]))[0] < loss:
                    break
            else:
                break
            gain, (x, left, right), (loss, here) = loss - there[0], trial, there
            slow = slow + 1 if self.allowance == 0 and gain < 0.02 * loss else 0
            if gain <= 1e-9 * abs(loss) or abs(loss) <= 1e-8 * self.floor or slow == PATIENCE:
                break
        self._offer(x, loss, rank)
        return x, loss

    def _step(self, here: list[Local], left: Array, right: Array) -> Array:
        def projected(v: Array) -> Array:
            return self.space.tangent(v / self.space.metric, left, right)

        down = projected(-self._slope(here))
        step, _ = conjugate_gradients(
            lambda v: self.space.metric * projected(self._curved(here, v)),
            self.space.metric * down,
            lambda v: v / self.space.metric,
            0.03,
            MOST_PRODUCTS,
        )
        return down if step is None else step

    def _offer(self, x: Array, loss: float, rank: int) -> None:
        if not (math.isfinite(loss) and self._is_allowed(x, loss)):
            return
        self.offer(x, self.price * rank + (loss if self.allowance is None else 0))
        if self.allowance is not None and self.cost == self.price * rank:  # A later step meets the constraints better.
            self.best = x
