"""The syntax tree: what a model's text says, with no meaning attached."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from plainopt.grammar.errors import Place


@dataclass(slots=True)
class Syntax:
    place: Place  # The whole construct, with any brackets around it.


@dataclass(slots=True)
class Number(Syntax):
    value: int | float | complex
    tails: tuple[str, ...] = ()  # Endings that could be read as a name: "E1" of 5E1, "j" of 2j, "e" of 2e-3.


@dataclass(slots=True)
class String(Syntax):
    value: str


@dataclass(slots=True)
class Name(Syntax):
    """Any identifier: `true`, `None` and `pi` too."""

    name: str


@dataclass(slots=True)
class Unary(Syntax):
    operator: str  # "-" or "not".
    operand: Syntax


@dataclass(slots=True)
class Sum(Syntax):
    """Two or more terms. `a - b` is `a` and `Unary("-", b)`, so a long sum stays flat."""

    terms: list[Syntax]


@dataclass(slots=True)
class Binary(Syntax):
    operator: str  # * / % @ ^ .. union and or; "·" for a written · or ×. A number before a name is "*".
    left: Syntax
    right: Syntax


@dataclass(slots=True)
class Comparison(Syntax):
    """A chain: `operators[k]` stands between `operands[k]` and `operands[k + 1]`."""

    operands: list[Syntax]
    operators: list[str]  # <= >= == != < > >> << in, and "not in".


@dataclass(slots=True)
class Transposed(Syntax):
    """`A'` conjugates and `Aᵀ` does not. `A.T` is an `Attribute`, since a table may have a column T."""

    operand: Syntax
    conjugate: bool


@dataclass(slots=True)
class Attribute(Syntax):
    operand: Syntax
    name: str


@dataclass(slots=True)
class Call(Syntax):
    function: Name
    arguments: list[Syntax]  # A generator is one `Comprehension`.
    keywords: dict[str, Syntax]


@dataclass(slots=True)
class Slice(Syntax):
    start: Syntax | None
    stop: Syntax | None
    step: Syntax | None


@dataclass(slots=True)
class Index(Syntax):
    operand: Syntax
    items: list[Syntax]


@dataclass(slots=True)
class Display(Syntax):
    """`[a, b]`, `(a, b)` or `{a, b}`. `[e for …]` and `{e for …}` hold one `Comprehension`."""

    bracket: str  # "[", "(" or "{".
    items: list[Syntax]


@dataclass(slots=True)
class Mapping(Syntax):
    """`{key: value, …}`."""

    keys: list[Syntax]
    values: list[Syntax]


@dataclass(slots=True)
class Binding(Syntax):
    """`i in I` or `(p, s) in Routes`, and the `if` that follows it, if any."""

    names: list[Name]
    domain: Syntax
    condition: Syntax | None


@dataclass(slots=True)
class Comprehension(Syntax):
    body: Syntax
    bindings: list[Binding]


@dataclass(slots=True)
class Declared(Syntax):
    """`x` or `x[n, P]` in a `var` or `param` statement."""

    name: Name
    sizes: list[Syntax] | None


@dataclass(slots=True)
class Param(Syntax):
    declared: Declared
    value: Syntax | None
    default: Syntax | None


@dataclass(slots=True)
class Set(Syntax):
    name: Name
    value: Syntax


@dataclass(slots=True)
class Var(Syntax):
    declared: list[Declared]
    lower: Syntax | None
    upper: Syntax | None
    start: Syntax | None
    flags: list[Name]  # integer binary complex symmetric hermitian psd rotation


@dataclass(slots=True)
class Let(Syntax):
    name: Name
    bindings: list[Binding] | None  # let d[i in I] = …
    parameters: list[Name] | None  # let f(t, w) = …
    value: Syntax


@dataclass(slots=True)
class Objective(Syntax):
    maximize: bool
    name: Name | None
    value: Syntax


@dataclass(slots=True)
class Constraint(Syntax):
    """`x, y >= 0` is two relations that share their right side; anything else is one."""

    name: Name | None
    relations: list[Comparison]  # Their operators are <= >= == >> << only.
    bindings: list[Binding]

    @property
    def line(self) -> int:
        """Where it begins, which names an unnamed constraint."""
        return self.place.line


@dataclass(slots=True)
class Show(Syntax):
    name: Name
    value: Syntax


@dataclass(slots=True)
class Option(Syntax):
    name: Name
    value: Syntax


def children(node: Syntax) -> Iterator[Syntax]:
    for field in node.__dataclass_fields__:
        value = getattr(node, field)
        if isinstance(value, Syntax):
            yield value
        elif isinstance(value, list):
            yield from (item for item in value if isinstance(item, Syntax))
        elif isinstance(value, dict):
            yield from value.values()
