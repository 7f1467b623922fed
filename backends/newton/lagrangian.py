"""General constraints and kinks, by the augmented Lagrangian of Powell, Hestenes and Rockafellar.

Each row c has a multiplier y in an interval: all numbers for an equation, [0, ∞) for an inequality, [−w, w] for a term
w|c| of the objective, and [0, w] for w·max(c, 0). With s = c + y/ρ, and k that number clipped to the interval over ρ,
the row adds ρk(s − k/2) to the objective, which is minimised within the bounds. Then y ← ρk, and ρ grows unless the
change has fallen fast. Other atoms that are linear in pieces become inequalities first.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from plainopt.backends.newton.progress import Progress, Stop
from plainopt.backends.numerics.functions import Function, Point, SmoothFunction
from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.optimality import Bounds, newton_step, runs_away, way_down
from plainopt.dsl.atoms.losses import Huber
from plainopt.dsl.atoms.piecewise import ABS, POSITIVE
from plainopt.dsl.calculus.derivatives import guarded, magnitude
from plainopt.dsl.calculus.layout import Jacobians, Layout
from plainopt.dsl.calculus.smooth import Smooth
from plainopt.dsl.core.arithmetic import NOTHING, add
from plainopt.dsl.core.linear import concatenate, flatten, total
from plainopt.dsl.core.matrix import Array, Matrix
from plainopt.dsl.core.tree import Node, Rewriter, unknown, varies, walk
from plainopt.dsl.core.values import Values
from plainopt.dsl.model.problem import OBJECTIVE
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.epigraph import Epigraph
from plainopt.dsl.structure.form import Condition, Cone, Form, sum_of

Interval = tuple[Node | None, Node | None]  # None is an infinite end.

WEAK_PENALTY, STRONG_PENALTY = 10.0, 1e4  # To begin with. A weak one lets the objective lead the way.
GROWTH, LARGEST_PENALTY = 10.0, 1e13
ENOUGH_FALL = 0.03
MOST_ROUNDS, STEPS_OUTWARDS = 60, 5
DOUBTING_PENALTIES = (1e3, 1e7)  # Under a weak one alone, a true minimum may look like a saddle.
TINY_SHARE = 1e-4  # Of the start. An unknown that ends below it may belong at exactly 0.


class Augmented:
    """Its settings are y/ρ for every row, and then ρ for every row."""

    def __init__(self, structure: Structure) -> None:
        form = structure.form
        below = {
            *walk(
                [
                    *(child for _, node in structure.terms for child in node.children),
                    *(c.argument for c in form.conditions),
                ],
                enter=varies,
            )
        }
        self.soft = [
            t
            for t in structure.terms
            if t.node in structure.kinks and t.node.op in (ABS, POSITIVE) and t.node not in below
        ]
        softened = {node for _, node in self.soft}
        rows = [Condition(OBJECTIVE, node.children[0], Cone.NONPOSITIVE, 0) for _, node in self.soft]
        smooth = sum_of([term for term in structure.terms if term.node not in softened])
        kinks = {node: id for node, id in structure.kinks.items() if node.op.pieces(node) and node not in softened}
        self.epigraph = Epigraph(Form(form.coordinates, smooth, [*form.conditions, *rows]), kinks, pieces=True)
        self.first_soft, lifted = len(form.conditions), self.epigraph.form
        self.conditions = {k: c for k, c in enumerate(lifted.conditions) if not c.simple}
        self.intervals: dict[int, Interval] = {
            k: (None if c.cone is Cone.ZERO else NOTHING, None) for k, c in self.conditions.items()
        }
        for k, (weight, node) in enumerate(self.soft, self.first_soft):
            self.intervals[k] = -weight if node.op is ABS else NOTHING, weight
        arguments = [c.argument for c in self.conditions.values()]
        shifts, penalties = ([unknown(argument.shape) for argument in arguments] for _ in range(2))
        terms = list(map(_penalty, arguments, shifts, penalties, self.intervals.values()))
        whole = Rewriter(guarded)(add([lifted.objective, *terms]))
        self.smooth = Smooth(whole, Layout(lifted.layout.variables, shifts + penalties))
        self.rows = concatenate([flatten(argument) for argument in arguments])
        self.measures = lifted.layout.compile([self.rows, concatenate([flatten(magnitude(a)) for a in arguments])])

    def ends(self, values: Values, side: int) -> Array:
        far = np.inf if side else -np.inf
        return np.concatenate(
            [
                np.broadcast_to(
                    far if (end := self.intervals[k][side]) is None else values(end), c.argument.shape
                ).ravel()
                for k, c in self.conditions.items()
            ]
        )


def _penalty(c: Node, shift: Node, rho: Node, interval: Interval) -> Node:
    s, (low, high) = c + shift, interval
    if high is None:
        return 0.5 * total(rho * (s if low is None else POSITIVE(s)) ** 2)
    return total(rho * Huber()(POSITIVE(s) if low is NOTHING else s, high / rho))


class Lagrangian:
    def __init__(self, job: Job, start: Array, penalty: float) -> None:
        self.job, self.plan, self.penalty = job, job.structure.built(Augmented), penalty
        self.function = SmoothFunction(self.plan.smooth, job.values)
        self.start, self.y = self.plan.epigraph.forward(start, job.values), np.zeros(self.plan.rows.size)
        free = np.full(len(self.start) - len(start), np.inf)
        self.bounds = Bounds(np.r_[job.box.lower, -free], np.r_[job.box.upper, free])

    def _scales(self) -> tuple[float, Array, Array]:
        """How much the objective and each row change when the unknowns change by their own size; and the rows."""
        form, values = self.plan.epigraph.form, self.job.values
        at, reach = (
            form.layout.at(values, self.start),
            np.maximum(np.abs(self.start), min(np.abs(self.start).max(initial=0), 1) or 1),
        )
        found = []
        for node, matrix in zip(nodes := (form.objective, self.plan.rows), Jacobians(form.layout, values)(nodes, at)):
            squares = Matrix(matrix.height, matrix.width, matrix.all_entries()).map(np.square).times(reach**2)
            size = np.sqrt(np.nan_to_num(squares, posinf=0))
            found.append(np.where(size > 0, size, np.abs(at(node)).ravel()))
        return float(found[0][0]), np.where(found[1] > 0, found[1], 1), at(self.plan.rows)

    @cached_property
    def _units(self) -> tuple[float, Array, Array]:
        """The scales of the objective and of the rows, and each row's ρ under a penalty of 1."""
        (objective, rows, c), high = self._scales(), self.plan.ends(self.job.values, 1)
        soft = np.isfinite(high)
        unit = (objective + high[soft] @ np.abs(c[soft]) or 1) / rows**2
        if soft.any():  # At first, a kink is rounded over the size of a typical row.
            unit[soft] = high[soft] / (WEAK_PENALTY * (np.abs(c[soft]).mean() or rows[soft].mean()))
        return objective, rows, unit

    def _at_start(self, penalty: float) -> Point:
        rho = penalty * self._units[2]
        self.function.configure(np.r_[self.y / rho, rho])
        return self.function.at(self.start)

    def adopt(self, multipliers: Mapping[int, Array], slopes: Mapping[Node, Array]) -> None:
        """The inverse of `evidence`, for a model that needs no epigraph."""
        plan = self.plan
        known = {**multipliers, **{k: slopes.get(node, 0) for k, (_, node) in enumerate(plan.soft, plan.first_soft)}}
        parts = [np.broadcast_to(known.get(k, 0), c.argument.shape) for k, c in plan.conditions.items()]
        self.y = np.concatenate([part.ravel() for part in parts])

    def is_saddle(self) -> bool:
        """Whether there is a way down from a start that is stationary."""
        points = map(self._at_start, DOUBTING_PENALTIES)
        return all(point.is_finite and way_down(point, self.bounds, self.job) is not None for point in points)

    def recedes(self) -> bool:
        """Whether Newton's steps from the start keep their length, and lead where the cost never rises again."""
        point, least = self._at_start(self.penalty), 1e-4 * np.abs(self.start).max()
        for _ in range(STEPS_OUTWARDS):
            if not (point.is_finite and (length := np.abs(step := newton_step(point, self.bounds).step).max()) > least):
                return False
            point, least = self.function.at(self.bounds.clip(point.x + step)), max(least, 0.5 * length)
        return point.is_finite and runs_away(point, self.bounds, step)

    def solve(self, progress: Progress, minimise: Callable[[Function, Array], Point]) -> Point:
        values, (objective, rows, unit) = self.job.values, self._units
        measures, low, high = self.plan.measures.bind(values), self.plan.ends(values, 0), self.plan.ends(values, 1)
        x, penalty, before, soft = self.start, self.penalty, np.inf, np.isfinite(high)
        progress.goal = progress.tolerance**4  # Under a large ρ, a gradient that matters hides in a tiny gain.
        for _ in range(MOST_ROUNDS):
            rho = penalty * unit
            self.function.configure(np.r_[self.y / rho, rho])
            progress.restart()
            try:
                point = minimise(self.function, x)
            except Stop as stop:
                # The penalty may be too weak to hold an objective that falls fast outside the constraints.
                if stop.reason is None or penalty > 1e6:
                    raise
                penalty *= GROWTH**2
                continue
            measures.x[:] = x = point.x
            c, sizes = measures.run()
            miss = np.abs(np.clip(c, (low - self.y) / rho, (high - self.y) / rho))
            self.y = np.clip(self.y + rho * c, low, high)
            violation, now = (miss / (sizes + 1e-6 * rows)).max(), (miss / rows).max()
            # Once only rounding is left, a greater ρ would just multiply it into y.
            stalled = violation <= (1 if now < 1e-12 else 1e-3) * progress.tolerance and now > 0.5 * before
            if stalled or violation <= max(1e-5 * progress.tolerance, 1e-14):
                break
            if now > ENOUGH_FALL * before and (penalty := penalty * GROWTH) > LARGEST_PENALTY:
                break
            before = now
        # Where all of a row's terms tend to 0, its share of them stays whole until they are exactly 0.
        if (miss > progress.tolerance * sizes).any():
            measures.x[:] = x = self.bounds.clip(
                np.where(np.abs(x) <= TINY_SHARE * (np.abs(self.start).max() or 1), 0, x)
            )
            c, sizes = measures.run()
            excess = np.where(soft, 0, np.where(low == 0, c, np.abs(c)))
            rise = self.function.cost(x) - point.cost
            if (excess <= progress.tolerance * sizes).all() and rise <= progress.tolerance**2 * objective:
                return self.function.at(x)
        return point

    def evidence(self) -> tuple[dict[int, Array], dict[Node, Array]]:
        """The multipliers of the model's own conditions, and the subgradients of its kinks."""
        plan = self.plan
        parts = np.split(self.y, np.cumsum([c.argument.size for c in plan.conditions.values()])[:-1])
        found = {k: y.reshape(c.argument.shape) for (k, c), y in zip(plan.conditions.items(), parts)}
        slopes = {node: found[k] for k, (_, node) in enumerate(plan.soft, plan.first_soft)}
        return {k: y for k, y in found.items() if k < plan.first_soft}, slopes | plan.epigraph.slopes(
            found, self.job.values
        )
