"""Models, from text or built in Python."""

from __future__ import annotations

import gc
import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeAlias, Unpack

import numpy as np

from plainopt import grammar
from plainopt.answers import answered
from plainopt.backends.driver.interrupts import listening
from plainopt.backends.numerics.job import Job, Options
from plainopt.dsl.core.limits import TooLarge, require_room
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.values import Facts, Values
from plainopt.dsl.model.builder import Builder, Link, largest_statement
from plainopt.dsl.model.conform import python_param
from plainopt.dsl.model.inputs import Inputs, require_known
from plainopt.dsl.model.packing import packed
from plainopt.dsl.model.sets import python_set
from plainopt.dsl.surface import conversion
from plainopt.dsl.surface.expr import Expr, Operand, Relation
from plainopt.dsl.surface.labels import Labels
from plainopt.dsl.text.statements import elaborate
from plainopt.explain import Explanation
from plainopt.grammar.errors import ModelError
from plainopt.layouts import Order
from plainopt.options import SolveOptions, merged
from plainopt.plan import Plan
from plainopt.progress import watching
from plainopt.result import Result

Data: TypeAlias = "Mapping[str, Any] | str | os.PathLike[str] | None"
Shape: TypeAlias = int | Labels | Sequence[int | Labels]
Constraints: TypeAlias = "Relation | bool | Iterable[Relation | bool] | Mapping[Any, Relation | bool]"


class Solvable:
    """What every model can do. It keeps its last plan, so that solving again with new numbers is cheap."""

    _plan: Plan | None = None
    _order: Order | None = None

    def solve(self, data: Data = None, **options: Unpack[SolveOptions]) -> Result:
        """`data` maps the params' names to numbers, arrays, tables or paths, or is the path of an archive of such."""
        return self.solve_with(self.inputs(data), options)

    def explain(self, data: Data = None, **options: Unpack[SolveOptions]) -> Explanation:
        """The class, the form and the engine that would be chosen, without solving."""
        return self.explain_with(self.inputs(data), options)

    def export(self, path: str | os.PathLike[str], data: Data = None, *, relax: bool | None = None) -> None:
        """Writes a linear model as an .mps or .lp file."""
        self.export_with(self.inputs(data), {"relax": relax}, Path(path))

    def export_with(self, inputs: Inputs, given: Mapping[str, Any], path: Path) -> None:
        from plainopt.exchange import export

        with self._guarded():
            plan, options = self.planned(values := Values(inputs), given)
            export(plan, Job(plan.structure, values, options), path)

    def solve_with(
        self, inputs: Inputs, given: Mapping[str, Any], *, progress: bool = False, wanted: Sequence[str] = ()
    ) -> Result:
        """`wanted` are names that the result must have, so that a misspelt one does not cost a long solve."""
        began, values = time.perf_counter(), Values(inputs)
        with self._guarded():
            plan, options = self.planned(values, given)
            plan.require_reported(wanted)
            job = Job(plan.structure, values, options)
            with listening(job):
                with watching(job, progress=progress) if progress or options.verbose else nullcontext():
                    outcome = plan.solve(job)
                return answered(plan, job, outcome, self._shown, began)

    def explain_with(self, inputs: Inputs, given: Mapping[str, Any]) -> Explanation:
        with self._guarded():
            plan, options = self.planned(values := Values(inputs), given)
            return Explanation(plan, Job(plan.structure, values, options))

    def planned(self, values: Values, given: Mapping[str, Any]) -> tuple[Plan, Options]:
        if (plan := self._plan) is None or not plan.suits(values, options := merged(plan.source.options, given)):
            facts = Facts(values)
            with _uncollected():
                builder = self._built(facts)
                try:
                    plan = self._plan = Plan(builder, facts, given, self._order)
                except TooLarge as error:
                    raise error.at(
                        largest_statement(error, builder.goal, builder.constraints, builder.source)
                    ) from None
            options = merged(plan.source.options, given)
        return plan, options

    def inputs(self, data: Data) -> Inputs:
        raise NotImplementedError

    def _built(self, facts: Facts) -> Builder:
        raise NotImplementedError

    def _shown(self, values: Values, solution: Mapping[str, Array]) -> Mapping[str, Expr | None]:
        """The shown values again, now that the variables count as data."""
        raise NotImplementedError

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except TooLarge as error:
            if plan := self._plan:
                error.at(largest_statement(error, plan.problem.objective, plan.problem.constraints, plan.source))
            raise
        except MemoryError:
            raise ModelError(
                "The model needs more memory than there is.", "Check its sizes, or supply sparse data."
            ) from None


