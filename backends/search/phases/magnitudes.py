"""Reads a model as measured magnitudes of one linear map: |L x| or |L x|², fitted or required."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.optimality import Bounds
from plainopt.backends.proximal.affine import map_of
from plainopt.backends.proximal.maps import Map
from plainopt.backends.search.families import mixes
from plainopt.dsl.atoms.losses import Loss
from plainopt.dsl.atoms.piecewise import ABS
from plainopt.dsl.atoms.reductions import Norm2
from plainopt.dsl.atoms.transforms import Correlate
from plainopt.dsl.calculus.layout import Jacobians, Layout
from plainopt.dsl.calculus.smooth import Smooth
from plainopt.dsl.core.arithmetic import NOTHING, ONE, SQUARE, Imaginary, Real
from plainopt.dsl.core.linear import Concatenate, Reshape, broadcast, concatenate, flatten
from plainopt.dsl.core.matrix import Array, add_up
from plainopt.dsl.core.tree import Node, Rewriter, unknown, walk
from plainopt.dsl.core.values import Values
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.form import Cone, is_linear_in_children, sum_of
from plainopt.dsl.structure.spellings import is_simple


class Reading(NamedTuple):
    """A residual that is affine in |signal|^power, entry by entry.

    `residuals` have `leaf` in that place. Where the real and imaginary squares stand apart there is one for each, and
    the data must make them alike.
    """

    signal: Node
    power: int
    leaf: Node
    residuals: list[Node]
    weight: Node


class Pattern(NamedTuple):
    readings: list[Reading]
    signal: Node  # All of them, flat.
    penalty: Smooth | None
    supports: list[Node]  # Linear equations that may turn out to fix single unknowns.
    has_losses: bool
    has_matrix: bool  # Whether the map is made of stored matrices, and no transform.


class Measurements(NamedTuple):
    """The misfit is Σ weights · (|map(x)|^power − targets)². An entry that is not measured has weight 0."""

    map: Map
    dtype: type
    power: int
    weights: Array
    targets: Array
    bounds: Bounds

    @property
    def amplitudes(self) -> Array:
        return np.asarray(np.maximum(self.targets, 0) ** (1 / self.power))

    def forward(self, x: Array) -> Array:
        return self.map.times(x).view(self.dtype)

    def backward(self, z: Array) -> Array:
        return self.map.transposed(z.view(float))


def _whole(parts: list[Node]) -> Node | None:
    """The complex node of which these are the real and the imaginary part."""
    parts = [part.children[0] if type(part.op) is Reshape else part for part in parts]
    if len(parts) != 2 or {type(part.op) for part in parts} != {Real, Imaginary}:
        return None
    return parts[0].children[0] if parts[0].children == parts[1].children else None


def _reading(residual: Node, weight: Node) -> Reading | None:
    def is_open(node: Node) -> bool:
        return node.degree > 1 and is_linear_in_children(node)

    atoms = [node for node in walk([residual], enter=is_open) if node.degree and not is_open(node)]
    if not atoms or not all(node.degree > 1 and node.children[0].degree == 1 for node in atoms):
        return None
    first, inner = atoms[0], atoms[0].children[0]
    signal: Node | None = None
    if all(node.op is SQUARE for node in atoms) or (len(atoms) == 1 and first.op is ABS):
        signal = inner if len(atoms) == 1 else _whole([node.children[0] for node in atoms])
    elif len(atoms) == 1 and type(first.op) is Norm2 and isinstance(inner.op, Concatenate):
        signal = _whole(list(inner.children))
    if signal is None or residual.complex or any(node.size != signal.size for node in atoms) or not mixes(signal):
        return None
    leaf, zero = unknown(first.shape), broadcast(NOTHING, first.shape)
    residuals = [Rewriter(replace={node: leaf if node is own else zero for node in atoms})(residual) for own in atoms]
    return (
        Reading(signal, 1 + (first.op is SQUARE), leaf, residuals, weight) if all(map(is_simple, residuals)) else None
    )


def pattern(structure: Structure) -> Pattern | None:
    form, terms = structure.form, structure.terms
    if structure.integers or structure.rotations:
        return None
    general = form.general
    supports = [condition.argument for condition in general if condition.argument.degree <= 1]
    if any(condition.cone is not Cone.ZERO for condition in general) or any(map(mixes, supports)):
        return None
    residuals = [(condition.argument, ONE) for condition in general if condition.argument.degree > 1]
    is_length = len(terms) == 1 and type(terms[0].node.op) is Norm2 and terms[0].node.size == 1
    if terms and (residuals or not (structure.is_fit or (is_length and structure.bounded_below))):
        return None
    if any(child.degree for _, node in terms for child in node.children[1:]):
        return None
    fitted = [term for term in terms if term.node.children[0].degree > 1]
    readings = []
    for residual, weight in residuals + [(node.children[0], weight) for weight, node in fitted]:
        if (reading := _reading(residual, weight)) is None:
            return None
        readings.append(reading)
    if len({(reading.power, reading.signal.complex) for reading in readings}) != 1:
        return None
    signal = concatenate([flatten(reading.signal) for reading in readings])
    rest = [term for term in terms if term not in fitted]
    return Pattern(
        readings,
        signal,
        Smooth(sum_of(rest), form.layout) if rest else None,
        supports,
        any(isinstance(node.op, Loss) for _, node in fitted),
        not any(node.degree and (node.op.opaque or isinstance(node.op, Correlate)) for node in walk([signal])),
    )


def _fitted(reading: Reading, values: Values) -> tuple[Array, Array] | None:
    """The weight and the target of each entry of the signal."""
    (matrix, offset), *others = Jacobians(Layout([reading.leaf]), values).affine(reading.residuals)
    _, columns, slopes = matrix.entries[0]
    for other, _ in others:
        if not (np.array_equal(other.entries[0][1], columns) and np.array_equal(other.entries[0][2], slopes)):
            return None
    pulls = np.broadcast_to(values(reading.weight), reading.residuals[0].shape).ravel() * slopes
    weights, moments = (add_up(columns, rows, reading.leaf.size) for rows in (pulls * slopes, -pulls * offset))
    return weights, moments / np.where(weights > 0, weights, 1)


def _bounds(job: Job, supports: list[Node]) -> Bounds | None:
    lower, upper = job.box.lower.copy(), job.box.upper.copy()
    for matrix, offset in Jacobians(job.structure.form.layout, job.values).affine(supports) if supports else ():
        rows = matrix.sparse().copy()
        rows.eliminate_zeros()
        counts = np.diff(rows.indptr)
        if (counts > 1).any():
            return None
        fixed = -offset[counts == 1] / rows.data + 0.0
        np.maximum.at(lower, rows.indices, fixed)
        np.minimum.at(upper, rows.indices, fixed)
    return Bounds(lower, upper) if (lower <= upper).all() else None


def measurements(job: Job, found: Pattern) -> Measurements | None:
    """None unless the map is linear, and there is something to see in at least as many entries as are unknown."""
    layout, values, signal = job.structure.form.layout, job.values, found.signal
    fits = [fit for reading in found.readings if (fit := _fitted(reading, values))]
    if len(fits) < len(found.readings) or (bounds := _bounds(job, found.supports)) is None:
        return None
    weights, targets = (np.concatenate(parts) for parts in zip(*fits))
    if not 0 < np.count_nonzero(bounds.lower < bounds.upper) <= np.count_nonzero(weights):
        return None
    if not (np.isfinite(weights @ targets**2) and targets.max() > 0):
        return None
    linear = map_of(signal, layout, values)
    if np.any(linear.offset):
        return None
    return Measurements(linear, complex if signal.complex else float, found.readings[0].power, weights, targets, bounds)
