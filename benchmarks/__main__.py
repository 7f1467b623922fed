"""Races plainopt against its peers, and prints a Markdown table. Only ratios from one run can be compared."""

import argparse

from benchmarks import ROWS
from benchmarks.harness import HEADER, race, table_lines

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; all by default")
parser.add_argument("--seed", type=int, default=0, metavar="N", help="seeds the data")
parser.add_argument("--scale", type=float, default=1.0, metavar="S", help="multiplies the sizes; the goals are for 1")
arguments = parser.parse_args()
if unknown := [name for name in arguments.rows if name not in ROWS]:
    parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)} (ladybug needs PLAINOPT_REFERENCE)")

print(HEADER)
for name in arguments.rows or ROWS:
    print(*table_lines(name, ROWS[name], race(ROWS[name], arguments.seed, arguments.scale)), sep="\n", flush=True)
