"""A problem as it was written, and beside it the names and places that only `app` needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, Shape
from plainopt.dsl.surface.expr import Axis, Expr
from plainopt.dsl.surface.labels import Label
from plainopt.grammar.errors import Place

OBJECTIVE = 0  # Its id. Variables and constraints count on from it.


class Variable(NamedTuple):
    """Bounds and start are data that broadcast to its shape."""

    id: int
    node: Node
    lower: Node | None = None
    upper: Node | None = None
    start: Node | None = None
    integer: bool = False
    symmetric: bool = False  # Hermitian, if it is complex.
    semidefinite: bool = False
    rotation: bool = False


class Constraint(NamedTuple):
    id: int
    left: Node
    relation: str  # <= >= == >> <<
    right: Node
    difference: Node


class Problem(NamedTuple):
    variables: Sequence[Variable]
    objective: Node
    maximize: bool
    constraints: Sequence[Constraint]


class Reason(NamedTuple):
    """Something to say of a variable, a constraint or the objective, as the rest of a sentence that names it."""

    id: int
    text: str


class Refusal(Exception):
    """A fault that a stage with no knowledge of names has found."""

    def __init__(self, reason: Reason, mend: str) -> None:
        super().__init__(reason, mend)
        self.reason, self.mend = reason, mend


class Named(NamedTuple):
    """What users call a variable or a constraint, and how its entries are laid out."""

    kind: str
    name: str
    place: Place | None
    shape: Shape = ()
    axes: tuple[Axis, ...] = ()
    link: int | None = None  # Its place in a chain.
    label: Label | None = None  # Where an indexed constraint had to be built member by member.
    rows: Array | None = None  # The entries that are left when those with an infinite limit are dropped.


@dataclass
class Source:
    names: dict[int, Named] = field(default_factory=lambda: {OBJECTIVE: Named("objective", "", None)})
    places: dict[Node, Place] = field(default_factory=dict)
    shown: dict[str, Expr | None] = field(default_factory=dict)  # None where even the shape awaits the solution.
    options: dict[str, tuple[Any, Place | None]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def copy(self) -> Source:
        return Source(dict(self.names), self.places, dict(self.shown), dict(self.options), list(self.warnings))

    def title(self, id: int) -> str:
        named = self.names[id]
        if named.kind == "objective":
            return "the objective"
        if named.name.startswith("constraint "):
            return named.name
        return f"the constraint on {named.name}" if named.name.startswith("line ") else f"{named.kind} `{named.name}`"
