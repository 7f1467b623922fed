"""`Expr`: a node with its axes' labels and its place. Text and Python build the same ones."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from plainopt.dsl.core.conditions import NO_NUMBER
from plainopt.dsl.core.limits import MOST_AXES, too_many_axes
from plainopt.dsl.core.linear import broadcast, gather
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, Shape, constant, literal
from plainopt.dsl.core.values import Facts, Values
from plainopt.dsl.surface.frames import Frame, Unroll
from plainopt.dsl.surface.labels import Column, Labels, Vocabulary
from plainopt.grammar.errors import ModelError, Place

STRETCH = ...  # An axis of length 1 that was inserted on purpose, and so may broadcast.
Axis: TypeAlias = Labels | EllipsisType | None
Operand: TypeAlias = "Expr | Relation | ArrayLike | Sequence[Any] | Mapping[Any, Any]"
Words: TypeAlias = Callable[[], tuple[Node, Vocabulary | None]]

NUMBER, CONDITION, TEXT, TRANSPOSED = "number", "condition", "text", "transposed vector"


class _Logic:
    """`&`, `|` and `~`, which stand for `and`, `or` and `not` in Python."""

    __slots__ = ()

    def __and__(self: Any, other: Operand) -> Expr:
        return _logic("and", self, other)

    def __or__(self: Any, other: Operand) -> Expr:
        return _logic("or", self, other)

    __rand__, __ror__ = __and__, __or__

    def __invert__(self: Any) -> Expr:
        return _logic("not", self)


@dataclass(slots=True)
class _MovedWords:
    source: Words
    move: Callable[[Node], Node]

    def __call__(self) -> tuple[Node, Vocabulary | None]:
        """In a loop, since a chain of moves may be longer than Python's stack."""
        moves, source = [self.move], self.source
        while isinstance(source, _MovedWords):
            moves.append(source.move)
            source = source.source
        codes, vocabulary = source()
        for move in reversed(moves):
            codes = move(codes)
        return codes, vocabulary


