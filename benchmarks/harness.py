"""The rules of a race.

A time runs from model text and arrays in memory to the answer, without imports. Each contender has its own process.
It runs at the loosest tolerance that brings the objective, recomputed here, within the row's accuracy of the best.
Its time is the least of at least three, after a warm-up. One that takes many seconds has a single run instead.
"""

import ctypes
import math
import os
import pkgutil
import re
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from multiprocessing import get_all_start_methods, get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

import plainopt as po

EXAMPLES = Path(__file__).parents[1] / "examples"
LADDER = tuple(float(f"{digit}e-{power}") for power in range(1, 13) for digit in (3, 1))[1:]
DEFAULT = (None,)  # The ladder of a contender that runs as it comes.
SOLVED = ("optimal", "locally_optimal", "feasible")
LEAST_RUNS, LEAST_SECONDS = 3, 0.5  # Short runs are noisy, so they are repeated more often.
HEADER = """\
| row | contender | tolerance | error | accurate | ms | our speed-up | peak MB | goal | met |
| --- | --- | --: | --: | --- | --: | --: | --: | --- | --- |"""


@dataclass(frozen=True)
class Contender:
    name: str
    run: Callable  # (data, tolerance) to an answer. It is sent to another process, so it cannot be a lambda.
    goal: float | None = None  # How many times faster than this peer we aim to be.
    ladder: Sequence[float | None] = LADDER
    accuracy: float | None = None  # In place of the row's.
    single: bool = False  # One run, at the first tolerance, gives its objective, its time and its memory.
    share: float = 1.0  # Of the work that it is timed on. If that is not all, its answer is not judged.


@dataclass(frozen=True)
class Row:
    make: Callable  # (generator, scale) to the data.
    objective: Callable  # (data, answer) to a number, lower being better, without the help of any contender.
    ours: Contender
    peers: Sequence[Contender]
    accuracy: float = 1e-6  # Relative, but absolute where the best is 0.
    best: float | None = None  # Where it is not known, the least that any contender reaches.
    megabytes: float | None = None  # The goal for our peak memory.
    seconds: float | None = None  # The goal for our time.
    once: bool = False  # Too slow for a warm-up and repeats.


class Mark(NamedTuple):
    contender: Contender
    tolerance: float | None
    error: float
    accurate: bool
    seconds: float
    megabytes: float | None = None


class Timing(NamedTuple):
    seconds: float  # Infinite if it ran into the limit or failed.
    answer: object = None
    failure: str = ""

    def __str__(self):
        return "failed" if self.failure else "over" if self.seconds == math.inf else f"{1e3 * self.seconds:,.2f}"


def down_to(tolerance):
    """The ladder of a method that converges too slowly to be asked for every digit."""
    return LADDER[: LADDER.index(tolerance) + 1]


def scaled(scale, *sizes, least=8):
    return [max(least, round(size * scale)) for size in sizes]


def solved(model, data, tolerance=None, statuses=SOLVED):
    result = model.solve(data, tolerance=tolerance)
    if result.status not in statuses:
        raise RuntimeError(f"plainopt ended with the status {result.status}")
    return result


def solve_text(text, data, tolerance, statuses=SOLVED):
    """The variables, end to end in one vector."""
    return end_to_end(solved(po.parse(text), data, tolerance, statuses).variables.values())


def end_to_end(arrays):
    return np.concatenate([np.ravel(x) for x in arrays])


def ours(text, **settings):
    return Contender("plainopt", partial(solve_text, text), **settings)


def at_scale(make, objective, text, tolerance=None, **settings):
    """A row with no peer: one run, which must end `optimal` within a minute and a gigabyte."""
    alone = Contender("plainopt", partial(solve_text, text, statuses=["optimal"]), ladder=(tolerance,), single=True)
    return Row(make, objective, alone, [], megabytes=1000, seconds=60, **settings)


def by_cvxpy(formulate, goal=100):
    """`formulate` takes the module and the data's entries, and gives the variables, a cost and any constraints."""
    return Contender("CVXPY", partial(_solve_cvxpy, formulate), goal, DEFAULT, single=True)


