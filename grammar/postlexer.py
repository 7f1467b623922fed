"""What a token's neighbours decide: where statements end, which names are keywords and what spacing means."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise

from plainopt.grammar.errors import ModelError, Place
from plainopt.grammar.lexer import OPERAND_ENDS, RESERVED, Token

DEEPEST_NESTING = 100  # Keeps every recursive walk of a tree well inside Python's stack.

CLOSERS = {"(": ")", "[": "]", "{": "}"}
COMPARISONS = frozenset({"<=", ">=", "==", "=", "!=", "<", ">", ">>", "<<"})
BINARY_OPERATORS = COMPARISONS | {"+", "-", "*", "·", "/", "%", "@", "^", "..", "in", "and", "or", "union"}
CONTINUES_LAST_LINE = BINARY_OPERATORS | {"for", "if"}
CONTINUES_ON_NEXT_LINE = CONTINUES_LAST_LINE | {"not", ",", ":"}
OPERAND_STARTS = frozenset({"NAME", "NUMBER", "STRING", "(", "{"})  # Not `[`, which may index what precedes it.

OBJECTIVES = {"minimize": "minimize", "minimise": "minimize", "maximize": "maximize", "maximise": "maximize"}
STATEMENT_WORDS = OBJECTIVES | {word: word for word in ("var", "param", "set", "let", "show", "option")}
FLAGS = ("integer", "binary", "complex", "symmetric", "hermitian", "psd", "rotation")
ATTRIBUTE_WORDS = dict.fromkeys(FLAGS, "FLAG") | {"start": "start", "default": "default"}


def statements(tokens: Iterable[Token]) -> Iterator[list[Token]]:
    """The tokens of each statement, ready for the parser."""
    for statement in _join(_lines(_nest(tokens))):
        _mark_keywords(statement)
        yield _read_spacing(statement)


def expression(tokens: Iterable[Token]) -> list[Token]:
    """The tokens of a text that is one expression, ready for the parser."""
    return _read_spacing([token for token in _nest(tokens) if token.kind != "NEWLINE"])


def has_comparison(tokens: list[Token]) -> bool:
    """Whether a comparison stands outside brackets, other than in the condition of a `for`."""
    for token in tokens:
        if token.depth == 0:
            if token.kind in COMPARISONS:
                return True
            if token.kind in ("for", "if"):
                break
    return False


def between(left: Token, right: Token) -> str:
    return left.place.source.content[left.place.end : right.place.start]


def _nest(tokens: Iterable[Token]) -> Iterator[Token]:
    """Pairs the brackets, gives each token its depth and drops the line ends inside brackets."""
    opened: list[Token] = []
    for token in tokens:
        kind = token.kind
        if kind in (")", "]", "}"):
            if not opened:
                raise ModelError(f"This `{token.place.text}` closes nothing.", "Remove it, or open it.", token.place)
            if CLOSERS[(opener := opened.pop()).kind] != kind:
                raise _unclosed(opener, f"is not closed before the `{token.place.text}` on line {token.place.line}")
        token.depth = len(opened)
        if kind in CLOSERS:
            opened.append(token)
            if len(opened) > DEEPEST_NESTING:
                cause = f"Brackets are nested more than {DEEPEST_NESTING} deep."
                raise ModelError(cause, "Name the inner parts with `let`.", token.place)
        if kind != "NEWLINE" or not opened:
            yield token
    if opened:
        raise _unclosed(opened[-1], "is never closed")


def _unclosed(opener: Token, fault: str) -> ModelError:
    return ModelError(f"This `{opener.place.text}` {fault}.", f"Add its `{CLOSERS[opener.kind]}`.", opener.place)


def _lines(tokens: Iterable[Token]) -> Iterator[list[Token]]:
    """Lines, run on past each end that asks for more. An empty one stands for `;` or `subject to`."""
    line: list[Token] = []
    for token in tokens:
        if token.kind == "NEWLINE":
            if line and line[-1].kind not in CONTINUES_ON_NEXT_LINE and not (len(line) == 1 and _keyword(line)):
                yield line
                line = []
        elif token.kind in (";", "SUBJECT_TO") and token.depth == 0:
            yield line
            yield []
            line = []
        else:
            line.append(token)
    yield line


def _join(lines: Iterable[list[Token]]) -> Iterator[list[Token]]:
    """Statements: each line, with the later ones that begin by continuing it."""
    statement: list[Token] = []
    finished = False
    doubtful: list[list[Token]] = []  # Lines that begin with `-`, and would be a constraint if a comparison followed.
    for line in lines:
        if doubtful and has_comparison(line) and line[0].kind in BINARY_OPERATORS:
            _refuse_split_constraint(doubtful, line)
        if statement and line and _continues(line, finished):
            if any(token.kind in ("for", "if") and token.depth == 0 for token in line):
                doubtful = []
            elif finished and line[0].kind == "-" and line[1:]:
                doubtful.append(line)
            statement += line
            finished = finished or has_comparison(line)
        else:
            if statement:
                yield statement
            statement, doubtful = line, []
            finished = bool(line and (_keyword(line) or has_comparison(line)))
    if statement:
        yield statement


def _continues(line: list[Token], finished: bool) -> bool:
    first = line[0]
    if first.kind in ("+", "-") and finished and has_comparison(line):
        if first.kind == "-":
            return False
        raise ModelError(
            "This line begins with `+` and has its own comparison, so it may continue the line above or stand alone.",
            "For a new constraint, leave out the `+`. To continue, move the `+` to the end of the line above.",
            first.place,
        )
    return first.kind in CONTINUES_LAST_LINE


def _refuse_split_constraint(doubtful: list[list[Token]], comparing: list[Token]) -> None:
    """Only spacing can settle it: `- y` goes on with a sum, and `-z <= 2` after it begins anew."""
    signs = [line for line in doubtful if not between(line[0], line[1])]
    if signs or comparing[0].kind != "-" or between(comparing[0], comparing[1]):
        raise ModelError(
            "This line begins with `-`, so it may continue the line above,"
            f" or begin a constraint whose comparison is on line {comparing[0].place.line}.",
            "For a new constraint, put a name or `;` before the `-`. To continue, move the `-` to the end of the line"
            " above.",
            (signs or doubtful)[0][0].place,
        )


def _keyword(tokens: list[Token]) -> str | None:
    """The statement word that the tokens begin with, unless it is a name in a constraint: `set[i] <= 1`."""
    word = STATEMENT_WORDS.get(tokens[0].value) if tokens[0].kind == "NAME" else None
    if word is None or len(tokens) == 1:
        return word
    following = tokens[1].kind
    if following in ("NAME", "NUMBER", "STRING") or following in RESERVED:
        return word
    if word in OBJECTIVES and following in ("-", "(") and between(tokens[0], tokens[1]):
        return word
    return None if has_comparison(tokens) else word


def _mark_keywords(statement: list[Token]) -> None:
    word = _keyword(statement)
    if word is None:
        for token in statement:
            if token.kind == "=" and token.depth == 0:
                token.kind = "=="
        return
    statement[0].kind = word
    if word in ("var", "param"):
        for previous, token in pairwise(statement):
            # Where an operand is due, as in `var start` or `>= start`, the word can only be a name.
            if token.kind == "NAME" and token.depth == 0 and (previous.kind in OPERAND_ENDS or previous.kind == "FLAG"):
                token.kind = ATTRIBUTE_WORDS.get(token.value, "NAME")


def _read_spacing(tokens: list[Token]) -> list[Token]:
    """Marks each number that multiplies what follows it, and refuses a space that may stand for a comma.

    A comma before a closing bracket is dropped, unless it makes a tuple: `(a,)`.
    """
    marked: list[Token] = []
    opened = [""]  # Each open bracket that builds a value; "" for one that calls or indexes.
    for k, token in enumerate(tokens):
        kind = token.kind
        previous = tokens[k - 1] if k and tokens[k - 1].kind in OPERAND_ENDS else None
        if previous is not None:
            if previous.kind == "NUMBER" and kind in ("NAME", "(") and "\n" not in between(previous, token):
                marked.append(Token("JUXTAPOSED", "", token.place, token.depth))
            elif opened[-1] in ("[", "{") and kind in ("+", "-", "[") and between(previous, token):
                _refuse_spaced_item(previous, token, tokens[k + 1])
        if kind in CLOSERS:
            opened.append(kind if previous is None else "")
        elif kind in (")", "]", "}"):
            is_tuple = opened.pop() == "("
            if marked[-1].kind == "," and not is_tuple and marked[-2].kind not in CLOSERS:
                marked.pop()
        marked.append(token)
    return marked


def _refuse_spaced_item(previous: Token, token: Token, following: Token) -> None:
    if token.kind == "[":
        cause = "This `[` may begin a new item or index the one before it."
        raise ModelError(cause, "Put a comma before it for a new item, or remove the space to index.", token.place)
    if not between(token, following):
        left, sign, right = previous.place.text, token.place.text, following.place.text
        place = Place(token.place.source, previous.place.start, following.place.end)
        raise ModelError(
            f"`{place.text}` in a list is ambiguous: it may be one item or two.",
            f"Write `{left}, {sign}{right}` for two, or `{left} {sign} {right}` for one.",
            place,
        )
