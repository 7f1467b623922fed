"""Linear models in MPS and LP files, which HiGHS reads and writes."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from plainopt.backends.highs.program import linear_program, loaded
from plainopt.backends.numerics.job import Job
from plainopt.dsl.core.values import Facts
from plainopt.dsl.model.builder import Builder, Link
from plainopt.dsl.surface import conversion
from plainopt.dsl.surface.expr import Expr, Relation
from plainopt.dsl.surface.labels import Labels
from plainopt.grammar.errors import ModelError
from plainopt.plan import Plan
from plainopt.saving.targets import check_target, replacing

SUFFIXES = (".mps", ".lp")
UNSAFE = re.compile(r"[^\w(),.]")  # Both formats end a name at a space, and LP files at an operator or a bracket.
LP_WORDS = re.compile(
    r"[\d.].*|(e[\d.]|inf|nan).*|(min|max)(imi[sz]e|imum)?|s\.?t\.?|subject|such|bounds?|free|gen(erals?)?|integers?"
    r"|bin(ary|aries)?|semis?|sos|end|name|rows|columns|rhs|ranges|obj|objsense|endata",
    re.IGNORECASE,
)
HARMLESS = ("fixed format", "spaces", "inconsistent bounds", "free format")


def read_linear(text: str, path: Path) -> tuple[Any, list[str]]:
    """HiGHS's model, and its warnings. It gets the text in a file of its own, since it knows no encodings."""
    import highspy

    highs, log = highspy.Highs(), []
    highs.setOptionValue("log_to_console", False)
    highs.setOptionValue("small_matrix_value", 1e-12)
    highs.cbLogging.subscribe(lambda event: log.append(" ".join(event.message.split())))
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder) / f"model{path.suffix.lower()}").write_text(text + "\n", "utf-8")
        failed = highs.readModel(str(copy)) == highspy.HighsStatus.kError
    said = [
        line.partition(":")[2].strip().replace(str(copy), path.name)
        for line in log
        if line.startswith(("WARNING", "ERROR"))
    ]
    said = [line for line in said if not any(word in line.lower() for word in HARMLESS)]
    lost = [line for line in said if re.search(r"ignored(?! 0 )", line) and "|value|" not in line]
    ended = re.search(r"^\s*(ENDATA|end)\b", text, re.IGNORECASE | re.MULTILINE)
    if failed or lost or not ended or not highs.getNumCol():
        why = (lost or said or ["it has no variables" if ended else "it stops before its last line, ENDATA or End"])[0]
        raise ModelError(
            f"{path.name} is no whole {path.suffix[1:].upper()} file: {why}.", "Mend it, or export it again."
        )
    return highs.getModel(), said


def built(model: Any, warnings: list[str], facts: Facts) -> Builder:
    """The columns are one or two vectors, and the rows of each kind one constraint, labelled by their names."""
    from scipy import sparse

    lp, builder = model.lp_, Builder(facts)
    kinds = np.array([kind.name for kind in lp.integrality_] or ["kContinuous"] * lp.num_col_)
    if any(kind.startswith("kSemi") for kind in set(kinds)):
        raise ModelError(
            "The file has semi-continuous variables, which plainopt has not.", "Model them with binary ones."
        )
    columns, rows = _labels(lp.col_names_, lp.num_col_, "c"), _labels(lp.row_names_, lp.num_row_, "r")
    costs, lower, upper = map(np.array, (lp.col_cost_, lp.col_lower_, lp.col_upper_))
    stored = lp.a_matrix_
    matrix = sparse.csc_array((stored.value_, stored.index_, stored.start_), (lp.num_row_, lp.num_col_))
    parts = [
        (chosen, builder.variable(name, [columns.take(chosen)], (lower[chosen], upper[chosen], None), flags))
        for name, flags, mask in (
            ("columns", [], kinds == "kContinuous"),
            ("integers", ["integer"], kinds != "kContinuous"),
        )
        if len(chosen := np.flatnonzero(mask))
    ]

    def times(coefficients: Any) -> Expr:
        terms = [conversion.expression(coefficients[..., chosen]) @ x for chosen, x in parts]
        return sum(terms[1:], terms[0])

    objective = times(costs) + lp.offset_
    if (hessian := model.hessian_).dim_:
        half = sparse.csc_array((hessian.value_, hessian.index_, hessian.start_), (lp.num_col_,) * 2)
        half = half - sparse.diags_array(half.diagonal() / 2)  # It holds one triangle.
        objective = objective + times(sparse.eye_array(lp.num_col_, format="csc")) @ times(half)
    builder.source.warnings += warnings
    builder.objective(objective, lp.sense_.name == "kMaximize")
    least, most = np.array(lp.row_lower_), np.array(lp.row_upper_)
    above, below, equal = np.isfinite(least), np.isfinite(most), least == most
    kinds_of_row = {"==": equal, "<=": below & ~above, ">=": above & ~below, "ranged": above & below & ~equal}
    for kind, mask in kinds_of_row.items():
        if len(chosen := np.flatnonzero(mask)):
            left = (row := times(matrix[chosen, :])).with_node(row.node, (rows.take(chosen),))
            links = [Link(Relation(left, ">=", least[chosen]), 0), Link(Relation(left, "<=", most[chosen]), 1)]
            builder.constraint(
                kind,
                links if kind == "ranged" else [Link(Relation(left, kind, (least if kind == ">=" else most)[chosen]))],
            )
    return builder


