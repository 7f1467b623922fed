"""Elaborates an expression's syntax to an `Expr`, a set, a table or a tuple."""

from __future__ import annotations

import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from plainopt.dsl import atoms
from plainopt.dsl.core.tree import Node, constant, literal
from plainopt.dsl.core.values import Facts, NeedsSolution
from plainopt.dsl.model.data import Archive, DataTable, datum
from plainopt.dsl.model.sets import as_set
from plainopt.dsl.surface import conversion, indexing, operators
from plainopt.dsl.surface.expr import CONDITION, TEXT, Expr
from plainopt.dsl.surface.frames import Unroll, innermost
from plainopt.dsl.surface.labels import Label, Labels, without_repeats
from plainopt.dsl.surface.table import FUNCTIONS
from plainopt.dsl.text.comprehensions import Rows, Scope, masked_sum
from plainopt.dsl.text.formulas import Formula
from plainopt.dsl.text.loops import Loops
from plainopt.grammar import syntax
from plainopt.grammar.errors import ModelError, Place, nearest, too_large

CONSTANTS = {"pi": math.pi, "inf": math.inf, "true": True, "false": False, "True": True, "False": False, "None": None}
COMBINING = ("sum", "mean", "max", "min", "prod")
READ_OPTIONS = ("key", "sheet", "header", "encoding", "delimiter", "decimal", "dates")
ATTRIBUTE_WORDS = ("integer", "binary", "complex", "symmetric", "hermitian", "psd", "rotation", "start")
FEW_LOOKUPS = 20  # More of `x["a", 3]`, as in a generated model, are worth a dictionary of the labels.
OPERATORS: dict[str, Callable[[Any, Any], Expr]] = {
    "*": operators.multiply,
    "/": operators.divide,
    "%": operators.remainder,
    "@": operators.matmul,
    "^": operators.power,
}


