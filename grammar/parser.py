"""Runs the tokens of each statement through the grammar."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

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


def _tree(tokens: list[Token], rule: str) -> Syntax:
    from lark import UnexpectedToken

    parser, types = _grammar()
    run: Any = parser.parse_interactive("", start=rule)
    last = tokens[-1].place
    tokens = [*tokens, Token("$END", "", Place(last.source, last.end, last.end))]
    for position, token in enumerate(tokens):
        token.type = types.get(token.kind, token.kind)
        try:
            tree: Syntax = run.feed_token(token)  # Lark reads only its `type`.
        except UnexpectedToken:
            accepted = run.accepts()
            expected = accepted | {kind for kind, name in types.items() if name in accepted}
            raise diagnosis.unexpected(tokens, position, expected, in_model=rule == "statement") from None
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
