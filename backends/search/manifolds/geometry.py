"""Spheres, orthonormal frames and rotations: read from the conditions, with their projections and multipliers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from plainopt.backends.numerics.job import Job
from plainopt.dsl.atoms.reductions import Norm2
from plainopt.dsl.calculus.derivatives import flat_gradient
from plainopt.dsl.core.arithmetic import Power
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, unknown, walk
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.form import Cone, is_linear_in_children

SAME = 1e-10


def symmetric(matrices: Array) -> Array:
    return np.asarray((matrices + matrices.swapaxes(-1, -2)) / 2)


def inner(a: Array, b: Array) -> Array:
    """AᵀB for each pair in a batch."""
    if a.shape[2] == 1:
        return np.asarray(np.einsum("bpi,bpi->b", a, b)[:, None, None])
    return np.asarray(a.swapaxes(1, 2) @ b)


def polar(frames: Array, *, proper: bool = False) -> Array:
    """The nearest with orthonormal columns; if `proper`, the nearest rotations."""
    if frames.shape[2] == 1 and not proper and (lengths := np.sqrt(inner(frames, frames))).all():
        return np.asarray(frames / lengths)
    left, _, right = np.linalg.svd(frames, full_matrices=False)
    if proper:
        left[:, :, -1] *= np.sign(np.linalg.det(left @ right))[:, None]
    return np.asarray(left @ right)


class Frames(NamedTuple):
    """`x[places] / radii` is a batch of matrices with orthonormal columns. A sphere has one column."""

    places: Array
    radii: Array
    slopes: Array  # Of the condition's entries, by those of XᵀX.
    proper: bool


class Manifold:
    """Its points are in units of the radii. Unknowns in no frame are free."""

    def __init__(self, frames: list[Frames], size: int) -> None:
        self.frames, self.unit, self.free = frames, np.ones(size), np.ones(size, bool)
        for each in frames:
            self.unit[each.places], self.free[each.places] = each.radii, False

    def nearest(self, y: Array) -> Array:
        y = y.copy()
        for each in self.frames:
            y[each.places] = polar(y[each.places], proper=each.proper)
        return y

    def drawn(self, random: np.random.Generator) -> Array:
        return self.nearest(random.standard_normal(len(self.unit)))

    def pressures(self, y: Array, v: Array) -> list[Array]:
        """S for each batch of frames Y, where Y S is the normal part of v."""
        return [symmetric(inner(y[each.places], v[each.places])) for each in self.frames]

    def less(self, v: Array, y: Array, pressures: list[Array]) -> Array:
        """v − Y S."""
        v = v.copy()
        for each, pressure in zip(self.frames, pressures):
            v[each.places] -= y[each.places] * pressure if pressure.shape[2] == 1 else y[each.places] @ pressure
        return v

    def tangent(self, y: Array, v: Array) -> Array:
        return self.less(v, y, self.pressures(y, v))

    def multipliers(self, job: Job, pressures: list[Array]) -> dict[int, Array]:
        """From the pressures of the objective's gradient."""
        found = {}
        for k, (each, pressure) in enumerate(zip(self.frames, pressures)):
            y = -pressure / (2 * each.slopes * each.radii * each.radii.swapaxes(1, 2))
            found[k] = y.reshape(job.structure.form.conditions[k].argument.shape)
        return found


class _Probe(NamedTuple):
    """A condition that is quadratic, or linear in the root of a quadratic, and the gradient of ⟨weights, it⟩."""

    argument: Node
    exponent: float
    weights: Node
    gradient: Node


def _exponent(argument: Node) -> float | None:
    if argument.degree <= 2:
        return 1.0 if argument.degree == 2 else None
    nodes = walk([argument], enter=lambda node: node.degree > 2 and is_linear_in_children(node))
    root, *others = [node for node in nodes if node.degree > 2 and not is_linear_in_children(node)]
    degree = 1 if type(root.op) is Norm2 else 2 if isinstance(root.op, Power) and root.op.exponent == 0.5 else 0
    return 0.5 if not others and root.children[0].degree == degree > 0 else None


