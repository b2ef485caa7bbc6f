"""Libraries that only the extra `all` installs."""

import importlib
from types import ModuleType


def import_extra(module: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs the package {module.split('.')[0]}: pip install 'jaxlogreg[all]'"
        ) from error
