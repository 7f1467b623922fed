"""Runs the tokens of each statement through the grammar."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from plainopt.grammar import builder, diagnosis, postlexer
from plainopt.grammar.errors import ModelError, Place, Text
from plainopt.grammar.lexer import OPERAND_ENDS, Token, scan
from plainopt.grammar.postlexer import DEEPEST_NESTING
from plainopt.grammar.syntax import Syntax, children

if TYPE_CHECKING:
    from lark import Lark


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


@cache
def _grammar() -> tuple[Lark, dict[str, str]]:
    """The parser, and its name for each operator and keyword."""
    from lark import Lark  # Here, so that a model built in Python never pays for it.

    rules = Path(__file__).with_name("opt.lark").read_text(encoding="utf-8")
    parser = Lark(
        rules,
        parser="lalr",
        lexer="basic",
        start=["statement", "expression"],
        transformer=builder,
        keep_all_tokens=True,
        maybe_placeholders=False,
    )
    kinds = postlexer.CONTINUES_ON_NEXT_LINE | OPERAND_ENDS | {"(", "[", "{", "."}
    kinds |= {*postlexer.STATEMENT_WORDS, *postlexer.ATTRIBUTE_WORDS}
    patterns = {terminal.name: re.compile(terminal.pattern.to_regexp()) for terminal in parser.terminals}
    return parser, {kind: name for name, pattern in patterns.items() for kind in kinds if pattern.fullmatch(kind)}


class _Table(NamedTuple):
    """Lark's LALR table in plain values. A move is the next state, or a rule's name, length and function."""

    moves: dict[int, dict[str, Any]]
    start: int
    end: int


@cache
def _table(rule: str) -> _Table:
    run: Any = _grammar()[0].parse_interactive("", start=rule)
    lalr = run.parser_state.parse_conf
    reductions = {}
    for each in _grammar()[0].rules:
        passes_on = each.options.expand1 and len(each.expansion) == 1 and not each.alias
        reductions[id(each)] = str(each.origin.name), len(each.expansion), None if passes_on else lalr.callbacks[each]
    moves = {
        state: {str(symbol): move if type(move) is int else reductions[id(move)] for symbol, (_, move) in row.items()}
        for state, row in lalr.states.items()
    }
    return _Table(moves, lalr.start_state, lalr.end_state)


def _run(tokens: list[Token], table: _Table) -> Syntax | None:
    """None if they break the grammar. Lark's own loop spends most of its time on rules that do nothing."""
    moves, start, end = table
    states = [start]
    values: list[Any] = []
    for token in tokens:
        while type(move := moves[states[-1]].get(token.type)) is tuple:
            name, length, build = move
            if build is not None:
                kept = len(values) - length
                values[kept:] = [build(values[kept:])]
                states[kept + 1 :] = [moves[states[kept]][name]]
            else:
                states[-1] = moves[states[-2]][name]
            if states[-1] == end and token is tokens[-1]:
                return values[-1]  # type: ignore[no-any-return]
        if move is None:
            break
        states.append(move)
        values.append(token)
    return None


def _refusal(tokens: list[Token], rule: str) -> ModelError:
    """Lark goes over the tokens again, since it can say what it would have accepted."""
    from lark import UnexpectedToken

    parser, types = _grammar()
    run: Any = parser.parse_interactive("", start=rule)
    for position, token in enumerate(tokens):
        try:
            run.feed_token(token)  # Lark reads only its `type`.
        except UnexpectedToken:
            accepted = run.accepts()
            expected = accepted | {kind for kind, name in types.items() if name in accepted}
            return diagnosis.unexpected(tokens, position, expected, in_model=rule == "statement")
    raise AssertionError


def _tree(tokens: list[Token], rule: str) -> Syntax:
    types, last = _grammar()[1], tokens[-1].place
    tokens = [*tokens, Token("$END", "", Place(last.source, last.end, last.end))]
    for token in tokens:
        token.type = types.get(token.kind, token.kind)
    if (tree := _run(tokens, _table(rule))) is None:
        raise _refusal(tokens, rule)
    if len(tokens) > DEEPEST_NESTING:  # No tree is deeper than its tokens are many.
        _refuse_deep_trees([tree] if rule == "expression" else list(children(tree)))
    return tree


def _refuse_deep_trees(level: list[Syntax]) -> None:
    for _ in range(DEEPEST_NESTING + 1):
        level = [child for node in level for child in children(node)]
    if level:
        raise ModelError(
            f"This expression is nested more than {DEEPEST_NESTING} deep; in a chain, each operator but + and - nests.",
            "Name its parts with `let`, or write a long product with `prod`.",
            level[0].place,
        )
