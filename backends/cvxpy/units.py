"""Units in which a solver's absolute tolerances mean what they should, for the unknowns that stand for atoms too.

If an argument has the size s and its atom the degree k, then the unknown that stands for the atom has the unit sᵏ.
"""

from __future__ import annotations

import numpy as np

from plainopt.backends.numerics.logfit import LogFit
from plainopt.dsl.core.matrix import Array, Sparse


class Sizes(LogFit):
    """The first are those of the model's own unknowns."""

    def __init__(self, unknowns: int, width: int) -> None:
        super().__init__(unknowns)
        self.owner = np.where(np.arange(width) < unknowns, np.arange(width), 0)
        self.exponent = (np.arange(width) < unknowns) * 1.0  # Column j has the unit size[owner[j]] ** exponent[j].

    def alike(
        self, values: Array, columns: Array, power: float, levels: Array, degree: float = 1, weight: float = 1
    ) -> None:
        """Each value times its column's unit to the `power` should be its level's size to the `degree`."""
        self.one(values, [(self.owner[columns], power * self.exponent[columns]), (levels, -float(degree))], weight)

    def rows(self, matrix: Sparse, offset: Array, levels: Array, degree: float = 1, weight: float = 1) -> None:
        entries, levels = matrix.tocoo(), np.broadcast_to(levels, len(offset))
        self.alike(entries.data, entries.col, 1, levels[entries.row], degree, weight)
        self.alike(offset, np.zeros(1, np.intp), 0, levels, degree, weight)
