"""Rows pick their cheapest cost, and the other unknowns are fitted to the picks, in turn."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plainopt.backends.numerics.job import Job, Start
from plainopt.backends.search.alternation.blocks import Block, Point, conditions_on, generic_point
from plainopt.backends.search.alternation.lloyd import MOST_STEPS, Lloyd
from plainopt.backends.search.alternation.picks import Choices, Minima
from plainopt.backends.search.alternation.sweeps import Sweeping
from plainopt.backends.search.seeds import turns
from plainopt.dsl.atoms.distances import SquaredDistances
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node
from plainopt.dsl.structure.form import sum_of
from plainopt.dsl.structure.spellings import scaled


def _continuous(choices: Choices) -> list[Node]:
    return [node for node in choices.job.structure.form.layout.variables if node is not choices.picks]


def _whole(choices: Choices, point: Point, labels: Array) -> Array:
    layout = choices.job.structure.form.layout
    picks = {choices.picks: choices.picked(labels)} if choices.picks in layout.offsets else {}
    return layout.pack({node: point[node] for node in _continuous(choices)} | picks)


def _given_labels(choices: Choices, start: Start) -> Array | None:
    picks = start.given().get(choices.picks)
    return None if picks is None or not np.ptp(picks) else picks.argmax(choices.axis)


class Cloud(NamedTuple):
    """Weighted points, whose centres are the rows of a variable, or its columns."""

    points: Array
    weights: Array
    centres: Node
    by_columns: bool


def cloud_of(choices: Choices) -> Cloud | None:
    """If each cost is a squared distance to a centre, and there is nothing more to the model."""
    centres, *others = _continuous(choices)
    if others or choices.rest or centres.ndim not in (1, 2) or conditions_on(choices.job, [centres]):
        return None
    if isinstance(choices, Minima):
        (factor, core), values = scaled(choices.table), choices.job.values
        direct = isinstance(core.op, SquaredDistances) and core.children[1] is centres and not core.children[0].degree
        if direct and not factor.shape and values(factor) > 0:
            return Cloud(values(core.children[0]), choices.weights * values(factor), centres, False)
    layouts = [by_columns for by_columns in (False, True) if centres.shape[-by_columns] == choices.k]
    return next((cloud for by_columns in layouts if (cloud := _probed(choices, centres, by_columns))), None)


def _probed(choices: Choices, centres: Node, by_columns: bool) -> Cloud | None:
    """A paraboloid gives away its vertex and its weight at a few places, and a random place tests them."""
    k, p, random = choices.k, centres.size // choices.k, np.random.default_rng(0)
    labels, axes = random.permutation(choices.n) % k, np.eye(p)

    def costs(rows: Array) -> Array:
        rows = np.broadcast_to(rows, (k, p))
        return choices.own_costs({centres: (rows.T if by_columns else rows).reshape(centres.shape)}, labels)

    level = costs(np.zeros(p))
    step = math.sqrt(np.abs(level).mean()) or 1.0
    for _ in range(2):  # The second step is as long as the points are, so that little cancels.
        weights = (costs(step * axes[0]) + costs(-step * axes[0]) - 2 * level) / (2 * step**2)
        if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
            return None
        step = math.sqrt(np.abs(level).mean() / weights.mean()) or 1.0
    slopes = np.column_stack([costs(-step * axis) - costs(step * axis) for axis in axes])
    points = slopes / (4 * step * np.where(weights > 0, weights, 1))[:, None]
    trial = step * random.standard_normal((k, p))
    rise = weights * np.einsum("ij,ij->i", trial[labels], trial[labels] - 2 * points)
    agrees = np.abs(costs(trial) - level - rise) <= 1e-10 * (np.abs(level) + weights * p * step**2)
    return Cloud(points, weights, centres, by_columns) if agrees.all() else None


class Centres(Sweeping):
    name = "lloyd"

    def __init__(self, choices: Choices, cloud: Cloud) -> None:
        self.job, self.choices, self.cloud = choices.job, choices, cloud

    def _rows(self, value: Array) -> Array:
        return value.T if self.cloud.by_columns else value.reshape(self.choices.k, -1)

    @cached_property
    def _bounds(self) -> tuple[Array, Array]:
        unpack, box = self.job.structure.form.layout.unpack, self.job.box
        return self._rows(unpack(box.lower)[self.cloud.centres]), self._rows(unpack(box.upper)[self.cloud.centres])

    @cached_property
    def _lloyd(self) -> Lloyd:
        return Lloyd(self.cloud.points, self.cloud.weights, *self._bounds)

    def sweeps(self, start: Start) -> Iterator[tuple[Array, float]]:
        node, given = self.cloud.centres, start.given()
        first = self._rows(given[node]) if node in given else self._lloyd.seeds(start.random())
        steps = self._lloyd.steps(first, self.job.options.tolerance, _given_labels(self.choices, start))
        for centres, labels, cost in steps:
            inside = np.clip(centres, *self._bounds)
            value = inside.T if self.cloud.by_columns else inside.reshape(node.shape)
            yield _whole(self.choices, {node: value}, labels), cost


class Mixture(Sweeping):
    """Any costs that are convex, such as the squared residuals of several regressions."""

    def __init__(self, choices: Choices) -> None:
        self.job, self.choices, nodes = choices.job, choices, _continuous(choices)
        typical = generic_point(self.job) | {choices.picks: np.ones(choices.picks.shape)}
        self.block = Block(self.job, nodes, choices.objective, conditions_on(self.job, nodes), typical)
        self.few = min(-(-sum(node.size for node in nodes) // choices.k), max(choices.n // choices.k, 1))

    def _fitted(self, point: Point, labels: Array) -> Point:
        return self.block.solved({**point, self.choices.picks: self.choices.picked(labels)})

    def _seeded(self, point: Point, random: np.random.Generator) -> Point:
        """As in k-means++, each pick is fitted to a few rows, drawn by what they cost under the picks before it."""
        labels, odds = np.full(self.choices.n, -1), np.ones(self.choices.n)
        for j in range(self.choices.k):
            labels[np.argsort(np.where(labels < 0, turns(odds, random), np.inf))[: self.few]] = j
            point = self._fitted(point, labels)
            nearest = self.choices.costs(point)[:, : j + 1].min(axis=1)
            odds = nearest - min(nearest.min(), 0)
        return point

    def sweeps(self, start: Start) -> Iterator[tuple[Array, float]]:
        choices, job, rest = self.choices, self.job, sum_of(self.choices.rest)
        point: Point = job.structure.form.layout.unpack(start())
        if not start.given():
            point = self._seeded(point, start.random())
        given, last = _given_labels(choices, start), math.inf
        labels = choices.costs(point).argmin(axis=1) if given is None else given
        for _ in range(MOST_STEPS):
            point = self._fitted(point, labels)
            costs, before = choices.costs(point), labels
            labels, own = costs.argmin(axis=1), costs.min(axis=1)
            cost = float(own.sum() + job.values.at(point).once(rest))
            yield _whole(choices, point, labels), cost
            empty = np.flatnonzero(np.bincount(labels, minlength=choices.k) == 0)
            dearest = np.argsort(-own)[: len(empty) * self.few] if len(empty) else empty
            labels[dearest] = np.repeat(empty, self.few)[: len(dearest)]
            if not last - cost > job.options.tolerance * abs(cost) or np.array_equal(labels, before):
                return
            last = cost


def clustering(job: Job, choices: Choices) -> Sweeping | None:
    if job.options.method != "alternation" and (cloud := cloud_of(choices)):
        return Centres(choices, cloud)
    if choices.uses_all:
        return None
    mixture = Mixture(choices)
    return mixture if mixture.block.structure.bounded_below and mixture.block.is_solvable else None
