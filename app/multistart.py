"""Starts on workers. Each follows the solve's own way up to its starts, and there runs only its share of them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

from plainopt.backends import driver
from plainopt.backends.driver.interrupts import listening
from plainopt.backends.driver.starts import BadStart
from plainopt.backends.numerics.job import Backend, Job, Status
from plainopt.dsl.core.values import Values
from plainopt.dsl.model.inputs import Inputs
from plainopt.grammar.errors import ModelError
from plainopt.shipping import unpacked
from plainopt.workers import Workers

if TYPE_CHECKING:
    from plainopt.solvable import Solvable

Tried = list[driver.Outcome | BadStart]


class _Finished(Exception):
    """Leaves the solve, with the share's outcomes."""


def starter(
    model: Solvable, inputs: Inputs, given: Mapping[str, Any], workers: Workers
) -> Callable[[Job, Backend], Tried]:
    def outcomes(job: Job, backend: Backend) -> Tried:
        """In the order of their numbers. A share that no worker has delivered is run here."""
        parcel, shares = model.parcel(inputs, given), dict[int, list[driver.Outcome | None]]()
        chunks, deadline = workers.chunks(job.options.starts, len(parcel)), time.time() + job.seconds_left
        with listening(job) as listener, suppress(KeyboardInterrupt):
            listener.abrupt = True
            for k, found in workers.run(_share, [(parcel, chunk, deadline) for chunk in chunks]):
                shares |= {} if isinstance(found, ModelError) else {k: found}
        listener.abrupt = False
        tried: Tried = []
        for k, chunk in enumerate(chunks):
            if share := shares.get(k):
                tried += [
                    _restored(job, own) if own else next(driver.started(job, backend, [number]))
                    for number, own in zip(chunk, share)
                ]
            elif job.seconds_left or not (tried or any(shares.values())):
                tried += driver.started(job, backend, chunk)
            if (
                isinstance(last := tried[-1] if tried else None, driver.Outcome)
                and last.verdict.status is Status.OPTIMAL
            ):
                break
        return tried

    return outcomes


def _share(parcel: bytes, numbers: range, deadline: float) -> Iterator[driver.Outcome | None]:
    """Without their nodes, which mean nothing to another process. None stands for a start that is not finite."""
    model, inputs, given = unpacked(parcel)

    def run(job: Job, backend: Backend) -> NoReturn:
        raise _Finished(list(driver.started(job, backend, numbers)))

    try:
        with model.guarded():
            plan, options = model.planned(values := Values(inputs), given)
            job = Job(plan.structure, values, options._replace(time_limit=deadline - time.time(), verbose=False))
            job.starter = run
            with listening(job):
                plan.solve(job)
    except _Finished as finished:
        for own in finished.args[0]:
            yield None if isinstance(own, BadStart) else _bare(own)


def _bare(outcome: driver.Outcome) -> driver.Outcome:
    return outcome._replace(
        candidate=replace(outcome.candidate, slopes={}, basis=None), verdict=outcome.verdict._replace(variables={})
    )


def _restored(job: Job, outcome: driver.Outcome) -> driver.Outcome:
    if (x := outcome.verdict.x) is None:
        return outcome
    return outcome._replace(verdict=outcome.verdict._replace(variables=job.structure.form.variables(x, job.values)))
