"""The table of the language's functions. The elaborator, `po.<name>`, the reference page and the tests all read it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

Call = TypeVar("Call", bound=Callable[..., Any])


class Function(NamedTuple):
    call: Callable[..., Any]
    latex: str


FUNCTIONS: dict[str, Function] = {}
IN_PYTHON: dict[str, Callable[..., Any]] = {}  # The same, but noting each call, as text has no need to.
TYPESET: dict[str, str] = {}


def function(latex: str = "", name: str = "", *, typeset: str = "", spreads: bool = False) -> Callable[[Call], Call]:
    """Enters a function under its own name or the given one. Its docstring is its line in the reference.

    `typeset` is a call in LaTeX, where that is more than its name: #1 is the first argument, and @1 the same in
    brackets if it needs them. A function that `spreads` takes, in Python, a list of its arguments too.
    """
    from plainopt.dsl.surface.record import recording

    def entered(call: Call) -> Call:
        word = name or call.__name__
        FUNCTIONS[word], TYPESET[word] = Function(call, latex), typeset
        IN_PYTHON[word] = recording(word, call, spreads=spreads)
        return cast(Call, IN_PYTHON[word])

    return entered
