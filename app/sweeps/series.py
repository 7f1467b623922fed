"""Points solved one after another, each with what it can take from those before."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from plainopt.backends.driver import batches
from plainopt.backends.driver.interrupts import listening
from plainopt.backends.numerics.job import Candidate, Job, Status
from plainopt.dsl.core.heritage import Heritage
from plainopt.dsl.core.values import Values
from plainopt.dsl.model.inputs import Inputs
from plainopt.grammar.errors import ModelError
from plainopt.plan import Plan
from plainopt.result import Result
from plainopt.result.answers import answered

if TYPE_CHECKING:
    from plainopt.solvable import Solvable


Given = TypeVar("Given")
Made = TypeVar("Made")


class _Ready(NamedTuple):
    plan: Plan
    job: Job
    seconds: float


class Series:
    def __init__(self, model: Solvable, inputs: Inputs, options: Mapping[str, Any]) -> None:
        self.model, self.inputs, self.options = model, inputs, options
        self._point: Mapping[str, Any] = {}
        self._plan: Plan | None = None  # That of the last point that was solved, as are the next three.
        self._heritage: Heritage | None = None
        self._neighbour: Candidate | None = None
        self._together = 0

    def solved(self, points: Iterable[Mapping[str, Any]]) -> Iterator[Result]:
        """Ctrl-C ends it, without the point that it cut short."""
        remaining = iter(points)
        with listening() as listener:
            while some := [self._tried(self._ready, point) for point in islice(remaining, self._together or 1)]:
                began = time.perf_counter()
                if len(alike := [own.job for own in some if isinstance(own, _Ready) and own.plan is self._plan]) > 1:
                    self._tried(batches.prepare, alike)
                share = (time.perf_counter() - began) / len(some)
                for own in some:
                    result = own if isinstance(own, Result) else self._tried(self._solved, own)
                    if listener.pressed < math.inf:
                        raise KeyboardInterrupt
                    result.seconds += share
                    yield result

    def require_reported(self, names: Sequence[str], points: Iterable[Mapping[str, Any]]) -> None:
        """That the model has these variables or shown values, at the first point where it can be built."""
        for point in points:
            if isinstance(ready := self._tried(self._ready, point), _Ready):
                ready.plan.require_reported(names)
                return

    def _tried(self, step: Callable[[Given], Made], given: Given) -> Made | Result:
        try:
            with self.model.guarded():
                return step(given)
        except ModelError as error:
            return Result.of_error(error)
        except Exception as fault:  # It must not cost the other rows.
            cause = f"plainopt failed here ({type(fault).__name__}: {fault})."
            return Result.of_error(ModelError(cause, "Solve this point alone, and report it."))

    def _ready(self, point: Mapping[str, Any]) -> _Ready:
        began = time.perf_counter()
        changes = {name: value for name, value in point.items() if value is not self._point.get(name, self)}
        self._point, self.inputs = point, self.inputs.varied(changes)
        values = Values(self.inputs)
        if self._heritage and not self._heritage.passes_to(values):
            self._heritage = None
        plan, options = self.model.planned(values, self.options)
        return _Ready(plan, Job(plan.structure, values, options), time.perf_counter() - began)

    def _solved(self, ready: _Ready) -> Result:
        (plan, job, seconds), began = ready, time.perf_counter()
        job.deadline = began + job.options.time_limit
        job.neighbour = self._neighbour if plan is self._plan and not job.options.history else None
        with listening(job):
            outcome = plan.solve(job)
            result = answered(plan, job, outcome, self.model.shown, began - seconds)
        if result.margins:
            result.margins.settle()
        if not self._heritage or plan is not self._plan:
            self._together, self._heritage = batches.wanted_together(job, outcome), Heritage(job.values)
        self._plan, self._neighbour = plan, outcome.candidate if result.status is Status.OPTIMAL else None
        return result
