"""`x[…]`: by position, slice, index array, mask or label, for one row of a comprehension or all of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plainopt.dsl.core.limits import require_room
from plainopt.dsl.core.linear import SPARSE_FROM, Cells, gather, reshape, window
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, literal
from plainopt.dsl.surface import conversion
from plainopt.dsl.surface.expr import CONDITION, NUMBER, STRETCH, TEXT, Axis, Expr
from plainopt.dsl.surface.frames import Frame, Unroll, innermost
from plainopt.dsl.surface.labels import Column, Labels, members, spelt
from plainopt.grammar.errors import ModelError, Place


class Computed(NamedTuple):
    """An index that is not written as a number, and so never counts from the end."""

    value: Expr


class _Pick(NamedTuple):
    """Positions along one axis. With a frame, they have a first axis for its rows."""

    positions: Array
    axes: tuple[Axis, ...]
    frame: Frame | None
    paired: bool = True  # Index arrays pair up entry by entry; a slice stands alone.


def entry(x: Expr, items: Sequence[Any]) -> Expr | None:
    """`x[i, "a"]` of a variable or of data, at the speed that a Python loop needs; None for all else and for errors."""
    if x.frame is not None or x.kind != NUMBER or x.words is not None:
        return None
    bounds, rest = [], items
    for axis, length in zip(x.axes, x.node.shape):
        if isinstance(axis, Labels):
            key, rest = rest[: axis.width], rest[axis.width :]
            position = axis.positions.get(tuple(key), -1) if all(type(part) in (str, int) for part in key) else -1
        else:
            position, rest = rest[0] if rest and type(rest[0]) is int else -1, rest[1:]
        if not 0 <= position < length:
            return None
        bounds.append((position, position + 1, 1))
    return None if rest else Expr(reshape(window(x.node, tuple(bounds)), ()), (), None, x.facts)


def index(x: Expr, items: Sequence[Any]) -> Expr:
    items = list(items)
    if any(item is Ellipsis for item in items):
        at = next(k for k, item in enumerate(items) if item is Ellipsis)
        items[at : at + 1] = [slice(None)] * (x.ndim - sum(item is not None for item in items) + 1)
    if len(items) == 1 and x.ndim > 1 and not isinstance(items[0], (slice, int, Labels, type(None))):
        mask = _operand(items[0])
        if mask.kind == CONDITION and mask.shape == x.shape:
            flat = x.alone().moved(lambda node: reshape(node, (node.size,)), (None,), None)
            return index(flat, [Expr(reshape(mask.alone().node, flat.shape), None, None, mask.facts, CONDITION)])
    picks: list[range | _Pick | None] = []
    axis = 0
    while items:
        if items[0] is None:
            picks.append(items.pop(0))
            continue
        if axis == x.ndim:
            has = {0: "is a single number", 1: "has only one axis"}.get(x.ndim, f"has only {x.ndim} axes")
            raise ModelError(f"`{x.text}` {has}, so this is one index too many.", "Remove an index.")
        labels = x.axes[axis]
        pick = _by_label(x, labels, items) if isinstance(labels, Labels) else _by_position(x, axis, items.pop(0))
        picks.append(pick)
        axis += 1
    picks += [range(length) for length in x.shape[axis:]]
    return _selected(x, picks)


def _operand(item: Any) -> Expr:
    return item.value if isinstance(item, Computed) else conversion.expression(item)


def _mask(x: Expr, length: int, labels: Axis, mask: Expr) -> _Pick:
    chosen = conversion.exact(mask.alone()) == 1
    if isinstance(labels, Labels) and mask.ndim == 1 and isinstance(own := mask.axes[0], Labels):
        order = labels.order_of(own, f"`{x.text}`", f"`{mask.text}`")
        chosen = chosen if order is None else chosen[order]
    elif mask.shape != (length,):
        raise mask.error(
            f"The mask `{mask.text}` has shape {mask.shape}, but this axis of `{x.text}` has length {length}.",
            "Give one condition for each entry.",
        )
    rows = np.flatnonzero(chosen)
    return _Pick(rows, (labels.take(rows) if isinstance(labels, Labels) else None,), None)


def _by_position(x: Expr, axis: int, item: Any) -> range | _Pick:
    length = x.shape[axis]
    if isinstance(item, slice):
        return _slice(x, length, item)
    at = _operand(item)
    if at.kind == CONDITION:
        return _mask(x, length, None, at)
    if at.kind == TEXT:
        raise at.error(
            f"This axis of `{x.text}` has positions, and `{at.text}` is a label.",
            "Declare the axis by a set, or read its table with `key=`.",
        )
    number = literal(at.node)
    positions = (
        np.array(int(number))
        if type(number) is float and number.is_integer() and abs(number) < 2**62
        else conversion.integers(at, "an index")
    )
    low = 0 if isinstance(item, Computed) else -length
    if positions.size and not (low <= positions.min() and positions.max() < length):
        wrong = positions[(positions < low) | (positions >= length)].flat[0]
        raise at.error(
            f"The index `{at.text}` gives {wrong}, but this axis of `{x.text}` has positions 0 to {length - 1}.",
            "Positions count from 0. Restrict the range, or add a condition such as `if t > 0`.",
        )
    return _Pick(positions % max(length, 1) if low else positions, at.axes, at.frame)


def _slice(x: Expr, length: int, item: slice) -> range | _Pick:
    step = 1 if item.step is None else conversion.integer(_operand(item.step), "the step of a slice")
    if step == 0:
        raise ModelError("The step of a slice cannot be 0.", "Leave it out, or give another.")
    ends = [None if end is None else _operand(end) for end in (item.start, item.stop)]
    frame = innermost([end.frame for end in ends if end is not None])
    found: list[Any] = []
    for written, end in zip((item.start, item.stop), ends):
        if end is not None and end.shape:
            raise end.error(f"The end of a slice must be one number, and `{end.text}` has shape {end.shape}.")
        values = None if end is None else conversion.integers(end.lifted(frame), "the end of a slice")
        computed = values if values is not None and isinstance(written, Computed) else np.zeros(0)
        if end is not None and len(wrong := computed[(computed < 0) | (computed > length)]):
            raise end.error(
                f"The slice end `{end.text}` gives {wrong[0]}, but this axis of `{x.text}` has length {length}.",
                "Keep it between 0 and that length, with `max`, `min` or a condition.",
            )
        found.append(values)
    if frame is None:
        first, last = (None if end is None else int(end) for end in found)
        chosen = range(length)[first:last:step]
        return chosen if len(chosen) else range(0)
    start, stop = found
    if start is None or stop is None or step < 0 or min(start.min(initial=0), stop.min(initial=0)) < 0:
        raise Unroll
    counts = np.maximum(-((start - np.minimum(stop, length)) // step), 0)
    if not len(counts) or counts.min() != counts.max():
        raise Unroll
    require_room(len(counts) * int(counts[0]))
    return _Pick(start[:, None] + step * np.arange(counts[0]), (None,), frame, paired=False)


def _by_label(x: Expr, labels: Labels, items: list[Any]) -> range | _Pick:
    """Takes from `items` one index for each part of the axis's labels."""
    if isinstance(items[0], slice):
        if any(end is not None for end in (items[0].start, items[0].stop, items[0].step)):
            raise ModelError(
                f"This axis of `{x.text}` has labels, so it takes a label or a bare `:`.",
                "Use `shift`, a set or a condition.",
            )
        del items[: labels.width if x.ndim == 1 and all(isinstance(item, slice) for item in items) else 1]
        return range(len(labels))
    if isinstance(items[0], tuple) and not isinstance(items[0], Computed):
        items[:1] = items[0]
    if isinstance(subset := items[0], Labels) and subset.width == labels.width:
        del items[0]
        axes: tuple[Axis, ...] = (None if subset.positional else subset,)
        return _Pick(_found(x, labels, subset.columns, None), axes, None, paired=False)
    if (first := _operand(items[0])).kind == CONDITION:
        del items[0]
        return _mask(x, len(labels), labels, first)
    written, items[:] = items[: labels.width], items[labels.width :]
    if len(written) < labels.width or any(item is None or isinstance(item, slice) for item in written):
        raise ModelError(
            f"The labels of `{x.text}` have {labels.width} parts, and each needs an index.",
            f"To fix only some, sum over the set: `sum({x.text}[a, b] for (a, b) in … if a == …)`.",
        )
    parts = [_operand(item) for item in written]
    frame = innermost([part.frame for part in parts])
    widest = max(parts, key=lambda part: part.ndim)
    if any(part.ndim and part.shape != widest.shape for part in parts):
        raise ModelError(f"The label arrays that index `{x.text}` must have one shape.", "Take them from one table.")
    require_room(math.prod(widest.shape) * (frame.length if frame else 1))
    columns = []
    for part in parts:
        codes, vocabulary = conversion.labels_in(part.lifted(frame))
        columns.append(Column(codes.reshape(codes.shape + (1,) * (widest.ndim - part.ndim)), vocabulary))
    return _Pick(_found(x, labels, columns, parts[0].error("").place), widest.axes, frame)


