"""What a solve returns. `answers` makes it; `errorbars` and `margins` are its parts that are computed on first use."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from plainopt.backends.numerics.job import Status
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node
from plainopt.dsl.surface.expr import Expr
from plainopt.grammar.errors import ModelError, nearest
from plainopt.layouts import Entries, grouped
from plainopt.result.errorbars import ErrorBars
from plainopt.result.margins import Margins
from plainopt.scene import Scene

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1
KEYS = {  # Those that its JSON object may have.
    *("format", "status", "class", "form", "backend", "method", "objective", "bound", "gap", "variables", "shown"),
    *("duals", "slack", "reduced_costs", "ranges", "conflict", "loosening", "ray", "stderr", "statistics", "minima"),
    *("history", "check", "iterations", "seconds", "warnings", "message", "file", "line", "column"),
}


@dataclass(eq=False, repr=False)
class Result:
    """`result["x"]` is a variable or a shown value: a float, or an array in the order of its sets."""

    status: Status
    kind: str  # The problem's class: lp, least_squares, convex or nonlinear.
    form: str
    backend: str
    method: str
    objective: float | None
    check: dict[str, Any]
    iterations: int
    objective_name: str = ""
    maximize: bool = False
    bound: float | None = None
    gap: float | None = None
    seconds: float = 0.0
    minima: list[dict[str, Any]] | None = None
    solution: dict[str, Entries] = field(default_factory=dict)
    displayed: dict[str, Entries] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    names: dict[Node, str] = field(default_factory=dict)
    margins: Margins | None = None
    clashes: dict[str, int | None] | None = None  # The conflict's members, and their lines.
    loosening: dict[str, float] | None = None  # What to add to each limit, least in total, to make the model feasible.
    direction: dict[str, Entries] | None = None
    iterates: Sequence[tuple[dict[str, Any], dict[str, Entries]]] | None = None
    error_bars: ErrorBars | None = None
    trace: Sequence[tuple[float, float]] = ()
    scene: Scene | None = None
    error: ModelError | None = None

    @staticmethod
    def of_error(error: ModelError) -> Result:
        """Only its words and place are kept: a traceback would keep the data alive."""
        check = {"violation": None, "optimality": None, "source": "model"}
        bare = ModelError(error.cause, error.mend, error.place)
        return Result(Status.ERROR, "", "", "", "", None, check, 0, notes=[error.message], error=bare)

    def name_of(self, key: str | Expr) -> str:
        name = self.names.get(key.node) if isinstance(key, Expr) else key
        if name is None:
            raise KeyError("this expression is neither a variable nor shown: add `m.show(name, expression)`")
        return name

    def entries(self, key: str | Expr) -> Entries:
        if (name := self.name_of(key)) in self:
            return self.solution[name] if name in self.solution else self.displayed[name]
        if not self.solution:
            raise KeyError(f"`{name}` has no value, since the status is {self.status}")
        near = nearest(name, [*self.solution, *self.displayed])
        raise KeyError(f"the result has no `{name}`" + (f"; did you mean `{near}`?" if near else ""))

    def __getitem__(self, key: str | Expr) -> Any:
        return self.entries(key).python()

    def __contains__(self, name: str) -> bool:
        return name in self.solution or name in self.displayed

    @property
    def variables(self) -> dict[str, Any]:
        return _python(self.solution)

    @property
    def shown(self) -> dict[str, Any]:
        return _python(self.displayed)

    @cached_property
    def duals(self) -> dict[str, Any]:
        """By constraint: the change of the objective for each unit that is added to the right side."""
        return grouped(self.margins.duals, json=False) if self.margins else {}

    @cached_property
    def slack(self) -> dict[str, Any]:
        """An LP's unused room, by constraint."""
        return grouped(self.margins.slack, json=False) if self.margins else {}

    @property
    def reduced_costs(self) -> dict[str, Any]:
        """By an LP's variable: the change of the objective for each unit by which it is pushed up from its bound."""
        return _python(self.margins.reduced_costs) if self.margins else {}

    @cached_property
    def ranges(self) -> dict[str, Any]:
        """`[low, high]` of an LP's costs, within which the plan holds, and of its limits, within which the duals do."""
        return grouped(self.margins.ranges, json=False) if self.margins else {}

    @property
    def conflict(self) -> list[str] | None:
        """When infeasible: constraints and bounds that cannot hold together, though any fewer of them can."""
        return None if self.clashes is None else list(self.clashes)

    @property
    def ray(self) -> dict[str, Any] | None:
        """When an LP is unbounded: a direction in which the variables can go on improving the objective."""
        return None if self.direction is None else _python(self.direction)

    @property
    def warnings(self) -> list[str]:
        return self.notes + (self.error_bars.warnings if self.error_bars else [])

    @property
    def stderr(self) -> dict[str, Any]:
        """A fit's standard errors, for variables and shown values; NaN where the data do not determine one."""
        return _python(self.error_bars.stderr) if self.error_bars else {}

    @property
    def covariance(self) -> Array | None:
        """Of a fit's unknowns, in the order of their declaration."""
        return self.error_bars.covariance if self.error_bars else None

    @property
    def correlation(self) -> Array | None:
        return self.error_bars.correlation if self.error_bars else None

    @property
    def statistics(self) -> dict[str, Any] | None:
        """A fit's `dof`, `sigma`, `r2`, `aic`, `bic`, and 95% `intervals`."""
        bars = self.error_bars
        return bars.summary | {"intervals": _python(bars.intervals)} if bars else None

    @property
    def history(self) -> list[dict[str, Any]] | None:
        """With `history=True`: the `objective`, `optimality`, `step` and `variables` of each iterate."""
        return None if self.iterates is None else [row | {"variables": _python(point)} for row, point in self.iterates]

    def to_pandas(self, name: str | Expr) -> Any:
        """A Series, or for two axes a DataFrame, with the labels as its index."""
        return self.entries(name).pandas(self.name_of(name))

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        if error := self.error:
            place = {"file": error.file, "line": error.line, "column": error.column}
            return {"format": FORMAT, "status": "error", "message": error.message} | place
        found: dict[str, Any] = {"format": FORMAT, "status": self.status.value, "class": self.kind, "form": self.form}
        found |= {"backend": self.backend, "method": self.method, "objective": _number(self.objective)}
        if self.gap is not None:
            found |= {"bound": _number(self.bound), "gap": _number(self.gap)}
        found |= {"variables": _json(self.solution), "shown": _json(self.displayed)}
        margins = self.margins
        found["duals"] = grouped(margins.duals, json=True) if margins else {}
        if margins and self.kind == "lp":
            found |= {"slack": grouped(margins.slack, json=True), "reduced_costs": _json(margins.reduced_costs)}
            found["ranges"] = grouped(margins.ranges, json=True)
        if self.clashes is not None:
            found |= {"conflict": self.conflict, "loosening": self.loosening}
        if self.direction is not None:
            found["ray"] = _json(self.direction)
        if bars := self.error_bars:
            found |= {
                "stderr": _json(bars.stderr),
                "statistics": _numbers(bars.summary) | {"intervals": _json(bars.intervals)},
            }
        if self.minima is not None:
            found["minima"] = self.minima
        if self.iterates is not None:
            found["history"] = [_numbers(row) | {"variables": _json(point)} for row, point in self.iterates]
        return found | {
            "check": _numbers(self.check),
            "iterations": self.iterations,
            "seconds": self.seconds,
            "warnings": self.warnings,
        }

    def save(self, path: str | os.PathLike[str], name: str | Expr | None = None) -> None:
        """Writes everything, or one variable or shown value, as .json, .csv, .xlsx, .npz or (one only) .npy or .png."""
        from plainopt.saving import save

        save(self, path, None if name is None else self.name_of(name))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Writes one HTML page with the model, the answer, its check and pictures. It needs no network."""
        from plainopt.page import write_report

        write_report(self, path)

    def plot(self) -> Figure:
        """The report's pictures, as one matplotlib figure."""
        from plainopt.pictures import as_figure, pictures_of

        return as_figure(pictures_of(self))

    def __getstate__(self) -> dict[str, Any]:
        """For pickling, as between processes. The model and its data stay behind."""
        return self.__dict__ | {"names": {}, "scene": None}

    def __str__(self) -> str:
        from plainopt.terminal import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from plainopt.page import as_tables

        return as_tables(self)

    def __repr__(self) -> str:
        return f"<plainopt result: {self.status}, objective {self.objective}>"


def _python(values: dict[str, Entries]) -> dict[str, Any]:
    return {name: entries.python() for name, entries in values.items()}


def _json(values: dict[str, Entries]) -> dict[str, Any]:
    return {name: entries.json() for name, entries in values.items()}


def _number(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _numbers(values: dict[str, Any]) -> dict[str, Any]:
    return {key: _number(value) for key, value in values.items()}
