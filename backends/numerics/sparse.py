"""Sparse quadratic models. The pattern chooses the linear solver: a band, a Schur complement, CG or sparse LDLᵀ."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from plainopt.backends.numerics.quadratics import (
    FLAT,
    Quadratic,
    cholesky,
    cholesky_solve,
    conjugate_gradients,
    unit_scale,
)
from plainopt.backends.numerics.schur import Schur
from plainopt.dsl.core.matrix import Array, Sparse, runs

WIDEST_BAND = 16
MOST_PRODUCTS = 150  # Conjugate gradients that need more are dearer than a factorisation.
MOST_FLOPS = 1e10
FULL_ORDERS = range(300, 4001)
ACCURACY = 0.1
SHIFTS = FLAT * 4.0 ** np.arange(16)
INVERSE_STEPS = 30


class _Full(NamedTuple):
    solve: Callable[[Array], Array]


def factorise(matrix: Sparse, damping: Array) -> Any:
    """What solves with it, or None unless it is positive definite. qdldl does not pivot, so its D must be checked."""
    import qdldl

    if is_as_good_as_full(matrix):
        lower = cholesky((matrix + sparse.diags_array(damping)).toarray())
        return None if lower is None else _Full(partial(cholesky_solve, lower))
    try:
        factor = qdldl.Solver(sparse.csc_array(sparse.triu(matrix) + sparse.diags_array(damping)), upper=True)
    except (ValueError, RuntimeError):
        return None
    return factor if (factor.factors()[1] > 0).all() else None


def is_as_good_as_full(matrix: Sparse) -> bool:
    """Whether its factor fills in so far that LAPACK, which is thirty times as fast, had better find it."""
    n = matrix.shape[0]
    return bool(n in FULL_ORDERS and matrix.nnz >= 8 * n and _flops(matrix) > n**3 / 30)


def fills_in(matrix: Sparse) -> bool:
    """Whether a factorisation would take many seconds."""
    return bool(matrix.shape[0] ** 3 >= 3 * MOST_FLOPS and _flops(matrix) > MOST_FLOPS)


def _flops(matrix: Sparse) -> float:
    """Of a factorisation, judged by the envelope without the few rows that are full."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    matrix, n = sparse.csr_array(matrix), matrix.shape[0]
    thin = np.flatnonzero(np.diff(matrix.indptr) <= 10 * n**0.5)
    widths = np.zeros(len(thin))
    if len(thin):
        matrix = matrix[thin][:, thin]
        place, pattern = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True)), matrix.tocoo()
        np.maximum.at(widths, pattern.row, place[pattern.row] - place[pattern.col])
    return float(widths @ widths + n * float(n - len(thin)) ** 2)


def iterated(
    model: Quadratic, right: Array, damping: Array, most: int, start: Array | None = None
) -> tuple[Array | None, bool]:
    inverse = 1 / (model.diagonal + damping)
    return conjugate_gradients(lambda v: model.times(v) + damping * v, right, inverse.__mul__, ACCURACY, most, start)


class Assembled(Quadratic):
    def __init__(self, gradient: Array, matrix: Sparse) -> None:
        self.gradient, self.matrix, self.diagonal = gradient, matrix, matrix.diagonal()

    @cached_property
    def _fills_in(self) -> bool:
        return fills_in(self.matrix)

    def times(self, vector: Array) -> Array:
        return np.asarray(self.matrix @ vector)

    def restricted(self, free: Array, moved: Array) -> Quadratic:
        return Assembled((self.gradient + self.times(moved))[free], self.matrix[free][:, free])

    def step(self, damping: Array) -> Array | None:
        if not (self.diagonal + damping > 0).all():
            return None
        if self._fills_in:
            return iterated(self, -self.gradient, damping, len(damping))[0]
        return None if (factor := factorise(self.matrix, damping)) is None else -factor.solve(self.gradient)

    @cached_property
    def _shifted(self) -> Any:
        """The factorisation under about the least shift of the scaled matrix that allows one."""
        units = unit_scale(self.diagonal) ** 2
        factors = (factorise(self.matrix, shift * units) for shift in SHIFTS)
        return None if self._fills_in else next((factor for factor in factors if factor is not None), None)

    def flat_directions(self) -> list[Array]:
        """One mixture of them all, by inverse iteration, which finds them however faint they are."""
        scale = unit_scale(self.diagonal)
        if not self._fills_in and factorise(self.matrix, -FLAT * scale**2) is not None:
            return []
        if self._shifted is None:
            return super().flat_directions()
        way = np.random.default_rng(0).standard_normal(len(scale)) / scale
        for count in range(INVERSE_STEPS):
            way = self._shifted.solve(way * scale**2)
            way /= np.linalg.norm(way * scale)
            if count > 2 and way @ self.times(way) <= FLAT:
                break
        return [way]

    def stiff_inverse(self) -> Callable[[Array], Array] | None:
        if (factor := self._shifted) is None:
            return None
        return lambda vector: factor.solve(self.times(factor.solve(vector)))


