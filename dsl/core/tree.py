"""Nodes, what every atom can say of itself, and the leaves. A node is a whole array, and never changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, Protocol, TypeAlias

import numpy as np

from plainopt.dsl.core.matrix import Array, Matrix

Shape: TypeAlias = tuple[int, ...]
Step: TypeAlias = tuple[Callable[..., object], tuple[Any, ...]]
Evaluate: TypeAlias = "Callable[[Node], Array]"

# Three pairs of flags. Negating an expression swaps the two flags of each pair.
UNKNOWN = 0
CONVEX, CONCAVE, AFFINE = 1, 2, 3
NONNEGATIVE, NONPOSITIVE, ZERO = 1, 2, 3
INCREASING, DECREASING, LIKE_ABS = 1, 2, 4

NONPOLYNOMIAL = 3  # The degree of all that is beyond quadratic.


def flipped(flags: int) -> int:
    return (flags & 1) << 1 | (flags & 2) >> 1


def times(flags: int, sign: int) -> int:
    """The sign or curvature of something with these flags, times a factor of this sign."""
    return ZERO if ZERO in (flags, sign) else flags if sign == NONNEGATIVE else flipped(flags) if sign else UNKNOWN


class Node:
    """`degree` is that of a polynomial in the variables: 0 for data, 1 for affine, 2 or NONPOLYNOMIAL."""

    __slots__ = ("children", "complex", "degree", "op", "shape", "size")
    __array_ufunc__ = None

    def __init__(self, op: Atom, children: tuple[Node, ...], shape: Shape, is_complex: bool, degree: int) -> None:
        self.op, self.children, self.shape, self.complex, self.degree = op, children, shape, is_complex, degree
        self.size = math.prod(shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.shape}>"

    def __add__(self, other: Node | complex) -> Node:
        return arithmetic.add([self, as_node(other)])

    def __radd__(self, other: complex) -> Node:
        return arithmetic.add([as_node(other), self])

    def __sub__(self, other: Node | complex) -> Node:
        return arithmetic.add([self, as_node(other)], [1, -1])

    def __rsub__(self, other: complex) -> Node:
        return arithmetic.add([as_node(other), self], [1, -1])

    def __mul__(self, other: Node | complex) -> Node:
        return arithmetic.multiply(self, as_node(other))

    def __rmul__(self, other: complex) -> Node:
        return arithmetic.multiply(as_node(other), self)

    def __truediv__(self, other: Node | complex) -> Node:
        return arithmetic.divide(self, as_node(other))

    def __rtruediv__(self, other: complex) -> Node:
        return arithmetic.divide(as_node(other), self)

    def __pow__(self, exponent: float) -> Node:
        return arithmetic.power(self, exponent)

    def __neg__(self) -> Node:
        return arithmetic.multiply(constant(-1.0), self)


varies: Callable[[Node], int] = attrgetter("degree")
_is_complex = attrgetter("complex")


class Signs(Protocol):
    def sign(self, node: Node) -> int: ...


class Atom:
    """An operation. Its instance attributes are its fixed parameters, such as an axis."""

    name = ""
    number: Any = None  # Only a scalar constant is one.
    latex = ""
    domain = ""  # In words, where the atom is not defined everywhere.
    curvature, sign, monotonicity = UNKNOWN, UNKNOWN, UNKNOWN
    kink = False  # Continuous, but differentiable only almost everywhere.
    differentiable = True  # Twice, almost everywhere, and usefully so: a count is not.
    data_only = False  # Such as a comparison: it may see variables only in `show`.
    symmetric = False  # Its argument must be a symmetric or Hermitian matrix.
    opaque = False  # A linear map whose matrix is dense, or slow to find.
    picks = False  # It reads no more entries of its argument than its value needs, and copies no others.
    view = False  # `value` returns a view of its argument, so a compiled program needs no step for it.

    def __call__(self, *children: Node) -> Node:
        return Node(self, children, self.shape(*children), self.is_complex(*children), self.degree(*children))

    def key(self) -> object:
        """Equal for equal operations."""
        if not (parameters := self.__dict__):
            return type(self)
        return (type(self), *[_ByValue(p) if isinstance(p, np.ndarray) else p for p in parameters.values()])

    def shape(self, *children: Node) -> Shape:
        raise NotImplementedError

    def is_complex(self, *children: Node) -> bool:
        return True in map(_is_complex, children)

    def degree(self, *children: Node) -> int:
        return NONPOLYNOMIAL if any(map(varies, children)) else 0

    def value(self, *arguments: Any) -> Any:
        raise NotImplementedError

    def expansion(self, *children: Node) -> Node | None:
        """The same function in simpler atoms, if it has such a spelling."""
        return None

    def symbolic(self, sympy: Any, *entries: Any) -> Any:
        """One entry of the value in SymPy, from those of the arguments or of a row; None if it has no formula."""
        return None

    def sparse_value(self, *arguments: Any) -> Any:
        """The value where an argument is sparse, or None to have the arguments made dense."""
        return None

    def steps(self, arguments: Sequence[Array], out: Array) -> list[Step]:
        """Calls that write the value into `out`."""
        return [(_assign, (out, self.value, *arguments))]

    def reverse(self, node: Node, k: int, cotangent: Node) -> Node | None:
        """The cotangent of child k, or None for zero. Both need only broadcast to their node's shape."""
        raise NotImplementedError

    def forward(self, node: Node, k: int, jacobian: Matrix, value: Evaluate) -> Matrix:
        """The part of the node's Jacobian that comes through child k."""
        raise NotImplementedError

    def prox(self, v: Array, step: Array, *parameters: Array) -> Array | None:
        """argmin over z of step·atom(z) + ‖z − v‖²/2, with `step` shaped like the value; None if not known."""
        return None

    def pieces(self, argument: Node) -> list[Node] | None:
        """For a piecewise-linear atom: linear functions whose maximum it is."""
        return None

    def keeps_rows(self, node: Node) -> bool:
        """Whether each row of the value is the same function of that row of the arguments."""
        return False

    def sign_of(self, node: Node, known: Signs) -> int:
        return self.sign

    def curvature_of(self, node: Node, known: Signs) -> int:
        """The curvature in the children that vary."""
        return self.curvature

    def monotonicity_in(self, node: Node, k: int, known: Signs) -> int:
        return known.sign(node.children[k]) if self.monotonicity == LIKE_ABS else self.monotonicity


