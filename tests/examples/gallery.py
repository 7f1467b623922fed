"""The examples and their data, the latter read without plainopt."""

import runpy
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest

import plainopt as po

FOLDER = Path(__file__).parents[2] / "examples"
DATA = FOLDER / "data"
PATHS = {path.stem: path for path in FOLDER.rglob("*.opt")}
PLANTED = SimpleNamespace(**runpy.run_path(str(FOLDER / "make_data.py")))


def numbers(name):
    return np.loadtxt(DATA / f"{name}.csv", delimiter=",")


def columns(name, dtype=float):
    return np.loadtxt(DATA / f"{name}.csv", dtype, delimiter=",", skiprows=1).T


A, b, b_outliers, classes = map(numbers, ["A", "b", "b_outliers", "classes"])
t, y = columns("decay")


def near(truth, tolerance=1e-6):
    return pytest.approx(truth, rel=tolerance, abs=tolerance)


def same_value(truth):
    """For an objective, from an engine that stops at the default tolerance."""
    return near(truth, 2e-6)


def same_point(truth):
    """For variables and duals, whose error may be the root of the objective's."""
    return near(truth, 1e-3)


def least(cost, *constraints):
    """The minimum of a model written by hand in CVXPY."""
    problem = cp.Problem(cp.Minimize(cost), constraints)
    problem.solve(cp.CLARABEL)
    assert problem.status == cp.OPTIMAL
    return problem.value


def soft_threshold(v, mu):
    return np.sign(v) * np.maximum(np.abs(v) - mu, 0)


def solve(name, data=None, **options):
    return po.solve(PATHS[name], data, **options)


@cache
def answer(name):
    """Of the example as it stands."""
    return solve(name)
