"""Normal equations whose unknowns are mostly small blocks that share no row, as the points of bundle adjustment are.

With J = [A E], where EᵀE = C is block diagonal and W = AᵀE, the blocks are eliminated and what is left is the small
dense system (AᵀA − W C⁻¹ Wᵀ) a = right side. Forming it costs as much as fifty products with it, so its last
inverse preconditions conjugate gradients for as long as they converge quickly.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.sparse import bsr_array, csr_array
from scipy.sparse.csgraph import connected_components

from plainopt.backends.numerics.quadratics import conjugate_gradients
from plainopt.dsl.core.matrix import Array, Sparse, runs

LARGEST_BLOCK = 8
LARGEST_REST = 3000
ACCURACY, MOST_PRODUCTS = 0.05, 20
CHUNK = 1 << 18  # Entries of W that are dense at a time.


class Schur:
    @staticmethod
    def of(pointers: Array, indices: Array, n: int) -> Schur | None:
        """The unknowns that stand in few rows are tried as the blocks; those in many are the rest."""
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
        (_, slots, pointers), own_rows = self.parts[1], rows[small[indices]]
        self.pairs = first, second = runs(pointers[own_rows], np.diff(pointers)[own_rows])  # Of E's entries in one row.
        self.in_c = slots[first].astype(np.intp) * self.size + slots[second] % self.size
        self.stale: Array | None = None

    def prepared(self, entries: Array) -> Callable[[Array, Array], Array | None]:
        """What does not depend on the damping is done here, once for each Jacobian."""
        count, size, width = self.count, self.size, len(self.rest)
        A, E = (
            csr_array((entries.take(chosen), columns, pointers), (self.height, length))
            for (chosen, columns, pointers), length in zip(self.parts, (width, count * size))
        )
        At, Et = A.T, E.T
        C = np.bincount(self.in_c, E.data.take(self.pairs[0]) * E.data.take(self.pairs[1]), count * size * size)

        def solve(right: Array, damping: Array) -> Array | None:
            diagonal, own = np.ones(count * size), np.zeros(count * size)
            diagonal[self.slot], own[self.slot] = damping[self.small], right[self.small]
            try:
                root = _inverse_roots(C.reshape(count, size, size) + diagonal.reshape(count, size, 1) * np.eye(size))
                inverse = (root.T @ root).tocsr()

                def times(vector: Array) -> Array:
                    image = A @ vector
                    return np.asarray(At @ (image - E @ (inverse @ (Et @ image))) + damping[self.rest] * vector)

                reduced = right[self.rest] - At @ (E @ (inverse @ own))
                rest, done = None, False
                if self.stale is not None:
                    rest, done = conjugate_gradients(times, reduced, self.stale.dot, ACCURACY, MOST_PRODUCTS)
                if rest is None or not done:
                    factor = np.linalg.inv(
                        np.linalg.cholesky(_complement(A, root @ Et.tocsr() @ A, damping[self.rest]))
                    )
                    self.stale, rest = factor.T @ factor, (factor @ reduced) @ factor
            except np.linalg.LinAlgError:
                return None
            solution = np.empty_like(right)
            solution[self.rest], solution[self.small] = rest, (inverse @ (own - Et @ (A @ rest)))[self.slot]
            return solution

        return solve


def _inverse_roots(blocks: Array) -> Sparse:
    """L⁻¹ of each block's Cholesky factor, as one block-diagonal matrix."""
    lower, size = np.linalg.cholesky(blocks), blocks.shape[1]
    roots = np.zeros_like(lower)
    for k in range(size):  # Forward substitution for all blocks at once, where LAPACK would be called for each.
        roots[:, k] = (np.eye(size)[k] - np.einsum("bj,bjl->bl", lower[:, k, :k], roots[:, :k])) / lower[:, k, k, None]
    return bsr_array((roots, np.arange(len(blocks)), np.arange(len(blocks) + 1))).tocsr()


def _complement(A: Sparse, scaled: Sparse, damping: Array) -> Array:
    matrix, width = (A.T.tocsr() @ A).toarray() + np.diag(damping), len(damping)
    if scaled.nnz * 30 < scaled.shape[0] * width:
        return np.asarray(matrix - (scaled.T @ scaled).toarray())
    for first in range(0, scaled.shape[0], rows := CHUNK // width + 1):
        matrix -= (chunk := scaled[first : first + rows].toarray()).T @ chunk
    return np.asarray(matrix)
