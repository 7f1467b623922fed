"""Error bars and goodness of fit, from the curvature that the last iterate left."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from plainopt.backends.driver.likelihoods import Likelihood, number_in
from plainopt.backends.numerics.fits import objective_function
from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.quadratics import Dense, Products, Quadratic, Spectrum
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.calculus.smooth import SMALL
from plainopt.dsl.core.arithmetic import ONE, add, summands
from plainopt.dsl.core.linear import broadcast, flatten
from plainopt.dsl.core.matrix import Array, Matrix, inner
from plainopt.dsl.core.tree import Node, Rewriter, Shape, varies, walk
from plainopt.dsl.core.values import Facts, Values
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.coordinates import spelt_out
from plainopt.dsl.structure.spellings import scaled, simplified

MOST_UNKNOWNS = 2000
MOST_SLOPES = 10**7  # Entries of a shown value's Jacobian.
MOST_TRANSFORMED, MOST_WORK = 2e5, 2e8  # Entries of a transform's Jacobian; operations for a complex one's Gram matrix.
UNDETERMINED = 1e-6  # A quantity with more than this share in the null space is not determined by the data.


class Summary(NamedTuple):
    dof: int
    sigma: float | None
    r2: float | None
    aic: float | None
    bic: float | None


def is_too_dear(structure: Structure) -> bool:
    """Whether the error bars of a fit to moduli would cost far more than its solve, which needs no Jacobian."""
    n = structure.form.layout.size
    if not structure.nonconvex or n <= SMALL:
        return False
    signals = [node for node in walk([structure.form.objective], enter=varies) if node.degree == 1 and node.complex]
    transformed = sum(node.size for node in signals if node.op.opaque)
    return transformed * n > MOST_TRANSFORMED or any(x.size * n * n > MOST_WORK for x in signals if not x.op.opaque)


def observations(structure: Structure, errors: str) -> int:
    """How many data the model is fitted to, or 0."""
    smooth = all(node.op.differentiable for _, node in structure.atoms)
    if structure.constrained or structure.kinks or structure.integers or not smooth:
        return 0
    if structure.form.layout.size <= MOST_UNKNOWNS and structure.built(is_too_dear):
        return 0
    if structure.is_fit:  # Squares beside a robust loss have no common scale of noise.
        alike = len({node.op.name == "square" for _, node in structure.terms}) == 1
        return sum(node.size for _, node in structure.terms) * alike
    likelihood = structure.built(Likelihood)
    return max(likelihood.rows, 1) if likelihood.is_plausible or errors == "likelihood" else 0


def _masks(structure: Structure) -> list[tuple[Node, int]]:
    """The arrays that multiply residuals, with how many residuals each entry does."""
    factors = [(scaled(node.children[0])[0], node.size) for _, node in structure.terms if structure.is_fit]
    return [(factor, size // factor.size) for factor, size in factors if factor.shape and factor.size]


def _is_halved(structure: Structure) -> bool:
    return all(number_in(weight) == 0.5 for weight, _ in structure.terms)


def _observed(structure: Structure) -> tuple[Node, Node] | None:
    """The weights and the observations, up to their sign, where the residual is `model − observed`."""
    if not structure.is_least_squares or len(structure.terms) > 1:
        return None
    ((weight, node),) = structure.terms
    factor, residual = scaled(node.children[0])
    data = [(sign, term) for sign, term in summands(residual) if not term.degree]
    observed = add([sign * data[0][0] * term for sign, term in data])
    if observed.shape != node.shape or not node.shape:
        return None
    weight = weight if factor is ONE else weight * factor**2
    return flatten(broadcast(weight, node.shape)) if weight.shape else weight, flatten(observed)


def _variation(weights: Array, y: Array) -> float:
    """The weighted sum of squares about the mean."""
    if weights.shape:
        return float(inner(weights, (y - inner(weights, y) / weights.sum()) ** 2))
    squares, mean = inner(y, y), np.add.reduce(y) / len(y)
    quick = squares - len(y) * mean * mean  # It needs no copy of y, but cancels if the mean is far from 0.
    return float(weights * (quick if quick > 1e-4 * squares else np.square(y - mean).sum()))


def _free_phase(job: Job, x: Array, cost: float) -> Array | None:
    """The direction in which the complex variables turn together, if that leaves the cost as it is."""
    form = job.structure.form
    turning = [c.node for c in form.coordinates if c.variable.node.complex and not c.variable.symmetric]
    if not turning:
        return None
    parts = form.layout.unpack(x)
    along = form.layout.pack({node: parts[node] for node in turning})
    across = form.layout.pack({node: np.stack([-parts[node][1], parts[node][0]]) for node in turning})
    turned = float(form.layout.at(job.values, x + (math.cos(1) - 1) * along + math.sin(1) * across)(form.objective))
    return across if abs(turned - cost) <= 1e-9 * abs(cost) else None


def _flattened(model: Quadratic, way: Array) -> Quadratic:
    """Without curvature along a symmetry. Gauss and Newton see some in a ridge term, which the true Hessian cancels."""
    image = model.times(way)
    if (bend := float(way @ image)) <= 1e-13 * float(way**2 @ model.diagonal):
        return model
    return Dense(model.gradient, model.assembled() - np.outer(image, image / bend))


def _variables(structure: Structure) -> list[tuple[int, Shape, Matrix]]:
    """Each variable's id, its shape, and its slopes by the unknowns."""
    coordinates = structure.form.coordinates
    slopes = Jacobians(structure.form.layout, Values())([c.expression for c in coordinates])
    return [(c.variable.id, c.expression.shape, own) for c, own in zip(coordinates, slopes)]


