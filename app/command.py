"""The `solve` command."""

from __future__ import annotations

import argparse
import io
import json
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO

from plainopt import __version__, grammar
from plainopt.backends.highs.program import THREAD
from plainopt.dsl.model.inputs import Inputs
from plainopt.grammar.errors import ModelError
from plainopt.models import load
from plainopt.options import RULES, checked
from plainopt.result import FORMAT, Result

EXIT = {"optimal": 0, "locally_optimal": 0, "feasible": 0, "infeasible": 3, "unbounded": 4, "limit": 5, "failed": 5}
ERROR, INTERRUPTED = 1, 130
VALUED = {
    "backend": ("NAME", "auto, highs, newton, proximal, search or cvxpy"),
    "method": ("NAME", "lm, gauss_newton, newton, gradient, lbfgs, sgd, adam, …"),
    "step": ("RULE", "armijo, exact or a number"),
    "tolerance": ("T", "bound on both relative figures of the check (1e-6)"),
    "gap": ("G", "relative gap at which branch and bound stops"),
    "time_limit": ("S", "stop after S seconds, with the best point"),
    "max_iterations": ("N", "stop after N iterations"),
    "starts": ("N", "try N starts on a nonconvex model"),
    "seed": ("N", "seed of the starts and batches"),
    "batch_size": ("N", "rows in a batch of sgd or adam"),
    "errors": ("KIND", "a fit's error bars: scaled, absolute or likelihood"),
}
SWITCHES = {
    "relax": "integers become continuous, norm0 norm1, rank norm_nuc",
    "history": "record each iterate",
    "verbose": "print the iterations on standard error",
}


def _option(name: str) -> Callable[[str], Any]:
    def converted(text: str) -> Any:
        try:
            value: Any = int(text) if text.isdecimal() else float(text)
        except ValueError:
            value = text
        try:
            return checked(name, value)
        except ModelError as error:
            raise argparse.ArgumentTypeError(error.message) from None

    return converted


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.strip().isidentifier() and value.strip()):
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    return name.strip(), value


def _named_file(text: str) -> tuple[str | None, Path]:
    name, equals, file = text.partition("=")
    return (name, Path(file).expanduser()) if equals and name.isidentifier() else (None, Path(text))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "solve",
        "solve MODEL [options]",
        "Solves an optimisation model, and checks the answer.",
        "Exit status: 0 solved, 1 error, 2 usage, 3 infeasible, 4 unbounded, 5 limit or failed.",
        formatter_class=lambda prog: argparse.HelpFormatter(prog, max_help_position=26),
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a .opt, .mps or .lp file")
    add(
        "--data",
        metavar="[NAME=]FILE",
        type=_named_file,
        action="append",
        default=[],
        help="a param's data, or an archive of several",
    )
    add("--set", metavar="NAME=VALUE", type=_assignment, action="append", default=[], help="a param's value")
    add("--json", action="store_true", help="print one JSON object")
    add(
        "--out",
        metavar="[NAME=]FILE",
        type=_named_file,
        action="append",
        default=[],
        help="write .json, .csv, .xlsx, .npz or .npy",
    )
    add("--export", metavar="FILE", type=Path, help="write a linear model as .mps or .lp")
    add("--explain", action="store_true", help="say which engine takes it and why, without solving")
    for name, (metavar, words) in VALUED.items():
        add(f"--{name.replace('_', '-')}", metavar=metavar, type=_option(name), help=words)
    for name, words in SWITCHES.items():
        add(f"--{name}", action="store_true", default=None, help=words)
    add("--version", action="version", version=f"plainopt {__version__}")
    return parser


def _inputs(arguments: argparse.Namespace, folder: Path) -> Inputs:
    supplied: dict[str, Any] = {name: path for name, path in arguments.data if name}
    supplied |= {name: grammar.parse_expression(text, f"--set {name}") for name, text in arguments.set}
    return Inputs(supplied, folder).offering([path for name, path in arguments.data if not name])


def _json(content: dict[str, Any]) -> str:
    return json.dumps(content, ensure_ascii=(sys.stdout.encoding or "").lower() != "utf-8", allow_nan=False)


def _run(arguments: argparse.Namespace) -> tuple[str, int]:
    """What to print, and the exit status."""
    options = {name: value for name in RULES if (value := getattr(arguments, name)) is not None}
    model = load(arguments.model)
    inputs = _inputs(arguments, Path(arguments.model).absolute().parent)
    if arguments.export:
        model.export_with(inputs, options, arguments.export)
    if arguments.explain:
        explanation = model.explain_with(inputs, options)
        return _json(explanation.to_dict()) if arguments.json else str(explanation), 0
    if arguments.out:
        from plainopt.saving import check_target, suffixes_for

        for name, path in arguments.out:
            check_target(path, suffixes_for(name))
    wanted = [name for name, _ in arguments.out if name]
    with redirect_stdout(sys.stderr):  # SCS prints a line when it is interrupted.
        result = model.solve_with(inputs, options, progress=sys.stderr.isatty(), wanted=wanted)
    try:
        return _delivered(result, arguments)
    except KeyboardInterrupt:  # Error bars and ranges are computed only now, and may take longer than the solve.
        result.error_bars = result.margins = None
        result.notes.append("The report was interrupted, so it has no standard errors, duals or ranges.")
        return _delivered(result, arguments)


def _delivered(result: Result, arguments: argparse.Namespace) -> tuple[str, int]:
    written = _save(result, arguments.out)
    status = EXIT[result.status] or (0 if written else ERROR)
    if arguments.json:
        return _json(result.to_dict()), status
    from plainopt.report import as_text

    return as_text(result, terminal=sys.stdout.isatty()), status


def _save(result: Result, targets: Sequence[tuple[str | None, Path]]) -> bool:
    """A file that cannot be written does not cost the answer, which is still printed."""
    failures = []
    for name, path in targets:
        try:
            result.save(path, name)
        except ModelError as error:
            failures.append(error.message)
    result.notes += failures
    return not failures


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    parser = _parser()
    arguments = parser.parse_args(argv)
    names = [name for name, _ in (*arguments.data, *arguments.set) if name]
    if twice := [name for name in names if names.count(name) > 1]:
        parser.error(f"{twice[0]} is given twice")
    try:
        try:
            text, status = _run(arguments)
        except (ModelError, OSError) as fault:
            error = fault if isinstance(fault, ModelError) else _from_the_system(fault)
            if not arguments.json:
                _print(str(error) if error.place else f"{arguments.model}: {error}", sys.stderr)
                return ERROR
            place = {"file": error.file or arguments.model, "line": error.line, "column": error.column}
            text, status = _json({"format": FORMAT, "status": "error", "message": error.message} | place), ERROR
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
