"""One sheet of a spreadsheet."""

from functools import partial
from io import BytesIO

from plainopt.dsl.files.cells import text_of
from plainopt.dsl.files.table import choose
from plainopt.grammar.errors import ModelError


def read_sheet(data: bytes, sheet: str | int | None, name: str) -> tuple[list[list[str]], str]:
    """The rows of a sheet, by default the first visible one that has any, and what to call it in messages."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(BytesIO(data))
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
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
