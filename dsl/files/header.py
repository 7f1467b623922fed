"""Which row names the columns, if any does."""

import re
from collections.abc import Sequence
from itertools import count, pairwise, takewhile
from statistics import multimode
from typing import NamedTuple

from plainopt.dsl.files.cells import is_gap, is_number
from plainopt.dsl.files.table import fold
from plainopt.grammar.errors import ModelError

HEAD = 50  # Rows that are looked at.
YEAR = re.compile(r"(19|20|21)\d\d")
NEARLY_A_NUMBER = re.compile(r"^\W*\d|\s-?\d+[.,]\d+$|^#.*[!?]$")  # 1.2x, about 1.5, #DIV/0!
DETAIL = re.compile(r"[^\t]*[:：]\t[^\t]*[^\t:：]\t*")  # Two cells, such as `Exported by:` and `Li`.


class Row(NamedTuple):
    number: int
    cells: list[str]


class Top(NamedTuple):
    """The header, if there is one, and the number of the row from which data may follow."""

    header: Row | None
    start: int


def saved_indices(names: Sequence[str]) -> list[str]:
    """The columns `index1`, `index2`, … that mark a saved result, in their order."""
    folded = {name.casefold(): name for name in names if name}
    indices = [folded[key] for key in takewhile(folded.__contains__, map("index{}".format, count(1)))]
    one_value = len(folded) > len(indices) and next(iter(folded)) == "index1"
    return indices if one_value or {"name", "value"} <= folded.keys() else []


def find_top(head: Sequence[Sequence[str]], header: bool | int | None, key: Sequence[str], origin: str) -> Top:
    """`head` has the first rows of a file, and `header` and `key` are what the user has said."""
    rows = [Row(number, bare) for number, row in enumerate(head, 1) if any(bare := list(map(str.strip, row)))]
    if not rows:
        raise ModelError(f"{origin} is empty.", "Save the data in it again.")
    if header is False:
        return Top(None, rows[0].number)
    if header is None:
        margin = 0 if rows[0].cells[0] else min(next(j for j, cell in enumerate(row.cells) if cell) for row in rows)
        cells = [row.cells[margin:] for row in rows]
        first = 0 if saved_indices(cells[0]) else _count_titles(cells)
        top = cells[first]
        found = saved_indices(top) or ("" in key and not top[0]) or _is_header(top, cells[first + 1 :])
        if (naming := _rows_naming(key, cells)) and not (found and first in naming):
            first = naming[0]
        elif not found:
            return Top(None, rows[first].number)
        header = rows[first].number
    for row in rows:
        if header is True or row.number == header:
            return Top(row, row.number + 1)
    raise ModelError(f"Row {header} of {origin} is empty.", "Give `header=` the number of the row of column names.")


def is_word(cell: str) -> bool:
    return not is_gap(cell) and not is_number(cell)


def _rows_naming(key: Sequence[str], rows: list[list[str]]) -> list[int]:
    """A key that is a number proves nothing, since columns without a header are numbered."""
    names = {fold(name) for name in key if name and not name.isdecimal()}
    naming = [k for k, row in enumerate(rows) if names and names <= set(map(fold, row))]
    return [k for k in naming if sum(map(bool, rows[k])) > 1] or naming  # The key's name alone may be a title.


def _count_titles(rows: list[list[str]]) -> int:
    """Titles, export details and group names start with words, and fill fewer cells than the table below."""
    filled = [1 if DETAIL.fullmatch("\t".join(row)) else len(row) - row.count("") for row in rows]
    width = max(multimode(filled[len(rows) // 2 :]))
    if width == 1:  # Of the words above a column of numbers, the last is its name.
        first_number = next((k for k, row in enumerate(rows) if is_number(row[0])), 0)
        return first_number - 1 if first_number and _is_header(rows[first_number - 1], []) else 0
    for k, row in enumerate(rows):
        if filled[k] + (not row[0]) >= width and _is_header(row, rows[k + 1 :]):
            return k
        if filled[k] >= width or not is_word(next(filter(None, row))):
            titles = all(n == 1 and not NEARLY_A_NUMBER.search("".join(above)) for n, above in zip(filled, rows[:k]))
            return k if titles and is_number(row[0]) else 0
    return 0


def _is_header(row: list[str], below: list[list[str]]) -> bool:
    def under(j: int) -> list[str]:
        return [cell for other in below for cell in other[j : j + 1] if cell]

    words = [j for j, cell in enumerate(row) if is_word(cell)]
    if not words and row[0]:
        return False
    numbers = [j for j, cell in enumerate(row) if is_number(cell)]
    if sum(any(map(is_number, under(j))) for j in words) > max(len(numbers), 1):
        return True
    if not numbers:  # `1.2x` above numbers is a slip in the data, and a date above dates is data.
        return any(not row[0] or not NEARLY_A_NUMBER.search(row[j]) for j in words)
    labelled = bool(under(0)) and not any(map(is_number, under(0)))
    if not row[0] and labelled:
        return True
    # What is left is a wide table whose columns are named by integers, or a first row of data.
    if not all(row[j].isdecimal() for j in numbers) or (labelled and _is_like(row[0], under(0))):
        return False
    if all(YEAR.fullmatch(row[j]) for j in numbers):
        return not any(all(map(YEAR.fullmatch, under(j))) for j in numbers if under(j))
    steps = {int(row[b]) - int(row[a]) for a, b in pairwise(numbers)}
    counting = steps == {1} and numbers[0] > 0 and int(row[numbers[0]]) <= 1
    return counting or (labelled and min(steps, default=0) > 0)


def _is_like(cell: str, others: list[str]) -> bool:
    """Whether a cell is one of a series with the others, as P1 is with P2, A with B, and a date with dates."""
    shapes = {re.sub(r"\d+|^[A-Z甲乙丙丁戊]$", "0", text) for text in [cell, *others]}
    return len(shapes) == 1
