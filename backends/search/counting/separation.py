"""A matrix as the sum of one of low rank and a sparse one."""

from __future__ import annotations

import math

import numpy as np

from plainopt.backends.numerics.job import Job, Start
from plainopt.backends.search.counting.counts import Hunt, Parts, derived, minimiser
from plainopt.dsl.atoms.matrices import NuclearNorm
from plainopt.dsl.atoms.piecewise import ABS
from plainopt.dsl.core.linear import total
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node

BALANCES = (1.0, 0.7, 1.4, 2.0)  # Of the relaxation's two norms, against the one that theory suggests.
MOST_SWEEPS, PATIENCE, ROUNDING = 400, 25, 1e-11
MOST_MENDINGS, WORST_ROWS, SAMPLES = 3, 30, 60


class Separation(Hunt):
    """`low + factor · sparse == whole`, where both are variables, or one is and the other is written in it."""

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
        random = start.random()
        for trivial in (self.whole, np.zeros_like(self.whole)):
            self._offer(trivial)
        if self.low in (given := start.given()):
            self._offer(given[self.low])
            self._round(given[self.low], random)
        for balance in BALANCES:
            self.tick()
            weight = balance * abs(self.factor) / math.sqrt(max(self.whole.shape))
            weight *= random.uniform(0.7, 1.4) if start.number else 1
            relaxed = NuclearNorm()(self.low) + weight * total(ABS(self.sparse))
            x = minimiser(self.job, derived(self.job, relaxed, self.parts.conditions), 1e-4)
            if x is not None and self._round(self.layout.at(self.job.values, x)(self.low), random):
                break
        return False

    def _offer(self, low: Array) -> int:
        rest = self.whole - low
        rest[np.abs(rest) <= ROUNDING * np.abs(low).max()] = 0
        rank, entries = int(np.linalg.matrix_rank(low)), int(np.count_nonzero(rest))
        prices = float(self.prices @ (rest != 0).ravel())
        if entries > self.most_entries or self.price * rank + prices >= self.cost:
            return entries
        if not self.parts.conditions:
            low, rank = _snapped(self.whole, low, rest == 0, rank)
            rest = self.whole - low
        if rank <= self.most_rank:
            found = {self.low: low, self.sparse: rest / self.factor + 0.0}
            self.offer(self.layout.pack({v: found[v] for v in self.layout.variables}), self.price * rank + prices)
        return entries

    def _round(self, near: Array, random: np.random.Generator) -> bool:
        """Tries the ranks at the widest gaps, and the lowest. Whether one fits far more entries than its freedom."""
        _, values, right = np.linalg.svd(near, full_matrices=False)
        gaps = values[:-1] / np.maximum(values[1:], 1e-4 * values[0] + 1e-300)
        for rank in dict.fromkeys(
            [*np.argsort(-gaps[: self.most_rank])[:3] + 1, *range(1, min(len(gaps), self.most_rank, 3) + 1)]
        ):
            if self.price * rank < self.cost and (low := self._fitted(near, right[:rank], random)) is not None:
                while low is not None and rank > 1:  # A direction that serves one row or column may be its outliers.
                    left, _, right = np.linalg.svd(low, full_matrices=False)
                    if max(np.square(side[:, :rank]).sum(axis=1).max() for side in (left, right.T)) < 0.9:
                        break
                    rank -= 1
                    low = self._fitted(low, right[:rank], random)
                return True
        return False

    def _fitted(self, near: Array, right: Array, random: np.random.Generator) -> Array | None:
        """A matrix of the rank of `right`, if it fits far more entries than its freedom."""
        rank, entries = len(right), self._offer(low := self._completed(near, right))
        for _ in range(MOST_MENDINGS):
            mended = _mended(self.whole.T, _mended(self.whole, low, rank, random).T, rank, random).T
            if np.array_equal(mended, low):
                break
            low = self._completed(mended, np.linalg.svd(mended, full_matrices=False)[2][:rank], 1e-6)
            before, entries = entries, self._offer(low)
            if entries >= before:
                break
        return low if near.size - entries > max(1.5 * rank * (sum(near.shape) - rank), 0.5 * near.size) else None

    def _completed(self, near: Array, right: Array, share: float = 1e-2) -> Array:
        """Fits the entries within a threshold, which falls no faster than the fit settles."""
        low = near @ right.T @ right
        size = float(np.abs(low).max())
        threshold = max(8 * float(np.median(np.abs(self.whole - low))), share * size)
        mark, since = threshold, 0
        for _ in range(MOST_SWEEPS):
            self.tick()
            before, filled = low, np.where(np.abs(self.whole - low) <= threshold, self.whole, low)
            left = np.linalg.qr(filled @ right.T)[0]
            right = left.T @ filled
            low, right = left @ right, np.linalg.qr(right.T)[0].T
            threshold = min(threshold, max(0.5 * threshold, 30 * float(np.abs(low - before).max())))
            mark, since = (threshold, 0) if threshold <= 0.5 * mark else (mark, since + 1)
            if threshold <= 0.03 * ROUNDING * size or since > PATIENCE:
                break
        return np.asarray(low)


def _snapped(whole: Array, low: Array, fitted: Array, rank: int) -> tuple[Array, int]:
    """With no equation to take up rounding, the fitted entries must be the data's own. Also the rank that is left."""
    for _ in range(MOST_SWEEPS // 4):
        snapped = np.where(fitted, whole, low)
        if (found := int(np.linalg.matrix_rank(snapped))) <= rank:
            break
        left, values, right = np.linalg.svd(snapped, full_matrices=False)
        low = (left[:, :rank] * values[:rank]) @ right[:rank]
    return snapped, found


def _mended(whole: Array, low: Array, rank: int, random: np.random.Generator) -> Array:
    """A row that outliers have misled is fitted to samples of its entries, and takes the fit that most agree with."""
    basis, close = np.linalg.svd(low, full_matrices=False)[2][:rank], 1e-8 * np.abs(low).max()
    agreed = (np.abs(whole - low) <= close).sum(axis=1)
    worst, low = np.argsort(agreed)[:WORST_ROWS], low.copy()
    samples = random.random((SAMPLES, whole.shape[1])).argsort(axis=1)[:, :rank]
    for sample, inverse in zip(samples, np.linalg.pinv(basis[:, samples].swapaxes(0, 1))):
        rows = whole[worst[:, None], sample] @ inverse @ basis
        counts = (np.abs(whole[worst] - rows) <= close).sum(axis=1)
        better = counts > agreed[worst]
        low[worst[better]], agreed[worst[better]] = rows[better], counts[better]
    return low
