"""Builds the syntax tree as the parser goes: one function for each rule of opt.lark.

Each is given its rule's parts, punctuation included, and keeps no state, so threads can share one parser.
"""

from __future__ import annotations

from operator import itemgetter
from typing import Any, NamedTuple

from plainopt.grammar import syntax
from plainopt.grammar.errors import ModelError, Place
from plainopt.grammar.lexer import Token
from plainopt.grammar.syntax import Binary, Comparison, Name, Number, Syntax, Unary

Parts = list[Any]  # Tokens, and what the functions of inner rules returned.

DEFINITIONS = {"set": syntax.Set, "show": syntax.Show, "option": syntax.Option}
RELATION_MENDS = {
    "<": "Write `<=`, with a margin if the two sides must differ: a strict limit has no best point.",
    ">": "Write `>=`, with a margin if the two sides must differ: a strict limit has no best point.",
    "!=": "Keep one side with `<=` or `>=` and a margin, or let a binary variable choose the side.",
    "in": "Write limits as `0 <= x <= 1`, and `integer` or `binary` in the `var` statement.",
    "not in": "Write limits with `<=` and `>=`, or select indices with `for i in I if i not in J`.",
}


class Keyword(NamedTuple):
    name: Name
    value: Syntax


def _span(first: Token | Syntax, last: Token | Syntax) -> Place:
    return Place(first.place.source, first.place.start, last.place.end)


def _whole(parts: Parts) -> Place:
    return _span(parts[0], parts[-1])


def _after(kind: str, parts: Parts) -> Any:
    """The part that follows the token `kind`, if the rule has one."""
    for k, part in enumerate(parts):
        if isinstance(part, Token) and part.kind == kind:
            return parts[k + 1]
    return None


# Statements


def param(parts: Parts) -> Syntax:
    clauses = [part for clause in parts[2:] for part in clause]
    return syntax.Param(_whole(parts[:2] + clauses), parts[1], _after("=", clauses), _after("default", clauses))


def var(parts: Parts) -> Syntax:
    attributes = [part for part in parts if isinstance(part, list)]
    seen: dict[str, Syntax | None] = {}
    for word, *operand in attributes:
        if word.kind not in (">=", "<=", "start", "FLAG"):
            cause = f"`{word.place.text}` cannot bound a variable."
            raise ModelError(cause, "Write `>=` or `<=`, with a margin for a strict limit.", word.place)
        key = word.value if word.kind == "FLAG" else word.kind
        if key in seen:
            mend = "Keep one: an attribute applies to every name on the line."
            raise ModelError(f"`{word.place.text}` is given twice.", mend, word.place)
        seen[key] = operand[0] if operand else None
    flags = [Name(word.place, word.value) for word, *operand in attributes if not operand]
    place = _span(parts[0], attributes[-1][-1] if attributes else parts[-1])
    variables = [part for part in parts if isinstance(part, syntax.Declared)]
    return syntax.Var(place, variables, seen.get(">="), seen.get("<="), seen.get("start"), flags)


def declared(parts: Parts) -> Syntax:
    return syntax.Declared(_whole(parts), parts[0], _after("[", parts))


def let(parts: Parts) -> Syntax:
    _, formula = parts[-1]
    return syntax.Let(_span(parts[0], formula), parts[1], _after("[", parts), _after("(", parts), formula)


def definition(parts: Parts) -> Syntax:
    word, defined, (_, formula) = parts
    return DEFINITIONS[word.kind](_span(word, formula), defined, formula)


def objective(parts: Parts) -> Syntax:
    title = parts[1] if len(parts) > 2 else None
    return syntax.Objective(_whole(parts), parts[0].kind == "maximize", title, parts[-1])


def constraint(parts: Parts) -> Syntax:
    title = parts[0] if isinstance(parts[0], Name) else None
    sides = parts[1] if title else parts[0]
    loops = _after("for", parts) or []
    place = _span(title or sides[0], (loops or sides)[-1])
    return syntax.Constraint(place, title, _relations(sides), loops)


def _relations(sides: list[Syntax]) -> list[Comparison]:
    *listed, last = sides
    if any(isinstance(side, Comparison) for side in listed):
        raise ModelError(
            "A comma after a comparison is ambiguous: only the left side of a constraint can be a list.",
            "Put `;` between separate constraints. For limits on several names, write `x, y >= 0; x, y <= 1`.",
            _span(sides[0], last),
        )
    if isinstance(last, Binary | Unary) and last.operator in ("and", "or", "not"):
        mend = "Give each constraint its own line. To choose between constraints, use a binary variable."
        raise ModelError(f"`{last.operator}` belongs in conditions on data, not in a constraint.", mend, last.place)
    if not isinstance(last, Comparison):
        place = _span(sides[0], last)
        mend = "Compare it with `<=`, `>=` or `==`, or put `minimize`, `maximize` or `show name =` before it."
        raise ModelError(f"`{place.text}` is an expression with no relation, so it states nothing.", mend, place)
    for operator, left, right in zip(last.operators, last.operands, last.operands[1:]):
        if operator in RELATION_MENDS:
            raise ModelError(f"A constraint cannot use `{operator}`.", RELATION_MENDS[operator], _span(left, right))
    shared = last.operands[1:]
    return [*(Comparison(_span(side, last), [side, *shared], last.operators) for side in listed), last]


def binding(parts: Parts) -> Syntax:
    written = parts[0]
    indices = _after("(", written) or written
    return syntax.Binding(_span(written[0], parts[-1]), indices, parts[2], _after("if", parts))


# Operators


