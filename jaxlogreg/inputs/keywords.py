"""A message for a keyword that does not exist, with the one that was probably meant."""

import functools
import inspect
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
_ELSEWHERE = {"C": "alpha", "sample_weight": "weights", "cov_type": "cov", "groups": "cluster"}


def checking_keywords(function: Function) -> Function:
    known = dict.fromkeys(name for name in inspect.signature(function).parameters if name != "self")

    @functools.wraps(function, updated=())
    def checked(*args: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name not in known:
                close = get_close_matches(_ELSEWHERE.get(name, name), known, 1)
                hint = f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(known)}."
                raise TypeError(f"Unknown option {name!r}. {hint}")
        return function(*args, **keywords)

    return cast(Function, checked)
