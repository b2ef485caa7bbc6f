"""A message for a keyword that does not exist, with the one that was probably meant."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any, cast

_ELSEWHERE = {"C": "alpha", "sample_weight": "weights", "cov_type": "cov", "groups": "cluster"}


def checking_keywords[Function: Callable[..., Any]](function: Function) -> Function:
    # Evaluating the annotations would load the lazy imports that they name.
    signature = inspect.signature(function, annotation_format=Format.STRING)
    known = dict.fromkeys(name for name in signature.parameters if name != "self")

    @functools.wraps(function, updated=())
    def checked(*args: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name not in known:
                close = get_close_matches(_ELSEWHERE.get(name, name), known, 1)
                hint = f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(known)}."
                raise TypeError(f"Unknown option {name!r}. {hint}")
        return function(*args, **keywords)

    return cast(Function, checked)
