"""From what users pass (numbers, arrays, lists, pandas objects) to expressions, and back to plain values."""

from __future__ import annotations

import datetime
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from plainopt.dsl.core.conditions import Missing
from plainopt.dsl.core.limits import require_room
from plainopt.dsl.core.linear import stack
from plainopt.dsl.core.matrix import Array, is_sparse
from plainopt.dsl.core.tree import Constant, Node, constant, literal
from plainopt.dsl.core.values import NeedsSolution, dense
from plainopt.dsl.surface.blame import not_finite
from plainopt.dsl.surface.expr import CONDITION, NUMBER, STRETCH, TEXT, TRANSPOSED, Axis, Expr, Operand, Relation
from plainopt.dsl.surface.frames import innermost
from plainopt.dsl.surface.labels import Column, Labels, spelt, without_repeats
from plainopt.grammar.errors import ModelError, too_large

EXACT_BELOW = 2**53  # Larger integers lose digits in floating point.
LARGEST_COPIED = 10**5  # A list of larger arrays is built only if it is used.


def expression(value: Any) -> Expr:
    """Arrays are copied, so the expression keeps the numbers that they hold now."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, (bool, np.bool_)):
        return Expr(constant(float(value)), kind=CONDITION)
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise too_large("This integer")
    if isinstance(value, (int, float, complex, np.number)):
        return Expr(constant(value), (), place=f"{value:g}")
    if isinstance(value, str):
        column = Column.words([value])
        return Expr.of_labels(Column(column.codes.reshape(()), column.vocabulary)).at(spelt(value))
    if isinstance(value, datetime.date):  # As a table's dates are labelled.
        return expression(str(value).removesuffix(" 00:00:00"))
    if isinstance(value, Mapping):
        entries = [(key, expression(item)) for key, item in leaves(value)]
        keys = [(record.TUPLE, key, None) if len(key) > 1 else key[0] for key, _ in entries]
        pairs = [part for key, (_, x) in zip(keys, entries) for part in (key, x.record)]
        return _unless_constant(labelled(entries), record.MAPPING, pairs)
    if isinstance(value, Relation):
        left, right = value.left, value.right
        return operators.compare(left, value.operator, right).noted(value.operator, left.record, right.record)
    if isinstance(value, Labels) and value.width == 1:
        return Expr.of_labels(value.columns[0], (None if value.positional else value,)).at(
            value.name.strip("`") or None
        )
    if hasattr(value, "as_expression"):
        return value.as_expression()  # type: ignore[no-any-return]
    if is_sparse(value):
        return Expr(constant(numeric(value).copy()), place="the sparse matrix")
    if (axes := pandas_axes(value)) is not None:
        name = value.name if value.ndim == 1 else None
        return expression(value.to_numpy()).moved(lambda node: node, axes, None).at(str(name or "the table"))
    if isinstance(value, (list, tuple)) and not all(isinstance(item, (int, float)) for item in value):
        items = [expression(item) for item in value]
        return _unless_constant(array_of(items), record.LIST, [item.record for item in items])
    if isinstance(value, range):
        require_room((value.stop - value.start) // value.step)
    array = np.asarray(value) if isinstance(value, (list, tuple, range)) or hasattr(value, "__array__") else None
    if array is None:
        kind = type(value).__name__.lower()
        kind = {"labels": "a set of tuples", "nonetype": "`None`"}.get(kind, f"a {kind}")
        raise ModelError(f"Numbers are needed here, and this is {kind}.", "Use a number, an array or a variable.")
    if array.dtype.kind in "OUS":
        return expression(array.tolist()) if array.shape or isinstance(array.item(), (Expr, str)) else _refuse(array)
    # NumPy keeps no record of `c[None, :]`, so there any axis of length 1 counts as inserted on purpose.
    inserted = isinstance(value, np.ndarray) and array.ndim > 1
    axes = tuple([STRETCH if inserted and length == 1 else None for length in array.shape])
    kind = CONDITION if array.dtype == bool else NUMBER
    return Expr(
        constant(numeric(array if array is not value else dense(array).copy("K"))), axes, kind=kind, place="the array"
    )


def _unless_constant(x: Expr, operation: str, operands: Sequence[Any]) -> Expr:
    """Numbers alone are written out as one array."""
    return x if x.kind == TEXT or type(x.node.op) is Constant else x.noted(operation, *operands)


def _refuse(value: Array) -> NoReturn:
    raise ModelError(f"Numbers are needed here, and this holds {value.dtype} values.", "Convert them to float.")


def numeric(value: Any) -> Any:
    """As float64 or complex128, with no copy where it is that already."""
    if value.dtype.kind not in "biufc":
        _refuse(value)
    dtype = complex if value.dtype.kind == "c" else float
    if is_sparse(value):
        from scipy.sparse import csc_array, csr_array

        compressed = csc_array if value.format == "csc" else csr_array
        return compressed(value, dtype=dtype) if value.ndim == 2 else value.toarray().astype(dtype)
    return np.asarray(np.ma.filled(dense(value).astype(dtype, copy=False), np.nan))


def pandas_axes(value: Any) -> tuple[Axis, ...] | None:
    """The labels of a Series or DataFrame. An index that merely counts from 0 gives positions."""
    if not (hasattr(value, "axes") and hasattr(value, "to_numpy")):
        return None
    return tuple(
        [
            None
            if type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)
            else pandas_labels(index)
            for index in value.axes
        ]
    )


def pandas_labels(index: Any) -> Labels:
    from plainopt.dsl.files import as_table

    levels = as_table({str(k): index.get_level_values(k) for k in range(index.nlevels)}, "the index")
    labels = Labels([Column.of(levels.labels(name)) for name in levels.names], "the index")
    if len(repeats := labels.repeats()):
        raise ModelError(
            f"The index holds {spelt(labels.members(repeats[:1])[0])} twice.", "Keep one row for each label."
        )
    return labels


def array_of(items: Sequence[Expr]) -> Expr:
    """`[a, b, …]`."""
    if not items:
        return Expr(constant(np.zeros(0)))
    for item in items:
        if item.shape != items[0].shape:
            raise item.error(
                f"The items of a list must have one shape, but `{items[0].text}` has shape {items[0].shape}"
                f" and `{item.text}` has shape {item.shape}.",
                "Make the rows equally long, or join vectors end to end with `hstack`.",
            )
    frame = innermost([item.frame for item in items])
    if any(item.kind == TEXT for item in items):
        return Expr.of_labels(_labels_of(items))
    kind = CONDITION if all(item.kind == CONDITION for item in items) else NUMBER
    nodes, axes, frame, facts = operators.aligned([numbers(item).lifted(frame) for item in items], "A list")
    arrays = [op.array for node in nodes if isinstance(op := node.op, Constant) and not is_sparse(op.array)]
    if frame is None and len(arrays) == len(nodes) and nodes[0].size <= LARGEST_COPIED:
        require_room(len(nodes) * nodes[0].size)
        listed = Expr(constant(array := np.array(arrays)), (None, *axes), None, facts, kind)
        if any(item.words for item in items) and np.abs(array).max(initial=0) >= EXACT_BELOW and not (array % 1).any():
            listed.words = Expr.of_labels(_labels_of(items)).words
        return listed
    return Expr(stack(nodes, int(frame is not None)), (None, *axes), frame, facts, kind)


def _labels_of(items: Sequence[Expr]) -> Column:
    require_room(len(items) * items[0].node.size)
    words = np.array([labels_in(item.alone()).labels().tolist() for item in items], object)
    column = Column.words(words.ravel().tolist())
    return Column(column.codes.reshape(words.shape), column.vocabulary)


def long_integer(number: int) -> Expr:
    """As a label it needs all its digits, and past 64 bits it is text, as it is in a table."""
    words = Expr.of_labels(Column(np.array(number))).words if number < 2**63 else expression(str(number)).words
    return Expr(constant(number), (), words=words)


def leaves(mapping: Mapping[Any, Any], above: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The keys of nested mappings join into tuples, so the inner ones need not agree."""
    for key, value in mapping.items():
        key = above + (key if isinstance(key, tuple) else (key,))
        yield from leaves(value, key) if isinstance(value, Mapping) else [(key, value)]


