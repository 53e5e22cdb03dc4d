"""Run device work on threads, in any order that its dependencies allow.

In strict mode a task is held until something waits for it. Tasks then run one at a time, those of the newest waited-for
task first, so that a consumer which forgot to wait for its producer runs before it.
"""

from __future__ import annotations

import _thread
import collections
import contextlib
import itertools
import queue
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import TYPE_CHECKING

from ... import boundary, threads
from ..._generated import driver as cu
from ...errors import CudaError, report
from ...threads import exclusively, this_thread
from .moments import Moment

if TYPE_CHECKING:
    from .machine import Context

_PATIENCE = 1.0  # seconds without progress before strict mode overlaps tasks, in case one is waiting for the next
_MAX_WORKERS = 128  # as many kernels as a GPU runs at once
_serials = itertools.count()


class Style(Enum):
    """How a task's action runs."""

    BOOKKEEPING = auto()  # with the lock, as soon as it is ready, even in strict mode or after a fault
    BRIEF = auto()  # with the lock, on whichever thread finds it ready
    LOCKED = auto()  # with the lock, on a worker
    DEVICE = auto()  # on a worker; Ctrl-C aborts its context
    POLLING = auto()  # as DEVICE, but it touches memory only with the lock: see `poll_until`
    HOST = auto()  # on a worker
    NOTIFICATION = auto()  # on a worker, even after a fault


class Task:
    def __init__(self, context: Context | None, action: Callable[[], None] | None, style: Style) -> None:
        self.context = context
        self.action = action
        self.style = style
        self.serial = next(_serials)
        self.blockers: set[Task] = set()
        self.successors: list[Task] = []
        self.released = False
        self.awaited = False
        self.started = False
        self.finished_at = 0.0
        self.moment: Moment | None = None  # if streams are checked

    @property
    def done(self) -> bool:
        return self.finished_at != 0.0

    @property
    def is_past(self) -> bool:
        """Whether later work need not name it. The streams check must see each dependency, met already or not."""
        return self.done and (not self.moment or self.moment.is_seen)

    def follow(self, blocker: Task) -> None:
        self.blockers.add(blocker)
        blocker.successors.append(self)
        if blocker.done:  # in a destructor's call, just now
            self.blockers.discard(blocker)


Tasks = Iterable[Task | None]


class _Performing(threading.local):
    moment: Moment | None = None


_performing = _Performing()


