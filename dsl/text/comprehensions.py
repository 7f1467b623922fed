"""The rows that `for … in … if …` runs over, found by joins on index arrays, and what is made of a term for each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from plainopt.dsl.core.limits import MOST_TUPLES, require_tuples
from plainopt.dsl.core.linear import SegmentSum, gather, reshape, total
from plainopt.dsl.core.matrix import Array, runs
from plainopt.dsl.core.tree import constant
from plainopt.dsl.core.values import Values, all_finite
from plainopt.dsl.surface import conversion
from plainopt.dsl.surface.expr import CONDITION, NUMBER, Axis, Expr
from plainopt.dsl.surface.frames import Frame, Unroll
from plainopt.dsl.surface.labels import Column, Labels, combined
from plainopt.dsl.surface.table import FUNCTIONS
from plainopt.grammar.errors import ModelError


class Scope(NamedTuple):
    """The names that comprehensions and functions have bound, and the rows for which an expression is being built."""

    names: Mapping[str, Any] = {}
    indices: frozenset[str] = frozenset()
    frame: Frame | None = None

    @property
    def length(self) -> int:
        return 1 if self.frame is None else self.frame.length

    def value_of(self, name: str) -> Any:
        """Without the rows that have been left out since it was bound: `x[t-1] … if t > 0` must not see t = 0."""
        return _narrowed(self.names[name], None if self.frame is None else self.frame.filter)


def _narrowed(value: Any, frame: Frame | None) -> Any:
    if isinstance(value, tuple):
        return tuple(_narrowed(part, frame) for part in value)
    if isinstance(value, Expr) and value.frame is not None and frame is not None and value.frame.depth < frame.depth:
        return value.lifted(frame)
    return value


class Rows(NamedTuple):
    """The scope of a comprehension's body. `factors` are its domains, if the rows are simply their product."""

    outer: Scope
    scope: Scope
    parts: Sequence[Expr] = ()  # The indices that it has bound, part by part.
    factors: Sequence[tuple[Axis, int]] | None = ()

    @property
    def frame(self) -> Frame:
        assert self.scope.frame is not None
        return self.scope.frame

    def labels(self) -> Labels:
        return Labels([conversion.labels_in(part.lifted(self.frame)) for part in self.parts])

    def arranged(self, term: Expr) -> Expr:
        """An array with the terms along new first axes."""
        term, outer = term.lifted(self.frame), self.outer.frame
        if self.factors is None and outer is not None:
            raise Unroll
        factors = [(self.labels(), self.frame.length)] if self.factors is None else self.factors
        shape = ((outer.length,) if outer is not None else ()) + tuple(length for _, length in factors) + term.shape
        return term.moved(lambda node: reshape(node, shape), tuple(axis for axis, _ in factors) + term.axes, outer)

    def listed(self, term: Expr) -> Expr:
        """An array with the terms along one new axis."""
        if self.factors is not None and len(self.factors) == 1:
            return self.arranged(term)
        if self.factors is None and self.outer.frame is not None:
            raise Unroll
        return self._replace(factors=[(None, self.frame.length // max(self.outer.length, 1))]).arranged(term)

    def reduced(self, name: str, value: Any) -> Expr:
        """`sum`, `mean`, `max`, `min` or `prod` of the terms that belong to each outer row."""
        term, outer = conversion.numbers(value).lifted(self.frame), self.outer.frame
        owners = self.frame.rows_in(outer)
        counts = np.bincount(owners, minlength=self.outer.length)
        if name not in ("sum", "prod") and not counts.all():
            raise ModelError(f"`{name}` of nothing has no value, and here no term is left.", "Loosen the condition.")
        if name in ("sum", "mean"):
            node = total(term.node, [0]) if outer is None else SegmentSum(owners, outer.length)(term.node)
            summed = Expr(node, term.axes, outer, term.facts)
            return (
                summed
                if name == "sum"
                else summed / Expr(constant(counts.reshape(node.shape[: summed.lead]) * 1.0), (), outer)
            )
        widest = counts.max(initial=1)
        if outer is None:
            table = term.node
        elif (name == "prod" and counts.min(initial=widest) < widest) or widest * len(counts) > 8 * len(owners) + 1000:
            raise Unroll
        else:  # A shorter group repeats its last term, which changes no maximum.
            within = np.minimum(np.arange(widest), counts[:, None] - 1)
            table = gather(term.node, np.argsort(owners, kind="stable")[(np.cumsum(counts) - counts)[:, None] + within])
        result: Expr = FUNCTIONS[name].call(Expr(table, (None, *term.axes), outer, term.facts), axis=0)
        return result


def masked_sum(x: Any, mask: Any) -> Expr | None:
    """`sum(f[tail == v])` for all rows at once, though each has its own number of terms. None for any other case."""
    if not (isinstance(x, Expr) and isinstance(mask, Expr) and x.kind == NUMBER and mask.kind == CONDITION):
        return None
    frame, node = mask.frame, mask.node
    if not (frame and x.frame is None and x.axes == mask.axes == (None,) and x.shape == mask.shape):
        return None
    if node.degree or node.size > MOST_TUPLES:
        return None

    def chosen(values: Values) -> Array | None:
        return np.flatnonzero(truths == 1) if all_finite(truths := values.once(node)) else None

    if (places := mask.known().ask(chosen)) is None:
        return None
    owners, members = np.divmod(places, max(x.node.size, 1))
    return Expr(SegmentSum(owners, frame.length)(gather(x.node, members)), (), frame, x.facts or mask.facts)


def product(scope: Scope, count: int) -> tuple[Array, Array]:
    """Each outer row with each member: the outer rows, and the members."""
    require_tuples(scope.length * count)
    return np.repeat(np.arange(scope.length), count), np.tile(np.arange(count), scope.length)


def ragged(starts: Array, stops: Array) -> tuple[Array, Array]:
    counts = np.maximum(stops - starts, 0)
    require_tuples(counts.sum(dtype=float))
    return runs(starts, counts)


def join(fixed: Sequence[Column], parts: Sequence[Column], *, ordered: bool) -> tuple[Array, Array]:
    """The pairs of an outer row, whose indices are `fixed`, and a member whose `parts` equal them."""
    keys, wanted = combined(parts, fixed)
    if len(parts) > 1:
        distinct = Column(keys).coded()
        keys, wanted = distinct.codes, Column(wanted).codes_in(distinct)
    # The last place is that of -1, which matches nothing.
    span = int(max(keys.max(initial=0), wanted.max(initial=0))) + 2
    if not ordered and np.bincount(wanted[wanted >= 0], minlength=1).max() <= 1:
        owner = np.full(span, -1)
        owner[wanted] = np.arange(len(wanted))
        owners = owner[keys]
        members = np.flatnonzero(owners >= 0)
        return owners if len(members) == len(keys) else owners[members], members
    counts = np.bincount(keys, minlength=span)
    starts = (np.cumsum(counts) - counts)[wanted]
    owners, sorted_members = ragged(starts, starts + counts[wanted])
    return owners, np.argsort(keys, kind="stable")[sorted_members]
