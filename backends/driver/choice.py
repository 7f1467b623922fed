"""The list of backends, and the order in which a job tries them."""

from __future__ import annotations

from functools import cache
from importlib import import_module

import numpy as np

from plainopt.backends.numerics.job import Backend, Job
from plainopt.dsl.model.problem import Reason

FOLDERS = ("proximal", "highs", "search", "newton", "cvxpy")  # The most specialised first.
BACKENDS: list[Backend] = [import_module(f"plainopt.backends.{folder}").BACKEND for folder in FOLDERS]
BY_NAME = {backend.name: backend for backend in BACKENDS}
LAST_RESORT = "newton"  # Of a model that no backend takes, its refusal points at the cause.


class Choice:
    """Those that suit, the most specialised first; then the others, the most general first.

    An answer may cost a backend an import and an analysis, so none is asked before its turn. A result keeps the choice,
    which therefore does not keep the job.
    """

    def __init__(self, job: Job) -> None:
        name, method, step = job.options.backend, job.options.method, job.options.step
        self.backends: list[Backend] = []  # To be tried, as far as they are known.
        self.refusals: dict[str, Reason] = {}
        self.unasked = [
            backend
            for backend in BACKENDS
            if name in ("auto", backend.name)
            and (method is None or method in backend.methods)
            and (step is None or backend.methods_with(step))
        ]
        self.passed: list[Backend] = []  # They do not suit, and may yet decline.
        self._extend(job)

    def fallback(self, job: Job) -> Backend | None:
        if len(self.backends) == 1:
            self._extend(job)
        return self.backends[1] if len(self.backends) > 1 else None

    def complete(self, job: Job) -> None:
        """Has every backend's answer, for an explanation."""
        self.fallback(job)
        self.passed = [backend for backend in self.passed + self.unasked if self._takes(backend, job)]
        self.unasked = []

    def _extend(self, job: Job) -> None:
        while self.unasked:
            if (backend := self.unasked.pop(0)).defers(job):
                self.passed.append(backend)
            elif self._takes(backend, job):
                if backend.suits(job):
                    self.backends.append(backend)
                    return
                self.passed.append(backend)
        while self.passed:
            if self._takes(backend := self.passed.pop(), job):
                self.backends.append(backend)
                return

    def _takes(self, backend: Backend, job: Job) -> bool:
        if reason := backend.declines(job):
            self.refusals[backend.name] = reason
        return reason is None


def choose(job: Job) -> Choice:
    _keep_freed_memory()
    return Choice(job)


@cache
def _keep_freed_memory() -> None:
    """Once it has freed a block this large, the C allocator keeps smaller ones, and need not map new pages for each."""
    np.empty(30 * 2**20, np.uint8)
