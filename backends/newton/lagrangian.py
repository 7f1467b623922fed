"""General constraints, by the augmented Lagrangian of Powell, Hestenes and Rockafellar.

Within the bounds, minimise f + Σ (ρ/2)(c + y/ρ)², where an inequality counts only the positive part. Then
y ← y + ρc, and ρ grows if the violation has not fallen fast. Atoms that are linear in pieces become constraints first.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from plainopt.backends.newton.progress import Progress, Stop
from plainopt.backends.numerics.functions import Function, Point, SmoothFunction
from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.optimality import Bounds
from plainopt.dsl.atoms.piecewise import POSITIVE
from plainopt.dsl.calculus.derivatives import magnitude
from plainopt.dsl.calculus.layout import Jacobians, Layout
from plainopt.dsl.calculus.smooth import Smooth
from plainopt.dsl.core.arithmetic import add
from plainopt.dsl.core.linear import concatenate, flatten, total
from plainopt.dsl.core.matrix import Array, Matrix
from plainopt.dsl.core.tree import unknown
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.epigraph import Epigraph
from plainopt.dsl.structure.form import Cone

WEAK_PENALTY, STRONG_PENALTY = 10.0, 1e4  # To begin with. A weak one lets the objective lead the way.
GROWTH, LARGEST_PENALTY = 10.0, 1e13
ENOUGH_FALL = 0.03
MOST_ROUNDS = 60


class Augmented:
    """Its settings are y/ρ for every row, and then ρ for every row."""

    def __init__(self, structure: Structure) -> None:
        kinks = {node: id for node, id in structure.kinks.items() if node.op.pieces(node)}
        self.epigraph = Epigraph(structure.form, kinks, pieces=True)
        form = self.epigraph.form
        self.conditions = {k: c for k, c in enumerate(form.conditions) if not c.simple}
        arguments = [c.argument for c in self.conditions.values()]
        shifts, penalties = ([unknown(argument.shape) for argument in arguments] for _ in range(2))
        terms = [form.objective]
        for condition, shift, penalty in zip(self.conditions.values(), shifts, penalties):
            shifted = condition.argument + shift
            terms.append(0.5 * total(penalty * (shifted if condition.cone is Cone.ZERO else POSITIVE(shifted)) ** 2))
        self.smooth = Smooth(add(terms), Layout(form.layout.variables, shifts + penalties))
        self.rows = concatenate([flatten(argument) for argument in arguments])
        self.measures = form.layout.compile([self.rows, concatenate([flatten(magnitude(a)) for a in arguments])])
        self.equal = np.concatenate([np.full(c.argument.size, c.cone is Cone.ZERO) for c in self.conditions.values()])


class Lagrangian:
    def __init__(self, job: Job, start: Array, penalty: float) -> None:
        self.penalty = penalty
        self.job, self.plan = job, job.structure.built(Augmented)
        self.function = SmoothFunction(self.plan.smooth, job.values)
        x, extra = self.plan.epigraph.forward(start, job.values), self.function.n - len(start)
        self.start, self.y = x, np.zeros(self.plan.rows.size)
        self.bounds = Bounds(
            np.r_[job.box.lower, np.full(extra, -np.inf)], np.r_[job.box.upper, np.full(extra, np.inf)]
        )

    @cached_property
    def scales(self) -> tuple[float, Array]:
        """How much the objective and each row change when the unknowns change by their own size."""
        form, values = self.plan.epigraph.form, self.job.values
        at, reach = form.layout.at(values, self.start), np.maximum(np.abs(self.start), 1)
        found = []
        for node, matrix in zip(nodes := (form.objective, self.plan.rows), Jacobians(form.layout, values)(nodes, at)):
            squares = Matrix(matrix.height, matrix.width, matrix.all_entries()).map(np.square).times(reach**2)
            size = np.sqrt(np.nan_to_num(squares, posinf=0))
            size = np.where(size > 0, size, np.abs(at(node)).ravel())
            found.append(np.where(size > 0, size, 1))
        return float(found[0][0]), found[1]

    def solve(self, progress: Progress, minimise: Callable[[Function, Array], Point]) -> Point:
        plan, (objective, rows) = self.plan, self.scales
        measures = plan.measures.bind(self.job.values)
        x, penalty, before = self.start, self.penalty, np.inf
        for _ in range(MOST_ROUNDS):
            rho = penalty * objective / rows**2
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
            miss = np.abs(np.where(plan.equal, c, np.maximum(c, -self.y / rho)))
            self.y = np.where(plan.equal, self.y + rho * c, np.maximum(self.y + rho * c, 0))
            violation, now = (miss / (sizes + 1e-6 * rows)).max(), (miss / rows).max()
            if violation <= max(1e-5 * progress.tolerance, 1e-14) or (
                violation <= 1e-3 * progress.tolerance and now > 0.5 * before
            ):
                break
            if now > ENOUGH_FALL * before and (penalty := penalty * GROWTH) > LARGEST_PENALTY:
                break
            before = now
        return point

    def multipliers(self) -> dict[int, Array]:
        edges = np.cumsum([c.argument.size for c in self.plan.conditions.values()])[:-1]
        return {
            k: y.reshape(c.argument.shape) for (k, c), y in zip(self.plan.conditions.items(), np.split(self.y, edges))
        }
