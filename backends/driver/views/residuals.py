"""A fit as it is drawn: what was observed, what the model gives, and the datum along which that is a curve."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plainopt.backends.driver.statistics import MOST_SLOPES, Uncertainty
from plainopt.dsl.atoms.losses import Loss
from plainopt.dsl.atoms.penalties import Inlier
from plainopt.dsl.atoms.piecewise import ABS, LARGEST
from plainopt.dsl.atoms.reductions import Norm2
from plainopt.dsl.calculus.layout import Jacobians, Layout
from plainopt.dsl.calculus.rows import sampled
from plainopt.dsl.core.arithmetic import SQUARE, Elementwise, add, summands
from plainopt.dsl.core.matrix import Array, is_sparse
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.core.tree import Node, Rewriter, Slot, constant, varies, walk
from plainopt.dsl.core.values import Values
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.spellings import scaled

MOST_FITS, FEWEST_ROWS, MOST_ROWS = 4, 3, 4000
NARROW = 20  # Columns.
GRID = 500
DEVIATIONS = 3.5  # Iglewicz and Hoaglin's limit for an outlier, in units of 1.4826 times the median residual.


class Sight:
    """One vector of residuals, `factor · (model − observed)`, under the atom that measures it."""

    def __init__(self, atom: Node, factor: Node, model: Node, observed: Node, *, robust: bool) -> None:
        self.factor, self.model, self.observed, self.robust = factor, model, observed, robust
        self.threshold = atom.children[1] if isinstance(atom.op, Inlier) else None
        self.height = observed.size

    @cached_property
    def _tall(self) -> list[Node]:
        """The vectors where the model stops being computed entry by entry, from variables and supplied data."""

        def opened(node: Node) -> bool:
            is_computed = bool(node.shape) and isinstance(node.op, Elementwise)
            return is_computed and bool(node.degree or not rests_on([node], Values()))

        return [node for node in walk([self.model], enter=opened) if node.shape and not opened(node)]

    @cached_property
    def inputs(self) -> list[Node]:
        return [node for node in self._tall if not node.degree and node.shape == (self.height,) and not node.complex]

    @cached_property
    def designs(self) -> list[Node]:
        """The matrices A of its terms `A @ x`."""
        products = [node for node in walk([self.model], enter=varies) if node.op is PRODUCT and node.degree]
        return [a for a, _ in (node.children for node in products) if not a.degree and a.shape[:-1] == (self.height,)]

    @cached_property
    def rows(self) -> Array:
        """All of them, or one from each stretch."""
        if self.height <= MOST_ROWS:
            return np.arange(self.height)
        within = np.arange(MOST_ROWS) ** 2 * (5**0.5 - 1) / 2 % 1  # In step with no period of the data.
        return np.asarray((np.arange(MOST_ROWS) + within) * (self.height / MOST_ROWS), int)

    @cached_property
    def sampled(self) -> list[Node] | None:
        """The roots on those rows alone, if rows are independent."""
        return sampled(self.roots, self.height, constant(self.rows.astype(float)))

    @property
    def roots(self) -> list[Node]:
        return [self.model, self.observed, self.factor, self.threshold or self.factor, *self.inputs]

    def on_grid(self, low: float, high: float) -> tuple[Array, Node] | None:
        """The model between the data too, if it is a function of one input."""
        if len(self._tall) != 1 or not self.inputs:
            return None
        grid = np.linspace(low, high, GRID)
        return grid, Rewriter(replace={self.inputs[0]: constant(grid)})(self.model)


class Rows(NamedTuple):
    """`abscissa` is the input along which the fit is best shown, if there is one; `source` is its node."""

    numbers: Array
    fitted: Array
    observed: Array
    outliers: Array | None
    abscissa: Array | None
    source: Node | None
    is_curve: bool


def sights(structure: Structure) -> list[Sight]:
    found: dict[Node, Sight] = {}
    on_the_largest = any(node.op is LARGEST for _, node in structure.atoms)
    for _, atom in structure.atoms:
        op = atom.op
        if not (op is SQUARE or op is ABS or isinstance(op, (Loss, Norm2, Inlier))):
            continue
        argument = atom.children[0]
        argument = argument.children[0] if argument.op is ABS else argument
        factor, residual = scaled(argument)
        if residual.ndim != 1 or residual.size < FEWEST_ROWS or residual.complex or factor.complex:
            continue
        terms = summands(residual)
        lead = next(sign for sign, term in terms if term.degree)
        data = [k for k, (_, term) in enumerate(terms) if not term.degree and term.shape == residual.shape]
        if data and (isinstance(op, Inlier) or (argument not in found and len(found) < MOST_FITS)):
            apart = [k for k in data if terms[k][0] != lead] or data[:1]
            sign, rest = terms[apart[0]][0], [term for k, term in enumerate(terms) if k not in apart]
            observed = add([terms[k][1] for k in apart])
            model = add([term for _, term in rest], [-sign * own for own, _ in rest])
            robust = isinstance(op, (Loss, Inlier)) or (op is ABS and not on_the_largest)
            found[argument] = Sight(atom, factor, model, observed, robust=robust)
    return list(found.values())


class Taken(NamedTuple):
    """Some rows of a sight's roots; and of its narrow matrices, whose columns may be the powers of t."""

    numbers: Array
    roots: list[Array]
    matrices: list[Array]


