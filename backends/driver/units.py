"""The size that each unknown is likely to have, from the model's numbers alone.

The terms of a sum should be alike, the argument of a function such as `exp` about 1, and a product's size is that of
its factors'. Each node's size is thus a product of powers of sizes that are fitted.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plainopt.backends.driver.changes import Change, changed, twins
from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.logfit import HINT, LogFit
from plainopt.backends.proximal.affine import is_operator
from plainopt.dsl.atoms.elementwise import Log, XLogX
from plainopt.dsl.atoms.losses import Loss, StudentT
from plainopt.dsl.atoms.matrices import LogDeterminant
from plainopt.dsl.atoms.reductions import Norm2
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.core.arithmetic import DIVIDE, SQUARE, WHERE, Add, Bilinear, Part, Power
from plainopt.dsl.core.linear import Linear
from plainopt.dsl.core.matrix import Array, is_sparse
from plainopt.dsl.core.tree import Node, varies, walk
from plainopt.dsl.model.problem import Problem
from plainopt.dsl.structure.form import Cone
from plainopt.dsl.structure.quadratics import Proven

ORDINARY = 1000.0  # Within this factor of 1, and of each other, sizes are left as they are.
MOST_ROWS, MOST_UNKNOWNS = 100, 5000  # Of an affine part that are read; and that have a size each.
LOOSELY = 0.1  # The weight of the objective's terms, which may well differ.


class Size(NamedTuple):
    factor: float
    powers: Sequence[tuple[int, float]] = ()

    def times(self, other: Size, exponent: float = 1) -> Size:
        powers = [*self.powers, *((number, exponent * own) for number, own in other.powers)]
        return Size(float(self.factor * np.float64(other.factor) ** exponent), powers)


ONE = Size(1.0)


class _Sizes:
    def __init__(self, job: Job) -> None:
        self.values, self.form, self.layout = job.values, job.structure.form, job.structure.form.layout
        self.jacobians = Jacobians(self.layout, job.values)
        self.is_small = self.layout.size <= MOST_UNKNOWNS
        self.numbers = np.arange(self.layout.size)  # Of each unknown's size.
        for c in self.form.coordinates:
            if c.node is not c.variable.node or not self.is_small:
                self.numbers[self.layout.stretch(c.node)] = self.layout.offsets[c.node]
        self.fit, self.known = LogFit(self.layout.size), dict[Node, Size]()
        for c in self.form.coordinates:
            own = self.numbers[self.layout.stretch(c.node)]
            if c.variable.start is not None:
                self.fit.one(np.broadcast_to(c.of(job.values(c.variable.start)), c.node.shape).ravel(), [(own, -1)])
        for bound in (job.box.lower, job.box.upper):
            self.fit.one(bound, [(self.numbers, -1)], HINT / 10)
        for condition in self.form.conditions:
            if condition.argument.degree == 1 and self._is_read(condition.argument):
                is_matrix = condition.cone is Cone.NEGATIVE_SEMIDEFINITE
                self._rows(condition.argument, int(self.fit.new()[0]) if is_matrix else None)
            else:
                self._walk(condition.argument, 1)
        self._walk(self.form.objective, LOOSELY)

    def _is_read(self, node: Node) -> bool:
        inner = [part for part in walk([node], enter=varies) if part.degree]
        return self.is_small and not any(part.complex or (is_operator(part) and part.size > 1000) for part in inner)

    def _rows(self, node: Node, level: int | None, weight: float = 1) -> None:
        ((matrix, offset),) = self.jacobians.affine([node])
        if matrix.stored > 10 * matrix.width and len(offset) > MOST_ROWS:
            chosen = np.linspace(0, len(offset) - 1, MOST_ROWS).astype(np.intp)
            matrix, offset = matrix.take(chosen), offset[chosen]
        levels = self.fit.new(len(offset)) if level is None else np.full(len(offset), level)
        for part in matrix.all_entries():
            self.fit.one(part.values, [(self.numbers[part.columns], 1), (levels[part.row_indices()], -1)], weight)
        self.fit.one(offset, [(levels, -1)], weight)

    def _alike(self, sizes: list[Size], weight: float) -> Size:
        if len(sizes := [size for size in sizes if size.factor]) < 2:
            return sizes[0] if sizes else ONE
        common = Size(1.0, [(int(self.fit.new()[0]), 1)])
        for size in sizes:
            self._equal(size, common, weight)
        return common

    def _equal(self, a: Size, b: Size, weight: float) -> None:
        self.fit.one(*a.times(b, -1), weight)

    def _walk(self, root: Node, weight: float) -> None:
        def opened(node: Node) -> bool:
            return node.degree > 1 or (node.degree == 1 and not self._is_read(node))

        known = self.known
        for node in walk([root], known, opened):
            if not node.degree:
                known[node] = Size(_typical(self.values.stored(node)))
            elif node.children and opened(node):
                known[node] = self._composed(node, [known[child] for child in node.children], weight)
                if len(known[node].powers) > 20:
                    known[node] = self._alike([known[node]] * 2, 1)
            else:
                level = int(self.fit.new()[0])
                if opened(node) or not node.children:
                    self.fit.one(1.0, [(np.unique(self.numbers[self.layout.stretch(node)]), 1), (level, -1)], HINT)
                else:
                    self._rows(node, level, weight if node is root else 1)
                known[node] = Size(1.0, [(level, 1)])
                self._equal(known[node], ONE, HINT * (HINT if node is root or not node.children else 1))

    def _composed(self, node: Node, children: list[Size], weight: float) -> Size:
        op, first = node.op, children[0]
        if isinstance(op, Bilinear) or op is DIVIDE:
            return first.times(children[1], -1 if op is DIVIDE else 1)
        if op is SQUARE or isinstance(op, Power):
            return ONE.times(first, op.exponent if isinstance(op, Power) else 2)
        if isinstance(op, Proven):
            return ONE.times(first, 0.5 if op.root else 1)
        if isinstance(op, Loss):
            self._equal(first, ONE.times(children[1], 0.5 if isinstance(op, StudentT) else 1), LOOSELY)
            return ONE if isinstance(op, StudentT) else ONE.times(first, 2)
        if op.kink or op is WHERE or isinstance(op, (Add, Linear, Part, Norm2, XLogX)):
            return self._alike(children[op is WHERE :], weight)
        if not isinstance(op, (Log, LogDeterminant)):
            self._equal(first, ONE, 1)
        return ONE


def _typical(value: Array) -> float:
    """The geometric mean of a sample of the entries that are not 0, or 0 if there are none."""
    numbers = np.asarray(value.data if is_sparse(value) else value)
    sizes = np.abs(numbers.flat[:: numbers.size // 1000 + 1])
    sizes = sizes[(sizes > 1e-12 * sizes.max(initial=0)) & np.isfinite(sizes)]
    return float(np.exp(np.log(sizes).mean())) if len(sizes) else 0.0


def scaled(job: Job) -> tuple[Change, Problem] | None:
    sizes, layout = _Sizes(job), job.structure.form.layout
    units = sizes.fit.fitted()[sizes.numbers]
    for c in job.structure.form.coordinates:
        own = units[layout.stretch(c.node)]
        if own.size and own.max() <= ORDINARY * own.min():
            own[:] = np.exp2(np.rint(np.log2(own).mean()))
        if c.variable.integer or c.variable.rotation:
            own[:] = 1
    if not (np.isfinite(units).all() and units.all()) or (np.abs(np.log(units)) <= np.log(ORDINARY)).all():
        return None
    change = Change(units, np.zeros(layout.size))
    return change, changed(job, change, twins(job), {})
