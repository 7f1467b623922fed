"""Races plainopt against its peers, and prints a Markdown table. Only ratios from one run can be compared."""

import argparse

from benchmarks import ROWS
from benchmarks.harness import HEADER, race, rivals, table_lines

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; all by default")
parser.add_argument("--seed", type=int, default=0, metavar="N", help="seeds the data")
parser.add_argument("--scale", type=float, default=1.0, metavar="S", help="multiplies the sizes; the goals are for 1")
parser.add_argument(
    "--without", action="append", default=[], metavar="NAME", help="leaves out a contender, such as CVXPY; repeatable"
)
arguments = parser.parse_args()
if unknown := [name for name in arguments.rows if name not in ROWS]:
    parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)} (ladybug needs PLAINOPT_REFERENCE)")
names = sorted({each.name for row in ROWS.values() for each in rivals(row)})
if unknown := [name for name in arguments.without if name not in names]:
    parser.error(f"there is no contender {unknown[0]} to leave out; choose from {'; '.join(names)}")

print(HEADER)
for name in arguments.rows or ROWS:
    marks = race(ROWS[name], arguments.seed, arguments.scale, arguments.without)
    print(*table_lines(name, ROWS[name], marks), sep="\n", flush=True)
