"""Whether an objective is a log-likelihood: its spelling makes that plausible, and the data may refute it.

At a likelihood's maximum, the outer products of the rows' gradients add up to about the Hessian. For c times a
log-likelihood they add up to c times the Hessian, however the factor is spelt.
"""

from __future__ import annotations

import math
from itertools import permutations
from typing import NamedTuple

import numpy as np

from plainopt.dsl.atoms.elementwise import GeneralPower
from plainopt.dsl.calculus.derivatives import reverse
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.calculus.rows import sampled
from plainopt.dsl.core.arithmetic import DIVIDE, MULTIPLY, ONE, SQUARE, Add, Bilinear, Power, Where, add, summands
from plainopt.dsl.core.linear import Broadcast, Gather, Linear, Reshape, Sum, gather, total
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, Rewriter, constant, literal, varies, walk
from plainopt.dsl.core.values import Facts, Values
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.coordinates import spelt_out
from plainopt.dsl.structure.form import terms_of
from plainopt.dsl.structure.spellings import scaled, simplified

LOGARITHMS = {"log", "log1p", "lgamma", "softplus", "logsumexp", "logdet"}
MOST_ROWS = 2000  # Of more, a seeded sample is compared.
GROSS = 2**0.5  # Halfway to twice a log-likelihood, or to half of one.
DEVIATIONS = 3  # That chance does not explain.
SCATTER = 1.7  # Of one row's share, against the mean, for a normal density.


class Scores(NamedTuple):
    """The gradients of some of the rows."""

    gradients: Array
    rows: int
    may_be_scaled: bool
    looks_scaled: bool

    def misfit(self, root: Array) -> float | None:
        """The ratio of their scatter to the curvature, whose inverse is `root @ root.T`, if it is too far from 1.

        Too little scatter counts only against a doubtful spelling: a prior causes it too. Where the spelling
        looks like a power of a density, there must be rows enough to rule out its square and its root.
        """
        # Taking out the mean shares among the rows what is written once for all, such as m log σ.
        shares = np.square((self.gradients - self.gradients.mean(axis=0)) @ root).mean(axis=1)
        ratio = float(shares.mean() * self.rows**2 / (self.rows - root.shape[1]))
        if self.looks_scaled and abs(math.log(ratio or 1)) + DEVIATIONS * SCATTER / len(shares) ** 0.5 > math.log(2):
            return ratio
        if self.may_be_scaled:
            return None if 1 / GROSS <= ratio <= GROSS else ratio
        chance = DEVIATIONS * shares.std() / shares.mean() / len(shares) ** 0.5
        # In a sample, one rare row stands for many, and may make up the whole ratio.
        excess = ratio - 1 - chance * (ratio if len(shares) < self.rows else 1)
        return ratio if ratio > GROSS and excess > 0 else None


class Likelihood:
    def __init__(self, structure: Structure) -> None:
        # The normal form sums data out of `y * log(mu)`, and cancels `log(exp(z))`.
        written, form = structure.problem.objective, structure.form
        self.layout, n, inner = form.layout, form.layout.size, walk([form.objective, written], enter=varies)
        rows = max((node.shape[0] for node in inner if node.shape and (node.degree or node.ndim == 1)), default=0)
        self.rows, self.is_plausible, self.may_be_scaled, self.looks_scaled = rows, False, False, False
        self._sample: Node | None = None
        numbers = [(number_in(weight), node) for weight, node in structure.terms if node.size > n and node.degree > 1]
        if rows <= n or any(number not in (1, 0.5) for number, _ in numbers):
            return
        if number_in(scaled(written)[0]) > 1 or _is_mean(written, rows) or _has_whole_squares(form.objective, rows):
            return
        by_row = _by_row(Rewriter(_simplified, spelt_out(form.coordinates))(written), rows)
        terms = [] if by_row is None else [node for _, node in terms_of(total(by_row))]
        logarithms = any(_is_logarithm(node, rows) for node in (written, *(term.node for term in structure.terms)))
        log_linear = any(node.op.name == "exp" for node in terms) and any(node.degree == 1 for node in terms)
        halved = any(number == 0.5 and node.op.name in {"exp", *LOGARITHMS} for number, node in numbers)
        tall = [term.node for term in structure.terms if term.node.shape[:1] == (rows,)]
        self.may_be_scaled = halved or (bool(tall) and all(map(_hides_a_factor, terms or tall)))
        self.looks_scaled = self.may_be_scaled and not any(_is_first_power(node, rows) for node in terms or tall)
        self.is_plausible = (logarithms or log_linear) and not (self.may_be_scaled and by_row is None)
        self._sample = None if by_row is None else _some_rows(by_row)

    def scores(self, values: Values, x: Array) -> Scores | None:
        """None where the rows cannot be told apart."""
        if self._sample is None:
            return None
        (slopes,) = Jacobians(self.layout, values)([self._sample], self.layout.at(values, x))
        return Scores(np.array(slopes.dense()), self.rows, self.may_be_scaled, self.looks_scaled)


