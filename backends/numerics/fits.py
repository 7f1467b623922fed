"""A fit on one solve's data, whose local model is that of Gauss and Newton."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from plainopt.backends.numerics.functions import LARGEST_DENSE, Function, Point, SmoothFunction, has_large_transform
from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.quadratics import FLAT, Dense, Products, Quadratic, Root, cholesky, unit_scale
from plainopt.dsl.calculus.derivatives import factors_under_power, guarded
from plainopt.dsl.calculus.fit import Column, Fit
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.calculus.smooth import SMALL, Smooth
from plainopt.dsl.core.matrix import Array, Matrix
from plainopt.dsl.core.products import repeats_its_data
from plainopt.dsl.core.program import Workspace
from plainopt.dsl.core.tree import Node, Rewriter, varies, walk
from plainopt.dsl.core.values import Values, all_finite
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.form import Term

if TYPE_CHECKING:
    from plainopt.backends.numerics.sparse import Pattern

Listed = tuple[Array, list[Matrix], list[Array]]

NEWTON_FLOOR = 1e-3
MOST_DIFFERENCES = 40  # Gradients, over all of a plan's solves, that cost less than deriving its Hessian.
MOST_TRIANGLE_WORK = 3e8  # A nonlinear fit would pay for a QR at each step, where damping serves nearly as well.
LONGEST_BAND = 50_000  # Unknowns, up to which a banded fit's true Hessian is assembled.


class FitFunction(Function):
    def __init__(self, fit: Fit, values: Values, *, single: bool = False) -> None:
        super().__init__([node for _, node in fit.terms], fit.layout.size, values)
        self.fit, self.single = fit, single
        self.by_triangles = False
        self.cheap = fit.count * (20 if self.storage == "sparse" else self.n) < 200_000
        self.may_recede = self.storage == "sparse" and any(node.children[0].degree > 2 for _, node in fit.terms)
        self._pattern: Pattern | None = None
        self._leaves: list[list[Matrix]] | None = None

    @cached_property
    def work(self) -> Workspace:  # type: ignore[override]
        work = Workspace(self.fit.first, self.values, np.float32) if self.single else self.fit.first.bind(self.values)
        work.x[-1] = 1
        return work

    def adopt(self, x: Array, cost: float, model: Dense, curvature: Dense) -> Point:
        """A point that has been evaluated elsewhere."""
        self.last, self._current, self.outputs = (
            Point(self, x, cost, cost, model.gradient, model),
            x.tobytes(),
            [np.array(cost)],
        )
        self.last.memo["curvature"] = curvature
        return self.last

    def _point(self, x: Array) -> Point:
        fit, cost = self.fit, float(self.outputs[0])
        outputs = self.work.run(1) if fit.listed else self.outputs[1:]
        summed = 2 * len(fit.summed)
        if self.single:
            outputs = [output.astype(float) for output in outputs]
        listed = self._listed(x, outputs[summed:]) if fit.listed else ()
        if self.storage == "sparse":
            model = self._sparse(listed)
        elif self.storage == "products":
            model = self._products(listed)
        elif self.by_triangles:
            model = self._root(outputs[:summed], listed)
        else:
            model = self._dense(outputs[:summed], listed)
        point = Point(self, x, cost, cost, model.gradient, model)
        if fit.robust and all(column.moments for column in (*fit.summed, *fit.listed)):
            point.memo["moments"] = [float(moment) for moment in outputs[-3:]]
        return point

    @cached_property
    def _jacobians(self) -> Jacobians:
        return Jacobians(self.fit.layout, self.values)

    def _listed(self, x: Array, outputs: Sequence[Array]) -> list[Listed]:
        """For each column: its residual, its leaves' Jacobians, and the partials that scale their rows."""
        fit, leaves = self.fit, self._leaves
        if leaves is None:
            nodes = [leaf.children[0] for column in fit.listed for leaf in column.leaves]
            found = iter(self._jacobians(nodes, fit.layout.at(self.values, x)))
            leaves = [[_stretched(next(found), column.residual.size) for _ in column.leaves] for column in fit.listed]
            self._leaves = leaves if all(node.degree == 1 for node in nodes) else None
        parts = iter(outputs)
        return [(next(parts).reshape(-1), own, [next(parts) for _ in own]) for own in leaves]

    def _matrices(self, listed: Sequence[Listed]) -> list[tuple[Matrix, Array]]:
        return [
            (Matrix.sum([leaf.scale(partial.copy()) for leaf, partial in zip(leaves, partials)]), residual)
            for residual, leaves, partials in listed
            if leaves
        ]

    def _dense(self, summed: Sequence[Array], listed: Sequence[Listed]) -> Quadratic:
        n, matrices = self.n, self._matrices(listed) if listed else ()
        bordered: Any = 0
        for gram, mapping in zip(summed[::2], summed[1::2]):
            part = mapping.T.dot(gram).dot(mapping)
            bordered = part + part if isinstance(bordered, int) else bordered + 2 * part
        gradient: Any = bordered[n, :n] if summed else 0
        for jacobian, residual in matrices:
            gradient = gradient + 2 * jacobian.transposed_times(residual)
        matrix: Any = bordered[:n, :n] if summed else 0
        if not self.fit.linear:
            return Dense(gradient, sum([2 * jacobian.gram() for jacobian, _ in matrices], matrix))

        def constant() -> Dense:
            columns = [_slopes_rest_on([column]) for column in self.fit.listed if column.leaves]
            grams = [self.values.finding("gram", roots, own.gram) for roots, (own, _) in zip(columns, matrices)]
            return Dense(gradient, sum([2 * gram for gram in grams], matrix))

        roots = _slopes_rest_on([*self.fit.summed, *self.fit.listed])
        return self.values.finding(("curvature", self.single), roots, constant).with_gradient(gradient)

    def _root(self, summed: Sequence[Array], listed: Sequence[Listed]) -> Quadratic:
        n = self.n
        stacked: Any = np.vstack([np.zeros((n + 1, n + 1)), *(a @ b for a, b in zip(summed[::2], summed[1::2]))])
        for jacobian, residual in self._matrices(listed):
            for rows in jacobian.blocks():
                stacked = np.linalg.qr(np.vstack([np.c_[jacobian.dense(rows), residual[rows]], stacked]), "r")
        if not math.isfinite(stacked.sum()):
            return Dense(np.full(n, np.nan), np.eye(n))
        triangle: Any = np.linalg.qr(stacked[np.argsort(-np.abs(stacked).max(axis=1))], "r")
        return Root(triangle[:n, :n], triangle[:n, n], self.fit.count)

    def _products(self, listed: Sequence[Listed]) -> Quadratic:
        matrices = self._matrices(listed)
        gradient = 2 * sum(jacobian.transposed_times(residual) for jacobian, residual in matrices)

        def times(vector: Array) -> Array:
            return np.asarray(2 * sum(jacobian.transposed_times(jacobian.times(vector)) for jacobian, _ in matrices))

        return Products(np.asarray(gradient), times, 1e-4 if self.fit.linear else 1e-2)

    def _sparse(self, listed: Sequence[Listed]) -> Quadratic:
        from plainopt.backends.numerics.sparse import Jacobian, Pattern

        if self._pattern is None or self._leaves is None:
            self._parts = [[leaf.all_entries() for leaf in leaves] for _, leaves, _ in listed]
            firsts = np.cumsum([0, *(len(residual) for residual, _, _ in listed)])
            placed = [(first, part) for first, leaves in zip(firsts, self._parts) for leaf in leaves for part in leaf]
            rows = np.concatenate([part.row_indices() + first for first, part in placed])
            self._pattern = Pattern(
                rows, np.concatenate([part.columns for _, part in placed]), (int(firsts[-1]), self.n)
            )
        entries = [
            part.values * (partial if part.rows is None or not partial.shape else partial[part.rows])
            for leaves, (_, _, partials) in zip(self._parts, listed)
            for leaf, partial in zip(leaves, partials)
            for part in leaf
        ]
        return Jacobian(self._pattern, np.concatenate(entries), np.concatenate([residual for residual, _, _ in listed]))

    def sharpen(self, point: Point) -> Point:
        is_dear = not self.fit.linear and self.fit.count * self.n**2 > MOST_TRIANGLE_WORK
        if self.storage != "dense" or is_dear or not point.model.ill_conditioned():
            return point
        floor, self.by_triangles = self.work.x[-1], True
        self.work = self.work if self.fit.by_triangles is self.fit.first else self.fit.by_triangles.bind(self.values)
        self.work.x[-1] = floor
        self.forget()
        return self.at(point.x)

    def trust_curvature(self, *, near: bool) -> None:
        """From the next point on: the losses' own curvature near the answer, and reweighting away from it."""
        self.work.x[-1] = NEWTON_FLOOR if near else 1

    def rough_cost(self, x: Array) -> float:
        """A very long fit takes its sample's word. The other rows have their say when they are first computed."""
        return self.sample.rough_cost(x) if self.sample else self.cost(x)

    @cached_property
    def sample(self) -> FitFunction | None:
        return FitFunction(self.fit.sample, self.values) if self.fit.sample else None

    @cached_property
    def smooth(self) -> SmoothFunction:
        return SmoothFunction(self.fit.smooth, self.values)

    def curvature(self, point: Point) -> Quadratic:
        model = point.model
        if "curvature" in point.memo:
            return point.memo["curvature"]  # type: ignore[no-any-return]
        # On many rows the Hessian is a mean: if a sample's has most of Gauss-Newton's curvature, so has the whole.
        if (sample := self.sample) and self.n <= SMALL and sample.is_plainly_curved(sample.at(point.x)):
            return model
        self.fit.probes += 1
        if self.cheap and self.n * self.fit.probes <= MOST_DIFFERENCES and self.is_plainly_curved(point):
            return model
        if isinstance(model, Dense) and self.cheap and self.fit.remainder is not None:
            work = self.fit.remainder.bind(self.values)
            work.x[: self.n] = point.x
            outputs, matrix = work.run(), model.matrix
            for sums, slopes in zip(outputs[::2], outputs[1::2]):
                matrix = matrix + slopes.T.dot(sums).dot(slopes)
            return Dense(point.gradient, matrix) if all_finite(matrix) else model
        banded = self._pattern is not None and self._pattern.band is not None and self.n <= LONGEST_BAND
        if self.n <= SMALL or banded or (self.cheap and self.storage != "products"):
            return self.smooth.at(point.x).model
        products = (
            Products(point.gradient, self._by_rows(point.x))
            if self.fit.bends
            else self.smooth.by_products(self.smooth.at(point.x))
        )
        products.diagonal = model.diagonal
        return products

    def _by_rows(self, x: Array) -> Callable[[Array], Array]:
        """The Hessian's product, as Σ Mₖᵀ diag(∂²/∂k∂l) Mₗ over the pairs of each column's leaves."""
        assert self.fit.bends and self._leaves
        work, pairs, columns = self.fit.bends[0].bind(self.values), self.fit.bends[1], self._leaves
        work.x[: self.n] = x
        outputs = iter(work.run())
        bends = [[(k, l, next(outputs).copy()) for k, l in own] for own in pairs]

        def times(vector: Array) -> Array:
            result = np.zeros_like(vector)
            for leaves, own in zip(columns, bends):
                moved = [leaf.times(vector) for leaf in leaves]
                pulled = np.zeros((len(leaves), leaves[0].height if leaves else 0))
                for k, l, bend in own:
                    pulled[k] += bend * moved[l]
                    if k != l:
                        pulled[l] += bend * moved[k]
                for leaf, part in zip(leaves, pulled):
                    result += leaf.transposed_times(part)
            return result

        return times

    def is_plainly_curved(self, point: Point) -> bool:
        """Whether the Hessian has a quarter of Gauss-Newton's curvature at least, by differences of the gradient.

        Each is over a step that changes the cost by about 1e-10 of it. Their lack of symmetry shows their error.
        """
        scale = unit_scale(point.model.diagonal)
        length, own = 1e-5 * point.cost**0.5, point.model.assembled() / scale / scale[:, None]
        rows = np.array([self.at(point.x + step).gradient - point.gradient for step in np.diag(length / scale)])
        self.last, rows = point, rows / (length * scale)
        error = self.n * np.abs(rows - rows.T).max() + 10 * FLAT
        return bool(error < 1) and cholesky((rows + rows.T) / 2 - own / 4 - error * np.eye(self.n)) is not None


