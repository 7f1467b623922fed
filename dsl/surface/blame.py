"""Why a value is not a number: the cell of data that it comes from, or the operation that made it."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from plainopt.dsl.core.matrix import Array, is_sparse
from plainopt.dsl.core.tree import Constant, Node, Slot, walk
from plainopt.dsl.core.values import Values
from plainopt.grammar.errors import ModelError, Place, too_large

GROWING = ("^", "*", "/", "square")  # With no zero among their arguments, only overflow makes these infinite.


def _entries(value: Array) -> Array:
    return value.data if is_sparse(value) else value  # type: ignore[return-value]


def _is_bad(value: Array) -> Array:
    return ~np.isfinite(_entries(value))


def _is_ordinary(value: Array) -> bool:
    return bool(_entries(value).all() and not _is_bad(value).any())


def not_finite(
    root: Node, values: Values, places: Mapping[Node, Place], title: str, is_bad: Callable[[Array], Array] = _is_bad
) -> ModelError:
    with np.errstate(all="ignore"):
        if (cell := _cell_at_fault(root, values, is_bad)) is not None:
            node, position = cell
            if isinstance(node.op, Slot):
                cause = node.op.describe(values.inputs, position)
            else:
                cause = (
                    f"An array in {title} holds {_entries(values.stored(node)).flat[position]}{entry(node, position)}"
                )
            return ModelError(
                f"{cause}, and the model uses it.",
                "Fill it in, or leave it out, as in `obs[not missing(obs.y)]`.",
                places.get(root),
            )
        node, place = root, places.get(root)
        while worse := [child for child in node.children if child.children and _is_bad(values.stored(child)).any()]:
            node = worse[0]
            place = places.get(node, place)
        position = int(np.argmax(_is_bad(values(node))))
        found = values(node).flat[position]
    text = f"`{place.text}`" if place else title[:1].upper() + title[1:]
    if np.isinf(found) and node.op.name in GROWING and all(_is_ordinary(values.stored(c)) for c in node.children):
        return too_large(text + entry(node, position), place)
    needs = f"`{node.op.name}` needs {node.op.domain}" if node.op.domain else "A finite number is needed"
    return ModelError(
        f"{text} gives {found:g}{entry(node, position)}. {needs}.", "Check the values that go into it.", place
    )


def entry(node: Node, position: int) -> str:
    index = [int(k) for k in np.unravel_index(position, node.shape)]
    return "" if not index else f" in row {index[0]} (counted from 0)" if len(index) == 1 else f" at {index}"


def _cell_at_fault(root: Node, values: Values, is_bad: Callable[[Array], Array]) -> tuple[Node, int] | None:
    """Found by bisection: the other gaps are filled, so that a gap which the model never reads is not blamed."""
    leaves = [node for node in walk([root]) if not node.children]
    data = [node for node in leaves if isinstance(node.op, Slot) or (isinstance(node.op, Constant) and node.shape)]
    gaps = {node: np.flatnonzero(_is_bad(values.stored(node))) for node in data}
    gaps = {node: positions for node, positions in gaps.items() if len(positions)}

    def faults(kept: int) -> int:
        trial = Values(values.inputs)
        trial.known = {node: values.stored(node) for node in leaves}
        for node, positions in gaps.items():
            trial.known[node] = filled = trial.known[node].copy()
            _entries(filled).flat[positions[max(kept, 0) :]] = 0.75
            kept -= len(positions)
        return int(is_bad(trial.stored(root)).sum())

    low, high = 0, sum(map(len, gaps.values()))
    if not high or (without := faults(0)) >= faults(high):
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if faults(middle) > without else (middle, high)
    for node, positions in gaps.items():
        if low < len(positions):
            return node, int(positions[low])
        low -= len(positions)
    raise AssertionError
