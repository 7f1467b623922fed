"""Fits data to the sizes and sets with which a param is declared."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from plainopt.dsl.core.arithmetic import WHERE
from plainopt.dsl.core.conditions import NO_NUMBER, Missing
from plainopt.dsl.core.limits import require_room
from plainopt.dsl.core.linear import broadcast, concatenate, flatten, gather, reshape
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.values import Facts, Values
from plainopt.dsl.model.data import DataTable, Stored, datum, slot
from plainopt.dsl.model.inputs import Inputs
from plainopt.dsl.model.saved import Labelled, flattened, saved_value
from plainopt.dsl.surface import conversion
from plainopt.dsl.surface.blame import not_finite
from plainopt.dsl.surface.expr import NUMBER, TEXT, Expr
from plainopt.dsl.surface.labels import Column, Labels, members, spelt
from plainopt.grammar.errors import ModelError

Size: TypeAlias = int | Labels | None  # None takes the data's size.


def conformed(
    value: Any, sizes: Sequence[Size], name: str, default: Expr | None, warnings: list[str], *, loose: bool
) -> Expr:
    """`loose` data come from a file, where a row, a column and a vector are not told apart."""
    origin = value.file.origin if isinstance(value, DataTable) else f"`{name}`"
    value = _as_saved(value, sizes, name)
    x = _from_table(value, sizes, name) if isinstance(value, DataTable) else conversion.expression(value)
    if isinstance(value, Stored) and value.numbered:
        if x.ndim == len(sizes):
            x = x.moved(lambda node: node, tuple(map(_numbers_as_labels, sizes, x.shape)), None)
        elif x.ndim == len(_parts(sizes)):
            x = x.moved(lambda node: node, tuple(Labels.of(range(length)) for length in x.shape), None)
    lengths = [len(size) if isinstance(size, Labels) else size for size in sizes]
    axes = tuple(size if isinstance(size, Labels) else None for size in sizes)
    counted = _with_positions(x, sizes)
    sets = [size for size in counted if isinstance(size, Labels)]
    x = _spelt_as(x, sets)
    own = [axis for axis in x.axes if isinstance(axis, Labels)]
    leading = list(x.axes[: len(own)]) == own and list(counted[: len(sets)]) == sets
    if sets and leading and sum(s.width for s in sets) == sum(s.width for s in own):
        x = _matched(x, own, sets, origin, default, warnings)
    elif len(sets) == 1 and x.ndim == len(sizes) and sizes[0] is sets[0] and x.axes[0] in own:
        x = _matched(x, own[:1], sets, origin, default, warnings) if own[0].width == sets[0].width else x
    known = tuple(length for length in lengths if length is not None)
    if not x.shape and len(known) == len(sizes) and not loose:
        return x.moved(lambda node: broadcast(node, known), axes, None)
    if loose and not own and x.ndim != len(sizes) and sum(length > 1 for length in x.shape) <= 1 and len(sizes) <= 2:
        count = x.node.size
        shape = [(), (count,), (1, count) if lengths[:1] == [1] or lengths[1:] == [count] else (count, 1)][len(sizes)]
        x = x.moved(lambda node: reshape(node, shape), (None,) * len(shape), None) if sizes or count == 1 else x
    for k, (size, axis) in enumerate(zip(sizes, x.axes if x.ndim == len(sizes) else ())):
        if isinstance(size, Labels) and isinstance(axis, Labels):
            x = x if axis is size else x.at(origin.strip("`"))[(slice(None),) * k + (size,)]
    if x.ndim != len(sizes) or any(length not in (None, found) for length, found in zip(lengths, x.shape)):
        declared = ", ".join("any" if length is None else str(length) for length in lengths) + "," * (len(sizes) == 1)
        raise ModelError(
            f"`{name}` is declared with shape ({declared}), but its data have shape {x.shape}.",
            "Supply data of that shape, or change the declaration.",
        )
    return x.moved(lambda node: node, axes, None)


def _parts(sizes: Sequence[object]) -> list[Column | None]:
    """For each part of an entry's index, its labels; None for a position."""
    return [part for size in sizes for part in (size.columns if isinstance(size, Labels) else [None])]


def _as_saved(value: Any, sizes: Sequence[Size], name: str) -> Any:
    """Entries by their whole index, if the file is laid out as `--out` would write a value with these sizes."""
    parts = _parts(sizes)
    if (trees := getattr(value, "trees", None)) and any(parts):

        def fitting(inputs: Inputs) -> Labelled | None:
            title, candidates = trees(inputs)
            for tree in candidates:
                found = flattened(tree, [part is not None for part in parts], title)
                if found and all(_meets(own, part) for own, part in zip(_parts(found.axes), parts) if own and part):
                    return found
            return None

        def fetch(inputs: Inputs) -> Any:
            return inputs.once(fitting, lambda: fitting(inputs))

        if value.facts.ask(lambda values: fetch(values.inputs) is not None):
            return datum(fetch, trees(value.facts.values.inputs)[0], value.facts)
    if isinstance(value, DataTable) and value.rows is None and value.chosen is None:
        from plainopt.dsl.files import saved_indices

        table, indices = value.fetch, saved_indices(value.names)
        others = [column for column in value.names if column not in indices]
        others = [column for column in others if column.casefold() == name.casefold()] or others
        if indices and len(others) == 1 and len(indices) == len(parts):
            return datum(
                lambda inputs: inputs.once((table, name), lambda: saved_value(table(inputs), indices, others[0])),
                value.file.origin,
                value.facts,
            )
    return value


