"""The `solve` command."""

from __future__ import annotations

import argparse
import io
import json
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from plainopt import __version__, grammar
from plainopt.backends.highs.program import THREAD
from plainopt.dsl.model.inputs import Inputs
from plainopt.grammar.errors import ModelError
from plainopt.models import TextModel, load
from plainopt.options import RULES, from_text
from plainopt.progress import showing_progress
from plainopt.result import Result
from plainopt.solvable import Solvable

if TYPE_CHECKING:
    from plainopt.sweeps.table import Sweep
    from plainopt.workers import Workers

EXIT = {"optimal": 0, "locally_optimal": 0, "feasible": 0, "infeasible": 3, "unbounded": 4, "limit": 5, "failed": 5}
EXIT["error"] = 1
ERROR, INTERRUPTED = 1, 130
STDIN = "<stdin>"
SWITCHES = ("relax", "history", "verbose")
HELP = """\
usage: solve MODEL [options]    MODEL is a .opt, .mps or .lp file; - is stdin
Data      --data [NAME=]FILE    a param's data, or an archive of several
          --set NAME=VALUE      a param's value
Many      --sweep NAME=VALUES   solve for each entry, row or 'files/*.csv'
          --workers N           share points or starts among N processes,
          --scheduler ADDRESS   or on a Dask cluster
Output    --json                print one JSON object
          --out [NAME=]FILE     write .json .csv .xlsx .npz; one NAME: .npy .png
          --report FILE.html    write a page with the model, answer and plots
          --export FILE         write a linear model as .mps or .lp
          --explain             class, convexity and engine, without solving
          --history, --verbose  record each iterate; print it as it comes
Engine    --backend NAME        auto, highs, newton, proximal, search or cvxpy
          --method NAME         lm, newton, gradient, lbfgs, sgd, admm, ...
          --step armijo|exact|NUMBER, --batch-size N
          --relax               drop integers; norm0 to norm1, rank to norm_nuc
          --starts N, --seed N  try N starts on a nonconvex model
          --errors KIND         error bars: scaled, absolute or likelihood
Stopping  --tolerance T (1e-6), --gap G, --time-limit S, --max-iterations N
          --help, --version
Exit: 0 solved, 1 error, 2 usage, 3 infeasible, 4 unbounded, 5 limit or failed
"""


class _Parser(argparse.ArgumentParser):
    def format_help(self) -> str:
        """argparse's own takes a line or two for each option, which is more than a screen."""
        return HELP


def _option(name: str) -> Callable[[str], Any]:
    def converted(text: str) -> Any:
        try:
            return from_text(name, text)
        except ModelError as error:
            raise argparse.ArgumentTypeError(error.message) from None

    return converted


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.strip().isidentifier() and value.strip()):
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    return name.strip(), value


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"write a whole number from 1, not {text!r}")
    return int(text)


def _named_file(text: str) -> tuple[str | None, Path]:
    name, equals, file = text.partition("=")
    return (name, Path(file).expanduser()) if equals and name.isidentifier() else (None, Path(text))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser("solve", "solve MODEL [options]    (solve --help lists them)")
    add = parser.add_argument
    add("model", metavar="MODEL")
    for name, kind in (
        ("--data", _named_file),
        ("--set", _assignment),
        ("--sweep", _assignment),
        ("--out", _named_file),
    ):
        add(name, type=kind, action="append", default=[])
    for name in ("--export", "--report"):
        add(name, type=Path)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=_count)
    where.add_argument("--scheduler")
    for name in ("--json", "--explain"):
        add(name, action="store_true")
    for name in RULES:
        flag = f"--{name.replace('_', '-')}"
        add(flag, action="store_true", default=None) if name in SWITCHES else add(flag, type=_option(name))
    add("--version", action="version", version=f"plainopt {__version__}")
    return parser


def _inputs(arguments: argparse.Namespace, folder: Path) -> Inputs:
    supplied: dict[str, Any] = {name: path for name, path in arguments.data if name}
    supplied |= {name: grammar.parse_expression(text, f"--set {name}") for name, text in arguments.set}
    return Inputs(supplied, folder).offering([path for name, path in arguments.data if not name])


def _json(content: object) -> str:
    return json.dumps(content, ensure_ascii=(sys.stdout.encoding or "").lower() != "utf-8", allow_nan=False)


def _model(source: str) -> Solvable:
    if source != "-":
        return load(source)
    from plainopt.dsl.files.text import decoded

    if sys.stdin is None:
        raise ModelError("Standard input is closed.", "Pipe a model in, or name its file.")
    return TextModel(decoded(sys.stdin.buffer.read(), "Standard input"), STDIN, Path.cwd())


def _run(arguments: argparse.Namespace) -> tuple[str, int]:
    """What to print, and the exit status."""
    typed = _model("-") if arguments.model == "-" else None  # The time that it takes to type is no progress.
    with showing_progress() as progress:
        return _answer(typed or _model(arguments.model), arguments, progress)


