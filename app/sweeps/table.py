"""A sweep's results, and the table with a row for each."""

from __future__ import annotations

import operator
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from plainopt.dsl.core.matrix import Array
from plainopt.dsl.surface.expr import Expr
from plainopt.grammar.errors import nearest
from plainopt.layouts import Entries, entry_name
from plainopt.plan import Writing
from plainopt.result import KEYS, Result
from plainopt.tables import MOST_ROWS, Table, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OWN = ("status", "objective", "message")
MOST_SHOWN = 8  # Columns of values, where people read the table.


class Sweep(Sequence[Result]):
    """`sweep[k]` is the result at `sweep.points[k]`, and `sweep["x"]` has x from all of them."""

    def __init__(
        self, points: list[dict[str, Any]], results: list[Result], warnings: list[str], writing: Writing | None = None
    ) -> None:
        self.points, self.results, self.warnings, self.writing = points, results, warnings, writing

    def __len__(self) -> int:
        return len(self.results)

    @overload
    def __getitem__(self, key: int) -> Result: ...
    @overload
    def __getitem__(self, key: slice | list[int] | Array) -> Sweep: ...
    @overload
    def __getitem__(self, key: str | Expr) -> Any: ...
    def __getitem__(self, key: int | slice | list[int] | Array | str | Expr) -> Any:
        if isinstance(key, (str, Expr)):
            return self._stacked(self._name_of(key))
        if not isinstance(key, slice) and not np.ndim(key):
            return self.results[operator.index(key)]  # type: ignore[arg-type]
        rows = np.arange(len(self))[key].tolist()
        return Sweep([self.points[k] for k in rows], [self.results[k] for k in rows], self.warnings, self.writing)

    def __contains__(self, item: object) -> bool:
        """Of a name: whether any point has such a variable or shown value."""
        return any(item in result for result in self) if isinstance(item, str) else item in self.results

    def _name_of(self, key: str | Expr) -> str:
        return key if isinstance(key, str) else self.results[0].name_of(key)

    def _stacked(self, name: str) -> Any:
        if name in self.swept:
            return np.array([point[name] for point in self.points])
        found = [result[name] if name in result else None for result in self.results]  # noqa: SIM401
        if (like := next((value for value in found if value is not None), None)) is None:
            if name in ("status", "objective"):
                return np.array([getattr(result, name) for result in self], str if name == "status" else float)
            near = nearest(name, [*self.swept, *self.blocks, "status", "objective"])
            raise KeyError(f"no point of the sweep has `{name}`" + (f"; did you mean `{near}`?" if near else ""))
        is_text = np.asarray(like).dtype.kind in "OU"
        gap = np.full(np.shape(like), None if is_text else np.nan)[()]
        filled = [gap if value is None else value for value in found]
        return np.array(filled, object if is_text else None) if len(set(map(np.shape, filled))) == 1 else filled

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    @property
    def swept(self) -> list[str]:
        return list(self.points[0]) if self.points else []

    @cached_property
    def blocks(self) -> dict[str, tuple[list[str], Any]]:
        """By variable and shown value: its entries' names, and a row for each point, with NaN where it has none."""
        found: dict[str, list[tuple[int, Entries]]] = {}
        for row, result in enumerate(self.results):
            for name, entries in (result.solution | result.displayed).items():
                found.setdefault(name, []).append((row, entries))
        return {name: _block(name, own, len(self)) for name, own in found.items()}

    def columns(self, names: Sequence[str] | None = None) -> dict[str, Any]:
        """The table. A name that a column has already, such as `status`, gets what it is in brackets."""
        table: dict[str, Any] = {
            _apart(name, OWN, "swept"): [point[name] for point in self.points] for name in self.swept
        }
        table["status"] = [result.status.value for result in self]
        table["objective"] = np.array([result.objective for result in self], float)
        taken = {*table, *OWN}
        for name in self.blocks if names is None else names:
            titles, values = self.blocks[name]
            table.update(zip([_apart(title, taken, "value") for title in titles], values.T))
        if any(messages := [_message(result) for result in self]):
            table["message"] = messages
        return table

    def to_pandas(self) -> Any:
        import pandas as pd

        return pd.DataFrame(self.columns())

    def to_list(self, name: str | None = None) -> list[dict[str, Any]]:
        """What `--json` prints: each result's object, after the swept names. With a `name`, only that value."""
        return [
            {_apart(swept, KEYS, "swept"): _finite(label) for swept, label in point.items()}
            | (result.to_dict() if name is None else _brief(result, name, self.swept))
            for point, result in zip(self.points, self.results)
        ]

    def save(self, path: str | os.PathLike[str], name: str | Expr | None = None) -> None:
        """Writes the table as .csv or .xlsx, with all the values or only one name's; or the list as .json."""
        from plainopt.saving import save_sweep

        save_sweep(self, path, None if name is None else self._name_of(name))

    def report(self, path: str | os.PathLike[str]) -> None:
        from plainopt.page import write_sweep

        write_sweep(self, path)

    def plot(self) -> Figure:
        """The path of the variables, the objective and the shown values."""
        from plainopt.pictures import as_figure, paths

        return as_figure(paths.pictures(self))

    def summary(self) -> dict[str, str]:
        counts = Counter(result.status.value for result in self)
        engines = dict.fromkeys(f"{result.backend}, {result.method}" for result in self if result.backend)
        lines = {"Points": ", ".join(f"{count:,} {status}" for status, count in counts.items()) or "none"}
        seconds = sum(result.seconds for result in self)
        return lines | ({"Engine": f"{'; '.join(engines)}: {seconds:.3g} s in all"} if engines else {})

    def tables(self, most: int = 2 * MOST_ROWS) -> Iterator[Table]:
        """For people: the smallest values, as many as fit, and a count for each of the others."""
        names, room = set(), MOST_SHOWN
        for name, (titles, _) in sorted(self.blocks.items(), key=lambda item: len(item[1][0])):
            names |= {name} if (room := room - len(titles)) >= 0 else set()
        columns = self.columns([name for name in self.blocks if name in names])
        columns.pop("message", None)
        for name, (titles, values) in self.blocks.items():
            if name not in names and values.dtype != object:
                counts = (np.abs(values) > 0).sum(axis=1)
                columns[f"{name} ≠ 0"] = [
                    f"{n:,} of {len(titles):,}" if name in r else "" for n, r in zip(counts, self)
                ]
        listed = (
            range(len(self)) if len(self) <= most else [*range(most // 6), *range(len(self) - most // 6, len(self))]
        )
        rows = [[number(_cell(column[row]), 6) for column in columns.values()] for row in listed]
        if len(listed) < len(self):
            rows.insert(most // 6, [f"{len(self) - len(listed):,} more", "…"])
        yield Table(list(map(number, columns)), rows)

    def notes(self) -> list[str]:
        """Each point's trouble; one that many share is said once."""
        found: dict[str, list[dict[str, Any]]] = {}
        for point, result in zip(self.points, self.results):
            if message := _message(result):
                found.setdefault(message, []).append(point)
        notes = []
        for message, points in list(found.items())[:MOST_SHOWN]:
            place = ", ".join(f"{name} = {number(label, 6)}" for name, label in points[0].items())
            notes.append(f"At {place}{f' and {len(points) - 1:,} more' * (len(points) > 1)}: {message}")
        more = [f"{len(found) - MOST_SHOWN:,} further messages are in the saved table."] * (len(found) > MOST_SHOWN)
        return [*self.warnings, *notes, *more]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"writing": None}

    def __str__(self) -> str:
        from plainopt.terminal import laid_out

        return laid_out(self.summary(), self.tables(), self.notes(), terminal=False)

    def __repr__(self) -> str:
        return f"<plainopt sweep over {', '.join(self.swept)}: {self.summary()['Points']}>"

    def _repr_html_(self) -> str:
        from plainopt.page import in_notebook

        return in_notebook(self.summary(), self.tables(MOST_ROWS), self.notes())


def _block(name: str, found: Sequence[tuple[int, Entries]], height: int) -> tuple[list[str], Any]:
    """Points may differ in their sizes or labels, and then the columns are those that any of them has."""
    places: dict[tuple[Any, ...], int] = {}
    layouts: dict[object, list[int]] = {}
    for _, entries in found:
        if (key := (entries.array.shape, *map(id, entries.axes))) not in layouts:
            layouts[key] = [places.setdefault(parts, len(places)) for parts in entries.labels(np.arange(entries.count))]
    values = np.full((height, len(places)), np.nan, np.result_type(float, *{e.array.dtype for _, e in found}))
    indices = {key: np.array(columns, np.intp) for key, columns in layouts.items()}
    for row, entries in found:
        values[row, indices[entries.array.shape, *map(id, entries.axes)]] = entries.flat()
    return [entry_name(name, parts) for parts in places], values


def _brief(result: Result, name: str, swept: Sequence[str]) -> dict[str, Any]:
    value = result.entries(name).json() if name in result else None
    objective = result.objective if result.objective is not None and np.isfinite(result.objective) else None
    return {"status": result.status.value, "objective": objective, _apart(name, (*OWN, *swept), "value"): value}


def _apart(name: str, taken: Any, kind: str) -> str:
    return f"{name} ({kind})" if name in taken else name


def _message(result: Result) -> str:
    if result.error:
        return result.error.message
    conflict = f"These cannot all hold: {', '.join(result.conflict[:MOST_SHOWN])}." if result.conflict else ""
    return " ".join(filter(None, [conflict, *result.notes]))


def _cell(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _finite(label: Any) -> Any:
    return str(label) if isinstance(label, float) and not np.isfinite(label) else label
