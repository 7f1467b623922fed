"""Puts the parser's refusal into words: what was expected, and what the writer probably meant."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from plainopt.grammar.errors import ModelError, nearest
from plainopt.grammar.lexer import OPERAND_ENDS, RESERVED, Token
from plainopt.grammar.postlexer import (
    ATTRIBUTE_WORDS,
    CLOSERS,
    FLAGS,
    OPERAND_STARTS,
    STATEMENT_WORDS,
    between,
    has_comparison,
)

LIKENESS = 0.65  # Takes `vra` for `var`, but not `cost` for `set`.
HEADINGS = {
    **dict.fromkeys(["minimize", "min", "minimum", "最小化"], "minimize"),
    **dict.fromkeys(["maximize", "max", "maximum", "最大化"], "maximize"),
    **dict.fromkeys(["subject", "such", "constraints", "约束"], "subject to"),
}
OPENING_WORDS = {
    **HEADINGS,
    **dict.fromkeys(["var", "variable", "变量"], "var"),
    **dict.fromkeys(["param", "parameter", "参数"], "param"),
    **dict.fromkeys(["show", "print", "display"], "show"),
    **{word: word for word in ("set", "let", "option")},
}
FORMS = {
    "var": f"Write `var x[n], y`, then any of `>= low`, `<= high`, `start value`, `{'`, `'.join(FLAGS)}`.",
    "param": "Write `param mu = 0.1` or `param A[m, n]`, one name to a statement.",
    "set": 'Write `set T = 1..24` or `set P = {"a", "b"}`.',
    "let": "Write `let r = …`, `let d[i in I] = …` or `let f(t) = …`.",
    "minimize": "Write `minimize expression` or `minimize name: expression`, and constraints on their own lines.",
    "maximize": "Write `maximize expression` or `maximize name: expression`, and constraints on their own lines.",
    "show": "Write `show name = expression`.",
    "option": "Write `option name = value`, as in `option time_limit = 60`.",
}
CONSTRAINT_FORM = "Write a constraint as `name: left <= right for i in I`; the name and the `for` are optional."
PUNCTUATION = ("=", "in", ":", ",", ")", "]", "}")


@dataclass
class Refusal:
    """The parser took `tokens[:position]`, and then wanted one of the kinds `expected`."""

    tokens: list[Token]
    position: int
    expected: set[str]

    @property
    def found(self) -> Token:
        return self.tokens[self.position]

    @property
    def previous(self) -> Token:
        return self.tokens[max(self.position - 1, 0)]

    @property
    def statement(self) -> str:
        return self.tokens[0].kind

    @property
    def bracket(self) -> str | None:
        """The innermost bracket that is open."""
        depth = self.found.depth + (self.found.kind in CLOSERS.values())
        return next((token.kind for token in reversed(self.tokens[: self.position]) if token.depth < depth), None)


def refuse_misspelt_heading(tokens: list[Token]) -> None:
    """`max -x` and `minimze (x - 1)^2` are good expressions, so the parser would miss the real fault."""
    first = tokens[0]
    if first.kind == "NAME" and not has_comparison(tokens) and (meant := _meant(tokens, HEADINGS)):
        raise ModelError(f"`{first.place.text}` does not begin a statement.", f"Did you mean `{meant}`?", first.place)


def unexpected(tokens: list[Token], position: int, expected: set[str], in_model: bool) -> ModelError:
    refusal = Refusal(tokens, position, expected)
    special = _misplaced_word(refusal) if in_model else None
    return special or _missing_operator(refusal) or _expectation(refusal, in_model)


def _meant(tokens: list[Token], spellings: dict[str, str]) -> str | None:
    if tokens[0].value == "st" or [token.value for token in tokens[:3]] == ["s", ".", "t"]:
        return "subject to"
    close = _misspelling(tokens[0].value, spellings)
    return spellings[close] if close else None


def _misspelling(word: str, known: Iterable[str]) -> str | None:
    # The comparison takes quadratic time, and no word of the language is long.
    return nearest(word, known, LIKENESS) if 1 < len(word) < 20 else None


def _misplaced_word(refusal: Refusal) -> ModelError | None:
    """A word of the language that is misspelt, or stands where it is not one."""
    tokens, found, previous = refusal.tokens, refusal.found, refusal.previous
    if found.kind in RESERVED and "NAME" in refusal.expected and "NUMBER" not in refusal.expected:
        return ModelError(f"`{found.place.text}` is reserved, so it cannot be a name.", "Choose another.", found.place)
    if refusal.statement == "var" and found.depth == 0:
        for word in (found, previous):
            # A name just after `var` or a comma is being declared, whatever it resembles.
            follows = tokens[refusal.position - (1 if word is found else 2)].kind
            if word.kind == "NAME" and (follows in OPERAND_ENDS or follows in ("FLAG", "JUXTAPOSED")):
                meant = "integer" if word.value == "int" else _misspelling(word.value, (*FLAGS, "start"))
                if meant:
                    cause = f"`{word.place.text}` is not an attribute of a variable."
                    return ModelError(cause, f"Did you mean `{meant}`?", word.place)
    if previous.kind != "NAME" or found.kind not in OPERAND_STARTS:
        return None
    word = previous
    if refusal.position == 1 or (refusal.position == 3 and tokens[0].value == "s" and tokens[1].kind == "."):
        word = tokens[0]
        if word.value in ATTRIBUTE_WORDS:
            mend = "Put it after the names, on the line of its `var` or `param`."
            return ModelError(f"`{word.place.text}` does not begin a statement.", mend, word.place)
        if meant := _meant(tokens, OPENING_WORDS):
            mend = f"Did you mean `{meant}`? To multiply, write `*` after it."
            return ModelError(f"`{word.place.text}` does not begin a statement.", mend, word.place)
    elif word.value in STATEMENT_WORDS and found.depth == 0:
        before = tokens[refusal.position - 2]
        if "\n" in between(before, word):
            cause = f"The line ends with `{before.place.text}`, but a new statement follows."
            return ModelError(cause, "Finish the line.", before.place)
    return None


def _missing_operator(refusal: Refusal) -> ModelError | None:
    found, previous = refusal.found, refusal.previous
    if previous.kind not in OPERAND_ENDS or found.kind not in OPERAND_STARTS or "*" not in refusal.expected:
        return None
    left, right = previous.place.text, found.place.text
    if found.kind == "NAME" and found.value in STATEMENT_WORDS and found.depth == 0:
        mend = "Begin a new statement on a new line, or after `;`."
    elif previous.kind == "NAME" and right.startswith(".") and not between(previous, found):
        mend = f'Write `{left}["{right[1:]}"]` for a column whose name begins with a digit.'
    elif previous.kind in ("'", "ᵀ"):
        mend = "Write `@` between them for the matrix product."
    else:
        product = f"`{left} * {right}`" if {previous.kind, found.kind} <= {"NAME", "NUMBER"} else "`*` between them"
        mend = f"Write {product} to multiply{', or a comma to separate them' if refusal.bracket else ''}."
    return ModelError(f"An operator is missing between `{left}` and `{right}`.", mend, found.place)


def _expectation(refusal: Refusal, in_model: bool) -> ModelError:
    found, previous = refusal.found, refusal.previous
    end = "the end of the statement" if in_model else "the end of the expression"
    if refusal.position == 0:
        wanted = "a statement" if in_model else "an expression"
    else:
        wanted = f"{_in_words(refusal.expected, end)} after `{previous.place.text}`"
    if found.kind == "$END":
        seen, place = end, previous.place
    else:
        seen, place = f"`{found.place.text}`", found.place
    form = FORMS.get(refusal.statement, CONSTRAINT_FORM) if in_model and not refusal.bracket else ""
    return ModelError(f"Expected {wanted}, but found {seen}.", _likely_mend(refusal) or form, place)


def _in_words(expected: set[str], end: str) -> str:
    if "NUMBER" in expected:
        return "an expression"
    if "NAME" in expected:
        return "a name"
    choices = ["an operator"] if expected & {"*", "or", "union"} else []
    choices += ["an attribute"] if "FLAG" in expected else []
    choices += [f"`{kind}`" for kind in PUNCTUATION if kind in expected and not (kind == "in" and choices)]
    choices += [end] if "$END" in expected else []
    *others, last = choices or ["something else"]
    return f"{', '.join(others)} or {last}" if others else last


def _likely_mend(refusal: Refusal) -> str | None:
    kind, bracket = refusal.found.kind, refusal.bracket
    if "NUMBER" in refusal.expected:
        return None
    if kind == "if":
        return (
            "An `if` follows a `for`, as in `for i in I if i > 0`. To choose a value, write `where(condition, a, b)`."
        )
    if kind == "for":
        return "A `for` follows a constraint, or stands in a call of its own: `sum(x[i] for i in I)`."
    if kind == "," and "in" in refusal.expected and "*" not in refusal.expected:
        return "Write `for (i, j) in Pairs` for tuples, or `for i in I, j in I` for every combination."
    if kind == ";" and bracket == "[":
        return "Write a matrix row by row: `[[1, 2], [3, 4]]`."
    if refusal.statement == "var" and not bracket:
        if kind == "=":
            return "Write `start value` for a first guess, or `param` for a fixed value."
        if kind == ",":
            return "Attributes follow the last name, without commas. Give other bounds their own `var` statement."
    if kind == "=" and "==" in refusal.expected:
        return "Write `==` to compare."
    return None
