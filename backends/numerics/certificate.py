"""Optimality from multipliers and subgradients, for any model: Σ Jᵀy = 0, and the duality gap that is left."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from plainopt.backends.numerics.job import Job, declared_bounds
from plainopt.backends.numerics.quadratics import EPSILON
from plainopt.dsl.atoms.piecewise import ABS
from plainopt.dsl.atoms.reductions import Norm2
from plainopt.dsl.calculus.derivatives import factors_under_power, flat_gradient, magnitude
from plainopt.dsl.core.arithmetic import MULTIPLY, NOTHING, ONE, Bilinear, Elementwise, Power
from plainopt.dsl.core.linear import broadcast
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import CONCAVE, NONNEGATIVE, Node, constant, unknown, varies, walk
from plainopt.dsl.core.values import Values
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.form import Cone, Form, sum_of, terms_of
from plainopt.dsl.structure.quadratics import Proven
from plainopt.dsl.structure.spellings import is_simple

# An entry that should be 0 is judged against this share of its neighbours' size: a ratio of two zeros says nothing.
NEIGHBOURS = 1e-3
# And a sum that should be 0 against this share of all that cancels on the way to it, inside nonlinear functions too.
DEPTH = 1e-5
OUTWEIGHED = 1e3  # Multipliers that cancel each other count for no more than this many times the objective's slope.
PROX_STEP = 1e9  # So long that the prox moves a dual only if it lies outside the atom's set of subgradients.


def typical_sizes(point: Mapping[Node, Array], share: float = NEIGHBOURS) -> dict[Node, Node]:
    sizes = {node: np.abs(value) for node, value in point.items()}
    return {node: constant(np.maximum(size, share * size.max(initial=0))) for node, size in sizes.items()}


def ratio(residual: Array | float, size: Array | float) -> Array:
    """Zero over zero passes, and what is not a number does not."""
    shares = np.divide(residual, size)
    if not math.isnan(shares.sum()):
        return np.asarray(shares)
    return np.where(np.equal(residual, 0), 0, np.where(np.isnan(shares), np.inf, shares))


def in_dual_cone(y: Array, cone: Cone) -> Array:
    if cone is Cone.NEGATIVE_SEMIDEFINITE:
        eigenvalues, vectors = np.linalg.eigh((y + y.conj().swapaxes(-1, -2)) / 2)
        return np.asarray((vectors * np.maximum(eigenvalues, 0)[..., None, :]) @ vectors.conj().swapaxes(-1, -2))
    return y if cone is Cone.ZERO else np.asarray(np.maximum(y, 0))


class _Graph:
    """The gradient of the Lagrangian, with a stand-in for each multiplier and subgradient, for the next solve too.

    They are not data, so that `magnitude` sees the terms that cancel in Aᵀy.
    """

    def __init__(self, form: Form) -> None:
        self.seeds = {form.objective: ONE}
        self.multipliers: list[Node] = []
        self.cuts: list[tuple[Node, Node, Node | None]] = []  # A node, its cotangent, and its slope's stand-in.
        self.node = NOTHING

    @cached_property
    def forward(self) -> set[Node]:
        return set(walk(self.seeds, enter=varies))

    @cached_property
    def kinks(self) -> dict[Node, Node]:
        return {node: y for node, _, y in self.cuts if y and node.op.kink}

    @cached_property
    def rows(self) -> dict[Node, Node]:
        """The entries of a group's slope are one quantity, however small some of them happen to be."""
        lengths = [y for node, y in self.kinks.items() if type(node.op) is Norm2 and is_simple(node.children[0])]
        return {y: unknown((*y.shape[:-1], 1)) for y in lengths}

    @cached_property
    def shallow(self) -> Node:
        products = [n for n in walk([self.node], enter=varies) if isinstance(n.op, Bilinear) and n.op is not MULTIPLY]
        sizes = {y: broadcast(size, y.shape) for y, size in self.rows.items()}
        return magnitude(self.node, {*self.forward, *products}, sizes=sizes)


def _graphs(structure: Structure) -> dict[object, _Graph]:
    return {}


def _size(structure: Structure) -> Node:
    return magnitude(structure.form.objective)


