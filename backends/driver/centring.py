"""Takes what cancels out of the model's affine parts: a time stamp's 1.7e9 goes into the intercept, once and exactly.

Neither a solver's tolerance nor the check's can see a spread of 70 beside terms of that size.
"""

from __future__ import annotations

import numpy as np

from plainopt.backends.driver.changes import Change, changed, leaves_of, roots_of, twins
from plainopt.backends.numerics.job import Job
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.core.arithmetic import add
from plainopt.dsl.core.linear import flatten, reshape
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.products import matmul
from plainopt.dsl.core.tree import constant, varies, walk
from plainopt.dsl.model.problem import Problem
from plainopt.dsl.structure.normalise import is_simple
from plainopt.dsl.structure.quadratics import unknowns_in

CANCELS = 100.0  # A column is changed if it becomes shorter by this factor.
DEPENDENT = 1e-14  # And if by this one, it was no more than rounding.
MOST_ENTRIES, MOST_ABSORBING = 3e7, 500


def centred(job: Job) -> tuple[Change, Problem] | None:
    """An unknown can absorb others if it is continuous and free, and stands nowhere by itself, as a penalty's does."""
    problem, form, layout = job.structure.problem, job.structure.form, job.structure.form.layout
    roots = roots_of(problem)
    if any(c.node is not c.variable.node for c in form.coordinates) or any(
        node.complex or node.op.opaque for node in walk(roots, enter=varies) if node.degree
    ):
        return None
    leaves = [leaf for leaf in leaves_of(roots) if leaf.size]
    wide = [leaf for leaf in leaves if not is_simple(leaf) or any(v.size < leaf.size for v in unknowns_in(leaf))]
    if not wide or sum(leaf.size for leaf in wide) * layout.size > MOST_ENTRIES:
        return None
    maps = dict(zip(leaves, Jacobians(layout, job.values).affine(leaves)))
    movable = ~form.integers()
    for leaf in set(leaves) - set(wide) - set(roots):
        movable[np.concatenate([part.columns for part in maps[leaf][0].all_entries()])] = False
    free = movable & np.isinf(job.box.lower) & np.isinf(job.box.upper)
    blocks = {leaf: np.c_[maps[leaf][0].dense(), maps[leaf][1]] for leaf in wide}
    fitted = [_levelled(block, movable) for leaf, block in blocks.items() if leaf is not problem.objective]
    if not (fitted := [block for block in fitted if len(block)]) or np.count_nonzero(movable) > MOST_ABSORBING:
        return None
    change = _found(np.vstack(fitted), free, movable)
    if not (change.shear.any() or change.centre.any()):
        return None
    new, replaced = twins(job), {}
    touched = np.r_[change.absorbing, np.flatnonzero(change.centre)]
    for leaf in leaves:
        offset = maps[leaf][1]
        if leaf in blocks and blocks[leaf][:, touched].any():
            dense = blocks[leaf][:, :-1]
            dense, offset = dense + dense[:, change.absorbing] @ change.shear, offset + dense @ change.centre
            parts = [(dense[:, layout.stretch(node)], twin) for node, twin in new.items()]
            terms = [matmul(constant(np.ascontiguousarray(part)), flatten(twin)) for part, twin in parts if part.any()]
            replaced[leaf] = reshape(add([*terms, constant(offset)]), leaf.shape)
    return change, changed(job, change, new, replaced)


def _levelled(block: Array, movable: Array) -> Array:
    """So that a constraint's own factor gives it no more say."""
    block = block[np.isfinite(block).all(axis=1)]
    sizes = np.abs(block[:, :-1][:, movable])
    return block / np.exp(np.log(sizes[sizes > 0]).mean()) if sizes.any() else block[:0]


def _found(stacked: Array, free: Array, movable: Array) -> Change:
    matrix, offset, n = stacked[:, :-1].copy(), stacked[:, -1], len(free)
    lengths = np.linalg.norm(matrix, axis=0)
    absorbing = np.flatnonzero(free & (lengths > 0))
    absorbing = absorbing[np.argsort(lengths[absorbing], kind="stable")][: len(matrix) - 1]
    diagonal = np.abs(np.diagonal(np.linalg.qr(matrix[:, absorbing], "r")))
    absorbing = absorbing[CANCELS * diagonal > lengths[absorbing]]  # The others are themselves to be absorbed.
    shear = np.zeros((len(absorbing), n))
    if len(absorbing):
        shear, left = _regressed(matrix[:, absorbing], matrix)
        sizes = np.linalg.norm(left, axis=0)
        shear *= (CANCELS * sizes < lengths) & (sizes > DEPENDENT * lengths) & ~np.isin(np.arange(n), absorbing)
        matrix += matrix[:, absorbing] @ shear
    shifting = np.flatnonzero(movable & (lengths > 0) & ~shear.any(axis=0))
    centre = np.zeros(n)
    if len(matrix) > len(shifting) > 0:
        shift, left = _regressed(matrix[:, shifting], offset[:, None])
        far = np.abs(shift[:, 0]) * lengths[shifting] > CANCELS * np.linalg.norm(left)
        centre[shifting] = shift[:, 0] * far * (np.linalg.norm(left) > DEPENDENT * np.linalg.norm(offset))
    return Change(np.ones(n), centre, absorbing, shear)


def _regressed(columns: Array, targets: Array) -> tuple[Array, Array]:
    """The multiples of the columns whose sum with the targets is shortest, and that sum."""
    lengths = np.linalg.norm(columns, axis=0)
    shares = -np.linalg.lstsq(columns / lengths, targets)[0] / lengths[:, None]
    return shares, targets + columns @ shares
