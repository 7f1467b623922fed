"""What Python code wrote, kept so that its model can be written out again.

A node cannot tell: `tv` and `rotate` become dozens of atoms, some with no name in the language. So each `Expr` that
Python makes notes its operator or function and its operands, in a plain tuple, which costs next to nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from plainopt.dsl.core.matrix import is_sparse
from plainopt.dsl.core.tree import Shape
from plainopt.dsl.surface import conversion
from plainopt.dsl.surface.expr import Axis, Expr, Relation
from plainopt.dsl.surface.labels import Labels

# Operations that are neither an operator nor a function of the language.
NAME, KEYWORD, INDEX, SLICE, LIST, TUPLE, MAPPING, EACH = "$", "=", "[]", ":", "[", "(", "{", "for"


class Statement(NamedTuple):
    """One call of a `Model`'s methods. `parts` depend on its `kind`, which is the language's word for it."""

    kind: str
    name: str | None
    parts: Any
    shape: Shape = ()
    axes: tuple[Axis, ...] = ()


def recorded(value: Any, sequence: str = LIST) -> Any:
    """An operand as it is now, whatever later becomes of the caller's lists and arrays."""
    if isinstance(value, Expr):
        return value.record
    if value is None or isinstance(value, (str, int, float, complex, Labels)):
        return value
    if isinstance(value, slice):
        return SLICE, tuple(map(recorded, (value.start, value.stop, value.step))), None
    if isinstance(value, tuple):
        return sequence, tuple(map(recorded, value)), None
    return value.item() if isinstance(value, np.number) else conversion.expression(value).record


def subscripts(items: Sequence[Any], ndim: int) -> list[Any]:
    whole = [(SLICE, (None, None, None), None)] * (ndim - sum(item is not None for item in items) + 1)
    return [part for item in items for part in (whole if item is Ellipsis else [recorded(item, TUPLE)])]


def recording(name: str, call: Callable[..., Any], *, spreads: bool) -> Callable[..., Any]:
    @functools.wraps(call)
    def noting(*arguments: Any, **keywords: Any) -> Any:
        if spreads and len(arguments) == 1 and isinstance(arguments[0], (list, tuple)):
            arguments = tuple(arguments[0])
        given: list[Any] = []
        written: list[Any] = []
        for value in arguments:
            if isinstance(value, Iterator):
                terms = [conversion.expression(term) for term in value]
                value = iter(terms)
                written.append((EACH, tuple([term.record for term in terms]), None))
            else:
                if isinstance(value, (np.ndarray, Relation)) or is_sparse(value):  # One copy serves both.
                    value = conversion.expression(value)
                written.append(None)
            given.append(value)
        result = call(*given, **keywords)
        if not isinstance(result, Expr):
            return result
        written = [each or recorded(value) for each, value in zip(written, given)]
        written += [(KEYWORD, (key, recorded(value)), None) for key, value in keywords.items()]
        return result.at(result.place).noted(name, *written)

    return noting
