"""What only the owner of a process may do: global settings, signals and the exit status."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from jaxlogreg.cli import terminal

INTERRUPTED, PIPE_CLOSED = 130, 141


def main() -> None:
    # Importing makes many objects and no garbage; collecting it, and again at exit, is waste.
    gc.set_threshold(200_000)
    sys.unraisablehook = _report_unless_interrupt
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    status = run(sys.argv[1:])
    if status == PIPE_CLOSED:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    try:
        from jaxlogreg.cli.app import app

        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: terminal.tell(f"Warning: {message}")
            app(list(arguments), prog_name="jaxlogreg")
    except SystemExit as end:
        # Typer has dealt with Ctrl-C, a closed pipe or a mistyped option.
        return PIPE_CLOSED if isinstance(end.__context__, BrokenPipeError) else int(end.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except MemoryError as error:
        terminal.tell(f"Error: {str(error) or 'Out of memory.'} `fit --stream` needs less memory.")
    except OSError as error:
        terminal.tell(f"Error: {error.filename}: {error.strerror}." if error.filename else error)
    except (ValueError, TypeError, ImportError) as error:
        terminal.tell(f"Error: {error}")
    return 1


def _report_unless_interrupt(unraisable: Any) -> None:
    """Polars and Python each raise for one Ctrl-C, so the second can land in a finaliser."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)
