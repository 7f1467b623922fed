"""The check that grants a status. It may lower a backend's claim, and never raises it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from plainopt.backends.numerics.certificate import (
    NEIGHBOURS,
    Certificate,
    ratio,
    share_above_zero,
    share_adrift,
    typical_sizes,
)
from plainopt.backends.numerics.fits import objective_function
from plainopt.backends.numerics.job import Candidate, Job, Status, declared_bounds
from plainopt.backends.numerics.optimality import (
    NO_MINIMUM,
    job_bounds,
    newton_step,
    on_plateau,
    optimality,
    runs_away,
    way_down,
)
from plainopt.backends.numerics.quadratics import cholesky
from plainopt.backends.numerics.written import objective_at
from plainopt.dsl.calculus.derivatives import magnitude
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Atom, Node, Rewriter, constant
from plainopt.dsl.core.values import Values
from plainopt.dsl.model.problem import OBJECTIVE, Reason
from plainopt.dsl.structure.normalise import skew_of
from plainopt.dsl.structure.spellings import smooth_modulus

SOLVED = (Status.OPTIMAL, Status.LOCALLY_OPTIMAL)
SADDLE = Reason(OBJECTIVE, "has a saddle here, and no minimum")
UNDERFLOWS = Reason(
    OBJECTIVE,
    "underflows to 0 here, so nothing shows which way is better. Use its logarithm, or give other starts",
)
FAINTEST = 1e-150  # The square of anything smaller underflows.
LEVELLING = {"exp", "softplus", "logsumexp", "sigmoid", "tanh"}
CANCELLED = 1e-3  # What terms count for that are known to cancel, or that dwarf the rest of their constraint.
FINEST = 1e-7  # The same for equations on the finest grid, and for an entry's neighbours in a model with integers.
MOST_CONSTRAINED = 100  # Unknowns, up to which a saddle is sought under constraints. Beyond, only the engine looks.


class Verdict(NamedTuple):
    status: Status
    x: Array | None = None
    variables: dict[Node, Array] = {}  # noqa: RUF012  Never written to.
    objective: float | None = None
    violation: float | None = None
    optimality: float | None = None
    source: str = "model"
    warnings: tuple[Reason, ...] = ()
    gradient: Array | None = None  # Of the Lagrangian: what presses the unknowns against their bounds.


def check(job: Job, candidate: Candidate) -> Verdict:
    structure, tolerance, status = job.structure, job.options.tolerance, candidate.status
    if (x := candidate.x) is None:
        return Verdict(Status.FAILED if status in (*SOLVED, Status.FEASIBLE) else status, source="solver")
    if structure.integers:
        x = np.where(structure.form.integers(), np.rint(x) + 0.0, x)
    variables = structure.form.variables(x, job.values)
    at = job.values.at(structure.form.layout.unpack(x) | variables)
    # Where a certificate will follow, it finds the objective's parts computed.
    objective = float(at(structure.problem.objective).real) if candidate.slopes else objective_at(job, x)
    violation, culprit = _violation(job, at, x, variables)
    verdict = Verdict(status, x, variables, objective, violation)
    if not (violation <= tolerance and math.isfinite(objective)):
        if status is Status.LIMIT:
            return verdict
        text = f"is violated by {violation:.1e} of its size" if violation > tolerance else "is not finite"
        return verdict._replace(
            status=Status.FAILED,
            warnings=(Reason(culprit if violation > tolerance else OBJECTIVE, f"{text} at the best point found"),),
        )
    if candidate.heuristic:
        return verdict._replace(status=Status.FEASIBLE if status in SOLVED else status)
    if candidate.proven and status is Status.OPTIMAL and candidate.gap is not None and candidate.gap <= tolerance:
        return verdict._replace(optimality=candidate.gap, source="solver")
    verdict, flaw = _with_optimality(job, at, candidate, verdict)
    figure = verdict.optimality or 0
    if status is Status.OPTIMAL and structure.nonconvex:
        status = Status.LOCALLY_OPTIMAL
    if status not in SOLVED:
        return verdict
    if flaw is NO_MINIMUM:
        return verdict._replace(status=Status.FAILED, warnings=(flaw,))
    if (
        structure.nonconvex
        and structure.form.objective.degree > 2
        and not structure.bounded_below
        and _has_underflowed(job, x)
    ):
        flaw = UNDERFLOWS
    if flaw is None and not figure <= tolerance:
        flaw = Reason(OBJECTIVE, f"is not proven optimal: the figure is {figure:.1e}, and the tolerance {tolerance:g}")
    return (
        verdict._replace(status=status) if flaw is None else verdict._replace(status=Status.FEASIBLE, warnings=(flaw,))
    )


def _has_underflowed(job: Job, x: Array) -> bool:
    form = job.structure.form
    if not abs(form.layout.at(job.values, x)(form.objective)) < FAINTEST:
        return False
    try:
        with np.errstate(under="raise"):
            return bool(form.layout.at(job.values, x)(form.objective))
    except FloatingPointError:
        return True


def _violation(job: Job, at: Values, x: Array, variables: dict[Node, Array]) -> tuple[float, int]:
    """The worst of the constraints as written and the variables' attributes, and whose it is."""
    problem, worst, culprit = job.structure.problem, 0.0, OBJECTIVE
    lower, upper = declared_bounds(job)
    if len(outside := (~((lower <= x) & (x <= upper))).nonzero()[0]):
        nearest = np.clip(x, lower, upper)[outside]
        shares = ratio(np.abs(x[outside] - nearest), CANCELLED * (np.abs(nearest) + np.abs(x[outside])))
        worst, culprit = float(shares.max()), job.structure.form.owner(int(outside[shares.argmax()]))
    for variable in problem.variables:
        if variable.rotation and (share := _off_rotation(at, variable.node)) > worst:
            worst, culprit = share, variable.id
    limits = [(c.id, c.difference, c.relation) for c in problem.constraints]
    limits += [(v.id, v.node, ">>") for v in problem.variables if v.semidefinite]
    sizes = None
    for id, difference, relation in limits:
        excess = excess_of(at(difference), relation)
        if not excess.any():
            continue
        sizes = sizes or typical_sizes(variables, FINEST if job.structure.integers else NEIGHBOURS)
        share = _share(excess, relation, at, whole := magnitude(difference, sizes=sizes))
        least = max(CANCELLED / excess.size, FINEST) if relation == "==" else CANCELLED
        if share > job.options.tolerance and difference.degree > 1:  # What cancels may be inside a norm.
            deep = magnitude(Rewriter(smooth_modulus)(difference), deep=True, sizes=sizes)
            share = min(share, _share(excess, relation, at, NEIGHBOURS * deep))
        elif relation not in (">>", "<<") and least < share / job.options.tolerance <= 1:
            gross = at.once(whole)
            share = float(ratio(excess, np.fmax(least * gross, _net_size(job, at, difference, gross, sizes))).max())
        if share > worst:
            worst, culprit = share, id
    return worst, culprit


