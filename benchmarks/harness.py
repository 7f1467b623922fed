"""The rules of a race.

A time runs from model text and arrays in memory to the answer, without imports. Each contender has its own process.
It runs at the loosest tolerance that brings the objective, recomputed here, within the row's accuracy of the best.
Its time is the least of at least three, after a warm-up.
"""

import ctypes
import math
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_all_start_methods, get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

import plainopt as po

EXAMPLES = Path(__file__).parents[1] / "examples"
LADDER = tuple(float(f"{digit}e-{power}") for power in range(1, 13) for digit in (3, 1))[1:]
DEFAULT = (None,)  # The ladder of a contender that runs as it comes.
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


@dataclass(frozen=True)
class Row:
    make: Callable  # (generator, scale) to the data.
    objective: Callable  # (data, answer) to a number, lower being better, without the help of any contender.
    ours: Contender
    peers: Sequence[Contender]
    accuracy: float = 1e-6  # Relative, but absolute where the best is 0.
    best: float | None = None  # Where it is not known, the least that any contender reaches.
    megabytes: float | None = None  # The goal for our peak memory.
    once: bool = False  # Too slow for a warm-up and repeats.


class Mark(NamedTuple):
    contender: Contender
    tolerance: float | None
    error: float
    accurate: bool
    seconds: float
    megabytes: float | None = None


def solved(model, data, tolerance=None):
    result = model.solve(data, tolerance=tolerance)
    if result.status not in ("optimal", "locally_optimal", "feasible"):
        raise RuntimeError(f"plainopt ended with the status {result.status}")
    return result


def solve_text(text, data, tolerance):
    """The variables, end to end in one vector."""
    return np.concatenate([np.ravel(x) for x in solved(po.parse(text), data, tolerance).variables.values()])


def ours(text, **settings):
    return Contender("plainopt", partial(solve_text, text), **settings)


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
    value = row.objective(data, answer)
    return (math.inf if math.isnan(value) else value), seconds


def least_objective(row, contender, data):
    return attempt(row, contender, data, contender.ladder[-1])[0]


def timed(row, contender, data):
    for tolerance in contender.ladder:  # The climb is also the warm-up.
        value, seconds = attempt(row, contender, data, tolerance)
        error = (value - row.best) / (abs(row.best) or 1)
        if accurate := error <= (contender.accuracy or row.accuracy):
            break
    times = [seconds] if row.once else []
    while not row.once and (len(times) < LEAST_RUNS or sum(times) < LEAST_SECONDS):
        times.append(attempt(row, contender, data, tolerance)[1])
    return Mark(contender, tolerance, error, accurate, min(times))


def peak_megabytes(row, contender, data):
    """Beyond the data: the most that is resident, HiGHS's memory included. Linux alone can reset that mark."""
    run = partial(attempt, replace(row, objective=lambda *_: 0), contender, tolerance=contender.ladder[0])
    if sys.platform != "linux":
        return math.nan
    run(data=data)  # So that imports do not count.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # What is free already would otherwise be used unseen.
    before = _resident("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    run(data=data)
    return _resident("VmHWM") - before


def _resident(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def with_data(task, row, contender, seed, scale):
    os.dup2(2, 1)  # What a peer prints goes to stderr, not into the table.
    return task(row, contender, row.make(np.random.default_rng(seed), scale))


def race(row, seed, scale):
    """Our mark at the loosest tolerance, ours at the default where that differs, then the peers'."""
    context = get_context("forkserver" if "forkserver" in get_all_start_methods() else "spawn")
    context.set_forkserver_preload(["benchmarks"])  # Otherwise every process spends seconds on the same imports.

    def apart(task, contender):
        with ProcessPoolExecutor(1, context) as process:
            return process.submit(with_data, task, row, contender, seed, scale).result()

    if row.best is None:
        row = replace(row, best=min(apart(least_objective, each) for each in (row.ours, *row.peers)))
    default = [replace(row.ours, name="plainopt, by default", ladder=DEFAULT)] if row.ours.ladder != DEFAULT else []
    first, *others = (apart(timed, each) for each in (row.ours, *default, *row.peers))
    return [first._replace(megabytes=apart(peak_megabytes, replace(row.ours, ladder=(first.tolerance,)))), *others]


def table_lines(name, row, marks):
    first = marks[0]
    for mark in marks:
        ratio, goal, met = mark.seconds / first.seconds, "", False
        if mark.contender.goal:
            goal, met = f"{mark.contender.goal:g}×", ratio >= mark.contender.goal
        elif mark is first and row.megabytes:
            goal, met = f"under {row.megabytes:g} MB", mark.megabytes < row.megabytes
        cells = [
            name,
            mark.contender.name,
            f"{mark.tolerance:g}" if mark.tolerance else "default",
            f"{mark.error:.0e}",
            "yes" if mark.accurate else "NO",
            f"{1e3 * mark.seconds:,.2f}",
            "" if mark is first else f"{ratio:.2f}×",
            f"{mark.megabytes:.1f}" if mark is first else "",
            goal,
            goal and ("yes" if met and first.accurate else "NO"),
        ]
        yield f"| {' | '.join(cells)} |"
