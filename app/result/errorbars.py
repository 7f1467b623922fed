"""A fit's uncertainty under the user's names."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from plainopt.backends.driver.statistics import Uncertainty
from plainopt.dsl.core.matrix import Array
from plainopt.layouts import Entries, Naming

CONFIDENCE = 0.95
MOST_NAMED = 8


class ErrorBars:
    def __init__(self, uncertainty: Uncertainty, naming: Naming, values: Mapping[str, Entries]) -> None:
        self.uncertainty, self.naming, self.values = uncertainty, naming, values

    @cached_property
    def of_likelihood(self) -> bool:
        return not self.uncertainty.is_fit and self._misfit is None

    @cached_property
    def _misfit(self) -> float | None:
        with np.errstate(all="ignore"):
            return self.uncertainty.misfit

    @cached_property
    def stderr(self) -> dict[str, Entries]:
        with np.errstate(all="ignore"):
            found = self.naming.variables(self.uncertainty.of_variables())
            for name, (array, axes) in self.values.items():
                if name not in found:
                    errors = self.uncertainty.of_shown(name)
                    found[name] = Entries(
                        np.full(array.shape, np.nan) if errors is None else errors.reshape(array.shape), axes
                    )
        return found

    @cached_property
    def reach(self) -> float:
        """Of an interval, in standard errors."""
        from scipy.special import ndtri, stdtrit

        level = (1 + CONFIDENCE) / 2
        return float(stdtrit(self.uncertainty.dof, level) if self.uncertainty.is_scaled else ndtri(level))

    @cached_property
    def intervals(self) -> dict[str, Entries]:
        found = {}
        for name, (array, axes) in self.values.items():
            centre = np.full(array.shape, np.nan) if array.dtype == object else array
            found[name] = Entries(centre[..., None] + self.reach * self.stderr[name].array[..., None] * [-1, 1], axes)
        return found

    @cached_property
    def covariance(self) -> Array:
        with np.errstate(all="ignore"):
            return self.uncertainty.covariance()

    @cached_property
    def correlation(self) -> Array:
        with np.errstate(all="ignore"):
            deviations = np.sqrt(self.covariance.diagonal())
            return np.asarray(self.covariance / deviations / deviations[:, None])

    @cached_property
    def summary(self) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            return self.uncertainty.summary()._asdict()

    @cached_property
    def warnings(self) -> list[str]:
        if self._misfit is not None:
            return [
                f"There are no standard errors: the rows scatter {self._misfit:.2g} times as much as they would if the"
                ' objective were their log-likelihood. If it is, say so with `option errors = "likelihood"`.'
            ]
        with np.errstate(all="ignore"):
            held, free = map(self._listed, self.uncertainty.flaws())
        found = [
            f"The data do not determine {free}: other values fit equally well, so there is no standard error."
        ] * bool(free)
        return found + [f"On a bound, and so without a standard error: {held}."] * bool(held)

    def _listed(self, flags: Mapping[int, Array]) -> str:
        found: list[str] = []
        for id, flagged in flags.items():
            rows = np.flatnonzero(flagged)[: MOST_NAMED + 1]
            found += [self.naming.whole(id)] if flagged.all() else self.naming.entries(id, rows)
        return ", ".join(f"`{name}`" for name in found[:MOST_NAMED]) + " and others" * (len(found) > MOST_NAMED)
