"""Lloyd's steps for points and centres, in blocks of single precision that stay in the cache."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from plainopt.backends.search.seeds import greedy_seed
from plainopt.dsl.core.matrix import Array

BLOCK = 80_000  # Distances at a time.
MOST_STEPS = 1000
SINGLE_RESOLVES = 1e-3  # The share of the points' spread below which a cost is lost in single precision.


class Lloyd:
    """Σ weight · (squared distance to the nearest centre). The sums that give the centres are in double precision."""

    def __init__(self, points: Array, weights: Array, lower: Array, upper: Array) -> None:
        self.points, self.weights, (self.n, self.p), self.k = points, weights, points.shape, len(lower)
        self.origin = weights @ points / weights.sum()
        self.lower, self.upper = lower - self.origin, upper - self.origin
        size = max(BLOCK // max(self.k, self.p), 64)
        self.stretches = [slice(first, min(first + size, self.n)) for first in range(0, self.n, size)]
        self.squares = np.empty(self.n)
        self.unit = max(points.max() - self.origin.min(), self.origin.max() - points.min()) or 1.0
        self._store(np.float32)
        self.spread = float(weights @ self.squares)

    def _store(self, kind: type) -> None:
        """A point is a column, centred and scaled, above a 1 that brings in the centre's own square."""
        self.columns: Array = np.empty((self.p + 1, self.n), kind)
        self.columns[-1] = 1
        for rows in self.stretches:
            centred = self.points[rows] - self.origin
            np.einsum("ij,ij->i", centred, centred, out=self.squares[rows])
            centred *= 1 / self.unit
            self.columns[:-1, rows] = centred.T

    def _scorer(self, centres: Array) -> Array:
        """Times a column it gives the squared distances, less the column's own square, in units."""
        scaled = centres / self.unit
        return np.column_stack([-2 * scaled, np.einsum("ij,ij->i", scaled, scaled)]).astype(self.columns.dtype)

    def seeds(self, random: np.random.Generator) -> Array:
        """By greedy k-means++."""
        chosen, nearest = list[int](), np.full(self.n, np.inf)
        own = (self.squares / self.unit**2).astype(self.columns.dtype)

        def costs_with(tried: Array) -> Array:
            costs: Array = self._scorer(self.points[tried] - self.origin) @ self.columns
            costs += own
            return np.clip(costs, 0, nearest.astype(costs.dtype), out=costs)

        for j in range(self.k):
            odds = self.weights * nearest if j else self.weights
            row, nearest = greedy_seed(odds, self.weights, costs_with, self.k if j else 1, random)
            chosen.append(row)
            if self.weights @ nearest * self.unit**2 < SINGLE_RESOLVES * self.spread and self._doubled():
                return self.seeds(random)
        return self.points[chosen]

    def _doubled(self) -> bool:
        if single := self.columns.dtype == np.float32:
            self._store(np.float64)
        return bool(single)

    def _nearest(self, centres: Array) -> Array:
        """The labels. NumPy's argmin starts a loop for each point, so the least is found first, and then its place."""
        scorer, ranks = self._scorer(centres), np.arange(self.k, 0, -1, dtype=np.min_scalar_type(self.k))[:, None]
        found = np.empty(self.n, ranks.dtype)
        for rows in self.stretches:
            scores = scorer @ self.columns[:, rows]
            ((scores == scores.min(axis=0)).view(np.uint8) * ranks).max(axis=0, out=found[rows])
        return self.k - np.maximum(found, 1)

    def _totals(self, rows: Array | slice, to: Array, away_from: Array | None = None) -> Array:
        """For each centre, the sum of these points and, last, their weight."""
        shares, places, weights = (
            np.zeros((len(to), self.k)),
            np.arange(0, len(to) * self.k, self.k),
            self.weights[rows],
        )
        masses = np.bincount(to, weights, self.k)
        shares.ravel()[places + to] = weights
        if away_from is not None:
            shares.ravel()[places + away_from] = -weights
            masses = masses - np.bincount(away_from, weights, self.k)
        points = self.points[rows] if isinstance(rows, slice) else self.points.take(rows, axis=0)
        return np.column_stack([shares.T @ points - np.outer(masses, self.origin), masses])

    def _all_totals(self, labels: Array) -> Array:
        return np.asarray(sum(self._totals(rows, labels[rows]) for rows in self.stretches))

    def _costs(self, centres: Array, labels: Array) -> Array:
        gaps = (self.points[rows] - self.origin - centres[labels[rows]] for rows in self.stretches)
        return np.asarray(self.weights * np.concatenate([np.einsum("ij,ij->i", gap, gap) for gap in gaps]))

    def _fill(self, centres: Array, labels: Array, counts: Array) -> None:
        """Each empty cluster in turn takes the dearest row that is not alone in its own."""
        costs = self._costs(centres, labels)
        for empty in np.flatnonzero(counts == 0):
            if counts[labels[row := np.where(counts[labels] > 1, costs, -1).argmax()]] > 1:
                counts[labels[row]] -= 1
                labels[row], counts[empty] = empty, 1
                costs = np.minimum(costs, self._costs(self.points[[row]] - self.origin, np.zeros_like(labels)))

    def _means(self, totals: Array, otherwise: Array) -> Array:
        sums, masses = totals[:, :-1], totals[:, -1:]
        return np.asarray(np.clip(np.where(masses > 0, sums / masses, otherwise), self.lower, self.upper))

    def steps(self, centres: Array, tolerance: float, labels: Array | None) -> Iterator[tuple[Array, Array, float]]:
        """The centres, the labels and the cost."""
        centres, last = centres - self.origin, math.inf
        labels = self._nearest(centres) if labels is None else labels
        totals, counts = self._all_totals(labels), np.bincount(labels, minlength=self.k)
        for _ in range(MOST_STEPS):
            if not counts.all():
                self._fill(self._means(totals, centres), labels, counts)
                totals = self._all_totals(labels)
            centres, sums, masses = self._means(totals, centres), totals[:, :-1], totals[:, -1:]
            cost = self.spread + float(np.sum(centres * (masses * centres - 2 * sums)))
            if cost < SINGLE_RESOLVES * self.spread:
                self._doubled()
                cost = float(self._costs(centres, labels).sum())
            yield centres + self.origin, labels, cost
            new = self._nearest(centres) if last - cost > tolerance * cost else labels
            if not len(moved := (new != labels).nonzero()[0]):
                return
            last, size, targets = cost, self.stretches[0].stop, new[moved]
            for first in range(0, len(moved), size):
                rows = moved[first : first + size]
                totals += self._totals(rows, targets[first : first + size], labels[rows])
            counts += np.bincount(targets, minlength=self.k) - np.bincount(labels[moved], minlength=self.k)
            labels = new