def _solve_cvxpy(formulate, data, tolerance):
    import cvxpy as cp

    variables, cost, *constraints = formulate(cp, **data)
    problem = cp.Problem(cp.Minimize(cost), constraints)
    try:
        problem.solve()
    except cp.SolverError as error:
        raise RuntimeError(error) from error
    if problem.status not in cp.settings.SOLUTION_PRESENT:
        raise RuntimeError(f"CVXPY ended with the status {problem.status}")
    return end_to_end(x.value for x in variables)


def on_one_thread(run, data, tolerance):
    """NumPy and SciPy each have a pool of BLAS threads, and alternating between them is slow on few cores."""
    with _pools(len(sys.modules)).limit(limits=1):
        return run(data, tolerance)


@cache
def _pools(modules):
    """The search is slow, so it is made again only after an import, which may have brought another pool."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def tolerances(tolerance):
    """SciPy stops on whichever test passes first. Only the one on the objective is relative to what is judged."""
    return {"ftol": tolerance, "xtol": 1e-15, "gtol": 1e-15}


def attempt(row, contender, data, tolerance):
    began = time.perf_counter()
    try:
        answer = contender.run(data, tolerance)
    except RuntimeError:  # It gave up, which the table shows as an infinite error.
        return math.inf, time.perf_counter() - began
    seconds = time.perf_counter() - began
    if contender.share < 1:
        return math.inf, seconds / contender.share
    value = row.objective(data, answer)
    return (math.inf if math.isnan(value) else value), seconds


def least_objective(row, contender, data):
    return attempt(row, contender, data, contender.ladder[-1])[0]


def judged(row, contender, tolerance, value, seconds, megabytes=None):
    error = (value - row.best) / (abs(row.best) or 1) if value < math.inf else math.inf
    return Mark(contender, tolerance, error, error <= (contender.accuracy or row.accuracy), seconds, megabytes)


def timed(row, contender, data):
    for tolerance in contender.ladder:  # The climb is also the warm-up.
        mark = judged(row, contender, tolerance, *attempt(row, contender, data, tolerance))
        if mark.accurate:
            break
    times = [mark.seconds] if row.once else []
    while not row.once and (len(times) < LEAST_RUNS or sum(times) < LEAST_SECONDS):
        times.append(attempt(row, contender, data, tolerance)[1])
    return mark._replace(seconds=min(times))


def single_run(row, contender, data):
    """The objective, the seconds and the megabytes. The warm-up is on the smallest data, for the imports."""
    tolerance = contender.ladder[0]
    attempt(row, contender, row.make(np.random.default_rng(0), 0), tolerance)
    growth = _watch_memory()
    return *attempt(row, contender, data, tolerance), growth()


def peak_megabytes(row, contender, data):
    run = partial(attempt, replace(row, objective=lambda *_: 0), contender, data, contender.ladder[0])
    run()  # So that imports do not count.
    growth = _watch_memory()
    run()
    return growth()


def _watch_memory():
    """A gauge of the most that is resident beyond what is now, HiGHS's included. Linux alone can reset that mark."""
    if sys.platform != "linux":
        return lambda: math.nan
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # What is free already would otherwise be used unseen.
    before = _resident("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    return lambda: _resident("VmHWM") - before


def _resident(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def with_data(task, row, contender, seed, scale):
    os.dup2(2, 1)  # What a peer prints goes to stderr, not into the table.
    return task(row, contender, row.make(np.random.default_rng(seed), scale))


def preloaded(*modules):
    """A source of processes. Without the preloading, each would spend seconds on the same imports."""
    context = get_context("forkserver" if "forkserver" in get_all_start_methods() else "spawn")
    context.set_forkserver_preload(list(modules))
    return context


def engines():
    """The modules that plainopt imports only when a solve needs them."""
    return [module.name for module in pkgutil.walk_packages(po.__path__, "plainopt.") if ".backends" in module.name]


def repeats(run):
    """The timings of up to three runs. One that is slow is not repeated."""
    spent = 0
    for _ in range(LEAST_RUNS):
        began = time.perf_counter()
        answer = run()
        seconds = time.perf_counter() - began
        yield Timing(seconds, answer)
        if (spent := spent + seconds) > LEAST_SECONDS:
            return


def fastest(timings):
    return min(timings, key=lambda timing: timing.seconds, default=Timing(math.inf))


def within(limit, context, prepare, *arguments):
    """The best timing, from a process of its own that is killed when a run takes more than `limit` seconds.

    `prepare(*arguments)` is called there, and gives two functions of nothing: the warm-up and the run.
    """
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_send_timings, args=(writer, prepare, arguments))
    process.start()
    writer.close()
    timings = []
    try:
        reader.poll(None)  # Making the data is not limited.
        while reader.poll(limit) and (message := reader.recv()) is not None:
            if isinstance(message, Timing):
                timings.append(message)
    except EOFError:
        timings.append(Timing(math.inf, failure="the process died"))
    finally:
        process.kill()
        process.join()
        reader.close()
    return fastest(timings)


def _send_timings(pipe, prepare, arguments):
    os.dup2(2, 1)
    warnings.simplefilter("ignore")  # What matters in a peer's warning shows in its answer.
    try:
        warm_up, run = prepare(*arguments)
        pipe.send("prepared")  # Each message restarts the limit.
        warm_up()
        pipe.send("warm")
        for timing in repeats(run):
            pipe.send(timing)
    except Exception as error:  # One contender's fault is a cell of the table, not the end of it.
        pipe.send(Timing(math.inf, failure=f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"))
    pipe.send(None)


def print_row(*cells):
    print("|", " | ".join(str(cell).replace("|", r"\|") for cell in cells), "|", flush=True)


def rivals(row):
    """Ours at the default tolerance where that differs, then the peers."""
    if row.ours.ladder == DEFAULT or row.ours.single:
        return row.peers
    return [replace(row.ours, name="plainopt, by default", ladder=DEFAULT), *row.peers]


def race(row, seed, scale, without=()):
    """Our mark at the loosest tolerance, then those of the rivals whose names are not in `without`."""
    context = preloaded("benchmarks")

    def apart(task, contender):
        with ProcessPoolExecutor(1, context) as process:
            return process.submit(with_data, task, row, contender, seed, scale).result()

    def mark(each):
        return judged(row, each, each.ladder[0], *runs[each.name]) if each.single else apart(timed, each)

    entrants = [row.ours, *(each for each in row.peers if each.name not in without)]
    runs = {each.name: apart(single_run, each) for each in entrants if each.single}
    if row.best is None:
        values = (runs[each.name][0] if each.single else apart(least_objective, each) for each in entrants)
        row = replace(row, best=min(values))
    first, *others = mark(row.ours), *(mark(each) for each in rivals(row) if each.name not in without)
    if not row.ours.single:
        first = first._replace(megabytes=apart(peak_megabytes, replace(row.ours, ladder=(first.tolerance,))))
    return [first, *others]


def table_lines(name, row, marks):
    first = marks[0]
    for mark in marks:
        ratio, goal, met = mark.seconds / first.seconds, "", False
        if mark.contender.goal:
            goal, met = f"{mark.contender.goal:g}×", ratio >= mark.contender.goal
        elif mark is first:
            limits = (row.seconds, "s", mark.seconds), (row.megabytes, "MB", mark.megabytes)
            goal = " and ".join(f"under {most:g} {unit}" for most, unit, _ in limits if most)
            met = all(used < most for most, _, used in limits if most)
        cells = [
            name,
            mark.contender.name,
            f"{mark.tolerance:g}" if mark.tolerance else "default",
            f"{mark.error:.0e}" if mark.contender.share == 1 else "",
            "not judged" if mark.contender.share < 1 else "yes" if mark.accurate else "NO",
            f"{1e3 * mark.seconds:,.2f}",
            "" if mark is first else f"{ratio:.2f}×",
            f"{mark.megabytes:.1f}" if mark is first else "",
            goal,
            goal and ("yes" if met and first.accurate else "NO"),
        ]
        yield f"| {' | '.join(cells)} |"
