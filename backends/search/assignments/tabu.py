"""A walk over assignments by the best move or swap that keeps the limits and does not undo a recent step."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from plainopt.backends.search.assignments.changes import Changes, add_row
from plainopt.dsl.core.matrix import Array

SHORTLIST = 64  # Of many rows, about this many are paired for swaps: those of each label that would gain most.
NEGLIGIBLE = 1e-11  # Of the cost, or of a step.
Step = tuple[tuple[int, int], ...]  # Rows and their new labels.
Score = tuple[float, float]  # By how much the nonlinear constraints are missed, and the cost.


class Tabu:
    def __init__(self, changes: Changes, random: np.random.Generator) -> None:
        self.changes, self.choices, self.random = changes, changes.choices, random
        self.limits, (self.limit, self.row, self.parts) = self.choices.limits, self.choices.loads
        n, k = self.choices.cells.shape
        self.barred_until, self.steps = np.zeros((n, k), int), 0
        # A limit that treats all rows alike is on the labels' counts: no swap alters it, and one row speaks for all.
        first = np.searchsorted(self.limit, self.limit)
        alike = np.bincount(self.limit, (self.parts == self.parts[first]).all(axis=1))[self.limit] == n
        leading = alike & (first == np.arange(len(first)))
        self.counted, self.by_label = self.limit[leading], self.parts[leading].T
        self.limit, self.row, self.parts = self.limit[~alike], self.row[~alike], self.parts[~alike]
        self.columns = self.limits.matrix.T.tocsr()
        self.pairs = np.triu_indices(min(n, max(SHORTLIST, 2 * k)), 1)

    def place(self, labels: Array) -> None:
        self.changes.reset(labels)
        self.levels = self.limits.matrix @ self.choices.indicators(labels)
        self._by_counts: Array | None = None

    def repair(self) -> Iterator[None]:
        """Moves that lessen the excess over the limits, the cheapest of the most helpful first."""
        while self.excess():
            gains = np.where(self.choices.allowed, -self._excess_changes(), 0)
            if not gains.max() > NEGLIGIBLE:
                return
            helpful = np.flatnonzero(gains >= gains.max() / 2)
            self._take((divmod(int(helpful[self.changes.moves().flat[helpful].argmin()]), gains.shape[1]),))
            yield

    def excess(self) -> float:
        return float(self.limits.excess(self.levels).sum())

    def walk(self) -> Iterator[tuple[Array, float]]:
        """From a point within the limits. Before each step, the best labels so far and their cost."""
        changes, n = self.changes, len(self.choices.cells)
        best = now = changes.score(changes.labels)
        labels, idle = changes.labels.copy(), 0
        while idle <= changes.patience:
            yield labels, best[1]
            if idle == changes.patience // 2 + 1:  # What barred steps have put wrong on the way is not kept for good.
                self.place(labels)
                now, self.barred_until[:] = best, 0
            if (found := self._next(now, best)) is None:
                return
            step, after = found
            for row, _ in step:
                tenure = self.random.integers(2, 4 + (n if len(step) > 1 and n <= SHORTLIST else min(n, 12) + n // 8))
                self.barred_until[row, changes.labels[row]] = self.steps + tenure
            self._take(step)
            self.steps, idle = self.steps + 1, idle + 1
            now = after if math.isfinite(after[1]) else changes.score(changes.labels)
            if _is_better(now, best):
                best, labels, idle = now, changes.labels.copy(), 0
        yield labels, best[1]

    def _take(self, step: Step) -> None:
        self.levels = self._levels_after(step)
        self._by_counts = self._by_counts if len(step) > 1 else None
        for row, label in step:
            self.changes.move(row, label)

    def _levels_after(self, step: Step) -> Array:
        levels = self.levels.copy()
        for row, label in step if len(levels) else ():
            for sign, cell in zip((-1, 1), self.choices.cells[row, [self.changes.labels[row], label]]):
                add_row(levels, sign, self.columns, cell)
        return np.asarray(levels)

    def _excess_changes(self) -> Array:
        """By row and new label."""
        labels, excess, levels = self.changes.labels, self.limits.excess, self.levels
        if self._by_counts is None:
            after = levels[self.counted] + self.by_label[None, :] - self.by_label[:, None]
            self._by_counts = (excess(after, self.counted) - excess(levels[self.counted], self.counted)).sum(axis=-1)
        table = self._by_counts[labels]
        if len(self.limit):
            present, own = levels[self.limit], self.parts[np.arange(len(self.row)), labels[self.row]]
            changes = excess(present - own + self.parts.T, self.limit) - excess(present, self.limit)
            table += np.array([np.bincount(self.row, change, len(labels)) for change in changes]).T
        return table

    def _pairs(self, moves: Array) -> tuple[Array, Array]:
        (i, j), labels, allowed = self.pairs, self.changes.labels, self.choices.allowed
        if len(labels) > (most := max(SHORTLIST, 2 * moves.shape[1])):
            order = np.lexsort((self.random.random(len(labels)), moves.min(axis=1), labels))
            ranks = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
            rows = order[np.argpartition(ranks, most)[:most]]
            i, j = rows[i], rows[j]
        possible = (labels[i] != labels[j]) & allowed[i, labels[j]] & allowed[j, labels[i]]
        return i[possible], j[possible]

    def _ranked(self, record: float) -> list[Iterator[tuple[Step, float]]]:
        """The moves within the limits, best first; then such swaps, unless moves can do all that they do.

        A barred step is among them if its change is below the record.
        """
        moves, barred = self.changes.moves(), self.barred_until > self.steps
        other = self.choices.allowed & (self.changes.labels[:, None] != np.arange(moves.shape[1]))
        within = other & (self._excess_changes() <= 0) if len(self.levels) else other
        values = np.where(within & (~barred | (moves < record)), moves, np.inf).ravel()
        singles = (((divmod(place, moves.shape[1]),), values[place]) for place in self._ascending(values))
        if self.changes.exact and (within == other).all():
            return [singles]
        return [singles, self._swaps(moves, *self._pairs(np.where(other & ~barred, moves, np.inf)), record)]

    def _swaps(self, moves: Array, i: Array, j: Array, record: float) -> Iterator[tuple[Step, float]]:
        if not len(i):
            return
        labels, values = self.changes.labels, self.changes.swaps(moves, i, j)
        undoes = np.maximum(self.barred_until[i, labels[j]], self.barred_until[j, labels[i]]) > self.steps
        for place in self._ascending(np.where(undoes & ~(values < record), np.inf, values)):
            step = (i[place], labels[j[place]]), (j[place], labels[i[place]])
            if not (len(self.limit) and self.limits.excess(self._levels_after(step)).any()):
                yield step, values[place]

    def _ascending(self, values: Array) -> Iterator[int]:
        """The places of the finite values, ties at random. Most often only the first is wanted."""
        if not (least := np.fmin.reduce(values)) < np.inf:
            return
        ties = np.flatnonzero(values == least)
        yield (first := int(ties[self.random.integers(len(ties))]))
        order = np.lexsort((self.random.random(len(values)), values))[: np.count_nonzero(values < np.inf)]
        yield from order[order != first].tolist()

    def _next(self, now: Score, best: Score) -> tuple[Step, Score] | None:
        changes, tried = self.changes, []
        if changes.exact:
            for steps in self._ranked(best[1] - now[1] - NEGLIGIBLE * abs(best[1])):
                tried += [(step, (0.0, now[1] + change)) for step, change in islice(steps, 1)]
            return min(tried, key=lambda trial: trial[1], default=None)
        most, improves = min(max(5 * 10**6 // changes.effort, 30), 200), False
        for step, _ in chain.from_iterable(islice(steps, most) for steps in self._ranked(-math.inf)):
            labels = changes.labels.copy()
            for row, label in step:
                labels[row] = label
            tried.append((step, changes.score(labels)))
            improves |= _is_better(tried[-1][1], now)
            if (improves and len(tried) >= most // 8) or not self.choices.job.seconds_left:
                break
        return min(tried, key=lambda trial: trial[1], default=None)


def _is_better(score: Score, other: Score) -> bool:
    return (score[0], score[1] + NEGLIGIBLE * abs(score[1])) < other
