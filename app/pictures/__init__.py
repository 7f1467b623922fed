"""The pictures of a result, which follow from its model's structure. Only this package imports matplotlib."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from plainopt.pictures import arrays, convergence, fits, limits, planes
from plainopt.pictures.canvas import Picture, as_figure, as_svg

if TYPE_CHECKING:
    from plainopt.result import Result

__all__ = ["Picture", "as_figure", "as_svg", "pictures_of"]


def pictures_of(result: Result) -> list[Picture]:
    with np.errstate(all="ignore"):
        return [picture for kind in (fits, planes, limits, arrays, convergence) for picture in kind.pictures(result)]
