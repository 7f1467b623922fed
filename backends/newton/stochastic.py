"""Minibatch gradient methods for a sum over many rows: plain stochastic gradient descent, and Adam."""

from __future__ import annotations

import numpy as np

from plainopt.backends.newton.lines import DIVERGES
from plainopt.backends.newton.progress import Progress, Stop
from plainopt.backends.numerics.functions import Point, SmoothFunction
from plainopt.backends.numerics.job import Options
from plainopt.dsl.calculus.derivatives import gradient
from plainopt.dsl.calculus.fit import sampled_terms
from plainopt.dsl.calculus.layout import Layout
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, unknown
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.form import Term, sum_of

BATCH = 32
FEWEST_STEPS, EPOCHS = 10_000, 20
ADAM_STEP, MOMENTUM, MEMORY, GUARD = 0.02, 0.9, 0.999, 1e-8  # Kingma and Ba's α, β₁, β₂ and ε.


def minibatch(structure: Structure, size: int | None) -> tuple[int, Node, list[Term]] | None:
    """The number of rows, the index of a batch and the terms on it; None if the objective is no sum over rows."""
    heights = {node.shape[0] for _, node in structure.terms if node.shape}
    for height in sorted(heights, reverse=True):
        index = unknown((min(size or BATCH, height),))
        if terms := sampled_terms(structure.terms, height, index):
            return height, index, terms
    return None


def stochastic(
    structure: Structure, function: SmoothFunction, start: Array, progress: Progress, options: Options
) -> Point:
    """An iteration is one pass over the rows, in a new seeded order. A step that is not given shrinks to 0."""
    found = minibatch(structure, options.batch_size)
    assert found
    height, index, terms = found
    layout = Layout(structure.form.layout.variables, [index])
    work = layout.compile([gradient(sum_of(terms), layout.variables)]).bind(function.values)
    random, batches = np.random.default_rng(options.seed), height // index.size
    epochs = options.max_iterations or max(EPOCHS, FEWEST_STEPS // batches)
    here, adam = progress.begin(function.at(start)), options.method == "adam"
    fixed = options.step if isinstance(options.step, float) else None
    first = fixed or (ADAM_STEP if adam else 0.5 / _largest_curvature(function, here, random))
    x, mean, square, k = start, np.zeros_like(start), np.zeros_like(start), 0
    for _ in range(epochs):
        progress.allow(here)
        for rows in random.permutation(height)[: batches * index.size].reshape(batches, -1):
            work.x[: len(x)], work.x[len(x) :] = x, rows
            g, k = work.run()[0], k + 1
            step = fixed or first * (1 - (k - 1) / (epochs * batches)) ** 2
            if adam:
                mean, square = MOMENTUM * mean + (1 - MOMENTUM) * g, MEMORY * square + (1 - MEMORY) * g * g
                g = mean / (1 - MOMENTUM**k) / (np.sqrt(square / (1 - MEMORY**k)) + GUARD)
            x = progress.bounds.clip(x - step * g)
        if function.cost(x) == np.inf:
            raise Stop(progress.best or here, DIVERGES)
        here = progress.advance(here, function.at(x), np.inf, step)
    if options.max_iterations is not None and progress.figure(here) > options.tolerance:
        progress.allow(here)
    return progress.best or here


def _largest_curvature(function: SmoothFunction, point: Point, random: np.random.Generator) -> float:
    model, vector, length = function.by_products(point), random.standard_normal(len(point.x)), 1.0
    for _ in range(10):
        vector = model.times(vector / np.linalg.norm(vector))
        length = float(np.linalg.norm(vector))
    return length if length > 0 else 1.0
