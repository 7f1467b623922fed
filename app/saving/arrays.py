"""Arrays as .npy, .npz and .png files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from plainopt.dsl.surface.labels import Labels
from plainopt.grammar.errors import ModelError
from plainopt.layouts import Entries


def write_array(path: Path, array: Any) -> None:
    np.save(path, _storable(array))


def _storable(array: Any) -> Any:
    return array.astype(str) if array.dtype == object else array


def write_image(path: Path, name: str, array: Any) -> None:
    """0 is black and 1 white, as `read` has them; what lies beyond is clipped, which is no fate for other numbers."""
    from PIL import Image

    if array.dtype.kind not in "fiub" or not (array.size and (array.ndim == 2 or array.shape[2:] == (3,))):
        raise ModelError(
            f"`{name}` is no image: it has shape {array.shape} and holds {'complex ' * (array.dtype.kind == 'c')}"
            f"{'text' if array.dtype == object else 'numbers'}.",
            "An image has real rows and columns, and for colour a last axis of 3. Write a `show` of such.",
        )
    if not np.isfinite(array).all() or not ((array >= -1) & (array <= 2)).mean() > 0.99:
        raise ModelError(
            f"`{name}` ranges from {array.min():.3g} to {array.max():.3g}, and an image from 0 to 1.",
            f"Scale it, as in `show picture = {name} / max({name})`, or write .npy.",
        )
    Image.fromarray(np.rint(255 * np.clip(array, 0, 1)).astype(np.uint8)).save(path)


def write_archive(path: Path, values: Mapping[str, Entries]) -> None:
    import zipfile

    with zipfile.ZipFile(path, "w") as archive:
        for name, (array, axes) in values.items():
            labels = {f"{name}.labels{k}": axis for k, axis in enumerate(axes) if isinstance(axis, Labels)}
            members = {key: np.array([c.labels().astype(str) for c in axis.columns]).T for key, axis in labels.items()}
            for key, member in ({name: _storable(array)} | members).items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                    np.save(file, member)
