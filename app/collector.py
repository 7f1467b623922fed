"""Ways to spare Python's search for cycles where it would find none."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """A tree has no cycles, and Python's search for them would take a third of the time that a long one needs."""
    if collecting := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@contextmanager
def old_objects_aside() -> Iterator[None]:
    """As results pile up, Python's search for cycles would go through all of the program's objects again and again."""
    if is_ours := not gc.get_freeze_count():
        gc.freeze()
    try:
        yield
    finally:
        if is_ours:
            gc.unfreeze()