def _assign(out: Array, function: Callable[..., Array], *arguments: Array) -> None:
    out[...] = function(*arguments)


class _ByValue:
    """An array as part of a key."""

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        self.array = array

    def __hash__(self) -> int:
        return hash((self.array.shape, self.array.flat[:: self.array.size // 16 + 1].tobytes()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByValue) and (self.array is other.array or np.array_equal(self.array, other.array))


class Constant(Atom):
    """Numbers that are part of the model itself."""

    name = "constant"

    def __init__(self, array: Any) -> None:
        self.array, self.number = array, None if array.shape else array.item()

    def key(self) -> object:
        if not self.array.shape:
            return self.number, self.array.dtype.kind
        return _ByValue(self.array) if isinstance(self.array, np.ndarray) else id(self.array)


class Slot(Atom):
    """Data that each solve supplies anew: `load` finds them among its inputs."""

    name = "data"

    def __init__(self, load: Callable[[Any], Any], describe: Callable[[Any, int], str]) -> None:
        self.load = load
        self.describe = describe  # Where an entry that is no number came from, and what it holds.

    def key(self) -> object:
        return self


class Unknown(Atom):
    """A variable, or any other input that changes within a solve."""

    name = "variable"

    def key(self) -> object:
        return self


def constant(value: Any) -> Node:
    if isinstance(value, (int, float, complex, np.generic)):
        value = np.array(value, complex if isinstance(value, complex) else float)
    return Node(Constant(value), (), value.shape, value.dtype.kind == "c", 0)


def unknown(shape: Shape, is_complex: bool = False) -> Node:
    return Node(Unknown(), (), shape, is_complex, 1)


def as_node(value: Node | complex) -> Node:
    return value if isinstance(value, Node) else constant(value)


def literal(node: Node) -> Any:
    """The number that a node is, if it is a scalar constant; otherwise None."""
    return node.op.number


def walk(
    roots: Iterable[Node], known: Container[Node] = (), enter: Callable[[Node], object] | None = None
) -> list[Node]:
    """Each node once, children first, apart from those `known` and those below a node that `enter` refuses."""
    order: list[Node] = []
    seen: set[Node] = set()
    pending: list[Any] = list(roots)[::-1]  # A node to visit, or a node in a tuple once its children are under way.
    while pending:
        node = pending.pop()
        if type(node) is tuple:
            order.append(node[0])
        elif node not in seen and node not in known:
            seen.add(node)
            if node.children and (enter is None or enter(node)):
                pending.append((node,))
                pending += node.children[::-1]
            else:
                order.append(node)
    return order


class Rewriter:
    """Rebuilds trees from the leaves up, so that equal subexpressions become one node."""

    def __init__(self, rule: Callable[[Node], Node] | None = None, replace: Mapping[Node, Node] | None = None) -> None:
        self.rule = rule
        self.replace = replace or {}
        self.new: dict[Node, Node] = {}
        self.table: dict[object, Node] = {}

    def __call__(self, root: Node) -> Node:
        new, replace = self.new, self.replace
        if root in new:
            return new[root]
        is_next = all(map(new.__contains__, root.children))
        for node in [root] if is_next else walk([root], new, (lambda node: node not in replace) if replace else None):
            new[node] = self(replace[node]) if node in replace else self._rebuilt(node)
        return new[root]

    def _rebuilt(self, node: Node) -> Node:
        children = tuple(map(self.new.__getitem__, node.children))
        key = node.op.key(), children
        if (result := self.table.get(key)) is None:
            built = node if children == node.children else node.op(*children)
            if built.op is not node.op or built.children != children:
                result = self(built)  # The atom simplified itself.
            else:
                better = self.rule(built) if self.rule else built
                result = built if better is built else self(better)
            self.table[key] = self.new[result] = result
        return result


from plainopt.dsl.core import arithmetic  # noqa: E402
