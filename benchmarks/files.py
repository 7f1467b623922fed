"""Times what is not solving: `python -m benchmarks.files [JOB…] [--scale S]`.

Reading is timed through a model that adds up a column, since a file is opened only by a solve. Writing is timed on a
result in memory, by the methods behind `--json` and `--out`, and as a whole command beside one without the option.
"""

import argparse
import json
import math
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import xlsxwriter

import plainopt as po
from benchmarks import growth
from benchmarks.harness import Timing, engines, fastest, preloaded, print_row, repeats, scaled

MILLION = 1_000_000
IMPORTS = 10


class Job(NamedTuple):
    ours: Callable
    peer_name: str = ""
    peer: Callable | None = None
    digest: Callable | None = None  # From what either call returned to a number on which they must agree.


def parsing(kind, folder, scale):
    text = growth.KINDS[kind][0](*scaled(scale, 10_000)).model
    return Job(partial(po.parse, text))


def readings(rows):
    t = np.linspace(0, 10, rows)
    return pd.DataFrame({"t": t, "y": np.random.default_rng(0).normal(2.5 * np.exp(-0.4 * t), 0.05)}).round(6)


def total(path):
    return po.parse("param d\nvar s\nminimize (s - sum(d.t) - sum(d.y))^2").solve({"d": path})["s"]


def read_csv(rows, folder, scale):
    readings(*scaled(scale, rows)).to_csv(path := folder / "data.csv", index=False)
    return Job(partial(total, path), "pandas.read_csv", lambda: pd.read_csv(path).sum().sum(), float)


def read_xlsx(folder, scale):
    table = readings(*scaled(scale, 50_000))
    with xlsxwriter.Workbook(path := folder / "data.xlsx") as book:
        sheet = book.add_worksheet()
        for column, name in enumerate(table):
            sheet.write_column(0, column, [name, *table[name]])
    return Job(
        partial(total, path), "pandas.read_excel", lambda: pd.read_excel(path, engine="calamine").sum().sum(), float
    )


def nearest(scale):
    """A model that costs little to solve, and whose answer has all its digits."""
    return f"param b[n] = randn({scaled(scale, MILLION)[0]}, seed=1)\nvar x[n]\nminimize sum_squares(x - b)\n"


def to_json(folder, scale):
    result = po.parse(nearest(scale)).solve()
    return Job(
        lambda: json.dumps(result.to_dict()),
        "json.dumps",
        lambda: json.dumps({"variables": {"x": result["x"].tolist()}}),
        lambda text: sum(json.loads(text)["variables"]["x"]),
    )


FORMATS = {  # The usual call, how it writes x, and how x is read back.
    "csv": (
        "DataFrame.to_csv",
        lambda path, x: pd.DataFrame({"name": "x", "index1": range(len(x)), "value": x}).to_csv(path, index=False),
        lambda path: pd.read_csv(path).value,
    ),
    "npz": ("numpy.savez", lambda path, x: np.savez(path, x=x), lambda path: np.load(path)["x"]),
    "json": (
        "json.dumps",
        lambda path, x: path.write_text(json.dumps({"variables": {"x": x.tolist()}})),
        lambda path: json.loads(path.read_text())["variables"]["x"],
    ),
}


def save(ending, folder, scale):
    result, path, (name, write, read) = po.parse(nearest(scale)).solve(), folder / f"out.{ending}", FORMATS[ending]
    return Job(partial(result.save, path), name, partial(write, path, result["x"]), lambda _: np.sum(read(path)))


def command(options, folder, scale):
    (folder / "model.opt").write_text(nearest(scale))
    line = [sys.executable, "-m", "plainopt", "model.opt"]
    run = partial(subprocess.run, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return Job(partial(run, line + options), "the command without it", partial(run, line))


def report(folder, scale):
    table, path = readings(*scaled(scale, MILLION)), folder / "out.html"
    result = po.parse("param d\nvar a, k start 1\nminimize sum_squares(a * exp(-k * d.t) - d.y)").solve({"d": table})

    def plot():
        from matplotlib.figure import Figure

        fitted = result["a"] * np.exp(-result["k"] * table.t)
        above, below = (figure := Figure()).subplots(2)
        above.plot(table.t, table.y, ".", table.t, fitted)
        below.plot(table.t, table.y - fitted, ".")
        figure.savefig(folder / "out.png")

    return Job(partial(result.report, path), "matplotlib: the fit and its residuals", plot)


JOBS = {  # Each takes a folder and a scale.
    "parse-scalar-lines": partial(parsing, "scalar-lines"),
    "parse-indexed-lines": partial(parsing, "indexed-lines"),
    "parse-long-sum": partial(parsing, "long-sum"),
    "read-csv": partial(read_csv, MILLION),
    "read-small-csv": partial(read_csv, 250),
    "read-xlsx": read_xlsx,
    "json": to_json,
    **{f"save-{ending}": partial(save, ending) for ending in FORMATS},
    "command-json": partial(command, ["--json"]),
    **{f"command-out-{ending}": partial(command, ["--out", f"out.{ending}"]) for ending in FORMATS},
    "report": report,
}


def measure(name, side, folder, scale):
    """The timing of the side "ours" or "peer", with the digest as its answer."""
    Path(folder, "small").mkdir()
    getattr(JOBS[name](Path(folder, "small"), 0), side)()  # The warm-up.
    job = JOBS[name](Path(folder), scale)
    timing = fastest(repeats(getattr(job, side)))
    return Timing(timing.seconds, job.digest and float(job.digest(timing.answer)))


def import_seconds(module):
    script = f"import time; began = time.perf_counter(); import {module}; print(time.perf_counter() - began)"
    return float(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)


def main():
    names = [*JOBS, "import"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.files", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(names)}; all by default")
    parser.add_argument("--scale", type=float, default=1, metavar="S", help="multiplies every size")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.jobs if name not in names]:
        parser.error(f"there is no job {unknown[0]}; choose from {', '.join(names)}")

    print_row("job", "ms", "bytes written", "peer", "peer, ms", "bytes written", "ours over peer", "answers")
    print_row("---", "--:", "--:", "---", "--:", "--:", "--:", "---")
    for name in arguments.jobs or names:
        if name == "import":
            rounds = [(import_seconds("plainopt"), import_seconds("numpy")) for _ in range(IMPORTS)]
            ours, peer = (Timing(min(times)) for times in zip(*rounds))
            print_row(name, ours, "", "import numpy", peer, "", f"{ours.seconds / peer.seconds:.2f}×", "")
            continue
        with TemporaryDirectory() as folder:
            peer_name = JOBS[name](Path(folder), 0).peer_name
        ours, size = apart(name, "ours", arguments.scale)
        if not peer_name:
            print_row(name, ours, size, "no peer", "", "", "", "")
            continue
        peer, peer_size = apart(name, "peer", arguments.scale)
        said = "" if ours.answer is None else "agree" if math.isclose(ours.answer, peer.answer) else "DIFFER"
        print_row(name, ours, size, peer_name, peer, peer_size, f"{ours.seconds / peer.seconds:.2f}×", said)


def apart(name, side, scale):
    """A timing from a process of its own, and the size of what it wrote."""
    with (
        TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, preloaded("benchmarks", "pandas", *engines())) as process,
    ):
        timing = process.submit(measure, name, side, folder, scale).result()
        return timing, "".join(f"{path.stat().st_size:,}" for path in Path(folder).glob("out.*"))


if __name__ == "__main__":
    main()
