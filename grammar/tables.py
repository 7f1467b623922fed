"""The parser's tables. Lark makes them from `opt.lark`, which takes longer than most solves, so they are stored.

After a change to the grammar, call `store()`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from plainopt.grammar import builder, postlexer
from plainopt.grammar.lexer import OPERAND_ENDS

STORED = Path(__file__).with_name("tables.json")
STARTS = ("statement", "expression")
Build = Callable[[list[Any]], Any]


class Tables(NamedTuple):
    """A move is the next state, or a rule's name, length and function; None if the rule only passes its part on."""

    moves: list[dict[str, Any]]
    ends: dict[str, tuple[int, int]]  # By what is parsed: its first state and its last.
    types: dict[str, str]  # The grammar's name for each operator and keyword.


def made() -> dict[str, Any]:
    """In plain values, numbered so that one grammar always gives the same. A move below 0 is a rule."""
    from lark import Lark

    text = STORED.with_name("opt.lark").read_text(encoding="utf-8")
    lark = Lark(text, parser="lalr", lexer="basic", start=list(STARTS), keep_all_tokens=True, maybe_placeholders=False)
    runs: list[Any] = [lark.parse_interactive("", start=start) for start in STARTS]
    ends = [(run.parser_state.parse_conf.start_state, run.parser_state.parse_conf.end_state) for run in runs]
    states, order, moves = runs[0].parser_state.parse_conf.states, [first for first, _ in ends], []
    rules: list[list[Any]] = []
    for state in order:
        row = {}
        for symbol, (_, move) in sorted(states[state].items()):
            known: list[Any] = order if type(move) is int else rules
            entry = move if known is order else _described(move)
            if entry not in known:
                known.append(entry)
            row[str(symbol)] = known.index(entry) if known is order else ~known.index(entry)
        moves.append(row)
    kinds = postlexer.CONTINUES_ON_NEXT_LINE | OPERAND_ENDS | {"(", "[", "{", "."}
    kinds |= {*postlexer.STATEMENT_WORDS, *postlexer.ATTRIBUTE_WORDS}
    patterns = {terminal.name: re.compile(terminal.pattern.to_regexp()) for terminal in lark.terminals}
    return {
        "ends": {start: [order.index(state) for state in pair] for start, pair in zip(STARTS, ends)},
        "types": {kind: name for kind in sorted(kinds) for name, own in patterns.items() if own.fullmatch(kind)},
        "rules": rules,
        "moves": moves,
    }


def _described(rule: Any) -> list[Any]:
    """Its name and length, its function in `builder`, and which parts are lists that Lark has made for `*` and `+`."""
    name, length = str(rule.origin.name), len(rule.expansion)
    passes_on = rule.options.expand1 and length == 1 and not rule.alias
    function = None if passes_on else "repeated" if name.startswith("_") else str(rule.alias or name)
    lists = [k for k, symbol in enumerate(rule.expansion) if symbol.name.startswith("__") and not symbol.is_term]
    return [name, length, function, lists]


def _spliced(build: Build, lists: list[int], parts: list[Any]) -> Any:
    whole: list[Any] = parts[0] if 0 in lists else parts[:1]  # Grown in place, to take linear time.
    for k, part in enumerate(parts[1:], 1):
        whole += part if k in lists else [part]
    return build(whole)


def _function(name: str | None, lists: list[int]) -> Build | None:
    if name is None:
        return None
    build: Build = (lambda parts: parts) if name == "repeated" else getattr(builder, name)
    return partial(_spliced, build, lists) if lists else build


@cache
def tables() -> Tables:
    stored = json.loads(STORED.read_bytes())
    rules = [(name, length, _function(function, lists)) for name, length, function, lists in stored["rules"]]
    moves = [{symbol: move if move >= 0 else rules[~move] for symbol, move in row.items()} for row in stored["moves"]]
    return Tables(moves, stored["ends"], stored["types"])


def store() -> None:
    STORED.write_text(json.dumps(made(), separators=(",", ":")).replace("},{", "},\n{") + "\n", encoding="utf-8")
