"""From a problem as written to its normal form."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from plainopt.dsl.calculus.derivatives import magnitude
from plainopt.dsl.calculus.layout import Layout
from plainopt.dsl.core.arithmetic import Elementwise, add, imaginary, real, summands
from plainopt.dsl.core.linear import broadcast, flatten, gather, swap_last, total
from plainopt.dsl.core.products import PRODUCT, adjoint
from plainopt.dsl.core.tree import Node, Rewriter, constant, unknown, walk
from plainopt.dsl.core.values import Facts, Values, dense
from plainopt.dsl.model.problem import OBJECTIVE, Constraint, Problem, Reason, Refusal
from plainopt.dsl.structure.coordinates import Coordinates, spelt_out
from plainopt.dsl.structure.form import Condition, Cone, Form, Term, constant_of, sum_of, terms_of
from plainopt.dsl.structure.gathering import gathered
from plainopt.dsl.structure.quadratics import unknowns_in
from plainopt.dsl.structure.spellings import as_band, is_simple, relaxed, simplified, stable

ROUNDING = 1e-10  # Against the terms that cancel, an imaginary or skew part this small is rounding.


def as_solved(problem: Problem, *, relax: bool) -> Problem:
    """The problem as written, relaxed if that is asked for, with equal subexpressions as one node."""
    rewrite = Rewriter((lambda node: stable(relaxed(node))) if relax else stable)
    variables = [variable._replace(integer=variable.integer and not relax) for variable in problem.variables]
    constraints = [constraint._replace(difference=rewrite(constraint.difference)) for constraint in problem.constraints]
    return Problem(variables, rewrite(problem.objective), problem.maximize, constraints)


def skew_of(rotation: Node) -> Node:
    """RᵀR − I. The sign of the determinant is constant near any point, so it needs no multiplier."""
    gram = PRODUCT(swap_last(rotation), rotation)
    return gram - broadcast(constant(np.eye(rotation.shape[-1])), gram.shape)


def reassociated(node: Node) -> Node:
    """A rewriting rule: (X Xᵀ) A as X (Xᵀ A), where X is thin."""
    if node.op is not PRODUCT or (inner := node.children[0]).op is not PRODUCT or inner.degree < 2 or node.ndim > 2:
        return node
    (a, b), c = inner.children, node.children[1]
    return PRODUCT(a, PRODUCT(b, c)) if 2 * a.shape[1] < min(inner.shape) else node


class Normaliser:
    def __init__(self, problem: Problem, facts: Facts) -> None:
        self.problem, self.facts = problem, facts
        self.coordinates = [Coordinates(variable) for variable in problem.variables]
        self.rewrite = Rewriter(lambda node: simplified(node, facts), spelt_out(self.coordinates))

    def form(self) -> Form:
        problem = self.problem
        objective = self.provably_real(self.rewrite(problem.objective), OBJECTIVE)
        terms = [self.used_part(term) for term in gathered(terms_of(-objective if problem.maximize else objective))]
        conditions = [condition for constraint in problem.constraints for condition in self.conditions(constraint)]
        conditions += [
            Condition(c.variable.id, self.rewrite(-c.expression), Cone.NEGATIVE_SEMIDEFINITE, 0)
            for c in self.coordinates
            if c.variable.semidefinite
        ]
        conditions += [
            Condition(v.id, self.rewrite(skew_of(v.node)), Cone.ZERO, 0) for v in problem.variables if v.rotation
        ]
        form = Form(self.coordinates, self.rewrite(sum_of([term for term in terms if term.node.size])), conditions)
        seen: set[Node] = set()
        for id, root in [(OBJECTIVE, form.objective), *((c.id, c.argument) for c in conditions)]:
            for node in walk([root], seen, lambda node: node.degree > 1):
                seen.add(node)
                if node.degree and node.op.symmetric:
                    self.require_symmetric(node.children[0], id, f"applies `{node.op.name}` to a matrix that")
        return form

    def used_part(self, term: Term) -> Term:
        """Without the entries of weight 0, which may lie outside the atom's domain and are no observations of a fit."""
        weight, node = term
        if node.degree <= 1 or not isinstance(node.op, Elementwise):
            return term
        if self.facts.ask(lambda values: values.about(weight, _has_no_zero)):
            return term
        used = self.facts.ask(lambda values: np.flatnonzero(np.broadcast_to(values(weight), node.shape)))

        def part(whole: Node) -> Node:
            if whole.shape or not node.shape:
                return gather(flatten(broadcast(whole, node.shape)), used)
            return whole

        return Term(part(weight), node.op(*map(part, node.children)))

    def conditions(self, constraint: Constraint) -> Iterator[Condition]:
        id, relation, difference = constraint.id, constraint.relation, self.rewrite(constraint.difference)
        if not difference.size:
            return
        # A unit more on the right lowers the difference by one, and the optimum by the multiplier.
        factor = 1 if self.problem.maximize else -1
        if relation in (">=", ">>"):
            difference, factor = self.rewrite(-difference), -factor
        if relation in (">>", "<<"):
            self.require_symmetric(difference, id, f"uses `{relation}`, but the difference of its sides")
            yield Condition(id, difference, Cone.NEGATIVE_SEMIDEFINITE, factor)
        elif relation == "==" and difference.complex:
            yield Condition(id, self.rewrite(real(difference)), Cone.ZERO, factor)
            if not self.is_real(difference):
                yield Condition(id, self.rewrite(imaginary(difference)), Cone.ZERO, 1j * factor)
        else:
            argument = self.one_spelling(self.provably_real(difference, id))
            yield Condition(
                id, argument, Cone.ZERO if relation == "==" else Cone.NONPOSITIVE, factor, is_simple(argument)
            )

    def one_spelling(self, argument: Node) -> Node:
        if argument.degree > 1 and not argument.shape and (like := gathered(terms := terms_of(argument))) is not terms:
            return self.rewrite(sum_of(like) + constant_of(argument, terms))
        return self.rewrite(as_band(argument, self.facts))

    def vanishes(self, node: Node, part: Callable[[Node], Node], size: Node) -> bool:
        """Whether a part of a polynomial is 0 everywhere: it is, if it is at the origin and at a random point."""
        if node.degree > 2:
            return False
        layout, small = Layout(unknowns_in(node)), part(node)

        def question(values: Values) -> bool:
            points = np.zeros(layout.size), np.random.default_rng(0).uniform(0.5, 1.5, layout.size)
            return all((np.abs((at := layout.at(values, x))(small)) <= ROUNDING * at(size)).all() for x in points)

        return self.facts.ask(question)

    def is_real(self, node: Node) -> bool:
        if not node.complex:
            return True
        rest = add([sign * term for sign, term in summands(node) if term.complex])
        # What is real for any value of a real term is real for the value that it has.
        inner = walk([rest], enter=lambda node: node.complex and node.degree > 2)
        rest = Rewriter(replace={n: unknown(n.shape) for n in inner if n.degree > 2 and not n.complex})(rest)
        return self.vanishes(rest, imaginary, magnitude(rest))

    def provably_real(self, node: Node, id: int) -> Node:
        if not self.is_real(node):
            raise Refusal(
                Reason(id, "may be complex, and complex numbers have no order"), "Wrap it in `real(…)` or `abs(…)`."
            )
        return self.rewrite(real(node))

    def require_symmetric(self, node: Node, id: int, opening: str) -> None:
        size = magnitude(node)
        # Data are judged against their largest entry: a product such as Q D Qᵀ has rounding errors of that size.
        if not self.vanishes(node, lambda x: x - adjoint(x), size + swap_last(size) + 1e-3 * _mean(size)):
            raise Refusal(
                Reason(id, f"{opening} is not provably symmetric"),
                "Declare the variable `symmetric`, `hermitian` or `psd`, or use the symmetric part `(M + M') / 2`.",
            )


def _has_no_zero(value: Any) -> bool:
    return bool(dense(value).all())


def _mean(node: Node) -> Node:
    return total(node) / max(node.size, 1)
