"""The operators of the language, and the rule by which operands' shapes and labels must agree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plainopt.dsl.core import arithmetic, products
from plainopt.dsl.core.conditions import Compare, Logic, Missing, Remainder
from plainopt.dsl.core.linear import gather, reshape, swap_last
from plainopt.dsl.core.tree import Atom, Node, constant, literal
from plainopt.dsl.core.values import Facts, Values
from plainopt.dsl.surface import conversion
from plainopt.dsl.surface.expr import CONDITION, NUMBER, STRETCH, TEXT, TRANSPOSED, Axis, Expr, Operand
from plainopt.dsl.surface.frames import Frame, innermost
from plainopt.dsl.surface.labels import Labels
from plainopt.grammar.errors import ModelError, too_large


def aligned(operands: Sequence[Expr], user: str) -> tuple[list[Node], tuple[Axis, ...], Frame | None, Facts | None]:
    """Nodes that NumPy's broadcasting pairs as the language does, and the axes, frame and facts of the result."""
    frame, facts, first = None, None, None
    nodes = []
    for x in operands:
        facts = facts or x.facts
        # Labels keep the order of a variable's set, on whichever side the data stand.
        if x.axes and (first is None or (x.node.degree and not first.node.degree)):
            first = x
        if x.frame is not None:
            frame = innermost([frame, x.frame])
    axes, lengths = ([], []) if first is None else (list(first.axes), list(first.shape))
    for x in operands:
        node = x.node if x.frame is None else x.lifted(frame).node
        if x.axes and first is not None and x is not first:
            if x.ndim != len(axes):
                raise _mismatch(first, x, operands, user)
            for k, (axis, length) in enumerate(zip(x.axes, x.shape)):
                if isinstance(own := axes[k], Labels) and isinstance(axis, Labels):
                    order = own.order_of(axis, f"`{first.text}`", f"`{x.text}`")
                    node = node if order is None else gather(node, order, x.lead + k)
                elif length != lengths[k] and STRETCH not in (own, axis):
                    raise _mismatch(first, x, operands, user)
                elif axis is not STRETCH and not isinstance(own, Labels) and (length != 1 or lengths[k] == 1):
                    axes[k], lengths[k] = axis, length
                elif own is STRETCH and axis is not STRETCH:
                    axes[k] = axis
        nodes.append(node)
    if frame is not None and axes:
        column = (frame.length,) + (1,) * len(axes)
        nodes = [
            reshape(node, column) if x.frame is not None and not x.axes else node for node, x in zip(nodes, operands)
        ]
    return nodes, tuple(axes), frame, facts


def _mismatch(one: Expr, other: Expr, operands: Sequence[Expr], user: str) -> ModelError:
    a, b = operands if len(operands) == 2 else (one, other)
    wide, narrow = (a, b) if a.ndim >= b.ndim else (b, a)
    mend = "Give both sides the same shape."
    if wide.ndim == 2 and narrow.ndim == 1:
        if wide.shape == (narrow.shape[0], 1):
            mend = f"Write `{wide.text}[:, 0]` to take its one column as a vector."
        elif wide.shape == (1, narrow.shape[0]):
            mend = f"Write `{wide.text}[0, :]` to take its one row as a vector."
        elif narrow.shape[0] in wide.shape:
            axes, what = ("[None, :]", "row") if narrow.shape[0] == wide.shape[1] else ("[:, None]", "column")
            mend = f"Write `{narrow.text}{axes}` to use it with every {what}."
    elif a.ndim == b.ndim and 1 in a.shape + b.shape:
        mend = "Only an axis inserted on purpose, as in `c[None, :]` or by `keepdims=true`, stretches."
    if user == "`*`" and a.shape[-1] == b.shape[0] and max(a.ndim, b.ndim) == 2:
        mend = f"Write `{a.text} @ {b.text}` for the matrix product. {mend}"
    return ModelError(
        f"{user} works entry by entry, but `{a.text}` has shape {a.shape} and `{b.text}` has shape {b.shape}.", mend
    )


def entrywise(atom: Any, operands: Sequence[Operand], user: str, kind: str = NUMBER) -> Expr:
    nodes, axes, frame, facts = aligned([conversion.numbers(x) for x in operands], user)
    return Expr(atom(*nodes), axes, frame, facts, kind)


