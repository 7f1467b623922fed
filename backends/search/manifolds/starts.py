"""A spectral start, for a quadratic that couples many frames and does not see a rotation of them all."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from plainopt.backends.numerics.functions import SmoothFunction
from plainopt.backends.numerics.job import Job
from plainopt.backends.search.manifolds.geometry import Manifold, symmetric
from plainopt.dsl.core.matrix import Array

MOST_ORDER, MOST_HEIGHT = 1000, 8


def spectral_starts(job: Job, manifold: Manifold, function: SmoothFunction, y: Array) -> Iterator[Array]:
    """The Hessian acts alike on each row of the frames, or on each column, so its least eigenvectors estimate them."""
    frames, *others = manifold.frames
    count, height, width = frames.places.shape
    if others or function.plan.function.degree != 2 or not 1 < count <= MOST_ORDER / width or height > MOST_HEIGHT:
        return
    if function.at(np.zeros(len(y))).gradient.any():
        return
    for index in [frames.places, *[frames.places.swapaxes(1, 2)] * (height == width)]:
        rows, hessian = index[:, 0].ravel(), []
        for position in rows:
            gradient = function.at(np.where(np.arange(len(y)) == position, manifold.unit, 0)).gradient
            hessian.append((gradient * manifold.unit)[rows])
            if not (job.seconds_left and np.isfinite(gradient).all()):
                return
            if np.abs(gradient[index[:, 1:]]).max(initial=0) > 1e-9 * np.abs(gradient).max():
                break
        else:
            seen = np.array(hessian).any(axis=1)
            if seen.sum() < height:
                continue
            vectors = np.zeros((len(rows), height))
            vectors[seen] = np.linalg.eigh(np.array(hessian)[seen][:, seen])[1][:, :height]
            estimate = _whitened(vectors.reshape(count, width, height), seen.reshape(count, width))
            for sign in (1, -1):  # The eigenvectors may be a mirror image.
                estimate[:, :, 0] *= sign
                start = y.copy()
                start[index] = estimate.swapaxes(1, 2)
                yield manifold.nearest(start)


def _whitened(blocks: Array, seen: Array) -> Array:
    """The eigenvectors are known up to a mixing. This is the one that makes the blocks most nearly orthonormal."""
    _, width, height = blocks.shape
    pairs = seen[:, :, None] & seen[:, None, :]
    products = np.einsum("bip,bjq->bijpq", blocks, blocks)[pairs].reshape(-1, height**2)
    metric = np.linalg.lstsq(products, (pairs * np.eye(width))[pairs], rcond=None)[0]
    scales, axes = np.linalg.eigh(symmetric(metric.reshape(height, height)))
    return np.asarray(blocks @ (axes * np.sqrt(scales)) if scales[0] > 0 else blocks)
