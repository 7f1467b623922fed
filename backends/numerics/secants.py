"""The L-BFGS direction, by Nocedal's two loops over the last few steps and changes of gradient."""

from __future__ import annotations

from collections import deque

import numpy as np

from plainopt.dsl.core.matrix import Array

MEMORY = 10


class Secants:
    """They correct a multiple of the `diagonal`."""

    def __init__(self, diagonal: Array | float = 1.0) -> None:
        self.diagonal = diagonal
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=MEMORY)
        self._last: tuple[Array, Array] | None = None

    def next(self, x: Array, gradient: Array, free: Array | None = None) -> Array:
        """From this point, in the `free` unknowns. Without any pairs, its length is anybody's guess."""
        if self._last is not None:
            s, y = x - self._last[0], gradient - self._last[1]
            y = y if free is None else y * free
            if (bend := float(s @ y)) > 0:
                self.pairs.append((s, y, bend))
        self._last, q, shares = (x, gradient), -gradient if free is None else -gradient * free, []
        for s, y, bend in reversed(self.pairs):
            shares.append(share := s.dot(q) / bend)
            q -= share * y
        q /= self.diagonal
        if self.pairs:
            _, y, bend = self.pairs[-1]
            q *= bend / y.dot(y / self.diagonal)
        for (s, y, bend), share in zip(self.pairs, reversed(shares)):
            q += (share - y.dot(q) / bend) * s
        return np.asarray(q if free is None else q * free)
