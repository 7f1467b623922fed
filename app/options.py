"""The options of a solve, checked once, whether they come from a model's text, the command or Python."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, Literal, TypedDict

from plainopt.backends.driver import BACKENDS
from plainopt.backends.numerics.job import Options
from plainopt.grammar.errors import ModelError, Place, nearest


class SolveOptions(TypedDict, total=False):
    backend: str
    method: str | None
    step: Literal["armijo", "exact"] | float | None
    relax: bool
    tolerance: float
    gap: float | None
    time_limit: float | None
    max_iterations: int | None
    starts: int
    seed: int
    batch_size: int | None
    errors: Literal["scaled", "absolute", "likelihood"]
    history: bool
    verbose: bool


Rule = tuple[
    Callable[[Any], object], Callable[[Any], Any], str
]  # Whether a value will do, its plain form, and in words.


def _one_of(*words: str) -> Rule:
    return (lambda value: isinstance(value, str) and value in words), str, "one of " + ", ".join(words)


def _number(holds: Callable[[Any], object], words: str) -> Rule:
    return (lambda value: isinstance(value, Real) and not isinstance(value, bool) and holds(value)), float, words


def _count(least: int) -> Rule:
    whole = _number(lambda value: value >= least and (isinstance(value, Integral) or float(value).is_integer()), "")[0]
    return whole, int, f"a whole number from {least}"


SWITCH: Rule = (lambda value: value in (True, False)), bool, "true or false"
RULES: dict[str, Rule] = {
    "backend": _one_of("auto", *(backend.name for backend in BACKENDS)),
    "method": _one_of(*(method for backend in BACKENDS for method in backend.methods)),
    "step": (
        lambda value: value in ("armijo", "exact") or (isinstance(value, Real) and 0 < float(value) < math.inf),
        lambda value: value if isinstance(value, str) else float(value),
        "armijo, exact or a positive number",
    ),
    "relax": SWITCH,
    "tolerance": _number(lambda value: 1e-15 <= value < 1, "a number from 1e-15 to below 1"),
    "gap": _number(lambda value: 0 <= value < math.inf, "a share that is not negative, such as 0.01"),
    "time_limit": _number(lambda value: value >= 0, "a number of seconds"),
    "max_iterations": _count(0),
    "starts": _count(1),
    "seed": _count(0),
    "batch_size": _count(1),
    "errors": _one_of("scaled", "absolute", "likelihood"),
    "history": SWITCH,
    "verbose": SWITCH,
}


def checked(name: str, value: Any, place: Place | None = None) -> Any:
    if name not in RULES:
        near = nearest(name, RULES)
        mend = f"Did you mean `{near}`?" if near else f"The options are {', '.join(RULES)}."
        raise ModelError(f"There is no option `{name}`.", mend, place)
    holds, plain, words = RULES[name]
    if not holds(value):
        raise ModelError(f"The option `{name}` cannot be {value!r}.", f"It is {words}.", place)
    return plain(value)


def from_text(name: str, text: str) -> Any:
    """As it is typed after a flag."""
    try:
        value: Any = int(text) if text.isdecimal() else float(text)
    except ValueError:
        value = text
    return checked(name, value)


def merged(written: Mapping[str, tuple[Any, Place | None]], given: Mapping[str, Any]) -> Options:
    """Those that the caller gives override those that the model's text does."""
    chosen = {name: checked(name, *entry) for name, entry in written.items()}
    if (
        "backend" in given
        and "method" not in given
        and given["backend"] not in ("auto", None, _owner(chosen.get("method")))
    ):
        chosen = {name: value for name, value in chosen.items() if name not in ("method", "step")}
    if given.get("method") and given["method"] != chosen.get("method"):
        chosen.pop("step", None)
    options = Options(**chosen | {name: checked(name, value) for name, value in given.items() if value is not None})
    if options.method and options.backend not in ("auto", owner := _owner(options.method)):
        raise ModelError(
            f"The method {options.method} belongs to {owner}, not to {options.backend}.", "Leave out one of the two."
        )
    if options.step is not None:
        able = [(backend.name, method) for backend in BACKENDS for method in backend.methods_with(options.step)]
        if not any(options.backend in ("auto", name) and options.method in (None, method) for name, method in able):
            *others, last = (method for _, method in able)
            cause = f"{options.method or options.backend} has no use for `step = {options.step}`."
            raise ModelError(cause, f"Leave it out, or choose the method {', '.join(others)} or {last}.")
    return options


def _owner(method: str | None) -> str | None:
    return next((backend.name for backend in BACKENDS if method in backend.methods), None)
