"""A convex normal form as a CVXPY problem in real numbers.

Each atom's argument is a variable, tied to its matrix by an equation whose dual is the subgradient for the check.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from plainopt.backends.cvxpy.matrices import Matrices, Scale
from plainopt.backends.cvxpy.spellings import SPELLINGS, Argument
from plainopt.backends.numerics.scaling import power_of_two
from plainopt.dsl.atoms.axes import Reduction
from plainopt.dsl.core.linear import positions
from plainopt.dsl.core.matrix import Array, Sparse
from plainopt.dsl.core.tree import Node, Shape
from plainopt.dsl.structure.form import Condition, Cone
from plainopt.dsl.structure.quadratics import Quadratic

Scaled = list[tuple[Any, Array | float]]  # CVXPY's constraints, and what each was divided by.


class Translation:
    def __init__(self, matrices: Matrices, scale: Scale, *, objective: bool = True) -> None:
        self.matrices, self.scale, self.job = matrices, scale, matrices.job
        self.units, self.n = scale.units, matrices.n
        self.x = cp.Variable(self.n)
        self.parts = {0: self.x}  # By their first column.
        self.constraints: list[Any] = []
        self.ties: dict[Node, Scaled] = {}
        terms = [(slice(self.n), self.x)]
        for node, columns in matrices.columns.items():
            needed = bool(matrices.needed[columns].any())
            value = self._quadratic(node, needed) if node in matrices.quadratics else self._atom(node)
            if needed:
                self.parts[columns.start] = bound = cp.Variable(node.size)
                self.constraints.append(bound <= value if node in self.job.structure.concave else bound >= value)
                value = bound
            terms.append((columns, value))
        costs = matrices.objective[0].toarray()[0] * self.units
        self.worth = float(self._rounded(np.abs(costs).max(initial=0)))
        goal = [costs[columns] / self.worth @ value for columns, value in terms if objective and costs[columns].any()]
        self.cones = [self._condition(*pair) for pair in zip(matrices.lifted.form.conditions, matrices.conditions)]
        for sign, limit in zip((-1, 1), matrices.bounds):
            if len(rows := np.flatnonzero(np.isfinite(limit))):
                self.constraints.append(sign * self.x[rows] <= sign * limit[rows] / self.units[rows])
        self.problem = cp.Problem(cp.Minimize(sum(goal, 0 * self.x[0])), self.constraints)

    def _rounded(self, sizes: Array | float) -> Array:
        return power_of_two(sizes, always=not self.scale.plain)

    def _affine(self, matrix: Sparse, offset: Array, sizes: Array | float) -> Any:
        scaled = sparse.csc_array(
            sparse.diags_array(np.broadcast_to(1 / sizes, len(offset))) @ matrix @ sparse.diags_array(self.units)
        )
        blocks = [(scaled[:, first : first + part.size], part) for first, part in self.parts.items()]
        return sum((block @ part for block, part in blocks if block.nnz or part is self.x), cp.Constant(offset / sizes))

    def _atom(self, node: Node) -> Any:
        """The atom's value, in its unit."""
        argument, *rest = node.children
        size, halves = self.scale.sizes[node], _halves(argument, *self.matrices.arguments[node])
        parts = [cp.Variable(argument.size) for _ in halves]
        self.ties[node] = [(self._affine(*half, size) - z == 0, size) for half, z in zip(halves, parts)]
        self.constraints += [tie for tie, _ in self.ties[node]]
        z = parts[0]
        if isinstance(node.op, Reduction) and node.op.reduced == 2:
            z = _embedded(parts, argument.shape)
        elif isinstance(node.op, Reduction):
            z = cp.reshape(z, (node.size, argument.shape[-1]), order="C")
        elif argument.shape != node.shape:
            z = z[np.broadcast_to(positions(argument.shape), node.shape).ravel()]
        parameters = [np.broadcast_to(self.job.values(parameter), node.shape).ravel() / size for parameter in rest]
        negative = node in self.job.structure.negative
        value = SPELLINGS[type(node.op)].write(
            Argument(z, size, node.op, negative, parameters, len(parts), self.constraints)
        )
        return value if value.ndim == 1 else cp.reshape(value, (node.size,), order="C")

    def _quadratic(self, node: Node, needed: bool) -> Any:
        root, size = node.op.kink, self.scale.sizes[node] ** 2
        sign, units = -1 if node in self.job.structure.concave else 1, sparse.diags_array(self.units[: self.n])
        values = []
        for P, q, c in self.matrices.quadratics[node]:
            one = Quadratic(sparse.csr_array(units @ P @ units) / size, units @ q / size, c / size)
            matrix, x = (one.homogeneous(), cp.hstack([self.x, 1.0])) if root else (one.P, self.x)
            used = np.flatnonzero(abs(matrix).sum(axis=1)) if matrix.count_nonzero() else np.zeros(1, np.intp)
            half = matrix[used][:, used] * (sign / 2)
            if root or needed:
                image = _factor(half) @ x[used]
                curved = cp.norm(image, 2) if root else cp.sum_squares(image)
            else:
                curved = cp.quad_form(x[used], half, assume_PSD=True)
            values.append(curved if root else sign * curved + one.q @ self.x + one.c)
        return cp.hstack(values)

    def _condition(self, condition: Condition, affine: tuple[Sparse, Array]) -> Scaled:
        (matrix, offset), argument = affine, condition.argument
        sizes = np.maximum(abs(matrix @ sparse.diags_array(self.units)).max(axis=1).toarray().ravel(), np.abs(offset))
        found: Scaled = []
        if condition.cone is Cone.NEGATIVE_SEMIDEFINITE:
            n = argument.shape[-1]
            for block in (slice(first, first + n * n) for first in range(0, argument.size, n * n)):
                size = float(self._rounded(sizes[block].max()))
                halves = [self._affine(*half, size) for half in _halves(argument, matrix[block], offset[block])]
                found.append((-_embedded(halves, (n, n)) >> 0, size))
        else:
            rows = self._affine(matrix, offset, sizes := self._rounded(sizes))
            found.append((rows == 0 if condition.cone is Cone.ZERO else rows <= 0, sizes))
        self.constraints += [constraint for constraint, _ in found]
        return found

    def point(self) -> Array | None:
        return None if self.x.value is None else np.asarray(self.x.value * self.units[: self.n])

    def _duals(self, constraints: Scaled) -> list[Array]:
        return [np.asarray(constraint.dual_value) * (self.worth / size) for constraint, size in constraints]

    def multipliers(self) -> dict[int, Array]:
        found = {}
        for k, (condition, constraints) in enumerate(zip(self.matrices.lifted.form.conditions, self.cones)):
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


def _halves(root: Node, matrix: Sparse, offset: Array) -> list[tuple[Sparse, Array]]:
    return [(matrix.real, offset.real), (matrix.imag, offset.imag)] if root.complex else [(matrix, offset)]


def _embedded(halves: list[Any], shape: Shape) -> Any:
    re, *im = (cp.reshape(half, shape, order="C") for half in halves)
    return cp.bmat([[re, -im[0]], [im[0], re]]) if im else re


def _factor(matrix: Sparse) -> Sparse:
    """F with FᵀF equal to a semidefinite matrix. Unknowns that do not meet are factored apart, so F stays sparse."""
    count, group = connected_components(matrix != 0)
    order = np.argsort(group, kind="stable")
    matrix, edges, blocks = matrix[order][:, order], np.searchsorted(group[order], np.arange(count + 1)), []
    for first, last in pairwise(edges):
        eigenvalues, vectors = np.linalg.eigh(matrix[first:last, first:last].toarray())
        kept = eigenvalues >= 1e-15 * eigenvalues[-1]
        blocks.append(sparse.coo_array((vectors[:, kept] * np.sqrt(eigenvalues[kept])).T))
    return sparse.block_diag(blocks, "csc")[:, np.argsort(order)]
