"""A column's cells as numbers or as labels, converted when first asked for."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from plainopt.dsl.files import dates
from plainopt.dsl.files.cells import is_gap, marks_of, parse, proven_mark, text_of

Array: TypeAlias = NDArray[Any]

PLAIN_INTEGER = re.compile(r"|[0０]|-?[1-9１-９][0-9０-９]{0,17}")  # Longer ones may not fit in 64 bits.
WRITTEN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
DATE_LIKE = re.compile(r"\W\d{4}|\d{4}[-/.年]")
NUMBER_START = re.compile(r"\n[^\w\n]*(?:\d|inf|true|false)", re.IGNORECASE)
USUAL_GAPS = dict.fromkeys(["", "NA", "N/A", "#N/A", "null", "NULL", "-"], "nan")
INVISIBLE = "\0\u200b\ufeff"


class Doubt(Exception):
    """A cell that can be read in two ways. The table adds where it is."""

    def __init__(self, row: int, readings: str, mend: str) -> None:
        self.row, self.readings, self.mend = row, readings, mend


@dataclass
class Notation:
    """What the user has said, and what the whole file shows, about how numbers and dates are written."""

    decimal: str | None = None
    dates: str | None = None
    delimiter: str | None = None
    columns: Sequence[Sequence[str]] = ()

    @cached_property
    def marks(self) -> set[str]:
        proven = {mark for cells in self.columns if (mark := proven_mark(cells))}
        return proven | {"."} if self.delimiter == "," else proven


def floats(values: Array) -> Array:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64, copy=False)


def tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip().strip(INVISIBLE))


def as_written(texts: Sequence[str]) -> Array:
    """Labels that a program wrote: integers if they all are such, and otherwise the very same text."""
    if all(map(WRITTEN_INTEGER.fullmatch, texts)):
        return np.fromiter(map(int, texts), np.int64, len(texts))
    return np.fromiter(map(str, texts), object, len(texts))


def usual_spellings(labels: Array) -> list[str]:
    """Labels as a table would give them, with dates as they are if their order is in doubt."""
    texts = [tidy(str(label)) for label in labels.tolist()]
    texts = [str(int(text)) if text and PLAIN_INTEGER.fullmatch(text) else text for text in texts]
    days = [text for text in texts if DATE_LIKE.search(text) and dates.readings([text], None)]
    iso = dict(zip(days, found[0])) if len(found := dates.readings(days, None)) == 1 else {}
    return [iso.get(text, text) for text in texts]


def factorised(items: Sequence[Any]) -> tuple[Array, list[Any]]:
    """Each item's place among the distinct ones, and those."""
    if len(distinct := list(dict.fromkeys(items))) == len(items):
        return np.arange(len(items)), distinct
    places = dict(zip(distinct, range(len(distinct))))
    return np.fromiter(map(places.__getitem__, items), np.intp, len(items)), distinct