def _answer(model: Solvable, arguments: argparse.Namespace, progress: bool) -> tuple[str, int]:
    options = {name: value for name in RULES if (value := getattr(arguments, name)) is not None}
    inputs = _inputs(arguments, Path(arguments.model).absolute().parent)
    if arguments.export:
        model.export_with(inputs, options, arguments.export)
    if arguments.explain:
        explanation = model.explain_with(inputs, options)
        return _json(explanation.to_dict()) if arguments.json else str(explanation), 0
    _check_targets(arguments)
    wanted = [name for name, _ in arguments.out if name]
    if arguments.sweep:
        return _swept(model, inputs, options, arguments)
    with _workers(arguments) as workers, redirect_stdout(sys.stderr):  # SCS prints a line when it is interrupted.
        result = model.solve_with(inputs, options, progress=progress, wanted=wanted, workers=workers)
    try:
        return _delivered(result, arguments)
    except KeyboardInterrupt:  # Error bars and ranges are computed only now, and may take longer than the solve.
        result.error_bars = result.margins = arguments.report = None
        result.notes.append("The report was interrupted, so it has no standard errors, duals, ranges or page.")
        return _delivered(result, arguments)


def _workers(arguments: argparse.Namespace) -> AbstractContextManager[Workers | None]:
    if not (arguments.scheduler or arguments.workers):
        return nullcontext()
    from plainopt.workers import cluster, workers_of

    return cluster(arguments.scheduler) if arguments.scheduler else nullcontext(workers_of(arguments.workers, None))


def _swept(model: Solvable, inputs: Inputs, options: dict[str, Any], arguments: argparse.Namespace) -> tuple[str, int]:
    from plainopt.sweeps import sweep
    from plainopt.sweeps.grid import Grid, axis_from_text
    from plainopt.terminal import laid_out

    grid = Grid([axis_from_text(name, text) for name, text in arguments.sweep])
    with _workers(arguments) as workers, redirect_stdout(sys.stderr):
        found = sweep(model, grid, inputs, options, workers)
    failures = _save(found, arguments)
    found.warnings += failures
    status = max([EXIT["limit"] * (len(found) < len(grid)), ERROR * bool(failures), *(EXIT[r.status] for r in found)])
    if not arguments.json:
        return laid_out(found.summary(), found.tables(), found.notes(), terminal=sys.stdout.isatty()), status
    for warning in found.warnings:  # The list has no place for them.
        _print(warning, sys.stderr)
    return _json(found.to_list()), status


def _check_targets(arguments: argparse.Namespace) -> None:
    """Before the solve, which a wrong name should not cost."""
    if arguments.out or arguments.report:
        from plainopt.saving import PAGES, TABLES, check_target, suffixes_for

        for name, path in arguments.out:
            check_target(path, TABLES if arguments.sweep else suffixes_for(name))
        if arguments.report:
            check_target(arguments.report, PAGES)


def _delivered(result: Result, arguments: argparse.Namespace) -> tuple[str, int]:
    result.notes += (failures := _save(result, arguments))
    status = EXIT[result.status] or ERROR * bool(failures)
    if arguments.json:
        return _json(result.to_dict()), status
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


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    parser = _parser()
    arguments = parser.parse_args(argv)
    names = [name for name, _ in (*arguments.data, *arguments.set, *arguments.sweep) if name]
    if twice := [name for name in names if names.count(name) > 1]:
        parser.error(f"{twice[0]} is given twice")
    if arguments.explain and (arguments.report or arguments.out):
        parser.error("--explain does not solve, so there is nothing for --report or --out to write")
    if arguments.sweep and (arguments.explain or arguments.export):
        parser.error("--explain and --export are about one point: use --set or --data in place of --sweep")
    source = STDIN if arguments.model == "-" else arguments.model
    try:
        try:
            text, status = _run(arguments)
        except (ModelError, OSError) as fault:
            error = fault if isinstance(fault, ModelError) else _from_the_system(fault)
            if not arguments.json:
                _print(str(error) if error.place else f"{source}: {error}", sys.stderr)
                return ERROR
            text, status = _json(Result.of_error(error).to_dict() | {"file": error.file or source}), ERROR
        status = status if _print(text, sys.stdout) else ERROR
    except KeyboardInterrupt:
        status = INTERRUPTED
    if argv is None and any(thread.name.startswith(THREAD) for thread in threading.enumerate()):
        os._exit(status)  # All is written, and Python would wait for a HiGHS that has not heard the call to stop.
    return status


def _from_the_system(error: OSError) -> ModelError:
    about = f" ({error.filename})" if error.filename else ""
    return ModelError(
        f"The system refused a request: {error.strerror or error}{about}.", "Mend that, and run it again."
    )


def _print(text: str, stream: TextIO) -> bool:
    """Whether all of it was written."""
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        with suppress(OSError), open(os.devnull, "w") as nowhere:  # Or Python would complain as it closes the stream.
            os.dup2(nowhere.fileno(), stream.fileno())
        if stream is not sys.stderr and not isinstance(error, BrokenPipeError):  # Then the reader has seen enough.
            _print(f"The report could not be written: {error.strerror}. Send it elsewhere.", sys.stderr)
        return False
    return True
