"""A model's unknowns as rows that each take one label, and the constraints that remain beside that."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from plainopt.backends.numerics.job import Job
from plainopt.dsl.calculus.layout import Jacobians, Layout
from plainopt.dsl.core.linear import reshape, total
from plainopt.dsl.core.matrix import Array, Sparse
from plainopt.dsl.core.tree import Node, Rewriter, unknown
from plainopt.dsl.structure.form import Condition, Cone
from plainopt.dsl.structure.quadratics import Proven

ROUNDING = 1e-9  # Of the terms of a constraint.


class Limits(NamedTuple):
    """low ≤ matrix @ indicators ≤ high, with rounding allowed for, and rows of about unit size."""

    matrix: Sparse
    low: Array
    high: Array

    def excess(self, levels: Array, rows: Array | slice = slice(None)) -> Array:
        """The last axis runs over the rows."""
        return np.asarray(np.maximum(np.maximum(self.low[rows] - levels, levels - self.high[rows]), 0))


class Choices:
    """`cells[row, label]` is the indicator that the label sets to 1. One spare, past the layout, stands for none.

    `objective` and the nonlinear `conditions` are in terms of the indicators. Where the model's own unknowns are
    `scaled`, they are the indicators over the root of their label's count.
    """

    def __init__(self, job: Job, layout: Layout, cells: Array, allowed: Array, limits: Limits) -> None:
        self.job, self.layout, self.cells, self.allowed, self.limits = job, layout, cells, allowed, limits
        self.rows = np.arange(len(cells))
        self.objective = Rewriter(_unmarked)(job.structure.form.objective)
        self.conditions: list[Condition] = []
        self.scaled = False

    def indicators(self, labels: Array) -> Array:
        """With the spare, which is 0."""
        x = np.zeros(self.layout.size + 1)
        x[self.cells[self.rows, labels]] = 1
        x[-1] = 0
        return x

    def unknowns(self, labels: Array) -> Array:
        x = self.indicators(labels)[:-1]
        if self.scaled:
            x[self.cells[self.rows, labels]] = np.bincount(labels)[labels] ** -0.5
        return x

    def nearest(self, x: Array) -> Array:
        """The labels of a point that need not be an assignment."""
        return np.asarray(np.where(self.allowed, np.append(x, 0.5)[self.cells], -np.inf).argmax(axis=1))

    @cached_property
    def loads(self) -> tuple[Array, Array, Array]:
        """For each pair of a limit and a row that has a part in it: the two, and that part by label."""
        n, k = self.cells.shape
        entries = self.limits.matrix[:, self.cells.ravel()].tocoo()
        pairs, place = np.unique(entries.row.astype(np.int64) * n + entries.col // k, return_inverse=True)
        parts = np.zeros((len(pairs), k))
        parts[place, entries.col % k] = entries.data
        return pairs // n, pairs % n, parts


def _unmarked(node: Node) -> Node:
    return node.children[0] if isinstance(node.op, Proven) and not node.op.root else node


def _limits(job: Job, conditions: list[Condition]) -> Limits:
    from scipy import sparse

    layout = job.structure.form.layout
    maps = Jacobians(layout, job.values).affine([condition.argument for condition in conditions])
    matrix = sparse.vstack([sparse.csr_array((0, layout.size)), *(part.sparse() for part, _ in maps)], format="csr")
    high = -np.concatenate([np.zeros(0), *(offset for _, offset in maps)])
    equal = np.repeat([c.cone is Cone.ZERO for c in conditions], np.array([c.argument.size for c in conditions], int))
    return _normalised(matrix, np.where(equal, high, -np.inf), high)


def _normalised(matrix: Sparse, low: Array, high: Array) -> Limits:
    from scipy import sparse

    matrix = sparse.csr_array(matrix, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    counts = np.diff(matrix.indptr)
    sizes = np.where(counts, abs(matrix).sum(axis=1), 1) / np.maximum(counts, 1)
    matrix.data /= np.repeat(sizes, counts)
    matrix.resize((matrix.shape[0], matrix.shape[1] + 1))
    # Beside a big coefficient, the room for rounding must not hold a small one.
    least = np.full(len(counts), np.inf)
    np.minimum.at(least, np.repeat(np.arange(len(counts)), counts), np.abs(matrix.data))
    room = np.clip(1e-3 * least, 1e-4 * ROUNDING * counts, ROUNDING * counts)
    return Limits(matrix, low / sizes - room, high / sizes + room)


def binary(job: Job) -> Choices | None:
    """Binaries that add up to 1 are a row. Any other binary is a row with two labels."""
    form, size = job.structure.form, job.structure.form.layout.size
    lower, upper = np.ceil(job.box.lower - ROUNDING), np.floor(job.box.upper + ROUNDING)
    if not size or (lower < 0).any() or (upper > 1).any():
        return None
    conditions = form.general
    linear = [c for c in conditions if c.argument.degree <= 1 and c.cone is not Cone.NEGATIVE_SEMIDEFINITE]
    matrix, low, high = _limits(job, sorted(linear, key=lambda condition: -condition.argument.size))
    groups, taken, kept = [], np.zeros(size, bool), np.ones(len(low), bool)
    for row in np.flatnonzero(np.isfinite(low)):
        entries = slice(*matrix.indptr[row : row + 2])
        members, sums_to = matrix.indices[entries], (low[row] + high[row]) / 2
        if len(members) and (np.abs(matrix.data[entries] - sums_to) <= ROUNDING).all() and not taken[members].any():
            groups.append(members)
            taken[members], kept[row] = True, False
    free = np.flatnonzero(~taken)
    cells = np.full((len(groups) + len(free), max([2, *map(len, groups)])), size)
    for place, members in enumerate(groups):
        cells[place, : len(members)] = members
    cells[len(groups) :, 1] = free
    allowed, forced = np.append(upper >= 1, False)[cells], np.append(lower > 0, False)[cells]
    allowed[len(groups) :, 0] = True
    allowed &= forced.sum(axis=1, keepdims=True) == forced
    allowed &= ~np.append(lower > upper, False)[cells].any(axis=1, keepdims=True)
    choices = Choices(job, form.layout, cells, allowed, Limits(matrix[np.flatnonzero(kept)], low[kept], high[kept]))
    choices.conditions = [condition for condition in conditions if condition not in linear]
    return choices


def orthogonal(job: Job) -> Choices | None:
    """Y ≥ 0 with YᵀY = I has one nonzero a row at most, and YYᵀ1 = 1 makes those of a column equal."""
    from scipy import sparse

    form = job.structure.form
    if job.box.lower.any() or (job.box.upper < 1).any():
        return None
    (variable,) = form.layout.variables
    point = np.random.default_rng(0).uniform(0.5, 1.5, variable.shape)
    at, axis = job.values.at({variable: point}), int(variable.shape[0] < variable.shape[1])
    tall, cells = (a.T if axis else a for a in (point, np.arange(variable.size).reshape(variable.shape)))
    n, k = tall.shape
    others = form.general
    for wanted in (tall.T @ tall - np.eye(k), tall @ tall.sum(axis=0) - 1):
        found = [c for c in others if c.cone is Cone.ZERO and _is_multiple(at(c.argument).ravel(), wanted.ravel())]
        if not found:
            return None
        others = [condition for condition in others if condition not in found]
    counts = sparse.csr_array((np.ones(n * k), (np.tile(np.arange(k), n), cells.ravel())))
    indicators = unknown(variable.shape)
    limits = _normalised(counts, np.ones(k), np.full(k, np.inf))
    choices = Choices(job, Layout([indicators]), cells, np.ones((n, k), bool), limits)
    sizes = reshape(total(indicators, [axis]), (k, 1) if axis else (1, k))
    rewrite = Rewriter(replace={variable: indicators / sizes**0.5})
    choices.objective, choices.scaled = rewrite(choices.objective), True
    choices.conditions = [condition._replace(argument=rewrite(condition.argument)) for condition in others]
    return choices


def _is_multiple(found: Array, wanted: Array) -> bool:
    return found.shape == wanted.shape and bool(found[0]) and np.allclose(found / found[0], wanted / wanted[0], 1e-9, 0)
