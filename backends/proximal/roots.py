"""The multipliers of limits: where each of several falling functions crosses 0."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from plainopt.dsl.core.matrix import Array

MOST_STEPS, SECANT_STEPS = 200, 8
CLOSE = 1e-13


class Multipliers:
    """Secant steps within brackets. Each search begins where the last one ended, so that it takes a few steps."""

    def __init__(self, count: int, *, signed: bool) -> None:
        self.value, self.floor = np.zeros(count), -np.inf if signed else 0.0
        self.slope: Array | None = None

    def search(self, excess: Callable[[Array], tuple[Array, Array]], typical: Callable[[], Array | float]) -> None:
        """`excess` also gives the size against which it is small. Its last call is at the root."""
        value, low, high = self.value, np.full_like(self.value, -np.inf), np.full_like(self.value, np.inf)
        before = None
        for step in range(MOST_STEPS):
            found, size = excess(value)
            done = (np.abs(found) <= CLOSE * size) | ((value == self.floor) & (found <= 0))
            done |= high - low <= 1e-15 * np.abs(value)
            if done.all():
                break
            if self.slope is None:
                self.slope = size / typical()
            if before is not None:
                secant = (before[1] - found) / (value - before[0])
                self.slope = np.where(done, self.slope, np.where(secant > 0, secant, self.slope / 16))
            low, high, before = np.where(found > 0, value, low), np.where(found < 0, value, high), (value, found)
            trial, middle = np.maximum(value + found / self.slope, self.floor), (low + high) / 2
            trusted = (low < trial) & (trial < high) & (step < SECANT_STEPS or step % 2 == 0)
            value = np.where(done, value, np.where(trusted | ~np.isfinite(middle), trial, middle))
        self.value = value
