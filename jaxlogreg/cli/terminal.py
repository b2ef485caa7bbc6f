"""Results on standard output; progress and messages on standard error."""

import json
import math
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

lazy from tqdm import tqdm

from jaxlogreg.inference.display import printable, text_table

# The library's advice names Python arguments.
_AS_OPTIONS = {
    r"Give y as an ordered categorical.*": "List them from the lowest, as in --order low,mid,high.",
    r"Leave out family\b": "Leave out --family",
    r"(?<=but )y (?=has \d+\. Leave)": "the target ",
    r"\bfirth=True": "--firth",
    r"\(alpha > 0\)": "(--alpha 1)",
    r"\b([Ss]et|[Rr]aise) alpha\b": r"\1 --alpha",
    r"\b(solver|ci|cov|multiclass|family|missing|unseen)='([\w-]+)'": r"--\1 \2",
    r"\bdevice='(.*?)'": r"--device \1",
    r"(?<![\w'])(max|learning|l1|weight)_(iter|rate|ratio|kind)\b": r"--\1-\2",
    r"(?<![\w'])(class|survey)_(weight|strata)\b": r"--\1-\2",
    r"\bmin_level_count=?": "--min-level-count",
    r"\bmissing=(?= and)": "--missing indicate",
    r"(?<=: )scoring (?=must)": "--scoring ",
    r", and X is none\. Pass pandas.*": ", and LIBSVM text has none.",
    r"(--weight-kind)='(\w+)'": r"\1 \2",
    r"\b(trials|offset|weights|cluster)=(?=[\s.,])": r"--\1",
    r"(?<=: )y (?=has|looks)": "The target ",
    r"Leave it out(?=[.,])": "Leave it out with --drop",
    r"make it categorical, or write": "name it in --text, or write",
}


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def show(text: str) -> None:
    print(_printable_lines(text), flush=True)


def with_option_names(message: str) -> str:
    for pattern, option in _AS_OPTIONS.items():
        message = re.sub(pattern, option, message)
    return message


def tell(message: object) -> None:
    clear_line = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(clear_line + _printable_lines(with_option_names(str(message))), file=sys.stderr)


def show_json(record: Any) -> None:
    print(json.dumps(_as_json(record), indent=2, allow_nan=False), flush=True)


def _as_json(value: Any) -> Any:
    """JSON has no NaN or infinity: they become null, "Infinity" and "-Infinity"."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table whose first column is flush left and whose others are flush right."""
    return "\n".join(text_table(list(rows), 1))


@contextmanager
def progress(activity: str, wanted: bool = True) -> Iterator[Callable[[str], None]]:
    """On a terminal, after a second: what is going on and for how long. Yields its setter."""
    current, done = [activity], threading.Event()

    def tick() -> None:
        if done.wait(1):
            return
        with tqdm(desc=current[0], bar_format="{desc} [{elapsed}]", leave=False) as line:
            while not done.wait(0.2):
                line.set_description_str(current[0])

    ticker = threading.Thread(target=tick, daemon=True)
    if wanted and sys.stderr.isatty():
        ticker.start()
    try:
        yield lambda text: current.__setitem__(0, text)
    finally:
        done.set()
        if ticker.is_alive():
            ticker.join()
