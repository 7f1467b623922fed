"""Squares of single unknowns under a count, exactly: of the unknowns by thresholding, of a chain's jumps by stages."""

from __future__ import annotations

import numpy as np

from plainopt.backends.numerics.job import Job, Start
from plainopt.backends.search.counts import Hunt
from plainopt.dsl.core.matrix import Array


class Segments(Hunt):
    """Σ weights · (x − targets)², with a price for a jump after each entry, or else at most `most` jumps."""

    name = "segments"

    def __init__(self, job: Job, weights: Array, targets: Array, prices: Array, most: int) -> None:
        super().__init__(job)
        self.weights, self.targets, self.prices, self.most = weights, targets, np.append(0.0, prices), most
        centred = targets - np.average(targets, weights=weights)
        # The sums of a long signal are far larger than the differences that are taken of them.
        self.mass, self.first, self.second = (
            np.append(0.0, np.cumsum(weights * centred**power, dtype=np.longdouble)) for power in range(3)
        )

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

    def _spread(self, begins: Array | slice, end: int) -> Array:
        mass, first = self.mass[end] - self.mass[begins], self.first[end] - self.first[begins]
        return np.asarray(self.second[end] - self.second[begins] - first * first / np.where(mass > 0, mass, 1), float)

    def _offer(self, edges: list[int]) -> None:
        labels = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        mass = np.bincount(labels, self.weights)
        x = (np.bincount(labels, self.weights * self.targets) / np.where(mass > 0, mass, 1))[labels]
        self.offer(x, float(self.weights @ (x - self.targets) ** 2 + self.prices[1:] @ (np.diff(x) != 0)))

    def _priced(self) -> list[int]:
        """A beginning that is already worse than a jump here can never be the best again, and is forgotten."""
        n = len(self.targets)
        opened, before, begins = np.zeros(n), np.zeros(n + 1, int), np.zeros(1, int)
        for end in range(1, n + 1):
            if end % 256 == 1:
                self.tick()
            costs = opened[begins] + self._spread(begins, end)
            before[end] = begins[best := costs.argmin()]
            if end < n:
                opened[end] = costs[best] + self.prices[end]
                begins = np.append(begins[costs < opened[end]], end)
        edges = [n]
        while edges[-1]:
            edges.append(int(before[edges[-1]]))
        return edges[::-1]

    def _limited(self) -> list[int]:
        """Row k has the least costs with at most k segments."""
        n = len(self.targets)
        least, before = np.full((self.most + 2, n + 1), np.inf), np.zeros((self.most + 2, n + 1), int)
        least[:, 0] = 0
        for end in range(1, n + 1):
            if end % 64 == 1:
                self.tick()
            costs = least[:-1, :end] + (self.prices[:end] + self._spread(slice(end), end))
            least[1:, end], before[1:, end] = costs.min(axis=1), costs.argmin(axis=1)
        edges = [n]
        while edges[-1]:
            edges.append(int(before[-len(edges), edges[-1]]))
        return edges[::-1]


class Threshold(Hunt):
    """Σ weights · (x − targets)² within the box, where each counted unknown has a price, and at most `most` are used."""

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
