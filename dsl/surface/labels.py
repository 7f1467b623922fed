"""Ordered sets of labels, kept as arrays of codes so that matching them needs no Python object per member."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from plainopt.dsl.core.limits import MOST_TUPLES, require_tuples
from plainopt.dsl.core.matrix import Array
from plainopt.grammar.errors import ModelError, nearest

Label: TypeAlias = "str | int | tuple[str | int, ...]"
MOST_LISTED = 5
MOST_COMPARED = 50_000  # Labels among which the nearest to a misspelt one is sought.


class Finder:
    """Finds the positions of distinct integers."""

    def __init__(self, keys: Array) -> None:
        self.low, self.high = int(keys.min(initial=0)), int(keys.max(initial=0))
        self.sorted: Array | None = None
        if self.high - self.low <= 4 * len(keys) + 1024:
            self.positions = np.full(self.high - self.low + 1, -1)
            self.positions[keys - self.low] = np.arange(len(keys))
        else:
            self.positions = np.argsort(keys)
            self.sorted = keys[self.positions]

    def __call__(self, wanted: Array) -> Array:
        """-1 for those that are not there."""
        if self.sorted is None:
            inside = (self.low <= wanted) & (wanted <= self.high)
            return np.where(inside, self.positions.take(wanted - self.low, mode="clip"), -1)
        near = np.searchsorted(self.sorted, wanted).clip(max=len(self.sorted) - 1)
        return np.where(self.sorted[near] == wanted, self.positions[near], -1)


class Vocabulary:
    """Distinct labels: integers, or objects among which 7 and "7" are the same."""

    def __init__(self, words: Array) -> None:
        self.words = words
        self.numeric = words.dtype != object

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self.words)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return dict(zip(map(str, self.words.tolist()), range(len(self.words))))

    def locate(self, words: Array) -> Array:
        if self.numeric and words.dtype != object:
            return self._finder(words)
        if words.shape == self.words.shape and words.tolist() == self.words.tolist():  # As two tables often have them.
            return np.arange(len(words))
        return np.fromiter(map(self._codes.get, map(str, words.tolist()), repeat(-1)), np.intp, len(words))


class Column(NamedTuple):
    """Labels, with repeats. With no vocabulary, the codes are the integers themselves."""

    codes: Array
    vocabulary: Vocabulary | None = None

    @staticmethod
    def of(labels: Array) -> Column:
        return (
            Column(labels.astype(np.int64, copy=False)) if labels.dtype.kind in "iu" else Column.words(labels.tolist())
        )

    @staticmethod
    def words(labels: Sequence[Any]) -> Column:
        distinct = dict.fromkeys(labels)
        if all(isinstance(word, (int, np.integer)) for word in distinct):
            return Column(np.array(labels, np.int64))
        by_text = dict(zip(map(str, distinct), distinct))
        by_code = dict(zip(by_text, range(len(by_text))))
        codes = by_code if set(map(type, distinct)) == {str} else {word: by_code[str(word)] for word in distinct}
        words = np.fromiter(by_text.values(), object, len(by_text))
        return Column(np.fromiter(map(codes.__getitem__, labels), np.intp, len(labels)), Vocabulary(words))

    def coded(self) -> Column:
        if self.vocabulary:
            return self
        codes = self.codes
        if codes.size and int(codes.max()) - (low := int(codes.min())) <= 4 * codes.size:
            vocabulary = Vocabulary(np.flatnonzero(np.bincount(codes.ravel() - low)) + low)
        else:
            vocabulary = Vocabulary(np.unique(codes))
        return Column(vocabulary.locate(codes), vocabulary)

    def take(self, rows: Array) -> Column:
        return Column(self.codes[rows], self.vocabulary)

    def labels(self) -> Array:
        return self.vocabulary.words[self.codes, ...] if self.vocabulary else self.codes

    def codes_in(self, other: Column) -> Array:
        """The codes that these labels have in a coded column, or -1."""
        assert other.vocabulary
        if self.vocabulary is other.vocabulary:
            return self.codes
        if self.vocabulary is None and other.vocabulary.numeric:
            return other.vocabulary.locate(self.codes)
        codes, vocabulary = self.coded()
        assert vocabulary
        return np.asarray(other.vocabulary.locate(vocabulary.words)[codes])


def combined(known: Sequence[Column], wanted: Sequence[Column] = ()) -> tuple[Array, Array]:
    """One integer for each row of some coded columns, and the same for other rows: -1 where a part is unknown."""
    keys, others, span = known[0].codes, wanted[0].codes_in(known[0]) if wanted else known[0].codes[:0], 1.0
    for k, column in enumerate(known):
        assert column.vocabulary
        span *= (count := max(len(column.vocabulary.words), 1))
        if k == 0:
            continue
        if span > 2**62:
            distinct, keys = np.unique(keys, return_inverse=True)
            others, span = Finder(distinct)(others), float(len(distinct) * count)
        codes = wanted[k].codes_in(column) if wanted else others
        keys, others = keys * count + column.codes, np.where((others < 0) | (codes < 0), -1, others * count + codes)
    return keys, others


class Labels:
    """A set, or the labels along an axis. A member has one part for each column."""

    def __init__(self, columns: Sequence[Column], name: str = "", *, positional: bool = False) -> None:
        self.columns = [column.coded() for column in columns]
        self.name = name
        self.positional = positional  # It is `range(n)`, whose axis has positions and no labels.

    @staticmethod
    def of(members: Sequence[Any], name: str = "") -> Labels:
        """From Python labels, which may repeat."""
        widths = {len(member) if isinstance(member, tuple) else 0 for member in members}
        if len(widths) > 1:
            raise ModelError("The members of a set must all have the same number of parts.", "Make two sets of them.")
        return Labels([Column.words(part) for part in (zip(*members) if any(widths) else [members])], name)

    @staticmethod
    def counting(start: int, stop: int, step: int = 1) -> Labels:
        require_tuples(-((start - stop) // step))
        if max(abs(start), abs(stop), abs(step)) > 2**53:
            raise ModelError("The numbers of a range must be below 9e15, where they stop being exact.", "Count from 0.")
        members = np.arange(start, stop, step)
        return Labels([Column(np.arange(len(members)), Vocabulary(members))], positional=(start, step) == (0, 1))

    def __len__(self) -> int:
        return len(self.columns[0].codes)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.members())

    def __contains__(self, member: object) -> bool:
        wanted = Labels.of([member])
        return wanted.width == self.width and bool(self.find(wanted.columns)[0] >= 0)

    def __repr__(self) -> str:
        return f"<plainopt set of {self.listed()}>"

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def title(self) -> str:
        return self.name or "the set"

    def named(self, name: str) -> Labels:
        return Labels(self.columns, name, positional=self.positional)

    def members(self, rows: Array | slice = slice(None)) -> list[Label]:
        return members([Column(column.codes[rows], column.vocabulary) for column in self.columns])

    def listed(self, rows: Array | None = None) -> str:
        """The first few of these members, for a message."""
        rows = np.arange(len(self)) if rows is None else rows
        more = f" and {len(rows) - MOST_LISTED} more" if len(rows) > MOST_LISTED else ""
        return ", ".join(map(spelt, self.members(rows[:MOST_LISTED]))) + more or "no members"

    def take(self, rows: Array) -> Labels:
        return Labels([column.take(rows) for column in self.columns], self.name)

    @cached_property
    def positions(self) -> dict[tuple[Any, ...], int]:
        """By each member's parts, for code that looks them up one at a time."""
        return {parts: k for k, parts in enumerate(zip(*(column.labels().tolist() for column in self.columns)))}

    @cached_property
    def _finder(self) -> Finder:
        return Finder(combined(self.columns)[0])

    def find(self, wanted: Sequence[Column]) -> Array:
        """The position of each wanted member, or -1. The wanted columns broadcast against each other."""
        if all(a.vocabulary is b.vocabulary and np.array_equal(a.codes, b.codes) for a, b in zip(self.columns, wanted)):
            return np.arange(len(self))
        keys, others = combined(self.columns, wanted)
        if others.shape == keys.shape and np.array_equal(keys, others):
            return np.arange(len(keys))
        return self._finder(others)

    def repeats(self) -> Array:
        """The rows that repeat an earlier one."""
        keys = combined(self.columns)[0]
        if np.diff(np.sort(keys.astype(np.min_scalar_type(keys.max(initial=0))))).all():
            return keys[:0]
        return np.delete(np.arange(len(keys)), np.unique(keys, return_index=True)[1])

    def distinct(self) -> Labels:
        repeats = self.repeats()
        return self.take(np.delete(np.arange(len(self)), repeats)) if len(repeats) else self

    def union(self, other: Labels) -> Labels:
        if self.width != other.width and len(self) and len(other):
            raise ModelError("The members of these two sets have different numbers of parts.", "Keep them apart.")
        if len(self) and len(other) and len(self) + len(other) > MOST_TUPLES:
            require_tuples(len(self) + int(np.count_nonzero(self.find(other.columns) < 0)))
        parts = zip(self.columns, other.columns)
        joined = Labels([Column.of(np.concatenate([a.labels(), b.labels()])) for a, b in parts]).distinct()
        return joined if len(self) and len(other) else self if len(self) else other

    def suggestion(self, label: Label) -> str:
        """A sentence on the member that a missing label may misspell."""
        for part, column in zip(label if isinstance(label, tuple) else (label,), self.columns):
            assert column.vocabulary
            words = column.vocabulary.words
            if isinstance(part, str) and column.vocabulary.locate(np.array([part], object))[0] < 0:
                near = nearest(part, map(str, words[:MOST_COMPARED].tolist()))
                if near is not None:
                    return f'Did you mean "{near}"?'
        return f"It has {self.listed()}."

    def order_of(self, other: Labels, own: str, others: str) -> Array | None:
        """Where each member stands in `other`, which must have the same ones; None if the order is the same too."""
        if self.width == other.width and all(map(operator.is_, self.columns, other.columns)):
            return None
        if self.width != other.width:
            raise ModelError(
                f"The labels of {own} have {self.width} parts, and those of {others} {other.width}.",
                "Pair them in a comprehension, as in `[x[p, s] * c[p] for (p, s) in Routes]`.",
            )
        order = other.find(self.columns)
        if len(self) == len(other) and (order >= 0).all():
            return None if (np.diff(order) == 1).all() else order
        only_here, only_there = np.flatnonzero(order < 0), np.flatnonzero(self.find(other.columns) < 0)
        differences = [
            f"only {name} has {labels.listed(rows)}"
            for name, labels, rows in ((own, self, only_here), (others, other, only_there))
            if len(rows)
        ]
        raise ModelError(
            f"{own} and {others} are matched by label, but {', and '.join(differences)}.",
            "Mend the spelling, or give absent labels a value with `param name[Set] = … default 0`.",
        )


def without_repeats(labels: Labels) -> Labels:
    if len(repeats := labels.repeats()):
        raise ModelError(f"{labels.listed(repeats[:1])} stands twice in this set.", "Keep one, or use `unique`.")
    return labels


def members(columns: Sequence[Column]) -> list[Label]:
    parts = [column.labels().ravel().tolist() for column in columns]
    return parts[0] if len(parts) == 1 else list(zip(*parts))


def spelt(label: Label) -> str:
    if isinstance(label, tuple):
        return f"({', '.join(map(spelt, label))})"
    return f'"{label}"' if isinstance(label, str) else str(label)
