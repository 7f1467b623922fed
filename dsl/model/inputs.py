"""One solve's data: what the caller supplied, and the files that the model reads."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from plainopt.dsl.core.matrix import is_sparse
from plainopt.dsl.model.saved import Labelled, Nested, Saved, labels_of, unpacked
from plainopt.dsl.surface import conversion
from plainopt.dsl.surface.labels import Labels, spelt
from plainopt.grammar.errors import ModelError, nearest
from plainopt.grammar.syntax import Syntax

ReadOptions = tuple[tuple[str, Any], ...]


class Inputs:
    """`offered` data come from an archive, and may have names that the model does not use."""

    def __init__(self, supplied: Mapping[str, Any], folder: Path, offered: Mapping[str, Any] | None = None) -> None:
        self.supplied, self.folder, self.offered = supplied, folder, offered or {}
        self.notes: list[str] = []
        self._key: tuple[str, ...] = ()
        self._loaded: dict[object, Any] = {}
        self._given: dict[tuple[str, tuple[str, ...]], tuple[Any, Sequence[str]]] = {}
        self._files: dict[tuple[object, ...], tuple[Any, Sequence[str]]] = {}

    def varied(self, changes: Mapping[str, Any]) -> Inputs:
        """With other data under these names. What has been read for the rest is not read again."""
        other = Inputs({**self.supplied, **changes}, self.folder, self.offered)
        other._given = {key: found for key, found in self._given.items() if key[0] not in changes}
        other._files = dict(self._files)
        return other

    def portable(self) -> Inputs:
        """For a process that may have another working folder."""
        paths = {name: path.absolute() for name in self.supplied if (path := self.file_of(name))}
        return Inputs({**self.supplied, **paths}, self.folder.absolute(), self.offered)

    def keyed(self, key: Sequence[str]) -> Inputs:
        """The same data, with files read in the knowledge that their header names these columns."""
        view = copy.copy(self)
        view._key = tuple(key)
        return view

    def once(self, what: object, compute: Callable[[], Any]) -> Any:
        if what not in self._loaded:
            self._loaded[what] = compute()
        return self._loaded[what]

    def has(self, name: str) -> bool:
        return name in self.supplied or name in self.offered

    def raw(self, name: str) -> Any:
        return self.supplied[name] if name in self.supplied else self.offered[name]

    def file_of(self, name: str) -> Path | None:
        raw = self.raw(name)
        return Path(raw) if type(raw) is not np.ndarray and isinstance(raw, (str, os.PathLike)) else None

    def given(self, name: str) -> Any:
        if (key := (name, self._key)) not in self._given:
            path = self.file_of(name)
            self._given[key] = (
                self._read(path.absolute(), (), name) if path else (normalised(self.raw(name), f"`{name}`"), ())
            )
        return self._noted(*self._given[key])

    def read(self, path: Path, options: ReadOptions, member: str = "") -> Any:
        if (key := (path, options, member, self._key)) not in self._files:
            self._files[key] = self._read(path, options, member)
        return self._noted(*self._files[key])

    def _noted(self, value: Any, notes: Sequence[str]) -> Any:
        if notes:
            self.notes += [note for note in notes if note not in self.notes]
        return value

    def _read(self, path: Path, options: ReadOptions, member: str) -> tuple[Any, Sequence[str]]:
        """The data and the reader's warnings. Of an archive, the named member or its only one, if there is such."""
        from plainopt.dsl.files import read_file

        found = read_file(self.folder / path, key=self._key, **dict(options))
        whole = value = unpacked(found, path.name)
        if isinstance(value, dict) and member in value:
            value = value[member]
        elif isinstance(value, Saved):
            value = value.table
        elif isinstance(value, dict) and len(value) == 1 and path.suffix.lower() != ".json":
            (value,) = value.values()
        return _from_file(path, path.name, value, whole), getattr(found, "notes", ())

    def offering(self, archives: Sequence[Path]) -> Inputs:
        """With the members of these files on offer."""
        offered = dict(self.offered)
        for path in archives:
            from plainopt.dsl.files import read_file

            found = unpacked(read_file(path), path.name)
            if not isinstance(found, dict):
                raise ModelError(
                    f"{path} is no archive of named data.", f"Say which param it is for: `--data NAME={path}`."
                )
            offered |= {
                name: _from_file(path, f"`{name}` of {path.name}", value)
                for name, value in found.items()
                if not isinstance(value, str)
            }
        return Inputs(self.supplied, self.folder, offered)


