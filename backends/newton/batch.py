"""Many small fits of one model at once, with a leading axis for the fits, which spares them Python's cost per call.

These are the steps of `levenberg_marquardt` for as long as nothing remarkable happens. A fit whose step is doubtful or
meets a bound leaves the batch, and is solved alone from its start; so each ends in the minimum that it would alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plainopt.backends.newton.damped import COLLAPSE, GOOD_ENOUGH, INITIAL_DAMPING, damping_after, remembered
from plainopt.backends.numerics.fits import fit_of, is_guarded
from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.optimality import ROUNDING, job_bounds
from plainopt.backends.numerics.quadratics import SERIAL, Dense
from plainopt.dsl.calculus.fit import second_partials
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.calculus.rows import factored, hoist
from plainopt.dsl.core.matrix import Array, Matrix
from plainopt.dsl.core.tree import Node, Rewriter, unknown, varies, walk
from plainopt.dsl.core.values import Values
from plainopt.dsl.structure.classify import Structure

ENTRIES, FEWEST_FITS, MOST_FITS = 64_000, 4, 256  # The first counts the rows of all the fits together.
MOST_STEPS = 30
SETTLED = 1e-4  # A step that promises less than this share of the cost stays in its basin, whatever it gains.


class Arrival(NamedTuple):
    """`model` is Gauss and Newton's, and `curvature` has the true Hessian."""

    x: Array
    costs: list[float]
    model: Dense
    curvature: Dense


class _Stack:
    """A fit's one column of residuals, as a function of stand-ins for its scalar leaves."""

    def __init__(self, structure: Structure) -> None:
        (column,) = structure.built(fit_of).summed
        self.leaves, self.inputs = [leaf.children[0] for leaf in column.leaves], [unknown(()) for _ in column.leaves]
        merged = Rewriter(hoist, dict(zip(column.leaves, self.inputs)))
        self.first = [factored(merged(node)) for node in (*column.partials, column.residual)]
        self.pull = merged(2 * column.weight * column.plain)
        self.second = {
            pair: factored(merged(node)) for pair, node in second_partials(column.plain, column.leaves).items()
        }
        roots = [self.pull, *(node for parts in (*self.first, *self.second.values()) for node in parts)]
        self.data = [node for node in walk(roots, enter=varies) if not node.degree]
        self.in_leaves = [node for node in walk(self.leaves, enter=varies) if not node.degree]
        self.height = column.residual.size


