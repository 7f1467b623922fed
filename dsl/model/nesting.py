"""The limit on nesting that the text of no one statement shows: through a chain of `let`s, or a loop in Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from plainopt.dsl.atoms.piecewise import MAXIMUM
from plainopt.dsl.core.arithmetic import MULTIPLY
from plainopt.dsl.core.tree import Node, unknown
from plainopt.grammar.errors import ModelError, Place
from plainopt.grammar.postlexer import DEEPEST_NESTING

AFFINE = unknown(())


def require_shallow(order: Sequence[Node], places: Mapping[Node, Place]) -> None:
    """`order` has children first. Linear steps fold into one matrix, so a running total may be of any length."""
    if len(order) <= DEEPEST_NESTING:
        return
    depths: dict[Node, int] = {}
    for node in order:
        if node.degree < 2:
            continue
        op = node.op
        written = node in places or not places  # A function is one step, however many atoms spell it.
        nests = written and op.degree(*[AFFINE if child.degree else child for child in node.children]) > 1
        flat = op in (MAXIMUM, MULTIPLY)  # `max` and `prod` of many are chains of these.
        depth = max([depths.get(child, 0) + (nests and not (flat and child.op is op)) for child in node.children])
        if depth > DEEPEST_NESTING:
            raise ModelError(
                f"Nonlinear steps are nested more than {DEEPEST_NESTING} deep.",
                "Give the steps of a recurrence a variable, as in `y[t + 1] == f(y[t]) for t in range(n)`.",
                places.get(node),
            )
        depths[node] = depth