def labelled(entries: Sequence[tuple[tuple[Any, ...], Expr]]) -> Expr:
    """`{"a": 1, "b": 2}`, from the parts of each label and its value."""
    labels = without_repeats(Labels.of([key if len(key) > 1 else key[0] for key, _ in entries]))
    values = array_of([value for _, value in entries])
    return values.moved(lambda node: node, (labels, *values.axes[1:]), values.frame)


def numbers(value: Operand) -> Expr:
    """An operand of arithmetic."""
    x = value if isinstance(value, Expr) else expression(value)
    if x.kind == TEXT:
        raise x.error(f"`{x.text}` is text, and numbers are needed here.", "Use it as an index, as in `cost[p]`.")
    if x.kind == TRANSPOSED:
        raise x.error(
            f"`{x.text}` is a transposed vector, which can only stand on the left of `@`.",
            "Leave out the transposition, or write `outer(x, y)` for the outer product.",
        )
    return x


def real_numbers(value: Operand, user: str) -> Expr:
    x = numbers(value)
    if x.node.complex:
        raise x.error(f"{user} needs real numbers, and `{x.text}` is complex.", "Apply `real` or `abs` to it first.")
    return x


def exact(x: Expr, node: Node | None = None) -> Array:
    """The numbers themselves, for a size, an index or a condition."""
    try:
        value = x.known().exact(node or x.node)
    except NeedsSolution as error:
        raise error.at(x.error("").place) from None
    if value.dtype.kind != "i" and not np.isfinite(value).all():
        raise not_finite(x.node, x.known().values, {}, f"`{x.text}`").at(x.error("").place)
    return value


