"""Best subsets under smooth convex losses: moves that a quadratic model prices, and branching where that is cheap."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from plainopt.backends.numerics.job import Job, Start
from plainopt.backends.proximal.descent import damped
from plainopt.backends.proximal.maps import Blocks
from plainopt.backends.proximal.pieces import Smooth, Square
from plainopt.backends.search.counting.counts import Hunt, Parts, derived, minimiser
from plainopt.dsl.atoms.piecewise import ABS
from plainopt.dsl.core.linear import total
from plainopt.dsl.core.matrix import Array, is_sparse
from plainopt.dsl.core.values import dense

ALWAYS_BRANCHED, EVER_BRANCHED = 14, 40  # Counted unknowns.
BRANCHING_WORK = 600  # The fits that branching may take on a larger model.
MOST_NEWTON_STEPS, TRIED_MOVES, KICKS = 50, 6, 20
RELAXATIONS = (0.3, 0.1, 0.02)  # Shares of the penalty at which the relaxation's answer is 0.


class Fit(NamedTuple):
    """The minimum over the unknowns in `used`. `is_exact` unless Newton's method has not settled."""

    used: Array
    x: Array
    loss: float
    cost: float
    is_exact: bool


def _inverse(hessian: Array) -> Array:
    """With a ridge of the size of rounding, since columns may depend on each other."""
    return np.linalg.inv(hessian + np.diag(1e-13 * hessian.diagonal() + 1e-150))


def _solver(columns: Array) -> Callable[[Array], Array]:
    """For the normal equations. Columns that are nearly alike, as 1 and a date are, lose their difference in those."""
    gram = columns.T @ columns
    inverse = _inverse(gram)
    if (inverse.diagonal() * gram.diagonal()).max(initial=0) < 1e9:
        return lambda slope: inverse @ slope
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    _, values, right = np.linalg.svd(columns / lengths, full_matrices=False)
    kept = values > 1e-13 * values[0]
    root = right[kept] / lengths / values[kept, None]
    return lambda slope: (root @ slope) @ root


