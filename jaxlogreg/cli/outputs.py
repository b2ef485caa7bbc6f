"""Files that a command writes."""

from pathlib import Path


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