def _from_file(path: Path, origin: str, value: Any, *around: Any) -> Any:
    """What seems a member of the object `around` it may be one of its entries, with the param's name for a label."""
    plain = normalised(value, origin)
    return Nested(plain, (value, *around)) if path.suffix.lower() == ".json" else plain


def require_known(supplied: Iterable[str], known: Collection[str]) -> None:
    for name in supplied:
        if name not in known:
            near = nearest(str(name), known)
            mend = f"Did you mean `{near}`?" if near else f"Declare it with `param {name}`."
            raise ModelError(f"Data are given for `{name}`, but the model has no such param.", mend)


def normalised(value: Any, origin: str) -> Any:
    """An array of numbers, truths or text, a sparse array, `Labelled`, `Grid`, `Table`, or a dict of such."""
    if type(value) is np.ndarray and value.dtype in (float, bool):
        return value
    if isinstance(value, (int, float)):
        return np.array(value, float)
    from plainopt.dsl.files import Grid, Table, as_table

    if isinstance(value, (Grid, Table, Syntax, Labels, Labelled, Nested)):
        return value
    if isinstance(value, Mapping):
        return _from_mapping(value, origin)
    if hasattr(value, "columns") and hasattr(value, "iloc"):
        return as_table(value, origin)
    if (axes := conversion.pandas_axes(value)) is not None:
        column = as_table({"value": value}, origin)
        values = column.labels("value") if column.is_text("value") else column.numbers("value")
        values = values == 1 if value.dtype == bool else values
        return values if axes == (None,) else Labelled(values, axes)
    try:
        array = value if is_sparse(value) or np.ma.isMaskedArray(value) else np.asarray(value)
        if array.dtype.kind == "O" and not any(isinstance(item, str) for item in array.flat):
            array = array.astype(float)
    except (TypeError, ValueError):
        cause = f"{origin} is no array of numbers: its rows differ in length, or it holds something else."
        raise ModelError(cause, "Pass a number, an array, a table, a dict or a path.") from None
    if type(array) is np.ndarray and array.dtype == bool:
        return array
    return array.astype(object) if array.dtype.kind in "OU" else conversion.numeric(array)


def _from_mapping(mapping: Mapping[Any, Any], origin: str) -> Any:
    from plainopt.dsl.files import as_table

    leaves = list(conversion.leaves(mapping))
    numbers = all(value is None or isinstance(value, (int, float, complex, np.number, np.bool_)) for _, value in leaves)
    if numbers or all(isinstance(value, str) for _, value in leaves):
        if len({len(key) for key, _ in leaves}) == 1:
            labels = labels_of(list(zip(*(key for key, _ in leaves))), origin)
            if len(repeats := labels.repeats()):
                raise ModelError(
                    f"{origin} has the key {spelt(labels.members(repeats)[0])} twice.", "Keep one of them."
                )
            return Labelled(normalised([value for _, value in leaves], origin), (labels,))
    elif all(_is_column(value) for value in mapping.values()) and len({len(value) for value in mapping.values()}) == 1:
        return as_table(mapping, origin)
    return {str(key): normalised(value, f"`{key}` of {origin}") for key, value in mapping.items()}


def _is_column(value: Any) -> bool:
    if isinstance(value, (list, tuple, range)):
        return not any(isinstance(item, (list, tuple, np.ndarray)) for item in value[:1])
    return getattr(value, "ndim", 0) == 1
