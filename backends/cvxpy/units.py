"""Units in which the terms of each row are most alike, so that a solver's absolute tolerances mean what they should.

This is Curtis and Reid's scaling, a least-squares fit of logarithms, carried through the atoms: if an argument has the
size s and its atom the degree k, then the unknown that stands for the atom has the unit sᵏ.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from plainopt.dsl.core.matrix import Array, Sparse

HINT = 0.01  # The weight of evidence that should count only where there is no other.
DAMPING = 1e-6  # Keeps at 1 a size of which nothing is known.
OUTLIER = 4.0  # In powers of two. A term further from its row, such as a rounding error in the data, counts for less.
PASSES = 3


class Sizes:
    """The sizes to be found are numbered. The first are those of the model's own unknowns."""

    def __init__(self, unknowns: int, width: int) -> None:
        self.count = unknowns
        self.owner = np.where(np.arange(width) < unknowns, np.arange(width), 0)
        self.exponent = (np.arange(width) < unknowns) * 1.0  # Column j has the unit size[owner[j]] ** exponent[j].
        self._terms: list[tuple[Array, ...]] = []

    def new(self, count: int = 1) -> Array:
        self.count += count
        return np.arange(self.count - count, self.count)

    def alike(
        self, values: Array, columns: Array, power: float, levels: Array, degree: float = 1, weight: float = 1
    ) -> None:
        """Each value times its column's unit to the `power` should be its level's size to the `degree`."""
        arrays = np.broadcast_arrays(
            np.abs(values), self.owner[columns], power * self.exponent[columns], levels, -float(degree), weight
        )
        kept = (arrays[0] > 0) & np.isfinite(arrays[0])
        self._terms.append(tuple(array[kept] for array in arrays))

    def rows(self, matrix: Sparse, offset: Array, levels: Array, degree: float = 1, weight: float = 1) -> None:
        entries, levels = matrix.tocoo(), np.broadcast_to(levels, len(offset))
        self.alike(entries.data, entries.col, 1, levels[entries.row], degree, weight)
        self.alike(offset, np.zeros(1, np.intp), 0, levels, degree, weight)

    def fitted(self) -> Array:
        """Each a power of two, by which scaling is exact."""
        values, owners, exponents, levels, degrees, weights = map(np.concatenate, zip(*self._terms))
        rows = np.tile(np.arange(len(values)), 2)
        design = sparse.csr_array((np.r_[exponents, degrees], (rows, np.r_[owners, levels])), (len(values), self.count))
        target, logs, trust = -np.log2(values), np.zeros(self.count), weights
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
