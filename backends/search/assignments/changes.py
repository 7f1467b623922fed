"""What moving a row, or swapping the labels of two, does to the objective: exactly, where its structure tells."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from plainopt.backends.search.assignments.choices import ROUNDING, Choices
from plainopt.backends.search.seeds import greedy_seed
from plainopt.dsl.calculus.derivatives import gradient, magnitude
from plainopt.dsl.core.matrix import Array, Sparse
from plainopt.dsl.core.tree import varies, walk
from plainopt.dsl.structure.form import Cone
from plainopt.dsl.structure.quadratics import coefficients

MOST_COUPLINGS = 3 * 10**7  # Entries of a Hessian.
LARGEST_DENSE = 2500


def add_row(total: Array, sign: int, matrix: Array | Sparse, row: int) -> None:
    if isinstance(matrix, np.ndarray):
        total += sign * matrix[row]
    else:
        entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
        total[matrix.indices[entries]] += sign * matrix.data[entries]


class Changes:
    """Of any objective. The gradient gives estimates, and `score` must confirm them."""

    exact = False

    def __init__(self, choices: Choices) -> None:
        self.choices, self.labels = choices, np.zeros(len(choices.cells), int)
        layout, objective = choices.layout, choices.objective
        self.smooth = all(node.op.differentiable for node in walk([objective], enter=varies) if node.degree)
        sides = [node for c in choices.conditions for node in (c.argument, magnitude(c.argument))]
        program = layout.compile([objective, *sides])
        self._values = program.bind(choices.job.values)
        if self.smooth:
            self._slopes = layout.compile([gradient(objective, layout.variables)]).bind(choices.job.values)
        self.effort = program.entries + 1000 * len(walk([objective, *sides], enter=varies))  # Of one `score`.
        self.patience = min(100, 3 * 10**6 // self.effort)  # Steps without a better point, before the search ends.
        self.enumerable = min(7000, 2 * 10**8 // self.effort)

    def score(self, labels: Array) -> tuple[float, float]:
        """By how much the nonlinear constraints are missed, and the objective."""
        self._values.x[:] = self.choices.indicators(labels)[:-1]
        cost, *sides = self._values.run()
        missed = 0.0
        for condition, value, size in zip(self.choices.conditions, sides[::2], sides[1::2]):
            excess = np.abs(value) if condition.cone is Cone.ZERO else value
            missed += float(np.where(excess <= ROUNDING * size, 0, excess).sum())
        return (missed, float(cost)) if math.isfinite(missed + cost) else (math.inf, math.inf)

    def costs(self, many: Array) -> Array:
        """Infinite where a nonlinear constraint fails."""
        return np.array([math.inf if missed else cost for missed, cost in map(self.score, many)])

    def slopes(self, x: Array) -> Array:
        """Both have the spare entry."""
        if not self.smooth:
            return np.zeros_like(x)
        self._slopes.x[:] = x[:-1]
        return np.append(np.nan_to_num(self._slopes.run()[0], posinf=0, neginf=0), 0)

    def seed(self, random: np.random.Generator) -> Array:
        return np.asarray((random.random(self.choices.cells.shape) + self.choices.allowed).argmax(axis=1))

    def reset(self, labels: Array) -> None:
        self.labels = labels.copy()

    def move(self, row: int, label: int) -> None:
        self.labels[row] = label

    def moves(self) -> Array:
        """The change, by row and new label."""
        return self._from_present(self.slopes(self.choices.indicators(self.labels))[self.choices.cells])

    def swaps(self, moves: Array, i: Array, j: Array) -> Array:
        """The change for each pair of rows, whose labels differ."""
        return np.asarray(moves[i, self.labels[j]] + moves[j, self.labels[i]])

    def _from_present(self, table: Array) -> Array:
        return np.asarray(table - table[self.choices.rows, self.labels][:, None])


class Quadratic(Changes):
    exact = True

    def __init__(self, choices: Choices, *, dense: bool) -> None:
        super().__init__(choices)
        size = choices.layout.size
        self.linear = self.slopes(np.zeros(size + 1))
        self.hessian: Array | Sparse
        if dense:
            self.hessian = np.zeros((size + 1, size + 1))
            for cell in range(size):
                self.hessian[cell] = self.slopes(np.eye(1, size + 1, cell)[0]) - self.linear
        else:
            self.hessian = coefficients(choices.objective, choices.layout, choices.job.values).P.tocsr()
            self.hessian.resize((size + 1, size + 1))
            self.hessian.sum_duplicates()
            self.hessian = self.hessian.toarray() if size <= LARGEST_DENSE else self.hessian
        cells = choices.cells
        first, second = np.broadcast_arrays(cells[:, :, None], cells[:, None, :])
        own, halves = self.hessian[first.ravel(), second.ravel()], self.hessian.diagonal()[cells] / 2
        self.bends = halves[:, :, None] + halves[:, None, :] - own.reshape(first.shape)
        self.patience, self.enumerable = min(200 + 25 * len(cells), 1500), min(70_000, 3 * 10**6 // len(self.linear))

    def costs(self, many: Array) -> Array:
        """Up to a constant. Where the expansion cancels, those that it cannot tell from the best are evaluated."""
        x = np.zeros((len(many), len(self.linear)))
        np.put_along_axis(x, self.choices.cells[self.choices.rows, many], 1, axis=1)
        costs = np.asarray(np.einsum("ij,ij->i", x, x @ self.hessian) / 2 + x @ self.linear)
        noise = 1e-14 * (abs(self.hessian).sum() + np.abs(self.linear).sum())
        near = costs <= costs.min() + noise
        if noise > 0.1 * self.choices.job.options.tolerance * abs(self.score(many[costs.argmin()])[1]):
            costs[near], costs[~near] = super().costs(many[near]), math.inf
        return costs

    def reset(self, labels: Array) -> None:
        super().reset(labels)
        self.gradient = self.hessian @ self.choices.indicators(labels) + self.linear

    def move(self, row: int, label: int) -> None:
        for sign, cell in zip((-1, 1), self.choices.cells[row, [self.labels[row], label]]):
            add_row(self.gradient, sign, self.hessian, cell)
        super().move(row, label)

    def moves(self) -> Array:
        bends = self.bends[self.choices.rows, self.labels]
        return np.asarray(self._from_present(self.gradient[self.choices.cells]) + bends)

    def swaps(self, moves: Array, i: Array, j: Array) -> Array:
        cells, a, b, hessian = self.choices.cells, self.labels[i], self.labels[j], self.hessian
        ia, ib, ja, jb = cells[i, a], cells[i, b], cells[j, a], cells[j, b]
        coupling = hessian[ib, ja] - hessian[ib, jb] - hessian[ia, ja] + hessian[ia, jb]
        return np.asarray(super().swaps(moves, i, j) + coupling)


class Clusters(Changes):
    """Σ yᵀWy / 1ᵀy over the labels' columns y, plus a constant. No label is left without a row."""

    exact = True

    def __init__(self, choices: Choices, pairs: Array) -> None:
        super().__init__(choices)
        self.pairs, self.diagonal, self.patience = pairs, pairs.diagonal().copy(), 20

    def seed(self, random: np.random.Generator) -> Array:
        """Greedy k-means++, where the distance of two rows is the cost of joining them."""
        n, k = self.choices.cells.shape

        def distances(rows: Array) -> Array:
            return np.asarray(2 * self.pairs[rows] - self.diagonal - self.diagonal[rows, None])

        def costs_with(tried: Array) -> Array:
            return np.asarray(np.minimum(distances(tried), nearest))

        centres = [int(random.integers(n))]
        nearest, labels = distances(np.array(centres))[0], np.zeros(n, int)
        for label in range(1, k):
            odds = nearest - nearest.min()
            odds += 1e-12 * odds.max() or 1
            odds[centres] = 0
            row, closer = greedy_seed(odds, np.ones(n), costs_with, k, random)
            centres.append(row)
            labels[closer < nearest], nearest = label, closer
        labels[centres] = np.arange(k)
        return np.where(self.choices.allowed[self.choices.rows, labels], labels, super().seed(random))

    def reset(self, labels: Array) -> None:
        super().reset(labels)
        members = np.eye(self.choices.cells.shape[1])[labels]
        self.links, self.counts = self.pairs @ members, members.sum(axis=0)
        self.inner = (self.links * members).sum(axis=0)

    def move(self, row: int, label: int) -> None:
        for sign, column in ((-1, self.labels[row]), (1, label)):
            self.inner[column] += 2 * sign * self.links[row, column] + self.diagonal[row]
            self.links[:, column] += sign * self.pairs[row]
            self.counts[column] += sign
        super().move(row, label)

    def moves(self) -> Array:
        own, inner, counts = self.labels, self.inner, self.counts
        now = inner / np.maximum(counts, 1)
        joined = (inner + 2 * self.links + self.diagonal[:, None]) / (counts + 1) - now
        left = (inner[own] - 2 * self.links[self.choices.rows, own] + self.diagonal) / (counts[own] - 1) - now[own]
        return np.asarray(joined + np.where(counts[own] > 1, left, np.inf)[:, None])

    def swaps(self, moves: Array, i: Array, j: Array) -> Array:
        a, b, links = self.labels[i], self.labels[j], self.links
        apart = self.diagonal[i] + self.diagonal[j] - 2 * self.pairs[i, j]
        first, second = 2 * (links[j, a] - links[i, a]) + apart, 2 * (links[i, b] - links[j, b]) + apart
        return np.asarray(first / self.counts[a] + second / self.counts[b])


