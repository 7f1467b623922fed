"""Elaborates the `for` clauses of sums, constraints, sets and lets."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from plainopt.dsl.core.linear import gather
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.model.sets import as_set
from plainopt.dsl.surface import conversion, operators
from plainopt.dsl.surface.expr import TEXT, Axis, Expr
from plainopt.dsl.surface.frames import Frame, Unroll, innermost
from plainopt.dsl.surface.labels import Column, Label, Labels, members
from plainopt.dsl.text.comprehensions import Rows, Scope, join, product, ragged
from plainopt.grammar import syntax
from plainopt.grammar.errors import ModelError

Made = TypeVar("Made")


class Key(syntax.Binding):
    """An index of a `let`. It is looked up by its value later, so even a list of numbers must serve as a set."""


class Loops:
    def __init__(self, evaluate: Callable[[syntax.Syntax, Scope], Any], is_declared: Callable[[str], bool]) -> None:
        self.evaluate, self.is_declared = evaluate, is_declared
        self._matched: dict[tuple[int, int], tuple[syntax.Binding, Labels, Array]] = {}

    def run(
        self,
        bindings: Sequence[syntax.Binding],
        scope: Scope,
        at_once: Callable[[Rows], Made],
        one_by_one: Callable[[list[tuple[Label, Scope]]], Made],
        *,
        ordered: bool = True,
    ) -> Made:
        """Builds for all rows at once if that can be done. If not, the outermost comprehension goes row by row."""
        try:
            return at_once(self.rows(bindings, scope, ordered=ordered))
        except Unroll:
            if scope.frame is not None:
                raise
        return one_by_one(
            [(parts[0] if len(parts) == 1 else parts, inner) for parts, inner in self._each(bindings, scope)]
        )

    def rows(self, bindings: Sequence[syntax.Binding], scope: Scope, *, ordered: bool = True) -> Rows:
        rows = Rows(scope, scope)
        for binding in bindings:
            rows = self._bound(binding, rows, ordered)
            if binding.condition is not None:
                chosen = np.flatnonzero(self._holds(binding.condition, rows.scope))
                rows = rows._replace(scope=rows.scope._replace(frame=Frame(rows.frame, chosen)), factors=None)
        return rows

    def factors(self, bindings: Sequence[syntax.Binding], scope: Scope) -> Sequence[tuple[Axis, int]] | None:
        """The axes of the rows, if they are the product of their domains."""
        try:
            return self.rows(bindings, scope).factors
        except Unroll:
            return None

    def axis(self, bindings: Sequence[syntax.Binding], scope: Scope) -> Axis:
        """The axis that a list over these rows has when it is built at once."""
        try:
            return self.rows(bindings, scope).listed(conversion.expression(0)).axes[0]
        except Unroll:
            return None

    def _each(self, bindings: Sequence[syntax.Binding], scope: Scope) -> Iterator[tuple[tuple[Any, ...], Scope]]:
        if not bindings:
            yield (), scope
            return
        binding = bindings[0]
        rows = self._bound(binding, Rows(scope, scope), ordered=True)
        labels = [
            members([conversion.labels_in(part)]) if part.words else range(rows.frame.length) for part in rows.parts
        ]
        for row in range(rows.frame.length):
            names = {name: _one_row(value, rows.frame, row) for name, value in rows.scope.names.items()}
            inner = Scope(names, rows.scope.indices)
            if binding.condition is None or self._holds(binding.condition, inner)[0]:
                for rest, deepest in self._each(bindings[1:], inner):
                    yield (*(part[row] for part in labels), *rest), deepest

    def _holds(self, condition: syntax.Syntax, scope: Scope) -> Array:
        """For each row. The right side of `and` and `or` sees only the rows that the left leaves open."""
        if isinstance(condition, syntax.Binary) and condition.operator in ("and", "or"):
            holds = self._holds(condition.left, scope)
            undecided = np.flatnonzero(holds == (condition.operator == "and"))
            if len(undecided):
                inner = scope if scope.frame is None else scope._replace(frame=Frame(scope.frame, undecided))
                holds[undecided] = self._holds(condition.right, inner)
            return holds
        if isinstance(condition, syntax.Unary) and condition.operator == "not":
            return ~self._holds(condition.operand, scope)
        try:
            x = operators.condition(self.evaluate(condition, scope))
            if x.shape:
                raise ModelError(f"A condition must be one truth, and `{x.text}` has shape {x.shape}.", "Index it.")
            return np.asarray(conversion.exact(x.lifted(scope.frame)).reshape(-1) == 1)
        except ModelError as error:
            raise error.at(condition.place) from None

    def _bound(self, binding: syntax.Binding, rows: Rows, ordered: bool) -> Rows:
        scope, names = rows.scope, [name.name for name in binding.names]
        try:
            if len(set(names)) < len(names):
                raise ModelError("A name stands twice in this pattern.", "Use two names, and compare them with `if`.")
            if len(names) == 1 and names[0] in scope.indices:
                raise ModelError(
                    f"`{names[0]}` is the index of an enclosing loop already.", "Give this one another name."
                )
            frame, parts, factor = self._members(binding, scope, ordered)
        except ModelError as error:
            raise error.at(binding.place) from None
        values = parts if len(parts) == len(names) else [tuple(parts)]
        new = [part for k, part in enumerate(parts) if len(names) == 1 or names[k] not in scope.names]
        inner = Scope({**scope.names, **dict(zip(names, values))}, scope.indices | set(names), frame)
        factors = None if factor is None or rows.factors is None else [*rows.factors, factor]
        return Rows(rows.outer, inner, [*rows.parts, *new], factors)

    def _members(
        self, binding: syntax.Binding, scope: Scope, ordered: bool
    ) -> tuple[Frame, list[Expr], tuple[Axis, int] | None]:
        """The new rows, the parts of each one's member and, if every outer row has all members, their axis."""
        names = [name.name for name in binding.names]
        if len(names) == 1 and (ends := self._moving_ends(binding.domain, scope)) is not None:
            owners, numbers = ragged(*ends)
            frame = Frame(scope.frame, owners)
            return frame, [Expr.of_labels(Column(numbers), (), frame)], None
        domain = self.evaluate(binding.domain, scope)
        if isinstance(domain, Expr) and domain.shape and len(names) == 1 and not isinstance(binding, Key):
            owners, chosen = product(scope, len(domain.alone()))
            frame = Frame(scope.frame, owners)
            entry = domain.moved(lambda node: gather(node, chosen), domain.axes[1:], frame)
            return frame, [entry], (_axis_of(domain), len(domain))
        domain = as_set(domain)
        if len(names) not in (1, domain.width) and len(domain):
            raise ModelError(
                f"The members of `{binding.domain.place.text}` have {domain.width} parts,"
                f" and the pattern has {len(names)}.",
                "Give one name for each part.",
            )
        columns = domain.columns if len(names) in (1, domain.width) else domain.columns[:1] * len(names)
        fixed = [k for k, name in enumerate(names) if name in scope.names] if len(names) > 1 else []
        for name in binding.names if len(names) > 1 else ():
            if name.name not in scope.names and self.is_declared(name.name):
                cause = f"`{name.name}` is declared already, so in a pattern it could filter or be a new index."
                raise ModelError(cause, "Use a new name, and filter with `if`.", name.place)
        if fixed:
            outer, keys = [conversion.expression(scope.names[names[k]]) for k in fixed], [columns[k] for k in fixed]
            owners, chosen = join(_by_row(outer, scope.frame), keys, ordered=ordered)
            if all(names[k] in scope.indices for k in fixed):
                matched, unfiltered = chosen, innermost([x.frame for x in outer])
                if unfiltered is not scope.frame and len(chosen) < len(domain):  # What an `if` leaves out is no slip.
                    matched = join(_by_row(outer, unfiltered), keys, ordered=False)[1]
                record = binding, domain, np.zeros(len(domain), bool)
                self._matched.setdefault((id(binding), id(domain)), record)[2][matched] = True
        else:
            owners, chosen = product(scope, len(domain))
        whole = len(chosen) == len(domain) and (scope.length == 1 or (chosen[1:] > chosen[:-1]).all())
        frame = Frame(scope.frame, owners)
        parts = [Expr.of_labels(column if whole else column.take(chosen), (), frame) for column in columns]
        return frame, parts, None if fixed else (None if domain.positional else domain, len(domain))

    def _moving_ends(self, domain: syntax.Syntax, scope: Scope) -> tuple[Array, Array] | None:
        """The starts and stops of a range whose ends rest on an enclosing index."""
        if isinstance(domain, syntax.Binary) and domain.operator == "..":
            written, past = [domain.left, domain.right], 1
        elif isinstance(domain, syntax.Call) and domain.function.name == "range" and not self.is_declared("range"):
            written, past = domain.arguments, 0
        else:
            return None
        if scope.frame is None or len(written) not in (1, 2):
            return None
        ends = [conversion.expression(0), *(conversion.numbers(self.evaluate(end, scope)) for end in written)][-2:]
        if all(end.frame is None for end in ends) or any(end.shape for end in ends):
            return None
        start, stop = (conversion.integers(end.lifted(scope.frame), "the end of a range") for end in ends)
        return start, stop + past

    def warnings(self) -> list[str]:
        found = []
        for binding, domain, matched in self._matched.values():
            if len(left := np.flatnonzero(~matched)):
                found.append(
                    f"On line {binding.place.line}, no outer index matches {domain.listed(left)}"
                    f" of `{binding.domain.place.text}`, so that is left out. Is a label misspelt?"
                )
        return found


def _by_row(indices: Sequence[Expr], frame: Frame | None) -> list[Column]:
    for x in indices:
        if x.shape:
            raise x.error(f"In a pattern, `{x.text}` filters, so it must be one label.", "Give the index a new name.")
    columns = [conversion.labels_in(x.lifted(frame)) for x in indices]
    return [Column(column.codes.reshape(-1), column.vocabulary) for column in columns]


def _axis_of(domain: Expr) -> Axis:
    """A list of distinct words serves as a set."""
    if domain.kind == TEXT and domain.ndim == 1:
        labels = Labels([conversion.labels_in(domain)])
        if not len(labels.repeats()):
            return labels
    return domain.axes[0]


def _one_row(value: Any, frame: Frame, row: int) -> Any:
    if isinstance(value, tuple):
        return tuple(_one_row(part, frame, row) for part in value)
    if not isinstance(value, Expr) or value.frame is not frame:
        return value
    if value.words is not None and not value.shape and value.facts is None:
        codes, vocabulary = conversion.labels_in(value)
        return Expr.of_labels(Column(codes[row, ...], vocabulary))
    return value.moved(lambda node: gather(node, np.array(row)), value.axes, None)
