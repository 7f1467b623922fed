"""Why a linear program has no answer: a conflict among its limits, the least loosening, or a direction without end.

Limits are numbered: first the rows, then the lower bounds, then the upper bounds.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from plainopt.backends.highs.program import Clock, LinearProgram, Solver, in_good_units
from plainopt.dsl.core.matrix import Array, Sparse

Member = TypeVar("Member")
MOST_FILTERED = 30  # A larger conflict is irreducible by the theorem alone.
SMALL = 5000  # Entries up to which any method is fast.


def irreducible(
    members: Sequence[Member], conflicts: Callable[[list[Member]], bool], clock: Clock, *, chunk: int
) -> list[Member]:
    """The deletion filter: whatever can go without ending the conflict goes, in ever smaller chunks."""
    kept = list(members)
    while True:
        first = 0
        while first < len(kept) and clock():
            if conflicts(rest := kept[:first] + kept[first + chunk :]):
                kept = rest
            else:
                first += chunk
        if chunk == 1:
            return kept
        chunk = max(chunk // 2, 1)


def _matrix(program: LinearProgram) -> Sparse:
    from scipy.sparse import csc_array

    return csc_array((program.values, program.rows, program.pointers), (len(program.most), len(program.costs))).tocsr()


def _nonnegative(
    costs: Array, matrix: Sparse, least: Array, most: Array, upper: Array | float = np.inf
) -> LinearProgram:
    A, zeros = matrix.tocsc(), np.zeros(len(costs))
    return LinearProgram(costs, zeros, zeros + upper, zeros != 0, A.indptr, A.indices, A.data, least, most)


def _limits(program: LinearProgram) -> Array:
    return np.flatnonzero(np.isfinite(np.r_[program.most, program.lower, program.upper]))


def _is_tall(program: LinearProgram) -> bool:
    """Then the simplex method has a large basis, and the dual program a small one."""
    return len(program.most) > len(program.costs)


def _farkas(program: LinearProgram, clock: Clock) -> Array | None:
    """The limits in a vertex of {y ≥ 0: Gᵀy = 0, hᵀy = −1}. They are irreducible (Gleeson and Ryan, 1990)."""
    from scipy import sparse

    scaled = in_good_units(program)[0]
    matrix, limits, equal = _matrix(scaled), _limits(program), np.flatnonzero(np.isfinite(program.least))
    identity = sparse.eye_array(len(program.costs), format="csr")
    G = sparse.vstack([sparse.vstack([matrix, -identity, identity], format="csr")[limits], -matrix[equal]])
    h = np.r_[np.r_[scaled.most, -scaled.lower, scaled.upper][limits], -scaled.least[equal]]
    target = np.r_[np.zeros(len(program.costs)), -1]
    solver = Solver(
        _nonnegative(np.ones(len(h)), sparse.vstack([G.T, h[None, :]]), target, target), scaled=False, solver="simplex"
    )
    if solver.run(clock) != "Optimal" or (y := solver.point()) is None:
        return None
    return np.unique(np.r_[limits, equal][y > 1e-13 * y.max()])


def _blocking(program: LinearProgram, clock: Clock) -> Array | None:
    """The limits in the row at which the dual simplex is stuck. It belongs to a basis, so it is such a vertex too."""
    scaled = in_good_units(program._replace(integer=np.zeros_like(program.integer)))[0]
    solver = Solver(scaled, scaled=False, solver="simplex", presolve="off")
    if solver.run(clock) != "Infeasible" or not solver.highs.getDualRayExist()[1]:
        return None
    y, matrix = np.array(solver.highs.getDualRay()[2]), _matrix(scaled)
    y[np.abs(y) <= 1e-11 * np.abs(y).max()] = 0
    pull, noise = y @ matrix, 1e-9 * (np.abs(y) @ abs(matrix))
    return np.intersect1d(np.flatnonzero(np.r_[y != 0, pull < -noise, pull > noise]), _limits(program))


def conflict(program: LinearProgram, own: int, clock: Clock) -> tuple[list[int], bool]:
    """Limits that cannot hold together, if any do, and whether none is spare. Rows from `own` on define atoms."""
    m, n = len(program.most), len(program.costs)
    whole, matrix, sure = program._replace(costs=np.zeros(n)), _matrix(program), True

    def conflicts(limits: Sequence[int], *, presumed: bool = False) -> bool:
        """What is `presumed` holds where HiGHS cannot tell, as when the limits only just conflict."""
        nonlocal sure
        on = np.zeros(m + 2 * n, bool)
        on[list(limits)] = on[own:m] = True
        part = matrix[rows := np.flatnonzero(on[:m])]
        lower, upper = np.where(on[m : m + n], program.lower, -np.inf), np.where(on[m + n :], program.upper, np.inf)
        used = np.union1d(part.indices, np.flatnonzero(on[m : m + n] & on[m + n :]))
        if not len(used):
            return bool((program.most[rows] < 0).any() or (program.least[rows] > 0).any())
        part = part[:, used].tocsc()
        pieces = (
            np.zeros(len(used)),
            lower[used],
            upper[used],
            whole.integer[used],
            part.indptr,
            part.indices,
            part.data,
        )
        outcome = Solver(LinearProgram(*pieces, program.least[rows], program.most[rows])).run(clock)
        if outcome == "Optimal" or "Infeasible" in outcome:
            return outcome != "Optimal"
        sure &= presumed
        return presumed

    for certificate in [_farkas] if len(program.values) <= SMALL or _is_tall(program) else [_blocking, _farkas]:
        if not clock() or (vertex := certificate(whole, clock)) is None:
            continue
        if conflicts(found := [k for k in vertex.tolist() if not own <= k < m], presumed=True):
            if len(found) > MOST_FILTERED and own == m and not program.integer.any():
                return found, True
            return irreducible(found, conflicts, clock, chunk=1), sure and clock() > 0
    everything = [k for k in _limits(program).tolist() if not own <= k < m]
    if not (clock() and conflicts(everything)):
        return [], sure and clock() > 0
    # Bounds go first, where there is a choice.
    found = irreducible(everything[::-1], conflicts, clock, chunk=max(len(everything) // 2, 1))
    return sorted(found), sure and clock() > 0


def loosening(program: LinearProgram, own: int, clock: Clock) -> dict[int, float]:
    """The change of each limit, least in total, that makes it feasible. Only bounds that contradict each other move."""
    from scipy import sparse

    m, n = len(program.most), len(program.costs)
    reach = np.where(program.integer, np.ceil(program.lower - 1e-9), program.lower)
    upper = np.maximum(program.upper, reach)
    changes = {m + n + j: float(upper[j] - program.upper[j]) for j in np.flatnonzero(upper > program.upper).tolist()}
    rows = np.r_[np.arange(own), np.flatnonzero(np.isfinite(program.least))]
    signs = np.where(np.arange(len(rows)) < own, 1.0, -1.0)
    elastic = sparse.csr_array((-signs, (rows, np.arange(len(rows)))), (m, len(rows)))
    costs = np.r_[np.zeros(n), np.ones(len(rows))]
    wider = _nonnegative(costs, sparse.hstack([_matrix(program), elastic]), program.least, program.most)
    wider.lower[:n], wider.upper[:n], wider.integer[:n] = program.lower, upper, program.integer
    interior = len(program.values) > SMALL and _is_tall(program) and not program.integer.any()
    solver = Solver(wider, solver="ipm" if interior else "choose", mip_rel_gap=1e-6, mip_feasibility_tolerance=1e-9)
    if solver.run(clock) != "Optimal" or (x := solver.point()) is None:
        return {}
    moved = np.flatnonzero(x[n:] > 1e-12 * x[n:].max(initial=0))
    return changes | dict(zip(rows[moved].tolist(), (signs * x[n:])[moved].tolist()))


def ray(program: LinearProgram, clock: Clock) -> Array | None:
    """The shortest direction, by its 1-norm, that keeps every limit and lowers the cost."""
    from scipy import sparse

    matrix = sparse.vstack([_matrix(program), program.costs[None, :] / np.abs(program.costs).max()])
    least, most = np.r_[np.where(np.isfinite(program.least), 0, -np.inf), -1], np.r_[np.zeros(len(program.most)), -1]
    open_ends = np.where(np.isfinite(np.r_[program.upper, program.lower]), 0, np.inf)
    solver = Solver(_nonnegative(np.ones(len(open_ends)), sparse.hstack([matrix, -matrix]), least, most, open_ends))
    if solver.run(clock) != "Optimal" or (both := solver.point()) is None:
        return None
    return np.asarray(both[: len(both) // 2] - both[len(both) // 2 :])
