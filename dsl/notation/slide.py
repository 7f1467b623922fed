"""A whole model as it would stand on a slide: the objective, the constraints, the domains, then the definitions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from plainopt.dsl.notation import symbols
from plainopt.dsl.notation.building import MOST_SHOWN, NOWHERE, Omitted, omission, summary
from plainopt.dsl.notation.latex import RELATIONS, SUM, Typesetter, enclosed
from plainopt.grammar import syntax
from plainopt.grammar.syntax import Syntax

LEADS = {syntax.Constraint: "subject to", syntax.Var: "over", syntax.Let: "where", syntax.Set: "given"}
LEADS[syntax.Param] = "given"


class Row(NamedTuple):
    """`lead` and `name` are plain text, and `latex` is one formula."""

    lead: str
    latex: str
    name: str


def rows(statements: Sequence[Syntax], *, defaults: bool = True) -> list[Row]:
    """`defaults` are the values of params and sets, which the data of a solve may have replaced."""
    slide, statements = _Slide(defaults), summary(statements)
    groups: dict[str, list[Row]] = {lead: [] for lead in ("minimize", "maximize", *LEADS.values())}
    for statement in statements:
        kind = statement.kind if isinstance(statement, Omitted) else type(statement)
        lead = LEADS.get(kind, "")
        if isinstance(statement, syntax.Objective):
            lead = "maximize" if statement.maximize else "minimize"
        titled = statement.name if isinstance(statement, (syntax.Objective, syntax.Constraint)) else None
        slide.write.begin()
        for latex in slide.formulas(statement) if lead else ():
            groups[lead].append(Row("" if groups[lead] else lead, latex, titled.name if titled else ""))
    if not groups["minimize"] and not groups["maximize"] and groups["over"]:  # Any feasible point will do.
        groups["minimize"], groups["over"] = [groups["over"][0]._replace(lead="find"), *groups["over"][1:]], []
    return [row for group in groups.values() for row in group]


def aligned(table: Sequence[Row]) -> str:
    """One formula, without the signs that open and close mathematics."""
    lines = [
        (symbols.text(lead) if lead else "")
        + rf" & \displaystyle {latex}"
        + (" & " + symbols.text(f"({name})") if name else "")
        for lead, latex, name in table or [Row("", r"\text{an empty model}", "")]
    ]
    return "\\begin{array}{lll}\n" + " \\\\\n".join(lines) + "\n\\end{array}"


class _Slide:
    def __init__(self, defaults: bool) -> None:
        self.defaults, self.write = defaults, Typesetter()

    def formulas(self, s: Syntax) -> Iterator[str]:
        write = self.write
        match s:
            case Omitted() if self.defaults or s.kind not in (syntax.Param, syntax.Set):
                yield rf"\ldots \text{{ {omission(s)}}}"
            case syntax.Objective():
                yield write(s.value)
            case syntax.Constraint():
                sharing = [chain.operands[0] for chain in s.relations[:-1]]
                over = rf" \quad \forall \, {write.listed(s.bindings)}" if s.bindings else ""
                yield (f"{write.listed(sharing)}, " if sharing else "") + write(s.relations[-1]) + over
            case syntax.Var():
                yield from self._variables(s)
            case syntax.Let():
                indices = write.listed([name for binding in s.bindings or () for name in binding.names])
                head = symbols.symbol(s.name.name, indices)
                head += "" if s.parameters is None else enclosed(write.listed(s.parameters))
                over = rf" \quad \forall \, {write.listed(s.bindings)}" if s.bindings else ""
                outer = write.ranks
                write.ranks = outer | dict.fromkeys(name.name for name in s.parameters or ())
                yield f"{head} = {write(s.value)}{over}"
                write.ranks = outer | {s.name.name: None if s.bindings or s.parameters else write.rank(s.value)}
            case syntax.Set():
                if self.defaults:
                    yield f"{symbols.symbol(s.name.name)} = {write(s.value)}"
                write.ranks[s.name.name] = None
            case syntax.Param():
                name, sizes = s.declared.name.name, s.declared.sizes
                is_read = isinstance(s.value, syntax.Call) and s.value.function.name == "read"
                if self.defaults and s.value and not is_read:
                    yield f"{symbols.symbol(name)} = {write(s.value)}"
                elif not sizes and s.value is None and self.defaults:
                    yield symbols.symbol(name)
                elif sizes:  # Its field is not known without the data.
                    yield rf"{symbols.symbol(name)} \text{{ of size }} {self._extent(sizes)}"
                write.ranks[name] = len(sizes) if sizes is not None else write.rank(s.value) if s.value else None

    def _extent(self, sizes: Sequence[Syntax]) -> str:
        return r" \times ".join(self.write(size, SUM + 1) for size in sizes)

    def _variables(self, s: syntax.Var) -> Iterator[str]:
        write, flags = self.write, {flag.name for flag in s.flags}
        write.complex |= bool(flags & {"complex", "hermitian"})
        alike: dict[str, list[Syntax]] = {}
        for declared in s.declared[:MOST_SHOWN]:
            alike.setdefault(self._domain(declared.sizes or [], flags), []).append(declared.name)
        write.ranks |= {declared.name.name: len(declared.sizes or ()) for declared in s.declared}
        for domain, declared_alike in alike.items():
            names = write.listed(declared_alike)
            parts = [rf"{names} \in {domain}"]
            if s.lower and s.upper:
                parts.append(rf"{write(s.lower)} \le {names} \le {write(s.upper)}")
            elif limit := s.lower or s.upper:
                parts.append(f"{names} {RELATIONS['>=' if s.lower else '<=']} {write(limit)}")
            if "psd" in flags:
                parts.append(rf"{names} \succeq 0")
            yield r", \quad ".join(parts)
        if len(s.declared) > MOST_SHOWN:
            yield from self.formulas(Omitted(NOWHERE, syntax.Var, len(s.declared) - MOST_SHOWN))

    def _domain(self, sizes: Sequence[Syntax], flags: set[str]) -> str:
        whole = flags & {"integer", "binary"}
        field = r"\{0, 1\}" if "binary" in flags else r"\mathbb{Z}" if whole else r"\mathbb{R}"
        field = r"\mathbb{C}" if flags & {"complex", "hermitian"} else field
        if "rotation" in flags and sizes:
            field, sizes = r"\mathrm{SO}" + enclosed(self.write(sizes[-1])), sizes[:-2]
        elif flags & {"symmetric", "hermitian", "psd"} and sizes:
            if whole:
                return rf"{field}^{{{self._extent(sizes)}}} \cap \mathbb{{S}}^{{{self._extent(sizes[:1])}}}"
            field, sizes = r"\mathbb{H}" if field == r"\mathbb{C}" else r"\mathbb{S}", sizes[:1]
        return f"{field}^{{{self._extent(sizes)}}}" if sizes else field
