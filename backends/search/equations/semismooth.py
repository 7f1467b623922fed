"""Newton's method for equations, which at a kink takes the slope of the piece that it is on.

On Bellman's equation a whole step is one of policy iteration, and on `min(x, M @ x + q) == 0` one of the primal-dual
active set method. Such steps converge though the residual may rise on the way, so equations that are linear in pieces
take them while they find smaller residuals, or keep moving all unknowns the same way. Otherwise a step is cut until the
residual falls. Where that ends short of a root, or the system is not square, Levenberg and Marquardt's method minimises
the sum of the squares.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from plainopt.backends.newton.damped import levenberg_marquardt
from plainopt.backends.newton.progress import Progress, Stop
from plainopt.backends.numerics.budget import OutOfTime
from plainopt.backends.numerics.fits import FitFunction
from plainopt.backends.numerics.functions import LARGEST_DENSE
from plainopt.backends.numerics.job import Candidate, Iterate, Job, Start, Status
from plainopt.backends.numerics.optimality import job_bounds
from plainopt.backends.numerics.quadratics import EPSILON, TINY
from plainopt.backends.search.clock import STOPS, Clock
from plainopt.dsl.calculus.derivatives import magnitude
from plainopt.dsl.calculus.fit import Fit
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.calculus.smooth import SMALL
from plainopt.dsl.core.arithmetic import ONE, SQUARE
from plainopt.dsl.core.linear import concatenate, flatten
from plainopt.dsl.core.matrix import Array, Matrix
from plainopt.dsl.core.values import Values
from plainopt.dsl.model.problem import Reason
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.form import Term

MOST_STEPS = 200
PATIENCE = 10  # Whole steps that may pass without a new least residual.
SHORTEST = 2.0**-12  # Of a step.
ROUNDING = 8 * EPSILON  # Of a residual, against the sizes of its terms.
NOISE = 1e-11  # A step or a residual that is this small, and gains nothing, is rounding too.
FURTHEST = 10.0  # Times the unknowns' size. A curved equation's slope says nothing of what lies beyond.
FACTORS = sorted(10.0 ** np.arange(-12, 13), key=lambda factor: abs(math.log(factor)))


class System:
    def __init__(self, structure: Structure) -> None:
        self.arguments = [c.argument for c in structure.form.general]
        self.rows = concatenate([flatten(argument) for argument in self.arguments])
        self.sizes = concatenate([flatten(magnitude(argument, deep=True)) for argument in self.arguments])
        self.in_pieces = all(node.op.pieces(node) for _, node in structure.atoms)


def _squares(structure: Structure) -> Fit:
    terms = [Term(ONE, SQUARE(argument)) for argument in structure.built(System).arguments]
    return Fit(terms, structure.form.layout.variables)


class Guess(NamedTuple):
    x: Array
    at: Values
    residual: Array
    cost: float


class SemismoothNewton:
    name, suits = "semismooth_newton", True

    def __init__(self, job: Job) -> None:
        self.job = job

    def solve(self, start: Start) -> Iterator[Candidate]:
        job, x = self.job, start()
        candidate = Candidate(Status.OPTIMAL, self.name, x, gap=0.0, proven=True)
        steps = _Steps(job, candidate)
        try:
            if not (steps.reach_a_root(x) or (not start.given() and steps.reach_in_other_units(x))):
                steps.judge(_least_squares(job, candidate, steps.clock, x))
        except STOPS:
            candidate.status, candidate.stopped = Status.LIMIT, True
        candidate.iterations, candidate.history = steps.clock.iterations, steps.clock.history
        yield candidate


def _least_squares(job: Job, candidate: Candidate, clock: Clock, x: Array) -> Array:
    function = FitFunction(job.structure.built(_squares), job.values)
    progress = Progress(job, function, job.shared(job_bounds), clock.iterations + 5 * MOST_STEPS)
    progress.iterations, progress.history = clock.iterations, clock.history
    try:
        candidate.x = levenberg_marquardt(function, x, progress).x
    except Stop as stop:
        candidate.x = stop.point.x
        if not job.seconds_left or job.options.max_iterations is not None:
            raise OutOfTime from None
    except KeyboardInterrupt:
        candidate.x = progress.best.x if progress.best else candidate.x
        raise
    finally:
        clock.iterations = progress.iterations
    return candidate.x


class _Steps:
    """It keeps the best point so far in the candidate."""

    def __init__(self, job: Job, candidate: Candidate) -> None:
        self.job, self.candidate, self.system = job, candidate, job.structure.built(System)
        self.layout, self.bounds = job.structure.form.layout, job.shared(job_bounds)
        self.jacobians = Jacobians(self.layout, job.values)
        self.free = np.flatnonzero(self.bounds.lower < self.bounds.upper)
        self.weights: Array | float = 1.0
        self.clock = Clock(job)

    def reach_a_root(self, x: Array) -> bool:
        if self.system.rows.size != len(self.free):
            return False
        sizes = self.layout.at(self.job.values, self.bounds.clip(np.where(np.abs(x) < 1, 1, x)))(self.system.sizes)
        self.weights = 1 / np.where((sizes > 0) & np.isfinite(sizes), sizes, 1)
        self.best = here = self._guess(x)
        whole, idle, last = self.system.in_pieces, 0, 0
        for _ in range(MOST_STEPS + 2 * len(x) * whole):
            if self._is_within(here, ROUNDING):
                return self._finish(here)
            self._record(here)
            self.clock.count()
            (jacobian,) = self.jacobians([self.system.rows], here.at)
            if (solution := _solved(jacobian, self.free, -here.residual)) is None:
                return self._is_within(here, NOISE) and self._finish(here)
            step = np.zeros(len(x))
            step[self.free] = solution
            if np.count_nonzero(np.abs(step) > NOISE * np.abs(here.x)) == 0:
                return self._finish(self._guess(here.x + step))
            aim = here.x + step
            there = self._guess(aim if np.abs(aim).max() > NOISE * np.abs(here.x).max() else np.zeros(len(x)))
            if there.cost > 0.5 * here.cost and self._is_within(here, NOISE, overall=True):
                return self._finish(min(here, there, key=lambda guess: guess.cost))
            way = _way(there.x - here.x)
            idle, last = idle + (not way or way != last), way
            if whole and idle <= PATIENCE:
                here = there
            elif whole:
                whole, here = False, self.best
            elif found := self._cut(here, there, step):
                here = found
            else:
                return False
            if here.cost < self.best.cost:
                self.best, self.candidate.x, idle = here, here.x, 0
        return False

    def reach_in_other_units(self, x: Array) -> bool:
        """From the multiple of a drawn start at which the equations miss least, if that is of quite another size."""

        def miss(factor: float) -> float:
            guess = self._guess(factor * x)
            shares = np.abs(guess.residual) / (guess.at(self.system.sizes) + TINY)
            return float(np.nan_to_num(shares, nan=1).sum())

        factor = min(FACTORS, key=miss)
        return not 0.01 < factor < 100 and self.reach_a_root(self.bounds.clip(factor * x))

    def judge(self, x: Array) -> None:
        """A square system's root is met to rounding. On a fine grid, far more than that is within the tolerance."""
        found, candidate = self._guess(x), self.candidate
        if self.system.rows.size == len(self.free) and not self._is_within(found, NOISE, overall=True):
            worst = int(np.abs(self.weights * found.residual).argmax())
            rows = self.job.structure.form.general
            id = int(np.repeat([c.id for c in rows], [c.argument.size for c in rows])[worst])
            text = f"misses by {abs(found.residual[worst]):.1e}, which no step mends: there may be no exact solution"
            candidate.status, candidate.heuristic, candidate.proven = Status.FEASIBLE, True, False
            candidate.warnings.append(Reason(id, text))

    def _guess(self, x: Array) -> Guess:
        at = self.layout.at(self.job.values, x := self.bounds.clip(x))
        residual = at(self.system.rows)
        cost = float(np.square(self.weights * residual).sum())
        return Guess(x, at, residual, cost if math.isfinite(cost) else math.inf)

    def _cut(self, here: Guess, there: Guess, step: Array) -> Guess | None:
        """Just short of a kink no step may gain. The shortest then leads across it, to the next piece's slope."""
        reach = FURTHEST * max(np.abs(here.x).max(), 1) / np.abs(step).max()
        t = 1.0 if self.system.in_pieces else min(reach, 1.0)
        shortest = SHORTEST * t
        there = there if t == 1 else self._guess(here.x + t * step)
        while not there.cost <= (1 - 0.1 * t) * here.cost:
            if (t := t / 2) < shortest:
                return there if self.system.in_pieces and not np.array_equal(there.x, here.x) else None
            there = self._guess(here.x + t * step)
        return there

    def _is_within(self, guess: Guess, share: float, *, overall: bool = False) -> bool:
        sizes = self.weights * np.nan_to_num(guess.at(self.system.sizes), posinf=0)
        return bool((np.abs(self.weights * guess.residual) <= share * (sizes.max() if overall else sizes)).all())

    def _finish(self, root: Guess) -> bool:
        """What is left of an unknown that has cancelled is 0."""
        if (faint := (np.abs(root.x) <= NOISE * np.abs(root.x).max()) & (root.x != 0)).any():
            snapped = self._guess(np.where(faint, 0, root.x))
            root = snapped if snapped.cost <= 4 * root.cost or self._is_within(snapped, NOISE) else root
        self.candidate.x = root.x
        self._record(root)
        return True

    def _record(self, guess: Guess) -> None:
        cost = float(guess.residual @ guess.residual)
        self.clock.record(cost, lambda: Iterate(guess.x, cost, math.sqrt(guess.cost), None))


