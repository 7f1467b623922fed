"""Runs the tokens of each statement through the grammar."""

from __future__ import annotations

from typing import Any

from plainopt.grammar import diagnosis, postlexer
from plainopt.grammar.errors import ModelError, Place, Text
from plainopt.grammar.lexer import Token, scan
from plainopt.grammar.postlexer import DEEPEST_NESTING
from plainopt.grammar.syntax import Syntax, children
from plainopt.grammar.tables import tables


def parse(text: str, file: str = "<text>") -> list[Syntax]:
    """The statements of a model. Any fault in the text raises `ModelError`."""
    source = _normalised(text, file)
    statements = []
    for tokens in postlexer.statements(scan(source)):
        diagnosis.refuse_misspelt_heading(tokens)
        statements.append(_tree(tokens, "statement"))
    return statements


def parse_expression(text: str, file: str = "<text>") -> Syntax:
    """A text that is one expression, such as the value of `--set mu=1/3`."""
    source = _normalised(text, file)
    tokens = postlexer.expression(scan(source))
    if not tokens:
        raise ModelError("Expected an expression, but found nothing.", place=Place(source, 0, 0))
    return _tree(tokens, "expression")


def _normalised(text: str, file: str) -> Text:
    return Text(file, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def _tree(tokens: list[Token], rule: str) -> Syntax:
    (moves, ends, types), last = tables(), tokens[-1].place
    tokens = [*tokens, Token("$END", "", Place(last.source, last.end, last.end))]
    start, end = ends[rule]
    states = [start]
    values: list[Any] = []
    for token in tokens:
        symbol = types.get(token.kind, token.kind)
        while type(move := moves[states[-1]].get(symbol)) is tuple:
            name, length, build = move
            if build is None:
                states[-1] = moves[states[-2]][name]
            else:
                kept = len(values) - length
                values[kept:] = [build(values[kept:])]
                states[kept + 1 :] = [moves[states[kept]][name]]
            if symbol == "$END" and states[-1] == end:
                if len(tokens) > DEEPEST_NESTING:  # No tree is deeper than its tokens are many.
                    _refuse_deep_trees(values if rule == "expression" else list(children(values[0])))
                return values[0]  # type: ignore[no-any-return]
        if move is None:
            break
        states.append(move)
        values.append(token)
    raise _refusal(tokens, rule)


def _after(states: list[int], symbol: str, end: int) -> list[int] | None:
    """The states once this symbol is read, with nothing built; None if it breaks the grammar."""
    moves, states = tables().moves, list(states)
    while type(move := moves[states[-1]].get(symbol)) is tuple:
        name, length, _ = move
        states[len(states) - length :] = [moves[states[-1 - length]][name]]
        if symbol == "$END" and states[-1] == end:
            return states
    return None if move is None else [*states, move]


def _refusal(tokens: list[Token], rule: str) -> ModelError:
    """Goes over the tokens again, to say what would have been accepted."""
    moves, ends, types = tables()
    start, end = ends[rule]
    states, position = [start], 0
    while following := _after(states, types.get(kind := tokens[position].kind, kind), end):
        states, position = following, position + 1
    accepted = {symbol for symbol in moves[states[-1]] if symbol.isupper() and _after(states, symbol, end)}
    expected = accepted | {kind for kind, name in types.items() if name in accepted}
    return diagnosis.unexpected(tokens, position, expected, in_model=rule == "statement")


def _refuse_deep_trees(level: list[Syntax]) -> None:
    for _ in range(DEEPEST_NESTING + 1):
        level = [child for node in level for child in children(node)]
    if level:
        raise ModelError(
            f"This expression is nested more than {DEEPEST_NESTING} deep; in a chain, each operator but + and - nests.",
            "Name its parts with `let`, or write a long product with `prod`.",
            level[0].place,
        )
