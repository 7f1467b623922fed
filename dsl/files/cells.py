"""What one cell says: a number as people write it, a gap, or text."""

import cmath
import datetime
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from math import nan

import numpy as np

GAPS = {"", "-", "--", ".", "?", "na", "n/a", "#n/a", "n.a.", "<na>", "nan", "-nan", "null", "none"}
TRUTHS = {"true": 1.0, "false": 0.0}
VOTERS = 25  # Cells that vote on a column's decimal mark, so that one slip does not decide it.

# By table, since NFKC would turn 10² into 102.
LOOKALIKES = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–—\u00a0\u2009\u202f\u3000’￥。", "---    '¥."
)
NUMBER = {
    mark: re.compile(
        r"(?P<bracket>\()?(?P<sign>[-+]?[$€£¥₹]? ?|[$€£¥₹] ?-)(?=[.,]?\d)"
        rf"(?P<whole>\d*|[1-9]\d?\d?(?:[{thousands} ']\d\d\d)+)(?:[{mark}](?P<fraction>\d*))?"
        r"(?P<exponent>[eE][-+]?\d+)? ?(?P<unit>[%$€£¥元]?)(?P<minus>-?)(?(bracket)\))"
    )
    for mark, thousands in (".,", ",.")
}
MARK = re.compile("[.,，．]")
COMPLEX = re.compile(r"\(?[-+.\d][-+.\deE ]*(?<=[\d.])[ij]\)?")


class Exact(str):
    """The text of a value that was stored as a number, so that its point is a decimal point for certain."""


def text_of(value: object) -> str:
    """A spreadsheet's or Python's value as the cell of a clean CSV file."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        return "" if value != value else Exact(int(value) if value.is_integer() else value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def is_gap(cell: str) -> bool:
    return cell.translate(LOOKALIKES).strip().lower() in GAPS


def parse(cell: str, mark: str) -> complex:
    """The number in a cell whose decimal mark is `mark`, or NaN."""
    if (mark == "." and "_" not in cell) or isinstance(cell, Exact):
        try:
            return float(cell)
        except ValueError:
            pass
    text = cell.translate(LOOKALIKES).strip()
    if match := NUMBER[mark].fullmatch(text):
        whole = "".join(filter(str.isdigit, match["whole"]))
        size = float(f"{whole}.{match['fraction'] or 0}{match['exponent'] or ''}")
        negative = match["bracket"] or "-" in match["sign"] or match["minus"]
        return (-size if negative else size) / (100 if match["unit"] == "%" else 1)
    if COMPLEX.fullmatch(text.replace(mark, ".")) or text.lower().lstrip("+-") == "inf":
        try:
            value = complex(re.sub(r"i\b", "j", text).replace(mark, ".").replace(" ", "").replace("+-", "-"))
        except ValueError:
            return nan
        return value if value.imag else value.real
    return TRUTHS.get(text.lower(), nan)


def marks_of(cell: str) -> str:
    """The decimal marks with which a cell is a number."""
    return "".join(mark for mark in ".," if not cmath.isnan(parse(cell, mark)))


def is_number(cell: str) -> bool:
    return any(not cmath.isnan(parse(cell, mark)) for mark in ".,")


def proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark shown by cells such as `2.5` and `1.234,5`, which can be read in one way only."""
    marked = (cell for cell in filter(MARK.search, cells) if type(cell) is not Exact)
    votes = Counter(islice((marks for marks in map(marks_of, marked) if len(marks) == 1), VOTERS))
    return max(".,", key=votes.__getitem__) if votes else None
