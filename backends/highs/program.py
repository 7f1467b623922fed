"""A linear program as arrays, and HiGHS's copy of it in well-scaled units."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from plainopt.backends.highs import THREAD
from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.scaling import is_ordinary, power_of_two, row_sizes, unknown_sizes
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.core.matrix import Array, Matrix
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.epigraph import Epigraph
from plainopt.dsl.structure.form import Cone

Clock = Callable[[], float]  # The seconds that are left, which Ctrl-C may cut to 0 at any time.
PRIMAL_SIMPLEX = 4
TIE = 1e-6  # In HiGHS's units, ten times its tolerances.
BRIEF = 2000  # Entries of a continuous program that is over before anyone could stop it.
LARGE, GRACE = 50_000, 0.5  # Entries from which HiGHS may be deaf for long, and the seconds that it gets to stop.
# Left to itself, HiGHS drops coefficients under 1e-9 and takes 1e20 for infinity.
SETTINGS = {
    "output_flag": False,
    "small_matrix_value": 1e-12,
    "large_matrix_value": 1e30,
    "infinite_bound": 1e30,
    "infinite_cost": 1e30,
}


class LinearProgram(NamedTuple):
    """Minimise cᵀx over lower ≤ x ≤ upper and least ≤ Ax ≤ most, with A by columns."""

    costs: Array
    lower: Array
    upper: Array
    integer: Array
    pointers: Array
    rows: Array
    values: Array
    least: Array
    most: Array
    offset: float = 0.0

    @property
    def columns(self) -> Array:
        return np.repeat(np.arange(len(self.costs)), np.diff(self.pointers))


def epigraph(structure: Structure) -> Epigraph:
    return Epigraph(structure.form, {node: id for id, node in structure.atoms}, pieces=True)


def linear_program(job: Job) -> LinearProgram:
    """A row for each entry of each condition, in their order."""
    form = job.structure.built(epigraph).form
    (slopes, offset), *maps = Jacobians(form.layout, job.values).affine(
        [form.objective, *(c.argument for c in form.conditions)]
    )
    most = -np.concatenate([np.zeros(0), *(constant for _, constant in maps)])
    equal = np.repeat([c.cone is Cone.ZERO for c in form.conditions], [c.argument.size for c in form.conditions])
    matrix = Matrix.stack([matrix for matrix, _ in maps], form.layout.size).transposed().compressed()
    bounds = form.bounds(job.values)
    costs = slopes.transposed_times(np.ones(1))
    return LinearProgram(
        costs, *bounds, form.integers(), *matrix, np.where(equal, most, -np.inf), most, float(offset[0])
    )


def in_good_units(program: LinearProgram) -> tuple[LinearProgram, Array, Array]:
    """The program in x / units, with each row divided by its size; and those units and sizes."""
    costs, lower, upper, integer, pointers, rows, values, least, most, offset = program
    if is_ordinary(values, most, least, lower, upper):
        return program, np.ones(len(costs)), np.ones(len(most))
    columns, limits = program.columns, np.where(np.isfinite(most), most, least)
    units = unknown_sizes(rows, columns, values, limits, len(costs), integer)
    if not (integer.any() or limits[np.isfinite(limits)].any()):  # Then only the bounds say how large x is.
        reach = np.abs(np.r_[lower, upper]) / np.r_[units, units]
        units *= np.median(reach) if len(reach := reach[np.isfinite(reach) & (reach > 0)]) else 1
    units = np.where(integer, 1, power_of_two(units, always=True))
    values = values * units[columns]
    sizes = power_of_two(row_sizes(rows, values, len(most)), always=True)
    matrix = pointers, rows, values / sizes[rows]
    scaled = LinearProgram(
        costs * units, lower / units, upper / units, integer, *matrix, least / sizes, most / sizes, offset
    )
    return scaled, units, sizes


def loaded(program: LinearProgram, **options: Any) -> Any:
    """A HiGHS that holds the program as it is."""
    import highspy

    highs = highspy.Highs()
    for name, value in (SETTINGS | options).items():
        highs.setOptionValue(name, value)
    costs, lower, upper, integer, pointers, rows, values, least, most, offset = program
    highs.passModel(
        len(costs), len(most), len(values), int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMinimize), offset,
        costs, lower, upper, least, most, pointers.astype(np.int32), rows.astype(np.int32), values,
        integer.astype(np.int32),
    )  # fmt: skip
    return highs


class Solver:
    """HiGHS's tolerances are absolute, so it sees the program in good units, and the objective over its `worth`."""

    def __init__(self, program: LinearProgram, *, scaled: bool = True, **options: Any) -> None:
        self.program = seen = program
        self.abandoned, self.nodes, self.bound = False, 0, -np.inf
        self._incumbent: Array | None = None
        self.improvements: list[tuple[float, float]] = []  # The cost of each better plan, and the gap that was left.
        self.units, self.sizes = np.ones(len(program.costs)), np.ones(len(program.most))
        if scaled:
            seen, self.units, self.sizes = in_good_units(program)
        # The middle of their range, so that neither the small costs drown in the tolerance nor the large overflow.
        priced = np.abs(seen.costs[seen.costs != 0])
        least, most = (priced.min(), priced.max()) if len(priced) else (1, 1)
        self.worth = float(power_of_two(max(np.sqrt(least * most), 1e-6 * most), always=least < 1e-2))
        self._bounds = (seen.lower, seen.least), (seen.upper, seen.most)
        self.highs = loaded(seen._replace(costs=seen.costs / self.worth, offset=seen.offset / self.worth), **options)

    def run(self, clock: Clock, watch: Callable[..., None] | None = None) -> str:
        """The name of HiGHS's status, without its k."""
        highs, entries = self.highs, len(self.program.values)
        highs.setOptionValue("time_limit", min(clock() + highs.getRunTime(), 1e30))

        def look(event: Any) -> None:
            if self.abandoned or not clock():
                event.interrupt()

        def note(event: Any) -> None:
            found = event.data_out
            self.nodes, self.bound = found.mip_node_count, found.mip_dual_bound * self.worth
            if watch and not self.abandoned:
                watch(self.nodes, found.mip_primal_bound * self.worth, None, self.bound)

        def improved(event: Any) -> None:
            self.improvements.append((event.data_out.mip_primal_bound * self.worth, event.data_out.mip_gap))

        if self.program.integer.any():
            highs.cbMipImprovingSolution.subscribe(improved)
        if self.program.integer.any() or entries > BRIEF:  # Python sees a signal only when HiGHS calls back.
            for hook in (highs.cbMipInterrupt, highs.cbSimplexInterrupt, highs.cbIpmInterrupt):
                hook.subscribe(look)
            if watch or entries > LARGE:
                highs.cbMipInterrupt.subscribe(note)
        self._run_aside(clock) if entries > LARGE else self._run(clock)
        return "Interrupt" if self.abandoned else str(highs.getModelStatus().name[1:])

    def _run(self, clock: Clock) -> None:
        highs = self.highs
        highs.run()
        if highs.getModelStatus().name in ("kUnknown", "kSolveError", "kNotset") and clock():
            # On an ill-conditioned program the dual simplex may fail to confirm a proof that the primal one finds.
            highs.clearSolver()
            highs.setOptionValue("simplex_strategy", PRIMAL_SIMPLEX)
            highs.run()
        info = highs.getInfo()
        self.nodes, self.bound = info.mip_node_count, info.mip_dual_bound * self.worth
        highs.clearCallbacks()  # A result keeps its solver, and must not keep the job with it.

    def _run_aside(self, clock: Clock) -> None:
        """Some stages, such as the search for cliques, heed no limit. Then the thread is left to stop by itself."""
        from concurrent.futures import ThreadPoolExecutor, wait

        def keep(event: Any) -> None:
            self._incumbent = np.array(event.data_out.mip_solution)

        self.highs.cbMipImprovingSolution.subscribe(keep)
        pool = ThreadPoolExecutor(1, THREAD)
        running = pool.submit(self._run, clock)
        try:
            while clock() and not running.done():
                wait([running], 0.05)
            wait([running], GRACE)
        finally:
            self.abandoned = not running.done()
            pool.shutdown(wait=not self.abandoned)
        if not self.abandoned:
            running.result()

    def point(self, *, feasible: bool = True) -> Array | None:
        if self.abandoned:
            x = self._incumbent
        else:  # The status is 0 for none, 1 for infeasible and 2 for feasible.
            x = self.highs.getSolution().col_value if self.highs.getInfo().primal_solution_status > feasible else None
        return None if x is None else np.clip(np.array(x) * self.units, self.program.lower, self.program.upper)

    def has_one_optimum(self) -> bool:
        """One plan and one set of prices: all of the basis is off its bounds, and all the rest is pressed on one."""
        found, (low, high) = self.highs.getSolution(), map(np.concatenate, self._bounds)
        z, prices = np.array(found.col_value + found.row_value), np.array(found.col_dual + found.row_dual)
        inside = np.minimum(z - low, high - z) > TIE * (1 + np.abs(z))
        pressed = (np.abs(prices) > TIE) | (low == high)
        return bool(np.count_nonzero(inside) == len(self.program.most) and (inside | pressed).all())

    def multipliers(self) -> Array:
        return np.asarray(np.array(self.highs.getSolution().row_dual) * (-self.worth / self.sizes))
