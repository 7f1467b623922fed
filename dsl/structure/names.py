"""What people call a model of this structure."""

from __future__ import annotations

from typing import TYPE_CHECKING

from plainopt.dsl.core.linear import Selection
from plainopt.dsl.core.tree import Node

if TYPE_CHECKING:
    from plainopt.dsl.structure.classify import Structure

# Each term's atom, and whether it applies to the unknowns themselves (a penalty) or to a map of them (a loss).
BY_TERMS = {
    frozenset({("square", False), ("square", True)}): "ridge regression",
    frozenset({("square", False), ("abs", True)}): "LASSO",
    frozenset({("square", False), ("abs", True), ("square", True)}): "elastic net",
    frozenset({("square", False), ("norm2", True)}): "group LASSO",
    frozenset({("norm2", False), ("abs", True)}): "square-root LASSO",
    frozenset({("abs", False)}): "least absolute deviations",
    frozenset({("huber", False)}): "Huber regression",
    frozenset({("softplus", False)}): "logistic regression",
    frozenset({("softplus", False), ("square", True)}): "logistic regression with an ℓ2 penalty",
    frozenset({("softplus", False), ("abs", True)}): "logistic regression with an ℓ1 penalty",
    frozenset({("max", False), ("square", True)}): "support vector machine",
}


def _is_variable(node: Node) -> bool:
    while isinstance(node.op, Selection):
        node = node.children[0]
    return not node.children


def name_of(structure: Structure) -> str:
    terms = [node for _, node in structure.terms]
    if (
        not structure.constrained
        and not structure.integers
        and all(n.degree > 1 and n.children[0].degree == 1 for n in terms)
    ):
        known = BY_TERMS.get(frozenset((node.op.name, _is_variable(node.children[0])) for node in terms))
        if known:
            return known
    return "mixed-integer " * bool(structure.integers) + _general_name(structure)


def _general_name(structure: Structure) -> str:
    if structure.kind == "lp":
        return "linear program"
    if structure.kind == "least_squares":
        return f"{'linear' if structure.form.objective.degree == 2 else 'nonlinear'} least squares"
    if structure.is_fit and not structure.constrained:
        return "robust fit"
    if structure.nonconvex:
        return "nonlinear program" if structure.constrained else "nonlinear minimisation"
    if structure.semidefinite:
        return "semidefinite program"
    atoms = {node.op.name for _, node in structure.atoms}
    linear = all(condition.argument.degree <= 1 for condition in structure.form.conditions)
    return "quadratic program" if linear and atoms <= {"square", "quadratic", "abs", "max"} else "convex program"