def _way(move: Array) -> int:
    """1 if no unknown falls and −1 if none rises, as in policy iteration; or else 0."""
    up, down = move.max(), -move.min()
    return int(down < 1e-6 * up) - int(up < 1e-6 * down)


def _solved(jacobian: Matrix, free: Array, right: Array) -> Array | None:
    """None if the matrix is singular, or if its factors would be too dear."""
    n = len(right)
    try:
        if n <= SMALL or jacobian.stored > n * n / 16:
            solution = np.linalg.solve(jacobian.dense() if n == jacobian.width else jacobian.dense()[:, free], right)
        else:
            solution = _solved_sparse(jacobian, free, right)
    except (np.linalg.LinAlgError, RuntimeError):
        return None
    return solution if np.isfinite(solution).all() else None


def _solved_sparse(jacobian: Matrix, free: Array, right: Array) -> Array:
    from scipy.sparse.linalg import gmres, splu

    from plainopt.backends.numerics.sparse import fills_in

    matrix = jacobian.sparse().tocsc()[:, free]
    matrix.eliminate_zeros()
    if len(right) > LARGEST_DENSE and fills_in(abs(matrix) + abs(matrix.T)):
        # What fills in is well connected, and so most often well conditioned.
        solution, failure = gmres(matrix, right, rtol=1e-10, restart=50, maxiter=6)
        if not failure:
            return np.asarray(solution)
    return np.asarray(splu(matrix).solve(right))
