"""From the arguments to the files that are written, the text to print and the exit status."""

from __future__ import annotations

import argparse
import json
import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plainopt import grammar
from plainopt.collector import uncollected
from plainopt.dsl.model.inputs import Inputs
from plainopt.grammar.errors import ModelError
from plainopt.models import TextModel, load
from plainopt.options import RULES
from plainopt.progress import showing_progress
from plainopt.result import Result
from plainopt.solvable import Solvable

if TYPE_CHECKING:
    from plainopt.sweeps.table import Sweep
    from plainopt.workers import Workers

ERROR = 1
EXIT = {"optimal": 0, "locally_optimal": 0, "feasible": 0, "error": ERROR}
EXIT |= {"infeasible": 3, "unbounded": 4, "limit": 5, "failed": 5}
STDIN = "<stdin>"


def run(arguments: argparse.Namespace) -> tuple[str, int]:
    """What to print, and the exit status."""
    typed = _from_stdin() if arguments.model == "-" else None  # The time that it takes to type is no progress.
    with showing_progress() as progress:
        return _answer(typed or load(arguments.model), arguments, progress)


def _answer(model: Solvable, arguments: argparse.Namespace, progress: bool) -> tuple[str, int]:
    options = {name: value for name in RULES if (value := getattr(arguments, name)) is not None}
    inputs = _inputs(arguments, Path(arguments.model).absolute().parent)
    if arguments.export:
        model.export_with(inputs, options, arguments.export)
    if arguments.explain:
        explanation = model.explain_with(inputs, options)
        return as_json(explanation.to_dict()) if arguments.json else str(explanation), 0
    _check_targets(arguments)
    if arguments.sweep:
        return _swept(model, inputs, options, arguments)
    with _workers(arguments) as workers, redirect_stdout(sys.stderr):  # SCS prints a line when it is interrupted.
        result = model.solve_with(inputs, options, progress=progress, wanted=_wanted(arguments), workers=workers)
    try:
        return _delivered(result, arguments)
    except KeyboardInterrupt:  # Error bars and ranges are computed only now, and may take longer than the solve.
        result.error_bars = result.margins = arguments.report = None
        result.notes.append("The report was interrupted, so it has no standard errors, duals, ranges or page.")
        return _delivered(result, arguments)


def _wanted(arguments: argparse.Namespace) -> list[str]:
    return [name for name, _ in arguments.out if name]


def _workers(arguments: argparse.Namespace) -> AbstractContextManager[Workers | None]:
    if not (arguments.scheduler or arguments.workers):
        return nullcontext()
    from plainopt.workers import cluster, workers_of

    return cluster(arguments.scheduler) if arguments.scheduler else nullcontext(workers_of(arguments.workers, None))


def _swept(model: Solvable, inputs: Inputs, options: dict[str, Any], arguments: argparse.Namespace) -> tuple[str, int]:
    from plainopt.sweeps.grid import Grid, axis_from_text
    from plainopt.sweeps.running import sweep
    from plainopt.terminal import laid_out

    grid = Grid([axis_from_text(name, text) for name, text in arguments.sweep])
    with _workers(arguments) as workers, redirect_stdout(sys.stderr):
        found = sweep(model, grid, inputs, options, workers, _wanted(arguments))
    failures = _save(found, arguments)
    found.warnings += failures
    status = max([EXIT["limit"] * (len(found) < len(grid)), ERROR * bool(failures), *(EXIT[r.status] for r in found)])
    if not arguments.json:
        return laid_out(found.summary(), found.tables(), found.notes(), terminal=sys.stdout.isatty()), status
    for warning in found.warnings:  # The list has no place for them.
        print(warning, file=sys.stderr)
    return as_json(found.to_list()), status


def _check_targets(arguments: argparse.Namespace) -> None:
    """Before the solve, which a wrong name should not cost."""
    if arguments.out or arguments.report:
        from plainopt.saving.targets import ONE_VALUE, PAGE, SWEEP, WHOLE_RESULT, check_target

        for name, path in arguments.out:
            check_target(path, SWEEP if arguments.sweep else ONE_VALUE if name else WHOLE_RESULT)
        if arguments.report:
            check_target(arguments.report, PAGE)


@uncollected()
def _delivered(result: Result, arguments: argparse.Namespace) -> tuple[str, int]:
    result.notes += (failures := _save(result, arguments))
    status = EXIT[result.status] or ERROR * bool(failures)
    if arguments.json:
        return as_json(result.to_dict()), status
    from plainopt.terminal import as_text

    return as_text(result, terminal=sys.stdout.isatty()), status


def _save(result: Result | Sweep, arguments: argparse.Namespace) -> list[str]:
    """A file that cannot be written does not cost the answer, which is still printed."""
    writes = [partial(result.save, path, name) for name, path in arguments.out]
    failures = []
    for write in writes + [partial(result.report, arguments.report)] * bool(arguments.report):
        try:
            write()
        except ModelError as error:
            failures.append(error.message)
    return failures


def _inputs(arguments: argparse.Namespace, folder: Path) -> Inputs:
    supplied: dict[str, Any] = {name: path for name, path in arguments.data if name}
    supplied |= {name: grammar.parse_expression(text, f"--set {name}") for name, text in arguments.set}
    return Inputs(supplied, folder).offering([path for name, path in arguments.data if not name])


def as_json(content: object) -> str:
    return json.dumps(content, ensure_ascii=(sys.stdout.encoding or "").lower() != "utf-8", allow_nan=False)


def _from_stdin() -> Solvable:
    from plainopt.dsl.files.text import decoded

    if sys.stdin is None:
        raise ModelError("Standard input is closed.", "Pipe a model in, or name its file.")
    return TextModel(decoded(sys.stdin.buffer.read(), "Standard input"), STDIN, Path.cwd())
