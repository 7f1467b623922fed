"""Local quadratic models gᵀd + ½ dᵀBd, and the steps that minimise them. Dense ones, and those known by products."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from plainopt.backends.numerics.krylov import spans
from plainopt.dsl.core.matrix import Array

EPSILON = float(np.finfo(float).eps)
TINY = 1e-300
SERIAL = 48  # LAPACK uses one thread up to this size.
FLAT = 1e-8  # An eigenvalue of the scaled matrix that is below this may be 0.


class Newton(NamedTuple):
    """The undamped step, and what it promises to gain."""

    step: Array
    decrement: float


class Quadratic:
    gradient: Array
    diagonal: Array
    _newton: Newton | None = None

    def times(self, vector: Array) -> Array:
        raise NotImplementedError

    def step(self, damping: Array) -> Array | None:
        """The minimiser with `damping` added to the diagonal, or None if that matrix is not positive definite."""
        raise NotImplementedError

    def restricted(self, free: Array, moved: Array) -> Quadratic:
        """In the free unknowns, once the others have made their part of the step."""
        raise NotImplementedError

    def assembled(self) -> Array:
        return np.array([self.times(unit) for unit in np.eye(len(self.gradient))])

    def gain(self, step: Array) -> float:
        return -float(step.dot(self.gradient)) - 0.5 * float(step.dot(self.times(step)))

    def newton(self) -> Newton:
        if self._newton is None:
            self._newton = self._undamped()
        return self._newton

    def _undamped(self) -> Newton:
        """With the least damping under which a singular matrix still factorises."""
        for least in (1e-14, 1e-10, 1e-6):
            step = self.step(least * np.where(self.diagonal > 0, self.diagonal, 1e-100))
            if step is not None:
                return Newton(step, -0.5 * float(step @ self.gradient))
        return Newton(np.zeros_like(self.gradient), np.inf if self.gradient.any() else 0.0)

    def flat_directions(self) -> list[Array]:
        """Those of negative curvature or of none, the most negative first."""
        return lanczos(self.times, self.diagonal)

    def stiff_inverse(self) -> Callable[[Array], Array] | None:
        """B⁻¹ in the directions that are not flat, and 0 in the others, where that is at hand."""
        return None

    def ill_conditioned(self) -> bool:
        return False


class Spectrum(NamedTuple):
    """B = S V Λ Vᵀ S, where S brings the diagonal to 1. Eigenvalues within `noise` of 0 may be 0."""

    scale: Array
    eigenvalues: Array
    vectors: Array
    noise: float

    def solved(self, rotated: Array) -> Newton:
        """From the gradient in the eigenvectors' coordinates. The step keeps out of the null space."""
        sizes = np.abs(self.eigenvalues)
        shares = rotated / np.maximum(sizes, self.noise)
        decrement = 0.5 * float(shares @ rotated)
        shares[sizes <= self.noise] = 0
        return Newton(-(self.vectors @ shares) / self.scale, decrement)

    def null_space(self) -> Array:
        return np.asarray(self.vectors[:, np.abs(self.eigenvalues) <= self.noise])


def unit_scale(diagonal: Array) -> Array:
    scale = np.sqrt(np.abs(diagonal))
    scale[scale < TINY**0.5] = 1
    return np.asarray(scale)


