"""The subexpression that keeps a model from being convex.

The search runs down the tree as it was written, since that is what has places. At each node it asks the classifier
itself, so that a spelling which only the normal form recognises, such as `w' @ S @ w`, is never blamed.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from plainopt.dsl.core.arithmetic import MULTIPLY, NOTHING, real
from plainopt.dsl.core.tree import (
    AFFINE,
    CONCAVE,
    CONVEX,
    DECREASING,
    INCREASING,
    NONNEGATIVE,
    NONPOSITIVE,
    UNKNOWN,
    Node,
    flipped,
    literal,
)
from plainopt.dsl.core.values import Facts, Values
from plainopt.dsl.model.problem import OBJECTIVE, Constraint, Problem, Refusal
from plainopt.dsl.structure.classify import Structure, signs_of_unknowns
from plainopt.dsl.structure.curvature import Analysis
from plainopt.dsl.structure.form import is_linear_in_children
from plainopt.dsl.structure.quadratics import unknowns_in

MOST_QUESTIONS = 200  # To the classifier. After them, no subexpression is named.
NEEDS = {"<=": CONVEX, ">=": CONCAVE}  # Of the left side less the right. Any other relation needs it affine.


class Step(NamedTuple):
    """A node, and the curvature that the model needs it to have."""

    node: Node
    needed: int


class Culprit(NamedTuple):
    """`path` leads from the statement's root to the operation at fault. It is empty for a variable."""

    id: int
    path: list[Step]
    inner: Node | None = None  # The argument, where the fault is in applying the operation to it.
    turns: bool = False  # Whether the operation is not known to rise, or to fall, with that argument.


class _Exhausted(Exception):
    pass


def _as_written(path: list[Step], quotable: set[Node]) -> Iterator[Step]:
    """A sum takes the sign out of its terms, so that of `min(a, b)`, which is −max(−a, −b), only the max is left."""
    negations = {n.children[1]: n for n in quotable if n.op is MULTIPLY and literal(n.children[0]) == -1}
    for k, (node, needed) in enumerate(path):
        if k and node in negations and node not in quotable:
            yield Step(negations[node], flipped(needed))
        yield Step(node, needed)


class Inquiry:
    def __init__(self, written: Problem, structure: Structure, values: Values) -> None:
        self.written, self.structure, self.values = written, structure, values
        found = signs_of_unknowns(structure.form, values)
        signs = {v.node: UNKNOWN if v.node.complex else sign for v, sign in zip(written.variables, found)}
        self.analysis = Analysis(Facts(values), signs.__getitem__)
        self._variables = {  # Of all their limits, only the signs bear on curvature.
            v.node: v._replace(
                lower=NOTHING if signs[v.node] & NONNEGATIVE else None,
                upper=NOTHING if signs[v.node] & NONPOSITIVE else None,
                semidefinite=False,
                rotation=False,
            )
            for v in written.variables
        }
        self._answers: dict[tuple[Node, int], bool] = {}
        self._limit: float = MOST_QUESTIONS

    def has(self, node: Node, curvature: int) -> bool:
        if self.analysis.curvature(node) & curvature == curvature:
            return True
        if curvature == AFFINE or node.complex:
            return False
        if (node, curvature) not in self._answers:
            if len(self._answers) >= self._limit:
                raise _Exhausted
            limit = Constraint(1, node, "<=" if curvature == CONVEX else ">=", NOTHING, node)
            problem = Problem([self._variables[x] for x in unknowns_in(node)], NOTHING, False, [limit])
            try:
                proven = not Structure(problem, Facts(self.values), relax=self.structure.relaxed).nonconvex
            except Refusal:
                proven = False
            self._answers[node, curvature] = proven
        return self._answers[node, curvature]

    def curvature(self, node: Node) -> int:
        return self.analysis.curvature(node) or next((c for c in (CONVEX, CONCAVE) if self.has(node, c)), UNKNOWN)

    def relaxation_is_convex(self) -> bool:
        try:
            return not Structure(self.written, Facts(self.values), relax=True).nonconvex
        except Refusal:
            return False

    def culprit(self, quotable: Collection[Node]) -> Culprit | None:
        """`quotable` are the nodes that the user has written."""
        if self.structure.rotations:
            return Culprit(self.structure.rotations[0], [])
        try:
            for id, root in self._roots():
                if not self.has(root.node, root.needed):
                    found = Culprit(id, [root]) if root.needed == AFFINE else self._descent(id, root)
                    return found._replace(path=list(_as_written(found.path, set(quotable))))
        except _Exhausted:
            pass
        finally:
            self._limit = float("inf")  # Wording the finding takes a few more.
        return None

    def _roots(self) -> Iterator[tuple[int, Step]]:
        """The one that the classifier stopped at comes first."""
        problem, first = self.written, self.structure.nonconvex
        roots = [(c.id, c.difference, NEEDS.get(c.relation, AFFINE)) for c in problem.constraints]
        roots.append((OBJECTIVE, problem.objective, CONCAVE if problem.maximize else CONVEX))
        for id, node, needed in sorted(roots, key=lambda root: not first or root[0] != first.id):
            if node.degree > 1:
                yield id, Step(node if needed == AFFINE else real(node), needed)

    def _descent(self, id: int, root: Step) -> Culprit:
        path, applied = [root], None
        while True:
            node, needed = path[-1]
            linear = is_linear_in_children(node)
            own = AFFINE if linear else node.op.curvature_of(node, self.analysis)
            if not own & needed:
                return Culprit(id, path)
            # A sum of squares may make up for a product, but not for what is beyond quadratic.
            order = sorted(enumerate(node.children), key=lambda pair: -pair[1].degree)
            steps = (Step(child, self._passed(node, k, needed)) for k, child in order if child.degree > 1)
            inner = next((step for step in steps if not self._will_do(step, needed)), None)
            if inner is None:
                return applied or Culprit(id, path)
            if needed != AFFINE and (inner.needed == AFFINE or not linear):
                applied = Culprit(id, list(path), inner.node, inner.needed == AFFINE)
                if self.curvature(inner.node):
                    return applied
            path.append(inner)

    def _will_do(self, step: Step, outer: int) -> bool:
        """Where only a linear part would, the fault is with the function above, unless a part has no curvature."""
        return bool(self.curvature(step.node)) if outer == AFFINE else self.has(*step)

    def _passed(self, node: Node, k: int, needed: int) -> int:
        slope = UNKNOWN if node.complex else node.op.monotonicity_in(node, k, self.analysis)
        return needed if slope & INCREASING else flipped(needed) if slope & DECREASING else AFFINE
