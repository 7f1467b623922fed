"""The benchmarks of the examples, the cliffs and the files run, and their answers agree. No time is judged."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from benchmarks import cliffs, examples, files
from benchmarks.harness import EXAMPLES, SOLVED, Timing, preloaded, within

ROOT = Path(__file__).parents[1]


def test_every_example_has_an_entry():
    assert sorted(examples.ENTRIES) == sorted(path.stem for path in EXAMPLES.rglob("*.opt"))


def test_the_table_of_an_example():
    command = [sys.executable, "-X", "utf8", "-m", "benchmarks.examples", "ridge", "--size", "own", "--limit", "60"]
    run = subprocess.run([*command, "--command"], cwd=ROOT, capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr
    row = run.stdout.splitlines()[2]
    assert row.startswith("| ridge | own |")
    assert row.endswith("| agree |")


@pytest.mark.parametrize("name", ["lasso", "lad", "transport", "decay", "pca"])
def test_the_roads_agree(name):
    text, built, peer = (examples.runner(name, "own", road, seed=1)() for road in ("solve", "model", "peer"))
    assert {str(text.status), str(built.status)} <= set(SOLVED)
    assert [built.objective, peer] == pytest.approx([text.objective] * 2, rel=1e-4)


def test_a_run_is_ended_at_the_limit_and_a_fault_is_reported():
    context = preloaded("benchmarks")
    assert str(within(0.05, context, tuple, [int, partial(time.sleep, 600)])) == "over"
    assert within(60, context, tuple, [int, partial(int, "x")]).failure.startswith("ValueError")


def test_variants_that_are_the_same_model_have_the_same_objective():
    variants = cliffs.variants("ridge", seed=1, scale=0.02)
    timings = {change: Timing(0, cliffs.answer(each)) for change, each in variants.items()}
    for change, each in variants.items():
        assert cliffs.fault(change, timings[change], timings.get(each.twin)) == "", change


@pytest.mark.parametrize("name", ["read-csv", "json", "save-csv"])
def test_files_hold_what_the_peer_reads_or_writes(name, tmp_path):
    job = files.JOBS[name](tmp_path, 1e-4)
    assert job.digest(job.ours()) == pytest.approx(job.digest(job.peer()))
