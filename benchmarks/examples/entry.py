"""What is known of an example: how to make its data, how to build it in Python, and its peer."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.examples.dialects import by_cvxpy
from benchmarks.harness import EXAMPLES

PATHS = {path.stem: path for path in sorted(EXAMPLES.rglob("*.opt"))}
ENTRIES = {}


@dataclass(frozen=True)
class Entry:
    path: Path
    make: Callable | None  # (generator, k) to k² times as many data as the file has. None if it has none to grow.
    build: Callable  # (dialect, **data) states the model, with the file's constants and without its shown values.
    peer_name: str = "no peer"
    peer: Callable | None = None  # (**data) to the objective, or where there is none to the greatest violation.

    @property
    def options(self):
        lines = re.findall(r"^option (\w+) = (\S+)", self.path.read_text("utf-8"), re.MULTILINE)
        return {name: json.loads(value) for name, value in lines}

    @property
    def maximises(self):
        return bool(re.search(r"^maximize", self.path.read_text("utf-8"), re.MULTILINE))


def example(make, *peer, names=()):
    """Enters a model under its function's name, or under `names`. `peer` is a name and a function."""

    def enter(build):
        for name in names or [build.__name__]:
            ENTRIES[name] = Entry(PATHS[name], make, build, *peer)
        return build

    return enter


def convex(make):
    """Enters a model whose peer is the same function, read by CVXPY."""
    return lambda build: example(make, "CVXPY", partial(by_cvxpy, build))(build)
