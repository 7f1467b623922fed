"""A count of inliers as rows of residuals, each with a threshold and a weight; and the set that the unknowns lie in."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from plainopt.backends.numerics.job import Job
from plainopt.backends.search.consensus.batches import Batched, Evaluator, Rows
from plainopt.backends.search.manifolds.geometry import polar
from plainopt.dsl.atoms.penalties import Inlier
from plainopt.dsl.atoms.piecewise import ABS, POSITIVE
from plainopt.dsl.atoms.reductions import Norm2
from plainopt.dsl.core.arithmetic import DIVIDE, MINUS_ONE, NOTHING, ONE, SQUARE, Power, summands
from plainopt.dsl.core.linear import Broadcast, Sum, broadcast, concatenate, flatten, reshape, stack, swap_last
from plainopt.dsl.core.matrix import BLOCK_ROWS, Array
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.core.tree import Node, Rewriter, constant, varies, walk
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.coordinates import spelt_out
from plainopt.dsl.structure.form import Cone, terms_of
from plainopt.dsl.structure.spellings import as_rows, scaled, smooth_modulus

MOST_UNKNOWNS = 300  # Each hypothesis costs a dense factorisation.
MOST_PROJECTIONS = 30
EXACT = 1e-11  # Of the size of a constraint's terms.
LEAST_THRESHOLD = 1e-100


class Count(NamedTuple):
    """`threshold` and `weight` are scalars, or have an entry for each row."""

    residual: Batched  # [rows, width]
    cleared: Batched | None  # The residual times its one divisor, which may be affine where the residual is not.
    threshold: Node
    weight: Node
    limits: Batched | None  # The equations, then the inequalities.
    equations: int


def count_of(structure: Structure) -> Count | None:
    form, problem = structure.form, structure.problem
    if not structure.terms or any(type(node.op) is not Inlier for _, node in structure.terms):
        return None
    if structure.integers or structure.semidefinite or form.layout.size > MOST_UNKNOWNS:
        return None
    # As written, since the normal form hides the rows behind a selection of those whose weight is not 0.
    spelt = spelt_out(form.coordinates)
    terms = terms_of(Rewriter(replace=spelt)(problem.objective) if spelt else problem.objective)
    if any(type(node.op) is not Inlier or not node.size for _, node in terms):
        return None
    sign = ONE if problem.maximize else MINUS_ONE
    found = [(*_rows(node), _for_each_row(sign * weight, node)) for weight, node in terms]
    residual, threshold, weight = found[0]
    if len(found) > 1:
        width = max(r.shape[1] for r, _, _ in found)
        residual = concatenate([_widened(r, width) for r, _, _ in found])
        threshold, weight = (concatenate([broadcast(f[k], f[0].shape[:1]) for f in found]) for k in (1, 2))
    equations = [flatten(c.argument) for c in form.general if c.cone is Cone.ZERO]
    equations += [
        flatten(PRODUCT(swap_last(c.node), c.node) - constant(np.eye(c.node.shape[-1])))
        for c in form.coordinates
        if c.variable.rotation
    ]
    limits = equations + [flatten(c.argument) for c in form.general if c.cone is not Cone.ZERO]
    if any(not node.degree for node in (residual, *limits)):
        return None
    divisor = _divisor(residual)
    return Count(
        Batched(residual, form.layout),
        Batched(residual * divisor, form.layout) if divisor else None,
        threshold,
        weight,
        Batched(concatenate(limits), form.layout) if limits else None,
        sum(node.size for node in equations),
    )


def _for_each_row(part: Node, count: Node) -> Node:
    return flatten(broadcast(part, count.shape)) if part.shape else part


def _widened(residual: Node, width: int) -> Node:
    height, own = residual.shape
    return residual if own == width else concatenate([residual, broadcast(NOTHING, (height, width - own))], 1)


def _rows(count: Node) -> tuple[Node, Node]:
    """The residuals below any lengths, which have a kink just where a sample is fitted; and the threshold."""
    size, threshold = count.children
    divisor = POSITIVE(threshold) if threshold.degree else None
    threshold = ONE if divisor else threshold
    while True:
        factor, core = scaled(size)
        core = smooth_modulus(core)
        op, inner = core.op, core.children[0] if core.children else core
        if factor.complex or (core.complex and not isinstance(op, Norm2)):
            break
        if op is ABS or (isinstance(op, Power) and op.exponent == 0.5 and not divisor and _is_squared(inner)):
            size, threshold = inner, threshold / ABS(factor) if factor is not ONE else threshold
            threshold = threshold if op is ABS else threshold * ABS(threshold)
            continue
        if isinstance(op, Norm2) or (not divisor and _is_squared(core)):
            threshold = threshold / ABS(factor) if factor is not ONE else threshold
            if isinstance(op, Sum):
                inner, threshold = as_rows(inner.children[0], op.axes), threshold**0.5
            elif not isinstance(op, Norm2):
                inner, threshold = stack([term.children[0] for _, term in summands(core)], -1), threshold**0.5
            return _table(inner, divisor, count), _for_each_row(threshold, count)
        break
    return _table(reshape(size, (*size.shape, 1)), divisor, count), _for_each_row(threshold, count)


def _is_squared(node: Node) -> bool:
    terms = summands(node.children[0] if isinstance(node.op, Sum) else node)
    squares = all(sign > 0 and term.op is SQUARE for sign, term in terms)
    return squares and not node.complex and (len(terms) == 1 or not isinstance(node.op, Sum))


def _table(rows: Node, divisor: Node | None, count: Node) -> Node:
    rows = rows / reshape(divisor, (*divisor.shape, 1)) if divisor else rows
    return reshape(broadcast(rows, (*count.shape, rows.shape[-1])), (count.size, rows.shape[-1]))


def _divisor(residual: Node) -> Node | None:
    found = {n.children[1] for n in walk([residual], enter=varies) if n.op is DIVIDE and n.children[1].degree}
    found = {node.children[0] if isinstance(node.op, Broadcast) else node for node in found}
    if len(found) != 1 or (divisor := found.pop()).complex:
        return None
    if divisor.size in (1, residual.shape[0]):
        return reshape(divisor, (divisor.size, 1))
    return divisor if divisor.shape == residual.shape else None


def linearised(function: Evaluator, x: Array, steps: Array) -> tuple[Array, Array]:
    """At each of the points: the flattened value, and the Jacobian's transpose by differences."""
    count, n = x.shape
    values = function(x[:, None] + steps[:, None] * np.eye(n + 1, n, -1)).reshape(count, n + 1, -1)
    return values[:, 0], finite((values[:, 1:] - values[:, :1]) / steps[:, :, None])


