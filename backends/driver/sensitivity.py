"""What a planner asks of a linear program's answer: slack, reduced costs, and the ranges in which the plan holds."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from plainopt.backends.driver import Outcome
from plainopt.backends.numerics.job import Job
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.values import Values

ROUNDING = 1e-12  # Of the two sides: a smaller slack is none.


class Sensitivity:
    """All by id. What rests on the caller's data is taken now, and the ranges wait until they are asked for."""

    def __init__(self, job: Job, outcome: Outcome) -> None:
        from plainopt.backends.highs import ranging

        problem, verdict, solver = job.structure.problem, outcome.verdict, outcome.candidate.basis
        self.form, self.sign = job.structure.form, -1 if problem.maximize else 1
        self.gradient = verdict.gradient
        self.too_large = solver is not None and not ranging.affordable(solver)
        self.solver = None if self.too_large else solver
        at = job.values.at(verdict.variables)
        origin = job.values.at({node: np.zeros_like(value) for node, value in verdict.variables.items()})
        self.slack: dict[int, Array] = {}
        self.uses: dict[int, Array] = {}  # With a last axis for the side that varies and its limit.
        self.limits: dict[int, tuple[Array, int]] = {}  # The number that a range is of, and its sign on the right side.
        for id, left, relation, right, _ in problem.constraints:
            a, b = at(left), at(right)
            room = (b - a if relation == "<=" else a - b).real * (relation != "==")
            self.slack[id] = np.where(room > ROUNDING * (np.abs(a) + np.abs(b)), room, 0)
            sides = (b.real, a.real) if right.degree and not left.degree else (a.real, b.real)
            self.uses[id] = np.stack(np.broadcast_arrays(*sides), -1)
            if self.solver is not None:
                self.limits[id] = (
                    (a.real.copy(), -1) if right.degree and not left.degree else (origin(right).real.copy(), 1)
                )

    def _by_variable(self, flat: Array) -> dict[int, Array]:
        found = self.form.variables(flat, Values())
        return {c.variable.id: found[c.variable.node] + 0.0 for c in self.form.coordinates}

    def reduced_costs(self) -> dict[int, Array]:
        """The change of the objective for each unit by which a variable is pushed up from its bound."""
        return {} if self.gradient is None else self._by_variable(self.sign * self.gradient)

    @cached_property
    def ranges(self) -> tuple[dict[int, Array], dict[int, Array]]:
        """Of each variable's cost, and of each constraint's limit, with a last axis for `[low, high]`."""
        from plainopt.backends.highs import ranging

        if self.solver is None or (found := ranging.ranges(self.solver)) is None:
            return {}, {}
        (costs, changes), layout, first = found, self.form.layout, 0
        plain = [c for c in self.form.coordinates if c.node is c.variable.node]
        by_variable = {
            c.variable.id: np.sort(self.sign * costs[layout.stretch(c.node)]).reshape(*c.node.shape, 2) for c in plain
        }
        by_constraint = {}
        for id, argument, _, factor, _ in self.form.conditions:
            change = changes[first : (first := first + argument.size)].reshape(*argument.shape, 2)
            if not factor.imag:
                limit, side = self.limits[id]
                by_constraint[id] = np.sort(limit[..., None] - side * self.sign * factor * change)
        return by_variable, by_constraint
