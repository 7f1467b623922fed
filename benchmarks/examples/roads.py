"""The ways to an example's answer, each as a function of nothing."""

import json
import math
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

import plainopt as po
from benchmarks.examples.dialects import Plainopt
from benchmarks.examples.entry import ENTRIES
from benchmarks.harness import Timing, fastest, repeats

SIZES = {"own": 1, "large": 10}


class Answer(NamedTuple):
    objective: float
    status: str = ""


def data_of(name, size, seed):
    make = ENTRIES[name].make
    return make(np.random.default_rng(seed), SIZES[size]) if make else {}


def runner(name, size="own", road="solve", seed=0):
    """A function of nothing that solves an example on data made already.

    The roads "solve" (`po.solve` of the file) and "model" (`po.Model()`) give a result, and "peer" an objective.
    """
    entry, data = ENTRIES[name], data_of(name, size, seed)
    roads = {
        "solve": partial(po.solve, entry.path, data),
        "model": partial(built, entry.build, entry.options, data),
        "peer": entry.peer and partial(entry.peer, **data),
    }
    return roads[road]


def built(build, options, data):
    m = Plainopt()
    build(m, **data)
    return m.model.solve(**options)


def answer(run):
    result = run()
    if isinstance(result, po.Result):
        return Answer(math.nan if result.objective is None else result.objective, str(result.status))
    return Answer(float(result))


def prepare(name, size, road, seed):
    """The warm-up is at the example's own size, so that a slow run is made only once."""
    return runner(name, "own", road, seed), partial(answer, runner(name, size, road, seed))


def by_command(name, size, seed, limit):
    """The whole process, from npy and CSV files to the JSON."""
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "plainopt", ENTRIES[name].path, "--json"]
        for number, (key, value) in enumerate(data_of(name, size, seed).items()):
            if np.isscalar(value):
                command += ["--set", f"{key}={value}"]
                continue
            if isinstance(value, pd.DataFrame):
                value.to_csv(path := Path(folder, f"{number}.csv"), index=False)
            else:
                np.save(path := Path(folder, f"{number}.npy"), value)
            command += ["--data", f"{key}={path}"]
        try:
            timing = fastest(repeats(partial(subprocess.run, command, capture_output=True, timeout=limit)))
        except subprocess.TimeoutExpired:
            return Timing(math.inf)
    result = json.loads(timing.answer.stdout or "{}")
    if result.get("status", "error") == "error":
        return Timing(math.inf, failure=result.get("message", f"exit status {timing.answer.returncode}"))
    objective = result.get("objective")
    return Timing(timing.seconds, Answer(math.nan if objective is None else objective, result["status"]))
