"""Alternation over blocks of variables, in each of which the model is convex: factorisations and dictionaries."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator

import numpy as np

from plainopt.backends.numerics.job import Job, Start
from plainopt.backends.search.alternation.blocks import Block, Point, conditions_on, generic_point
from plainopt.backends.search.alternation.blocksteps import Product, Stepper, product_of, stepper_of, variable_of
from plainopt.backends.search.alternation.sweeps import Sweeping
from plainopt.backends.search.seeds import turns
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node
from plainopt.dsl.structure.form import sum_of
from plainopt.dsl.structure.quadratics import unknowns_in

MOST_SWEEPS, MOST_BLOCKS, MOST_RENEWALS = 5000, 8, 3
ROUGH = 3e-4  # The gain of a sweep at which a trial ends.
Descent = Generator[tuple[Array, float], None, tuple[Point, float]]


def _groups(job: Job) -> list[list[Node]]:
    """Variables that share a constraint move together, or it would hold each of them where it is."""
    form = job.structure.form
    groups = [[node] for node in form.layout.variables if node.size]
    for condition in form.conditions:
        tied = [group for group in groups if set(group) & set(unknowns_in(condition.argument))]
        if len(tied) > 1:
            groups = [group for group in groups if group not in tied] + [[node for group in tied for node in group]]
    return groups


class Multiconvex(Sweeping):
    def __init__(self, job: Job, blocks: list[Block]) -> None:
        self.job, self.layout, self.product = job, job.structure.form.layout, product_of(job)
        self.moves: list[Stepper | Block] = [stepper_of(job, block.nodes, self.product) or block for block in blocks]
        self.steppers = [move for move in self.moves if isinstance(move, Stepper)]
        self.code = 1  # The side of the product that is fitted first, to components drawn from the data.
        if self.product:
            penalised = [s for s in self.steppers if s.product and s.penalty.value(np.ones(s.node.size))]
            self.code = self.product.side(penalised[0].node)[0] if penalised else 1
            first = variable_of(self.product.right if self.code else self.product.left)
            self.moves.sort(key=lambda move: not (isinstance(move, Stepper) and move.node is first))
        terms = job.structure.terms
        self.rest = sum_of([term for term in terms if not self.product or term is not self.product.term])

    def _cost(self, point: Point) -> float:
        cost = float(self.job.values.at(point)(self.rest))
        if self.product:
            residual = self.product.residual(point).ravel()
            cost += self.product.weight * float(residual @ residual)
        return cost if math.isfinite(cost) else math.inf

    def _sweep(self, point: Point, reach: float = 0.0, share: float = 1.0) -> Point:
        """Each block sees those before it carried on by `reach` times their step."""
        found, ahead = dict(point), dict(point)
        for move in self.moves:
            if isinstance(move, Block):
                found = ahead = move.solved(found)
            else:
                found[move.node] = new = move.stepped(ahead, share)
                ahead[move.node] = new
                if reach and move is not self.moves[-1]:
                    found[move.node] = ahead[move.node] = move.nearest(new + reach * (new - point[move.node]))
        return found

    def _descent(self, point: Point, tolerance: float) -> Descent:
        """Where the cost tends to 0, a gain is judged against the size of the data, or of the first cost."""
        cost, reach, slow = self._cost(point := self._sweep(point)), 0.3, 0
        size = self.product.weight * float(np.sum(self.product.target**2)) if self.product else abs(cost)
        floor = self.job.options.tolerance * size
        yield self.layout.pack(point), cost
        for _ in range(MOST_SWEEPS):
            if (lower := self._cost(trial := self._sweep(point, reach))) > cost and reach:
                lower, reach = self._cost(trial := self._sweep(point)), reach / 2
            else:
                reach = min(1.2 * reach, 1.0)
            slow = 0 if cost - lower > tolerance * max(abs(cost), floor) else slow + 1
            if lower <= cost:
                point, cost = trial, lower
            yield self.layout.pack(point), cost
            if slow == 2:
                break
        return point, cost

    def _renewed(self, point: Point, product: Product, which: Array, random: np.random.Generator) -> Point:
        """These components begin again, at columns of the residual drawn as k-means++ would draw directions."""
        point = {node: value.copy() for node, value in point.items()}
        atoms, code = product.components(point, 1 - self.code), product.components(point, self.code)
        code[which] = 0
        residual = product.residual(point) if self.code else product.residual(point).T
        odds = squares = np.einsum("ij,ij->j", residual, residual)
        length = np.linalg.norm(atoms, axis=1).mean() or 1.0
        for j in which if squares.any() else ():
            column = int(np.argmin(turns(odds**2, random)))
            direction = residual[:, column] / (math.sqrt(squares[column]) or 1)
            atoms[j], odds = length * direction, np.minimum(odds, np.abs(squares - (direction @ residual) ** 2))
        return self._inside(point)

    def _inside(self, point: Point) -> Point:
        return {**point, **{stepper.node: stepper.nearest(point[stepper.node]) for stepper in self.steppers}}

    def _eased(self, point: Point) -> Point:
        """Under the full penalty, a component that is not yet of use would vanish, and never come back."""
        for share in (0.03, 0.1, 0.1, 0.3, 0.3, 0.6):
            point = self._sweep(point, share=share) if self.job.seconds_left else point
        return point

    def _shrunk(self, point: Point) -> Point:
        """From a draw that dwarfs the data, the first block would go to 0, and all would stay there."""
        empty = self._cost({node: 0 * value for node, value in point.items()})
        if 0 < 1e4 * empty < self._cost(point):
            while self._cost(point) > 4 * empty:
                point = {node: value / 2 for node, value in point.items()}
        return self._inside(point)

    def sweeps(self, start: Start) -> Iterator[tuple[Array, float]]:
        point, product, random = self._inside(self.layout.unpack(start())), self.product, start.random()
        tolerance = self.job.options.tolerance
        if product and len(self.steppers) == len(self.moves) and not start.given():
            point = self._eased(self._renewed(point, product, np.arange(product.left.shape[1]), random))
            point, cost = yield from self._descent(point, max(ROUGH, tolerance))
            sparse = any(stepper.penalty.value(np.ones(stepper.node.size)) for stepper in self.steppers)
            for _ in range(MOST_RENEWALS):
                sizes = math.prod(np.linalg.norm(product.components(point, side), axis=1) for side in (0, 1))
                if np.all(sizes) and not sparse:
                    break
                trial = self._renewed(point, product, np.flatnonzero(sizes == np.min(sizes)), random)
                trial, lower = yield from self._descent(self._eased(trial), max(ROUGH, tolerance))
                if not lower < cost - ROUGH * abs(cost):
                    break
                point, cost = trial, lower
        elif not start.given() and len(self.steppers) == len(self.moves):
            point = self._shrunk(point)
        yield from self._descent(point, tolerance)


def multiconvex(job: Job) -> Multiconvex | None:
    groups, typical, objective = _groups(job), generic_point(job), job.structure.form.objective
    if not 2 <= len(groups) <= MOST_BLOCKS:
        return None
    blocks = [Block(job, nodes, objective, conditions_on(job, nodes), typical) for nodes in groups]
    if any(block.structure.nonconvex for block in blocks):
        return None
    method = Multiconvex(job, blocks)
    return method if all(isinstance(move, Stepper) or move.is_solvable for move in method.moves) else None
