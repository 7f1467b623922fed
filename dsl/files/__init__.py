"""Data files and Python table objects, as arrays and tables."""

from plainopt.dsl.files.columns import as_written, usual_spellings
from plainopt.dsl.files.formats import Loaded, read_file
from plainopt.dsl.files.frames import as_table
from plainopt.dsl.files.header import saved_indices
from plainopt.dsl.files.layout import SUMMARY
from plainopt.dsl.files.stored import as_object, is_result
from plainopt.dsl.files.table import Grid, Table
from plainopt.dsl.files.text import read_text

__all__ = [
    "SUMMARY",
    "Grid",
    "Loaded",
    "Table",
    "as_object",
    "as_table",
    "as_written",
    "is_result",
    "read_file",
    "read_text",
    "saved_indices",
    "usual_spellings",
]
