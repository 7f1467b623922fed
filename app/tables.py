"""A result as tables of text, which the terminal, the page and notebooks each lay out."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from plainopt.layouts import Entries, Record, record_entry, records

if TYPE_CHECKING:
    from plainopt.result import Result
    from plainopt.result.errorbars import ErrorBars

MOST_ROWS = 60  # Of one variable or constraint.
FOLDED_ABOVE = 12  # In a longer one, the entries that are 0 are counted and not listed.
DIGITS = {"Std. error": 4}


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[list[str]]


def number(value: Any, digits: int = 8) -> str:
    """A cell's text: of a number, of a range `[low, high]`, or of words, which lose their control characters."""
    if isinstance(value, complex):
        return f"{value:.{min(digits, 6)}g}"
    if isinstance(value, list):
        is_unknown = any(isinstance(end, float) and math.isnan(end) for end in value)
        return "" if is_unknown else " to ".join(number(end, 6) for end in value)
    if not isinstance(value, float):
        return "" if value is None else "".join(c if c.isprintable() else " " for c in str(value))
    if math.isnan(value):
        return "—"
    return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.{digits}g}"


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
    return Table([heading, *columns], rows)


def _bars(result: Result) -> ErrorBars | None:
    """A sum of as many squares as unknowns, such as Rosenbrock's function, is no fit to its reader."""
    bars = result.error_bars
    is_idle = bars and not bars.summary["dof"] and all(np.isnan(e.array).all() for e in bars.stderr.values())
    return None if is_idle else bars


def summary(result: Result) -> dict[str, str]:
    lines = {"Status": result.status.value}
    if result.error:
        return lines
    if result.objective is not None:
        name = f"{number(result.objective_name)} = " if result.objective_name else ""
        lines["Objective"] = f"{name}{number(result.objective, 10)}"
    if result.gap is not None:
        lines["Bound"] = f"{number(result.bound, 10)} (gap {result.gap:.2%})"
    lines["Problem"] = f"{result.form} (class {result.kind})"
    steps = f"{result.iterations:,} iteration{'s' * (result.iterations != 1)}"
    lines["Engine"] = f"{result.backend}, {result.method}: {steps}, {result.seconds:.3g} s"
    figures = [f"{key} {result.check[key]:.1g}" for key in ("violation", "optimality") if result.check[key] is not None]
    if figures:
        lines["Check"] = f"{', '.join(figures)} (from the {result.check['source']})"
    if bars := _bars(result):
        words = {"dof": "degrees of freedom", "sigma": "residual deviation", "r2": "R²", "aic": "AIC", "bic": "BIC"}
        found = [f"{words[key]} {number(value, 6)}" for key, value in bars.summary.items() if value is not None]
        lines["Fit"] = ", ".join(found) + " (the objective is taken as a log-likelihood)" * bars.of_likelihood
    return lines


def shortened(rows: list[list[str]], most: int = MOST_ROWS) -> list[list[str]]:
    return rows[:most] + [[f"{len(rows) - most:,} more (see --json)"]] * (len(rows) > most)


def tables(result: Result) -> Iterator[Table]:
    bars, margins = _bars(result), result.margins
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
        yield Table(["These cannot all hold", "Line" * any(result.clashes.values())], shortened(rows))
    if result.loosening:
        changes = {name: Entries(np.array(change), ()) for name, change in result.loosening.items()}
        yield _columns("It is feasible if these limits", {"change by": records(changes)})
    if result.direction:
        moving = {name: entries for name, entries in result.direction.items() if entries.array.any()}
        yield _columns("These can run away", {"at the rate": records(moving)})
    if result.minima:
        rows = [[number(found["objective"], 10), str(found["count"])] for found in result.minima]
        yield Table(["Optimum found", "Starts"], rows)
    if result.iterates:
        rows = [
            [str(k), number(row["objective"], 10), number(row["optimality"], 2), number(row["step"], 4)]
            for k, (row, _) in enumerate(result.iterates)
        ]
        yield Table(["Iterate", "Objective", "Optimality", "Step"], rows)
