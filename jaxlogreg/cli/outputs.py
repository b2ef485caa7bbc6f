"""Files that a command writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


def check_outputs(outputs: list[Path | None], inputs: list[str | Path]) -> None:
    """Refuse, before any work, a file that cannot be written or that would replace another."""
    taken = [Path(name).resolve() for name in inputs]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise ValueError(f"Writing {path} would replace another file of this command.")
        if path.is_dir() or not path.parent.is_dir():
            cause = "it is a folder" if path.is_dir() else "its folder does not exist"
            raise ValueError(f"Cannot write {path}: {cause}.")
        taken.append(path.resolve())


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete."""
    if path.exists() and not path.is_file():  # a pipe or a device
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("xb") as stream:
            yield stream
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