@contextmanager
def _uncollected() -> Iterator[None]:
    """A tree has no cycles, and Python's search for them would take a third of the time that a long one needs."""
    if collecting := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _inputs(data: Data, folder: Path, defaults: Mapping[str, Any]) -> Inputs:
    if data is None or isinstance(data, Mapping):
        return Inputs({**defaults, **(data or {})}, folder)
    if not isinstance(data, (str, os.PathLike)):
        raise ModelError(f"`data` cannot be a {type(data).__name__}.", 'Pass a dict by name, as in `data={"A": A}`.')
    inputs = Inputs({}, folder).offering([Path(data)])
    return Inputs({k: v for k, v in defaults.items() if k not in inputs.offered}, folder, inputs.offered)


class TextModel(Solvable):
    """A model in the .opt language."""

    def __init__(self, text: str, file: str = "<text>", folder: Path | None = None) -> None:
        self.text, self._folder = text, folder
        with _uncollected():
            self._statements = grammar.parse(text, file)

    def __str__(self) -> str:
        return self.text

    def inputs(self, data: Data) -> Inputs:
        return _inputs(data, self._folder or Path(), {})

    def _built(self, facts: Facts) -> Builder:
        return elaborate(self._statements, facts)

    def _shown(self, values: Values, solution: Mapping[str, Array]) -> Mapping[str, Expr | None]:
        return elaborate(self._statements, Facts(values), solution).source.shown


class LinearFile(Solvable):
    """A model from an MPS or LP file. Its columns and rows keep their names."""

    def __init__(self, text: str, path: Path) -> None:
        from plainopt.exchange import read_linear

        self._model, self._warnings = read_linear(text, path)
        self._order = self._model.lp_.col_names_, self._model.lp_.row_names_

    def inputs(self, data: Data) -> Inputs:
        return _inputs(data, Path(), {})

    def planned(self, values: Values, given: Mapping[str, Any]) -> tuple[Plan, Options]:
        require_known(values.inputs.supplied, ())
        return super().planned(values, given)

    def _built(self, facts: Facts) -> Builder:
        from plainopt.exchange import built

        return built(self._model, self._warnings, facts)


