"""An objective that has underflowed, as a product of many densities does. Its logarithm has the same maxima."""

from __future__ import annotations

from dataclasses import replace

from plainopt.backends import driver
from plainopt.backends.driver.starts import BadStart
from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.written import objective_at
from plainopt.dsl.atoms.elementwise import Exp, Log
from plainopt.dsl.core.arithmetic import DIVIDE, MULTIPLY, add
from plainopt.dsl.core.linear import Reshape, Selection, broadcast, reshape
from plainopt.dsl.core.tree import Node, walk
from plainopt.dsl.core.values import Facts
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.form import terms_of


def _logarithm(root: Node) -> Node:
    """Taken of each factor, so that no product is ever formed."""

    def opened(node: Node) -> bool:
        return bool(node.degree) and (node.op in (MULTIPLY, DIVIDE) or isinstance(node.op, (Selection, Reshape)))

    logs: dict[Node, Node] = {}
    for node in walk([root], enter=opened):
        if not opened(node):
            logs[node] = node.children[0] if type(node.op) is Exp else Log()(node)
        elif node.op in (MULTIPLY, DIVIDE):
            logs[node] = add([logs[child] for child in node.children], [1, 1 if node.op is MULTIPLY else -1])
        else:
            logs[node] = node.op(*[logs[child] for child in node.children])
        logs[node] = broadcast(logs[node], node.shape)
    return logs[root]


def retried(job: Job, outcome: driver.Outcome) -> driver.Outcome:
    """In logarithms, if the objective is one positive term that is to be made large. Otherwise as it is."""
    problem = job.structure.problem
    terms = terms_of(problem.objective)
    if len(terms) != 1 or terms[0].node.size != 1:
        return outcome
    weight, node = terms[0]
    if not (job.values(weight).item() * (1 if problem.maximize else -1) > 0):
        return outcome
    goal = reshape(_logarithm(node), ())
    inner = Job(Structure(problem._replace(objective=goal, maximize=True), Facts(job.values)), job.values, job.options)
    inner.deadline = job.deadline
    try:
        found = driver.solve(inner, choice) if (choice := driver.choose(inner)).backends else None
    except BadStart:  # A factor is negative.
        return outcome
    if found is None or (x := found.verdict.x) is None:
        return outcome
    size = abs(float(job.values.at(found.verdict.variables)(weight * node).item()))
    multipliers = {k: size * y for k, y in found.candidate.multipliers.items()}
    return found._replace(
        candidate=replace(found.candidate, multipliers=multipliers, shortfall=None),
        verdict=found.verdict._replace(objective=objective_at(job, x)),
        minima=(),
    )
