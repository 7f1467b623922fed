"""Normal equations whose unknowns are mostly small blocks that share no row, as the points of bundle adjustment are.

With J = [A E], where EᵀE = C is block diagonal and W = AᵀE, the blocks are eliminated and what is left is the small
dense system (AᵀA − W C⁻¹ Wᵀ) a = right side.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from plainopt.backends.numerics.quadratics import cholesky_solve
from plainopt.dsl.core.matrix import Array

LARGEST_BLOCK = 8
LARGEST_REST = 3000
CHUNK = 1 << 18  # Entries of W that are dense at a time.


class Schur:
    @staticmethod
    def of(pointers: Array, indices: Array, n: int) -> Schur | None:
        """The unknowns that stand in few rows are tried as the blocks; those in many are the rest."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components

        degree = np.bincount(indices, minlength=n)
        ranked = np.sort(degree)[::-1][: min(LARGEST_REST, n // 3) + 1]
        if len(ranked) < 2 or (ratios := ranked[:-1] / np.maximum(ranked[1:], 1)).max() < 2:
            return None
        small = degree < ranked[ratios.argmax()]
        rows = np.repeat(np.arange(len(pointers) - 1), np.diff(pointers))
        inside = np.flatnonzero(small[indices])
        neighbours = np.flatnonzero(rows[inside][1:] == rows[inside][:-1])
        links = csr_array(
            (np.ones(len(neighbours)), (indices[inside][neighbours], indices[inside][neighbours + 1])), (n, n)
        )
        block = np.unique(connected_components(links, directed=False)[1][small], return_inverse=True)[1]
        return Schur(rows, indices, small, block) if np.bincount(block).max() <= LARGEST_BLOCK else None

    def __init__(self, rows: Array, indices: Array, small: Array, block: Array) -> None:
        sizes = np.bincount(block)
        self.count, self.size, self.height = len(sizes), int(sizes.max()), int(rows[-1]) + 1
        order = np.argsort(block, kind="stable")
        self.slot = np.empty(len(block), np.intp)  # Each small unknown's place among the blocks, padded to one size.
        self.slot[order] = block[order] * self.size + np.arange(len(block)) - (np.cumsum(sizes) - sizes)[block[order]]
        self.small, self.rest = np.flatnonzero(small), np.flatnonzero(~small)
        place = np.empty(len(small), np.int32)
        place[self.small], place[self.rest] = self.slot, np.arange(len(self.rest))
        self.parts = []
        for chosen in (~small[indices], small[indices]):
            pointers = np.r_[0, np.cumsum(np.bincount(rows[chosen], minlength=self.height))].astype(np.int32)
            self.parts.append((np.flatnonzero(chosen), place[indices[chosen]], pointers))

    def prepared(self, entries: Array) -> Callable[[Array, Array], Array | None]:
        """What does not depend on the damping is done here, once for each Jacobian."""
        from scipy.sparse import bsr_array, csr_array

        count, size, width = self.count, self.size, len(self.rest)
        A, E = (
            csr_array((entries[chosen], columns, pointers), (self.height, length))
            for (chosen, columns, pointers), length in zip(self.parts, (width, count * size))
        )
        transposed = E.T.tocsr()
        normal, coupling, own = (A.T.tocsr() @ A).toarray(), transposed @ A, (transposed @ E).tocoo()
        C = np.zeros((count * size, size))
        C[own.row, own.col % size] = own.data

        def solve(right: Array, damping: Array) -> Array | None:
            padded, blocks = np.ones(count * size), C.copy()
            padded[self.slot] = damping[self.small]
            blocks[np.arange(count * size), np.arange(count * size) % size] += padded
            padded[:], padded[self.slot] = 0, right[self.small]
            reduced = normal + np.diag(damping[self.rest])
            try:
                roots = np.linalg.inv(np.linalg.cholesky(blocks.reshape(count, size, size)))
                root = bsr_array((roots, np.arange(count), np.arange(count + 1))).tocsr()
                scaled, padded = root @ coupling, root @ padded
                if scaled.nnz * 30 < scaled.shape[0] * width:
                    reduced -= (scaled.T @ scaled).toarray()
                else:
                    for first in range(0, count * size, rows := CHUNK // width + 1):
                        reduced -= (chunk := scaled[first : first + rows].toarray()).T @ chunk
                rest = cholesky_solve(np.linalg.cholesky(reduced), right[self.rest] - scaled.T @ padded)
            except np.linalg.LinAlgError:
                return None
            solution = np.empty_like(right)
            solution[self.rest], solution[self.small] = rest, (root.T @ (padded - scaled @ rest))[self.slot]
            return solution

        return solve
