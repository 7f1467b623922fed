"""CSV and other text files."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice, repeat

import numpy as np

from plainopt.dsl.files.cells import is_number, proven_mark
from plainopt.dsl.files.columns import Array, Column, Notation
from plainopt.dsl.files.header import HEAD, Top, find_top, is_word
from plainopt.dsl.files.layout import arrange, assemble, is_all_data
from plainopt.dsl.files.table import Grid, Table
from plainopt.grammar.errors import ModelError

# In order of trust: a semicolon file may have a comma in every row, but seldom the other way round.
DELIMITERS = "\t;,，；|"
ONE_COLUMN = "\x1f"  # A delimiter that no file holds.
ONE_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
QUOTED = re.compile(r'"[^"\n]*"')
COMMENT = "\x1e"  # Stands in for a comment line, so that the rows keep their numbers.
# Below the top, `#3` may be a label. `#N/A` is a cell, and `#,name` a header, anywhere.
TOP_COMMENT = re.compile(r'\s*#(?![,;\t]|[A-Z/0]+[!?]|N/A)|```|"?sep=(?P<delimiter>.)"?[,;\s]*$')
GUARD = re.compile(r"^'(?='*[-=+@\t\n])")  # What a writer puts before text that a spreadsheet would run.
LATER_COMMENT = re.compile(r"\s*#+( |$)|```")


def read_delimited(
    text: str, header: bool | int | None, key: Sequence[str], notation: Notation, origin: str
) -> Array | Grid | Table:
    if re.search("[\x01-\x08]", text[:1000]):
        raise ModelError(f"{origin} is not a text table.", "Save it as CSV or xlsx, with the matching extension.")
    lines = text.rstrip("\n\x1a ").split("\n")
    declared = _hide_top_comments(lines, header)
    rest = "".join(lines) if COMMENT in lines[:HEAD] else text
    if "#" in rest or "`" in rest:
        lines = [COMMENT if LATER_COMMENT.match(line) else line for line in lines]
    while lines and lines[-1] == COMMENT:
        lines.pop()
    notation.delimiter = delimiter = notation.delimiter or declared or _sniff(lines, notation.decimal, origin)
    if "," not in text or (delimiter == "," and '"' not in text):  # No cell holds a comma.
        notation.decimal = notation.decimal or (None if delimiter == ";" else ".")
    rows = _split(lines, delimiter, origin)
    head = list(islice(rows, next((k for k, line in enumerate(lines) if line != COMMENT), 0) + HEAD + (header or 0)))
    top = find_top(head, header, key, origin)
    if "\n" not in "".join(chain(*head)):  # Then rows are lines.
        mark = notation.decimal or (proven_mark(chain(*head[top.start - 1 :])) if delimiter == ";" else ".")
        is_bare = notation.decimal == "." and '"' not in text and "'" not in text  # Each cell is as it stands.
        if mark == "." and (loaded := _load_clean(lines[top.start - 1 :], top, notation, origin, is_bare)) is not None:
            return loaded
    return arrange([*head, *rows], top, notation, origin)


def _hide_top_comments(lines: list[str], header: bool | int | None) -> str | None:
    """Returns the delimiter that a `sep=` line declares. A comment stays if it is the header that was asked for."""
    declared, last = None, None
    for k, line in enumerate(lines):
        if match := TOP_COMMENT.match(line):
            declared = match["delimiter"] or declared
            last = (k, line.lstrip("# ")) if "#" in line else last
            lines[k] = line.lstrip("# ") if header is not True and header == k + 1 else COMMENT
        elif line.strip():
            if header is True and last and not any(map(is_word, re.split(r"[,;\s]", line))):
                lines[last[0]] = last[1]
            break
    return declared


def _sniff(lines: list[str], decimal: str | None, origin: str) -> str:
    """The delimiter that splits the most lines evenly."""
    sample = list(islice(filter(None, map(str.strip, lines)), HEAD))  # To Python, COMMENT is white space.
    unquoted = QUOTED.sub("x", "\n".join(sample))
    bare = unquoted.split("\n")

    def even_lines(delimiter: str) -> int:
        if delimiter not in unquoted:
            return 0
        return max(Counter(filter(None, map(str.count, bare, repeat(delimiter)))).values())

    if not sample:
        return ONE_COLUMN
    one_name = is_word(bare[0]) and not any(delimiter in bare[0] for delimiter in DELIMITERS)
    if (one_name or (decimal == "," and is_number(bare[0]))) and all(map(ONE_NUMBER.fullmatch, bare[1:] or bare)):
        return ONE_COLUMN  # Under a single name, `1,5` is one number.
    best = max(
        DELIMITERS.replace(",", "") if decimal == "," and '"' not in "".join(sample) else DELIMITERS, key=even_lines
    )
    if best == "\t" and even_lines(best) < len(bare) and len({len(line.split()) for line in bare}) == 1:
        best = ONE_COLUMN  # Tabs and spaces line up the columns together.
    if 2 * even_lines(best) >= len(bare) or (even_lines(best) > 1 and best in bare[-1]):
        return best
    spaced = [cells for line in bare if len(cells := line.split()) > 1]
    if origin.lower().endswith((".csv", ".tsv")):  # Here a space is more likely part of a name.
        spaced = [cells for cells in spaced if all(map(is_number, cells))]
    return " " if 2 * len(spaced) >= len(bare) and not re.search(r"\d[\u00a0\u202f]\d", "".join(bare)) else ONE_COLUMN


def _split(lines: list[str], delimiter: str, origin: str) -> Iterator[list[str]]:
    """The cells of each row: none for a comment, and one for an empty line."""
    if delimiter == " ":
        lines = [line if line == COMMENT else " ".join(line.split()) for line in lines]
    # The comment at the end shows up inside a cell if a quote is left open.
    reader = csv.reader((line + "\n" for line in chain(lines, [COMMENT])), delimiter=delimiter, skipinitialspace=True)
    number, guarded = 0, "'" in "".join(lines)
    try:
        for number, cells in enumerate(reader, 1):
            if cells and cells[-1].endswith(COMMENT + "\n"):
                number -= 1
                raise csv.Error
            if guarded:
                cells = [GUARD.sub("", cell) for cell in cells]
            yield [] if cells == [COMMENT] else cells or [""]
    except csv.Error:
        cause = f"{origin}, row {number + 1} opens a quote that is never closed."
        raise ModelError(cause, 'Add the closing `"`, or remove the opening one.') from None


def _load_clean(
    lines: list[str], top: Top, notation: Notation, origin: str, is_bare: bool
) -> Array | Grid | Table | None:
    """Even rows that are all data, read at the speed of C; None for anything else. Text must be `is_bare`."""
    delimiter = None if notation.delimiter == " " else notation.delimiter
    load = partial(np.loadtxt, lines, delimiter=delimiter, comments=None)
    if not lines or not lines[0].strip():
        return None
    first, last = lines[0].split(delimiter), lines[-1].split(delimiter)
    if top.header and len(top.header.cells) != len(first):
        return None

    def cells(j: int) -> list[str]:  # Labels need the text, since `01` is not `1`.
        return _unindented(load(usecols=j, dtype=object, ndmin=1))

    try:
        values: Array = load(ndmin=2)
    except ValueError:
        if not (is_bare and len(first) == len(last) > 1 and is_all_data(first, last)):
            return None
        parts = _load_mixed(load, first)
    else:
        if top.header is None and len(values) == len(lines) and not np.isnan(values).any():
            return values[:, 0] if len(first) == 1 else values
        parts = list(values.T.copy())
    if not parts or len(parts[0]) != len(lines):
        return None
    columns = [
        Column(partial(_unindented, part), notation)
        if part.dtype == object
        else Column(partial(cells, j), notation, part)
        for j, part in enumerate(parts)
    ]
    return assemble(columns, range(len(parts)), top, top.start + np.arange(len(lines)), notation, origin)


def _load_mixed(load: Callable[..., Array], first: list[str]) -> list[Array]:
    """The columns, with numbers where the `first` row has them; or, if some are gaps, as text; or none."""
    with suppress(ValueError):
        records = load(dtype=[("", float if is_number(cell) else object) for cell in first], ndmin=1)
        return [records[name].copy() for name in records.dtype.names or ()]
    with suppress(ValueError):
        texts = load(dtype=object, ndmin=2).T
        if all(map(str.strip, texts[0])):  # Or there may be an empty row.
            return list(texts)
    return []


def _unindented(cells: Array) -> list[str]:
    return list(map(str.lstrip, cells, repeat(" ")))