def add(terms: Sequence[Operand], signs: Sequence[int] | None = None) -> Expr:
    given = [conversion.expression(term) for term in terms]
    if all(x.kind == TRANSPOSED for x in given):
        return _as_row(add([as_vector(x) for x in given], signs))
    return entrywise(lambda *nodes: arithmetic.add(nodes, signs), given, "A sum or difference")


def as_vector(value: Operand) -> Expr:
    x = conversion.expression(value)
    return Expr(x.node, x.axes, x.frame, x.facts, place=x.place) if x.kind == TRANSPOSED else x


def _as_row(x: Expr) -> Expr:
    return Expr(x.node, x.axes, x.frame, x.facts, TRANSPOSED)


def _scaled(atom: Any, left: Operand, right: Operand, user: str) -> Expr:
    a, b = conversion.expression(left), conversion.expression(right)
    if (a.kind == TRANSPOSED and not b.axes) or (b.kind == TRANSPOSED and not a.axes):
        return _as_row(entrywise(atom, [as_vector(a), as_vector(b)], user))
    return entrywise(atom, [a, b], user)


def multiply(left: Operand, right: Operand) -> Expr:
    return _scaled(arithmetic.multiply, left, right, "`*`")


def divide(left: Operand, right: Operand) -> Expr:
    return _scaled(arithmetic.divide, left, right, "`/`")


def remainder(left: Operand, right: Operand) -> Expr:
    return entrywise(Remainder(), [conversion.real_numbers(x, "`%`") for x in (left, right)], "`%`")


def power(base: Operand, exponent: Operand) -> Expr:
    from plainopt.dsl.atoms.elementwise import GeneralPower

    x, p = conversion.numbers(base), conversion.numbers(exponent)
    number = literal(p.node)
    if number == -1 and x.ndim == 2 and x.shape[0] == x.shape[1]:
        raise ModelError(
            f"`{x.text}^-1` could mean the inverse of the matrix or the reciprocal of each entry.",
            f"Write `solve({x.text}, b)` to apply the inverse, or `1 / {x.text}` for the reciprocals.",
        )
    if isinstance(number, float) and isinstance(written := literal(x.node), float) and written > 0:
        try:
            return x.with_node(constant(written**number), ())
        except OverflowError:
            raise too_large(f"{written:.10g}^{number:.10g}") from None
    if isinstance(number, float) and np.isfinite(number):
        return x.with_node(arithmetic.power(x.node, number), x.axes)
    return entrywise(GeneralPower(), [x, p], "`^`")


def transposed(x: Expr, *, conjugated: bool) -> Expr:
    plain = conversion.numbers(as_vector(x))
    node = arithmetic.conjugate(plain.node) if conjugated else plain.node
    if x.ndim >= 2:
        return x.with_node(swap_last(node), (*x.axes[:-2], x.axes[-1], x.axes[-2]))
    result = x.with_node(node, x.axes)
    return _as_row(result) if x.ndim == 1 and x.kind != TRANSPOSED else result


