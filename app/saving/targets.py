"""Where a file may be written. It is replaced whole or not at all."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from plainopt.grammar.errors import ModelError

WHOLE_RESULT = (".json", ".csv", ".xlsx", ".npz")
ONE_VALUE = (*WHOLE_RESULT, ".npy", ".png")
SWEEP = (".json", ".csv", ".xlsx")
PAGE = (".html", ".htm")


def check_target(path: Path, suffixes: Sequence[str]) -> None:
    if (suffix := path.suffix.lower()) not in suffixes:
        mend = f"End the name in {', '.join(suffixes)}."
        if suffix in ONE_VALUE and suffixes == WHOLE_RESULT:
            raise ModelError(f"{path} can hold one array only.", f"Name it, as in `--out U={path}`.")
        if suffix in ONE_VALUE and suffixes == SWEEP:
            raise ModelError(f"{path} cannot hold a sweep's table.", mend)
        raise ModelError(f"The format of {path} is not known from its ending.", mend)
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise ModelError(
            f"{path} cannot be written: it is a folder, or its folder is not there.", "Choose another place."
        )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A new file beside the target, which takes its place once it is whole."""
    target = path.resolve()
    draft = target.with_name(f".{secrets.token_hex(6)}{target.suffix.lower()}")
    try:
        yield draft
        with draft.open("rb+") as file:  # A disk may own up to being full only now.
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        mend = "Close it elsewhere" if isinstance(error, PermissionError) else "Make room"
        raise ModelError(
            f"{path} cannot be written: {error.strerror or error}.", f"{mend}, or choose another place."
        ) from None
    finally:
        draft.unlink(missing_ok=True)
