"""All that acts on the unknowns themselves, with one prox: kinks, groups, the box, and one family of limits."""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np

from plainopt.backends.proximal.composite import Composite
from plainopt.backends.proximal.maps import Blocks, Choice, Factor
from plainopt.backends.proximal.pieces import Ball, Kinked, Norm, Piece, Square
from plainopt.backends.proximal.roots import Multipliers
from plainopt.dsl.atoms.reductions import Norm2
from plainopt.dsl.core.matrix import Array


class Weights(NamedTuple):
    """Of x, of |x − centre|, of (x − centre)², and of the length of x's group; None where there are none."""

    linear: Array | None = None
    kink: Array | None = None
    square: Array | None = None
    group: Array | None = None

    def plus(self, other: Weights, factor: Factor = 1.0) -> Weights:
        return Weights(*[a if b is None else factor * b if a is None else a + factor * b for a, b in zip(self, other)])


class Limit(NamedTuple):
    """On each segment of the unknowns, the sum under these weights is at most its radius, or equal to it."""

    piece: Piece
    weights: Weights
    segment: Array
    radius: Array


class Parts(NamedTuple):
    """A subgradient at x: the slopes of the kinks, and the groups' unit vectors."""

    x: Array
    slopes: Array | None
    directions: Array | None


class Penalty:
    """`rest` are the pieces that it could not take. An unknown that is in no group is alone in one of weight 0."""

    def __init__(self, model: Composite) -> None:
        self.n, self.lower, self.upper = model.n, model.lower, model.upper
        self.boxed = bool(np.isfinite(model.lower).any() or np.isfinite(model.upper).any())
        self.weights = Weights()
        self.limit: Limit | None = None
        self.centre: Array | None = None
        self.groups: Array | None = None
        self.taken: list[Piece] = []
        self.rest: list[Piece] = []
        for piece in sorted(model.pieces, key=lambda piece: piece.is_set):
            before = dict(vars(self))
            if not (self._take(piece) and self._has_prox()):
                vars(self).update(before)
                self.rest.append(piece)
            else:
                self.taken.append(piece)
        if self.groups is not None:
            self.groups = np.unique(self.groups, return_inverse=True)[1]

    def _take(self, piece: Piece) -> bool:
        if not piece.is_set:
            if isinstance(piece, Square) or not (own := self._weights_of(piece)):
                return False
            self.weights = self.weights.plus(own)
            return True
        if self.limit is None and isinstance(piece, Ball) and piece.radius.size == 1:
            weights = Weights()
            for inner in piece.inner:
                if not (own := self._weights_of(inner)) or np.any((inner.map.scale == 0) & (inner.map.offset != 0)):  # type: ignore[attr-defined]
                    return False
                weights = weights.plus(own)
            shift = 0.0 if weights.linear is None or self.centre is None else weights.linear @ self.centre
            self.limit = Limit(piece, weights, np.zeros(self.n, np.intp), piece.radius.reshape(1) + shift)
            self.multipliers = Multipliers(1, signed=False)
            return True
        if self.limit is None and isinstance(piece, Kinked) and isinstance(piece.map, Blocks):
            if (
                piece.map.stored > 4 * self.n
                or np.bincount((rows := piece.map.sparse().tocoo()).col, minlength=1).max() > 1
            ):
                return False
            segment, linear = np.zeros(self.n, np.intp), np.zeros(self.n)
            segment[rows.col], linear[rows.col] = rows.row, rows.data
            self.limit = Limit(piece, Weights(linear), segment, np.zeros(piece.map.height) - piece.map.offset)
            self.multipliers = Multipliers(piece.map.height, signed=piece.is_equation)
            return self.groups is None or piece.map.height == 1
        return False

    def _weights_of(self, piece: Piece) -> Weights | None:
        if not isinstance(choice := piece.map, Choice):
            return None
        if isinstance(piece, Kinked) and self._centred(choice):
            middle = choice.gathered((piece.high + piece.low) / 2 * choice.scale)
            kink = choice.gathered((piece.high - piece.low) / 2 * np.abs(choice.scale))
            return Weights(middle if middle.any() else None, kink)
        if isinstance(piece, Square) and self._centred(choice):
            return Weights(square=choice.squares(piece.curvature / 2))
        if not (isinstance(piece, Norm) and type(piece.atom) is Norm2) or np.any(choice.offset):
            return None
        members = piece.shaped(choice.positions).reshape(-1, piece.node.children[0].shape[-1])
        scales = piece.shaped(np.broadcast_to(np.abs(choice.scale), choice.height)).reshape(members.shape)
        groups = np.arange(self.n) if self.groups is None else self.groups.copy()
        is_new = np.bincount(groups)[groups[members]].max() == 1 and np.bincount(members.ravel()).max() == 1
        if not (is_new and (scales == scales[:, :1]).all()):
            return None
        weights = np.zeros(self.n)
        groups[members], weights[members] = members[:, :1], piece.weight.reshape(-1, 1) * scales
        self.groups = groups
        return Weights(group=weights)

    def _centred(self, choice: Choice) -> bool:
        """Whether its rows vanish where those taken before do."""
        if self.centre is None and not np.any(choice.offset):
            return True
        used = np.broadcast_to(choice.scale != 0, choice.height)
        index = choice.index if used.all() else choice.positions[used]
        own = np.broadcast_to(-choice.offset / choice.scale, choice.height)[slice(None) if used.all() else used]
        before = np.zeros(self.n) if self.centre is None else self.centre
        self.centre = before.copy()
        self.centre[index] = own
        settled = self.weights.kink is not None and (self.centre != before)[self.weights.kink > 0].any()
        return not settled and np.array_equal(self.centre[index], own)

    def _has_prox(self) -> bool:
        """A group is shrunk last, which is right if all else on its members is a cone's, or the same on all."""
        weights = self.weights.plus(self.limit.weights) if self.limit else self.weights
        if weights.group is None:
            return True
        inside = weights.group > 0
        cones = (
            all(np.isin(side[inside], (0, sign * np.inf)).all() for side, sign in ((self.lower, -1), (self.upper, 1)))
            if self.boxed
            else True
        )
        return cones and weights.square is None and (self.centre is None or not self.centre[inside].any())

    @property
    def is_empty(self) -> bool:
        return not (self.taken or self.boxed)

    def covered(self) -> Array:
        """The unknowns that it acts on."""
        acts = np.isfinite(self.lower) | np.isfinite(self.upper)
        for array in (*self.weights[1:], *(self.limit.weights if self.limit else ())):
            acts = acts if array is None else acts | (array != 0)
        return np.asarray(acts)

    def restricted(self, chosen: Array, x: Array) -> Penalty:
        """To these unknowns, whole groups of them, with the others held at x."""

        def part(array: Array | None) -> Array | None:
            return None if array is None else array[chosen]

        own = copy.copy(self)
        own.n, own.lower, own.upper, own.centre = len(chosen), self.lower[chosen], self.upper[chosen], part(self.centre)
        own.weights = Weights(*map(part, self.weights))
        own.groups = None if self.groups is None else np.unique(self.groups[chosen], return_inverse=True)[1]
        if limit := self.limit:
            shares = self._shares(x, limit.weights)
            shares[chosen] = 0
            radius = limit.radius - np.bincount(limit.segment, shares, len(limit.radius))
            own.limit = Limit(limit.piece, Weights(*map(part, limit.weights)), limit.segment[chosen], radius)
        return own

    def scaled(self, factor: float) -> Penalty:
        own = copy.copy(self)
        own.weights = Weights().plus(self.weights._replace(linear=None), factor)._replace(linear=self.weights.linear)
        return own

    def evened(self, metric: Array) -> Array:
        """The largest entry of each group for all its members, as the prox needs it."""
        if self.groups is None:
            return metric
        largest = np.zeros(self.n)
        np.maximum.at(largest, self.groups, metric)
        return largest[self.groups]

    def lengths(self, x: Array) -> Array:
        """For each unknown, that of its group."""
        assert self.groups is not None
        return np.sqrt(np.bincount(self.groups, x * x))[self.groups]

    def off_centre(self, x: Array) -> Array:
        return x if self.centre is None else x - self.centre

    def _shares(self, x: Array, weights: Weights) -> Array:
        linear, kink, square, group = weights
        away = self.off_centre(x)
        shares = np.zeros(len(x)) if kink is None else kink * np.abs(away)
        if linear is not None:
            shares += linear * x
        if square is not None:
            shares += square * away * away
        if group is not None:
            shares += group * x * _over(x, self.lengths(x))
        return shares

    def value(self, x: Array) -> float:
        linear, kink, _, group = self.weights
        value = 0.0 if kink is None else kink @ np.abs(self.off_centre(x))
        value += 0.0 if linear is None else linear @ x
        return float(value if group is None else value + self._shares(x, Weights(group=group)).sum())

    def excess(self, x: Array) -> tuple[Array, Array]:
        """Over each limit, and the size of its terms."""
        assert self.limit
        _, weights, segment, radius = self.limit
        shares = self._shares(x, weights)
        sums, sizes = (np.bincount(segment, own, len(radius)) for own in (shares, np.abs(shares)))
        return sums - radius, sizes + np.abs(radius)

    def in_force(self, multipliers: Array | None = None) -> Weights:
        """Its own weights, and those of the limits under their multipliers."""
        if not self.limit:
            return self.weights
        found = self.multipliers.value if multipliers is None else multipliers
        return self.weights.plus(self.limit.weights, found[self.limit.segment] if len(found) > 1 else found[0])

    def nearest(self, v: Array) -> Array:
        """The point within the box and the limits."""
        plain = copy.copy(self)
        plain.weights = Weights()
        if self.limit:
            plain.multipliers = Multipliers(len(self.limit.radius), signed=self.multipliers.floor < 0)
        return plain.prox(v, 1.0)

    def prox(self, v: Array, step: Factor) -> Array:
        if not self.limit:
            return self._shrunk(v, step, self.weights)
        x, sizes = v, [np.abs(array) for array in self.limit.weights if array is not None]

        def excess(multipliers: Array) -> tuple[Array, Array]:
            nonlocal x
            x = self._shrunk(v, step, self.in_force(multipliers))
            return self.excess(x)

        self.multipliers.search(excess, lambda: float(np.abs(v).max() or 1) / float(np.max(step * sum(sizes)) or 1))
        return x

    def _shrunk(self, v: Array, step: Factor, weights: Weights) -> Array:
        linear, kink, square, group = weights
        x = self.off_centre(v if linear is None else v - step * linear)
        if kink is not None:
            reach = step * kink
            kept = np.minimum(x, reach)
            x = np.subtract(x, np.maximum(kept, np.negative(reach, out=reach), out=kept), out=kept)
        if square is not None:
            x = x / (1 + 2 * step * square)
        if self.centre is not None:
            x = x + self.centre
        if self.boxed:
            x = np.minimum(np.maximum(x, self.lower), self.upper)
        if group is not None:
            x = x * np.maximum(1 - _over(step * group, self.lengths(x)), 0) + 0.0
        return x

    def balanced(self, x: Array, gradient: Array) -> tuple[Array, Parts]:
        """The shortest sum of the gradient and a subgradient at x, and that subgradient."""
        return self._balanced(x, gradient, self.in_force())

    def _balanced(self, x: Array, gradient: Array, weights: Weights) -> tuple[Array, Parts]:
        linear, kink, square, group = weights
        away, slope, directions = self.off_centre(x), None, None
        left = gradient if linear is None else gradient + linear
        if square is not None:
            left = left + 2 * square * away
        if group is not None:
            directions = _over(x, lengths := self.lengths(x))
            left = left + group * directions
        if kink is not None:
            slope, off = np.minimum(-np.minimum(left, kink), kink), np.flatnonzero(away != 0)
            slope[off] = np.copysign(kink[off], away[off])
            left = left + slope
        if self.boxed:
            left = np.where(np.where(left > 0, x <= self.lower, x >= self.upper), 0, left)
        if group is not None:
            pulled = np.where(lengths == 0, -_over(left, np.maximum(self.lengths(left), group)), 0)
            left, directions = left + group * pulled, directions + pulled
            left[(lengths == 0) & (self.lengths(left) <= 1e-14 * group)] = 0
        return left, Parts(x, slope, directions)

    def moving(self, x: Array) -> Array:
        """The unknowns that are on no kink and no bound."""
        _, kink, _, group = self.in_force()
        free = np.ones(len(x), bool) if kink is None else (self.off_centre(x) != 0) | (kink == 0)
        if self.boxed:
            free &= (self.lower < x) & (x < self.upper)
        return free if group is None else free & ((self.lengths(x) > 0) | (group == 0))

    def unsettled(self, x: Array, gradient: Array, share: float) -> Array:
        """The unknowns that move, or would if their gradient changed by this share. So does any that has no kink."""
        _, kink, _, group = self.in_force()
        weight = sum((array for array in (kink, group) if array is not None), np.zeros(self.n))
        change = share * np.copysign(weight, gradient)
        more, less = (self.balanced(x, gradient + own)[0] for own in (change, -change))
        return np.asarray((more != 0) | (less != 0) | (weight == 0))

    def edges(self, x: Array) -> tuple[Array, Array]:
        """The bounds or kinks on either side of each unknown."""
        if (kink := self.in_force().kink) is None:
            return self.lower, self.upper
        centre, away = 0.0 if self.centre is None else self.centre, self.off_centre(x) * (kink > 0)
        return np.maximum(self.lower, np.where(away > 0, centre, -np.inf)), np.minimum(
            self.upper, np.where(away < 0, centre, np.inf)
        )

    def curvature(self, x: Array) -> Array:
        """The Hessian, away from the kinks."""
        _, _, square, group = self.in_force()
        matrix = np.diag(np.zeros(self.n) if square is None else 2 * square)
        if group is not None and self.groups is not None:
            unit, same = _over(x, lengths := self.lengths(x)), self.groups[:, None] == self.groups
            matrix += _over(group, lengths) * same * (np.eye(self.n) - np.outer(unit, unit))
        return matrix

    def normals(self, x: Array) -> Array:
        """The gradients of the limits that hold with equality."""
        if not self.limit:
            return np.zeros((0, self.n))
        slope = self._balanced(x, np.zeros(self.n), self.limit.weights)[0]
        active = np.flatnonzero(self.multipliers.value > self.multipliers.floor)
        return np.asarray(
            slope * (self.limit.segment == np.intersect1d(active, self.limit.segment[slope != 0])[:, None])
        )

    def duals(self, parts: Parts) -> dict[Piece, Array]:
        found: dict[Piece, Array] = {}
        if parts.slopes is not None:
            parts = parts._replace(slopes=_over(parts.slopes, self.in_force().kink))
        for piece in self.taken:
            if isinstance(piece, Ball):
                piece.multipliers, piece.step = self.multipliers, 1.0
                own = [_dual(inner, parts) for inner in piece.inner]
                found[piece] = self.multipliers.value[0] * np.concatenate(own)
            else:
                found[piece] = self.multipliers.value if piece.is_set else _dual(piece, parts)
        return found


def _dual(piece: Piece, parts: Parts) -> Array:
    """Here the slopes are shares from -1 to 1 of the kinks' weights."""
    choice = piece.map
    assert isinstance(choice, Choice)
    sign = np.sign(choice.scale)
    if isinstance(piece, Square):
        return np.asarray(piece.curvature * choice(parts.x))
    if isinstance(piece, Kinked):
        assert parts.slopes is not None
        signs = parts.slopes[choice.index] * sign
        if np.ndim(choice.scale):  # A row that no unknown moves has the slope of its constant.
            signs = np.where(sign == 0, np.sign(choice.offset), signs)
        return np.asarray((piece.high + piece.low) / 2 + (piece.high - piece.low) / 2 * signs)
    assert isinstance(piece, Norm) and parts.directions is not None
    return piece.flat(piece.weight[..., None] * piece.shaped(parts.directions[choice.index] * sign))


def _over(a: Factor, b: Factor) -> Array:
    """a / b, where b is not negative, and a finite number where b is 0."""
    return a / np.maximum(b, 1e-200)  # type: ignore[no-any-return]
