"""Which method takes a model with `norm0` or `rank`, or with a loss that levels off and a penalty."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from plainopt.backends.numerics.job import Job, declared_bounds
from plainopt.backends.proximal.affine import map_of, peeled
from plainopt.backends.proximal.maps import Blocks, Choice
from plainopt.backends.proximal.pieces import Ball, Kinked, Norm, Piece, Smooth, Square
from plainopt.backends.proximal.recognise import Unfit
from plainopt.backends.search.counting.counts import Parts, derived, parts_of, taker
from plainopt.backends.search.counting.projections import Projections
from plainopt.backends.search.counting.ranks import Matrices, Ranks
from plainopt.backends.search.counting.redescending import Redescending, levelling, stand_in
from plainopt.backends.search.counting.segments import Segments, Threshold
from plainopt.backends.search.counting.separation import Separation
from plainopt.backends.search.counting.subsets import Subsets
from plainopt.backends.search.counting.supports import Supports, Ties
from plainopt.backends.search.method import Method
from plainopt.dsl.atoms.matrices import Rank
from plainopt.dsl.atoms.piecewise import ABS
from plainopt.dsl.atoms.reductions import Norm2
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.core.arithmetic import SQUARE
from plainopt.dsl.core.limits import MOST_ENTRIES
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node
from plainopt.dsl.structure.form import Cone


def recognised(job: Job) -> Method | None:
    structure = job.structure
    parts = structure.built(parts_of)
    if not (parts or structure.built(levelling)):
        return None
    if structure.integers or structure.rotations:
        return None
    try:
        if not parts:
            method = None if (convex := stand_in(job)).nonconvex else Redescending(job, convex)
            return method if method and method.losses else None
        if derived(job, parts.objective, parts.conditions).nonconvex:
            return None
        if len(parts.counts) > 1:
            return _separation(job, parts)
        if (terms := parts.counts[0].terms(job)) is None:
            return None
        if type(parts.counts[0].node.op) is Rank:
            return _of_rank(job, parts, *terms)
        return _of_entries(job, parts, *terms)
    except Unfit:
        return None


def _is_boxed(job: Job) -> bool:
    return bool(np.isfinite(job.box.lower).any() or np.isfinite(job.box.upper).any())


def _losses(job: Job, pieces: list[Piece]) -> list[Smooth]:
    """With their maps, if all are smooth entry by entry."""
    losses = [piece for piece in pieces if isinstance(piece, Smooth) and not piece.coupled]
    for loss in losses:
        loss.map = map_of(loss.argument, job.structure.form.layout, job.values)
    return losses if len(losses) == len(pieces) else []


def _ties(job: Job, argument: Node) -> Ties | None:
    """Only where zeros can be exact: each entry is an unknown less a level, a difference of two, or a row's length."""
    inner = argument.children[0] if type(argument.op) is Norm2 or argument.op is ABS else argument
    if inner.degree != 1:
        return None
    ((matrix, offset),) = Jacobians(job.structure.form.layout, job.values).affine([inner])
    rows = matrix.sparse()
    rows.sum_duplicates()
    rows.eliminate_zeros()
    lengths = np.diff(rows.indptr)
    used = np.flatnonzero(lengths)
    first, last, is_pair = rows.indptr[used], rows.indptr[used + 1] - 1, lengths[used] == 2
    is_difference = (rows.data[first] == -rows.data[last]) & (offset[used] == 0)
    level = (-offset[used] / rows.data[first]).real + 0.0
    if not len(used) or (inner.complex and offset.any()):
        return None
    owner = used // (inner.size // argument.size)
    if inner.complex and is_pair.all() and (rows.data[last] == 1j * rows.data[first]).all():
        return Ties(owner.repeat(2), rows.indices, np.full(rows.nnz, -1), np.zeros(rows.nnz))
    if lengths.max() > 2 or not (is_difference[is_pair].all() and (is_pair.all() or not is_pair.any())):
        return None
    return Ties(owner, rows.indices[first], np.where(is_pair, rows.indices[last], -1), level)


def _of_entries(job: Job, parts: Parts, prices: Array, most: int) -> Method | None:
    argument, n = parts.counts[0].argument, job.structure.form.layout.size
    if (ties := _ties(job, argument)) is None or any(c.cone is Cone.NEGATIVE_SEMIDEFINITE for c in parts.conditions):
        return None
    try:
        pieces, linear = parts.pieces(job)
        losses = [] if linear.degree or job.options.method == "reweighted" else _losses(job, pieces)
    except Unfit:
        losses = []
    row, first, second, level = ties
    is_plain = np.array_equal(row, np.arange(argument.size)) and len(np.unique(first)) == len(first) and not level.any()
    is_subset = is_plain and (second < 0).all()
    if losses and all(isinstance(loss, Square) and isinstance(loss.map, Choice) for loss in losses):
        weights, pull = np.zeros(n), np.zeros(n)
        for loss in losses:
            origin = loss.at(loss.map(np.zeros(n)))
            weights, pull = weights + loss.map.squares(origin.bend) / 2, pull - loss.map.transposed(origin.gradient) / 2
        targets = pull / np.where(weights > 0, weights, 1)
        if is_subset and ((job.box.lower <= 0) & (job.box.upper >= 0))[first].all():
            return Threshold(job, weights, targets, first, prices, most)
        is_chain = is_plain and len(first) == n - 1 and (second == first + 1).all()
        if is_chain and weights.any() and not _is_boxed(job):
            return Segments(job, weights, targets, prices[np.argsort(first)], most)
    if losses and is_subset and not _is_boxed(job) and all(_is_tractable(loss) for loss in losses):
        return Subsets(job, parts, losses, first, prices, most)
    convex = derived(job, parts.objective, parts.conditions)
    return Supports(job, parts, ties, prices, most) if taker(job, convex) else None


