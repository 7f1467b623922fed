"""Places in a model's text, and the one error that users see."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

WIDEST_QUOTE = 60  # Characters of the user's text that a message repeats.
WIDEST_LINE = 160  # A longer line is shown as a window around the caret.


@dataclass(frozen=True)
class Text:
    """A model's text, with "\\n" for every line end, and the name of its file."""

    file: str
    content: str

    @cached_property
    def line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.content)]


class Place(NamedTuple):
    """The characters `start` to `end` of a text."""

    source: Text
    start: int
    end: int

    @property
    def file(self) -> str:
        return self.source.file

    @property
    def line(self) -> int:
        return bisect_left(self.source.line_ends, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.content.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        words = " ".join(self.source.content[self.start : self.end].split())
        return words if len(words) <= WIDEST_QUOTE else words[: WIDEST_QUOTE - 1] + "…"

    def excerpt(self) -> str:
        """The line, and carets under the place."""
        content = self.source.content
        first = max(self.start - self.column + 1, self.start - WIDEST_LINE // 2)
        line = content[first : first + WIDEST_LINE].partition("\n")[0].replace("\t", " ")
        before, marked = line[: self.start - first], line[self.start - first : self.end - first]
        return f"  {line}\n  {' ' * display_width(before)}{'^' * max(display_width(marked), 1)}"


class ModelError(Exception):
    """A fault in a model or its data: where it is, what causes it and how to mend it."""

    def __init__(self, cause: str, mend: str = "", place: Place | None = None) -> None:
        super().__init__(cause, mend, place)
        self.cause, self.mend, self.place = cause, mend, place

    @property
    def message(self) -> str:
        return f"{self.cause} {self.mend}".strip()

    @property
    def file(self) -> str | None:
        return self.place.file if self.place else None

    @property
    def line(self) -> int | None:
        return self.place.line if self.place else None

    @property
    def column(self) -> int | None:
        return self.place.column if self.place else None

    def at(self, place: Place | None) -> ModelError:
        """This error, put at `place` unless it has a closer one already."""
        self.place = self.place or place
        return self

    def __str__(self) -> str:
        if self.place is None:
            return self.message
        return f"{self.file}:{self.line}:{self.column}: {self.cause}\n{self.place.excerpt()}\n{self.mend}".rstrip()


def too_large(what: str, place: Place | None = None) -> ModelError:
    return ModelError(f"{what} is too large: the limit for a number is 1.8e308.", "For no limit, write `inf`.", place)


def display_width(text: str) -> int:
    """Terminal columns: Chinese characters take two."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 0 if unicodedata.combining(c) else 1 for c in text)


def nearest(word: str, known: Iterable[str], likeness: float = 0.5) -> str | None:
    """The known word that `word` most likely misspells."""
    import difflib

    by_folded = {name.casefold(): name for name in reversed(list(known))}
    matches = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=likeness)
    return by_folded[matches[0]] if matches else None