def integers(value: Operand, role: str) -> Array:
    x = real_numbers(value, role.capitalize())
    found = exact(x)
    whole = np.rint(found)
    if (wrong := np.abs(whole) > EXACT_BELOW).any():
        raise x.error(
            f"`{x.text}` gives {found[wrong].flat[0]:g}, and past 9e15 a computed number is too inexact for {role}.",
            "Check its value. Write a long label in quotes.",
        )
    # 0.1 * 30 is a whole number to its writer.
    if (wrong := np.abs(found - whole) > 1e-12 * np.abs(whole)).any():
        raise x.error(
            f"{role.capitalize()} must be a whole number, but `{x.text}` gives {found[wrong].flat[0]:g}.",
            "Use an expression that comes out whole, such as `(n - n % 2) / 2`.",
        )
    return np.asarray(whole, np.int64)


def integer(value: Operand, role: str, least: int | None = None) -> int:
    x = expression(value).alone()
    if x.shape:
        raise x.error(
            f"{role.capitalize()} must be one number, but `{x.text}` has shape {x.shape}.", "Give one number."
        )
    number = literal(x.node)
    found = int(number) if type(number) is float and number.is_integer() else int(integers(x, role))
    if least is not None and found < least:
        raise x.error(
            f"{role.capitalize()} must be at least {least}, but `{x.text}` gives {found}.", "Check its value."
        )
    return found


def switch(value: Operand, role: str) -> bool:
    return bool(integer(value, role))


def word(value: Any, role: str) -> str:
    x = expression(value).alone()
    if x.kind != TEXT or x.shape:
        raise x.error(f"{role.capitalize()} must be text.", "Put it in quotes.")
    return str(labels_in(x).labels())


def labels_in(x: Expr) -> Column:
    if x.words is None:
        return Column(integers(x, "a label"))
    codes, vocabulary = x.words()
    found = x.known().exact(codes)
    if vocabulary is None or found.min(initial=0) >= 0:
        return Column(found.astype(np.int64, copy=False), vocabulary)
    empty = not_finite(x.node, x.known().values, {}, f"`{x.text}`", lambda value: Missing().value(value) == 1)
    raise empty.at(x.error("").place)


from plainopt.dsl.surface import operators, record  # noqa: E402
