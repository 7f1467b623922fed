"""A matrix as the sum of one of low rank and a sparse one."""

from __future__ import annotations

import math

import numpy as np

from plainopt.backends.numerics.job import Job, Start
from plainopt.backends.search.counts import Hunt, Parts, derived, minimiser
from plainopt.dsl.atoms.matrices import NuclearNorm
from plainopt.dsl.atoms.piecewise import ABS
from plainopt.dsl.core.linear import total
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node

BALANCES = (1.0, 0.7, 1.4, 2.0)  # Of the relaxation's two norms, against the one that theory suggests.
MOST_SWEEPS, ROUNDING = 400, 1e-11


class Separation(Hunt):
    """`low + factor · sparse == whole`, where `low` is a variable and `sparse` is one too, or else `whole − low`."""

    name = "separation"

    def __init__(
        self,
        job: Job,
        parts: Parts,
        whole: Array,
        factor: float,
        low: tuple[Node, float, int],
        sparse: tuple[Node, Array, int],
    ) -> None:
        super().__init__(job)
        self.parts, self.whole, self.factor, self.layout = parts, whole, factor, job.structure.form.layout
        (self.low, self.price, self.most_rank), (self.sparse, self.prices, self.most_entries) = low, sparse

    def search(self, start: Start) -> bool:
        for trivial in (self.whole, np.zeros_like(self.whole)):
            self._offer(trivial)
        if self.low in (given := start.given()):
            self._offer(given[self.low])
            self._round(given[self.low])
        for balance in BALANCES:
            self.tick()
            weight = balance * abs(self.factor) / math.sqrt(max(self.whole.shape))
            weight *= start.random().uniform(0.7, 1.4) if start.number else 1
            relaxed = NuclearNorm()(self.low) + weight * total(ABS(self.sparse))
            x = minimiser(self.job, derived(self.job, relaxed, self.parts.conditions), 1e-4)
            if x is not None and self._round(self.layout.unpack(x)[self.low]):
                break
        return False

    def _offer(self, low: Array) -> int:
        rest = self.whole - low
        rest[np.abs(rest) <= ROUNDING * np.abs(low).max()] = 0
        rank, entries = int(np.linalg.matrix_rank(low)), int(np.count_nonzero(rest))
        if rank <= self.most_rank and entries <= self.most_entries:
            x = self.layout.pack({self.low: low, self.sparse: rest / self.factor + 0.0})
            self.offer(x, self.price * rank + float(self.prices @ (rest != 0).ravel()))
        return entries

    def _round(self, near: Array) -> bool:
        """Tries the ranks at the spectrum's widest gaps. Whether one fits far more entries than it has freedom for."""
        _, values, right = np.linalg.svd(near, full_matrices=False)
        gaps = values[:-1] / np.maximum(values[1:], 1e-4 * values[0] + 1e-300)
        for rank in np.argsort(-gaps[: self.most_rank])[:3] + 1:
            fitted = self.whole.size - self._offer(self._completed(near, right[:rank]))
            if fitted > max(1.5 * rank * (sum(near.shape) - rank), 0.5 * near.size):
                return True
        return False

    def _completed(self, near: Array, right: Array) -> Array:
        """Fits the entries within a threshold, which falls no faster than the fit settles."""
        low = near @ right.T @ right
        size = float(np.abs(low).max())
        threshold = max(8 * float(np.median(np.abs(self.whole - low))), 1e-2 * size)
        for _ in range(MOST_SWEEPS):
            self.tick()
            before, filled = low, np.where(np.abs(self.whole - low) <= threshold, self.whole, low)
            left = np.linalg.qr(filled @ right.T)[0]
            right = left.T @ filled
            low, right = left @ right, np.linalg.qr(right.T)[0].T
            threshold = min(threshold, max(0.5 * threshold, 30 * float(np.abs(low - before).max())))
            if threshold <= 0.03 * ROUNDING * size:
                break
        return np.asarray(low)
