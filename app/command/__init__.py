"""The `solve` command: whatever happens, it ends in a report or a message, and an exit status."""

from __future__ import annotations

import gc
import io
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import TextIO

from plainopt.backends.highs import THREAD
from plainopt.command.answering import ERROR, STDIN, as_json, run
from plainopt.command.arguments import parsed
from plainopt.grammar.errors import ModelError
from plainopt.result import Result

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = parsed(argv)
    source = STDIN if arguments.model == "-" else arguments.model
    try:
        try:
            text, status = run(arguments)
        except (ModelError, OSError) as fault:
            error = fault if isinstance(fault, ModelError) else _from_the_system(fault)
            if not arguments.json:
                _print(str(error) if error.place else f"{source}: {error}", sys.stderr)
                return ERROR
            text, status = as_json(Result.of_error(error).to_dict() | {"file": error.file or source}), ERROR
        status = status if _print(text, sys.stdout) else ERROR
    except KeyboardInterrupt:
        status = INTERRUPTED
    if argv is None and any(thread.name.startswith(THREAD) for thread in threading.enumerate()):
        os._exit(status)  # All is written, and Python would wait for a HiGHS that has not heard the call to stop.
    if argv is None:
        gc.freeze()  # Python would search all of its objects for cycles as it ends.
    return status


def _from_the_system(error: OSError) -> ModelError:
    about = f" ({error.filename})" if error.filename else ""
    return ModelError(
        f"The system refused a request: {error.strerror or error}{about}.", "Mend that, and run it again."
    )


def _print(text: str, stream: TextIO) -> bool:
    """Whether all of it was written."""
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        with suppress(OSError), open(os.devnull, "w") as nowhere:  # Or Python would complain as it closes the stream.
            os.dup2(nowhere.fileno(), stream.fileno())
        if stream is not sys.stderr and not isinstance(error, BrokenPipeError):  # Then the reader has seen enough.
            _print(f"The report could not be written: {error.strerror}. Send it elsewhere.", sys.stderr)
        return False
    return True
