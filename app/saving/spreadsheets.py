"""Sheets as CSV and xlsx files. Cells are prepared an array at a time, and text once for each distinct value."""

from __future__ import annotations

import csv
import io
import math
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from plainopt.dsl.core.matrix import Array
from plainopt.grammar.errors import ModelError

Band = Sequence[Array]  # Some rows, as vectors and matrices of one height that stand side by side.
Sheet = Sequence[Band]

MOST_ROWS, MOST_COLUMNS = 1_048_576, 16_384  # Of a sheet of Excel's.
LONG_INTEGER = 10**15  # Excel would round such a label to 15 digits.
FORMULA = re.compile(r"'*[-=+@\t\r]")
FRAGILE = re.compile(r"[\s#`]")


def write_csv(path: Path, sheet: Sheet, *, numbers_only: bool = False) -> None:
    """Excel reads Chinese only after a byte order mark, which would trip `loadtxt` on a file of numbers."""
    with path.open("w", newline="", encoding="utf-8") as file:
        file.write("" if numbers_only else "\ufeff")
        for band in sheet:
            texts = {cell for part in band if part.dtype == object for cell in set(part.flat) if isinstance(cell, str)}
            # Unquoted, text would lose its leading spaces or be taken for a comment.
            is_fragile = any(map(FRAGILE.match, texts))
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC if is_fragile else csv.QUOTE_MINIMAL)
            writer.writerows(_rows(band, _guarded))


class _Memory(io.BytesIO):
    def close(self) -> None:
        """On a full disk xlsxwriter leaves its archive open, which writes here once more when it is collected."""


def write_workbook(path: Path, sheets: Mapping[str, Sheet]) -> None:
    import xlsxwriter

    for sheet in sheets.values():
        _require_room(sheet)
    packed = _Memory()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            with xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": scratch}) as book:
                for title, sheet in sheets.items():
                    page = book.add_worksheet(title)
                    # Text stays text. `strings_to_formulas=False` would still take `{=…}` for a formula.
                    page.add_write_handler(str, type(page).write_string)
                    page.set_column(0, 7, 16)
                    for k, row in enumerate(chain.from_iterable(_rows(band, _cell) for band in sheet)):
                        page.write_row(k, 0, row)
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
    path.write_bytes(packed.getbuffer())


def _require_room(sheet: Sheet) -> None:
    height = sum(len(band[0]) for band in sheet)
    width = max(sum(math.prod(part.shape[1:]) for part in band) for band in sheet)
    if height > MOST_ROWS or width > MOST_COLUMNS:
        raise ModelError(
            f"{height:,} × {width:,} cells do not fit on a sheet of Excel's.",
            f"It has {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns. Write .csv.",
        )


def _rows(band: Band, cell: Callable[[Any], Any]) -> Iterator[tuple[Any, ...]]:
    columns: list[list[Any]] = []
    for part in band:
        cells = _cells(part, cell)
        columns += cells.T.tolist() if cells.ndim > 1 else [cells.tolist()]
    return zip(*columns)


def _cells(part: Array, cell: Callable[[Any], Any]) -> Array:
    """Ordinary numbers are their own cells, and only the other values go through `cell`."""
    if part.dtype.kind in "fiub":
        is_odd = ~np.isfinite(part) if part.dtype.kind == "f" else np.abs(part) >= np.int64(LONG_INTEGER)
        if not is_odd.any():
            return part
    else:
        is_odd = np.ones(part.shape, bool)
    cells = part.astype(object)
    values = cells[is_odd].tolist()
    changed = {value: cell(value) for value in set(values)}
    cells[is_odd] = np.fromiter(map(changed.__getitem__, values), object, len(values))
    return cells


def _guarded(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    if isinstance(value, str):
        return f"'{value}" if FORMULA.match(value) else value
    return _cell(value)


def _cell(value: Any) -> Any:
    if isinstance(value, complex):
        return None if value != value else str(value).strip("()")
    if isinstance(value, int) and abs(value) >= LONG_INTEGER:
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
