"""Solves at each point of a grid, here or on workers, and gathers the results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from plainopt.collector import old_objects_aside, uncollected
from plainopt.dsl.model.inputs import Inputs
from plainopt.grammar.errors import ModelError
from plainopt.options import checked
from plainopt.progress import counting
from plainopt.result import Result
from plainopt.sweeps.grid import Grid
from plainopt.sweeps.series import Series
from plainopt.sweeps.table import Sweep

if TYPE_CHECKING:
    from plainopt.solvable import Solvable
    from plainopt.workers import Workers

TRIAL_POINTS = 10  # The first may have a broken file, and so give no model to look at.


def sweep(
    model: Solvable,
    grid: Grid,
    inputs: Inputs,
    options: Mapping[str, Any],
    workers: Workers | None,
    wanted: Sequence[str] = (),
) -> Sweep:
    """`wanted` are names that the results must have, so that a misspelt one does not cost a long sweep."""
    for name, value in options.items():
        if value is not None:
            checked(name, value)
    model.require_params(grid.names, inputs)
    if wanted:
        Series(model, inputs, options).require_reported(wanted, grid.points(range(min(len(grid), TRIAL_POINTS))))
    results: dict[int, Result] = {}
    warnings = []
    try:
        with counting(results, len(grid)), old_objects_aside():
            for row, result in _rows(model, grid, inputs, options, workers if len(grid) > 1 else None):
                results[row] = result
    except KeyboardInterrupt:
        warnings.append(f"The sweep was interrupted: these are {len(results):,} of its {len(grid):,} points.")
    errors = [result.error for result in results.values()]
    if len(errors) > 1 and errors[0] and all(error and error.message == errors[0].message for error in errors):
        raise errors[0]  # The fault is the model's, and no point's.
    labels, rows, handles = grid.labels(), sorted(results), model.handles()
    for result in results.values():
        result.names = result.names or handles
    return Sweep([labels[row] for row in rows], [results[row] for row in rows], warnings, model.writing())


def _rows(
    model: Solvable, grid: Grid, inputs: Inputs, options: Mapping[str, Any], workers: Workers | None
) -> Iterator[tuple[int, Result]]:
    if workers is None:
        yield from enumerate(Series(model, inputs, options).solved(grid.points(range(len(grid)))))
        return
    parcel = model.parcel(inputs, options)
    chunks = workers.chunks(len(grid), len(parcel))
    with uncollected() if workers.is_local else nullcontext():  # This process only unpacks results.
        for k, found in workers.run(_chunk, [(parcel, list(grid.points(chunk))) for chunk in chunks]):
            rows = [Result.of_error(found)] * len(chunks[k]) if isinstance(found, ModelError) else found
            yield from zip(chunks[k], rows)


def _chunk(parcel: bytes, points: Sequence[Mapping[str, Any]]) -> Iterator[Result]:
    from plainopt.shipping import unpacked

    return Series(*unpacked(parcel)).solved(points)
