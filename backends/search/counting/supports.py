"""`norm0` in any convex model: reweighted relaxations suggest which entries are 0, and each guess is solved exactly."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from plainopt.backends.numerics.job import Job, Start
from plainopt.backends.search.counting.counts import Hunt, Parts, derived, minimiser
from plainopt.backends.search.rays import holds
from plainopt.dsl.atoms.piecewise import ABS
from plainopt.dsl.calculus.derivatives import gradient
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.core.linear import gather, reshape, total
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Rewriter, constant, unknown, walk
from plainopt.dsl.structure.form import Cone

REWEIGHTINGS, MOST_MOVES, MOST_FITS = 5, 40, 150
NEGLIGIBLE = 1e-6  # Of the largest entry: what a convex solver leaves of a zero.


class Ties(NamedTuple):
    """Entry `row` of the count is 0 only if unknown `first` equals unknown `second`, or where that is -1, `level`."""

    row: Array
    first: Array
    second: Array
    level: Array


class Guess(NamedTuple):
    cost: float
    kept: Array
    x: Array


def _matters(sizes: Array) -> Array:
    return np.asarray(sizes > NEGLIGIBLE * sizes.max())


class Supports(Hunt):
    name = "reweighted"

    def __init__(self, job: Job, parts: Parts, ties: Ties, prices: Array, most: int) -> None:
        super().__init__(job)
        self.parts, self.ties, self.prices, self.most = parts, ties, prices, most
        self.layout, self.argument = job.structure.form.layout, parts.counts[0].argument
        equations = [c.argument for c in parts.conditions if c.cone is Cone.ZERO]
        self.equations: tuple[Array, Array] | None = None
        if equations and sum(node.size for node in equations) * self.layout.size <= 3e7:
            maps = Jacobians(self.layout, job.values).affine(equations)
            self.equations = np.vstack([a.dense() for a, _ in maps]), np.concatenate([c for _, c in maps])
        self.only_equations = bool(self.equations) and len(equations) == len(parts.conditions)
        self.only_equations &= not parts.objective.degree
        self.seen: dict[bytes, Guess] = {}

    def search(self, start: Start) -> bool:
        self.seen, random = {}, start.random()
        for x in self.given(start):
            self._round(x)
        for x in self._relaxations(random.uniform(0.3, 1, self.argument.shape) if start.number else np.ones(())):
            self._round(x)
        if not self.seen:
            return False
        guess, budget = min(self.seen.values(), key=lambda guess: guess.cost), len(self.seen) + MOST_FITS
        while len(self.seen) < budget:
            trials = map(self._fit, islice(self._moves(guess), MOST_MOVES))
            enough = guess.cost - 1e-8 * abs(guess.cost) if math.isfinite(guess.cost) else math.inf
            if (better := next((trial for trial in trials if trial.cost < enough), None)) is None:
                break
            guess = better
        return False

    def _sizes(self, x: Array) -> Array:
        return np.asarray(np.abs(self.layout.at(self.job.values, x)(self.argument)).ravel())

    def _relaxed(self, weights: Array) -> Array | None:
        self.tick()
        penalty = total(constant(np.broadcast_to(weights, self.argument.shape)) * ABS(self.argument))
        objective = self.parts.objective + penalty if weights.any() else self.parts.objective
        return minimiser(self.job, derived(self.job, objective, self.parts.conditions), 1e-7, 100)

    def _relaxations(self, jitter: Array) -> Iterator[Array]:
        """Each is weighted by the last, so that large entries cost as little more than small ones as in a count."""
        has_loss, prices = bool(self.parts.objective.degree), self.prices.reshape(self.argument.shape)
        plain = self._relaxed(np.zeros(()) if has_loss else jitter * np.ones(()))
        if plain is None and (plain := self._relaxed(jitter * np.ones(()))) is None:
            return
        yield plain
        levels = [prices if prices.any() else np.ones(())]
        if has_loss:
            empty = self.layout.at(self.job.values, np.clip(0.0, self.job.box.lower, self.job.box.upper))
            reach = float(empty(self.parts.objective) - self.layout.at(self.job.values, plain)(self.parts.objective))
            each = abs(reach) / max(min(self.most, self.argument.size), 1)
            levels = (
                [prices * share for share in (1, 0.3)] if prices.any() else [np.array(each * s) for s in (0.1, 0.01)]
            )
        for level in levels:
            x: Array | None = plain
            for step in range(REWEIGHTINGS):
                if x is None or not (sizes := self._sizes(x).reshape(self.argument.shape)).any():
                    break
                typical = float(np.sum(sizes**2) / sizes.sum())
                softened = sizes + 0.3 * typical if step or not has_loss else np.array(typical)
                if (x := self._relaxed(jitter * level / softened)) is None:
                    break
                yield x
                if np.array_equal(_matters(self._sizes(x)), _matters(sizes.ravel())) and (step or not has_loss):
                    break

    def _round(self, x: Array) -> None:
        """Drops the smallest entries in stages, with a fit after each, since the others then change."""
        while True:
            sizes = self._sizes(x)
            count = int(np.count_nonzero(_matters(sizes)))
            count = count if count <= self.most else self.most + 2 * (count - self.most - 1) // 3
            kept = np.zeros(len(sizes), bool)
            kept[np.argsort(-sizes)[:count]] = True
            x = self._fit(kept).x
            if count <= self.most or not 0 < np.count_nonzero(self._sizes(x)) <= count:
                return

    def _moves(self, guess: Guess) -> Iterator[Array]:
        """The smallest entries leave first, and those with the steepest slope enter first."""
        sizes, (row, first, second, _) = self._sizes(guess.x), self.ties
        slope = np.zeros(self.layout.size)
        if self.parts.objective.degree and all(node.op.differentiable for node in walk([self.parts.objective])):
            slope = self.layout.at(self.job.values, guess.x)(gradient(self.parts.objective, self.layout.variables))
        if self.equations is not None and (moving := guess.x != 0).any():
            a = self.equations[0]
            slope = slope - np.linalg.lstsq(a[:, moving].T, slope[moving])[0] @ a
        lower, upper = self.job.box.lower, self.job.box.upper
        slope = np.where(np.where(slope > 0, guess.x <= lower, guess.x >= upper), 0, slope)
        urge = np.bincount(row, (slope[first] - np.where(second < 0, 0, slope[second])) ** 2, len(sizes))
        inside, outside = np.flatnonzero(sizes), np.flatnonzero(sizes == 0)
        leaving, entering = inside[np.argsort(sizes[inside])][:8], outside[np.argsort(-urge[outside])][:8]
        changes = [[i] for i in leaving] if self.prices.any() else []
        if not self.parts.objective.degree and math.isfinite(guess.cost):
            entering = entering[:0]
        changes += [[j] for j in entering[:4]] if len(inside) < self.most else []
        pairs = sorted(np.ndindex(len(leaving), len(entering)), key=sum)
        for change in changes + [[leaving[i], entering[j]] for i, j in pairs]:
            kept = sizes > 0
            kept[change] ^= True
            yield kept

    def _fit(self, kept: Array) -> Guess:
        if (key := np.packbits(kept).tobytes()) not in self.seen:
            self.tick()
            x = self._restricted(kept)
            self.seen[key] = Guess(math.inf, kept, np.zeros(self.layout.size)) if x is None else self._judged(kept, x)
        return self.seen[key]

    def _judged(self, kept: Array, x: Array) -> Guess:
        at, used = self.layout.at(self.job.values, x), self._sizes(x) != 0
        if not holds(self.job, self.parts.conditions, x):
            return Guess(math.inf, kept, x)
        cost = float(at(self.parts.objective) + self.prices @ used) if used.sum() <= self.most else math.inf
        self.offer(x, cost)
        return Guess(cost if math.isfinite(cost) else math.inf, kept, x)

    def _restricted(self, kept: Array) -> Array | None:
        """Tied unknowns become one and those that are held become data, so the zeros are exact."""
        from scipy.sparse import coo_array, csgraph

        box, n = self.job.box, self.layout.size
        _, first, second, level = (column[~kept[self.ties.row]] for column in self.ties)
        held, x, tied = first[second < 0], np.zeros(n), second >= 0
        x[held] = level[~tied]
        if not ((box.lower <= x) & (x <= box.upper))[held].all():
            return None
        free = np.ones(n, bool)
        free[held] = False
        if not free.any():
            return x
        labels = np.zeros(n, np.intp)
        links = coo_array((np.ones(tied.sum()), (first[tied], second[tied])), (n, n))
        labels[free] = np.unique(csgraph.connected_components(links, False)[1][free], return_inverse=True)[1]
        y = unknown((int(labels.max()) + 1,))
        lower, upper = np.full(y.size, -np.inf), np.full(y.size, np.inf)
        np.maximum.at(lower, labels[free], box.lower[free])
        np.minimum.at(upper, labels[free], box.upper[free])
        if self.equations and self.only_equations and not tied.any():
            a, c = self.equations
            found: Array | None = np.linalg.lstsq(a[:, free], -c - a @ x)[0]
            if found is not None and ((lower <= found) & (found <= upper)).all():
                found[np.abs(found) <= 1e-11 * np.abs(found).max()] = 0
                return np.where(free, np.clip(found, lower, upper)[labels], x)
        spelt = {}
        for v in self.layout.variables:
            rows = self.layout.stretch(v)
            spelt[v] = reshape(gather(y, labels[rows]) * constant(1.0 * free[rows]) + constant(x[rows]), v.shape)
        rewrite = Rewriter(replace=spelt)
        conditions = [c._replace(argument=rewrite(c.argument)) for c in self.parts.conditions]
        objective = rewrite(self.parts.objective)
        if not objective.degree and len(conditions) == 1:  # An infeasible guess is found out far sooner this way.
            _, argument, cone, _, _ = conditions[0]
            if cone is Cone.ZERO or (argument.size == 1 and argument.degree > 1):
                objective, conditions = total(argument**2 if cone is Cone.ZERO else argument), []
        restricted = derived(self.job, objective, conditions, {y: (lower, upper)})
        found = minimiser(self.job, restricted, 0.01 * self.job.options.tolerance)
        return None if found is None else np.where(free, found[labels], x)
