"""Points solved one after another, each with what it can take from those before."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from plainopt.answers import answered
from plainopt.backends.driver.interrupts import listening
from plainopt.backends.numerics.job import Candidate, Job, Status
from plainopt.dsl.core.heritage import Heritage
from plainopt.dsl.core.values import Values
from plainopt.dsl.model.inputs import Inputs
from plainopt.grammar.errors import ModelError
from plainopt.plan import Plan
from plainopt.result import Result

if TYPE_CHECKING:
    from plainopt.solvable import Solvable


class Series:
    def __init__(self, model: Solvable, inputs: Inputs, options: Mapping[str, Any]) -> None:
        self.model, self.inputs, self.options = model, inputs, options
        self._point: Mapping[str, Any] = {}
        self._plan: Plan | None = None
        self._heritage: Heritage | None = None
        self._neighbour: Candidate | None = None

    def solved(self, points: Iterable[Mapping[str, Any]]) -> Iterator[Result]:
        """Ctrl-C ends it, without the point that it cut short."""
        with listening() as listener:
            for point in points:
                try:
                    result = self._solved(point)
                except ModelError as error:
                    result = Result.of_error(error)
                except Exception as fault:  # It must not cost the other rows.
                    cause = f"plainopt failed here ({type(fault).__name__}: {fault})."
                    result = Result.of_error(ModelError(cause, "Solve this point alone, and report it."))
                if listener.pressed < math.inf:
                    raise KeyboardInterrupt
                yield result

    def _solved(self, point: Mapping[str, Any]) -> Result:
        began, model = time.perf_counter(), self.model
        changes = {name: value for name, value in point.items() if value is not self._point.get(name, self)}
        self._point, self.inputs = point, self.inputs.varied(changes)
        values = Values(self.inputs)
        with model.guarded():
            is_heir = self._heritage is not None and self._heritage.passes_to(values)
            plan, options = model.planned(values, self.options)
            job = Job(plan.structure, values, options)
            job.neighbour = self._neighbour if plan is self._plan and not options.history else None
            with listening(job):
                outcome = plan.solve(job)
                result = answered(plan, job, outcome, model.shown, began)
            if result.margins:
                result.margins.settle()
        if not is_heir or plan is not self._plan:
            self._heritage = Heritage(values)
        self._plan, self._neighbour = plan, outcome.candidate if result.status is Status.OPTIMAL else None
        return result
