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

from plainopt.saving import PAGES, check_target, replacing
from plainopt.scene import Scene
from plainopt.tables import Table, number, shortened, summary, tables

if TYPE_CHECKING:
    from plainopt.pictures import Picture
    from plainopt.result import Result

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


def _mathml(latex: str) -> Markup:
    """The library's own serialiser would let a `<` in text through as markup, so this one starts from its tree."""
    from latex2mathml.converter import convert_to_element

    root = convert_to_element(rf"\displaystyle {latex}")
    for element in root.iter():
        element.text = element.text and html.unescape(element.text)
    return Markup(ElementTree.tostring(root, "unicode", short_empty_elements=False))


def write_page(
    target: str | os.PathLike[str], scene: Scene | None, pictures: Iterable[Picture], **content: Any
) -> None:
    from plainopt.explain import engines_of, why_class
    from plainopt.pictures import as_svg

    content |= {"title": "Report", "formulas": [], "because": None, "engines": {}}
    if scene:
        plan, kept, choice = scene
        place = next((named.place for named in plan.source.names.values() if named.place), None)
        content["title"] = Path(place.file).name if place and not place.file.startswith("<") else "Report"
        content["formulas"] = [(lead, _mathml(latex), name) for lead, latex, name in plan.formulas()]
        content["because"] = plan.structure.kind, why_class(plan)
        content["engines"] = engines_of(plan, kept.options, choice) if choice else {}
    content["pictures"] = [(Markup(as_svg(picture)), picture.caption) for picture in pictures]
    page = _templates().get_template("report.html").render(content)
    with replacing(Path(target)) as draft:
        draft.write_text(page, "utf-8", "replace")


def write_report(result: Result, target: str | os.PathLike[str]) -> None:
    from plainopt.pictures import pictures_of

    check_target(Path(target), PAGES)
    lines = summary(result)
    lines.pop("Check", None)
    check = {
        key: None if result.check[key] is None else f"{result.check[key]:.1g}" for key in ("violation", "optimality")
    }
    check |= {
        "source": result.check["source"],
        "tolerance": result.scene and f"{result.scene.kept.options.tolerance:g}",
    }
    answer = _answer(lines, tables(result), result.warnings)
    write_page(target, result.scene, pictures_of(result), meaning=MEANINGS[result.status], check=check, **answer)
