"""The parts of an explanation that take work, in the user's names: the obstacle to convexity, and the derivatives."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from plainopt.dsl.core.values import Values
from plainopt.dsl.model.problem import OBJECTIVE, Named
from plainopt.dsl.notation import symbolic, symbols
from plainopt.dsl.structure.advice import lesson
from plainopt.dsl.structure.culprit import Inquiry
from plainopt.dsl.structure.quadratics import unknowns_in
from plainopt.dsl.surface.labels import Labels
from plainopt.plan import Plan


class Obstacle(NamedTuple):
    """`expression` is None where the statement as a whole is at fault, and `line` where the model has no text."""

    statement: str
    expression: str | None
    line: int | None
    sentence: str
    advice: str | None


def obstacle(plan: Plan, values: Values) -> Obstacle | None:
    if (reason := plan.structure.nonconvex) is None:
        return None
    source, quote = plan.source, plan.text_of
    with np.errstate(all="ignore"):
        inquiry = Inquiry(plan.problem, plan.structure, values)
        culprit = inquiry.culprit(plan.quotable())
        id, (node, why, advice) = (
            (culprit.id, lesson(culprit, inquiry, quote)) if culprit else (reason.id, (None, reason.text, ""))
        )
    title, words = source.title(id), quote(node) if node else None
    place = (node and source.places.get(node)) or source.names[id].place
    line = f" on line {place.line}" if place and not title.endswith(f" line {place.line}") else ""
    if words:
        sentence = f"In {title}, `{words}`{line} {why}."
    else:
        written = f", `{place.text}`," if place and id != OBJECTIVE and source.names[id].kind != "variable" else ""
        sentence = f"{title[0].upper()}{title[1:]}{line}{written} {why}."
    return Obstacle(title, words, place.line if place else None, sentence, advice or None)


def derivatives(plan: Plan, values: Values) -> symbolic.Derivatives | None:
    structure = plan.structure
    objective = structure.problem.objective
    if objective.degree <= 1 or any(id == OBJECTIVE and node.op.kink for id, node in structure.atoms):
        return None
    used = set(unknowns_in(objective))
    variables = [variable for variable in structure.problem.variables if variable.node in used]
    if sum(v.node.size for v in variables) > symbolic.MOST_UNKNOWNS or any(v.symmetric for v in variables):
        return None
    with np.errstate(all="ignore"):
        return symbolic.derivatives(objective, {v.node: _entries(plan.source.names[v.id]) for v in variables}, values)


def _entries(named: Named) -> list[symbolic.Formula]:
    members = [list(axis) if isinstance(axis, Labels) else range(n) for axis, n in zip(named.axes, named.shape)]
    found = []
    for index in np.ndindex(named.shape):
        labels = [along[k] for along, k in zip(members, index)]
        parts = [part for label in labels for part in (label if isinstance(label, tuple) else [label])]
        below = ",".join(symbols.text(part) if isinstance(part, str) else str(part) for part in parts)
        text = named.name + (f"[{', '.join(map(str, parts))}]" if parts else "")
        found.append(symbolic.Formula(text, symbols.symbol(named.name, below)))
    return found
