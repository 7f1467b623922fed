"""HTML: the report's page, and a result's tables in a notebook. The templates escape all that they are given."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from plainopt.grammar.syntax import Syntax
from plainopt.saving.targets import PAGE, check_target, replacing
from plainopt.tables import Table, number, shortened, summary, tables

if TYPE_CHECKING:
    from plainopt.pictures import Picture
    from plainopt.result import Result
    from plainopt.sweeps.table import Sweep

MEANINGS = {
    "optimal": "No feasible point is better: this is proven, within the tolerance.",
    "locally_optimal": "No feasible point nearby is better. The model is not provably convex, so one far away may be.",
    "feasible": "This point meets the constraints, but it is not proven to be the best.",
    "infeasible": "No point meets all the constraints.",
    "unbounded": "The objective can be improved without end.",
    "limit": "The solve was stopped before it had an answer that passes the check. This is its best point.",
    "failed": "No answer passed the check.",
}


@cache
def _templates() -> Environment:
    loader = PackageLoader("plainopt")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def _answer(lines: Mapping[str, str], shown: Iterable[Table], warnings: Sequence[str]) -> dict[str, Any]:
    short = [table._replace(rows=shortened(list(table.rows), 200)) for table in shown]
    return {"summary": lines, "tables": short, "warnings": [number(warning) for warning in warnings]}


def in_notebook(lines: Mapping[str, str], shown: Iterable[Table], warnings: Sequence[str]) -> str:
    return _templates().get_template("notebook.html").render(_answer(lines, shown, warnings))


def as_tables(result: Result) -> str:
    return in_notebook(summary(result), tables(result), result.warnings)


def mathml(latex: str) -> Markup:
    """The library's own serialiser would let a `<` in text through as markup, so this one starts from its tree."""
    from latex2mathml.converter import convert_to_element

    root = convert_to_element(rf"\displaystyle {latex}")
    for element in root.iter():
        element.text = element.text and html.unescape(element.text)
    return Markup(ElementTree.tostring(root, "unicode", short_empty_elements=False))


def _write(target: Path, statements: Sequence[Syntax], pictures: Iterable[Picture], **content: Any) -> None:
    from plainopt.dsl.notation.slide import rows
    from plainopt.pictures import as_svg

    file = statements[0].place.file if statements else ""
    content["title"] = Path(file).name if file and not file.startswith("<") else "Report"
    content["formulas"] = [(lead, mathml(latex), name) for lead, latex, name in rows(statements, defaults=False)]
    content["pictures"] = [(Markup(as_svg(picture)), picture.caption) for picture in pictures]
    page = _templates().get_template("report.html").render({"meaning": "", "check": {}, "because": None} | content)
    with replacing(target) as draft:
        draft.write_text(page, "utf-8", "replace")


def write_sweep(sweep: Sweep, target: str | os.PathLike[str]) -> None:
    from plainopt.pictures import paths

    check_target(Path(target), PAGE)
    answer = _answer(sweep.summary(), sweep.tables(), sweep.notes())
    _write(Path(target), sweep.writing()[0] if sweep.writing else [], paths.pictures(sweep), **answer)


def write_report(result: Result, target: str | os.PathLike[str]) -> None:
    from plainopt.explain import engines_of, why_class
    from plainopt.pictures import pictures_of

    check_target(Path(target), PAGE)
    lines = {title: words for title, words in summary(result).items() if title != "Check"}
    content = _answer(lines, tables(result), result.warnings) | {"meaning": MEANINGS.get(result.status, "")}
    check = {key: f"{figure:.1g}" if isinstance(figure, float) else figure for key, figure in result.check.items()}
    statements: Sequence[Syntax] = []
    if result.scene:
        plan, kept, choice = result.scene
        statements, check["tolerance"] = plan.statements(), f"{kept.options.tolerance:g}"
        content |= {
            "because": (result.kind, why_class(plan)),
            "engines": engines_of(plan, kept.options, choice) if choice else {},
        }
    _write(Path(target), statements, pictures_of(result), check={"tolerance": None} | check, **content)
