"""Comparisons and logic. True is 1 and false is 0; what rests on a missing value is NaN, never false."""

from __future__ import annotations

from typing import Any

import numpy as np

from plainopt.dsl.core.arithmetic import Flat
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import NONNEGATIVE

# A cell that holds text is NaN like an empty one, but must not pass for missing. Its last bits carry a mark.
TEXT_MARK = 0xBAD
NO_NUMBER = np.array(0x7FF8 << 48 | TEXT_MARK, np.int64).view(float)

COMPARISONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


class Compare(Flat):
    name, data_only = "a comparison", True

    def __init__(self, operator: str) -> None:
        self.operator = operator

    def value(self, a: Array, b: Array) -> Array:
        return np.where(np.isnan(a) | np.isnan(b), np.nan, COMPARISONS[self.operator](a, b))


class Logic(Flat):
    """Kleene's: false and unknown is false; true or unknown is true."""

    name, data_only = "logic", True

    def __init__(self, operator: str) -> None:
        self.operator = operator

    def value(self, *arguments: Array) -> Any:
        if self.operator == "not":
            return 1 - arguments[0]
        a, b = arguments
        decisive = float(self.operator == "or")
        return np.where((a == decisive) | (b == decisive), decisive, (a + b) / 2)


class Missing(Flat):
    name, data_only = "missing", True

    def value(self, x: Array) -> Any:
        return (np.isnan(x) & (np.array(x.real).view(np.int64) & 0xFFF != TEXT_MARK)) * 1.0


class Remainder(Flat):
    name, data_only, ufunc = "%", True, np.remainder


class Exceeds(Flat):
    """a > b, for the derivatives of piecewise functions."""

    name, sign, ufunc = "exceeds", NONNEGATIVE, np.greater

    def value(self, a: Array, b: Array) -> Any:
        return (a > b) * 1.0
