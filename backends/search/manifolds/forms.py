"""Objectives that are linear on the manifold, or the trace of a quadratic form.

A polynomial of low degree that agrees with such a form at random points of the manifold is that form.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.optimality import ROUNDING
from plainopt.backends.numerics.quadratics import TINY
from plainopt.backends.search.manifolds.geometry import Manifold
from plainopt.dsl.atoms.reductions import Norm2
from plainopt.dsl.calculus.derivatives import gradient
from plainopt.dsl.core.arithmetic import SQUARE, Bilinear, Part
from plainopt.dsl.core.linear import Transpose, total
from plainopt.dsl.core.matrix import Array, is_sparse
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.core.tree import Node, Rewriter, unknown, varies, walk
from plainopt.dsl.core.values import dense
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.form import is_linear_in_children
from plainopt.dsl.structure.normalise import reassociated
from plainopt.dsl.structure.quadratics import coefficients

PROBES, MOST_ENTRIES = 4, 25e6


class Polynomial:
    """What has the objective's minimisers: itself, or its square if it is one norm. `degree` is 5 for all beyond 4."""

    def __init__(self, structure: Structure) -> None:
        node, terms = structure.form.objective, structure.terms
        self.is_root = len(terms) == 1 and type(terms[0].node.op) is Norm2 and terms[0].node.size == 1
        if self.is_root:
            node = total(terms[0].weight) * total(SQUARE(*terms[0].node.children))
        self.node = Rewriter(reassociated)(node)
        nodes, degrees = walk([self.node], enter=varies), dict[Node, int]()
        for each in nodes:
            below = [degrees[child] for child in each.children] if each.degree > 2 else [each.degree]
            linear = each.degree <= 2 or isinstance(each.op, Part) or is_linear_in_children(each)
            product = sum(below) if isinstance(each.op, Bilinear) else 2 * below[0] if each.op is SQUARE else 5
            degrees[each] = min(max(below) if linear else product, 5)
        self.degree = degrees[self.node]
        self.gradient = gradient(self.node, structure.form.layout.variables) if self.degree <= 2 else None
        # The products of a matrix of data with something affine, and which factor is the data.
        self.products = [
            (each, k)
            for each in nodes
            if each.op is PRODUCT and each.degree and each.ndim == 2 and not each.complex
            for k in range(2)
            if not each.children[k].degree
        ]
        self.hollow: tuple[Node, Node] | None = None  # A stand-in for the only product, and the objective in its terms.
        if self.degree == 2 and len(self.products) == 1 and not self.is_root:
            stand_in = unknown(self.products[0][0].shape)
            self.hollow = stand_in, Rewriter(replace={self.products[0][0]: stand_in})(self.node)


class Fit(NamedTuple):
    """The cost is constant + weight · form, to within `error` where it is as large as `size`."""

    weight: float
    constant: float
    error: float
    size: float

    def doubt(self, form: float) -> float:
        """As a share of the cost at this form: a term that is faint at random points may count where others vanish."""
        return max(self.error - ROUNDING * self.size, 0) / (abs(self.constant + self.weight * float(form)) + TINY)


class Trace(NamedTuple):
    """The form is trace(Yᵀ matrix Y). With a tall `factor` A, the matrix is AᵀA and stands for AAᵀ."""

    matrix: Any
    fit: Fit
    factor: Any = None
    everywhere: bool = False  # Off the manifold too, so that it gives the multipliers.


def _fitted(costs: Array, forms: Array) -> Fit | None:
    """If the costs are an affine function of the forms."""
    rises, runs = costs - costs.mean(), forms - forms.mean()
    if not np.abs(runs).max() > 1e-8 * np.abs(forms).max():
        return None
    weight = float(rises @ runs / (runs @ runs))
    spread, error, size = (float(np.abs(each).max()) for each in (rises, rises - weight * runs, costs))
    fits = spread > 0 and error <= min(1e-12 * spread + 1e-14 * size, 1e-7 * spread)
    return Fit(weight, float(costs.mean() - weight * forms.mean()), error, size) if fits else None