def _net_size(job: Job, at: Values, difference: Node, gross: Array, sizes: dict[Node, Node]) -> Array:
    """The size of a constraint's terms, without the room that large ones would give to a violation of the small.

    Constants and integers are exact, so they count by their sum, as in `M * (1 - used)`. And the unknowns' terms may
    not dwarf what they must add up to, as in `x - y >= 1` or a differential equation on a fine grid.
    """
    zeros = {v.node: np.zeros(v.node.shape) for v in job.structure.problem.variables if not v.integer}
    net = fixed = at.once(magnitude(difference, sizes=sizes | {node: constant(zero) for node, zero in zeros.items()}))
    if difference.degree == 1:
        net = np.abs(job.values.at({node: at(node) for node in sizes} | zeros)(difference))
    own = np.where(net > 0, np.maximum(net / CANCELLED, CANCELLED * gross), np.inf)
    return np.asarray(np.minimum(gross - fixed + net, np.minimum(own, net.max() / CANCELLED or np.inf)))


def _off_rotation(at: Values, node: Node) -> float:
    """A rotation has no units, so the excess is its own share. A reflection is wholly wrong."""
    excess = float(np.abs(at(skew_of(node))).max(initial=0))
    if not math.isfinite(excess):
        return math.inf
    return excess if (np.linalg.det(at(node)) > 0).all() else max(excess, 1.0)


def excess_of(difference: Array, relation: str) -> Array:
    if relation == "==":
        return np.asarray(np.abs(difference))
    signed = difference if relation in ("<=", "<<") else -difference
    if relation in (">>", "<<") and signed.size and np.isfinite(signed).all():
        if signed.ndim == 2 and signed.dtype.kind != "c" and cholesky(-signed) is not None:
            return np.zeros(())
        signed = np.linalg.eigvalsh(signed)[..., -1]
    return np.asarray(np.maximum(signed.real, 0))


def _share(excess: Array, relation: str, at: Values, size: Node) -> float:
    sizes = np.where(np.isfinite(found := at.once(size)), found, 0)
    return float(
        ratio(
            excess, sizes.max(axis=(-1, -2)) if relation in (">>", "<<") and excess.ndim < sizes.ndim else sizes
        ).max()
    )


