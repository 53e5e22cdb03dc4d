"""The one lock that guards the simulator's state, and what it remembers about each thread.

The simulator is Python, so other code can run in the middle of a call, where a real driver would let none:

- Signal handlers are held back until the call returns: see interrupts.c.
- Destructors, which the collector and pending calls run, may call CUDA. What they release goes when the outer call
  has ended: see `postpone`. Their other calls run at once, so the scheduler and streams allow for being re-entered.
- Such a destructor may need a lock whose holder is waiting for ours: see `_step_aside_for_destructors`.
"""

from __future__ import annotations

import collections
import gc
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from . import boundary

T = TypeVar("T")

_DESTRUCTOR_SECONDS = 0.25  # after which destructors in the middle of a call count as waiting for another thread


class ThreadState(threading.local):
    # It has no __init__, since a destructor could make a call in the middle of that.
    is_worker = False
    in_call = False  # whether it may have left the state half changed
    holds_lock = False
    advancing = False  # whether it is in the scheduler's loop
    postponed: collections.deque[Callable[[], None]] | None = None
    per_thread_stream = False  # whether the call in progress came through a _ptds or _ptsz symbol


this_thread = ThreadState()

_lock = threading.RLock()  # re-entered only by a destructor that runs just before `holds_lock` is set
_sleepers: set[threading.Lock] = set()  # each is held until its thread is woken
_collecting: dict[int, float] = {}  # the threads that collect in the middle of a call, and until when others keep out


def exclusively(function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` with the lock held."""
    thread = this_thread
    if thread.holds_lock:
        return function(*arguments)
    nested = thread.in_call
    with _lock:
        thread.in_call = thread.holds_lock = True
        try:
            if _collecting:
                _let_destructors_finish()
            return function(*arguments)
        finally:
            try:
                while thread.postponed and not nested:
                    thread.postponed.popleft()()
            finally:
                thread.in_call, thread.holds_lock = nested, False


def postpone(action: Callable[[], None]) -> None:
    """Call `action`, with the lock, at the end of this thread's outermost call."""
    if this_thread.postponed is None:
        this_thread.postponed = collections.deque()
    this_thread.postponed.append(action)


def sleep(seconds: float) -> None:
    """Give the lock up until `wake_sleepers` is called or the time is over."""
    bell = threading.Lock()
    bell.acquire()
    _sleepers.add(bell)
    without_lock(bell.acquire, True, seconds)
    _sleepers.discard(bell)


def wake_sleepers() -> None:
    for bell in _sleepers.copy():
        if bell.locked():
            bell.release()


def without_lock(function: Callable[..., T], *arguments: Any) -> T:
    """Give the lock up while `function` runs."""
    _release()
    try:
        return function(*arguments)
    finally:
        _acquire()
        _let_destructors_finish()


def _release() -> None:
    this_thread.holds_lock = False
    _lock.release()


def _acquire() -> None:
    _lock.acquire()
    this_thread.holds_lock = True


def _step_aside_for_destructors(phase: str, _: object) -> None:
    """Give the lock up during a collection. Other threads still keep out, but only for `_DESTRUCTOR_SECONDS`."""
    thread = threading.get_ident()
    if phase == "start" and this_thread.holds_lock:
        _collecting[thread] = time.monotonic() + _DESTRUCTOR_SECONDS
        _release()
    elif phase == "stop" and thread in _collecting:
        _acquire()
        del _collecting[thread]


def _let_destructors_finish() -> None:
    if _collecting and threading.get_ident() not in _collecting:
        while time.monotonic() < max(_collecting.copy().values(), default=0):
            _release()
            time.sleep(0.0001)
            _acquire()


def reset_after_fork() -> None:
    """Undo the hold of a thread that the child does not have."""
    global _lock
    if not this_thread.holds_lock:
        _lock = threading.RLock()
        _sleepers.clear()
        _collecting.clear()


gc.callbacks.append(boundary.only_uninterrupted(_step_aside_for_destructors))
