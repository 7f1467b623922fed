"""Results that were saved earlier, read back as data by name."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from plainopt.dsl.core.matrix import Array
from plainopt.dsl.surface.expr import Axis
from plainopt.dsl.surface.labels import Column, Labels, spelt
from plainopt.grammar.errors import ModelError

if TYPE_CHECKING:
    from plainopt.dsl.files import Table


class Labelled(NamedTuple):
    """Numbers with labels: a pandas Series, a dict from labels to numbers, or a saved variable."""

    values: Array
    axes: tuple[Axis, ...]
    numbered: bool = False  # The file counts the entries from 0, which may be their positions or their labels.
    cell: Callable[[int], str] | None = None  # Says where in its file an entry stands, and what is there.


class Nested(NamedTuple):
    """A value from JSON. Whether its objects are tables, archives, labels or complex numbers, a declaration may say."""

    value: Any  # What it is where there is none.
    trees: tuple[Any, ...]


def labels_of(parts: Sequence[Any], origin: str) -> Labels:
    """From columns of labels. Text stays as it is, unless all of it is integers; dates and the like become text."""
    from plainopt.dsl.files import as_table, as_written

    def column(part: Any) -> Column:
        items = part.tolist() if isinstance(part, np.ndarray) else part
        if (kinds := set(map(type, items))) == {int} and max(map(abs, items)) >= 2**63:
            items = list(map(str, items))
        elif not kinds <= {str}:
            return Column.of(as_table({"label": part}, origin).labels("label"))
        codes, vocabulary = Column.words(items)
        return Column.of(as_written(vocabulary.words.tolist())).take(codes) if vocabulary else Column(codes)

    return Labels(list(map(column, parts)), origin)


def flattened(tree: Any, labelled: Sequence[bool], origin: str) -> Labelled | None:
    """The entries by their paths, if the tree has just these levels: objects where `labelled`, and otherwise lists."""
    from plainopt.dsl.files import as_object

    def children(item: Any, has_labels: bool) -> Any:
        item = item.tolist() if isinstance(item, np.ndarray) else getattr(item, "records", item)
        return as_object(item) if has_labels else dict(enumerate(item)) if isinstance(item, list) else item

    items: list[Any] = [tree]
    parts: list[Array] = []
    for has_labels in labelled:
        items = [children(item, has_labels) for item in items]
        if not all(isinstance(item, dict) for item in items):
            return None
        counts = list(map(len, items))
        parts = [*(part.repeat(counts) for part in parts), np.array(list(map(str, chain(*items))), object)]
        items = [child for item in items for child in item.values()]
    kinds = set(map(type, items))
    if kinds != {str} and not kinds <= {int, float, bool, complex, type(None)}:
        return None
    dtype = object if str in kinds else complex if complex in kinds else bool if kinds == {bool} else float
    return Labelled(np.array(items, dtype), (labels_of(parts, origin),))


def unpacked(value: Any, origin: str) -> Any:
    """A saved result as a dict of its variables and shown values. Anything else stays as it is."""
    from plainopt.dsl.files import as_object, is_result, saved_indices

    if is_result(value):
        return {**as_object(value["variables"]), **as_object(value.get("shown", {}))}
    if isinstance(value, dict):
        owners = {name: re.sub(r"\.labels\d+$", "", name) for name in value}
        return {
            name: _with_labels(name, value, origin)
            for name, owner in owners.items()
            if owner == name or owner not in value
        }
    names = getattr(value, "names", ())
    indices = saved_indices(names)
    folded = {name.casefold() for name in names}
    if folded == {"name", "value"} or (indices and folded > {"name", "value"}):
        codes, words = value.coded("name")
        rows = {str(name): value.take(np.flatnonzero(codes == code)) for code, name in enumerate(words)}
        return Saved({name: saved_value(own, indices, "value") for name, own in rows.items()}, value)
    return value


class Saved(dict[str, Any]):
    """The long table that `--out` writes. A user's own table may have the same header, so it is still at hand."""

    def __init__(self, members: dict[str, Any], table: Table) -> None:
        super().__init__(members)
        self.table = table


def _with_labels(name: str, archive: dict[str, Any], origin: str) -> Any:
    stored = [archive.get(f"{name}.labels{k}") for k in range(getattr(archive[name], "ndim", 0))]
    if all(labels is None for labels in stored):
        return archive[name]
    return Labelled(
        archive[name], tuple(None if labels is None else labels_of(list(labels.T), origin) for labels in stored)
    )


def saved_value(rows: Table, indices: Sequence[str], column: str) -> Any:
    """One name's rows of a saved table."""
    values = rows.numbers(column)
    if np.isnan(values).all() and not rows.missing(column).any():
        values = rows.labels(column)
    elif not values.imag.any():  # Another variable may have made the column complex.
        values = values.real
    parts = [rows.labels(name) for name in indices]
    while parts and not any(str(label).strip() for label in parts[-1]):
        parts.pop()
    if not parts:
        return values.reshape(()) if len(values) == 1 else values
    labels = labels_of(parts, rows.origin)
    if len(repeats := labels.repeats()):
        raise ModelError(
            f"{rows.origin}, row {rows.row_number(repeats[0])} repeats the label {spelt(labels.members(repeats)[0])}.",
            "Keep one of the rows.",
        )
    if all(column.vocabulary and column.vocabulary.numeric for column in labels.columns):
        index = np.array([column.labels() for column in labels.columns])
        shape = tuple(index.max(axis=1) + 1)
        if index.min() == 0 and np.prod(shape, dtype=float) == len(values):
            order = np.argsort(np.ravel_multi_index(tuple(index), shape))
            axes = (None,) * len(shape)
            return Labelled(values[order].reshape(shape), axes, True, partial(rows.take(order).describe, column))
    return Labelled(values, (labels,), cell=partial(rows.describe, column))
