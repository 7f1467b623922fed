"""Writes a result's values to a file that `--data` can read back. A file is replaced whole or not at all."""

from __future__ import annotations

import csv
import io
import json
import math
import os
import re
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from plainopt.dsl.files import SUMMARY
from plainopt.dsl.surface.labels import Labels
from plainopt.grammar.errors import ModelError
from plainopt.layouts import Entries, Record, record_entry

if TYPE_CHECKING:
    from plainopt.result import Result
    from plainopt.sweeps.table import Sweep

SUFFIXES = (".json", ".csv", ".xlsx", ".npz")
SINGLE = (".npy", ".png")  # These hold one array.
TABLES = (".json", ".csv", ".xlsx")  # Of a sweep.
PAGES = (".html", ".htm")
SHEET_ROWS, SHEET_COLUMNS = 1_048_576, 16_384
FRAGILE = re.compile(r"[\s#`]")
Rows = Iterable[Iterable[Any]]


def check_target(path: Path, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() in SINGLE and ".npz" in suffixes and ".npy" not in suffixes:
        raise ModelError(f"{path} can hold one array only.", f"Name it, as in `--out U={path}`.")
    if path.suffix.lower() not in suffixes:
        raise ModelError(
            f"The format of {path} is not known from its ending.", f"End the name in {', '.join(suffixes)}."
        )
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise ModelError(
            f"{path} cannot be written: it is a folder, or its folder is not there.", "Choose another place."
        )


def suffixes_for(name: str | None) -> tuple[str, ...]:
    return SUFFIXES + SINGLE if name else SUFFIXES


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A new file beside the target, which takes its place once it is whole."""
    target = path.resolve()
    draft = target.with_name(f".{secrets.token_hex(6)}{target.suffix.lower()}")
    try:
        yield draft
        with draft.open("rb+") as file:  # A disk may own up to being full only now.
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        mend = "Close it elsewhere" if isinstance(error, PermissionError) else "Make room"
        raise ModelError(
            f"{path} cannot be written: {error.strerror or error}.", f"{mend}, or choose another place."
        ) from None
    finally:
        draft.unlink(missing_ok=True)


def save(result: Result, target: str | os.PathLike[str], name: str | None) -> None:
    path = Path(target)
    check_target(path, suffixes_for(name))
    suffix, values = path.suffix.lower(), result.solution | result.displayed
    if not values and (name or suffix != ".json"):
        raise ModelError(
            f"There are no values to write to {path}, since the status is {result.status}.", "It is left as it was."
        )
    if name is not None:
        try:
            values = {name: result.entries(name)}
        except KeyError as error:
            raise ModelError(
                f"Nothing is written to {path}: {error.args[0]}", "Name a variable or a shown value."
            ) from None
    with replacing(path) as draft:
        if suffix == ".json":
            content = values[name].json() if name else result.to_dict()
            _write_json(draft, content)
        elif suffix == ".npy":
            np.save(draft, _storable(values[str(name)].array))
        elif suffix == ".png":
            _write_image(draft, str(name), values[str(name)].array)
        elif suffix == ".npz":
            _write_archive(draft, values)
        elif suffix == ".csv":
            _write_csv(
                draft, _one(name, values[name]) if name else _all(values), plain=bool(name and _is_grid(values[name]))
            )
        else:
            _write_workbook(
                draft,
                {"values": _one(name, values[name])} if name else {"values": _all(values)} | _other_sheets(result),
            )


def save_sweep(sweep: Sweep, target: str | os.PathLike[str], name: str | None) -> None:
    check_target(path := Path(target), TABLES)
    if not sweep or (name is not None and name not in sweep.blocks):
        cause = f"no point has a value of `{name}`" if sweep else "no point was finished"
        raise ModelError(f"Nothing is written to {path}: {cause}.", "It is left as it was.")
    with replacing(path) as draft:
        if (suffix := path.suffix.lower()) == ".json":
            _write_json(draft, sweep.to_list())
            return
        columns = sweep.columns(None if name is None else [name])
        rows = chain([columns], zip(*(c.tolist() if isinstance(c, np.ndarray) else c for c in columns.values())))
        _write_csv(draft, rows, plain=False) if suffix == ".csv" else _write_workbook(draft, {"sweep": rows})


def _write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, ensure_ascii=False, allow_nan=False) + "\n", "utf-8")


def _write_csv(path: Path, rows: Rows, *, plain: bool) -> None:
    """Excel reads Chinese only after a byte order mark, which would trip `loadtxt` on `plain` numbers."""
    with path.open("w", newline="", encoding="utf-8" if plain else "utf-8-sig") as file:
        bare, quoted = csv.writer(file), csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for row in rows:
            cells = list(map(_guarded, row))
            # Unquoted, text would lose its leading spaces or be taken for a comment.
            fragile = any(isinstance(cell, str) and FRAGILE.match(cell) for cell in cells)
            (quoted if fragile else bare).writerow(cells)


def _storable(array: Any) -> Any:
    return array.astype(str) if array.dtype == object else array


def _write_image(path: Path, name: str, array: Any) -> None:
    """0 is black and 1 white, as `read` has them; what lies beyond is clipped, which is no fate for other numbers."""
    from PIL import Image

    if array.dtype.kind not in "fiub" or not (array.size and (array.ndim == 2 or array.shape[2:] == (3,))):
        raise ModelError(
            f"`{name}` is no image: it has shape {array.shape} and holds {'complex ' * (array.dtype.kind == 'c')}"
            f"{'text' if array.dtype == object else 'numbers'}.",
            "An image has real rows and columns, and for colour a last axis of 3. Write a `show` of such.",
        )
    if not np.isfinite(array).all() or not ((array >= -1) & (array <= 2)).mean() > 0.99:
        raise ModelError(
            f"`{name}` ranges from {array.min():.3g} to {array.max():.3g}, and an image from 0 to 1.",
            f"Scale it, as in `show picture = {name} / max({name})`, or write .npy.",
        )
    Image.fromarray(np.rint(255 * np.clip(array, 0, 1)).astype(np.uint8)).save(path)


def _write_archive(path: Path, values: Mapping[str, Entries]) -> None:
    import zipfile

    with zipfile.ZipFile(path, "w") as archive:
        for name, (array, axes) in values.items():
            labels = {f"{name}.labels{k}": axis for k, axis in enumerate(axes) if isinstance(axis, Labels)}
            members = {key: np.array([c.labels().astype(str) for c in axis.columns]).T for key, axis in labels.items()}
            for key, member in ({name: _storable(array)} | members).items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                    np.save(file, member)


def _guarded(cell: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    if isinstance(cell, str):
        return f"'{cell}" if cell.lstrip("'").startswith(("=", "+", "-", "@", "\t", "\r")) else cell
    return _cell(cell)


def _cell(value: Any) -> Any:
    if isinstance(value, complex):
        return str(value).strip("()")
    if isinstance(value, int) and abs(value) >= 10**15:  # A label; Excel would round it to 15 digits.
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def _is_grid(entries: Entries) -> bool:
    return (
        len(entries.axes) <= 2
        and entries.array.dtype != object
        and not any(isinstance(a, Labels) for a in entries.axes)
    )


def _long(entries: Entries) -> Iterator[tuple[tuple[Any, ...], Any]]:
    return zip(entries.labels(np.arange(entries.count)), entries.flat().tolist())


def _width(entries: Entries) -> int:
    return sum(axis.width if isinstance(axis, Labels) else 1 for axis in entries.axes)


def _one(name: str, entries: Entries) -> Rows:
    """Plain numbers if it has no labels; otherwise a column for each part of a label, and one for the value."""
    if _is_grid(entries):
        yield from entries.array.reshape(len(entries.array) if entries.axes else 1, -1 if entries.count else 0).tolist()
        return
    yield [*(f"index{k + 1}" for k in range(_width(entries))), name]
    yield from ((*parts, value) for parts, value in _long(entries))


def _all(values: Mapping[str, Entries]) -> Rows:
    # Under a bare `name,value`, which anyone may write, a last row named `total` would be taken for a sum.
    width = max(*map(_width, values.values()), int(any(map(SUMMARY.fullmatch, values))))
    yield ["name", *(f"index{k + 1}" for k in range(width)), "value"]
    for name, entries in values.items():
        yield from ((name, *parts, *[None] * (width - len(parts)), value) for parts, value in _long(entries))


def _other_sheets(result: Result) -> dict[str, Rows]:
    summary = [
        ("status", result.status.value),
        ("objective", result.objective),
        *(("warning", w) for w in result.warnings),
    ]
    sheets: dict[str, Rows] = {"summary": summary}
    if result.margins and (columns := result.margins.by_constraint()):
        sheets["constraints"] = _side_by_side("constraint", columns)
    if result.margins and (columns := result.margins.by_variable(result.solution)).keys() - {"Value"}:
        sheets["variables"] = _side_by_side("variable", columns)
    return sheets


def _side_by_side(heading: str, columns: Mapping[str, Sequence[Record]]) -> Rows:
    """A range takes two cells."""
    ends = {title: (" from", " to") if "range" in title else ("",) for title in columns}
    yield [heading, *(title.lower() + end for title in columns for end in ends[title])]
    for records in zip(*columns.values()):
        cells = [
            record.entries.flat().reshape(record.entries.count, -1).tolist()
            for record in records
            if record.entries.count
        ]
        for (parts, _), *row in zip(_long(records[0].entries), *cells):
            yield [record_entry(records[0], parts), *(cell for some in row for cell in some)]


class _Memory(io.BytesIO):
    def close(self) -> None:
        """On a full disk xlsxwriter leaves its archive open, which writes here once more when it is collected."""


def _write_workbook(path: Path, sheets: Mapping[str, Rows]) -> None:
    import xlsxwriter

    settings = {"strings_to_formulas": False, "strings_to_urls": False, "constant_memory": True}
    packed = _Memory()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            with xlsxwriter.Workbook(packed, settings | {"tmpdir": scratch}) as book:
                for title, rows in sheets.items():
                    sheet = book.add_worksheet(title)
                    sheet.add_write_handler(
                        str, type(sheet).write_string
                    )  # It would take `{=…}` for a formula even so.
                    sheet.set_column(0, 7, 16)
                    for k, row in enumerate(rows):
                        if k >= SHEET_ROWS or len(cells := list(map(_cell, row))) > SHEET_COLUMNS:
                            raise ModelError("These values do not fit on a sheet of Excel's.", "Write .csv or .npz.")
                        sheet.write_row(k, 0, cells)
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
    path.write_bytes(packed.getbuffer())