class Forms:
    """For a manifold with no free unknowns."""

    def __init__(self, job: Job, manifold: Manifold) -> None:
        self.job, self.manifold, self.polynomial = job, manifold, job.structure.built(Polynomial)
        self.layout, self.random = job.structure.form.layout, np.random.default_rng(0)
        self._samples: tuple[Array, Array] | None = None

    def _sampled(self) -> tuple[Array, Array]:
        """Points and their costs. Small orthogonal matrices have quadratics that tell reflections from rotations."""
        if self._samples is None:
            frames = self.manifold.frames
            halves = any(each.places.shape[1] == each.places.shape[2] <= 4 and not each.proper for each in frames)
            points = np.array([self.manifold.drawn(self.random) for _ in range(30 if halves else PROBES)])
            costs = [self.layout.at(self.job.values, y * self.manifold.unit)(self.polynomial.node) for y in points]
            self._samples = points, np.array(costs)
        return self._samples

    def linear(self) -> Array | None:
        """The slope of an objective that is linear on the manifold."""
        if self.polynomial.gradient is None:
            return None
        slope = self.layout.at(self.job.values, np.zeros(self.layout.size))(self.polynomial.gradient)
        slope = slope * self.manifold.unit
        if not np.isfinite(slope).all():
            return None
        if self.polynomial.degree <= 1 or not slope.any():
            return slope if self.polynomial.degree <= 1 else None
        points, costs = self._sampled()
        if not (fit := _fitted(costs, points @ slope)):
            return None
        least = float(self.manifold.nearest(-fit.weight * slope) @ slope)
        return fit.weight * slope if fit.doubt(least) <= self.job.options.tolerance else None

    def _frame(self) -> Array | None:
        """The positions of the one frame, if it is tall."""
        first, *others = self.manifold.frames
        count, height, width = first.places.shape
        return None if others or count > 1 or height == width else first.places[0]

    def written_trace(self) -> Trace | None:
        """trace(Xᵀ C X), found with a stand-in for C X, so that C is not read."""
        if (index := self._frame()) is None or self.polynomial.hollow is None:
            return None
        (stand_in, hollow), ((product, k),) = self.polynomial.hollow, self.polynomial.products
        radii, values = self.manifold.frames[0].radii, self.job.values
        if product.children[k].shape != (len(index),) * 2 or np.ptp(radii) > 1e-14 * radii.max():
            return None
        x, *others = self.random.random((3, self.layout.size)) - 0.5
        point, frame = self.layout.unpack(x), x[index].T if k else x[index]
        if frame.shape != stand_in.shape or not np.array_equal(values.at(point)(product.children[1 - k]), frame):
            return None
        # A term in one of the two alone, however faint, may matter at the scale of C.
        if values.at(self.layout.unpack(0 * x) | {stand_in: frame})(hollow):
            return None
        images = [z.reshape(frame.shape) for z in (0 * x, *others)]
        costs = np.array([values.at(point | {stand_in: z})(hollow) for z in images])
        if costs[0] or not (fit := _fitted(costs, np.array([np.vdot(frame, z) for z in images]))):
            return None
        matrix, v = values.stored(product.children[k]), self.random.standard_normal(len(index))
        if np.linalg.norm((image := matrix @ v) - v @ matrix) > 1e-14 * np.linalg.norm(image):
            matrix = (matrix + matrix.T) / 2
        return Trace(matrix, fit._replace(weight=fit.weight * float(radii.max()) ** 2), everywhere=True)

    def trace(self) -> Trace | None:
        """With AAᵀ for some data A, or with the Hessian."""
        if (index := self._frame()) is None or self.polynomial.degree > 4:
            return None
        (points, costs), (height, width) = self._sampled(), index.shape
        frames = points[:, index]
        for factor in self._factors(height):
            if fit := _fitted(costs, np.array([np.square(factor.T @ frame).sum() for frame in frames])):
                if fit.weight < 0 and width <= factor.shape[1] < height:
                    return Trace(factor.T @ factor, fit, factor)
                return Trace(factor @ factor.T, fit) if height**2 <= MOST_ENTRIES else None
        if self.polynomial.degree > 2 or height**2 * width > MOST_ENTRIES / 4:
            return None
        hessian = coefficients(self.polynomial.node, self.layout, self.job.values).P
        matrix = dense(hessian.tocsr()[index[:, 0]][:, index[:, 0]])
        fit = _fitted(costs, np.array([np.vdot(frame, matrix @ frame) for frame in frames]))
        return Trace(matrix, fit) if fit else None

    def _factors(self, height: int) -> Iterator[Any]:
        nodes = [product.children[k] for product, k in self.polynomial.products]
        for node in dict.fromkeys(node.children[0] if type(node.op) is Transpose else node for node in nodes):
            data = self.job.values.stored(node)
            if is_sparse(data) and min(data.shape) ** 2 > MOST_ENTRIES:
                continue
            yield from (factor for factor in (data, data.T) if factor.shape[0] == height)
