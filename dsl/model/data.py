"""Data as a model sees them: expressions over slots, tables, and archives of both."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from plainopt.dsl.core.conditions import NO_NUMBER
from plainopt.dsl.core.linear import gather, stack
from plainopt.dsl.core.matrix import Array, is_sparse
from plainopt.dsl.core.tree import Node, Slot, constant
from plainopt.dsl.core.values import Facts, all_finite
from plainopt.dsl.model.inputs import Inputs
from plainopt.dsl.model.saved import Labelled, Nested, labels_of
from plainopt.dsl.surface import conversion, indexing
from plainopt.dsl.surface.blame import entry
from plainopt.dsl.surface.expr import CONDITION, NUMBER, TEXT, Axis, Expr
from plainopt.dsl.surface.labels import MOST_COMPARED, Column, Labels, Vocabulary, spelt
from plainopt.grammar.errors import ModelError, nearest

if TYPE_CHECKING:
    from plainopt.dsl.files import Table

Fetch: TypeAlias = Callable[[Inputs], Any]


class Stored(Expr):
    """An array from the data, which may be laid out anew when its declaration is known."""

    numbered = False  # Its file counts the entries from 0.
    trees: Fetch | None = None


def _signature(value: Any) -> object:
    """All that a plan assumes of a datum, apart from what it asks later."""
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype == object else (value.shape, value.dtype.kind)
    if is_sparse(value):
        return "sparse", value.shape, value.dtype.kind
    if isinstance(value, Labelled):
        labels = [isinstance(axis, Labels) and axis.members() for axis in value.axes]
        return _signature(value.values), labels, value.numbered
    if isinstance(value, Nested):
        return "nested"
    if isinstance(value, dict):
        return list(value)
    if hasattr(value, "names"):
        return len(value), value.names, value.index_names
    return ("grid", _signature(value.values)) if hasattr(value, "describe") else object()


def datum(fetch: Fetch, title: str, facts: Facts, key: Sequence[str] = ()) -> Any:
    """What `fetch` finds, as an expression, a table or an archive."""
    return _datum((lambda inputs: fetch(inputs.keyed(key))) if key else fetch, title, facts, key)


def _datum(fetch: Fetch, title: str, facts: Facts, key: Sequence[str]) -> Any:
    facts.ask(lambda values: _signature(fetch(values.inputs)))
    value = fetch(facts.values.inputs)
    if isinstance(value, Nested):
        found = _datum(lambda inputs: fetch(inputs).value, title, facts, key)
        if isinstance(found, (Stored, Archive, DataTable)) and not key:
            found.trees = lambda inputs: (title, fetch(inputs).trees)
        return found
    if isinstance(value, dict):
        return Archive(fetch, title, facts, list(value))
    if hasattr(value, "names"):
        return DataTable(fetch, facts).with_key(key or value.index_names)
    if key and not isinstance(value, Labelled):
        raise ModelError(
            f"`key=` needs a table with a header, and {title} has none.", "Add a header, or give `header=true`."
        )
    plain = isinstance(value, np.ndarray) or is_sparse(value)
    array = value if plain else value.values
    axes: tuple[Axis, ...] | None = value.axes if isinstance(value, Labelled) else None
    if array.dtype == object:
        column = Column.words(array.ravel().tolist())
        return Expr.of_labels(Column(column.codes.reshape(array.shape), column.vocabulary), axes)
    is_mask = array.dtype == bool

    def load(inputs: Inputs) -> Any:
        found = fetch(inputs) if plain else fetch(inputs).values
        return found.astype(float) if is_mask else found

    def describe(inputs: Inputs, position: int) -> str:
        found = fetch(inputs)
        if hasattr(found, "describe"):
            return str(found.describe(position))
        if isinstance(found, Labelled) and found.cell:
            return found.cell(position)
        if is_sparse(found):
            return f"{title} holds {found.data[position]} at {[int(axis[position]) for axis in found.tocoo().coords]}"
        number = _spelt(load(inputs).flat[position])
        if axes and len(axes) == 1 and isinstance(labels := axes[0], Labels):
            return f"{title} holds {number} for {labels.listed(np.array([position]))}"
        return f"{title} holds {number}{entry(node, position)}"

    node = slot(load, describe, array)
    stored = Stored(node, axes, None, facts, CONDITION if is_mask else NUMBER)
    stored.numbered = isinstance(value, Labelled) and value.numbered
    return stored


def _spelt(number: complex) -> str:
    return "NaN" if np.isnan(number) else str(number)


def slot(load: Fetch, describe: Callable[[Inputs, int], str], like: Array) -> Node:
    return Node(Slot(load, describe), (), like.shape, like.dtype.kind == "c", 0)


def _kind(table: Table, name: str) -> tuple[str, bool]:
    """What a column holds, and whether that is complex."""
    if table.is_text(name):
        return NUMBER if table.missing(name).all() else TEXT, False
    numbers = table.numbers(name)
    if all((np.isnan(some) | (some == 0) | (some == 1)).all() for some in (numbers[:100], numbers)):
        gaps = np.isnan(numbers)
        written = table.describe(name, int(np.argmin(gaps))).lower()
        return CONDITION if written.endswith(("`true`", "`false`")) else NUMBER, False
    return NUMBER, numbers.dtype.kind == "c"


class Archive:
    """Named data from an npz, mat or JSON file."""

    trees: Fetch | None = None

    def __init__(self, fetch: Fetch, title: str, facts: Facts, names: list[str]) -> None:
        self.fetch, self.title, self.facts, self.names = fetch, title, facts, names

    def member(self, name: str) -> Any:
        if name not in self.names:
            near = nearest(name, self.names)
            mend = f"Did you mean `{near}`?" if near else f"It holds {', '.join(self.names) or 'nothing'}."
            raise ModelError(f"{self.title} holds nothing named `{name}`.", mend)
        fetch = self.fetch
        return datum(lambda inputs: fetch(inputs)[name], f"`{name}` of {self.title}", self.facts)

    def as_expression(self) -> Expr:
        raise ModelError(f"{self.title} holds several things: {', '.join(self.names)}.", "Name one, as in `data.A`.")


class DataTable:
    """Columns, with rows that are labelled if it has a key. `chosen` are the file's rows that a selection has left."""

    trees: Fetch | None = None

    def __init__(self, fetch: Fetch, facts: Facts, key: Sequence[str] = ()) -> None:
        self.fetch, self.facts, self.key = fetch, facts, key
        self.rows: Labels | None = None
        self.chosen: Array | None = None
        self._numbers: dict[str, tuple[Node, str]] = {}
        self._words: dict[str, Column] = {}

    def with_key(self, key: Sequence[str]) -> DataTable:
        file = self.file
        table = self._copy()
        table.key = [file.find(name) for name in key]
        if key:
            columns = [conversion.labels_in(self.column(name)) for name in table.key]
            table.rows = Labels(columns, f"the keys of {file.origin}")
            if len(repeats := table.rows.repeats()):
                label = table.rows.members(repeats[:1])[0]
                first = next(k for k, member in enumerate(table.rows.members()) if member == label)
                rows = [file.row_number(k if self.chosen is None else self.chosen[k]) for k in (first, repeats[0])]
                raise ModelError(
                    f"{file.origin} has the key {spelt(label)} twice in column `{'`, `'.join(table.key)}`:"
                    f" in row {rows[0]} and in row {rows[1]}.",
                    "Keep one of the rows, or add a column to `key=` that tells them apart.",
                )
        return table

    def _copy(self) -> DataTable:
        table = DataTable(self.fetch, self.facts, self.key)
        table.rows, table.chosen, table._numbers, table._words = self.rows, self.chosen, self._numbers, self._words
        return table

    @property
    def file(self) -> Table:
        return self.fetch(self.facts.values.inputs)  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self.file if self.chosen is None else self.chosen)

    @property
    def names(self) -> list[str]:
        return [name for name in self.file.names if name not in self.key]

    def keys(self) -> Labels:
        if self.rows is None:
            origin = self.file.origin
            raise ModelError(f"{origin} has no key.", f'Read it with one, as in `key="{self.file.names[0]}"`.')
        return self.rows

    def columns(self) -> Labels:
        return labels_of([self.names], f"the columns of {self.file.origin}")

    def member(self, name: str) -> Expr:
        return self.column(name)

    def column(self, written: str) -> Expr:
        name, fetch, facts = self.file.find(written), self.fetch, self.facts

        def load(inputs: Inputs) -> Array:
            numbers: Array = fetch(inputs).numbers(name)
            if all_finite(numbers):
                return numbers
            return np.where(np.isnan(numbers) & ~fetch(inputs).missing(name), NO_NUMBER, numbers)

        def words() -> tuple[Node, Vocabulary | None]:
            if name not in self._words:
                codes = facts.ask(lambda values: fetch(values.inputs).coded(name)[0])
                vocabulary = Vocabulary(facts.ask(lambda values: fetch(values.inputs).coded(name)[1]))
                if vocabulary.numeric:
                    gaps = facts.ask(lambda values: fetch(values.inputs).missing(name))
                else:  # Among labels, `NA` is one like another.
                    gaps = (vocabulary.words == "")[codes]
                # A negative code marks an empty cell, and counted from the end it still finds its word.
                self._words[name] = Column(codes - len(vocabulary.words) * gaps if gaps.any() else codes, vocabulary)
            return constant(self._words[name].codes), self._words[name].vocabulary

        if name not in self._numbers:
            kind, is_complex = facts.ask(lambda values: _kind(fetch(values.inputs), name))
            like = np.broadcast_to(0j if is_complex else 0.0, len(self.file))
            self._numbers[name] = slot(load, lambda inputs, row: str(fetch(inputs).describe(name, row)), like), kind
        node, kind = self._numbers[name]
        whole = Expr(node, (None,), None, facts, kind, words, name)
        chosen = self.chosen
        return whole.moved(lambda node: node if chosen is None else gather(node, chosen), (self.rows,), None)

    def matrix(self, names: Sequence[str], columns: Labels | None = None) -> Expr:
        if not names:
            raise ModelError(f"{self.file.origin} has no column of values.", "Name at least one besides its key.")
        return Expr(stack([self.column(name).node for name in names], 1), (self.rows, columns), None, self.facts)

    def as_expression(self) -> Expr:
        """A table with a key is a labelled vector or matrix."""
        names = self.names
        if self.rows is None:
            raise ModelError(
                f"Numbers are needed here, and {self.file.origin} is a table.",
                f'Name a column, as in `table["{names[0]}"]`, or several, as in `table[["a", "b"]]`.',
            )
        return self.column(names[0]) if len(names) == 1 else self.matrix(names, self.columns())

    def _means_columns(self, item: Expr) -> bool:
        """Words that are no row's label name columns, unless they are closer to a row's."""
        if self.rows is None or self.rows.width > 1:
            return True
        words = conversion.labels_in(item)
        if not words.codes.size or (self.rows.find([words]) >= 0).any():
            return False
        known = [*self.file.names, *map(str, self.rows.members(slice(MOST_COMPARED)))]
        return nearest(str(words.labels().flat[0]), known) in (None, *self.file.names)

    def index(self, items: Sequence[Any]) -> Any:
        item = items[0].value if isinstance(items[0], indexing.Computed) else items[0]
        if len(items) == 1 and isinstance(item, Expr) and item.kind == TEXT and self._means_columns(item):
            names = list(map(str, conversion.labels_in(item.alone()).labels().flat))
            return self.matrix(names) if item.shape else self.column(names[0])
        selects = isinstance(item, (slice, Labels)) or (
            isinstance(item, Expr) and (item.shape or item.kind == CONDITION)
        )
        if len(items) == 1 and selects:
            rows = indexing.index(Expr(constant(np.arange(float(len(self)))), (self.rows,), place="the table"), items)
            if rows.ndim == 1 and (self.rows is None or not isinstance(item, Expr) or item.kind == CONDITION):
                table, chosen = self._copy(), conversion.integers(rows.alone(), "a row")
                table.chosen = chosen if self.chosen is None else self.chosen[chosen]
                table.rows = None if self.rows is None else self.rows.take(chosen)
                return table
        wide = self.rows is None or len(items) > self.rows.width
        whole = self.matrix(self.names, self.columns()) if wide else self.as_expression()
        return indexing.index(whole.at(self.file.origin), items)
