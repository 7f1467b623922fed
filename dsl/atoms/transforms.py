"""Linear operators on signals and images. They are functions, and become matrices only for a solver that needs one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from plainopt.dsl.atoms.axes import Axes, chosen_axes, one_axis
from plainopt.dsl.core.arithmetic import Bilinear, conjugate
from plainopt.dsl.core.limits import require_room
from plainopt.dsl.core.linear import Linear, Pad, broadcast, concatenate, cut, gather, positions, reshape, window
from plainopt.dsl.core.matrix import DERIVATIVES, Array, Matrix
from plainopt.dsl.core.tree import Evaluate, Node, Shape, Step
from plainopt.dsl.core.values import dense
from plainopt.dsl.surface.conversion import expression, integer, integers, numbers, real_numbers, switch, word
from plainopt.dsl.surface.expr import STRETCH, Expr, Operand
from plainopt.dsl.surface.labels import Labels
from plainopt.dsl.surface.operators import aligned
from plainopt.dsl.surface.table import function
from plainopt.grammar.errors import ModelError, nearest

__all__ = ["conv", "diff", "fft", "ifft", "iwavelet", "roll", "shift", "wavelet"]

MOST_TAPS = 64  # A longer kernel goes through the FFT.


class Fourier(Linear):
    name, opaque = "fft", True

    def __init__(self, axes: tuple[int, ...], inverse: bool) -> None:
        self.axes, self.inverse = axes, inverse

    def shape(self, *children: Node) -> Shape:
        return children[0].shape

    def is_complex(self, *children: Node) -> bool:
        return True

    def value(self, x: Array) -> Array:
        return (np.fft.ifftn if self.inverse else np.fft.fftn)(x, axes=self.axes, norm="ortho")

    def steps(self, arguments: Sequence[Array], out: Array) -> list[Step]:
        """In place after the first axis: a fresh array for each axis costs as much as the transform."""
        if not (self.axes and out.size):
            return super().steps(arguments, out)
        transform, sources = np.fft.ifft if self.inverse else np.fft.fft, [arguments[0], *[out] * len(self.axes)]
        return [(transform, (source, None, axis, "ortho", out)) for source, axis in zip(sources, self.axes[::-1])]

    def adjoint(self, node: Node, k: int, cotangent: Node) -> Node:
        return Fourier(self.axes, not self.inverse)(cotangent)


class Correlate(Bilinear):
    """out[i] = Σ_j image[i + j] · kernel[j], wherever the kernel fits."""

    name = "conv"

    def shape(self, *children: Node) -> Shape:
        return tuple(n - k + 1 for n, k in zip(children[0].shape, children[1].shape))

    def value(self, image: Array, kernel: Array) -> Any:
        if kernel.size > MOST_TAPS:
            from scipy.signal import correlate

            return correlate(image, kernel.conj(), "valid")
        windows = np.lib.stride_tricks.sliding_window_view(image, kernel.shape)
        return sum(windows[(..., *tap)] * kernel[tap] for tap in np.ndindex(kernel.shape))

    def reverse(self, node: Node, k: int, cotangent: Node) -> Node:
        image, kernel = node.children
        cotangent = broadcast(cotangent, node.shape)
        if k:
            return self(conjugate(image), cotangent)
        margins = [length - 1 for length in kernel.shape]
        return self(_zero_padded(cotangent, margins, margins), _flipped(conjugate(kernel)))

    def forward(self, node: Node, k: int, jacobian: Matrix, value: Evaluate) -> Matrix:
        from scipy.sparse import csr_array

        image, kernel = node.children
        require_room(node.size * kernel.size, DERIVATIVES)
        read = np.lib.stride_tricks.sliding_window_view(positions(image.shape), kernel.shape).reshape(node.size, -1)
        if k:
            return jacobian.left(dense(value(image)).ravel()[read])
        taps = np.tile(dense(value(kernel)).ravel(), node.size)
        pointers = np.arange(node.size + 1) * kernel.size
        return jacobian.left(csr_array((taps, read.flatten(), pointers), (node.size, image.size)))


def _flipped(x: Node) -> Node:
    return window(x, tuple((length - 1, -1, -1) for length in x.shape))


def _zero_padded(x: Node, before: list[int], after: list[int]) -> Node:
    bounds = tuple((first, first + length, 1) for first, length in zip(before, x.shape))
    return Pad(bounds, tuple(stop + extra for (_, stop, _), extra in zip(bounds, after)))(x)


class Wavelet(Linear):
    """The transform of an array of shape `extent` to one flat vector or, as `inverse`, its adjoint."""

    name, opaque = "wavelet", True

    def __init__(self, family: str, levels: int, redundant: bool, extent: Shape, inverse: bool) -> None:
        self.family, self.levels, self.redundant, self.extent, self.inverse = family, levels, redundant, extent, inverse

    def bands(self) -> list[str]:
        """PyWavelets' names for the details of one level, in its order."""
        return ["".join("ad"[k] for k in band) for band in np.ndindex((2,) * len(self.extent))][1:]

    def count(self) -> int:
        return math.prod(self.extent) * (1 + self.levels * len(self.bands()) if self.redundant else 1)

    def shape(self, *children: Node) -> Shape:
        return self.extent if self.inverse else (self.count(),)

    def value(self, x: Array) -> Any:
        import pywt

        x = np.array(x)  # PyWavelets refuses a view that is read-only.
        if self.inverse and self.redundant and max(self.extent) <= 4096:  # Longer axes would need large matrices.
            return self._redundant_synthesis(x)
        return self._synthesis(pywt, x) if self.inverse else self._analysis(pywt, x)

    def _analysis(self, pywt: Any, x: Array) -> Array:
        if self.redundant:
            coarse, *details = pywt.swtn(x, self.family, self.levels, trim_approx=True, norm=True)
        else:
            coarse, details = x, []
            for _ in range(self.levels):
                details.insert(0, pywt.dwtn(coarse, self.family, "periodization"))
                coarse = details[0]["a" * x.ndim]
        return np.concatenate([coarse.ravel(), *(level[band].ravel() for level in details for band in self.bands())])

    def _synthesis(self, pywt: Any, flat: Array) -> Any:
        halvings = [0 if self.redundant else self.levels - level for level in range(self.levels)]
        shapes = [tuple(length >> h for length in self.extent) for h in halvings for _ in self.bands()]
        shapes.insert(0, shapes[0])
        edges = np.cumsum([math.prod(shape) for shape in shapes])[:-1]
        arrays = (part.reshape(shape) for part, shape in zip(np.split(flat, edges), shapes))
        coarse, details = next(arrays), [dict(zip(self.bands(), arrays)) for _ in halvings]
        if self.redundant:
            return pywt.iswtn([coarse, *details], self.family, norm=True)
        return pywt.waverecn([coarse, *details], self.family, "periodization")

    def _redundant_synthesis(self, flat: Array) -> Any:
        """What `pywt.iswtn` gives, which loops in Python over every shift of every level."""
        coarse, details = np.split(flat.reshape(-1, *self.extent), [1])
        for level, bands in zip(reversed(range(self.levels)), np.split(details, self.levels)):
            coarse = np.concatenate([coarse, bands])
            for length in self.extent:  # Each axis in turn comes first, and then goes to the end.
                pair = coarse.reshape(2, -1, length, coarse[0].size // length).swapaxes(1, 2)
                merged = _merger(self.family, level, length) @ pair.reshape(2 * length, -1)
                coarse = merged.T.reshape(len(coarse) // 2, -1)
            coarse = coarse.reshape(1, *self.extent)
        return coarse[0]

    def adjoint(self, node: Node, k: int, cotangent: Node) -> Node:
        return Wavelet(self.family, self.levels, self.redundant, self.extent, not self.inverse)(cotangent)


@lru_cache(16)
def _merger(family: str, level: int, length: int) -> Any:
    """The matrix that makes one signal of a level's low and high band."""
    import pywt
    from scipy.sparse import csr_array

    taps = np.array(pywt.Wavelet(family).filter_bank[:2]) / math.sqrt(2)
    band, tap, row = np.indices((*taps.shape, length)).reshape(3, -1)
    column = band * length + (row + (tap - taps.shape[1] // 2) * 2**level) % length
    return csr_array((taps[band, tap], (row, column)), shape=(length, 2 * length))


def _wavelet(name: Any, levels: Operand, redundant: Operand, extent: Shape, *, inverse: bool) -> Wavelet:
    import pywt

    family, depth = word(name, "the wavelet's name"), integer(levels, "the number of levels", 1)
    orthogonal = [known for kind in ("haar", "db", "sym", "coif") for known in pywt.wavelist(kind)]
    if family not in orthogonal:
        raise ModelError(
            f'"{family}" is no orthogonal wavelet.', f'Did you mean "{nearest(family, orthogonal) or "db4"}"?'
        )
    if not extent or depth > 40 or any(length % 2**depth or not length for length in extent):
        raise ModelError(
            f"With {depth} levels each length must be divisible by 2^{depth}, and the shape is {extent}.",
            "Use fewer levels, or crop or pad the array.",
        )
    return Wavelet(family, depth, switch(redundant, "redundant"), extent, inverse)


@function(r"W u")
def wavelet(u: Operand, name: str, levels: Operand, redundant: Operand = False) -> Expr:
    """The orthogonal wavelet transform with periodic edges, as one vector, coarsest level first."""
    given = real_numbers(u, "`wavelet`").alone()
    return given.with_node(_wavelet(name, levels, redundant, given.shape, inverse=False)(given.node))


@function(r"W^T c")
def iwavelet(c: Operand, name: str, levels: Operand, shape: Operand | None = None, redundant: Operand = False) -> Expr:
    """The adjoint of `wavelet`, which undoes it. Without `shape` the result is a vector."""
    given = real_numbers(c, "`iwavelet`").alone()
    if shape is None:
        bands = 1 + integer(levels, "the number of levels", 1) * switch(redundant, "redundant")
        shape = given.node.size // bands
    extent = tuple(integers(expression(shape).alone(), "a length").ravel().tolist())
    atom = _wavelet(name, levels, redundant, extent, inverse=True)
    if given.shape != (atom.count(),):
        raise ModelError(
            f"An array of shape {extent} has {atom.count()} coefficients, and `{given.text}` has shape {given.shape}.",
            "Give `shape=` and `redundant=` as they were for `wavelet`.",
        )
    return given.with_node(atom(given.node))


@function(r"k * U", typeset=r"\left( @1 \ast @2 \right)")
def conv(u: Operand, kernel: Operand, edge: str = "zero") -> Expr:
    """The centred convolution, of the size of U. Past its edge U is "zero", or it is taken to "wrap" or "reflect"."""
    image, taps, rule = numbers(u).alone(), numbers(kernel).alone(), word(edge, "the edge")
    if image.ndim != taps.ndim or not (image.ndim and image.node.size and taps.node.size):
        raise ModelError(
            f"`conv` needs arrays with equally many axes, and the shapes are {image.shape} and {taps.shape}.",
            "Write `kernel[None, :]` to blur along the rows only.",
        )
    if rule not in ("zero", "wrap", "reflect"):
        raise ModelError(f'"{rule}" is no rule for the edge.', 'Choose "zero", "wrap" or "reflect".')
    before, after = [length // 2 for length in taps.shape], [(length - 1) // 2 for length in taps.shape]
    padded = _zero_padded(image.node, before, after) if rule == "zero" else image.node
    for axis, length in enumerate(image.shape if rule != "zero" else ()):
        index = np.pad(np.arange(length), (before[axis], after[axis]), "wrap" if rule == "wrap" else "symmetric")
        padded = gather(padded, index, axis)
    return Expr(Correlate()(padded, _flipped(taps.node)), image.axes, None, image.facts or taps.facts)


def _fourier(x: Operand, axis: Axes, *, inverse: bool) -> Expr:
    given = numbers(x)
    chosen = chosen_axes(given, axis, "`fft`")
    if not given.node.size or not chosen:
        raise ModelError(
            f"`fft` needs an array with entries, and `{given.text}` has shape {given.shape}.", "Check its sizes."
        )
    node = Fourier(tuple(k + given.lead for k in chosen), inverse)(given.node)
    return given.with_node(node, tuple(None if k in chosen else labels for k, labels in enumerate(given.axes)))


@function(r"\mathcal{F} x", typeset=r"\mathcal{F}\left( #1 \right)")
def fft(x: Operand, *, axis: Axes = None) -> Expr:
    """The unitary Fourier transform, over all axes unless `axis` is given."""
    return _fourier(x, axis, inverse=False)


@function(r"\mathcal{F}^{-1} x", typeset=r"\mathcal{F}^{-1}\left( #1 \right)")
def ifft(x: Operand, *, axis: Axes = None) -> Expr:
    """The inverse of `fft`."""
    return _fourier(x, axis, inverse=True)


@function(r"x_{i+1} - x_i")
def diff(x: Operand, *, axis: Axes = None) -> Expr:
    """The differences of neighbours, one fewer than the entries. Each keeps the label of the later entry."""
    given = numbers(x)
    k = one_axis(given, axis, "`diff`")
    n, at, labels = max(given.shape[k], 1), given.lead + k, given.axes[k]
    kept = labels.take(np.arange(1, len(labels))) if isinstance(labels, Labels) else None
    node = cut(given.node, at, 1, n) - cut(given.node, at, 0, n - 1)
    return given.with_node(node, (*given.axes[:k], kept, *given.axes[k + 1 :]))


@function(r"x_{i-k}")
def shift(x: Operand, k: Operand = 1, *, fill: Operand = 0, axis: Axes = None) -> Expr:
    """Each entry moved k places on, with `fill` in the places left free: `shift(stock, 1)` is last period's."""
    given = numbers(x)
    along = one_axis(given, axis, "`shift`")
    n, places, filler = given.shape[along], integer(k, "the shift"), numbers(fill)
    if filler.ndim == given.ndim - 1 and filler.ndim:  # One value for each of the other axes' entries.
        at = filler.lead + along
        node = reshape(filler.node, (*filler.node.shape[:at], 1, *filler.node.shape[at:]))
        filler = filler.with_node(node, (*filler.axes[:along], STRETCH, *filler.axes[along:])).at(filler.place)
    nodes, axes, frame, facts = aligned([given, filler], "The `fill` of `shift`")
    shape = np.broadcast_shapes(*(node.shape for node in nodes))
    whole, fills = (broadcast(node, shape) for node in nodes)
    at, gap = along + (frame is not None), min(abs(places), n)
    if places >= 0:
        parts = [cut(fills, at, 0, gap), cut(whole, at, 0, n - gap)]
    else:
        parts = [cut(whole, at, gap, n), cut(fills, at, n - gap, n)]
    return Expr(concatenate(parts, at), axes, frame, facts)


@function(r"x_{(i-k) \bmod n}")
def roll(x: Operand, k: Operand = 1, *, axis: Axes = None) -> Expr:
    """Each entry moved k places on, those from the end coming round to the start."""
    given = numbers(x)
    along = one_axis(given, axis, "`roll`")
    require_room(given.shape[along])
    index = np.roll(np.arange(given.shape[along]), integer(k, "the shift"))
    return given.with_node(gather(given.node, index, given.lead + along), given.axes)
