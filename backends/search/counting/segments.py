"""Squares of single unknowns under a count, exactly: of the unknowns by thresholding, of a chain's jumps by stages."""

from __future__ import annotations

import numpy as np

from plainopt.backends.numerics.job import Job, Start
from plainopt.backends.search.counting.counts import Hunt
from plainopt.dsl.core.matrix import Array

TINY = 1e-100  # The weight of a segment that has no entries yet.


class Segments(Hunt):
    """Σ weights · (x − targets)², with a price for a jump after each entry, or else at most `most` jumps."""

    name = "segments"

    def __init__(self, job: Job, weights: Array, targets: Array, prices: Array, most: int) -> None:
        super().__init__(job)
        self.weights, self.targets, self.prices, self.most = weights, targets, np.append(0.0, prices), most

    def search(self, start: Start) -> bool:
        n = len(self.targets)
        self._offer([0, n])
        if self.most >= n - 1 or self.prices.any():
            edges = self._priced()
            if len(edges) - 2 <= self.most:
                self._offer(edges)
                return True
        self._offer(self._limited())
        return True

    def _offer(self, edges: list[int]) -> None:
        labels = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        mass = np.bincount(labels, self.weights)
        x = (np.bincount(labels, self.weights * self.targets) / np.where(mass > 0, mass, 1))[labels]
        self.offer(x, float(self.weights @ (x - self.targets) ** 2 + self.prices[1:] @ (np.diff(x) != 0)))

    def _priced(self) -> list[int]:
        """Each beginning keeps the levels at which no later one beats it, and goes once an earlier one wins at all."""
        n = len(self.targets)
        before, state, count = np.zeros(n + 1, int), np.zeros((8, n + 1)), 1
        state[:, 0] = 0, 0, TINY, 0, -np.inf, np.inf, 0, 0
        for end, (weight, target) in enumerate(zip(self.weights.tolist(), self.targets.tolist()), 1):
            if end % 256 == 1:
                self.tick()
            begins, costs, mass, mean, low, high, lost_from, lost_to = state[:, :count]
            away = target - mean
            mass += weight
            mean += weight / mass * away
            costs += weight * away * (target - mean)
            before[end] = begins[best := costs.argmin()]
            if end == n:
                break
            opened = costs[best] + self.prices[end]
            reach = np.sqrt(np.maximum(opened - costs, 0) / mass)
            np.maximum(low, mean - reach, out=low)
            np.minimum(high, mean + reach, out=high)
            new = end, opened, TINY, 0, -np.inf, np.inf, mean[best] - reach[best], mean[best] + reach[best]
            if end % 8 == 0:
                kept = state[:, np.flatnonzero((low < high) & ((low < lost_from) | (high > lost_to)))]
                count = kept.shape[1]
                state[:, :count] = kept
            state[:, count], count = new, count + 1
        edges = [n]
        while edges[-1]:
            edges.append(int(before[edges[-1]]))
        return edges[::-1]

    def _limited(self) -> list[int]:
        """Row k has the least costs with at most k segments."""
        n = len(self.targets)
        least, before = np.full((self.most + 2, n + 1), np.inf), np.zeros((self.most + 2, n + 1), int)
        least[:, 0] = 0
        costs, mass, mean = self.prices.copy(), np.full(n, TINY), np.zeros(n)
        for end in range(1, n + 1):
            if end % 64 == 1:
                self.tick()
            weight, target = self.weights[end - 1], self.targets[end - 1]
            away = target - mean[:end]
            mass[:end] += weight
            mean[:end] += weight / mass[:end] * away
            costs[:end] += weight * away * (target - mean[:end])
            totals = least[:-1, :end] + costs[:end]
            least[1:, end], before[1:, end] = totals.min(axis=1), totals.argmin(axis=1)
        edges = [n]
        while edges[-1]:
            edges.append(int(before[-len(edges), edges[-1]]))
        return edges[::-1]


class Threshold(Hunt):
    """Σ weights · (x − targets)² within the box, with a price for each counted unknown, and at most `most` used."""

    name = "best_subset"

    def __init__(self, job: Job, weights: Array, targets: Array, counted: Array, prices: Array, most: int) -> None:
        super().__init__(job)
        self.x = np.clip(targets, job.box.lower, job.box.upper)
        gains = (weights * (targets**2 - (self.x - targets) ** 2))[counted] - prices
        is_kept = gains > 0
        is_kept[np.argsort(-gains, kind="stable")[most:]] = False
        self.x[counted[~is_kept]] = 0

    def search(self, start: Start) -> bool:
        self.offer(self.x, 0.0)
        return True
