"""A model as its counts and its convex rest, and the convex models that a search over counts solves on the way."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from plainopt.backends.numerics.job import Backend, Candidate, Job, Options, Start, Status
from plainopt.backends.proximal.pieces import Piece
from plainopt.backends.proximal.recognise import recognised
from plainopt.backends.search.clock import STOPS, Clock
from plainopt.backends.search.rays import unless_endless
from plainopt.backends.search.subproblems import Sides, engine_for, first_candidate, sides_of, subproblem
from plainopt.dsl.atoms.matrices import Rank
from plainopt.dsl.atoms.reductions import Nonzero
from plainopt.dsl.core.arithmetic import NOTHING
from plainopt.dsl.core.linear import broadcast, concatenate, flatten, total
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, Rewriter, varies, walk
from plainopt.dsl.model.problem import OBJECTIVE, Reason
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.form import Condition, Cone, Form, sum_of, terms_of

NONE_FOUND = Reason(OBJECTIVE, "has no feasible point that the search could find, though there may be one")


class Count(NamedTuple):
    """`norm0` or `rank` of an argument, with its price in the objective, and the most that `weight` times it may be."""

    node: Node
    price: Node = NOTHING
    weight: Node = NOTHING
    most: Node | None = None

    @property
    def argument(self) -> Node:
        return self.node.children[0]

    def terms(self, job: Job) -> tuple[Array, int] | None:
        """The price of each entry and the largest count, unless counting pays or the limit weighs entries unequally."""
        prices, weights = np.broadcast_to(job.values(self.price), self.node.shape).ravel(), job.values(self.weight)
        if not (prices >= 0).all() or (self.most is not None and not 0 < weights.min() == weights.max()):
            return None
        most = math.inf if self.most is None else job.values(self.most).item() / weights.min()
        return (prices, int(min(most + 1e-9, self.argument.size))) if most >= 0 else None


class Parts(NamedTuple):
    counts: list[Count]
    objective: Node
    conditions: list[Condition]  # Without the simple ones, which the box holds.

    def pieces(self, job: Job) -> tuple[list[Piece], Node]:
        form = Form(job.structure.form.coordinates, self.objective, self.conditions)
        return recognised(form, terms_of(self.objective), job.values)


def _is_count(node: Node) -> bool:
    return bool(node.degree) and type(node.op) in (Nonzero, Rank)


def _has_count(node: Node) -> bool:
    return any(map(_is_count, walk([node], enter=varies)))


def parts_of(structure: Structure) -> Parts | None:
    if not any(_is_count(node) for _, node in structure.atoms):
        return None
    counts = {node: Count(node, weight) for weight, node in structure.terms if _is_count(node)}
    objective, conditions = sum_of([term for term in structure.terms if term.node not in counts]), []
    for condition in structure.form.conditions:
        if not _has_count(argument := condition.argument):
            conditions += [condition] * (not condition.simple)
            continue
        (weight, node), *others = terms_of(total(argument))
        count = counts.get(node, Count(node))
        if others or not _is_count(node) or argument.size > 1 or condition.cone is not Cone.NONPOSITIVE or count.most:
            return None
        rest = Rewriter(replace={node: broadcast(NOTHING, node.shape)})(argument)
        counts[node] = count._replace(weight=weight, most=-rest)
    found = list(counts.values())
    if len(found) > 1 and all(type(count.node.op) is Nonzero and not count.most for count in found):
        prices = concatenate([flatten(broadcast(count.price, count.node.shape)) for count in found])
        found = [Count(Nonzero()(concatenate([flatten(count.argument) for count in found])), prices)]
    return None if _has_count(objective) else Parts(found, objective, conditions)


def conditions_of(structure: Structure) -> list[Condition]:
    """All but the limits on counts."""
    return [condition for condition in structure.form.conditions if not _has_count(condition.argument)]


def derived(job: Job, objective: Node, conditions: Sequence[Condition], bounds: Sides | None = None) -> Structure:
    """Another model in the same unknowns and box, or in those that `bounds` has."""
    return subproblem(objective, conditions, bounds or sides_of(job), job.values.at({}))


def _part(job: Job, structure: Structure, tolerance: float = 1e-6, most: int = 300) -> Job:
    options = Options("proximal", tolerance=tolerance, time_limit=job.seconds_left, max_iterations=most)
    return Job(structure, job.values.at({}), options)


def taker(job: Job, structure: Structure) -> Backend | None:
    """The engine that would solve a derived model."""
    return engine_for(_part(job, structure))


def minimiser(job: Job, structure: Structure, tolerance: float = 1e-6, most: int = 300) -> Array | None:
    """The point that so many iterations reach within the time that is left. It need not be feasible."""
    part = _part(job, structure, tolerance, most)
    found = first_candidate(part, np.clip(0.0, part.box.lower, part.box.upper))
    return found.x if found else None


class Hunt:
    """A search that offers the feasible points that it meets, so that the best is at hand whenever it is stopped."""

    name, suits = "", True

    def __init__(self, job: Job) -> None:
        self.job, self.cost, self.clock = job, math.inf, Clock(job)
        self.best: Array | None = None

    def search(self, start: Start) -> bool:
        """Whether the best point is proven optimal."""
        raise NotImplementedError

    def offer(self, x: Array, cost: float) -> None:
        if cost < self.cost:
            self.best, self.cost = x.copy(), cost

    def tick(self) -> None:
        self.clock.tick(None if self.best is None else self.cost)

    def given(self, start: Start) -> list[Array]:
        return [self.job.structure.form.layout.pack(written)] if (written := start.given()) else []

    def solve(self, start: Start) -> Iterator[Candidate]:
        self.best, self.cost, self.clock = None, math.inf, Clock(self.job)
        try:
            found = Candidate(Status.FEASIBLE, self.name, heuristic=True)
            if self.search(start):
                found = Candidate(Status.OPTIMAL, self.name, proven=True, gap=0.0)
            if self.best is None:
                found = Candidate(Status.FAILED, self.name, warnings=[NONE_FOUND])
        except STOPS:
            found = Candidate(Status.LIMIT, self.name, heuristic=True, stopped=True)
        found.x, found.iterations = self.best, self.clock.iterations
        yield unless_endless(self.job, found)
