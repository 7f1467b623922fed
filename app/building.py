"""Models that are built in Python, statement by statement."""

from __future__ import annotations

import copy
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from plainopt.backends.numerics.job import Options
from plainopt.collector import uncollected
from plainopt.dsl.core.limits import require_room
from plainopt.dsl.core.tree import Node
from plainopt.dsl.core.values import Facts, Values
from plainopt.dsl.model.builder import Builder, Link
from plainopt.dsl.model.conform import python_param
from plainopt.dsl.model.inputs import Inputs, require_known
from plainopt.dsl.model.packing import packed
from plainopt.dsl.model.sets import python_set
from plainopt.dsl.surface import conversion, record
from plainopt.dsl.surface.expr import TEXT, Expr, Operand, Relation
from plainopt.dsl.surface.labels import Labels
from plainopt.dsl.surface.record import Statement
from plainopt.grammar.errors import ModelError
from plainopt.plan import Plan, Writing, Written
from plainopt.solvable import Data, Solvable, described, inputs_of

if TYPE_CHECKING:
    from plainopt.dsl.notation.transcript import Transcript

Shape: TypeAlias = int | Labels | Sequence[int | Labels]
Constraints: TypeAlias = "Relation | bool | Iterable[Relation | bool] | Mapping[Any, Relation | bool]"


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
        return described("", kinds.count("var"), kinds.count("constraint"))

    def __str__(self) -> str:
        """The model in the .opt language. Arrays of over 10,000 entries are only declared: see `large_data`."""
        return self._transcript().text()

    def large_data(self) -> dict[str, Any]:
        """The arrays that `str(model)` leaves out, as in `po.parse(str(model)).solve(model.large_data())`."""
        return self._transcript().large

    def _transcript(self) -> Transcript:
        from plainopt.dsl.notation.transcript import Transcript

        with self.guarded(), uncollected():
            return Transcript(self._written, Values(Inputs(self._defaults, Path())))

    def writing(self) -> Writing:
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
        with self.guarded():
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
        with self.guarded():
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
        inputs = inputs_of(data, Path(), {k: v for k, v in self._defaults.items() if k not in self._required})
        require_known(inputs.supplied, self._defaults)
        return inputs

    def _suppliable(self) -> Collection[str]:
        return self._defaults

    def handles(self) -> dict[Node, str]:
        source = self._builder.source
        shown = {x.node: name for name, x in source.shown.items() if x is not None}
        return shown | {variable.node: source.names[variable.id].name for variable in self._builder.variables}

    def _roots(self) -> list[Node]:
        builder = self._builder
        return [*self.handles(), *(c.difference for c in builder.constraints), *filter(None, [builder.goal])]

    def parcel(self, inputs: Inputs, given: Mapping[str, Any]) -> bytes:
        """Without the record of what was written, which is only for printing and may be very deep."""
        bare = copy.copy(self)
        bare._written = []
        return Solvable.parcel(bare, inputs, given)

    def planned(self, values: Values, given: Mapping[str, Any]) -> tuple[Plan, Options]:
        for name in self._required:
            if not values.inputs.has(name):
                raise ModelError(f"`{name}` has no data.", f'Supply them: `solve(data={{"{name}": …}})`.')
        if not self._facts.hold_for(values):
            raise ModelError(
                "The data differ from those that the model was built with in a shape, a label, or a number that served"
                " as a size or an index.",
                "Supply data of the same form, or build the model again.",
            )
        return super().planned(values, given)

    def _built(self, facts: Facts) -> Builder:
        return self._builder


def _transcribed(written: Sequence[Statement], count: int, *, whole: bool = False) -> Written:
    """The list only ever grows, so its length says what the model was."""
    from plainopt.dsl.notation.transcript import Transcript

    with uncollected():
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
