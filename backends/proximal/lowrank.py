"""The nuclear norm of a matrix whose few large singular vectors change little from one call to the next."""

from __future__ import annotations

import math

import numpy as np

from plainopt.backends.proximal.maps import Factor
from plainopt.backends.proximal.pieces import Norm
from plainopt.dsl.atoms.matrices import SQUARABLE, singular_shares
from plainopt.dsl.core.matrix import Array

SPARE = 6  # Vectors beyond the rank, among which a new one can show.


class Nuclear(Norm):
    """Its prox makes one step of subspace iteration, so that it becomes exact as the iterates settle."""

    _basis: Array | None = None

    def gap(self, at: Array, z: Array, y: Array) -> tuple[float, float]:
        """A bound that needs no decomposition. The prox made y a subgradient at z, so their product is the value."""
        miss = at - z
        most = float(self.weight) * math.sqrt(min(self.argument.shape) * float(miss @ miss))
        return most - float(y @ miss), float(y @ z)

    def prox(self, v: Array, step: Factor) -> Array:
        matrix, threshold = self.shaped(v), float(step * self.weight)
        tall = matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T
        if not 0 < v @ v <= SQUARABLE * threshold**2:
            return super().prox(v, step)
        (m, n), basis = tall.shape, self._basis
        while True:
            # The work of a step on the subspace, against that of the whole Gram matrix and its eigenvectors.
            if basis is None or not 3 * basis.shape[1] <= min(n, n / 8 + 3 * n * n / m):
                basis = None
            else:
                basis = np.linalg.qr(((tall @ basis).conj().T @ tall).conj().T)[0]
            left = tall if basis is None else tall @ basis
            turn, shares = singular_shares(left, threshold)
            rank, whole = int(np.count_nonzero(shares)), basis is None
            basis = turn if basis is None else basis @ turn
            if whole or rank <= len(shares) - 2:
                break
            basis = np.hstack([np.random.default_rng(rank).standard_normal((n, len(shares))), basis])
        first = len(shares) - rank
        self._basis = basis[:, max(first - SPARE, 0) :]
        result = (left @ (turn[:, first:] * shares[first:])) @ basis[:, first:].conj().T
        return self.flat(result if tall is matrix else result.T)
