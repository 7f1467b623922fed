"""From rows of cells, as people lay them out, to an array, a grid or a table."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from statistics import mode

import numpy as np

from plainopt.dsl.files import dates
from plainopt.dsl.files.cells import is_gap, is_number
from plainopt.dsl.files.columns import Array, Column, Notation, tidy
from plainopt.dsl.files.header import HEAD, NEARLY_A_NUMBER, Top, is_word, saved_indices
from plainopt.dsl.files.table import Grid, Table, quote
from plainopt.grammar.errors import ModelError

SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|summe|gesamt|mean|average|[合总總小共]\s*[计計]|总和|平均值?|均值)[:：]?",
    re.IGNORECASE,
)
ROUNDING = 5e-3  # By this share a total may differ from the sum of the rounded figures above it.


def arrange(rows: Sequence[list[str]], top: Top, notation: Notation, origin: str) -> Array | Grid | Table:
    """`rows` are all the rows of a file. An empty list among them is a comment."""
    filled = [k for k in range(top.start - 1, len(rows)) if "".join(rows[k]).strip()]
    if not filled:
        raise ModelError(f"{origin} has a header but no rows.", "If its one row is data, add `header=false` to `read`.")
    header = top.header.cells if top.header else []
    notes = _drop_footnotes(rows, filled, origin)
    columns = _transpose(rows, filled)
    used = [j for j, (name, cells) in enumerate(zip_longest(header, columns)) if name or "".join(cells or "").strip()]
    if not header:  # Without names, closing a gap would renumber the columns.
        used = list(range(used[0], used[-1] + 1))
    if len(used) == 1:  # Here an empty line is an empty cell, and skipping it would shift the values below.
        filled = [k for k in range(top.start - 1, filled[-1] + 1) if rows[k]]
        columns = _transpose(rows, filled)
    else:
        _require_even(rows, filled, len(header), used[-1] + 1, notation, origin)
    notation.columns = columns = [columns[j] if j < len(columns) else ("",) * len(filled) for j in used]
    row_numbers = np.array(filled) + 1
    keep = np.ones(len(filled), bool)
    names = [cell.strip() for cell in header]
    if indices := saved_indices(names):  # Every row is data, and a label such as `1,5` is no number.
        notation.columns = [cells for j, cells in zip(used, columns) if names[j] not in indices]
        if names[used[0]] in indices and SUMMARY.fullmatch(label := columns[0][-1].strip()):
            notes.append(f"Row {row_numbers[-1]} of {origin} is named {quote(label)}, and is kept as a saved value.")
    else:
        if header and _has_units(columns):
            keep[0] = False
            notes.append(f"Row {row_numbers[0]} of {origin} is taken for units and left out.")
        if columns[0][-1].strip() or header:
            notes += _drop_summaries(columns, keep, row_numbers, notation, origin)
    if not keep.all():
        columns, row_numbers = [np.array(cells, object)[keep].tolist() for cells in columns], row_numbers[keep]
    converted = [Column(_constant(cells), notation) for cells in columns]
    return assemble(converted, used, top, row_numbers, notation, origin, tuple(notes))


def is_all_data(first: Sequence[str], last: Sequence[str]) -> bool:
    """Whether `arrange` would keep every column, and every row from the `first` to the `last` that is not empty."""
    has_total = not last[0].strip() or any(SUMMARY.fullmatch(cell.strip()) for cell in last)
    return all(map(str.strip, first)) and any(map(is_number, first)) and not has_total


def assemble(
    columns: list[Column],
    positions: Sequence[int],
    top: Top,
    row_numbers: Array,
    notation: Notation,
    origin: str,
    notes: tuple[str, ...] = (),
) -> Array | Grid | Table:
    numbered = tuple(str(j + 1) for j in range(len(columns)))
    table = Table(origin, numbered, columns.__getitem__, row_numbers, notes=notes)
    if top.header is None:
        if notes or any(column.is_text and not column.missing.all() for column in columns):
            return replace(table, _hint=f"If row {row_numbers[0]} names the columns, add `header={row_numbers[0]}`.")
        values = np.column_stack([table.numbers(name) for name in numbered]) if numbered[1:] else table.numbers("1")
        return Grid(values, table) if np.isnan(values).any() else values
    header = dict(enumerate(top.header.cells))
    names = [tidy(header.get(j, "")) or (f"column {j + 1}" if k else "") for k, j in enumerate(positions)]
    if len(as_dates := dates.readings(names[1:], notation.dates)) == 1:
        names[1:] = as_dates[0]
    for name in saved_indices(names) if notation.dates is None else ():
        columns[names.index(name)].is_verbatim = True
    hint = f"Row {top.header.number} is taken for the header; `header=` in `read` names another row, or `false`."
    pandas_index = not names[0] and names[1:] and np.array_equal(columns[0].guess, np.arange(len(row_numbers)))
    hidden = ("",) if pandas_index else ()
    return replace(table, names=tuple(names[len(hidden) :]), _hidden=hidden, _hint=hint)


def _constant(cells: Sequence[str]) -> Callable[[], Sequence[str]]:
    return lambda: cells


def _transpose(rows: Sequence[list[str]], chosen: list[int]) -> list[Sequence[str]]:
    return list(zip_longest(*map(rows.__getitem__, chosen), fillvalue=""))


def _drop_footnotes(rows: Sequence[list[str]], filled: list[int], origin: str) -> list[str]:
    """Removes from `filled` the lone texts that follow a table of several columns after an empty row."""
    end = len(filled)
    while end and len(cells := list(filter(str.strip, rows[filled[end - 1]]))) == 1 and is_word(cells[0]):
        end -= 1
    if not 0 < end < len(filled) or filled[end] == filled[end - 1] + 1 or len(cells) == 1:
        return []
    first = filled[end] + 1
    del filled[end:]
    return [f"The text from row {first} of {origin} on is taken for a footnote and left out."]


def _require_even(
    rows: Sequence[list[str]], filled: list[int], named: int, width: int, notation: Notation, origin: str
) -> None:
    """A cell too many or too few may have shifted the others. Only a remark at the end may be left off."""
    expected = min(named or mode(len(rows[k]) for k in filled[:HEAD]), width)
    uneven = [k for k in filled if len(rows[k]) != expected]
    numeric = [j for k in filled[:HEAD] if uneven for j, cell in enumerate(rows[k][:expected]) if is_number(cell)]
    least = expected if notation.delimiter == " " else max(numeric, default=0) + 1
    for k in uneven:
        if len(rows[k]) < least or "".join(rows[k][expected:]).strip():
            others = "the header has" if named else "other rows have"
            count = f"{len(rows[k])} cell{'s' * (len(rows[k]) > 1)}"
            raise ModelError(
                f"{origin}, row {k + 1} has {count}, but {others} {expected}.",
                "Give every row as many cells, with quotes around any cell that holds the delimiter. "
                "If the file is split wrongly, add `delimiter=`, `decimal=` or `header=` to `read`.",
            )


def _has_units(columns: Sequence[Sequence[str]]) -> bool:
    """Whether the first row has a word above numbers, no number anywhere, and no label of its own."""
    if len(columns) < 2 or any(is_number(cells[0]) or NEARLY_A_NUMBER.search(cells[0]) for cells in columns):
        return False
    over_numbers = [any(map(is_number, cells[1:HEAD])) for cells in columns if not is_gap(cells[0])]
    return bool(over_numbers) and all(over_numbers)


def _drop_summaries(
    columns: Sequence[Sequence[str]], keep: Array, row_numbers: Array, notation: Notation, origin: str
) -> list[str]:
    """Clears `keep` for totals and means, if the last row is one both by its label and by its figures."""
    labels = next((cells for cells in columns if is_word(cells[-1])), columns[0])
    label = labels[-1].strip()
    if label and not SUMMARY.fullmatch(label):
        return []
    summary = np.array([bool(SUMMARY.fullmatch(cell.strip()) if label else not cell.strip()) for cell in labels])
    figures = [Column(_constant(cells), notation).guess for cells in columns if is_number(cells[-1])]
    data = keep & ~summary
    if not figures or not data.any():
        return []
    with np.errstate(all="ignore"):
        sums, last = np.array([(np.nansum(values[data]), values[-1]) for values in figures]).T
    place = f"Row {row_numbers[-1]} of {origin}"
    if label:
        if not np.isclose([sums, sums / data.sum()], last, rtol=ROUNDING, atol=0).any():
            return [f"{place} is named {quote(label)} but does not sum up the rows above, so it is kept as data."]
    elif summary.sum() > 1 or data.sum() < 2 or not np.allclose(sums, last, atol=0):
        return []
    keep &= data
    return [f"{place} sums up the rows above and is left out" + (", with those like it." if summary.sum() > 1 else ".")]
