"""The benchmarks run. Times depend on the machine, so only the answers are judged."""

import subprocess
import sys
from pathlib import Path


def test_every_contender_reaches_the_accuracy_of_a_tiny_row():
    command = [sys.executable, "-X", "utf8", "-m", "benchmarks", "peaks", "--scale", "0.001", "--seed", "1"]
    run = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr
    header, _, *lines = ([cell.strip() for cell in line.split("|")] for line in run.stdout.splitlines())
    marks = [dict(zip(header, line)) for line in lines]
    assert [mark["accurate"] for mark in marks] == ["yes"] * 4
    assert all(abs(float(mark["error"])) <= 1e-6 for mark in marks)
