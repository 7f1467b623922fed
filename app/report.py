"""A result as people read it in a terminal."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from plainopt.layouts import Entries, Record, record_entry, records

if TYPE_CHECKING:
    from plainopt.result import Result

MOST_ROWS = 60  # Of one variable or constraint.
FOLDED_ABOVE = 12  # In a longer one, the entries that are 0 are counted and not listed.
DIGITS = {"Std. error": 4}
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


def _rows(records: Sequence[Record], digits: Sequence[int]) -> Iterator[list[str]]:
    """One variable's or constraint's. In a long one, the entries whose first column is 0 are folded."""
    first = records[0].entries
    values, rows = first.flat(), np.arange(first.count)
    if first.count > FOLDED_ABOVE and values.dtype != object:
        rows = np.flatnonzero(values != 0)
    listed = rows[: MOST_ROWS if len(rows) <= MOST_ROWS else MOST_ROWS // 3]
    cells = [record.entries.flat()[listed].tolist() for record in records]
    for parts, *row in zip(first.labels(listed), *cells):
        yield [number(record_entry(records[0], parts)), *map(number, row, digits)]
    if len(listed) < len(rows):
        yield [number(record_entry(records[0], [f"{len(rows) - len(listed):,} more"])), "…"]
    if zeros := first.count - len(rows):
        yield [number(record_entry(records[0], [f"{zeros:,} others" if len(rows) else f"all {zeros:,}"])), "0"]


def _columns(heading: str, columns: Mapping[str, Sequence[Record]]) -> Table:
    """Many single values, as an MPS file has, are folded like the entries of one."""
    digits, lines = [DIGITS.get(title, 8) for title in columns], list(zip(*columns.values()))
    shown = [line for line in lines if len(lines) <= MOST_ROWS or line[0].entries.array.any()]
    rows = [row for line in shown[:MOST_ROWS] for row in _rows(line, digits)]
    rows += [
        [f"{count:,} {words}", cell]
        for count, words, cell in ((len(shown[MOST_ROWS:]), "more", "…"), (len(lines) - len(shown), "others", "0"))
        if count
    ]
    return _table([heading, *columns], rows)


def _table(headings: Sequence[str], rows: Iterable[list[str]]) -> Table:
    table = Table(box=None, pad_edge=False)
    for k, heading in enumerate(headings):
        table.add_column(heading, justify="right" if k else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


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
        table.add_row("Fit", ", ".join(found) + " (the objective is taken as a log-likelihood)" * bars.of_likelihood)
    return table


def _sections(result: Result) -> Iterator[Table | Text]:
    yield _summary(result)
    bars, margins = result.error_bars, result.margins
    for heading, values in (("Variable", result.solution), ("Shown", result.displayed)):
        columns = margins.by_variable(values) if margins and values is result.solution else {"Value": records(values)}
        for title, own in (("Std. error", bars.stderr), ("95% interval", bars.intervals)) if bars else ():
            columns[title] = records({name: own[name] for name in values})
        if values:
            yield _columns(heading, columns)
    if margins and (columns := margins.by_constraint()):
        yield _columns("Constraint", columns)
    if result.clashes:
        rows = [[number(name), number(line)] for name, line in result.clashes.items()]
        more = [[f"{len(rows) - MOST_ROWS:,} more (see --json)"]] * (len(rows) > MOST_ROWS)
        yield _table(["These cannot all hold", "Line" * any(result.clashes.values())], rows[:MOST_ROWS] + more)
    if result.loosening:
        changes = {name: Entries(np.array(change), ()) for name, change in result.loosening.items()}
        yield _columns("It is feasible if these limits", {"change by": records(changes)})
    if result.direction:
        moving = {name: entries for name, entries in result.direction.items() if entries.array.any()}
        yield _columns("These can run away", {"at the rate": records(moving)})
    if result.minima:
        yield _table(
            ["Optimum found", "Starts"],
            ([number(found["objective"], 10), str(found["count"])] for found in result.minima),
        )
    if result.iterates:
        steps = (
            [str(k), number(row["objective"], 10), number(row["optimality"], 2), number(row["step"], 4)]
            for k, (row, _) in enumerate(result.iterates)
        )
        yield _table(["Iterate", "Objective", "Optimality", "Step"], steps)
    if result.warnings:
        yield Text("\n").join(Text.assemble(("Warning: ", "yellow"), number(warning)) for warning in result.warnings)


def as_text(result: Result, *, terminal: bool = False) -> str:
    console = Console(file=io.StringIO(), force_terminal=terminal or None, highlight=False, force_jupyter=False)
    if not console.is_terminal:
        console.width = 10_000
    with console.capture() as captured:
        for section in _sections(result):
            console.print(section, "")
    return "\n".join(line.rstrip() for line in captured.get().splitlines()).rstrip()
