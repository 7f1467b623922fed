"""The syntax of a model that was built in Python, from the record of what its code wrote."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any

from plainopt.dsl.core.tree import Node, Slot, Unknown, walk
from plainopt.dsl.core.values import Values, dense
from plainopt.dsl.notation.building import MOST_SHOWN, NOWHERE, Omitted, constraint, name, number, total
from plainopt.dsl.notation.text import Printer, as_text
from plainopt.dsl.surface import conversion, record
from plainopt.dsl.surface.expr import CONDITION, STRETCH, TEXT, Expr
from plainopt.dsl.surface.labels import Labels
from plainopt.dsl.surface.record import Statement
from plainopt.grammar import syntax
from plainopt.grammar.errors import ModelError
from plainopt.grammar.lexer import LOOKALIKES, RESERVED, WORD
from plainopt.grammar.postlexer import COMPARISONS, STATEMENT_WORDS
from plainopt.grammar.syntax import Syntax

MOST_INLINE, MOST_WRITTEN = 6, 10_000  # Entries of an array inside a formula, and in the text at all.
DEEPEST, MOST_REPEATED = 25, 12  # A deeper expression gets a `let`, and so does a longer one that is used twice.
TAKEN = {*RESERVED, *STATEMENT_WORDS, "default", "inf", "true", "false", "None"}


class Transcript:
    """Without `values`, the params' data, it is only to be looked at. Unless `whole`, it has the first constraints."""

    def __init__(self, written: Sequence[Statement], values: Values | None = None, *, whole: bool = True) -> None:
        self.values = values
        self.statements: list[Syntax] = []
        self.spellings: dict[Node, Syntax] = {}  # Of the params and the nonlinear expressions.
        self.renamed: dict[str, str] = {}
        self._large: list[tuple[syntax.Name, Any]] = []
        self._own: list[syntax.Name] = []
        self._set_names: list[syntax.Name] = []
        self._made: list[tuple[syntax.Name, str]] = []
        self._sets: dict[tuple[Any, ...], syntax.Name] = {}
        self._set_by_id: dict[int, Syntax] = {}
        self._needed = set(TAKEN)
        self._titles = {s.name for s in written if s.kind == "constraint" and s.name}
        self._sums: set[int] = set()  # Those that belong to one record alone.
        self._uses: Counter[int] = Counter()
        self._built: dict[int, tuple[Syntax, int, int]] = {}  # By a record's id: its syntax, depth and size.
        limits = [statement for statement in written if statement.kind == "constraint"]
        omitted = 0
        if not whole:
            shown, omitted = _first_links(limits)
            written = [s for s in written if s.kind not in ("constraint", "show")] + shown
        self._count([statement.parts for statement in written])
        order = ("set", "param", "var", "objective", "constraint", "show")
        for statement in sorted(written, key=lambda statement: order.index(statement.kind)):
            getattr(self, f"_{statement.kind}")(statement)
        self.statements += [Omitted(NOWHERE, syntax.Constraint, omitted)] * bool(omitted)
        first = (syntax.Set, syntax.Param)
        self.statements.sort(key=lambda s: first.index(type(s)) if type(s) in first else len(first))
        self._settle_names()

    def text(self) -> str:
        notes = [f"# {new} stands for {old!r}.\n" for old, new in self.renamed.items()]
        if self._large:
            notes.append(f"# Too large to write out: {', '.join(self.large)}. Solve with data=model.large_data().\n")
        exponents = all(word.name != "e" for word in self._own)
        return "".join(notes) + as_text(self.statements, Printer(exponents=exponents))

    @property
    def large(self) -> dict[str, Any]:
        """The arrays that are declared without their values."""
        return {word.name: value for word, value in self._large}

    def _declared(self, word: str | None) -> syntax.Name:
        self._own.append(found := name(str(word)))
        return found

    def _fresh(self, letters: str) -> syntax.Name:
        self._made.append((found := name(""), letters))
        return found

    def _settle_names(self) -> None:
        """Last, when it is known which of the language's own names the text needs."""
        taken = set(self._needed)
        self._own += self._set_names  # In Python a set may share a name, and then it is the one to give way.
        if self.values is not None:
            unfit = []
            for word in self._own:
                if word.name in taken or _identifier(word.name) != word.name:
                    unfit.append(word)
                taken.add(word.name)
            for word in unfit:
                self.renamed[word.name] = word.name = _unused(_identifier(word.name), taken)
        taken |= {word.name for word in self._own}
        supplies: dict[str, Iterator[str]] = {}
        for word, letters in self._made:
            names = supplies.setdefault(letters, chain(letters, map(f"{letters[0]}{{}}".format, count(1))))
            word.name = next(candidate for candidate in names if candidate not in taken)
            taken.add(word.name)

    def _title(self, word: str | None) -> str | None:
        if word is None or self.values is None or (_identifier(word) == word and word not in TAKEN):
            return word
        return _unused(_identifier(word) + "_" * (_identifier(word) in TAKEN), self._titles)

    # Statements.

    def _set(self, s: Statement) -> None:
        self._set_names.append(word := name(str(s.name)))
        self._set_by_id[id(s.parts)] = self._labels(s.parts, word)

    def _param(self, s: Statement) -> None:
        written, node, absent, kind, words, default = s.parts
        self._built[id(written)] = (word := self._declared(s.name)), 1, 1
        self.spellings[node] = word
        value = None
        if self.values is not None and not absent:
            value = words if kind == TEXT else self.values.stored(node)
        sizes = self._sizes(s.shape, s.axes) or (None if self.values else [])
        self._datum(word, value, kind, sizes, None if default is None else number(default))

    def _var(self, s: Statement) -> None:
        written, given, flags = s.parts
        self._built[id(written)] = (word := self._declared(s.name)), 1, 1
        lower, upper, start = (None if value is None else self._syntax(value) for value in given)
        declared = syntax.Declared(NOWHERE, word, self._sizes(s.shape, s.axes))
        self.statements.append(syntax.Var(NOWHERE, [declared], lower, upper, start, list(map(name, flags))))

    def _objective(self, s: Statement) -> None:
        value, maximize = s.parts
        title = self._title(s.name or None)
        self.statements.append(syntax.Objective(NOWHERE, maximize, name(title) if title else None, self._syntax(value)))

    def _constraint(self, s: Statement) -> None:
        labels, together, links = s.parts
        sides = [(self._syntax(left), operator, self._syntax(right)) for left, operator, right in links]
        if together and self.values is not None:
            keys = [self._plain(label, "(") for label in labels]
            left, right = (syntax.Mapping(NOWHERE, keys, [side[k] for side in sides]) for k in (0, 2))
            self.statements.append(constraint(self._title(s.name), [left, right], [sides[0][1]]))
            return
        for label, (first, operator, second) in zip(labels, sides):
            parts = ", ".join(map(str, label if isinstance(label, tuple) else [label]))
            title = s.name if s.name is None or label is None else f"{s.name}[{parts}]"
            self.statements.append(constraint(self._title(title), [first, second], [operator]))

    def _show(self, s: Statement) -> None:
        value = self._syntax(s.parts)
        # It may share a param's name, and comes too late to hide a function from anything but another `show`.
        shared = next((word for word in self._own if word.name == s.name), None)
        self.statements.append(syntax.Show(NOWHERE, shared or self._declared(s.name), value))

    # Data.

    def _sizes(self, shape: Sequence[int], axes: Sequence[Any]) -> list[Syntax] | None:
        return [self._set_of(a) if isinstance(a, Labels) else number(n) for n, a in zip(shape, axes)] or None

    def _set_of(self, labels: Labels) -> Syntax:
        if id(labels) not in self._set_by_id:
            self._set_by_id[id(labels)] = self._labels(labels, None)
        return self._set_by_id[id(labels)]

    def _labels(self, labels: Labels, word: syntax.Name | None) -> Syntax:
        members = labels.members()
        if labels.positional:
            value = self._call("range", [number(len(labels))])
        elif word is None and (known := self._sets.get(tuple(members))):
            return known
        elif (
            len(members) > 3 and type(members[0]) is int and members == [*range(members[0], members[0] + len(members))]
        ):
            value = syntax.Binary(NOWHERE, "..", self._plain(members[0]), self._plain(members[-1]))
        else:
            shown = members if self.values or len(members) <= MOST_SHOWN else members[:MOST_SHOWN] + members[-1:]
            value = syntax.Display(NOWHERE, "{", [self._plain(member, "(") for member in shown])
        if word is None and labels.positional:
            return value
        self.statements.append(syntax.Set(NOWHERE, word := word or self._fresh("STUV"), value))
        if not labels.positional:
            self._sets.setdefault(tuple(members), word)
        return word

    def _datum(
        self, word: syntax.Name, value: Any, kind: str, sizes: list[Syntax] | None, default: Syntax | None = None
    ) -> None:
        written = None
        if value is not None:
            entries = value.shape[0] * value.shape[1] if value.ndim == 2 else value.size
            if kind == CONDITION and (dense_value := dense(value)).dtype != bool and (dense_value >= 0).all():
                value = dense_value == 1
            if entries > MOST_WRITTEN:
                self._large.append((word, value))
            else:
                written = self._array(value)
        self.statements.append(syntax.Param(NOWHERE, syntax.Declared(NOWHERE, word, sizes), written, default))

    def _array(self, value: Any) -> Syntax:
        if 0 in value.shape:
            return self._call("zeros", list(map(number, value.shape)))
        return self._plain(dense(value).tolist())

    def _plain(self, value: Any, bracket: str = "[") -> Syntax:
        if isinstance(value, (list, tuple)):
            return syntax.Display(NOWHERE, bracket, [self._plain(item) for item in value])
        if isinstance(value, str):
            return syntax.String(NOWHERE, str(value))
        if value is None or isinstance(value, bool):
            return name({None: "None", True: "true", False: "false"}[value])
        if isinstance(value, complex):
            self._needed.add("j")  # Beside a `j`, `2j` is refused as ambiguous.
        return number(value.item() if hasattr(value, "item") else value)

    def _constant(self, x: Expr) -> Syntax:
        if any(isinstance(node.op, (Slot, Unknown)) for node in walk([x.node])):
            raise ModelError(
                "An expression of this model was not made by its operators and functions, and cannot be written out.",
                "Use a list or a dict of expressions in place of a pandas object that holds them.",
            )
        value = conversion.labels_in(x).labels() if x.kind == TEXT else Values().stored(x.node)
        kept = [k for k, axis in enumerate(x.axes) if axis is not STRETCH]
        shape, axes = [x.shape[k] for k in kept], [x.axes[k] for k in kept]
        value = value.reshape(shape) if len(kept) < x.ndim else value
        small, found = x.node.size <= MOST_INLINE, None
        if not any(isinstance(axis, Labels) for axis in axes) and small and (kept or not x.ndim):
            found = self._array(value == 1 if x.kind == CONDITION else value)
        else:
            found = self._fresh("ABCDFGHKLM" if len(shape) > 1 else "bcdfghpquvw")
            self._datum(found, value if self.values or small else None, x.kind, self._sizes(shape, axes))
        if len(kept) == x.ndim:
            return found
        whole = syntax.Slice(NOWHERE, None, None, None)
        return syntax.Index(NOWHERE, found, [name("None") if axis is STRETCH else whole for axis in x.axes])

    # Expressions.

    def _count(self, pending: list[Any]) -> None:
        while pending:
            if type(part := pending.pop()) is tuple:
                self._uses[id(part)] += 1
                if self._uses[id(part)] == 1:
                    pending += part

    def _syntax(self, root: Any) -> Syntax:
        """In a loop, since a sum that Python's `sum` has built is as deep as it is long."""
        pending = [root]
        while pending:
            written = pending[-1]
            if type(written) is not tuple or id(written) in self._built:
                pending.pop()
            elif waiting := [p for p in written[1] if type(p) is tuple and id(p) not in self._built]:
                if isinstance(written[1][0], Expr):  # So that arrays are named from left to right.
                    self._part(written[1][0])
                pending += waiting[::-1]
            else:
                self._built[id(written)] = self._joined(pending.pop())
        return self._part(root)[0]

    def _part(self, written: Any) -> tuple[Syntax, int, int]:
        if isinstance(written, Expr) and id(written) not in self._built:
            self._built[id(written)] = self._constant(written), 1, 1
        if type(written) is tuple or isinstance(written, Expr):
            return self._built[id(written)]
        return self._set_of(written) if isinstance(written, Labels) else self._plain(written), 1, 1

    def _joined(self, written: tuple[str, tuple[Any, ...], Node | None]) -> tuple[Syntax, int, int]:
        operation, operands, node = written
        if operation == record.NAME:
            raise ModelError(f"`{operands[0]}` belongs to another model.", "Make all of them with one `Model`.")
        parts = [self._part(operand) for operand in operands]
        depth, size = 1 + max((part[1] for part in parts), default=0), 1 + sum(part[2] for part in parts)
        items = [part[0] for part in parts]
        found: Syntax
        if operation in ("+", "-") and len(items) == 2:
            first, second = items
            alone = self._uses[id(operands[0])] == 1 and id(first) in self._sums and operands[0][0] in ("+", "-")
            term = second if operation == "+" else syntax.Unary(NOWHERE, "-", second)
            if isinstance(first, syntax.Sum) and alone:  # It grows in place, or a long sum would take quadratic time.
                first.terms.append(term)
                self.spellings.pop(operands[0][2], None)
                found, depth = first, max(parts[0][1], parts[1][1] + 2)
            else:
                # Python's `sum` begins with 0.
                found = term if type(operands[0]) is float and operands[0] == 0 else total([first, term])
                if found is term:
                    self._sums.discard(id(term))
                else:
                    self._sums.add(id(found))
        else:
            found = self._applied(operation, operands, items)
        if node is not None:
            self.spellings.setdefault(node, found)
        repeated = self._uses[id(written)] > 1 and size > MOST_REPEATED
        if (repeated or depth > DEEPEST) and operation not in (record.KEYWORD, record.SLICE, record.EACH):
            self.statements.append(syntax.Let(NOWHERE, word := self._fresh("rstz"), None, None, found))
            return word, 1, 1
        return found, depth, size

    def _applied(self, operation: str, operands: Sequence[Any], items: list[Syntax]) -> Syntax:
        match operation:
            case "-":
                return syntax.Unary(NOWHERE, "-", items[0])
            case "not":
                return syntax.Unary(NOWHERE, "not", items[0])
            case "*" | "/" | "%" | "@" | "^" | "and" | "or":
                return syntax.Binary(NOWHERE, operation, *items)
            case ".T":
                return syntax.Attribute(NOWHERE, items[0], "T")
            case "'":
                return syntax.Transposed(NOWHERE, items[0], True)
            case record.KEYWORD:
                return items[1]
            case record.LIST | record.EACH | record.TUPLE:
                return syntax.Display(NOWHERE, "(" if operation == record.TUPLE else "[", items)
            case record.MAPPING:
                return syntax.Mapping(NOWHERE, items[::2], items[1::2])
            case record.SLICE:
                return syntax.Slice(NOWHERE, *(None if end is None else item for end, item in zip(operands, items)))
            case record.INDEX:
                return syntax.Index(NOWHERE, items[0], list(map(self._subscript, operands[1:], items[1:])))
            case _ if operation in COMPARISONS:
                return syntax.Comparison(NOWHERE, items, [operation])
        kinds = [operand[0] if type(operand) is tuple else None for operand in operands]
        arguments = [item for kind, item in zip(kinds, items) if kind != record.KEYWORD]
        keywords = {o[1][0]: item for kind, o, item in zip(kinds, operands, items) if kind == record.KEYWORD}
        if kinds[:1] == [record.EACH] and isinstance(terms := items[0], syntax.Display):
            if operation == "sum":
                return total(terms.items)
            if operation in ("max", "min"):
                return self._call(operation, terms.items) if len(terms.items) > 1 else terms.items[0]
            if operation in ("mean", "prod"):
                keywords["axis"] = number(0)
        return self._call(operation, arguments, keywords)

    def _subscript(self, written: Any, item: Syntax) -> Syntax:
        """Only an index that is written out may count from the end."""
        if isinstance(written, Expr) and written.kind != TEXT and isinstance(item, syntax.Name) and self.values:
            positions = Values()(written.node)
            if not any(written.axes) and (positions < 0).any():
                return self._array(positions)
        return item

    def _call(self, function: str, arguments: list[Syntax], keywords: dict[str, Syntax] | None = None) -> Syntax:
        self._needed.add(function)
        return syntax.Call(NOWHERE, name(function), arguments, keywords or {})


def _first_links(constraints: Sequence[Statement]) -> tuple[list[Statement], int]:
    """The first comparisons, and how many others there are."""
    shown, room, others = [], MOST_SHOWN, 0
    for statement in constraints:
        labels, together, links = statement.parts
        if room:
            shown.append(statement._replace(parts=(labels[:room], together, links[:room])))
        others, room = others + max(len(links) - room, 0), max(room - len(links), 0)
    return shown, others


def _identifier(word: str) -> str:
    if word.isidentifier() and WORD.fullmatch(word) and word.translate(LOOKALIKES) == word:
        return word
    plain = unicodedata.normalize("NFKC", word).translate(LOOKALIKES)
    letters = "".join(c if WORD.fullmatch(c) and f"_{c}".isidentifier() else "_" for c in plain)
    letters = re.sub("_+", "_", letters).strip("_")
    return letters if letters.isidentifier() else f"_{letters}"


def _unused(word: str, taken: set[str]) -> str:
    found = next(c for c in chain([word, f"{word}_"], map(f"{word}_{{}}".format, count(2))) if c not in taken)
    taken.add(found)
    return found
