"""A convex normal form as sparse matrices, once each nonlinear atom has an unknown of its own, and their scales."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from plainopt.backends.cvxpy.spellings import SPELLINGS
from plainopt.backends.cvxpy.units import Sizes
from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.logfit import HINT
from plainopt.backends.numerics.scaling import power_of_two
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.core.arithmetic import Power
from plainopt.dsl.core.matrix import Array, Sparse
from plainopt.dsl.core.tree import Node
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.epigraph import Epigraph
from plainopt.dsl.structure.quadratics import Proven, coefficients, entries

ZOOM = 1e-4  # A size that is read from an earlier answer is at least this share of the guess: the answer may be 0.
ORDINARY = 100.0  # Where all sizes are within this factor of 1, the solver's own scaling is the better one.


def _epigraph(structure: Structure) -> Epigraph:
    return Epigraph(structure.form, {node: id for id, node in structure.atoms}, pieces=False)


class Scale(NamedTuple):
    """The unit of each unknown, and the size of each atom's argument. Rows are balanced too, unless it is `plain`."""

    units: Array
    sizes: dict[Node, float]
    plain: bool = False

    def is_ordinary(self) -> bool:
        return bool((np.abs(np.log(np.r_[self.units, list(self.sizes.values())])) <= np.log(ORDINARY)).all())


class Matrices:
    """The numbers of the problem, and the scales in which it may be translated."""

    def __init__(self, job: Job) -> None:
        self.job, self.lifted, own = job, job.structure.built(_epigraph), job.structure.form
        form, self.n = self.lifted.form, own.layout.size
        self.columns = {node: form.layout.stretch(t) for node, t in self.lifted.bound.items()}
        self.quadratics = {
            node: [coefficients(entry, own.layout, job.values) for entry in entries(node.children[0])]
            for node in self.columns
            if isinstance(node.op, Proven)
        }
        arguments = {node: atom.children[0] for node, atom in self.lifted.atoms.items() if node not in self.quadratics}
        roots = [form.objective, *(condition.argument for condition in form.conditions), *arguments.values()]
        maps = [(M.sparse(), c) for M, c in Jacobians(form.layout, job.values).affine(roots)]
        self.objective, self.conditions = maps[0], maps[1 : 1 + len(form.conditions)]
        self.arguments = dict(zip(arguments, maps[1 + len(form.conditions) :]))
        self.bounds = own.bounds(job.values)
        self.needed = _columns_in([matrix for matrix, _ in self.conditions], form.layout.size)
        self._free_unused_entries()

    def _free_unused_entries(self) -> None:
        """`log(x)[0]` says nothing of x[1], but CVXPY would hold all of x in the domain."""
        costed = _columns_in([self.objective[0]], len(self.needed))
        for node, (matrix, offset) in reversed(self.arguments.items()):
            used = (self.needed | costed)[self.columns[node]]
            if node.op.domain and len(used) == len(offset) and not used.all():
                inside = -1.0 if node in self.job.structure.negative else 1.0
                self.arguments[node] = sparse.diags_array(used * 1.0) @ matrix, np.where(used, offset, inside)
            self.needed |= _columns_in([self.arguments[node][0]], len(self.needed))

    def _scale(self, units: Array, sizes: dict[Node, float]) -> Scale:
        sizes = {node: 1.0 if _degree(node) is None else size for node, size in sizes.items()}
        lifted = [np.full(node.size, sizes[node] ** (_degree(node) or 0)) for node in self.columns]
        return Scale(np.concatenate([units[: self.n], *lifted]), sizes)

    def plain(self) -> Scale:
        return Scale(np.ones(len(self.needed)), dict.fromkeys(self.columns, 1.0), plain=True)

    def guessed(self) -> Scale:
        """From the data alone."""
        fit = Sizes(self.n, len(self.needed))
        levels = {node: fit.new() for node in self.columns}
        for node, columns in self.columns.items():
            fit.owner[columns], fit.exponent[columns] = levels[node], _degree(node) or 0
        for node, (matrix, offset) in self.arguments.items():
            fit.rows(matrix, offset, levels[node], degree=_degree(node) is not None)
        own = np.arange(self.n)
        for node, quadratics in self.quadratics.items():
            for P, q, c in quadratics:
                for values, power in ((P.diagonal(), 2), (q, 1), (np.array([c]), 0)):
                    fit.alike(values, own[: len(values)], power, levels[node], 2)
        for matrix, offset in self.conditions:
            fit.rows(matrix, offset, fit.new(len(offset)))
        fit.rows(self.objective[0], np.zeros(1), fit.new(), weight=HINT)
        for bound in self.bounds:
            fit.alike(bound, own, 0, own, weight=HINT)
        found = fit.fitted()
        return self._scale(found, {node: float(found[level[0]]) for node, level in levels.items()})

    def near(self, x: Array, guess: Scale) -> Scale:
        """From a point that is close to the answer."""
        own, units, sizes = self.job.structure.form.layout, guess.units[: self.n].copy(), {}
        for rows in map(own.stretch, own.variables):
            units[rows] *= max(np.abs(x[rows] / units[rows]).max(initial=0), ZOOM)
        at = own.at(self.job.values, x)
        for node, size in guess.sizes.items():
            found = np.abs(at(node.children[0])).max(initial=0) ** (0.5 if node in self.quadratics else 1)
            sizes[node] = float(power_of_two(max(found, ZOOM * size), always=True))
        return self._scale(power_of_two(units, always=True), sizes)


def _degree(node: Node) -> float | None:
    if isinstance(node.op, Proven):
        return 1 if node.op.root else 2
    return node.op.exponent if isinstance(node.op, Power) else SPELLINGS[type(node.op)].degree


def _columns_in(matrices: list[Sparse], width: int) -> Array:
    used = np.zeros(width, bool)
    for matrix in matrices:
        used[matrix.nonzero()[1]] = True
    return used
