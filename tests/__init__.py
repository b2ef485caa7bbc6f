"""A regular package, so that `python -m tests...` finds it before any installed `tests`."""
