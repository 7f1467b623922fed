"""One sheet of a spreadsheet."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from io import BytesIO
from operator import itemgetter
from typing import Any

import numpy as np

from plainopt.dsl.core.limits import require_room
from plainopt.dsl.files.cells import text_of
from plainopt.dsl.files.columns import Array, Column, Notation
from plainopt.dsl.files.header import HEAD, Top, find_top, saved_indices
from plainopt.dsl.files.layout import arrange, assemble, is_all_data
from plainopt.dsl.files.table import Grid, Table, choose
from plainopt.grammar.errors import ModelError

FILLED_CELL = re.compile(rb'c [^<>]*?\br="([A-Z]+)([0-9]+)"[^<>/]*>(?!</)')
FAR_CELL = re.compile(rb'r="(?:[A-Z]{3}|[A-Z]+[0-9]{6})')  # Up to ZZ99999 a sheet is within the limit.
PARTS = ("workbook.xml", "_rels/workbook.xml.rels")
CHUNK = 1 << 20
EMPTY_AS_NAN: dict[Any, Any] = {"": np.nan}


def read_workbook(
    data: bytes, sheet: str | int | None, header: bool | int | None, key: Sequence[str], notation: Notation, name: str
) -> Array | Grid | Table:
    rows, origin = _read_sheet(data, sheet, name)
    first = next((k for k, cells in enumerate(rows) if any(_texts(cells))), 0)
    top = find_top(list(map(_texts, rows[: first + HEAD + (header or 0)])), header, key, origin)
    body = rows[top.start - 1 :]
    if body and is_all_data(_texts(body[0]), _texts(body[-1])):
        stored = [list(map(itemgetter(j), body)) for j in range(len(body[0]))]
        if all(map(str.strip, [cell for cell in stored[0] if type(cell) is str])):  # Or there may be an empty row.
            columns = _columns(stored, top, notation)
            return assemble(columns, range(len(columns)), top, top.start + np.arange(len(body)), notation, origin)
    return arrange(list(map(_texts, rows)), top, notation, origin)


def _texts(values: list[Any]) -> list[str]:
    return values if set(map(type, values)) == {str} else list(map(text_of, values))


def _columns(stored: list[list[Any]], top: Top, notation: Notation) -> list[Column]:
    """Those that hold only numbers and empty cells do not pass through text."""
    names = top.header.cells if top.header else [""] * len(stored)
    columns, written, indices = [], [], saved_indices(names)
    for name, values in zip(names, stored):
        numbers = list(map(EMPTY_AS_NAN.get, values, values))
        if set(map(type, numbers)) <= {float, int}:
            columns.append(Column(partial(_texts, values), notation, np.array(numbers, float)))
        else:
            columns.append(Column(partial(list, texts := _texts(values)), notation))
            written += [] if name in indices else [texts]  # A saved label such as `1,5` is no number.
    notation.columns = written
    return columns


def _read_sheet(data: bytes, sheet: str | int | None, name: str) -> tuple[list[list[Any]], str]:
    """The rows of a sheet, by default the first visible one that has any, and what to call it in messages."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(BytesIO(data))

    @cache
    def load(title: str) -> Any:
        require_room(_extent(data, title), f"From A1 to its last cell, sheet `{title}` of {name}")
        return book.get_sheet_by_name(title, load_merged_cells=False)

    titles = tuple(book.sheet_names)
    if sheet is None:
        visible = (each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible)
        filled = (each for each in visible if load(each).height)
        title = next(filled, None)
        if title is None:
            raise ModelError(f"{name} is empty.", "Save the data in it again.")
    elif isinstance(sheet, int) and 1 <= sheet <= len(titles):
        title = titles[sheet - 1]
    else:
        title = choose(str(sheet), titles, "sheet", name, "A number counts them from 1.")
    rows = load(title).to_python(skip_empty_area=False)
    cover = sheet is None and all(len(row) == 1 and isinstance(row[0], str) for row in rows)
    if cover and (other := next(filled, None)):
        cause = f"{name} has several sheets, and the first, `{title}`, holds only lines of text."
        raise ModelError(cause, f'Name the one to read, as in `sheet="{other}"`.')
    return rows, f"{name}, sheet `{title}`" if titles[1:] else name


def _extent(data: bytes, title: str) -> int:
    """The cells that a large .xlsx sheet spans, or 0. The library lays all out, and aborts the process if it cannot."""
    import zipfile
    from xml.etree import ElementTree

    if not data.startswith(b"PK") or "xl/workbook.xml" not in (archive := zipfile.ZipFile(BytesIO(data))).namelist():
        return 0
    sheets, links = (ElementTree.fromstring(archive.read(f"xl/{part}")) for part in PARTS)
    ids = {
        value
        for sheet in sheets.iterfind(".//{*}sheet")
        if sheet.get("name") == title
        for value in sheet.attrib.values()
    }
    targets = tuple(link.get("Target", "").lower() for link in links if link.get("Id") in ids)
    members = [member for member in archive.namelist() if f"/{member.lower()}".endswith(targets)]

    def chunks() -> Iterator[bytes]:
        for member in members:
            file, tail = archive.open(member), b""
            while chunk := file.read(CHUNK):
                yield tail + chunk
                tail = chunk[-200:]

    height = width = 0
    for cells in filter(None, map(FILLED_CELL.findall, chunks())) if any(map(FAR_CELL.search, chunks())) else ():
        columns, rows = map(set, zip(*cells))
        height, width = max(height, *map(int, rows)), max(width, *map(_column_number, columns))
    return height * width


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**k for k, letter in enumerate(reversed(letters)))
