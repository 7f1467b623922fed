"""Rows that each take one label, under any objective: by enumeration where that is cheap, and else by a tabu search."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from plainopt.backends.numerics.job import Candidate, Job, Start, Status
from plainopt.backends.search.assignments.changes import Changes, changes_of
from plainopt.backends.search.assignments.choices import Choices, binary, orthogonal
from plainopt.backends.search.assignments.tabu import Tabu
from plainopt.backends.search.method import Method
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.form import Cone

MOST_LEVELS = 4 * 10**6  # Numbers that an enumeration may hold at once.


def recognised(job: Job) -> Method | None:
    reader = job.structure.built(_reader)
    choices = reader(job) if reader else None
    return Reassignment(choices) if choices else None


def _reader(structure: Structure) -> Callable[[Job], Choices | None] | None:
    coordinates = structure.form.coordinates
    if structure.semidefinite or any(c.variable.rotation or c.variable.node.complex for c in coordinates):
        return None
    if structure.integers:
        return binary if len(structure.integers) == len(coordinates) else None
    equations = sum(c.cone is Cone.ZERO and c.argument.degree == 2 for c in structure.form.conditions)
    return orthogonal if equations >= 2 and [c.node.ndim for c in coordinates] == [2] else None


class Reassignment:
    name, suits = "reassignment", True

    def __init__(self, choices: Choices) -> None:
        self.choices, self.job = choices, choices.job

    @cached_property
    def changes(self) -> Changes:
        return changes_of(self.choices)

    def solve(self, start: Start) -> Iterator[Candidate]:
        job, choices, random = self.job, self.choices, start.random()
        if not choices.allowed.any(axis=1).all():
            yield Candidate(Status.INFEASIBLE, self.name)
            return
        labels, steps, stopped = choices.allowed.argmax(axis=1), 0, True
        try:
            if not start.number and job.seconds_left and (proven := self._enumerated()):
                yield proven
                return
            labels = choices.nearest(start()) if start.given() else self.changes.seed(random)
            search = Tabu(self.changes, random)
            if not self._enter(search, labels):
                yield Candidate(Status.INFEASIBLE, self.name)
                return
            labels, stopped = self.changes.labels, not job.seconds_left
            for steps, (best, cost) in enumerate(() if search.excess() else search.walk()):
                labels = best
                job.trace.append((cost, math.nan))
                if job.watch:
                    job.watch(steps, cost, None)
                if stopped := not job.seconds_left or steps == job.options.max_iterations:
                    break
        except KeyboardInterrupt:
            stopped = True
        status = Status.LIMIT if stopped else Status.FEASIBLE
        yield Candidate(status, self.name, choices.unknowns(labels), heuristic=True, stopped=stopped, iterations=steps)

    def _enter(self, search: Tabu, labels: Array) -> bool:
        """Brings the search within the linear limits, if time allows. False where they are proven to conflict."""
        search.place(labels)
        for _ in search.repair():
            if not self.job.seconds_left:
                return True
        if not search.excess():
            return True
        from scipy import optimize, sparse

        choices, shape = self.choices, self.choices.cells.shape
        matrix, low, high = choices.limits
        one_each = sparse.kron(sparse.eye_array(shape[0]), np.ones((1, shape[1])))
        found = optimize.milp(
            (1 - np.eye(shape[1])[labels]).ravel(),
            integrality=1,
            bounds=(0, choices.allowed.ravel()),
            constraints=[(matrix[:, choices.cells.ravel()], low, high), (one_each, 1, 1)],
            options={"time_limit": self.job.seconds_left, "mip_rel_gap": 1},
        )
        if found.x is not None:
            search.place(found.x.reshape(shape).argmax(axis=1))
        return bool(found.status != 2)

    def _enumerated(self) -> Candidate | None:
        if (every := _all_within_limits(self.choices, self.changes.enumerable)) is None:
            return None
        if not len(every):
            return Candidate(Status.INFEASIBLE, self.name)
        costs = self.changes.costs(every)
        if not np.isfinite(costs.min()):
            return None
        x = self.choices.unknowns(every[costs.argmin()])
        return Candidate(Status.OPTIMAL, self.name, x, gap=0.0, proven=True, iterations=len(every))


def _all_within_limits(choices: Choices, most: int) -> Array | None:
    """Row by row, dropping what the rows to come cannot bring within the limits. None if they grow too many."""
    (n, k), (_, low, high), (limit, row, parts) = choices.cells.shape, choices.limits, choices.loads
    if n * k * len(low) > MOST_LEVELS:
        return None
    loads, allowed = np.zeros((n, k, len(low))), choices.allowed[:, :, None]
    loads[row, :, limit] = parts
    least, greatest = loads.min(1, where=allowed, initial=np.inf), loads.max(1, where=allowed, initial=-np.inf)
    every, levels = np.zeros((1, 0), np.int32), np.zeros((1, len(low)))
    for i in range(n):
        options = np.flatnonzero(choices.allowed[i]).astype(np.int32)
        if len(every) * len(options) * (len(low) + i) > MOST_LEVELS:
            return None
        levels = levels[:, None] + loads[i, options]
        fits = (levels + least[i + 1 :].sum(axis=0) <= high) & (levels + greatest[i + 1 :].sum(axis=0) >= low)
        before, option = fits.all(axis=-1).nonzero()
        if len(before) > most:
            return None
        every, levels = np.column_stack([every[before], options[option]]), levels[before, option]
    return every