def _found(x: Expr, labels: Labels, columns: Sequence[Column], place: Place | None) -> Array:
    positions = np.asarray(labels.find(columns))
    if positions.min(initial=0) < 0:
        absent = np.flatnonzero(positions < 0)[:1]
        label = members(
            [Column(np.broadcast_to(c.codes, positions.shape).flat[absent], c.vocabulary) for c in columns]
        )[0]
        raise ModelError(
            f"`{x.text}` has no entry for {spelt(label)}: that label is not in {labels.title}.",
            f"{labels.suggestion(label)} If it is rightly absent, add a condition, or `default 0` to the data.",
            place,
        )
    return positions


def _selected(x: Expr, picks: Sequence[range | _Pick | None]) -> Expr:
    """Slices and single positions cut a view; what is left is one gather over the leading axes."""
    frame = innermost([x.frame, *(pick.frame for pick in picks if isinstance(pick, _Pick))])
    arrays = [k for k, pick in enumerate(picks) if isinstance(pick, _Pick) and pick.paired and pick.axes]
    bounds: list[tuple[int, int, int]] = [(0, x.node.shape[0], 1)] if x.frame is not None else []
    axes: list[Axis] = []
    shape: list[int] = []
    sources: list[tuple[Array, int, int, bool]] = []  # Positions, the length they count in, their first axis, framed.
    own = iter(zip(x.axes, x.shape))
    paired_at, gathered = -1, 0

    def place_arrays() -> int:
        paired = [pick for k in arrays if isinstance(pick := picks[k], _Pick)]
        shapes = [pick.positions.shape[pick.frame is not None :] for pick in paired]
        try:
            common = np.broadcast_shapes(*shapes)
        except ValueError:
            raise ModelError(
                f"The index arrays of `{x.text}` pair up, but have shapes {shapes}.", "Give them one shape."
            ) from None
        axes.extend(next((pick.axes for pick, found in zip(paired, shapes) if found == common), (None,) * len(common)))
        shape.extend(common)
        return len(shape)

    # As in NumPy, index arrays that a slice separates put their axes first.
    if arrays and any(not isinstance(pick, _Pick) for pick in picks[arrays[0] : arrays[-1]]):
        paired_at = place_arrays()
    for k, pick in enumerate(picks):
        if pick is None:
            axes.append(STRETCH)
            shape.append(1)
            continue
        axis, length = next(own)
        if isinstance(pick, range):
            bounds.append((pick.start, pick.stop, pick.step))
            sources.append((np.zeros(0), len(pick), len(shape), False))
            axes.append(axis if len(pick) == length else None)
            shape.append(len(pick))
        elif pick.frame is None and not pick.axes:
            bounds.append((int(pick.positions), int(pick.positions) + 1, 1))
        else:
            bounds.append((0, length, 1))
            positions = pick.positions
            if pick.frame is not None and frame is not None and pick.frame is not frame:
                positions = positions[frame.rows_in(pick.frame)]
            if k in arrays:
                paired_at = place_arrays() if paired_at < 0 else paired_at
                first = paired_at - len(pick.axes)
            else:
                first = len(shape)
                axes.extend(pick.axes)
                shape.extend(positions.shape[positions.ndim - len(pick.axes) :])
            sources.append((positions, length, first, pick.frame is not None))
            gathered, reach = len(sources), len(shape)
    full = (() if frame is None else (frame.length,)) + tuple(shape)
    if not gathered:
        return x.moved(lambda node: reshape(window(node, tuple(bounds)), full), tuple(axes), frame)
    flat = (
        np.zeros((), np.intp) if x.frame is None or frame is None else frame.rows_in(x.frame).reshape(-1, *[1] * reach)
    )
    require_room(math.prod(picked := full[: len(full) - len(shape) + reach]))
    rows = x.node.shape[0] if x.frame is not None else 1
    for positions, length, first, framed in sources[:gathered]:
        positions = np.arange(length) if positions.dtype.kind == "f" else positions
        lead, rest = positions.shape[:framed], positions.shape[framed:]
        positions = positions.reshape(lead + (1,) * first + rest + (1,) * (reach - first - len(rest)))
        flat, rows = flat * length + positions if rows > 1 else positions + flat, rows * length
    flat = np.broadcast_to(flat, picked).ravel()
    width = math.prod(shape[reach:])

    def move(node: Node) -> Node:
        cut = window(node, tuple(bounds))
        if not node.degree and cut.ndim == 2 and width == 1 and len(flat) and cut.size > SPARSE_FROM:
            return reshape(Cells(*np.divmod(flat, cut.shape[1]))(cut), full)
        table = reshape(cut, (rows, width) if len(shape) > reach else (rows,))
        return reshape(gather(table, flat), full)

    return x.moved(move, tuple(axes), frame)
