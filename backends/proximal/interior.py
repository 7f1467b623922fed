"""Squares, losses that are linear in pieces, and linear constraints: Mehrotra's interior point.

Each row r of a kinked piece has a dual y between two slopes, and is the difference of two parts that are not negative:
one may be positive only where y is at its upper slope, the other at its lower. It needs few unknowns or few rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from plainopt.backends.numerics.quadratics import TINY, unit_scale
from plainopt.backends.proximal.clock import Clock
from plainopt.backends.proximal.composite import Answer, Composite
from plainopt.backends.proximal.maps import Block, Blocks, Choice, Factor
from plainopt.backends.proximal.pieces import Kinked, Norm, Piece, Square
from plainopt.backends.proximal.systems import ByRows, ByUnknowns, Stack
from plainopt.dsl.atoms.piecewise import LARGEST
from plainopt.dsl.core.matrix import Array

MOST_STEPS = 80
WIDE = 0.6  # The rows' matrix is used if its order is below this share of the unknowns.
SIDES = np.array([[1.0], [-1.0]])


def is_piecewise(piece: Piece) -> bool:
    return isinstance(piece, (Kinked, Square)) or (
        isinstance(piece, Norm) and piece.atom is LARGEST and piece.node.size == 1
    )


def order_by_rows(model: Composite) -> int:
    """The rows that are no bound or penalty of one unknown, and the unknowns that have none."""
    free, order = np.isinf(model.lower) & np.isinf(model.upper), np.count_nonzero(model.lower == model.upper)
    for piece in model.pieces:
        if isinstance(piece, Norm):
            order += 1 + piece.map.height * (1 + piece.of_sizes)
        elif isinstance(piece.map, Choice) and not (isinstance(piece, Kinked) and piece.is_equation):
            free[piece.map.index] = False
        else:
            order += piece.map.height
    return int(order + np.count_nonzero(free))


class _Rows(NamedTuple):
    """The dual of `piece` is the sum of `sign` · y over its rows."""

    map: Choice | Blocks
    offset: Factor
    low: Factor
    high: Factor
    piece: Piece | None
    sign: float = 1.0


def _widened(piece: Piece, width: int, sign: float = 1.0, *further: Block) -> Choice | Blocks:
    if isinstance(piece.map, Choice) and not further:
        return Choice(piece.map.index, piece.map.scale, width)
    blocks = [block._replace(scale=sign * block.scale) for block in piece.map.explicit().blocks]
    return Blocks([*blocks, *further], piece.map.height, width)


class Interior:
    """A largest entry gets an unknown of its own, which is held above all the entries."""

    def __init__(self, model: Composite, clock: Clock) -> None:
        self.model, self.clock = model, clock
        peaks = [piece for piece in model.pieces if isinstance(piece, Norm)]
        self.n = n = model.n + len(peaks)
        self.cost = np.r_[model.cost, [float(piece.weight.sum()) for piece in peaks]]
        self.squares = [(piece, _widened(piece, n)) for piece in model.pieces if isinstance(piece, Square)]
        kinked = [piece for piece in model.pieces if isinstance(piece, Kinked)]
        rows = [_Rows(_widened(piece, n), piece.map.offset, piece.low, piece.high, piece) for piece in kinked]
        for k, piece in enumerate(peaks):
            peak = Block(np.ones((piece.map.height, 1)), model.n + k, -1.0)
            for sign in (1.0, -1.0)[: 1 + piece.of_sizes]:
                rows.append(_Rows(_widened(piece, n, sign, peak), sign * piece.map.offset, 0.0, np.inf, piece, sign))
        fixed = model.lower == model.upper
        for sign, side, chosen in ((-1.0, model.lower, ~fixed), (1.0, model.upper, ~fixed), (1.0, model.upper, fixed)):
            if len(index := np.flatnonzero(np.isfinite(side) & chosen)):
                least = -np.inf if chosen is fixed else 0.0
                rows.append(_Rows(Choice(index, sign, n), -sign * side[index], least, np.inf, None))
        self.rows = sorted(rows, key=lambda own: bool(np.isinf(own.low).all()))
        self.offset, low, high = (self._joined([own[k] for own in self.rows]) for k in (1, 2, 3))
        self.m = int(np.isfinite(low).sum())  # The equations follow so many rows.
        self.slopes = np.array([high, low])[:, : self.m]
        self.has = np.isfinite(self.slopes) & (high > low)[: self.m]
        curved = [(own, piece.curvature) for piece, own in self.squares]
        self.stack = Stack([own.map for own in self.rows], self.m, curved, n)
        self.system = ByRows(self.stack) if order_by_rows(model) < WIDE * n else ByUnknowns(self.stack)

    def _joined(self, parts: list[Factor]) -> Array:
        return np.concatenate([[], *(np.broadcast_to(part, own.map.height) for part, own in zip(parts, self.rows))])

    def _smooth(self, x: Array) -> tuple[float, Array]:
        """The size of the linear and the square terms, and their gradient."""
        size, gradient = float(np.abs(self.cost) @ np.abs(x)), self.cost
        for piece, own in self.squares:
            local = piece.at(own.times(x) + piece.map.offset)
            size, gradient = size + local.value, gradient + own.transposed(local.gradient)
        return size, gradient

    def _lengths(self) -> tuple[Array, Array]:
        """Of the rows, those of a matrix all alike, on unknowns in the units of its columns; and such a point."""
        data = (own.map.squares(1.0) for own in self.rows if isinstance(own.map, Blocks))
        probes = np.random.default_rng(0).standard_normal((4, self.n)) / unit_scale(sum(data, np.zeros(self.n)))
        squares = np.mean([self.stack.times(probe) ** 2 for probe in probes], axis=0)
        for own, rows in self.stack.parts:
            if isinstance(own, Blocks):
                squares[rows] = squares[rows].mean()
        return unit_scale(squares[: self.m]), probes[0]

    def _start(self) -> tuple[Array, Array, Array]:
        """A least-squares fit to all the rows, with parts and duals of the sizes that it shows."""
        m, (high, low), priced = max(self.m, 1), self.slopes, self.has.all(axis=0)
        lengths, probe = self._lengths()

        def level(sizes: Array, x: Array) -> float:
            """Of a part times its room. Constraints alone give no price, and a high guess is the sooner corrected."""
            return float(np.mean(((high - low) * sizes)[priced]) / 2 if priced.any() else self._smooth(x)[0]) or 1.0

        targets = [np.abs(p.map.offset).mean() / (np.abs(own.times(probe)).mean() or np.inf) for p, own in self.squares]
        typical = float(max(np.abs(self.offset[: self.m] / lengths).sum() / m, *targets, 0)) or 1.0
        self.system.weigh(level(typical * lengths, typical * probe) / (typical * lengths) ** 2)
        x = self.system.solved(self._smooth(np.zeros(self.n))[1], self.offset)[0]
        r = (self.stack.times(x) + self.offset)[: self.m]
        spread = lengths * (float(np.abs(r / lengths).sum() / m) + 1e-3 * typical)
        parts = (np.maximum(SIDES * r, 0) + spread) * self.has
        y = np.where(np.isfinite(high), (high + low) / 2, low + level(spread, x) / parts[1])
        return x, parts, np.r_[y, np.zeros(len(self.offset) - self.m)]

    def answers(self) -> Iterator[Answer]:
        m, has, goal = self.m, self.has, max(self.clock.tolerance**1.6, 1e-13)
        (x, parts, y), pairs, unmet = self._start(), max(int(has.sum()), 1), 1.0
        r, rooms = self.stack.times(x) + self.offset, np.where(has, SIDES * (self.slopes - y[:m]), 1)
        on_kink, first = np.zeros(m, bool), None
        for _ in range(MOST_STEPS):
            size, gradient = self._smooth(x)
            gap, size = float(np.vdot(parts, rooms)), size + float(np.abs(y[:m] * r[:m]).sum())
            first = first or gap + size
            answer, figure = partial(self._answer, x, y, on_kink), max(gap / (size + 1e-8 * first + TINY), unmet)
            if figure <= goal:
                yield answer()
                if (goal := figure / 100) < 1e-17:
                    return
            self.clock.tick(answer, figure)
            if not gap <= 1e12 * first:
                return
            stiffness, pull = (parts / rooms).sum(axis=0), gradient + self.stack.transposed(y)
            self.system.weigh(np.divide(1, stiffness, out=np.zeros(m), where=stiffness > 0))
            wanted = np.zeros_like(parts)  # Of each part times its room.
            for correcting in (False, True):
                aims = np.concatenate([r[:m] - wanted[0] / rooms[0] + wanted[1] / rooms[1], r[m:]])
                dx, dr, dy = self.system.solved(pull, aims)
                drooms = -SIDES * dy[:m] * has
                dparts = (wanted - parts * drooms) / rooms - parts
                shrinking = np.where(has, dparts / parts, 0), drooms / rooms
                reach = -min(shrinking[0].min(initial=0), shrinking[1].min(initial=0), -1e-9)
                share = min(1.0, (1 - min(0.01, max(figure, 1e-4)) * correcting) / reach)
                if not correcting:
                    left = float(np.vdot(parts + share * dparts, rooms + share * drooms)) / (gap + TINY)
                    level = max(left**3 * gap, 0.1 * (1 - share) * unmet * size)  # The gap must not outrun the rest.
                    wanted = (level / pairs - share * dparts * drooms) * has
            on_kink = (shrinking[0] <= shrinking[1]).all(axis=0) & has.any(axis=0)
            x, r, y, unmet = x + share * dx, r + share * dr, y + share * dy, unmet * (1 - share)
            parts, rooms = parts + share * dparts, rooms + share * drooms

    def _answer(self, x: Array, y: Array, on_kink: Array) -> Answer:
        """An unknown whose parts were shrinking faster than its dual's room is put exactly on its kink or bound."""
        x, duals = x.copy(), dict[Piece, Array]()
        for own, (_, rows) in zip(self.rows, self.stack.parts):
            if own.piece:
                duals[own.piece] = duals.get(own.piece, 0) + own.sign * y[rows]
            if isinstance(own.map, Choice):
                exact = (on_kink[rows] if rows.stop <= self.m else True) & np.broadcast_to(
                    own.map.scale != 0, own.map.height
                )
                x[own.map.positions[exact]] = (0.0 - self.offset[rows] / own.map.scale)[exact]
        return Answer(np.clip(x[: self.model.n], self.model.lower, self.model.upper), duals)
