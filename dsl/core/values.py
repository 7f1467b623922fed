"""The values of nodes in one solve, and the record of what a plan has assumed about them."""

from __future__ import annotations

import cmath
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from plainopt.dsl.core.limits import MOST_ENTRIES, require_room
from plainopt.dsl.core.matrix import Array, inner, is_sparse
from plainopt.dsl.core.tree import NONNEGATIVE, NONPOSITIVE, Constant, Node, Slot, literal, walk
from plainopt.grammar.errors import ModelError

Answer = TypeVar("Answer")

DENSE, _size = {np.ndarray}, attrgetter("size")
LARGE_PRODUCT = 100_000  # Entries of the matrix.


def dense(value: Any) -> Array:
    """For a reader of every entry."""
    if is_sparse(value):
        require_room(value.shape[0] * value.shape[1], "A sparse matrix that is used entry by entry")
        value = value.toarray()
    elif value.size > MOST_ENTRIES and 0 in value.strides:  # A broadcast, which takes no room until it is read whole.
        require_room(value.size)
    return value  # type: ignore[no-any-return]


class Values:
    """Evaluates each node at most once. Call it under `np.errstate(all="ignore")`: NaN is a value like another."""

    def __init__(self, inputs: Any = None) -> None:
        self.inputs = inputs
        self.known: dict[Node, Any] = {}
        self.findings: dict[tuple[object, tuple[Node, ...]], Any] = {}
        self._products: dict[object, tuple[Array, bytes, Array]] = {}
        self._data: Values | None = None  # Not itself, since a cycle would keep its arrays until the next collection.

    @property
    def data(self) -> Values:
        return self._data or self

    def at(self, point: Mapping[Node, Array]) -> Values:
        """With these variables as further data. What rests on data alone is still shared."""
        extended = Values(self.inputs)
        extended.known, extended._data = dict(point), self.data
        return extended

    def __call__(self, node: Node) -> Array:
        value = self.stored(node)
        return value if type(value) is np.ndarray and value.size <= MOST_ENTRIES else dense(value)

    def stored(self, root: Node) -> Any:
        """The value, sparse if it can be."""
        known = self.known
        if root in known:
            return known[root]
        shared = self._data is not None
        if shared and not root.degree:
            return self.data.stored(root)
        for node in walk([root], known, (lambda node: node.degree) if shared else None) if root.children else [root]:
            known[node] = self.data.stored(node) if shared and not node.degree else self._computed(node)
        return known[root]

    def finding(self, kind: object, roots: tuple[Node, ...], find: Callable[[], Answer]) -> Answer:
        """Something that rests on the data under these nodes alone. A sweep keeps it while they stay the same."""
        if (key := (kind, roots)) not in (findings := self.findings):
            findings[key] = find()
        return findings[key]  # type: ignore[no-any-return]

    def about(self, node: Node, find: Callable[[Any], Answer]) -> Answer:
        """A finding from one datum's value."""
        if (key := (find, (node,))) not in (findings := self.findings):
            findings[key] = find(self.stored(node))
        return findings[key]  # type: ignore[no-any-return]

    def once(self, root: Node) -> Array:
        """The value, without keeping it or any step on the way, each of which may be as large as the data."""
        scratch = Values(self.inputs)
        known = scratch.known = self.data.known | self.known
        order = walk([root], known)
        last_reader = {child: node for node in order for child in node.children}
        for node in order:
            known[node] = scratch._computed(node)
            for child in node.children:
                if last_reader[child] is node:
                    known.pop(child, None)
        return dense(known[root])

    def times(self, matrix: Array, vector: Array) -> Array:
        """Dense data times a vector. The last is kept, since the check repeats an engine's last products."""
        if matrix.size < LARGE_PRODUCT:
            return matrix @ vector
        products, key = self.data._products, (matrix.ctypes.data, matrix.shape, matrix.strides)
        if (last := products.get(key)) is None or last[1] != vector.tobytes():
            used = np.flatnonzero(vector != 0) if matrix.flags.f_contiguous else None
            few = used is not None and 4 * len(used) < len(vector)
            products[key] = last = matrix, vector.tobytes(), vector[used] @ matrix.T[used] if few else matrix @ vector
        return last[2]

    def _computed(self, node: Node) -> Any:
        op = node.op
        if type(op) is Constant:
            return op.array
        if type(op) is Slot:
            return op.load(self.inputs)
        arguments = list(map(self.known.__getitem__, node.children))
        if set(map(type, arguments)) != DENSE or max(map(_size, arguments)) > MOST_ENTRIES:
            arguments = [argument if op.picks or is_sparse(argument) else dense(argument) for argument in arguments]
            if any(map(is_sparse, arguments)):
                if (result := op.sparse_value(*arguments)) is not None:
                    return result if is_sparse(result) else np.asarray(result)
                arguments = [dense(argument) for argument in arguments]
        elif op.name == "@" and node.ndim == 2 and node.shape[1] == 1 and not node.children[0].degree:
            return self.times(arguments[0], arguments[1][:, 0])[:, None]
        if node.size > MOST_ENTRIES and not op.view:
            require_room(node.size)
        return np.asarray(op.value(*arguments))


class NeedsSolution(ModelError):
    """A size, index or condition rests on a variable."""

    def __init__(self) -> None:
        super().__init__(
            "A size, an index or a condition must be known before solving, but this one depends on a variable.",
            "Use data here, or move the expression to a `show` statement.",
        )


class Facts:
    """Asks questions about data, and keeps them: a plan holds for any data that give the same answers."""

    def __init__(self, values: Values) -> None:
        self.values = values
        self.asked: list[tuple[Callable[[Values], object], object]] = []

    def ask(self, question: Callable[[Values], Answer]) -> Answer:
        with np.errstate(all="ignore"):
            answer = question(self.values)
        self.asked.append((question, answer))
        return answer

    def exact(self, node: Node) -> Array:
        if type(node.op) is Constant:
            return dense(node.op.array)
        if node.degree and self.values.data is self.values:
            raise NeedsSolution
        return self.ask(lambda values: values(node).copy())

    def sign(self, node: Node) -> int:
        if (number := literal(node)) is not None and not node.complex:
            return int(NONNEGATIVE * (number >= 0) + NONPOSITIVE * (number <= 0))
        return 0 if node.complex else self.ask(lambda values: values.about(node, _sign))

    def hold_for(self, values: Values) -> bool:
        return all((found := question(values)) is answer or _same(found, answer) for question, answer in self.asked)

    def forget(self) -> None:
        """Lets go of the data, and keeps the record."""
        self.values = Values()


def _sign(value: Any) -> int:
    numbers = value.data if is_sparse(value) else dense(value)
    if numbers.size > 1000 and not _sign(numbers.flat[:100]):
        return 0
    return int(NONNEGATIVE * (numbers.min(initial=0) >= 0) + NONPOSITIVE * (numbers.max(initial=0) <= 0))


def _same(a: Any, b: Any) -> bool:
    if type(a) is not np.ndarray:
        return type(b) is not np.ndarray and bool(a == b)
    return type(b) is np.ndarray and np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f")


def all_finite(value: Any) -> bool:
    numbers = value.data if is_sparse(value) else dense(value)
    flat = numbers.ravel("K")
    total = inner(flat, flat) if numbers.ndim == 1 else flat.dot(flat)  # That reads it fastest, but may overflow.
    return cmath.isfinite(total) or bool(np.isfinite(flat).all())