def binary(parts: Parts) -> Syntax:
    left, operator, right = parts
    if operator.kind in ("/", "%", "^"):
        _refuse_multiple(left, operator, right)
    return Binary(_span(left, right), operator.kind, left, right)


def multiple(parts: Parts) -> Syntax:
    return Binary(_whole(parts), "*", number(parts), parts[2])


def _refuse_multiple(left: Syntax, operator: Token, right: Syntax) -> None:
    """Readers disagree on whether `1/2x` and `a^2x` take all of `2x`."""
    factor = right
    # A construct in brackets ends later than its last operand does.
    while isinstance(factor, Unary) and factor.place.end == factor.operand.place.end:
        factor = factor.operand
    if isinstance(factor, Binary) and factor.operator == "*" and factor.place.end == factor.right.place.end:
        place, first = _span(left, right), _span(left, factor.left)
        raise ModelError(
            f"`{place.text}` is ambiguous.",
            f"Write `({first.text}) * {factor.right.place.text}` "
            f"or `{left.place.text}{operator.place.text}({right.place.text})`.",
            place,
        )


def unary(parts: Parts) -> Syntax:
    operator: Token = parts[0]
    operand: Syntax = parts[1]
    if operator.kind == "+":
        operand.place = _span(operator, operand)
        return operand
    return Unary(_span(operator, operand), operator.kind, operand)


def sum_of_terms(parts: Parts) -> Syntax:
    rest = [operand if sign.kind == "+" else unary([sign, operand]) for sign, operand in parts[1]]
    return syntax.Sum(_span(parts[0], rest[-1]), [parts[0], *rest])


def comparison(parts: Parts) -> Syntax:
    operators, operands = zip(*parts[1])
    return Comparison(_span(parts[0], operands[-1]), [parts[0], *operands], list(operators))


def relation(parts: Parts) -> str:
    return " ".join([token.kind for token in parts])


def superscript(parts: Parts) -> Syntax:
    base, raised = parts
    negative, size = raised.value
    exponent = Number(raised.place._replace(start=raised.place.start + negative), size)
    return Binary(_whole(parts), "^", base, Unary(raised.place, "-", exponent) if negative else exponent)


def transposed(parts: Parts) -> Syntax:
    return syntax.Transposed(_whole(parts), parts[0], parts[1].kind == "'")


# Operands


def name(parts: Parts) -> Syntax:
    return Name(parts[0].place, parts[0].value)


def number(parts: Parts) -> Syntax:
    return Number(parts[0].place, *parts[0].value)


def string(parts: Parts) -> Syntax:
    return syntax.String(parts[0].place, parts[0].value)


def column(parts: Parts) -> Syntax:
    return syntax.Attribute(_whole(parts), parts[0], parts[2].value)


def index(parts: Parts) -> Syntax:
    if isinstance(parts[0], Number):
        mend = f"To multiply, write `{parts[0].place.text} * {_span(parts[1], parts[-1]).text}`."
        raise ModelError("A number cannot be indexed.", mend, _whole(parts))
    return syntax.Index(_whole(parts), parts[0], parts[2])


def slice_subscript(parts: Parts) -> Syntax:
    ends: list[Syntax | None] = [None, None, None]
    colons = 0
    parts = [piece for part in parts for piece in (part if isinstance(part, list) else [part])]
    for part in parts:
        if isinstance(part, Syntax):
            ends[colons] = part
        elif (colons := colons + 1) == len(ends):
            raise ModelError("A slice has at most two colons.", "Write `start:stop:step`.", part.place)
    return syntax.Slice(_whole(parts), *ends)


def call(parts: Parts) -> Syntax:
    positional: list[Syntax] = []
    keywords: dict[str, Syntax] = {}
    for argument in parts[2]:
        if isinstance(argument, Keyword):
            if argument.name.name in keywords:
                raise ModelError(f"`{argument.name.name}=` is given twice.", "Keep one.", argument.name.place)
            keywords[argument.name.name] = argument.value
        elif keywords:
            cause = f"`{argument.place.text}` has no name, but follows an argument that has one."
            raise ModelError(cause, f"Move it before `{next(iter(keywords))}=`.", argument.place)
        else:
            positional.append(argument)
    return syntax.Call(_whole(parts), parts[0], positional, keywords)


def generator(parts: Parts) -> Parts:
    return [comprehension(parts), *parts[4::2]]


def keyword(parts: Parts) -> Keyword:
    return Keyword(parts[0], parts[1][1])


def parenthesised(parts: Parts) -> Syntax:
    if len(parts) > 3 or len(parts[1]) > 1:
        return display(parts)
    inner: Syntax = parts[1][0]
    inner.place = _whole(parts)
    return inner


def display(parts: Parts) -> Syntax:
    return syntax.Display(_whole(parts), parts[0].kind, parts[1])


def comprehension(parts: Parts) -> Syntax:
    return syntax.Comprehension(_span(parts[0], parts[2][-1]), parts[0], parts[2])


def mapping(parts: Parts) -> Syntax:
    return syntax.Mapping(_whole(parts), [entry[0] for entry in parts[1]], [entry[2] for entry in parts[1]])


# Rules that only gather parts for an outer rule


def _repeated(parts: Parts) -> Parts:
    """The items of `list: item | list item`, with or without commas, grown in place to take linear time."""
    if len(parts) == 1:
        return parts
    gathered: Parts = parts[0]
    gathered.append(parts[-1])
    return gathered


def _optional_list(parts: Parts) -> Parts:
    return parts[0] if parts and isinstance(parts[0], list) else parts


links = terms = names = items = pairs = arguments = subscripts = bindings = _repeated
contents = given = _optional_list
goal = label = bound = itemgetter(0)
value = default = attribute = pattern = link = term = pair = colon = list
