"""Takes what cancels out of the model's affine parts, once: a time stamp's 1.7e9 goes into an intercept or a centre.

Neither a solver's tolerance nor the check's can see a spread of 70 beside terms of that size.
"""

from __future__ import annotations

import numpy as np

from plainopt.backends.driver.changes import Change, changed, leaves_of, roots_of, twins
from plainopt.backends.numerics.job import Job
from plainopt.backends.proximal.affine import linear_part, map_of
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.core.arithmetic import add
from plainopt.dsl.core.linear import flatten, reshape
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.products import matmul
from plainopt.dsl.core.tree import Node, Rewriter, constant, varies, walk
from plainopt.dsl.model.problem import Problem
from plainopt.dsl.structure.form import terms_of
from plainopt.dsl.structure.quadratics import unknowns_in
from plainopt.dsl.structure.spellings import is_simple

CANCELS = 100.0  # A column is changed if it becomes shorter by this factor.
DEPENDENT = 1e-14  # And if by this one, it was no more than rounding.
MOST_ENTRIES, MOST_COLUMNS = 3e7, 300


def _leaves(job: Job) -> list[Node]:
    """None unless all is real, and the unknowns are the variables themselves."""
    roots = roots_of(job.structure.problem)
    plain = all(c.node is c.variable.node for c in job.structure.form.coordinates)
    if not plain or any(node.complex for node in walk(roots, enter=varies) if node.degree):
        return []
    return [leaf for leaf in leaves_of(roots) if leaf.size]


def _costs(job: Job) -> set[Node]:
    """The affine parts that are only added to the objective, so that nothing wants them near 0."""
    problem = job.structure.problem
    terms = [node for _, node in terms_of(problem.objective)]
    others = [*(node for node in terms if node.degree > 1), *roots_of(problem)[1:]]
    return set(leaves_of(terms)) - set(leaves_of(others))


def sheared(job: Job) -> tuple[Change, Problem] | None:
    """An unknown can absorb others if it is continuous and free, and stands nowhere by itself, as a penalty's does."""
    costs, form, layout, leaves = _costs(job), job.structure.form, job.structure.form.layout, _leaves(job)
    free = ~form.integers() & np.isinf(job.box.lower) & np.isinf(job.box.upper)
    if not free.any() or any(node.op.opaque for node in walk(leaves, enter=varies) if node.degree):
        return None
    wide = [leaf for leaf in leaves if not is_simple(leaf) or any(v.size < leaf.size for v in unknowns_in(leaf))]
    if not wide or sum(leaf.size for leaf in wide) * layout.size > MOST_ENTRIES:
        return None
    maps = dict(zip(leaves, Jacobians(layout, job.values).affine(leaves)))
    for leaf in set(leaves) - set(wide) - costs:
        free[np.concatenate([part.columns for part in maps[leaf][0].all_entries()])] = False
    blocks = {leaf: maps[leaf][0].dense() for leaf in wide}
    fitted = [_levelled(block, block[:, free]) for leaf, block in blocks.items() if leaf not in costs]
    if not 0 < np.count_nonzero(free) <= MOST_COLUMNS or not sum(map(len, fitted)):
        return None
    absorbing, shear = _shear(np.vstack(fitted), free)
    if not shear.any():
        return None
    new, replaced = twins(job), {}
    for leaf, block in blocks.items():
        if block[:, absorbing].any():
            rounding = DEPENDENT * np.abs(block[:, absorbing]) @ np.abs(shear) / 10
            block = block + block[:, absorbing] @ shear
            block[np.abs(block) <= rounding] = 0
            parts = [(block[:, layout.stretch(node)], twin) for node, twin in new.items()]
            terms = [matmul(constant(np.ascontiguousarray(part)), flatten(twin)) for part, twin in parts if part.any()]
            replaced[leaf] = reshape(add([*terms, constant(maps[leaf][1])]), leaf.shape)
    change = Change(np.ones(layout.size), np.zeros(layout.size), absorbing, shear)
    return change, changed(job, change, new, replaced)


def _shear(matrix: Array, free: Array) -> tuple[Array, Array]:
    lengths = np.linalg.norm(matrix, axis=0)
    absorbing = np.flatnonzero(free & (lengths > 0))
    absorbing = absorbing[np.argsort(lengths[absorbing], kind="stable")][: len(matrix) - 1]
    diagonal = np.abs(np.diagonal(np.linalg.qr(matrix[:, absorbing], "r")))
    absorbing = absorbing[CANCELS * diagonal > lengths[absorbing]]  # The others are themselves to be absorbed.
    shear, left = _regressed(matrix[:, absorbing], matrix)
    sizes = np.linalg.norm(left, axis=0)
    worthwhile = (CANCELS * sizes < lengths) & (sizes > DEPENDENT * lengths)
    needed = np.abs(shear) * lengths[absorbing, None] > sizes / 10
    return absorbing, shear * needed * (worthwhile & ~np.isin(np.arange(len(free)), absorbing))


def centred(job: Job) -> tuple[Change, Problem] | None:
    """On the point that brings all the affine parts nearest to 0. In a large model each variable moves as one."""
    form, layout, leaves = job.structure.form, job.structure.form.layout, _leaves(job)
    owner, costs = np.arange(layout.size), _costs(job)
    if layout.size > MOST_COLUMNS:
        owner = np.repeat(np.arange(len(layout.variables)), [node.size for node in layout.variables])
    maps = [map_of(leaf, layout, job.values) for leaf in leaves if leaf not in costs]
    count = int(owner.max(initial=-1)) + 1
    if not leaves or count > MOST_COLUMNS or sum(own.height for own in maps) * count > MOST_ENTRIES:
        return None
    ways = (owner == np.arange(count)[:, None]) * 1.0
    blocks = [np.array([*(own.times(way).copy() for way in ways), own(0 * ways[0])]).T for own in maps]
    nearest = np.clip(0, job.box.lower, job.box.upper)
    blocks.append(np.c_[ways.T, -nearest][nearest != 0])
    stacked = np.vstack([_levelled(block, block[:, :-1]) for block in blocks])
    lengths = np.linalg.norm(stacked[:, :-1], axis=0)
    if not (used := lengths > 0).any():
        return None
    shift, left = _regressed(stacked[:, :-1][:, used], stacked[:, -1:])
    centre, spread = np.zeros(count), np.linalg.norm(left)
    far = (np.abs(shift[:, 0]) * lengths[used] > CANCELS * spread) & (np.abs(shift[:, 0]) > CANCELS)
    centre[used] = shift[:, 0] * far
    if not (centre := np.where(form.integers(), np.rint(centre[owner]), centre[owner])).any():
        return None
    new, at = twins(job), layout.at(job.values, centre)
    renamed = Rewriter(replace=new)
    replaced = {leaf: renamed(linear_part(leaf)) + constant(at(leaf)) for leaf in leaves}
    change = Change(np.ones(layout.size), centre)
    return change, changed(job, change, new, replaced)


def _levelled(block: Array, coefficients: Array) -> Array:
    """Its finite rows, over the typical coefficient, so that a constraint's own factor gives it no more say."""
    sizes = np.abs(coefficients[coefficients != 0])
    return block[np.isfinite(block).all(axis=1)] / np.exp(np.log(sizes).mean()) if len(sizes) else block[:0]


def _regressed(columns: Array, targets: Array) -> tuple[Array, Array]:
    """The multiples of the columns whose sum with the targets is shortest, and that sum."""
    lengths = np.linalg.norm(columns, axis=0)
    shares = -np.linalg.lstsq(columns / lengths, targets)[0] / lengths[:, None]
    return shares, targets + columns @ shares