def _labels(names: list[str], count: int, stem: str) -> Labels:
    return Labels.of(names if len(set(names)) == count else [f"{stem}{k}" for k in range(count)])


def export(plan: Plan, job: Job, path: Path) -> None:
    """Constraints keep their direction and the objective its sense. Piecewise-linear atoms add rows and columns."""
    import highspy

    check_target(path, SUFFIXES)
    structure, naming = plan.structure, plan.naming
    if structure.kind != "lp":
        raise ModelError(
            f"Only linear models can be exported, and this one's class is {structure.kind}.", "Keep it as .opt."
        )
    program, sign = linear_program(job), -1 if structure.problem.maximize else 1
    columns: list[str] = []
    rows: list[str] = []
    turned = np.zeros(len(program.most), bool)
    for c in structure.form.coordinates:
        own = c.node is c.variable.node
        columns += (
            naming.entries(c.variable.id, np.arange(c.node.size))
            if own
            else [naming.whole(c.variable.id)] * c.node.size
        )
    for condition in structure.form.conditions:
        turned[len(rows) : len(rows) + condition.argument.size] = condition.factor == sign
        rows += naming.entries(condition.id, np.arange(condition.argument.size))
    program = program._replace(
        costs=sign * program.costs + 0.0,
        offset=sign * program.offset + 0.0,
        values=np.where(turned[program.rows], -program.values, program.values),
        least=np.where(turned, -program.most, program.least) + 0.0,
        most=np.where(turned, -program.least, program.most) + 0.0,
    )
    highs = loaded(program)
    lp = highs.getLp()
    lp.sense_ = highspy.ObjSense.kMaximize if sign < 0 else highspy.ObjSense.kMinimize
    ascii_only = path.suffix.lower() == ".lp"
    lp.col_names_, lp.row_names_ = (
        _safe(columns, lp.num_col_, "x", ascii_only),
        _safe(rows, lp.num_row_, "r", ascii_only),
    )
    highs.passModel(lp)
    with replacing(path) as draft:
        draft.touch()
        # HiGHS does not notice a full disk.
        if highs.writeModel(str(draft)) == highspy.HighsStatus.kError or draft.read_bytes().split()[-1:] not in (
            [b"ENDATA"],
            [b"end"],
        ):
            raise OSError("HiGHS could not write all of it")


def _safe(names: list[str], count: int, stem: str, ascii_only: bool) -> list[str]:
    """Distinct names that the format can hold, as near to the user's as may be."""
    found: dict[str, None] = {}
    for k in range(count):
        name = (
            UNSAFE.sub("_", names[k].replace(", ", ",").replace("[", "(").replace("]", ")"))[:200]
            if k < len(names)
            else ""
        )
        name = (
            f"{stem}{k}"
            if not name or (ascii_only and not name.isascii())
            else f"_{name}"
            if LP_WORDS.fullmatch(name)
            else name
        )
        while name in found:
            name += f"_{k}"
        found[name] = None
    return list(found)
