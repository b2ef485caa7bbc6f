"""Data files into frames. Error messages name the command line's options."""

from .labels import tidy_labels
from .libsvm import read_libsvm
from .names import resolve_column
from .options import MISSING_WORDS, ReadOptions
from .source import file_format
from .tables import carried_name, column_names, read_chunks, read_table

__all__ = [
    "MISSING_WORDS",
    "ReadOptions",
    "carried_name",
    "column_names",
    "file_format",
    "read_chunks",
    "read_libsvm",
    "read_table",
    "resolve_column",
    "tidy_labels",
]