def changes_of(choices: Choices) -> Changes:
    general, size = Changes(choices), choices.layout.size
    if choices.conditions or not general.smooth:
        return general
    if choices.objective.degree == 2:
        column = general.slopes(np.eye(1, size + 1, size // 2)[0]) - general.slopes(np.zeros(size + 1))
        couplings = int(np.count_nonzero(column)) * size
        # A full Hessian of small factors is found faster from gradients than by the chain rule on sparse matrices.
        dense = couplings > size**2 / 4 and general.effort < 100 * size
        return Quadratic(choices, dense=dense) if couplings <= MOST_COUPLINGS else general
    n, k = choices.cells.shape
    if n * k != size or n <= k or n * n > MOST_COUPLINGS:
        return general
    random = np.random.default_rng(0)
    samples = [random.permutation(np.append(np.arange(k), random.integers(k, size=n - k))) for _ in range(6)]
    found = general.costs(np.array(samples))
    found = found[1:] - found[0]
    for pairs in _pair_costs(general):
        columns = [np.eye(k)[labels] for labels in samples]
        model = np.array([((pairs @ y) * y).sum(axis=0) @ (1 / y.sum(axis=0)) for y in columns])
        model = model[1:] - model[0]
        factor = (model @ found) / (model @ model)
        if np.linalg.norm(factor * model - found) < 1e-7 * np.linalg.norm(found):
            return Clusters(choices, (pairs + pairs.T) * (factor / 2))
    return general


def _pair_costs(general: Changes) -> Iterator[Array]:
    """What W may be a multiple of: square data, or else what the gradient shows where each label has one row."""
    choices = general.choices
    (n, k), nodes = choices.cells.shape, walk([choices.objective], enter=varies)
    yield from (choices.job.values(node) for node in nodes if not node.degree and node.shape == (n, n))
    pairs = np.zeros((n, n))
    for first in range(0, n, k):
        rows, x = np.arange(first, first + k) % n, np.zeros(n * k + 1)
        x[choices.cells[rows, np.arange(k)]] = 1
        slopes = general.slopes(x)[choices.cells].T
        pairs[rows] = (slopes + slopes[np.arange(k), rows][:, None]) / 2
        block = pairs[np.ix_(rows, rows)]
        if not (choices.job.seconds_left and np.allclose(block, block.T, 1e-6, 1e-9 * np.abs(block).max())):
            return
    yield pairs
