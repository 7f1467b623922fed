"""What is shown on standard error during a long run: one line that keeps changing, or the table of iterations."""

from __future__ import annotations

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from plainopt.backends.numerics.job import Iterate, Job
from plainopt.backends.numerics.written import objective_at

QUIET_FOR, EVERY = 1.0, 0.2  # Seconds.
SHORTEST_SLEEP = 0.05
BAR = 24


class _Line:
    """The seconds so far, and what is going on. Unless it is drawn `in_place`, each state gets a row, as in a log."""

    def __init__(self, in_place: bool) -> None:
        self.in_place = in_place
        self.doing: Callable[[], str] = lambda: "reading the model"  # Put into words only when it is drawn.
        self._stream, self._lock, self._closed = sys.stderr, threading.Lock(), threading.Event()
        self._began, self._width = time.perf_counter(), 0
        self._due = self._began + QUIET_FOR

    @property
    def is_due(self) -> bool:
        return time.perf_counter() >= self._due

    def draw(self) -> None:
        with self._lock:
            if self._closed.is_set():
                return
            now = time.perf_counter()
            text, self._due = f"{now - self._began:.0f} s, {self.doing()}", now + EVERY
            if self.in_place:
                room = self._room()
                padded, self._width = text.ljust(self._width)[:room], len(text[:room])
                self._write(f"{padded}\r")
            else:
                self._write(f"{text}\n")

    def say(self, text: str) -> None:
        """A line that stays. While such lines keep coming, they are progress enough."""
        with self._lock:
            self._wipe()
            self._write(f"{text}\n")
            self._due = time.perf_counter() + QUIET_FOR

    def tick(self) -> None:
        """For a thread of its own, since a solver in C may not come back to Python until it has finished."""
        while not self._closed.wait(max(self._due - time.perf_counter(), SHORTEST_SLEEP)):
            if self.is_due:
                self.draw()

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            self._wipe()

    def _wipe(self) -> None:
        if self._width:
            self._write(f"{' ' * self._width}\r")
            self._width = 0

    def _room(self) -> int | None:
        """A carriage return goes back over one row only, so the line must not wrap."""
        with suppress(OSError, ValueError, AttributeError):
            if columns := os.get_terminal_size(self._stream.fileno()).columns:
                return columns - 1
        return None

    def _write(self, text: str) -> None:
        with suppress(OSError, ValueError):  # A log that nobody reads any more must not cost the answer.
            print(text, end="", file=self._stream, flush=True)


_current: ContextVar[_Line | None] = ContextVar("line", default=None)


@contextmanager
def _line(in_place: bool) -> Iterator[_Line]:
    """The line that is open already, or else a new one."""
    if line := _current.get():
        yield line
        return
    token = _current.set(line := _Line(in_place))
    try:
        if in_place:
            with suppress(RuntimeError):  # With no thread to be had, the line moves only when an engine reports.
                threading.Thread(target=line.tick, name="progress", daemon=True).start()
        yield line
    finally:
        _current.reset(token)
        line.close()


@contextmanager
def showing_progress() -> Iterator[bool]:
    """Around a whole run, reading included. Print only after it, when the line is wiped.

    It does nothing unless standard error is a terminal, and gives whether it is: the `progress` of a solve within.
    """
    if sys.stderr is None or not sys.stderr.isatty():
        yield False
        return
    with _line(in_place=True):
        yield True


@contextmanager
def counting(done: Sized, total: int) -> Iterator[None]:
    """A bar for a sweep, on a terminal."""

    def doing() -> str:
        filled = BAR * len(done) // total
        return f"[{'#' * filled}{'.' * (BAR - filled)}] {len(done):,} of {total:,} points"

    with showing_progress():
        if line := _current.get():
            line.doing = doing
        yield


@contextmanager
def watching(job: Job, *, progress: bool) -> Iterator[None]:
    """Around the engines' work, whose figures go on the line. `progress` says that standard error is a terminal."""
    sign = -1 if job.structure.problem.maximize else 1
    latest: tuple[int, float, float | None, float] | None = None

    def doing() -> str:
        if latest is None:
            return "solving"
        iteration, cost, bound, figure = latest
        if bound is None:
            return f"iteration {iteration:,}" + f", optimality {figure:.0e}" * (figure < math.inf)
        best = f"best {sign * cost:.8g}, gap {(cost - bound) / (abs(cost) or 1):.2%}"
        return f"{iteration:,} nodes, bound {sign * bound:.8g}, {best if math.isfinite(cost) else 'no plan yet'}"

    def watch(
        iteration: int, cost: float, iterate: Iterate | None, bound: float | None = None, figure: float = math.inf
    ) -> None:
        nonlocal latest
        latest = iteration, cost, bound, figure
        if job.options.verbose and iterate is not None:
            if not iteration:
                line.say(f"{'iteration':>9}  {'objective':>17}  {'optimality':>10}  {'step':>9}")
            step = "" if iterate.step is None else f"{iterate.step:.3g}"
            line.say(f"{iteration:9}  {objective_at(job, iterate.x):17.10g}  {iterate.optimality:10.2e}  {step:>9}")
        elif line.is_due:
            line.draw()

    with _line(in_place=progress) as line:
        job.watch, line.doing = watch, doing
        try:
            yield
        finally:
            line.doing = lambda: "preparing the report"