class Evaluator:
    def __init__(self, facts: Facts, places: dict[Node, Place]) -> None:
        self.facts, self.places = facts, places
        self.names: dict[str, tuple[Any, int]] = {}  # Each value, and how many were declared before it.
        self.visible = math.inf
        self._lookups: Counter[Node] = Counter()
        self.loops = Loops(self, self.is_declared)
        self._rules: dict[type, Callable[[Any, Scope], Any]] = {
            syntax.Number: self._number,
            syntax.String: lambda string, _: conversion.expression(string.value),
            syntax.Name: self._name,
            syntax.Unary: self._unary,
            syntax.Sum: self._sum,
            syntax.Binary: self._binary,
            syntax.Comparison: self._comparison,
            syntax.Transposed: lambda s, scope: operators.transposed(
                self.expr(s.operand, scope), conjugated=s.conjugate
            ),
            syntax.Attribute: self._attribute,
            syntax.Call: self._call,
            syntax.Index: self._index,
            syntax.Display: self._display,
            syntax.Mapping: lambda mapping, scope: conversion.labelled(list(self._entries(mapping, scope))),
            syntax.Comprehension: self._listed,
        }

    def is_declared(self, name: str) -> bool:
        return name in self.names and self.names[name][1] < self.visible

    def __call__(self, written: syntax.Syntax, scope: Scope) -> Any:
        try:
            value = self._rules[type(written)](written, scope)
        except ModelError as error:
            raise error.at(written.place) from None
        if type(value) is not Expr:
            return value
        self.places.setdefault(value.node, written.place)
        return Expr(value.node, value.axes, value.frame, value.facts, value.kind, value.words, written.place)

    def expr(self, written: syntax.Syntax, scope: Scope) -> Expr:
        value = self(written, scope)
        if type(value) is Expr:
            return value
        try:
            if isinstance(value, tuple):
                raise ModelError("Numbers are needed here, and this is a tuple.", "Write a vector in square brackets.")
            return conversion.expression(value).at(written.place)
        except ModelError as error:
            raise error.at(written.place) from None

    def _number(self, number: syntax.Number, scope: Scope) -> Expr:
        for tail in number.tails:
            if tail in scope.names or self.is_declared(tail):
                text = number.place.text
                raise ModelError(
                    f"`{text}` could be a number, or a product with `{tail}`.",
                    f"Write `{text.partition(tail)[0]} * {tail}` for the product, or rename `{tail}`.",
                )
        if isinstance(number.value, int) and number.value > conversion.EXACT_BELOW:
            return conversion.long_integer(number.value)
        return Expr(constant(number.value), ())

    def _name(self, name: syntax.Name, scope: Scope) -> Any:
        word = name.name
        if word in scope.names:
            return scope.value_of(word)
        if self.is_declared(word):
            value = self.names[word][0]
            if isinstance(value, NeedsSolution):  # Only `show` can use it, once the model is solved.
                raise value
            if not isinstance(value, Formula):
                return value
        elif word in CONSTANTS:
            return None if word == "None" else conversion.expression(CONSTANTS[word])
        elif word not in FUNCTIONS:
            raise self._unknown(word, scope, [*CONSTANTS, *ATTRIBUTE_WORDS])
        raise ModelError(
            f"`{word}` is a function, and needs arguments.", f"Write `{word}(…)`, or declare a `{word}` first."
        )

    def _unknown(self, word: str, scope: Scope, builtins: Sequence[str]) -> ModelError:
        own = [*scope.names, *filter(self.is_declared, self.names)]
        near = nearest(word, own + list(builtins), 0.7) or nearest(word, own)
        mend = f"Did you mean `{near}`?" if near else "Declare it above this line with `var`, `param`, `set` or `let`."
        if halves := [k for k in range(1, len(word)) if word[:k] in own and word[k:] in own]:
            mend = f"For a product, write `{word[: halves[0]]} * {word[halves[0] :]}`."
        elif word in self.names:
            mend = "A function can use only what is declared above it, and so cannot call itself."
        elif word == "e":
            mend = "Write `exp(x)` for e^x."
        return ModelError(f"`{word}` is not defined.", mend)

    def _unary(self, unary: syntax.Unary, scope: Scope) -> Expr:
        operand = self.expr(unary.operand, scope)
        return -operand if unary.operator == "-" else operators.logic("not", [operand])

    def _sum(self, written: syntax.Sum, scope: Scope) -> Expr:
        signed = [
            (-1, t.operand) if isinstance(t, syntax.Unary) and t.operator == "-" else (1, t) for t in written.terms
        ]
        return operators.add([self.expr(term, scope) for _, term in signed], [sign for sign, _ in signed])

    def _binary(self, binary: syntax.Binary, scope: Scope) -> Any:
        operator = binary.operator
        if operator == "union":
            return as_set(self(binary.left, scope)).union(as_set(self(binary.right, scope)))
        left, right = self.expr(binary.left, scope), self.expr(binary.right, scope)
        if operator == "..":
            first, last = (conversion.integer(end, "the end of a range") for end in (left, right))
            return Labels(Labels.counting(first, last + 1).columns)
        if operator in ("and", "or"):
            return operators.logic(operator, [left, right])
        if operator == "·" and left.shape and right.shape:
            raise ModelError(
                "Between two arrays, `·` and `×` could mean several products.",
                "Write `@` for the matrix or inner product, or `*` to multiply entry by entry.",
            )
        result = OPERATORS.get(operator, operators.multiply)(left, right)
        if _is_infinite(result) and not _is_infinite(left) and not _is_infinite(right):
            raise too_large(f"`{binary.place.text}`")
        return result

    def _comparison(self, chain: syntax.Comparison, scope: Scope) -> Expr:
        operands = [self(operand, scope) for operand in chain.operands]
        result, *rest = map(_compared, operands, chain.operators, operands[1:])
        for link in rest:
            result = operators.logic("and", [result, link])
        return result

    def _attribute(self, attribute: syntax.Attribute, scope: Scope) -> Any:
        value, name = self(attribute.operand, scope), attribute.name
        if isinstance(value, Archive) or (
            isinstance(value, DataTable) and (name != "T" or "T" in value.names or not value.key)
        ):
            return value.member(name)
        x = conversion.expression(value).at(attribute.operand.place)
        if name == "T":
            return x.T
        if x.axes and isinstance(x.axes[0], Labels) and not x.node.degree:
            return x[name]
        raise ModelError(
            f"`{x.text}` is no table, so it has no column `{name}`.", "Give its file a header, or index it: `[:, 0]`."
        )

    def _index(self, index: syntax.Index, scope: Scope) -> Any:
        value = self(index.operand, scope)
        if type(value) is Expr:
            self._lookups[value.node] += 1
            if self._lookups[value.node] > FEW_LOOKUPS:
                written = [
                    item.value if type(item) is syntax.String else _written_numbers(item) for item in index.items
                ]
                if (found := indexing.entry(value, written)) is not None:
                    return found
        items = [self._item(item, scope) for item in index.items]
        if isinstance(value, DataTable):
            return value.index(items)
        if isinstance(value, Archive):
            return value.member(conversion.word(items[0], "the name"))
        if isinstance(value, tuple):
            if len(items) == 1 and (k := _written_numbers(index.items[0])) in range(-len(value), len(value)):
                return value[int(k)]
            value = conversion.array_of(list(map(conversion.expression, value)))
        x = conversion.expression(value).at(index.operand.place)
        return indexing.index(Expr.of_labels(value.columns[0]) if isinstance(value, Labels) else x, items)

    def _item(self, item: syntax.Syntax | None, scope: Scope) -> Any:
        if isinstance(item, syntax.Slice):
            return slice(*(self._item(end, scope) for end in (item.start, item.stop, item.step)))
        value = None if item is None else self(item, scope)
        if isinstance(value, Expr) and value.kind != TEXT and item is not None and _written_numbers(item) is None:
            return indexing.Computed(value)
        return value

    def _display(self, display: syntax.Display, scope: Scope) -> Any:
        items = display.items
        comprehension = items[0] if len(items) == 1 and isinstance(items[0], syntax.Comprehension) else None
        if display.bracket == "(":
            return tuple(self.expr(item, scope) for item in items)
        if display.bracket == "[":
            if (numbers := _written_numbers(display)) is not None and not any(isinstance(n, list) for n in numbers):
                return conversion.expression(np.array(numbers))
            return (
                self._listed(comprehension, scope)
                if comprehension
                else conversion.array_of([self.expr(i, scope) for i in items])
            )
        if comprehension is None:
            return without_repeats(Labels.of([_label(self(item, scope)) for item in items]))

        def at_once(rows: Rows) -> Labels:
            if scope.frame is not None:
                raise Unroll
            return rows._replace(parts=_parts(self(comprehension.body, rows.scope))).labels()

        def one_by_one(each: list[tuple[Label, Scope]]) -> Labels:
            return Labels.of([_label(self(comprehension.body, inner)) for _, inner in each])

        return self.loops.run(comprehension.bindings, scope, at_once, one_by_one).distinct()

    def _entries(self, mapping: syntax.Mapping, scope: Scope) -> Iterator[tuple[tuple[str | int, ...], Expr]]:
        """As `conversion.leaves` has them."""
        for key, value in zip(mapping.keys, mapping.values):
            label = _label(self(key, scope))
            parts = label if isinstance(label, tuple) else (label,)
            if isinstance(value, syntax.Mapping):
                yield from ((parts + inner, x) for inner, x in self._entries(value, scope))
            else:
                yield parts, self.expr(value, scope)

    def _listed(self, written: syntax.Comprehension, scope: Scope) -> Expr:
        def one_by_one(each: list[tuple[Label, Scope]]) -> Expr:
            array = conversion.array_of([self.expr(written.body, inner) for _, inner in each])
            axis = self.loops.axis(written.bindings, scope)
            return array.moved(lambda node: node, (axis, *array.axes[1:]), None)

        return self.loops.run(
            written.bindings, scope, lambda rows: rows.listed(self.expr(written.body, rows.scope)), one_by_one
        )

    def _call(self, call: syntax.Call, scope: Scope) -> Any:
        name = call.function.name
        if name in scope.names or self.is_declared(name):
            return self._formula(call, scope)
        if name == "read":
            return self.read(call, scope)
        written = call.arguments
        if name in COMBINING and len(written) == 1 and isinstance(terms := written[0], syntax.Comprehension):
            if call.keywords:
                raise ModelError(
                    f"`{name}` of a comprehension takes no `{next(iter(call.keywords))}`.", "Apply it to the result."
                )
            return self.loops.run(
                terms.bindings,
                scope,
                lambda rows: rows.reduced(name, self.expr(terms.body, rows.scope)),
                lambda each: getattr(atoms, name)(self.expr(terms.body, inner) for _, inner in each),
                ordered=False,
            )
        if name == "sum" and scope.frame and (summed := self._masked_sum(call, scope)) is not None:
            return summed
        if name not in FUNCTIONS:
            raise self._unknown(name, scope, [*FUNCTIONS, "read"]).at(call.function.place)
        function = FUNCTIONS[name].call
        arguments = [self(argument, scope) for argument in written]
        keywords = {key: self(value, scope) for key, value in call.keywords.items()}
        try:
            return function(*arguments, **keywords)
        except TypeError:
            _check_arguments(name, function, arguments, keywords)
            raise

    def _masked_sum(self, call: syntax.Call, scope: Scope) -> Expr | None:
        if call.keywords or len(call.arguments) != 1 or not isinstance(index := call.arguments[0], syntax.Index):
            return None
        if len(index.items) != 1 or not isinstance(index.items[0], (syntax.Comparison, syntax.Binary)):
            return None
        return masked_sum(self(index.operand, scope), self(index.items[0], scope))

    def _formula(self, call: syntax.Call, scope: Scope) -> Any:
        name = call.function.name
        formula = scope.names[name] if name in scope.names else self.names[name][0]
        if not isinstance(formula, Formula):
            raise ModelError(
                f"`{name}` is no function.", f"Write `{name} * (…)` for a product, or `{name}[…]` for an entry."
            )
        given = dict(zip(formula.parameters, call.arguments)) | call.keywords
        if set(given) != set(formula.parameters) or len(call.arguments) + len(call.keywords) != len(given):
            raise ModelError(
                f"`{name}` takes {len(formula.parameters)} arguments.",
                f"Write `{name}({', '.join(formula.parameters)})`.",
            )
        inner = Scope({key: self(value, scope) for key, value in given.items()}, frozenset(), scope.frame)
        visible, self.visible = self.visible, formula.declared
        try:
            return self(formula.body, inner)
        finally:
            self.visible = visible

    def key_of(self, call: syntax.Call, scope: Scope) -> list[str]:
        if "key" not in call.keywords:
            return []
        key = self.expr(call.keywords["key"], scope)
        if key.kind != TEXT:
            raise key.error("`key=` names a column, or a list of columns.", 'Put each in quotes: `key="plant"`.')
        return (
            list(map(str, conversion.labels_in(key).labels().ravel().tolist()))
            if key.shape
            else [conversion.word(key, "key")]
        )

    def read(self, call: syntax.Call, scope: Scope, member: str = "") -> Any:
        if len(call.arguments) != 1:
            raise ModelError(
                "`read` takes one path, and then named arguments.", 'Write `read("file.csv", key="name")`.'
            )
        for word in call.keywords.keys() - READ_OPTIONS:
            raise ModelError(f"`read` has no argument `{word}`.", f"Its arguments are {', '.join(READ_OPTIONS)}.")
        path = Path(conversion.word(self(call.arguments[0], scope), "the path"))
        options = tuple((key, plain(self.expr(value, scope))) for key, value in call.keywords.items() if key != "key")
        return datum(lambda inputs: inputs.read(path, options, member), path.name, self.facts, self.key_of(call, scope))


