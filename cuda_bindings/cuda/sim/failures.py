"""Make a chosen call fail, so that error paths can be tested."""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from .settings import SettingError, enabled, read_failures


@dataclass(eq=False)
class Failure:
    """A planned failure, and what has become of it."""

    function: str
    status: int
    call: int | None
    calls: int = 0  #: how often the function has been called since
    fired: int = 0  #: how many of those calls were made to fail


planned: list[Failure] = []


@contextlib.contextmanager
def fail(function: str, error: int | str = 2, *, call: int | None = 1) -> Iterator[Failure]:
    """Within the block, make call number `call` of `function` do nothing and return `error`.

    `function` is a driver or runtime name, such as ``"cuMemAlloc"``. `error` is a status or its name, and defaults to
    out-of-memory. With ``call=None`` every call fails.
    """
    if not enabled():
        raise RuntimeError("only simulated calls can be made to fail: set CUDA_SIM=1, or run pytest with --cuda-sim")
    failure = _checked(function, error, call)
    planned.append(failure)
    try:
        yield failure
    finally:
        planned.remove(failure)


def from_environment() -> list[Failure]:
    """Return the failures that ``CUDA_SIM_FAIL`` asks for."""
    requests = read_failures()
    try:
        return [_checked(function, status, call) for function, call, status in requests]
    except ValueError as error:
        raise SettingError(f"CUDA_SIM_FAIL is not valid: {error}") from None


@functools.cache
def plan_from_environment() -> None:
    """Put ``CUDA_SIM_FAIL`` into effect, once."""
    planned.extend(from_environment())


def _checked(function: str, error: int | str, call: int | None) -> Failure:
    library = "runtime" if function.startswith("cuda") else "driver"
    tables = importlib.import_module(f"{__package__}._generated.{library}")
    results = {public_name(symbol): result for symbol, (_, result, _) in tables.ENTRY_POINTS.items()}
    if public_name(function) not in results:
        raise ValueError(f"{function!r} is not a function of the {library} API: give its C name, such as 'cuMemAlloc'")
    if results[public_name(function)] not in ("i", "I"):
        raise ValueError(f"{function!r} is not a function that returns a status, so it cannot fail")
    status = getattr(tables, error, None) if isinstance(error, str) else int(error)
    if not status or status not in tables.STATUS_NAMES or (isinstance(error, str) and "error" not in error.lower()):
        raise ValueError(f"{error!r} is not an error of the {library} API, such as {tables.STATUS_NAMES[2]!r}")
    if call is not None and call < 1:
        raise ValueError(f"call={call} is not valid: the first call is number 1")
    return Failure(public_name(function), status, call)


def public_name(symbol: str) -> str:
    """Return a symbol's name as programs write it."""
    return re.sub(r"(_v\d+)?(_ptds|_ptsz)?$", "", symbol)


def planned_status(function: str) -> int:
    """Count a call, and return the status it must fail with, or 0."""
    status = 0
    for failure in tuple(planned):
        if failure.function == function:
            failure.calls += 1
            if not status and failure.call in (None, failure.calls):
                failure.fired += 1
                status = failure.status
    return status
