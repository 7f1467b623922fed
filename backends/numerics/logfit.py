"""Sizes at which the terms of each sum are most alike: Curtis and Reid's scaling, a least-squares fit of logarithms."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from plainopt.dsl.core.matrix import Array

HINT = 0.01  # The weight of evidence that should count only where there is no other.
DAMPING = 1e-6  # Keeps at 1 a size of which nothing is known.
OUTLIER = 4.0  # In powers of two. A term further from its row, such as a rounding error in the data, counts for less.
PASSES = 6

Power = tuple[Array | int, Array | float]  # A size, by its number, and its exponent.


class LogFit:
    """The sizes to be found are numbered from 0."""

    def __init__(self, count: int) -> None:
        self.count, self._height = count, 0
        self._entries: list[tuple[Array, ...]] = [(np.zeros(0), np.zeros(0, np.intp), np.zeros(0, np.intp))]
        self._rows: list[tuple[Array, ...]] = [(np.zeros(0), np.zeros(0))]

    def new(self, count: int = 1) -> Array:
        self.count += count
        return np.arange(self.count - count, self.count)

    def one(self, values: Array | float, powers: Sequence[Power], weight: float = 1) -> None:
        """Each value that is not 0, times these powers, should be about 1."""
        sizes, *parts = np.broadcast_arrays(np.abs(np.atleast_1d(values)), *(part for pair in powers for part in pair))
        kept = (sizes > 0) & np.isfinite(sizes)
        rows = self._height + np.arange(np.count_nonzero(kept))
        self._entries += [(exponent[kept], rows, number[kept]) for number, exponent in zip(parts[::2], parts[1::2])]
        self._rows.append((-np.log2(sizes[kept]), np.full(len(rows), weight)))
        self._height += len(rows)

    def fitted(self) -> Array:
        """Each a power of two, by which scaling is exact."""
        from scipy import sparse
        from scipy.sparse.linalg import cg

        exponents, rows, numbers = map(np.concatenate, zip(*self._entries))
        target, weights = map(np.concatenate, zip(*self._rows))
        design = sparse.csr_array((exponents, (rows, numbers)), (self._height, self.count))
        logs, trust = np.zeros(self.count), weights
        for _ in range(PASSES):
            weighted = design.T.multiply(trust).tocsr()
            normal = weighted @ design + DAMPING * sparse.eye_array(self.count)
            jacobi = sparse.diags_array(1 / normal.diagonal())
            logs = cg(normal, weighted @ target, logs, rtol=1e-9, maxiter=200, M=jacobi)[0]
            misses = np.abs(design @ logs - target)
            if misses.max(initial=0) <= 3 * OUTLIER:
                break
            trust = weights / np.maximum(misses / OUTLIER, 1) ** 2
        return np.asarray(np.exp2(np.rint(logs)))
