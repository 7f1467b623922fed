"""Writes functions.md from the table of functions: `python docs/functions.py`."""

import inspect
from pathlib import Path

from plainopt.dsl.surface.table import FUNCTIONS
from plainopt.dsl.text.expressions import usage

PAGE = Path(__file__).with_suffix(".md")
OPENING = """# Functions

<!-- Written by functions.py from the functions' docstrings. Edit those, and run it again. -->

Each function has the same name in a model and in Python, as `po.<name>`, unless its line says otherwise. An argument
that ends in `=` is optional. `axis=` and `keepdims=` must be named; axes count from 0, and without `axis=` a reduction
takes all the entries.
"""
HEADINGS = {
    "elementwise": "Entry by entry",
    "piecewise": "Sizes, extremes and choices",
    "losses": "Robust losses",
    "reductions": "Sums and norms",
    "matrices": "Matrices",
    "rotations": "Matrices",
    "penalties": "Structured penalties",
    "transforms": "Linear operators",
    "building": "Building arrays",
}
OTHERS = "Sets and tables"


def page() -> str:
    sections: dict[str, list[str]] = {heading: [] for heading in (*HEADINGS.values(), OTHERS)}
    for name, (call, latex) in sorted(FUNCTIONS.items()):
        # A bar would end the table's cell.
        formula = latex.replace(r"\|", r"\Vert ").replace("|", r"\vert ").strip()
        meaning = " ".join((inspect.getdoc(call) or "").split()).replace("|", r"\|")
        heading = HEADINGS.get(call.__module__.rpartition(".")[2], OTHERS)
        sections[heading].append(f"| `{usage(name)}` | {formula and f'$`{formula}`$'} | {meaning} |\n")
    table = "| Usage | Formula | Meaning |\n| --- | --- | --- |\n"
    return OPENING + "".join(f"\n## {heading}\n\n{table}{''.join(rows)}" for heading, rows in sections.items())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
