"""The benchmarks run. Times depend on the machine, so only the answers are judged."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import plainopt as po

ROOT = Path(__file__).parents[1]
RACES = [
    *("ridge", "lasso", "sparse_lasso", "group_lasso", "logistic_l2", "logistic_l1", "svm", "huber", "lad"),
    *("graphical_lasso", "robust_pca", "rof", "phaselift"),
]


def table(*arguments):
    command = [sys.executable, "-X", "utf8", "-m", "benchmarks", *arguments, "--scale", "0.001", "--seed", "1"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr
    header, _, *lines = ([cell.strip() for cell in line.split("|")] for line in run.stdout.splitlines())
    return [dict(zip(header, line)) for line in lines]


def test_every_contender_reaches_the_accuracy_of_a_tiny_row():
    marks = table("peaks")
    assert [mark["accurate"] for mark in marks] == ["yes"] * 4
    assert all(abs(float(mark["error"])) <= 1e-6 for mark in marks)


def test_single_runs_are_judged_and_contenders_can_be_left_out():
    *race, alone = table("group_lasso", "phaselift_128", "--without", "celer", "--without", "plainopt, by default")
    assert [(mark["contender"], mark["accurate"]) for mark in race] == [("plainopt", "yes"), ("CVXPY", "yes")]
    assert (alone["accurate"], alone["goal"]) == ("yes", "under 60 s and under 1000 MB")


@pytest.fixture
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return importlib.import_module("benchmarks")


@pytest.mark.parametrize("name", RACES)
def test_plainopt_and_its_peers_solve_the_same_convex_problem(benchmarks, name):
    row = benchmarks.ROWS[name]
    data = row.make(np.random.default_rng(1), 0.03)
    peers = [peer for peer in row.peers if peer.name.startswith(("CVXPY", "scikit", "HiGHS", "L-BFGS-B"))]
    reached = row.objective(data, row.ours.run(data, None))
    for peer in peers:
        value = row.objective(data, peer.run(data, peer.ladder[-1]))
        assert value == pytest.approx(reached, rel=10 * row.accuracy, abs=row.accuracy), peer.name


@pytest.mark.parametrize("name", ["huge_lasso", "deblur", "video", "phaselift_128"])
def test_a_row_of_scale_ends_optimal_at_the_objective_that_judges_it(benchmarks, name):
    row = benchmarks.ROWS[name]
    data = row.make(np.random.default_rng(1), 0)
    (text,), (tolerance,) = row.ours.run.args, row.ours.ladder
    expected = po.parse(text).solve(data, backend="cvxpy").objective if row.best is None else row.best
    assert row.objective(data, row.ours.run(data, tolerance)) == pytest.approx(expected, rel=2e-3, abs=row.accuracy)


@pytest.mark.parametrize("name", ["pca", "kmeans", "ransac"])
def test_plainopt_is_as_accurate_as_the_peer_of_a_nonconvex_row(benchmarks, name):
    row = benchmarks.ROWS[name]
    data, peer = row.make(np.random.default_rng(1), 0.05), row.peers[0]
    theirs = row.objective(data, peer.run(data, peer.ladder[-1]))
    assert row.objective(data, row.ours.run(data, None)) <= theirs + row.accuracy * abs(theirs)


@pytest.mark.parametrize("name", ["lasso_path", "many_fits"])
def test_a_sweep_is_as_accurate_as_its_peers_loop(benchmarks, name):
    row = benchmarks.ROWS[name]
    data, peer = row.make(np.random.default_rng(1), 0.02 if name == "lasso_path" else 0), row.peers[0]
    assert row.objective(data, row.ours.run(data, None)) == pytest.approx(row.objective(data, peer.run(data, 1e-8)))


def test_missing_a_constraint_is_not_rewarded(benchmarks):
    rng, spikes, lift = np.random.default_rng(1), benchmarks.ROWS["robust_pca"], benchmarks.ROWS["phaselift"]
    data = spikes.make(rng, 0)
    assert spikes.objective(data, np.zeros(2 * data["M"].size)) == pytest.approx(data["mu"] * np.abs(data["M"]).sum())
    data = lift.make(rng, 0)
    n = data["A"].shape[1]
    assert lift.objective(data, np.eye(n) / n) > 0.1  # Its trace is the planted one.
