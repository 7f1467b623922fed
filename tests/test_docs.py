import re
from pathlib import Path

import pytest

import plainopt as po

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("text", [text for page in PAGES for text in snippets(page, "opt")])
def test_each_model_in_the_docs_is_solved(text):
    assert po.parse(text).solve().status in ("optimal", "locally_optimal", *["feasible"] * ("inliers" in text))


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page, "python")], ids=lambda page: page.name)
def test_the_python_on_each_page_runs(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec("".join(snippets(page, "python")), names := {})
    assert names["result"].status in ("optimal", "locally_optimal")


def test_links_lead_somewhere():
    links = [page.parent / link for page in PAGES for link in re.findall(r"\]\(([\w./]+)[#)]", page.read_text("utf-8"))]
    assert [link for link in links if not link.exists()] == []