class Pattern:
    """Where a Jacobian's entries stand, which may repeat, and what one solve has learnt about solving with it."""

    def __init__(self, rows: Array, columns: Array, shape: tuple[int, int]) -> None:
        self.rows, self.columns, self.shape = rows, columns, shape
        self.order = np.argsort(rows, kind="stable")
        self.counts = np.bincount(rows, minlength=shape[0])
        self.pointers = np.r_[0, np.cumsum(self.counts)].astype(np.int32)
        self.indices = columns[self.order].astype(np.int32)
        self.factor: Any = None  # A stale factorisation is a good preconditioner.
        self.factorable: bool | None = None  # Not asked until conjugate gradients prove slow.

    @cached_property
    def band(self) -> tuple[Array, Array, Array, int] | None:
        """If JᵀJ is a narrow band: the pairs of entries that make it, their places in LAPACK's layout, its width."""
        starts = self.pointers[:-1][self.counts > 0]
        if not len(starts) or self.counts.max() > 2 * WIDEST_BAND:
            return None
        width = int((np.maximum.reduceat(self.indices, starts) - np.minimum.reduceat(self.indices, starts)).max()) + 1
        if width > WIDEST_BAND:
            return None
        rows = self.rows[self.order]
        first, second = runs(self.pointers[rows], self.counts[rows])
        below = self.indices[first] >= self.indices[second]
        first, second = self.order[first[below]], self.order[second[below]]
        return first, second, self.columns[second] * (width - 1) + self.columns[first], width

    @cached_property
    def schur(self) -> Schur | None:
        return Schur.of(self.pointers, self.indices, self.shape[1])


class Jacobian(Quadratic):
    """‖Jd + r‖² − ‖r‖²."""

    def __init__(self, pattern: Pattern, entries: Array, residual: Array) -> None:
        self.pattern, self.entries, self.residual = pattern, entries, residual
        n = pattern.shape[1]
        self.band: Array | None = None
        self._last: tuple[Array, Array] | None = None
        if pattern.band is None:
            self.gradient = 2 * (self.transposed @ residual)
            self.diagonal = 2 * np.bincount(pattern.columns, entries * entries, n)
        else:
            first, second, places, width = pattern.band
            self.gradient = 2 * np.bincount(pattern.columns, entries * residual.take(pattern.rows), n)
            self.band = (
                2 * np.bincount(places, entries.take(first) * entries.take(second), n * width).reshape(n, width).T
            )
            self.diagonal = self.band[0]

    @cached_property
    def matrix(self) -> Sparse:
        pattern = self.pattern
        return sparse.csr_array((self.entries.take(pattern.order), pattern.indices, pattern.pointers), pattern.shape)

    @cached_property
    def transposed(self) -> Sparse:
        return self.matrix.T

    @cached_property
    def normal(self) -> Sparse:
        return 2 * (self.transposed @ self.matrix)

    @cached_property
    def _eliminated(self) -> Any:
        return self.pattern.schur and self.pattern.schur.prepared(self.matrix.data)

    def times(self, vector: Array) -> Array:
        if self.band is not None:
            return np.asarray(blas.dsbmv(len(self.band) - 1, 1.0, self.band, vector, lower=1))
        return np.asarray(2 * (self.transposed @ (self.matrix @ vector)))

    def restricted(self, free: Array, moved: Array) -> Quadratic:
        return _Held(self, free, moved)

    def step(self, damping: Array) -> Array | None:
        """Conjugate gradients go on from the last step, which under less damping is nearly right already."""
        near = self._last[1] if self._last and (damping <= self._last[0]).all() else None
        step = self.solve(-self.gradient, damping, near)
        self._last = None if step is None else (damping, step)
        return step

    def solve(self, right: Array, damping: Array, start: Array | None = None) -> Array | None:
        pattern = self.pattern
        solution: Array | None
        if self.band is not None:
            if len(self.band) == 2:  # LAPACK's general band solver calls BLAS once for each column.
                *_, solution, failure = lapack.dptsv(self.diagonal + damping, self.band[1, :-1], right)
            else:
                damped = np.vstack([self.diagonal + damping, self.band[1:]])
                _, solution, failure = lapack.dpbsv(damped, right, lower=1)
            return None if failure else solution
        if self._eliminated:
            return self._eliminated(right / 2, damping / 2)  # type: ignore[no-any-return]
        if not (self.diagonal + damping > 0).all():
            return None
        solution, done = None, False
        if pattern.factor is not None:
            solution, done = conjugate_gradients(
                lambda v: self.times(v) + damping * v, right, pattern.factor.solve, ACCURACY, 12, start
            )
        elif pattern.factorable is not True:
            solution, done = iterated(
                self, right, damping, MOST_PRODUCTS if pattern.factorable is None else len(right), start
            )
        if (done and solution is not None) or pattern.factorable is False:
            return solution
        if pattern.factorable is None and fills_in(self.normal):
            pattern.factorable = False
            return self.solve(right, damping, solution)
        pattern.factorable, pattern.factor = True, factorise(self.normal, damping)
        return None if pattern.factor is None else np.asarray(pattern.factor.solve(right))


class _Held(Quadratic):
    """Some unknowns are held by a damping so large that they cannot move, which keeps the pattern as it is."""

    def __init__(self, whole: Jacobian, free: Array, moved: Array) -> None:
        self.whole, self.free = whole, free
        self.gradient, self.diagonal = (whole.gradient + whole.times(moved))[free], whole.diagonal[free]

    def _spread(self, vector: Array, fill: Array | float) -> Array:
        whole = np.empty(len(self.free))
        whole[:], whole[self.free] = fill, vector
        return whole

    def times(self, vector: Array) -> Array:
        return self.whole.times(self._spread(vector, 0))[self.free]

    def step(self, damping: Array) -> Array | None:
        step = self.whole.solve(
            self._spread(-self.gradient, 0), self._spread(damping, 1e30 * self.whole.diagonal + 1e-100)
        )
        return None if step is None else step[self.free]