class Model(Solvable):
    """A model that is built in Python, statement by statement."""

    def __init__(self) -> None:
        self._defaults: dict[str, Any] = {}
        self._required: list[str] = []
        self._names: set[str] = set()
        self._facts = Facts(Values(Inputs(self._defaults, Path())))
        self._builder = Builder(self._facts)

    def _declare(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise ModelError(f"A name must come first, and {name!r} is none.", 'Write `m.var("x", 3)`.')
        if name in self._names:
            raise ModelError(f"`{name}` is declared already.", "Give this one another name.")
        self._plan = None

    def set(self, name: str, labels: Iterable[Any]) -> Labels:
        """Ordered labels without repeats: strings, integers or tuples of them; or a pandas index."""
        return python_set(labels).named(f"`{name}`")

    def var(
        self,
        name: str,
        shape: Shape = (),
        *,
        lower: Operand | None = None,
        upper: Operand | None = None,
        start: Operand | None = None,
        integer: bool = False,
        binary: bool = False,
        complex: bool = False,
        symmetric: bool = False,
        hermitian: bool = False,
        psd: bool = False,
        rotation: bool = False,
    ) -> Expr:
        """A variable, free unless it is bounded. Its shape is made of sizes and sets."""
        self._declare(name)
        flags = {"integer": integer, "binary": binary, "complex": complex, "symmetric": symmetric}
        flags |= {"hermitian": hermitian, "psd": psd, "rotation": rotation}
        with self._guarded():
            x = self._builder.variable(
                name, _sizes(shape), (lower, upper, start), [word for word, on in flags.items() if on]
            )
        self._names.add(name)
        return x

    def param(self, name: str, value: Any = None, shape: Shape | None = None, *, default: float | None = None) -> Expr:
        """Data that `solve(data=…)` can replace. Unlike an array inside an expression, they are not copied."""
        self._declare(name)
        sizes = None if shape is None else _sizes(shape)
        if absent := value is None:
            lengths = [size if isinstance(size, int) else len(size) for size in sizes or ()]
            require_room(math.prod(lengths), f"`{name}`")
            value = np.ones(lengths)
        self._defaults[name] = value
        found = python_param(name, sizes, default, self._facts)
        self._names.add(name)
        self._required += [name] * absent
        return found.at(name)

    def minimize(self, objective: Operand, name: str = "") -> None:
        self._plan = None
        self._builder.objective(objective, False, name)

    def maximize(self, objective: Operand, name: str = "") -> None:
        self._plan = None
        self._builder.objective(objective, True, name)

    def subject_to(self, *constraints: Constraints, name: str | None = None) -> str:
        """One constraint, several, or a dict of them by label. Returns the name under which the duals are reported."""
        self._plan = None
        given = constraints[0] if len(constraints) == 1 else constraints
        if isinstance(given, Mapping):
            links = _by_label(python_set(list(given)), list(map(_relation, given.values())))
        elif isinstance(given, Iterable) and not isinstance(given, (Expr, str)):
            links = [Link(_relation(each), k) for k, each in enumerate(given)]
        else:
            links = [Link(_relation(given))]
        with self._guarded():
            return self._builder.constraint(name, links)

    def show(self, name: str, value: Operand) -> None:
        """Reports the expression's value at the solution."""
        self._plan = None
        self._builder.show(name, value)

    def inputs(self, data: Data) -> Inputs:
        inputs = _inputs(data, Path(), {k: v for k, v in self._defaults.items() if k not in self._required})
        require_known(inputs.supplied, self._defaults)
        for name in self._required:
            if not inputs.has(name):
                raise ModelError(f"`{name}` has no data.", f'Supply them: `solve(data={{"{name}": …}})`.')
        return inputs

    def planned(self, values: Values, given: Mapping[str, Any]) -> tuple[Plan, Options]:
        if not self._facts.hold_for(values):
            raise ModelError(
                "The data differ from those that the model was built with in a shape, a label, or a number that served"
                " as a size or an index.",
                "Supply data of the same form, or build the model again.",
            )
        return super().planned(values, given)

    def _built(self, facts: Facts) -> Builder:
        return self._builder


def _sizes(shape: Shape) -> list[int | Labels]:
    sizes = shape if isinstance(shape, (tuple, list)) else [shape]
    return [size if isinstance(size, Labels) else conversion.integer(size, "a size", 0) for size in sizes]


def _relation(value: Any) -> Relation:
    if isinstance(value, (bool, np.bool_)):  # Python has compared two numbers already, as after an empty sum.
        return Relation(int(not value), "<=", 0)
    if not isinstance(value, Relation):
        raise ModelError(
            "A constraint needs `<=`, `>=`, `==`, `>>` or `<<`.", "A strict inequality has no optimum: use `<=`."
        )
    return value


def _packed(x: Expr) -> Expr:
    return x.moved(packed, x.axes, None)


def _by_label(labels: Labels, relations: Sequence[Relation]) -> list[Link]:
    if (
        len({(r.operator, r.left.shape, r.right.shape) for r in relations}) != 1
        or relations[0].left.shape != relations[0].right.shape
    ):
        return [Link(relation, None, label) for label, relation in zip(labels, relations)]
    sides = [conversion.array_of([_packed(getattr(r, side)) for r in relations]) for side in ("left", "right")]
    left, right = (x.moved(lambda node: node, (labels, *x.axes[1:]), None) for x in sides)
    return [Link(Relation(left, relations[0].operator, right))]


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


def solve(model: str | os.PathLike[str] | Solvable, data: Data = None, **options: Unpack[SolveOptions]) -> Result:
    """Loads a model's file and solves it."""
    return (model if isinstance(model, Solvable) else load(model)).solve(data, **options)
