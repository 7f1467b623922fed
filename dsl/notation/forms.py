"""The same statements in another form: relaxed, or with each constraint against zero."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from plainopt.dsl.notation.building import NOWHERE, Omitted, name, negated, number, summary, total
from plainopt.grammar import syntax
from plainopt.grammar.syntax import Syntax

RELAXED = {"norm0": "norm1", "rank": "norm_nuc"}


def relaxed(statements: Sequence[Syntax]) -> list[Syntax]:
    """What `--relax` solves."""
    own: dict[str, bool] = {}  # The model's names, and whether each rests on a variable: a count of data stays one.

    def varies(s: Syntax) -> bool:
        return own.get(s.name, False) if isinstance(s, syntax.Name) else any(map(varies, syntax.children(s)))

    def rewritten(s: Any) -> Any:
        if isinstance(s, list):
            return list(map(rewritten, s))
        if not isinstance(s, Syntax) or isinstance(s, (syntax.Name, syntax.Number, syntax.Param, Omitted)):
            return s
        s = replace(s, **{field: rewritten(getattr(s, field)) for field in s.__dataclass_fields__})
        if isinstance(s, syntax.Call) and s.function.name not in own and varies(s):
            s.function = name(RELAXED.get(s.function.name, s.function.name))
            if s.function.name == "norm" and [getattr(p, "value", None) for p in s.arguments[1:]] == [0]:
                s.arguments[1] = number(1)
        return s

    found = []
    for s in summary(statements):
        if isinstance(s, syntax.Let) and s.parameters:
            own |= {parameter.name: True for parameter in s.parameters if parameter.name not in own}
        found.append(s := rewritten(s))
        if isinstance(s, syntax.Let):
            own[s.name.name] = varies(s.value)
        elif isinstance(s, syntax.Var):
            own |= {declared.name.name: True for declared in s.declared}
            if any(flag.name == "binary" for flag in s.flags):
                s.lower, s.upper = _tighter("max", s.lower, 0), _tighter("min", s.upper, 1)
            s.flags = [flag for flag in s.flags if flag.name not in ("integer", "binary")]
    return found


def _tighter(function: str, bound: Syntax | None, limit: int) -> Syntax:
    return syntax.Call(NOWHERE, name(function), [bound, number(limit)], {}) if bound else number(limit)


def normal(statements: Sequence[Syntax]) -> list[Syntax]:
    """Minimise f, subject to g <= 0, h == 0 and G << 0. Bounds stay with their variables."""
    found: list[Syntax] = []
    for s in summary(statements):
        if isinstance(s, syntax.Objective) and s.maximize:
            found.append(replace(s, maximize=False, value=negated(s.value)))
        elif isinstance(s, syntax.Constraint):
            links = [link for chain in s.relations for link in zip(chain.operands, chain.operators, chain.operands[1:])]
            for k, link in enumerate(links, 1):
                title = name(f"{s.name.name}_{k}") if s.name and len(links) > 1 else s.name
                found.append(replace(s, name=title, relations=[_against_zero(*link)]))
        elif isinstance(s, syntax.Var):
            found.append(replace(s, start=None))
        elif isinstance(s, syntax.Param):
            found.append(replace(s, value=None, default=None))
        elif (s.kind if isinstance(s, Omitted) else type(s)) not in (syntax.Show, syntax.Option):
            found.append(s)
    return found


def _against_zero(left: Syntax, operator: str, right: Syntax) -> syntax.Comparison:
    if operator in (">=", ">>"):
        left, operator, right = right, operator.replace(">", "<"), left
    terms = [term for term in (left, negated(right)) if not _is_zero(term) and not _is_zero(negated(term))]
    return syntax.Comparison(NOWHERE, [total(terms), number(0)], [operator])


def _is_zero(s: Syntax) -> bool:
    return isinstance(s, syntax.Number) and s.value == 0
