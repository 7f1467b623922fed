"""Collects a model's statements into a `Problem`, refusing those that are ill-formed."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from plainopt.dsl.atoms.piecewise import MAXIMUM
from plainopt.dsl.core.arithmetic import NOTHING, ONE
from plainopt.dsl.core.limits import TooLarge, require_room
from plainopt.dsl.core.linear import broadcast, flatten, gather, reshape
from plainopt.dsl.core.tree import Node, Rewriter, Unknown, literal, unknown, varies, walk
from plainopt.dsl.core.values import Facts
from plainopt.dsl.model.conform import conformed
from plainopt.dsl.model.gaps import require_numbers, without_gaps
from plainopt.dsl.model.packing import packed
from plainopt.dsl.model.problem import OBJECTIVE, Constraint, Named, Problem, Source, Variable
from plainopt.dsl.surface import conversion
from plainopt.dsl.surface.expr import TEXT, Expr, Operand, Relation
from plainopt.dsl.surface.labels import Column, Label, Labels
from plainopt.dsl.surface.operators import aligned
from plainopt.grammar.errors import ModelError, Place

NO_LIMIT = {"lower bound": -math.inf, "upper bound": math.inf, "start": math.nan}
CLASHES = [
    ({"complex", "hermitian"}, {"integer", "binary", "rotation", ">=", "<="}),
    ({"rotation"}, {"integer", "binary", "symmetric", "psd"}),
    ({"symmetric"}, {"complex", "hermitian"}),
]


class Link(NamedTuple):
    """One comparison of a constraint: its place in a chain, and its member where members are built one by one."""

    relation: Relation
    link: int | None = None
    label: Label | None = None


class Builder:
    def __init__(self, facts: Facts) -> None:
        self.facts, self.source = facts, Source()
        self.variables: list[Variable] = []
        self.constraints: list[Constraint] = []
        self.goal: Node | None = None
        self.maximize = False
        self._constraint_names: set[str] = set()
        self._repeats: Counter[str] = Counter()

    def _entered(self, named: Named) -> int:
        self.source.names[id := len(self.source.names)] = named
        return id

    def variable(
        self,
        name: str,
        sizes: Sequence[int | Labels],
        given: tuple[Operand | None, Operand | None, Operand | None],
        flags: Collection[str],
        place: Place | None = None,
    ) -> Expr:
        """`given` are the lower bound, the upper bound and the start."""
        shape = tuple([size if isinstance(size, int) else len(size) for size in sizes])
        require_room(math.prod(shape), f"`{name}`")
        words = {*flags, *(word for word, bound in zip((">=", "<="), given) if bound is not None)}
        for these, those in CLASHES:
            if words & these and words & those:
                mend = "Leave one out. A complex variable can be `hermitian`, and `real(z)` or `abs(z)` can be limited."
                raise ModelError(f"`{name}` cannot be both `{min(words & these)}` and `{min(words & those)}`.", mend)
        symmetric = bool(words & {"symmetric", "hermitian", "psd"})
        axes = tuple([None if isinstance(size, int) or size.positional else size for size in sizes])
        if (symmetric or "rotation" in words) and (
            len(shape) < 2 or shape[-1] != shape[-2] or (symmetric and len(shape) > 2)
        ):
            word = min(words & {"symmetric", "hermitian", "psd", "rotation"})
            raise ModelError(
                f"`{word}` needs a square matrix, and `{name}` has shape {shape}.", f"Declare `{name}[n, n]`."
            )
        if symmetric and all(isinstance(axis, Labels) for axis in axes) and list(axes[0] or ()) != list(axes[1] or ()):
            raise ModelError(
                f"`{name}` is symmetric, but its rows and its columns have different labels, or another order.",
                f"Use one set for both, as in `{name}[P, P]`.",
            )
        x = Expr(unknown(shape, bool(words & {"complex", "hermitian"})), axes, None, self.facts, place=name)
        lower, upper, start = (self.attribute(x, value, role) for value, role in zip(given, NO_LIMIT))
        if "binary" in words:
            lower = NOTHING if lower is None else MAXIMUM(lower, NOTHING)
            upper = ONE if upper is None else -MAXIMUM(-upper, -ONE)
        id = self._entered(Named("variable", name, place, shape, axes))
        integer = bool(words & {"integer", "binary"})
        self.variables.append(
            Variable(id, x.node, lower, upper, start, integer, symmetric, "psd" in words, "rotation" in words)
        )
        return x

    def attribute(self, x: Expr, value: Operand | None, role: str) -> Node | None:
        if value is None:
            return None
        given = (
            conversion.numbers(value) if x.node.complex else conversion.real_numbers(value, f"The {role} of `{x.text}`")
        )
        if given.node.degree:
            raise given.error(
                f"The {role} of `{x.text}` depends on a variable.", "Use data, or write it as a constraint."
            )
        if given.shape and not x.shape:
            cause = f"`{x.text}` is one number, but its {role} `{given.text}` has shape {given.shape}."
            raise given.error(cause, f"Declare its size, as in `{x.text}[{', '.join(map(str, given.shape))}]`.")
        if given.ndim == 1 < x.ndim and isinstance(keys := given.axes[0], Labels) and keys.width > 1:
            sizes = [axis if isinstance(axis, Labels) else length for axis, length in zip(x.axes, x.shape)]
            given = conformed(given, sizes, given.text, None, [], loose=False).at(given.place)
        (_, node), _, _, _ = aligned([x, given], f"A {role}")
        require_numbers(node, self.facts, self.source.places, given, NO_LIMIT[role])
        return node

    def objective(self, value: Operand, maximize: bool, name: str = "", place: Place | None = None) -> None:
        x = conversion.numbers(value)
        if self.goal is not None:
            raise ModelError(
                "A model has one objective, and this is a second.", "Add them up with weights, or limit one."
            )
        if x.node.size != 1:
            raise x.error(
                f"The objective must be one number, and `{x.text}` has shape {x.shape}.",
                "Reduce it with `sum`, `sum_squares`, `max` or a norm.",
            )
        self.goal, self.maximize = packed(reshape(x.node, ()) if x.shape else x.node), maximize
        self.source.names[OBJECTIVE] = Named("objective", name, place)

    def constraint(
        self, name: str | None, links: Sequence[Link], place: Place | None = None, line: int | None = None
    ) -> str:
        """One without a name is called after its line, or numbered."""
        if name in self._constraint_names:
            raise ModelError(f"Two constraints are named `{name}`.", "Give each its own name.", place)
        name = stem = name or (f"line {line}" if line else f"constraint {len(self._constraint_names) + 1}")
        while name in self._constraint_names:
            self._repeats[stem] += 1
            name = f"{stem} ({self._repeats[stem] + 1})"
        records = [self._link(name, link, place) for link in links]
        self._constraint_names.add(name)
        self.constraints += [Constraint(self._entered(named), *parts) for named, parts in records]
        return name

    def _link(self, name: str, link: Link, place: Place | None) -> tuple[Named, tuple[Node, str, Node, Node]]:
        operator = link.relation.operator
        sides, axes, _, _ = aligned(sides_of(link.relation), f"`{operator}`")
        left, right = map(packed, sides)
        shape, rows = np.broadcast_shapes(left.shape, right.shape) if left.shape != right.shape else left.shape, None
        if operator in ("<=", ">=") and bool(left.degree) != bool(right.degree):
            limit, never = (right, np.inf) if left.degree else (left, -np.inf)
            never = never if operator == "<=" else -never
            if (number := literal(limit)) is None or number == never:
                require_room(math.prod(shape))
                idle = self.facts.ask(lambda values: np.flatnonzero(np.broadcast_to(values(limit) == never, shape)))
                if len(idle):
                    rows = np.delete(np.arange(math.prod(shape)), idle)
                    left, right = (gather(flatten(broadcast(side, shape)), rows) for side in (left, right))
        named = Named("constraint", name, place, shape, axes, link.link, link.label, rows)
        return named, (left, operator, right, left - right)

    def show(self, name: str, value: Any) -> None:
        if name in self.source.shown or any(self.source.names[v.id].name == name for v in self.variables):
            raise ModelError(f"The result has a `{name}` already.", "Show it under another name.")
        if isinstance(value, Labels):  # A list of its members, with a row for each tuple.
            parts = np.stack([column.labels().astype(object) for column in value.columns], -1)
            codes, vocabulary = Column.words(parts.ravel().tolist())
            value = Expr.of_labels(Column(codes.reshape(parts.shape[: 1 + (value.width > 1)]), vocabulary))
        x = None if value is None else conversion.expression(value)
        if x is not None and x.kind == TEXT and x.words is not None:
            words = x.words()  # Now, since a plan lets go of the table that they come from.
            x = Expr(x.node, x.axes, None, x.facts, TEXT, lambda: words, x.place)
        elif x is not None:
            x = conversion.numbers(x)
        self.source.shown[name] = x

    def problem(self, facts: Facts) -> Problem:
        """With what has been said so far, for the data that `facts` has."""
        if not self.variables:
            raise ModelError("The model has no variable.", "Declare one, as in `var x`.")
        goal = self.goal or NOTHING
        roots = {OBJECTIVE: goal} | {constraint.id: constraint.difference for constraint in self.constraints}
        own = {variable.node for variable in self.variables}
        shown = [x.node for x in self.source.shown.values() if x is not None]
        order = walk(roots.values(), enter=varies)
        for node in order + walk(shown, enter=varies):
            if type(node.op) is Unknown and node not in own:
                raise ModelError(
                    "An expression uses a variable of another model.", "Make all of them with one `Model`."
                )
        for node in order:
            if node.degree and node.op.data_only:
                raise ModelError(
                    f"Outside `show`, {node.op.name} works on data only, and this one depends on a variable.",
                    "Use `max`, `min` or `abs`, or model the choice with a binary variable.",
                    self.source.places.get(node),
                )
        filled = without_gaps(roots, [node for node in order if not node.degree], facts, self.source)
        if not filled:
            return Problem(list(self.variables), goal, self.maximize, list(self.constraints))
        fill = Rewriter(replace=filled)
        constraints = [
            Constraint(c.id, fill(c.left), c.relation, fill(c.right), fill(c.difference)) for c in self.constraints
        ]
        return Problem(list(self.variables), fill(goal), self.maximize, constraints)


def largest_statement(
    error: TooLarge, goal: Node | None, constraints: Sequence[Constraint], source: Source
) -> Place | None:
    """The one with an array of the size that was refused or else, for a matrix of coefficients, with most entries."""
    roots = {OBJECTIVE: goal or NOTHING} | {constraint.id: constraint.difference for constraint in constraints}
    seen: set[Node] = set()

    def weight(id: int) -> tuple[bool, int]:
        seen.update(own := walk([roots[id]], seen))
        built = [node for node in own if node.children]
        return any(node.size == error.entries for node in built), sum(node.size for node in built if node.degree)

    return source.names[max(roots, key=weight)].place


def sides_of(relation: Relation) -> list[Expr]:
    sides = [conversion.numbers(side) for side in (relation.left, relation.right)]
    if relation.operator in (">>", "<<"):
        matrices = [x.shape for x in sides if x.shape or literal(x.node) != 0]
        if not matrices or any(len(shape) < 2 or shape[-1] != shape[-2] for shape in matrices):
            raise ModelError(
                f"`{relation.operator}` compares square matrices, or one with 0,"
                f" and the shapes are {sides[0].shape} and {sides[1].shape}.",
                "Write `t * eye(n)` for a multiple of the identity, or `>=` to compare entry by entry.",
            )
    return sides