def _slopes_rest_on(columns: Sequence[Column]) -> tuple[Node, ...]:
    return tuple([node for column in columns for node in (*column.leaves, *column.partials)])


def _stretched(leaf: Matrix, height: int) -> Matrix:
    return leaf if leaf.height == height else leaf.take(np.zeros(height, np.intp))


def fit_of(structure: Structure) -> Fit:
    return Fit(structure.terms, structure.form.layout.variables)


def _smooth(structure: Structure) -> Smooth:
    return Smooth(structure.form.objective, structure.form.layout)


def _factors_under_powers(structure: Structure) -> list[Node]:
    return [factor for node in walk([structure.form.objective], enter=varies) for factor in factors_under_power(node)]


def _guarded_fit(structure: Structure) -> Fit:
    rewrite = Rewriter(guarded)
    return Fit([Term(weight, rewrite(node)) for weight, node in structure.terms], structure.form.layout.variables)


def _guarded_smooth(structure: Structure) -> Smooth:
    return Smooth(Rewriter(guarded)(structure.form.objective), structure.form.layout)


def has_jacobian(job: Job) -> bool:
    """Whether it is treated as a fit. Through a large transform a Jacobian is dear, and Newton's products are not."""
    structure, form = job.structure, job.structure.form
    if not structure.is_fit or form.layout.size <= SMALL or job.options.method in ("lm", "gauss_newton"):
        return structure.is_fit
    if form.layout.size <= LARGEST_DENSE:
        return not has_large_transform([form.objective], form.layout.size)
    nodes = [node for node in walk([form.objective], enter=varies) if node.degree]
    return not any(node.op.opaque or repeats_its_data(node, job.values) for node in nodes)


def is_guarded(job: Job) -> bool:
    return not all(job.values(factor).all() for factor in job.structure.built(_factors_under_powers))


def objective_function(job: Job) -> FitFunction | SmoothFunction:
    structure, values, guard = job.structure, job.values, is_guarded(job)
    if has_jacobian(job):
        return FitFunction(structure.built(_guarded_fit if guard else fit_of), values)
    return SmoothFunction(structure.built(_guarded_smooth if guard else _smooth), values)
