"""The convex problem that is left in some of the unknowns when the others are data. It is planned once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from plainopt.backends.numerics.job import Job, Options, Status
from plainopt.backends.search.subproblems import engine_for, first_candidate, sides_of, subproblem
from plainopt.dsl.core.arithmetic import SQUARE
from plainopt.dsl.core.linear import Reshape, broadcast, reshape
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, Rewriter, Slot
from plainopt.dsl.core.values import Values
from plainopt.dsl.structure.form import Condition, Term
from plainopt.dsl.structure.quadratics import unknowns_in

Point = Mapping[Node, Array]


def generic_point(job: Job, seed: int = 0) -> dict[Node, Array]:
    """Within the bounds, with no zero and no sign that they do not imply."""
    lower, upper, random = job.box.lower, job.box.upper, np.random.default_rng(seed)
    x, share = random.standard_normal(len(lower)), random.uniform(0.1, 0.9, len(lower))
    reach = share * np.minimum(upper - lower, 1)
    return job.structure.form.layout.unpack(np.where(x < lower, lower + reach, np.where(x > upper, upper - reach, x)))


def conditions_on(job: Job, nodes: Sequence[Node]) -> list[Condition]:
    """Those that the box does not hold."""
    return [c for c in job.structure.form.general if set(unknowns_in(c.argument)) & set(nodes)]


def unflattened(term: Term) -> Term:
    """The square of a matrix in the matrix's shape, where `norm_fro` has made one long row of it."""
    weight, node = term
    if node.op is not SQUARE or type(node.children[0].op) is not Reshape or node.ndim > 1:
        return term
    (matrix,) = node.children[0].children
    return Term(reshape(broadcast(weight, node.shape), matrix.shape) if weight.shape else weight, SQUARE(matrix))


class Block:
    """`typical` has a value for each unknown that is held, which the plan may take the signs of for granted."""

    def __init__(
        self, job: Job, nodes: Sequence[Node], objective: Node, conditions: Sequence[Condition], typical: Point
    ) -> None:
        self.job, self.nodes = job, nodes
        self._held = held = dict(typical)
        slots = {
            node: Node(Slot(partial(_held_value, held, node), lambda *_: ""), (), node.shape, False, 0)
            for node in typical
            if node not in nodes
        }
        as_data, sides = Rewriter(replace=slots), {node: pair for node, pair in sides_of(job).items() if node in nodes}
        conditions = [condition._replace(argument=as_data(condition.argument)) for condition in conditions]
        self.structure = subproblem(as_data(objective), conditions, sides, self._values())

    def _values(self) -> Values:
        values = Values(self.job.values.inputs)
        values.known = dict(self.job.values.known)
        return values

    def job_at(self, point: Point) -> Job:
        self._held.update(point)
        tolerance = min(self.job.options.tolerance, 1e-6) / 10
        return Job(self.structure, self._values(), Options(tolerance=tolerance, time_limit=self.job.seconds_left))

    @property
    def is_solvable(self) -> bool:
        return engine_for(self.job_at({}), newton_first=not self.structure.constrained) is not None

    def solved(self, point: Point) -> dict[Node, Array]:
        """The point with this block at its best, or as it was if the engine has no answer."""
        layout = self.structure.form.layout
        x = layout.pack({node: point[node] for node in self.nodes})
        # newton first where it is at home, since it can begin at the last answer.
        found = first_candidate(self.job_at(point), x, newton_first=not self.structure.constrained)
        if found is None or found.x is None or found.status is Status.FAILED:
            return dict(point)
        return {**point, **layout.unpack(found.x)}


def _held_value(held: Point, node: Node, inputs: object) -> Array:
    return held[node]
