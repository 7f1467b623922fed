"""Any pieces, by the alternating direction method of multipliers: each has a copy of its argument, and its own prox."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from plainopt.backends.numerics.job import Status
from plainopt.backends.numerics.quadratics import TINY
from plainopt.backends.proximal.anderson import Anderson
from plainopt.backends.proximal.clock import Clock
from plainopt.backends.proximal.composite import Answer, Composite
from plainopt.backends.proximal.couplings import Coupling, Normal
from plainopt.backends.proximal.lowrank import Nuclear
from plainopt.backends.proximal.maps import Blocks, Choice, Factor, Map, times
from plainopt.backends.proximal.penalty import Penalty
from plainopt.backends.proximal.pieces import Kinked, Norm, Piece, Smooth, Square
from plainopt.dsl.core.matrix import Array

RELAXATION = 1.8
MEMORY, LARGEST_MIXED = 10, 100_000  # Past states that are mixed, and the largest state for which that pays.
MOST_CHANGE, LEAST_CHANGE = 5.0, 1.5  # Of a stiffness at one review.
PATIENCE = 1000  # Sweeps without halving the error, beyond a multiple of those so far.
LEAD = 10  # A stiffness is not changed in favour of the side whose error is smaller already by this factor.


def _length(vector: Factor) -> float:
    return math.sqrt(float(np.dot(vector, vector)))


class _Copy:
    """Of one piece's argument. `point` is the copy z plus its dual y over the stiffness; `image` is the argument."""

    def __init__(self, piece: Piece | Penalty, own: Map, weights: Factor, probe: Array) -> None:
        self.piece, self.map, self.weights, self.coupling = piece, own, weights, Coupling(own, weights, probe)
        self.stiffness = self.error = self.gain = 1.0  # The last is the typical ratio of its length to that of x.
        self.point = self.z = self.image = self.anchor = np.zeros(0)
        self.before: tuple[Array, Array] | None = None

    @property
    def y(self) -> Array:
        return (self.stiffness * self.weights) * (self.point - self.z)  # type: ignore[no-any-return]

    @property
    def offset(self) -> Array:
        return np.broadcast_to(self.map.offset, self.map.height)

    def norms(self, z: Array, y: Array) -> tuple[float, float]:
        roots = np.sqrt(self.weights)
        return (_length(z * roots), _length(y / roots)) if np.ndim(roots) else (_length(z), _length(y))

    def shrink(self) -> None:
        if isinstance(self.piece, Square) and np.ndim(self.weights):
            self.z = self.point * (self.stiffness / (1 + self.stiffness))
        else:
            self.z = self.piece.prox(self.point, 1 / (self.stiffness * self.weights))

    def review(self, imbalance: float) -> bool:
        """The stiffness becomes the ratio in which the dual and the copy have moved since the last review."""
        z, y = self.z.copy(), self.y
        moved, pushed = self.norms(*((z, y) if self.before is None else (z - self.before[0], y - self.before[1])))
        self.before = z, y
        factor = min(max(pushed / (self.stiffness * moved + TINY), 1 / MOST_CHANGE), MOST_CHANGE)
        wanted = (factor > LEAST_CHANGE and LEAD * self.error > imbalance) or (
            factor < 1 / LEAST_CHANGE and self.error < LEAD * imbalance
        )
        if not wanted or moved + pushed / self.stiffness <= 1e-14 * _length(self.point):
            return False
        self.point[:] = z + (self.point - z) / factor
        self.stiffness *= factor
        return True


