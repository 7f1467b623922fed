"""Results laid out in rows and columns, in a form that `--data` reads back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from plainopt.dsl.core.matrix import Array
from plainopt.dsl.files import SUMMARY
from plainopt.dsl.surface.labels import Labels
from plainopt.layouts import Entries, Record, record_entry
from plainopt.saving.spreadsheets import MOST_COLUMNS, Band, Sheet

if TYPE_CHECKING:
    from plainopt.result import Result


def is_grid(entries: Entries) -> bool:
    """Whether it is a number, a vector or a matrix without labels."""
    labelled = any(isinstance(axis, Labels) for axis in entries.axes)
    return len(entries.axes) <= 2 and entries.array.dtype != object and not labelled


def of_value(name: str, entries: Entries) -> Sheet:
    """Plain numbers if it has no labels; otherwise a column for each part of a label, and one for the value."""
    if is_grid(entries):
        return [[np.atleast_1d(entries.array)]]
    return [_row([*_indices(_width(entries)), name]), [*entries.label_parts(np.arange(entries.count)), entries.flat()]]


def of_values(values: Mapping[str, Entries]) -> Sheet:
    # Under a bare `name,value`, which anyone may write, a last row named `total` would be taken for a sum.
    width = max(*map(_width, values.values()), int(any(map(SUMMARY.fullmatch, values))))
    bands = [_row(["name", *_indices(width), "value"])]
    for name, entries in values.items():
        labels = entries.label_parts(np.arange(entries.count))
        blanks = np.full((entries.count, width - len(labels)), None)
        bands.append([np.full(entries.count, name, object), *labels, blanks, entries.flat()])
    return bands


def of_result(result: Result) -> dict[str, Sheet]:
    summary = [("status", result.status.value), ("objective", result.objective)]
    summary += [("warning", warning) for warning in result.warnings]
    sheets = {"values": of_values(result.solution | result.displayed), "summary": list(map(_row, summary))}
    if result.margins and (columns := result.margins.by_constraint()):
        sheets["constraints"] = _side_by_side("constraint", columns)
    if result.margins and (columns := result.margins.by_variable(result.solution)).keys() - {"Value"}:
        sheets["variables"] = _side_by_side("variable", columns)
    return sheets


def of_columns(columns: Mapping[str, Any]) -> Sheet:
    return [_row(columns), [cells if isinstance(cells, np.ndarray) else _objects(cells) for cells in columns.values()]]


def of_sweep(columns: Mapping[str, Any], swept: int) -> dict[str, Sheet]:
    """Columns that do not fit go on further sheets, each of which begins with the `swept` first ones."""
    items, step = list(columns.items()), MOST_COLUMNS - swept
    return {
        f"sweep {k + 1}" if k else "sweep": of_columns(dict(items[:swept] + items[start : start + step]))
        for k, start in enumerate(range(swept, len(items), step))
    }


def _side_by_side(heading: str, columns: Mapping[str, Sequence[Record]]) -> Sheet:
    """A range takes two cells."""
    ends = {title: (" from", " to") if "range" in title else ("",) for title in columns}
    bands = [_row([heading, *(title.lower() + end for title in columns for end in ends[title])])]
    for records in zip(*columns.values()):
        first = records[0]
        names = [record_entry(first, parts) for parts in first.entries.labels(np.arange(first.entries.count))]
        bands.append([_objects(names), *(record.entries.flat() for record in records)])
    return bands


def _width(entries: Entries) -> int:
    return sum(axis.width if isinstance(axis, Labels) else 1 for axis in entries.axes)


def _indices(width: int) -> list[str]:
    return [f"index{k + 1}" for k in range(width)]


def _objects(cells: Iterable[Any]) -> Array:
    return np.fromiter(cells, object)


def _row(cells: Iterable[Any]) -> Band:
    return [_objects(cells)[None, :]]
