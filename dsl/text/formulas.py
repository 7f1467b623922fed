"""The model's own functions. Each call is written out, so what that comes to is limited where one is defined."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from plainopt.dsl.core.limits import MOST_CALLS
from plainopt.grammar import syntax
from plainopt.grammar.errors import ModelError
from plainopt.grammar.postlexer import DEEPEST_NESTING


class Formula(NamedTuple):
    """`let f(t, w) = …`, with how many names were declared before it."""

    parameters: Sequence[str]
    body: syntax.Syntax
    declared: int
    depth: int  # Of the longest chain of calls that begins with it.
    calls: int  # That one call of it comes to, itself included.


def defined(parameters: Sequence[str], body: syntax.Syntax, names: Mapping[str, tuple[Any, int]]) -> Formula:
    depth, calls, pending = 1, 1, [body]
    while pending:
        pending += syntax.children(part := pending.pop())
        called = names.get(part.function.name) if isinstance(part, syntax.Call) else None
        if called and isinstance(inner := called[0], Formula):
            depth, calls = max(depth, inner.depth + 1), calls + inner.calls
    if depth > DEEPEST_NESTING:
        raise too_deep()
    if calls > MOST_CALLS:
        raise ModelError(
            f"One call of this function would come to {calls:,} calls, and the limit is {MOST_CALLS:.0e}.",
            "Pass a value that is needed twice as an argument, so that it is computed once.",
        )
    return Formula(parameters, body, len(names), depth, calls)


def too_deep() -> ModelError:
    return ModelError(
        f"With its functions written out, this is nested more than {DEEPEST_NESTING} deep.",
        "Name the values of the steps with `let`.",
    )
