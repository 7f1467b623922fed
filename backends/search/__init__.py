"""The engine for nonconvex models with a structure that a method of its own can use."""

from __future__ import annotations

from collections.abc import Iterator

from plainopt.backends.numerics.job import AS_WRITTEN, Backend, Candidate, Conditioning, Job, Start, Status
from plainopt.backends.search.families import FAMILIES, recognised
from plainopt.backends.search.method import Method
from plainopt.dsl.model.problem import OBJECTIVE, Reason


class Search(Backend):
    name = "search"
    methods = tuple(name for family in FAMILIES for name in family.methods)
    randomised = True

    def declines(self, job: Job) -> Reason | None:
        structure, asked = job.structure, job.options.method
        if structure.kind == "lp" or not (structure.nonconvex or structure.integers):
            return Reason(OBJECTIVE, "and the constraints are convex, so there is nothing to search for")
        if (method := job.shared(recognised)) and asked in (None, method.name):
            return None
        if structure.integers:
            return Reason(structure.integers[0], "is integer, and search takes integers only as an assignment of rows")
        return Reason(OBJECTIVE, f"and the constraints have no structure that {asked or 'search'} knows")

    def suits(self, job: Job) -> bool:
        return self._chosen(job).suits

    def method(self, job: Job) -> str:
        return self._chosen(job).name

    def conditioning(self, job: Job) -> Conditioning:
        return AS_WRITTEN  # Other unknowns would hide the structure.

    def solve(self, job: Job, start: Start) -> Iterator[Candidate]:
        if job.box.contradicts:
            return iter([Candidate(Status.INFEASIBLE, self.method(job))])
        return self._chosen(job).solve(start)

    def _chosen(self, job: Job) -> Method:
        method = job.shared(recognised)
        assert method
        return method


BACKEND = Search()
