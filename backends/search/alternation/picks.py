"""Models in which each row picks one of k costs: by a minimum, or by a one-hot row of a binary matrix."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from plainopt.backends.numerics.job import Job
from plainopt.backends.search.alternation.blocks import Point, conditions_on, generic_point, unflattened
from plainopt.dsl.atoms.piecewise import LARGEST
from plainopt.dsl.atoms.reductions import summed
from plainopt.dsl.calculus.derivatives import reverse
from plainopt.dsl.core.arithmetic import NOTHING, add
from plainopt.dsl.core.linear import Concatenate, Reshape, Sum, broadcast, concatenate, reshape, total
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, Rewriter, unknown
from plainopt.dsl.structure.form import Condition, Cone, Term, sum_of
from plainopt.dsl.structure.quadratics import unknowns_in


def contracted(node: Node) -> Node:
    """With the distances between rows as one atom again, whose value needs no array of differences."""

    def rule(part: Node) -> Node:
        found = summed(part.children[0], list(part.op.axes)) if type(part.op) is Sum else part
        return part if type(found.op) is Sum else found

    return Rewriter(rule)(node)


class Choices:
    """`objective` is the model's with the picks as the unknown `picks`, and `rest` its terms that no pick changes."""

    picks: Node
    objective: Node
    rest: Sequence[Term]
    n: int
    k: int
    axis = 1  # Of `picks`, along which a row has its one 1.
    uses_all = False  # Whether each pick must be some row's.

    def __init__(self, job: Job) -> None:
        self.job = job

    def picked(self, labels: Array) -> Array:
        """A row with the label -1 picks nothing."""
        matrix = (labels[:, None] == np.arange(self.k)) * 1.0
        return np.asarray(matrix if self.axis else matrix.T)

    def costs(self, point: Point) -> Array:
        """Of each pick for each row."""
        return np.column_stack([self.own_costs(point, np.full(self.n, j)) for j in range(self.k)])

    def own_costs(self, point: Point, labels: Array) -> Array:
        raise NotImplementedError


class Minima(Choices):
    def __init__(self, job: Job, term: Term) -> None:
        super().__init__(job)
        rivals = _rivals(term.node)
        self.n, self.k = term.node.size, rivals.shape[-1]
        self.weights = np.broadcast_to(-job.values(term.weight), term.node.shape).ravel()
        self.rest = [other for other in job.structure.terms if other is not term]
        self.picks, self.table = unknown((self.n, self.k)), contracted(-reshape(rivals, (self.n, self.k)))
        weights = reshape(broadcast(-term.weight, term.node.shape), (self.n, 1))
        self.objective = sum_of(self.rest) + total((weights * self.picks) * -reshape(rivals, (self.n, self.k)))

    def costs(self, point: Point) -> Array:
        return np.asarray(self.weights[:, None] * self.job.values.at(point).once(self.table))

    def own_costs(self, point: Point, labels: Array) -> Array:
        return self.costs(point)[np.arange(self.n), labels]


def _rivals(largest: Node) -> Node:
    """All that it is the largest of, since `min(a, b, c)` is written as pairs."""
    (rows,) = largest.children
    if not (isinstance(rows.op, Concatenate) and rows.op.axis == largest.ndim):
        return rows
    inner = [part.children[0] if type(part.op) is Reshape else part for part in rows.children]
    nested = [node.op is LARGEST and node.shape == largest.shape for node in inner]
    return concatenate([_rivals(a) if deep else b for a, b, deep in zip(inner, rows.children, nested)], -1)


class OneHot(Choices):
    def __init__(self, job: Job, picks: Node, axis: int) -> None:
        super().__init__(job)
        self.picks, self.axis, self.objective = picks, axis, job.structure.form.objective
        self.n, self.k = picks.shape[1 - axis], picks.shape[axis]
        self.rest = [term for term in job.structure.terms if picks not in unknowns_in(term.node)]
        self.rows = NOTHING

    def own_costs(self, point: Point, labels: Array) -> Array:
        return self.job.values.at({**point, self.picks: self.picked(labels)}).once(self.rows)

    def separates(self) -> bool:
        """Whether the objective is a sum over rows, each seeing only its own pick. If so, `rows` holds their costs."""
        parts, point, random = [], generic_point(self.job), np.random.default_rng(0)
        first, mixed = random.integers(self.k, size=self.n), random.permutation(self.n) % 2 == 0
        second = (first + random.integers(1, max(self.k, 2), self.n)) % self.k
        for weight, node in (unflattened(term) for term in self.job.structure.terms if term not in self.rest):
            if node.degree == 1:
                if len(unknowns_in(node)) > 1:
                    return False
                weight, node = reverse({node: weight}, [self.picks])[0] or NOTHING, self.picks
            for axis in (axis for axis, length in enumerate(node.shape) if length == self.n):
                self.rows = total(weight * contracted(node), [other for other in range(node.ndim) if other != axis])
                a, b, both = (self.own_costs(point, own) for own in (first, second, np.where(mixed, first, second)))
                if np.allclose(both, np.where(mixed, a, b), rtol=1e-12, atol=0):
                    parts.append(self.rows)
                    break
            else:
                return False
        self.rows = add(parts)
        return bool(parts)


def choices_of(job: Job) -> Choices | None:
    if job.structure.integers:
        return _one_hot(job)
    tops = [term for term in job.structure.terms if term.node.op is LARGEST and term.node.size > 1]
    minima = [term for term in tops if (weight := job.values(term.weight)).any() and (weight <= 0).all()]
    return Minima(job, minima[0]) if len(minima) == 1 else None


def _one_hot(job: Job) -> Choices | None:
    form = job.structure.form
    picks, *others = [c.node for c in form.coordinates if c.variable.integer]
    if others or picks.ndim != 2 or picks.size < 2 or len(form.coordinates) < 2:
        return None
    rows, conditions = form.layout.stretch(picks), conditions_on(job, [picks])
    if job.box.lower[rows].any() or (job.box.upper[rows] < 1).any():
        return None
    for axis in (1, 0):
        once = [c for c in conditions if c.cone is Cone.ZERO and _is_shortfall(job, c, picks, axis)]
        used = [c for c in conditions if c.cone is Cone.NONPOSITIVE and _is_shortfall(job, c, picks, 1 - axis)]
        if once and len(once) + len(used) == len(conditions):
            choices = OneHot(job, picks, axis)
            choices.uses_all = bool(used)
            return choices if (choices.n >= choices.k or not used) and choices.separates() else None
    return None


def _is_shortfall(job: Job, condition: Condition, picks: Node, axis: int) -> bool:
    """Whether its argument is a multiple of 1 less the sums along this axis."""
    argument = condition.argument
    if argument.degree > 1 or len(unknowns_in(argument)) > 1 or argument.size != picks.shape[1 - axis]:
        return False
    probe = np.random.default_rng(0).uniform(1, 2, picks.shape)
    scale, found = (job.values.at({picks: z}).once(argument).ravel() for z in (0 * probe, probe))
    signed = scale.all() if condition.cone is Cone.ZERO else (scale > 0).all()
    return bool(signed and np.allclose(found / scale, 1 - probe.sum(axis), rtol=1e-12))
