"""The cell magic `%%opt`. It needs only the shell that it is handed, so IPython is never imported."""

from __future__ import annotations

import argparse
import keyword
import shlex
import sys
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from numbers import Number
from types import ModuleType
from typing import Any, NoReturn

from plainopt import grammar
from plainopt.explain import Explanation
from plainopt.grammar import syntax
from plainopt.grammar.errors import ModelError, nearest
from plainopt.models import TextModel
from plainopt.options import RULES, SWITCH, from_text
from plainopt.progress import showing_progress
from plainopt.result import Result

FILE = "cell"
USAGE = "%%opt [NAME] [--explain] [--quiet] [--ignore PARAM] [--OPTION VALUE]"
FLAGS = {f"--{name.replace('_', '-')}": name for name in RULES}
HELP = f"""Solves the model in this cell. Each `param` and `set` takes the notebook's variable of its name.

{USAGE}

NAME            keep the result in this variable
--explain       say which engine takes the model and why, without solving
--quiet         show nothing
--ignore PARAM  use the value in the cell, although the notebook has a variable of this name

The options are those of the command `solve`: {", ".join(FLAGS)}.
"""


class CellError(ModelError):
    """It fails the cell, so that Run All stops there, but IPython shows it without a traceback."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ModelError(f"The first line cannot be read: {message}.", f"Write `{USAGE}`.")


def register(shell: Any) -> None:
    def opt(line: str, cell: str) -> Result | Explanation | None:
        try:
            return _run(shell, line, cell)
        except ModelError as error:
            raise CellError(error.cause, error.mend, error.place) from None

    opt.__doc__ = HELP
    shell.register_magic_function(opt, "cell", "opt")


def _run(shell: Any, line: str, cell: str) -> Result | Explanation | None:
    arguments = _arguments(line)
    options = {
        name: given is True or from_text(name, given)
        for name in RULES
        if (given := getattr(arguments, name)) is not None
    }
    text = f"\n{cell}"  # The magic's own line is the cell's first.
    declared = _declared(grammar.parse(text, FILE))
    _check_names(arguments, declared)
    # IPython's own `In` and `Out` are likely names for sets.
    own = shell.user_ns_hidden
    variables = {name: value for name, value in shell.user_ns.items() if name not in own or own[name] is not value}
    model = TextModel(text, FILE)
    inputs = model.inputs(_data(declared, variables, arguments.ignore))
    found: Result | Explanation
    try:
        with showing_progress() as progress:
            if arguments.explain:
                found = model.explain_with(inputs, options)
            else:
                found = model.solve_with(inputs, options, progress=progress)
    except ModelError as error:
        raise _with_advice(error, variables) from None
    if arguments.name:
        shell.user_ns[_in_python(arguments.name)] = found
    if arguments.quiet:
        return None
    if "text/html" not in shell.display_formatter.active_types:  # In a terminal, a result's repr is only its status.
        print(found)
        return None
    return found


def _arguments(line: str) -> argparse.Namespace:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("name", nargs="?")
    parser.add_argument("--explain", action="store_true")
    parser.add_argument("--quiet", action="store_true")
    parser.add_argument("--ignore", action="append", default=[])
    for flag, name in FLAGS.items():
        parser.add_argument(flag, action="store_true" if RULES[name] is SWITCH else "store", default=None)
    try:
        words = shlex.split(line, comments=True)
    except ValueError:
        parser.error("a quotation is not closed")
    arguments, unknown = parser.parse_known_args(words)
    if unknown:
        flag, known = unknown[0].partition("=")[0], [*FLAGS, "--explain", "--quiet", "--ignore"]
        if flag in ("--set", "--data"):
            raise ModelError(f"`%%opt` has no `{flag}`.", "Give the param's name to a variable of the notebook.")
        near = nearest(flag, known, 0.75)
        mend = f"Did you mean `{near}`?" if near else f"Write `{USAGE}`, and the model below it. `%%opt?` tells more."
        raise ModelError(f"`%%opt` does not know `{flag}`.", mend)
    return arguments


def _declared(statements: Sequence[syntax.Syntax]) -> dict[str, syntax.Param | syntax.Set]:
    """Variables are left out: data under such a name would be its start, and a notebook is full of old `x`s."""
    return {
        (statement.name if isinstance(statement, syntax.Set) else statement.declared.name).name: statement
        for statement in statements
        if isinstance(statement, (syntax.Param, syntax.Set))
    }


def _check_names(arguments: argparse.Namespace, declared: Collection[str]) -> None:
    if name := arguments.name:
        if not name.isidentifier() or keyword.iskeyword(name):
            raise ModelError(f"`{name}` cannot name the result.", "Write a Python name, as in `%%opt result`.")
        if name in declared:
            raise ModelError(f"The result would overwrite the data `{name}`.", "Give the result another name.")
    for name in arguments.ignore:
        if name not in declared:
            near = nearest(name, declared)
            mend = f"Did you mean `{near}`?" if near else "Leave it out: no other name is taken from the notebook."
            raise ModelError(f"`--ignore {name}` names no param or set of this cell.", mend)


def _data(
    declared: Mapping[str, syntax.Param | syntax.Set], variables: Mapping[str, Any], ignored: Collection[str]
) -> dict[str, Any]:
    """A variable wins over a value in the cell, as `data=` does. It may be a leftover, so that is said each time."""
    data = {}
    for name, statement in declared.items():
        value = None if name in ignored else variables.get(_in_python(name))
        if _is_data(value):
            data[name] = value
            if statement.value is not None:
                shown = f" = {value}" if isinstance(value, Number) else ""
                print(
                    f"The notebook's `{name}{shown}` replaces the value on line {statement.place.line}."
                    f" To keep the cell's, add `--ignore {name}`.",
                    file=sys.stderr,
                )
        elif isinstance(statement, syntax.Param) and statement.value is None:
            if name in ignored:
                why = "the notebook's is ignored"
            elif value is None:
                why = "the notebook has none under that name"
            else:
                why = f"the notebook's is a {type(value).__name__}"
            mend = f"Run a cell that sets `{name} = …`, or write `param {name} = …`."
            raise ModelError(f"`{name}` has no data: {why}.", mend, statement.declared.place)
    return data


def _is_data(value: object) -> bool:
    """An imported `gamma` or `time` is not meant for the param of that name."""
    return not (value is None or callable(value) or isinstance(value, (ModuleType, Result, Explanation)))


def _in_python(name: str) -> str:
    """Python stores the micro sign of `µ = 1` as the Greek letter, and a model keeps a name as it is typed."""
    return unicodedata.normalize("NFKC", name)


def _with_advice(error: ModelError, variables: Mapping[str, Any]) -> ModelError:
    name = error.place.text if error.place else ""
    if error.cause == f"`{name}` is not defined." and _is_data(variables.get(_in_python(name))):
        return ModelError(error.cause, f"To use the notebook's `{name}`, add `param {name}` above.", error.place)
    return error