def matmul(left: Operand, right: Operand) -> Expr:
    a, b = conversion.numbers(as_vector(left)), conversion.numbers(right)
    shapes = f"`{a.text}` has shape {a.shape} and `{b.text}` has shape {b.shape}"
    if not a.axes or not b.axes:
        raise ModelError(f"`@` needs two arrays, but {shapes}.", "Write `*` to multiply by a number.")
    inner = max(b.ndim - 2, 0)
    own, other = a.axes[-1], b.axes[inner]
    if isinstance(own, Labels) and isinstance(other, Labels):
        if (order := own.order_of(other, f"`{a.text}`", f"`{b.text}`")) is not None:
            b = b.with_node(gather(b.node, order, b.lead + inner), b.axes)
    elif a.shape[-1] != b.shape[inner]:
        turned = a.ndim == 2 and a.shape[0] == b.shape[inner]
        mend = f"Did you mean `{a.text}' @ {b.text}`?" if turned else "Check the sizes with which they are declared."
        raise ModelError(f"`@` pairs the last axis on its left with the rows on its right, but {shapes}.", mend)
    leading = a.axes[:-2] if a.ndim >= b.ndim else b.axes[:-2]
    if min(a.ndim, b.ndim) > 2:
        stacks = zip(a.shape[-3::-1], b.shape[-3::-1], a.axes[-3::-1], b.axes[-3::-1])
        for k, (m, n, p, q) in enumerate(stacks):
            if isinstance(p, Labels) and isinstance(q, Labels):
                if (order := p.order_of(q, f"`{a.text}`", f"`{b.text}`")) is not None:
                    b = b.with_node(gather(b.node, order, b.node.ndim - 3 - k), b.axes)
            elif m != n and STRETCH not in (p, q):
                raise ModelError(f"`@` works on stacks of equally many matrices, but {shapes}.", "Check their sizes.")
            at = len(leading) - 1 - k
            leading = (*leading[:at], q if p is None or p is STRETCH else p, *leading[at + 1 :])
            leading = (*leading[:at], p, *leading[at + 1 :]) if q is STRETCH else leading
    axes = leading + a.axes[-2:-1] + (b.axes[-1:] if b.ndim > 1 else ())
    frame, facts = innermost([a.frame, b.frame]), a.facts or b.facts
    if frame is None or (b.frame is None and b.ndim <= 2):
        return Expr(products.matmul(a.node, b.node), axes, frame, facts)
    if a.frame is None and a.ndim <= 2 and b.ndim == 1:
        return Expr(products.matmul(b.node, swap_last(a.node) if a.ndim == 2 else a.node), axes, frame, facts)
    depth = max(a.ndim, b.ndim, 2)
    factors = []
    for x, shape in ((a, (1, *a.shape)[-max(a.ndim, 2) :]), (b, (*b.shape, 1)[: max(b.ndim, 2)])):
        factors.append(reshape(x.lifted(frame).node, (frame.length,) + (1,) * (depth - len(shape)) + shape))
    product = products.PRODUCT(*factors)
    shape = product.shape[:-2] + a.shape[-2:-1] + (b.shape[-1:] if b.ndim > 1 else ())
    return Expr(reshape(product, shape), axes, frame, facts)


def compare(left: Operand, operator: str, right: Operand) -> Expr:
    a, b = conversion.expression(left), conversion.expression(right)
    if TEXT in (a.kind, b.kind) or (a.words and b.words and operator in ("==", "!=") and any(map(_names, (a, b)))):
        a, b = _ranked(a, b)
    elif operator not in ("==", "!="):
        a, b = (conversion.real_numbers(x, f"`{operator}`") for x in (a, b))
    return entrywise(Compare(operator), [a, b], f"`{operator}`", CONDITION)


def _names(x: Expr) -> bool:
    """Whether some entries can be told apart only as labels: words, or integers too long for floating point."""
    node = x.node

    def question(values: Values) -> bool:
        numbers = values(node)
        return bool((np.isnan(numbers) & (Missing().value(numbers) == 0)).any() or (np.abs(numbers) >= 2**53).any())

    return x.known().ask(question)


def _ranked(a: Expr, b: Expr) -> list[Expr]:
    """Labels as numbers that compare as their texts do, which puts ISO dates in order too."""
    columns = [conversion.labels_in(x).coded() for x in (a, b)]
    texts = [np.array(list(map(str, column.vocabulary.words.tolist())), str) for column in columns if column.vocabulary]
    ranks = np.split(np.unique(np.concatenate(texts), return_inverse=True)[1].astype(float), [len(texts[0])])
    return [
        x.with_node(constant(np.asarray(rank[column.codes])), x.axes).at(x.place)
        for x, rank, column in zip((a, b), ranks, columns)
    ]


def condition(value: Operand) -> Expr:
    x = conversion.expression(value)
    if x.kind != CONDITION:
        x.require(
            lambda v: (v == 0) | (v == 1) | (np.isnan(v) & (x.kind != TEXT)),
            f"A condition is needed here, and `{x.text}` holds other values than 0 and 1.",
            f"Write a comparison, such as `{x.text} > 0`.",
        )
    return x


def logic(operator: str, operands: Sequence[Operand]) -> Expr:
    atom: Atom = Logic(operator)
    return entrywise(atom, [condition(x) for x in operands], f"`{operator}`", CONDITION)
