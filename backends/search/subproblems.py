"""The convex models that a search solves on its way, by the other engines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from plainopt.backends.newton import BACKEND as NEWTON
from plainopt.backends.numerics.job import Backend, Candidate, Job, Start, Status
from plainopt.backends.proximal import BACKEND as PROXIMAL
from plainopt.dsl.core.arithmetic import NOTHING
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, constant
from plainopt.dsl.core.values import Facts, Values
from plainopt.dsl.model.problem import Constraint, Problem, Variable
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.form import Condition

Sides = Mapping[Node, tuple[Array, Array]]  # The lower and the upper bounds of each unknown.


def sides_of(job: Job) -> Sides:
    layout = job.structure.form.layout
    return {v: (job.box.lower[layout.stretch(v)], job.box.upper[layout.stretch(v)]) for v in layout.variables}


def subproblem(objective: Node, conditions: Sequence[Condition], sides: Sides, values: Values) -> Structure:
    variables = []
    for node, pair in sides.items():
        lower, upper = (constant(side.reshape(node.shape)) if np.isfinite(side).any() else None for side in pair)
        variables.append(Variable(1, node, lower, upper))
    constraints = [Constraint(c.id, c.argument, c.cone.value, NOTHING, c.argument) for c in conditions]
    return Structure(Problem(variables, objective, False, constraints), Facts(values))


def engine_for(part: Job, *, newton_first: bool = False) -> Backend | None:
    """None unless it is convex."""
    engines = (NEWTON, PROXIMAL) if newton_first else (PROXIMAL, NEWTON)
    return None if part.structure.nonconvex else next((own for own in engines if not own.declines(part)), None)


def first_candidate(part: Job, start: Array, *, newton_first: bool = False) -> Candidate | None:
    """Unchecked, with a finite point within the bounds. A Ctrl-C that the engine has caught is raised again."""
    if (engine := engine_for(part, newton_first=newton_first)) is None:
        return None
    found, most = next(engine.solve(part, Start(part, 0, lambda: start))), part.options.max_iterations
    cut_short = found.status is Status.LIMIT and most is not None and found.iterations < most and part.seconds_left
    if found.stopped or (cut_short and engine is PROXIMAL):
        raise KeyboardInterrupt
    if found.x is None or not np.isfinite(found.x).all():
        return None
    found.x = np.clip(found.x, part.box.lower, part.box.upper)
    return found
