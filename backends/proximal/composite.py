"""A convex model as  cᵀx + Σ piece(map(x))  within a box, without the unknowns that only stand for expressions."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plainopt.backends.numerics.job import Candidate, Job, Status
from plainopt.backends.proximal.affine import map_of, peeled
from plainopt.backends.proximal.maps import Choice, Factor
from plainopt.backends.proximal.pieces import Ball, Evidence, Kinked, Piece, Smooth, Square
from plainopt.backends.proximal.recognise import recognised
from plainopt.dsl.atoms.piecewise import POSITIVE
from plainopt.dsl.calculus.derivatives import flat_gradient, gradient
from plainopt.dsl.calculus.layout import Layout
from plainopt.dsl.core.arithmetic import NOTHING, ONE, SQUARE
from plainopt.dsl.core.linear import broadcast, reshape
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, Rewriter, constant
from plainopt.dsl.structure.quadratics import unknowns_in

MOST_EQUATIONS = 50  # Of more constraints than this, none is searched for a variable to remove.


class Answer(NamedTuple):
    """A point, with a subgradient of each piece. A smooth piece that has none here has its gradient."""

    x: Array
    duals: Mapping[Piece, Array]
    status: Status = Status.OPTIMAL


class _Removed(NamedTuple):
    """A variable and what stands for it. If an equation has gone with it, all that its multiplier must balance."""

    variable: Node
    value: Node
    equation: Piece | None = None
    factor: Factor = 1.0
    arguments: Mapping[Piece, Node] = {}
    linear: Node = NOTHING


class Composite:
    def __init__(self, job: Job) -> None:
        self.job, self.values, self.form = job, job.values, job.structure.form
        self.pieces, self._linear = recognised(self.form, job.structure.terms, job.values)
        self._removed: list[_Removed] = []
        self._written = self._arguments(), self._linear
        self._variables = list(self.form.layout.variables)
        limits = [piece for piece in self.pieces if isinstance(piece, Kinked) and piece.is_set]
        for limit in limits if len(limits) <= MOST_EQUATIONS else ():
            self._remove_a_variable(limit)
        self.layout = Layout(self._variables)
        self.n = self.layout.size
        self.lower, self.upper = self.kept(job.box.lower), self.kept(job.box.upper)
        self.cost = self._costs(self._variables)
        for piece in self._with_inner():
            piece.map = map_of(piece.argument, self.layout, self.values)

    def kept(self, whole: Array) -> Array:
        """Without the variables that were removed."""
        parts = [whole[self.form.layout.stretch(node)] for node in self._variables]
        return whole if not self._removed else parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _with_inner(self) -> list[Piece]:
        return [*self.pieces, *(inner for piece in self.pieces if isinstance(piece, Ball) for inner in piece.inner)]

    def _arguments(self) -> dict[Piece, Node]:
        return {piece: piece.argument for piece in self.pieces}

    def _costs(self, variables: list[Node]) -> Array:
        if not self._linear.degree:
            return np.zeros(sum(node.size for node in variables))
        return self.values(gradient(self._linear, variables))

    def _remove_a_variable(self, limit: Kinked) -> None:
        parts, _ = peeled(limit.argument, self.values)
        others = [piece for piece in self._with_inner() if piece is not limit]
        kinked = {v for piece in others if isinstance(piece, Kinked) for v in unknowns_in(piece.argument)}
        for factor, variable in sorted(parts, key=lambda part: part[1] in kinked):  # Those keep their exact zeros.
            if variable not in self._variables or len(self._variables) == 1 or not np.all(factor):
                continue
            if sum(variable in unknowns_in(part) for _, part in parts) > 1:
                continue
            rows = self.form.layout.stretch(variable)
            lower, upper = self.job.box.lower[rows], self.job.box.upper[rows]
            rest = Rewriter(replace={variable: broadcast(NOTHING, variable.shape)})(limit.argument)
            value = reshape(rest, variable.shape) / _shaped(-factor, variable)
            if np.isfinite(upper).any():
                continue
            if limit.is_equation and not np.isfinite(lower).any():
                self.pieces.remove(limit)
                self._removed.append(_Removed(variable, value, limit, factor, self._arguments(), self._linear))
                self._substitute(variable, value)
                return
            users = [piece for piece in others if variable in unknowns_in(piece.argument)]
            if not limit.is_equation and np.all(factor < 0) and self._as_hinge(limit, variable, factor, lower, users):
                floor = _shaped(np.maximum(lower, 0) if users else lower, variable)
                self._removed.append(_Removed(variable, POSITIVE(value - floor) + floor))
                self._substitute(variable, broadcast(floor, variable.shape))
                return

    def _as_hinge(self, limit: Kinked, slack: Node, factor: Factor, lower: Array, users: list[Piece]) -> bool:
        """A slack that has only a cost, or only its square, turns its constraint into a loss with the same dual."""
        cost = self._costs([slack])
        if not users and np.isfinite(lower).all() and (cost > 0).all():
            limit.high, limit.is_set = cost / -factor, False
            return True
        square = users[0] if len(users) == 1 else None
        if not (square in self.pieces and isinstance(square, Square) and square.argument is slack):
            return False
        if cost.any() or (lower > 0).any():
            return False
        z, weight = limit.argument, self.values(_shaped(square.curvature / 2 / factor**2, limit.argument))
        loss = Smooth(SQUARE(POSITIVE(z)), z, weight, self.values, limit.report_shaped)
        self.pieces = [loss if piece is limit else piece for piece in self.pieces if piece is not square]
        self._written[0][loss] = self._written[0].pop(limit)
        return True

    def _substitute(self, variable: Node, value: Node) -> None:
        rewrite = Rewriter(replace={variable: value})
        for piece in self._with_inner():
            piece.argument = rewrite(piece.argument)
        self._linear = rewrite(self._linear)
        self._variables.remove(variable)

    def value(self, x: Array) -> float:
        return float(self.cost @ x) + sum(piece.value(piece.map(x)) for piece in self.pieces if not piece.is_set)

    @cached_property
    def _squares(self) -> list[Square]:
        return [piece for piece in self.pieces if isinstance(piece, Square) and isinstance(piece.map, Choice)]

    @cached_property
    def convexity(self) -> Array:
        """The curvature that each unknown has from the squares of single unknowns."""
        return sum((piece.map.squares(piece.curvature) for piece in self._squares), np.zeros(self.n))

    def absorbed(self, residual: Array, duals: dict[Piece, Array]) -> tuple[Array, float]:
        """What is left once the squares of single unknowns have taken their part, and its price as a duality gap."""
        if not self._squares:
            return residual, 0.0
        curved = self.convexity > 0
        move = residual / (self.convexity if curved.all() else np.where(curved, self.convexity, np.inf))
        for piece in self._squares:
            duals[piece] = duals[piece] - piece.curvature * piece.map.times(move)
        return residual * ~curved, float(residual @ move) / 2

    def whole(self, x: Array) -> Array:
        """With the variables that were removed."""
        point = self.layout.unpack(x)
        for removed in reversed(self._removed):
            point[removed.variable] = self.values.at(point).once(removed.value)
        return self.form.layout.pack(point) if self._removed else x

    def candidate(self, method: str, answer: Answer) -> Candidate:
        """The way back to the normal form."""
        x, duals, evidence = self.whole(answer.x), dict(answer.duals), Evidence()
        needs_all = self._removed or self.job.box.limits
        for piece in self.pieces if needs_all else ():
            if piece not in duals and isinstance(piece, Smooth):
                duals[piece] = piece.at(piece.map(answer.x)).gradient
        for variable, _, equation, factor, arguments, linear in reversed(self._removed):
            if equation:
                duals[equation] = self._pulled(arguments, linear, duals, [variable]) / -factor
        for piece, y in duals.items():
            piece.report(y, evidence)
        if self.job.box.limits:
            pressure = self._pulled(*self._written, duals, list(self.form.layout.variables))
            evidence.multipliers |= self.job.box.multipliers(x, pressure)
        return Candidate(answer.status, method, x, evidence.multipliers, evidence.slopes)

    def _pulled(
        self, arguments: Mapping[Piece, Node], linear: Node, duals: Mapping[Piece, Array], by: list[Node]
    ) -> Array:
        """The gradient of the Lagrangian."""
        seeds = {linear: ONE}
        for piece, argument in arguments.items():
            if piece in duals:
                y = constant(Piece.shaped(piece, duals[piece]))
                seeds[argument] = seeds[argument] + y if argument in seeds else y
        return self.values.once(flat_gradient(seeds, by))


def _shaped(rows: Factor, like: Node) -> Node:
    return constant(rows.reshape(like.shape) if np.ndim(rows) else float(rows))
