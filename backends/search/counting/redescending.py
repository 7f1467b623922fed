"""Losses that level off, with convex penalties: proximal Newton steps from the answers of convex stand-ins."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from plainopt.backends.numerics.job import Candidate, Job, Start, Status
from plainopt.backends.proximal.clock import Clock
from plainopt.backends.proximal.composite import Answer, Composite
from plainopt.backends.proximal.descent import Descent, losses_of
from plainopt.backends.proximal.penalty import Penalty
from plainopt.backends.search.clock import STOPS
from plainopt.backends.search.counting.counts import derived, minimiser
from plainopt.backends.search.rays import unless_endless
from plainopt.dsl.atoms.losses import Huber, Loss, StudentT
from plainopt.dsl.atoms.piecewise import ABS
from plainopt.dsl.core.arithmetic import NOTHING
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, Rewriter
from plainopt.dsl.structure.classify import Structure

LARGEST_SHARP = 200  # Unknowns, past which a kink in the loss makes a start too dear.
LARGEST_CHECKED = 3000  # Unknowns off their kinks, up to which a saddle is ruled out.


def levelling(structure: Structure) -> list[Node]:
    """The nonconvex losses, where there is a kink too. Without one, newton takes the model."""
    nodes = [node for _, node in structure.terms if isinstance(node.op, Loss) and not node.op.curvature]
    return nodes if structure.kinks and all(node.children[0].degree == 1 for node in nodes) else []


def stand_in(job: Job, *, absolute: bool = False) -> Structure:
    """With each such loss as Huber's of the same curvature at 0, or as an absolute value of a like slope."""
    convex = {}
    for node in levelling(job.structure):
        assert isinstance(node.op, Loss)
        r, scale = node.children
        bend, width = node.op.weight(NOTHING, scale), scale**0.5 if isinstance(node.op, StudentT) else scale
        convex[node] = bend * width * ABS(r) if absolute else bend * Huber()(r, 0.3 * width)
    form = job.structure.form
    return derived(job, Rewriter(replace=convex)(form.objective), form.general)


class Redescending:
    name, suits = "proximal_newton", True

    def __init__(self, job: Job, convex: Structure) -> None:
        self.job, self.convex, self.model = job, convex, Composite(job)
        self.penalty = Penalty(self.model)
        self.losses = losses_of(self.model, self.penalty) or []

    def _starts(self, start: Start) -> Iterator[Array]:
        if start.given() or start.number:
            yield start()
            return
        yield np.zeros(self.job.structure.form.layout.size)
        sharp = [stand_in(self.job, absolute=True)] if self.model.n <= LARGEST_SHARP else []
        for structure in (self.convex, *sharp):
            if (x := minimiser(self.job, structure, 1e-4, 50)) is not None:
                yield x

    def solve(self, start: Start) -> Iterator[Candidate]:
        model, clock, layout = self.model, Clock(self.model), self.job.structure.form.layout
        found: list[Answer] = []
        stopped = False
        try:
            for whole in self._starts(start):
                x = np.concatenate([whole[layout.stretch(node)] for node in model.layout.variables])
                answer = Descent(model, self.penalty, self.losses, clock).answer_from(x, 0.01 * clock.tolerance)
                found += (
                    [answer] if answer else [clock.latest()._replace(status=Status.FEASIBLE)] if clock.latest else []
                )
        except STOPS:
            found, stopped = found + ([clock.latest()] if clock.latest else []), True
        if not found:
            yield Candidate(Status.LIMIT if stopped else Status.FAILED, self.name, stopped=stopped)
            return
        best = min(found, key=lambda answer: model.value(answer.x))
        candidate = model.candidate(self.name, best)
        candidate.heuristic = stopped or best.status is not Status.OPTIMAL or not self._is_minimum(best.x)
        candidate.status = (
            Status.LIMIT if stopped else Status.FEASIBLE if candidate.heuristic else Status.LOCALLY_OPTIMAL
        )
        candidate.stopped, candidate.iterations, candidate.history = stopped, clock.iterations, clock.history
        yield unless_endless(self.job, candidate)

    def _is_minimum(self, x: Array) -> bool:
        """Whether the true Hessian has no negative curvature along the unknowns that are free to move."""
        if not len(moving := np.flatnonzero(self.penalty.moving(x))):
            return True
        if len(moving) > LARGEST_CHECKED or any(loss.coupled for loss in self.losses):
            return False
        penalty = self.penalty.restricted(moving, x)
        hessian = penalty.curvature(x[moving])
        for loss in self.losses:
            columns, bend = loss.map.explicit().restricted(moving), loss.at(loss.map(x).copy()).bend
            hessian += columns.gram(np.maximum(bend, 0)) - columns.gram(np.maximum(-bend, 0))
        if len(normals := penalty.normals(x[moving])):
            along = np.linalg.svd(normals)[2][len(normals) :]
            hessian = along @ hessian @ along.T
        values = np.linalg.eigvalsh(hessian)
        return bool(values.min(initial=0) >= -1e-9 * values.max(initial=0))