def _simplified(node: Node) -> Node:
    """Without a look at the data."""
    return node if type(node.op) is GeneralPower else simplified(node, Facts(Values()))


def _by_row(objective: Node, rows: int) -> Node | None:
    """What each row adds to the objective, if the rows enter it through whole sums alone."""

    def is_tall(node: Node) -> bool:
        return rows in node.shape

    def is_sum(node: Node) -> bool:
        return type(node.op) is Sum and not node.shape and node.children[0].shape[:1] == (rows,) and not node.complex

    above = walk([objective], enter=lambda node: node.degree and not is_sum(node))
    sums = [node for node in above if node.degree and is_sum(node)]
    if not sums or any(map(is_tall, above)):
        return None
    weights = reverse({objective: ONE}, sums)
    parts = [(weight, node.children[0]) for weight, node in zip(weights, sums) if weight is not None]
    return add([weight * total(part, range(1, part.ndim)) for weight, part in parts]) if parts else None


def _some_rows(by_row: Node) -> Node:
    if by_row.size <= MOST_ROWS:
        return by_row
    index = np.sort(np.random.default_rng(0).choice(by_row.size, MOST_ROWS, replace=False))
    return (sampled([by_row], by_row.size, constant(index.astype(float))) or [gather(by_row, index)])[0]


def _hides_a_factor(node: Node) -> bool:
    """Whether it is the logarithm of a product or a power, which may be any power of a density."""
    if node.op.name != "log":
        return False
    first, *others = [part for _, part in summands(node.children[0]) if part.degree]  # Apart from a guard against 0.
    if others:
        return False
    op = scaled(first)[1].op
    return op in (MULTIPLY, DIVIDE, SQUARE) or isinstance(op, (Power, GeneralPower)) or op.name == "exp"


def _is_first_power(node: Node, rows: int) -> bool:
    """Whether the logarithm has a factor over the rows that is raised to no number, as a density usually has."""
    pending = [part for _, part in summands(node.children[0]) if part.degree] if node.op.name == "log" else []
    while pending:
        factor = scaled(pending.pop())[1]
        if not factor.degree or factor.shape[:1] != (rows,) or factor.op is SQUARE or isinstance(factor.op, Power):
            continue
        if factor.op in (MULTIPLY, DIVIDE):
            pending += factor.children if len(set(factor.children)) > 1 else []
        elif type(factor.op) is GeneralPower or factor.op.name == "exp":
            exponent = factor.children[-1]
            if number_in(exponent) in (1, 0.5) and not _has_whole_squares(exponent, rows):
                return True
        else:
            return True
    return False


def number_in(weight: Node) -> float:
    """The factor of a weight that is written as a number, and so is no property of the data."""
    if weight.op in (MULTIPLY, DIVIDE):
        a, b = map(number_in, weight.children)
        return a * b if weight.op is MULTIPLY else a / b if b else math.inf
    if isinstance(weight.op, (Broadcast, Gather, Reshape)):
        return number_in(weight.children[0])
    return 1.0 if (number := literal(weight)) is None else abs(number)


def _is_mean(objective: Node, rows: int) -> bool:
    """Whether a sum is divided by the number of rows, which the weights do not show where its terms are scalars."""
    factor, core = scaled(objective)
    if math.isclose(number_in(factor) * rows, 1) and core.degree:
        return True
    opened = core.degree and isinstance(core.op, (Add, Sum))
    return bool(opened) and any(_is_mean(child, rows) for child in core.children)


def _has_whole_squares(node: Node, rows: int, number: float = 1.0) -> bool:
    """Whether squares over the rows lack the ½ of a normal density, as in −2 log L with the 2 multiplied out."""
    if not node.degree:
        return False
    if node.op.name == "square":
        return node.shape[:1] == (rows,) and not math.isclose(number, 0.5)
    if node.op is MULTIPLY:
        return any(_has_whole_squares(a, rows, number * number_in(b)) for a, b in permutations(node.children))
    if node.op is DIVIDE:
        return _has_whole_squares(node.children[0], rows, number / (number_in(node.children[1]) or 1))
    return isinstance(node.op, (Add, Sum)) and any(_has_whole_squares(child, rows, number) for child in node.children)


def _is_logarithm(node: Node, rows: int) -> bool:
    """Whether a term is one, up to a factor. One inside a residual is not, nor is that of a sum over the rows."""

    def opened(part: Node) -> bool:
        return bool(part.degree) and isinstance(part.op, (Add, Bilinear, Linear, Where))

    return any(
        part.shape or not any(n.degree > 1 and n.shape[:1] == (rows,) for n in walk([part], enter=varies))
        for part in walk([node], enter=opened)
        if part.degree and part.op.name in LOGARITHMS
    )
