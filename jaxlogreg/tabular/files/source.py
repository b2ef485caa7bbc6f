"""From a file's name to its bytes and its format.

Libraries get open files or absolute paths, so no name is taken for a URL or a pattern.
"""

import atexit
import bz2
import functools
import gzip
import lzma
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from .options import ReadOptions

FileName = str | os.PathLike[str]

_OPENERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LIBSVM_LINE = re.compile(rb"(#.*\n|[-+.\d]*\s*\n)*+[-+.\d]+[ \t]+(qid|\d+):[-+.\deE]+(\s|$)")


def local_path(name: FileName) -> Path:
    """A regular file with the content of `name`, which may be `-` or a pipe."""
    if name == "-":
        if sys.stdin.isatty():
            raise ValueError("nothing is piped to standard input.")
        return _spool(sys.stdin.buffer)
    path = Path(name).absolute()
    return _spool(path) if path.is_fifo() else path


@functools.cache
def _spool(pipe: IO[bytes] | Path) -> Path:
    """A pipe can be read once, but its column names and its rows are asked for separately."""
    with tempfile.NamedTemporaryFile(prefix="jaxlogreg-", delete=False) as copy:
        atexit.register(Path(copy.name).unlink, missing_ok=True)
        with pipe.open("rb") if isinstance(pipe, Path) else nullcontext(pipe) as stream:
            shutil.copyfileobj(stream, copy)
    return Path(copy.name)


def open_bytes(path: Path) -> IO[bytes]:
    """The file's content, decompressed."""
    with path.open("rb") as stream:
        start = stream.read(8)
    opener = next((o for magic, o in _OPENERS.items() if re.match(magic, start)), open)
    return opener(path, "rb")


def file_format(name: FileName, options: ReadOptions | None = None) -> str:
    """`"csv"` (any delimited text), `"parquet"`, `"xlsx"` or `"libsvm"`."""
    if options and options.format:
        return "csv" if options.format == "tsv" else options.format
    with errors_naming(name), open_bytes(local_path(name)) as stream:
        start = stream.read(4096)
    if start.startswith(b"PAR1"):
        return "parquet"
    if start.startswith(_WORKBOOK_STARTS):
        return "xlsx"
    # Times of day look like index:value pairs, so a stated separator has the last word.
    is_libsvm = _LIBSVM_LINE.match(start) and not (options and options.separator)
    return "libsvm" if is_libsvm else "csv"


@contextmanager
def errors_naming(name: FileName) -> Iterator[None]:
    """Turn whatever is wrong with a file into a ValueError that starts with its name."""
    shown = "Standard input" if name == "-" else os.fspath(name)
    try:
        yield
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "such")
        raise ValueError(
            f"{shown}: this is not {encoding} text. Pass its encoding, such as --encoding cp1252 "
            "or --encoding utf-16, or pass --format if it is not a text file."
        ) from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or f"the file is damaged ({error})"
        raise ValueError(f"{shown}: {reason}.") from error
    except ValueError as error:
        raise ValueError(f"{shown}: {error}") from error


@contextmanager
def reading_as(kind: str, *errors: type[BaseException]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"cannot read this as {kind} ({reason}). See --format.") from error
