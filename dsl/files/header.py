"""Which row names the columns, if any does."""

import re
from statistics import multimode
from typing import NamedTuple

from plainopt.dsl.files.cells import is_gap, is_number
from plainopt.grammar.errors import ModelError

HEAD = 50  # Rows that are looked at.
YEARS = range(1900, 2201)
NEARLY_A_NUMBER = re.compile(r"\W*\d")


class Row(NamedTuple):
    number: int
    cells: list[str]


class Top(NamedTuple):
    """The header, if there is one, and the number of the row from which data may follow."""

    header: Row | None
    start: int


def find_top(rows: list[Row], header: bool | int | None, origin: str) -> Top:
    """`rows` are the first rows of a file, and `header` is what the user has said."""
    rows = [Row(number, [cell.strip() for cell in cells]) for number, cells in rows if "".join(cells).strip()]
    if not rows:
        raise ModelError(f"{origin} is empty.", "Save the data in it again.")
    if header is False:
        return Top(None, rows[0].number)
    if header is None:
        margin = min(next(j for j, cell in enumerate(row.cells) if cell) for row in rows)
        cells = [row.cells[margin:] for row in rows]
        first = _count_titles(cells)
        if not _is_header(cells[first], cells[first + 1 :]):
            return Top(None, rows[first].number)
        header = rows[first].number
    for row in rows:
        if header is True or row.number == header:
            return Top(row, row.number + 1)
    raise ModelError(f"Row {header} of {origin} is empty.", "Give `header=` the number of the row of column names.")


def is_word(cell: str) -> bool:
    return not is_gap(cell) and not is_number(cell)


def _count_titles(rows: list[list[str]]) -> int:
    """Titles, export details and group names start with words, and fill fewer cells than the table below."""
    filled = [len(row) - row.count("") for row in rows]
    width, titles = max(multimode(filled[len(rows) // 2 :])), 0
    for k, row in enumerate(rows[:-1]):
        if filled[k] + (not row[0]) >= width and filled[k] > 1 and _is_header(row, rows[k + 1 :]):
            if not row[0].endswith((":", "：")) or not any(filled[k + 1 :]) or not _ends_details(rows[k + 1 :]):
                return k
        lead = next(filter(None, row))
        if not is_word(lead) or (filled[k] >= width and not lead.endswith((":", "："))):
            break
        if titles == k and filled[k] == 1 < width and not _heads_labels(row, rows[k + 1]):
            titles += 1
    return titles


def _ends_details(rows: list[list[str]]) -> bool:
    """Whether a header is still to come after details such as `Exported by:, Li`."""
    rest = [row for row in rows if not row[0].endswith((":", "："))]
    return len(rest) > 1 and _is_header(rest[0], rest[1:])


def _heads_labels(row: list[str], below: list[str]) -> bool:
    """Whether a lone word is the name of the values beside an unnamed index, as pandas saves a Series."""
    return len(row) == 2 and not row[0] and is_number(below[-1])


def _is_header(row: list[str], below: list[list[str]]) -> bool:
    def under(j: int) -> list[str]:
        return [other[j] for other in below if j < len(other) and other[j]]

    words = [j for j, cell in enumerate(row) if is_word(cell)]
    if not words and row[0]:
        return False
    numbers = [cell for cell in row if is_number(cell)]
    over_numbers = [j for j in words if any(map(is_number, under(j)))]
    if not numbers:  # `1.2x` alone above numbers is a slip in the data, and a date above dates is data.
        return len(over_numbers) > 1 or any(not NEARLY_A_NUMBER.match(row[j]) for j in words) or _is_corner(row, below)
    if len(over_numbers) > len(numbers):
        return True
    labelled = bool(under(0)) and not any(map(is_number, under(0)))
    if not row[0] and labelled:
        return True
    if is_number(row[0]) or not all(cell.isdecimal() for cell in numbers) or _is_like(row[0], under(0)):
        return False
    integers = list(map(int, numbers))
    steps = {b - a for a, b in zip(integers, integers[1:])}
    if all(year in YEARS for year in integers) and 0 not in steps:
        return True
    counting = steps == {1} and integers[0] <= 1
    return counting or (labelled and min(steps, default=0) > 0)


def _is_corner(row: list[str], below: list[list[str]]) -> bool:
    """Whether an empty top-left cell stands above row labels and beside text."""
    return not row[0] and any(map(is_word, row)) and all(other[0] for other in below)


def _is_like(cell: str, others: list[str]) -> bool:
    """Whether a cell is one of a series with the others, as P1 is with P2, A with B, and a date with dates."""
    shapes = {re.sub(r"\d+|^[A-Z甲乙丙丁戊]$", "0", text) for text in [cell, *others]}
    return len(shapes) == 1
