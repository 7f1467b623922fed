"""Races against other libraries: `python -m benchmarks --help`. To add a row, add it to its family's `ROWS`."""

from benchmarks import bundle, command, fits, linear, smooth

ROWS = {name: row for family in (fits, smooth, linear, command, bundle) for name, row in family.ROWS.items()}
