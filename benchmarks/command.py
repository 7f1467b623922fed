"""A small model as a whole process, imports included."""

import re
import subprocess
import sys
import sysconfig
from functools import partial
from pathlib import Path

from benchmarks.harness import DEFAULT, EXAMPLES, Contender, Row

SOLVE = [Path(sysconfig.get_path("scripts"), "solve"), EXAMPLES / "production.opt"]
SCRIPT = """
import cvxpy as cp
import numpy as np

x = cp.Variable(3, nonneg=True)
limits = np.array([[2, 3, 1], [3, 3, 2]]) @ x <= [100, 120]
print(cp.Problem(cp.Maximize(np.array([40, 45, 24]) @ x), [limits]).solve(), x.value, limits.dual_value)
"""
PROFIT = 1700


def no_data(rng, scale):
    return None


def printed(command, data, tolerance):
    return subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout


def miss(data, output):
    """How far the nearest number in the output is from the profit."""
    return min(abs(float(number) / PROFIT - 1) for number in re.findall(r"\d+\.?\d*", output.replace(",", "")))


ROWS = {
    "command": Row(
        no_data,
        miss,
        Contender("solve", partial(printed, SOLVE), ladder=DEFAULT),
        [Contender("a CVXPY script", partial(printed, [sys.executable, "-c", SCRIPT]), 5 / 4, DEFAULT)],
        best=0,
    )
}
