"""What kind of problem a model is, what keeps it from being convex, which engine takes it, and why."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from plainopt.backends import driver
from plainopt.backends.numerics.job import Job, Options
from plainopt.plan import Plan
from plainopt.result import FORMAT

if TYPE_CHECKING:
    from plainopt.dsl.notation.symbolic import Derivatives
    from plainopt.grammar.syntax import Syntax
    from plainopt.teaching import Obstacle

CLASSES = {
    "lp": "the objective and the constraints are linear, or convex and linear in pieces",
    "least_squares": "the objective is a sum of squares, with at most bounds",
    "convex": "every local minimum is a global one",
}
WIDEST = 160  # Of a line of the normal form.


def why_class(plan: Plan) -> str:
    structure = plan.structure
    if structure.kind == "nonlinear" and structure.nonconvex:
        return plan.sentence(structure.nonconvex)
    return CLASSES[structure.kind]


def engines_of(plan: Plan, options: Options, choice: driver.Choice) -> dict[str, str]:
    """What each engine has to do with the model. A solve asks them only as far as it must."""
    chosen = "chosen: it was asked for"
    if _is_free(options):
        chosen = "chosen: it is the most specialised engine that suits the model"
    engines = {backend.name: "not asked for" for backend in driver.BACKENDS}
    engines |= {backend.name: "not needed: a more specialised engine suits the model" for backend in choice.unasked}
    engines |= {backend.name: "others suit the model better" for backend in choice.passed}
    for k, backend in enumerate(choice.backends):
        engines[backend.name] = "is tried next, if the first answer fails the check" if k else chosen
    return engines | {name: f"declines: {plan.sentence(reason)}" for name, reason in choice.refusals.items()}


def _is_free(options: Options) -> bool:
    return options.backend == "auto" and options.method is None and options.step is None


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class Explanation:
    """`backend` and `method` are None if no engine takes the model, and `mend` then says what to do."""

    def __init__(self, plan: Plan, job: Job) -> None:
        self._plan, self._values = plan, job.values
        structure, options = plan.structure, job.options
        choice = driver.choose(job) if _is_free(options) else plan.choose(job)
        choice.complete(job)
        self.kind, self.form, self.convex = structure.kind, structure.name, structure.nonconvex is None
        self.because = why_class(plan)
        self.unknowns = structure.form.layout.size
        self.constraints = sum(constraint.difference.size for constraint in structure.problem.constraints)
        self.relaxed = structure.relaxed
        self.backend = choice.backends[0].name if choice.backends else None
        self.method = choice.backends[0].method(job) if choice.backends else None
        self.mend = None if choice.backends else plan.mend()
        self.engines = engines_of(plan, options, choice)
        self.engines |= {backend.name: "could take it, but others suit it better" for backend in choice.passed}

    @cached_property
    def _normal(self) -> list[Syntax]:
        from plainopt.dsl.notation.forms import normal

        return normal(self._plan.statements())

    @cached_property
    def normal_form(self) -> str:
        """A minimisation, with each constraint against zero. A long model is summarised."""
        from plainopt.dsl.notation.text import Printer, as_text

        lines = as_text(self._normal, Printer(exact=False)).splitlines()
        return "\n".join(line if len(line) <= WIDEST else line[: WIDEST - 1] + "…" for line in lines)

    @cached_property
    def obstacle(self) -> Obstacle | None:
        """What keeps the model from being convex."""
        from plainopt.teaching import obstacle

        return obstacle(self._plan, self._values)

    @cached_property
    def derivatives(self) -> Derivatives | None:
        """Of the objective as written, if it is small, smooth and not linear."""
        from plainopt.teaching import derivatives

        return derivatives(self._plan, self._values)

    def to_dict(self) -> dict[str, Any]:
        found = {
            "format": FORMAT,
            "class": self.kind,
            "form": self.form,
            "convex": self.convex,
            "because": self.because,
        }
        found |= {"backend": self.backend, "method": self.method, "engines": self.engines, "mend": self.mend}
        found |= {"unknowns": self.unknowns, "constraints": self.constraints, "relaxed": self.relaxed}
        found |= {"normal_form": self.normal_form, "obstacle": self.obstacle and self.obstacle._asdict()}
        found["derivatives"] = (formulas := self.derivatives) and {
            "unknowns": [name.text for name in formulas.unknowns],
            "gradient": [entry.text for entry in formulas.gradient],
            "hessian": [[entry.text for entry in row] for row in formulas.hessian],
        }
        return found

    def _facts(self) -> list[tuple[str, str]]:
        facts = [
            ("Class", f"{self.kind}: {self.because}"),
            ("Form", f"{self.form}{', relaxed' * self.relaxed}"),
            ("Size", f"{_counted(self.unknowns, 'unknown')}, {_counted(self.constraints, 'constraint')}"),
            ("Convex", "yes: the optimum is global" if self.convex else "not provably: the optimum is local"),
        ]
        if obstacle := self.obstacle:
            facts += [("Why", obstacle.sentence), ("Try", obstacle.advice or "")]
        facts.append(("Engine", f"{self.backend} ({self.method})" if self.backend else f"none takes it. {self.mend}"))
        return [(title, words) for title, words in facts if words]

    def __str__(self) -> str:
        lines = [f"{title:9}{words}" for title, words in self._facts()]
        lines += ["", *(f"  {name:10}{why}" for name, why in self.engines.items())]
        lines += ["", "Normal form", *(f"  {line}" for line in self.normal_form.splitlines())]
        if formulas := self.derivatives:
            names = [name.text for name in formulas.unknowns]
            lines += ["", "Gradient of the objective f, as written"]
            lines += [f"  df/d{name} = {entry.text}" for name, entry in zip(names, formulas.gradient)]
            lines += ["", "Hessian"]
            for i, row in enumerate(formulas.hessian):
                lines += [f"  d²f/d{names[i]} d{name} = {entry.text}" for name, entry in zip(names[i:], row[i:])]
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        """The formulas are MathML, which needs no script, so that no name in the text around them is read as LaTeX."""
        from html import escape

        from plainopt.dsl.notation.slide import aligned, rows
        from plainopt.page import mathml

        def table(cells: list[tuple[str, str]]) -> str:
            left = 'style="text-align: left"'
            body = "".join(f"<tr><th {left}>{escape(title)}</th><td {left}>{html}</td></tr>" for title, html in cells)
            return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'

        def coded(words: str) -> str:
            return "".join(f"<code>{part}</code>" if k % 2 else part for k, part in enumerate(escape(words).split("`")))

        formulas = [("Normal form", aligned(rows(self._normal, defaults=False)))]
        if found := self.derivatives:
            unknowns = ", ".join(name.latex for name in found.unknowns)
            for title, operator, matrix in (
                ("Gradient", r"\nabla", [[entry] for entry in found.gradient]),
                ("Hessian", r"\nabla^{2}", found.hessian),
            ):
                entries = r" \\ ".join(" & ".join(entry.latex for entry in row) for row in matrix)
                formulas.append((title, rf"{operator} f({unknowns}) = \begin{{bmatrix}} {entries} \end{{bmatrix}}"))
        cells = [(title, coded(words)) for title, words in [*self._facts(), *self.engines.items()]]
        return table(cells + [(title, mathml(latex)) for title, latex in formulas])