def plain(x: Expr) -> str | bool | int | float:
    """One value as Python has it."""
    if x.kind == TEXT:
        return conversion.word(x, "this")
    if x.alone().shape or x.node.complex:
        raise x.error(
            f"One real value is needed here, and `{x.text}` is not that.", "Give a number, a word in quotes, or true."
        )
    number = float(x.known().exact(x.node))
    return bool(number) if x.kind == CONDITION else int(number) if number.is_integer() else number


def _check_arguments(
    name: str, function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]
) -> None:
    signature = inspect.signature(function)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        hint = " `axis=` must be named." if "axis" in signature.parameters and "positional" in str(error) else ""
        raise ModelError(f"`{name}` cannot take these arguments: {error}.", f"Write `{usage(name)}`.{hint}") from None


def usage(name: str) -> str:
    words = []
    for parameter in inspect.signature(FUNCTIONS[name].call).parameters.values():
        optional = "=" * (parameter.default is not parameter.empty)
        words.append(
            f"{parameter.name}, …" if parameter.kind is parameter.VAR_POSITIONAL else parameter.name + optional
        )
    return f"{name}({', '.join(words)})"


def _is_infinite(x: Expr) -> bool:
    return literal(x.node) in (math.inf, -math.inf)


def _parts(value: Any) -> list[Expr]:
    return [conversion.expression(part) for part in (value if isinstance(value, tuple) else [value])]


