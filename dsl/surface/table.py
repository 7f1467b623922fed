"""The table of the language's functions. The elaborator, `po.<name>`, the reference page and the tests all read it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Call = TypeVar("Call", bound=Callable[..., Any])


class Function(NamedTuple):
    call: Callable[..., Any]
    latex: str


FUNCTIONS: dict[str, Function] = {}


def function(latex: str = "", name: str = "") -> Callable[[Call], Call]:
    """Enters a function under its own name or the given one. Its docstring is its line in the reference."""

    def entered(call: Call) -> Call:
        FUNCTIONS[name or call.__name__] = Function(call, latex)
        return call

    return entered
