"""Arrays with their axes, laid out as users get them: numbers, nested lists and objects, or rows by label."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from plainopt.dsl.core.matrix import Array
from plainopt.dsl.model.problem import Named
from plainopt.dsl.surface.expr import Axis
from plainopt.dsl.surface.labels import Labels

Order = tuple[Sequence[str], Sequence[str]]


class Entries(NamedTuple):
    """The last axis of `array` may be one more than `axes` has, for a pair such as `[low, high]`."""

    array: Array
    axes: tuple[Axis, ...]

    def python(self) -> Any:
        return self.array.item() if not self.array.shape else self.array

    def json(self) -> Any:
        return _nested(_plain(self.array), self.axes)

    def label_parts(self, rows: Array) -> list[Array]:
        """For entries by their flat position: an array for each part of their labels, or of their indices."""
        indices = np.unravel_index(rows, self.array.shape[: len(self.axes)]) if self.axes else ()
        parts: list[Array] = []
        for axis, index in zip(self.axes, indices):
            parts += [column.take(index).labels() for column in axis.columns] if isinstance(axis, Labels) else [index]
        return parts

    def labels(self, rows: Array) -> list[tuple[Any, ...]]:
        """The same, as a tuple for each entry."""
        return list(zip(*(part.tolist() for part in self.label_parts(rows)))) if self.axes else [()] * len(rows)

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod(self.array.shape[: len(self.axes)])

    def flat(self) -> Array:
        return self.array.reshape(self.count, *self.array.shape[len(self.axes) :])

    def pandas(self, name: str) -> Any:
        import pandas as pd

        def index(axis: Axis, length: int) -> Any:
            if not isinstance(axis, Labels):
                return pd.RangeIndex(length)
            parts = [column.labels() for column in axis.columns]
            return (
                pd.Index(parts[0], name=axis.name.strip("`") if axis.name.startswith("`") else None)
                if len(parts) == 1
                else pd.MultiIndex.from_arrays(parts)
            )

        if len(self.axes) == 2:
            return pd.DataFrame(self.array, *map(index, self.axes, self.array.shape))
        if len(self.axes) > 2:
            return pd.Series(self.flat(), pd.MultiIndex.from_tuples(self.labels(np.arange(self.count))), name=name)
        return pd.Series(self.flat(), index(self.axes[0], self.count) if self.axes else None, name=name)


def record_entry(record: Record, parts: Sequence[Any]) -> str:
    return with_link(entry_name(record.name, (*record.label, *parts)), record.link)


def with_link(name: str, link: int | None) -> str:
    return name if link is None else f"{name} (link {link + 1})"


def entry_name(name: str, parts: Sequence[Any]) -> str:
    return f"{name}[{', '.join(map(str, parts))}]" if parts else name


def _plain(array: Array) -> Any:
    if array.dtype.kind == "c":
        pair = np.frompyfunc(lambda re, im: {"re": re, "im": im}, 2, 1)(
            *(np.array(_plain(p), object) for p in (array.real, array.imag))
        )
        return pair.tolist() if isinstance(pair, np.ndarray) else pair
    if array.dtype.kind != "f" or np.isfinite(array).all():
        return array.tolist()
    return np.where(np.isfinite(array), array.astype(object), None).tolist()  # type: ignore[call-overload]


def _nested(values: Any, axes: Sequence[Axis]) -> Any:
    """Nested lists, with objects in place of those that run along labels."""
    while axes and not isinstance(axes[-1], Labels):
        axes = axes[:-1]
    keys = [list(map(str, axis)) if isinstance(axis, Labels) and axis.width == 1 else None for axis in axes]

    def nest(items: Any, depth: int) -> Any:
        if depth + 1 < len(axes):
            items = [nest(item, depth + 1) for item in items]
        if (own := keys[depth]) is not None:
            return dict(zip(own, items))
        return keyed(zip(axis, items)) if isinstance(axis := axes[depth], Labels) else items

    return nest(values, 0) if axes else values


def keyed(pairs: Iterator[tuple[Any, Any]]) -> dict[str, Any]:
    """A tuple's parts nest."""
    found: dict[str, Any] = {}
    for label, value in pairs:
        inner = found
        if isinstance(label, tuple):
            for part in label[:-1]:
                inner = inner.setdefault(str(part), {})
            label = label[-1]
        inner[str(label)] = value
    return found


class Record(NamedTuple):
    """A constraint's entries. A chain has a record for each link, and so has each label if their shapes differ."""

    name: str
    link: int | None
    label: tuple[Any, ...]
    entries: Entries


def records(values: Mapping[str, Entries]) -> list[Record]:
    return [Record(name, None, (), entries) for name, entries in values.items()]


def grouped(records: Sequence[Record], *, json: bool) -> dict[str, Any]:
    """By name. A chain gives a list, with one item for each link."""
    groups: dict[str, dict[int | None, list[tuple[Any, Any]]]] = {}
    for name, link, label, entries in records:
        item = label[0] if len(label) == 1 else label, entries.json() if json else entries.python()
        groups.setdefault(name, {}).setdefault(link, []).append(item)
    found = {}
    for name, links in groups.items():
        values = [own[0][1] if own[0][0] == () else keyed(iter(own)) if json else dict(own) for own in links.values()]
        found[name] = values[0] if None in links else values
    return found


class Naming:
    """Puts arrays that come by id under the user's names.

    A model from an MPS or LP file has a name for each entry: `order` then holds the file's columns and its rows.
    """

    def __init__(self, names: Mapping[int, Named], order: Order | None = None) -> None:
        self.names, self.order = names, order

    def variables(self, arrays: Mapping[int, Array]) -> dict[str, Entries]:
        return {record.name: record.entries for record in self._records(arrays, 0, 0.0)}

    def constraints(self, arrays: Mapping[int, Array], idle: float | tuple[float, float] = 0.0) -> list[Record]:
        """`idle` is for the entries whose limit is infinite."""
        return self._records(arrays, 1, idle)

    def _records(self, arrays: Mapping[int, Array], kind: int, idle: float | tuple[float, float]) -> list[Record]:
        records = []
        for id, array in arrays.items():
            named = self.names[id]
            if named.rows is not None:
                whole = np.full((math.prod(named.shape), *np.shape(idle)), idle, array.dtype)
                whole[named.rows] = array
                array = whole.reshape(named.shape + np.shape(idle))
            records.append(Record(named.name, named.link, _label(named), Entries(np.asarray(array + 0.0), named.axes)))
        if self.order is None:
            return records
        position = {name: k for k, name in enumerate(self.order[kind])}
        single = [
            Record(str(parts[0]), link, (), Entries(np.asarray(value), ()))
            for _, link, _, entries in records
            for parts, value in zip(entries.labels(np.arange(entries.count)), entries.flat())
        ]
        return sorted(single, key=lambda record: position.get(record.name, 0))

    def entries(self, id: int, rows: Array) -> list[str]:
        """The names of some entries, by their flat position."""
        named = self.names[id]
        labels = Entries(np.broadcast_to(0, named.shape), named.axes).labels(
            rows if named.rows is None else named.rows[rows]
        )
        return [
            entry_name(named.name, (*_label(named), *parts)) if self.order is None else str(parts[0])
            for parts in labels
        ]

    def whole(self, id: int) -> str:
        return entry_name(self.names[id].name, _label(self.names[id]))


def _label(named: Named) -> tuple[Any, ...]:
    return () if named.label is None else named.label if isinstance(named.label, tuple) else (named.label,)
