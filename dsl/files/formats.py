"""The reader for each kind of file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from plainopt.dsl.files import stored
from plainopt.dsl.files.columns import Array, Notation
from plainopt.dsl.files.delimited import read_delimited
from plainopt.dsl.files.table import Grid, Table
from plainopt.dsl.files.text import read_bytes, read_text
from plainopt.dsl.files.workbook import read_workbook
from plainopt.grammar.errors import ModelError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Loaded: TypeAlias = "Array | csr_array | Grid | Table | dict[str, Loaded | float | str]"

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
BINARY: dict[str, Callable[[bytes, str], Any]] = {
    ".npy": stored.read_numpy,
    ".npz": stored.read_numpy,
    ".mat": stored.read_matlab,
    ".mtx": stored.read_matrix_market,
    ".png": stored.read_image,
    ".jpg": stored.read_image,
    ".jpeg": stored.read_image,
}


def read_file(
    path: Path,
    *,
    key: Sequence[str] = (),
    sheet: str | int | None = None,
    header: bool | int | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
) -> Loaded:
    """A file's data, by its extension; an unknown one means text. Arguments that the format has no use for are idle."""
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    for name, value, valid, choices in [
        ("header", header, header is False or (isinstance(header, int) and header > 0), "true, false or a row from 1"),
        ("delimiter", delimiter, len(str(delimiter)) == 1 and str(delimiter) not in '"\r\n', 'one character, or "tab"'),
        ("decimal", decimal, decimal in (".", ","), '"." or ","'),
        ("dates", dates, dates in ("dmy", "mdy"), '"dmy" or "mdy"'),
    ]:
        if value is not None and not valid:
            raise ModelError(f"`{name}` cannot be `{value}`.", f"It is {choices}.")
    suffix = path.suffix.lower()
    with _reporting_damage(path):
        if suffix in BINARY:
            return BINARY[suffix](read_bytes(path), path.name)
        if suffix == ".json":
            return stored.read_json(read_text(path, encoding), path.name)
        if suffix in WORKBOOKS:
            return read_workbook(read_bytes(path), sheet, header, key, Notation(decimal, dates), path.name)
        return read_delimited(read_text(path, encoding), header, key, Notation(decimal, dates, delimiter), path.name)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Libraries raise anything at all on a damaged file, and a panic in Rust is not even an `Exception`."""
    try:
        yield
    except (ModelError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        cause = f"{path.name} is damaged, or is no {path.suffix or 'text'} file ({str(error).rstrip('.')})."
        raise ModelError(cause, "Save or export it again.") from error
