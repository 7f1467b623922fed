"""The command line: its help, and what is wrong usage."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from plainopt import __version__
from plainopt.grammar.errors import ModelError
from plainopt.options import RULES, SWITCH, from_text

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
        add(flag, action="store_true", default=None) if RULES[name] is SWITCH else add(flag, type=_option(name))
    add("--version", action="version", version=f"plainopt {__version__}")
    return parser


def parsed(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    arguments = parser.parse_args(argv)
    names = [name for name, _ in (*arguments.data, *arguments.set, *arguments.sweep) if name]
    if twice := [name for name in names if names.count(name) > 1]:
        parser.error(f"{twice[0]} is given twice")
    if arguments.explain and (arguments.report or arguments.out):
        parser.error("--explain does not solve, so there is nothing for --report or --out to write")
    if arguments.sweep and (arguments.explain or arguments.export):
        parser.error("--explain and --export are about one point: use --set or --data in place of --sweep")
    return arguments