class Certificate:
    """The gradient of the Lagrangian, in which each given subgradient is first made an exact one at a nearby point."""

    def __init__(
        self, job: Job, at: Values, x: Array, multipliers: Mapping[int, Array], slopes: Mapping[Node, Array]
    ) -> None:
        """`at` are the values at x."""
        self.job, self.form, self.at, self.x, self.slopes = job, job.structure.form, at, x, slopes
        self.given = dict[Node, Array]()
        pressed, slack = dict[int, Array](), 0.0
        for k, given in multipliers.items():
            _, argument, cone, _, _ = self.form.conditions[k]
            if (y := in_dual_cone(given, cone)).any():
                products, pressed[k] = y.conj() * at(argument), y
                slack += float(abs(products.sum()) if cone is Cone.NEGATIVE_SEMIDEFINITE else np.abs(products).sum())
        graphs, key = job.structure.built(_graphs), (*pressed, *slopes)
        self.gap = slack
        if (graph := graphs.get(key)) is None or not self._filled(graph, pressed):
            self.gap = slack
            graphs.clear()
            graph = graphs[key] = self._built(pressed)
        self.graph, self.seeds, self.node = graph, graph.seeds, graph.node
        self.gradient = at(self.node)

    def _built(self, multipliers: Mapping[int, Array]) -> _Graph:
        graph = _Graph(self.form)

        def given(y: Array) -> Node:
            self._give(node := unknown(np.shape(y), np.iscomplexobj(y)), y)
            return node

        def cut(node: Node, cotangent: Node) -> Node | None:
            if node not in self.slopes and not factors_under_power(node):
                return None
            graph.cuts.append((node, cotangent, None if (y := self._slope(node, cotangent)) is None else given(y)))
            return graph.cuts[-1][2]

        for k, y in multipliers.items():
            graph.multipliers.append(seed := given(y))
            argument = self.form.conditions[k].argument
            graph.seeds[argument] = graph.seeds[argument] + seed if argument in graph.seeds else seed
        graph.node = flat_gradient(graph.seeds, self.form.layout.variables, cut)
        return graph

    def _give(self, node: Node | None, y: Array | None) -> bool:
        """Whether the stand-in suits the value."""
        if node is None or y is None:
            return node is None and y is None
        self.at.known[node] = self.given[node] = np.asarray(y)
        return node.shape == np.shape(y) and node.complex == np.iscomplexobj(y)

    def _filled(self, graph: _Graph, multipliers: Mapping[int, Array]) -> bool:
        return all(map(self._give, graph.multipliers, multipliers.values())) and all(
            self._give(y, self._slope(node, cotangent)) for node, cotangent, y in graph.cuts
        )

    def _slope(self, node: Node, cotangent: Node) -> Array | None:
        """With p = prox(z + t y), the slope (z + t y − p) / t is exact at p, and what it misses at z joins the gap."""
        if node not in self.slopes:
            return self._guarded(node, cotangent)
        at, atom, y = self.at, node.op, self.slopes[node]
        z, *parameters = map(at, node.children)
        weight = (np.minimum if atom.curvature == CONCAVE else np.maximum)(at(cotangent), np.zeros(node.shape))
        if atom.kink and (outside := atom.prox(y, weight)) is not None:  # A norm's subgradients are one set for all z.
            slope = y - outside
            self.gap += abs(float((weight * at(node)).sum() - np.vdot(slope, z).real))
            return np.asarray(slope)
        t = PROX_STEP * (np.abs(z).max() or 1) / (np.abs(y).max() or np.abs(weight).max() or 1)
        p = atom.prox(np.asarray(z + t * y), np.asarray(t * weight), *parameters)
        if p is None:
            return None
        slope = y + (z - p) / t
        self.gap += abs(
            float(np.sum(weight * (at(node) - atom.value(np.asarray(p), *parameters))) - np.vdot(slope, z - p).real)
        )
        return np.asarray(slope)

    def _guarded(self, node: Node, cotangent: Node) -> Array | None:
        """Where t is 0, `sqrt(a * t)` has no slope by a, but the chain rule would make it ∞ · 0."""
        if all(self.at(factor).all() for factor in factors_under_power(node)):
            return None
        assert isinstance(node.op, Elementwise)
        partial = node.op.partial(node, 0)
        assert partial is not None
        moves = math.prod(self.at(factor) != 0 for factor in factors_under_power(node))
        return np.where(moves, self.at(cotangent * partial), 0)

    @cached_property
    def _terms(self) -> Array:
        return self.at.once(magnitude(self.node, self.graph.forward))

    def reduced(self, enough: float) -> Array:
        """The gradient, without what is only rounding."""
        return np.where(np.abs(self.gradient) > enough * 1e-3 * self._terms, self.gradient, 0)

    def optimality(self, enough: float) -> float:
        """The larger of the relative gap and the relative residual. What cancels inside a product with data, and then
        inside a nonlinear function, is found only if it matters."""
        scale = self._scale
        for y, size in self.graph.rows.items():
            self.at.known[size] = np.abs(self.given[y]).max(axis=-1, keepdims=True, initial=0)
        if (figure := self._figure(self.at.once(self.graph.shallow), scale, enough)) <= enough:
            return figure
        terms, sizes = self._terms, typical_sizes(self.form.layout.unpack(self.x))
        if (figure := self._figure(terms, scale, enough)) > enough:
            for node, seed in self.seeds.items():
                scale += DEPTH * float(self.at.once(ABS(seed) * magnitude(node, deep=True, sizes=sizes)).sum())
            deep = np.nan_to_num(self.at.once(magnitude(self.node, deep=True, sizes=sizes)), posinf=0)
            figure = min(figure, self._figure(terms + DEPTH * deep, scale if np.isfinite(scale) else 0, enough))
        return figure

    @property
    def relative_gap(self) -> float:
        return float(ratio(self.gap, self._scale))

    def _has_size(self, scale: float) -> bool:
        """Whether the unknowns are large enough for the objective to notice their being doubled."""
        objective, doubled = self.form.objective, self.form.layout.at(self.at, 2 * self.x)
        return not abs(doubled.once(objective) - self.at(objective)) <= NEIGHBOURS * scale

    def _levels_off(self, gain: float) -> bool:
        """Whether the Lagrangian stops falling along its gradient before it has gained this much."""
        g = self.gradient
        there = self.at.at(self.form.layout.unpack(self.x - gain / (g @ g) * g) | self.given)
        slope = flat_gradient(self.seeds, self.form.layout.variables, lambda node, _: self.graph.kinks.get(node))
        return bool(there.once(slope) @ g <= 0)

    @cached_property
    def _scale(self) -> float:
        return float(self.at.once(self.job.structure.built(_size)))

    @cached_property
    def _most_terms(self) -> Array:
        """Huge multipliers on constraints that repeat each other must not hide the slope of a linear cost."""
        form = self.form
        if form.objective.degree != 1:
            return np.array(np.inf)
        costs = np.abs(self.at(flat_gradient({form.objective: ONE}, form.layout.variables)))
        return OUTWEIGHED * np.fmax(costs.max() or np.inf, np.where(costs > 0, 0, self._scale / np.abs(self.x)))

    def _figure(self, terms: Array, scale: float, enough: float) -> float:
        x, g = self.x, self.gradient
        if largest := np.abs(x).max(initial=0):
            if len(self.seeds) > 1 and terms.max() * largest > OUTWEIGHED * self._scale:
                terms = np.minimum(terms, self._most_terms)
            # A slope is small if it gains little over the unknowns' own size, but they may all be far too near 0.
            floor, most = min(NEIGHBOURS, 1 / len(x)) * scale / largest, terms.max()
            doubtful = floor > most and np.abs(g).max() > enough * most
            doubtful = doubtful and not (self._has_size(scale) or self._levels_off(enough * scale))
            terms = terms + (most if doubtful else floor)
        unbalanced = ratio(np.abs(g), terms)
        if all(c.variable.lower is None and c.variable.upper is None for c in self.form.coordinates):
            return float(max(unbalanced.max(initial=0), ratio(self.gap, scale)))
        lower, upper = declared_bounds(self.job)
        # A bound can take up the gradient, at the price of a gap if the unknown is not quite on it.
        slack = np.where(g == 0, 0, np.abs(g) * np.where(g > 0, x - lower, upper - x))
        bound = ratio(slack, scale) < unbalanced
        return float(max(unbalanced[~bound].max(initial=0), ratio(self.gap + slack[bound].sum(), scale)))


