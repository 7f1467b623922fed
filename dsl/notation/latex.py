"""An expression's syntax as LaTeX that MathJax, KaTeX and latex2mathml all read: no environments, and no `&`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from plainopt.dsl import atoms  # noqa: F401  They fill the table.
from plainopt.dsl.notation import symbols
from plainopt.dsl.notation.building import subtracted
from plainopt.dsl.surface.table import TYPESET
from plainopt.grammar import syntax
from plainopt.grammar.syntax import Syntax

# How tightly each form binds. A LARGE operator such as Σ takes in the factors that follow it.
LOGIC, COMPARISON, SUM, SIGNED, LARGE, PRODUCT, POWER, OPERAND = range(8)
MOST_TERMS, MOST_ITEMS, MOST_PARTS = 12, 12, 400  # Of a sum, of a list, and of a whole formula.
RELATIONS = {"<=": r"\le", ">=": r"\ge", "==": "=", "!=": r"\ne", "<": "<", ">": ">", ">>": r"\succeq"}
RELATIONS |= {"<<": r"\preceq", "in": r"\in", "not in": r"\notin"}
COMBINING = {"sum": r"\sum", "prod": r"\prod", "max": r"\max", "min": r"\min", "mean": r"\operatorname{mean}"}
CONSTANTS = {"inf": r"\infty", "None": r"\cdot"}
BRACKETS = {"(": ("(", ")"), "[": ("[", "]"), "{": (r"\{", r"\}")}


def enclosed(inside: str, bracket: str = "(") -> str:
    opening, closing = BRACKETS[bracket]
    return rf"\left{opening} {inside} \right{closing}"


class Typesetter:
    """`ranks` has the model's own names, each with its number of axes if that is known without data."""

    def __init__(self) -> None:
        self.ranks: dict[str, int | None] = {}
        self.left = MOST_PARTS
        self.complex = False  # Whether `A'` needs more than a ⊤.

    def begin(self) -> None:
        self.left = MOST_PARTS

    def __call__(self, s: Syntax, least: int = LOGIC) -> str:
        text, level = self._written(s)
        return text if level >= least else enclosed(text)

    def listed(self, items: Sequence[Syntax]) -> str:
        if len(items) > MOST_ITEMS:
            return rf"{self.listed(items[:3])}, \ldots, {self(items[-1])}"
        return ", ".join(map(self, items))

    def rank(self, s: Syntax) -> int | None:
        match s:
            case syntax.Number():
                return 0
            case syntax.Name():
                return self.ranks.get(s.name)
            case syntax.Unary():
                return self.rank(s.operand)
            case syntax.Transposed() | syntax.Attribute(name="T"):  # A transposed vector is a row.
                return 2 if self.rank(s.operand) == 2 else None
            case syntax.Display(bracket="[", items=[first, *_]):
                return None if (inner := self.rank(first)) is None else inner + 1
            case syntax.Index() if all(isinstance(item, (syntax.Number, syntax.String)) for item in s.items):
                return 0 if self.rank(s.operand) == len(s.items) else None
            case syntax.Binary(operator="@"):
                a, b = self.rank(s.left), self.rank(s.right)
                return a + b - 2 if a and b and max(a, b) <= 2 else None
            case syntax.Call(function=syntax.Name(name=name), arguments=[_]) if name not in self.ranks:
                return 0 if r"\|" in TYPESET.get(name, "") and not s.keywords else None
            case syntax.Sum() | syntax.Binary(operator="*" | "·" | "/" | "^"):
                ranks = list(map(self.rank, s.terms[:MOST_TERMS] if isinstance(s, syntax.Sum) else (s.left, s.right)))
                return next(filter(None, ranks), None if None in ranks else 0)
        return None

    def _written(self, s: Syntax) -> tuple[str, int]:
        self.left -= 1
        if self.left < 0:
            return r"\cdots", OPERAND
        match s:
            case syntax.Number():
                text = symbols.number(s.value)
                return text, PRODUCT if "^" in text or r"\," in text else OPERAND
            case syntax.Unary(operator="not"):
                return rf"\neg {self(s.operand, POWER)}", SIGNED
            case syntax.Unary():
                return f"-{self(s.operand, LARGE)}", SIGNED
            case syntax.Sum():
                return self._sum(s.terms), SUM
            case syntax.Binary():
                return self._binary(s)
            case syntax.Comparison():
                links = zip(s.operators[:MOST_TERMS], s.operands[1:])
                first = self(s.operands[0], SUM)
                rest = "".join(f" {RELATIONS[operator]} {self(side, SUM)}" for operator, side in links)
                return first + rest + r" \cdots" * (len(s.operators) > MOST_TERMS), COMPARISON
            case syntax.Transposed() | syntax.Attribute(name="T"):
                conjugates = isinstance(s, syntax.Transposed) and s.conjugate and self.complex
                return self(s.operand, OPERAND) + (r"^{\mathsf{H}}" if conjugates else r"^{\top}"), POWER
            case syntax.Call():
                return self._call(s)
        return self._operand(s), OPERAND

    def _sum(self, terms: Sequence[Syntax]) -> str:
        def added(term: Syntax) -> str:
            if (inner := subtracted(term)) is not None:
                return f" - {self(inner, LARGE)}"
            text = self(term, SIGNED)
            return f" - {text[1:]}" if text[0] == "-" else f" + {text}"

        first = self(terms[0], SUM)
        if len(terms) <= MOST_TERMS:
            return first + "".join(map(added, terms[1:]))
        shown = first + "".join(map(added, terms[1:4])) + r" + \cdots" + added(terms[-1])
        return rf"{shown} \; \text{{({len(terms):,} terms)}}"

    def _binary(self, s: syntax.Binary) -> tuple[str, int]:
        match s.operator:
            case "/":
                return rf"\frac{{{self(s.left)}}}{{{self(s.right)}}}", POWER
            case "^":
                return f"{self(s.left, OPERAND)}^{{{self(s.right)}}}", POWER
            case "..":
                return enclosed(rf"{self(s.left)}, \ldots, {self(s.right)}", "{"), OPERAND
            case "union":
                return rf"{self(s.left, SUM)} \cup {self(s.right, SUM)}", SUM
            case "%":
                return rf"{self(s.left, POWER)} \bmod {self(s.right, POWER)}", COMPARISON
            case "and" | "or":
                word = r"\land" if s.operator == "and" else r"\lor"
                return f"{self(s.left, COMPARISON)} {word} {self(s.right, COMPARISON)}", LOGIC
        ranks = self.rank(s.left), self.rank(s.right)
        left, before = self._written(s.left)
        if s.operator == "@" and ranks[0] == 1 and not self._is_row(s.left):
            left, before = (left if before == OPERAND else enclosed(left)) + r"^{\top}", POWER
        elif before < PRODUCT and not (before == SIGNED and self._is_plain(s.left)):
            left, before = enclosed(left), OPERAND
        right, after = self._written(s.right)
        entrywise = s.operator != "@" and all(ranks)
        if after < LARGE or (after == PRODUCT and (s.operator == "@" or entrywise or _is_entrywise(right))):
            right, after = enclosed(right), OPERAND
        if s.operator == "@" and before == PRODUCT and _is_entrywise(left):
            left = enclosed(left)
        adjacent = (s.operator == "@" or 0 in ranks) and not right[0].isdigit() and not right.startswith(r"\frac")
        between = r"\odot" if entrywise else r"\," if adjacent else r"\cdot"
        return f"{left} {between} {right}", min(before, after, PRODUCT)

    def _is_row(self, s: Syntax) -> bool:
        """Whether a vector is typeset as a row already, as `x @ Q` is."""
        if isinstance(s, syntax.Binary) and s.operator == "@":
            return self.rank(s.left) == 1 and self.rank(s.right) == 2
        return isinstance(s, (syntax.Unary, syntax.Binary, syntax.Sum)) and any(map(self._is_row, syntax.children(s)))

    def _is_plain(self, s: Syntax) -> bool:
        """Whether a factor can follow this signed one without brackets: not after −Σ."""
        while isinstance(s, (syntax.Unary, syntax.Binary)):
            s = s.operand if isinstance(s, syntax.Unary) else s.right
        return not isinstance(s, syntax.Call)

    def _call(self, s: syntax.Call) -> tuple[str, int]:
        name, arguments = s.function.name, s.arguments
        if name in self.ranks:
            head = symbols.symbol(name)
        elif name in COMBINING and len(arguments) == 1 and isinstance(terms := arguments[0], syntax.Comprehension):
            return f"{COMBINING[name]}_{{{self.listed(terms.bindings)}}} {self(terms.body, LARGE)}", LARGE
        elif name == "range" and len(arguments) == 1:
            (n,) = arguments
            last = str(n.value - 1) if isinstance(n, syntax.Number) else f"{self(n, SUM)} - 1"
            return enclosed(rf"0, \ldots, {last}", "{"), OPERAND
        elif name == "norm" and len(arguments) == 1:
            return self._call(syntax.Call(s.place, syntax.Name(s.place, "norm2"), arguments, s.keywords))
        elif (form := TYPESET.get(name)) and not s.keywords and len(re.findall("[#@][1-9]", form)) == len(arguments):
            text = re.sub("([#@])([1-9])", lambda m: self(arguments[int(m[2]) - 1], OPERAND * (m[1] == "@")), form)
            level = PRODUCT if r"\," in form else POWER if "^" in form else OPERAND
            return text, LARGE if form.startswith(r"\sum") else level
        else:
            head = rf"\operatorname{{{name}}}" if re.fullmatch("[A-Za-z0-9]+", name) else symbols.text(name)
        named = [f"{symbols.text(key)} = {self(value)}" for key, value in list(s.keywords.items())[:MOST_ITEMS]]
        return head + enclosed(", ".join(filter(None, [self.listed(arguments), *named]))), OPERAND

    def _operand(self, s: Syntax) -> str:
        match s:
            case syntax.String():
                return symbols.text(s.value)
            case syntax.Name():
                return (s.name not in self.ranks and CONSTANTS.get(s.name)) or symbols.symbol(s.name)
            case syntax.Attribute():
                return f"{self(s.operand, OPERAND)}.{symbols.text(s.name)}"
            case syntax.Slice():
                ends = [s.start, s.stop, s.step][: 2 + (s.step is not None)]
                return "{:}".join("" if end is None else self(end) for end in ends)
            case syntax.Index(operand=syntax.Name(name=name)):
                return symbols.symbol(name, self.listed(s.items))
            case syntax.Index():
                inner = self(s.operand) if isinstance(s.operand, syntax.Attribute) else enclosed(self(s.operand))
                return f"{inner}_{{{self.listed(s.items)}}}"
            case syntax.Display():
                return self._display(s)
            case syntax.Mapping():
                pairs = [rf"{self(key)} \mapsto {self(value)}" for key, value in zip(s.keys[:MOST_ITEMS], s.values)]
                return enclosed(", ".join(pairs + [r"\ldots"] * (len(s.keys) > MOST_ITEMS)), "{")
            case syntax.Binding():
                names = self.listed(s.names)
                holds = "" if s.condition is None else rf" : {self(s.condition)}"
                return rf"{enclosed(names) if len(s.names) > 1 else names} \in {self(s.domain)}{holds}"
        assert isinstance(s, syntax.Comprehension)
        return rf"{self(s.body)} \mid {self.listed(s.bindings)}"

    def _display(self, s: syntax.Display) -> str:
        shape, count, inner = [], 1, s
        while isinstance(inner, syntax.Display) and inner.bracket == "[" and inner.items:
            shape.append(str(len(inner.items)))
            count, inner = count * len(inner.items), inner.items[0]  # type: ignore[assignment]
        if count > MOST_ITEMS:
            return r"\left[ \cdots \right]_{" + r" \times ".join(shape) + "}"
        return enclosed(self.listed(s.items), s.bracket)


def _is_entrywise(product: str) -> bool:
    return r"\odot" in product or r"\cdot " in product