def _with_positions(x: Expr, sizes: Sequence[Size]) -> Sequence[Size]:
    """Where each entry has its whole index for a label, an axis without a set is labelled 0, 1, …"""
    own = _parts(x.axes)
    if x.ndim == len(sizes) == len(own) or len(own) != len(_parts(sizes)) or not all(own):
        return sizes
    counted: list[Size] = []
    for size in sizes:
        part = own[len(_parts(counted))]
        if isinstance(size, Labels):
            counted.append(size)
        elif part and part.vocabulary and part.vocabulary.numeric and len(part.codes) and part.labels().min() == 0:
            counted.append(Labels.counting(0, part.labels().max() + 1))
        else:
            return sizes
    return counted


def _spelt_as(x: Expr, sets: Sequence[Labels]) -> Expr:
    known = [column for labels in sets for column in labels.columns]
    if not known or len(known) != len([part for part in _parts(x.axes) if part]):
        return x
    rest, axes = iter(known), list(x.axes)
    for k, axis in enumerate(axes):
        if isinstance(axis, Labels):
            columns = [_respelt(column, next(rest)) for column in axis.columns]
            if any(new is not old for new, old in zip(columns, axis.columns)):
                respelt = Labels(columns, axis.name)
                axes[k] = axis if len(respelt.repeats()) else respelt
    return x if axes == list(x.axes) else x.moved(lambda node: node, tuple(axes), None)


def _respelt(own: Column, known: Column) -> Column:
    """A label that is not known takes the spelling of the one that differs only in outer spaces or as a date."""
    ours, theirs = own.vocabulary, known.vocabulary
    assert ours and theirs
    if ours is theirs or (ours.numeric and theirs.numeric) or (met := theirs.locate(ours.words) >= 0).all():
        return own
    from plainopt.dsl.files import usual_spellings

    counts = Counter(usual := usual_spellings(theirs.words))
    meant = {spelling: word for spelling, word in zip(usual, theirs.words.tolist()) if counts[spelling] == 1}
    written = ours.words.tolist()
    words = [
        word if is_known else meant.get(spelling, word)
        for word, is_known, spelling in zip(written, met, usual_spellings(ours.words))
    ]
    return own if words == written else Column.words(words).take(own.codes).coded()


def _meets(own: Column, known: Column) -> bool:
    """Whether the two have a label in common, or neither has any."""
    return bool((_respelt(own, known).codes_in(known) >= 0).any()) or not len(own.codes) + len(known.codes)


def _numbers_as_labels(size: Size, length: int) -> Labels | None:
    """0, 1, … are labels to a set that has just these members, in whatever order, or that has some and another size."""
    if not isinstance(size, Labels):
        return None
    shared = len(set(map(str, size.members())) & set(map(str, range(length))))
    if shared == length or (shared and len(size) != length):
        return Labels.of(range(length))
    return None


def _from_table(table: DataTable, sizes: Sequence[Size], name: str) -> Expr:
    """Long, with a column for each part of a label and one for the value; or wide; or plain columns of numbers."""
    widths = [size.width for size in sizes if isinstance(size, Labels)]
    names = table.names
    across = table.columns().columns[0]
    heads = [isinstance(size, Labels) and size.width == 1 and _meets(across, size.columns[0]) for size in sizes]
    if table.rows is None and len(sizes) == 2 and heads == [True, False] and isinstance(sizes[1], int | None):
        return table.matrix(names, table.columns()).T  # A dict from each label to its row.
    if table.rows is None and sizes and isinstance(first := sizes[0], Labels):
        own = [column for column in names if column.casefold() in (name.casefold(), "value")]
        is_long = len(names) == sum(widths) + 1 or (own and names.index(own[0]) >= sum(widths))
        if is_long and len(widths) == len(sizes) and not any(heads[1:]):
            return table.with_key(names[: sum(widths)]).column(own[0] if own else names[-1])
        if len(names) > first.width and _begins_with_labels(table, sizes[1:2]):
            _refuse_missed_header(table, first, sizes[-1])
            table = table.with_key(names[: first.width])
            names = table.names
    long = len(sizes) == 1 or (table.rows is not None and table.rows.width == sum(widths) and len(widths) == len(sizes))
    if long:
        return table.column(names[0] if len(names) == 1 else name)
    counted = names == [str(k) for k in range(len(names))]  # As a DataFrame's columns are, unless they are named.
    if counted and not (sizes and isinstance(last := sizes[-1], Labels) and all(column in last for column in names)):
        return table.matrix(names)
    return table.matrix(names, table.columns())


