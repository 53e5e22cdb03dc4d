"""Keeps Ctrl-C from falling between ``__enter__`` and its block."""

import functools
import sys
from collections.abc import Callable
from typing import Any


def always_exited(enter: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wrap a compiled ``__enter__``, so that ``__exit__`` follows whenever it succeeded.

    From 3.14, Python handles signals just after a compiled one returns, when the block does not yet catch exceptions.
    It does not after one written in Python.
    """
    if sys.version_info < (3, 14):
        return enter

    @functools.wraps(enter)
    def guarded(manager: Any) -> Any:
        entered: list[Any] = []
        try:
            entered.extend(map(enter, [manager]))  # calls and stores with no bytecode between
        except BaseException as error:
            if entered:
                manager.__exit__(type(error), error, error.__traceback__)
            raise
        return entered[0]

    return guarded
