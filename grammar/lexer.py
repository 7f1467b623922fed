"""Cuts a text into tokens, each with its place among the user's own characters."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from plainopt.grammar.errors import ModelError, Place, Text, too_large


@dataclass(slots=True)
class Token:
    kind: str  # An operator or keyword as opt.lark spells it, or a class in capitals: NAME, NUMBER, NEWLINE.
    value: Any  # A name's or string's characters; a number's value and tails; a superscript's sign and size.
    place: Place
    depth: int = 0  # How many brackets enclose it. A bracket is outside itself.


RESERVED = frozenset({"for", "in", "if", "and", "or", "not", "union"})
OPERAND_ENDS = frozenset({"NAME", "NUMBER", "STRING", "SUPERSCRIPT", ")", "]", "}", "'", "ᵀ"})

# One character for one, so that offsets hold. NFKC would turn x² into x2.
FULL_WIDTH = {code + 0xFEE0: chr(code) for code in range(ord("!"), ord("~") + 1)}
LOOKALIKES = FULL_WIDTH | {
    ord(character): plain
    for plain, characters in {
        " ": "\t\f\xa0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u200b\u202f\u205f\u3000\ufeff",
        "-": "−–‐‑",
        "*": "∗",
        "·": "×⋅∙・",
        "/": "÷∕",
        "≤": "⩽≦",
        "≥": "⩾≧",
        '"': "“”「」",
        "'": "‘’′ᴴ",
        ".": "。",
        ",": "、",
        "[": "【",
        "]": "】",
        "<": "《",
        ">": "》",
    }.items()
    for character in characters
}
SYNONYMS = {"**": "^", "≤": "<=", "≥": ">=", "≠": "!=", "⪰": ">>", "⪯": "<<", "∈": "in", "∪": "union"}
SUPERSCRIPT_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
FROM_SUPERSCRIPT = str.maketrans(SUPERSCRIPT_DIGITS + "⁺⁻", "0123456789+-")

SIGNS = "·ᵀ≤≥≠⪰⪯∈∪"
# Wider than an identifier, which `re` cannot describe: \w takes ² and leaves out the accent of x̂.
LETTER = rf"[^\x00-/:-@\[-^`{{-\x7f{SIGNS}{SUPERSCRIPT_DIGITS}⁺⁻]"
DIGITS = r"[0-9]+(?:_[0-9]+)*"
MANTISSA = rf"{DIGITS}(?:\.(?!\.)(?:{DIGITS})?)?|\.{DIGITS}"  # The first dot of 1..24 is no decimal point.
WORD = re.compile(f"{LETTER}+")
TOKEN = re.compile(
    rf"""[ ]*(?:\#[^\n]*)?(?:
      (?P<SUBJECT_TO> (?:subject[ ]+to(?!{LETTER}) | s\.[ ]?t\.(?!\.|T\b)) (?:[ ]*:)? )
    | (?P<NUMBER> (?P<mantissa>{MANTISSA}) (?:[eE][+-]?[0-9]+)? (?:j(?!{LETTER}))? )
    | (?P<NAME> {LETTER}+ )
    | (?P<FOREIGN> \.\.\. | \.[*/^] | =< | => | <> | // )
    | (?P<SIGN> \*\* | \.\. | [<>=!]= | << | >> | [-+*/%@^<>=()\[\]{{}},:;.{SIGNS}] )
    | (?P<NEWLINE> \n )
    | (?P<QUOTE> ["'] )
    | (?P<SUPERSCRIPT> [⁺⁻]?[{SUPERSCRIPT_DIGITS}]+ )
    | (?P<END> \Z )
    | (?P<STRAY> . )
    )""",
    re.VERBOSE,
)
# A plain quote is closed by its like if it can be, so that a label may hold curly ones. There are no escapes, so
# that a Windows path means what it says.
STRING = re.compile(
    r""" "[^"\n]*" | '[^'\n]*' | 「[^」\n]*」 | ["“”＂][^"“”＂\n]*["“”＂] | ['‘’＇][^'‘’＇\n]*['‘’＇] """, re.VERBOSE
)

FOREIGN_MENDS = {
    spelling: mend
    for spellings, mend in {
        "| ‖ ∥": "Write `abs(x)` for |x|, `norm2(x)` for a length, or `or` between conditions.",
        "& ∧": "Write `and` between conditions.",
        "! ~ ¬": "Write `not` before a condition, or `!=` for unequal.",
        "<>": "Write `!=`.",
        "=<": "Write `<=`.",
        "=>": "Write `>=`.",
        ".* ./ .^": "Leave out the dot: `*`, `/` and `^` are elementwise already.",
        "... …": "Write a range with two dots, `1..n`, and a whole axis as `:`.",
        "//": "Write `#` to start a comment, or `/` to divide.",
        "\\": "To continue a line, end it with an operator. For A⁻¹b, write `solve(A, b)`.",
        "∑": "Write `sum(x[i] for i in I)`.",
        "∀": "Write `for i in I` after the constraint.",
        "√": "Write `sqrt(x)`.",
        "∞": "Write `inf`.",
        "₀ ₁ ₂ ₃ ₄ ₅ ₆ ₇ ₈ ₉": "Write `x1` for a name, or `x[1]` for an entry.",
    }.items()
    for spelling in spellings.split()
}


def scan(source: Text) -> Iterator[Token]:
    plain = source.content.translate(LOOKALIKES)
    previous = Token("NEWLINE", "", Place(source, 0, 0))
    while (match := TOKEN.match(plain, previous.place.end)) and (kind := match.lastgroup or "END") != "END":
        start, end = match.span(kind)
        value: Any = plain[start:end]
        place = Place(source, start, end)
        if kind == "SIGN":
            kind = SYNONYMS.get(value, value)
        elif kind == "NAME":
            if not value.isidentifier():
                raise _not_a_name(value, place)
            if value in RESERVED and previous.kind != ".":
                kind = value
        elif kind == "NUMBER":
            value = _number(value, match["mantissa"], place), _tails(match)
        elif kind == "SUPERSCRIPT":
            digits = value.translate(FROM_SUPERSCRIPT).lstrip("+-")
            value = value.startswith("⁻"), _number(digits, digits, place)
        elif kind == "QUOTE":
            if value == "'" and _transposes(previous, start):
                kind = "'"
            else:
                kind, (value, place) = "STRING", _string(place)
        elif kind in ("FOREIGN", "STRAY"):
            raise _foreign(value, place)
        previous = Token(kind, value, place)
        yield previous


def _transposes(previous: Token, start: int) -> bool:
    # `default` is the one word that a string can follow and that still looks like a name here.
    return previous.kind in OPERAND_ENDS and not (previous.value == "default" and previous.place.end < start)


def _string(quote: Place) -> tuple[str, Place]:
    match = STRING.match(quote.source.content, quote.start)
    if match is None:
        raise ModelError("This quote opens a string that is never closed.", "Close it on the same line.", quote)
    return match[0][1:-1], Place(quote.source, *match.span())


def _number(spelling: str, mantissa: str, place: Place) -> int | float | complex:
    size = float(spelling.removesuffix("j"))
    if math.isinf(size):
        raise too_large(f"`{place.text}`", place)
    if size == 0 and mantissa.strip("0._"):
        raise ModelError(f"`{place.text}` is too small to tell from 0.", "Write 0, or change the units.", place)
    if spelling.endswith("j"):
        return complex(0, size)
    if spelling == mantissa and "." not in spelling:
        return int(spelling.lstrip("0_") or "0")  # Leading zeros count towards Python's limit on digits.
    return size


def _tails(number: re.Match[str]) -> tuple[str, ...]:
    """The names that would follow a shorter number: `2e3x` may be 2 times `e3x`."""
    start, end = number.end("mantissa"), number.end()
    if start == end:
        return ()
    starts = (start, end - 1) if number.string[end - 1] == "j" and start < end - 1 else (start,)
    return tuple(word[0] for at in starts if (word := WORD.match(number.string, at)))


def _not_a_name(word: str, place: Place) -> ModelError:
    k = next(k for k, character in enumerate(word) if not (("_" if k else "") + character).isidentifier())
    return _foreign(word[k], Place(place.source, place.start + k, place.start + k + 1))


def _foreign(spelling: str, place: Place) -> ModelError:
    if spelling in FOREIGN_MENDS:
        return ModelError(f"`{place.text}` is not part of the language.", FOREIGN_MENDS[spelling], place)
    code = f"U+{ord(spelling):04X} {unicodedata.name(spelling, '')}".strip()
    shown = f"`{place.text}` ({code})" if spelling.isprintable() else code
    mend = "Save the model as UTF-8 text." if spelling in "\0\ufffd" else "Remove it, or put it in a string."
    return ModelError(f"The character {shown} has no meaning here.", mend, place)
