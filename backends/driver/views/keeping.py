"""What a result keeps of its data. It never reads the caller's again, which may have changed or should be freed."""

from __future__ import annotations

from plainopt.backends.driver.changes import roots_of
from plainopt.backends.driver.views.residuals import Rows, Sight, Taken, rests_on, rows_of, sights, taken
from plainopt.backends.numerics.job import Job
from plainopt.dsl.core.matrix import Array, is_sparse
from plainopt.dsl.core.tree import Shape, Slot, walk
from plainopt.dsl.core.values import Values

MOST_ENTRIES = 50_000  # Of one array, unless the answer is as large: a copy of more would be felt in the solve's time.


class Kept:
    """Copies of the arrays that are small. Of a fit to larger ones, a sample of the rows is evaluated now."""

    def __init__(self, job: Job, x: Array | None) -> None:
        self.structure, self.options, self.x = job.structure, job.options, x
        self.values = Values()
        room, is_whole = max(MOST_ENTRIES, job.structure.form.layout.size), True
        for node, value in job.values.known.items():
            if type(node.op) is Slot:
                if (value.nnz if is_sparse(value) else value.size) <= room:
                    self.values.known[node] = value.copy()
                else:
                    is_whole = False
        self._fits = None if is_whole else self._taken(job.values)

    def shaped(self, shape: Shape) -> list[Array]:
        """The real arrays of this shape among the model's data."""
        leaves = [node for node in walk(roots_of(self.structure.problem)) if not (node.children or node.degree)]
        alike = [node for node in leaves if node.shape == shape and not node.complex and rests_on([node], self.values)]
        return [self.values(node) for node in alike]

    def _taken(self, values: Values) -> list[tuple[Sight, Taken]]:
        if self.x is None:
            return []
        at = self.structure.form.layout.at(values, self.x)
        return [(sight, taken(sight, at)) for sight in self.structure.built(sights)]

    def fits(self) -> list[tuple[Sight, Rows]]:
        fits = self._taken(self.values) if self._fits is None else self._fits
        return [(sight, rows) for sight, some in fits if (rows := rows_of(sight, some))]