def share_adrift(job: Job, at: Values, x: Array, gradient: Array, gap: float = 0.0) -> float:
    """The gap, and what the slope would gain over the unknowns' own size, against the objective's terms as they stand.

    Far out along a direction in which a convex term is flat, what cancels in that term dwarfs the linear cost that
    leads there. Measures that allow for cancellation then pass, though the objective falls without end.
    """
    structure, layout = job.structure, job.structure.form.layout
    if structure.bounded_below or structure.kind == "lp":
        return 0.0
    room = np.where(gradient > 0, x - job.box.lower, job.box.upper - x)
    gain = gap + float(np.abs(gradient) @ np.minimum(np.abs(x), np.abs(room)))
    size = sum(float(np.abs(at(weight) * at(node)).sum()) for weight, node in structure.terms)
    if not gain > job.options.tolerance * size:
        return 0.0
    # The terms may all be 0 at a true optimum. Those that can fall then give the scale, by what they do on the way.
    reach, origin, halfway = 0.0, layout.at(job.values, 0 * x), layout.at(job.values, x / 2)
    for term in structure.terms:
        if term.node.degree == 1 or (isinstance(term.node.op, Proven) and not term.node.op.root):
            costs = origin.once(flat_gradient({sum_of([term]): ONE}, layout.variables))
            reach += NEIGHBOURS * float(np.abs(costs).max() * np.abs(x).max())
        elif term.node.op.sign != NONNEGATIVE or (at(term.weight) < 0).any():
            reach += abs(float(halfway(whole := sum_of([term])) - at(whole)))
    return gain / (size + reach) if reach > 0 else 0.0


def share_above_zero(form: Form, at: Values, x: Array) -> float:
    """For an objective that cannot be negative: its value at x, against what cancels to make it."""
    if not (value := float(at(form.objective))):
        return 0.0
    sizes = typical_sizes(form.layout.unpack(x))
    size = DEPTH * float(at.once(magnitude(form.objective, deep=True, sizes=sizes)))
    for weight, node in terms_of(form.objective):
        # A higher power has no slope near 0 to pass a magnitude on. It is as small as a square of rounding, or not.
        if isinstance(node.op, Power) and node.op.exponent > 2:
            size += EPSILON * float(at(weight * node.op(magnitude(node.children[0], sizes=sizes))).sum())
    return float(ratio(value, size)) if np.isfinite(size) else np.inf