class Scheduler:
    """Every method needs the lock. A destructor may call them in the middle of each other."""

    def __init__(self) -> None:
        self.strict = self.keeps_moments = False
        self.pending: dict[Task, None] = {}
        self.running: set[Task] = set()
        self._ready: list[Task] = []
        self._released: collections.deque[Task] = collections.deque()
        self._last_progress = 0.0
        self._handoff: queue.SimpleQueue[Task] = queue.SimpleQueue()
        self._workers = 0

    def submit(
        self,
        context: Context | None,
        after: Tasks,
        action: Callable[[], None] | None = None,
        style: Style = Style.BOOKKEEPING,
    ) -> Task:
        """Arrange for `action` to run after the given tasks. Without one, the task marks a point in time."""
        task = Task(context, action, style)
        earlier = [each for each in after if each]
        if self.keeps_moments:
            task.moment = Moment(each.moment for each in earlier if each.moment)
        self.pending[task] = None
        task.blockers.add(task)  # so that it cannot start before it has them all
        for blocker in earlier:
            if not blocker.done:
                task.follow(blocker)
        task.blockers.remove(task)
        if not task.blockers:
            self._ready.append(task)
        if context:
            context.last_tasks[task] = None
            for superseded in [task, *earlier] if task.is_past else earlier:
                context.last_tasks.pop(superseded, None)
        if self._ready:
            self._advance()
        return task

    @property
    def runs_kernels(self) -> bool:
        return any(task.style is Style.DEVICE for task in self.running.copy())

    def current_moment(self) -> Moment:
        """Return that of the task that this thread is performing, or else one for work that the host does itself."""
        if _performing.moment:
            return _performing.moment
        moment = Moment()
        moment.see()
        return moment

    def oldest_moment(self) -> Moment | None:
        return next((task.moment for task in self.pending), None)

    def poll(self, tasks: Tasks) -> bool:
        """Return whether the tasks are done. Asking counts as waiting, so that a polling loop ends in strict mode."""
        asked = [task for task in tasks if task]
        unfinished = [task for task in asked if not task.done]
        self.release(unfinished)
        if not unfinished:
            _see(asked)
        return not unfinished

    def wait(self, tasks: Tasks) -> None:
        forbid_in_callback("wait for the device")
        awaited = [task for task in tasks if task]
        unfinished = [task for task in awaited if not task.done]
        if unfinished and this_thread.advancing:  # what it waits for may be the very task that it has interrupted
            reason = "a destructor that runs in the middle of a copy or launch must not wait for the device"
            raise CudaError(reason, cu.CUDA_ERROR_NOT_PERMITTED, loud=True)
        self.release(unfinished)
        for task in reversed(unfinished):
            task.awaited = True
            while not task.done:
                self.pause(0.1)
        _see(awaited)

    def pause(self, seconds: float) -> None:
        """Let work proceed for a while. If a signal handler raises, stop the running kernels and give up."""
        threads.sleep(seconds)
        if threads.without_lock(boundary.interrupted):
            for task in self.running.copy():
                if task.style in (Style.DEVICE, Style.POLLING) and task.context:
                    task.context.abort(cu.CUDA_ERROR_LAUNCH_TIMEOUT)
            raise CudaError("the wait was interrupted", cu.CUDA_ERROR_LAUNCH_TIMEOUT)
        self._advance()

    def release(self, tasks: Iterable[Task]) -> None:
        """In strict mode, let the tasks and all that they depend on run."""
        if not self.strict:
            return
        stack = [(task, False) for task in sorted(tasks, key=_age)]
        while stack:
            task, expanded = stack.pop()
            if expanded:
                self._released.append(task)
            elif not task.released:
                task.released = True
                stack += [(task, True), *((blocker, False) for blocker in sorted(task.blockers, key=_age))]
        self._advance()

    def release_everything(self) -> None:
        """In strict mode, let all tasks run, beside those that are running."""
        self._last_progress = 0.0
        self.release(list(self.pending))

    def _advance(self) -> None:
        """Start the tasks that are ready, then released ones whose turn it is, and whatever follows."""
        if this_thread.advancing:
            return
        this_thread.advancing = True
        try:
            while task := self._next_ready() or self._next_released():
                if not task.started:
                    task.started = True
                    self._start(task)
        finally:
            this_thread.advancing = False
        if self._ready:  # which a destructor submitted after the last look
            self._advance()

    def _start(self, task: Task) -> None:
        if task.moment:
            task.moment.start()
            if task.style in (Style.HOST, Style.NOTIFICATION):  # it may tell the program what has finished
                task.moment.see()
        if task.style not in (Style.BOOKKEEPING, Style.BRIEF) and self._ensure_worker():
            self._last_progress = time.monotonic()
            self.running.add(task)
            self._handoff.put(task)
        else:
            _perform(task)
            self._finish(task)

    def _next_ready(self) -> Task | None:
        while self._ready:
            task = self._ready.pop()
            if not self.strict or task.style is Style.BOOKKEEPING or not task.context:
                return task
        return None

    def _next_released(self) -> Task | None:
        while self._released and self._released[0].started:
            self._released.popleft()
        if self.running and time.monotonic() - self._last_progress < _PATIENCE:
            return None
        # The first is nearly always ready. Copy the rest, since a destructor's call may add to them.
        if self._released and not self._released[0].blockers:
            return self._released[0]
        return next((task for task in list(self._released) if not (task.blockers or task.started)), None)

    def _ensure_worker(self) -> bool:
        """Give every ready task a thread, because any of them may block until another has run."""
        if self._workers <= len(self.running) and self._workers < _MAX_WORKERS:
            # Unlike threading.Thread, this does not wait for the thread, and the program does not see it.
            with contextlib.suppress(RuntimeError):  # as when Python is exiting
                _thread.start_new_thread(self._work, ())
                self._workers += 1
        return self._workers > 0

    def _finish(self, task: Task) -> None:
        task.finished_at = time.monotonic()
        task.action = None
        del self.pending[task]
        if task.context and task.is_past:
            task.context.last_tasks.pop(task, None)
        successors, task.successors = task.successors, []
        for successor in successors:
            successor.blockers.discard(task)
            if not successor.blockers:
                self._ready.append(successor)
        if task.awaited:
            threads.wake_sleepers()

    def _work(self) -> None:
        this_thread.is_worker = True
        while True:
            task = self._handoff.get()
            if task.style is Style.LOCKED:
                exclusively(_perform, task)
            else:
                _perform(task)
            exclusively(self._return_from, task)

    def _return_from(self, task: Task) -> None:
        self.running.remove(task)
        self._finish(task)
        self._advance()


def poll_until(context: Context, attempt: Callable[[], bool]) -> None:
    """On a worker, repeat `attempt` with the lock until it succeeds or the context fails."""
    while not context.error and not exclusively(attempt):
        exclusively(scheduler.release_everything)  # any task may be the one that it needs
        time.sleep(0.001)
    if scheduler.keeps_moments:
        Moment.excuse_started()


def signal_outside() -> None:
    """Note that the running task sends a signal that the host may get by a way that the driver cannot see."""
    if _performing.moment:
        _performing.moment.see()


def forbid_in_callback(attempt: str) -> None:
    if this_thread.is_worker:
        raise CudaError(f"a host function must not {attempt}", cu.CUDA_ERROR_NOT_PERMITTED, loud=True)


def _see(tasks: list[Task]) -> None:
    for task in tasks:
        if task.moment:
            task.moment.see()
            if task.context:
                task.context.last_tasks.pop(task, None)


def _age(task: Task) -> int:
    return task.serial


def _perform(task: Task) -> None:
    context = task.context
    if not task.action or (context and context.error and task.style not in (Style.BOOKKEEPING, Style.NOTIFICATION)):
        return
    outer, _performing.moment = _performing.moment, task.moment
    try:
        task.action()
    except CudaError as fault:
        if context:
            exclusively(context.fault, fault)
    except Exception:
        report(f"internal error; please report it:\n{traceback.format_exc()}")
        if context:
            context.abort(cu.CUDA_ERROR_UNKNOWN)
    finally:
        _performing.moment = outer


scheduler = Scheduler()
