"""The points of a sweep: every combination of the values that are given for each name."""

from __future__ import annotations

import glob
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plainopt import grammar
from plainopt.dsl.core.values import Facts, Values
from plainopt.dsl.model.inputs import Inputs
from plainopt.dsl.model.saved import Labelled
from plainopt.dsl.surface import conversion
from plainopt.dsl.surface.expr import TEXT
from plainopt.dsl.surface.labels import Labels
from plainopt.dsl.text.comprehensions import Scope
from plainopt.dsl.text.expressions import Evaluator
from plainopt.grammar.errors import ModelError

MOST_POINTS = 10**7
PATH_LIKE = re.compile(r"\.[A-Za-z]\w*$|[/\\]\*$")


class Axis(NamedTuple):
    """`labels` stand for the values in the table. With several `names`, each value is a tuple."""

    names: tuple[str, ...]
    values: Sequence[Any]
    labels: Sequence[Any]


class Grid:
    """The last axis changes fastest."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes, self.names = axes, [name for axis in axes for name in axis.names]
        self.shape = [len(axis.values) for axis in axes]
        if not axes:
            raise ModelError("There is nothing to sweep.", 'Name a param and its values, as in `{"mu": [0.1, 1]}`.')
        if twice := [name for name in self.names if self.names.count(name) > 1]:
            raise ModelError(f"`{twice[0]}` is swept twice.", "Give all its values in one list.")
        if (count := math.prod(self.shape)) > MOST_POINTS:
            raise ModelError(f"The sweep has {count:,} points, and the limit is {MOST_POINTS:,}.", "Take fewer values.")

    def __len__(self) -> int:
        return math.prod(self.shape)

    def positions(self, rows: range) -> Iterator[tuple[int, ...]]:
        return zip(*(part.tolist() for part in np.unravel_index(rows, self.shape)))

    def points(self, rows: range) -> Iterator[dict[str, Any]]:
        """A value that stays is the same object from point to point, by which what rests on it is kept."""
        last, point = (-1,) * len(self.axes), dict[str, Any]()
        for position in self.positions(rows):
            point = dict(point)
            for (names, values, _), k, before in zip(self.axes, position, last):
                if k != before:
                    point.update(zip(names, map(_anchored, values[k] if len(names) > 1 else [values[k]])))
            last = position
            yield point

    def labels(self) -> list[dict[str, Any]]:
        rows = [
            [dict(zip(axis.names, label if len(axis.names) > 1 else [label])) for label in axis.labels]
            for axis in self.axes
        ]
        return [{name: label for part in parts for name, label in part.items()} for parts in itertools.product(*rows)]


def _anchored(value: Any) -> Any:
    """A worker may have another working folder."""
    return Path(value).absolute() if isinstance(value, (str, os.PathLike)) else value


def grid_of(swept: Mapping[str | tuple[str, ...], Any]) -> Grid:
    if not isinstance(swept, Mapping):
        raise ModelError("The values to sweep must come by name.", 'Write `model.sweep({"mu": [0.1, 1]})`.')
    return Grid([given if isinstance(given, Axis) else _axis(key, given) for key, given in swept.items()])


def _axis(key: str | tuple[str, ...], given: Any) -> Axis:
    names = key if isinstance(key, tuple) else (key,)
    title = ", ".join(f"`{name}`" for name in names)
    labels: Sequence[Any] | None = None
    if isinstance(given, (str, os.PathLike)):
        given = files(os.fspath(given))
    elif isinstance(given, Mapping):
        labels, given = list(given), list(given.values())
    elif hasattr(given, "columns") and hasattr(given, "iloc"):
        labels, given = given.index.tolist(), [row for _, row in given.iterrows()]
    if isinstance(given, (set, frozenset)) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        raise ModelError(f"{title} needs values in an order to be swept.", "Give a list, an array or a glob of files.")
    values: Any = given if type(given) is np.ndarray and given.ndim > 1 else list(given)
    if not len(values):
        raise ModelError(f"{title} has no values to sweep.", "Give at least one.")
    if len(names) == 1:
        return Axis(names, values, [_label(v, k) for k, v in enumerate(values)] if labels is None else _plain(labels))
    if not all(hasattr(value, "__len__") and len(value) == len(names) for value in values):
        raise ModelError(
            f"{title} are swept together, so each value needs {len(names)} parts.", "Give a list of tuples."
        )
    return Axis(
        names,
        values,
        [[_label(part, k) for part in value] for k, value in zip(_plain(labels or range(len(values))), values)],
    )


def _plain(labels: Iterable[Any]) -> list[Any]:
    return [_label(label, str(label)) for label in labels]


def _label(value: Any, otherwise: Any) -> Any:
    """A number or a path is its own label."""
    if isinstance(value, (np.generic, np.ndarray)) and not value.shape:
        value = value.item()
    if isinstance(value, Real):
        return value if isinstance(value, int) else float(value)
    if isinstance(value, complex):  # As text, since JSON has no such number.
        return str(value).strip("()") if value.imag else value.real
    return os.fspath(value) if isinstance(value, (str, os.PathLike)) else otherwise


def files(pattern: str) -> list[str]:
    """In the order in which people count: run2 before run10. Office's lock files are no data."""
    pattern = os.path.expanduser(pattern)
    if os.path.isdir(pattern):
        example = os.path.join(pattern, "*.csv")
        raise ModelError(f"`{pattern}` is a folder.", f"Say which of its files to sweep, as in `'{example}'`.")
    found = [pattern] if os.path.isfile(pattern) else glob.glob(pattern, recursive=True)
    found = [path for path in found if os.path.isfile(path) and not os.path.basename(path).startswith("~$")]
    if not found:
        raise ModelError(f"No file matches `{pattern}`.", f"Check the pattern and the folder, `{Path.cwd()}`.")
    return sorted(found, key=lambda path: [int(p) if k % 2 else p for k, p in enumerate(re.split(r"(\d+)", path))])


def axis_from_text(name: str, text: str) -> Axis:
    """Of `--sweep NAME=TEXT`: an expression, whose entries or rows are the values; or else globs."""
    try:
        with np.errstate(all="ignore"):
            return _evaluated(name, text)
    except ModelError as error:
        try:
            return _axis(name, _listed_files(text))
        except ModelError as none:
            raise (none if PATH_LIKE.search(text) or os.path.isdir(text) else error) from None


def _listed_files(text: str) -> list[str]:
    """A comma parts several patterns, unless it is in the files' names."""
    try:
        return files(text)
    except ModelError:
        return [path for pattern in text.split(",") for path in files(pattern.strip())]


def _evaluated(name: str, text: str) -> Axis:
    listed = re.fullmatch(r"[^][(){}]*,[^][(){}]*", text)
    facts = Facts(Values(Inputs({}, Path())))
    found = Evaluator(facts, {})(grammar.parse_expression(f"[{text}]" if listed else text, f"--sweep {name}"), Scope())
    x = conversion.expression(found)
    if x.kind == TEXT:
        return _axis(name, conversion.labels_in(x).labels().ravel().tolist())
    array = np.atleast_1d(facts.values(x.node))
    if array.ndim == 1:
        return _axis(
            name, [int(v) if isinstance(v, float) and v.is_integer() and abs(v) < 1e15 else v for v in array.tolist()]
        )
    first, *rest = x.axes
    rows = (
        [Labelled(row, tuple(rest)) for row in array] if any(isinstance(axis, Labels) for axis in rest) else list(array)
    )
    return _axis(name, dict(zip(first, rows)) if isinstance(first, Labels) else rows)