def _refuse_missed_header(table: DataTable, down: Labels, across: Size) -> None:
    """Without a header the columns are numbered, and those numbers might pass for labels."""
    file = table.file
    numbered = table.names == [str(k + 1) for k in range(len(file.names))]
    if not (numbered and len(file) and down.width == 1 and isinstance(across, Labels)):
        return
    corner, *others = (file.labels(name)[:1].tolist()[0] for name in file.names)
    if corner not in down and all(cell in across for cell in others):
        row = file.row_number(0)
        raise ModelError(
            f"Row {row} of {file.origin} is read as data, but it looks like the names of the columns.",
            f'If it is, add `key="{corner}"` or `header={row}` to `read`. If not, add a header.',
        )


def _begins_with_labels(table: DataTable, across: Sequence[Size]) -> bool:
    """Whether the first column is text, or is one more than the second axis has room for."""
    room = [size if isinstance(size, int) else len(size) for size in across if size is not None]
    return table.column(table.names[0]).kind == TEXT or any(len(table.names) > length for length in room)


def _matched(
    x: Expr, own: Sequence[Labels], sets: Sequence[Labels], origin: str, default: Expr | None, warnings: list[str]
) -> Expr:
    """The leading axes, by label. An absent label is an error only if the model uses it."""
    shape, trailing = tuple(map(len, sets)), x.shape[len(own) :]
    axes = (*sets, *x.axes[len(own) :])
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
        if default is not None and len(unused := np.delete(np.arange(len(labels)), found[found >= 0])):
            names = labels.listed(unused)
            warnings.append(f"{origin} has values for {names}, which its sets do not contain. They are not used.")
    gaps = np.flatnonzero(absent)
    rows = (math.prod(x.shape[: len(own)]), *trailing)
    if default is not None and len(own) > 1:  # In a wide table, an absent pair is an empty cell.
        x = Expr(WHERE(Missing()(x.node), default.node, x.node), x.axes, None, x.facts or default.facts)
    if not len(gaps):
        return x.moved(lambda node: gather(reshape(node, rows), index), axes, None)

    def absence(k: int) -> tuple[str, str]:
        labels, parts, _found = next(item for item in lacking if np.broadcast_to(item[2], shape).flat[gaps[k]] < 0)
        label = members([Column(np.broadcast_to(p.codes, shape).flat[gaps[k : k + 1]], p.vocabulary) for p in parts])[0]
        return f"{origin} has no value for {spelt(label)}", labels.suggestion(label)

    def describe(_: object, position: int) -> str:
        return "{} ({} `default 0` would fill it)".format(*absence(position // math.prod(trailing)))

    if x.kind == TEXT:
        cause, suggestion = absence(0)
        raise ModelError(f"{cause}.", suggestion)
    blank = np.broadcast_to(NO_NUMBER, (len(gaps), *trailing))
    fill = slot(lambda _: blank, describe, blank) if default is None else default.node
    index.flat[gaps] = rows[0] + np.arange(len(gaps))
    node = gather(concatenate([reshape(x.node, rows), broadcast(fill, blank.shape)]), index)
    return Expr(node, axes, None, x.facts or (None if default is None else default.facts), x.kind)


def python_param(name: str, sizes: Sequence[Size] | None, default: float | None, facts: Facts) -> Expr:
    """A model that is built in Python cannot be built again, so each solve's data are matched to the labels it has."""

    def fitted(facts: Facts, sizes: Sequence[Size] | None) -> Expr:
        found = datum(lambda inputs: inputs.given(name), f"`{name}`", facts)
        if sizes is None:
            return (
                found.matrix(found.names, found.columns())
                if isinstance(found, DataTable)
                else conversion.expression(found)
            )
        filler = None if default is None else conversion.expression(default)
        inputs = facts.values.inputs
        return conformed(found, sizes, name, filler, inputs.notes, loose=inputs.file_of(name) is not None)

    first = fitted(trial := Facts(facts.values), sizes)
    if first.kind != NUMBER or not any(isinstance(axis, Labels) for axis in first.axes):
        return fitted(facts, sizes)
    declared = [axis if isinstance(axis, Labels) else length for axis, length in zip(first.axes, first.shape)]

    def load(inputs: Inputs) -> Array:
        return (values := Values(inputs))(fitted(Facts(values), declared).node)

    def describe(inputs: Inputs, position: int) -> str:
        values = Values(inputs)
        cell = reshape(gather(flatten(fitted(Facts(values), declared).node), np.array([position])), ())
        return not_finite(cell, values, {}, name).cause.removesuffix(", and the model uses it.")

    return Expr(slot(load, describe, trial.values(first.node)), first.axes, None, facts)
