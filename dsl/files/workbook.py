"""One sheet of a spreadsheet."""

import re
import zipfile
from io import BytesIO
from typing import Any
from xml.etree import ElementTree

from plainopt.dsl.core.limits import require_room
from plainopt.dsl.files.cells import text_of
from plainopt.dsl.files.table import choose
from plainopt.grammar.errors import ModelError

FILLED_CELL = re.compile(rb'c [^<>]*?\br="([A-Z]+)([0-9]+)"[^<>/]*>(?!</)')
PARTS = ("workbook.xml", "_rels/workbook.xml.rels")
CHUNK = 1 << 20


def read_sheet(data: bytes, sheet: str | int | None, name: str) -> tuple[list[list[str]], str]:
    """The rows of a sheet, by default the first visible one that has any, and what to call it in messages."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(BytesIO(data))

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
    return [list(map(text_of, row)) for row in rows], f"{name}, sheet `{title}`" if titles[1:] else name


def _extent(data: bytes, title: str) -> int:
    """The cells that an .xlsx sheet spans. The library lays them all out, and aborts the process if it cannot."""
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
    height = width = 0
    for member in archive.namelist():
        if f"/{member.lower()}".endswith(targets):
            file, tail = archive.open(member), b""
            while chunk := file.read(CHUNK):
                if cells := FILLED_CELL.findall(tail + chunk):
                    columns, rows = map(set, zip(*cells))
                    height, width = max(height, *map(int, rows)), max(width, *map(_column_number, columns))
                tail = chunk[-200:]
    return height * width


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**k for k, letter in enumerate(reversed(letters)))
