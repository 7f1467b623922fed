"""`--out`: a result or a sweep as a file, in the format that its ending names."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plainopt.grammar.errors import ModelError
from plainopt.saving import arrays, sheets
from plainopt.saving.spreadsheets import write_csv, write_workbook
from plainopt.saving.targets import ONE_VALUE, SWEEP, WHOLE_RESULT, check_target, replacing

if TYPE_CHECKING:
    from plainopt.result import Result
    from plainopt.sweeps.table import Sweep


def save(result: Result, target: str | os.PathLike[str], name: str | None) -> None:
    check_target(path := Path(target), WHOLE_RESULT if name is None else ONE_VALUE)
    if not (result.solution or result.displayed) and (name is not None or path.suffix.lower() != ".json"):
        raise ModelError(
            f"There are no values to write to {path}, since the status is {result.status}.", "It is left as it was."
        )
    if name is None:
        _save_result(result, path)
    else:
        _save_value(result, path, name)


def _save_result(result: Result, path: Path) -> None:
    with replacing(path) as draft:
        match path.suffix.lower():
            case ".json":
                _write_json(draft, result.to_dict())
            case ".npz":
                arrays.write_archive(draft, result.solution | result.displayed)
            case ".csv":
                write_csv(draft, sheets.of_values(result.solution | result.displayed))
            case ".xlsx":
                write_workbook(draft, sheets.of_result(result))


def _save_value(result: Result, path: Path, name: str) -> None:
    try:
        entries = result.entries(name)
    except KeyError as error:
        cause = f"Nothing is written to {path}: {error.args[0]}"
        raise ModelError(cause, "Name a variable or a shown value.") from None
    with replacing(path) as draft:
        match path.suffix.lower():
            case ".json":
                _write_json(draft, entries.json())
            case ".npz":
                arrays.write_archive(draft, {name: entries})
            case ".npy":
                arrays.write_array(draft, entries.array)
            case ".png":
                arrays.write_image(draft, name, entries.array)
            case ".csv":
                write_csv(draft, sheets.of_value(name, entries), numbers_only=sheets.is_grid(entries))
            case ".xlsx":
                write_workbook(draft, {"values": sheets.of_value(name, entries)})


def save_sweep(sweep: Sweep, target: str | os.PathLike[str], name: str | None) -> None:
    check_target(path := Path(target), SWEEP)
    if not sweep or (name is not None and not any(name in result for result in sweep)):
        cause = f"no point has a value of `{name}`" if sweep else "no point was finished"
        raise ModelError(f"Nothing is written to {path}: {cause}.", "It is left as it was.")
    with replacing(path) as draft:
        match path.suffix.lower():
            case ".json":
                _write_json(draft, sweep.to_list(name))
            case ".csv":
                write_csv(draft, sheets.of_columns(sweep.columns(None if name is None else [name])))
            case ".xlsx":
                columns = sweep.columns(None if name is None else [name])
                write_workbook(draft, sheets.of_sweep(columns, len(sweep.swept)))


def _write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, ensure_ascii=False, allow_nan=False) + "\n", "utf-8")
