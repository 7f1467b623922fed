"""Sets that are made from data."""

from __future__ import annotations

from collections.abc import Iterable, Sized
from typing import Any

import numpy as np

from plainopt.dsl.core.limits import require_tuples
from plainopt.dsl.model.data import DataTable
from plainopt.dsl.model.saved import labels_of
from plainopt.dsl.surface import conversion
from plainopt.dsl.surface.expr import Expr
from plainopt.dsl.surface.labels import Column, Labels, without_repeats
from plainopt.dsl.surface.table import function
from plainopt.grammar.errors import ModelError


def as_set(value: Any) -> Labels:
    if isinstance(value, Labels):
        return value
    if isinstance(value, DataTable):
        return value.keys()
    if isinstance(value, Expr) and value.ndim in (1, 2):
        require_tuples(len(value))
        codes, vocabulary = conversion.labels_in(value.alone())
        return without_repeats(
            Labels([Column(part, vocabulary) for part in codes.reshape(len(codes), -1 if len(codes) else 1).T])
        )
    raise ModelError("A set is needed here.", 'Write `range(n)`, `1..n`, `{"a", "b"}` or `keys(table)`.')


def python_set(labels: Iterable[Any]) -> Labels:
    if isinstance(labels, Labels):
        return labels
    if isinstance(labels, (str, set, frozenset)) or not isinstance(labels, Iterable):
        raise ModelError("A set needs its labels in an order.", "Pass a list, such as `sorted(labels)`.")
    if isinstance(labels, Sized):
        require_tuples(len(labels))
    if hasattr(labels, "nlevels"):
        return conversion.pandas_labels(labels)
    members = [tuple(member) if isinstance(member, (list, np.ndarray)) else member for member in labels]
    parts = [part for member in members for part in (member if isinstance(member, tuple) else [member])]
    if all(
        isinstance(part, str) or (isinstance(part, (int, np.integer)) and -(2**63) <= part < 2**63) for part in parts
    ):
        return without_repeats(Labels.of(members))
    return without_repeats(labels_of(list(zip(*members)) if isinstance(members[0], tuple) else [members], "the labels"))


def _labels_along(value: Any, axis: int, user: str) -> Labels:
    axes = value.axes if isinstance(value, Expr) else ()
    if len(axes) > axis and isinstance(labels := axes[axis], Labels):
        return labels
    raise ModelError(f"`{user}` needs a table or labelled data.", 'Read the file with a header and `key="…"`.')


@function()
def keys(table: Any) -> Labels:
    """The labels of a table's rows, in their order."""
    return table.keys() if isinstance(table, DataTable) else _labels_along(table, 0, "keys")


@function()
def columns(table: Any) -> Labels:
    """The names of a table's columns, apart from its key."""
    return table.columns() if isinstance(table, DataTable) else _labels_along(table, 1, "columns")


@function()
def unique(labels: Any) -> Labels:
    """The distinct labels in a column, in the order in which they first appear."""
    codes, vocabulary = conversion.labels_in(conversion.expression(labels).alone())
    require_tuples(len(distinct := Labels([Column(codes.ravel(), vocabulary)]).distinct()))
    return distinct
