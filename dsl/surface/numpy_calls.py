"""NumPy's operators and functions on expressions: each means what it does in NumPy, or is refused."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from plainopt.dsl.surface import conversion
from plainopt.dsl.surface.table import IN_PYTHON
from plainopt.grammar.errors import ModelError

RENAMED = {"absolute": "abs", "maximum": "max", "minimum": "min", "conjugate": "conj", "amax": "max", "amin": "min"}
METHODS = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "remainder": "mod",
    "power": "pow",
    "negative": "neg",
    "matmul": "matmul",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
    "right_shift": "rshift",
    "left_shift": "lshift",
    "bitwise_xor": "xor",
    "bitwise_and": "and",
    "bitwise_or": "or",
}
REDUCTIONS = ("sum", "mean", "prod", "max", "min")


def ufunc(name: str, inputs: Sequence[Any], options: Mapping[str, Any]) -> Any:
    first, *rest = map(conversion.expression, inputs)
    own = RENAMED.get(name, name.replace("arc", "a"))
    if not options:
        if name in METHODS:
            return getattr(first, f"__{METHODS[name]}__")(*rest)
        if name == "square":
            return first**2
        if own in IN_PYTHON:
            return IN_PYTHON[own](first, *rest)
    raise _refusal(name, own)


def function(name: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Left to itself, NumPy would take an expression for one number, and `np.mean(x)` would be `x`."""
    own = RENAMED.get(name, name)
    if own in REDUCTIONS and len(arguments) == 1 and options.keys() <= {"axis", "keepdims"}:
        return IN_PYTHON[own](*arguments, **options)
    if name in ("shape", "ndim") and len(arguments) == 1:
        return getattr(arguments[0], name)
    raise _refusal(name, own)


def _refusal(name: str, own: str) -> ModelError:
    mend = f"Use `po.{own}`." if own in IN_PYTHON else "Use plainopt's functions, `@` for a product, and `a = a + x`."
    return ModelError(f"NumPy's `{name}` cannot work on an expression here.", mend)
