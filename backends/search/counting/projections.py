"""`rank` in any convex model: the convex part and the truncation take turns, until a multiplier makes them agree."""

from __future__ import annotations

import math

import numpy as np

from plainopt.backends.numerics.job import Job, Start, declared_bounds
from plainopt.backends.search.counting.counts import Hunt, Parts, conditions_of, derived, minimiser
from plainopt.backends.search.counting.ranks import Matrices
from plainopt.backends.search.rays import holds
from plainopt.dsl.atoms.matrices import NuclearNorm
from plainopt.dsl.core.linear import concatenate, flatten, total
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import constant
from plainopt.dsl.structure.classify import Structure

MOST_TURNS, STIFFENING, STALLED, PATIENCE = 400, 1.04, 8, 50


class Projections(Hunt):
    name = "projections"

    def __init__(self, job: Job, parts: Parts, space: Matrices, price: float, most: int) -> None:
        super().__init__(job)
        self.parts, self.space, self.price, self.most = parts, space, price, min(most, *space.shape)
        self.layout = job.structure.form.layout
        self.conditions = job.structure.built(conditions_of)

    def pulled(self, target: Array, stiffness: float) -> Structure:
        x = concatenate([flatten(variable) for variable in self.layout.variables])
        weights = constant(stiffness * np.where(self.space.is_free, 1e-6, self.space.metric))
        (lower, upper), layout = (self.job.box.lower, self.job.box.upper), self.layout
        # The truncation is never quite the convex step's answer, and must be within the bounds all the same.
        margin = np.minimum(0.3 * self.job.options.tolerance * np.abs(target).max(), (upper - lower) / 2)
        bounds = {
            v: ((lower + margin)[layout.stretch(v)], (upper - margin)[layout.stretch(v)]) for v in layout.variables
        }
        pull = total(weights * (x - constant(target)) ** 2)
        return derived(self.job, self.parts.objective + pull, self.parts.conditions, bounds)

    def search(self, start: Start) -> bool:
        parts, origin = self.parts, np.zeros(self.layout.size)
        relaxed = derived(self.job, NuclearNorm()(parts.counts[0].argument), self.conditions)
        x = minimiser(self.job, self.pulled(origin, 1e-6) if parts.objective.degree else relaxed)
        if (x := next(iter(self.given(start)), x)) is None:
            return False
        if start.number:
            x = x + np.abs(x).mean() * start.random().standard_normal(len(x))
        values = np.linalg.svdvals(self.space.of(x))
        reach = abs(self._loss(origin) - self._loss(x)) / (float(values @ values) or 1)
        stiffness = 0.3 * reach if 0 < reach < math.inf else 1.0
        rank = min(int(np.count_nonzero(values > 1e-4 * values[0])), self.most) if self.price else self.most
        while rank < self.most and not self._agreed(x, rank, stiffness):
            rank += 1
        if self.best is None:
            self._agreed(x, rank, stiffness)
        while self.price and rank and self._agreed(x, rank - 1, stiffness):
            rank -= 1
        return False

    def _loss(self, x: Array) -> float:
        return float(self.layout.at(self.job.values, x)(self.parts.objective))

    def _agreed(self, near: Array, rank: int, stiffness: float) -> bool:
        """Whether a better point of this rank is found."""
        cut, owed, before = self.space.truncated(near, rank)[0], np.zeros(len(near)), self.cost
        (lower, upper), closest, since = self.job.shared(declared_bounds), math.inf, 0
        for _ in range(MOST_TURNS):
            self.tick()
            if (
                x := minimiser(self.job, self.pulled(cut - owed, stiffness), 0.01 * self.job.options.tolerance)
            ) is None:
                break
            last, cut = cut, self.space.truncated(x + owed, rank)[0]
            growth = STIFFENING if since < STALLED else STIFFENING**5
            owed, stiffness = (owed + x - cut) / growth, stiffness * growth
            apart, size = float(np.linalg.norm(x - cut)), float(np.linalg.norm(cut))
            inside = np.clip(cut, lower, upper)
            if holds(self.job, self.conditions, inside) and np.linalg.matrix_rank(self.space.of(inside)) <= rank:
                self.offer(inside, self._loss(inside) + self.price * rank)
                if np.linalg.norm(cut - last) <= 1e-5 * size:
                    break
            closest, since = (apart, 0) if apart < 0.9 * closest else (closest, since + 1)
            if since > PATIENCE:
                break
        return self.cost < before
