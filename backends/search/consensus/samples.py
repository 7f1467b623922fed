"""Least squares on many small samples of rows at once."""

from __future__ import annotations

import math

import numpy as np

from plainopt.backends.numerics.job import Job
from plainopt.backends.search.consensus.batches import Evaluator
from plainopt.backends.search.consensus.inliers import Region, Tally, finite, lengths, linearised
from plainopt.dsl.core.matrix import Array

FIRM = 1e6  # The weight of a constraint beside columns of length 1.
LEAST_DAMPING = 1e-11
FRACTIONS = np.array([1, 0.3, 0.03])  # Of a step, which are tried together.
FITTED = 1e-6  # A sum of squares, in thresholds, that needs no further step.
MOST_STEPS = 25


class Fitter:
    """It finds out by probing whether the residual is affine, has no scale, and how many rows settle the unknowns."""

    def __init__(self, job: Job, tally: Tally, region: Region, x: Array, random: np.random.Generator) -> None:
        self.job, self.tally, self.region = job, tally, region
        self.affine = tally.count.residual.root.degree == 1
        self.direct = self.affine and not (region.bounded or region.limits)
        self.cleared = self.scale_free = False
        n = freedom = len(x)
        self.size = min(n, tally.height)
        if self.direct and tally.width == 1:
            return
        rows = tally.drawn(random, 1, 4 * n + 8)
        function, other = tally.on(rows), random.uniform(0.5, 1.5, n)
        if not self.affine:
            points = np.array([[x, other, (x + other) / 2, 1.7 * other]])
            _, at_other, _, at_multiple = function(points)[0]
            self.scale_free = not region.limits and not region.bounded and _same(at_other, at_multiple)
            if tally.count.cleared:
                first, second, middle, _ = tally.on(rows, cleared=True)(points)[0]
                self.cleared = _same(first + second, 2 * middle)
        normals = np.zeros((n, 0))
        if region.equations:
            normals = region.active(x[None])[1][0, :, : region.equations]
        freedom -= _rank(normals) + self.scale_free
        size = max(math.ceil(freedom / tally.width), 1)
        if tally.width > 1:  # Rows may tell less than they have entries: two points leave a rigid motion free to turn.
            slopes = self.linearised(function, x[None])[1][0]
            slopes = slopes / np.maximum(lengths(slopes), 1e-300)[:, None]
            parts = (slopes[:, : k * tally.width] for k in (rows.size, *range(size, freedom)))
            ranks = (_rank(np.hstack([normals, part])) for part in parts)
            full = next(ranks)
            size += next((k for k, rank in enumerate(ranks) if rank >= full), 0)
        self.size = min(size, tally.height)

    @property
    def is_easy(self) -> bool:
        """Whether a sample's fit does not depend on where it begins."""
        return self.affine or self.cleared

    def linearised(self, function: Evaluator, x: Array, *, affine: bool = False) -> tuple[Array, Array]:
        return linearised(function, x, self.region.steps(x, 0.37 if affine or self.affine else 1e-7))

    def hypotheses(self, rows: Array, x: Array) -> Array:
        """For each sample, from its own point."""
        if self.cleared:
            # Where nothing else holds the scale, the first step is exact.
            free = not (self.region.limits or self.region.bounded)
            x = self.fitted(self.tally.on(rows, cleared=True), x, 1 if free else 6, affine=True)
        return self.fitted(self.tally.on(rows), x, 2 if self.cleared else 6 if self.affine else MOST_STEPS)

    def fitted(
        self, function: Evaluator, x: Array, steps: int, roots: Array | None = None, *, affine: bool = False
    ) -> Array:
        """By Levenberg-Marquardt. `roots` are those of the rows' weights."""
        weighted = function if roots is None else lambda x: np.where(roots > 0, function(x) * roots, 0)
        count, n = x.shape
        if self.affine and self.region.equations and not self.region.bounded:
            return self._undamped(weighted, x, steps)
        damping, going = np.full(count, LEAST_DAMPING), np.ones(count, bool)
        each = np.arange(count)
        for _ in range(steps):
            r, slopes = self.linearised(weighted, x, affine=affine)
            cost = np.nan_to_num(lengths(r) ** 2, nan=np.inf) if not self.direct else None
            if cost is not None and not (going := going & (cost > FITTED)).any():
                break
            step = self._step(x, finite(r), slopes, damping)
            if cost is None:
                return np.asarray(x + step)
            tried = self.region.nearest((x[:, None] + FRACTIONS[:, None] * step[:, None]).reshape(-1, n))
            tried = tried.reshape(count, -1, n)
            costs = np.fmin(lengths(weighted(tried).reshape(count, len(FRACTIONS), -1)) ** 2, np.inf)
            best = costs.argmin(1)
            lowest = costs[each, best]
            better = lowest < cost
            x = np.where(better[:, None], tried[each, best], x)
            going &= (lowest > FITTED) & ~(np.abs(lowest - cost) <= 1e-4 * cost)
            raised = np.maximum(damping * np.where(better, 3, 30), 1e-3)
            damping = np.where(better & (best == 0), np.maximum(damping / 10, LEAST_DAMPING), raised)
            if going.sum() <= count // 8 or not self.job.seconds_left:
                break
        return x

    def _undamped(self, function: Evaluator, x: Array, steps: int) -> Array:
        """The way back onto a curved constraint may raise the cost of a good step, which the next one mends."""
        for _ in range(steps):
            r, slopes = self.linearised(function, x)
            step = self._step(x, finite(r), slopes, np.full(len(x), LEAST_DAMPING))
            tried = self.region.nearest(x + step)
            x = np.where(np.isfinite(tried), tried, x)
            moving = lengths((step[:, None] @ slopes)[:, 0]) ** 2 > FITTED * r.shape[1]
            if moving.sum() <= len(x) // 8 or not self.job.seconds_left:
                break
        return x

    def _step(self, x: Array, r: Array, slopes: Array, damping: Array) -> Array:
        """By QR, which bears the weights of the constraints and data far from the origin."""
        region, (count, n) = self.region, x.shape
        downhill = -(slopes @ r[..., None])[..., 0]
        norms = lengths(slopes)
        scale = np.where(norms > 0, 1 / norms, 0)
        firm = []
        if region.limits:
            value, normals, _, binds = region.active(x)
            binds[:, region.equations :] &= ((downhill * scale**2)[:, None] @ normals)[:, 0, region.equations :] > 0
            scale = np.where(norms > 0, scale, 1e3 * scale.max(1, keepdims=True))
            firm.append((normals * binds[:, None], finite(value) * binds))
        if self.scale_free:
            firm.append(((x * norms**2)[..., None], np.zeros((count, 1))))
        if region.bounded:
            scale[((x <= region.lower) & (downhill <= 0)) | ((x >= region.upper) & (downhill >= 0))] = 0
        blocks = []
        for normals, value in firm:
            normals = normals * scale[..., None]
            size = lengths(normals.swapaxes(1, 2))[:, None]
            blocks.append(np.concatenate([normals, value[:, None]], 1) * np.where(size > 0, FIRM / size, 0))
        blocks.append(np.concatenate([slopes * scale[..., None], r[:, None]], 1))
        blocks.append(damping[:, None, None] * np.eye(n + 1, n))
        triangle = np.asarray(np.linalg.qr(finite(np.concatenate(blocks, 2)).swapaxes(1, 2), "r"))
        return np.asarray(-scale * np.linalg.solve(triangle[:, :n, :n], triangle[:, :n, n:])[..., 0])


def _same(a: Array, b: Array) -> bool:
    return bool(np.abs(a - b).max() <= 1e-9 * np.abs(a).max())


def _rank(columns: Array) -> int:
    if not columns.size:
        return 0
    return int(np.linalg.matrix_rank(columns / np.maximum(lengths(columns.T), 1e-300), 1e-5))