class Expr(_Logic):
    """An array expression in variables and data.

    Inside a comprehension, `node` has one more axis in front, for the rows of `frame`. `words`, where there are any,
    gives the entries as labels: a table's column may be used as numbers or as labels. `said` is how Python code made
    it: an operation, the records of its operands, and its node if that is not linear.
    """

    __slots__ = ("axes", "facts", "frame", "kind", "node", "place", "said", "words")
    __pandas_priority__ = 5000

    def __init__(
        self,
        node: Node,
        axes: tuple[Axis, ...] | None = None,
        frame: Frame | None = None,
        facts: Facts | None = None,
        kind: str = NUMBER,
        words: Words | None = None,
        place: Place | str | None = None,
    ) -> None:
        if len(node.shape) > MOST_AXES:
            raise too_many_axes(len(node.shape))
        self.node, self.frame, self.facts, self.kind, self.words, self.place = node, frame, facts, kind, words, place
        self.axes: tuple[Axis, ...] = (None,) * (len(node.shape) - (frame is not None)) if axes is None else axes
        self.said: tuple[str, tuple[Any, ...], Node | None] | None = None

    @property
    def record(self) -> Any:
        """What stands for it among the operands of another: how it was made, or a number, or itself as data."""
        if self.said is not None:
            return self.said
        return self if self.kind != NUMBER or (number := literal(self.node)) is None else number

    def noted(self, operation: str, *operands: Any) -> Expr:
        """Only for an expression that has just been made."""
        self.said = operation, operands, self.node if self.node.degree > 1 else None
        return self

    @staticmethod
    def of_labels(column: Column, axes: tuple[Axis, ...] | None = None, frame: Frame | None = None) -> Expr:
        codes, vocabulary = column
        if vocabulary is None or vocabulary.numeric:
            return Expr(
                constant(np.asarray(column.labels(), float)),
                axes,
                frame,
                None,
                NUMBER,
                lambda: (constant(codes), vocabulary),
            )
        nothing = broadcast(constant(NO_NUMBER), codes.shape)
        return Expr(nothing, axes, frame, None, TEXT, lambda: (constant(codes), vocabulary))

    @property
    def shape(self) -> Shape:
        return self.node.shape if self.frame is None else self.node.shape[1:]

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def lead(self) -> int:
        """How many axes of the node come before the expression's own."""
        return int(self.frame is not None)

    @property
    def text(self) -> str:
        """What to call it in a message."""
        return self.place if isinstance(self.place, str) else self.place.text if self.place else "…"

    def at(self, place: Place | str | None) -> Expr:
        return Expr(self.node, self.axes, self.frame, self.facts, self.kind, self.words, place)

    def with_node(self, node: Node, axes: tuple[Axis, ...] | None = None) -> Expr:
        """Numbers that are computed from these, in the same comprehension."""
        return Expr(node, axes, self.frame, self.facts)

    def moved(self, move: Callable[[Node], Node], axes: tuple[Axis, ...], frame: Frame | None) -> Expr:
        """The same entries, selected or rearranged."""
        words = None if self.words is None else _MovedWords(self.words, move)
        return Expr(move(self.node), axes, frame, self.facts, self.kind, words, self.place)

    def lifted(self, frame: Frame | None) -> Expr:
        """With an entry for each row of a comprehension further in."""
        if frame is None or self.frame is frame:
            return self
        if self.frame is None:
            return self.moved(lambda node: broadcast(node, (frame.length, *node.shape)), self.axes, frame)
        rows = frame.rows_in(self.frame)
        return self.moved(lambda node: gather(node, rows), self.axes, frame)

    def alone(self) -> Expr:
        """For functions that cannot work on all the rows of a comprehension at once."""
        if self.frame is not None:
            raise Unroll
        return self

    def error(self, cause: str, mend: str = "") -> ModelError:
        return ModelError(cause, mend, self.place if isinstance(self.place, Place) else None)

    def known(self) -> Facts:
        return self.facts or Facts(Values())

    def require(self, holds: Callable[[Array], Any], cause: str, mend: str) -> None:
        """A condition on data, which is asked again of each solve's data."""
        node, error = self.node, self.error(cause, mend)
        if node.degree:
            raise self.error(f"`{self.text}` must be data here, but it depends on a variable.", mend)

        def question(values: Values) -> None:
            if not np.all(holds(values(node))):
                raise error

        self.known().ask(question)

    def __repr__(self) -> str:
        return f"<plainopt expression {self.text} of shape {self.shape}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar expression has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Expr]:
        plain = Expr(self.node, None, self.frame, self.facts)
        if self.ndim == 1 and isinstance(labels := self.axes[0], Labels):
            keys = (label if isinstance(label, tuple) else (label,) for label in labels)
            return (plain[k].noted(record.INDEX, self.record, *key) for k, key in enumerate(keys))
        plain.said = self.said
        if any(self.axes) or self.said is None or self.kind != NUMBER:
            plain.noted("reshape", self.record, *self.shape)
        return (plain[k] for k in range(len(self)))

    def __getitem__(self, items: Any) -> Expr:
        items = items if isinstance(items, tuple) else (items,)
        if (found := indexing.entry(self, items)) is not None:
            return found.noted(record.INDEX, self.record, *items)
        return indexing.index(self, items).noted(record.INDEX, self.record, *record.subscripts(items, self.ndim))

    @property
    def T(self) -> Expr:
        return operators.transposed(self, conjugated=False).noted(".T", self.record)

    @property
    def H(self) -> Expr:
        """The conjugate transpose: `A'` in a model's text."""
        return operators.transposed(self, conjugated=True).noted("'", self.record)

    def __add__(self, other: Operand) -> Expr:
        return _applied("+", _plus, self, other)

    def __radd__(self, other: Operand) -> Expr:
        return _applied("+", _plus, other, self)

    def __sub__(self, other: Operand) -> Expr:
        return _applied("-", _minus, self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return _applied("-", _minus, other, self)

    def __neg__(self) -> Expr:
        return operators.multiply(-1, self).noted("-", self.record)

    def __pos__(self) -> Expr:
        return self

    def __abs__(self) -> Expr:
        return IN_PYTHON["abs"](self)  # type: ignore[no-any-return]

    def __mul__(self, other: Operand) -> Expr:
        return _applied("*", operators.multiply, self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return _applied("*", operators.multiply, other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return _applied("/", operators.divide, self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return _applied("/", operators.divide, other, self)

    def __mod__(self, other: Operand) -> Expr:
        return _applied("%", operators.remainder, self, other)

    def __rmod__(self, other: Operand) -> Expr:
        return _applied("%", operators.remainder, other, self)

    def __pow__(self, other: Operand) -> Expr:
        return _applied("^", operators.power, self, other)

    def __rpow__(self, other: Operand) -> Expr:
        return _applied("^", operators.power, other, self)

    def __matmul__(self, other: Operand) -> Expr:
        return _applied("@", operators.matmul, self, other)

    def __rmatmul__(self, other: Operand) -> Expr:
        return _applied("@", operators.matmul, other, self)

    def __xor__(self, other: Operand) -> NoReturn:
        raise ModelError("In Python, `^` is not a power.", "Write `x ** 2`.")

    __rxor__ = __xor__

    def __le__(self, other: Operand) -> Relation:
        return Relation(self, "<=", other)

    def __ge__(self, other: Operand) -> Relation:
        return Relation(self, ">=", other)

    def __eq__(self, other: Operand) -> Relation:  # type: ignore[override]
        return Relation(self, "==", other)

    def __rshift__(self, other: Operand) -> Relation:
        return Relation(self, ">>", other)

    def __lshift__(self, other: Operand) -> Relation:
        return Relation(self, "<<", other)

    __rrshift__, __rlshift__ = __lshift__, __rshift__

    def __lt__(self, other: Operand) -> Expr:
        return conversion.expression(Relation(self, "<", other))

    def __gt__(self, other: Operand) -> Expr:
        return conversion.expression(Relation(self, ">", other))

    def __ne__(self, other: Operand) -> Expr:  # type: ignore[override]
        return conversion.expression(Relation(self, "!=", other))

    def __hash__(self) -> int:
        return id(self)

    def __bool__(self) -> NoReturn:
        raise ModelError(
            "An expression is neither true nor false before the model is solved.",
            "Use `po.max`, `po.min` or `po.where` in place of Python's `max`, `min` and `if`.",
        )

    def __float__(self) -> NoReturn:
        raise ModelError(
            "An expression is no number before the model is solved.",
            "Use `po.exp` and its like in place of `math`'s functions, and `result[x]` for a value.",
        )

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        """One opaque object, so that SciPy's sparse arrays leave `A @ x` to us."""
        caller = sys._getframe(1)
        if caller.f_code.co_name == "dot" and caller.f_globals["__name__"].startswith("pandas."):
            raise ModelError(
                "pandas does not leave its `@` to an expression, and would pair the labels by position.",
                'Make the left side a param first, as in `m.param("A", frame) @ x`.',
            )
        box = np.empty((), object)
        box[()] = self
        return box

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy's operators and functions, as in `A @ x` and `np.exp(x)`."""
        return numpy_calls.ufunc(ufunc.__name__ + ("" if method == "__call__" else f".{method}"), inputs, options)

    def __array_function__(
        self, function: Callable[..., Any], types: object, arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> Any:
        return numpy_calls.function(function.__name__, arguments, options)


class Relation(_Logic):
    """A comparison that may become a constraint."""

    __slots__ = ("left", "operator", "right")

    def __init__(self, left: Operand, operator: str, right: Operand) -> None:
        self.left, self.operator, self.right = conversion.expression(left), operator, conversion.expression(right)

    def __bool__(self) -> NoReturn:
        raise ModelError(
            "A constraint is neither true nor false, so Python cannot chain it as in `0 <= x <= 1`.",
            "Give each link on its own: `m.subject_to([0 <= x, x <= 1])`.",
        )


def _applied(symbol: str, operator: Callable[[Expr, Expr], Expr], left: Operand, right: Operand) -> Expr:
    a, b = conversion.expression(left), conversion.expression(right)
    return operator(a, b).noted(symbol, a.record, b.record)


def _plus(a: Expr, b: Expr) -> Expr:
    return operators.add([a, b])


def _minus(a: Expr, b: Expr) -> Expr:
    return operators.add([a, b], [1, -1])


def _logic(word: str, *operands: Operand) -> Expr:
    given = [conversion.expression(operand) for operand in operands]
    return operators.logic(word, given).noted(word, *[x.record for x in given])


from plainopt.dsl.surface import conversion, indexing, numpy_calls, operators, record  # noqa: E402
from plainopt.dsl.surface.table import IN_PYTHON  # noqa: E402
