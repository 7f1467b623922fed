"""Models, from text or built in Python."""

from __future__ import annotations

import gc
import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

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
from plainopt.dsl.surface import conversion, record
from plainopt.dsl.surface.expr import TEXT, Expr, Operand, Relation
from plainopt.dsl.surface.labels import Labels
from plainopt.dsl.surface.record import Statement
from plainopt.dsl.text.statements import elaborate
from plainopt.grammar import syntax
from plainopt.grammar.errors import ModelError
from plainopt.grammar.syntax import Syntax
from plainopt.layouts import Order
from plainopt.options import SolveOptions, merged
from plainopt.plan import Plan, Writing, Written
from plainopt.progress import watching
from plainopt.result import Result

if TYPE_CHECKING:
    from plainopt.dsl.notation.transcript import Transcript
    from plainopt.explain import Explanation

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
        """The class, the form and the engine that would be chosen, and what keeps the model from being convex."""
        return self.explain_with(self.inputs(data), options)

    def to_latex(self) -> str:
        """The model as mathematics: one formula, without `$`. It needs no data, and a long model is summarised."""
        from plainopt.dsl.notation.slide import aligned, rows

        return aligned(rows(self._writing()()[0]))

    def _repr_latex_(self) -> str | None:
        try:
            return f"$${self.to_latex()}$$"
        except ModelError:  # A notebook then shows the `repr`, and solving says what is wrong.
            return None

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
        from plainopt.explain import Explanation

        with self._guarded():
            plan, options = self.planned(values := Values(inputs), given)
            return Explanation(plan, Job(plan.structure, values, options))

    def planned(self, values: Values, given: Mapping[str, Any]) -> tuple[Plan, Options]:
        if (plan := self._plan) is None or not plan.suits(values, options := merged(plan.source.options, given)):
            facts = Facts(values)
            with _uncollected():
                builder = self._built(facts)
                try:
                    plan = self._plan = Plan(builder, facts, given, self._order, self._writing())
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

    def _writing(self) -> Writing:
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
        self.text, self._file, self._folder = text, file, folder
        with _uncollected():
            self._statements = grammar.parse(text, file)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        kinds = [type(s).__name__.lower() for s in self._statements for _ in _names_in(s)]
        return _described(f" {self._file}" * (self._folder is not None), kinds.count("var"), kinds.count("constraint"))

    def _writing(self) -> Writing:
        return partial(_parsed, self._statements)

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
        self._file = path.name

    def __repr__(self) -> str:
        return _described(f" {self._file}", self._model.lp_.num_col_, self._model.lp_.num_row_)

    def _writing(self) -> Writing:
        return partial(_linear, self._model)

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
        self._written: list[Statement] = []

    def __repr__(self) -> str:
        kinds = [statement.kind for statement in self._written]
        return _described("", kinds.count("var"), kinds.count("constraint"))

    def __str__(self) -> str:
        """The model in the .opt language. Arrays of over 10,000 entries are only declared: see `large_data`."""
        return self._transcript().text()

    def large_data(self) -> dict[str, Any]:
        """The arrays that `str(model)` leaves out, as in `po.parse(str(model)).solve(model.large_data())`."""
        return self._transcript().large

    def _transcript(self) -> Transcript:
        from plainopt.dsl.notation.transcript import Transcript

        with self._guarded(), _uncollected():
            return Transcript(self._written, Values(Inputs(self._defaults, Path())))

    def _writing(self) -> Writing:
        return partial(_transcribed, self._written, len(self._written))

    def _declare(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise ModelError(f"A name must come first, and {name!r} is none.", 'Write `m.var("x", 3)`.')
        if name in self._names:
            raise ModelError(f"`{name}` is declared already.", "Give this one another name.")
        self._plan = None

    def set(self, name: str, labels: Iterable[Any]) -> Labels:
        """Ordered labels without repeats: strings, integers or tuples of them; or a pandas index."""
        found = python_set(labels).named(f"`{name}`")
        self._written.append(Statement("set", name, found))
        return found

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
        words = [word for word, on in flags.items() if on]
        with self._guarded():
            low, high, first = given = [v if v is None else conversion.expression(v) for v in (lower, upper, start)]
            x = self._builder.variable(name, _sizes(shape), (low, high, first), words).noted(record.NAME, name)
        self._names.add(name)
        self._written.append(
            Statement("var", name, (x.said, tuple(map(record.recorded, given)), words), x.shape, x.axes)
        )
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
        x = found.at(name).noted(record.NAME, name)
        words = conversion.labels_in(x).labels() if x.kind == TEXT else None
        parts = x.said, x.node, absent, x.kind, words, default if x.shape else None
        self._written.append(Statement("param", name, parts, x.shape, x.axes))
        return x

    def minimize(self, objective: Operand, name: str = "") -> None:
        self._objective(conversion.expression(objective), False, name)

    def maximize(self, objective: Operand, name: str = "") -> None:
        self._objective(conversion.expression(objective), True, name)

    def _objective(self, objective: Expr, maximize: bool, name: str) -> None:
        self._plan = None
        self._builder.objective(objective, maximize, name)
        self._written.append(Statement("objective", name, (objective.record, maximize)))

    def subject_to(self, *constraints: Constraints, name: str | None = None) -> str:
        """One constraint, several, or a dict of them by label. Returns the name under which the duals are reported."""
        self._plan = None
        given = constraints[0] if len(constraints) == 1 else constraints
        if isinstance(given, Mapping):
            labels, relations = python_set(list(given)), list(map(_relation, given.values()))
            links, keys = _by_label(labels, relations), list(labels)
        elif isinstance(given, Iterable) and not isinstance(given, (Expr, str)):
            relations = list(map(_relation, given))
            links, keys = [Link(each, k) for k, each in enumerate(relations)], list(range(len(relations)))
        else:
            relations = [_relation(given)]
            links, keys = [Link(relations[0])], [None]
        with self._guarded():
            reported = self._builder.constraint(name, links)
        together = isinstance(given, Mapping) and len(links) == 1 and links[0].label is None
        sides = tuple([(each.left.record, each.operator, each.right.record) for each in relations])
        self._written.append(Statement("constraint", name or None, (keys, together, sides)))
        return reported

    def show(self, name: str, value: Operand) -> None:
        """Reports the expression's value at the solution."""
        self._plan = None
        self._builder.show(name, value)
        self._written.append(Statement("show", name, record.recorded(value)))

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


def _described(file: str, variables: int, constraints: int) -> str:
    counts = [f"{n:,} {noun}{'s' * (n != 1)}" for n, noun in ((variables, "variable"), (constraints, "constraint"))]
    return f"<plainopt model{file}: {', '.join(counts)}>"


def _names_in(statement: Syntax) -> Sequence[Syntax]:
    return statement.declared if isinstance(statement, syntax.Var) else [statement]


def _parsed(statements: Sequence[Syntax], *, whole: bool = False) -> Written:
    return statements, {}


def _linear(model: Any, *, whole: bool = False) -> Written:
    from plainopt.dsl.notation.linear import statements

    return statements(model), {}


def _transcribed(written: Sequence[Statement], count: int, *, whole: bool = False) -> Written:
    """The list only ever grows, so its length says what the model was."""
    from plainopt.dsl.notation.transcript import Transcript

    with _uncollected():
        transcript = Transcript(written[:count], whole=whole)
    return transcript.statements, transcript.spellings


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
