"""Units for the unknowns in which a solver's absolute tolerances mean what they should."""

from __future__ import annotations

import numpy as np

from plainopt.dsl.core.matrix import Array

SWEEPS = 6
ORDINARY = 1000.0  # Within this factor of 1, a solver's own scaling copes.


def power_of_two(size: Array | float, *, always: bool = False) -> Array:
    """Scaling by it is exact. It is 1 for an ordinary size, unless `always`, and for 0."""
    size = np.where(np.isfinite(size) & (np.asarray(size) > 0), size, 1)
    return np.where(always | (size > ORDINARY) | (size < 1 / ORDINARY), np.exp2(np.rint(np.log2(size))), 1)


def is_ordinary(*arrays: Array) -> bool:
    sizes = (np.abs(array) for array in arrays)
    return not any(
        (((size < 1 / ORDINARY) & (size > 0)) | ((size > ORDINARY**2) & (size < np.inf))).any() for size in sizes
    )


def unknown_sizes(rows: Array, columns: Array, values: Array, constants: Array, width: int, fixed: Array) -> Array:
    """The sizes at which the terms of each row of Ax + c are most alike, by least squares on their logarithms.

    The `fixed` unknowns keep the size 1, as the constants do.
    """
    given = np.flatnonzero(np.isfinite(constants) & (constants != 0))
    kept = values != 0
    rows, logs = np.r_[rows[kept], given], np.log2(np.abs(np.r_[values[kept], constants[given]]))
    columns = np.r_[np.where(fixed[columns[kept]], width, columns[kept]), np.full(len(given), width)]
    per_row, per_column = np.bincount(rows, minlength=1).clip(1), np.bincount(columns, minlength=width + 1)
    size = np.zeros(width + 1)
    for _ in range(SWEEPS):
        level = np.bincount(rows, logs + size[columns], 1) / per_row
        size = np.bincount(columns, level[rows] - logs, width + 1) / per_column.clip(1)
    return np.asarray(np.exp2(np.where(per_column[:-1] > 0, size[:-1] - size[-1], 0)))


def row_sizes(rows: Array, values: Array, height: int) -> Array:
    """The geometric mean of each row's entries."""
    kept = values != 0
    logs = np.bincount(rows[kept], np.log2(np.abs(values[kept])), height)
    return np.asarray(np.exp2(logs / np.bincount(rows[kept], minlength=height).clip(1)))
