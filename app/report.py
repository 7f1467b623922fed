"""A result as people read it in a terminal."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from plainopt.layouts import Entries, constraint_entry, entry_name

if TYPE_CHECKING:
    from plainopt.result import Result

MOST_ROWS = 60  # Of one variable or constraint.
FOLDED_ABOVE = 12  # In a longer one, the entries that are 0 are counted and not listed.
COLOURS = {"optimal": "green", "locally_optimal": "green", "feasible": "yellow", "limit": "yellow"}


def number(value: Any, digits: int = 8) -> str:
    if isinstance(value, complex):
        return f"{value:.{min(digits, 6)}g}"
    if isinstance(value, list):
        return (
            ""
            if any(isinstance(end, float) and math.isnan(end) for end in value)
            else " to ".join(number(end, 6) for end in value)
        )
    if not isinstance(value, float):
        return "" if value is None else "".join(c if c.isprintable() else " " for c in str(value))
    return (
        "—"
        if math.isnan(value)
        else f"{value:.0f}"
        if value.is_integer() and abs(value) < 1e15
        else f"{value:.{digits}g}"
    )


def _rows(name: Any, columns: Sequence[Entries | None], digits: Sequence[int]) -> Iterator[list[str]]:
    """`name` makes an entry's name from its labels. The first column decides what counts as 0."""
    first = columns[0]
    assert first is not None
    values, rows = first.flat(), np.arange(first.count)
    if first.count > FOLDED_ABOVE and values.dtype != object:
        rows = np.flatnonzero(values != 0)
    listed = rows[: MOST_ROWS if len(rows) <= MOST_ROWS else MOST_ROWS // 3]
    cells = [[None] * len(listed) if column is None else column.flat()[listed].tolist() for column in columns]
    for parts, *row in zip(first.labels(listed), *cells):
        yield [number(name(parts)), *map(number, row, digits)]
    if len(listed) < len(rows):
        yield [number(name(["…"])), f"{len(rows) - len(listed):,} more (see --out)"]
    if zeros := first.count - len(rows):
        yield [number(name([f"{zeros:,} others" if len(rows) else f"all {zeros:,}"])), "0"]


def _table(headings: Sequence[str], rows: Iterator[list[str]]) -> Table:
    table = Table(box=None, pad_edge=False)
    for k, heading in enumerate(headings):
        table.add_column(heading, justify="right" if k else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _values(heading: str, values: dict[str, Entries], extras: dict[str, tuple[dict[str, Entries], int]]) -> Table:
    digits = [8, *(count for _, count in extras.values())]
    rows = (
        row
        for name, entries in values.items()
        for row in _rows(
            lambda parts, name=name: entry_name(name, parts),
            [entries, *(own.get(name) for own, _ in extras.values())],
            digits,
        )
    )
    return _table([heading, "Value", *extras], rows)


def _summary(result: Result) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_row("Status", Text(result.status, f"bold {COLOURS.get(result.status, 'red')}"))
    if result.objective is not None:
        name = f"{result.objective_name} = " if result.objective_name else ""
        table.add_row("Objective", Text(f"{name}{number(result.objective, 10)}"))
    if result.gap is not None:
        table.add_row("Bound", f"{number(result.bound, 10)} (gap {result.gap:.2%})")
    table.add_row("Problem", f"{result.form} (class {result.kind})")
    steps = f"{result.iterations:,} iteration{'s' * (result.iterations != 1)}"
    table.add_row("Engine", f"{result.backend}, {result.method}: {steps}, {result.seconds:.3g} s")
    figures = [f"{key} {result.check[key]:.1g}" for key in ("violation", "optimality") if result.check[key] is not None]
    if figures:
        table.add_row("Check", f"{', '.join(figures)} (from the {result.check['source']})")
    if bars := result.error_bars:
        words = {"dof": "degrees of freedom", "sigma": "residual deviation", "r2": "R²", "aic": "AIC", "bic": "BIC"}
        found = [f"{words[key]} {number(value, 6)}" for key, value in bars.summary.items() if value is not None]
        table.add_row(
            "Fit", ", ".join(found) + " (the objective is taken as a log-likelihood)" * (not bars.uncertainty.is_fit)
        )
    return table


def _sections(result: Result) -> Iterator[Table | Text]:
    yield _summary(result)
    bars = result.error_bars
    extras = {"Std. error": (bars.stderr, 4), "95% interval": (bars.intervals, 6)} if bars else {}
    if result.solution:
        yield _values("Variable", result.solution, extras)
    if result.displayed:
        yield _values("Shown", result.displayed, extras)
    if result.multipliers and (records := result.multipliers().records):
        rows = (
            row
            for named, duals in records[:MOST_ROWS]
            for row in _rows(lambda parts, n=named: constraint_entry(n, parts), [duals], [8])
        )
        yield _table(["Constraint", "Shadow price" if result.kind == "lp" else "Dual"], rows)
        if len(records) > MOST_ROWS:
            yield Text(f"… and {len(records) - MOST_ROWS:,} more constraints (see --out)")
    if result.minima:
        yield _table(
            ["Optimum found", "Starts"],
            ([number(found["objective"], 10), str(found["count"])] for found in result.minima),
        )
    if result.iterates:
        rows = (
            [str(k), number(row["objective"], 10), number(row["optimality"], 2), number(row["step"], 4)]
            for k, (row, _) in enumerate(result.iterates)
        )
        yield _table(["Iterate", "Objective", "Optimality", "Step"], rows)
    if result.warnings:
        yield Text("\n").join(Text.assemble(("Warning: ", "yellow"), number(warning)) for warning in result.warnings)


def show(result: Result, file: Any = None) -> None:
    console = Console(file=file, highlight=False, force_jupyter=False)
    if not console.is_terminal:
        console.width = 10_000
    with console.capture() as captured:
        for section in _sections(result):
            console.print(section, "")
    print("\n".join(line.rstrip() for line in captured.get().splitlines()).rstrip(), file=file)


def as_text(result: Result) -> str:
    show(result, text := io.StringIO())
    return text.getvalue().rstrip()
