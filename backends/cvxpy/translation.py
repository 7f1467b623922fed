"""A convex normal form as a CVXPY problem in real numbers.

Every nonlinear atom gets an unknown of its own, so all that is left is affine and goes over as sparse matrices. Each
atom's argument is a variable too, tied to its matrix by an equation whose dual is the subgradient that the check needs.
"""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from plainopt.backends.cvxpy.spellings import SPELLINGS, Argument
from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.scaling import power_of_two, unknown_sizes
from plainopt.dsl.atoms.axes import Reduction
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.core.matrix import Array, Sparse
from plainopt.dsl.core.tree import Node, varies, walk
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.epigraph import Epigraph
from plainopt.dsl.structure.form import Cone
from plainopt.dsl.structure.quadratics import Proven, coefficients, entries


def _epigraph(structure: Structure) -> Epigraph:
    return Epigraph(structure.form, {node: id for id, node in structure.atoms}, pieces=False)


class Translation:
    """The solver sees each unknown in `units`, which are guessed from the data or taken from a point `near` the answer."""

    def __init__(self, job: Job, near: Array | None = None, *, objective: bool = True) -> None:
        self.job, self.lifted, self.always = job, job.structure.built(_epigraph), near is not None
        form, atoms = self.lifted.form, self.lifted.atoms
        self.layout = layout = form.layout
        arguments = {node: atom.children[0] for node, atom in atoms.items() if not isinstance(node.op, Proven)}
        inner = [*(condition.argument for condition in form.conditions), *arguments.values()]
        roots = [form.objective, *inner]
        self.maps = {root: (M.sparse(), c) for root, (M, c) in zip(roots, Jacobians(layout, job.values).affine(roots))}
        self.n = job.structure.form.layout.size
        self.near = None if near is None else self.lifted.forward(near, job.values)
        self.units = self._units(inner)
        self.x = cp.Variable(self.n)
        self.parts = {0: self.x}  # By their first column.
        self.constraints: list[Any] = []
        self.ties: dict[Node, list[tuple[Any, Array | float]]] = {}
        self.cones: list[list[tuple[Any, Array | float]]] = []
        needed = set(walk(inner, enter=varies))
        costs, total = self.maps[form.objective][0].toarray()[0], []
        for node in atoms:
            t, stretch = self.lifted.bound[node], layout.stretch(self.lifted.bound[node])
            value, self.units[stretch] = (
                self._quadratic(node, t in needed) if isinstance(node.op, Proven) else self._atom(node)
            )
            if t in needed:
                self.parts[stretch.start] = bound = cp.Variable(t.size)
                self.constraints.append(bound <= value if node in job.structure.concave else bound >= value)
                value = bound
            total.append((stretch, value))
        costs = costs * self.units
        self.worth = float(power_of_two(self._objective_size(costs), always=self.always))
        goal = sum(
            (costs[rows] / self.worth @ part for rows, part in [(slice(self.n), self.x), *total] if costs[rows].any()),
            cp.Constant(0),
        )
        for condition in form.conditions:
            self.cones.append(self._condition(condition.argument, condition.cone))
        lower, upper = (bound / self.units[: self.n] for bound in job.structure.form.bounds(job.values))
        for sign, limit in ((-1, lower), (1, upper)):
            if len(rows := np.flatnonzero(np.isfinite(limit))):
                self.constraints.append(sign * self.x[rows] <= sign * limit[rows])
        self.problem = cp.Problem(cp.Minimize((goal if objective else 0) + 0 * self.x[0]), self.constraints)

    def _units(self, roots: list[Node]) -> Array:
        units = np.ones(self.layout.size)
        if self.near is not None:
            guess = np.abs(self.near)
        elif roots:
            stacked = sparse.vstack([self.maps[root][0] for root in roots]).tocoo()
            constants = np.concatenate([self.maps[root][1] for root in roots])
            guess = unknown_sizes(
                stacked.row, stacked.col, stacked.data, constants, len(units), np.zeros(len(units), bool)
            )
        else:
            return units
        for c in self.job.structure.form.coordinates:
            own = guess[rows := self.layout.stretch(c.node)]
            alike = self.near is not None or c.variable.symmetric
            units[rows] = power_of_two(own.max(initial=0) if alike else own, always=self.always)
        return units

    def _objective_size(self, costs: Array) -> float:
        if self.near is not None and (size := np.abs(costs / self.units) @ np.abs(self.near)) > 0:
            return max(float(size), 1e-4 * np.abs(costs).max())
        return float(np.abs(costs).max(initial=0))

    def _affine(self, matrix: Sparse, offset: Array, sizes: Array | float) -> Any:
        scaled = sparse.csc_array(
            sparse.diags_array(np.broadcast_to(1 / sizes, len(offset))) @ matrix @ sparse.diags_array(self.units)
        )
        blocks = [(scaled[:, first : first + part.size], part) for first, part in self.parts.items()]
        return sum((block @ part for block, part in blocks if block.nnz or part is self.x), cp.Constant(offset / sizes))

    def _row_sizes(self, root: Node) -> Array:
        matrix, offset = self.maps[root]
        return np.asarray(
            np.maximum(abs(matrix @ sparse.diags_array(self.units)).max(axis=1).toarray().ravel(), np.abs(offset))
        )

    def _halves(self, root: Node) -> list[tuple[Sparse, Array]]:
        matrix, offset = self.maps[root]
        return [(matrix.real, offset.real), (matrix.imag, offset.imag)] if root.complex else [(matrix, offset)]

    def _atom(self, node: Node) -> tuple[Any, float]:
        """The atom's value in some unit, and that unit."""
        argument, *rest = self.lifted.atoms[node].children
        write, degree = SPELLINGS[type(node.op)]
        size = 1.0
        if degree is not None:
            size = self._row_sizes(argument).max()
            if self.near is not None:
                matrix, offset = self.maps[argument]
                size = max(np.abs(matrix @ self.near + offset).max(), 1e-4 * size)
            size = float(power_of_two(size, always=self.always))
        halves = [cp.Variable(argument.size) for _ in self._halves(argument)]
        self.ties[node] = [
            (self._affine(*half, size) - z == 0, size) for half, z in zip(self._halves(argument), halves)
        ]
        self.constraints += [tie for tie, _ in self.ties[node]]
        z: Any = halves[0]
        if isinstance(node.op, Reduction) and node.op.reduced == 2:
            z = _embedded([cp.reshape(half, argument.shape, order="C") for half in halves])
        elif isinstance(node.op, Reduction):
            z = cp.reshape(z, (node.size, argument.shape[-1]), order="C")
        elif argument.shape != node.shape:
            z = z[np.broadcast_to(np.arange(argument.size).reshape(argument.shape), node.shape).ravel()]
        parameters = [np.broadcast_to(self.job.values(parameter), node.shape).ravel() / size for parameter in rest]
        value = write(Argument(z, node, node in self.job.structure.negative, parameters, len(halves)))
        return cp.reshape(value, (node.size,), order="C") if value.ndim != 1 else value, size ** degree(
            node.op
        ) if degree else 1.0

    def _quadratic(self, node: Node, needed: bool) -> tuple[Any, float]:
        structure, root = self.job.structure, node.op.kink
        sign, units = -1 if node in structure.concave else 1, sparse.diags_array(self.units[: self.n])
        found = [coefficients(entry, structure.form.layout, self.job.values) for entry in entries(node.children[0])]
        found = [one._replace(P=sparse.csr_array(units @ one.P @ units), q=units @ one.q) for one in found]
        size = float(power_of_two(max(abs(one.P).max() for one in found), always=self.always))
        values = []
        for one in found:
            matrix, x = (one.homogeneous(), cp.hstack([self.x, 1.0])) if root else (one.P, self.x)
            used = np.flatnonzero(abs(matrix).sum(axis=1)) if matrix.count_nonzero() else np.zeros(1, np.intp)
            half = matrix[used][:, used] * (sign / 2 / size)
            if root or needed:
                eigenvalues, vectors = np.linalg.eigh(half.toarray())
                kept = eigenvalues >= 1e-15 * eigenvalues[-1]
                image = (vectors[:, kept] * np.sqrt(eigenvalues[kept])).T @ x[used]
                curved = cp.norm(image, 2) if root else cp.sum_squares(image)
            else:
                curved = cp.quad_form(x[used], half, assume_PSD=True)
            values.append(curved if root else sign * curved + (one.q @ self.x + one.c) / size)
        return cp.hstack(values), size**0.5 if root else size

    def _condition(self, argument: Node, cone: Cone) -> list[tuple[Any, Array | float]]:
        sizes = self._row_sizes(argument)
        if cone is not Cone.NEGATIVE_SEMIDEFINITE:
            sizes = power_of_two(sizes, always=self.always)
            rows = self._affine(*self.maps[argument], sizes)
            found: list[tuple[Any, Array | float]] = [(rows == 0 if cone is Cone.ZERO else rows <= 0, sizes)]
        else:
            n, found = argument.shape[-1], []
            for first in range(0, argument.size, n * n):
                block = slice(first, first + n * n)
                size = float(power_of_two(sizes[block].max(), always=self.always))
                halves = [self._affine(matrix[block], offset[block], size) for matrix, offset in self._halves(argument)]
                matrix = _embedded([cp.reshape(half, (n, n), order="C") for half in halves])
                found.append((-matrix >> 0, size))
        self.constraints += [constraint for constraint, _ in found]
        return found

    def point(self) -> Array | None:
        return None if self.x.value is None else np.asarray(self.x.value * self.units[: self.n])

    def _duals(self, constraints: list[tuple[Any, Array | float]]) -> list[Array]:
        return [np.asarray(constraint.dual_value) * (self.worth / size) for constraint, size in constraints]

    def multipliers(self) -> dict[int, Array]:
        found = {}
        for k, (condition, constraints) in enumerate(zip(self.lifted.form.conditions, self.cones)):
            duals, shape = np.array(self._duals(constraints)), condition.argument.shape
            if condition.argument.complex:
                n = shape[-1]
                duals = duals[:, :n, :n] + duals[:, n:, n:] + 1j * (duals[:, n:, :n] - duals[:, :n, n:])
            found[k] = duals.reshape(shape)
        return found

    def slopes(self) -> dict[Node, Array]:
        found = {}
        for node, ties in self.ties.items():
            re, *im = self._duals(ties)
            found[node] = (re + 1j * im[0] if im else re).reshape(node.children[0].shape)
        return found


def _embedded(halves: list[Any]) -> Any:
    return halves[0] if len(halves) == 1 else cp.bmat([[halves[0], -halves[1]], [halves[1], halves[0]]])