def _with_optimality(job: Job, at: Values, candidate: Candidate, verdict: Verdict) -> tuple[Verdict, Reason | None]:
    """With the figure and whose evidence it rests on; and any flaw that no figure shows."""
    structure, tolerance, x = job.structure, job.options.tolerance, verdict.x
    assert x is not None
    if structure.integers:
        allowed = max(job.options.gap or 0, tolerance)
        gap = math.inf if candidate.gap is None else candidate.gap
        if candidate.x is not None and not np.array_equal(x, candidate.x):  # The solver's gap is that before rounding.
            now, before = objective_at(job, x), objective_at(job, candidate.x)
            lost = before - now if structure.problem.maximize else now - before
            gap += float(ratio(max(lost, 0), max(abs(now), abs(before))))
        flaw = (
            Reason(OBJECTIVE, f"is within {gap:.2%} of its bound, and not proven optimal")
            if tolerance < gap <= allowed
            else None
        )
        return verdict._replace(optimality=gap, source="solver"), flaw
    if not structure.terms:
        return verdict._replace(optimality=0.0, gradient=np.zeros_like(x)), None
    figure, flaw, certificate = math.inf, None, None
    smooth = structure.kind != "lp" and not structure.constrained and not candidate.slopes
    if smooth := smooth and all(node.op.differentiable for _, node in structure.atoms):
        figure, flaw = _as_smooth(job, x)
        if figure <= tolerance and not structure.bounded_below:
            figure = _unless_adrift(figure, job, at, x, job.shared(objective_function).at(x).gradient)
    if figure > tolerance and (not smooth or candidate.slopes or candidate.multipliers):
        certificate = Certificate(job, at, x, candidate.multipliers, candidate.slopes)
        found = certificate.optimality(tolerance)
        figure = min(figure, _unless_adrift(found, job, at, x, certificate.gradient, certificate.gap))
        verdict = verdict._replace(gradient=certificate.reduced(tolerance) if structure.kind == "lp" else None)
        if not smooth:
            flaw = _constrained_flaw(job, x, candidate, stationary=figure <= tolerance)
    if (
        figure > tolerance
        and structure.bounded_below
        and (above := share_above_zero(structure.form, at, x)) <= tolerance
    ):
        return verdict._replace(optimality=above), None
    # Where an atom has no prox, a solver's dual for it cannot be verified, and its gradient has half the digits.
    if tolerance < figure <= tolerance**0.5 and candidate.gap is not None:
        gap = max(candidate.gap, certificate.relative_gap if certificate else 0.0)
        if gap < figure and any(type(node.op).prox is Atom.prox for _, node in structure.atoms):
            return verdict._replace(optimality=gap, source="solver"), flaw
    return verdict._replace(optimality=figure), flaw


def _unless_adrift(figure: float, job: Job, at: Values, x: Array, gradient: Array, gap: float = 0.0) -> float:
    """That share is only a rough one, so it is squared."""
    return max(figure, share_adrift(job, at, x, gradient, gap) ** 2) if figure <= job.options.tolerance else figure


def _constrained_flaw(job: Job, x: Array, candidate: Candidate, *, stationary: bool) -> Reason | None:
    """A saddle or an asymptote under constraints or kinks, if the candidate's evidence gives the whole Lagrangian."""
    structure = job.structure
    may_level_off = any(id == OBJECTIVE and node.op.name in LEVELLING for id, node in structure.atoms)
    may_be_saddle = stationary and structure.nonconvex and not structure.rotations
    if not (may_be_saddle or may_level_off) or len(x) > MOST_CONSTRAINED or structure.semidefinite:
        return None
    if not (structure.constrained or (candidate.slopes and any(node.op.pieces(node) for node in structure.kinks))):
        return None
    from plainopt.backends.newton.lagrangian import WEAK_PENALTY, Augmented, Lagrangian

    smooth = all(node.op.differentiable for _, node in structure.atoms)
    if not smooth or structure.built(Augmented).smooth.layout.size > len(x):
        return None
    lagrangian = Lagrangian(job, x, WEAK_PENALTY)
    lagrangian.adopt(candidate.multipliers, candidate.slopes)
    if may_level_off and lagrangian.recedes():
        return NO_MINIMUM
    return SADDLE if may_be_saddle and lagrangian.is_saddle() else None


def _as_smooth(job: Job, x: Array) -> tuple[float, Reason | None]:
    structure, function, bounds = job.structure, job.shared(objective_function), job.shared(job_bounds)
    point = function.sharpen(function.at(x))
    if not point.is_finite:
        return math.inf, None
    figure = optimality(point, bounds)
    if (
        structure.form.objective.degree > 2
        and not function.may_recede
        and runs_away(point, bounds, newton_step(point, bounds).step)
    ):
        return figure, NO_MINIMUM
    if structure.nonconvex and figure <= job.options.tolerance and way_down(point, bounds, job) is not None:
        return figure, SADDLE
    if structure.nonconvex and structure.is_fit and on_plateau(point):
        return figure, Reason(OBJECTIVE, "is flat here: no variable changes the fit. Give starts nearer to the data")
    return figure, None