def finite(array: Array) -> Array:
    return array if np.isfinite(array.sum()) else np.nan_to_num(array, nan=0.0, posinf=0.0, neginf=0.0)


def lengths(array: Array) -> Array:
    """Along the last axis."""
    return np.abs(array[..., 0]) if array.shape[-1] == 1 else np.asarray(Norm2().value(array))


class Region:
    """The bounds, the constraints and the rotations."""

    def __init__(self, job: Job, count: Count) -> None:
        form = job.structure.form
        self.lower, self.upper, self.equations = job.box.lower, job.box.upper, count.equations
        self.limits = count.limits and count.limits.on(job.values, slice(None))
        self.bounded = bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())
        self.rotations = [
            (form.layout.stretch(c.node), c.node.shape[-1]) for c in form.coordinates if c.variable.rotation
        ]

    def steps(self, x: Array, share: float = 1e-7) -> Array:
        """For differences: away from an upper bound, beyond which the residual may have no value."""
        size = np.abs(x)
        steps = share * np.maximum(size, np.where(size == 0, 1, 1e-3 * np.minimum(size.max(-1, keepdims=True), 1)))
        return np.where(x + steps > self.upper, -steps, steps) if self.bounded else np.asarray(steps)

    def active(self, x: Array) -> tuple[Array, Array, Array, Array]:
        """The constraints' values, their gradients as columns, the sizes of their terms, and which of them bind."""
        assert self.limits
        value, slopes = linearised(self.limits, x, self.steps(x))
        size = np.abs(slopes).max(1) * np.abs(x * slopes.any(2)).max(1, keepdims=True)
        size = np.minimum(size, 1e3 * (np.abs(x)[:, None] @ np.abs(slopes))[:, 0] + 1e-3 * size)
        binds = ~(value < -1e3 * EXACT * size)
        binds[:, : self.equations] = True
        return value, slopes, size, binds

    def nearest(self, x: Array) -> Array:
        """A point of the region near each of these, by Newton's method; NaN where none is found."""
        x = np.clip(x, self.lower, self.upper) if self.bounded else x
        if not self.limits:
            return x
        x = x.copy()
        for stretch, d in self.rotations:
            x[:, stretch] = polar(finite(x[:, stretch]).reshape(-1, d, d), proper=True).reshape(len(x), -1)
        left = np.arange(len(x))
        for _ in range(MOST_PROJECTIONS):
            own = np.clip(x[left], self.lower, self.upper)
            value, slopes, size, binds = self.active(own)
            value[:, self.equations :] = np.maximum(value[:, self.equations :], 0)
            x[left], off = own, ~(np.abs(value) <= EXACT * size).all(1)
            if not len(left := left[off]):
                return x
            own, value, slopes = own[off], finite(value[off]), (slopes * binds[:, None])[off]
            push = -(slopes @ value[..., None])[..., 0]
            slopes[((own <= self.lower) & (push < 0)) | ((own >= self.upper) & (push > 0))] = 0
            gram = slopes.swapaxes(1, 2) @ slopes
            gram += (1e-10 * gram + 1e-200) * np.eye(gram.shape[1])
            x[left] = own - (slopes @ np.linalg.solve(gram, value[..., None]))[..., 0]
        x[left] = np.nan
        return x


