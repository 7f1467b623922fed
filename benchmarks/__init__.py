"""Races against other libraries: `python -m benchmarks --help`. To add a row, add it to its family's `ROWS`."""

from benchmarks import bundle, command, fits, kmeans, linear, matrices, pca, ransac, regression, smooth, sweeps

FAMILIES = fits, smooth, linear, regression, matrices, pca, kmeans, ransac, sweeps, command, bundle
ROWS = {name: row for family in FAMILIES for name, row in family.ROWS.items()}
