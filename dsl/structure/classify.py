"""A problem's class, and all else that a backend asks before it takes the problem."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from plainopt.dsl.atoms.losses import Loss
from plainopt.dsl.core.arithmetic import SQUARE, Power
from plainopt.dsl.core.tree import (
    CONVEX,
    DECREASING,
    INCREASING,
    NONNEGATIVE,
    NONPOSITIVE,
    UNKNOWN,
    Node,
    Rewriter,
    times,
    walk,
)
from plainopt.dsl.core.values import Facts, Values
from plainopt.dsl.model.problem import OBJECTIVE, Problem, Reason
from plainopt.dsl.structure.convexity import respelt
from plainopt.dsl.structure.curvature import Analysis
from plainopt.dsl.structure.form import Box, Cone, Form, Term, is_linear_in_children, terms_of
from plainopt.dsl.structure.names import name_of
from plainopt.dsl.structure.normalise import Normaliser, as_solved
from plainopt.dsl.structure.quadratics import Proven
from plainopt.dsl.structure.spellings import two_sided

Built = TypeVar("Built")


class Structure:
    """`name` is for people: nothing dispatches on it."""

    def __init__(self, written: Problem, facts: Facts, *, relax: bool = False) -> None:
        self.problem, self.relaxed = as_solved(written, relax=relax), relax
        self.form = form = Normaliser(self.problem, facts).form()
        self._facts = facts
        self._analysis = Analysis(facts, self._sign_of_variable)
        self._variable_signs: dict[Node, int] = {}
        self._built: dict[object, Any] = {}
        self.terms = terms_of(form.objective)
        self.constrained = any(not condition.simple for condition in form.conditions)
        self.is_fit = bool(self.terms) and all(map(self._is_loss, self.terms))
        self.is_least_squares = self.is_fit and all(node.op is SQUARE for _, node in self.terms)
        self.nonconvex = self._obstacle(form)
        if self.nonconvex:
            self._respell()
        if self.nonconvex and not self.is_fit:
            self.form = self.form.rewritten(Rewriter(two_sided))
            self.terms = self.terms if self.form.objective is form.objective else terms_of(self.form.objective)
        self.atoms = list(self._nonlinear_atoms())
        convex = [] if self.nonconvex else [node for _, node in self.atoms]
        self.concave = {node for node in convex if node.op.curvature_of(node, self._analysis) != CONVEX}
        self.negative = {n for n in convex if isinstance(n.op, Power) and n.op.side(n, self._analysis) == NONPOSITIVE}
        self.kinks = self._kinks() if any(node.op.kink for _, node in self.atoms) else {}
        self.bounded_below = all(_is_nonnegative(node) and self._adds(weight) for weight, node in self.terms)
        self.integers = [variable.id for variable in self.problem.variables if variable.integer]
        self.rotations = [variable.id for variable in self.problem.variables if variable.rotation]
        self.semidefinite = [c.id for c in self.form.conditions if c.cone is Cone.NEGATIVE_SEMIDEFINITE]
        self.kind = self._kind()
        self.name = name_of(self)

    def built(self, build: Callable[[Structure], Built]) -> Built:
        """What a later stage makes of this structure without looking at data, kept for the next solve."""
        if build not in self._built:
            self._built[build] = build(self)
        return self._built[build]  # type: ignore[no-any-return]

    def _adds(self, weight: Node) -> bool:
        return bool(self._analysis.sign(weight) & NONNEGATIVE)

    def _is_loss(self, term: Term) -> bool:
        weight, node = term
        return (node.op is SQUARE or isinstance(node.op, Loss)) and self._adds(weight)

    def _sign_of_variable(self, node: Node) -> int:
        if not self._variable_signs:
            signs = self._facts.ask(partial(signs_of_unknowns, self.form))
            self._variable_signs = dict(zip(self.form.layout.variables, signs))
        return self._variable_signs[node]

    def _obstacle(self, form: Form) -> Reason | None:
        """Why the model is not provably convex."""
        for variable in self.problem.variables:
            if variable.rotation:
                return Reason(variable.id, "is a rotation, and the rotations are no convex set")
        for condition in form.conditions:
            if condition.cone is not Cone.NONPOSITIVE and condition.argument.degree > 1:
                return Reason(condition.id, "is an equation or matrix inequality that is not linear")
        roots = [*((c.id, c.argument) for c in form.conditions), (OBJECTIVE, form.objective)]
        for id, root in roots:
            if not self._analysis.curvature(root) & CONVEX:
                culprit = self._analysis.culprit(root)
                wanted = "concave" if id == OBJECTIVE and self.problem.maximize else "convex"
                where = "" if self._analysis.curvature(culprit) else f", because of its `{culprit.op.name}`"
                return Reason(id, f"is not provably {wanted}{where}")
        return None

    def _respell(self) -> None:
        # A nonlinear fit is the common nonconvex model, and no spelling would help it.
        if self.is_fit and any(node.degree > 2 and not self._analysis.curvature(node) for _, node in self.terms):
            return
        if form := respelt(self.form, self._analysis):
            self.nonconvex = self._obstacle(form)
        if form and not self.nonconvex:
            self.form, self.terms = form, terms_of(form.objective)
            self.is_fit = self.is_fit and all(map(self._is_loss, self.terms))

    def _nonlinear_atoms(self) -> Iterator[tuple[int, Node]]:
        seen: set[Node] = set()
        for id, root in [(OBJECTIVE, self.form.objective), *((c.id, c.argument) for c in self.form.conditions)]:
            for node in walk([root], seen, lambda node: node.degree > 1 and not isinstance(node.op, Proven)):
                seen.add(node)
                if node.degree > 1 and not is_linear_in_children(node):
                    yield id, node

    def _kinks(self) -> dict[Node, int]:
        """The nonsmooth atoms that the model only ever pushes down, so that a minimum is likely to lie on the kink."""
        pushed: dict[Node, int] = defaultdict(int, {self.form.objective: INCREASING})
        for condition in self.form.conditions:
            pushed[condition.argument] |= INCREASING if condition.cone is Cone.NONPOSITIVE else INCREASING | DECREASING
        for node in reversed(walk(list(pushed), enter=lambda node: node.degree > 1)):
            passes = node.degree > 1 and (is_linear_in_children(node) or node.op.kink)
            for k, child in enumerate(node.children):
                if child.degree > 1:
                    slope = node.op.monotonicity_in(node, k, self._analysis) if passes else UNKNOWN
                    pushed[child] |= times(pushed[node], slope) or INCREASING | DECREASING
        return {node: id for id, node in self.atoms if node.op.kink and pushed[node] == INCREASING}

    def _kind(self) -> str:
        if not self.nonconvex and not self.semidefinite and all(node.op.pieces(node) for _, node in self.atoms):
            return "lp"
        if self.is_least_squares and not self.constrained:
            return "least_squares"
        return "nonlinear" if self.nonconvex else "convex"


def signs_of_unknowns(form: Form, values: Values) -> list[int]:
    """What the bounds and the simple conditions say of each variable."""
    box = Box(form, values, form.bounds(values))
    return [
        int(NONNEGATIVE * (box.lower[rows] >= 0).all() + NONPOSITIVE * (box.upper[rows] <= 0).all())
        for rows in map(form.layout.stretch, form.layout.variables)
    ]


def _is_nonnegative(node: Node) -> bool:
    """Whatever its arguments are."""
    return (
        node.op.exponent % 2 != 1
        if isinstance(node.op, Power) and node.op.exponent > 0
        else node.op.sign == NONNEGATIVE
    )