def _label(value: Any) -> Label:
    parts = _parts(value)
    for part in parts:
        if part.alone().shape:
            raise part.error(
                f"A label is text or a whole number, and `{part.text}` is an array.", "Use `unique` on it."
            )
    labels = tuple(np.asarray(conversion.labels_in(part).labels()).item() for part in parts)
    return labels if len(labels) > 1 else labels[0]


def _compared(left: Any, operator: str, right: Any) -> Expr:
    if operator in (">>", "<<"):
        raise ModelError(
            f"`{operator}` states a constraint, and cannot stand inside an expression.", "Use `lambda_min`."
        )
    if operator in ("in", "not in"):
        parts, members = _parts(left), as_set(right)
        if len(parts) != members.width and len(members):
            raise ModelError(
                f"The set's members have {members.width} parts, and this has {len(parts)}.", "Give one for each."
            )
        frame = innermost([part.frame for part in parts])
        found = members.find([conversion.labels_in(part.lifted(frame)) for part in parts][: members.width])
        inside = np.asarray((found >= 0) == (operator == "in"), float)
        return Expr(constant(inside), max(parts, key=lambda part: part.ndim).axes, frame, None, CONDITION)
    if not (isinstance(left, tuple) and isinstance(right, tuple)):
        return operators.compare(left, operator, right)
    if operator not in ("==", "!=") or len(left) != len(right):
        raise ModelError("Tuples compare with `==` and `!=` only, and must be equally long.", "Compare their parts.")
    result, *rest = (operators.compare(a, operator, b) for a, b in zip(left, right))
    for part in rest:
        result = operators.logic("and" if operator == "==" else "or", [result, part])
    return result


def _written_numbers(written: syntax.Syntax) -> Any:
    """The number, or nested list of numbers, that is written out here; None if anything else is."""
    if isinstance(written, syntax.Number):
        return None if written.tails or abs(written.value) > conversion.EXACT_BELOW else written.value
    if isinstance(written, syntax.Unary) and written.operator == "-" and isinstance(written.operand, syntax.Number):
        return None if (number := _written_numbers(written.operand)) is None else -number
    if isinstance(written, syntax.Display) and written.bracket == "[":
        numbers = [_written_numbers(item) for item in written.items]
        return None if None in numbers else numbers
    return None
