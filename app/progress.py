"""What is shown on standard error while an engine runs: the table of iterations, or one line that keeps changing."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from plainopt.backends.numerics.job import Iterate, Job
from plainopt.backends.numerics.written import objective_at

QUIET_FOR, EVERY = 1.0, 0.2  # Seconds.


@contextmanager
def watching(job: Job, *, progress: bool) -> Iterator[None]:
    structure = job.structure
    began = shown = time.perf_counter()
    sign, width = -1 if structure.problem.maximize else 1, 0

    def watch(
        iteration: int, cost: float, iterate: Iterate | None, bound: float | None = None, figure: float = math.inf
    ) -> None:
        nonlocal shown, width
        now = time.perf_counter()
        if job.options.verbose and iterate is not None:
            if not iteration:
                _say(f"{'iteration':>9}  {'objective':>17}  {'optimality':>10}  {'step':>9}")
            step = "" if iterate.step is None else f"{iterate.step:.3g}"
            _say(f"{iteration:9}  {objective_at(job, iterate.x):17.10g}  {iterate.optimality:10.2e}  {step:>9}")
        elif now - began > QUIET_FOR and now - shown > EVERY:
            line = f"{now - began:.0f} s, iteration {iteration:,}" + f", optimality {figure:.0e}" * (figure < math.inf)
            if bound is not None:
                best = (
                    f"best {sign * cost:.8g}, gap {(cost - bound) / (abs(cost) or 1):.2%}"
                    if math.isfinite(cost)
                    else "no plan yet"
                )
                line = f"{now - began:.0f} s, {iteration:,} nodes, bound {sign * bound:.8g}, {best}"
            _say(line.ljust(width), "\r" if progress else "\n")
            shown, width = now, len(line) * progress

    job.watch = watch
    try:
        yield
    finally:
        if width:
            _say(" " * width, "\r")


def _say(line: str, end: str = "\n") -> None:
    with suppress(OSError):  # A log that nobody reads any more must not cost the answer.
        print(line, end=end, file=sys.stderr, flush=True)
