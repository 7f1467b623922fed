"""From the normal form's multipliers to the duals of the constraints as they were written."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from plainopt.backends.numerics.certificate import in_dual_cone
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.structure.classify import Structure


def duals(structure: Structure, multipliers: Mapping[int, Array]) -> dict[int, Array]:
    """By the constraint's id: the change of the objective for each unit that is added to the right side."""
    found: dict[int, Array] = {c.id: np.zeros(c.difference.shape) for c in structure.problem.constraints}
    for k, y in multipliers.items():
        id, _, cone, factor, _ = structure.form.conditions[k]
        if factor:
            found[id] = found[id] + factor * in_dual_cone(y, cone)
    return found
