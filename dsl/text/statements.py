"""Elaborates a model's statements, in their order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plainopt.dsl.core.linear import broadcast, reshape
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.values import Facts, NeedsSolution
from plainopt.dsl.model.builder import Builder, Link, sides_of
from plainopt.dsl.model.conform import Size, conformed
from plainopt.dsl.model.data import DataTable, datum
from plainopt.dsl.model.inputs import Inputs, require_known
from plainopt.dsl.model.sets import as_set, python_set
from plainopt.dsl.surface import conversion
from plainopt.dsl.surface.expr import Expr, Relation
from plainopt.dsl.surface.labels import Label, Labels
from plainopt.dsl.surface.operators import aligned
from plainopt.dsl.text import formulas
from plainopt.dsl.text.comprehensions import Rows, Scope
from plainopt.dsl.text.expressions import CONSTANTS, Evaluator, plain
from plainopt.dsl.text.loops import Key
from plainopt.grammar import syntax
from plainopt.grammar.errors import ModelError

TOP = Scope()


def elaborate(
    statements: Sequence[syntax.Syntax], facts: Facts, solution: Mapping[str, Array] | None = None
) -> Builder:
    """With a `solution`, the variables count as data, and only what `show` needs is built."""
    elaboration = _Elaboration(facts, solution)
    facts.ask(lambda values: (*values.inputs.supplied, "", *values.inputs.offered))
    require_known(elaboration.inputs.supplied, suppliable(statements))
    for statement in statements:
        try:
            getattr(elaboration, type(statement).__name__.lower())(statement)
        except ModelError as error:
            raise error.at(statement.place) from None
        except RecursionError:
            raise formulas.too_deep().at(statement.place) from None
    elaboration.builder.source.warnings += elaboration.evaluate.loops.warnings()
    if elaboration.builder.source.warnings:  # They may name a file.
        facts.ask(lambda values: list(map(values.inputs.file_of, values.inputs.supplied)))
    return elaboration.builder


def suppliable(statements: Sequence[syntax.Syntax]) -> list[str]:
    known = [s.declared.name.name for s in statements if isinstance(s, syntax.Param)]
    known += [s.name.name for s in statements if isinstance(s, syntax.Set)]
    return known + [d.name.name for s in statements if isinstance(s, syntax.Var) for d in s.declared]


class _Elaboration:
    """One method for each kind of statement."""

    def __init__(self, facts: Facts, solution: Mapping[str, Array] | None) -> None:
        self.facts, self.solution = facts, solution
        self.inputs: Inputs = facts.values.inputs
        self.builder = Builder(facts)
        self.evaluate = Evaluator(facts, self.builder.source.places)

    def declare(self, name: syntax.Name, value: Any) -> None:
        names = self.evaluate.names
        if name.name in names:
            raise ModelError(f"`{name.name}` is declared already.", "Give this one another name.", name.place)
        names[name.name] = value, len(names)

    def supplied(self, name: str, key: Sequence[str] = ()) -> Any:
        if isinstance(written := self.inputs.raw(name), syntax.Syntax):
            self.facts.ask(lambda values: values.inputs.raw(name) is written)
            return self.evaluate(written, TOP)
        path = self.inputs.file_of(name)
        self.facts.ask(lambda values: values.inputs.file_of(name) is None)
        return datum(lambda inputs: inputs.given(name), path.name if path else f"`{name}`", self.facts, key)

    def size(self, written: syntax.Syntax) -> int | Labels:
        value = self.evaluate(written, TOP)
        try:
            if isinstance(value, (Labels, DataTable)):
                return len(value) if (labels := as_set(value)).positional else labels
            return conversion.integer(value, "a size", 0)
        except ModelError as error:
            raise error.at(written.place) from None

    def param(self, statement: syntax.Param) -> None:
        declared, written = statement.declared, statement.value
        name = declared.name.name
        is_read = (
            isinstance(written, syntax.Call)
            and written.function.name == "read"
            and not self.evaluate.is_declared("read")
        )
        read = written if is_read and isinstance(written, syntax.Call) else None
        loose = read is not None
        if self.inputs.has(name):
            value = self.supplied(name, self.evaluate.key_of(read, TOP) if read else ())
            loose = self.inputs.file_of(name) is not None or name not in self.inputs.supplied
        elif written is None:
            raise ModelError(
                f"`{name}` has no data.",
                f"Supply them with `--data {name}=FILE`, `--set {name}=VALUE` or `data=`, or write `param {name} = …`.",
                declared.place,
            )
        else:
            try:
                value = self.evaluate.read(read, TOP, name) if read else self.evaluate(written, TOP)
            except ModelError as error:
                raise error.at(written.place) from None
        if isinstance(value, Expr) and value.node.degree:
            raise value.error(f"The param `{name}` depends on a variable.", f"Write `let {name} = …`.")
        if declared.sizes is not None:
            value = self.fitted(value, statement, declared.sizes, loose)
        elif statement.default is not None:
            raise ModelError(
                "`default` fills the labels of a set, and none is declared.", f"Write `param {name}[Set] = …`."
            )
        elif loose and isinstance(value, Expr) and value.shape == (1,) and value.axes == (None,):
            value = value[0]
        self.declare(declared.name, value)

    def fitted(self, value: Any, statement: syntax.Param, written: Sequence[syntax.Syntax], loose: bool) -> Expr:
        """New names among the sizes take the data's sizes."""
        name, warnings = statement.declared.name.name, self.builder.source.warnings
        default = None if statement.default is None else conversion.numbers(self.evaluate.expr(statement.default, TOP))
        if default is not None and (default.shape or default.node.degree):
            raise default.error("`default` takes one number.", "Write `default 0`.")
        new = [isinstance(size, syntax.Name) and size.name not in self.evaluate.names for size in written]
        if any(new):
            blanks: list[Size] = [
                None if is_new or not isinstance(s, syntax.Name) else self.size(s) for s, is_new in zip(written, new)
            ]
            for size, length in zip(written, conformed(value, blanks, name, default, [], loose=loose).shape):
                if isinstance(size, syntax.Name) and size.name not in self.evaluate.names:
                    self.declare(size, conversion.expression(length))
        return conformed(value, [self.size(size) for size in written], name, default, warnings, loose=loose)

    def set(self, statement: syntax.Set) -> None:
        name = statement.name.name
        if name not in self.inputs.supplied:
            value = self.evaluate(statement.value, TOP)
        elif isinstance(raw := self.inputs.raw(name), (list, tuple, range, set)):
            self.facts.ask(
                lambda values: list(given) if isinstance(given := values.inputs.raw(name), type(raw)) else None
            )
            value = python_set(raw)
        else:
            value = self.supplied(name)
        if isinstance(value, DataTable) and not value.key:
            value = value.with_key(value.names)
        self.declare(statement.name, as_set(value).named(f"`{name}`"))

    def var(self, statement: syntax.Var) -> None:
        lower, upper, start = (
            None if written is None else self.evaluate.expr(written, TOP)
            for written in (statement.lower, statement.upper, statement.start)
        )
        flags, made = [flag.name for flag in statement.flags], []
        for declared in statement.declared:
            name, sizes = declared.name.name, [self.size(size) for size in declared.sizes or ()]
            x = self.builder.variable(
                name, sizes, (lower, upper, self.start(name, sizes, start)), flags, declared.place
            )
            if self.solution is not None:
                self.facts.values.known[x.node] = self.solution[name]
            made.append(x)
        for declared, x in zip(statement.declared, made):
            self.declare(declared.name, x)

    def start(self, name: str, sizes: Sequence[Size], written: Expr | None) -> Expr | None:
        """Data under a variable's name are its start. An archive's are passed over if they do not fit."""
        if not self.inputs.has(name):
            return written
        try:
            return conformed(self.supplied(name), sizes, name, conversion.expression(0), [], loose=True)
        except ModelError:
            if name in self.inputs.supplied:
                raise
            return written

    def let(self, statement: syntax.Let) -> None:
        body = statement.value
        if statement.parameters is not None:
            value: Any = formulas.defined([name.name for name in statement.parameters], body, self.evaluate.names)
        elif statement.bindings is not None:
            bindings = [Key(b.place, b.names, b.domain, b.condition) for b in statement.bindings]
            value = self.evaluate.loops.run(
                bindings,
                TOP,
                lambda rows: rows.arranged(self.term(statement, rows.scope)),
                lambda each: self.stacked(bindings, each, [self.term(statement, inner) for _, inner in each]),
            )
        else:
            try:
                value = self.evaluate(body, TOP)
            except NeedsSolution as error:
                value = error
        self.declare(statement.name, value)

    def term(self, statement: syntax.Let, scope: Scope) -> Expr:
        value = self.evaluate(statement.value, scope)
        if isinstance(value, Labels):
            mend = f"Make it a function, as in `let {statement.name.name}(i) = …`."
            raise ModelError("An indexed `let` holds numbers, and this is a set.", mend, statement.value.place)
        return conversion.expression(value)

    def stacked(
        self, bindings: Sequence[syntax.Binding], each: Sequence[tuple[Label, Scope]], terms: Sequence[Expr]
    ) -> Expr:
        """Terms that were built one by one, laid out as if they had been built at once."""
        array = conversion.array_of(terms)
        factors = self.evaluate.loops.factors(bindings, TOP) or [(Labels.of([label for label, _ in each]), len(each))]
        shape = tuple(length for _, length in factors) + array.shape[1:]
        return array.moved(lambda node: reshape(node, shape), tuple(axis for axis, _ in factors) + array.axes[1:], None)

    def objective(self, statement: syntax.Objective) -> None:
        if self.solution is None:
            name = statement.name.name if statement.name else ""
            self.builder.objective(self.evaluate.expr(statement.value, TOP), statement.maximize, name, statement.place)

    def constraint(self, statement: syntax.Constraint) -> None:
        if self.solution is not None:
            return
        bindings = statement.bindings

        def at_once(rows: Rows) -> list[Link]:
            pairs = [(_same_shape(relation), relation.operator) for relation in self.relations(statement, rows.scope)]
            return _numbered([Relation(rows.arranged(a), operator, rows.arranged(b)) for (a, b), operator in pairs])

        def one_by_one(each: list[tuple[Label, Scope]]) -> list[Link]:
            built = [self.relations(statement, inner) for _, inner in each]
            sides = [[_same_shape(relation) for relation in link] for link in zip(*built)]
            if not built or not all(_laid_out_alike(left, link[0][0]) for link in sides for left, _ in link):
                return [link._replace(label=label) for (label, _), own in zip(each, built) for link in _numbered(own)]
            whole = [[self.stacked(bindings, each, side) for side in zip(*link)] for link in sides]
            return _numbered([Relation(a, relation.operator, b) for (a, b), relation in zip(whole, built[0])])

        links = (
            self.evaluate.loops.run(bindings, TOP, at_once, one_by_one)
            if bindings
            else _numbered(self.relations(statement, TOP))
        )
        name = statement.name.name if statement.name else None
        self.builder.constraint(name, links, statement.place, statement.line)

    def relations(self, statement: syntax.Constraint, scope: Scope) -> list[Relation]:
        relations: list[Relation] = []
        for chain in statement.relations:
            sides = [self.evaluate.expr(operand, scope) for operand in chain.operands]
            relations += map(Relation, sides, chain.operators, sides[1:])
        return relations

    def show(self, statement: syntax.Show) -> None:
        try:
            value = self.evaluate(statement.value, TOP)
            value = value if isinstance(value, Labels) else conversion.expression(value)
            self.builder.show(statement.name.name, value)
        except NeedsSolution as error:
            self.builder.show(statement.name.name, None)
            value = error
        if statement.name.name not in self.evaluate.names:
            self.declare(statement.name, value)

    def option(self, statement: syntax.Option) -> None:
        written = statement.value
        if isinstance(written, syntax.Name) and written.name not in (*self.evaluate.names, *CONSTANTS):
            value: object = written.name
        else:
            value = plain(self.evaluate.expr(written, TOP))
        self.builder.source.options[statement.name.name] = value, statement.place


def _numbered(relations: Sequence[Relation]) -> list[Link]:
    return [Link(relation, k if len(relations) > 1 else None) for k, relation in enumerate(relations)]


def _laid_out_alike(a: Expr, b: Expr) -> bool:
    return a.shape == b.shape and all(p is q or not isinstance(p, Labels) for p, q in zip(a.axes, b.axes))


def _same_shape(relation: Relation) -> list[Expr]:
    """Both sides, so that axes put in front of each still pair up."""
    sides = sides_of(relation)
    nodes, axes, frame, facts = aligned(sides, f"`{relation.operator}`")
    shape = np.broadcast_shapes(*(node.shape for node in nodes))
    return [Expr(broadcast(node, shape), axes, frame, facts, place=side.place) for node, side in zip(nodes, sides)]