def _is_tractable(loss: Smooth) -> bool:
    """Defined at 0, where fits begin, and with a matrix that there is room for."""
    has_room = isinstance(loss.map, (Blocks, Choice)) or loss.map.height * loss.map.width <= MOST_ENTRIES / 10
    return has_room and bool(np.isfinite(loss.at(loss.map(np.zeros(loss.map.width)).copy()).gradient).all())


def _of_rank(job: Job, parts: Parts, prices: Array, most: int) -> Method | None:
    argument, layout, values = parts.counts[0].argument, job.structure.form.layout, job.values
    if argument.degree != 1:
        return None
    cones = [c for c in parts.conditions if c.cone is Cone.NEGATIVE_SEMIDEFINITE]
    probe = layout.at(values, np.random.default_rng(0).standard_normal(layout.size))
    own = [c for c in cones if np.array_equal(probe(c.argument), -probe(argument))]
    space = Matrices(
        map_of(argument, layout, values), argument.shape, is_complex=argument.complex, semidefinite=bool(own)
    )
    if not space.is_closed:
        return None
    rest = parts._replace(conditions=[c for c in parts.conditions if c not in own])
    with suppress(Unfit):
        losses, allowance = _smooth_form(job, rest, is_priced=bool(prices.any()))
        if losses and job.options.method != "projections":
            return Ranks(job, parts, space, losses, (prices.item(), most), allowance)
    method = Projections(job, rest, space, prices.item(), most)
    return method if taker(job, method.pulled(np.zeros(layout.size), 1.0)) else None


def _squared(job: Job, length: Piece) -> list[Smooth]:
    """The square of one Euclidean length; nothing for any other piece."""
    if not (isinstance(length, Norm) and type(length.atom) is Norm2 and length.node.size == 1):
        return []
    return _losses(job, [Square(SQUARE(length.argument), length.argument, length.weight**2, job.values)])


def _smooth_form(job: Job, parts: Parts, *, is_priced: bool) -> tuple[list[Smooth], float | None]:
    """Smooth losses that are all of the objective; or else all of the constraints, and what their sum may be."""
    simple = [c._replace(simple=False) for c in job.structure.form.conditions if c.simple]
    pieces, linear = parts._replace(conditions=parts.conditions + simple).pieces(job)
    if linear.degree or np.isfinite(job.shared(declared_bounds)).any():
        return [], None
    if all(isinstance(piece, Kinked) and piece.is_equation for piece in pieces):
        return _losses(job, [Square(SQUARE(p.argument), p.argument, np.ones(()), job.values) for p in pieces]), 0.0
    if len(pieces) == 1 and isinstance(ball := pieces[0], Ball) and ball.radius.size == 1:
        if len(ball.inner) == 1 and (squares := _squared(job, ball.inner[0])):
            return squares, ball.radius.item() * abs(ball.radius.item())
        return _losses(job, list(ball.inner)), ball.radius.item()
    if len(pieces) == 1 and not is_priced and (squares := _squared(job, pieces[0])):
        return squares, None
    return _losses(job, pieces), None


def _separation(job: Job, parts: Parts) -> Method | None:
    low, sparse, *others = sorted(parts.counts, key=lambda count: type(count.node.op) is not Rank)
    variables, terms = job.structure.form.layout.variables, (low.terms(job), sparse.terms(job))
    if others or parts.objective.degree or _is_boxed(job) or not (terms[0] and terms[1]):
        return None
    if type(low.node.op) is not Rank or type(sparse.node.op) is Rank:
        return None
    counted = low.argument, sparse.argument
    if len(variables) == 2 and {*variables} == {*counted} and [c.cone for c in parts.conditions] == [Cone.ZERO]:
        affine, factors = parts.conditions[0].argument, {}
    elif len(variables) == 1 and counted.count(variables[0]) == 1 and not parts.conditions:
        affine = counted[counted[0] is variables[0]]  # It stands for a second variable, and defines it.
        factors = {affine: -1.0}
    else:
        return None
    if affine.degree != 1 or affine.complex or any(v.shape != affine.shape for v in variables):
        return None
    summands, offset = peeled(affine, job.values)
    factors |= {node: float(factor) for factor, node in summands if np.ndim(factor) == 0 and factor}
    if len(summands) != len(variables) or {*factors} != {*counted}:
        return None
    whole = np.broadcast_to(-offset / factors[low.argument], affine.size).reshape(affine.shape)
    factor = factors[sparse.argument] / factors[low.argument]
    return Separation(
        job, parts, whole, factor, (low.argument, terms[0][0].item(), terms[0][1]), (sparse.argument, *terms[1])
    )
