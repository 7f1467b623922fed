"""Tables from Python objects. pandas is optional, so its objects are known by their attributes."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from plainopt.dsl.files.cells import text_of
from plainopt.dsl.files.columns import Array, ArrayColumn, Column, RepeatingColumn, tidy
from plainopt.dsl.files.table import Table
from plainopt.grammar.errors import ModelError


def as_table(value: object, origin: str) -> Table:
    """A DataFrame or a dict of columns as a table, whose rows count from 0 as they do in Python."""
    if isinstance(value, Mapping):
        return from_columns(value, origin, first_row=0)
    if hasattr(value, "iloc") and hasattr(value, "columns"):
        return _from_frame(value, origin)
    raise ModelError(f"{origin} is a {type(value).__name__}, not a table.", "Pass a DataFrame or a dict of columns.")


def from_columns(columns: Mapping[Any, Any], origin: str, first_row: int) -> Table:
    names, values = tuple(map(_name, columns)), list(columns.values())
    for name, column in zip(names, values):
        if not isinstance(column, list | tuple | range) and getattr(column, "ndim", None) != 1:
            raise ModelError(f"In {origin}, `{name}` is not a column.", "Give a list or a vector for each column.")
        if len(column) != len(values[0]):
            cause = f"In {origin}, column `{names[0]}` has {len(values[0])} rows but `{name}` has {len(column)}."
            raise ModelError(cause, "Make the columns equally long.")
    row_numbers = first_row + np.arange(len(values[0]) if values else 0)
    return Table(origin, names, lambda j: _column(values[j]), row_numbers)


def _from_frame(frame: Any, origin: str) -> Table:
    index, rows = frame.index, np.arange(len(frame))
    names = tuple(map(_name, frame.columns))
    index_names = tuple(_name(name) or (f"level_{k}" if k else "") for k, name in enumerate(index.names))
    if index_names == ("",) and index.dtype.kind == "i" and np.array_equal(index, rows):
        index_names = ()
    levels = [k for k, name in enumerate(index_names) if name not in names]  # `drop=False` keeps a level as a column.

    def load(j: int) -> Column:
        column = index.get_level_values(levels[j]) if j < len(levels) else frame.iloc[:, j - len(levels)]
        return _column(column)

    return Table(origin, tuple(index_names[k] for k in levels) + names, load, rows, index_names)


def _name(label: object) -> str:
    return tidy(str(text_of(label)))


def _column(values: Any) -> Column:
    if hasattr(values, "factorize") and hasattr(values, "array") and values.dtype.kind == "O":
        with suppress(TypeError):  # Its cells hold lists.
            return _repeating(values.array)
    return ArrayColumn(_array(values))


def _repeating(values: Any) -> Column:
    """A table is mostly sorted by one of its keys, and of each run of equal cells only the first need be hashed."""
    runs, strings = None, values.dtype.name == "str"
    if strings and values.dtype.storage == "python":
        cells = np.asarray(values)
        if 4 * np.count_nonzero(cells[1:1000] != cells[:-1][:999]) < min(len(cells), 1000):
            runs = np.flatnonzero(np.r_[True, cells[1:] != cells[:-1]])
    codes, distinct = (values if runs is None else values[runs]).factorize(use_na_sentinel=False)
    column = ArrayColumn(_array(distinct))
    column.is_distinct = strings and not distinct.isna().any()
    return RepeatingColumn(codes if runs is None else np.repeat(codes, np.diff(runs, append=len(values))), column)


def _array(column: Any) -> Array:
    if isinstance(column, np.ma.MaskedArray):
        column = column.tolist()
    if isinstance(column, list | tuple | range):
        # Left to itself, NumPy would turn the NaN among strings into "nan".
        numeric = all(issubclass(kind, int | float | complex | np.number) for kind in set(map(type, column)))
        return np.array(column) if numeric else np.fromiter(column, object, len(column))
    values = np.asarray(column)
    if values.dtype == object and hasattr(column, "isna"):
        return np.where(column.isna(), np.array(None), values)
    return values
