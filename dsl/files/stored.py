"""Formats that programs write: JSON, NumPy, MATLAB, Matrix Market and images."""

import json
import math
import zipfile
from collections import Counter
from dataclasses import replace
from io import BytesIO
from typing import IO, Any

import numpy as np

from plainopt.dsl.core.limits import require_room
from plainopt.dsl.files.columns import Array, floats
from plainopt.dsl.files.frames import from_columns
from plainopt.grammar.errors import ModelError

GREY = ("1", "L", "LA")


def read_json(text: str, origin: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any] | complex:
        if len(entries := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise ModelError(f"{origin} has the key `{key}` twice in one object.", "Remove or rename one.")
        if entries.keys() == {"re", "im"} and all(isinstance(part, int | float | None) for part in entries.values()):
            return complex(*(np.nan if entries[part] is None else entries[part] for part in ("re", "im")))
        return entries

    try:
        value = json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        cause = f"{origin}, line {error.lineno}, column {error.colno} is not valid JSON."
        raise ModelError(cause, f"{error.msg}.") from None
    if is_result(value):  # Only these are data.
        value = {key: value[key] for key in ("format", "variables", "shown") if key in value}
    value = _from_json(value, origin)
    return np.array(value) if isinstance(value, float | complex | str) else value


def is_result(value: Any) -> bool:
    """Whether this is the object that `--json` prints, and not a value with such labels."""
    return (
        isinstance(value, dict)
        and isinstance(value.get("format"), int | float)
        and isinstance(value.get("variables"), dict | complex)
        and isinstance(value.get("shown", {}), dict | complex)
    )


def as_object(value: Any) -> Any:
    """Where names or labels are due, `re` and `im` are two of them and no complex number."""
    return {"re": value.real, "im": value.imag} if isinstance(value, complex) else value


def _from_json(value: Any, origin: str) -> Any:
    if isinstance(value, dict):
        return {key: _from_json(entry, f"{origin}, `{key}`") for key, entry in value.items()}
    if not isinstance(value, list):
        return value if isinstance(value, str | complex) else np.nan if value is None else float(value)
    entries = np.array(value, object)
    kinds = set(map(type, entries.flat))
    if kinds == {dict} and entries.ndim == 1:
        names = dict.fromkeys(name for record in value for name in record)
        table = from_columns({name: [record.get(name) for record in value] for name in names}, origin, first_row=1)
        return replace(table, records=value)
    if kinds == {dict}:
        return {str(k): _from_json(row, origin) for k, row in enumerate(value)}
    if kinds == {bool}:
        return entries.astype(bool)
    if kinds <= {int, float, bool, type(None)}:
        return entries.astype(np.float64)
    if kinds <= {int, float, complex}:
        return entries.astype(np.complex128)
    if kinds in ({str}, {str, int}):
        return entries.astype(str)
    if list in kinds:
        raise ModelError(f"{origin} has rows of different lengths.", "Make them equally long.")
    raise ModelError(f"{origin} mixes kinds of value in one list.", "Write only numbers, only strings or only records.")


def read_numpy(data: bytes, origin: str) -> Any:
    if not data.startswith((b"\x93NUMPY", b"PK")):  # NumPy would take it for a pickle, and advise loading it as one.
        raise ValueError("it does not start as NumPy's files do")
    if data.startswith(b"PK"):
        with zipfile.ZipFile(BytesIO(data)) as archive:
            for member in archive.namelist():
                _require_declared_room(archive.open(member), f"{origin}, `{member.removesuffix('.npy')}`")
    else:
        _require_declared_room(BytesIO(data), origin)
    try:
        loaded = np.load(BytesIO(data), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return _from_array(loaded, origin)
        if {"format", "shape", "data"} <= set(loaded) and loaded["format"].dtype.kind in "SU":
            from scipy.sparse import load_npz

            return _from_sparse(load_npz(BytesIO(data)), origin)
        return {name: _from_array(loaded[name], f"{origin}, `{name}`") for name in loaded}
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        cause = f"{origin} holds Python objects, and loading those could run code."
        raise ModelError(cause, "Save arrays of numbers or of strings, as from `astype(float)`.") from None


def _require_declared_room(file: IO[bytes], origin: str) -> None:
    """NumPy takes the memory that a header asks for before it reads on."""
    from numpy.lib import format

    read_header = format.read_array_header_1_0 if format.read_magic(file) == (1, 0) else format.read_array_header_2_0
    shape, _, dtype = read_header(file)
    require_room(math.prod(shape) * max(dtype.itemsize // 16, 1), origin)


def _from_array(values: Array, origin: str) -> Any:
    if values.dtype.names:
        return from_columns({name: values[name] for name in values.dtype.names}, origin, first_row=0)
    if values.dtype == bool:  # A mask, which as numbers would be an index.
        return values
    return floats(values) if values.dtype.kind in "iufc" else values.astype(str)


def _from_sparse(matrix: Any, origin: str) -> Any:
    from scipy.sparse import csr_array

    require_room(matrix.shape[0], f"One column of {origin}")
    if hasattr(matrix, "check_format"):  # SciPy trusts indices, and damaged ones would crash it.
        matrix.check_format()
    return floats(csr_array(matrix))


def read_matlab(data: bytes, origin: str) -> dict[str, Any]:
    from scipy.io import loadmat, whosmat

    if data.startswith(b"MATLAB 7.3"):
        raise ModelError(f"{origin} is in MATLAB's HDF5 format, 7.3.", "Save it with `save(…, '-v7')`.")
    for name, shape, kind in whosmat(BytesIO(data)):
        if kind not in ("sparse", "logical"):  # A logical matrix may be sparse too.
            require_room(math.prod(shape), f"{origin}, `{name}`")
    return _from_struct({name: value for name, value in loadmat(BytesIO(data)).items() if not name.startswith("__")})


def _from_struct(fields: dict[str, Any]) -> dict[str, Any]:
    """Leaves out what has no counterpart here, such as function handles, so that the rest can be used."""
    entries: dict[str, Any] = {}
    for name, value in fields.items():
        if hasattr(value, "tocsr"):
            entries[name] = _from_sparse(value, f"`{name}`")
        elif type(value) is not np.ndarray:
            continue
        elif value.dtype.names:
            if value.size == 1:
                entries[name] = _from_struct(dict(zip(value.dtype.names, value.item())))
        elif value.dtype.kind == "U":  # A character matrix is padded with spaces.
            entries[name] = np.char.rstrip(value).squeeze()
        elif value.dtype != object:
            entries[name] = floats(value.squeeze() if value.ndim == 2 else value)
        elif all(np.asarray(cell).dtype.kind == "U" for cell in value.flat):
            entries[name] = np.array(["".join(cell) for cell in value.flat], str).reshape(value.shape).squeeze()
    return entries


def read_matrix_market(data: bytes, origin: str) -> Any:
    from scipy.io import mminfo, mmread

    n, width, stored, layout, _, symmetry = mminfo(BytesIO(data + b"\n"))
    require_room(n * width if layout == "array" else stored, origin)
    matrix = mmread(BytesIO(data + b"\n"))
    if isinstance(matrix, np.ndarray):
        entries = sum(1 for line in data.splitlines() if line.strip()[:1] not in b"%") - 1
        if symmetry != "general" and entries < n * (n - 1 if symmetry == "skew-symmetric" else n + 1) // 2:
            raise ValueError("it ends too early")  # SciPy would fill the triangle with zeros.
        return floats(matrix[:, 0] if matrix.shape[1] == 1 else matrix)
    return _from_sparse(matrix, origin)


def read_image(data: bytes, origin: str) -> Array:
    """Rows × columns for grey, with a last axis of 3 for colour, upright and on white as a viewer shows it."""
    from PIL import ImageOps
    from PIL.JpegImagePlugin import JpegImageFile
    from PIL.PngImagePlugin import PngImageFile

    if not data.startswith((b"\x89PNG", b"\xff\xd8")):
        raise ValueError("it is neither PNG nor JPEG")
    # `Image.open` would apply a limit of its own, with a warning.
    file = (PngImageFile if data.startswith(b"\x89PNG") else JpegImageFile)(BytesIO(data))
    require_room(file.width * file.height * (1 if file.mode in GREY or file.mode.startswith("I") else 3), origin)
    image = ImageOps.exif_transpose(file)
    if image.mode in ("L", "RGB") and not image.has_transparency_data:
        return np.asarray(image, np.float64) / 255
    if image.mode.startswith("I"):
        return np.asarray(image, np.float64) / 65535
    pixels = np.asarray(image.convert("RGBA")) / 255
    colour, alpha = pixels[..., :3], pixels[..., 3:]
    grey = image.mode in GREY or (image.mode == "P" and (colour == colour[..., :1]).all())
    shown: Array = colour * alpha + (1 - alpha)
    return shown[..., 0].copy() if grey else shown
