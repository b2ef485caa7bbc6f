"""The `jaxlogreg` command. Optional libraries are imported by the commands that need them."""

from jaxlogreg.cli.process import main

__all__ = ["main"]
