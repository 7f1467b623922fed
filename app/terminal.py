"""Tables as people read them in a terminal, in columns that align whatever the width of their characters."""

from __future__ import annotations

import os
import shutil
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from plainopt.grammar.errors import display_width
from plainopt.tables import Table, number, summary, tables

if TYPE_CHECKING:
    from plainopt.result import Result

BOLD, RED, GREEN, YELLOW = "1", "1;31", "1;32", "1;33"
COLOURS = {"optimal": GREEN, "locally_optimal": GREEN, "feasible": YELLOW, "limit": YELLOW}
NARROWEST = 16  # Of a column of names that has to fold.


def as_text(result: Result, *, terminal: bool = False) -> str:
    return laid_out(summary(result), tables(result), result.warnings, terminal=terminal)


def laid_out(lines: Mapping[str, str], shown: Iterable[Table], warnings: Sequence[str], *, terminal: bool) -> str:
    coloured = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    room = shutil.get_terminal_size().columns if terminal else 10_000

    def painted(text: str, colour: str) -> str:
        return f"\x1b[{colour}m{text}\x1b[0m" if coloured else text

    indent = max(map(len, lines)) + 2
    head = [
        title.ljust(indent)
        + (painted(text, COLOURS.get(text, RED)) if title == "Status" else _wrapped(text, indent, room))
        for title, text in lines.items()
    ]
    blocks = [head]
    for table in shown:
        headings, *rows = _aligned(table, room)
        blocks.append([painted(headings, BOLD), *rows])
    blocks.append([painted("Warning: ", YELLOW) + _wrapped(number(warning), 9, room) for warning in warnings])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _wrapped(text: str, indent: int, room: int) -> str:
    return f"\n{' ' * indent}".join(textwrap.wrap(text, max(room - indent, NARROWEST), break_long_words=False))


def _folded(name: str, room: int) -> list[str]:
    lines = [""]
    for letter in name if display_width(name) > room else [name]:
        if display_width(lines[-1] + letter) > room:
            lines.append("")
        lines[-1] += letter
    return lines


def _aligned(table: Table, room: int) -> list[str]:
    """Names to the left and numbers to the right. Only names fold: a number over two lines would be misread."""
    rows = [table.headings, *table.rows]
    first, *widths = [max(map(display_width, column)) for column in zip_longest(*rows, fillvalue="")]
    first = min(first, max(room - sum(widths) - 2 * len(widths), NARROWEST, display_width(table.headings[0])))
    lines = []
    for name, *cells in rows:
        *above, name = _folded(name, first)
        right = "".join(" " * (width + 2 - display_width(cell)) + cell for cell, width in zip(cells, widths))
        lines += [*above, (name + " " * (first - display_width(name)) + right).rstrip()]
    return lines
