"""Anderson's acceleration of a fixed-point iteration."""

from __future__ import annotations

import numpy as np

from plainopt.dsl.core.matrix import Array


class Anderson:
    """A mixture that makes the residual grow is taken back."""

    def __init__(self, size: int, measured: int, memory: int) -> None:
        self.moves, self.changes = np.empty((memory, size)), np.empty((memory, measured))
        self.gram = np.zeros((memory, memory))
        self.restart()

    def restart(self) -> None:
        self.count = 0
        self.last: tuple[Array, Array, float] | None = None

    def next(self, image: Array, residual: Array) -> Array:
        """From the image of the last point, and its difference from that point in the iteration's own metric."""
        length = float(residual @ residual)
        if self.last is None:
            self.last = image, residual, length
            return image
        if self.count and length > self.last[2]:
            image = self.last[0]
            self.restart()
            return image
        slot, self.count = self.count % len(self.gram), self.count + 1
        used = min(self.count, len(self.gram))
        np.subtract(image, self.last[0], out=self.moves[slot])
        np.subtract(residual, self.last[1], out=self.changes[slot])
        self.gram[slot, :used] = self.gram[:used, slot] = self.changes[:used] @ self.changes[slot]
        self.last, gram = (image, residual, length), self.gram[:used, :used]
        damping = 1e-10 * (gram.trace() + length) + 1e-300
        mixture = np.linalg.solve(gram + damping * np.eye(used), self.changes[:used] @ residual)
        return image - mixture @ self.moves[:used]
