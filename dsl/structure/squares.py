"""A long array of convex or concave quadratics as sums of squares, with all its Hessians found at once."""

from __future__ import annotations

import numpy as np

from plainopt.dsl.calculus.layout import Jacobians, Layout
from plainopt.dsl.core.arithmetic import NOTHING, SQUARE
from plainopt.dsl.core.linear import broadcast, concatenate, flatten, gather, reshape, total
from plainopt.dsl.core.matrix import Array, Sparse
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.core.tree import Node, Rewriter, constant
from plainopt.dsl.core.values import Facts, Values
from plainopt.dsl.structure.quadratics import FAR, ROUNDING, unknowns_in

MOST_COEFFICIENTS = 2 * 10**7


def as_squares(node: Node, facts: Facts) -> Node | None:
    """±‖F z‖² + qᵀz + c for each entry, where z are the unknowns that it uses."""
    layout = Layout(unknowns_in(node))
    sign = facts.ask(lambda values: _likely_sign(node, layout, values))
    if not sign or (table := facts.ask(lambda values: _table(sign * node, layout, values))) is None:
        return None
    z = gather(concatenate([flatten(variable) for variable in layout.variables]), table[:, 0].astype(np.intp))
    images = PRODUCT(constant(table[:, 2:].copy()), reshape(z, (*z.shape, 1)))
    varying = total(SQUARE(images), [1, 2]) + total(constant(table[:, 1].copy()) * z, [1])
    at_zero = Rewriter(replace={variable: broadcast(NOTHING, variable.shape) for variable in layout.variables})
    return sign * reshape(varying, node.shape) + at_zero(node)


def _likely_sign(node: Node, layout: Layout, values: Values) -> int:
    """Of the curvature along a few directions: most arrays that have none are refuted at the cost of a value."""
    directions = np.random.default_rng(0).standard_normal((3, layout.size))
    bends = np.array([layout.at(values, FAR * direction)(node) for direction in directions])
    margin = ROUNDING * np.abs(bends).max()
    return 1 if bends.min() >= -margin else -1 if bends.max() <= margin else 0


def _table(node: Node, layout: Layout, values: Values) -> Array | None:
    """For each entry, if all are convex: a row of the places of z, a row of q, and the rows of F."""

    def jacobian(x: Array) -> Sparse:
        return Jacobians(layout, values)([node], layout.at(values, x))[0].sparse().tocsr()

    origin = jacobian(np.zeros(layout.size))
    pattern = (abs(origin) + abs(jacobian(FAR * np.random.default_rng(0).uniform(1, 2, layout.size)))) != 0
    counts = np.diff(pattern.indptr)
    if not (width := int(counts.max())) or node.size * width**2 > MOST_COEFFICIENTS:
        return None
    used = np.arange(width) < counts[:, None]
    places, rows = np.zeros(used.shape, np.intp), np.nonzero(used)[0]
    places[used] = pattern.indices

    def packed(matrix: Sparse) -> Array:
        entries = np.zeros(used.shape)
        entries[used] = np.ravel(matrix[rows, pattern.indices])
        return entries

    slopes, halves, colours = packed(origin), np.zeros((node.size, width, width)), _colours(pattern)
    for colour in range(colours.max() + 1):
        entry, slot = np.nonzero(used & (colours[places] == colour))
        halves[entry, slot] = (packed(jacobian(FAR * (colours == colour))) - slopes)[entry] / (2 * FAR)
    diagonal = np.einsum("kii->ki", halves)
    if not (np.isfinite(halves).all() and (diagonal > 0)[halves.any(axis=2)].all()):
        return None
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1))[:, None, :]
    eigenvalues, vectors = np.linalg.eigh(halves / scale / scale.swapaxes(1, 2))
    if eigenvalues.min() < -ROUNDING:
        return None
    roots = np.sqrt(np.where(eigenvalues > 1e-15 * width, eigenvalues, 0))
    factors = roots[:, :, None] * vectors.swapaxes(1, 2) * scale
    return np.concatenate([places[:, None], slopes[:, None], factors], axis=1)


def _colours(pattern: Sparse) -> Array:
    """No entry uses two unknowns of one colour, so one Jacobian shows what each of them does."""
    meets, colours = (pattern.T @ pattern).tocsr(), [-1] * pattern.shape[1]
    for k in range(len(colours)):
        taken = {colours[other] for other in meets.indices[meets.indptr[k] : meets.indptr[k + 1]].tolist()}
        colours[k] = next(colour for colour in range(len(taken) + 1) if colour not in taken)
    return np.array(colours)
