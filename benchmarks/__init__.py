"""Races against other libraries: `python -m benchmarks --help`. To add a row, add it to its family's `ROWS`."""

from benchmarks import bundle, command, fits, linear, matrices, regression, smooth

FAMILIES = fits, smooth, linear, regression, matrices, command, bundle
ROWS = {name: row for family in FAMILIES for name, row in family.ROWS.items()}
