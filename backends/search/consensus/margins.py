"""Wins the last inliers, on a linear model of the rows that lie nearest to their thresholds."""

from __future__ import annotations

import numpy as np

from plainopt.backends.search.consensus.inliers import finite, lengths
from plainopt.backends.search.consensus.samples import Fitter
from plainopt.dsl.core.matrix import Array

BAND = 512  # Rows, or as many times 1/16 for each unknown.
DIRECTIONS = 8
MOST_LINES, MOST_FAILURES = 40, 3
MOST_SQUEEZES = 20
INSIDE = 1 - 1e-5  # Rows are drawn to this length, so that rounding does not lose them again.


class Margin:
    """Moves are in coordinates that keep the constraints, and in which each moves the rows about equally."""

    def __init__(self, fitter: Fitter, x: Array, sizes: Array) -> None:
        tally, region, n = fitter.tally, fitter.region, len(x)
        distance = np.fmin(np.abs(sizes - 1), 1e9)
        band = max(BAND, 32 * n, tally.height // 128)
        if tally.height > band:
            rows = np.argpartition(distance, band)[:band]
            self.reach = float(distance[rows].max())
        else:
            rows, self.reach = np.arange(tally.height), np.inf
        r, slopes = fitter.linearised(tally.on(rows[None]), x[None])
        self.r = np.nan_to_num(r.reshape(len(rows), -1), nan=1e9, posinf=1e9, neginf=1e9)
        self.weights = tally.weights(rows)
        near = slopes[0][:, np.repeat(distance[rows] <= max(2, np.quantile(distance[rows], 0.1)), tally.width)]
        norms = lengths(near) if near.size else np.zeros(n)
        basis = np.diag(np.where(norms > 0, 1 / norms, 0))[:, (norms > 0) & (region.lower < x) & (x < region.upper)]
        if region.limits and basis.size:
            _, normals, _, binds = region.active(x[None])
            held = normals[0].T[binds[0]] @ basis
            if len(held):
                _, spectrum, vt = np.linalg.svd(held / np.maximum(lengths(held), 1e-300)[:, None])
                basis = basis @ vt[np.count_nonzero(spectrum > 1e-5) :].T
        if basis.size:
            _, spectrum, vt = np.linalg.svd(near.T @ basis, full_matrices=False)
            kept = spectrum > (1e-12 if fitter.affine else 1e-6) * spectrum[0]
            basis = basis @ (vt[kept].T / spectrum[kept]) * np.sqrt(near.shape[1] / tally.width)
        self.basis, self.is_spent = basis, False
        self.x, self.region, self.near = x, region, near
        self.slopes = (basis.T @ slopes[0]).reshape(basis.shape[1], *self.r.shape)

    def improved(self, random: np.random.Generator) -> Array | None:
        """A point that gains rows in the model, if any is found."""
        if not self.basis.size:
            return None
        z, failures = np.zeros(len(self.slopes)), 0
        best = before = self._score(z)
        for line in range(MOST_LINES):
            tried = self._along_lines(z, random) if line and failures < MOST_FAILURES else self._squeezed(z)
            score = self._score(tried) if lengths(tried) <= self.reach else -np.inf
            failures = 0 if score > best else failures + 1
            if score >= best:
                z, best = tried, score
            if failures > MOST_FAILURES:
                break
        self.is_spent = failures > MOST_FAILURES and bool(lengths(z) < self.reach / 2)
        return self._within_region(self.x + self.basis @ z) if best > before else None

    def _within_region(self, wanted: Array) -> Array:
        """The way back onto a curved constraint moves the rows too, which the other unknowns then make good."""
        x = self.region.nearest(wanted[None])[0]
        if self.region.limits and np.isfinite(x).all():
            z = np.linalg.lstsq(self.near.T @ self.basis, (wanted - x) @ self.near)[0]
            x = self.region.nearest((x + self.basis @ z)[None])[0]
        return np.asarray(x)

    def _moved(self, z: Array) -> Array:
        return np.asarray(z @ self.slopes.reshape(len(self.slopes), -1)).reshape(z.shape[:-1] + self.r.shape)

    def _score(self, z: Array) -> float:
        return float(self.weights @ (lengths(self.r + self._moved(z)) <= 1))

    def _along_lines(self, z: Array, random: np.random.Generator) -> Array:
        """On a line each row is an inlier over one interval, so a sort finds where the most of them meet."""
        directions = random.standard_normal((DIRECTIONS, len(z)))
        directions /= lengths(directions)[:, None]
        r, v = self.r + self._moved(z), self._moved(directions)
        a, b, c = lengths(v) ** 2 + 1e-30, np.einsum("dik,ik->di", v, r), lengths(r) ** 2 - 1
        root = np.sqrt(np.maximum(b * b - a * c, 0))
        ends = np.clip(finite(np.hstack([(-b - root) / a, (-b + root) / a])), -(far := min(self.reach / 2, 1e3)), far)
        order = ends.argsort(1)
        ends = np.take_along_axis(ends, order, 1)
        met = np.concatenate([self.weights, -self.weights])[order].cumsum(1)[:, :-1] * (np.diff(ends) > 1e-9)
        line, place = np.unravel_index(met.argmax(), met.shape)
        return np.asarray(z + directions[line] * (ends[line, place] + ends[line, place + 1]) / 2)

    def _squeezed(self, z: Array) -> Array:
        """Tries to hold the inliers and ever more of the nearest others, as long as a minimax fit can."""
        sizes = lengths(self.r + self._moved(z))
        order = np.argsort(np.where(self.weights > 0, sizes, np.inf))
        held, more = int(np.count_nonzero((sizes <= 1) & (self.weights > 0))), 1
        while more and held + more <= len(order):
            if (found := self._holding(z, order[: held + more])) is None:
                break
            z, held = found, held + more
            more = min(2 * more, len(order) - held)
        return z

    def _holding(self, z: Array, rows: Array) -> Array | None:
        """A point where all these rows are inliers, by Newton's method on the squares of their excesses."""
        base, slopes = self.r[rows], self.slopes[:, rows]
        flat, last, step = slopes.reshape(len(z), -1), np.inf, np.zeros(len(z))
        for _ in range(MOST_SQUEEZES):
            r = base + (z @ flat).reshape(base.shape)
            sizes = lengths(r)
            if sizes.max() <= 1:
                return z
            outside = sizes > INSIDE
            excess = sizes[outside] - INSIDE
            if (cost := float(excess @ excess)) >= last:
                step = step / 2
                z = z - step
                continue
            if cost > 0.98 * last:
                return None
            normals = np.einsum("nik,ik->ni", slopes[:, outside], r[outside] / sizes[outside, None])
            gram = normals @ normals.T
            step = -np.linalg.solve(gram + (1e-9 * np.trace(gram) + 1e-30) * np.eye(len(z)), normals @ excess)
            z, last = z + step, cost
        return None
