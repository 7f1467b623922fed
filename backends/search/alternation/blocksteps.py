"""Warm proximal gradient steps on one block, whose own penalties and limits have a prox."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from plainopt.backends.numerics.job import Job
from plainopt.backends.proximal.composite import Composite
from plainopt.backends.proximal.maps import Factor
from plainopt.backends.proximal.penalty import Penalty, Weights
from plainopt.backends.proximal.recognise import Unfit
from plainopt.backends.search.alternation.blocks import Block, Point, conditions_on, generic_point, unflattened
from plainopt.dsl.calculus.derivatives import gradient
from plainopt.dsl.core.arithmetic import NOTHING, SQUARE, summands
from plainopt.dsl.core.linear import Transpose
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.core.tree import Node, Rewriter, constant, walk
from plainopt.dsl.structure.form import Condition, Cone, Term, sum_of
from plainopt.dsl.structure.quadratics import unknowns_in
from plainopt.dsl.structure.spellings import scaled

INNER_STEPS = 5
Slope = Callable[[Array], Array]


def is_smooth(term: Term) -> bool:
    return not any(node.op.kink or not node.op.differentiable for node in walk([term.node]) if node.degree)


class Product(NamedTuple):
    """The term weight · ‖left @ right − target‖², whose factors are variables or their transposes."""

    term: Term
    weight: float
    left: Node
    right: Node
    target: Array

    def side(self, node: Node) -> tuple[int, bool]:
        """Which factor a variable is, and whether its rows are the components."""
        side = int(node in (self.right, *self.right.children))
        return side, (node in (self.left, self.right)) == bool(side)

    def components(self, point: Point, side: int) -> Array:
        """A factor, with one component a row."""
        node = variable_of(self.right if side else self.left)
        return point[node] if self.side(node)[1] else point[node].T

    def residual(self, point: Point) -> Array:
        return np.asarray(self.target - self.components(point, 0).T @ self.components(point, 1))


def variable_of(factor: Node) -> Node:
    return factor.children[0] if type(factor.op) is Transpose else factor


def product_of(job: Job) -> Product | None:
    """If it is the one term that joins variables."""
    joint = [term for term in job.structure.terms if len(unknowns_in(term.node)) > 1]
    if len(joint) != 1 or joint[0].node.op is not SQUARE:
        return None
    weight, residual = job.values(joint[0].weight), unflattened(joint[0]).node.children[0]
    (sign, varying), *others = [part for part in summands(residual) if part[1].degree]
    factor, core = scaled(varying)
    if others or core.op is not PRODUCT or core.shape != residual.shape or factor.shape or np.ptp(weight):
        return None
    if core.ndim != 2 or any(variable_of(child).children for child in core.children):
        return None
    if not (scale := sign * float(job.values(factor))):
        return None
    target = job.values.once(Rewriter(replace={core: constant(np.broadcast_to(0.0, core.shape))})(residual)) / -scale
    return Product(joint[0], float(weight.flat[0]) * scale**2, core.children[0], core.children[1], target)


class Lengths(NamedTuple):
    """A limit on the length of each row, of each column, or of the whole."""

    axis: int | None
    radius: Array


def _lengths(job: Job, node: Node, conditions: Sequence[Condition]) -> Lengths | None:
    if len(conditions) != 1 or conditions[0].cone is not Cone.NONPOSITIVE or node.ndim != 2:
        return None
    probes = np.random.default_rng(0).standard_normal((2, *node.shape)) * np.array([0.1, 10])[:, None, None]
    level, *found = (job.values.at({node: z}).once(conditions[0].argument).ravel() for z in (0 * probes[0], *probes))
    for axis, power in itertools.product((None, 0, 1), (1, 2)):
        lengths = [np.linalg.norm(z, axis=axis, keepdims=True) for z in probes]
        if len(level) == lengths[0].size and (level < 0).all():
            near, far = ((value - level) / length.ravel() ** power for value, length in zip(found, lengths))
            if (far > 0).all() and np.allclose(near, far, rtol=1e-9, atol=0):
                return Lengths(axis, ((-level / far) ** (1 / power)).reshape(lengths[0].shape))
    return None


class Stepper:
    """It is of use only if it `has_prox`."""

    def __init__(self, job: Job, node: Node, product: Product | None) -> None:
        self.job, self.node = job, node
        terms = [term for term in job.structure.terms if node in unknowns_in(term.node)]
        kinked, conditions = [term for term in terms if not is_smooth(term)], conditions_on(job, [node])
        rows = job.structure.form.layout.stretch(node)
        cone = np.isin(job.box.lower[rows], (0, -np.inf)).all() and np.isin(job.box.upper[rows], (0, np.inf)).all()
        self.lengths = _lengths(job, node, conditions) if cone and not kinked else None
        own = Block(job, [node], sum_of(kinked), [] if self.lengths else conditions, generic_point(job))
        model = Composite(own.job_at({}))
        self.penalty, self.cost = Penalty(model), model.cost
        self.limits = copy.copy(self.penalty)
        self.limits.weights = Weights()
        self.has_prox = not self.penalty.rest and all(len(unknowns_in(term.node)) == 1 for term in kinked)
        self.product = product if product and node in unknowns_in(product.term.node) else None
        smooth = [term for term in terms if term not in kinked and not (self.product and term is self.product.term)]
        self.smooth = sum_of(smooth)
        self.gradient = gradient(self.smooth, [node]) if smooth else NOTHING
        self.curvature = 0.0

    def _prox(self, v: Array, step: Factor, penalty: Penalty) -> Array:
        x = penalty.prox(v, step)
        if self.lengths:
            matrix, (axis, radius) = x.reshape(self.node.shape), self.lengths
            lengths = np.sqrt((matrix * matrix).sum(axis, keepdims=True))
            x = (matrix * (radius / np.maximum(lengths, radius))).ravel()
        return x

    def nearest(self, value: Array) -> Array:
        return self._prox(value.ravel(), 1.0, self.limits).reshape(self.node.shape)

    def _quadratic(self, point: Point, product: Product) -> tuple[Slope, Array]:
        """The product's gradient through a Gram matrix, and a diagonal matrix that lies above its Hessian."""
        (side, by_rows), shape = product.side(self.node), self.node.shape
        other, twice = product.components(point, 1 - side), 2 * product.weight
        gram, pull = twice * (other @ other.T), twice * (other @ (product.target if side else product.target.T))
        diagonal = np.maximum(gram.diagonal(), 1e-12 * gram.trace() or 1.0)
        diagonal = diagonal * max(np.linalg.eigvalsh(gram / np.sqrt(np.outer(diagonal, diagonal)))[-1], 1)
        if self.lengths and self.lengths.axis != int(by_rows):
            diagonal[:] = diagonal.max()
        metric = self.penalty.evened(np.repeat(diagonal, shape[1]) if by_rows else np.tile(diagonal, shape[0]))
        shift = self.cost - (pull if by_rows else pull.T).ravel()
        return lambda x: (gram @ x.reshape(shape) if by_rows else x.reshape(shape) @ gram).ravel() + shift, metric

    def stepped(self, point: Point, share: float) -> Array:
        """A few accelerated steps from where the block is, under this share of its penalties."""
        penalty, shape = self.penalty if share == 1 else self.penalty.scaled(share), self.node.shape
        slope, metric = self._quadratic(point, self.product) if self.product else (lambda _: self.cost, np.zeros(()))

        def at(x: Array, node: Node) -> Array:
            return self.job.values.at({**point, self.node: x.reshape(shape)})(node)

        x = y = point[self.node].ravel()
        step = 1 / metric
        for count in range(INNER_STEPS):
            if self.gradient is NOTHING and self.product:
                new = self._prox(y - step * slope(y), step, penalty)
            else:
                own, level = at(y, self.gradient), float(at(y, self.smooth))
                if not (math.isfinite(level) and np.isfinite(own).all()):
                    break
                self.curvature = 0.7 * self.curvature or float(np.linalg.norm(own) / (np.linalg.norm(y) or 1)) or 1.0
                for _ in range(60):
                    step = 1 / (metric + self.curvature)
                    move = (new := self._prox(y - step * (slope(y) + own), step, penalty)) - y
                    if at(new, self.smooth) - level <= move @ (own + self.curvature / 2 * move) + 1e-14 * abs(level):
                        break
                    self.curvature *= 3
            x, y = new, new + count / (count + 3) * (new - x)
        return x.reshape(shape)


def stepper_of(job: Job, nodes: Sequence[Node], product: Product | None) -> Stepper | None:
    try:
        return stepper if len(nodes) == 1 and (stepper := Stepper(job, nodes[0], product)).has_prox else None
    except Unfit:
        return None
