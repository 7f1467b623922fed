"""A sum of losses of residuals, compiled with the residuals' Jacobian.

Each residual is split into leaves and a row-local function of them, so J = Σ diag(partial) · J(leaf). The rows are
scaled so that, with r the scaled residual, the gradient of the cost is 2 Jᵀr and its curvature is about 2 JᵀJ.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plainopt.dsl.atoms.losses import Loss
from plainopt.dsl.atoms.piecewise import MAXIMUM
from plainopt.dsl.calculus.derivatives import reverse
from plainopt.dsl.calculus.layout import Layout, slopes_of
from plainopt.dsl.calculus.rows import Gram, Triangle, columns, factored, hoist, is_row_local, sampled, split
from plainopt.dsl.calculus.smooth import Smooth
from plainopt.dsl.core.arithmetic import NOTHING, ONE, SQUARE, add
from plainopt.dsl.core.linear import Gather, Pad, broadcast, reshape, stack, total
from plainopt.dsl.core.matrix import BLOCK_ROWS
from plainopt.dsl.core.program import Program
from plainopt.dsl.core.tree import Node, Rewriter, constant, unknown
from plainopt.dsl.structure.form import Term, sum_of

MOST_PAIRED = 4  # Leaves of a column. The pairs of more are dearer than a second reverse sweep.
MOST_SUMMED = 64  # With more unknowns, no Jacobian is reduced to its Gram matrix inside the program.


class Column(NamedTuple):
    """A vector of residuals, or a single one. `residual` and `partials` are scaled; `plain` is not."""

    costs: Node
    residual: Node
    leaves: list[Node]
    partials: list[Node]
    plain: Node
    weight: Node
    moments: tuple[Node, ...]  # Of a robust loss, for error bars: the sums of wρ′², of ρ″, and of the curvature used.


def second_partials(root: Node, leaves: Sequence[Node]) -> dict[tuple[int, int], Node]:
    """Row by row, for the pairs k ≤ l where they are not zero."""
    slopes = reverse({root: ONE}, leaves, rowwise=True)
    rows = [reverse({slope or NOTHING: ONE}, leaves, rowwise=True) for slope in slopes]
    return {(k, l): entry for k, row in enumerate(rows) for l, entry in enumerate(row) if l >= k and entry is not None}


def sampled_terms(terms: Sequence[Term], height: int, index: Node) -> list[Term] | None:
    """Those with this many rows on the rows at `index` only, with weights that keep their expected sum."""
    result = []
    for weight, node in terms:
        if node.shape[:1] == (height,):
            if (
                parts := sampled([broadcast(weight, node.shape) if weight.shape else weight, node], height, index)
            ) is None:
                return None
            weight, node = height / index.size * parts[0], parts[1]
        result.append(Term(weight, node))
    return result


class Fit:
    """`first` gives the cost; then the Gram matrix and the map to the unknowns of each `summed` column, whose Jacobian
    never exists whole; then the residual and the partials of each `listed` one;
    then, if all losses are robust, their moments.

    Under a robust loss, a row's curvature is ρ″, but at least `floor` times ρ′/r. A floor of 1 is reweighted least
    squares, which is safe far from the answer; a small one is Newton's method, which is fast near it.
    """

    def __init__(self, terms: Sequence[Term], variables: Sequence[Node]) -> None:
        self.terms = terms
        self.floor = unknown(())
        self.layout = Layout(variables, [self.floor])
        self.robust = any(node.op is not SQUARE for _, node in terms)
        self.linear = not self.robust and all(node.children[0].degree == 1 for _, node in terms)
        self.count = sum(node.size for _, node in terms)
        self.probes = 0  # How often its true Hessian has been asked for.
        self.summed: list[Column] = []
        self.listed: list[Column] = []
        self._hoisted = Rewriter(hoist)
        for weight, node in terms:
            parts = [columns(broadcast(part, node.shape)) if part.shape else None for part in (weight, *node.children)]
            for k in range(len(parts[1] or [None])):
                column = self._column(
                    node, *[own[k] if own else part for own, part in zip(parts, (weight, *node.children))]
                )
                scalars = all(not leaf.shape and leaf.children[0].degree == 1 for leaf in column.leaves)
                short = scalars and column.leaves and column.residual.shape and self.layout.size <= MOST_SUMMED
                (self.summed if short else self.listed).append(column)
        self._maps = [slopes_of([leaf.children[0] for leaf in column.leaves], self.layout) for column in self.summed]
        self.first = self._compiled(Gram())

    def _column(self, term: Node, weight: Node, residual: Node, *scale: Node) -> Column:
        r, leaves = split(residual, is_row_local)
        partials = reverse({r: ONE}, leaves, rowwise=True)
        if isinstance(loss := term.op, Loss):
            slope, bend = loss.weight(r, *scale), loss.bend(r, *scale)
            reweighted, share = (0.5 * weight * slope) ** 0.5, MAXIMUM(bend, self.floor) ** 0.5
            scaled, factor = reweighted / share * r, reweighted * share
            moments: tuple[Node, ...] = (
                total(weight * (slope * r) ** 2),
                total(slope * bend),
                total(slope * MAXIMUM(bend, self.floor)),
            )
        else:
            factor = ONE if weight is ONE else weight**0.5
            scaled, moments = factor * r, ()
        kept = [(leaf, factor * partial) for leaf, partial in zip(leaves, partials) if partial is not None]
        cost = weight * loss(r, *scale)
        return Column(cost, scaled, [leaf for leaf, _ in kept], [partial for _, partial in kept], r, weight, moments)

    def _compiled(self, reduction: Gram) -> Program:
        n, reduced = self.layout.size, []
        for column, matrix in zip(self.summed, self._maps):
            k = len(column.leaves)
            factors, cores = zip(*[factored(self._hoisted(part)) for part in (*column.partials, column.residual)])
            corner = Pad(((k, k + 1, 1), (n, n + 1, 1)), (k + 1, n + 1))(reshape(ONE, (1, 1)))
            bordered = Pad(((0, k, 1), (0, n, 1)), (k + 1, n + 1))(matrix) + corner
            reduced += [reduction(*cores), reshape(stack(factors), (k + 1, 1)) * bordered]
        rows = [part for column in self.listed for part in (column.residual, *column.partials)]
        cost = add([total(column.costs) for column in (*self.summed, *self.listed)])
        moments = [add(sums) for sums in zip(*(column.moments for column in (*self.summed, *self.listed)))]
        if self.listed:  # A trial point that is rejected needs its cost only.
            return self.layout.compile([cost], reduced + rows + moments, rewrite=self._hoisted)
        return self.layout.compile([cost, *reduced, *moments], rewrite=self._hoisted)

    @cached_property
    def smooth(self) -> Smooth:
        """The cost as a function like any other, which has the true Hessian."""
        return Smooth(sum_of(self.terms), Layout(self.layout.variables))

    @cached_property
    def sample(self) -> Fit | None:
        """The fit to a seeded sample of the rows, reweighted to stand for all; None unless there are very many."""
        height = max(node.shape[0] if node.shape else 0 for _, node in self.terms)
        rows = max(BLOCK_ROWS // 2, 100 * self.layout.size, height // 128)
        if height < 8 * rows:
            return None
        # One row from each stretch: even like a stride, but in step with no period of the data.
        index = np.floor((np.arange(rows) + np.random.default_rng(0).random(rows)) * (height / rows)).clip(
            max=height - 1
        )
        terms = sampled_terms(self.terms, height, constant(index))
        return Fit(terms, self.layout.variables) if terms else None

    @cached_property
    def by_triangles(self) -> Program:
        """Like `first`, with R of a QR for each Gram matrix, which would square the condition number."""
        return self._compiled(Triangle()) if self.summed else self.first

    @cached_property
    def bends(self) -> tuple[Program, list[list[tuple[int, int]]]] | None:
        """Where the leaves are few and affine: second derivatives of each row's cost, by the listed pairs."""
        few = all(len(column.leaves) <= MOST_PAIRED for column in self.listed)
        if self.summed or not few or any(leaf.children[0].degree > 1 for c in self.listed for leaf in c.leaves):
            return None
        found = [second_partials(column.costs, column.leaves) for column in self.listed]
        return self.layout.compile([entry for own in found for entry in own.values()], rewrite=self._hoisted), list(
            map(list, found)
        )

    @cached_property
    def remainder(self) -> Program | None:
        """For summed squares: Σ 2w r ∇²r by the leaves, which the Hessian has beyond 2 JᵀJ, and their map."""
        if self.robust or self.listed:
            return None
        outputs = []
        for column, matrix in zip(self.summed, self._maps):
            count, pull = range(len(column.leaves)), 2 * column.weight * column.plain
            sums = {pair: total(pull * entry) for pair, entry in second_partials(column.plain, column.leaves).items()}
            places = dict(zip(sums, range(1, len(sums) + 1)))
            index = np.array([[places.get((min(k, l), max(k, l)), 0) for l in count] for k in count])
            outputs += [Gather(index)(stack([NOTHING, *sums.values()])), matrix]
        return self.layout.compile(outputs, rewrite=self._hoisted)
