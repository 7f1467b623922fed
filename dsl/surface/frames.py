"""The rows of a comprehension. Its body is built once, for all rows, along an extra first axis."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from plainopt.dsl.core.matrix import Array


class Unroll(Exception):
    """The body cannot be built for all rows at once, as when its shape differs from row to row."""


class Frame:
    """`rows[k]` is the row of the enclosing comprehension that row k belongs to."""

    def __init__(self, parent: Frame | None, rows: Array) -> None:
        self.parent, self.rows = parent, rows
        self.depth: int = parent.depth + 1 if parent is not None else 1

    @property
    def length(self) -> int:
        return len(self.rows)

    @cached_property
    def filter(self) -> Frame | None:
        """The innermost frame, this one included, that leaves out some rows of its parent."""
        if self.parent is None:
            return None
        return self.parent.filter if np.bincount(self.rows, minlength=self.parent.length).all() else self

    def rows_in(self, outer: Frame | None) -> Array:
        if outer is None:
            return np.zeros(self.length, np.intp)
        if outer is self:
            return np.arange(self.length)
        assert self.parent is not None
        return self.rows if self.parent is outer else self.parent.rows_in(outer)[self.rows]


def innermost(frames: Iterable[Frame | None]) -> Frame | None:
    result = None
    for frame in frames:
        if frame is not None and (result is None or frame.depth > result.depth):
            result = frame
    return result
