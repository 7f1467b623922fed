"""Each page is followed as a reader would follow it, block by block, in a folder that holds a copy of `examples`.

An `opt` block is solved, unless its first line is `# NAME.opt` and a later block names that file. A command must end
with 0, or with the N of its comment `# Exit status N`. A `text` or `json` block that comes next after a block that ran
quotes its output: see `is_quoted`.
"""

import io
import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path

import pytest

import plainopt as po
from plainopt.backends.driver import BACKENDS
from plainopt.command import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
# Installing needs a registry, and the benchmarks take minutes: tests/test_benchmarks.py runs them at a small size.
NOT_RUN = re.compile(r"python3 -m venv |pip install |python -m benchmarks")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def read(page):
    return (ROOT / page).read_text("utf-8")


def is_same(quoted, printed):
    """Apart from spacing, and from the last digits, which differ between machines."""
    ours, theirs = (NUMBER.split(" ".join(line.split())) for line in (quoted, printed))
    if ours[-1].endswith("…"):
        ours[-1] = ours[-1].removesuffix("…")
        theirs = theirs[: len(ours)]
        theirs[-1] = theirs[-1][: len(ours[-1])]
    return ours[::2] == theirs[::2] and all(
        math.isclose(float(a), float(b), rel_tol=1e-4, abs_tol=1e-8) for a, b in zip(ours[1::2], theirs[1::2])
    )


def is_quoted(quotation, output):
    """The lines come in this order, though others may come between. `…` stands for the rest of a line."""
    printed = iter(output.splitlines())
    # Times are never the same twice.
    lines = [re.sub(r"[\d.]+ s$", "…", line) for line in quotation.splitlines() if line.strip(" …")]
    return all(any(is_same(line, other) for other in printed) for line in lines)


def is_part(quoted, whole):
    if isinstance(quoted, dict):
        return all(key in whole and is_part(value, whole[key]) for key, value in quoted.items())
    return is_same(json.dumps(quoted), json.dumps(whole))


class Reader:
    """Has a method for each language, which prints what the reader would see."""

    def __init__(self, monkeypatch):
        self.monkeypatch, self.names, self.shell = monkeypatch, {}, None

    def opt(self, text, rest):
        if named := re.match(r"# (\S+\.opt)\b", text):
            Path(named[1]).write_text(text, "utf-8")
            if any(named[1] in code for _, code in BLOCK.findall(rest)):
                return
        result = po.parse(text).solve()
        assert result.status in ("optimal", "locally_optimal", *["feasible"] * ("inliers" in text)), text
        print(result)

    def python(self, code, _):
        if code.startswith("%load_ext"):
            from IPython.core.interactiveshell import InteractiveShell
            from traitlets.config import Config

            self.monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # The shell replaces it.
            config = Config({"HistoryManager": {"enabled": False}})
            self.shell = InteractiveShell(config=config, ipython_dir=str(Path.cwd()))
            self.shell.display_formatter.active_types = ["text/plain"]
        if self.shell:
            self.shell.ex(self.shell.transform_cell(code))
        else:
            exec(code, self.names)

    def sh(self, script, _):
        for line in script.replace("\\\n", "").splitlines():
            if (words := shlex.split(line, comments=True)) and not NOT_RUN.match(line):
                expected = re.search(r"# (?:Exit status|退出状态) (\d)", line)
                assert self.command(line, words) == int(expected[1] if expected else 0), line

    def command(self, line, words):
        if words[0] == "solve" and not {"|", "<", ">", "&&"} & set(words):
            return main(words[1:])
        functions = f'python() {{ {shlex.quote(sys.executable)} "$@"; }}; solve() {{ python -m plainopt "$@"; }}'
        done = subprocess.run(["sh", "-c", f"{functions}; {line}"], capture_output=True, encoding="utf-8")
        print(done.stdout + done.stderr)
        return done.returncode


@each_page
def test_each_snippet_runs_and_prints_what_is_quoted(page, tmp_path, monkeypatch):
    text, reader, output = read(page), Reader(monkeypatch), None
    if BLOCK.search(text):
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("COLUMNS", "120")
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        assert language in ("opt", "python", "sh", "text", "json", "latex", "math"), f"Name the language of:\n{code}"
        if hasattr(reader, language):
            with redirect_stdout(printed := io.StringIO()), redirect_stderr(printed):
                getattr(reader, language)(code, text[block.end() :])
            output = printed.getvalue() or output
        elif output and language == "text":
            assert is_quoted(code, output), f"The page quotes\n{code}\nbut the output is\n{output}"
            output = None
        elif output and language == "json":
            assert is_part(json.loads(code), json.loads(output.splitlines()[-1])), output
            output = None


@pytest.mark.parametrize(
    ("quotation", "holds"),
    [("a  1.00001\nc 3", True), ("b 2 …", True), ("c 3\na 1", False), ("a 1.01", False), ("b 2", False), ("d…", False)],
)
def test_a_wrong_quotation_is_noticed(quotation, holds):
    assert is_quoted(quotation, "a 1\nb 2 in 5 s\nc 3") == holds


@cache
def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", read(page)))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        yield Path(os.path.normpath(page.parent / path)) if path else page, anchor


@each_page
def test_links_lead_somewhere(page):
    assert [(to, at) for to, at in links(page) if not to.exists() or (at and at not in anchors(to))] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {to for to, _ in links(PAGES[0])} == set()


def test_the_index_of_examples_is_complete():
    folder = ROOT / "examples"
    shipped = {*folder.rglob("*.opt"), *folder.glob("*.ipynb")}
    assert shipped - {to for to, _ in links(folder / "README.md")} == set()


def test_every_argument_of_the_command_is_described(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    flags, page = set(re.findall(r"--[\w-]+", capsys.readouterr().out)), read("docs/command.md")
    assert len(flags) > 15
    assert {flag for flag in flags if f"`{flag}" not in page and f"`{flag[2:].replace('-', '_')}`" not in page} == set()


def test_every_method_is_described():
    manual = "".join(map(read, PAGES))
    assert [method for backend in BACKENDS for method in backend.methods if f"`{method}`" not in manual] == []


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("var x >= 0; maximize x; s.t. x <= 1", []),
        ("var x >= 0; maximize x; s.t. x <= 1", ["--explain"]),
        ("var x integer; maximize x; s.t. 2x <= 3", []),
        ("var x >= 2; maximize x; s.t. x <= 1", []),
        ("var x; maximize x", []),
        ("var k; minimize sum_squares(exp(k * [1, 2, 3]) - [3, 7, 20])", ["--history", "--starts", "2"]),
        ("minimize x", []),
    ],
)
def test_every_key_of_the_json_is_described(text, options, tmp_path, capsys):
    (model := tmp_path / "m.opt").write_text(text)
    main([str(model), "--json", *options])
    found = json.loads(capsys.readouterr().out)
    parts = [found, found.get("check"), found.get("statistics"), *found.get("minima", ()), *found.get("history", ())]
    page = read("docs/command.md").partition("## JSON")[2]
    if "--explain" in options:
        page += read("docs/explain.md")
    assert {key for part in parts for key in part or () if f"`{key}`" not in page} == set()
