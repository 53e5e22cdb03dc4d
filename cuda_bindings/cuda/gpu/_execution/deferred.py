"""Give things back to the driver when that is safe.

A destructor can run anywhere: in a stream callback or a forked child, where driver calls are forbidden, or during a
graph capture, which they would break. So destructors only submit an action, and it runs at the next safe moment.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol

from .. import _core


class _Owner(Protocol):
    _closed: bool

    def _current(self) -> contextlib.AbstractContextManager[None]: ...


_Action = Callable[[], object]

_submitted: deque[tuple[_Owner, _Action]] = deque()
_waiting: deque[tuple[_Owner, Callable[[], bool], _Action]] = deque()
_running = threading.Lock()
_pauses = 0


def submit(context: _Owner, action: _Action) -> None:
    """Run `action` in `context`, now if that is safe. It is dropped if the context goes first."""
    if not context._closed:
        _submitted.append((context, action))
        collect()


def submit_when(context: _Owner, is_ready: Callable[[], bool], action: _Action) -> None:
    """Like `submit`, but not before `is_ready` returns true. For use within an action."""
    _waiting.append((context, is_ready, action))


def collect(*, thorough: bool = False) -> None:
    """Run the actions that are due. Unless `thorough`, stop at the first that must wait longer."""
    if not (_submitted or _waiting) or sys.is_finalizing() or not _core.may_call_driver():
        return
    if not _running.acquire(blocking=False):
        return
    try:
        if not _pauses:
            _run_submitted()
            if _waiting:
                _run_waiting(thorough)
                _run_submitted()
    finally:
        _running.release()


def _run_submitted() -> None:
    while _submitted:
        context, action = _submitted.popleft()
        try:
            with context._current():
                action()
        except RuntimeError:
            # The context is gone or broken, which the user's next call reports.
            continue


def _run_waiting(thorough: bool) -> None:
    for _ in range(len(_waiting)):
        context, is_ready, action = entry = _waiting.popleft()
        with contextlib.suppress(RuntimeError), context._current():
            if is_ready():
                action()
            else:
                _waiting.append(entry)
                if not thorough:
                    return


def is_paused() -> bool:
    """Return whether a graph is being captured in any thread."""
    return _pauses > 0


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Run no action, in any thread, during the block."""
    global _pauses
    with _running:
        _pauses += 1
    try:
        yield
    finally:
        with _running:
            _pauses -= 1
        collect(thorough=True)
