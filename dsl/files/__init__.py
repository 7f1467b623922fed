"""Data files and Python table objects, as arrays and tables."""

from plainopt.dsl.files.formats import Loaded, read_file
from plainopt.dsl.files.frames import as_table
from plainopt.dsl.files.table import Grid, Table
from plainopt.dsl.files.text import read_text

__all__ = ["Grid", "Loaded", "Table", "as_table", "read_file", "read_text"]
