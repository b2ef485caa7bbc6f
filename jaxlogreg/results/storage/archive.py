"""The container: an uncompressed ZIP of one JSON document and arrays of little-endian float64."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from jaxlogreg.results.storage.atomic import replacing

FORMAT = "jaxlogreg-model"
VERSION = 4
FIRST_KINDS = {"binary": "softmax", "softmax": "softmax", "one-vs-all": "ovr"}
"""The logit's kinds, with their `multiclass`. Any other kind is the name of a family."""
DOCUMENT = "model.json"
_SUFFIX = ".f64"


def write_archive(
    path: str | os.PathLike[str], document: dict[str, Any], arrays: dict[str, Any]
) -> None:
    """The file at `path` is either left as it was or replaced as a whole."""
    text = json.dumps({"format": FORMAT, **document}, default=_plain)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(DOCUMENT), text)
        for name, values in arrays.items():
            archive.writestr(zipfile.ZipInfo(name + _SUFFIX), np.asarray(values, "<f8").tobytes())


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise ValueError(f"A model file holds only text, numbers and booleans, not {value!r}")


class Arrays:
    """The file's arrays. None can be larger than the file, since nothing is compressed."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def __contains__(self, name: str) -> bool:
        return name + _SUFFIX in self._archive.namelist()

    def read(self, name: str, *shape: int) -> np.ndarray:
        content = self._archive.read(name + _SUFFIX)
        return np.frombuffer(content, "<f8").reshape(shape).astype(np.float64)

    def optional(self, name: str, *shape: int) -> np.ndarray | None:
        return self.read(name, *shape) if name in self else None


class _NewerFile(ValueError):
    pass


@contextmanager
def read_archive(path: str | os.PathLike[str]) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Whatever goes wrong while the content is interpreted becomes one ValueError."""
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("its members are compressed")
            # This also finds a damaged name, which would make an optional member seem absent.
            if (member := archive.testzip()) is not None:
                raise ValueError(f"{member!r} does not match its checksum")
            document = json.loads(archive.read(DOCUMENT))
            if document["format"] != FORMAT or not document["version"] >= 1:
                raise ValueError("it has another format")
            if document["version"] > VERSION:
                raise _NewerFile(
                    f"{os.fspath(path)} has version {document['version']} of the model format, "
                    f"and this release reads up to version {VERSION}. Upgrade jaxlogreg."
                )
            yield document, Arrays(archive)
        except _NewerFile:
            raise
        except (
            zipfile.BadZipFile,
            ArithmeticError,
            AttributeError,
            EOFError,
            LookupError,
            OSError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise ValueError(
                f"{os.fspath(path)} is damaged, or is not a jaxlogreg model: {cause}"
            ) from error
