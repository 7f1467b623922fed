"""A model's plan for data of certain shapes, and its way from there to a result. It words what lower stages report."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

from plainopt.backends import driver
from plainopt.backends.driver import conditioning
from plainopt.backends.driver.choice import LAST_RESORT
from plainopt.backends.driver.starts import BadStart
from plainopt.backends.numerics.job import Job, Options
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node
from plainopt.dsl.core.values import Facts, Values, all_finite
from plainopt.dsl.model.builder import Builder
from plainopt.dsl.model.problem import OBJECTIVE, Reason, Refusal
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.surface.blame import not_finite
from plainopt.dsl.surface.expr import Expr
from plainopt.grammar.errors import WIDEST_QUOTE, ModelError, nearest
from plainopt.grammar.syntax import Syntax
from plainopt.layouts import Naming, Order
from plainopt.options import merged

Reshow = Callable[[Values, Mapping[str, Array]], Mapping[str, Expr | None]]
Written = tuple[Sequence[Syntax], Mapping[Node, Syntax]]


class Writing(Protocol):
    def __call__(self, *, whole: bool = False) -> Written:
        """A model's statements as they once were, perhaps only the first, and the syntax of nodes with no place."""


class Plan:
    """It holds for any data that give the same answers to its `facts`, and keeps none of the data themselves."""

    def __init__(
        self, builder: Builder, facts: Facts, given: Mapping[str, Any], order: Order | None, writing: Writing
    ) -> None:
        self.source, self.facts, self.writing = builder.source.copy(), facts, writing
        self.naming = Naming(self.source.names, order)
        self.problem = builder.problem(facts)
        try:
            self.structure = Structure(self.problem, facts, relax=merged(self.source.options, given).relax)
        except Refusal as refusal:
            raise self.error(refusal.reason, refusal.mend) from None
        facts.forget()

    def suits(self, values: Values, options: Options) -> bool:
        try:
            return options.relax == self.structure.relaxed and self.facts.hold_for(values)
        except (ModelError, LookupError, AttributeError):  # Data of another kind. Planning anew will say what is wrong.
            return False

    def statements(self) -> Sequence[Syntax]:
        """Those that are solved: relaxed, if that was asked for."""
        from plainopt.dsl.notation.forms import relaxed

        written, _ = self.writing()
        return relaxed(written) if self.structure.relaxed else written

    @cached_property
    def _spellings(self) -> Mapping[Node, Syntax]:
        return self.writing(whole=True)[1]

    def quotable(self) -> list[Node]:
        return [*self.source.places, *self._spellings]

    def text_of(self, node: Node) -> str | None:
        """In the user's words. Of a model built in Python, only the params and the nonlinear parts are known."""
        from plainopt.dsl.notation.text import Printer

        if node in self.source.places:
            return self.source.places[node].text
        if node not in self._spellings:
            return None
        words = Printer(exact=False)(self._spellings[node])
        return words if len(words) <= WIDEST_QUOTE else words[: WIDEST_QUOTE - 1] + "…"

    def sentence(self, reason: Reason) -> str:
        return f"{self.source.title(reason.id)} {reason.text}"

    def statement(self, reason: Reason) -> str:
        sentence = self.sentence(reason)
        return f"{sentence[0].upper()}{sentence[1:]}."

    def error(self, reason: Reason, mend: str) -> ModelError:
        return ModelError(self.statement(reason), mend, self.source.names[reason.id].place)

    def require_reported(self, names: Sequence[str]) -> None:
        for name in names:
            known = [*(self.source.names[variable.id].name for variable in self.problem.variables), *self.source.shown]
            if name not in known:
                near = nearest(name, known)
                mend = f"Did you mean `{near}`?" if near else f"Add `show {name} = …`."
                raise ModelError(f"The model has no variable or shown value `{name}`.", mend)

    def choose(self, job: Job) -> driver.Choice:
        choice, options = driver.choose(job), job.options
        if choice.backends:
            return choice
        if len(choice.refusals) == 1:
            ((name, reason),) = choice.refusals.items()
            cause = f"{options.method or name} cannot take this model: {self.sentence(reason)}."
            raise ModelError(
                cause, "Name no backend or method, and a suitable one is chosen.", self.source.names[reason.id].place
            )
        reasons = "; ".join(
            f"{backend.name} declines, since {self.sentence(choice.refusals[backend.name])}"
            for backend in driver.BACKENDS
            if backend.name in choice.refusals
        )
        raise ModelError(
            f"No engine takes this model: {reasons}.",
            self.mend(),
            self.source.names[choice.refusals[LAST_RESORT].id].place,
        )

    def mend(self) -> str:
        """For a model that no engine takes."""
        atoms = {node.op.name for _, node in self.structure.atoms}
        if self.structure.integers:
            return (
                "Integers need a linear model, or one whose variables are all binary. "
                "`--relax` solves its relaxation, with no integers."
            )
        if atoms & {"norm0", "rank"}:
            return "Count only in a term that is added to the objective, or let `--relax` solve its relaxation."
        if "inliers" in atoms:
            return "Maximise `inliers` alone, or minimise a robust loss such as `tukey`."
        if any(variable.rotation for variable in self.problem.variables):
            return "Give a `rotation` a smooth objective and no further constraint, or write it with `rotate`."
        return "Try a smooth or a convex form of it."

    def solve(self, job: Job) -> driver.Outcome:
        try:
            return conditioning.solve(job, self.choose(job))
        except BadStart as bad:
            raise self._at_fault(job.values.at(bad.variables)) from None

    def _at_fault(self, at: Values) -> ModelError:
        roots = {OBJECTIVE: self.problem.objective} | {c.id: c.difference for c in self.problem.constraints}
        id = next((id for id, root in roots.items() if not all_finite(at(root))), OBJECTIVE)
        error = not_finite(roots[id], at, self.source.places, self.source.title(id))
        mend = "Give the variables a `start` at which it is finite, or bounds that keep them there."
        return ModelError(f"At the start, {error.cause}", mend, error.place or self.source.names[id].place)