def _probes(structure: Structure) -> list[_Probe]:
    form, probes = structure.form, []
    if structure.integers or any(c.cone is not Cone.ZERO or not _exponent(c.argument) for c in form.conditions):
        return []
    for condition in form.conditions:
        weights = unknown(condition.argument.shape)
        gradient = flat_gradient({condition.argument: weights}, form.layout.variables)
        probes.append(_Probe(condition.argument, _exponent(condition.argument) or 1, weights, gradient))
    return probes


def manifold_of(job: Job) -> Manifold | None:
    """If the conditions, and nothing else, hold separate sets of unknowns to frames."""
    structure = job.structure
    if not (probes := structure.built(_probes)):
        return None
    if np.isfinite(job.box.lower).any() or np.isfinite(job.box.upper).any():
        return None
    rotations, frames = set(structure.rotations), []
    for condition, probe in zip(structure.form.conditions, probes):
        shape, proper = probe.argument.shape, condition.id in rotations
        square = len(shape) > 1 and shape[-1] == shape[-2] > 1 and probe.exponent == 1
        if not (found := (square and _frames(job, probe, shape[-1], proper)) or _frames(job, probe, 1, proper)):
            return None
        frames.append(found)
    manifold = Manifold(frames, structure.form.layout.size)
    return manifold if np.count_nonzero(~manifold.free) == sum(each.places.size for each in frames) else None


def _frames(job: Job, probe: _Probe, width: int, proper: bool) -> Frames | None:
    """With numbered weights, the gradient tells each unknown's column. A second point tests the guess."""
    layout, shape = job.structure.form.layout, (probe.argument.size // width**2, width, width)
    count, eye = shape[0] * width, np.eye(width)
    first, second = np.random.default_rng(0).uniform(0.5, 1.5, (2, layout.size))

    def slope(weights: Array) -> Array:
        given = (weights.reshape(-1, width, 1) * eye).reshape(probe.weights.shape)
        return job.values.at(layout.unpack(first) | {probe.weights: given})(probe.gradient)

    def value(x: Array) -> Array:
        return layout.at(job.values, x)(probe.argument).reshape(shape)

    plain = slope(np.ones(count))
    held = np.flatnonzero(plain)
    columns = np.rint(slope(np.arange(float(count)))[held] / plain[held])
    if not count or len(held) % count or (height := len(held) // count) < max(width, 1 if proper else 2):
        return None
    order = np.argsort(columns.astype(np.min_scalar_type(count)), kind="stable")  # Short integers sort in one pass.
    if not (columns[order].reshape(count, height) == np.arange(count)[:, None]).all():
        return None
    index = np.ascontiguousarray(held[order].reshape(-1, width, height).swapaxes(1, 2))

    def gram(x: Array) -> Array:
        return np.asarray(inner(x[index], x[index]) ** probe.exponent)

    def measured() -> tuple[Array, Array]:
        factor = (value(first) - offset) / gram(first)
        return factor, np.diagonal(-offset / factor, axis1=1, axis2=2)[:, None, :]

    offset = value(np.zeros(layout.size))
    factor, levels = measured()
    if not (np.abs(levels) <= height).all():  # Far inside a large sphere, the constant leaves the rest few digits.
        size = np.where(np.isfinite(levels) & (levels > 0), levels, 1e8) ** (0.5 / probe.exponent)
        first[index] *= size
        second[index] *= size
        factor, levels = measured()
    expected = factor * gram(second)
    if not (factor.all() and (levels > 0).all() and np.isfinite(levels).all()) or (offset * (1 - eye)).any():
        return None
    if not (np.abs(value(second) - offset - expected) <= SAME * np.abs(expected)).all():
        return None
    radii = levels ** (0.5 / probe.exponent)
    return Frames(index, radii, factor if probe.exponent == 1 else factor / (2 * radii), proper)
