"""What every model can do, however it was written."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

import numpy as np

from plainopt.backends.driver.interrupts import listening
from plainopt.backends.driver.views.keeping import Kept
from plainopt.backends.numerics.job import Job, Options
from plainopt.collector import uncollected
from plainopt.dsl.core.limits import TooLarge
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node
from plainopt.dsl.core.values import Facts, Values
from plainopt.dsl.model.builder import Builder, largest_statement
from plainopt.dsl.model.inputs import Inputs, require_known
from plainopt.dsl.surface.expr import Expr
from plainopt.grammar.errors import ModelError
from plainopt.layouts import Order
from plainopt.options import SolveOptions, merged
from plainopt.plan import Plan, Writing
from plainopt.progress import watching
from plainopt.result import Result
from plainopt.result.answers import answered
from plainopt.scene import Scene

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from plainopt.explain import Explanation
    from plainopt.sweeps.table import Sweep
    from plainopt.workers import Workers

Data: TypeAlias = "Mapping[str, Any] | str | os.PathLike[str] | None"
LONG = 1000  # Statements.


class Solvable:
    """What every model can do. It keeps its last plan, so that solving again with new numbers is cheap."""

    _plan: Plan | None = None
    _order: Order | None = None

    def solve(
        self,
        data: Data = None,
        *,
        workers: int | None = None,
        executor: Executor | None = None,
        **options: Unpack[SolveOptions],
    ) -> Result:
        """`data` maps the params' names to numbers, arrays, tables or paths, or is the path of an archive of such.

        `workers` and `executor` share the `starts` among processes, as they do a sweep's points.
        """
        return self.solve_with(self.inputs(data), options, workers=_workers(workers, executor))

    def sweep(
        self,
        swept: Mapping[Any, Any],
        data: Data = None,
        *,
        workers: int | None = None,
        executor: Executor | None = None,
        **options: Unpack[SolveOptions],
    ) -> Sweep:
        """Solves for every combination of the values in `swept`: by a param's name, a sequence or a glob of files.

        With `workers`, in that many local processes; with an `executor`, such as a Dask client's, on that.
        """
        from plainopt.sweeps.grid import grid_of
        from plainopt.sweeps.running import sweep

        return sweep(self, grid_of(swept), self.inputs(data), options, _workers(workers, executor))

    def explain(self, data: Data = None, **options: Unpack[SolveOptions]) -> Explanation:
        """The class, the form and the engine that would be chosen, and what keeps the model from being convex."""
        return self.explain_with(self.inputs(data), options)

    def to_latex(self) -> str:
        """The model as mathematics: one formula, without `$`. It needs no data, and a long model is summarised."""
        from plainopt.dsl.notation.slide import aligned, rows

        return aligned(rows(self.writing()()[0]))

    def _repr_latex_(self) -> str | None:
        try:
            return f"$${self.to_latex()}$$"
        except ModelError:  # A notebook then shows the `repr`, and solving says what is wrong.
            return None

    def export(self, path: str | os.PathLike[str], data: Data = None, *, relax: bool | None = None) -> None:
        """Writes a linear model as an .mps or .lp file."""
        self.export_with(self.inputs(data), {"relax": relax}, Path(path))

    def export_with(self, inputs: Inputs, given: Mapping[str, Any], path: Path) -> None:
        from plainopt.exchange import export

        with self.guarded():
            plan, options = self.planned(values := Values(inputs), given)
            export(plan, Job(plan.structure, values, options), path)

    def solve_with(
        self,
        inputs: Inputs,
        given: Mapping[str, Any],
        *,
        progress: bool = False,
        wanted: Sequence[str] = (),
        workers: Workers | None = None,
    ) -> Result:
        """`wanted` are names that the result must have, so that a misspelt one does not cost a long solve."""
        began, values = time.perf_counter(), Values(inputs)
        with self.guarded():
            plan, options = self.planned(values, given)
            self._require_reported(plan, wanted)
            job = Job(plan.structure, values, options)
            if workers:
                from plainopt.multistart import starter

                job.starter = starter(self, inputs, given, workers)
            with listening(job), uncollected() if len(plan.source.names) > LONG else nullcontext():
                with watching(job, progress=progress) if progress or options.verbose else nullcontext():
                    outcome = plan.solve(job)
                result = answered(plan, job, outcome, self.shown, began)
                result.scene = Scene(plan, Kept(job, outcome.verdict.x if result.solution else None), outcome.choice)
                return result

    def _require_reported(self, plan: Plan, names: Sequence[str]) -> None:
        plan.require_reported(names)

    def explain_with(self, inputs: Inputs, given: Mapping[str, Any]) -> Explanation:
        from plainopt.explain import Explanation

        with self.guarded():
            plan, options = self.planned(values := Values(inputs), given)
            return Explanation(plan, Job(plan.structure, values, options))

    def planned(self, values: Values, given: Mapping[str, Any]) -> tuple[Plan, Options]:
        if (plan := self._plan) is None or not plan.suits(values, options := merged(plan.source.options, given)):
            facts = Facts(values)
            with uncollected():
                builder = self._built(facts)
                try:
                    plan = self._plan = Plan(builder, facts, given, self._order, self.writing())
                except TooLarge as error:
                    raise error.at(
                        largest_statement(error, builder.goal, builder.constraints, builder.source)
                    ) from None
            options = merged(plan.source.options, given)
        return plan, options

    def inputs(self, data: Data) -> Inputs:
        raise NotImplementedError

    def require_params(self, names: Sequence[str], inputs: Inputs) -> None:
        """That data can be supplied under these names, and under those of the inputs."""
        require_known([*inputs.supplied, *names], self._suppliable())

    def _suppliable(self) -> Collection[str]:
        return ()

    def handles(self) -> dict[Node, str]:
        """The names of the expressions by which a result can be indexed."""
        return {}

    def parcel(self, inputs: Inputs, given: Mapping[str, Any]) -> bytes:
        """The model, the data and the options, for another process."""
        from plainopt.shipping import packed

        return packed((self, inputs.portable(), dict(given)), self._roots())

    def _roots(self) -> list[Node]:
        return []

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_plan": None}

    def _built(self, facts: Facts) -> Builder:
        raise NotImplementedError

    def writing(self) -> Writing:
        raise NotImplementedError

    def shown(self, values: Values, solution: Mapping[str, Array]) -> Mapping[str, Expr | None]:
        """The shown values again, now that the variables count as data."""
        raise NotImplementedError

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except TooLarge as error:
            if plan := self._plan:
                error.at(largest_statement(error, plan.problem.objective, plan.problem.constraints, plan.source))
            raise
        except MemoryError:
            raise ModelError(
                "The model needs more memory than there is.", "Check its sizes, or supply sparse data."
            ) from None


def _workers(count: int | None, executor: Executor | None) -> Workers | None:
    if count is None and executor is None:
        return None
    from plainopt.workers import workers_of

    return workers_of(count, executor)


def inputs_of(data: Data, folder: Path, defaults: Mapping[str, Any]) -> Inputs:
    if data is None or isinstance(data, Mapping):
        return Inputs({**defaults, **(data or {})}, folder)
    if not isinstance(data, (str, os.PathLike)):
        raise ModelError(f"`data` cannot be a {type(data).__name__}.", 'Pass a dict by name, as in `data={"A": A}`.')
    inputs = Inputs({}, folder).offering([Path(data)])
    return Inputs({k: v for k, v in defaults.items() if k not in inputs.offered}, folder, inputs.offered)


def described(file: str, variables: int, constraints: int) -> str:
    counts = [f"{n:,} {noun}{'s' * (n != 1)}" for n, noun in ((variables, "variable"), (constraints, "constraint"))]
    return f"<plainopt model{file}: {', '.join(counts)}>"
