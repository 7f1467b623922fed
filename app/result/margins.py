"""What a change to the model would do, by name: duals and, for an LP, slack, reduced costs and ranges."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from plainopt.backends import driver
from plainopt.backends.driver.sensitivity import Sensitivity
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.structure.classify import Structure
from plainopt.layouts import Entries, Naming, Record, records

LAZY = ("duals", "slack", "uses", "reduced_costs", "_cost_ranges", "_limit_ranges", "is_linear")


class Margins:
    """A model with integers has no multipliers, and one that is not linear has no `sensitivity`."""

    def __init__(
        self,
        structure: Structure,
        naming: Naming,
        multipliers: Mapping[int, Array] | None,
        sensitivity: Sensitivity | None,
    ) -> None:
        self.structure, self.naming, self.multipliers, self.sensitivity = structure, naming, multipliers, sensitivity

    def __getstate__(self) -> dict[str, Any]:
        """All that would be computed on first use, without the model."""
        return {name: getattr(self, name) for name in LAZY}

    def settle(self) -> None:
        """Computes it all now, and lets go of the solver, which is far larger."""
        self.__dict__ = self.__getstate__()

    @cached_property
    def is_linear(self) -> bool:
        return self.sensitivity is not None

    @cached_property
    def duals(self) -> list[Record]:
        return (
            [] if self.multipliers is None else self.naming.constraints(driver.duals(self.structure, self.multipliers))
        )

    @cached_property
    def slack(self) -> list[Record]:
        return self.naming.constraints(self.sensitivity.slack, np.inf) if self.sensitivity else []

    @cached_property
    def uses(self) -> list[Record]:
        return self.naming.constraints(self.sensitivity.uses, (np.nan, np.inf)) if self.sensitivity else []

    @cached_property
    def reduced_costs(self) -> dict[str, Entries]:
        return self.naming.variables(self.sensitivity.reduced_costs()) if self.sensitivity else {}

    @cached_property
    def _cost_ranges(self) -> dict[str, Entries]:
        return self.naming.variables(self.sensitivity.ranges[0]) if self.sensitivity else {}

    @cached_property
    def _limit_ranges(self) -> list[Record]:
        return self.naming.constraints(self.sensitivity.ranges[1], (np.nan, np.inf)) if self.sensitivity else []

    @property
    def ranges(self) -> list[Record]:
        """A constraint may share a variable's name, and is then told apart."""
        costs = self._cost_ranges
        limits = [r._replace(name=f"{r.name} (constraint)") if r.name in costs else r for r in self._limit_ranges]
        return records(costs) + limits

    def by_variable(self, values: Mapping[str, Entries]) -> dict[str, Sequence[Record]]:
        """The columns of a report."""
        columns = {"Value": values, "Reduced cost": self.reduced_costs, "Cost range": self._cost_ranges}
        return {title: records(own) for title, own in columns.items() if len(own) == len(values)}

    def by_constraint(self) -> dict[str, Sequence[Record]]:
        title = "Shadow price" if self.is_linear else "Dual"
        columns = {title: self.duals, "Slack": self.slack, "Limit range": self._limit_ranges}
        count = max(map(len, columns.values()))
        return {title: own for title, own in columns.items() if len(own) == count > 0}
