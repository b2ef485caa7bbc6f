"""The `jaxlogreg` command. Heavy libraries are imported by the commands that need them."""

from jaxlogreg.cli.process import main

__all__ = ["main"]
