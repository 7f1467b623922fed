"""Fits data to the sizes and sets with which a param is declared."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from plainopt.dsl.core.arithmetic import WHERE
from plainopt.dsl.core.conditions import NO_NUMBER, Missing
from plainopt.dsl.core.linear import broadcast, concatenate, flatten, gather, positions, reshape
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.values import require_room
from plainopt.dsl.model.data import DataTable, slot
from plainopt.dsl.surface import conversion
from plainopt.dsl.surface.expr import Expr
from plainopt.dsl.surface.labels import MOST_LISTED, Column, Labels, listed, members, spelt
from plainopt.grammar.errors import ModelError

Size: TypeAlias = int | Labels | None  # None takes the data's size.


def conformed(
    value: Any, sizes: Sequence[Size], name: str, default: Expr | None, warnings: list[str], *, loose: bool
) -> Expr:
    """`loose` data come from a file, where a row, a column and a vector are not told apart."""
    origin = value.file.origin if isinstance(value, DataTable) else f"`{name}`"
    x = _from_table(value, sizes, name) if isinstance(value, DataTable) else conversion.expression(value)
    lengths = [len(size) if isinstance(size, Labels) else size for size in sizes]
    axes = tuple(size if isinstance(size, Labels) else None for size in sizes)
    own = [axis for axis in x.axes if isinstance(axis, Labels)]
    sets = [size for size in sizes if isinstance(size, Labels)]
    if (
        sets
        and len(own) == x.ndim
        and len(sets) == len(sizes)
        and sum(s.width for s in sets) == sum(s.width for s in own)
    ):
        return _matched(x, own, sets, origin, default, warnings)
    known = tuple(length for length in lengths if length is not None)
    if not x.shape and len(known) == len(sizes) and not loose:
        return x.moved(lambda node: broadcast(node, known), axes, None)
    if loose and not own and x.ndim != len(sizes) and sum(length > 1 for length in x.shape) <= 1 and len(sizes) <= 2:
        count = x.node.size
        shape = [(), (count,), (1, count) if lengths[:1] == [1] or lengths[1:] == [count] else (count, 1)][len(sizes)]
        x = x.moved(lambda node: reshape(node, shape), (None,) * len(shape), None) if sizes or count == 1 else x
    for k, (size, axis) in enumerate(zip(sizes, x.axes if x.ndim == len(sizes) else ())):
        if isinstance(size, Labels) and isinstance(axis, Labels):
            x = x[(slice(None),) * k + (size,)]
    if x.ndim != len(sizes) or any(length not in (None, found) for length, found in zip(lengths, x.shape)):
        declared = ", ".join("any" if length is None else str(length) for length in lengths) + "," * (len(sizes) == 1)
        raise ModelError(
            f"`{name}` is declared with shape ({declared}), but its data have shape {x.shape}.",
            "Supply data of that shape, or change the declaration.",
        )
    return x.moved(lambda node: node, axes, None)


def _from_table(table: DataTable, sizes: Sequence[Size], name: str) -> Expr:
    """Long, with a column for each part of a label and one for the value; or wide; or plain columns of numbers."""
    widths = [size.width for size in sizes if isinstance(size, Labels)]
    names = table.names
    if table.rows is None and widths and len(widths) == len(sizes):
        own = [column for column in names if column.casefold() in (name.casefold(), "value")]
        if len(names) == sum(widths) + 1 or (own and names.index(own[0]) >= sum(widths)):
            return table.with_key(names[: sum(widths)]).column(own[0] if own else names[-1])
        if len(sizes) == 2 and len(names) > widths[0] and (table.file.is_text(names[0]) or len(names) > len(sizes[1])):  # type: ignore[arg-type]
            table = table.with_key(names[: widths[0]])
            names = table.names
    long = len(sizes) == 1 or (table.rows is not None and table.rows.width == sum(widths) and len(widths) == len(sizes))
    if long:
        return table.column(names[0] if len(names) == 1 else name)
    return table.matrix(names, table.columns() if table.rows is not None else None)


def _matched(
    x: Expr, own: Sequence[Labels], sets: Sequence[Labels], origin: str, default: Expr | None, warnings: list[str]
) -> Expr:
    """By label. An absent label is an error only if the model uses it."""
    shape = tuple(map(len, sets))
    require_room(float(np.prod(shape, dtype=float)))
    wanted = [
        Column(column.codes.reshape([-1 if k == axis else 1 for k in range(len(sets))]), column.vocabulary)
        for axis, labels in enumerate(sets)
        for column in labels.columns
    ]
    index, absent, rest = np.zeros(shape, np.intp), np.zeros(shape, bool), wanted
    lacking: list[tuple[Labels, list[Column], Array]] = []
    for labels in own:
        found, rest, parts = labels.find(rest[: labels.width]), rest[labels.width :], rest[: labels.width]
        found = found.reshape(np.broadcast_shapes(*(part.codes.shape for part in parts)))
        index, absent = index * len(labels) + found, absent | (found < 0)
        lacking.append((labels, parts, found))
        if default is not None and len(unused := np.setdiff1d(np.arange(len(labels)), found)):
            names = listed(labels.members(unused[: MOST_LISTED + 1]), len(unused))
            warnings.append(f"{origin} has values for {names}, which its sets do not contain. They are not used.")
    gaps = np.flatnonzero(absent)
    node = flatten(x.node)
    if default is not None and len(own) > 1:  # In a wide table, an absent pair is an empty cell.
        node = WHERE(Missing()(node), conversion.numbers(default).node, node)
    if not len(gaps):
        return x.moved(lambda whole: gather(node if whole is x.node else flatten(whole), index), tuple(sets), None)

    def describe(_: object, k: int) -> str:
        labels, parts, _found = next(item for item in lacking if np.broadcast_to(item[2], shape).flat[gaps[k]] < 0)
        label = members([Column(np.broadcast_to(p.codes, shape).flat[gaps[k : k + 1]], p.vocabulary) for p in parts])[0]
        return f"{origin} has no value for {spelt(label)} ({labels.suggestion(label)} `default 0` would fill it)"

    blank = np.broadcast_to(NO_NUMBER, len(gaps))
    fill = slot(lambda _: blank, describe, blank) if default is None else conversion.numbers(default).node
    index.flat[gaps] = node.size + positions((len(gaps),))
    facts = x.facts or (default.facts if default is not None else None)
    return Expr(gather(concatenate([node, broadcast(fill, blank.shape)]), index), tuple(sets), None, facts)