def taken(sight: Sight, at: Values) -> Taken:
    """Under a wide matrix all rows are evaluated: the check has mostly done so, and picking rows would cost more."""
    matrices = [at.stored(design) for design in sight.designs]
    is_narrow = sum(matrix.shape[1] for matrix in matrices) <= NARROW and not any(map(is_sparse, matrices))
    index = sight.rows
    nodes = sight.sampled if is_narrow and len(index) < sight.height else None
    columns = [at(node) if nodes or not node.shape else at(node)[index] for node in nodes or sight.roots]
    return Taken(index, [column.copy() for column in columns], [matrix[index] for matrix in matrices if is_narrow])


def rows_of(sight: Sight, some: Taken) -> Rows | None:
    index = some.numbers
    fitted, observed, factor, threshold, *inputs = (np.broadcast_to(column, index.shape) for column in some.roots)
    candidates: list[tuple[Array, Node | None]] = list(zip(inputs, sight.inputs))
    if not (candidates or sight.designs):  # A signal that is smoothed, entry by entry.
        candidates = [(index.astype(float), None)]
    candidates += [(column, None) for matrix in some.matrices for column in matrix.real.T]
    sizes = np.abs(factor * (fitted - observed))
    if sight.threshold is None:
        threshold = np.maximum(DEVIATIONS * 1.4826 * np.median(sizes), 1e-6 * np.median(np.abs(factor * observed)))
    used = np.isfinite(sizes) & (factor != 0)
    abscissa, source, is_curve = _abscissa([(t[used], node) for t, node in candidates], fitted[used])
    outliers = (sizes > threshold)[used] if sight.robust else None
    return Rows(index[used], fitted[used], observed[used], outliers, abscissa, source, is_curve) if used.any() else None


def _abscissa(candidates: list[tuple[Array, Node | None]], fitted: Array) -> tuple[Array | None, Node | None, bool]:
    """The only input that varies; or one that all the others follow, as t² and sin(t) follow t."""
    varying = [(t, node) for t, node in candidates if len(t) and np.ptp(t) > 0]
    for t, node in sorted(
        varying, key=lambda pair: np.diff(np.sort(pair[0])).max() / np.ptp(pair[0])
    ):  # Evenest first.
        order = np.argsort(t, kind="stable")
        if all(_is_smooth(other[order]) for other, _ in varying) or len(varying) == 1:
            return t, node, _is_smooth(fitted[order])
    return None, None, False


def _is_smooth(y: Array) -> bool:
    """Neighbours differ far less than any two entries do."""
    return bool(np.mean(np.diff(y) ** 2) <= 0.35 * np.var(y))


class Curve(NamedTuple):
    t: Array
    y: Array
    errors: Array | None


def curve_of(
    sight: Sight, rows: Rows, layout: Layout, kept: Values, x: Array, uncertainty: Uncertainty | None
) -> Curve | None:
    """On a grid if the model can be evaluated there, and else through the fitted values; with its standard errors."""
    if (t := rows.abscissa) is None:
        return None
    at, order = layout.at(kept, x), np.argsort(t, kind="stable")
    if (fine := sight.on_grid(t.min(), t.max())) and rests_on([fine[1]], kept):
        (t, node), order, y = fine, np.arange(GRID), at(fine[1])
    elif rows.is_curve:
        t, node, y, order = t[order], sight.model, rows.fitted[order], rows.numbers[order]
    else:
        return None
    if uncertainty is None or not rests_on([node], kept) or node.size * layout.size > MOST_SLOPES:
        return Curve(t, y, None)
    errors = uncertainty.errors_of(Jacobians(layout, kept)([node], at)[0].take(order))
    return Curve(t, y, errors if np.isfinite(errors).any() else None)


def rests_on(roots: Iterable[Node], kept: Values) -> bool:
    """Whether these need no data beyond those."""
    return all(type(node.op) is not Slot for node in walk(roots, kept.known))
