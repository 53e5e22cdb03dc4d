"""The one lock that guards the simulator's state, and what it remembers about each thread."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from .driver.model.machine import Context

T = TypeVar("T")


class ThreadState(threading.local):
    # It has no __init__, since a destructor could make a call in the middle of that.
    capture_mode = 0
    is_worker = False
    # About the call in progress:
    per_thread_stream = False
    default_context: Callable[[], Context] | None = None  # the runtime's lazy initialisation

    @property
    def contexts(self) -> list[Context]:
        """The stack of contexts. The last is current."""
        contexts: list[Context] = vars(self).setdefault("_contexts", [])
        return contexts

    @property
    def identity(self) -> object:
        """Unlike a thread's number, this is never reused."""
        return vars(self).setdefault("_identity", object())


this_thread = ThreadState()

_lock: Any = threading.RLock()  # its private methods, which Condition uses too, have no stubs
_sleepers: list[threading.Lock] = []  # each is held until its thread is woken
_entered = 0  # calls that hold the lock or wait for it
_gc_threshold = 0  # to restore; 0 while collection is not put off


def exclusively(function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` with the lock held.

    Garbage collection is put off from before the lock is taken until after it is given up. Destructors call CUDA, and
    must not find its state half changed. They also take locks of their own, whose holders may be waiting for ours.
    """
    global _entered
    _entered += 1
    try:
        _pause_gc()
        with _lock:
            return function(*arguments)
    finally:
        _entered -= 1
        _resume_gc()
        if _entered and not _lock._is_owned():
            _collect_young_garbage()


def sleep(seconds: float) -> None:
    """Give the lock up until `wake_sleepers` is called or the time is over.

    Not a Condition, whose `wait` allocates with the lock held and so cannot have collection on.
    """
    global _entered
    bell = threading.Lock()
    bell.acquire()
    _sleepers.append(bell)
    hold: list[tuple[int, int]] = []  # how many times the lock was held, and by whom
    depth = 0
    try:
        # A signal handler may raise after any call, so the one that gives the lock up must also store the result.
        hold.extend(map(type(_lock)._release_save, [_lock]))
        depth = hold[0][0]
        _entered -= depth
        _resume_gc()
        bell.acquire(timeout=seconds)
    finally:
        _entered += depth
        try:
            _pause_gc()
        finally:
            if hold:
                _lock._acquire_restore(hold[0])
        if bell in _sleepers:
            _sleepers.remove(bell)


def wake_sleepers() -> None:
    while _sleepers:
        _sleepers.pop().release()


def _pause_gc() -> None:
    global _gc_threshold
    if threshold := gc.get_threshold()[0]:
        _gc_threshold = threshold
        gc.set_threshold(0)


def _resume_gc() -> None:
    global _gc_threshold
    current = gc.get_threshold()[0]  # not 0 if the program has set its own meanwhile
    # No call comes between this test and its action, so no other thread can enter in between.
    if not _entered and _gc_threshold:
        threshold, _gc_threshold = current or _gc_threshold, 0
        gc.set_threshold(threshold)


def _collect_young_garbage() -> None:
    """Stand in for automatic collection, which threads whose calls keep overlapping would put off for ever."""
    young, middle, _ = gc.get_count()
    if gc.isenabled() and 0 < _gc_threshold < young:
        gc.collect(1 if middle > gc.get_threshold()[1] else 0)


def reset_after_fork() -> None:
    """Undo the hold of a thread that the child does not have."""
    global _lock, _entered
    _lock, _entered = threading.RLock(), 0
    _sleepers.clear()
    _resume_gc()
