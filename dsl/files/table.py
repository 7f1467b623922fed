"""Tables and grids, which remember where each cell stands in its file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from plainopt.dsl.files.cells import LOOKALIKES, is_gap
from plainopt.dsl.files.columns import Array, Column, Doubt, tidy
from plainopt.grammar.errors import WIDEST_QUOTE, ModelError, nearest

MOST_LISTED = 20


def fold(name: str) -> str:
    return " ".join(tidy(name).translate(LOOKALIKES).replace("_", " ").casefold().split())


def quote(text: str) -> str:
    return f"`{text if len(text) <= WIDEST_QUOTE else text[: WIDEST_QUOTE - 1] + '…'}`" if text else '`""`'


def choose(name: str, names: tuple[str, ...], kind: str, origin: str, hint: str = "") -> str:
    """The one of `names` that `name` means."""
    matches = [other for other in names if other == name] or [other for other in names if fold(other) == fold(name)]
    if len(matches) > 1:
        raise ModelError(f"{origin} has {len(matches)} {kind}s named {quote(name)}.", "Give them different names.")
    if not matches:
        near = nearest(name, names)
        listed = ", ".join(map(quote, names[:MOST_LISTED])) + (", …" if len(names) > MOST_LISTED else "")
        mend = f"Did you mean {quote(near)}? " if near else ""
        raise ModelError(f"{origin} has no {kind} {quote(name)}.", f"{mend}Its {kind}s are {listed}. {hint}".strip())
    return matches[0]


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns. The arrays that it returns are shared, so callers must not write to them."""

    origin: str
    names: tuple[str, ...]
    _load: Callable[[int], Column] = field(repr=False)
    _row_numbers: Array = field(repr=False)
    index_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # What the user should be warned of, such as a row of totals that was left out.
    records: list[Any] | None = field(default=None, repr=False)  # The list of objects that it was in a JSON file.
    _hint: str = ""  # What to try when a column is not found.
    _hidden: tuple[str, ...] = ()  # Columns before `names` that are found only when asked for.
    _taken: Array | None = field(default=None, repr=False)
    _columns: dict[str, Column] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self._row_numbers if self._taken is None else self._taken)

    def find(self, name: str) -> str:
        return name if name in self._hidden else choose(name, self.names, "column", self.origin, self._hint)

    def numbers(self, name: str) -> Array:
        """The column as float64 or complex128, with NaN where a cell is empty or no number."""
        return self._view(name, lambda column: column.numbers)

    def labels(self, name: str) -> Array:
        """The column as int64 or as objects of str. An empty cell gives 0 or "", so ask `missing` too."""
        codes, labels = self.coded(name)
        return np.asarray(labels[codes])

    def coded(self, name: str) -> tuple[Array, Array]:
        """`labels` as each row's place among the distinct ones, and those."""
        return self._view(name, lambda column: column.coded[0]), self._column(name).coded[1]

    def missing(self, name: str) -> Array:
        return self._view(name, lambda column: column.missing)

    def is_text(self, name: str) -> bool:
        """Whether no cell is a number, counting those that `take` has left out."""
        return self._column(name).is_text

    def row_number(self, row: int) -> int:
        return int(self._row_numbers[self._source_row(row)])

    def describe(self, name: str, row: int) -> str:
        column, row = self._column(name), self._source_row(row)
        no_number = np.isnan(column.guess[row]) and not is_gap(column.cell(row))
        return self._describe(name, row) + (", which is no number" if no_number else "")

    def take(self, rows: Array) -> Table:
        return replace(self, _taken=np.asarray(rows, np.intp) if self._taken is None else self._taken[rows])

    def _source_row(self, row: int) -> int:
        return int(row if self._taken is None else self._taken[row])

    def _column(self, name: str) -> Column:
        if name not in self._columns:
            found = self.find(name)
            self._columns[name] = self._columns.get(found) or self._load((self._hidden + self.names).index(found))
        return self._columns[name]

    def _describe(self, name: str, source_row: int) -> str:
        cell = self._column(name).cell(source_row)
        place = f"{self.origin}, row {self._row_numbers[source_row]}, column {quote(self.find(name))}"
        return f"{place} holds {quote(cell)}" if cell else f"{place} is empty"

    def _view(self, name: str, convert: Callable[[Column], Array]) -> Array:
        try:
            values = convert(self._column(name))
        except Doubt as doubt:
            raise ModelError(f"{self._describe(name, doubt.row)}, which may be {doubt.readings}.", doubt.mend) from None
        return values if self._taken is None else values[self._taken]


@dataclass(frozen=True, eq=False)
class Grid:
    """A vector or matrix from a file in which some cells are empty or no number. `values` has NaN there."""

    values: Array
    _table: Table

    def describe(self, flat_index: int) -> str:
        row, column = divmod(int(flat_index), len(self._table.names))
        return self._table.describe(self._table.names[column], row)