class Tally:
    """A count with this solve's data. Residuals are in units of their thresholds, so an inlier is no longer than 1."""

    def __init__(self, job: Job, count: Count) -> None:
        self.count, self.values = count, job.values
        self.height, self.width = count.residual.root.shape
        threshold, self.weight = job.values(count.threshold), job.values(count.weight)
        self.unit = 1 / np.maximum(threshold, LEAST_THRESHOLD)
        if (empty := ~(threshold >= 0)).any():
            self.unit, self.weight = np.where(empty, 0, self.unit), np.where(empty, 0, self.weight)
        self.total = float(self.weight.sum() if self.weight.shape else self.weight * self.height)
        self._cumulative = np.cumsum(self.weight) if self.weight.shape else None

    def on(self, rows: Rows, *, cleared: bool = False) -> Evaluator:
        function = ((cleared and self.count.cleared) or self.count.residual).on(self.values, rows)
        unit = self.unit[rows][..., None, :, None] if self.unit.shape else self.unit
        return lambda x: function(x) * unit

    def weights(self, rows: Rows) -> Array:
        return np.broadcast_to(self.weight, self.height)[rows]

    def drawn(self, random: np.random.Generator, samples: int, size: int) -> Array:
        """With chances in proportion to the weights, so that a plain share of the rows estimates the weighted one."""
        if self._cumulative is not None:
            return np.asarray(self._cumulative.searchsorted(random.random((samples, size)) * self._cumulative[-1]))
        if samples > 1 and size <= self.height < 2 * size**2:  # Many samples would hold a row twice.
            return random.random((samples, self.height)).argpartition(size - 1, 1)[:, :size]
        return random.integers(self.height, size=(samples, size))

    def sizes(self, x: Array) -> Array:
        """Of all rows at one point, in blocks that stay in the cache."""
        step = self.height if self.count.residual.whole > BLOCK_ROWS else 2 * BLOCK_ROWS
        sizes = np.empty(self.height)
        for first in range(0, self.height, step):
            rows = slice(first, first + step)
            sizes[rows] = lengths(self.on(rows)(x[None, None])[0, 0])
        return sizes

    def share(self, sizes: Array) -> float:
        """The weight of the inliers, as a share of all."""
        inside = sizes <= 1
        if not self.weight.shape:
            return np.count_nonzero(inside) / self.height
        return 1 - float(self.weight @ ~inside) / self.total
