"""The examples and their data, the latter read without plainopt."""

import runpy
from functools import cache
from pathlib import Path
from types import SimpleNamespace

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


def solve(name, data=None, **options):
    return po.solve(PATHS[name], data, **options)


@cache
def answer(name):
    """Of the example as it stands."""
    return solve(name)