def batch_size(job: Job) -> int:
    """How many jobs like this one are worth taking together; 0 if it is no small, plain, nonlinear fit."""
    structure, options = job.structure, job.options
    plain = options.method is None and options.step is None and options.max_iterations is None and options.starts == 1
    if not (plain and structure.is_least_squares and structure.nonconvex and structure.form.layout.size <= SERIAL):
        return 0
    if structure.constrained or options.history or options.verbose or any(n.op.kink for _, n in structure.atoms):
        return 0
    fit = structure.built(fit_of)
    size = 0 if fit.listed or len(fit.summed) != 1 or is_guarded(job) else min(ENTRIES // fit.count, MOST_FITS)
    return size if size >= FEWEST_FITS else 0


class _Fits:
    def __init__(self, jobs: Sequence[Job]) -> None:
        first = jobs[0]
        self.stack = stack = first.structure.built(_Stack)
        slopes, offsets = zip(*Jacobians(first.structure.form.layout, first.values).affine(stack.leaves))
        self.slopes, self.offsets = Matrix.stack(slopes, first.structure.form.layout.size).dense(), np.hstack(offsets)
        self.shared: dict[Node, Array] = {}
        self.own: dict[Node, Array] = {}
        for node in stack.data:
            values = (
                [job.values(node) for job in jobs] if node.children or node.op.name == "data" else [first.values(node)]
            )
            if all(value is values[0] for value in values):
                self.shared[node] = values[0]
            else:
                self.own[node] = np.reshape(values, (len(jobs), -1))
        self.is_alike = all(
            np.array_equal(job.values(node), first.values(node)) for node in stack.in_leaves for job in jobs[1:]
        )

    def _at(self, x: Array, rows: Array) -> Values:
        distinct = x[:1] if (x == x[0]).all() else x  # As a common start is.
        values, leaves = Values(), (distinct @ self.slopes.T + self.offsets).T[..., None]
        values.known = self.shared | {node: own[rows] for node, own in self.own.items()}
        values.known |= dict(zip(self.stack.inputs, leaves))
        return values

    def models(self, x: Array, rows: Array) -> tuple[Array, Array, Array]:
        """The costs, the gradients and the matrices of Gauss and Newton."""
        at, table = self._at(x, rows), np.empty((len(x), len(self.stack.first), self.stack.height))
        factors = np.empty((len(x), len(self.stack.first), 1))
        for k, (factor, core) in enumerate(self.stack.first):
            factors[:, k], table[:, k] = at(factor), at(core)
        gram = 2 * factors[:, :-1] * (table[:, :-1] @ table.mT) * factors.mT  # Not square, which is the faster.
        costs = factors[:, -1, 0] ** 2 * np.vecdot(table[:, -1], table[:, -1])
        return costs, gram[..., -1] @ self.slopes, self._by_unknowns(gram[..., :-1])

    def remainders(self, x: Array, rows: Array) -> Array:
        at, sums = self._at(x, rows), np.zeros((len(x), *[len(self.slopes)] * 2))
        pull = np.broadcast_to(at(self.stack.pull), (len(x), self.stack.height))
        for (k, l), (factor, core) in self.stack.second.items():
            sums[:, k, l] = sums[:, l, k] = np.ravel(at(factor)) * np.vecdot(
                pull, np.broadcast_to(at(core), pull.shape)
            )
        return self._by_unknowns(sums)

    def _by_unknowns(self, matrices: Array) -> Array:
        return np.asarray(self.slopes.T @ matrices @ self.slopes)


def arrivals(jobs: Sequence[Job], starts: Array, most_cost: float) -> dict[int, Arrival]:
    """By their position, of jobs with one structure and one set of options. A start may cost less than `most_cost`."""
    fits, rows, x = _Fits(jobs), np.arange(len(jobs)), starts
    if not fits.is_alike:
        return {}
    bounds = [job.shared(job_bounds) for job in jobs]
    lower, upper = np.array([own.lower for own in bounds]), np.array([own.upper for own in bounds])
    goal, ended = max(jobs[0].options.tolerance ** 4, ROUNDING), dict[int, tuple[Array, Array, Array]]()
    cost, gradient, matrix = fits.models(x, rows)
    scale, mu, trail = (
        matrix.diagonal(0, 1, 2),
        np.full(len(x), INITIAL_DAMPING),
        np.full((len(x), MOST_STEPS + 1), np.nan),
    )
    going = (cost < most_cost) & ((lower < x) & (x < upper)).all(axis=1)
    is_last = np.zeros(len(x), bool)
    for count in range(MOST_STEPS):
        trail[rows, count] = cost
        going &= np.isfinite(matrix.sum(axis=(1, 2))) & (scale > 0).all(axis=1)
        ended |= {int(rows[k]): (x[k], gradient[k], matrix[k]) for k in np.flatnonzero(going & is_last)}
        rows, x, cost, gradient, matrix, scale, mu = (
            a[going & ~is_last] for a in (rows, x, cost, gradient, matrix, scale, mu)
        )
        if not len(rows):
            break
        root = np.sqrt(scale)
        damped = matrix / root[:, None] / root[..., None] + np.maximum(mu, 1e-14)[:, None, None] * np.eye(x.shape[1])
        step = -np.linalg.solve(damped, (gradient / root)[..., None])[..., 0] / root
        promised = -np.vecdot(step, gradient + 0.5 * np.vecdot(matrix, step[:, None]))
        x, before, seen = x + step, cost, matrix.diagonal(0, 1, 2)
        cost, gradient, matrix = fits.models(x, rows)
        rho, diagonal = (before - cost) / promised, matrix.diagonal(0, 1, 2)
        # Near a minimum each step promises about the square of the last one's share, as `Progress` supposes too.
        is_last = promised <= (goal**0.5 / 100 if goal > ROUNDING else goal) * before
        going = (rho >= np.where(promised < SETTLED * before, 0.1, GOOD_ENOUGH)) | (promised <= 100 * ROUNDING * before)
        going &= ((lower[rows] < x) & (x < upper[rows]) & (diagonal >= COLLAPSE * (cost / before)[:, None] * seen)).all(
            axis=1
        )
        scale, mu = remembered(scale, diagonal), damping_after(mu, np.nan_to_num(rho).clip(0.5))
    if not ended:
        return {}
    rows, (x, gradient, matrix) = np.array(list(ended)), map(np.array, zip(*ended.values()))
    models, curvatures = (Dense.many(gradient, own) for own in (matrix, matrix + fits.remainders(x, rows)))
    return {
        row: Arrival(x[k].copy(), [cost for cost in costs if cost == cost], model, curvature)
        for k, (row, costs, model, curvature) in enumerate(zip(ended, trail[rows].tolist(), models, curvatures))
        if model and curvature
    }
