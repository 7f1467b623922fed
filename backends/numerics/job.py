"""What a backend is given, and what it gives back."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

import numpy as np

from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node
from plainopt.dsl.core.values import Values
from plainopt.dsl.model.problem import Reason
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.form import Box

Shared = TypeVar("Shared")


class Status(StrEnum):
    OPTIMAL = "optimal"
    LOCALLY_OPTIMAL = "locally_optimal"
    FEASIBLE = "feasible"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    LIMIT = "limit"
    FAILED = "failed"
    ERROR = "error"  # Only a point of a sweep ends so: a single solve raises.

    def __repr__(self) -> str:
        return repr(self.value)


class Options(NamedTuple):
    backend: str = "auto"
    method: str | None = None
    step: str | float | None = None
    relax: bool = False
    tolerance: float = 1e-6
    gap: float | None = None
    time_limit: float = math.inf
    max_iterations: int | None = None
    starts: int = 1
    seed: int = 0
    batch_size: int | None = None
    errors: str = "scaled"
    history: bool = False
    verbose: bool = False


class Iterate(NamedTuple):
    x: Array
    cost: float
    optimality: float
    step: float | None


class Job:
    """One solve. `watch` is told of each iterate, or of branch and bound's best value and bound.

    `trace` gets the cost and the method's own measure of optimality at each step, with NaN for one that is not free.
    `neighbour` is the proven answer to the same plan with other numbers. An engine may set out from it, but then keeps
    only an answer that it can show to be the one optimum, which it would have reached from anywhere.
    """

    def __init__(self, structure: Structure, values: Values, options: Options) -> None:
        self.structure, self.values, self.options = structure, values, options
        self.watch: Callable[..., None] | None = None
        self.trace: list[tuple[float, float]] = []
        self.neighbour: Candidate | None = None
        self.arrival: Any = None  # Where the engine has ended with this job, in a batch of such.
        self.starter: Callable[[Job, Backend], list[Any]] | None = None  # Has the starts run elsewhere.
        self.deadline = time.perf_counter() + options.time_limit
        self._shared: dict[object, Any] = {}

    def shared(self, make: Callable[[Job], Shared]) -> Shared:
        """What several stages of this solve need, made once."""
        if make not in self._shared:
            self._shared[make] = make(self)
        return self._shared[make]  # type: ignore[no-any-return]

    @property
    def box(self) -> Box:
        return self.shared(_box)

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.perf_counter(), 0.0)


def _box(job: Job) -> Box:
    form, values = job.structure.form, job.values
    return values.finding((Box, form), form.limits, lambda: Box(form, values, declared_bounds(job)))


def declared_bounds(job: Job) -> tuple[Array, Array]:
    form = job.structure.form
    return job.values.finding((declared_bounds, form), form.limits, lambda: form.bounds(job.values))


class Start(NamedTuple):
    """One of a solve's starts. Called, it gives a point within the bounds: what the model writes, and else a draw."""

    job: Job
    number: int
    point: Callable[[], Array]

    def __call__(self) -> Array:
        return self.point()

    def random(self) -> np.random.Generator:
        """For an engine that chooses a better point itself."""
        return np.random.default_rng([self.job.options.seed, self.number])

    def given(self) -> dict[Node, Array]:
        """What the model writes, in the normal form's unknowns. It holds for the first start only."""
        written = [c for c in self.job.structure.form.coordinates if c.variable.start is not None and not self.number]
        return {
            c.node: np.broadcast_to(c.of(self.job.values(c.variable.start)), c.node.shape)
            for c in written
            if c.variable.start
        }


@dataclass
class Candidate:
    """A claim, and the evidence for it in terms of the normal form.

    `multipliers` are by the position of the condition, and `slopes` are subgradients of nonsmooth atoms by their
    argument. `gap` is the solver's own figure, where it has evidence that cannot be handed over.
    """

    status: Status
    method: str
    x: Array | None = None
    multipliers: Mapping[int, Array] = field(default_factory=dict)
    slopes: Mapping[Node, Array] = field(default_factory=dict)
    gap: float | None = None
    shortfall: float | None = None  # How much better than this point the solver's bound is.
    heuristic: bool = False  # The best that a search found, with no claim beyond feasibility and no use in going on.
    proven: bool = False  # A global optimum of a nonconvex model, within `gap`, by evidence that only the solver has.
    stopped: bool = False  # By a limit, so that there is no use in trying again.
    basis: Any = None  # The solver that holds it, for an LP's ranges.
    legacy: Any = None  # What a neighbour can use beyond the point. False once a warm start has been in vain.
    iterations: int = 0
    warnings: list[Reason] = field(default_factory=list)
    history: list[Iterate] = field(default_factory=list)


class Conditioning(NamedTuple):
    """The changes of unknowns that an engine gains from, where the data call for them."""

    shear: bool = True
    centre: bool = True
    scale: bool = True


AS_WRITTEN = Conditioning(shear=False, centre=False, scale=False)


class Backend(ABC):
    """What the driver knows of an engine. All are made on import, so each imports its numerical code only in use."""

    name: str
    methods: tuple[str, ...]
    interruptible = True  # Ctrl-C may raise inside it. Otherwise it only uses up `job.seconds_left`.
    randomised = False  # Further starts may end elsewhere, even if the model's only nonconvexity is its integers.
    trusted_on_infeasibility = True  # Otherwise the claim is tested on the constraints alone.

    def defers(self, job: Job) -> bool:
        """Whether a glance shows that it would not suit. It is then asked nothing more until the others have been."""
        return False

    @abstractmethod
    def declines(self, job: Job) -> Reason | None:
        """Why it cannot take the problem. What follows is asked only if it can."""

    def suits(self, job: Job) -> bool:
        """Whether `auto` should prefer it to those that follow."""
        return True

    def method(self, job: Job) -> str:
        """The algorithm that it will begin with."""
        return job.options.method or self.methods[0]

    def conditioning(self, job: Job) -> Conditioning:
        return Conditioning()

    @abstractmethod
    def solve(self, job: Job, start: Start) -> Iterator[Candidate]:
        """Candidates, each found with more care than the last. The driver stops asking once one passes the check."""

    def methods_with(self, step: str | float) -> tuple[str, ...]:
        """Those that have a use for this value of the option `step`."""
        return ()

    def batch_size(self, job: Job) -> int:
        """How many jobs like this one it would take together."""
        return 0

    def arrivals(self, jobs: Sequence[Job], starts: Array, dearest: float) -> Mapping[int, Any]:
        """By position, the `arrival` of each job that it could finish in a batch, from a start below that cost."""
        return {}