class Splitting:
    """A square, or an equation of few rows, needs no copy: it is part of the linear solve. If that solve is a division,
    the penalty's prox joins it too. Where the solve uses a majorant, it is anchored to the last unknowns."""

    def __init__(self, model: Composite, penalty: Penalty, clock: Clock, most: int) -> None:
        self.model, self.penalty, self.clock, self.most, n = model, penalty, clock, most, model.n
        probe = np.random.default_rng(0).uniform(-(3**0.5), 3**0.5, n)
        self.every = [_Copy(piece, piece.map, _row_weights(piece), probe) for piece in penalty.rest]
        self.own = None if penalty.is_empty else _Copy(penalty, Choice(slice(0, n), 1.0, n), self._scales(), probe)
        shape = model.layout.variables[0].shape if len(model.layout.variables) == 1 else (n,)
        self.normal = normal = Normal([copy.coupling for copy in (*self.every, self.own) if copy], shape or (1,))
        self.joined = self.own is not None and normal.is_diagonal
        if self.own and self.joined:
            del normal.spectra[self.own.coupling]
            self.own = None
        self.every += [self.own] if self.own else []
        self._first_stiffness(probe)
        for copy in self.every:
            copy.coupling.forget()
        self.few = [next(copy for copy in self.every if copy.coupling is own) for own in normal.few]
        self.rough = [copy for copy in self.every if copy.coupling in normal.majorants]
        self.copies, self.fixed = list[_Copy](), -model.cost
        for copy in self.every:
            piece = copy.piece
            if isinstance(piece, Square) and copy not in self.rough:
                copy.stiffness = 1.0 if np.ndim(piece.curvature) else piece.curvature
                if copy not in self.few:
                    self.fixed = self.fixed - copy.map.transposed(piece.curvature * copy.offset)
            elif isinstance(piece, Kinked) and piece.is_equation and copy in self.few:
                copy.stiffness = math.inf
            else:
                self.copies.append(copy)

    def _scales(self) -> Factor:
        """For the penalty's copy: as the data's columns are, and next to nothing where it does not act."""
        data = [copy.map for copy in self.every if isinstance(copy.map, Blocks) and copy.map.height > 20]
        scales = sum((own.squares(1.0) for own in data), np.zeros(self.model.n))
        uneven = scales.all() and scales.max() > 10 * scales.min()
        acts = self.penalty.covered() | (self.penalty.weights.linear is not None)
        if acts.all() and not uneven:
            return 1.0
        return self.penalty.evened(scales / scales.mean() if uneven else np.ones(len(acts))) * np.where(acts, 1, 1e-6)

    def _first_stiffness(self, probe: Array) -> None:
        """Value over squared length, at a random point of the size that the model's constants suggest."""
        model, penalty = self.model, self.penalty
        images = [copy.map.times(probe).copy() for copy in self.every]
        hints = [_length(copy.offset) / (_length(z) or 1) for copy, z in zip(self.every, images)]
        for limits in (model.lower, model.upper, penalty.centre, penalty.limit and penalty.limit.radius):
            hints += [] if limits is None else [_length(limits[np.isfinite(limits)]) / math.sqrt(model.n)]
        size, worths = max(hints, default=0) or 1.0, []
        for copy, z in zip(self.every, images):
            worth = (
                copy.piece.gap(size * z, 0 * z, 0 * z)[0]
                if isinstance(copy.piece, Norm)
                else copy.piece.value(size * z)
            )
            if type(piece := copy.piece) is Smooth:  # That of `exp` says nothing of its curvature near the answer.
                near = piece.at(0 * z) if math.isfinite(piece.value(0 * z)) else piece.at(size * piece.inside())
                bend = float(np.abs(near.bend).mean()) or math.inf
                worth = np.fmin(bend * (size * _length(z)) ** 2, abs(worth))
            worths.append(abs(worth) if math.isfinite(worth) else 0.0)
        whole = sum(worths) + size * float(np.abs(model.cost).sum()) + abs(penalty.value(size * probe)) or 1.0
        for copy, z, worth in zip(self.every, images, worths):
            copy.gain = _length(z) / math.sqrt(model.n or 1)
            copy.stiffness = 1.5 * (worth or whole) / ((size * copy.norms(z, z)[0]) ** 2 or 1)

    def _prepare(self) -> None:
        normal = self.normal
        normal.prepare({copy.coupling: copy.stiffness for copy in self.every})
        self.hold = normal.steadying + sum(copy.stiffness * normal.majorants[copy.coupling] for copy in self.rough)
        if self.joined:
            metric = self.penalty.evened(normal.diagonal)
            self.hold = self.hold if metric is normal.diagonal else self.hold + (metric - normal.diagonal)
            self.step = 1 / (metric if metric.min() < metric.max() else float(metric[0]))

    def _lay_out(self) -> Array:
        """All that one sweep hands to the next, in one vector."""
        self.is_anchored = bool(np.any(self.hold)) or (self.joined and self.penalty.groups is not None)
        sizes = [*(copy.map.height for copy in self.copies), self.model.n * self.is_anchored]
        edges = np.cumsum([0, *sizes, *(copy.map.height for copy in self.rough)]).tolist()
        self.stretches, state = [slice(*pair) for pair in pairwise(edges)], np.zeros(edges[-1])
        views = iter([state[rows] for rows in self.stretches])
        for copy in self.copies:
            copy.point = next(views)
            copy.point[:] = copy.map.offset
        self.anchor = next(views)
        for copy in self.rough:
            copy.anchor = next(views)
            copy.anchor[:] = copy.map.offset
        return state

    def _sweep(self) -> Array:
        """One prox of each copy, and then the unknowns that fit the reflected copies best."""
        right = self.fixed + self.hold * self.anchor if self.is_anchored else self.fixed
        targets = [np.zeros(copy.map.height) for copy in self.few]
        for copy in self.copies:
            copy.shrink()
            target = copy.z - copy.point
            target += copy.z
            if copy in self.few:
                targets[self.few.index(copy)] = target
                continue
            if np.ndim(away := copy.anchor if copy in self.rough else copy.map.offset) or away:
                target -= away
            pull = copy.stiffness * copy.map.transposed(times(copy.weights, target))
            right = np.add(pull, right, out=pull)
        if self.joined:
            x, images, self.duals = self.penalty.prox(right * self.step, self.step), list[Array](), list[Array]()
        else:
            x, images, self.duals = self.normal.solve(right, targets)
        for copy in self.copies:
            copy.image = images[self.few.index(copy)] if copy in self.few else copy.map(x)
        return x

    def _advance(self, state: Array, move: Array, x: Array, mixer: Anderson | None) -> None:
        pairs = [*((copy.image, copy.z) for copy in self.copies), (x[: len(self.anchor)], self.anchor)]
        for rows, (new, old) in zip(self.stretches, [*pairs, *((copy.image, copy.anchor) for copy in self.rough)]):
            np.subtract(new, old, out=move[rows])
        move *= RELAXATION
        if mixer is None:
            state += move
            return
        metric = [*(copy.stiffness * copy.weights for copy in self.copies), self.hold if self.is_anchored else 0.0]
        measured = [np.sqrt(own) * move[rows] for own, rows in zip(metric, self.stretches)]
        state[:] = mixer.next(state + move, np.concatenate(measured))

    def answers(self) -> Iterator[Answer]:
        """Each is within a tighter goal than the last."""
        self._prepare()
        state, goal = self._lay_out(), self.clock.tolerance
        move, measured = np.empty_like(state), self.stretches[len(self.copies)].stop
        mixer = Anderson(len(state), measured, MEMORY) if 0 < len(state) <= LARGEST_MIXED else None
        earlier = recent = np.zeros(self.model.n)
        figure, best, review, look, looked, reached = math.inf, math.inf, 4, 4, 0, 0
        for count in range(1, self.most + 1):
            x = self._sweep()
            self.clock.tick(partial(self._answer, x, earlier), figure)
            if count >= min(look, review):
                answer, primal, dual = self._measured(x, earlier)
                last, figure = figure, primal + dual
                best, reached = (figure, count) if figure < best / 2 else (best, reached)
                if not math.isfinite(x.sum()):
                    return
                if count > PATIENCE + 3 * reached:
                    break
                if figure <= goal:
                    yield answer
                    if (goal := goal / 2) < 1e-3 * self.clock.tolerance:
                        return
                # The next look is when the goal would be met at the present rate.
                due = (
                    math.log(figure / goal) / math.log(last / figure)
                    if goal < figure < last < math.inf
                    else 1e9 * (figure > goal)
                )
                look, looked = count + int(min(due * (count - looked) + 1, max(count / 8, 10))), count
            if count == review:
                review += max(int(0.4 * review), 4)
                earlier, recent = recent, (self.own.z if self.own else x).copy()
                if any([copy.review(dual) for copy in self.copies]):  # noqa: C419  Each must have its review.
                    self._prepare()
                    if mixer:
                        mixer.restart()
                    continue
            self._advance(state, move, x, mixer)
        yield self._answer(self._sweep(), earlier)._replace(status=Status.FEASIBLE)

    def _answer(self, x: Array, earlier: Array) -> Answer:
        return self._measured(x, earlier)[0]

    def _measured(self, x: Array, earlier: Array) -> tuple[Answer, float, float]:
        """The answer so far, and two relative errors: the duality gap, or what is unmet; and what is unbalanced,
        also as a gap, at the distance that the unknowns have lately travelled."""
        model, penalty, x = self.model, self.penalty, self.own.z if self.own else x
        duals = {copy.piece: y for copy, y in zip(self.few, self.duals) if isinstance(copy.piece, Piece)}
        size, gaps, unmet = abs(penalty.value(x)) + abs(float(model.cost @ x)) + TINY, {}, {}
        for copy in self.every:
            is_copied = copy in self.copies
            if not isinstance(piece := copy.piece, Piece):
                gaps[copy] = abs(float(copy.y @ (copy.image - x)))
                continue
            image = copy.image if is_copied and not (self.own or copy in self.few) else copy.map(x)
            if isinstance(piece, Square) and not is_copied:
                duals[piece], size = (local := piece.at(image)).gradient, size + local.value
                continue
            duals[piece] = y = copy.y if is_copied else duals[piece]
            if piece.is_set:
                miss = image - copy.z if is_copied else image
                whole = _length(image) + _length(copy.offset) + 1e-2 * copy.gain * _length(x) + TINY
                gaps[copy], unmet[copy] = abs(float(y @ miss)), _length(miss) / whole
            else:
                gaps[copy], value = piece.gap(image, copy.z, y)
                size += abs(value)
        if not math.isfinite(size):  # The point is not yet in the domain of every piece.
            return Answer(x.copy(), duals), 1.0, 0.0
        primal = max(sum(gaps.values()) / size, *unmet.values(), 0.0)
        for copy in self.copies:
            copy.error = min(math.prod(copy.norms(copy.image - copy.z, copy.y)) / size + unmet.get(copy, 0), primal)
        if self.own:  # What the others do not explain comes from taking its copy for the answer.
            self.own.error = max(primal - sum(copy.error for copy in self.copies[:-1]), self.own.error)
        pulls = [model.cost, *(piece.map.transposed(y) for piece, y in duals.items())]
        left, parts = penalty.balanced(x, sum(pulls[1:], pulls[0]))
        duals |= penalty.duals(parts)
        left, price = model.absorbed(left, duals)
        dual = 0.0
        if left.any():
            priced = abs(float(left @ x)) + 3 * float(np.abs(left) @ np.abs(x - earlier))
            dual = max(priced / size, 3 * _length(left) / (sum(map(_length, pulls)) + TINY))
            for piece in duals:  # A matrix norm's dual ball is wide in any one entry, so it hides the rest best.
                if (
                    isinstance(piece, Nuclear)
                    and isinstance(piece.map, Choice)
                    and isinstance(piece.map.index, slice)
                    and np.all(piece.map.scale)
                ):
                    duals[piece] = duals[piece] - left[piece.map.index] / piece.map.scale
                    break
        return Answer(x.copy(), duals), primal, dual + price / size


def _row_weights(piece: Piece) -> Factor:
    return piece.curvature if isinstance(piece, Square) and np.ndim(piece.curvature) else 1.0