class Uncertainty:
    """All that rests on the caller's data is taken now; the decomposition waits until it is asked for."""

    def __init__(self, job: Job, x: Array, cost: float, count: int, shown: Mapping[str, Node]) -> None:
        structure, values = job.structure, job.values
        form, self.count, self.errors = structure.form, count, job.options.errors
        for mask, each in structure.built(_masks):  # A residual that is multiplied by 0 observes nothing.
            self.count -= each * (mask.size - int(np.count_nonzero(values(mask))))
        function = job.shared(objective_function)
        point = function.sharpen(function.at(x))
        self.cost, self.moments = point.cost, point.memo.get("moments")
        self.is_fit = structure.is_fit and self.errors != "likelihood"
        self.written = cost  # With its constants, which a likelihood's criteria need.
        self.model: Quadratic = point.model if self.is_fit else function.curvature(point)
        if isinstance(self.model, Products):  # Its products would read the data.
            self.model = Dense(point.gradient, self.model.assembled())
        if (way := _free_phase(job, x, point.cost)) is not None:
            self.model = _flattened(self.model, way)
        self.held = (x <= job.box.lower) | (x >= job.box.upper)
        weight = structure.terms[0].weight
        self.unit = 1.0 if weight.shape or not self.is_fit else float(values(weight))
        self.halved = self.errors == "absolute" and structure.built(_is_halved)
        observed = structure.built(_observed)
        self.variation = math.nan if observed is None else _variation(*map(values, observed))
        guessed = not structure.is_fit and self.errors != "likelihood"
        self.scores = structure.built(Likelihood).scores(values, x) if guessed else None
        self._variables = structure.built(_variables)
        self.slopes: dict[str, Matrix] = {}
        if shown:
            rewrite = Rewriter(lambda node: simplified(node, Facts(values)), spelt_out(form.coordinates))
            jacobians, at = Jacobians(form.layout, values), form.layout.at(values, x)
            for name, written in shown.items():
                node = rewrite(written)
                smooth = all(
                    inner.op.differentiable and not inner.op.data_only
                    for inner in walk([node], enter=varies)
                    if inner.degree
                )
                if smooth and node.size * len(x) <= MOST_SLOPES:
                    self.slopes[name] = jacobians([node], at)[0].map(np.copy)

    def __getstate__(self) -> dict[str, Any]:
        """A sparse model may hold a solver, which cannot be pickled."""
        return self.__dict__ | {"model": self._dense()}

    def _dense(self) -> Dense:
        return self.model if isinstance(self.model, Dense) else Dense(self.model.gradient, self.model.assembled())

    @cached_property
    def _spectrum(self) -> Spectrum:
        model, free = self._dense(), ~self.held
        own = model.restricted(free, np.zeros(len(free))) if self.held.any() else model
        assert isinstance(own, Dense)
        return own.spectrum()

    @cached_property
    def _rank(self) -> int:
        return int((self._spectrum.eigenvalues > self._spectrum.noise).sum())

    @property
    def dof(self) -> int:
        return max(self.count - self._rank, 0)

    @property
    def is_scaled(self) -> bool:
        """Whether the noise is estimated from the residuals, so that intervals take Student's t."""
        return self.is_fit and self.errors != "absolute"

    @cached_property
    def misfit(self) -> float | None:
        """Where the data refute the guess that the objective is a log-likelihood, the multiple of one that it seems."""
        if self.scores is None or not self._rank:
            return None
        scale, eigenvalues, vectors, noise = self._spectrum
        kept = eigenvalues > noise
        root = np.zeros((len(self.held), self._rank))
        root[~self.held] = vectors[:, kept] / scale[:, None] / np.sqrt(eigenvalues[kept])
        return self.scores.misfit(root)

    @cached_property
    def _variance(self) -> float:
        """The covariance is this times the inverse of the cost's curvature."""
        if not self.is_fit:
            return 1.0 if self.misfit is None else math.nan
        if self.moments:
            # Huber (1981), section 7.6. The model's matrix is about JᵀJ times the mean of the curvature that was used.
            squares, bends, used = self.moments
            return squares / self.dof * used * self.count / bends**2 if self.dof and bends > 0 else math.nan
        if self.errors == "absolute":
            return 1.0 if self.halved else 2.0  # The objective is χ², or by custom half of it.
        return 2 * self.cost / self.dof if self.dof else math.nan

    @cached_property
    def _roots(self) -> tuple[Array, Array]:
        """L, where the covariance is L Lᵀ; and the null space."""
        scale, eigenvalues, vectors, noise = self._spectrum
        whole = np.zeros((len(self.held), len(scale)))
        whole[~self.held] = vectors / scale[:, None]
        kept = eigenvalues > noise
        return whole[:, kept] * np.sqrt(self._variance / eigenvalues[kept]), whole[:, ~kept]

    def _determined(self, slopes: Array) -> Array:
        null, moving = self._roots[1], slopes[:, ~self.held] / self._spectrum.scale
        size = np.linalg.norm(moving, axis=1)
        return np.asarray(
            (np.linalg.norm(slopes @ null, axis=1) <= UNDETERMINED * size) & ((size > 0) | ~slopes.any(axis=1))
        )

    def errors_of(self, slopes: Matrix) -> Array:
        """Of the quantities with this Jacobian."""
        matrix = slopes.dense()
        if matrix.dtype.kind == "c":
            return np.asarray(self.errors_of(slopes.map(np.real)) + 1j * self.errors_of(slopes.map(np.imag)))
        return np.where(self._determined(matrix), np.linalg.norm(matrix @ self._roots[0], axis=1), np.nan)

    def of_variables(self) -> dict[int, Array]:
        """Standard errors by the variable's id; NaN where the data do not determine it."""
        return {id: self.errors_of(slopes).reshape(shape) for id, shape, slopes in self._variables}

    def of_shown(self, name: str) -> Array | None:
        return self.errors_of(self.slopes[name]) if name in self.slopes else None

    def flaws(self) -> tuple[dict[int, Array], dict[int, Array]]:
        """By the variable's id, which entries are on a bound, and which others the data do not determine."""
        held, free = {}, {}
        for id, _, slopes in self._variables:
            matrix = slopes.dense()
            held[id] = np.asarray(matrix[:, self.held].any(axis=1))
            free[id] = ~(self._determined(matrix.real) & self._determined(matrix.imag)) & ~held[id]
        return held, free

    def covariance(self) -> Array:
        """Of the variables' entries in order; a complex one gives its real parts, then its imaginary ones."""
        blocks = [slopes.dense() for _, _, slopes in self._variables]
        matrix = np.vstack([part for b in blocks for part in ((b.real, b.imag) if b.dtype.kind == "c" else (b,))])
        root = np.where(self._determined(matrix)[:, None], matrix @ self._roots[0], np.nan)
        return np.asarray(root @ root.T) if root.size else np.full((len(matrix),) * 2, np.nan)

    def summary(self) -> Summary:
        m, k, dof = self.count, self._rank, self.dof
        deviance, sigma = 2 * self.written if self.misfit is None else math.nan, None
        if self.moments:
            squares, bends, _ = self.moments
            deviance, sigma = math.nan, math.sqrt(squares / self.unit / dof) * m / bends if dof and bends > 0 else None
        elif self.is_fit:
            squares = self.cost / (self.unit if self.is_scaled else 0.5 if self.halved else 1)
            sigma = math.sqrt(squares / dof) if dof else None
            deviance = squares if not self.is_scaled else m * math.log(squares / m) if squares > 0 else math.nan
        r2 = 1 - self.cost / self.variation if self.variation > 0 else None
        criteria = [None, None] if math.isnan(deviance) or not m else [deviance + 2 * k, deviance + k * math.log(m)]
        return Summary(dof, sigma, r2, *criteria)