class Dense(Quadratic):
    _spectrum: Spectrum | None = None
    _least: float | None = None

    def __init__(self, gradient: Array, matrix: Array) -> None:
        self.gradient, self.matrix, self.diagonal = gradient, matrix, matrix.diagonal()
        self._factors: dict[bytes, Array | None] = {}  # The last one, by its damping.

    @staticmethod
    def many(gradients: Array, matrices: Array) -> list[Dense | None]:
        """Small ones, with their Newton steps found together; None for each that is not clearly positive definite."""
        diagonals = matrices.diagonal(0, 1, 2)
        scales = np.sqrt(np.where(diagonals > 0, diagonals, np.nan))
        scaled = matrices / scales[:, None] / scales[..., None]
        scaled[~np.isfinite(scaled.sum(axis=(1, 2)))] = 0
        try:
            np.linalg.cholesky(scaled - FLAT * np.eye(scaled.shape[1]))
        except np.linalg.LinAlgError:
            halves = (slice(len(scaled) // 2), slice(len(scaled) // 2, None)) if len(scaled) > 1 else ()
            return [model for half in halves for model in Dense.many(gradients[half], matrices[half])] or [None]
        inverses = np.linalg.inv(scaled)
        steps = -np.vecdot(inverses, (gradients / scales)[:, None]) / scales
        leasts, gains = (1 / np.trace(inverses, 0, 1, 2)).tolist(), (-0.5 * np.vecdot(steps, gradients)).tolist()
        models = list(map(Dense, gradients, matrices))
        for model, least, step, gain in zip(models, leasts, steps, gains):
            model._least, model._newton = least, Newton(step, gain)
        return [None if model.ill_conditioned() else model for model in models]

    def __reduce__(self) -> tuple[Any, ...]:
        return Dense, (self.gradient, self.matrix)

    def with_gradient(self, gradient: Array) -> Dense:
        """The same B, with what has been computed of it."""
        model = Dense(gradient, self.matrix)
        model._factors, model._spectrum = self._factors, self._spectrum
        return model

    def times(self, vector: Array) -> Array:
        return self.matrix.dot(vector)  # type: ignore[no-any-return]

    def restricted(self, free: Array, moved: Array) -> Quadratic:
        return Dense((self.gradient + self.matrix @ moved)[free], self.matrix[np.ix_(free, free)])

    def assembled(self) -> Array:
        return self.matrix

    def _factor(self, damping: Array) -> Array | None:
        if (key := damping.tobytes()) not in self._factors:
            damped = self.matrix.copy()
            damped.ravel()[:: len(damped) + 1] += damping
            self._factors.clear()
            self._factors[key] = cholesky(damped)
        return self._factors[key]

    def step(self, damping: Array) -> Array | None:
        return None if (factor := self._factor(damping)) is None else cholesky_solve(factor, -self.gradient)

    def spectrum(self) -> Spectrum:
        if self._spectrum is None:
            scale = unit_scale(self.diagonal)
            eigenvalues, vectors = np.linalg.eigh(self.matrix / scale / scale[:, None])
            largest = max(eigenvalues[-1], -eigenvalues[0]) if len(scale) else 0
            self._spectrum = Spectrum(scale, eigenvalues, vectors, max(4 * len(scale) * EPSILON * largest, TINY))
        return self._spectrum

    def _least_eigenvalue(self) -> float:
        """A cheap stand-in for that of the scaled matrix: from its inverse if it is small, or else from its pivots."""
        if self._least is None:
            if (factor := self._factor(self.diagonal * 0.0)) is None or not len(factor):
                self._least = 0.0
            elif len(factor) <= SERIAL:
                inverse = lapack().dtrtri(factor, 1)[0]  # `dpotri` would wake threads, however small the matrix.
                self._least = 1 / float(np.vdot(inverse * self.diagonal, inverse))
            else:
                self._least = 1e-2 * float((factor.diagonal() ** 2 / self.diagonal).min())
        return self._least

    def _undamped(self) -> Newton:
        if self._least_eigenvalue() > 1e-11 and (step := self.step(self.diagonal * 0.0)) is not None:
            return Newton(step, -0.5 * float(step.dot(self.gradient)))
        spectrum = self.spectrum()
        return spectrum.solved((self.gradient / spectrum.scale) @ spectrum.vectors)

    def flat_directions(self) -> list[Array]:
        if self._least_eigenvalue() > FLAT:
            return []
        scale, eigenvalues, vectors, _ = self.spectrum()
        return [vectors[:, k] / scale for k in np.flatnonzero(eigenvalues <= FLAT)]

    def stiff_inverse(self) -> Callable[[Array], Array] | None:
        scale, eigenvalues, vectors, _ = self.spectrum()
        stiff = eigenvalues > FLAT
        root = vectors[:, stiff] / scale[:, None] / np.sqrt(eigenvalues[stiff])
        return (lambda vector: root @ (vector @ root)) if stiff.any() else None

    def ill_conditioned(self) -> bool:
        return not self._least_eigenvalue() > FLAT


class Root(Dense):
    """‖Rd + z‖² − ‖z‖², solved without forming RᵀR, which would square the condition number."""

    def __init__(self, root: Array, residual: Array, rows: int) -> None:
        super().__init__(2 * residual @ root, 2 * root.T @ root)
        self.root, self.residual, self.rows = root, residual, rows

    def __reduce__(self) -> tuple[Any, ...]:
        return Root, (self.root, self.residual, self.rows)

    def gain(self, step: Array) -> float:
        change = self.root @ step
        return -float(change @ (2 * self.residual + change))

    def restricted(self, free: Array, moved: Array) -> Quadratic:
        return Root(self.root[:, free], self.residual + self.root @ moved, self.rows)

    def step(self, damping: Array) -> Array | None:
        if (damping <= 1e-24 * self.diagonal).all():  # Too little to keep the step out of the null space.
            return self.newton().step
        scale = unit_scale(self.diagonal + damping)
        stacked = np.block(
            [[self.root / scale, self.residual[:, None]], [np.diag(np.sqrt(damping / 2) / scale), 0 * scale[:, None]]]
        )
        triangle: Any = np.linalg.qr(stacked, "r")
        try:
            return np.asarray(-np.linalg.solve(triangle[: len(scale), :-1], triangle[: len(scale), -1]) / scale)
        except np.linalg.LinAlgError:
            return None

    def spectrum(self) -> Spectrum:
        if self._spectrum is None:
            scale = unit_scale(self.diagonal)
            left, singular, right = np.linalg.svd(self.root / scale, full_matrices=False)
            noise = 4 * (len(scale) + self.rows**0.5) * EPSILON * singular.max(initial=0)
            self._spectrum = Spectrum(scale, 2 * singular[::-1] ** 2, right[::-1].T, max(2 * noise**2, TINY))
            self._rotated = (2 * singular * (self.residual @ left))[::-1]
        return self._spectrum

    def _undamped(self) -> Newton:
        spectrum = self.spectrum()
        return spectrum.solved(np.where(spectrum.eigenvalues > spectrum.noise, self._rotated, 0))

    def ill_conditioned(self) -> bool:
        return False


@cache
def lapack() -> Any:
    """For small matrices only. NumPy's wrappers cost more than their work, but on large ones SciPy's BLAS would wake a
    second pool of threads, which fights NumPy's for the cores."""
    from scipy.linalg import lapack

    return lapack


def cholesky(matrix: Array) -> Array | None:
    """The lower factor, or None unless the matrix is positive definite."""
    if 0 < len(matrix) <= SERIAL:
        factor, failure = lapack().dpotrf(matrix.T, 1, 1, 1)
        return None if failure else factor
    try:
        return np.asarray(np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:
        return None


def cholesky_solve(lower: Array, right: Array) -> Array:
    if 0 < len(right) <= SERIAL or (right.ndim == 2 and right.size):
        return lapack().dpotrs(lower, right, 1)[0]  # type: ignore[no-any-return]
    from scipy.linalg.blas import dtrsv  # It wakes no threads.

    return dtrsv(lower.T, dtrsv(lower.T, right, trans=1)) if len(right) else right


class Products(Quadratic):
    """B is known only by its products, and steps come from conjugate gradients."""

    def __init__(self, gradient: Array, times: Callable[[Array], Array], accuracy: float = 1e-2) -> None:
        self.gradient, self._times, self.accuracy = gradient, times, accuracy

    @cached_property
    def diagonal(self) -> Array:  # type: ignore[override]
        """A typical entry, from the curvature along the gradient."""
        g = self.gradient
        return np.full(len(g), abs(float(g @ self.times(g))) / max(float(g @ g), TINY))

    def times(self, vector: Array) -> Array:
        return self._times(vector)

    def restricted(self, free: Array, moved: Array) -> Quadratic:
        def times(vector: Array) -> Array:
            whole = np.zeros_like(moved)
            whole[free] = vector
            return self.times(whole)[free]

        return Products(
            (self.gradient + self.times(moved) if moved.any() else self.gradient)[free], times, self.accuracy
        )

    def step(self, damping: Array) -> Array | None:
        most = 2 * len(damping) + 10
        return conjugate_gradients(
            lambda v: self.times(v) + damping * v, -self.gradient, lambda v: v, self.accuracy, most
        )[0]


def conjugate_gradients(
    times: Callable[[Array], Array],
    right: Array,
    precondition: Callable[[Array], Array],
    accuracy: float,
    most: int,
    start: Array | None = None,
) -> tuple[Array | None, bool]:
    """The solution, or None on meeting curvature that is not positive; and whether it reached the accuracy."""
    x, residual = (np.zeros_like(right), right.copy()) if start is None else (start.copy(), right - times(start))
    direction = precondition(residual).copy()
    energy, enough = residual @ direction, accuracy**2 * (right @ precondition(right))
    for _ in range(most):
        if energy <= enough:
            return x, True
        image = times(direction)
        if not (bend := direction @ image) > 0:
            return None, True
        x += energy / bend * direction
        residual -= energy / bend * image
        preconditioned = precondition(residual)
        previous, energy = energy, residual @ preconditioned
        direction *= energy / previous
        direction += preconditioned
    return x, bool(energy <= enough)


def lanczos(times: Callable[[Array], Array], diagonal: Array, most: int = 20) -> list[Array]:
    """A direction of negative curvature, if this many products from a seeded start find one."""
    scale = unit_scale(diagonal)
    start = np.random.default_rng(0).standard_normal(len(scale))
    for k, span in enumerate(spans(lambda v: times(v / scale) / scale, start, min(most, len(scale)))):
        if not np.isfinite(span.projected).all():
            break
        ritz, mixes = np.linalg.eigh(span.projected)
        if ritz[0] < -1e-8 * abs(ritz[-1]) or not ritz.any():
            return [mixes[:, 0] @ span.basis / scale]
        # Lanczos resolves an eigenvalue at 0, a share δ of the spectrum below the rest, in about 1/√δ steps for each e.
        if span.is_invariant or (k >= 5 and k * k * ritz[0] > 4 * ritz[-1]):
            break
    return []
