"""Models from text and files."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from plainopt import grammar
from plainopt.backends.numerics.job import Options
from plainopt.collector import uncollected
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.values import Facts, Values
from plainopt.dsl.model.builder import Builder
from plainopt.dsl.model.inputs import Inputs
from plainopt.dsl.surface.expr import Expr
from plainopt.dsl.text.statements import elaborate, suppliable
from plainopt.grammar import syntax
from plainopt.grammar.errors import ModelError, nearest
from plainopt.grammar.syntax import Syntax
from plainopt.options import SolveOptions
from plainopt.plan import Plan, Writing, Written
from plainopt.result import Result
from plainopt.solvable import Data, Solvable, described, inputs_of

if TYPE_CHECKING:
    from concurrent.futures import Executor


class TextModel(Solvable):
    """A model in the .opt language."""

    def __init__(self, text: str, file: str = "<text>", folder: Path | None = None) -> None:
        self.text, self._file, self._folder = text, file, folder
        with uncollected():
            self._statements = grammar.parse(text, file)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        kinds = [type(s).__name__.lower() for s in self._statements for _ in _names_in(s)]
        return described(f" {self._file}" * (self._folder is not None), kinds.count("var"), kinds.count("constraint"))

    def writing(self) -> Writing:
        return partial(_parsed, self._statements)

    def inputs(self, data: Data) -> Inputs:
        return inputs_of(data, self._folder or Path(), {})

    def _suppliable(self) -> Collection[str]:
        return suppliable(self._statements)

    def __reduce__(self) -> tuple[Any, ...]:
        return TextModel, (self.text, self._file, self._folder)

    def _built(self, facts: Facts) -> Builder:
        return elaborate(self._statements, facts)

    def shown(self, values: Values, solution: Mapping[str, Array]) -> Mapping[str, Expr | None]:
        return elaborate(self._statements, Facts(values), solution).source.shown


class LinearFile(Solvable):
    """A model from an MPS or LP file. Its columns and rows keep their names."""

    def __init__(self, text: str, path: Path) -> None:
        from plainopt.exchange import read_linear

        self._model, self._warnings = read_linear(text, path)
        self._order = self._model.lp_.col_names_, self._model.lp_.row_names_
        self._file = path.name

    def __repr__(self) -> str:
        return described(f" {self._file}", self._model.lp_.num_col_, self._model.lp_.num_row_)

    def writing(self) -> Writing:
        return partial(_linear, self._model)

    def inputs(self, data: Data) -> Inputs:
        return inputs_of(data, Path(), {})

    def planned(self, values: Values, given: Mapping[str, Any]) -> tuple[Plan, Options]:
        self.require_params((), values.inputs)
        return super().planned(values, given)

    def require_params(self, names: Sequence[str], inputs: Inputs) -> None:
        for name in (*inputs.supplied, *names):
            cause = f"Data are given for `{name}`, but an MPS or LP file has no such param."
            raise ModelError(cause, "Change the number in the file, or write the model as .opt.")

    def _require_reported(self, plan: Plan, names: Sequence[str]) -> None:
        for name in names:
            if name not in (columns := self._model.lp_.col_names_):
                near = nearest(name, columns)
                mend = f"Did you mean `{near}`?" if near else "Leave the name out to save all the columns."
                raise ModelError(f"{self._file} has no column `{name}`.", mend)

    def _built(self, facts: Facts) -> Builder:
        from plainopt.exchange import built

        return built(self._model, self._warnings, facts)


def _names_in(statement: Syntax) -> Sequence[Syntax]:
    return statement.declared if isinstance(statement, syntax.Var) else [statement]


def _parsed(statements: Sequence[Syntax], *, whole: bool = False) -> Written:
    return statements, {}


def _linear(model: Any, *, whole: bool = False) -> Written:
    from plainopt.dsl.notation.linear import statements

    return statements(model), {}


def parse(text: str) -> TextModel:
    """A model from its text. The files that it reads are relative to the working folder."""
    return TextModel(text)


def load(path: str | os.PathLike[str]) -> Solvable:
    """A model from its .opt, .mps or .lp file."""
    from plainopt.dsl.files import read_text

    file = Path(path)
    if "\n" in str(path) or len(file.name) > 255:
        raise ModelError("This is a model's text, and a path is needed.", "Use `po.parse(text).solve()`.")
    if file.suffix.lower() in (".mps", ".lp"):
        return LinearFile(read_text(file), file)
    return TextModel(read_text(file), str(path), file.absolute().parent)


def solve(
    model: str | os.PathLike[str] | Solvable,
    data: Data = None,
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[SolveOptions],
) -> Result:
    """Loads a model's file and solves it."""
    return (model if isinstance(model, Solvable) else load(model)).solve(
        data, workers=workers, executor=executor, **options
    )
