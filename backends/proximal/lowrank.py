"""The nuclear norm of a matrix whose few large singular vectors change little from one call to the next."""

from __future__ import annotations

import math

import numpy as np

from plainopt.backends.proximal.maps import Factor
from plainopt.backends.proximal.pieces import Norm
from plainopt.dsl.atoms.matrices import SQUARABLE
from plainopt.dsl.core.matrix import Array

SPARE = 6  # Vectors beyond the rank, among which a new one can show.
WORTHWHILE = 3  # The whole decomposition is taken once the subspace is larger than the matrix over this.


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
        n = tall.shape[1]
        basis = np.zeros((n, 0)) if self._basis is None else self._basis
        wanted = basis.shape[1] or 2 * SPARE
        while WORTHWHILE * wanted <= n and threshold:
            if wanted > basis.shape[1]:
                fresh = tall.conj().T @ (
                    tall @ np.random.default_rng(wanted).standard_normal((n, wanted - basis.shape[1]))
                )
                basis = np.linalg.qr(np.hstack([basis, fresh]))[0]
            basis = np.linalg.qr(((tall @ basis).conj().T @ tall).conj().T)[0]
            left = tall @ basis
            squares, turn = np.linalg.eigh(left.conj().T @ left)
            if squares[-1] > SQUARABLE * threshold**2:
                break
            if (rank := int((squares > threshold**2).sum())) <= wanted - 2:
                sizes, kept = np.sqrt(squares[wanted - rank :]), turn[:, wanted - rank :]
                basis = basis @ turn
                result = (left @ (kept * (1 - threshold / sizes))) @ basis[:, wanted - rank :].conj().T
                self._basis = basis[:, max(wanted - rank - SPARE, 0) :]
                return self.flat(result if tall is matrix else result.T)
            wanted = 2 * wanted
        self._basis = None
        return super().prox(v, step)
