"""Results that were saved earlier, read back as data by name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from plainopt.dsl.core.matrix import Array
from plainopt.dsl.surface.expr import Axis
from plainopt.dsl.surface.labels import Column, Labels

if TYPE_CHECKING:
    from plainopt.dsl.files import Table


class Labelled(NamedTuple):
    """Numbers with labels: a pandas Series, a dict from labels to numbers, or a saved variable."""

    values: Array
    axes: tuple[Axis, ...]
    numbered: bool = False  # The file counts the entries from 0, which may be their positions or their labels.


def labels_of(parts: list[Any], origin: str) -> Labels:
    """From columns of labels, which are integers if they all read as such."""
    from plainopt.dsl.files import as_table

    table = as_table({str(k): part for k, part in enumerate(parts)}, origin)
    return Labels([Column.of(table.labels(name)) for name in table.names], origin)


def unpacked(value: Any, origin: str) -> Any:
    """A saved result as a dict of its variables and shown values. Anything else stays as it is."""
    if isinstance(value, dict) and "format" in value and isinstance(value.get("variables"), dict):
        return {**value["variables"], **(value.get("shown") or {})}
    if isinstance(value, dict):
        return {name: _with_labels(name, value, origin) for name in value if ".labels" not in name}
    names = getattr(value, "names", ())
    if len(names) >= 2 and names == ("name", *(f"index{k + 1}" for k in range(len(names) - 2)), "value"):
        owners = Column.of(value.labels("name")).coded()
        assert owners.vocabulary
        found = {
            str(name): _member(value, owners.codes == code, origin) for code, name in enumerate(owners.vocabulary.words)
        }
        return Saved(found, value)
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


def _is_blank(rows: Table, name: str) -> bool:
    """Among labels, `NA` is one like another."""
    labels = rows.labels(name)
    return bool((labels == "" if labels.dtype == object else rows.missing(name)).all())


def _member(table: Table, chosen: Array, origin: str) -> Any:
    rows = table.take(np.flatnonzero(chosen))
    values = rows.numbers("value")
    values = values if values.imag.any() else values.real  # Another variable may have made the column complex.
    parts = [rows.labels(name) for name in table.names[1:-1] if not _is_blank(rows, name)]
    if not parts:
        return values.reshape(()) if len(values) == 1 else values
    labels = labels_of(parts, origin)
    if all(column.vocabulary and column.vocabulary.numeric for column in labels.columns):
        index = np.array([column.labels() for column in labels.columns])
        shape = tuple(index.max(axis=1) + 1)
        if index.min() == 0 and np.prod(shape, dtype=float) == len(values):
            values = values[np.argsort(np.ravel_multi_index(tuple(index), shape))].reshape(shape)
            return Labelled(values, (None,) * len(shape), numbered=True)
    return Labelled(values, (labels,))