class Column:
    """Cells of text. `numbers` spares their conversion where the caller has done it already."""

    is_distinct = False  # Whether it is known that no two cells are equal.
    is_verbatim = False  # Whether its labels are the cells as they stand, as in a saved result.

    def __init__(self, load: Callable[[], Sequence[str]], notation: Notation, numbers: Array | None = None) -> None:
        self._load, self._notation, self._numbers = load, notation, numbers

    @cached_property
    def cells(self) -> Sequence[str]:
        return self._load()

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark, by the user's word, the column's own cells, the other columns, or custom."""
        if mark := self._notation.decimal or proven_mark(self.cells):
            return mark
        marks = self._notation.marks
        if len(marks) == 1:
            return min(marks)
        commas_in_sight = marks or self._notation.delimiter == ";" or "," in "".join(self.cells)
        return None if commas_in_sight else "."

    @cached_property
    def guess(self) -> Array:
        """The numbers, taking a decimal mark that is in doubt for a point."""
        if self._numbers is not None:
            return self._numbers
        cells = self.cells
        whole = "\n" + "\n".join(cells)
        if not NUMBER_START.search(whole):
            return np.full(len(cells), np.nan)
        mark = self._mark or "."
        if "_" not in whole and (mark == "." or "." not in whole):  # Python would read 1_2 as 12.
            pointed = cells if mark == "." else list(map(str.replace, cells, repeat(","), repeat(".")))
            with suppress(ValueError):
                return np.array(list(map(USUAL_GAPS.get, pointed, pointed)), np.float64)
        return floats(np.array([parse(cell, mark) for cell in cells]))

    @cached_property
    def numbers(self) -> Array:
        if self._numbers is None and self._mark is None:
            for row, cell in enumerate(self.cells):
                if marks_of(cell) == ".," and (point := parse(cell, ".")) != (comma := parse(cell, ",")):
                    mend = f'Add `decimal="."` to `read` for {point:g}, or `decimal=","` for {comma:g}.'
                    raise Doubt(row, f"{point:g} or {comma:g}", mend)
        return self.guess

    @cached_property
    def is_text(self) -> bool:
        return bool(np.isnan(self.guess).all())

    @cached_property
    def missing(self) -> Array:
        gaps: Array = np.isnan(self.guess)
        if self._numbers is None:
            # Among words `NA` may be Namibia, but a column of nothing else is empty.
            words = self.is_text and not all(map(is_gap, self.cells))
            cells = self.cells if gaps.all() else [self.cells[row] for row in gaps.nonzero()[0].tolist()]
            gaps[gaps] = ~np.fromiter(map(str.strip, cells), bool, len(cells)) if words else list(map(is_gap, cells))
        return gaps

    @cached_property
    def coded(self) -> tuple[Array, Array]:
        """Each row's place among the distinct labels, and those labels."""
        codes, distinct = (np.arange(len(self.cells)), list(self.cells)) if self.is_distinct else factorised(self.cells)
        if self.is_verbatim:
            return codes, as_written(distinct)
        whole = "\n".join(distinct)
        clean = unicodedata.is_normalized("NFC", whole) and not any(mark in whole for mark in INVISIBLE)
        texts = list(map(str.strip if clean else tidy, distinct))
        labels: Sequence[object]
        if integers := any(texts) and all(map(PLAIN_INTEGER.fullmatch, texts)):
            labels = [int(text or 0) for text in texts]
        else:
            labels, *others = dates.readings(texts, self._notation.dates) or [texts]
            for cell, day_first, month_first in zip(distinct, labels, others[0] if others else ()):
                if day_first != month_first:
                    mend = 'Add `dates="dmy"` to `read` if the day comes first, or `dates="mdy"` if the month does.'
                    raise Doubt(self.cells.index(cell), f"{day_first} or {month_first}", mend)
        if labels != distinct:  # Two spellings may be one label.
            merged, labels = factorised(labels)
            codes = merged[codes]
        return codes, np.fromiter(labels, np.int64 if integers else object, len(labels))

    def cell(self, row: int) -> str:
        return self.cells[row].strip()


class ArrayColumn(Column):
    """Values that were stored with their types. Numbers among them never pass through text."""

    def __init__(self, values: Array) -> None:
        self._values = values
        super().__init__(self._texts, Notation(), floats(values) if values.dtype.kind in "biufc" else None)

    def _texts(self) -> list[str]:
        values = self._values.astype("datetime64[us]") if self._values.dtype.kind == "M" else self._values
        cells = (values.astype(str) if values.dtype.kind in "Sm" else values).tolist()
        return cells if set(map(type, cells)) <= {str} else list(map(text_of, cells))

    @cached_property
    def coded(self) -> tuple[Array, Array]:
        if self._values.dtype.kind in "iuf":
            with np.errstate(invalid="ignore"):
                whole = np.where(self.missing, 0, self._values).astype(np.int64)
            if ((whole == self._values) | self.missing).all():
                return np.unique(whole, return_inverse=True)[::-1]
        return super().coded

    def cell(self, row: int) -> str:
        return super().cell(row) if self._numbers is None else text_of(self._values[row].item())


class RepeatingColumn(Column):
    """A few values over and over, as keys are. Each is looked at once."""

    def __init__(self, codes: Array, distinct: Column) -> None:
        self._codes, self._distinct = codes, distinct

    def _of_distinct(self, name: str) -> Any:
        try:
            return getattr(self._distinct, name)
        except Doubt as doubt:
            raise Doubt(int(np.argmax(self._codes == doubt.row)), doubt.readings, doubt.mend) from None

    @cached_property
    def guess(self) -> Array:
        return np.asarray(self._distinct.guess[self._codes])

    @cached_property
    def numbers(self) -> Array:
        return np.asarray(self._of_distinct("numbers")[self._codes])

    @cached_property
    def is_text(self) -> bool:
        return self._distinct.is_text

    @cached_property
    def missing(self) -> Array:
        return np.asarray(self._distinct.missing[self._codes])

    @cached_property
    def coded(self) -> tuple[Array, Array]:
        codes, labels = self._of_distinct("coded")
        return codes[self._codes], labels

    def cell(self, row: int) -> str:
        return self._distinct.cell(self._codes[row])
