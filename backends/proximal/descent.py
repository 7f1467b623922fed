"""Smooth losses plus a penalty: proximal Newton steps on a working set of the unknowns."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import cast

import numpy as np

from plainopt.backends.numerics.functions import Function, Point
from plainopt.backends.numerics.job import Status
from plainopt.backends.numerics.optimality import Bounds, runs_away
from plainopt.backends.numerics.quadratics import EPSILON, TINY, Dense, conjugate_gradients, unit_scale
from plainopt.backends.numerics.secants import Secants
from plainopt.backends.proximal.clock import Clock
from plainopt.backends.proximal.composite import Answer, Composite
from plainopt.backends.proximal.hessian import Bent, Hessian, quickly
from plainopt.backends.proximal.maps import Blocks, Choice, Factor, Map
from plainopt.backends.proximal.penalty import Parts, Penalty
from plainopt.backends.proximal.pieces import Length, Local, Norm, Smooth, Square
from plainopt.backends.proximal.pivots import Pivots
from plainopt.backends.proximal.subproblem import Subproblem
from plainopt.dsl.atoms.losses import Loss
from plainopt.dsl.atoms.reductions import Norm2
from plainopt.dsl.core.arithmetic import SQUARE
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import LIKE_ABS

MOST_STEPS, SHARES = 150, [0.5**k for k in range(50)]
FAINT, COOLING = 20, 5.0
EXACT_FIT = 1e-3  # A residual whose length is this share of the objective is on its way to the kink at 0.
VANISHED = 1e-18  # Of the first cost. No relative gap closes on the way to 0.
GRACE = 8  # Steps.
SLOW, DRIFT = 0.6, 1e-10  # Of the squared gradient: a step's rate; and a fall after which single precision is spent.
MOST_LOOKS = 6  # At the whole gradient, between rounds of pivots.
TIE, MOST_PROVEN = 1e-7, 800  # Of a kink's weight, at an exact answer; and unknowns whose Hessian is worth factorising.
FIRST_SET, FIRST_SHARE = 100, 1 / 30  # So many unknowns may enter the working set at once, or that share of all.


def losses_of(model: Composite, penalty: Penalty) -> list[Smooth] | None:
    """What the penalty has left, if that is smooth. So is the length of a residual, unless the fit is exact,
    and so are lengths that far outnumber the unknowns, as distances to many points do."""

    def is_length(piece: Norm) -> bool:
        return type(piece.atom) is Norm2 and not piece.order and not 1 < piece.node.size < 10 * model.n

    losses = [Length(p, model.values) if isinstance(p, Norm) and is_length(p) else p for p in penalty.rest]
    smooth = [loss for loss in losses if isinstance(loss, Smooth)]
    return smooth if smooth and len(smooth) == len(losses) else None


def damped(local: Local, damping: float) -> Factor:
    """Far from the answer a loss may be straight. It is then given the curvature of a secant to about 0."""
    if isinstance(local.piece, Square) or local.piece.coupled:
        return local.bend
    sizes = np.abs(local.z)
    typical = float(sizes.mean())
    return np.maximum(local.bend, damping * np.abs(local.gradient) / (sizes + typical) if typical else 0)


class _Point:
    def __init__(self, method: Descent, x: Array, images: list[Array] | None = None) -> None:
        self.method, self.x = method, x
        images = images or [loss.map(x).copy() for loss in method.losses]
        self.locals = [loss.at(z) for loss, z in zip(method.losses, images)]
        self.reprice()

    def reprice(self) -> None:
        self.penalty = self.method.penalty.value(self.x)
        terms = [self.penalty, float(self.method.model.cost @ self.x), *(local.value for local in self.locals)]
        self.cost, self.size = sum(terms), sum(map(abs, terms))

    @property
    def is_inside(self) -> bool:
        return math.isfinite(self.cost) and all(math.isfinite(local.gradient.sum()) for local in self.locals)

    @cached_property
    def gradient(self) -> Array:
        pulls = (local.piece.map.transposed(local.gradient) for local in self.locals)
        return np.asarray(sum(pulls, self.method.model.cost))


class Descent:
    def __init__(self, model: Composite, penalty: Penalty, losses: list[Smooth], clock: Clock) -> None:
        self.model, self.penalty, self.losses, self.clock = model, penalty, losses, clock
        self.is_quadratic = all(isinstance(loss, Square) for loss in losses)
        self.subproblem = Subproblem(clock.is_late)
        self.curvature = np.zeros(model.n)  # As it was last seen.
        self.damping, self.nil = 1.0, 0.0  # The latter is a cost beside which an exact fit is judged.
        self._maps: tuple[Array | None, list[Map]] = None, [loss.map for loss in losses]
        self._hessian: Hessian | None = None

    def answers(self) -> Iterator[Answer]:
        """Each is within a tighter goal than the last."""
        if not (point := self._start()).is_inside:
            return
        goal, penalty = self.clock.tolerance, self.penalty
        self.nil = VANISHED * point.size * self.model.job.structure.bounded_below
        for heat in [*heats, 1.0] if (heats := self._heats(point)) else ():
            self.penalty = penalty if heat == 1 else penalty.scaled(heat)
            point.reprice()
            point = point if heat == 1 else self._descend(point, 0.3)[0]
        if penalty.is_empty:
            point = self._by_gradients(point, goal)
        while True:
            point, figure, answer = self._descend(point, goal)
            if answer is None:
                return
            yield answer
            if figure > goal or not figure:
                return
            goal = figure / 30

    def answer_from(self, x: Array, goal: float) -> Answer | None:
        """For losses that are not convex, where the start matters."""
        point = _Point(self, self.penalty.nearest(x))
        return self._descend(point, goal)[2] if point.is_inside else None

    def answer_near(self, x: Array, pivots: Pivots | None) -> Answer | None:
        """From a neighbour's answer; None unless it is the one optimum."""
        goal, x = self.clock.tolerance, self.penalty.nearest(x)
        for _ in range(MOST_LOOKS if pivots else 0):
            assert pivots
            if (found := pivots.solve(x, self.model, self.penalty, self.losses)) is None:
                break
            self.clock.count()
            point = _Point(self, found)
            x, pivots.gradient = point.x, point.gradient
            left, parts = self.penalty.balanced(x, point.gradient)
            if self._figure(point, left) <= goal and pivots.covers(self.penalty.unsettled(x, point.gradient, TIE)):
                return self._answer(point, left, parts)
        if not (point := _Point(self, x)).is_inside:
            return None
        point, figure, answer = self._descend(point, goal)
        return answer if figure <= goal and self._is_only(point) else None

    def _is_only(self, point: _Point) -> bool:
        """Whether the cost is curved in all the unknowns that no kink holds firmly."""
        if self.model.convexity.all():
            return True
        loose = np.flatnonzero(self.penalty.unsettled(point.x, point.gradient, self.clock.tolerance**0.5))
        if len(loose) > MOST_PROVEN:
            return False
        self.damping, self._hessian = 0.0, None
        matrix = self._curvature(point, loose).assembled()
        return (
            not len(loose)
            or not Dense(
                point.gradient[loose], matrix + self.penalty.restricted(loose, point.x).curvature(point.x[loose])
            ).ill_conditioned()
        )

    def _by_gradients(self, point: _Point, goal: float) -> _Point:
        """L-BFGS, for as long as it gains digits faster than Newton's steps would. A step is a Newton step along its
        line, so on squares this is conjugate gradients. Only changes pass through the data, in single precision."""
        hessian = self._curvature(point, None)
        if any(loss.coupled or isinstance(loss, Length) for loss in self.losses) or hessian.price == np.inf:
            return point
        self.curvature = diagonal = unit_scale(hessian.diagonal(roughly=True)) ** 2
        maps = [quickly(loss.map, diagonal) for loss in self.losses]
        directions, start, left = Secants(diagonal), point, float(point.gradient @ (point.gradient / diagonal))
        first = anchor = left
        for count in range(int(hessian.price)):
            if (figure := self._figure(point, point.gradient)) <= goal or left > first * SLOW ** (count - GRACE):
                break
            self.clock.tick(partial(self._answer, point, point.gradient, Parts(point.x, None, None)), figure)
            way = directions.next(point.x, point.gradient)
            moves = [own.times(way) for own in maps]
            bend = sum(float(move @ (damped(local, self.damping) * move)) for local, move in zip(point.locals, moves))
            length = -float(point.gradient @ way) / bend if bend > 0 else 0.0
            moves = [length * move for move in moves]
            if not 0 < length < math.inf or (new := self._searched(point, point.x + length * way, moves)) is None:
                break
            changes = (own.transposed(b.gradient - a.gradient) for own, a, b in zip(maps, point.locals, new.locals))
            new.gradient, point = sum(changes, point.gradient), new
            if (left := float(point.gradient @ (point.gradient / diagonal))) < DRIFT * anchor:
                point, anchor = _Point(self, point.x), left
        self._hessian = self._hessian if self.is_quadratic else None
        return point if point is start else _Point(self, point.x)

    def _heats(self, point: _Point) -> list[float]:
        """Under a faint penalty on wide data, stronger ones are solved first, so that the working set stays small."""
        rows = sum(loss.map.height for loss in self.losses)
        if self.penalty.limit or rows >= self.model.n or not self.penalty.taken:
            return []
        strongest = self._figure(point, self.penalty.balanced(point.x, point.gradient)[0], norms_only=True)
        return [COOLING**k for k in range(int(math.log(min(max(strongest / FAINT, 1), 1e12), COOLING)), 0, -1)]

    def _descend(self, point: _Point, goal: float) -> tuple[_Point, float, Answer | None]:
        """Until the goal, or until rounding allows no more. There is no answer if the method does not suit."""
        before, step = 1e300, None
        for count in range(MOST_STEPS):
            left, parts = self.penalty.balanced(point.x, point.gradient)
            answer, figure = partial(self._answer, point, left, parts), self._figure(point, left)
            if step is not None and count >= 6 and (figure <= goal or count % 4 == 0) and self._runs_away(point, step):
                return point, math.inf, answer()._replace(status=Status.FAILED)
            if figure <= goal:
                return point, figure, answer()
            self.clock.tick(answer, figure)
            chosen = self._working_set(point.x, left)
            settled = chosen is None or np.count_nonzero(left != 0) <= len(chosen)
            forcing = (
                1e-3 * (not self.penalty.is_empty) if self.is_quadratic else 0.5 * min(figure / before, 0.34) ** 1.5
            )
            new = self._step(point, chosen, min(max(forcing if settled else 0.1, 0.5 * goal / figure, 1e-5), 0.3))
            if new is None or (figure > 0.5 * before and point.cost - new.cost <= 4 * EPSILON * point.size):
                return point, figure, answer()
            if any(isinstance(own.piece, Length) and own.value < EXACT_FIT * new.size for own in new.locals):
                break
            point, before, step = new, min(figure, 1e300), new.x - point.x
        return point, math.inf, None

    def value(self, x: Array) -> float:
        return _Point(self, x).cost

    def _runs_away(self, point: _Point, step: Array) -> bool:
        ops = [loss.node.op for loss in self.losses]
        are_bowls = all(op is SQUARE or op.monotonicity == LIKE_ABS or isinstance(op, Loss) for op in ops)
        if self.penalty.limit or (are_bowls and not self.model.cost.any()):
            return False  # These reach their least value, even where they stay at it for ever.
        here = Point(cast(Function, self), point.x, point.cost, point.size, point.gradient)
        return any(runs_away(here, Bounds(self.model.lower, self.model.upper), way) for way in (step, point.x))

    def _answer(self, point: _Point, left: Array, parts: Parts) -> Answer:
        duals = self.penalty.duals(parts)
        for piece in self.penalty.rest:
            if piece not in self.losses or (isinstance(piece, Square) and isinstance(piece.map, Choice)):
                duals[piece] = next(local.gradient for local in point.locals if local.piece.map is piece.map)
        self.model.absorbed(left, duals)
        return Answer(point.x, duals)

    def _start(self) -> _Point:
        penalty = self.penalty
        x = penalty.nearest(np.zeros(self.model.n) if penalty.centre is None else penalty.centre)
        origin = [np.zeros(loss.map.height) + loss.map.offset for loss in self.losses]
        if (point := _Point(self, x, None if x.any() else origin)).is_inside:
            return point
        outside = [local.piece for local in point.locals if not np.isfinite(local.value + local.gradient.sum())]
        inward, _ = conjugate_gradients(
            lambda v: np.asarray(sum(loss.map.transposed(loss.map.times(v)) for loss in outside)),
            np.asarray(sum(loss.map.transposed(loss.inside() - loss.map.offset) for loss in outside)),
            lambda v: v,
            1e-6,
            100,
        )
        if inward is None:
            return point
        best = _Point(self, penalty.nearest(inward))
        for factor in (4, 0.25):
            while (trial := _Point(self, penalty.nearest(factor * best.x))).cost < best.cost:
                best = trial
        return best

    def _figure(self, point: _Point, left: Array, *, norms_only: bool = False) -> float:
        """A bound on the relative duality gap, or where there is none, the root of what a step would still gain.

        With the gradient scaled down until a norm's weight covers it, the dual is feasible, and the gap is the share
        by which it was scaled. A square on an unknown takes up any gradient, for a gap that is its square.
        """
        _, kink, _, group = self.penalty.in_force()
        rows = np.flatnonzero(left != 0)
        weight = sum((array[rows] for array in (kink, group) if array is not None), np.zeros(len(rows)))
        sizes = np.abs(left[rows]) if group is None else self.penalty.lengths(left)[rows]
        figure = float(np.where(weight > 0, sizes / weight, 0).max(initial=0))
        if len(rows := rows[weight == 0]) and not norms_only:
            convexity = self.model.convexity[rows]
            bends = np.where(convexity > 0, convexity, 1e-2 * np.abs(self.curvature[rows]))  # 0 may round below.
            figure = max(figure, math.sqrt(float((left[rows] ** 2 / bends).sum()) / (2 * point.size + TINY)))
        if self.penalty.limit:
            unused = np.abs(self.penalty.multipliers.value) @ np.abs(self.penalty.excess(point.x)[0])
            figure = max(figure, float(unused) / (point.size + TINY))
        return min(figure, point.size / self.nil) if self.nil and not norms_only else figure

    def _working_set(self, x: Array, left: Array) -> Array | None:
        """Those that move, and as many again of those that most want to; None for all."""
        if self.penalty.is_empty:
            return None
        chosen = self.penalty.moving(x)
        room = max(int(np.count_nonzero(chosen)), FIRST_SET, min(int(FIRST_SHARE * len(x)), 100 * FIRST_SET))
        wanting = np.flatnonzero((left != 0) & ~chosen)
        if len(wanting) > room:
            urge = np.abs(left[wanting]) if self.penalty.groups is None else self.penalty.lengths(left)[wanting]
            wanting = wanting[urge >= np.partition(urge, -room)[-room]]
        chosen[wanting] = True
        if (groups := self.penalty.groups) is not None:
            chosen = np.bincount(groups, chosen)[groups] > 0
        if (last := self._maps[0]) is not None and 0.7 * len(last) < np.count_nonzero(chosen) == chosen[last].sum():
            return last
        return np.flatnonzero(chosen) if np.count_nonzero(chosen) < 0.7 * len(x) else None

    def _curvature(self, point: _Point, chosen: Array | None) -> Hessian:
        rows = slice(None) if chosen is None else chosen
        if chosen is not self._maps[0]:
            maps = [loss.map if chosen is None else loss.map.restricted(chosen) for loss in self.losses]
            self._maps, self._hessian = (chosen, maps), None
        if self._hessian is None or not self.is_quadratic:
            parts, added, guess = [], np.zeros(self.model.n)[rows], None
            for local, own in zip(point.locals, self._maps[1]):
                whole, weights = local.piece.map, damped(local, self.damping)
                if isinstance(whole, Choice) and not local.piece.coupled:
                    added = added + whole.squares(weights)[rows]
                    continue
                parts.append(Bent(own, weights, local if local.piece.coupled else None))
                if not isinstance(own, Blocks):
                    guess = whole.squares(weights)[rows] + (0 if guess is None else guess)
            self._hessian = Hessian(parts, added, guess)
        return self._hessian

    def _step(self, point: _Point, chosen: Array | None, accuracy: float) -> _Point | None:
        rows, hessian = slice(None) if chosen is None else chosen, self._curvature(point, chosen)
        penalty = self.penalty if chosen is None else self.penalty.restricted(chosen, point.x)
        target = point.x.copy()
        target[rows] = self.subproblem.solve(hessian, point.gradient[rows], point.x[rows], penalty, accuracy)
        self.curvature[rows], step = self.subproblem.diagonal, target - point.x
        return self._searched(point, target, [own.times(step[rows]) for own in self._maps[1]]) if step.any() else None

    def _searched(self, point: _Point, target: Array, moves: list[Array]) -> _Point | None:
        """Backtracks from the target, to which each loss's argument would make its move."""
        step = target - point.x
        promised = float(point.gradient @ step) + self.penalty.value(target) - point.penalty
        for share in SHARES:
            images = [local.z + share * move for local, move in zip(point.locals, moves)]
            trial = _Point(self, target if share == 1 else point.x + share * step, images)
            if trial.cost <= point.cost + 0.01 * share * promised + 64 * EPSILON * point.size and trial.is_inside:
                self.damping = min(self.damping * (0.1 if share == 1 else 10 / share), 1)
                return trial
        return None