class Subsets(Hunt):
    name = "best_subset"

    def __init__(self, job: Job, parts: Parts, losses: list[Smooth], counted: Array, prices: Array, most: int) -> None:
        super().__init__(job)
        self.parts, self.losses, self.most, self.n = parts, losses, most, job.structure.form.layout.size
        self.counted, self.prices = np.zeros(self.n, bool), np.zeros(self.n)
        self.counted[counted], self.prices[counted] = True, prices
        self.is_quadratic = all(isinstance(loss, Square) for loss in losses)
        self.matrices: list[Any] = []
        self._rows: dict[int, Array] = {}

    def search(self, start: Start) -> bool:
        self.matrices = self.matrices or [_matrix(loss.map.explicit()) for loss in self.losses]
        empty, random = self._fit(~self.counted), start.random()
        self.diagonal = self._diagonal(self._derivatives(empty.x)[1])
        fits = [self._descended(self._thresholded(x)) for x in self.given(start)] + [self._descended(empty)]
        if (size := int(self.counted.sum())) <= ALWAYS_BRANCHED:
            return self._branched(math.inf)
        strongest = float(np.abs(self._derivatives(empty.x)[0][self.counted]).max())
        for share in RELAXATIONS:
            relaxed = self.parts.objective + share * strongest * total(ABS(self.parts.counts[0].argument))
            if (x := minimiser(self.job, derived(self.job, relaxed, []), 1e-2, 30)) is not None:
                fits.append(self._descended(self._thresholded(x)))
        best = min(fits, key=lambda fit: fit.cost)
        for kick in range(min(KICKS, int(3e8 / (sum(a.size for a in self.matrices) * (1 + best.used.sum()))))):
            x = best.x * (random.random(self.n) < 0.6)
            if kick % 2:  # Too many, and then the largest of their joint fit.
                used, urge = best.used.copy(), self._derivatives(best.x)[0] ** 2 / (self.diagonal + 1e-300)
                used[np.argsort(-urge * random.random(self.n))[: 2 + used.sum()]] = True
                x = self._fit(used).x
            best = min(best, self._descended(self._thresholded(x)), key=lambda fit: fit.cost)
        return size <= EVER_BRANCHED and self._branched(BRANCHING_WORK / (1 if self.is_quadratic else 10))

    def _thresholded(self, x: Array) -> Fit:
        worth = self.diagonal * x * x / 2 - self.prices
        kept = np.flatnonzero(self.counted & (worth > 0))
        used = ~self.counted
        used[kept[np.argsort(-worth[kept])[: self.most]]] = True
        return self._fit(used)

    def _fit(self, used: Array, near: Array | None = None) -> Fit:
        self.tick()
        columns = [dense(a[:, np.flatnonzero(used)]) for a in self.matrices]

        def at(y: Array) -> tuple[float, list[Any]]:
            found = [loss.at(a @ y + loss.map.offset) for loss, a in zip(self.losses, columns)]
            return sum(local.value for local in found), found

        y = np.zeros(int(used.sum()))
        value, here = at(y)
        floor, is_exact, damping = 1e-26 * abs(value), False, 0.1
        if near is not None and (warm := at(near[used]))[0] < value:
            y, (value, here) = near[used], warm
        for count in range(MOST_NEWTON_STEPS):
            slope = np.asarray(sum(local.gradient @ a for local, a in zip(here, columns)))
            if not (count and self.is_quadratic):
                roots = (np.sqrt(damped(local, damping)) for local in here)
                solved = _solver(np.vstack([(a.T * root).T for a, root in zip(columns, roots)]))
            step = -solved(slope)
            if is_exact := bool(-slope @ step <= 1e-13 * abs(value) + floor):
                break
            trials = ((share, at(y + share * step)) for share in 0.5 ** np.arange(30))
            if (better := next((trial for trial in trials if trial[1][0] < value), None)) is None:
                is_exact = self.is_quadratic
                break
            y, (value, here) = y + better[0] * step, better[1]
            damping = min(damping * (0.1 if better[0] == 1 else 10 / better[0]), 1)
        x = np.zeros(self.n)
        x[used] = y
        cost = value + float(self.prices @ (x != 0)) if np.count_nonzero(x[self.counted]) <= self.most else math.inf
        self.offer(x, cost)
        return Fit(used, x, value, cost, is_exact)

    def _derivatives(self, x: Array) -> tuple[Array, list[Array]]:
        found = [loss.at(a @ x + loss.map.offset) for loss, a in zip(self.losses, self.matrices)]
        slope = np.asarray(sum(a.T @ local.gradient for local, a in zip(found, self.matrices)))
        return slope, [np.broadcast_to(damped(local, 0.1), local.z.shape) for local in found]

    def _diagonal(self, bends: list[Array]) -> Array:
        pairs = zip(bends, self.matrices)
        return np.asarray(sum(a.power(2).T @ w if is_sparse(a) else np.einsum("i,ij,ij->j", w, a, a) for w, a in pairs))

    def _hessian_rows(self, inside: Array, bends: list[Array]) -> Array:
        if not self.is_quadratic or len(self._rows) * self.n > 1e7:
            self._rows = {}
        if new := [i for i in inside.tolist() if i not in self._rows]:
            rows = np.asarray(sum((dense(a[:, new]).T * w) @ a for w, a in zip(bends, self.matrices)))
            self._rows.update(zip(new, rows))
        return np.array([self._rows[i] for i in inside.tolist()]).reshape(-1, self.n)

    def _moves(self, fit: Fit) -> Iterator[Array]:
        """Many drops or additions at once; then single ones and swaps, by what the others' refit would leave."""
        (slope, bends), inside = self._derivatives(fit.x), np.flatnonzero(fit.used)
        rows, diagonal = (
            self._hessian_rows(inside, bends),
            self.diagonal if self.is_quadratic else self._diagonal(bends),
        )
        inverse = _inverse(rows[:, inside])
        shares, own = inverse @ rows, inverse.diagonal()
        left = np.maximum(diagonal - np.einsum("ij,ij->j", rows, shares), 1e-10 * diagonal + 1e-300)
        entry, room = np.where(fit.used, np.inf, self.prices), self.most - int(self.counted[inside].sum())
        drops = np.where(self.counted[inside], fit.x[inside] ** 2 / (2 * own) - self.prices[inside], np.inf)
        adds = entry - slope**2 / (2 * left) if room > 0 else np.full(self.n, np.inf)

        def flipped(*positions: Any) -> Array:
            used = fit.used.copy()
            used[np.hstack(positions)] ^= True
            return used

        if (many := int((drops < 0).sum()) // 2) > 3:
            yield flipped(inside[np.argsort(drops)[:many]])
        if (many := min(int((adds < 0).sum()), room, len(inside)) // 4) > 3:
            yield flipped(np.argsort(adds)[:many])
        after = slope - (fit.x[inside] / own)[:, None] * shares
        swaps = drops[:, None] + entry - after**2 / (2 * (left + shares**2 / own[:, None]))
        partners = swaps.argmin(axis=1)
        changes = np.concatenate([adds, drops, swaps.min(axis=1)])
        for k in np.argsort(changes)[: 2 if self.is_quadratic else TRIED_MOVES]:
            if changes[k] < (0 if self.is_quadratic else np.inf):
                is_swap, i = divmod(k - self.n, max(len(inside), 1))
                yield flipped(k) if k < self.n else flipped(inside[i], partners[i]) if is_swap else flipped(inside[i])

    def _descended(self, fit: Fit) -> Fit:
        while True:
            for used in self._moves(fit):
                if (trial := self._fit(used, fit.x)).cost < fit.cost - 1e-10 * abs(fit.cost):
                    fit = trial
                    break
            else:
                return fit

    def _branched(self, work: float) -> bool:
        """Whether all supports are accounted for. The fit with all that are not yet excluded bounds the loss."""
        pending, is_exact = [(np.zeros(self.n, bool), self._fit(np.ones(self.n, bool)))], True
        while pending:
            taken, fit = pending.pop()
            is_exact &= fit.is_exact
            undecided = fit.used & self.counted & ~taken
            if fit.loss + self.prices @ taken >= self.cost - 1e-12 * abs(self.cost) or not undecided.any():
                continue
            if (work := work - 1) < 0:
                return False
            if taken.sum() == self.most:
                is_exact &= self._fit(fit.used & ~undecided, fit.x).is_exact
                continue
            chosen = np.arange(self.n) == np.argmax(np.where(undecided, self.diagonal * fit.x**2, -1))
            pending += [(taken, self._fit(fit.used & ~chosen, fit.x)), (taken | chosen, fit)]
        return is_exact


def _matrix(blocks: Blocks) -> Any:
    if not blocks.is_dense:
        return blocks.sparse().tocsc()
    array, _, scale = blocks.blocks[0]
    is_whole = len(blocks.blocks) == 1 and array.shape[1] == blocks.width and np.all(scale == 1)
    return array if is_whole and not is_sparse(array) else blocks.dense()
