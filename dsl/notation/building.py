"""Syntax that no text stands behind."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from plainopt.grammar import syntax
from plainopt.grammar.errors import Place, Text
from plainopt.grammar.syntax import Syntax

NOWHERE = Place(Text("", ""), 0, 0)
MOST_SHOWN = 25  # Statements of one kind, before a count stands for the rest.


@dataclass(slots=True)
class Omitted(Syntax):
    """Stands for statements that are left out of a summary."""

    kind: type[Syntax]
    count: int


def name(word: str) -> syntax.Name:
    return syntax.Name(NOWHERE, word)


def number(value: complex) -> Syntax:
    if isinstance(value, complex):
        if math.isfinite(value.imag):
            imaginary: Syntax = syntax.Number(NOWHERE, complex(0, abs(value.imag)))
        else:
            imaginary = syntax.Binary(NOWHERE, "*", number(abs(value.imag)), syntax.Number(NOWHERE, 1j))
        imaginary = negated(imaginary) if value.imag < 0 else imaginary
        return total([number(value.real), imaginary]) if value.real else imaginary
    if value < 0:
        return negated(number(-value))
    if isinstance(value, float) and not math.isfinite(value):
        return name("inf") if value > 0 else syntax.Binary(NOWHERE, "*", number(0), name("inf"))
    return syntax.Number(NOWHERE, int(value) if value < 1e15 and value == int(value) else value)


def subtracted(term: Syntax) -> Syntax | None:
    """What follows the minus sign, if the term is a negation."""
    return term.operand if isinstance(term, syntax.Unary) and term.operator == "-" else None


def negated(term: Syntax) -> Syntax:
    return subtracted(term) or syntax.Unary(NOWHERE, "-", term)


def total(terms: Sequence[Syntax]) -> Syntax:
    return syntax.Sum(NOWHERE, list(terms)) if len(terms) > 1 else terms[0] if terms else number(0)


def constraint(title: str | None, operands: list[Syntax], operators: list[str]) -> syntax.Constraint:
    chain = syntax.Comparison(NOWHERE, operands, operators)
    return syntax.Constraint(NOWHERE, name(title) if title else None, [chain], [])


def summary(statements: Sequence[Syntax]) -> list[Syntax]:
    """The first statements of each kind, and then how many others there are."""
    kept: list[Syntax] = []
    seen: dict[type[Syntax], int] = {}
    left_out: dict[type[Syntax], int] = {}
    for statement in statements:
        kind = statement.kind if isinstance(statement, Omitted) else type(statement)
        seen[kind] = seen.get(kind, 0) + 1
        if isinstance(statement, Omitted) or seen[kind] > MOST_SHOWN:
            left_out[kind] = left_out.get(kind, 0) + (statement.count if isinstance(statement, Omitted) else 1)
        else:
            kept.append(statement)
    return kept + [Omitted(NOWHERE, kind, count) for kind, count in left_out.items()]


def omission(omitted: Omitted) -> str:
    kinds = {syntax.Var: "variable", syntax.Constraint: "constraint", syntax.Param: "param", syntax.Set: "set"}
    return f"and {omitted.count:,} more {kinds.get(omitted.kind, 'definition')}{'s' * (omitted.count > 1)}"
