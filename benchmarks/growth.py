"""How time and memory grow with the input: `python -m benchmarks.growth [KIND…] [--scale S]`.

Each kind is solved by the command, from its files to its JSON, at a usual size and at ten times that, each in a process
of its own. What the command takes for a model of two lines is subtracted before the two are compared.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple


class Case(NamedTuple):
    model: str
    optimum: float
    table: str = ""  # The text of data.csv.


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def scalar_lines(n: int) -> Case:
    """A cover of a ring by its pairs, as a generator would write it."""
    count = n // 2
    variables = "".join(f"var x{k} >= 0\n" for k in range(count))
    pairs = "".join(f"c{k}: 2x{k} + 2x{(k + 1) % count} >= 4\n" for k in range(count))
    return Case(f"{variables}minimize {' + '.join(f'x{k}' for k in range(count))}\n{pairs}", count)


def indexed_lines(n: int) -> Case:
    pairs = "".join(f"x[{k}] + x[{(k + 1) % n}] >= 2\n" for k in range(n))
    return Case(f"var x[{n}] >= 0\nminimize sum(x)\n{pairs}", n)


def labelled_lines(n: int) -> Case:
    limits = "".join(f"x[{k // 10}, {k % 10}] >= 1\n" for k in range(n))
    pairs = f"{{(i, j) for i in range({n // 10}), j in range(10)}}"
    return Case(f"set Pairs = {pairs}\nvar x[Pairs]\nminimize sum(x)\n{limits}", n)


def long_sum(n: int) -> Case:
    terms = " +\n".join(f"{k % 7 + 1} x[{k}]" for k in range(n))
    return Case(f"var x[{n}] >= 1\nminimize {terms}\n", sum(k % 7 + 1 for k in range(n)))


def running_total(n: int) -> Case:
    lets = "".join(f"let s{k + 1} = s{k} + x[{k}]\n" for k in range(n))
    return Case(f"var x[{n}] >= 1\nlet s0 = 0\n{lets}minimize s{n}\n", n)


def literal_array(n: int) -> Case:
    numbers = [k % 7 + 0.5 for k in range(n)]
    return Case(f"param c = {numbers}\nvar t\nminimize t\nt >= sum(c)\n", sum(numbers))


def comprehension(n: int) -> Case:
    return Case(
        f"set I = 1..{n // 100}\nset J = 1..100\nvar x[I, J] >= 0\nminimize sum(j * x[i, j] for i in I, j in J)\n"
        "sum(x[i, j] for j in J) >= 1 for i in I\n",
        n // 100,
    )


def fitted_table(n: int) -> Case:
    rows = "".join(f"{k // 2 / n:.9f},{3 * (k // 2) / n + (-1) ** k:.9f}\n" for k in range(n))
    return Case('param d = read("data.csv")\nvar a, b\nminimize sum_squares(a * d.t + b - d.y)\n', n, "t,y\n" + rows)


KINDS: dict[str, tuple[Callable[[int], Case], int]] = {
    "scalar-lines": (scalar_lines, 10_000),
    "indexed-lines": (indexed_lines, 10_000),
    "labelled-lines": (labelled_lines, 10_000),
    "long-sum": (long_sum, 10_000),
    "lets": (running_total, 10_000),
    "literal-array": (literal_array, 100_000),
    "comprehension": (comprehension, 100_000),
    "csv-rows": (fitted_table, 500_000),
}


def measure(case: Case) -> Cost:
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.opt").write_text(case.model)
        (folder / "data.csv").write_text(case.table)
        # A child's peak memory starts from its parent's, so a small process stands between.
        watcher = [sys.executable, __file__, "--watch", name]
        cost = Cost(*json.loads(subprocess.run(watcher, stdout=subprocess.PIPE, check=True).stdout))
        result = json.loads((folder / "result.json").read_text())
    if result["status"] != "optimal" or not math.isclose(result["objective"], case.optimum, rel_tol=1e-6):
        raise SystemExit(f"Expected {case.optimum}, but found {result['status']}: {result.get('objective')}")
    return cost


def watch(folder: Path) -> Cost:
    with (folder / "result.json").open("w") as result:
        began = time.perf_counter()
        command = subprocess.Popen([sys.executable, "-m", "plainopt", folder / "model.opt", "--json"], stdout=result)
        peak = os.wait4(command.pid, 0)[2].ru_maxrss
    return Cost(time.perf_counter() - began, peak / (1e6 if sys.platform == "darwin" else 1e3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--watch", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.watch:
        print(json.dumps(watch(arguments.watch)))
        return
    fixed = measure(long_sum(2))
    print(f"A model of two lines takes {fixed.seconds:.2f} s and {fixed.megabytes:.0f} MB.\n")
    print("| input | size | seconds | MB | at 10×: seconds | MB | growth in time | in memory |")
    print("| --- |" + " --: |" * 7)
    for kind in arguments.kinds or KINDS:
        make, usual = KINDS[kind]
        size = 100 * math.ceil(usual * arguments.scale / 100)
        small, large = measure(make(size)), measure(make(10 * size))
        cells = [kind, f"{size:,}", *(f"{cost.seconds:.2f} | {cost.megabytes:.0f}" for cost in (small, large))]
        cells += [f"{(b - base) / (a - base):.1f}×" if a > base else "" for a, b, base in zip(small, large, fixed)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
