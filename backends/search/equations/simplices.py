"""Products of simplices: each unknown has a lower bound, and a share in exactly one total."""

from __future__ import annotations

import numpy as np

from plainopt.backends.numerics.job import Job
from plainopt.dsl.atoms.piecewise import water_level
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.core.matrix import Array, Matrix
from plainopt.dsl.structure.form import Cone

MOST_PADDING = 16  # Cells of the table for each unknown.


class Simplices:
    """A point is a table of shares, with a row that adds up to 1 for each simplex.

    `used` marks its cells, since rows may differ in length. The last cell of an inequality's row is its slack.
    """

    def __init__(self, job: Job, rows: Array, slopes: Array, totals: Array, loose: Array) -> None:
        """Unknown k counts `slopes[k]` times in row `rows[k]`, whose total is taken above the lower bounds."""
        self.job, self.rows, self.slopes, self.totals = job, rows, slopes, totals
        self.lower, self.spans = job.box.lower, totals[rows] / slopes
        counts, order = np.bincount(rows), np.argsort(rows, kind="stable")
        self.places = np.empty_like(rows)
        self.places[order] = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows[order]]
        self.used = np.arange((counts + loose).max()) < (counts + loose)[:, None]
        self.slacks = np.flatnonzero(loose), counts[loose]

    @staticmethod
    def of(job: Job) -> Simplices | None:
        """For a model whose conditions are all linear."""
        form, box = job.structure.form, job.box
        conditions, n = form.general, form.layout.size
        if not np.isfinite(box.lower).all() or sum(c.argument.size for c in conditions) > n:
            return None
        matrices, offsets = zip(*Jacobians(form.layout, job.values).affine([c.argument for c in conditions]))
        matrix = Matrix.stack(matrices, n)
        pointers, columns, entries = matrix.compressed()
        owners = np.repeat(np.arange(matrix.height), np.diff(pointers))[entries != 0]
        columns, entries = columns[entries != 0], entries[entries != 0]
        counts = np.bincount(owners, minlength=matrix.height)
        if (np.bincount(columns, minlength=n) != 1).any() or not counts.all():
            return None
        rows, slopes = owners[order := np.argsort(columns)], entries[order]
        totals = -np.concatenate(offsets) - matrix.times(box.lower)
        loose = np.concatenate([np.full(c.argument.size, c.cone is not Cone.ZERO) for c in conditions])
        spans = totals[rows] / slopes
        if not ((spans > 0) & (spans * (1 - 1e-14) <= box.upper - box.lower)).all() or (totals[loose] < 0).any():
            return None
        return Simplices(job, rows, slopes, totals, loose) if counts.max() * len(counts) <= MOST_PADDING * n else None

    def _table(self, vector: Array) -> Array:
        table = np.zeros(self.used.shape)
        table[self.rows, self.places] = vector
        return table

    def shares(self, x: Array, *, filled: bool) -> Array:
        """In the same proportions as x. Unless `filled`, a slack has a share like the others'."""
        table = self._table((x - self.lower) / self.spans)
        rows, places = self.slacks
        sums = table[rows].sum(axis=1)
        table[rows, places] = np.maximum(1 - sums, 0) if filled else sums / places
        return normalised(np.where(table.any(axis=1, keepdims=True), table, self.used))

    def moved(self, change: Array) -> Array:
        """The change of the unknowns for a change of the shares."""
        return np.asarray(self.spans * change[self.rows, self.places])

    def point(self, shares: Array) -> Array:
        return np.asarray(np.minimum(self.lower + self.moved(shares), self.job.box.upper))

    def pulled(self, gradient: Array) -> Array:
        """The gradient by the shares."""
        return self._table(gradient * self.spans)

    def least(self, table: Array) -> Array:
        return np.asarray(np.where(self.used, table, np.inf).min(axis=1, keepdims=True))

    def multipliers(self, x: Array, gradient: Array) -> dict[int, Array]:
        """Each total is priced at its cheapest unknown, so that the bounds hold all the others."""
        y = -self.least(self.pulled(gradient))[:, 0] / self.totals
        found, first = self.job.box.multipliers(x, gradient + self.slopes * y[self.rows]), 0
        for k, c in enumerate(self.job.structure.form.conditions):
            if not c.simple:
                found[k] = y[first : first + c.argument.size].reshape(c.argument.shape)
                first += c.argument.size
        return found


def normalised(table: Array) -> Array:
    return np.asarray(table / table.sum(axis=1, keepdims=True))


def projected(table: Array, face: Array) -> Array:
    """The nearest shares that are 0 outside the face."""
    table = np.where(face, table, -np.inf)
    table -= table.max(axis=1, keepdims=True)
    return normalised(np.maximum(table - water_level(table, np.ones(len(table))), 0))


def tilted(shares: Array, exponents: Array) -> Array:
    """A mirror step, which brings no share to 0."""
    exponents = np.where(shares > 0, exponents, -np.inf)
    scaled = shares * np.exp(np.maximum(exponents - exponents.max(axis=1, keepdims=True), -30))
    return normalised(np.where(shares > 0, np.maximum(scaled, 1e-100), 0))


def tangent(table: Array, weights: Array) -> Array:
    """The way that a gradient points within a face, in the metric of 1 / weights."""
    return np.asarray(weights * (table - (normalised(weights) * table).sum(axis=1, keepdims=True)))
