import runpy
from pathlib import Path

from plainopt.dsl.surface.table import FUNCTIONS

DOCS = Path(__file__).parents[3] / "docs"


def test_the_page_is_current():
    page = runpy.run_path(str(DOCS / "functions.py"))["page"]()
    assert (DOCS / "functions.md").read_text(encoding="utf-8") == page, "Run `python docs/functions.py`."


def test_every_function_has_its_line():
    assert not [name for name, (call, _) in FUNCTIONS.items() if not call.__doc__]
