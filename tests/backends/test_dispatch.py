"""Which engines a solve loads and asks, and what it takes to add one."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import plainopt as po
from plainopt.backends.driver.choice import BY_NAME, FOLDERS

ROOT = Path(__file__).parents[2]
DESCRIPTIONS = {*FOLDERS, "search.families", "search.method"}
TOY = """
import numpy as np

from plainopt.backends.numerics.job import Backend, Candidate, Status


class Toy(Backend):
    name, methods = "toy", ("ones",)

    def declines(self, job):
        return job.structure.nonconvex

    def solve(self, job, start):
        yield Candidate(Status.OPTIMAL, "ones", np.ones(job.structure.form.layout.size))


BACKEND = Toy()
"""


@pytest.mark.parametrize(
    ("text", "engines"),
    [
        (None, set()),
        ("var x[2] >= 0; maximize sum(x); subject to [1, 2] @ x <= 1", {"highs"}),
        ("var x[2]; minimize sum_squares([[1, 2], [3, 5]] @ x - [1, 2]) + norm1(x)", {"proximal"}),
        ("var x[2]; minimize sum_squares([[1, 2], [3, 5], [0, 1]] @ x - [1, 2, 3])", {"newton"}),
        ("var a, c start 1; minimize sum_squares(a * exp(-([0, 1, 2, 3] - c)^2) - [1, 3, 1, 0])", {"newton"}),
    ],
)
def test_a_solve_loads_only_its_own_engine(text, engines):
    solve = f"po.parse({text!r}).solve()" if text else ""
    code = f"import sys, plainopt as po\n{solve}\nprint(*sys.modules)"
    loaded = {
        name.removeprefix("plainopt.backends.")
        for name in subprocess.check_output([sys.executable, "-c", code], text=True).split()
        if name.startswith("plainopt.backends.")
    }
    assert {name.split(".")[0] for name in loaded - DESCRIPTIONS} - {"driver", "numerics"} == engines


def test_only_an_explanation_asks_the_engines_after_the_first_that_suits(monkeypatch):
    asked = []
    monkeypatch.setattr(BY_NAME["cvxpy"], "declines", asked.append)
    model = po.parse("var x >= 1; minimize x")
    assert (model.solve().backend, asked) == ("highs", [])
    assert model.explain().engines["cvxpy"] == "could take it, but others suit it better"
    assert asked


def test_a_new_backend_is_one_folder_and_one_line(tmp_path):
    package = shutil.copytree(ROOT / "app", tmp_path / "plainopt")
    for folder in ("backends", "dsl", "grammar"):
        shutil.copytree(ROOT / folder, package / folder)
    (package / "backends/toy").mkdir()
    (package / "backends/toy/__init__.py").write_text(TOY)
    choice = package / "backends/driver/choice.py"
    choice.write_text(choice.read_text("utf-8").replace("FOLDERS = (", 'FOLDERS = ("toy", '), "utf-8")

    def solved(least, *flags):
        (tmp_path / "m.opt").write_text(f"var x; minimize (x - {least})^2 + 1")
        command = [sys.executable, "-m", "plainopt", tmp_path / "m.opt", "--json", *flags]
        run = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True)
        return json.loads(run.stdout)

    assert solved(1, "--explain")["engines"]["toy"].startswith("chosen")
    assert solved(1, "--method", "ones")["status"] == "optimal"
    assert solved(2, "--backend", "toy")["status"] == "feasible"  # The check refuses its claim.
    assert solved(2)["variables"]["x"] == pytest.approx(2)  # And `auto` then turns to another engine.
