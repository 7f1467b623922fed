"""Syntax as text in the .opt language, which parses back to the same meaning."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from plainopt.dsl.notation.building import Omitted, name, omission, subtracted
from plainopt.grammar import syntax
from plainopt.grammar.errors import ModelError
from plainopt.grammar.syntax import Syntax

# How tightly each form binds, as in the grammar.
OR, AND, NOT, COMPARISON, UNION, RANGE, SUM, PRODUCT, SIGNED, POWER, OPERAND = range(11)
LEVELS = {"or": OR, "and": AND, "union": UNION, "..": RANGE, "^": POWER}
MOST_ITEMS = 12
WIDEST = 100  # A longer list has a line for each item that is not a plain number.


def as_text(statements: Sequence[Syntax], printer: Printer) -> str:
    lines, constrained = [], False
    for statement in statements:
        limits = (statement.kind if isinstance(statement, Omitted) else type(statement)) is syntax.Constraint
        if limits and not constrained:
            lines.append("subject to")
            constrained = True
        lines += ["  " * limits + line for line in printer.statement(statement).split("\n")]
    return "".join(f"{line}\n" for line in lines)


def quoted(text: str) -> str:
    for opening, closing in ('""', "''", "「」"):
        if closing not in text and "\n" not in text and "\r" not in text:
            return opening + text + closing
    raise ModelError(
        f"The label {text!r} cannot be written in a model's text, whose strings have no escapes.",
        "Take the line break or the quotes out of it.",
    )


class Printer:
    """Unless it is `exact`, it shortens long sums and lists. A model with a name `e` can have no `exponents`."""

    def __init__(self, *, exact: bool = True, exponents: bool = True) -> None:
        self.exact, self.exponents = exact, exponents

    def statement(self, s: Syntax) -> str:
        match s:
            case syntax.Param():
                return f"param {self(s.declared)}{self._after(' = ', s.value)}{self._after(' default ', s.default)}"
            case syntax.Var():
                limits = zip((" >= ", " <= ", " start "), (s.lower, s.upper, s.start))
                attributes = [self._after(word, value, SUM) for word, value in limits]
                return f"var {self._listed(s.declared)}{''.join(attributes)}" + "".join(f" {f.name}" for f in s.flags)
            case syntax.Let():
                over = "" if s.bindings is None else f"[{self._listed(s.bindings)}]"
                over += "" if s.parameters is None else f"({self._listed(s.parameters)})"
                return f"let {s.name.name}{over} = {self(s.value)}"
            case syntax.Set() | syntax.Show() | syntax.Option():
                return f"{type(s).__name__.lower()} {s.name.name} = {self(s.value)}"
            case syntax.Objective():
                return f"{'maximize' if s.maximize else 'minimize'} {_title(s.name)}{self(s.value, SUM)}"
            case syntax.Constraint():
                sharing = "".join(f"{self(chain.operands[0], UNION)}, " for chain in s.relations[:-1])
                over = f" for {self._listed(s.bindings)}" if s.bindings else ""
                return f"{_title(s.name)}{sharing}{self(s.relations[-1])}{over}"
        assert isinstance(s, Omitted)
        return f"# … {omission(s)}"

    def __call__(self, s: Syntax, least: int = OR) -> str:
        text, level = self._written(s)
        return text if level >= least else f"({text})"

    def _after(self, word: str, s: Syntax | None, least: int = OR) -> str:
        return "" if s is None else word + self(s, least)

    def _listed(self, items: Sequence[Syntax]) -> str:
        return ", ".join(map(self, self._some(items)))

    def _some(self, items: Sequence[Syntax]) -> Sequence[Syntax]:
        return items if self.exact or len(items) <= MOST_ITEMS else [*items[:3], name("…"), items[-1]]

    def _number(self, value: complex) -> str:
        if isinstance(value, complex):
            return self._number(value.imag).removesuffix(".0") + "j"
        return repr(value) if self.exponents or isinstance(value, int) else np.format_float_positional(value, trim="0")

    def _written(self, s: Syntax) -> tuple[str, int]:
        match s:
            case syntax.Unary(operator="not"):
                return f"not {self(s.operand, NOT)}", NOT
            case syntax.Unary():
                return f"-{self(s.operand, POWER)}", SIGNED
            case syntax.Sum():
                return " ".join([self(s.terms[0], SUM), *map(self._term, self._some(s.terms)[1:])]), SUM
            case syntax.Binary(operator="^"):
                return f"{self(s.left, OPERAND)}^{self(s.right, SIGNED)}", POWER
            case syntax.Binary(operator=".."):
                return f"{self(s.left, SUM)}..{self(s.right, SUM)}", RANGE
            case syntax.Binary(operator="%"):  # Always in brackets, since a sign cannot be moved across it.
                return f"({self(s.left, SIGNED)} % {self(s.right, SIGNED)})", OPERAND
            case syntax.Binary():
                level = LEVELS.get(s.operator, PRODUCT)
                return f"{self(s.left, level)} {s.operator} {self(s.right, level + 1)}", level
            case syntax.Comparison():
                links = [f" {operator} {self(side, UNION)}" for operator, side in zip(s.operators, s.operands[1:])]
                return self(s.operands[0], UNION) + "".join(links), COMPARISON
        return self._operand(s), OPERAND

    def _term(self, s: Syntax) -> str:
        if (inner := subtracted(s)) is not None:
            return f"- {self(inner, PRODUCT)}"
        text = self(s, PRODUCT)  # The sign of a product's first factor is that of the product.
        return f"- {text[1:]}" if text[0] == "-" else f"+ {text}"

    def _operand(self, s: Syntax) -> str:
        match s:
            case syntax.Number():
                return self._number(s.value)
            case syntax.String():
                return quoted(s.value) if self.exact else f'"{s.value}"'
            case syntax.Name():
                return s.name
            case syntax.Transposed():
                return self(s.operand, OPERAND) + ("'" if s.conjugate else "ᵀ")
            case syntax.Attribute():
                inner = self(s.operand, OPERAND)
                return f"({inner}).{s.name}" if isinstance(s.operand, syntax.Number) else f"{inner}.{s.name}"
            case syntax.Call():
                given = [*map(self, s.arguments), *(f"{key}={self(value)}" for key, value in s.keywords.items())]
                return f"{s.function.name}({', '.join(given)})"
            case syntax.Slice():
                return f"{self._after('', s.start)}:{self._after('', s.stop)}{self._after(':', s.step)}"
            case syntax.Index():
                return f"{self(s.operand, OPERAND)}[{self._listed(s.items)}]"
            case syntax.Display(bracket="("):
                return f"({self._listed(s.items)}{',' * (len(s.items) == 1)})"
            case syntax.Display():
                nested = bool(s.items) and isinstance(s.items[0], syntax.Display) and s.bracket == "["
                return _enclosed(s.bracket, list(map(self, self._some(s.items))), may_break=nested and self.exact)
            case syntax.Mapping():
                pairs = zip(self._some(s.keys), self._some(s.values))
                return _enclosed("{", [f"{self(key)}: {self(value)}" for key, value in pairs], may_break=self.exact)
            case syntax.Binding():
                names = self._listed(s.names)
                pattern = f"({names})" if len(s.names) > 1 else names
                return f"{pattern} in {self(s.domain, UNION)}{self._after(' if ', s.condition)}"
            case syntax.Comprehension():
                return f"{self(s.body)} for {self._listed(s.bindings)}"
        assert isinstance(s, syntax.Declared)
        return s.name.name + (f"[{self._listed(s.sizes)}]" if s.sizes else "")


def _title(title: syntax.Name | None) -> str:
    return f"{title.name}: " if title else ""


def _enclosed(bracket: str, items: list[str], *, may_break: bool) -> str:
    inside = ", ".join(items)
    if may_break and len(inside) > WIDEST:
        inside = "".join(f"\n  {item}," for item in items) + "\n"
    return bracket + inside + ("]" if bracket == "[" else "}")
