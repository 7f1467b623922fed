"""The largest eigenvalues of a symmetric matrix, with a proof that no larger one was missed.

Let Y be orthonormal with YᵀCY = Θ and residual R = CY − YΘ, and let D be C on the complement of Y. For any δ > 0, C is
below diag(Θ + RᵀR/δ, D + δI). So if D + δI is below the least of Θ, no frame beats trace Θ by more than ‖R‖²/δ.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from plainopt.backends.numerics.krylov import spans
from plainopt.dsl.core.matrix import Array, is_sparse
from plainopt.dsl.core.values import dense

SMALL, LARGEST_DENSE = 150, 5000
MOST_STEPS = 400
MARGIN = 0.1  # The share of the gap after the last eigenvalue that a factorisation is asked to confirm.


class Leading(NamedTuple):
    """`gap` is relative, and infinite without a proof."""

    values: Array
    vectors: Array
    gap: float


def leading(
    matrix: Any, sign: float, count: int, offset: float, tolerance: float, tick: Callable[[], None], start: Array
) -> Leading:
    """Of sign · matrix. The gap is a share of the eigenvalues' sum plus `offset`."""
    n = matrix.shape[0]
    if n > max(SMALL, 8 * count) or n > LARGEST_DENSE:
        found = _lanczos(matrix, sign, count, offset, tolerance, tick, start)
        if found.gap <= tolerance or n > LARGEST_DENSE:
            return found
    tick()
    if n <= SMALL:
        values, vectors = np.linalg.eigh(sign * dense(matrix))
    else:
        from scipy.linalg import eigh

        values, vectors = eigh((sign * dense(matrix)).T, overwrite_a=True, subset_by_index=(n - count, n - 1))
    return Leading(values[::-1][:count], vectors[:, ::-1][:, :count], 0.0)


def _lanczos(
    matrix: Any, sign: float, count: int, offset: float, tolerance: float, tick: Callable[[], None], vector: Array
) -> Leading:
    n = len(vector)
    most, due = min(n - 1, max(MOST_STEPS, 4 * count)), count + 3
    tick()
    for k, span in enumerate(spans(lambda v: sign * (matrix @ v), vector, most), 1):
        basis, images, projected, ahead, _ = span
        if k < min(due, most):
            tick()
            continue
        due = k + 1 + k // 12
        ritz, mixes = np.linalg.eigh(projected)
        values, mixes = ritz[::-1][:count], mixes[:, ::-1][:, :count]
        size = max(abs(values.sum() + offset), 1e-6 * np.abs(ritz).max()) or 1.0
        margin = MARGIN * (values[-1] - ritz[-count - 1])
        owed = float((ahead @ images[-1]) ** 2 / (ahead @ ahead) * (mixes[-1] @ mixes[-1]))
        if owed <= tolerance * size * min(tolerance * size, margin / 2):
            break
        tick()
    vectors = basis.T @ mixes
    owed = float(np.square(images.T @ mixes - vectors * values).sum())
    room = values[-1] - _ceiling(matrix, sign, values, owed)
    if not (room > 0 and owed <= tolerance * size * room):
        worthwhile = n <= LARGEST_DENSE and owed < tolerance * size * margin and margin > 1e-10 * np.abs(ritz).max()
        room = margin if worthwhile and _is_below(matrix, sign, values, vectors, margin, np.ptp(ritz)) else 0
    return Leading(values, vectors, float(owed / room / size) if room > 0 else math.inf)


def _ceiling(matrix: Any, sign: float, values: Array, owed: float) -> float:
    """No eigenvalue of D is further from their mean than their sum of squares allows. It costs one pass."""
    numbers = matrix.multiply(matrix).data ** 0.5 if is_sparse(matrix) else matrix.ravel("K")
    squares, rest = numbers @ numbers, matrix.shape[0] - len(values)
    mean = (sign * matrix.diagonal().sum() - values.sum()) / rest
    spread = squares - values @ values - 2 * owed - rest * mean**2
    return float(mean + math.sqrt(max(spread, 0) + 1e-9 * squares))


def _is_below(matrix: Any, sign: float, values: Array, vectors: Array, margin: float, lift: float) -> bool:
    """Whether D is below the least value less the margin, by a Cholesky factorisation."""
    from scipy.linalg.lapack import dpotrf

    level = values[-1] - margin
    rest = (vectors * (values - level + lift)) @ vectors.T
    (np.subtract if sign > 0 else np.add)(rest, dense(matrix), out=rest)
    rest.flat[:: len(rest) + 1] += level
    return bool(dpotrf(rest.T, lower=True, overwrite_a=True, clean=False)[1] == 0)
