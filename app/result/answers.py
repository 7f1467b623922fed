"""From the driver's outcome, which knows ids and flat vectors, to a result in the user's names."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from plainopt.backends import driver
from plainopt.backends.driver import diagnosis
from plainopt.backends.driver.check import SOLVED
from plainopt.backends.driver.sensitivity import Sensitivity
from plainopt.backends.driver.statistics import MOST_UNKNOWNS, Uncertainty, is_too_dear, observations
from plainopt.backends.numerics.job import Job, Status
from plainopt.backends.numerics.written import objective_at
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, Rewriter
from plainopt.dsl.core.values import Values
from plainopt.dsl.structure.spellings import stable
from plainopt.dsl.surface.blame import not_finite
from plainopt.dsl.surface.expr import TEXT, Expr
from plainopt.dsl.surface.labels import Column
from plainopt.grammar.errors import ModelError
from plainopt.layouts import Entries, with_link
from plainopt.plan import Plan, Reshow
from plainopt.result import Result
from plainopt.result.errorbars import ErrorBars
from plainopt.result.margins import Margins

BOUND_WORDS = {"": "", "psd": "psd", ">=": ">= its lower bound", "<=": "<= its upper bound"}


def answered(plan: Plan, job: Job, outcome: driver.Outcome, reshow: Reshow, began: float) -> Result:
    structure, source, options = plan.structure, plan.source, job.options
    backend, candidate, verdict, trace, passed_over, minima, _ = outcome
    check = {"violation": verdict.violation, "optimality": verdict.optimality, "source": verdict.source}
    result = Result(
        verdict.status,
        structure.kind,
        structure.name,
        backend,
        candidate.method,
        verdict.objective,
        check,
        candidate.iterations,
    )
    result.objective_name, result.maximize = source.names[0].name, structure.problem.maximize
    result.notes = [*source.warnings, *dict.fromkeys(job.values.inputs.notes)]
    result.notes += [plan.statement(reason) for reason in (*candidate.warnings, *verdict.warnings)]
    if structure.relaxed:
        result.notes.append(
            "The model was relaxed: integers are continuous, `norm0` is `norm1`, and `rank` is `norm_nuc`."
        )
    if passed_over:
        result.notes.append(f"{passed_over} was tried first, and did not pass the check; this answer is {backend}'s.")
    if candidate.stopped or verdict.status is Status.LIMIT:
        result.notes.append("The solve was stopped early, by a limit on time or iterations or by an interruption.")
        if (verdict.violation or 0) > options.tolerance:
            result.notes.append("This point does not meet the constraints yet.")
    if options.starts > 1:
        result.minima = [{"objective": objective, "count": count} for objective, count in minima]
    sign = -1 if structure.problem.maximize else 1
    if verdict.x is not None and verdict.objective is not None:
        result.solution = _by_name(plan, verdict.variables)
        result.names = {v.node: source.names[v.id].name for v in structure.problem.variables}
        shown = _show(plan, job.values.at(verdict.variables), reshow, result) if source.shown else {}
        if candidate.shortfall is not None:
            result.bound, result.gap = verdict.objective - sign * candidate.shortfall, candidate.gap
            if verdict.status is not Status.OPTIMAL and verdict.objective:
                result.gap = candidate.shortfall / abs(verdict.objective)
        if verdict.status in (*SOLVED, Status.FEASIBLE) and (structure.problem.constraints or structure.kind == "lp"):
            _add_margins(result, plan, job, outcome)
        if backend == "proximal" and candidate.slopes and not (structure.kinks or structure.constrained):
            result.notes.append("proximal gives no standard errors for a penalised fit; the backend newton does.")
        elif verdict.status in SOLVED and structure.is_fit and structure.built(is_too_dear):
            result.notes.append("Standard errors are left out: they would cost far more than the solve.")
        elif verdict.status in SOLVED and (count := observations(structure, options.errors)):
            if len(verdict.x) > MOST_UNKNOWNS:
                result.notes.append(f"Standard errors are left out above {MOST_UNKNOWNS:,} unknowns.")
            else:
                uncertainty = Uncertainty(job, verdict.x, sign * verdict.objective, count, shown)
                result.error_bars = ErrorBars(uncertainty, plan.naming, result.solution | result.displayed)
    elif verdict.status is Status.INFEASIBLE:
        _add_conflict(result, plan, job)
    elif verdict.status is Status.UNBOUNDED and (direction := diagnosis.ray(job)) is not None:
        result.direction = _by_name(plan, direction)
    if options.history:
        result.iterates = _history(plan, job, outcome)
    result.trace = trace
    result.seconds = time.perf_counter() - began
    return result


def _by_name(plan: Plan, variables: Mapping[Node, Array]) -> dict[str, Entries]:
    return plan.naming.variables({variable.id: variables[variable.node] for variable in plan.problem.variables})


def _add_margins(result: Result, plan: Plan, job: Job, outcome: driver.Outcome) -> None:
    structure = plan.structure
    sensitivity = Sensitivity(job, outcome) if structure.kind == "lp" else None
    candidate = outcome.candidate
    has_duals = not (structure.integers or candidate.heuristic or (candidate.proven and not candidate.multipliers))
    result.margins = Margins(structure, plan.naming, candidate.multipliers if has_duals else None, sensitivity)
    if sensitivity and sensitivity.too_large:
        result.notes.append("Ranges are left out: on a model this large they would take longer than the solve.")


def _add_conflict(result: Result, plan: Plan, job: Job) -> None:
    limits, loosening, irreducible = diagnosis.conflict(job)
    on_the_left = {c.id for c in plan.problem.constraints if c.right.degree and not c.left.degree}

    def name(limit: diagnosis.Limit) -> str:
        id, entry, relation, value = limit
        link = plan.source.names[id].link
        if entry is None:
            return f"{with_link(plan.naming.whole(id), link)} {BOUND_WORDS[relation]}".strip()
        (own,) = plan.naming.entries(id, np.array([entry]))
        return f"{own} {relation} {value or 0:.12g}" if relation else with_link(own, link)

    places = {id: plan.source.names[id].place for id in {limit.id for limit in limits}}
    lines = {id: place.line for id, place in places.items() if place}
    result.clashes = {
        name(limit): lines.get(limit.id) for limit in sorted(limits, key=lambda limit: bool(limit.relation))
    }
    result.loosening = {
        name(limit): -change if limit.id in on_the_left else change for limit, change in loosening.items()
    }
    if not limits:
        result.notes.append(
            "The constraints can be met, but only where the objective is not defined."
            if irreducible
            else "The search for the conflict was cut short before it found one."
        )
    elif plan.structure.integers and all(limit.entry is not None for limit in limits):
        result.notes.append(
            "The conflict takes the integer variables as whole; `--relax` shows whether that is its cause."
        )
    if limits and not irreducible:
        result.notes.append(
            "The search for the conflict was cut short, so some of these limits may play no part in it."
        )


def _show(plan: Plan, at: Values, reshow: Reshow, result: Result) -> dict[str, Node]:
    """A shown value that cannot be computed costs a warning, never the solution."""
    shown: Mapping[str, Expr | None] = plan.source.shown
    nodes: dict[str, Node] = {}
    rewrite = Rewriter(stable)
    for name, x in plan.source.shown.items():
        try:
            if x is None and shown is plan.source.shown:
                shown = reshow(at, {key: entries.array for key, entries in result.solution.items()})
            if (late := shown[name]) is not None and x is None:
                at.known |= late.known().values.known
            x = late if x is None else x
            assert x is not None
            value = _labels(x, at) if x.kind == TEXT else np.array(at(rewrite(x.node)))
            result.displayed[name] = Entries(value, x.axes)
            if x.kind != TEXT and np.isnan(value).any():
                result.notes.append(
                    f"`{name}` is no number: {not_finite(x.node, at, plan.source.places, name, np.isnan).cause}"
                )
            result.names.setdefault(x.node, name)
            nodes |= {} if plan.source.shown[name] is None or x.kind == TEXT else {name: x.node}
        except ModelError as error:
            result.displayed[name] = Entries(np.array(np.nan), ())
            result.notes.append(f"`{name}` cannot be shown: {error.message}")
    return nodes


def _labels(x: Expr, at: Values) -> Array:
    assert x.words
    codes, vocabulary = x.words()
    return np.asarray(Column(at(codes), vocabulary).labels(), object)


def _history(plan: Plan, job: Job, outcome: driver.Outcome) -> list[tuple[dict[str, Any], dict[str, Entries]]]:
    form = plan.structure.form
    return [
        (
            {"objective": objective_at(job, x), "optimality": optimality, "step": step},
            _by_name(plan, form.variables(x[: form.layout.size], job.values)),
        )
        for x, _, optimality, step in outcome.candidate.history
    ]
